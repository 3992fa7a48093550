"""Validate the parameters and the input arrays of `ReClean`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from ballet.errors import suggest_closest_match
from ballet.reclean.tools import BEST, TOOLS

RESERVED_TOOL_NAMES = (*TOOLS, BEST, "unit", "blank", "record", "relation", "policy")


def convert_features(X: Any, *, allow_no_rows: bool) -> pd.DataFrame:
    """Return `X` as a DataFrame with unique column names. A Series or a 1-D array gives one column."""
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix; expected a dense array or a DataFrame.")
    if not isinstance(X, pd.DataFrame | pd.Series):
        X = check_array(
            np.asarray(X), dtype=None, ensure_all_finite=False, ensure_2d=False, ensure_min_samples=0
        )
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    if frame.empty and not allow_no_rows:
        raise ValueError(f"X has shape {frame.shape}; expected at least one row and one column.")
    if not frame.columns.is_unique:
        raise ValueError(f"X has the duplicate column name {frame.columns[frame.columns.duplicated()][0]!r}.")
    return frame


def convert_target(y: Any, row_count: int) -> pd.Series:
    frame = pd.DataFrame(y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y))
    if frame.shape != (row_count, 1):
        raise ValueError(f"y has shape {frame.shape}; expected one column of {row_count} rows.")
    return frame.iloc[:, 0]


def convert_mask(mask: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return `mask` as a boolean array. The columns of a DataFrame are aligned with those of `frame` by name."""
    if isinstance(mask, pd.DataFrame) and set(mask.columns) == set(frame.columns):
        mask = mask[frame.columns]
    mask = np.asarray(mask)
    if mask.shape != frame.shape:
        raise ValueError(f"mask has shape {mask.shape}; expected {frame.shape}, the shape of X.")
    if len(invalid_values := mask[~np.isin(mask, [False, True])].tolist()):
        raise ValueError(f"mask has the value {invalid_values[0]!r}; expected True or False (1 or 0).")
    return mask.astype(bool)


def check_choices(parameter: str, values: Collection[Any], choices: Collection[Any]) -> None:
    """Raise an error that names `parameter` unless each of `values` is in `choices`."""
    if isinstance(values, str):
        raise TypeError(f"{parameter} is the string {values!r}; expected a list, such as [{values!r}].")
    for value in values:
        if value not in choices:
            advice = (
                suggest_closest_match(value, choices) or f" Expected one of: {', '.join(map(str, choices))}."
            )
            raise ValueError(f"{parameter} has the unknown value {value!r}.{advice}")


def check_extra_tools(extra_tools: Mapping[str, Any]) -> None:
    for name, tool in extra_tools.items():
        if name in RESERVED_TOOL_NAMES:
            raise ValueError(f"extra_tools has the key {name!r}, which is the name of a built-in tool.")
        if not (hasattr(tool, "fit") and hasattr(tool, "transform")):
            raise TypeError(
                f"extra_tools[{name!r}] is {tool!r}; expected an object with fit and transform methods."
            )
