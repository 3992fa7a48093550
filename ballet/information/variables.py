"""The estimators' input format: one label that encodes all discrete columns, and the continuous columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ballet.information.type_inference import MAX_DISCRETE_LEVEL_COUNT, is_discrete

type DiscreteFlags = bool | Iterable[bool] | None

# A repeated row is a point mass, not a duplicate, if its count exceeds all three of these limits.
POINT_MASS_MIN_COUNT = 20
POINT_MASS_MIN_FRACTION = 0.01
POINT_MASS_MIN_MEDIAN_RATIO = 5

MIN_DISTINCT_FRACTION = 0.9
"""A high-resolution column has more distinct values than this fraction of the distinct rows."""
MIN_LOG_SPACING_RATIO = 0.75
"""The median absolute log ratio of adjacent spacings is near 0 for rounded values, and log(3) for unrounded."""


@dataclass(frozen=True)
class Variable:
    """A sample of a random vector. `a + b` is the joint variable, and `a[rows]` selects rows."""

    labels: np.ndarray
    """Each row's combination of discrete values, as an integer code from 0."""
    continuous: np.ndarray
    """The continuous columns, with shape (row_count, column_count)."""

    @classmethod
    def from_array(cls, values: ArrayLike, discrete: DiscreteFlags, name: str) -> Variable:
        """Convert `values`, inferring each column's type if `discrete` is None. Errors refer to it as `name`."""
        row_count, columns = _split_columns(values, name)
        flags: list[Any] = list(discrete) if isinstance(discrete, Iterable) else [discrete] * len(columns)
        if len(flags) != len(columns):
            raise ValueError(
                f"{name} has {len(columns)} columns and {len(flags)} discrete flags; expected one per column."
            )
        labels, continuous_columns = np.zeros(row_count, dtype=np.intp), []
        for column, flag in zip(columns, flags, strict=True):
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                raise ValueError(f"{name} contains missing or infinite values. Drop or impute them first.")
            if is_discrete(column) if flag is None else flag:
                codes = _encode_values(column.astype(str) if column.dtype == object else column)
                labels = _combine_codes(labels, codes)
            else:
                continuous_columns.append(column.astype(float))
        return cls(labels, np.reshape(continuous_columns, (len(continuous_columns), row_count)).T)

    @classmethod
    def create_empty(cls, row_count: int) -> Variable:
        """Return a variable with `row_count` rows and no columns."""
        return cls(np.zeros(row_count, dtype=np.intp), np.zeros((row_count, 0)))

    def __add__(self, other: Variable) -> Variable:
        return Variable(
            _combine_codes(self.labels, other.labels), np.hstack([self.continuous, other.continuous])
        )

    def __getitem__(self, rows: np.ndarray) -> Variable:
        return Variable(self.labels[rows], self.continuous[rows])

    @property
    def group_sizes(self) -> np.ndarray:
        """For each row, the number of rows with its label, including itself."""
        return np.bincount(self.labels)[self.labels]


def find_unduplicated_rows(joint: Variable) -> np.ndarray | None:
    """Return the indices of the rows of `joint` that duplicate no earlier row; None if there are no duplicates.

    Equal rows are duplicates only if some column's resolution is too high for independent rows to tie.
    Rounded values and point masses, such as a frequent zero, are ties and are retained.
    """
    row_count = len(joint.labels)
    column_levels = [np.unique(column) for column in joint.continuous.T]
    if not column_levels or any(len(levels) == row_count for levels in column_levels):
        return None
    row_codes = joint.labels
    for column in joint.continuous.T:
        row_codes = _combine_codes(row_codes, _encode_values(column))
    _, first_rows, counts = np.unique(row_codes, return_index=True, return_counts=True)
    if not any(
        len(levels) > MIN_DISTINCT_FRACTION * len(first_rows) and _is_unrounded(levels)
        for levels in column_levels
    ):
        return None
    # Independent rounded values tie about half as often as they differ by one unit of resolution.
    if len(column_levels) == 1 and row_count - len(first_rows) < 2 * _count_minimal_spacings(
        column_levels[0]
    ):
        return None
    is_point_mass = counts > max(
        POINT_MASS_MIN_COUNT,
        POINT_MASS_MIN_FRACTION * row_count,
        POINT_MASS_MIN_MEDIAN_RATIO * np.median(counts),
    )
    return np.union1d(first_rows, np.flatnonzero(is_point_mass[_encode_values(row_codes)]))


def _encode_values(column: np.ndarray) -> np.ndarray:
    return np.unique(column, return_inverse=True)[1]


def _combine_codes(left_codes: np.ndarray, right_codes: np.ndarray) -> np.ndarray:
    """Return one integer code per distinct pair of `left_codes` and `right_codes`."""
    if not left_codes.any() or not right_codes.any():
        return left_codes + right_codes
    return _encode_values(left_codes * (right_codes.max() + 1) + right_codes)


def _is_unrounded(levels: np.ndarray) -> bool:
    """Return whether the spacings of the sorted `levels` are too irregular for values rounded to a grid."""
    if len(levels) <= MAX_DISCRETE_LEVEL_COUNT:
        return False
    return bool(np.median(np.abs(np.diff(np.log(np.diff(levels))))) > MIN_LOG_SPACING_RATIO)


def _count_minimal_spacings(levels: np.ndarray) -> int:
    """Count the spacings of the sorted `levels` that equal the minimum within 0.1%, excluding the first."""
    spacings = np.diff(levels)
    return int(np.count_nonzero(spacings[spacings < 1.001 * spacings.min()][1:]))


def _split_columns(values: Any, name: str) -> tuple[int, list[np.ndarray]]:
    """Return the row count and the columns of `values`, inferring the dtype of object columns."""
    if hasattr(values, "columns"):
        columns = [column.to_numpy() for _, column in values.items()]
        row_count = len(values)
    else:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not {array.ndim}.")
        row_count, columns = len(array), [array] if array.ndim == 1 else list(array.T)
    if not row_count:
        raise ValueError(f"{name} has no rows.")
    return row_count, [np.array(column.tolist()) if column.dtype == object else column for column in columns]
