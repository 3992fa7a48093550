"""The types of a table's columns, and their order of importance for the target."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import lightgbm
import numpy as np
import pandas as pd

from ballet.data.arrays import Matrix
from ballet.data.dataset import Dataset
from ballet.data.times import parse_dates
from ballet.eng.dtypes import normalize_column
from ballet.eng.models.encoding import convert_to_numbers
from ballet.search.evaluation import join_blocks

type ColumnType = Literal["number", "duration", "date", "category", "text"]

# Set by judgment, and checked on the tuning tables of benchmarks/search.
RANKING_PARAMETERS: dict[str, Any] = {
    "learning_rate": 0.2,
    "num_leaves": 12,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
RANKING_TREE_COUNT = 50
MAX_RANKING_ROW_COUNT = 10_000
MIN_MEASUREMENT_VALUE_COUNT = 5
MIN_ROWS_PER_KEY_VALUE = 2
MIN_TEXT_VALUE_COUNT = 30
MAX_ROWS_PER_TEXT = 8
"""Strings that repeat more often on average are categories, however long they are."""
MIN_TEXT_LENGTH = 8
"""The mean character count, below which strings are codes."""
MIN_SHUFFLED_GAIN_RATIO = 1.5
"""A column is relevant if its split gain exceeds that of its shuffled copy by this factor."""


class ColumnProfile:
    """Describes the columns of `dataset` that are not constant and not in `omitted_names`.

    Each list of names is in decreasing order of split gain in a boosted model of the target.
    """

    def __init__(self, dataset: Dataset, omitted_names: Collection[str] = (), seed: int = 0) -> None:
        self.dataset, self._seed = dataset, seed
        self.columns = {
            name: normalize_column(column)
            for name, column in dataset.table.items()
            if name not in omitted_names and column.nunique(dropna=False) > 1
        }
        self.value_counts = {name: column.nunique() for name, column in self.columns.items()}
        self.types = {name: _infer_type(column) for name, column in self.columns.items()}

    @cached_property
    def encoded_columns(self) -> dict[str, np.ndarray]:
        """The columns as floats. A category is its rank by frequency, which does not leak the target."""
        return {name: self._encode_column(name) for name in self.columns}

    @cached_property
    def names(self) -> list[str]:
        gains = self.compute_split_gains(list(self.encoded_columns.values()))
        return [list(self.columns)[index] for index in np.argsort(-gains, kind="stable")]

    def list_names(self, *types: ColumnType) -> list[str]:
        return [name for name in self.names if self.types[name] in types]

    def list_measurements(self) -> list[str]:
        """Return the numeric columns with enough distinct values for arithmetic."""
        return [
            name
            for name in self.list_names("number")
            if self.value_counts[name] >= MIN_MEASUREMENT_VALUE_COUNT
        ]

    def list_keys(self, min_rows_per_value: float = MIN_ROWS_PER_KEY_VALUE) -> list[str]:
        """Return the columns whose values repeat, on average at least `min_rows_per_value` times."""
        return [
            name
            for name in self.names
            if self.value_counts[name] * min_rows_per_value <= len(self.dataset.table)
            and not (self.encoded_columns[name] % 1 > 0).any()
        ]

    def list_relevant_names(self, base_matrices: Sequence[Matrix]) -> list[str]:
        """Return the columns that a model uses more than their shuffled copies, beside `base_matrices`."""
        columns = [self.encoded_columns[name] for name in self.names]
        order = np.random.default_rng(self._seed).permutation(len(self.dataset.table))
        gains = self.compute_split_gains([*columns, *(column[order] for column in columns)], base_matrices)
        is_relevant = gains[: len(columns)] > MIN_SHUFFLED_GAIN_RATIO * gains[len(columns) :]
        return [name for name, flag in zip(self.names, is_relevant, strict=True) if flag]

    def rank_new_columns(self, columns: list[np.ndarray], max_count: int) -> list[int]:
        """Return the indices of the `columns` with the highest split gains beside the table's own columns."""
        if not columns:
            return []
        table_matrix = np.column_stack([self.encoded_columns[name] for name in self.names])
        gains = self.compute_split_gains(columns, [table_matrix], feature_fraction=0.4)
        return [index for index in np.argsort(-gains, kind="stable")[:max_count].tolist() if gains[index] > 0]

    def compute_split_gains(
        self, columns: list[np.ndarray], base_matrices: Sequence[Matrix] = (), feature_fraction: float = 1
    ) -> np.ndarray:
        """Return the split gain of each of `columns`. On a tie, LightGBM splits on `base_matrices`."""
        if not columns:
            return np.zeros(0)
        task = self.dataset.task
        rows = np.sort(
            np.random.default_rng(self._seed).permutation(len(task.target))[:MAX_RANKING_ROW_COUNT]
        )
        parameters = RANKING_PARAMETERS | {"feature_fraction": feature_fraction, "seed": self._seed}
        parameters["min_data_in_leaf"] = int(np.clip(len(rows) // 50, 2, 20))
        labels, class_count = task.target[rows], len(self.dataset.classes)
        if class_count > 2:
            parameters |= {"objective": "multiclass", "num_class": class_count}
        else:
            labels = (labels - labels.mean()) / (labels.std() or 1)
        matrix = join_blocks([[*(matrix[rows] for matrix in base_matrices), np.column_stack(columns)[rows]]])
        data = lightgbm.Dataset(matrix, labels, weight=None if task.weights is None else task.weights[rows])
        round_count = (
            RANKING_TREE_COUNT if class_count <= 2 else max(2 * RANKING_TREE_COUNT // class_count, 2)
        )
        return lightgbm.train(parameters, data, round_count).feature_importance("gain")[-len(columns) :]

    def _encode_column(self, name: str) -> np.ndarray:
        column = self.columns[name]
        if self.types[name] in ("category", "text"):
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            # Ties are broken at random: the order of first occurrence would reveal the order of the rows.
            counts = np.bincount(codes) + np.random.default_rng(0).random(codes.max() + 1)
            return np.argsort(np.argsort(-counts))[codes].astype(float)
        return convert_to_numbers(parse_dates(column) if self.types[name] == "date" else column)


def _infer_type(column: pd.Series) -> ColumnType:
    if column.dtype.kind in "biufmM":
        return "date" if column.dtype.kind == "M" else "duration" if column.dtype.kind == "m" else "number"
    values = pd.Series(column.dropna().unique()).astype("str")
    if values.str.match(r"\d{4}-\d\d-\d\d").all():
        with suppress(ValueError):
            parse_dates(values)
            return "date"
    is_varied = len(values) >= max(MIN_TEXT_VALUE_COUNT, column.count() / MAX_ROWS_PER_TEXT)
    return "text" if is_varied and values.str.len().mean() >= MIN_TEXT_LENGTH else "category"
