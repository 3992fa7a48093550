"""Kernel ridge regression on a sample of centers, with a distance that is learned from the target.

The distance comes from the average outer product of the fitted function's gradients, as in recursive feature
machines (Radhakrishnan et al., Science, 2024). The kernel is Matérn's, with a smoothness of 3/2.
"""

from collections.abc import Iterator

import numpy as np
lazy from scipy import linalg

from ballet.eng.models.additive import TINY

# Set by judgment, and checked on the tuning tables of benchmarks/search.
METRIC_UPDATE_COUNT = 2
METRIC_CENTER_COUNT = 150
METRIC_EXPONENT = 0.25
"""It was better than the paper's 0.5 on the tuning tables."""
METRIC_DIAGONAL_FRACTION = 0.3
PENALTIES = np.geomspace(1e-5, 100, 29)
# These bound the time and the memory.
MAX_METRIC_ROW_COUNT = 5000
BATCH_ROW_COUNT = 256
# Keeps the centers' kernel matrix positive definite if rows repeat.
JITTER = 1e-4


class KernelModel:
    """Least squares on the kernel values of `center_count` training rows. `weights` must have a mean of 1."""

    def __init__(
        self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, center_count: int
    ) -> None:
        order = np.random.default_rng(0).permutation(len(inputs))
        self.means = inputs.mean(axis=0)
        inputs, targets, weights = inputs[order] - self.means, targets[order], weights[order]
        sample = slice(MAX_METRIC_ROW_COUNT)
        self.projection = np.eye(inputs.shape[1])
        penalty = 1.0
        for _ in range(METRIC_UPDATE_COUNT if inputs.shape[1] > 1 else 0):
            points = self._choose_centers(inputs[sample], METRIC_CENTER_COUNT)
            penalty = self._fit_coefficients(points, targets[sample], weights[sample])
            self._update_projection(points)
        points = self._choose_centers(inputs, center_count)
        self._fit_coefficients(points, targets, weights, penalty if inputs.shape[1] > 1 else None)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(inputs), len(self.intercept)))
        for rows, kernel, _ in self._iterate_kernels((inputs - self.means) @ self.projection):
            predictions[rows] = kernel @ self.coefficients + self.intercept
        return predictions

    def _choose_centers(self, inputs: np.ndarray, center_count: int) -> np.ndarray:
        """Scale the projection to a mean squared distance of 1, and return the projected `inputs`."""
        points = inputs @ self.projection
        scale = np.sqrt(2 * (points**2).sum(axis=1).mean()) or 1.0
        self.projection, points = self.projection / scale, points / scale
        self.centers = points[:center_count].copy()
        return points

    def _iterate_kernels(self, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield each batch's rows, their kernel values, and the factor of the offsets in the kernel's gradient."""
        center_norms = (self.centers**2).sum(axis=1)
        for start in range(0, len(points), BATCH_ROW_COUNT):
            batch = points[rows := slice(start, start + BATCH_ROW_COUNT)]
            distances = (-2 * batch) @ self.centers.T
            distances += center_norms
            distances += (batch**2).sum(axis=1)[:, None]
            np.sqrt(np.abs(distances, out=distances), out=distances)
            decays = np.exp(-distances)
            distances += 1
            yield rows, np.multiply(distances, decays, out=distances), decays

    def _fit_coefficients(
        self, points: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float | None = None
    ) -> float:
        """Fit with `penalty`, by default the one that maximizes the marginal likelihood, and return it."""
        total_weight = weights.sum() + TINY
        target_means = weights @ targets / total_weight
        centered, roots = targets - target_means, np.sqrt(weights)[:, None]
        center_kernel = np.vstack([kernel for _, kernel, _ in self._iterate_kernels(self.centers)])
        center_kernel[np.diag_indices(len(self.centers))] += JITTER
        gram, sums = np.zeros_like(center_kernel), np.zeros(len(self.centers))
        moments = np.zeros((len(self.centers), targets.shape[1]))
        for rows, kernel, _ in self._iterate_kernels(points):
            sums += weights[rows] @ kernel
            kernel *= roots[rows]
            gram += kernel.T @ kernel
            moments += kernel.T @ (roots[rows] * centered[rows])
        gram -= np.outer(sums, sums / total_weight)
        if penalty is None:
            eigenvalues, eigenvectors = linalg.eigh(gram, center_kernel)
            denominators = np.maximum(eigenvalues, 0) + PENALTIES[:, None]
            explained = (((eigenvectors.T @ moments) ** 2).sum(axis=1) / denominators).sum(axis=1)
            errors = np.maximum(weights @ (centered**2).sum(axis=1) - explained, TINY)
            complexities = np.log(denominators / PENALTIES[:, None]).sum(axis=1)
            penalty = float(PENALTIES[np.argmin(len(points) * np.log(errors) + complexities)])
        self.coefficients = np.linalg.solve(gram + penalty * center_kernel, moments)
        self.intercept = target_means - sums @ self.coefficients / total_weight
        return penalty

    def _update_projection(self, points: np.ndarray) -> None:
        products = np.zeros((points.shape[1], points.shape[1]))
        for rows, _, decays in self._iterate_kernels(points):
            for coefficients in self.coefficients.T:
                gradients = decays @ (self.centers * coefficients[:, None])
                gradients -= points[rows] * (decays @ coefficients)[:, None]
                products += gradients.T @ gradients
        metric = self.projection @ products @ self.projection.T
        metric += METRIC_DIAGONAL_FRACTION * (np.diag(np.diag(metric)) - metric)
        eigenvalues, eigenvectors = np.linalg.eigh(metric)
        if eigenvalues[-1] > 0:
            self.projection = eigenvectors * (np.maximum(eigenvalues, 0) / eigenvalues[-1]) ** METRIC_EXPONENT
