"""Tracks rows through steps that sort, group or reindex them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ballet.steps.errors import FeatureError
from ballet.steps.values import PANDAS_TYPES


def find_row_permutation(
    before: Any, after: Any, transform: Callable[[Any], Any], step_name: str
) -> np.ndarray | None:
    """Return the position in `before` of each row of `after`, or None if the index shows no reordering.

    `after` is `transform(before)`, and has the same number of rows.
    """
    if not isinstance(after, PANDAS_TYPES):
        return None
    old_index = before.index if isinstance(before, PANDAS_TYPES) else pd.RangeIndex(len(after))
    if after.index.equals(old_index):
        return None
    has_reordered_duplicates = False
    for old_labels, new_labels in _iterate_label_pairs(before, old_index, after.index):
        if not old_labels.is_unique:
            is_reordered = not old_labels.equals(new_labels) and _is_same_multiset(old_labels, new_labels)
            has_reordered_duplicates |= is_reordered
        elif old_labels.equals(new_labels):
            return None
        elif new_labels.is_unique and (positions := old_labels.get_indexer(new_labels)).min() >= 0:
            is_ambiguous = _is_permuted_range(old_labels) and not old_labels.is_monotonic_increasing
            if not (is_ambiguous and _resets_index(before, transform)):
                return positions
    # Labels that the step created, as `merge` and `reset_index` do, are positions.
    for level in filter(_is_permuted_range, _get_levels(after.index)):
        return None if level.is_monotonic_increasing else level.to_numpy()
    if has_reordered_duplicates:
        raise FeatureError(
            f"{step_name} returned the rows in another order with duplicate index labels, so the original "
            "order cannot be restored.",
            "Keep the original labels, as set_index(..., append=True) does, or keep the row order.",
        )
    return None


def _iterate_label_pairs(
    before: Any, old_index: pd.Index, new_index: pd.Index
) -> Iterator[tuple[pd.Index, pd.Index]]:
    """Yield labels that may correspond: entire indexes, single levels, or a column that became a level."""
    if 1 < old_index.nlevels <= new_index.nlevels:
        added_level_count = new_index.nlevels - old_index.nlevels
        for added_levels in (range(added_level_count), range(old_index.nlevels, new_index.nlevels)):
            if (remaining := new_index.droplevel(list(added_levels))).names == old_index.names:
                yield old_index, remaining
    for new_level in reversed(_get_levels(new_index)):
        for position, name in enumerate(old_index.names):
            if name == new_level.name or (name is None and new_level.name == "index"):
                yield old_index.get_level_values(position), new_level
    if isinstance(before, pd.DataFrame) and before.columns.is_unique:
        for position, name in enumerate(new_index.names):
            if name is not None and name in before.columns:
                yield pd.Index(before[name]), new_index.get_level_values(position)


def _is_same_multiset(first: pd.Index, second: pd.Index) -> bool:
    codes = pd.factorize(first.append(second), use_na_sentinel=False)[0]
    return np.array_equal(np.sort(codes[: len(first)]), np.sort(codes[len(first) :]))


def _get_levels(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(position) for position in range(index.nlevels)]


def _is_permuted_range(labels: pd.Index) -> bool:
    """Return whether `labels` is unnamed and is a permutation of 0, 1, 2 and so on."""
    is_candidate = labels.name is None and labels.dtype.kind in "iu" and labels.is_unique
    return bool(is_candidate and labels.min() == 0 and labels.max() == len(labels) - 1)


def _resets_index(before: Any, transform: Callable[[Any], Any]) -> bool:
    """Sorting and resetting a permuted range give the same index. Running on offset labels distinguishes them."""
    levels = [
        level + len(before) if _is_permuted_range(level) else level for level in _get_levels(before.index)
    ]
    offset_index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return any(map(_is_permuted_range, _get_levels(transform(before.set_axis(offset_index)).index)))
