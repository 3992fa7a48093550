"""Reads the result of an extraction job, or creates a failed check if its worker wrote none."""

import re
import signal
from pathlib import Path

from ballet.contribution import get_contrib_path, is_stage
from ballet.errors import BalletError
from ballet.verdict import Check
from ballet.workers.exit_status import describe_abnormal_exit, read_stack_dump
from ballet.workers.job import STAGED_TABLE_FILE, ExtractionJob
from ballet.workers.machine_failures import MACHINE_FAILURE_EXIT_CODE, can_allocate
from ballet.workers.result import ExtractionResult, Report, load_result
from ballet.workers.task import OUTPUT_FILE, STARTED_FILE, TaskExit

# How much of a contribution's output its report includes: about one terminal screen.
_MAX_REPORTED_OUTPUT_BYTES = 2000
# The signals with which the system ends a process: for lack of memory, at a resource limit, or at shutdown.
_SYSTEM_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGBUS", "SIGXCPU", "SIGXFSZ")


def collect_result(job: ExtractionJob, task_exit: TaskExit, row_count: int) -> ExtractionResult:
    """Return the result of `job`, which ran in its own worker and ended with `task_exit`.

    Raise `BalletError` if the machine failed.
    """
    result = None if task_exit.is_abnormal else _load_complete_result(job, row_count)
    if result is None:
        if cause := _describe_machine_failure(job, task_exit):
            raise BalletError(
                f"{job.name} could not be run, which is not a verdict on it. {cause} Check the free memory, and "
                f"the free space in {Path(job.directory).parents[1]}; then try again."
            )
        result = ExtractionResult(Report(checks=[_create_exit_check(job, task_exit)]))
    result.report.printed = task_exit.task.read_file_tail(OUTPUT_FILE, _MAX_REPORTED_OUTPUT_BYTES)
    return result


def load_successful_result(job: ExtractionJob, row_count: int) -> ExtractionResult | None:
    """Return the result of `job` if it exists and has no failed check."""
    result = _load_complete_result(job, row_count)
    return None if result is None or result.report.failure else result


def _load_complete_result(job: ExtractionJob, row_count: int) -> ExtractionResult | None:
    """Return None unless the worker wrote either the output of `job` or a failed check."""
    try:
        result = load_result(Path(job.directory), job.name, row_count)
    except FileNotFoundError, IsADirectoryError, ValueError:  # Any other OSError is a failure of the machine.
        return None
    has_output = (
        Path(job.directory, STAGED_TABLE_FILE).exists() if is_stage(job.name) else result.values is not None
    )
    return result if result.report.failure or has_output else None


def _describe_machine_failure(job: ExtractionJob, task_exit: TaskExit) -> str | None:
    """Return how the machine ended the worker of `job`; None if the contribution is responsible."""
    exit_code, output = (
        task_exit.exit_code,
        task_exit.task.read_file_tail(OUTPUT_FILE, _MAX_REPORTED_OUTPUT_BYTES),
    )
    last_line = output.strip().rpartition("\n")[2].rstrip(".") or "no message could be written"
    if exit_code == MACHINE_FAILURE_EXIT_CODE:
        return f"Its worker could not write a file or allocate memory ({last_line})."
    if not Path(job.directory, STARTED_FILE).exists():
        reason = (
            f"it exceeded the {task_exit.exceeded_limit} limit" if task_exit.exceeded_limit else last_line
        )
        return f"Its worker ended before it ran any contributed code ({reason})."
    if task_exit.exceeded_limit or not exit_code:
        return None
    signal_name = signal.Signals(-exit_code).name if -exit_code in signal.Signals else None
    if signal_name in _SYSTEM_SIGNALS and not read_stack_dump(task_exit):
        return f"The system ended its worker with {signal_name}."
    # Native libraries abort or exit when an allocation fails. This process has the worker's resource limits.
    if job.limits.memory_bytes and not can_allocate(job.limits.memory_bytes):
        return "Its worker crashed, and the system allows a process less memory than `limits.memory_mb`."
    return None


def _create_exit_check(job: ExtractionJob, task_exit: TaskExit) -> Check:
    path = f"{get_contrib_path(job.package)}/{job.name}"
    frame = re.search(rf'File "{re.escape(path)}", line (\d+)', read_stack_dump(task_exit))
    cause, advice = describe_abnormal_exit(task_exit)
    return Check(
        group="api",
        name=task_exit.exceeded_limit or "runs",
        passed=False,
        cause=cause,
        place=path,
        line=int(frame[1]) if frame else None,
        advice=advice,
    )
