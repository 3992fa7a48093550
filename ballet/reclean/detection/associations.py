"""Test whether marked cells occur at random, as errors do, or are associated with another column's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan, find_indices

# Chosen on the development tables, and revised on the numeric and text benchmarks (docs/figures.md).
MIN_MARKED_CELLS = 5
MIN_Z_SCORE = 6
# A level predicts the marked cells if at least this fraction of its rows are marked.
MIN_LEVEL_PRECISION = 0.7


class Grouping(NamedTuple):
    levels: np.ndarray
    codes: np.ndarray
    """Each row's 1-based index in `levels`, or 0 if its value is missing or rare."""


@dataclass(frozen=True)
class RowCondition:
    """Selects the rows in which the column `column_index` has one of the sorted `values`."""

    column_index: int
    values: np.ndarray

    def match_rows(self, table_values: np.ndarray) -> np.ndarray:
        return find_indices(self.values, table_values[:, self.column_index]) >= 0


def group_by_recurring_values(values: np.ndarray) -> Grouping:
    levels, counts = np.unique(drop_nan(values), return_counts=True)
    levels = levels[counts >= MIN_RECURRING_COUNT]
    return Grouping(levels, find_indices(levels, values) + 1)


def is_associated(is_marked: np.ndarray, group_codes: np.ndarray, min_explained_variance: float) -> bool:
    """Return whether the groups explain a significant fraction of the variance of `is_marked`."""
    explained_variance, z_score = _measure_association(is_marked, group_codes)
    return explained_variance >= min_explained_variance and z_score > MIN_Z_SCORE


def find_row_condition(
    is_marked: np.ndarray, column_index: int, groupings: Sequence[Grouping], min_recall: float
) -> RowCondition | None:
    """Return the condition on another column that selects most marked cells, or None if below `min_recall`."""
    best_count, best_condition = max(min_recall * is_marked.sum(), MIN_MARKED_CELLS - 1), None
    for k, (levels, codes) in enumerate(groupings):
        group_sizes = np.bincount(codes, minlength=len(levels) + 1)[1:]
        marked_counts = np.bincount(codes, is_marked, minlength=len(levels) + 1)[1:]
        is_predictive = marked_counts >= MIN_LEVEL_PRECISION * group_sizes
        if k == column_index or marked_counts[is_predictive].sum() <= best_count:
            continue
        _, z_score = _measure_association(is_marked, np.append(0, is_predictive)[codes])
        # The threshold grows with the number of levels, to correct for multiple comparisons.
        if z_score > MIN_Z_SCORE * np.log(2 + len(levels)):
            best_count = marked_counts[is_predictive].sum()
            best_condition = RowCondition(k, levels[is_predictive])
    return best_condition


def _measure_association(is_marked: np.ndarray, group_codes: np.ndarray) -> tuple[float, float]:
    """Return the bias-corrected fraction of variance that the groups explain, and its z-score."""
    sizes = np.bincount(group_codes)
    counts, sizes = np.bincount(group_codes, is_marked)[sizes > 0], sizes[sizes > 0]
    degrees_of_freedom = len(sizes) - 1
    if degrees_of_freedom < 1 or is_marked.all() or not is_marked.any():
        return 0.0, 0.0
    rate = is_marked.mean()
    chi_squared = ((counts - sizes * rate) ** 2 / sizes).sum() / (rate * (1 - rate))
    explained_variance = (chi_squared - degrees_of_freedom) / max(len(is_marked) - degrees_of_freedom, 1)
    # The chi-squared test overstates the significance of small groups, so the z-score uses the G-test.
    g_statistic = 2 * (rel_entr(counts, sizes * rate) + rel_entr(sizes - counts, sizes * (1 - rate))).sum()
    return explained_variance, (g_statistic - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom)
