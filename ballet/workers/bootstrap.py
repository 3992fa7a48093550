"""The entry point of a worker process: configures the process, then calls its task's function."""

import ctypes
import faulthandler
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

lazy import numpy as np

from ballet.runtime.warning_filters import ignore_warnings
from ballet.workers.machine_failures import MACHINE_FAILURE_EXIT_CODE
from ballet.workers.sandbox.mechanism import enter_sandbox
from ballet.workers.sandbox.policy import SandboxPolicy
from ballet.workers.task import (
    CALL_FILE,
    DEADLINE_FILE,
    OUTPUT_FILE,
    RETURN_VALUE_FILE,
    STACK_FILE,
    WORK_DIRECTORY,
)

# Options of prctl(2), from <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
# Allocations between garbage collections; Python's default is 2,000. Workers create few reference cycles.
_GC_THRESHOLD = 50_000
# These direct libraries' temporary files and caches to the worker's directory.
_DIRECTORY_VARIABLES = ("TMPDIR", "TEMP", "JOBLIB_TEMP_FOLDER", "XDG_CACHE_HOME", "MPLCONFIGDIR")
# Continues a task after sandbox-exec has replaced its worker with a new interpreter.
_RESTART_CODE = (
    f"import pathlib, sys, {__name__} as worker; worker.run_task(pathlib.Path(sys.argv[1]), True, None)"
)


def set_process_option(option: int, value: int) -> None:
    """Call prctl(`option`, `value`) on Linux. Other systems have no equivalent."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def run_task(
    directory: Path, is_isolated: bool, stdin_descriptor: int | None, sandbox: SandboxPolicy | None = None
) -> None:
    """Run the call stored in `directory`, store its return value unless that is None, and exit the process."""
    exit_code, worker_pid = 1, os.getpid()
    try:
        _configure_process(directory, stdin_descriptor)
        if is_isolated:
            _isolate_process(directory, sandbox)
        else:
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that `finally` blocks run.
            sys.stdout = sys.stderr
        with (directory / CALL_FILE).open("rb") as stream:
            function_name, arguments = pickle.load(stream)
        return_value = resolve_name(function_name)(*arguments)
        if return_value is not None and os.getpid() == worker_pid:
            (directory / RETURN_VALUE_FILE).write_bytes(pickle.dumps(return_value))
        exit_code = 0
    except Exception as error:
        if isinstance(error, OSError | MemoryError):  # Tasks catch the exceptions of contributed code.
            exit_code = MACHINE_FAILURE_EXIT_CODE
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
        os._exit(exit_code)  # Threads that a contribution started must not keep the worker alive.


def _configure_process(directory: Path, stdin_descriptor: int | None) -> None:
    """Start a process group that ends with the host, replace standard input, and enable stack dumps."""
    if hasattr(os, "setsid") and os.getsid(0) != os.getpid():
        os.setsid()
        set_process_option(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if (host := multiprocessing.parent_process()) and not host.is_alive():
        os._exit(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY) if stdin_descriptor is None else stdin_descriptor, 0)
    sys.stdin = os.fdopen(0, closefd=False)
    stack_descriptor = os.open(directory / STACK_FILE, os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack_descriptor)
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, stack_descriptor)
    gc.set_threshold(_GC_THRESHOLD)


def _isolate_process(directory: Path, sandbox: SandboxPolicy | None) -> None:
    """Redirect the working directory, temporary files and all output into `directory`, and enter `sandbox`."""
    (work_directory := directory / WORK_DIRECTORY).mkdir(exist_ok=True)
    os.chdir(work_directory)
    tempfile.tempdir = str(work_directory)
    os.environ.update(dict.fromkeys(_DIRECTORY_VARIABLES, tempfile.tempdir))
    # A worker exits without shutting joblib down, which joblib's helper process would report in the output.
    warning_filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, warning_filters))
    output_descriptor = os.open(directory / OUTPUT_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output_descriptor, 1)
    os.dup2(output_descriptor, 2)
    sys.stdout = sys.stderr = os.fdopen(
        output_descriptor, "w", buffering=1, encoding="utf-8", errors="replace"
    )
    if sandbox:
        enter_sandbox(sandbox, [sys.executable, "-P", "-c", _RESTART_CODE, str(directory)])
    ignore_warnings()
    # Forked workers inherit the host's random state, which would make unseeded sampling appear deterministic.
    np.random.seed()


@contextmanager
def apply_timeout(directory: Path, timeout_seconds: float) -> Iterator[None]:
    """Have the host stop the task in `directory` if the block runs longer than `timeout_seconds`."""
    deadline_path = directory / DEADLINE_FILE
    temporary_path = deadline_path.with_suffix(".tmp")
    temporary_path.write_text(str(time.monotonic() + timeout_seconds))
    temporary_path.replace(deadline_path)
    try:
        yield
    finally:
        deadline_path.unlink()
