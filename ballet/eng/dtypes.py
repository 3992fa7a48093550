"""Conversion of nullable, Arrow and categorical columns to the dtypes that the steps compute with."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_string_dtype

from ballet.data.times import decode_column
from ballet.steps.errors import FeatureError
from ballet.steps.values import MAX_EXACT_FLOAT_INTEGER, as_frame, get_columns, is_numeric_column


def normalize_column(column: pd.Series) -> pd.Series:
    """Return `column` in a dtype that does not change when a missing value is added.

    Numbers and booleans become float64, except for integers that float64 would round, which become Int64
    or UInt64. Text becomes "str". Dates and durations get their NumPy-backed dtypes.
    """
    column = decode_column(column)
    dtype = column.dtype
    if dtype == np.float64 or dtype.kind in "mM":
        return column
    if dtype.kind not in "biuf":
        if isinstance(dtype, pd.api.extensions.ExtensionDtype) and is_string_dtype(dtype):
            return column.astype("str")
        column = column.astype(object).where(column.notna(), np.nan)
        if not is_numeric_column(column) or (_has_large_values(column) and infer_dtype(column) != "floating"):
            return column
    elif dtype.kind in "iu" and _has_large_values(column):
        return preserve_integers(column)
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index, name=column.name)


def preserve_integers(column: pd.Series) -> pd.Series:
    """Return `column` as Int64 or UInt64 if it has integers that float64 would round, and otherwise unchanged."""
    if column.dtype.kind in "iu" and _has_large_values(column):
        return column.astype("Int64" if column.dtype.kind == "i" else "UInt64")
    return column


def has_large_integers(frame: pd.DataFrame) -> bool:
    """Return whether a column of `frame` has an integer dtype and values that float64 would round."""
    return any(column.dtype.kind in "iu" and _has_large_values(column) for _, column in frame.items())


def convert_arrow_column(column: pd.Series) -> pd.Series:
    """Return `column` in a dtype that is not an `ArrowDtype`. Integers and booleans stay nullable."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    if column.dtype.kind in "biu":
        return column.astype({"b": "boolean", "i": "Int64", "u": "UInt64"}[column.dtype.kind])
    return normalize_column(column)


def _has_large_values(column: pd.Series) -> bool:
    magnitudes = np.abs(column.to_numpy(np.float64, na_value=np.nan))
    return bool((magnitudes >= MAX_EXACT_FLOAT_INTEGER).any())


def to_floats(X: Any, step_name: str) -> np.ndarray:
    """Return `X` as a two-dimensional float64 array, with NaN for each missing value.

    Dates and durations raise `FeatureError` for the step `step_name`: their unit would depend on the
    dtype, and NaT would become the minimum int64.
    """
    if isinstance(X, np.ndarray | pd.Series) and isinstance(X.dtype, np.dtype) and X.dtype.kind in "biuf":
        floats = np.asarray(X, dtype=np.float64)
        return floats[:, None] if floats.ndim == 1 else floats
    frame = as_frame(X)
    floats = np.empty(frame.shape)
    for position, column in enumerate(map(decode_column, get_columns(frame))):
        if column.dtype.kind in "mM":
            raise FeatureError(
                f"{step_name} takes numbers, but column {column.name!r} has the dtype {column.dtype}.",
                "Convert it first, with DateParts(), DaysSince() or .dt.total_seconds().",
            )
        floats[:, position] = column.to_numpy(np.float64, na_value=np.nan)
    return floats
