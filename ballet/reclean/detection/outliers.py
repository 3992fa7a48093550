"""Detect outliers, which are far from their column's median, and conflicts, which contradict their row.

A cell's score is its robust z-score within its column. Its residual is its standardized difference from the
value that a multivariate normal predicts from the rest of its row. Valid columns often have heavy tails, so
the thresholds are lowered only in a column whose `error_count` shows that it has other errors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan, find_indices, find_value_before_gap
from ballet.reclean.gaussian import Gaussian


class Thresholds(NamedTuple):
    """In standard deviations."""

    high_sensitivity: float
    low_sensitivity: float


# The 90th percentile of the standard normal distribution.
NORMAL_Q90 = 1.2816

# Chosen on the development tables, and revised on the numeric benchmarks (docs/figures.md).
OUTLIER_THRESHOLDS = Thresholds(4.0, 6.0)
CONFLICT_THRESHOLDS = Thresholds(5.0, 12.0)
MIN_ROWS = 30
MIN_DISTINCT_VALUES = 10
# A value in more than this fraction of the rows, such as the zero of a zero-inflated column, is not modeled.
POINT_MASS_FRACTION = 0.2
# A recurring value is not scored if its count exceeds both fractions: of the rows, and of `error_count`.
FREQUENT_FRACTION_OF_ROWS = 0.01
FREQUENT_FRACTION_OF_ERROR_COUNT = 0.5
# Skewness is measured at these quantiles. The second and fourth also give the two one-sided scales.
SKEWNESS_QUANTILES = (0.04, 0.1, 0.5, 0.9, 0.96)
# The candidate offsets of the log transform, as multiples of the median's distance from the origin.
LOG_OFFSET_FACTORS = (3, 1, 0.3, 0.1, 0.02)
# Each one-sided scale is at least this fraction of the other.
MIN_SCALE_RATIO = 0.5
# The model is fitted twice. The second fit excludes the cells with a larger residual under the first.
INITIAL_EM_ITERATIONS = 5
REFIT_EM_ITERATIONS = 8
MAX_REFIT_RESIDUAL = 5
# The residual of a conflict exceeds this multiple of the cell's score, or the outlier threshold.
CONFLICT_SCORE_FACTOR = 1.5
# A cell is valid if the rest of its row explains all but this fraction of its score.
MIN_UNEXPLAINED_FRACTION = 1 / 3
# A tail is continuous while successive scores are within this ratio, from a fraction of the threshold upward.
TAIL_GAP_RATIO = 1.25
TAIL_START_FRACTION = 2 / 3
# A threshold is lowered only if fewer cells than this, per known error, exceed the high-sensitivity threshold.
MAX_EXCEEDANCES_PER_ERROR = 2


@dataclass(frozen=True)
class RobustScaler:
    """Maps one column to approximately standard normal scores, with a log transform if it is skewed."""

    log_origin: float
    log_offset: float
    """Infinite if the column is not transformed."""
    median: float
    lower_scale: float
    upper_scale: float
    point_masses: np.ndarray
    frequent_values: np.ndarray
    """The values that are too frequent to be errors."""

    @classmethod
    def fit(cls, values: np.ndarray, error_count: float) -> RobustScaler | None:
        """Return the scaler, or None if `values` are too few or too discrete to have outliers."""
        levels, counts = np.unique(values, return_counts=True)
        point_masses = levels[counts > POINT_MASS_FRACTION * len(values)]
        continuous_values = values[find_indices(point_masses, values) < 0]
        if len(continuous_values) < MIN_ROWS or len(levels) < MIN_DISTINCT_VALUES:
            return None
        quantiles = np.quantile(continuous_values, SKEWNESS_QUANTILES)
        if not quantiles[1] < quantiles[2] < quantiles[3]:
            return None
        origin = min(0.0, quantiles[0])

        def compute_skewness(offset: float) -> float:
            lowest, low, median, high, highest = _apply_log_transform(quantiles, origin, offset)
            return abs(np.log((high + highest - 2 * median) / (2 * median - low - lowest)))

        offsets = [np.inf, *((quantiles[2] - origin) * factor for factor in LOG_OFFSET_FACTORS)]
        offset = min(offsets, key=compute_skewness)
        _, low, median, high, _ = _apply_log_transform(quantiles, origin, offset)
        scales = np.array([median - low, high - median]) / NORMAL_Q90
        lower_scale, upper_scale = scales.clip(MIN_SCALE_RATIO * scales.max())
        max_rare_count = max(
            FREQUENT_FRACTION_OF_ROWS * len(values), FREQUENT_FRACTION_OF_ERROR_COUNT * error_count
        )
        frequent_values = levels[(counts >= MIN_RECURRING_COUNT) & (counts > max_rare_count)]
        return cls(origin, offset, median, lower_scale, upper_scale, point_masses, frequent_values)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the transformed `values`, with NaN for the point masses."""
        transformed = _apply_log_transform(values, self.log_origin, self.log_offset)
        return np.where(find_indices(self.point_masses, values) < 0, transformed, np.nan)

    def is_scored(self, values: np.ndarray) -> np.ndarray:
        return find_indices(self.frequent_values, values) < 0

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the absolute robust z-scores of `values`, with 0 for those that are not scored."""
        deviations = _apply_log_transform(values, self.log_origin, self.log_offset) - self.median
        scores = np.where(deviations < 0, -deviations / self.lower_scale, deviations / self.upper_scale)
        return scores * self.is_scored(values)


@dataclass(frozen=True)
class OutlierDetector:
    scalers: dict[int, RobustScaler]
    """By column index. The other attributes have one entry for each scaler."""
    gaussian: Gaussian
    outlier_thresholds: np.ndarray
    conflict_thresholds: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, error_counts: dict[int, float]) -> OutlierDetector:
        """Fit the columns of `values` whose indices are the keys of `error_counts`."""
        scalers = {
            j: scaler
            for j, error_count in error_counts.items()
            if (scaler := RobustScaler.fit(drop_nan(values[:, j]), error_count))
        }
        transformed, scores, is_scored = _apply_scalers(values, scalers)
        is_extreme = scores > OUTLIER_THRESHOLDS.high_sensitivity
        trimmed = np.where(is_extreme, np.nan, transformed)
        residuals = np.abs(Gaussian.fit(trimmed, INITIAL_EM_ITERATIONS).compute_residuals(trimmed))
        gaussian = Gaussian.fit(
            np.where(residuals > MAX_REFIT_RESIDUAL, np.nan, trimmed), REFIT_EM_ITERATIONS
        )
        residuals = (np.abs(gaussian.compute_residuals(transformed)) * is_scored)[~is_extreme.any(axis=1)]

        def compute_thresholds(statistics: np.ndarray, thresholds: Thresholds) -> np.ndarray:
            columns = zip(statistics.T, scalers, strict=True)
            return np.array(
                [_compute_threshold(column, error_counts[j], thresholds) for column, j in columns]
            )

        return cls(
            scalers,
            gaussian,
            compute_thresholds(scores, OUTLIER_THRESHOLDS),
            compute_thresholds(residuals, CONFLICT_THRESHOLDS),
        )

    def detect_errors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the outliers and of the conflicts in `values`."""
        outliers, conflicts = np.zeros((2, *values.shape), bool)
        column_indices = np.array(list(self.scalers), int)
        transformed, scores, is_scored = _apply_scalers(values, self.scalers)
        conditional_stds = 1 / np.sqrt(np.diag(self.gaussian.precision))
        rows = np.arange(len(values) if self.scalers else 0)
        # One error inflates every residual in its row, so flag the largest, mask it and repeat.
        while len(rows):
            # Rounding makes ties independent of the batch.
            residuals = np.abs(self.gaussian.compute_residuals(transformed[rows])).round(9) * is_scored[rows]
            is_unexplained = residuals * conditional_stds > MIN_UNEXPLAINED_FRACTION * scores[rows]
            is_anomalous = is_unexplained & self._apply_thresholds(residuals, scores[rows])
            has_anomaly = is_anomalous.any(axis=1)
            rows, max_residual_indices = (
                rows[has_anomaly],
                np.where(is_anomalous, residuals, 0).argmax(axis=1)[has_anomaly],
            )
            is_outlier = scores[rows, max_residual_indices] > self.outlier_thresholds[max_residual_indices]
            outliers[rows, column_indices[max_residual_indices]] = is_outlier
            conflicts[rows, column_indices[max_residual_indices]] = ~is_outlier
            transformed[rows, max_residual_indices] = np.nan
        return outliers, conflicts

    def _apply_thresholds(self, residuals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return a mask of the cells that exceed the outlier thresholds or the conflict thresholds."""
        is_outlier = (scores > self.outlier_thresholds) & (residuals > OUTLIER_THRESHOLDS.high_sensitivity)
        # A valid value in a heavy tail has a large residual too, but not one much larger than its score.
        tail_thresholds = np.minimum(CONFLICT_SCORE_FACTOR * scores, self.outlier_thresholds)
        return is_outlier | (residuals > np.maximum(self.conflict_thresholds, tail_thresholds))


def _apply_log_transform(values: np.ndarray, origin: float, offset: float) -> np.ndarray:
    """Apply a shifted logarithm above `origin`, continued linearly below it. An infinite `offset` is the identity."""
    if np.isinf(offset):
        return values
    shifted = (values - origin) / offset
    return np.where(shifted > 0, np.log1p(shifted.clip(0)), shifted)


def _apply_scalers(
    values: np.ndarray, scalers: dict[int, RobustScaler]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the transformed values, the scores and the mask of scored cells, with one column per scaler."""
    shape = (len(values), len(scalers))
    transformed, scores, is_scored = np.empty(shape), np.empty(shape), np.empty(shape, bool)
    for k, (j, scaler) in enumerate(scalers.items()):
        transformed[:, k], is_scored[:, k] = scaler.transform(values[:, j]), scaler.is_scored(values[:, j])
        scores[:, k] = scaler.compute_scores(values[:, j])
    return transformed, scores, is_scored


def _compute_threshold(statistics: np.ndarray, error_count: float, thresholds: Thresholds) -> float:
    """Return the threshold for one column's scores or residuals, `statistics`."""
    statistics = np.sort(statistics[statistics > 0])
    # A tail without gaps is part of the column's distribution, so the threshold is raised above it.
    tail_start = TAIL_START_FRACTION * thresholds.low_sensitivity
    tail_end = find_value_before_gap(statistics, tail_start, TAIL_GAP_RATIO)
    max_threshold = max(thresholds.low_sensitivity, TAIL_GAP_RATIO * tail_end)
    exceedance_count = (statistics > thresholds.high_sensitivity).sum()
    if not len(statistics) or exceedance_count >= MAX_EXCEEDANCES_PER_ERROR * error_count:
        return max_threshold
    return thresholds.high_sensitivity
