"""Detect sentinel values, such as -999, and values that are orders of magnitude outside their column's range."""

from dataclasses import dataclass, field

import numpy as np

from ballet.reclean.arrays import find_indices, find_value_before_gap

# Conventional codes for a missing value: repeated digits, and the maximum of a 32-bit integer.
SENTINELS = np.sort(
    [sign * float(digit * length) for sign in (1, -1) for digit in "189" for length in range(3, 13)]
    + [-1.0, -9.0, -99.0, 99.0, -99.9, -999.9, 999.9, -99.99, -999.99, 9999.9, 2147483647.0]
)

# Chosen on the development tables, and revised on the numeric benchmarks (docs/figures.md).
MIN_ROWS_FOR_SENTINELS = 3
MIN_ROWS_FOR_BOUNDS = 30
# The quantiles that delimit the central range.
CENTRAL_QUANTILES = (0.02, 0.98)
# A sentinel is at least this many central widths from the midpoint of the central range.
MIN_SENTINEL_DISTANCE = 1.5
# A sentinel has few neighbors: other values within this relative distance, per occurrence of the sentinel.
SENTINEL_NEIGHBORHOOD = 0.3
MAX_NEIGHBORS_PER_SENTINEL = 0.5
# -1 is a valid level of a short integer scale, but not of a column with this maximum or fraction of non-integers.
MIN_QUANTITY_MAXIMUM = 5
MIN_NON_INTEGER_FRACTION = 0.1
# In such a column, the neighbors of a negative sentinel are the values between this bound and 0.
SMALL_NEGATIVE_BOUND = -10
# A bound is this multiple of the last distance from the median that precedes a gap of the same ratio.
GAP_RATIO = 10
# The search for the gap starts at a multiple of this quantile of the distances, or at the central width.
TAIL_QUANTILE = 0.75
TAIL_START_FACTOR = 3
# A value with more than this count, and this fraction of the rows, is always within the bounds.
FREQUENT_VALUE_COUNT = 4
FREQUENT_VALUE_FRACTION = 0.03


@dataclass(frozen=True)
class ValidRange:
    """The bounds of one column's plausible values, and the sentinels that denote a missing value in it."""

    lower_bound: float = -np.inf
    upper_bound: float = np.inf
    sentinels: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, values: np.ndarray) -> ValidRange:
        regular_values = values[find_indices(SENTINELS, values) < 0]
        if len(regular_values) < MIN_ROWS_FOR_SENTINELS or not np.ptp(regular_values):
            return cls()
        low, high, median = np.quantile(regular_values, [*CENTRAL_QUANTILES, 0.5])
        central_width = high - low or np.ptp(regular_values)

        max_neighbor_counts = MAX_NEIGHBORS_PER_SENTINEL * (values == SENTINELS[:, None]).sum(axis=1)
        is_out_of_range = np.abs(SENTINELS - (low + high) / 2) > MIN_SENTINEL_DISTANCE * central_width
        if _is_nonnegative_quantity(regular_values, low, high):
            negative_count = ((regular_values > SMALL_NEGATIVE_BOUND) & (regular_values < 0)).sum()
            is_out_of_range |= (SENTINELS < 0) & (negative_count <= max_neighbor_counts)
        # A heavy tail can include 999 as a valid value, and then it includes similar values too.
        radii = SENTINEL_NEIGHBORHOOD * np.abs(SENTINELS)
        neighbor_counts = (np.abs(regular_values - SENTINELS[:, None]) < radii[:, None]).sum(axis=1)
        sentinels = SENTINELS[is_out_of_range & (neighbor_counts <= max_neighbor_counts)]

        if len(values) < MIN_ROWS_FOR_BOUNDS:
            return cls(sentinels=sentinels)
        deviations = values[find_indices(sentinels, values) < 0] - median
        lower_bound = median - _compute_max_deviation(-deviations, central_width)
        return cls(lower_bound, median + _compute_max_deviation(deviations, central_width), sentinels)

    def is_sentinel(self, values: np.ndarray) -> np.ndarray:
        return find_indices(self.sentinels, values) >= 0

    def is_out_of_bounds(self, values: np.ndarray) -> np.ndarray:
        return (values < self.lower_bound) | (values > self.upper_bound)


def _is_nonnegative_quantity(values: np.ndarray, low: float, high: float) -> bool:
    """Return whether the central range, `low` to `high`, is nonnegative and not a short integer scale."""
    has_fractions = np.mean(values != values.round()) > MIN_NON_INTEGER_FRACTION
    return bool(low >= 0 and (high >= MIN_QUANTITY_MAXIMUM or has_fractions))


def _compute_max_deviation(deviations: np.ndarray, central_width: float) -> float:
    """Return the largest plausible positive deviation from the median."""
    tail = np.sort(deviations)[int(TAIL_QUANTILE * (len(deviations) - 1)) :]
    tail = np.unique(tail[tail > 0])
    if not len(tail):
        return GAP_RATIO * central_width
    levels, counts = np.unique(deviations, return_counts=True)
    is_frequent = counts > max(FREQUENT_VALUE_COUNT, FREQUENT_VALUE_FRACTION * len(deviations))
    start = max(min(central_width, TAIL_START_FACTOR * tail[0]), levels[is_frequent].max(initial=0))
    return GAP_RATIO * find_value_before_gap(tail, start, GAP_RATIO)
