"""Ridge and L2-penalized logistic regression, with held-out predictions by low-rank updates."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from ballet.selection.sample import Subproblem

PRIOR_ROW_COUNT = 10
"""The default penalty in equivalent rows: the prior has the weight of this many rows with a zero effect."""
EXCLUSION_PENALTY = 1e12
"""A penalty large enough to fix a coefficient at zero."""
MIN_VARIANCE = 1e-5
"""The lower limit of the residual variance of a standardized response, which keeps the log-loss finite."""
MAX_NEWTON_STEPS = 30
NEWTON_TOLERANCE = 0.05
"""The squared Newton decrement below which the fit has converged: twice the remaining loss, in nats."""
# One Newton step approximates a refit while the change in log-odds is within both of these limits.
MAX_ONE_STEP_RMS_DELTA = 0.15
MAX_ONE_STEP_ABSOLUTE_DELTA = 2
CHUNK_ROW_COUNT = 4096
"""Rows per matrix product, which limits the size of temporary arrays."""


def compute_log_loss(response: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return each row's negative log-likelihood of the binary `response` under `log_odds`."""
    return np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))) - response * log_odds


class PenalizedFit:
    """The penalized regression of a subproblem's response on `design`, whose first column is the intercept.

    A nonzero entry of `signs` constrains that coefficient's sign; a violation fixes the coefficient at zero.
    `initial_coefficients` and `leading_gram` may come from a fit on the leading columns of `design`.
    """

    def __init__(
        self,
        subproblem: Subproblem,
        design: np.ndarray,
        penalties: np.ndarray,
        signs: np.ndarray,
        initial_coefficients: np.ndarray,
        leading_gram: np.ndarray | None = None,
    ) -> None:
        self.subproblem, self.design, self.signs = subproblem, design, signs
        self.penalties = penalties.copy()
        padding = np.zeros(len(design) - len(initial_coefficients))
        self.coefficients = np.concatenate([initial_coefficients, padding])
        self.weights = np.ones(design.shape[1])
        if not subproblem.is_binary:
            self.gram = _extend_gram(design, leading_gram)
        self._solve_coefficients()
        while (violations := (self.coefficients * signs < 0) & (self.penalties < EXCLUSION_PENALTY)).any():
            self.penalties[violations] = EXCLUSION_PENALTY
            self.coefficients[violations] = 0
            self._solve_coefficients()
        self.degrees_of_freedom = 1 - self.penalties * np.diag(self.inverse_hessian)
        self.dispersion = 1 if subproblem.is_binary else max(self.estimate_residual_variance(), MIN_VARIANCE)
        self.mean_weight = float(self.weights.mean()) if len(self.weights) else 1.0

    def estimate_residual_variance(self) -> float:
        """Return the residual sum of squares per residual degree of freedom."""
        return self.residuals @ self.residuals / max(self.design.shape[1] - self.degrees_of_freedom.sum(), 1)

    def _solve_coefficients(self) -> None:
        """Solve ridge regression directly, or logistic regression by Newton's method with step halving."""
        response = self.subproblem.response
        if not self.subproblem.is_binary:
            self.inverse_hessian = np.linalg.inv(self.gram + np.diag(self.penalties))
            self.coefficients = self.inverse_hessian @ (self.design @ response)
            self.linear_predictor = self.coefficients @ self.design
            self.residuals = response - self.linear_predictor
            return
        self.linear_predictor = self.coefficients @ self.design
        objective = self._compute_objective(self.coefficients, self.linear_predictor)
        for _ in range(MAX_NEWTON_STEPS):
            probabilities = expit(self.linear_predictor)
            self.residuals = response - probabilities
            self.weights = probabilities * (1 - probabilities) + 1e-9
            self.gram = _compute_weighted_gram(self.design, self.weights)
            self.inverse_hessian = np.linalg.inv(self.gram + np.diag(self.penalties))
            gradient = self.design @ self.residuals - self.penalties * self.coefficients
            step = self.inverse_hessian @ gradient
            delta = step @ self.design
            has_converged = step @ gradient < NEWTON_TOLERANCE
            while (
                new_objective := self._compute_objective(
                    self.coefficients + step, self.linear_predictor + delta
                )
            ) > objective + 1e-6:
                step, delta = step / 2, delta / 2
            self.coefficients, self.linear_predictor = self.coefficients + step, self.linear_predictor + delta
            objective = new_objective
            if has_converged:
                break
        self.residuals = response - expit(self.linear_predictor)

    def _compute_objective(self, coefficients: np.ndarray, log_odds: np.ndarray) -> float:
        loss = compute_log_loss(self.subproblem.response, log_odds).sum()
        return float(loss + self.penalties @ coefficients**2 / 2)

    @cached_property
    def screening_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their variances, in single precision.

        Each variance averages the model's variance with the squared residual, so that one outlier cannot
        make a term significant.
        """
        variances = (self.residuals**2 + self.weights * self.dispersion) / 2
        return self.residuals.astype(np.float32), variances.astype(np.float32)

    @cached_property
    def leverage(self) -> np.ndarray:
        """The diagonal of the hat matrix, before multiplication by `weights`."""
        # A sum of squares has no cancellation error, so single precision is sufficient.
        whitening = np.linalg.inv(np.linalg.cholesky(self.gram + np.diag(self.penalties))).astype(np.float32)
        whitened_chunks = (whitening @ chunk.astype(np.float32) for chunk in _split_chunks(self.design))
        return np.concatenate([np.einsum("ij,ij->j", chunk, chunk) for chunk in whitened_chunks]).astype(
            float
        )

    @cached_property
    def held_out_predictions(self) -> np.ndarray:
        """Each row's linear predictor from the fit that excludes the row, or its fold."""
        if self.subproblem.splits is None:
            return self.predict_leave_one_out(0, self.leverage)
        return self._predict_by_fold(np.zeros(0, dtype=int))

    def predict_leave_one_out(self, delta: np.ndarray | float, leverage: np.ndarray) -> np.ndarray:
        """Return leave-one-out predictions for an updated fit with `leverage` and `linear_predictor + delta`.

        The result is exact for ridge regression, and a one-step approximation for logistic regression.
        """
        residuals = self.residuals - self.weights * delta
        correction = residuals * leverage / np.maximum(1 - self.weights * leverage, 1e-3)
        return self.linear_predictor + delta - correction

    def is_one_step_accurate(self, delta: np.ndarray) -> bool:
        """Return whether one Newton step approximates a refit that changes the linear predictor by `delta`."""
        if not self.subproblem.is_binary:
            return True
        return bool(
            self.weights @ delta**2 < MAX_ONE_STEP_RMS_DELTA**2 * self.weights.sum()
            and np.abs(delta).max() < MAX_ONE_STEP_ABSOLUTE_DELTA
        )

    def predict_held_out_without(self, dropped_indices: np.ndarray) -> np.ndarray:
        """Return `held_out_predictions` of the fit without the design columns at `dropped_indices`."""
        inverse_rows = self.inverse_hessian[dropped_indices]
        schur_complement = np.linalg.inv(inverse_rows[:, dropped_indices])
        influence = inverse_rows @ self.design
        delta = -(schur_complement @ self.coefficients[dropped_indices]) @ influence
        if not self.is_one_step_accurate(delta):
            retained_indices = np.setdiff1d(np.arange(len(self.design)), dropped_indices)
            return PenalizedFit(
                self.subproblem,
                self.design[retained_indices],
                self.penalties[retained_indices],
                self.signs[retained_indices],
                self.coefficients[retained_indices],
            ).held_out_predictions
        if self.subproblem.splits is not None:
            return self._predict_by_fold(dropped_indices)
        leverage = self.leverage - np.einsum("ij,ij->j", schur_complement @ influence, influence)
        return self.predict_leave_one_out(delta, leverage)

    @cached_property
    def _fold_fits(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each split: the test indices, and the inverse Hessian and coefficients of the training fit."""
        fold_fits = []
        for train_indices, test_indices in self.subproblem.splits or ():
            subproblem = replace(
                self.subproblem, response=self.subproblem.response[train_indices], splits=None
            )
            design = self.design.take(train_indices, axis=1)
            fit = PenalizedFit(subproblem, design, self.penalties, self.signs, self.coefficients)
            fold_fits.append((test_indices, fit.inverse_hessian, fit.coefficients))
        return fold_fits

    def predict_contribution_by_fold(self, start: int) -> np.ndarray:
        """Return the part of the out-of-fold predictions that comes from the design columns from `start` on."""
        contribution = np.zeros(len(self.linear_predictor))
        for test_indices, _, coefficients in self._fold_fits:
            contribution[test_indices] = coefficients[start:] @ self.design[start:, test_indices]
        return contribution

    def _predict_by_fold(self, dropped_indices: np.ndarray) -> np.ndarray:
        """Return out-of-fold predictions, with the coefficients at `dropped_indices` constrained to zero."""
        # A row that is in no test set gets the null model's prediction, which is equal in all compared fits.
        mean = self.subproblem.response.mean()
        null_prediction = np.log(mean / (1 - mean)) if self.subproblem.is_binary else mean
        predictions = np.full(len(self.linear_predictor), null_prediction)
        for test_indices, inverse_hessian, coefficients in self._fold_fits:
            dropped_block = inverse_hessian[np.ix_(dropped_indices, dropped_indices)]
            multipliers = np.linalg.solve(dropped_block, coefficients[dropped_indices])
            constrained_coefficients = coefficients - inverse_hessian[:, dropped_indices] @ multipliers
            predictions[test_indices] = (constrained_coefficients @ self.design)[test_indices]
        return predictions


def _split_chunks(array: np.ndarray) -> list[np.ndarray]:
    """Split the last axis of `array` into views of `CHUNK_ROW_COUNT` rows."""
    starts = range(0, array.shape[-1], CHUNK_ROW_COUNT)
    return [array[..., start : start + CHUNK_ROW_COUNT] for start in starts]


def _compute_weighted_gram(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    gram = np.zeros((len(design), len(design)))
    for chunk, root_weights in zip(_split_chunks(design), _split_chunks(np.sqrt(weights)), strict=True):
        scaled_chunk = chunk * root_weights
        gram += scaled_chunk @ scaled_chunk.T
    return gram


def _extend_gram(design: np.ndarray, leading_gram: np.ndarray | None) -> np.ndarray:
    """Return the Gram matrix of `design`, reusing `leading_gram`, that of its leading columns."""
    if leading_gram is None:
        return design @ design.T
    new_block = design[len(leading_gram) :] @ design.T
    return np.block([[leading_gram, new_block[:, : len(leading_gram)].T], [new_block]])
