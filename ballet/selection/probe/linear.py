"""A plain linear model of the features' values and the target's values.

The probe uses ranks and adds nonlinear terms, so it needs no logarithm, square or product. This model does.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ballet.data.arrays import FeatureMatrix
from ballet.selection.estimate import InformationEstimate
from ballet.selection.probe.basis import MAX_Z_SCORE
from ballet.selection.probe.model import INTERCEPT_PENALTY
from ballet.selection.probe.regression import PRIOR_ROW_COUNT, PenalizedFit
from ballet.selection.probe.subproblems import compute_row_losses, standardize_values
from ballet.selection.probe.wide import predict_out_of_fold, scale_wide_matrix
from ballet.selection.sample import MAX_SEQUENTIAL_CLASS_COUNT, MIN_CLASS_ROW_COUNT, Sample, Subproblem

MAX_DENSE_WIDTH = 200
"""Columns. A wider feature is reduced to one ridge prediction, as in the linear model of `ballet metrics`."""


class LinearModel:
    """Ridge or logistic regression on the standardized columns of `features`. It is fitted on first use."""

    def __init__(self, sample: Sample, features: Sequence[FeatureMatrix]) -> None:
        self.sample, self.features = sample, features
        self._losses_by_dropped_names: dict[frozenset[str], np.ndarray] = {}

    def estimate_ablation_loss(
        self, dropped_names: Collection[str], baseline_dropped_names: Collection[str] = ()
    ) -> InformationEstimate:
        """Return the held-out loss without `dropped_names`, minus that without `baseline_dropped_names`."""
        losses = self._compute_losses(frozenset(dropped_names))
        row_gains = losses - self._compute_losses(frozenset(baseline_dropped_names))
        return InformationEstimate(self.sample, row_gains, float(losses.mean()))

    def _compute_losses(self, dropped_names: frozenset[str]) -> np.ndarray:
        if dropped_names not in self._losses_by_dropped_names:
            predictions = []
            for fit, column_names in self._fits:
                indices = np.flatnonzero([name in dropped_names for name in column_names])
                predictions.append(
                    fit.predict_held_out_without(indices) if len(indices) else fit.held_out_predictions
                )
            subproblems = [fit.subproblem for fit, _ in self._fits]
            losses = compute_row_losses(self.sample, subproblems, predictions)
            self._losses_by_dropped_names[dropped_names] = losses
        return self._losses_by_dropped_names[dropped_names]

    @cached_property
    def _fits(self) -> list[tuple[PenalizedFit, list[str | None]]]:
        """Each subproblem's fit, and the feature name of each design column; None for the intercept."""
        sample, subproblems = self.sample, self.sample.subproblems
        if not sample.is_classification:
            subproblems = [replace(subproblems[0], response=standardize_values(sample.target))]
        elif 1 < len(subproblems) < MAX_SEQUENTIAL_CLASS_COUNT:
            # One class versus the rest. In nested dichotomies, a linear model cannot separate a middle class.
            class_ids, counts = np.unique(sample.target, return_counts=True)
            subproblems = [
                replace(subproblems[0], response=(sample.target == class_id).astype(float))
                for class_id in class_ids[counts >= MIN_CLASS_ROW_COUNT]
            ]
        return [self._fit_subproblem(subproblem) for subproblem in subproblems]

    def _fit_subproblem(self, subproblem: Subproblem) -> tuple[PenalizedFit, list[str | None]]:
        response = subproblem.response
        blocks, signs = [np.ones((1, len(response)))], [np.zeros(1)]
        column_names: list[str | None] = [None]
        for feature in self.features:
            columns = _build_columns(self.sample.select_rows(feature)[subproblem.rows], subproblem)
            # The probe's constraint on out-of-fold values; see `build_linear_term`.
            is_constrained = feature.out_of_fold or feature.width > MAX_DENSE_WIDTH
            signs.append(np.sign(columns @ (response - response.mean())) * is_constrained)
            blocks.append(columns)
            column_names += [feature.name] * len(columns)
        weight = response.var()
        penalties = np.full(len(column_names), PRIOR_ROW_COUNT * weight)
        penalties[0] = INTERCEPT_PENALTY * weight
        fit = PenalizedFit(subproblem, np.concatenate(blocks), penalties, np.concatenate(signs), np.zeros(1))
        return fit, column_names


def _build_columns(matrix: Any, subproblem: Subproblem) -> np.ndarray:
    """Return the design columns of a feature's `matrix`. Clipping stops one outlier from dominating the loss."""
    if matrix.shape[1] > MAX_DENSE_WIDTH:
        residuals = subproblem.response - subproblem.response.mean()
        weights = np.ones(len(residuals))
        return predict_out_of_fold(scale_wide_matrix(matrix), residuals, weights, subproblem.inner_fold_ids)[
            None
        ]
    columns = np.array((matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).T, float, order="C")
    return np.clip(
        standardize_values(columns[columns.max(axis=1) > columns.min(axis=1)]), -MAX_Z_SCORE, MAX_Z_SCORE
    )
