"""Attributes the accepted features' information by Shapley values, estimated from seeded permutations."""

import numpy as np

from ballet.selection.probe.evaluation import Probe
from ballet.selection.probe.model import SubproblemModel

# The permutation count is OPERATION_BUDGET divided by the cube of the design's width, within these limits.
OPERATION_BUDGET = 2e11
MIN_PERMUTATION_COUNT = 8
MAX_PERMUTATION_COUNT = 200
RIDGE_PENALTY = 0.1
"""In equivalent rows. It keeps the Gram matrix positive definite when columns are collinear."""


def compute_shapley_values(probe: Probe, null_probe: Probe) -> dict[str, float]:
    """Return nats by feature name. They sum to the gain of `probe` over `null_probe`."""
    names = [basis.name for basis in probe.bases]
    attributions = np.zeros(len(names))
    for model, null_model in zip(probe.models, null_probe.models, strict=True):
        explained_squares = _attribute_sum_of_squares(model, names)
        residuals, null_residuals = model.fit.residuals, null_model.fit.residuals
        weight = null_residuals @ null_residuals - residuals @ residuals
        attributions += explained_squares / max(explained_squares.sum(), 1e-12) * max(weight, 0)
    duplicate_groups: dict[frozenset[bytes], list[int]] = {}
    for index, basis in enumerate(probe.bases):
        duplicate_groups.setdefault(frozenset(basis.fingerprints), []).append(index)
    for indices in duplicate_groups.values():
        attributions[indices] = attributions[indices].mean()
    total_nats = max(probe.compute_gain_over(null_probe).nats, 0)
    shapley_values = attributions / max(attributions.sum(), 1e-12) * total_nats
    return dict(zip(names, shapley_values.tolist(), strict=True))


def _attribute_sum_of_squares(model: SubproblemModel, names: list[str]) -> np.ndarray:
    """Return the sequential sum of squares of each of `names` in `model`, summed over permutations.

    The expected sum of squares under the null hypothesis is subtracted.
    """
    design, response = model.fit.design[1:], model.subproblem.response
    if not len(design):
        return np.zeros(len(names))
    means = design.mean(axis=1)
    gram = design @ design.T - np.outer(means, means) * len(response) + RIDGE_PENALTY * np.eye(len(design))
    covariances = design @ (response - response.mean())
    residual_variance = model.fit.estimate_residual_variance()
    feature_ids = {name: index for index, name in enumerate(names)}
    id_pairs = [
        (feature_ids[term.feature_names[0]], feature_ids[term.feature_names[-1]]) for term in model.terms
    ]
    left_ids, right_ids = np.repeat(id_pairs, [len(term.columns) for term in model.terms], axis=0).T
    # With the response appended, the squared last row of the Cholesky factor is the sequential sum of squares.
    augmented_gram = np.block([[gram, covariances[:, None]], [covariances, 2 * len(response)]])
    rng = np.random.default_rng(0)
    permutation_count = np.clip(
        OPERATION_BUDGET / len(design) ** 3, MIN_PERMUTATION_COUNT, MAX_PERMUTATION_COUNT
    )
    explained_squares = np.zeros(len(names))
    for _ in range(int(permutation_count) // 2):
        permutation = rng.permutation(len(names))
        # Antithetic sampling: each permutation is also used in reverse.
        for ranks in (permutation, -permutation):
            # An interaction is attributed to the later of its two features.
            column_feature_ids = np.where(ranks[left_ids] >= ranks[right_ids], left_ids, right_ids)
            order = np.argsort(ranks[column_feature_ids], kind="stable")
            augmented_order = np.append(order, len(order))
            cholesky = np.linalg.cholesky(augmented_gram[augmented_order][:, augmented_order])
            degrees_of_freedom = 1 - RIDGE_PENALTY / np.diag(cholesky)[:-1] ** 2
            column_squares = cholesky[-1, :-1] ** 2 - residual_variance * degrees_of_freedom
            explained_squares += np.bincount(column_feature_ids[order], column_squares, len(names))
    return np.maximum(explained_squares, 0)
