"""Test statistic and effect size for the association between two sets of rows."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

# Convention: the family-wise error rate of each kind of finding in an exploration's summary.
SUMMARY_ALPHA = 0.001


def compute_log_likelihood_ratio(
    joint_count: ArrayLike, first_count: ArrayLike, second_count: ArrayLike, total_count: ArrayLike
) -> np.ndarray:
    """Return the signed log-likelihood ratio (half the G statistic) of 2x2 contingency tables, in nats.

    The two sets hold `first_count` and `second_count` of `total_count` rows, and `joint_count` rows are in
    both. The sign is negative where `joint_count` is below its expectation under independence. The p-value
    of a magnitude `s` is at most about `exp(-s)`, also for small counts.
    """
    joint, first, second, total = (
        np.asarray(count, dtype=float) for count in (joint_count, first_count, second_count, total_count)
    )
    cells = sum(map(_compute_x_log_x, (joint, first - joint, second - joint, total - first - second + joint)))
    margins = sum(map(_compute_x_log_x, (first, total - first, second, total - second)))
    return np.sign(joint * total - first * second) * np.maximum(cells - margins + _compute_x_log_x(total), 0)


def _compute_x_log_x(count: np.ndarray) -> np.ndarray:
    return count * np.log(np.maximum(count, 1))


def compute_effect_size(log_ratio: np.ndarray, row_count: ArrayLike, critical_value: float) -> np.ndarray:
    """Convert the excess of `log_ratio` over `critical_value` to an approximate phi coefficient in [0, 1]."""
    return np.sqrt(2 * np.maximum(log_ratio - critical_value, 0) / np.maximum(row_count, 1)).clip(max=1)


def compute_independence_z_score(first_codes: np.ndarray, second_codes: np.ndarray) -> float:
    """Test the independence of two arrays of non-negative codes, and return a standard normal statistic.

    Pearson's statistic is inflated by rare codes and the G statistic by sparse tables, so the smaller is
    used. The Wilson-Hilferty transformation converts it to a z-score.
    """
    shape = first_codes.max() + 1, second_codes.max() + 1
    counts = np.bincount(first_codes * shape[1] + second_codes, minlength=shape[0] * shape[1]).reshape(shape)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if not (degrees_of_freedom := (counts.shape[0] - 1) * (counts.shape[1] - 1)):
        return 0.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first_codes)
    g_statistic = 2 * (counts * np.log(counts.clip(min=1) / expected)).sum()
    statistic = min(g_statistic, ((counts - expected) ** 2 / expected).sum())
    variance = 2 / (9 * degrees_of_freedom)
    return float((np.cbrt(statistic / degrees_of_freedom) - 1 + variance) / np.sqrt(variance))


def compute_critical_z_score(test_count: int) -> float:
    """Return the one-sided critical value for `SUMMARY_ALPHA`, Bonferroni-corrected for `test_count`."""
    return -NormalDist().inv_cdf(SUMMARY_ALPHA / max(test_count, 1))


def compute_entropy_terms(counts: np.ndarray, total_count: ArrayLike) -> np.ndarray:
    """Return `-p * log(p)` for each `p = counts / total_count`."""
    fractions = counts / np.maximum(total_count, 1)
    return -fractions * np.log(fractions, out=np.zeros(fractions.shape), where=fractions > 0)
