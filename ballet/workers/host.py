"""The worker host: the process that starts one worker for each task and enforces the task's limits.

It reads pickled lists of tasks from standard input, and `None` as the request to exit. On standard output it
writes a JSON line when a worker starts or ends, and empty lines as a heartbeat. A failed write means that the
caller has canceled the tasks or has exited, so the host stops every worker.

An isolated host preloads scikit-learn for validation, and its workers' output goes to files. Any other host
runs a command for the user: its worker shares the caller's standard input and standard error.
"""

import gc
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, BinaryIO

lazy import psutil

from ballet.workers.bootstrap import PR_SET_CHILD_SUBREAPER, run_task, set_process_option
from ballet.workers.sandbox.mechanism import prepare_sandbox
from ballet.workers.task import CLEANUP_TIMEOUT_SECONDS, DEADLINE_FILE, OUTPUT_FILE, LimitName, Task
lazy from ballet.runtime.filesystem import remove_partial_output
lazy from ballet.workers import worker

# The interval between limit checks and between heartbeats. Chosen by judgment.
_POLL_INTERVAL_SECONDS = 0.05
# Listing descendants reads the entire process table, so it is skipped for younger workers. Chosen by judgment.
_MIN_AGE_FOR_DESCENDANTS_SECONDS = 0.5


@dataclass
class RunningTask:
    task: Task
    process: Any
    start_time: float
    inherited_bytes: int
    """The host's resident memory, which a worker is not charged for."""

    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    def list_processes(self) -> list[psutil.Process]:
        """Return the worker and its descendants."""
        try:
            process = psutil.Process(self.process.pid)
            exceeds_min_age = self.get_elapsed_seconds() > _MIN_AGE_FOR_DESCENDANTS_SECONDS
            return [process, *(process.children(recursive=True) if exceeds_min_age else ())]
        except psutil.Error:
            return []

    def measure_memory_bytes(self) -> int:
        used_bytes = 0
        for process in self.list_processes():
            with suppress(psutil.Error):
                used_bytes += max(0, process.memory_info().rss - self.inherited_bytes)
        return used_bytes

    def find_exceeded_limit(self) -> LimitName | None:
        limits, directory = self.task.limits, Path(self.task.directory)
        with suppress(OSError):
            if limits.output_bytes and (directory / OUTPUT_FILE).stat().st_size > limits.output_bytes:
                return "output"
        if limits.memory_bytes and self.measure_memory_bytes() > limits.memory_bytes:
            return "memory"
        if limits.timeout_seconds:
            return "time" if self.get_elapsed_seconds() > limits.timeout_seconds else None
        with suppress(OSError):  # A task without a fixed timeout can set one with `apply_timeout`.
            if time.monotonic() > float((directory / DEADLINE_FILE).read_bytes()):
                return "time"
        return None

    def signal_process_group(self, signal_name: str) -> None:
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.Signals[signal_name])


@dataclass
class Host:
    start_method: str
    is_isolated: bool
    stdin_descriptor: int | None
    """The caller's standard input, if workers may read it."""
    event_stream: BinaryIO

    def run_tasks(self, tasks: list[Task]) -> None:
        """Run `tasks`, as many in parallel as the cores and the available memory allow."""
        if self.start_method == "fork" and tasks[0].input_paths:
            # A stage's output is a pickle from contributed code, so it is loaded only inside the sandbox.
            worker.load_dataset(tasks[0].input_paths[0])
            gc.freeze()  # Garbage collection in a worker then does not copy the shared pages.
        max_worker_count, inherited_bytes = os.process_cpu_count() or 1, 0
        if memory_bytes := tasks[0].limits.memory_bytes:
            max_worker_count = max(
                1, min(max_worker_count, psutil.virtual_memory().available // memory_bytes)
            )
            inherited_bytes = psutil.Process().memory_info().rss
        pending_tasks = deque(tasks)
        running_tasks: list[RunningTask] = []
        try:
            while pending_tasks or running_tasks:
                while pending_tasks and len(running_tasks) < max_worker_count:
                    running_tasks.append(
                        running := self._start_worker(pending_tasks.popleft(), inherited_bytes)
                    )
                    self._send_event(running.task, pid=running.process.pid)
                sentinels = wait(
                    [running.process.sentinel for running in running_tasks], _POLL_INTERVAL_SECONDS
                )
                for running in list(running_tasks):
                    if running.process.sentinel in sentinels:
                        running.process.join(_POLL_INTERVAL_SECONDS)
                    if (exceeded_limit := running.find_exceeded_limit()) or not running.process.is_alive():
                        running_tasks.remove(running)
                        exit_code = self._stop_worker(running)
                        if not (pending_tasks or running_tasks):
                            self._kill_orphans()  # Before the last event, after which the caller may kill the host.
                        self._send_event(running.task, exit_code=exit_code, exceeded_limit=exceeded_limit)
                self.event_stream.write(b"\n")
        finally:
            for running in running_tasks:
                self._stop_worker(running)
            self._kill_orphans()

    def _send_event(self, task: Task, **fields: object) -> None:
        self.event_stream.write(json.dumps({"directory": task.directory, **fields}).encode() + b"\n")

    def _start_worker(self, task: Task, inherited_bytes: int) -> RunningTask:
        context: Any = multiprocessing.get_context(self.start_method)
        sandbox = task.sandbox
        if sandbox and task.input_paths and (self.start_method != "fork" or sandbox.mechanism != "landlock"):
            sandbox = sandbox.allow_paths([task.input_paths[0]])  # This worker does not inherit the dataset.
        arguments = (Path(task.directory), self.is_isolated, self.stdin_descriptor, sandbox)
        process = context.Process(target=run_task, args=arguments)
        process.start()
        return RunningTask(task, process, time.monotonic(), inherited_bytes)

    def _stop_worker(self, running: RunningTask) -> int | None:
        """Kill the worker and its descendants, and return its exit code. A live worker first dumps its stack."""
        process = running.process
        processes = running.list_processes() if process.is_alive() else []
        if processes and hasattr(signal, "SIGUSR1"):
            os.kill(process.pid, signal.SIGUSR1)
            process.join(_POLL_INTERVAL_SECONDS)
        if not self.is_isolated:
            # Let the command restore the terminal, and joblib's resource tracker release its shared memory.
            running.signal_process_group("SIGTERM")
            process.join(CLEANUP_TIMEOUT_SECONDS)
            if not process.is_alive() and (orphans := self._list_orphans()):
                psutil.wait_procs(orphans, CLEANUP_TIMEOUT_SECONDS)
        running.signal_process_group("SIGKILL")
        _kill_processes(processes)
        process.join()
        if running.task.output_path:
            remove_partial_output(Path(running.task.output_path), process.pid)
        exit_code = process.exitcode
        process.close()
        return exit_code

    def _list_orphans(self) -> list[psutil.Process]:
        """Return the processes that the host has adopted from its workers. Call it only when no worker runs."""
        if self.start_method != "fork":  # Other start methods have helper processes of their own.
            return []
        try:
            os.waitpid(
                -1, os.WNOHANG
            )  # Much faster than reading the process table, which is usually needless.
        except ChildProcessError:
            return []
        return psutil.Process().children(recursive=True)

    def _kill_orphans(self) -> None:
        if orphans := self._list_orphans():
            _kill_processes(orphans)
            psutil.wait_procs(orphans, timeout=1)


def _kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def serve_tasks(
    start_method: str, is_isolated: bool, stdin_descriptor: int | None, temporary_path: str
) -> None:
    """Run tasks until the caller requests an exit. If the caller dies instead, delete its `temporary_path`."""
    # Only the host holds the event pipe, so that workers cannot write to it and it closes if the host crashes.
    event_stream = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    if start_method == "fork":
        os.register_at_fork(after_in_child=event_stream.close)
    set_process_option(PR_SET_CHILD_SUBREAPER, 1)  # Adopt the processes that a worker detaches, to kill them.
    if is_isolated:
        # With every start method, the host's memory is the baseline for a worker that has imported this module.
        multiprocessing.set_forkserver_preload([import_module("ballet.workers.worker").__name__])
        if start_method == "fork":
            worker.warm_up()
            prepare_sandbox()
    gc.freeze()
    gc.enable()
    host = Host(start_method, is_isolated, stdin_descriptor, event_stream)
    try:
        while tasks := pickle.load(sys.stdin.buffer):
            with suppress(BrokenPipeError):
                host.run_tasks(tasks)
    except EOFError, pickle.UnpicklingError:
        shutil.rmtree(temporary_path, ignore_errors=True)
    os._exit(0)
