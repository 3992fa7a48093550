"""Ridge and logistic regression on a sparse matrix, with a penalty that is chosen on held-out rows."""

from typing import Any

import numpy as np
lazy from sklearn.linear_model import LogisticRegression, Ridge

# For rows of unit norm. The search goes from the largest down, and stops when the held-out loss increases.
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
HELD_OUT_PERIOD = 5
MIN_PROBABILITY = 1e-4


def fit_sparse_regression(
    matrix: Any, targets: np.ndarray, weights: np.ndarray, is_logistic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the intercepts, with one column per column of `targets`."""
    is_held_out = np.random.default_rng(0).permutation(len(targets)) % HELD_OUT_PERIOD == 1
    training_data = matrix[~is_held_out], targets[~is_held_out], weights[~is_held_out]
    best_loss, best_penalty = np.inf, PENALTIES[0]
    for penalty in PENALTIES:
        coefficients, intercepts = _fit_with_penalty(*training_data, is_logistic, penalty)
        margins, expected = matrix[is_held_out] @ coefficients + intercepts, targets[is_held_out]
        losses = np.logaddexp(0, margins) - expected * margins if is_logistic else (expected - margins) ** 2
        if (loss := weights[is_held_out] @ losses.sum(axis=1)) >= best_loss:
            break
        best_loss, best_penalty = loss, penalty
    return _fit_with_penalty(matrix, targets, weights, is_logistic, best_penalty)


def _fit_with_penalty(
    matrix: Any, targets: np.ndarray, weights: np.ndarray, is_logistic: bool, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    coefficients, intercepts = np.zeros((matrix.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
    for index, target in enumerate(targets.T):
        if np.ptp(target) == 0 or not matrix.nnz or not weights.any():
            mean = np.clip(target.mean(), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            intercepts[index] = np.log(mean / (1 - mean)) if is_logistic else target.mean()
            continue
        model = (
            LogisticRegression(alpha=penalty, solver="newton-cg")
            if is_logistic
            else Ridge(alpha=penalty, solver="sparse_cg")
        ).fit(matrix, target, sample_weight=weights)
        coefficients[:, index], intercepts[index] = model.coef_.ravel(), np.ravel(model.intercept_)[0]
    return coefficients, intercepts
