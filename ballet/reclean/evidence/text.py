"""Evidence that a flagged cell of a text column is erroneous, as opposed to a rare valid level."""

from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import MIN_RECURRING_COUNT
from ballet.reclean.columns import TextColumn
from ballet.reclean.detection import ErrorDetector, ErrorType
from ballet.reclean.detection.spelling import find_case_variants
from ballet.reclean.parsed_table import ParsedTable

INCONSISTENCY_TYPES = (ErrorType.SPELLING, ErrorType.DEPENDENCY)

# Chosen on the selection tables (docs/figures.md).
# A column has typos if this many distinct variants are unlikely to be valid neighbors of a level.
MIN_UNLIKELY_VARIANTS = 3
# So does a column in which this many rare levels, and this fraction of them, are variants.
MIN_VARIANTS = 15
MIN_VARIANT_FRACTION = 0.5
# A column has misassigned levels if this many cells, with this many distinct values, violate a dependency.
MIN_VIOLATIONS = 5
MIN_DISTINCT_VIOLATIONS = 3
DATE_PATTERN = r"\d{4}-\d\d|\d\d?[/.:]\d\d?\b"


@dataclass(frozen=True)
class TextEvidence:
    """What the training table shows about the errors of one text column."""

    has_typos: bool
    has_misassigned_levels: bool
    has_mixed_case: bool = False
    """Whether variants in case or whitespace outnumber the other findings, so that typos do not account for them."""

    @classmethod
    def fit(
        cls, table: ParsedTable, column_index: int, error_types: np.ndarray, detector: ErrorDetector
    ) -> TextEvidence:
        column, values = table.columns[column_index], table.values[:, column_index]
        assert isinstance(column, TextColumn)
        finding_count = np.isin(error_types, INCONSISTENCY_TYPES).sum()
        error_types = _clear_case_variants(table, column_index, error_types)
        has_mixed_case = bool(finding_count > 2 * np.isin(error_types, INCONSISTENCY_TYPES).sum())
        violations = values[error_types == ErrorType.DEPENDENCY].astype(int)
        # The dates of one entity differ for valid reasons.
        has_misassigned_levels = (
            len(violations) >= MIN_VIOLATIONS
            and len(np.unique(violations)) >= MIN_DISTINCT_VIOLATIONS
            and not column.levels[violations].str.match(DATE_PATTERN).all()
        )
        rows = np.flatnonzero(error_types == ErrorType.SPELLING)
        rows = rows[np.unique(values[rows], return_index=True)[1]]
        if len(rows) < MIN_UNLIKELY_VARIANTS:
            return cls(False, has_misassigned_levels, has_mixed_case)

        # A valid level (Niger) can resemble another (Nigeria). It is unlikely to be in a row that predicts the
        # other level, or to be one of several that resemble the same level.
        texts, inconsistency_detector = table.get_texts(column_index, rows), detector.inconsistency_detector
        levels = inconsistency_detector.spelling_indexes[column_index].find_corrections(
            texts, high_sensitivity=True
        )
        predicted = inconsistency_detector.dependency_model.predict_column(
            table.values[rows], column_index
        ).values
        is_unlikely = (predicted == levels) | (np.isnan(levels) & ~np.isnan(predicted))
        other_levels = levels[~is_unlikely & ~np.isnan(levels)]
        unlikely_count = is_unlikely.sum() + len(other_levels) - len(np.unique(other_levels))
        rare_count = (column.counts < MIN_RECURRING_COUNT).sum()
        has_many_variants = len(rows) >= max(MIN_VARIANTS, MIN_VARIANT_FRACTION * rare_count)
        has_typos = bool(unlikely_count >= MIN_UNLIKELY_VARIANTS or has_many_variants)
        return cls(has_typos, has_misassigned_levels, has_mixed_case)

    def confirm_findings(
        self, table: ParsedTable, column_index: int, error_types: np.ndarray, detector: ErrorDetector
    ) -> np.ndarray:
        """Return a mask of the column's findings, `error_types`, that have positive evidence."""
        if self.has_mixed_case or not self.has_typos:
            error_types = _clear_case_variants(table, column_index, error_types)
        if self.has_typos:
            return np.isin(error_types, INCONSISTENCY_TYPES)
        is_confirmed = (error_types == ErrorType.DEPENDENCY) & self.has_misassigned_levels
        if len(rows := np.flatnonzero(error_types == ErrorType.SPELLING)):
            # A single misspelling is evident if it breaks a strict dependency.
            dependency_model = detector.inconsistency_detector.dependency_model
            prediction = dependency_model.predict_column(table.values[rows], column_index)
            is_confirmed[rows] = prediction.is_decisive & (
                prediction.values != table.values[rows, column_index]
            )
        return is_confirmed


def _clear_case_variants(table: ParsedTable, column_index: int, error_types: np.ndarray) -> np.ndarray:
    """Return `error_types` without the variants in case or whitespace, which are true values written differently."""
    column, error_types = table.columns[column_index], error_types.copy()
    assert isinstance(column, TextColumn)
    rows = np.flatnonzero(np.isin(error_types, INCONSISTENCY_TYPES))
    error_types[rows[find_case_variants(column, table.get_texts(column_index, rows))]] = ErrorType.NONE
    return error_types
