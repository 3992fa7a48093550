"""Evidence that a flagged cell of a numeric column is erroneous, as opposed to rare or extreme."""

from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import drop_nan
from ballet.reclean.columns import ParseStatus
from ballet.reclean.detection import ErrorDetector, ErrorType
from ballet.reclean.detection.notations import count_labels, find_label_cells, find_notation_cells
from ballet.reclean.parsed_table import ParsedTable
from ballet.tables.identifiers import split_words

EXTREME_TYPES = (ErrorType.ABSURD, ErrorType.OUTLIER)
# Conventions. A column of calendar years has such a name and range, and a later year is a typo.
YEAR_WORDS = frozenset({"year", "yr"})
YEAR_RANGE = (1500, 2100)

# Chosen on the selection tables (docs/figures.md).
CENTRAL_QUANTILES = (0.02, 0.98)
# A sentinel up to this value is a placeholder in any column whose range excludes it.
MAX_CERTAIN_SENTINEL = -99
# Another negative sentinel is below the column's minimum by this fraction of the column's range.
MIN_SENTINEL_GAP = 0.25
# A positive sentinel in more of the rows than this may be a level, such as "no limit".
MAX_POSITIVE_SENTINEL_FRACTION = 0.05
# A table with unparseable errors has wrong numbers too if it has this many distinct absurd ones.
MIN_ABSURD_COUNT = 3
# Scale errors: this many distinct extreme values, and this fraction of them, are central after a decimal shift.
DECIMAL_SHIFTS = (-6, -3, -2, -1, 1, 2, 3)
MIN_SCALE_ERROR_COUNT = 5
MIN_SCALE_ERROR_FRACTION = 0.8
CENTRAL_MARGIN = 0.2
MIN_SHIFTED_FRACTION = 0.01
# In a column with a wider central range, a shift fits any outlier, so only absurd values count.
MAX_CENTRAL_RATIO = 5
# An outlier within this factor of the central range may be a valid tail value.
MIN_SCALE_ERROR_RATIO = 3
# A tail is a power law through these probabilities, up to where it explains this many cells per known error.
TAIL_PROBABILITIES = (0.15, 0.04)
FALSE_POSITIVES_PER_ERROR = 0.1


@dataclass(frozen=True)
class NumberEvidence:
    """What the training table shows about the errors of one numeric column."""

    placeholders: np.ndarray
    """The sentinels that cannot be values of the column."""
    has_codes: bool
    """Whether the unparseable cells are mostly codes, such as `7bis`."""
    has_wrong_numbers: bool
    """Whether the table and the column have errors that parse as numbers."""
    has_scale_errors: bool
    central_range: tuple[float, float]
    tail_range: tuple[float, float]
    """The range that the column's own tails account for."""
    max_value: float
    labels: tuple[str, ...] = ()
    """The recurring words, such as `other` among school grades, that are values of the column."""

    def confirm_findings(self, table: ParsedTable, column_index: int, error_types: np.ndarray) -> np.ndarray:
        """Return a mask of the column's findings, `error_types`, that have positive evidence."""
        values, statuses = table.values[:, column_index], table.statuses[:, column_index]
        is_confirmed = (error_types == ErrorType.UNIT) | (statuses == ParseStatus.PLACEHOLDER)
        if not self.has_codes:
            is_confirmed |= (
                (statuses == ParseStatus.UNPARSEABLE)
                & ~find_notation_cells(table, column_index)
                & ~find_label_cells(table, column_index, self.labels)
            )
        is_confirmed |= np.isin(values, self.placeholders) | (values > self.max_value)
        if self.has_scale_errors:
            is_confirmed |= _match_scale_errors(values, error_types, self.central_range)
        if self.has_wrong_numbers:
            is_in_tail = (self.tail_range[0] <= values) & (values <= self.tail_range[1])
            is_confirmed |= ~np.isnan(values) & ~((error_types == ErrorType.OUTLIER) & is_in_tail)
        return is_confirmed


def fit_number_evidence(
    table: ParsedTable, error_types: np.ndarray, detector: ErrorDetector
) -> dict[int, NumberEvidence]:
    """Return the evidence for each numeric column, by its index."""
    central_ranges, scale_error_counts, absurd_count = {}, {}, 0
    for j in table.numeric_indices:
        values, types = table.values[:, j], error_types[:, j]
        regular_values = drop_nan(values[types == ErrorType.NONE])
        low, high = (
            np.quantile(regular_values, CENTRAL_QUANTILES) if len(regular_values) else (np.nan, np.nan)
        )
        central_ranges[j] = float(low), float(high)
        absurd_count += len(np.unique(values[types == ErrorType.ABSURD]))
        is_scaled = _match_scale_errors(values, types, central_ranges[j])
        is_testable = np.isin(types, EXTREME_TYPES if _is_narrow(central_ranges[j]) else ErrorType.ABSURD)
        if is_scaled.sum() >= MIN_SCALE_ERROR_FRACTION * is_testable.sum():
            scale_error_counts[j] = len(np.unique(values[is_scaled]))
    has_wrong_numbers = detector.has_numeric_errors and absurd_count >= MIN_ABSURD_COUNT
    has_scale_errors = sum(scale_error_counts.values()) >= MIN_SCALE_ERROR_COUNT

    evidence = {}
    for j, central_range in central_ranges.items():
        values, types = table.values[:, j], error_types[:, j]
        error_count = int(np.isin(types, [ErrorType.UNPARSEABLE, ErrorType.ABSURD]).sum())
        plausible_values = drop_nan(
            values[np.isin(types, [ErrorType.NONE, ErrorType.OUTLIER, ErrorType.CONFLICT])]
        )
        is_year = YEAR_WORDS.intersection(split_words(table.columns[j].name)) and (
            YEAR_RANGE[0] <= central_range[0] and central_range[1] < YEAR_RANGE[1]
        )
        evidence[j] = NumberEvidence(
            placeholders=_find_placeholders(values, detector, j),
            has_codes=j in detector.code_indices,
            has_wrong_numbers=has_wrong_numbers and error_count > 0,
            has_scale_errors=has_scale_errors and scale_error_counts.get(j, 0) > 0,
            central_range=central_range,
            tail_range=_extrapolate_tails(plausible_values, error_count),
            max_value=YEAR_RANGE[1] if is_year else np.inf,
            labels=_select_labels(table, j, detector),
        )
    return evidence


def _select_labels(table: ParsedTable, column_index: int, detector: ErrorDetector) -> tuple[str, ...]:
    """Return the column's recurring words, except those that its other corrupted cells outnumber."""
    counts = count_labels(table, column_index)
    unparseable_count = (table.statuses[:, column_index] == ParseStatus.UNPARSEABLE).sum()
    corrupted_count = unparseable_count - sum(counts.values()) if detector.has_numeric_errors else 0
    return tuple(label for label, count in counts.items() if count > corrupted_count)


def _find_placeholders(values: np.ndarray, detector: ErrorDetector, column_index: int) -> np.ndarray:
    valid_range = detector.valid_ranges[column_index]
    sentinels = valid_range.sentinels
    if not len(sentinels):
        return sentinels
    regular_values = drop_nan(
        values[~valid_range.is_sentinel(values) & ~valid_range.is_out_of_bounds(values)]
    )
    is_far_below = sentinels < regular_values.min() - MIN_SENTINEL_GAP * np.ptp(regular_values)
    is_rare = (
        np.array([np.mean(values == sentinel) for sentinel in sentinels]) <= MAX_POSITIVE_SENTINEL_FRACTION
    )
    is_far_above = (
        is_rare & (sentinels > -MAX_CERTAIN_SENTINEL) & (sentinels > MAX_CENTRAL_RATIO * regular_values.max())
    )
    return sentinels[(sentinels <= MAX_CERTAIN_SENTINEL) | ((sentinels < 0) & is_far_below) | is_far_above]


def _is_narrow(central_range: tuple[float, float]) -> bool:
    return 0 < central_range[1] < MAX_CENTRAL_RATIO * central_range[0]


def _match_scale_errors(
    values: np.ndarray, error_types: np.ndarray, central_range: tuple[float, float]
) -> np.ndarray:
    """Return a mask of the extreme `values` that a shift of the decimal mark moves into `central_range`."""
    low, high = central_range
    is_match = np.isin(error_types, EXTREME_TYPES if _is_narrow(central_range) else ErrorType.ABSURD)
    is_distant = (values > MIN_SCALE_ERROR_RATIO * high) | (values < low / MIN_SCALE_ERROR_RATIO)
    is_match &= is_distant | (error_types == ErrorType.ABSURD)
    shifted = values[is_match, None] * 10.0 ** np.array(DECIMAL_SHIFTS)
    is_central = (low - CENTRAL_MARGIN * abs(low) <= shifted) & (shifted <= high + CENTRAL_MARGIN * abs(high))
    # Without a lower limit, a large shift would move any value to about 0.
    is_central &= np.abs(shifted) >= MIN_SHIFTED_FRACTION * max(abs(low), abs(high))
    is_match[is_match] = is_central.any(axis=1)
    return is_match


def _extrapolate_tails(values: np.ndarray, error_count: int) -> tuple[float, float]:
    """Return the range outside which errors are far more probable than values of the column's power-law tails."""
    if not error_count or not len(values):
        return -np.inf, np.inf
    median, (inner_probability, outer_probability) = np.median(values), TAIL_PROBABILITIES
    steps = np.log(outer_probability * len(values) / (FALSE_POSITIVES_PER_ERROR * error_count))
    bounds = []
    for sign in (-1, 1):
        inner, outer = np.quantile(sign * (values - median), [1 - inner_probability, 1 - outer_probability])
        exponent = max(steps, 0) / np.log(inner_probability / outer_probability)
        bounds.append(float(median + sign * (outer * (outer / inner) ** exponent if inner > 0 else np.inf)))
    return bounds[0], bounds[1]
