"""Distinguish informative missing values, such as the pool quality of a house without a pool, from errors."""

from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import assign_bins, compute_octile_edges
from ballet.reclean.columns import TextColumn
from ballet.reclean.detection.associations import (
    MIN_MARKED_CELLS,
    RowCondition,
    find_row_condition,
    group_by_recurring_values,
    is_associated,
)
from ballet.reclean.parsed_table import ParsedTable

# The thresholds below were chosen on the development tables (docs/figures.md).
# Above these missing fractions, all the missing values of a column are informative.
MAX_TEXT_MISSING_FRACTION = 0.25
MAX_NUMERIC_MISSING_FRACTION = 0.5
# The same holds if the target explains this fraction of the variance of the missingness indicator.
MIN_VARIANCE_EXPLAINED_BY_TARGET = 0.1
# It also holds if another column explains this fraction, and the missing fraction exceeds the second value.
MIN_VARIANCE_EXPLAINED_BY_COLUMN = 0.05
MIN_ASSOCIATED_MISSING_FRACTION = 0.25
MIN_CONDITION_RECALL = 0.4
# Two columns are missing together if their missingness indicators have this Jaccard similarity.
MIN_JACCARD_SIMILARITY = 0.8


@dataclass(frozen=True)
class MissingnessModel:
    informative_columns: frozenset[int]
    """The indices of the columns in which every missing value is informative."""
    conditions: dict[int, RowCondition]
    """By column index. A missing value is informative where the condition holds or its column is missing."""

    @classmethod
    def fit(cls, table: ParsedTable, missing_mask: np.ndarray, target: np.ndarray | None) -> MissingnessModel:
        informative_columns, conditions = set(), {}
        is_text = [isinstance(column, TextColumn) for column in table.columns]
        incomplete_indices = np.flatnonzero(missing_mask.any(axis=0)).tolist()
        groupings = list(map(group_by_recurring_values, table.values.T)) if incomplete_indices else []

        def depends_on_target(is_missing: np.ndarray) -> bool:
            if target is None:
                return False
            has_target = ~np.isnan(target)
            bins = _assign_octiles(target[has_target])
            return is_associated(is_missing[has_target], bins, MIN_VARIANCE_EXPLAINED_BY_TARGET)

        def depends_on_columns(is_missing: np.ndarray, column_indices: list[int]) -> bool:
            return is_missing.mean() > MIN_ASSOCIATED_MISSING_FRACTION and any(
                is_associated(is_missing, codes, MIN_VARIANCE_EXPLAINED_BY_COLUMN)
                for k in column_indices
                for codes in (groupings[k].codes, _assign_octiles(table.values[:, k]))
            )

        for j in incomplete_indices:
            is_missing = missing_mask[:, j]
            other_indices = [k for k in range(len(table.columns)) if k != j]
            max_fraction = MAX_TEXT_MISSING_FRACTION if is_text[j] else MAX_NUMERIC_MISSING_FRACTION
            if is_missing.mean() > max_fraction:
                informative_columns.add(j)
            elif is_missing.sum() < MIN_MARKED_CELLS:
                continue
            elif depends_on_target(is_missing) or depends_on_columns(is_missing, other_indices):
                informative_columns.add(j)
            elif condition := find_row_condition(is_missing, j, groupings, MIN_CONDITION_RECALL):
                conditions[j] = condition
            else:
                for k in other_indices:
                    if (is_text[j] or is_text[k]) and _are_missing_together(is_missing, missing_mask[:, k]):
                        conditions[j] = RowCondition(k, np.empty(0))
                        break
        return cls(frozenset(informative_columns), conditions)

    def predict_informative(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the cells in which a missing value would be informative."""
        is_informative = np.zeros(values.shape, bool)
        is_informative[:, list(self.informative_columns)] = True
        for j, condition in self.conditions.items():
            is_informative[:, j] = condition.match_rows(values) | np.isnan(values[:, condition.column_index])
        return is_informative


def _assign_octiles(values: np.ndarray) -> np.ndarray:
    return assign_bins(values, compute_octile_edges(values))


def _are_missing_together(first_mask: np.ndarray, second_mask: np.ndarray) -> bool:
    return (first_mask & second_mask).sum() >= MIN_JACCARD_SIMILARITY * (first_mask | second_mask).sum()
