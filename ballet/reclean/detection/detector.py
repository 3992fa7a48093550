"""Run the detectors in sequence. Each one receives only the cells that the earlier ones did not flag."""

from enum import IntEnum

import numpy as np

from ballet.reclean.arrays import drop_nan, sample_indices
from ballet.reclean.columns import NumberColumn, ParseStatus
from ballet.reclean.detection.dependencies import DependencyModel
from ballet.reclean.detection.inconsistencies import InconsistencyDetector
from ballet.reclean.detection.missing_values import MissingnessModel
from ballet.reclean.detection.notations import count_labels, find_label_cells, find_notation_cells, has_codes
from ballet.reclean.detection.outliers import OutlierDetector
from ballet.reclean.detection.ranges import ValidRange
from ballet.reclean.detection.typos import DiscreteDomain, FormatProfile
from ballet.reclean.parsed_table import ParsedTable

MAX_TRAINING_ROWS = 20_000
# With this rate and this many distinct corrupted cells that do not parse, a table probably has less obvious errors
# too. Chosen on the development tables (docs/figures.md).
MIN_ERROR_RATE = 0.003
MIN_DISTINCT_ERRORS = 5


class ErrorType(IntEnum):
    """The reason why a cell is flagged. The names, in lower case, are the public names of the detectors."""

    NONE = 0
    MISSING = 1
    PLACEHOLDER = 2
    UNPARSEABLE = 3
    UNIT = 4
    ABSURD = 5
    MISTYPED = 6
    OUTLIER = 7
    CONFLICT = 8
    SPELLING = 9
    DEPENDENCY = 10
    MASK = 11
    RELATION = 12
    RECORD = 13


def needs_imputation(error_types: np.ndarray) -> np.ndarray:
    """Return a mask of the flagged cells whose value is unknown: all but the numbers with a unit."""
    return (error_types != ErrorType.NONE) & (error_types != ErrorType.UNIT)


class ErrorDetector:
    """Fitted on construction. `missing_strategy` is the `blanks` parameter of `ReClean`."""

    def __init__(
        self, table: ParsedTable, target: np.ndarray | None, missing_strategy: str, rng: np.random.Generator
    ) -> None:
        rows = sample_indices(len(table), MAX_TRAINING_ROWS, rng)
        sample = table.take_rows(rows)
        self.valid_ranges = {j: ValidRange.fit(drop_nan(sample.values[:, j])) for j in table.numeric_indices}
        missing_mask = self._find_missing(sample)
        if missing_strategy == "auto":
            sample_target = None if target is None else target[rows]
            self.missingness_model = MissingnessModel.fit(sample, missing_mask, sample_target)
        else:
            kept_indices = range(len(table.columns)) if missing_strategy == "keep" else ()
            self.missingness_model = MissingnessModel(frozenset(kept_indices), {})

        error_types = self._detect_obvious_errors(sample)
        self.code_indices = [j for j in table.numeric_indices if has_codes(sample, j)]
        error_counts = _estimate_error_counts(sample, error_types, self.code_indices)
        self.has_numeric_errors = any(error_counts.values())
        self.format_profiles: dict[int, FormatProfile] = {}
        self.discrete_domains: dict[int, DiscreteDomain] = {}
        for j, error_count in error_counts.items():
            if error_count:
                is_valid = (error_types[:, j] == ErrorType.NONE) & ~missing_mask[:, j]
                self._fit_typo_detectors(sample, j, is_valid, error_count)
        self._flag_typos(sample, error_types)
        trusted_values = self._mask_untrusted(sample, error_types)
        self.outlier_detector = OutlierDetector.fit(trusted_values, error_counts)

        # Dependencies are fitted on all rows, since a sample would omit rare determinant values.
        all_trusted_values = self._mask_untrusted(table, self._detect_obvious_errors(table))
        dependency_model = DependencyModel.fit(all_trusted_values, rng)
        self.inconsistency_detector = InconsistencyDetector(sample, trusted_values, dependency_model)

    def detect_errors(self, table: ParsedTable) -> np.ndarray:
        """Return the `ErrorType` of each cell of `table`."""
        error_types = self._detect_obvious_errors(table)
        self._flag_typos(table, error_types)
        trusted_values = self._mask_untrusted(table, error_types)
        outliers, conflicts = self.outlier_detector.detect_errors(trusted_values)
        _flag_cells(error_types, outliers, ErrorType.OUTLIER)
        _flag_cells(error_types, conflicts, ErrorType.CONFLICT)
        misspellings, violations = self.inconsistency_detector.detect_errors(table, trusted_values)
        _flag_cells(error_types, misspellings, ErrorType.SPELLING)
        _flag_cells(error_types, violations, ErrorType.DEPENDENCY)
        return error_types

    def find_informative_missing(self, table: ParsedTable) -> np.ndarray:
        """Return a mask of the missing values that are informative, and so must not be imputed."""
        return self._find_missing(table) & self.missingness_model.predict_informative(table.values)

    def _find_missing(self, table: ParsedTable) -> np.ndarray:
        """Return a mask of the empty cells, placeholders and sentinels."""
        is_missing = (table.statuses == ParseStatus.EMPTY) | (table.statuses == ParseStatus.PLACEHOLDER)
        for j, valid_range in self.valid_ranges.items():
            is_missing[:, j] |= valid_range.is_sentinel(table.values[:, j])
        return is_missing

    def _detect_obvious_errors(self, table: ParsedTable) -> np.ndarray:
        """Return the error types that follow from the parse statuses and the valid ranges."""
        error_types, statuses = np.zeros(table.values.shape, np.int8), table.statuses
        is_missing, is_informative = self._find_missing(table), self.find_informative_missing(table)
        _flag_cells(error_types, (statuses == ParseStatus.EMPTY) & ~is_informative, ErrorType.MISSING)
        _flag_cells(error_types, is_missing & ~is_informative, ErrorType.PLACEHOLDER)
        _flag_cells(error_types, statuses == ParseStatus.UNPARSEABLE, ErrorType.UNPARSEABLE)
        for j, valid_range in self.valid_ranges.items():
            # An informative "N/A" in a numeric column is flagged too, so that it is replaced by an empty cell.
            _flag_cells(error_types[:, j], statuses[:, j] == ParseStatus.PLACEHOLDER, ErrorType.PLACEHOLDER)
            is_absurd = valid_range.is_out_of_bounds(table.values[:, j]) & ~is_missing[:, j]
            _flag_cells(error_types[:, j], is_absurd, ErrorType.ABSURD)
        _flag_cells(error_types, statuses == ParseStatus.HAS_UNIT, ErrorType.UNIT)
        return error_types

    def _mask_untrusted(self, table: ParsedTable, error_types: np.ndarray) -> np.ndarray:
        return table.mask_values(needs_imputation(error_types) | self._find_missing(table))

    def _fit_typo_detectors(
        self, table: ParsedTable, column_index: int, is_valid: np.ndarray, error_count: float
    ) -> None:
        column, text = table.columns[column_index], table.texts[column_index]
        assert isinstance(column, NumberColumn)
        if text is not None and is_valid.any():
            profile = FormatProfile.fit(text[is_valid], column.number_format, error_count)
            self.format_profiles[column_index] = profile
            is_valid = is_valid & ~profile.detect_typos(text)
        valid_values = table.values[is_valid, column_index]
        if domain := DiscreteDomain.fit(valid_values, column.number_format.decimals, error_count):
            self.discrete_domains[column_index] = domain

    def _flag_typos(self, table: ParsedTable, error_types: np.ndarray) -> None:
        is_typo = np.zeros(error_types.shape, bool)
        for j, profile in self.format_profiles.items():
            if (text := table.texts[j]) is not None:
                is_typo[:, j] = profile.detect_typos(text)
        for j, domain in self.discrete_domains.items():
            is_typo[:, j] |= domain.detect_typos(table.values[:, j])
        is_number = (table.statuses == ParseStatus.VALUE) & ~self._find_missing(table)
        _flag_cells(error_types, is_number & is_typo, ErrorType.MISTYPED)


def _flag_cells(error_types: np.ndarray, mask: np.ndarray, error_type: ErrorType) -> None:
    """Set `error_type` in place for the cells in `mask` that are not flagged yet."""
    error_types[mask & (error_types == ErrorType.NONE)] = error_type


def _estimate_error_counts(
    table: ParsedTable, error_types: np.ndarray, code_indices: list[int]
) -> dict[int, float]:
    """Return each numeric column's count of corrupted or absurd cells, averaged with the median count.

    All counts are 0 in a table with few corrupted cells. Missing values, extreme values and recurring
    words are not evidence of typos.
    """
    column_indices, is_corrupted = table.numeric_indices, error_types == ErrorType.UNPARSEABLE
    for j in column_indices:
        is_corrupted[:, j] &= ~find_notation_cells(table, j) & (j not in code_indices)
    counts = (is_corrupted | (error_types == ErrorType.ABSURD))[:, column_indices].sum(axis=0)
    for j in column_indices:
        is_corrupted[:, j] &= ~find_label_cells(table, j, count_labels(table, j))
    distinct_count = sum(
        len(set(table.get_texts(j, np.flatnonzero(is_corrupted[:, j])))) for j in column_indices
    )
    if distinct_count < MIN_DISTINCT_ERRORS or counts.sum() < MIN_ERROR_RATE * len(table) * len(counts):
        return dict.fromkeys(column_indices, 0.0)
    return dict(zip(column_indices, (counts + np.median(counts)) / 2, strict=True))
