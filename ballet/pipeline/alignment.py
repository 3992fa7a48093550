"""Expresses the output of a fit on one fold in the columns of the fit on all rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.steps.values import get_dtypes, to_dense

# Two fits of one column correlate by about the square root of the fraction of rows that they share, which
# is 0.9 for five folds, even for noise. Different columns are assumed to stay below this.
MIN_CORRELATION = 0.7
# A rotation is applied only if it leaves less than this fraction of the squared error and of the variance.
MAX_RESIDUAL_FRACTION = 0.5
# Bounds the quadratic cost of the correlations and of the rotation.
MAX_ALIGNED_WIDTH = 2000


def take_columns(value: Any, indices: np.ndarray) -> Any:
    """Return the columns of a DataFrame, an array or a sparse array at `indices`."""
    return value.iloc[:, indices] if isinstance(value, pd.DataFrame) else value[:, indices]


def replace_columns(value: Any, indices: np.ndarray, replacement: Any) -> Any:
    """Return a copy of `value` whose columns at `indices` are those of `replacement`."""
    if isinstance(value, pd.DataFrame):
        result = value.copy(deep=False)
        is_frame = isinstance(replacement, pd.DataFrame)
        columns = [column.array for _, column in replacement.items()] if is_frame else to_dense(replacement).T
        for index, column in zip(indices, columns, strict=True):
            result.isetitem(index, column)
        return result
    if not sparse.issparse(value):
        array = value.astype(float)
        array[:, indices] = replacement.toarray() if sparse.issparse(replacement) else replacement
        return array
    order = np.arange(value.shape[1])
    order[indices] = value.shape[1] + np.arange(len(indices))
    return sparse.hstack([value, sparse.csr_array(replacement)], format="csr")[:, order]


def match_by_name(
    names: list[Any] | None, fold_names: list[Any] | None, width: int, fold_width: int
) -> np.ndarray:
    """Return the index of each column among the fold's columns, or -1. Without names, match by position."""
    if names and fold_names and (len(set(names)), len(set(fold_names))) == (width, fold_width):
        return pd.Index(fold_names, dtype=object).get_indexer(pd.Index(names, dtype=object))
    return np.arange(width) if width == fold_width else np.full(width, -1)


def match_by_correlation(columns: Any, fold_columns: Any) -> np.ndarray | None:
    """Return the index of the fold's column that correlates best with each column, or -1 if none does.

    Return None if the columns are not numeric or are too many.
    """
    full, fold = _convert_to_floats(columns), _convert_to_floats(fold_columns)
    if full is None or fold is None or not fold.shape[1]:
        return None
    correlations = _standardize_columns(full).T @ _standardize_columns(fold)
    return np.where(correlations.max(axis=1) >= MIN_CORRELATION, correlations.argmax(axis=1), -1)


def find_rotation(columns: Any, fold_columns: Any) -> np.ndarray | None:
    """Return the orthogonal matrix that maps `fold_columns` to `columns`, or None if none is needed.

    The components of a supervised projection, such as LDA, are determined only up to sign and rotation.
    """
    full, fold = _convert_to_floats(columns), _convert_to_floats(fold_columns)
    if full is None or fold is None:
        return None
    left, _, right = np.linalg.svd(fold.T @ full)
    rotation = left @ right
    error, variance = ((fold - full) ** 2).sum(), ((full - full.mean(axis=0)) ** 2).sum()
    is_needed = ((fold @ rotation - full) ** 2).sum() < MAX_RESIDUAL_FRACTION * min(error, variance)
    return rotation if is_needed else None


def _convert_to_floats(value: Any) -> np.ndarray | None:
    if value.shape[1] > MAX_ALIGNED_WIDTH:
        return None
    if isinstance(value, pd.DataFrame):
        if not all(dtype.kind in "biuf" for dtype in get_dtypes(value)):
            return None
        value = value.to_numpy(float, na_value=np.nan)
    return np.nan_to_num(to_dense(value).astype(float), posinf=0, neginf=0)


def _standardize_columns(matrix: np.ndarray) -> np.ndarray:
    centered = matrix - matrix.mean(axis=0)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), np.finfo(float).tiny)
