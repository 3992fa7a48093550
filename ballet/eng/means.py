"""Steps that average the target over similar training rows. Their training values are out-of-fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from ballet.eng.dtypes import normalize_column
from ballet.eng.keys import KeyEncoder
from ballet.eng.models.additive import fit_group_effects, look_up_effects
from ballet.eng.models.encoding import CategoryEncoder, convert_to_numbers
from ballet.eng.parameters import to_list
from ballet.eng.scores import TargetScore
from ballet.eng.statistics import Standardizer, find_columns, read_numbers, require_positive
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame, get_columns

DISTANCE_OFFSET_FRACTION = 0.25
"""Of the farthest neighbor's distance. Chosen by judgment: the nearest then counts at most five times as much."""
MAX_COORDINATE = 1e4
GROUP_DISTANCE = 1e8
"""In standard deviations, like `MAX_COORDINATE`. It exceeds any distance within a group."""


class NeighborMeans(TargetScore):
    """Step that returns the mean target of the nearest training rows, such as the nearest homes on a map.

    The distance is Euclidean, on standardized numbers and dates, and nearer rows count more. A missing value
    is replaced by the column's mean.

    Parameters
    ----------
    neighbor_counts : int or sequence of int, default (5, 25)
        One mean is returned for each count.
    by : column name, optional
        An input column in which neighbors must be equal. An unseen value gets the overall mean.

    Examples
    --------
    >>> NeighborMeans(2).fit([[0], [1], [9]], [1.5, 2.5, 9.5]).transform([[0.5]]).round(3).tolist()
    [[2.0]]
    """

    def __init__(self, neighbor_counts: int | Sequence[int] = (5, 25), by: Any = None) -> None:
        self.neighbor_counts = neighbor_counts
        self.by = by

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        require_positive("neighbor_counts", to_list(self.neighbor_counts))
        frame = as_frame(X)
        self.key_index_ = None if self.by is None else find_columns(frame, [self.by], "by")[0]
        if self.key_index_ is not None:
            self.encoder_ = CategoryEncoder(normalize_column(frame.iloc[:, self.key_index_]))
        self.scaler_ = Standardizer(self._read_coordinates(frame))
        # A shuffle prevents the table's order from deciding among rows at equal distances.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        self.tree_ = KDTree(self._compute_points(frame)[rows])
        self.targets_, self.weights_ = self._encode_labels(labels[rows]), weights[rows]
        self.means_ = self.weights_ @ self.targets_ / self.weights_.sum()

    def _read_coordinates(self, frame: pd.DataFrame) -> np.ndarray:
        columns = [column for index, column in enumerate(get_columns(frame)) if index != self.key_index_]
        if not columns:
            raise FeatureError("NeighborMeans has no input besides `by`.", "Add a number or a date.")
        return np.column_stack(
            [
                convert_to_numbers(column)
                if column.dtype.kind in "mM"
                else read_numbers(column, "NeighborMeans")
                for column in columns
            ]
        )

    def _compute_points(self, frame: pd.DataFrame) -> np.ndarray:
        points = np.clip(
            self.scaler_.standardize_numbers(self._read_coordinates(frame)), -MAX_COORDINATE, MAX_COORDINATE
        )
        if self.key_index_ is None:
            return points
        codes = self.encoder_.encode_column(normalize_column(frame.iloc[:, self.key_index_]))
        return np.column_stack([points, GROUP_DISTANCE * codes])

    def _compute_scores(self, X: Any) -> np.ndarray:
        counts = np.minimum(to_list(self.neighbor_counts), len(self.weights_))
        distances, neighbors = self.tree_.query(
            self._compute_points(as_frame(X)), np.arange(counts.max()) + 1
        )
        means = []
        for count in counts:
            nearest, is_in_group = distances[:, :count], distances[:, :count] < GROUP_DISTANCE
            # The offset bounds the weight of a row at distance 0.
            offsets = DISTANCE_OFFSET_FRACTION * (nearest * is_in_group).max(axis=1, keepdims=True)
            weights = is_in_group * self.weights_[neighbors[:, :count]] / (nearest + offsets + (offsets == 0))
            sums = np.einsum("rn,rnc->rc", weights, self.targets_[neighbors[:, :count]] - self.means_)
            means.append(self.means_ + sums / (weights.sum(axis=1, keepdims=True) + ~is_in_group[:, :1]))
        return np.hstack(means)

    def _get_component_names(self) -> list[str]:
        return [f"nearest_{count}" for count in to_list(self.neighbor_counts)]


class TargetMeans(TargetScore):
    """Step that returns the mean target of the training rows that share a combination of values.

    Each mean is shrunk toward the overall mean, by an amount that is estimated from the data. An unseen
    combination gets the overall mean. A missing value is a category.

    Parameters
    ----------
    keys : sequence of (column name or sequence of column names), optional
        One mean is returned for each entry. The default is the combination of all input columns.
    bin_count : int, default 10
        The number of quantile bins for dates, and for numbers that are not all integers.

    Examples
    --------
    >>> sales = pd.DataFrame({"shop": ["a", "a", "b", "b"] * 9, "day": ["Mon", "Tue"] * 18})
    >>> TargetMeans().fit(sales, [1.5, 5.5, 5.5, 1.5] * 9).transform(sales[:2]).round(1).tolist()
    [[1.5], [5.5]]
    """

    def __init__(self, keys: Sequence[Any] | None = None, bin_count: int = 10) -> None:
        self.keys = keys
        self.bin_count = bin_count

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        require_positive("bin_count", [self.bin_count])
        frame, targets = as_frame(X), self._encode_labels(labels)
        keys = [list(frame.columns)] if self.keys is None else map(to_list, to_list(self.keys))
        self.key_indices_ = [find_columns(frame, names, "keys") for names in keys]
        self.encoders_ = [self._fit_column(column) for column in map(normalize_column, get_columns(frame))]
        codes = self._encode_columns(frame)
        self.means_ = weights @ targets / len(weights)
        self.key_encoders_ = [KeyEncoder() for _ in self.key_indices_]
        self.effects_ = [
            fit_group_effects(
                encoder.fit_encode_rows([codes[i] for i in indices]), targets - self.means_, weights
            )[0]
            for encoder, indices in zip(self.key_encoders_, self.key_indices_, strict=True)
        ]

    def _fit_column(self, column: pd.Series) -> CategoryEncoder | np.ndarray:
        """Return the encoder of a categorical `column`, or the bin edges of any other."""
        if column.dtype.kind in "fmM":
            numbers = convert_to_numbers(column)
            present = numbers[~np.isnan(numbers)]
            if len(pd.unique(present)) > self.bin_count and (column.dtype.kind != "f" or (present % 1).any()):
                return np.quantile(present, np.arange(1, self.bin_count) / self.bin_count)
        return CategoryEncoder(column)

    def _encode_columns(self, X: Any) -> list[pd.Series]:
        return [
            # NaN sorts after infinity, and so gets a separate bin.
            pd.Series(np.searchsorted([*encoder, np.inf], convert_to_numbers(column)))
            if isinstance(encoder, np.ndarray)
            else pd.Series(encoder.encode_column(normalize_column(column)))
            for column, encoder in zip(get_columns(X), self.encoders_, strict=True)
        ]

    def _compute_scores(self, X: Any) -> np.ndarray:
        codes = self._encode_columns(X)
        parts = zip(self.effects_, self.key_encoders_, self.key_indices_, strict=True)
        return np.hstack(
            [
                self.means_ + look_up_effects(effects, encoder.encode_rows([codes[i] for i in indices]))
                for effects, encoder, indices in parts
            ]
        )

    def _get_component_names(self) -> list[str]:
        if self.keys is None:
            return ["mean"]
        return ["_".join(map(str, to_list(names))) for names in to_list(self.keys)]
