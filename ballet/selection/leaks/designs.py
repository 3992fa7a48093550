"""Lower-tail tests of whether residuals are smaller, in the directions of a design, than sampling noise allows.

If a feature was fixed without the target, the sum of squares that a design explains in the target's residuals
is at least a weighted chi-square variable. Constants that were fitted on that design make it almost zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtr, ndtr

from ballet.selection.leaks.inputs import compute_ranks
from ballet.selection.sample import RowIndexer

RANK_TOLERANCE = 1e-10
"""The relative eigenvalue of a Gram matrix below which a direction is rounding error."""
MEDIAN_ERROR_FACTOR = 1.858
"""The standard error of a normal sample's median, in median absolute deviations over the root of its size."""
MAX_TIER_COUNT = 10
MIN_GROUPS_PER_TIER = 2
THRESHOLD_GRID = np.linspace(-5, 5, 200)
"""Integration points, in standard errors."""
MAX_MEDIAN_TIE_FRACTION = 0.1
"""A group in which more rows equal the median gives no evidence about it."""


def orthonormalize_columns(matrix: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the centered columns of `matrix`."""
    centered = matrix - matrix.mean(axis=0)
    centered = centered[:, np.ptp(centered, axis=0) > 0]
    centered /= np.abs(centered).max(axis=0, initial=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    is_retained = eigenvalues > RANK_TOLERANCE * eigenvalues.max(initial=0)
    return centered @ (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained]))


def _compute_lower_tail(statistic: float, mean: float, degrees_of_freedom: float) -> float:
    """Return Satterthwaite's approximation of P(Q <= `statistic`) for a quadratic form Q with `mean`."""
    if mean <= 0 or degrees_of_freedom < 1:
        return 1.0
    return float(chdtr(degrees_of_freedom, degrees_of_freedom * statistic / mean))


@dataclass
class LinearDesign:
    """The span of the orthonormal, centered `columns`, which cover all rows."""

    columns: np.ndarray

    @property
    def rows(self) -> RowIndexer:
        return slice(None)

    @property
    def rank(self) -> int:
        return int(self.columns.shape[1])

    def project_values(self, values: np.ndarray) -> np.ndarray:
        return self.columns @ (self.columns.T @ values)

    def compute_p_value(self, response: np.ndarray, basis: np.ndarray) -> float:
        """Test the residuals of the centered `response` on the orthonormal `basis`."""
        residuals = response - basis @ (basis.T @ response)
        overlaps = basis.T @ self.columns
        if self.rank - np.vdot(overlaps, overlaps) < 1:  # No degree of freedom is left to test.
            return 1.0
        scores = (self.columns - basis @ overlaps) * residuals[:, None]
        statistic, mean = float((scores.sum(axis=0) ** 2).sum()), float(np.vdot(scores, scores))
        if statistic >= mean:
            return 1.0
        return _compute_lower_tail(statistic, mean, mean**2 / ((scores.T @ scores) ** 2).sum())


@dataclass
class GroupDesign:
    """The indicators of groups. `rows` is sorted by group, and `counts` has the size of each group."""

    rows: np.ndarray
    counts: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.counts) - 1

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, self._starts).T / self.counts).T

    def project_values(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(self.compute_means(values), self.counts)

    def compute_p_value(self, response: np.ndarray, basis: np.ndarray) -> float:
        """Test the residuals of the centered `response` on the orthonormal `basis`."""
        residuals = response - basis @ (basis.T @ response)
        leverages = self.counts * ((self.compute_means(basis) ** 2).sum(axis=1) + 1 / len(response))
        variances, free_fractions = self.compute_means(residuals**2), np.maximum(1 - leverages, 0)
        statistic, mean = self.counts @ self.compute_means(residuals) ** 2, variances @ free_fractions
        if statistic >= mean:
            return 1.0
        return _compute_lower_tail(statistic, mean, mean**2 / (variances**2 @ free_fractions))

    def compute_lookup_p_value(
        self, response: np.ndarray, column: np.ndarray, *, uses_medians: bool
    ) -> float:
        """Test whether `column` has the values or the order of the groups' means, or medians, of `response`."""
        group_values = column[self._starts]
        if (np.repeat(group_values, self.counts) != column).any():
            return 1.0
        centers = self._compute_medians(response) if uses_medians else self.compute_means(response)
        deviations = np.abs(response - np.repeat(centers, self.counts))
        if uses_medians:
            variances = (MEDIAN_ERROR_FACTOR * self._compute_medians(deviations)) ** 2 / self.counts
            # The median of a discrete response is often the same in every sample.
            variances *= (
                self.compute_means((deviations == 0) * 1.0) < MAX_MEDIAN_TIE_FRACTION + 1 / self.counts
            )
        else:
            variances = self.compute_means(deviations**2) / self.counts
        is_noisy = variances > RANK_TOLERANCE * variances.max()
        statistic = ((group_values - centers)[is_noisy] ** 2 / variances[is_noisy]).sum()
        return min(
            _compute_lower_tail(statistic, is_noisy.sum(), is_noisy.sum()),
            _compute_order_p_value(group_values, centers, variances * is_noisy),
        )

    def compute_tier_p_value(self, response: np.ndarray, column: np.ndarray) -> float:
        """Return the probability that sampling noise lets thresholds on the groups' means give `column`'s tiers."""
        group_values = column[self._starts]
        tiers = np.unique(group_values)
        max_tier_count = min(MAX_TIER_COUNT, len(self.counts) / MIN_GROUPS_PER_TIER)
        if len(tiers) > max_tier_count or (np.repeat(group_values, self.counts) != column).any():
            return 1.0
        means = self.compute_means(response)
        tolerance = np.sqrt(RANK_TOLERANCE) * np.ptp(response)
        errors = np.sqrt(self.compute_means((response - np.repeat(means, self.counts)) ** 2) / self.counts)
        errors += tolerance
        if means[group_values == tiers[0]].mean() > means[group_values == tiers[-1]].mean():
            means = -means
        p_value = 1.0
        for tier in tiers[:-1]:
            is_lower = group_values <= tier
            margin = means[~is_lower].min() - means[is_lower].max()
            if margin < -tolerance:
                return 1.0
            if margin > tolerance:
                # Integrate P(every upper mean > t) over the distribution of t, the largest lower mean.
                thresholds = means[is_lower].max() + errors[is_lower].max() * THRESHOLD_GRID[:, None]
                cumulative = ndtr((thresholds - means) / errors)
                densities = np.diff(cumulative[:, is_lower].prod(axis=1))
                p_value *= densities @ (1 - cumulative[:-1, ~is_lower]).prod(axis=1)
        return float(p_value)

    def _compute_medians(self, values: np.ndarray) -> np.ndarray:
        sorted_values = values[np.lexsort((values, np.repeat(self._starts, self.counts)))]
        lower_indices, upper_indices = self._starts + (self.counts - 1) // 2, self._starts + self.counts // 2
        return (sorted_values[lower_indices] + sorted_values[upper_indices]) / 2


def _compute_order_p_value(values: np.ndarray, centers: np.ndarray, variances: np.ndarray) -> float:
    """Return the probability that noise with `variances` leaves the groups' `centers` in the order of `values`.

    This detects any monotone function of the centers, such as ranks or tiers. One inversion is allowed, for
    the default value of a lookup.
    """
    if centers @ (compute_ranks(values) - 0.5) < 0:
        values = -values
    order = np.lexsort((centers, values))
    # Each group is compared with the lowest group that has the next of `values`.
    next_indices = np.searchsorted(values[order], values[order], side="right")
    lower, upper = order[next_indices < len(order)], order[next_indices[next_indices < len(order)]]
    differences, errors = centers[upper] - centers[lower], np.sqrt(variances[lower] + variances[upper])
    tolerance = np.sqrt(RANK_TOLERANCE) * np.ptp(centers)
    inversion_count = np.count_nonzero(differences < -tolerance)
    if inversion_count > 1:
        return 1.0
    is_informative = (np.abs(differences) > tolerance) & (errors > 0)
    probabilities = ndtr(np.abs(differences[is_informative]) / errors[is_informative])
    return float(probabilities.prod() * (1 + inversion_count * (1 / probabilities - 1).sum()))


type Design = LinearDesign | GroupDesign
