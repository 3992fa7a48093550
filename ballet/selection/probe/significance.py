"""Score tests of a candidate's terms, and their correction for multiple comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ballet.selection.probe.regression import PenalizedFit, compute_log_loss

ALPHA_FRACTIONS = {"linear": 0.55, "smooth": 0.2, "step": 0.05, "tensor": 0.05, "interaction": 0.15}
"""The weighted Bonferroni allocation of alpha to each kind of term. The fractions sum to 1."""
POOLED_ALPHA_FRACTION = 0.4
"""With several subproblems, the fraction of alpha for the pooled test of their linear terms."""

# The backtracking line search of the likelihood ratio. It stops once the log-loss reduction reaches
# SUFFICIENT_REDUCTION_FRACTION of the quadratic approximation's.
MAX_LINE_SEARCH_STEPS = 8
BACKTRACKING_FACTOR = 0.6
SUFFICIENT_REDUCTION_FRACTION = 0.9


@dataclass(frozen=True)
class ScoreTest:
    """A statistic whose null distribution is the sum of squared standard normal variables times `weights`."""

    statistic: float
    weights: np.ndarray
    alpha_fraction: float

    @property
    def p_value(self) -> float:
        """The tail probability of the chi-squared approximation that matches the first three moments."""
        weight_sum, square_sum, cube_sum = (float((self.weights**power).sum()) for power in (1, 2, 3))
        if weight_sum < 1e-6:
            return 1.0
        degrees_of_freedom = square_sum**3 / cube_sum**2
        scaled_statistic = (self.statistic - weight_sum) * square_sum / cube_sum + degrees_of_freedom
        return float(chdtrc(degrees_of_freedom, max(scaled_statistic, 0)))


def pool_score_tests(tests: Sequence[ScoreTest]) -> ScoreTest:
    """Return the test of the sum of the independent statistics of `tests`."""
    return ScoreTest(
        sum(test.statistic for test in tests), np.concatenate([test.weights for test in tests]), 1
    )


def combine_p_values(tests_by_subproblem: Sequence[Sequence[ScoreTest]]) -> float:
    """Return the weighted Bonferroni p-value of all tests in `tests_by_subproblem`.

    Each subproblem's first test must be that of the linear term. Those tests are also pooled into one.
    """
    subproblem_count = len(tests_by_subproblem)
    p_values = [
        test.p_value / test.alpha_fraction * subproblem_count
        for tests in tests_by_subproblem
        for test in tests
    ]
    if subproblem_count > 1:
        pooled_test = pool_score_tests([tests[0] for tests in tests_by_subproblem])
        p_values = [pooled_test.p_value / POOLED_ALPHA_FRACTION, min(p_values) / (1 - POOLED_ALPHA_FRACTION)]
    return min(1.0, *p_values)


def compute_robust_correction(fit: PenalizedFit, direction: np.ndarray) -> float:
    """Return the factor, at most 1, that corrects a score statistic for outliers and rare classes.

    `direction` is the change in the linear predictor of `fit` that the statistic tests.
    """
    curvature = fit.weights @ direction**2
    if curvature < 1e-12:
        return 1.0
    if not fit.subproblem.is_binary:
        # Average the sandwich and the model-based estimates of the score's variance.
        sandwich_variance = (fit.residuals * direction) @ (fit.residuals * direction)
        variance_ratio = sandwich_variance / (curvature * fit.dispersion)
        return float(min(1, 2 / (1 + variance_ratio)))
    # Scale to the likelihood ratio along `direction`, which stays calibrated when a class is rare.
    score = fit.residuals @ direction
    predicted_reduction, step_size = score**2 / curvature / 2, score / curvature
    response = fit.subproblem.response
    initial_loss = compute_log_loss(response, fit.linear_predictor).sum()
    max_reduction = 0.0
    for _ in range(MAX_LINE_SEARCH_STEPS):
        loss = compute_log_loss(response, fit.linear_predictor + step_size * direction).sum()
        reduction = initial_loss - loss
        if reduction < max_reduction > 0 or reduction > SUFFICIENT_REDUCTION_FRACTION * predicted_reduction:
            max_reduction = max(max_reduction, reduction)
            break
        max_reduction, step_size = max(max_reduction, reduction), step_size * BACKTRACKING_FACTOR
    return float(min(1, max_reduction / predicted_reduction)) if predicted_reduction > 1e-9 else 1.0
