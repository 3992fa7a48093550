"""Detects a feature that encodes the row order of a table that was sorted by the target."""

from functools import cached_property

import numpy as np
lazy import pandas as pd

from ballet.selection.leaks.inputs import FeatureInputs, compute_ranks, convert_to_numbers
from ballet.selection.sample import Sample

MIN_EXPECTED_DESCENT_COUNT = 10
"""A monotone run of the target counts as sorted if shuffling it would give this many descents on average.
That takes 20 distinct values, or 20 rows of each of two classes."""
MIN_SORTED_ROW_FRACTION = 0.5
MIN_RESET_FRACTION = 0.5
"""Between sorted groups, the target falls by at least this fraction of a run's range. Smaller descents are the
noise of a real trend."""
MIN_POSITION_CORRELATION = 0.97
"""Spearman's correlation of a column with the row position, within the sorted runs."""
MIN_TARGET_CORRELATION_RATIO = 0.95
"""A column's correlation with the target within the sorted runs, relative to that of the row position. A column
that is only the secondary sort key has a lower ratio, because it restarts with each value of the target."""
MIN_AUTOCORRELATION = 0.9
"""The correlation between adjacent rows above which a feature counts as a function of a row number."""

ROW_ORDER_REASON = (
    "It follows the row order of a table that was sorted by the target, overall or within groups, as an ID or a "
    "ticket number assigned after sorting does. New rows will not be numbered by their target. Remove that input "
    "from the feature, and add it to `exclude` in ballet.yml."
)


class RowOrderDetector:
    """Tests columns against the order of the rows of `sample`."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._target_ranks = compute_ranks(sample.target)

    def detect_leakage(self, columns: list[np.ndarray], inputs: FeatureInputs) -> list[str]:
        """Return a review reason if one of a feature's `columns` is a row number, or a smooth function of one.

        Reading a row number is not sufficient, because it may be the key of a lookup.
        """
        is_leaking = any(self._is_row_number(column[self.sample.rows]) for column in columns) or (
            bool(self._sorted_runs)
            and any(_compute_autocorrelation(column) >= MIN_AUTOCORRELATION for column in columns)
            and any(map(self.is_row_number_column, inputs.columns))
        )
        return [ROW_ORDER_REASON] * is_leaking

    def is_row_number_column(self, column: pd.Series) -> bool:
        """Return whether the raw `column`, of numbers, times or text, numbers the rows in the target's order."""
        sampled_column = column.iloc[self.sample.rows]
        values = convert_to_numbers(sampled_column)
        if values is None:
            values = pd.factorize(sampled_column.astype("str"), sort=True)[0]
        return self._is_row_number(values)

    @cached_property
    def _sorted_runs(self) -> list[np.ndarray]:
        return self._find_sorted_runs(self._target_ranks)

    def _is_row_number(self, values: np.ndarray) -> bool:
        ranks = compute_ranks(values)
        if any(self._matches_positions(ranks, run_ids) for run_ids in self._sorted_runs):
            return True
        # The table may have been shuffled after it was numbered. Ties must not reveal its present order.
        permutation = np.random.default_rng(0).permutation(len(ranks))
        order = permutation[np.argsort(ranks[permutation], kind="stable")]
        return bool(self._find_sorted_runs(self._target_ranks[order]))

    def _matches_positions(self, ranks: np.ndarray, run_ids: np.ndarray) -> bool:
        """Return whether `ranks` orders the rows of each sorted run as their positions do."""
        rows = np.flatnonzero(run_ids >= 0)
        centered = np.array(
            [
                _rank_within_runs(values[rows], run_ids[rows])
                for values in (ranks, np.arange(len(ranks)) / len(ranks), self._target_ranks)
            ]
        )
        if not centered[0].any():
            return False
        correlations = np.abs(np.corrcoef(centered))
        return bool(
            correlations[0, 1] >= MIN_POSITION_CORRELATION
            and correlations[0, 2] >= MIN_TARGET_CORRELATION_RATIO * correlations[1, 2]
        )

    def _find_sorted_runs(self, target_ranks: np.ndarray) -> list[np.ndarray]:
        """Return each row's run, or -1, for each sort order that enough of `target_ranks` follow."""
        orderings = [target_ranks, -target_ranks]
        if self.sample.is_classification:
            # The classes may be sorted in a custom order, which is their order of first occurrence.
            _, first_rows, class_ids = np.unique(target_ranks, return_index=True, return_inverse=True)
            orderings.append(first_rows[class_ids])
        has_magnitudes = not self.sample.is_classification
        partitions = (_find_ascending_runs(values, has_magnitudes=has_magnitudes) for values in orderings)
        return [run_ids for run_ids in partitions if np.mean(run_ids >= 0) >= MIN_SORTED_ROW_FRACTION]


def _find_ascending_runs(values: np.ndarray, *, has_magnitudes: bool) -> np.ndarray:
    """Return each row's maximal ascending run of `values`, or -1 if chance or a noisy trend explains the run."""
    steps = np.diff(values, prepend=np.inf, append=-np.inf)
    boundaries = np.flatnonzero(steps < 0)
    lengths = np.diff(boundaries)
    run_ids = np.repeat(np.arange(len(lengths)), lengths)
    tie_boundaries = np.flatnonzero(steps)
    tied_pair_counts = np.bincount(run_ids[tie_boundaries[:-1]], np.diff(tie_boundaries) ** 2)
    is_sorted = (lengths - tied_pair_counts / lengths) / 2 >= MIN_EXPECTED_DESCENT_COUNT
    if has_magnitudes:
        descents = -steps[boundaries]
        ranges = values[boundaries[1:] - 1] - values[boundaries[:-1]]
        is_sorted &= np.minimum(descents[:-1], descents[1:]) >= MIN_RESET_FRACTION * ranges
    return np.where(is_sorted[run_ids], run_ids, -1)


def _rank_within_runs(quantiles: np.ndarray, run_ids: np.ndarray) -> np.ndarray:
    """Return the centered midrank of each of `quantiles`, which are in [0, 1), within its run."""
    return compute_ranks(run_ids + quantiles) - compute_ranks(run_ids)


def _compute_autocorrelation(column: np.ndarray) -> float:
    ranks = compute_ranks(column)
    return float(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()))
