"""The caller's connection to a worker host: starts it, submits tasks, and ensures that no process outlives it."""

import json
import os
import pickle
import signal
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from ballet.errors import BalletError
from ballet.workers.task import CLEANUP_TIMEOUT_SECONDS, Task, TaskExit
lazy from ballet.runtime.filesystem import remove_partial_output

# An allowlist, because a secret can be in a variable of any name.
_INHERITED_VARIABLES = (
    "PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH", "PYTHONHOME", "PYTHONUTF8",
    "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SYSTEMROOT", "USERPROFILE", "USERNAME",
    "PYTHONWARNINGS",
)  # fmt: skip
# Each is set to 1: the workers already use every core, and floating-point sums then do not vary by core count.
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# The host may wait once for a worker and once for the worker's descendants.
_SHUTDOWN_TIMEOUT_SECONDS = 2 * CLEANUP_TIMEOUT_SECONDS + 1
_MAX_LOG_CHARACTERS = 2000


class WorkerPool:
    """A worker host process. Create it with `start_isolated` or `start_with_user_environment`."""

    def __init__(self, host_options: dict[str, Any], log_path: Path | None, **popen_options: Any) -> None:
        self._log_path = log_path
        self._running_tasks: dict[Task, int] = {}
        """The process ID of each running task's worker."""
        self._is_busy = False
        with ExitStack() as stack:
            self._host = subprocess.Popen(
                [sys.executable, "-P", "-m", "ballet.workers", json.dumps(host_options, default=str)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log_path.open("wb")) if log_path else None,
                start_new_session=True,
                **popen_options,
            )

    @classmethod
    def start_isolated(cls, temporary_path: Path, start_method: str | None, hash_seed: int) -> Self:
        """Start a host in `temporary_path` with a minimal environment, for code that is being validated."""
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environment |= dict.fromkeys(_THREAD_COUNT_VARIABLES, "1")
        environment |= dict.fromkeys(("TMPDIR", "TEMP"), str(temporary_path))
        environment |= {"PYTHONHASHSEED": str(hash_seed), "PYTHONUSERBASE": site.getuserbase()}
        # On Linux the host itself is the fork server. On macOS, forking is unsafe once system libraries are loaded.
        default_start_method = {"linux": "fork", "win32": "spawn"}.get(sys.platform, "forkserver")
        host_options = {
            "start_method": start_method or default_start_method,
            "is_isolated": True,
            "stdin_descriptor": None,
            "temporary_path": temporary_path,
        }
        return cls(
            host_options, temporary_path / f"host-{hash_seed}.log", cwd=temporary_path, env=environment
        )

    @classmethod
    def start_with_user_environment(cls, temporary_path: Path) -> Self:
        """Start a host with this process's environment, working directory, standard input and standard error."""
        can_fork = hasattr(
            os, "fork"
        )  # This host loads no numerical library, so forking is safe on macOS too.
        with ExitStack() as stack:
            stdin_descriptor = None
            if can_fork:
                with suppress(OSError):  # Standard input may be closed.
                    stack.callback(os.close, stdin_descriptor := os.dup(0))
            host_options = {
                "start_method": "fork" if can_fork else "spawn",
                "is_isolated": False,
                "stdin_descriptor": stdin_descriptor,
                "temporary_path": temporary_path,
            }
            return cls(host_options, None, pass_fds=[] if stdin_descriptor is None else [stdin_descriptor])

    def run_tasks(self, tasks: Sequence[Task]) -> Iterator[TaskExit]:
        """Yield how each of `tasks` ended, in order of completion. After an exception, call `close`."""
        assert self._host.stdout
        self._send_request(list(tasks))
        unfinished_tasks = {task.directory: task for task in tasks}
        while unfinished_tasks:
            if not (line := self._host.stdout.readline()):
                log = (
                    self._log_path.read_text(errors="replace")[-_MAX_LOG_CHARACTERS:]
                    if self._log_path
                    else ""
                )
                raise BalletError(f"The worker host exited with status {self._host.wait()}. {log}".strip())
            if line == b"\n":
                continue
            event = json.loads(line)
            task = unfinished_tasks[event.pop("directory")]
            if "pid" in event:
                self._running_tasks[task], self._is_busy = event["pid"], True
            else:
                del self._running_tasks[task], unfinished_tasks[task.directory]
                self._is_busy = bool(unfinished_tasks)
                yield TaskExit(task, **event)

    def close(self) -> None:
        """Stop the host and its workers, even if the host has crashed."""
        assert self._host.stdin and self._host.stdout
        try:
            self._send_request(None)
            with suppress(OSError):
                self._host.stdin.close()
            self._host.stdout.close()  # The next heartbeat fails, so the host stops its workers.
            if self._is_busy:
                with suppress(subprocess.TimeoutExpired):
                    self._host.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            if self._host.returncode != 0:
                for pid in (self._host.pid, *self._running_tasks.values()):
                    _kill_process_group(pid)
                self._host.wait()
                for task, pid in self._running_tasks.items():
                    if task.output_path:
                        remove_partial_output(Path(task.output_path), pid)

    def _send_request(self, tasks: list[Task] | None) -> None:
        assert self._host.stdin
        with suppress(OSError):  # If the host has exited, `run_tasks` reports that when it reads.
            self._host.stdin.write(pickle.dumps(tasks))
            self._host.stdin.flush()


def _kill_process_group(pid: int) -> None:
    """Kill the process group that `pid` leads; on Windows, that process only."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:
            os.kill(pid, signal.SIGTERM)
