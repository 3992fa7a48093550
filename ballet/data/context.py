"""The project settings that a contribution can read while it is fitted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

lazy import pandas as pd


@dataclass(frozen=True, eq=False)
class FitContext:
    problem: Literal["regression", "classification"] | None = None
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Side tables by name."""


# A context variable, because a ColumnTransformer or a contributed class would not forward an argument
# to the steps nested in it.
_CURRENT: ContextVar[FitContext | None] = ContextVar("fit_context", default=None)


def is_fitting_contribution() -> bool:
    """Return whether a contribution's fit is in progress."""
    return _CURRENT.get() is not None


def get_fit_context() -> FitContext:
    """Return the context of the fit in progress."""
    return _CURRENT.get() or FitContext()


@contextmanager
def use_fit_context(context: FitContext | None) -> Iterator[None]:
    """Make `context` available to the steps fitted inside the block. None keeps the enclosing context."""
    token = _CURRENT.set(context or get_fit_context())
    try:
        yield
    finally:
        _CURRENT.reset(token)
