"""Compares the outputs of contributions up to floating-point rounding."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

# By convention: far above the rounding error of float64, and far below any meaningful difference.
RELATIVE_TOLERANCE = 1e-9
# As a fraction of the column's largest magnitude, for results that cancel to nearly zero.
ABSOLUTE_TOLERANCE = 1e-12


def are_values_equal(first: Any, second: Any) -> bool:
    """Return whether two matrices or frames are equal, with the same missing values. Indexes are ignored."""
    if first.shape != second.shape:
        return False
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        pairs = zip(first.items(), second.items(), strict=True)
        return all(left[0] == right[0] and _are_columns_equal(left[1], right[1]) for left, right in pairs)
    if sparse.issparse(first) and sparse.issparse(second):
        first, second = first.tocsc(), second.tocsc()
        differing_columns = np.unique((first != second).nonzero()[1])
        return all(
            _are_close(first[:, [index]].toarray(), second[:, [index]].toarray())
            for index in differing_columns
        )
    return _are_close(
        *(value.toarray() if sparse.issparse(value) else np.asarray(value) for value in (first, second))
    )


def _are_columns_equal(first: pd.Series, second: pd.Series) -> bool:
    columns = (first, second)
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return _are_close(*(column.to_numpy(dtype=float, na_value=np.nan)[:, None] for column in columns))
    is_present = first.notna().to_numpy()
    present_values = (column.to_numpy(object)[is_present] for column in columns)
    return np.array_equal(is_present, second.notna()) and np.array_equal(*present_values)


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    if np.array_equal(first, second):
        return True
    scale = np.where(np.isfinite(first), np.abs(first), 0).max(axis=0)
    return bool(
        np.isclose(first, second, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE * scale, equal_nan=True).all()
    )
