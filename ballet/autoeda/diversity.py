"""Weights that favor views with a large effect size, on columns and of types not yet displayed."""

import numpy as np

from ballet.autoeda.candidates import CandidateActions
from ballet.autoeda.displays import Display
from ballet.autoeda.table import EncodedTable

# All constants in this module are hand-set heuristics.
# Column similarity rises linearly from 0 to 1 over this range of association.
SIMILARITY_ASSOCIATION_RANGE = (0.4, 0.9)
# Factors applied once per previous use of a column or a view type.
COLUMN_REUSE_DISCOUNT = 0.6
VIEW_TYPE_DISCOUNT = 0.7
TARGET_VIEW_TYPE_DISCOUNT = 0.9
MIN_DISCOUNT = 0.05
# Added to the effect size, so that a view with no effect has a positive weight.
EFFECT_SIZE_OFFSET = 0.03
TARGET_EFFECT_SIZE_OFFSET = 0.02
# The weight of the first univariate count, whose effect size is 0 by definition.
FIRST_COUNT_WEIGHT = 0.7
MAX_FIRST_COUNT_GROUPS = 30
# The weight of a count with too many groups for one chart.
HIGH_CARDINALITY_WEIGHT = 0.2
MAX_LOW_CARDINALITY_GROUPS = 60


class DiversityTracker:
    """Records the selected views, and discounts candidates that use the same or similar columns."""

    def __init__(self, table: EncodedTable) -> None:
        identity = np.eye(len(table.columns))
        similarity = np.interp(table.associations, SIMILARITY_ASSOCIATION_RANGE, (0, 1))
        self._similarity = np.maximum(similarity, identity)
        self._redundancy = self._similarity * (table.redundancy_weights < 1) + identity
        self._column_use_counts = np.zeros(len(table.columns))
        self._pair_redundancy = np.zeros(self._similarity.shape)
        self._view_type_counts = np.zeros(3)
        self._has_univariate_count = False
        self._view_type_discount = TARGET_VIEW_TYPE_DISCOUNT if table.target else VIEW_TYPE_DISCOUNT

    def compute_weights(self, display: Display, candidates: CandidateActions) -> np.ndarray:
        """Return the multiplier of each candidate's score at `display`."""
        columns, paired = candidates.column_indices, candidates.paired_indices
        use_counts = self._column_use_counts.copy()
        # A nested view necessarily uses the columns of its ancestors, so that use is not counted.
        active_indices = display.key_indices + display.filtered_indices
        use_counts[active_indices] = (use_counts[active_indices] - 1).clip(min=0)
        reuse_counts = use_counts[columns] + use_counts[paired] * (paired != columns)
        type_counts = (self._view_type_counts - self._view_type_counts.min())[_get_view_types(candidates)]
        discounts = (COLUMN_REUSE_DISCOUNT**reuse_counts * self._view_type_discount**type_counts).clip(
            min=MIN_DISCOUNT
        )
        discounts *= 1 - (1 - MIN_DISCOUNT) * self._pair_redundancy[columns, paired]
        if display.table.target:
            return discounts * (TARGET_EFFECT_SIZE_OFFSET + candidates.effect_sizes) ** 2

        group_counts = display.rows.distinct_counts[columns]
        is_count = ~(candidates.is_filter | candidates.aggregates_values)
        discounts *= np.where(
            is_count & (group_counts > MAX_LOW_CARDINALITY_GROUPS), HIGH_CARDINALITY_WEIGHT, 1
        )
        weights = EFFECT_SIZE_OFFSET + np.sqrt(candidates.effect_sizes)
        if not self._has_univariate_count:
            weights[candidates.is_univariate_count & (group_counts <= MAX_FIRST_COUNT_GROUPS)] = (
                FIRST_COUNT_WEIGHT
            )
        return discounts * weights

    def record_action(self, candidates: CandidateActions, index: int) -> None:
        column, paired = candidates.column_indices[index], candidates.paired_indices[index]
        self._column_use_counts += np.maximum(self._similarity[column], self._similarity[paired])
        self._has_univariate_count |= bool(candidates.is_univariate_count[index])
        self._view_type_counts[_get_view_types(candidates)[index]] += 1
        redundancy = np.outer(self._redundancy[column], self._redundancy[paired]).clip(max=1)
        redundancy[column, paired] = redundancy[paired, column] = 0
        self._pair_redundancy = np.maximum(self._pair_redundancy, np.maximum(redundancy, redundancy.T))


def _get_view_types(candidates: CandidateActions) -> np.ndarray:
    """Return 0 for a count, 1 for a filter and 2 for an aggregate of values."""
    return candidates.is_filter + 2 * candidates.aggregates_values
