"""Encode each row by an aggregate of its group in a view."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Group, State
from ballet.autoeda.binning import assign_bins
from ballet.autoeda.filtering import evaluate_filter
from ballet.autoeda.table import EncodedTable

# Convention for target encoding: the overall mean has the weight of this many rows in each group's mean.
SMOOTHING_ROW_COUNT = 10


@dataclass
class GroupEncoder:
    """A lookup table from the groups of `view` to their aggregates.

    A missing key value is a level of its own, and the rows that the filters exclude form one more group.
    """

    view: State
    levels: list[pd.Index]
    """The training values of each group key."""
    group_codes: pd.Index
    """The code of each combination of levels that occurs in the training rows."""
    aggregates: np.ndarray
    """The value of each entry of `group_codes`, followed by the value for an unseen group."""

    @classmethod
    def fit(cls, view: State, table: EncodedTable) -> Self:
        frame = table.frame
        levels = [pd.Index(_get_key_values(frame, grouping).dropna().unique()) for grouping in view.groups]
        group_indices, group_codes = pd.Index(_compute_group_codes(frame, view, levels)).factorize()
        if table.target:
            target = _encode_target(table, group_indices)
            aggregates = _compute_smoothed_means(group_indices, target, len(group_codes))
        elif grouping := view.value_aggregation:
            values = frame[grouping.agg_column].astype(float)
            group_values = values.groupby(group_indices).agg(grouping.agg)
            aggregates = group_values.reindex(range(len(group_values) + 1)).fillna(values.mean()).to_numpy()
        else:
            aggregates = np.append(np.bincount(group_indices) / len(group_indices), 0)
        return cls(view, levels, group_codes, aggregates)

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        return self.aggregates[self._get_group_indices(frame)]

    def compute_out_of_fold_means(self, table: EncodedTable, fold_indices: np.ndarray) -> np.ndarray:
        """Return each training row's smoothed target mean, computed on the rows of the other folds."""
        group_indices = self._get_group_indices(table.frame)
        target, values = _encode_target(table, group_indices), np.empty(len(group_indices))
        for fold_index in np.unique(fold_indices):
            is_train = fold_indices != fold_index
            means = _compute_smoothed_means(group_indices[is_train], target[is_train], len(self.group_codes))
            values[~is_train] = means[group_indices[~is_train]]
        return values

    def _get_group_indices(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's index in `group_codes`, or -1 for an unseen group."""
        return self.group_codes.get_indexer(_compute_group_codes(frame, self.view, self.levels))


def compute_filter_mask(frame: pd.DataFrame, view: State) -> np.ndarray:
    """Return the mask of the rows of `frame` that match all filters of `view`."""
    masks = [evaluate_filter(frame[condition.column], condition) for condition in view.filters]
    return np.logical_and.reduce([np.ones(len(frame), dtype=bool), *masks])


def compute_overall_mean(table: EncodedTable) -> float:
    """Return the mean of the encoded target over all rows, or 0 if `table` has no target."""
    if not table.target:
        return 0.0
    return float(np.nanmean(_encode_target(table, np.zeros(len(table.frame), dtype=int))))


def _get_key_values(frame: pd.DataFrame, grouping: Group) -> pd.Series:
    values = frame[grouping.column]
    if grouping.bins is not None:
        values = assign_bins(values, grouping.bins)
    return values.astype(float) if values.dtype.kind in "iu" else values


def _compute_group_codes(frame: pd.DataFrame, view: State, levels: list[pd.Index]) -> np.ndarray:
    """Return each row's mixed-radix code, or -1 if the filters exclude the row.

    Each group key contributes one digit: 0 if missing, 1 if unseen, and otherwise 2 plus its level index.
    """
    codes = np.zeros(len(frame), dtype=np.int64)
    for grouping, key_levels in zip(view.groups, levels, strict=True):
        values = _get_key_values(frame, grouping)
        codes = codes * (len(key_levels) + 2) + np.where(values.isna(), 0, key_levels.get_indexer(values) + 2)
    return np.where(compute_filter_mask(frame, view), codes, -1)


def _encode_target(table: EncodedTable, group_indices: np.ndarray) -> np.ndarray:
    """Return the numeric target, or the indicator of the class with the largest between-group variance."""
    assert table.target is not None
    column, values = table.target.column, table.frame[table.target.column.name]
    if not table.target.is_categorical:
        return values.to_numpy(float)
    class_codes, class_count = column.values.levels.get_indexer(values), len(column.values.levels)
    group_sizes = np.bincount(group_indices)

    def compute_sum_of_squares(class_code: int) -> float:
        is_class = class_codes == class_code
        return float((np.bincount(group_indices, is_class - is_class.mean()) ** 2 / group_sizes).sum())

    selected_code = 1 if class_count == 2 else max(range(class_count), key=compute_sum_of_squares)
    return np.where(values.isna(), np.nan, class_codes == selected_code)


def _compute_smoothed_means(group_indices: np.ndarray, target: np.ndarray, group_count: int) -> np.ndarray:
    """Return the smoothed mean of `target` in each group, followed by the overall mean."""
    is_labeled = ~np.isnan(target)
    group_indices, target = group_indices[is_labeled], target[is_labeled]
    sums, sizes = (np.bincount(group_indices, weights, group_count + 1) for weights in (target, None))
    return (sums + SMOOTHING_ROW_COUNT * target.mean()) / (sizes + SMOOTHING_ROW_COUNT)
