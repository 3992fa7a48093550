"""The raw columns from which a feature was computed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy import pandas as pd

from ballet.data.arrays import FeatureMatrix
from ballet.selection.sample import compute_midrank_quantiles

MAX_TESTED_COLUMN_COUNT = 6
"""The columns of one feature that are tested for leakage, which bounds the run time."""

MAX_MAGNITUDE = 1e30
"""Values are clipped to this magnitude, so that the sums of their powers do not overflow."""

# An alias is evaluated lazily, so defining the dataclass does not import pandas.
type Table = pd.DataFrame


@dataclass(frozen=True)
class FeatureInputs:
    """The dataset's `table`, and the `names` of the columns that a feature reads."""

    table: Table | None = None
    names: Sequence[str] = ()

    @cached_property
    def columns(self) -> list[pd.Series]:
        """The input columns that are in `table`. A column that a stage creates is not."""
        table = self.table
        return [] if table is None else [table[name] for name in table.columns if str(name) in self.names]

    @cached_property
    def keys(self) -> list[np.ndarray]:
        """The level codes of each of `columns`."""
        return [encode_levels(column) for column in self.columns]

    def is_constant_over_time(self, values: np.ndarray) -> bool:
        """Return whether `values` is a function of the inputs before the last, which is the row's time."""
        keys = [
            key
            for column, key in zip(self.columns, self.keys, strict=True)
            if str(column.name) != self.names[-1]
        ]
        return bool(keys) and bool((pd.Series(values).groupby(keys).transform("first") == values).all())

    def iterate_table_columns(self) -> Iterator[pd.Series]:
        if self.table is not None:
            yield from (column for _, column in self.table.items())


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the midrank quantile of each of `values`."""
    _, level_ids, counts = np.unique(values, return_inverse=True, return_counts=True)
    return compute_midrank_quantiles(counts)[level_ids]


def encode_levels(column: pd.Series) -> np.ndarray:
    """Return an integer code for each distinct value of `column`, including the missing value."""
    # Cells of an object column may be lists, which are unhashable.
    return pd.factorize(column.astype("str") if column.dtype == object else column, use_na_sentinel=False)[0]


def convert_to_numbers(column: pd.Series) -> np.ndarray | None:
    """Return `column` as floats, with NaN for a value that is not finite; None if it is not numeric."""
    if column.dtype.kind not in "biuf":
        return None
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), np.nan)


@np.errstate(over="ignore", invalid="ignore")  # A column whose score overflows is sorted last.
def select_tested_columns(feature: FeatureMatrix, target: np.ndarray) -> list[np.ndarray]:
    """Return up to `MAX_TESTED_COLUMN_COUNT` non-constant columns of `feature`, most correlated with `target`."""
    matrix = feature.matrix
    indices = np.arange(feature.width)
    if feature.width > MAX_TESTED_COLUMN_COUNT:
        is_dense = isinstance(matrix, np.ndarray)
        variances = (
            matrix.var(axis=0) if is_dense else (matrix * matrix).mean(axis=0) - matrix.mean(axis=0) ** 2
        )
        scores = ((target - target.mean()) @ matrix) ** 2 / np.where(variances > 0, variances, np.inf)
        indices = np.argsort(-scores, kind="stable")[:MAX_TESTED_COLUMN_COUNT]
    columns = [(matrix[:, [index]] @ np.ones(1)).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) for index in indices]
    return [column for column in columns if np.ptp(column) > 0]
