"""A test against spurious regression, whose null hypothesis is that errors are white noise plus a random walk."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtr
lazy from scipy.fft import dct  # Slow to import, and needed only for a split by time.

from ballet.selection.probe.regression import PenalizedFit

# The grid over which the ratio of the random walk's step variance to the white noise variance is profiled.
VARIANCE_RATIO_COUNT = 40
MAX_VARIANCE_RATIO = 100


def compute_random_walk_p_value(
    fits: Sequence[PenalizedFit],
    prediction_deltas: Sequence[np.ndarray],
    trend_column: np.ndarray,
    time_indices: np.ndarray,
) -> float:
    """Return the p-value of a likelihood ratio test of a candidate against the residuals of `fits`.

    `prediction_deltas` must be changes in held-out predictions, because an in-sample smooth would fit any
    random walk. They oscillate around a steady trend, so a linear and a quadratic function of the quantiles
    of `trend_column` are tested too. Rows with equal `time_indices` are averaged into one observation.
    """
    statistics = np.zeros(3)
    for fit, delta in zip(fits, prediction_deltas, strict=True):
        rows = fit.subproblem.rows
        _, time_ids, counts = np.unique(time_indices[rows], return_inverse=True, return_counts=True)
        centered = ndtr(trend_column[rows]) - 0.5
        series = (fit.residuals, fit.weights * delta, centered, centered**2)
        means = np.array([np.bincount(time_ids, values) for values in series]) / counts
        statistics += _compute_likelihood_ratios(means[0], means[1:])
    return float(chdtrc(len(fits), statistics.max()))


def _compute_likelihood_ratios(residuals: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the reduction in the deviance of `residuals` from each of `regressors` separately."""
    # The discrete cosine transform decorrelates the errors; lower frequencies have more variance.
    length = len(residuals)
    residuals, regressors = dct(residuals)[1:], dct(regressors)[:, 1:].T
    walk_spectrum = (2 * np.sin(np.pi * np.arange(1, length) / (2 * length))) ** -2
    variance_ratios = np.append(0, np.geomspace(length**-2, MAX_VARIANCE_RATIO, VARIANCE_RATIO_COUNT))
    weights = 1 / (1 + variance_ratios[:, None] * walk_spectrum)
    explained_squares = ((weights * residuals) @ regressors) ** 2 / (weights @ regressors**2 + 1e-12)
    residual_squares = weights @ residuals**2 - np.vstack([np.zeros(len(weights)), explained_squares.T])
    log_squares = np.log(np.maximum(residual_squares, 1e-12))
    deviances = ((length - 1) * log_squares - np.log(weights).sum(axis=1)).min(axis=1)
    return deviances[0] - deviances[1:]
