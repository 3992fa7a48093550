"""A table parsed into arrays, which is the input of the detectors, the repair tools and the selector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ballet.reclean.columns import Column, NumberColumn, TextColumn


@dataclass(frozen=True)
class ParsedTable:
    columns: Sequence[Column]
    values: np.ndarray
    """Shape (rows, columns). Each entry is a number, a level index, or NaN if the cell has neither."""
    statuses: np.ndarray
    """The `ParseStatus` of each cell."""
    texts: Sequence[pd.Series | None]
    """The source text of each column, or None if the column had a numeric dtype."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, columns: Sequence[Column]) -> ParsedTable:
        values, statuses, texts = np.empty(frame.shape), np.empty(frame.shape, np.int8), []
        for j, column in enumerate(columns):
            values[:, j], statuses[:, j], text = column.parse_series(frame.iloc[:, j])
            texts.append(text)
        return cls(columns, values, statuses, texts)

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: np.ndarray) -> ParsedTable:
        texts = [None if text is None else text.iloc[rows] for text in self.texts]
        return ParsedTable(self.columns, self.values[rows], self.statuses[rows], texts)

    def mask_values(self, mask: np.ndarray) -> np.ndarray:
        """Return a copy of `values` with NaN where `mask` is true."""
        return np.where(mask, np.nan, self.values)

    def get_texts(self, column_index: int, rows: np.ndarray) -> list[str]:
        """Return the source text of the cells, or their formatted values if the column had a numeric dtype."""
        if (text := self.texts[column_index]) is not None:
            return text.iloc[rows].tolist()
        return [self.columns[column_index].format_value(value) for value in self.values[rows, column_index]]

    @property
    def numeric_indices(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if isinstance(column, NumberColumn)]

    @property
    def categorical_indices(self) -> list[int]:
        return [
            j
            for j, column in enumerate(self.columns)
            if isinstance(column, TextColumn) and column.is_categorical
        ]
