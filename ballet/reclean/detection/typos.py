"""Detect mistyped numbers of normal magnitude, by their format or by their absence from a discrete column.

Clean columns have rare formats and values too. A rare cell is therefore flagged only if the column's
`error_count`, its estimated number of unparseable or absurd cells, is large enough to account for it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ballet.reclean.arrays import find_indices
from ballet.reclean.number_format import NumberFormat

FORMAT_PATTERNS = (
    r"^[^.eE]*$",  # No decimal point: 70
    r"\.[0-9]*[1-9]",  # A nonzero fraction: 70.5
    r"^[+-]?\.|\.$",  # A leading or trailing decimal point: .5
    r"^[+-]?0[0-9]",  # A leading zero: 070
    r"\.[0-9]+0$",  # A trailing zero: 70.50
    r"^\+",  # A plus sign: +70
)

# Chosen on the development tables, and revised on the numeric benchmarks (docs/figures.md).
MAX_RARE_FORMAT_FRACTION = 0.1
# A column is discrete if the value of its median cell occurs at least this often.
MIN_MEDIAN_COUNT = 8
# A value is rare if its count is within both of these fractions: of the median count, and of `error_count`.
RARE_FRACTION_OF_MEDIAN_COUNT = 0.05
RARE_FRACTION_OF_ERROR_COUNT = 0.25
# Above this fraction of consecutive frequent values, a column is a count or a rounded measurement.
MAX_CONSECUTIVE_FRACTION = 0.5
# A rare valid level is probable within this many steps beyond either end of the domain.
EXTRAPOLATED_STEPS = 2


@dataclass(frozen=True)
class FormatProfile:
    """The format patterns that are so rare in one column that a match is probably a typo."""

    number_format: NumberFormat
    rare_patterns: tuple[str, ...]

    @classmethod
    def fit(cls, text: pd.Series, number_format: NumberFormat, error_count: float) -> FormatProfile:
        max_count = min(error_count, MAX_RARE_FORMAT_FRACTION * len(text))
        text = number_format.normalize_marks(text)
        rare_patterns = (
            pattern for pattern in FORMAT_PATTERNS if text.str.contains(pattern).sum() <= max_count
        )
        return cls(number_format, tuple(rare_patterns))

    def detect_typos(self, text: pd.Series) -> np.ndarray:
        if not self.rare_patterns:
            return np.zeros(len(text), bool)
        text = self.number_format.normalize_marks(text)
        return text.str.contains("|".join(self.rare_patterns)).to_numpy(bool)


@dataclass(frozen=True)
class DiscreteDomain:
    """The sorted valid values of a column that has only a few, such as the factor levels of an experiment."""

    values: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, decimals: int, error_count: float) -> DiscreteDomain | None:
        """Return the domain, or None if the column is not discrete or has more rare cells than `error_count`."""
        levels, counts = np.unique(values, return_counts=True)
        if len(levels) < 2 or (median_count := np.median(np.repeat(counts, counts))) < MIN_MEDIAN_COUNT:
            return None
        is_frequent = counts > min(
            max(1, RARE_FRACTION_OF_MEDIAN_COUNT * median_count),
            RARE_FRACTION_OF_ERROR_COUNT * error_count + 1,
        )
        if is_frequent.sum() < 2 or counts[~is_frequent].sum() > error_count:
            return None
        # The rare values of a count or a rounded measurement are the tails of its distribution, not typos.
        is_consecutive = np.isclose(np.diff(levels[is_frequent]), 10.0**-decimals)
        if len(is_consecutive) > 1 and is_consecutive.mean() > MAX_CONSECUTIVE_FRACTION:
            return None
        return cls(levels[is_frequent])

    def detect_typos(self, values: np.ndarray) -> np.ndarray:
        first, second, penultimate, last = self.values[[0, 1, -2, -1]]
        # For a positive domain, the lower bound stays above 0, which is a common sentinel.
        lower_bound = max(first - EXTRAPOLATED_STEPS * (second - first), first / 2 if first >= 0 else -np.inf)
        upper_bound = last + EXTRAPOLATED_STEPS * (last - penultimate)
        is_between_levels = (first < values) & (values < last) & (find_indices(self.values, values) < 0)
        return is_between_levels | (values < lower_bound) | (values > upper_bound)
