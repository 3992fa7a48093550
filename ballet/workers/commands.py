"""Runs the body of a command as a worker task, so that an accepted contribution cannot crash the command.

The worker has the user's environment and working directory, which the project's load_data.py may need.
"""

import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path

from ballet.errors import BalletError
from ballet.runtime.temporary import create_temporary_directory
from ballet.workers.exit_status import find_contribution_name, read_stack_dump, reject_system_exit
from ballet.workers.pool import WorkerPool
from ballet.workers.task import Task, TaskExit
lazy from ballet.workers.bootstrap import apply_timeout

type TimeoutFactory = Callable[[float], AbstractContextManager[object]]
"""Takes a timeout in seconds, and returns a context manager that enforces it on its block."""


def run_command[Result](function: Callable[[TimeoutFactory], Result], output_path: object) -> Result:
    """Call the picklable `function` in a worker, and return its result, which must not be None.

    Everything that the worker prints goes to standard error. A crash, an exit or a timeout raises `BalletError`
    with the contribution's name, and the partial output for a local `output_path` is removed.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        directory = stack.enter_context(create_temporary_directory())
        pool = stack.enter_context(closing(WorkerPool.start_with_user_environment(directory)))
        local_path = str(output_path.resolve()) if isinstance(output_path, Path) else None
        task = Task(str(directory), output_path=local_path)
        task.write_call(f"{__name__}:{_call_in_worker.__name__}", function, directory, sys.path)
        (task_exit,) = pool.run_tasks([task])
        if (result := task_exit.load_return_value()) is None:
            raise BalletError(_describe_failure(task_exit))
    if isinstance(result, Exception):
        raise result
    return result


def _call_in_worker(
    function: Callable[[TimeoutFactory], object], directory: Path, import_path: list[str]
) -> object:
    """Return the result of `function`, or its exception as a class that the caller can unpickle."""
    sys.path[:] = import_path
    try:
        with reject_system_exit():
            return function(partial(apply_timeout, directory))
    except (BalletError, OSError, MemoryError) as error:
        return BalletError(str(error) or "There is not enough memory. Try a smaller --batch-rows.")
    except BaseException:
        return RuntimeError(traceback.format_exc())


def _describe_failure(task_exit: TaskExit) -> str:
    stack = read_stack_dump(task_exit)
    if task_exit.exceeded_limit == "time":
        cause = "was still being fitted when the `limits.seconds` timeout expired"
    elif stack:
        cause = "crashed"
    else:
        return (
            f"The pipeline's process exited with status {task_exit.exit_code} and no result: it ran out of "
            "memory, or a contribution terminated it. `ballet check` identifies a failing contribution."
        )
    return f"{find_contribution_name(stack)} {cause}. `ballet check` tests every contribution."
