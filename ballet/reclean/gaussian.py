"""A multivariate normal distribution, fitted to incomplete rows by expectation maximization (EM)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import compute_mean_and_scale

# Bounds the size of the temporary arrays to 16 MB each.
MAX_BLOCK_ELEMENTS = 2_000_000
CONVERGENCE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    scale: np.ndarray
    precision: np.ndarray
    """The inverse covariance matrix of the standardized columns."""

    @classmethod
    def fit(cls, values: np.ndarray, max_iterations: int) -> Gaussian:
        row_count, column_count = values.shape
        identity = np.eye(column_count)
        model = cls(*compute_mean_and_scale(values), identity)
        # Shrinkage toward the identity keeps the covariance invertible when there are few rows per column.
        shrinkage = min(0.5, 1e-4 + (column_count / max(row_count, 1)) ** 2)
        for _ in range(max_iterations if values.size else 0):
            imputed, scatter = model._standardize_values(values), np.zeros_like(identity)
            for rows, missing_columns, covariance in model._iterate_blocks(values):
                means = model._compute_conditional_means(imputed[rows], missing_columns, covariance)
                imputed[rows[:, None], missing_columns] = means
                np.add.at(scatter, (missing_columns[:, :, None], missing_columns[:, None, :]), covariance)
            mean_shift = imputed.mean(axis=0)
            imputed -= mean_shift
            covariance = (1 - shrinkage) * (imputed.T @ imputed + scatter) / row_count + shrinkage * identity
            previous_precision = model.precision
            model = cls(model.mean + mean_shift * model.scale, model.scale, np.linalg.inv(covariance))
            if np.allclose(
                previous_precision, model.precision, rtol=CONVERGENCE_TOLERANCE, atol=CONVERGENCE_TOLERANCE
            ):
                break
        return model

    def impute_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with each NaN replaced by its conditional mean, given the rest of its row."""
        imputed = self._standardize_values(values)
        for rows, missing_columns, covariance in self._iterate_blocks(values):
            means = self._compute_conditional_means(imputed[rows], missing_columns, covariance)
            imputed[rows[:, None], missing_columns] = means
        return np.where(np.isnan(values), imputed * self.scale + self.mean, values)

    def impute_standardized(self, values: np.ndarray) -> np.ndarray:
        """Return the result of `impute_values` in standard deviations from the mean."""
        return (self.impute_values(values) - self.mean) / self.scale

    def compute_conditional_stds(self, values: np.ndarray) -> np.ndarray:
        """Return the conditional standard deviation of each NaN in `values`, and 0 for the other cells."""
        stds = np.zeros(values.shape)
        for rows, missing_columns, covariance in self._iterate_blocks(values):
            stds[rows[:, None], missing_columns] = np.sqrt(np.einsum("rkk->rk", covariance))
        return stds * self.scale

    def compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's standardized residual, given the other cells of its row, and 0 for NaN."""
        gradient = self._standardize_values(self.impute_values(values)) @ self.precision
        marginal_precision = np.tile(np.diag(self.precision), (len(values), 1))
        for rows, missing_columns, covariance in self._iterate_blocks(values):
            cross_precision = self.precision[missing_columns]
            marginal_precision[rows] -= ((covariance @ cross_precision) * cross_precision).sum(axis=1)
        return np.where(np.isnan(values), 0.0, gradient / np.sqrt(marginal_precision.clip(1e-12)))

    def _standardize_values(self, values: np.ndarray) -> np.ndarray:
        """Return z-scores, with 0 for NaN."""
        return np.nan_to_num((values - self.mean) / self.scale)

    def _compute_conditional_means(
        self, z_scores: np.ndarray, missing_columns: np.ndarray, covariance: np.ndarray
    ) -> np.ndarray:
        gradient = np.take_along_axis(z_scores @ self.precision, missing_columns, axis=1)
        return -np.einsum("rjk,rk->rj", covariance, gradient)

    def _iterate_blocks(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield blocks of rows that have the same number of missing values.

        A block is the row indices, each row's missing column indices, and their conditional covariance.
        """
        is_missing = np.isnan(values)
        missing_counts = is_missing.sum(axis=1)
        for missing_count in np.unique(missing_counts[missing_counts > 0]):
            rows = np.flatnonzero(missing_counts == missing_count)
            block_count = 1 + len(rows) * missing_count * values.shape[1] // MAX_BLOCK_ELEMENTS
            for block in np.array_split(rows, block_count):
                columns = np.nonzero(is_missing[block])[1].reshape(len(block), missing_count)
                yield block, columns, np.linalg.inv(self.precision[columns[:, :, None], columns[:, None, :]])
