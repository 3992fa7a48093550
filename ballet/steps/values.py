"""The values that pass between steps: frames, series, arrays and sparse matrices."""

import copy
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from ballet.data.arrays import Matrix
from ballet.steps.column_set import get_array, get_only_array, join_arrays
from ballet.steps.errors import FeatureError

PANDAS_TYPES = (pd.Series, pd.DataFrame)
NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
MAX_EXACT_FLOAT_INTEGER = 2**53
_NAT_INTEGER = np.iinfo(np.int64).min


def count_rows(value: Any) -> int | None:
    """Return the row count of `value`, or None for a scalar."""
    if isinstance(value, (pd.DataFrame, list, tuple)):
        return len(value)
    shape = getattr(value, "shape", ())
    return shape[0] if shape else None


def take_rows(value: Any, positions: np.ndarray) -> Any:
    if isinstance(value, PANDAS_TYPES):
        return value.take(positions)
    return (value.tocsr() if sparse.issparse(value) else np.asarray(value))[positions]


def take_row(matrix: Any, index: int, csr_type: type | None = None) -> Any:
    """Copy one row of `matrix`, in the same class or in `csr_type`. SciPy's indexing takes 20 times as long."""
    if getattr(matrix, "format", None) != "csr":
        return matrix[[index]]
    row = copy.copy(_create_empty_row(csr_type or type(matrix), matrix.shape[1]))
    start, stop = matrix.indptr[index : index + 2]
    row.data, row.indices = matrix.data[start:stop].copy(), matrix.indices[start:stop].copy()
    row.indptr = matrix.indptr[index : index + 2] - start
    return row


@lru_cache
def _create_empty_row(csr_type: type, width: int) -> Any:
    return csr_type((1, width))


def as_frame(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, pd.Series):
        return value.to_frame()
    return pd.DataFrame(value.toarray() if sparse.issparse(value) else value)


def as_series(value: Any, step_name: str) -> pd.Series:
    """Return the only column of `value`. The error for a wider value names `step_name`."""
    if isinstance(value, pd.Series):
        return value
    frame = as_frame(value)
    if frame.shape[1] != 1:
        raise FeatureError(
            f"{step_name} takes one column, and got {frame.shape[1]}.", "Pass it a single column."
        )
    return frame.iloc[:, 0]


def get_columns(value: Any) -> list[pd.Series]:
    return [value] if isinstance(value, pd.Series) else [column for _, column in as_frame(value).items()]


def join_columns(columns: list[pd.Series], labels: pd.Index) -> pd.DataFrame:
    """Copy `columns`, which share an index, into a frame."""
    return join_arrays([get_array(column) for column in columns], columns[0].index, labels)


def map_columns(frame: pd.DataFrame, convert: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """Apply `convert` to each column of `frame`."""
    return join_columns([convert(column) for column in get_columns(frame)], frame.columns)


def is_nullable(dtype: Any) -> bool:
    """Return whether `dtype` represents a missing value as `pd.NA`, which scikit-learn rejects."""
    return getattr(dtype, "na_value", None) is pd.NA


def convert_nullable_column(column: pd.Series, exact: bool = False) -> pd.Series:
    """Convert a nullable `column` to the dtype that `pd.read_csv` gives it, with NaN for missing values.

    With `exact`, integers that float64 would round become objects.
    """
    dtype = column.dtype
    if not is_nullable(dtype):
        return column
    if dtype.kind in "mM":
        return pd.Series(column.to_numpy(), column.index, name=column.name)
    if dtype.kind in "biuf" and not column.hasnans:
        return column.astype(dtype.numpy_dtype)
    is_rounded = exact and dtype.kind in "iu" and (column.abs() >= MAX_EXACT_FLOAT_INTEGER).any()
    numpy_dtype = float if dtype.kind in "iuf" and not is_rounded else object
    return pd.Series(column.to_numpy(numpy_dtype, na_value=np.nan), column.index, numpy_dtype, column.name)


def convert_time_column(column: pd.Series) -> pd.Series:
    """Convert timestamps or durations to floats in their own unit, with NaN for NaT."""
    return column.astype("int64").astype(float).mask(column.isna()) if column.dtype.kind in "mM" else column


def mask_nat_integers(value: Any) -> Any:
    """Replace the minimum int64, which is what casting NaT to an integer gives, by NaN."""
    is_integer = isinstance(value, pd.Series | np.ndarray) and value.dtype == np.int64
    if is_integer and (is_nat := np.asarray(value) == _NAT_INTEGER).any():
        return value * np.where(is_nat, np.nan, 1.0)
    return value


def get_column_labels(value: Any) -> list[Any] | None:
    if isinstance(value, pd.DataFrame):
        return value.columns.tolist()
    return [value.name] if isinstance(value, pd.Series) and value.name is not None else None


def get_dtypes(value: pd.Series | pd.DataFrame) -> list[Any]:
    return value.dtypes.tolist() if (array := get_only_array(value)) is None else [array.dtype]


def is_text(dtype: Any) -> bool:
    return isinstance(dtype, pd.StringDtype) or dtype == np.dtype(object)


def is_numeric_column(column: pd.Series) -> bool:
    if column.dtype == np.dtype(object):
        return infer_dtype(column.dropna()) in NUMERIC_INFERRED_TYPES
    return column.dtype.kind in "biuf"


def as_target(y: Any, index: pd.Index, name: Any = None) -> pd.DataFrame:
    """Return `y` as a frame with `index`. Rows are matched by position, as in scikit-learn."""
    target = as_frame(y)
    if len(target) != len(index):
        raise ValueError(f"X has {len(index)} rows, but y has {len(target)}.")
    if name is not None and name in target.columns and target.shape[1] > 1:
        target = target[[name]]
    if target.shape[1] == 1 and (name is not None or get_column_labels(y) is None):
        target = target.set_axis(["target" if name is None else name], axis=1)
    return target if target.index is index else target.set_axis(index)


def as_matrix(value: Any) -> Matrix:
    """Convert a feature's result to a 2-D float64 matrix. A sparse result stays sparse."""
    if sparse.issparse(value):
        if value.format == "csr" and value.shape[:-1] == (1,) and value.dtype == np.float64:
            return take_row(value, 0, sparse.csr_array)
        return sparse.csr_array(value.reshape(-1, 1) if value.ndim == 1 else value, dtype=np.float64)
    array = get_only_array(value)
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        return array.astype(np.float64)[:, None]  # `to_numpy` takes several times as long on one row.
    array = value.to_numpy() if isinstance(value, PANDAS_TYPES) else np.asarray(value)
    if array.ndim > 2:
        raise FeatureError(f"The result has {array.ndim} dimensions.", "Return a 1-D or 2-D value.")
    if array.dtype.kind not in "biuf":
        array = np.column_stack([_convert_to_floats(column) for column in get_columns(value)] or [array])
    matrix = array.astype(np.float64, copy=not array.flags.writeable)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _convert_to_floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf" and not is_numeric_column(column := column.astype(object)):
        for cell in column.dropna():
            if not isinstance(cell, int | float | np.integer | np.floating | np.bool_):
                is_time = isinstance(cell, pd.Timestamp | pd.Timedelta)
                example = "ballet.eng.DateParts() or .dt.days" if is_time else "OneHotEncoder()"
                raise FeatureError(
                    f"The result has values that are not numbers, such as {cell!r:.60}.",
                    f"End with a step that returns numbers, such as {example}.",
                )
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def to_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def is_finite(matrix: Matrix) -> bool:
    return bool(np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all())


def find_non_finite_rows(matrix: Matrix) -> np.ndarray:
    """Return the positions of the rows of `matrix` that contain NaN or infinity."""
    if isinstance(matrix, np.ndarray):
        return np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    return np.unique(matrix.tocoo().row[~np.isfinite(matrix.data)])


def compute_medians(matrix: Matrix) -> np.ndarray:
    """Return the median of the finite values of each column of `matrix`, or 0 if it has none."""
    result = np.zeros(matrix.shape[1])
    column_indices = np.arange(matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        column_indices = np.flatnonzero(2 * np.bincount(matrix.indices) >= matrix.shape[0])
        matrix = matrix[:, column_indices].toarray()
    for position, column in zip(column_indices, matrix.T, strict=True):
        if len(finite := column[np.isfinite(column)]):
            result[position] = np.median(finite)
    return result


def fill_non_finite(matrix: Matrix, fill_values: np.ndarray) -> Matrix:
    """Replace NaN and infinity in `matrix` by their column's element of `fill_values`."""
    if isinstance(matrix, np.ndarray):
        return np.where(np.isfinite(matrix), matrix, fill_values)
    data = np.where(np.isfinite(matrix.data), matrix.data, fill_values[matrix.indices])
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def stack_rows(parts: list[Any], positions: list[np.ndarray]) -> Any:
    """Concatenate `parts`, and move each row to the position that `positions` gives for it."""
    if all(isinstance(part, PANDAS_TYPES) for part in parts):
        stacked = pd.concat(parts)
    elif any(sparse.issparse(part) for part in parts):
        stacked = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        stacked = np.concatenate(parts)
    return take_rows(stacked, np.argsort(np.concatenate(positions)))


def join_matrices(matrices: Iterable[Matrix], row_count: int, dtype: Any = np.float64) -> np.ndarray:
    """Copy `matrices`, which have `row_count` rows each, side by side into one dense array."""
    matrices = list(matrices)
    joined = np.zeros((row_count, sum(matrix.shape[1] for matrix in matrices)), dtype, order="F")
    start = 0
    for matrix in matrices:
        view = joined[:, start : start + matrix.shape[1]]
        if isinstance(matrix, np.ndarray):
            view[:] = matrix
        elif row_count == 1:  # `toarray` would first convert it to CSC, to match the order of `view`.
            np.add.at(view[0], matrix.indices, matrix.data)
        else:
            matrix.toarray(out=view)
        start += matrix.shape[1]
    return joined
