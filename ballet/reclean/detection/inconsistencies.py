"""Detect values that are inconsistent with other rows: misspellings and functional dependency violations."""

import numpy as np
import pandas as pd

from ballet.reclean.columns import TextColumn
from ballet.reclean.detection.associations import (
    MIN_MARKED_CELLS,
    RowCondition,
    find_row_condition,
    group_by_recurring_values,
)
from ballet.reclean.detection.dependencies import DependencyModel
from ballet.reclean.detection.spelling import (
    MIN_COUNT_RATIO,
    SpellingIndex,
    find_case_variants,
    is_misspelling,
    normalize_text,
)
from ballet.reclean.parsed_table import ParsedTable

# Chosen on the development tables, and revised on the text benchmarks (docs/figures.md).
# High sensitivity needs this many distinct misspellings per categorical cell, clipped to the range below.
MIN_MISSPELLING_RATE = 0.003
REQUIRED_MISSPELLINGS_RANGE = (5, 50)
MIN_EXCEPTION_RECALL = 0.2


class InconsistencyDetector:
    """Fitted on construction. `trusted_values` are the values of `table`, with NaN in the flagged cells."""

    def __init__(
        self, table: ParsedTable, trusted_values: np.ndarray, dependency_model: DependencyModel
    ) -> None:
        self.dependency_model = dependency_model
        self.spelling_indexes = {
            j: SpellingIndex.fit(column)
            for j, column in enumerate(table.columns)
            if isinstance(column, TextColumn)
        }
        # By column index, the rows in which an inconsistent value is systematic and therefore valid.
        self.exceptions: dict[int, RowCondition] = {}
        self.high_sensitivity = False
        misspellings, violations = self.detect_errors(table, trusted_values)

        # A clean table has a few similar levels, but not many distinct ones. Case variants are not typos.
        categorical_indices = table.categorical_indices
        distinct_count = 0
        for j in categorical_indices:
            texts = list(set(table.get_texts(j, np.flatnonzero(misspellings[:, j]))))
            distinct_count += int((~find_case_variants(self.spelling_indexes[j].column, texts)).sum())
        cell_count = len(table) * len(categorical_indices)
        if distinct_count >= np.clip(MIN_MISSPELLING_RATE * cell_count, *REQUIRED_MISSPELLINGS_RANGE):
            self.high_sensitivity = True
            misspellings, violations = self.detect_errors(table, trusted_values)

        is_flagged = misspellings | violations
        if flagged_indices := np.flatnonzero(is_flagged.sum(axis=0) >= MIN_MARKED_CELLS).tolist():
            groupings = [group_by_recurring_values(column) for column in trusted_values.T]
            for j in flagged_indices:
                if condition := find_row_condition(is_flagged[:, j], j, groupings, MIN_EXCEPTION_RECALL):
                    self.exceptions[j] = condition

    def detect_errors(self, table: ParsedTable, trusted_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the misspellings and of the dependency violations."""
        misspellings, violations = np.zeros((2, *trusted_values.shape), bool)
        for j in {*self.spelling_indexes, *self.dependency_model.dependencies}:
            prediction = self.dependency_model.predict_column(trusted_values, j)
            is_observed = ~np.isnan(trusted_values[:, j])
            is_supported = prediction.supports_observed
            if j in self.exceptions:
                is_supported = is_supported | self.exceptions[j].match_rows(trusted_values)
            is_different = ~np.isnan(prediction.values) & (prediction.values != trusted_values[:, j])
            is_contradicted = is_observed & ~is_supported & is_different
            violations[:, j] = is_contradicted & prediction.is_decisive
            if j in self.spelling_indexes:
                has_match, is_case_variant = self._match_frequent_levels(table, j)
                misspellings[:, j] = is_observed & (is_case_variant | (has_match & ~is_supported))
                rows = np.flatnonzero(is_contradicted & ~misspellings[:, j])
                misspellings[rows, j] = self._match_predicted_levels(table, j, rows, prediction.values)
        return misspellings, violations

    def _match_frequent_levels(self, table: ParsedTable, column_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the cells that misspell a frequent level, and of those differing in case or spacing."""
        spelling_index = self.spelling_indexes[column_index]
        if not spelling_index.column.is_categorical:
            return np.zeros(len(table), bool), np.zeros(len(table), bool)
        codes, texts = pd.factorize(table.texts[column_index])
        corrections = spelling_index.find_corrections(texts.tolist(), high_sensitivity=self.high_sensitivity)
        is_case_variant = np.zeros(len(texts), bool)
        for i in np.flatnonzero(~np.isnan(corrections)):
            level = spelling_index.column.format_value(corrections[i])
            is_case_variant[i] = normalize_text(texts[i]) == normalize_text(level)
        return ~np.isnan(corrections)[codes], is_case_variant[codes]

    def _match_predicted_levels(
        self, table: ParsedTable, column_index: int, rows: np.ndarray, predicted_values: np.ndarray
    ) -> list[bool]:
        """Return whether each of `rows` has a less frequent misspelling of its predicted level."""
        column, matches = self.spelling_indexes[column_index].column, []
        for row, text in zip(rows, table.get_texts(column_index, rows), strict=True):
            observed_index, predicted_index = int(table.values[row, column_index]), int(predicted_values[row])
            count = 0 if observed_index < 0 else column.counts[observed_index]
            min_ratio = 1 if self.high_sensitivity or count == 1 else MIN_COUNT_RATIO
            matches.append(
                count * min_ratio < column.counts[predicted_index]
                and is_misspelling(
                    text, column.levels[predicted_index], high_sensitivity=self.high_sensitivity
                )
            )
        return matches
