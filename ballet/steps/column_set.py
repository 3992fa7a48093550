"""Columns as plain arrays. On one row, building a Series for each column costs more than most steps do."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

# Half of the block count at which pandas warns about fragmentation. A copy consolidates the blocks.
MAX_UNCONSOLIDATED_BLOCKS = 50


@dataclass(slots=True)
class ColumnSet:
    """NumPy or extension `arrays` by column label, and their row `index`. The arrays are never modified."""

    arrays: dict[Hashable, Any]
    index: pd.Index

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, labels: Iterable[Hashable]) -> Self:
        """Select the columns `labels` without copying. Raise `KeyError` for one that is absent or repeated."""
        arrays = {}
        for label in labels:
            position = frame.columns.get_loc(label)
            if isinstance(position, int):
                arrays[label] = get_frame_array(frame, position)
            elif isinstance(column := frame[label], pd.Series):
                arrays[label] = get_array(column)
            else:
                raise KeyError(label)
        return cls(arrays, frame.index)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: np.ndarray) -> ColumnSet:
        arrays = {label: array.take(positions) for label, array in self.arrays.items()}
        return ColumnSet(arrays, self.index.take(positions))

    def create_series(self, label: Hashable) -> pd.Series:
        """Copy the column `label` into a Series."""
        array = self.arrays[label]
        return pd.Series(array.copy(), self.index.view(), array.dtype, label, copy=False)

    def create_frame(self, labels: Iterable[Hashable]) -> pd.DataFrame:
        """Copy the columns `labels` into a frame."""
        labels = list(labels)
        arrays = [self.arrays[label] for label in labels]
        return join_arrays(arrays, self.index, pd.Index(labels, tupleize_cols=False))


def get_array(column: pd.Series) -> Any:
    """Return the NumPy or extension array of `column`, without copying."""
    return column.values if isinstance(column.dtype, np.dtype) else column.array


def get_frame_array(frame: pd.DataFrame, position: int) -> Any:
    """Return `get_array` of the column at `position`. pandas has no public way that builds no Series."""
    array = frame._get_column_array(position)
    return (
        array if isinstance(array, np.ndarray) or not isinstance(array.dtype, np.dtype) else np.asarray(array)
    )


def get_only_array(value: Any) -> Any:
    """Return the array of a Series or of a frame of one column, and None for any other `value`."""
    if isinstance(value, pd.DataFrame):
        return get_frame_array(value, 0) if len(value.columns) == 1 else None
    return get_array(value) if isinstance(value, pd.Series) else None


def join_arrays(arrays: list[Any], index: pd.Index, labels: pd.Index) -> pd.DataFrame:
    """Copy `arrays` into a frame. `pd.concat` takes ten times as long on few rows."""
    blocks = [
        (np.array(array, ndmin=2) if isinstance(array, np.ndarray) else array.copy(), np.array([position]))
        for position, array in enumerate(arrays)
    ]
    frame = create_dataframe_from_blocks(blocks, index.view(), labels.view())
    return frame if len(arrays) < MAX_UNCONSOLIDATED_BLOCKS else frame.copy()
