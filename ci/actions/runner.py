"""Output to the Actions runner, which executes any workflow command that a step prints."""

import os
import re
import secrets
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from ballet.config import Config
from ballet.errors import BalletError
from ballet.lifecycle.joblog import Result, format_result_line
from ballet.lifecycle.markdown import format_failed_check, format_pruning_markdown, format_verdict_markdown
from ballet.lifecycle.privacy import REDACTED
from ballet.verdict import Pruning, Verdict

# Chosen limits that keep a contribution's output from flooding the run's page and log.
MAX_ANNOTATION_CHARACTERS = 4000
MAX_LOGGED_CHARACTERS = 20_000
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def get_required_variable(name: str) -> str:
    """Return the environment variable `name`; raise `BalletError` if it is unset or empty."""
    if not os.environ.get(name):
        raise BalletError(f"{name} is not set. `ballet actions` runs only in the project's workflows.")
    return os.environ[name]


def set_outputs(**outputs: str) -> None:
    """Set the step's `outputs`. Each value must be a single line."""
    _append_to_file("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def write_job_summary(markdown: str) -> None:
    _append_to_file("GITHUB_STEP_SUMMARY", markdown + "\n")


def print_escaped(text: str) -> None:
    """Print untrusted `text` so that no line is parsed as a workflow command or as a result."""
    token = secrets.token_hex(16)
    lines = "".join(f"| {_escape_commands(line)}\n" for line in text.splitlines())
    print(f"::stop-commands::{token}\n{lines}::{token}::", flush=True)


def write_annotation(level: str, text: str, file: str = "", line: int | None = None) -> None:
    """Print `text` as a one-line annotation: the runner would log further lines without a prefix."""
    location = {"file": _escape_annotation(file).replace(":", "%3A").replace(",", "%2C"), "line": line}
    properties = ",".join(f"{key}={value}" for key, value in location.items() if value)
    message = _escape_annotation(text[:MAX_ANNOTATION_CHARACTERS])
    print(f"::{level}{f' {properties}' if properties else ''}::{message}", flush=True)


def report_verdict(verdict: Verdict) -> None:
    """Write `verdict` to the job summary, the annotations and the log."""
    write_job_summary(format_verdict_markdown(verdict))
    if failure := verdict.failure:
        write_annotation("error", f"{failure.cause} {failure.advice}".strip(), failure.place, failure.line)
        print_escaped(format_failed_check(failure))
    elif verdict.assessment:
        write_annotation("notice", f"Accepted. {verdict.assessment.summary}")
    if verdict.needs_review:
        write_annotation("warning", " ".join(["It needs a maintainer's review.", *verdict.review_reasons]))
    if verdict.printed:
        print_escaped(f"Captured output:\n{verdict.printed}")


def log_verdict(verdict: Verdict, pull: int) -> None:
    """Report `verdict`, and log it as the result for pull request number `pull`."""
    report_verdict(verdict)
    _log_result(pull=pull, verdict=verdict)
    set_outputs(verdict=verdict.verdict)


def log_pruning(pruning: Pruning) -> None:
    write_job_summary(format_pruning_markdown(pruning))
    _log_result(pruning=pruning)


@contextmanager
def redact_errors(config: Config) -> Iterator[None]:
    """Capture output and exceptions, and log them escaped, or redacted if `config` marks the data
    private.

    Both can contain data values, and can originate in a contribution.
    """
    captured_output = StringIO()
    try:
        with redirect_stdout(captured_output), redirect_stderr(captured_output):
            yield
    except Exception as error:
        message = str(error)
        if not config.data.publishable:
            message = f"{type(error).__name__}. {REDACTED} Run `ballet check` locally for details."
        elif not isinstance(error, BalletError):
            traceback.print_exc(file=captured_output)
        if names := _list_missing_variables(config, error):
            message += (
                f" Environment variables that are not set on this runner: {', '.join(names)}. "
                "`ballet doctor` shows how to get the data to the workflows."
            )
        write_annotation("error", message)
        print_escaped(message)
        raise BalletError("This step failed. See its log for the cause.") from None
    finally:
        if config.data.publishable and captured_output.tell():
            print_escaped(captured_output.getvalue()[-MAX_LOGGED_CHARACTERS:])


def _list_missing_variables(config: Config, error: BaseException) -> list[str]:
    """Return the unset variables that are a table's only location, or whose lookup in load_data.py caused `error`."""
    names = [source.env for source in config.data.sources if source.env and not (source.path or source.url)]
    cause = error.__cause__ or error
    frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
    if isinstance(cause, KeyError) and frames and frames[-1].f_locals.get("self") is os.environ:
        names.append(str(cause.args[0]))
    return [name for name in dict.fromkeys(names) if not os.environ.get(name)]


def _log_result(
    pull: int | None = None, verdict: Verdict | None = None, pruning: Pruning | None = None
) -> None:
    run, attempt = (
        int(get_required_variable("GITHUB_RUN_ID")),
        int(get_required_variable("GITHUB_RUN_ATTEMPT")),
    )
    print(
        format_result_line(Result(run=run, attempt=attempt, pull=pull, verdict=verdict, pruning=pruning)),
        flush=True,
    )


def _append_to_file(file_variable: str, text: str) -> None:
    with Path(get_required_variable(file_variable)).open("a", encoding="utf-8") as file:
        file.write(text)


def _escape_commands(line: str) -> str:
    return _UNPRINTABLE.sub(" ", line).replace("##[", "## [")


def _escape_annotation(text: str) -> str:
    return _escape_commands(text).replace("%", "%25")
