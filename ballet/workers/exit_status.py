"""Describes why a worker ended without a result, and identifies the contribution that was running."""

import re
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ballet.errors import BalletError
from ballet.workers.task import STACK_FILE, TaskExit

_CONTRIBUTION_PATTERN = re.compile(r"user_\w+[/\\](feature|stage)_\w+\.py")
# Enough for the 100 frames that faulthandler writes for each of several threads.
_MAX_STACK_DUMP_BYTES = 100_000


def describe_abnormal_exit(task_exit: TaskExit) -> tuple[str, str]:
    """Return the cause and the advice for a contribution whose worker ended with `task_exit` and no result."""
    limits = task_exit.task.limits
    if task_exit.exceeded_limit == "time":
        return (
            f"It was still running at the time limit of {limits.timeout_seconds:g} seconds.",
            "Look for an infinite loop, or use vectorized column operations instead of iterating over rows. "
            "The limit is `limits.seconds` in ballet.yml.",
        )
    if task_exit.exceeded_limit == "memory" and limits.memory_bytes:
        return (
            f"It exceeded the memory limit of {limits.memory_bytes / 2**20:,.0f} MB.",
            "Look for an unbounded allocation, or a dense matrix that could be sparse. "
            "The limit is `limits.memory_mb` in ballet.yml.",
        )
    if task_exit.exceeded_limit == "output" and limits.output_bytes:
        return (
            f"It printed too much output: more than {limits.output_bytes // 10**6} MB.",
            "Remove the print or logging calls.",
        )
    if task_exit.exit_code is not None and task_exit.exit_code < 0:
        signal_number = -task_exit.exit_code
        signal_name = (
            signal.Signals(signal_number).name
            if signal_number in signal.Signals
            else f"signal {signal_number}"
        )
        advice = "Remove the failing call into native code, or check its arguments."
        return f"It crashed its process: {signal.strsignal(signal_number)} ({signal_name}).", advice
    return (
        f"It made its process exit (status {task_exit.exit_code}) before it returned a result.",
        "Remove the call that exits; a feature must return its values.",
    )


def read_stack_dump(task_exit: TaskExit) -> str:
    """Return the stack that the worker dumped when it crashed or was stopped, innermost frame first."""
    return task_exit.task.read_file_tail(STACK_FILE, _MAX_STACK_DUMP_BYTES)


def find_contribution_name(stack: str) -> str:
    """Return the first contribution in the text `stack`, or a generic subject for an error message."""
    return match[0] if (match := _CONTRIBUTION_PATTERN.search(stack)) else "A contribution"


@contextmanager
def reject_system_exit() -> Iterator[None]:
    """Convert SystemExit to `BalletError`, so that a contribution's sys.exit(0) is not reported as success."""
    try:
        yield
    except SystemExit as error:
        name = find_contribution_name("".join(reversed(traceback.format_tb(error.__traceback__))))
        raise BalletError(f"{name} called sys.exit({error.code!r}).") from error
