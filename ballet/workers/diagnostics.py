"""Converts an exception in a worker to a failed check with a cause, a line number and advice."""

import re
import traceback
from types import FrameType

from pandas.errors import ChainedAssignmentError

from ballet.errors import suggest_closest_match
from ballet.feature import FeatureError
from ballet.verdict import Check
from ballet.workers.checks import CheckRunner
from ballet.workers.monitor import Denial
from ballet.workers.pandas_advice import get_pandas_advice
lazy import ballet.eng

# A longer exception message is truncated, to keep a verdict readable. Chosen by judgment.
_MAX_MESSAGE_CHARACTERS = 600
_COMMON_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "Feature": "from ballet import Feature",
}
# By check name: the operation that raised, and the default advice.
_CHECK_DESCRIPTIONS = {
    "imports": ("Importing it", "Run the file with Python to see the full traceback."),
    "fits": ("Fitting it", "Run the failing step on its input columns."),
    "transforms": ("Transforming the training rows", "Run the failing step on its input columns."),
    "unseen rows": (
        "Transforming rows that it was not fitted on",
        "Give values that were absent during fitting a default, as with `.map(...).fillna(0)`.",
    ),
    "new category": (
        "Transforming a category that it had not seen",
        "New rows can contain new categories. Give them a default, as with `.map(...).fillna(0)`.",
    ),
    "single row": (
        "Transforming a single row",
        "Learn statistics, bins and categories in `fit`, so that `transform` needs no other rows.",
    ),
    "pickles": (
        "Pickling and unpickling it",
        "Do not store open files, locks, connections or generators in the feature or its steps.",
    ),
}


def create_failed_check(error: BaseException, runner: CheckRunner, source_path: str) -> Check:
    """Describe `error`, which `runner` raised while it checked the contribution in the file `source_path`."""
    check_name = runner.current_check
    if isinstance(error, FeatureError):
        cause, advice = error.cause, error.advice
    elif isinstance(error, SystemExit):
        cause = f"It called sys.exit({error.code!r})."
        advice = "Remove the call; a feature must return its values."
    elif isinstance(error, MemoryError):
        check_name, cause = "memory", f"It ran out of memory. {error}".strip()
        advice = "Look for a dense matrix that could be sparse, or an array with an incorrect shape."
    else:
        operation, advice = _CHECK_DESCRIPTIONS.get(
            check_name, (f"During the check `{check_name}`, it", "Run the failing step in isolation.")
        )
        message = " ".join(str(error).split())
        if isinstance(error, ChainedAssignmentError):  # The original message is a generic tutorial.
            message = "the statement modifies a temporary copy, which leaves the table unchanged in pandas 3"
        if len(message) > _MAX_MESSAGE_CHARACTERS:
            message = f"{message[:_MAX_MESSAGE_CHARACTERS]}..."
        notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("While importing")]
        cause = " ".join([f"{operation} raised {type(error).__name__}: {message}".rstrip(".") + ".", *notes])
        location = _find_innermost_frame(error, source_path)
        advice = get_pandas_advice(error, location) or _get_specific_advice(error, runner) or advice
    return Check(
        group="api",
        name=check_name,
        passed=False,
        cause=cause,
        place=source_path,
        line=_find_line_number(error, runner, source_path),
        advice=advice,
    )


def _find_innermost_frame(error: BaseException, source_path: str) -> tuple[FrameType, int] | None:
    """Return the last frame in the traceback of `error` that is in `source_path`, with its line number."""
    locations = reversed(list(traceback.walk_tb(error.__traceback__)))
    return next(((frame, line) for frame, line in locations if frame.f_code.co_filename == source_path), None)


def create_denial_check(denial: Denial, runner: CheckRunner, source_path: str) -> Check:
    """Describe the access that was denied while `runner` checked the contribution in the file `source_path`."""
    check = create_failed_check(denial.error, runner, source_path)
    return check.model_copy(
        update={"name": "sandbox", "line": denial.line_numbers.get(source_path, check.line)}
    )


def _find_line_number(error: BaseException, runner: CheckRunner, source_path: str) -> int | None:
    """Return the innermost traceback line in `source_path`, or else the line that defines the contribution."""
    if isinstance(error, SyntaxError) and error.filename == source_path:
        return error.lineno
    if location := _find_innermost_frame(error, source_path):
        return location[1]
    filename, line_number = getattr(runner.contribution, "defined_at", None) or ("", None)
    return line_number if filename == source_path else None


def _get_specific_advice(error: BaseException, runner: CheckRunner) -> str:
    """Return advice for a recognized `error`, or an empty string."""
    if isinstance(error, NameError) and error.name:
        if error.name in _COMMON_IMPORTS:
            return f"Add `{_COMMON_IMPORTS[error.name]}` at the top of the file."
        if hasattr(ballet.eng, error.name):
            return f"Add `from ballet.eng import {error.name}` at the top of the file."
        return f"Define or import {error.name} in this file: a notebook's other cells are not part of it."
    if isinstance(error, ImportError):
        if ".features.contrib" in (error.name or ""):
            return "A contribution can import only contributions that have been accepted."
        if (error.name or "").startswith("ballet.eng.sklearn"):
            return "Import scikit-learn's steps from `ballet.eng.external`, or directly from `sklearn`."
        return "Check the module name, and that the project's dependencies are installed."
    if isinstance(error, KeyError) and runner.current_check in ("fits", "transforms") and error.args:
        return _get_key_error_advice(error.args[0], runner)
    if isinstance(error, ValueError) and re.search("contains (NaN|infinity)", str(error)):
        return "Impute the missing values first: put SimpleImputer() or NullFiller() before this step."
    if isinstance(error, ValueError) and "truth value of a" in str(error):
        return "A function receives the entire column, not one value. Use np.where(...), or column.map(function)."
    if isinstance(error, FileNotFoundError):
        return (
            "A contribution runs in an empty directory. Use `input`, a side table and Lookup, or a tracked file's "
            "path relative to `__file__`."
        )
    if isinstance(error, ValueError) and "could not convert string" in str(error):
        return "This step needs numeric input. Encode text first, for example with OneHotEncoder()."
    return ""


def _get_key_error_advice(key: object, runner: CheckRunner) -> str:
    if isinstance(key, int):
        return f"pandas 3 interprets [{key}] as a label. For a position, write .iloc[{key}]."
    if isinstance(key, str) and key in runner.hidden_columns:
        return f"{key!r} is {runner.hidden_columns[key]}, which features cannot read."
    if key == getattr(runner.contribution, "input", None):
        return f"With a string as `input`, the step receives a Series. For a DataFrame, write [{key!r}]."
    if isinstance(key, str) and key not in runner.report.inputs:
        if key in runner.inputs.table.columns:
            return f"A step receives only the columns in `input`. Add {key!r} to it."
        return suggest_closest_match(key, runner.report.inputs).strip()
    return ""
