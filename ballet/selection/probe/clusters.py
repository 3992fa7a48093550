"""Cluster-robust tests of a candidate's held-out predictions, for a split by group or time.

The held-out gain is twice the predictions' covariance with the baseline's residuals, minus their variance. A test
of the covariance alone (Clark and West, 2007) needs half the effect size that a test of the gain needs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, stdtr

from ballet.selection.estimate import InformationEstimate
from ballet.selection.probe.regression import PenalizedFit
from ballet.selection.probe.subproblems import compute_row_losses
from ballet.selection.sample import Sample


def evaluate_by_cluster(
    sample: Sample,
    fits: Sequence[PenalizedFit],
    deltas: Sequence[np.ndarray],
    contributions: Sequence[np.ndarray],
) -> tuple[InformationEstimate, float]:
    """Return the gain from adding `deltas` to the held-out predictions of `fits` within clusters, and a p-value.

    In the gain, each cluster has its own intercept, so the clusters' levels add no noise. The p-value is that of
    the covariance without those intercepts. `contributions`, the parts of the predictions that come from the
    candidate's terms, must be significant too: noise can improve the other coefficients by chance.
    """
    within_scores, contribution_scores, total_scores = np.zeros((3, sample.row_count))
    baselines, predictions = [], []
    for fit, delta, contribution in zip(fits, deltas, contributions, strict=True):
        subproblem, baseline = fit.subproblem, fit.held_out_predictions
        means = expit(baseline) if subproblem.is_binary else baseline
        weights = means * (1 - means) + 1e-9 if subproblem.is_binary else np.ones(len(means))
        residuals, cluster_ids = subproblem.response - means, subproblem.cluster_ids
        cluster_weights = np.bincount(cluster_ids, weights)[cluster_ids]
        # A unit prior precision bounds the one-step intercept of a cluster that has a single class.
        precisions = cluster_weights + subproblem.is_binary
        intercepts = np.bincount(cluster_ids, residuals)[cluster_ids] / precisions
        centered_delta, centered_contribution = (
            values - np.bincount(cluster_ids, weights * values)[cluster_ids] / cluster_weights
            for values in (delta, contribution)
        )
        within_residuals = (residuals - weights * intercepts) / fit.dispersion
        within_scores[subproblem.rows] += within_residuals * centered_delta
        contribution_scores[subproblem.rows] += within_residuals * centered_contribution
        total_scores[subproblem.rows] += residuals * delta / fit.dispersion
        baselines.append(baseline + intercepts)
        predictions.append(baseline + intercepts + centered_delta)
    subproblems = [fit.subproblem for fit in fits]
    baseline_losses = compute_row_losses(sample, subproblems, baselines)
    within = InformationEstimate(
        sample,
        baseline_losses - compute_row_losses(sample, subproblems, predictions),
        float(baseline_losses.mean()),
        p_value=max(_compute_p_value(sample, scores) for scores in (within_scores, contribution_scores)),
    )
    return within, _compute_p_value(sample, total_scores)


def _compute_p_value(sample: Sample, row_scores: np.ndarray) -> float:
    """Return the p-value of a cluster-robust t-test that the test rows' mean of `row_scores` is positive."""
    scores = row_scores[sample.test_rows]
    _, *cluster_errors = sample.compute_standard_errors(scores)
    if not cluster_errors or np.abs(scores).max() < 1e-9:
        return 1.0
    ((standard_error, degrees_of_freedom),) = cluster_errors
    p_value = float(stdtr(degrees_of_freedom, -scores.mean() / max(standard_error, 1e-300)))
    # In a split by group, the test groups are the other folds' training groups, so the test is two-sided.
    return min(p_value * (2 if sample.folds.by == "group" else 1), 1.0)
