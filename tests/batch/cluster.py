"""Starts a Dask scheduler and worker processes on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.workers.processes import wait_until


@contextmanager
def start_cluster(directory, worker_count):
    """Yield the scheduler's address and the workers, which have `directory` in SYNC_DIRECTORY."""

    def start_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
        environment = os.environ | {"SYNC_DIRECTORY": str(directory)}
        process = stack.enter_context(subprocess.Popen(command, cwd=directory, env=environment))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start_process("scheduler", "--port", "0")
        workers = [
            start_process("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".")
            for _ in range(worker_count)
        ]
        scheduler_file = directory / "scheduler.json"
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield json.loads(scheduler_file.read_text())["address"], workers
