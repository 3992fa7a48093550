"""Context for the steps that read history: whether it may be stale, and which outcomes are being added."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy import pandas as pd

from ballet.data.context import is_fitting_contribution

OUTCOMES_TABLE = "outcomes"
"""The name under which `with_tables` and `--table` take newer labeled rows."""

_IS_STALE_ALLOWED: ContextVar[bool] = ContextVar("is_stale_history_allowed", default=False)
_NEW_OUTCOMES: ContextVar[pd.Series | None] = ContextVar("new_outcomes", default=None)


def is_stale_history_allowed() -> bool:
    """Return whether the rows being transformed are the project's own, for which no newer history exists."""
    return _IS_STALE_ALLOWED.get() or is_fitting_contribution()


@contextmanager
def allow_stale_history() -> Iterator[None]:
    """Inside the block, a window after the end of a table is empty instead of an error."""
    with _IS_STALE_ALLOWED.set(True):
        yield


def get_new_outcomes() -> pd.Series | None:
    """Return the target that `record_outcomes` provides, or None outside it."""
    return _NEW_OUTCOMES.get()


@contextmanager
def record_outcomes(target: pd.Series) -> Iterator[None]:
    """Inside the block, `PastOutcomes.transform` first stores its input rows, with `target` by index label.

    The rows thus pass through the same stages and earlier steps as the training rows did.
    """
    with _NEW_OUTCOMES.set(target), allow_stale_history():
        yield
