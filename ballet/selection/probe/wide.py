"""Reduces a feature that is too wide for basis expansion to its out-of-fold ridge prediction of the residuals."""

from hashlib import blake2b
from typing import Any

import numpy as np
lazy from scipy import sparse

from ballet.selection.probe.regression import PRIOR_ROW_COUNT

MAX_SPARSE_DENSITY = 0.25
"""A dense array with at most this fraction of nonzero cells is converted to a sparse matrix."""
CONVERSION_CHUNK_ROW_COUNT = 2_000
"""Rows converted to sparse format at a time, which limits the size of temporary arrays."""
MAX_CONJUGATE_GRADIENT_STEPS = 20
CONJUGATE_GRADIENT_TOLERANCE = 1e-6
"""The preconditioned squared residual norm at convergence, relative to its initial value."""


def scale_wide_matrix(matrix: Any) -> Any:
    """Return the non-constant columns of `matrix` on a common scale, sparse unless its density is high."""
    if isinstance(matrix, np.ndarray):
        if np.count_nonzero(matrix) > matrix.size * MAX_SPARSE_DENSITY:
            minima, maxima = matrix.min(axis=0), matrix.max(axis=0)
            dense = np.asarray(matrix[:, maxima > minima], dtype=float)
            dense -= dense.mean(axis=0)
            dense /= (maxima - minima)[maxima > minima]
            dense /= np.sqrt(np.einsum("ij,ij->j", dense, dense) / len(dense) * dense.shape[1])
            return dense
        starts = range(0, len(matrix), CONVERSION_CHUNK_ROW_COUNT)
        matrix = sparse.vstack(
            [sparse.csr_array(matrix[start : start + CONVERSION_CHUNK_ROW_COUNT]) for start in starts]
        )
    columns = sparse.csc_array(matrix, dtype=float, copy=True)
    columns.eliminate_zeros()
    minima, maxima = columns.min(axis=0).toarray(), columns.max(axis=0).toarray()
    varying_indices = np.flatnonzero((maxima > minima) & (np.diff(columns.indptr) > 1))
    columns = columns[:, varying_indices]
    columns.data /= np.repeat(np.maximum(maxima, -minima)[varying_indices], np.diff(columns.indptr))
    return columns.tocsr()


def compute_wide_fingerprint(matrix: Any) -> bytes:
    """Hash a random projection of `matrix`. The order and signs of its columns do not affect the result."""
    projection = np.abs(np.random.default_rng(0).standard_normal(matrix.shape[0]) @ matrix)
    return blake2b(np.sort(projection).round(5).tobytes()).digest()


def predict_out_of_fold(
    matrix: Any, residuals: np.ndarray, weights: np.ndarray, fold_ids: np.ndarray
) -> np.ndarray:
    """Return standardized out-of-fold ridge predictions of `residuals` from `matrix`.

    Preconditioned conjugate gradients solve all folds together. Rows with a negative fold id are never
    used for training.
    """
    unique_fold_ids = np.unique(fold_ids)
    train_masks = (fold_ids[:, None] != unique_fold_ids) & (fold_ids[:, None] >= 0)
    train_weights = weights[:, None] * train_masks
    penalty = PRIOR_ROW_COUNT * weights.mean()
    preconditioner = (matrix * matrix).T @ train_weights + penalty
    gradient = matrix.T @ (residuals[:, None] * train_masks)
    coefficients = np.zeros_like(gradient)
    direction = gradient / preconditioner
    squared_norm = initial_squared_norm = (gradient * direction).sum(axis=0)
    for _ in range(MAX_CONJUGATE_GRADIENT_STEPS):
        if (squared_norm <= CONJUGATE_GRADIENT_TOLERANCE * initial_squared_norm).all():
            break
        hessian_product = matrix.T @ (train_weights * (matrix @ direction)) + penalty * direction
        step_size = squared_norm / np.maximum((direction * hessian_product).sum(axis=0), 1e-300)
        coefficients += step_size * direction
        gradient -= step_size * hessian_product
        previous_squared_norm, squared_norm = squared_norm, (gradient**2 / preconditioner).sum(axis=0)
        conjugation = squared_norm / np.maximum(previous_squared_norm, 1e-300)
        direction = gradient / preconditioner + conjugation * direction
    fold_indices = np.searchsorted(unique_fold_ids, fold_ids)
    predictions = (matrix @ coefficients)[np.arange(len(fold_ids)), fold_indices]
    predictions -= (np.bincount(fold_indices, predictions) / np.bincount(fold_indices))[fold_indices]
    return predictions / max(predictions.std(), 1e-9)
