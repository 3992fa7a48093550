"""Replacement of individual values in a Series, DataFrame or array."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.eng.dtypes import convert_arrow_column
from ballet.steps.values import PANDAS_TYPES, as_frame, get_columns, join_columns


def to_cells(X: Any) -> Any:
    """Return `X` if it is a Series or DataFrame, and otherwise `X` as a dense array."""
    if isinstance(X, PANDAS_TYPES):
        return X
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def replace_cells(cells: Any, mask: Any, replacement: Any) -> Any:
    """Return a copy of `cells` with `replacement` where `mask` is True, in a wider dtype if necessary."""
    if isinstance(mask, PANDAS_TYPES):
        mask = mask.to_numpy(dtype=bool, na_value=False)
    mask = np.asarray(mask, dtype=bool)
    if not mask.any():
        return cells.copy()
    if isinstance(cells, pd.Series):
        return _replace_in_column(cells, mask, replacement)
    if isinstance(cells, pd.DataFrame):
        column_masks = np.broadcast_to(mask.reshape(len(cells), -1), cells.shape).T
        pairs = zip(get_columns(cells), column_masks, strict=True)
        columns = [_replace_in_column(column, column_mask, replacement) for column, column_mask in pairs]
        return join_columns(columns, cells.columns)
    if cells.dtype.kind in "mM":  # NumPy converts nanosecond times to integers in an object array.
        return replace_cells(as_frame(cells), mask, replacement).to_numpy().reshape(cells.shape)
    is_numeric = cells.dtype.kind in "biuf" and _is_number(replacement)
    array = cells.astype(np.result_type(cells, replacement) if is_numeric else object)
    array[mask] = replacement
    return array


def _replace_in_column(column: pd.Series, mask: np.ndarray, replacement: Any) -> pd.Series:
    if not mask.any():
        return column
    # Arrow would cast the replacement to the column's type, which truncates 0.5 to 0 among integers.
    column = convert_arrow_column(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        is_new_category = replacement not in column.cat.categories and not pd.isna(replacement)
        column = column.cat.add_categories([replacement]) if is_new_category else column
    try:
        return column.mask(mask, replacement)
    except TypeError, ValueError:
        is_numeric = column.dtype.kind in "biuf" and _is_number(replacement)
        return column.astype("float64" if is_numeric else object).mask(mask, replacement)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)
