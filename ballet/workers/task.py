"""The messages and files that the caller, the host and the workers exchange. Imports only the standard library."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ballet.workers.sandbox.policy import SandboxPolicy

# Files in a task's directory.
CALL_FILE = "call.pickle"
RETURN_VALUE_FILE = "return_value.pickle"
OUTPUT_FILE = "output.txt"
STACK_FILE = "stack.txt"
DEADLINE_FILE = "deadline.txt"
WORK_DIRECTORY = "work"
STARTED_FILE = "started"
"""Created just before an extraction task runs contributed code. An earlier failure is not a contribution's."""

# How long a command's worker may run its `finally` blocks after SIGTERM. Chosen by judgment.
CLEANUP_TIMEOUT_SECONDS = 3

type LimitName = Literal["time", "memory", "output"]


@dataclass(frozen=True)
class TaskLimits:
    """The resources that a task may use. None means unlimited."""

    timeout_seconds: float | None = None
    memory_bytes: int | None = None
    output_bytes: int | None = None


@dataclass(frozen=True)
class Task:
    """A function call that one worker process runs. `write_call` stores the call in `directory`."""

    directory: str
    limits: TaskLimits = TaskLimits()
    input_paths: tuple[str, str | None] | None = None
    """Arguments of `worker.load_inputs`. The host loads the first before it forks, so that workers share it."""
    output_path: str | None = None
    """A path that the task writes with `write_atomically`. Its partial output is removed if the worker dies."""
    sandbox: SandboxPolicy | None = None

    def write_call(self, function_name: str, *arguments: Any) -> None:
        """Store the call. `function_name` is "module:function", so that only the worker imports the module."""
        with Path(self.directory, CALL_FILE).open("wb") as stream:
            pickle.dump((function_name, arguments), stream)

    def read_file_tail(self, filename: str, byte_count: int) -> str:
        """Return the last `byte_count` bytes of `filename` in the task's directory, or "" if it does not exist."""
        path = Path(self.directory, filename)
        if not path.is_file():
            return ""
        with path.open("rb") as stream:
            stream.seek(max(0, path.stat().st_size - byte_count))
            return stream.read(byte_count).decode(errors="replace")


@dataclass(frozen=True)
class TaskExit:
    """How the worker of `task` ended."""

    task: Task
    exit_code: int | None
    """The exit status, or the negated number of the signal that terminated the worker."""
    exceeded_limit: LimitName | None = None

    @property
    def is_abnormal(self) -> bool:
        return bool(self.exceeded_limit or self.exit_code)

    def load_return_value(self) -> Any:
        """Return the function's return value; None if it did not return.

        This unpickles a file that the worker wrote, so use it only for code that the caller would run itself.
        """
        path = Path(self.task.directory, RETURN_VALUE_FILE)
        return pickle.loads(path.read_bytes()) if path.exists() and not self.is_abnormal else None
