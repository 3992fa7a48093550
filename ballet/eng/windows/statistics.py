"""Statistics over ranges of a column."""

from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.eng.windows.block_tree import BlockTree
from ballet.eng.windows.sorting import sort_numbers
from ballet.eng.windows.variance_tree import VarianceTree
from ballet.eng.windows.wavelet_matrix import WaveletMatrix
from ballet.steps.errors import FeatureError
from ballet.steps.values import is_numeric_column

NUMERIC_STATISTICS = ("sum", "mean", "min", "max", "median", "std")
RANGE_STATISTICS = ("count", *NUMERIC_STATISTICS, "nunique", "last")
ZERO_WHEN_EMPTY = ("count", "sum", "nunique")
# Ranges per vectorized query. A query of the variance allocates about 50 integers per range in each temporary
# array, so this keeps those arrays under 4 MB, in the processor's cache.
CHUNK_RANGE_COUNT = 8192
_REDUCTIONS = {"sum": (np.add, 0.0), "min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}


def require_numbers(column: pd.Series, description: str, statistics: Collection[str]) -> pd.Series:
    """Return `column`, or raise `FeatureError` if one of `statistics` needs numbers and it has other values."""
    numeric_statistics = [name for name in statistics if name in NUMERIC_STATISTICS]
    if not numeric_statistics or is_numeric_column(column):
        return column
    if column.isna().all():
        return pd.Series(np.nan, column.index)
    raise FeatureError(
        f"{description} holds no numbers, so it has no {numeric_statistics[0]}.",
        "Request count, nunique or last.",
    )


class Selection:
    """Maps positions among all rows to positions among the rows that are flagged in `is_selected`."""

    def __init__(self, is_selected: np.ndarray) -> None:
        self.counts = None if is_selected.all() else np.append(0, np.cumsum(is_selected))

    def map_bounds(self, bounds: np.ndarray) -> np.ndarray:
        """Count the selected rows before each of `bounds`."""
        return bounds if self.counts is None else self.counts.take(bounds)

    def find_rows(self, positions: np.ndarray) -> np.ndarray:
        """Return the position among all rows of the selected rows at `positions`."""
        return positions if self.counts is None else self.counts.searchsorted(positions, "right") - 1


class RangeStatistics:
    """The data structures that compute statistics over any ranges of `values`, which has no missing value.

    Memory is linear in the length of `values`, and the time per range is logarithmic in it. Several steps may
    share one instance, so structures are only ever added.
    """

    def __init__(self, values: Any) -> None:
        self.values = values
        self.structures: dict[str, Any] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @np.errstate(all="ignore")
    def prepare_statistics(self, statistics: Collection[str]) -> Self:
        """Build what `statistics` need. The values must be numeric for those in `NUMERIC_STATISTICS`."""
        for name in {"sum" if name == "mean" else name for name in statistics} - {"count", "last"}:
            if name not in self.structures:
                self.structures[name] = self._build_structure(name)
        return self

    @np.errstate(all="ignore")
    def compute_ranges(
        self, starts: np.ndarray, stops: np.ndarray, statistics: Collection[str]
    ) -> dict[str, Any]:
        """Return an array for each of the prepared `statistics`, with its value for each range."""
        counts = (stops - starts).astype(np.float64)
        results: dict[str, Any] = {"count": counts}
        if "last" in statistics:
            results["last"] = self.values.take(np.where(stops > starts, stops - 1, -1), allow_fill=True)
        names = {"sum" if name == "mean" else name for name in statistics} - results.keys()
        rows = (stops > starts).nonzero()[0]
        if names and len(rows) > CHUNK_RANGE_COUNT:  # Ranges in ascending order read adjacent memory.
            rows = rows.take(sort_numbers(stops.take(rows))[0])
        starts, stops = starts.take(rows), stops.take(rows)
        for name in names:
            results[name] = np.full(len(counts), 0.0 if name in ZERO_WHEN_EMPTY else np.nan)
            compute_values = self._get_query(name)
            for offset in range(0, len(rows), CHUNK_RANGE_COUNT):
                chunk = slice(offset, offset + CHUNK_RANGE_COUNT)
                results[name][rows[chunk]] = compute_values(starts[chunk], stops[chunk])
        if "mean" in statistics:
            results["mean"] = results["sum"] / counts
        return {name: results[name] for name in statistics}

    def _build_structure(self, name: str) -> Any:
        if name == "nunique":
            return WaveletMatrix(_find_previous_occurrences(self.values.factorize()[0]) + 1)
        numbers = np.asarray(self.values, dtype=np.float64)
        if name == "median":
            distinct_values, ranks = np.unique(numbers, return_inverse=True)
            return distinct_values, WaveletMatrix(ranks)
        return VarianceTree(numbers) if name == "std" else BlockTree(numbers, *_REDUCTIONS[name])

    def _get_query(self, name: str) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        queries = {"std": self._compute_std, "median": self._compute_median, "nunique": self._count_distinct}
        return queries.get(name) or self.structures[name].reduce_ranges

    def _compute_std(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return np.sqrt(self.structures["std"].sum_squared_deviations(starts, stops) / (stops - starts - 1))

    def _compute_median(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        (distinct_values, value_ranks), counts = self.structures["median"], stops - starts
        middle_ranks = np.concatenate([(counts - 1) // 2, counts // 2])
        indices = value_ranks.select_smallest(np.tile(starts, 2), np.tile(stops, 2), middle_ranks)
        lower, upper = distinct_values[indices].reshape(2, -1)
        return lower / 2 + upper / 2

    def _count_distinct(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        # A value's first occurrence in a range is the one whose previous occurrence precedes the range.
        return self.structures["nunique"].count_less(starts, stops, starts + 1)


def _find_previous_occurrences(codes: np.ndarray) -> np.ndarray:
    """Return the last earlier position of each of `codes`, or -1 for its first occurrence."""
    order, sorted_codes = sort_numbers(codes)
    previous_positions = np.full(len(codes), -1)
    previous_positions[order[1:]] = np.where(sorted_codes[1:] == sorted_codes[:-1], order[:-1], -1)
    return previous_positions
