"""Under a time split, finds the entities within which a candidate persists, such as the people of a panel.

Such a candidate lets a model recognize the entities, and so lowers the loss even if its values are random.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from ballet.data.arrays import FeatureMatrix
from ballet.selection.models import convert_to_dense
from ballet.selection.sample import Sample

MAX_MATCHED_WIDTH = 64
"""Columns. A wider candidate is not compared with the accepted columns."""
MAX_COMPARED_WIDTH = 2_000
"""Columns. A wider accepted feature is not compared with a candidate."""
SCREENED_ROW_COUNT = 1_000
MIN_ENTITY_COUNT = 9
"""The fewest categories that the raw baseline encodes in one column."""
MIN_INTERVALS_PER_ENTITY = 1.5
"""On average. Chosen by judgment: it excludes the time itself, and columns that rarely repeat a value."""
# Intraclass correlations, chosen with the first eight seeds of `benchmarks.history.junk`.
MIN_PERSISTENT_CORRELATION = 0.2
MIN_STATIC_CORRELATION = 0.98


@dataclass(frozen=True, eq=False)
class Entities:
    ids: np.ndarray
    """One per row of the sample."""
    is_static: bool
    """Whether the candidate is almost constant within each entity."""

    def exchange_rows(self, times: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Return for each row a row of its entity's random partner, at the same quantile of that one's `times`."""
        positions, counts = np.arange(len(self.ids)), np.bincount(self.ids)
        order = np.lexsort((positions if times is None else times, self.ids))
        sorted_ids, starts = self.ids[order], counts.cumsum() - counts
        partners = rng.permutation(len(counts))[sorted_ids]
        quantiles = (positions - starts[sorted_ids] + 0.5) / counts[sorted_ids]
        rows = np.empty_like(order)
        rows[order] = order[starts[partners] + (quantiles * counts[partners]).astype(int)]
        return rows


def find_entities(
    sample: Sample, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]
) -> Entities | None:
    """Return the levels of the `accepted` column within which `candidate` varies least, if it persists in them."""
    if sample.folds.by != "time" or sample.cluster_ids is None or candidate.width > MAX_MATCHED_WIDTH:
        return None
    if not (keys := list(_generate_keys(sample, sample.cluster_ids, accepted))):
        return None
    ranks = rankdata(convert_to_dense(sample.select_rows(candidate)), axis=0)
    deviations = subtract_level_means(sample.cluster_ids, ranks)
    correlations = [_compute_intraclass_correlation(ids, deviations) for ids in keys]
    if max(correlations) < MIN_PERSISTENT_CORRELATION:
        return None
    ids = keys[np.argmax(correlations)]
    return Entities(ids, _compute_intraclass_correlation(ids, ranks) > MIN_STATIC_CORRELATION)


def subtract_level_means(ids: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Center each column of `matrix` within the rows that have equal `ids`."""
    counts = np.bincount(ids)[ids]
    return np.column_stack([column - np.bincount(ids, column)[ids] / counts for column in matrix.T])


def _generate_keys(
    sample: Sample, interval_ids: np.ndarray, features: Sequence[FeatureMatrix]
) -> Iterator[np.ndarray]:
    """Yield the rows' level IDs, for each column that has many levels, which recur in several time intervals."""
    rows = np.random.default_rng(0).permutation(sample.row_count)[:SCREENED_ROW_COUNT]
    for matrix in (sample.select_rows(item) for item in features if item.width <= MAX_COMPARED_WIDTH):
        level_counts = 1 + np.count_nonzero(
            np.diff(np.sort(convert_to_dense(matrix[rows]), axis=0), axis=0), axis=0
        )
        for index in np.flatnonzero(level_counts >= MIN_ENTITY_COUNT):
            levels, ids = np.unique(convert_to_dense(matrix[:, [index]])[:, 0], return_inverse=True)
            if len(np.unique(interval_ids * len(levels) + ids)) >= MIN_INTERVALS_PER_ENTITY * len(levels):
                yield ids


def _compute_intraclass_correlation(ids: np.ndarray, matrix: np.ndarray) -> float:
    """Return the fraction of the variance of `matrix` that `ids` explain, adjusted for the count of levels."""
    within_variance = (subtract_level_means(ids, matrix) ** 2).sum() / (len(ids) - ids.max() - 1)
    variance = matrix.var(axis=0, ddof=1).sum()
    return float(1 - within_variance / variance) if variance else 0.0
