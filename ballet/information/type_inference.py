"""Infers whether values are discrete or continuous."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

MAX_INTEGER_CLASS_COUNT = 10
"""An integer target with more distinct values is a regression target."""
MAX_DISCRETE_LEVEL_COUNT = 20
"""A numeric column with more distinct values is continuous."""
MIN_ROWS_PER_LEVEL = 3
"""The mean row count per distinct value at which values count as repeated."""
PREFIX_ROW_COUNT = 200
"""Leading rows that are checked first, so that most continuous columns need no full sort."""


def infer_problem(target: ArrayLike) -> Literal["regression", "classification"]:
    """Infer the problem type from the values of a target.

    Parameters
    ----------
    target : array-like of shape (n_rows,)
        The target values. Missing values are ignored.

    Returns
    -------
    {"classification", "regression"}
        "classification" if `target` is not numeric, has at most two distinct values, or has at most ten
        distinct integers that occur three times each on average.

    Examples
    --------
    >>> infer_problem(["yes", "no", "yes"])
    'classification'
    >>> infer_problem([1, 2, 3] * 10)
    'classification'
    >>> infer_problem([215_000, 105_000, 172_000])
    'regression'
    """
    values = (
        pd.Series(np.ravel(target) if isinstance(target, np.ndarray) else target).dropna().infer_objects()
    )
    if not pd.api.types.is_numeric_dtype(values):
        return "classification"
    levels = np.unique(values.to_numpy(dtype=float))
    has_few_levels = len(levels) <= MAX_INTEGER_CLASS_COUNT and len(values) >= MIN_ROWS_PER_LEVEL * len(
        levels
    )
    return "classification" if len(levels) <= 2 or (has_few_levels and _is_integral(levels)) else "regression"


def is_discrete(column: np.ndarray) -> bool:
    """Return whether `column` is not numeric, or has few distinct values that are integers or repeated."""
    if column.dtype.kind not in "iuf":
        return True
    if len(np.unique(column[:PREFIX_ROW_COUNT])) > MAX_DISCRETE_LEVEL_COUNT:
        return False
    levels = np.unique(column)
    if len(levels) > MAX_DISCRETE_LEVEL_COUNT:
        return False
    return len(levels) <= 2 or _is_integral(levels) or len(column) >= MIN_ROWS_PER_LEVEL * len(levels)


def _is_integral(values: np.ndarray) -> bool:
    return bool(np.all(values == np.round(values)))
