"""Formats and parses the log line that passes a job's result to the bot."""

import json
import re
from typing import Literal

from pydantic import BaseModel, ValidationError

from ballet.errors import BalletError
from ballet.verdict import Pruning, Verdict

MARKER = "ballet-result"
VERSION = 1

_ANSI_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_RESULT_LINE = re.compile(rf"^(?:\d{{4}}-\d\d-\d\dT[\d:.]+Z )?{MARKER}/(\S*) ?(.*)$", re.MULTILINE)


class Result(BaseModel):
    """A pull request's verdict, or a pruning, with the workflow `run` and `attempt` that computed it."""

    version: Literal[1] = 1
    run: int
    attempt: int
    pull: int | None = None
    verdict: Verdict | None = None
    pruning: Pruning | None = None


class UnreadableResultError(BalletError):
    """The log does not contain exactly one well-formed result."""


def format_result_line(result: Result) -> str:
    document = json.dumps(result.model_dump(mode="json", exclude={"version"}), separators=(",", ":"))
    # The runner executes "##[command]" at any position in a line.
    return f"{MARKER}/{VERSION} " + document.replace("#", "\\u0023")


def read_result(log: bytes) -> Result:
    """Parse the result line in `log`; raise `UnreadableResultError` unless there is exactly one valid line."""
    text = _ANSI_COLOR.sub("", log.decode(errors="replace").replace("\ufeff", ""))
    matches = _RESULT_LINE.findall(text)
    if len(matches) != 1:
        raise UnreadableResultError(f"The judge job's log contains {len(matches)} results; expected 1.")
    version, document = matches[0]
    if version != str(VERSION):
        raise UnreadableResultError("The judge job's result has an unsupported version. Update the bot.")
    try:
        return Result.model_validate_json(document)
    except ValidationError as error:
        raise UnreadableResultError("The judge job's result is malformed.") from error
