"""The probe of a feature set: its held-out loss, and the change in that loss when a feature is added or dropped."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ballet.selection.estimate import InformationEstimate
from ballet.selection.probe.basis import Basis
from ballet.selection.probe.candidate import fit_candidate
from ballet.selection.probe.clusters import evaluate_by_cluster
from ballet.selection.probe.model import SubproblemModel
from ballet.selection.probe.random_walk import compute_random_walk_p_value
from ballet.selection.probe.significance import ScoreTest, combine_p_values, pool_score_tests
from ballet.selection.probe.subproblems import build_subproblems, compute_row_losses
from ballet.selection.sample import Sample

UPPER_BOUND_Z_SCORE = 1.64
"""The 95% quantile of the standard normal distribution."""


class Probe:
    """One model per subproblem of `sample`, each fitted on the feature expansions `bases`."""

    def __init__(self, sample: Sample, bases: Sequence[Basis]) -> None:
        self.sample, self.bases = sample, bases
        self.models = [SubproblemModel(subproblem, bases) for subproblem in build_subproblems(sample)]
        self._ablation_cache: dict[str, InformationEstimate] = {}
        self._last_candidate: tuple[Basis, InformationEstimate] | None = None
        self._name_by_fingerprint = {
            fingerprint: basis.name for basis in bases for fingerprint in basis.fingerprints
        }

    @cached_property
    def row_losses(self) -> np.ndarray:
        return self._compute_row_losses([model.fit.held_out_predictions for model in self.models])

    def _compute_row_losses(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        return compute_row_losses(self.sample, [model.subproblem for model in self.models], predictions)

    def compute_gain_over(self, baseline: Probe) -> InformationEstimate:
        """Return the reduction in held-out loss from `baseline` to this probe."""
        row_gains = baseline.row_losses - self.row_losses
        return InformationEstimate(self.sample, row_gains, float(baseline.row_losses.mean()))

    def estimate_candidate_gain(self, candidate: Basis) -> InformationEstimate:
        """Return the estimate of `evaluate_candidate`. The result for the last `candidate` is cached."""
        if self._last_candidate is None or self._last_candidate[0] is not candidate:
            self._last_candidate = candidate, self.evaluate_candidate(candidate)[0]
        return self._last_candidate[1]

    def evaluate_candidate(self, candidate: Basis) -> tuple[InformationEstimate, list[np.ndarray]]:
        """Return the information that `candidate` adds, and its change to each subproblem's linear predictor."""
        sample, baseline_loss = self.sample, float(self.row_losses.mean())
        original_names = [
            self._name_by_fingerprint.get(fingerprint) for fingerprint in candidate.fingerprints
        ]
        distinct_mask = np.array([name is None for name in original_names], dtype=bool)
        if not distinct_mask.any():
            duplicated_names = sorted({name for name in original_names if name is not None})
            zero_gain = InformationEstimate(
                sample,
                0 * self.row_losses,
                baseline_loss,
                p_value=1,
                is_constant=not duplicated_names,
                duplicated_names=duplicated_names,
            )
            return zero_gain, [np.zeros(len(model.subproblem.response)) for model in self.models]
        results = [fit_candidate(model, candidate, distinct_mask) for model in self.models]
        p_value = combine_p_values([result.score_tests for result in results])
        linear_tests = [result.score_tests[0] for result in results]
        within_clusters, pooling_p_value = None, pool_score_tests(linear_tests).p_value
        if sample.cluster_ids is not None:
            fits = [model.fit for model in self.models]
            deltas = [
                result.held_out_predictions - fit.held_out_predictions
                for result, fit in zip(results, fits, strict=True)
            ]
            contributions = [result.contribution for result in results]
            within_clusters, pooling_p_value = evaluate_by_cluster(sample, fits, deltas, contributions)
            if (trend_column := sample.find_trend_column(candidate.linear_columns)) is not None:
                time_indices = sample.compute_time_indices(candidate.linear_columns)
                trend_p_value = compute_random_walk_p_value(fits, deltas, trend_column, time_indices)
                p_value, pooling_p_value = max(p_value, trend_p_value), max(pooling_p_value, trend_p_value)
            if sample.folds.by == "time":
                # Forward validation has only a few fits, so its test alone accepts too much noise.
                within_clusters.p_value = max(within_clusters.p_value, p_value)
        interacting_names = dict.fromkeys(name for result in results for name in result.interacting_names)
        estimate = InformationEstimate(
            sample,
            self.row_losses - self._compute_row_losses([result.held_out_predictions for result in results]),
            baseline_loss,
            p_value=p_value,
            requires_margin=sample.has_structured_split
            or any(result.excludes_accepted_column for result in results),
            unique_variance=results[0].unique_variance,
            gain_upper_bound=self._compute_gain_upper_bound(linear_tests),
            within_clusters=within_clusters,
            pooling_p_value=pooling_p_value,
            interacting_names=list(interacting_names),
        )
        return estimate, [result.predictor_delta for result in results]

    def _compute_gain_upper_bound(self, linear_tests: Sequence[ScoreTest]) -> float:
        """Return the upper confidence bound implied by `linear_tests`, as a fraction of the null model's loss."""
        noncentrality = sum(test.statistic - test.weights.sum() for test in linear_tests)
        nats = (np.sqrt(max(noncentrality + 1, 0)) + UPPER_BOUND_Z_SCORE) ** 2 / (2 * self.sample.row_count)
        if self.sample.is_classification:
            return float(nats / self.sample.entropy)
        return float(-np.expm1(-2 * nats) * self.models[0].fit.dispersion)

    def estimate_ablation_loss(self, name: str) -> InformationEstimate:
        """Return the increase in held-out loss when the terms of feature `name` are dropped."""
        if name not in self._ablation_cache:
            predictions = [
                model.fit.predict_held_out_without(model.column_indices[name])
                if name in model.column_indices
                else model.fit.held_out_predictions
                for model in self.models
            ]
            ablated_losses = self._compute_row_losses(predictions)
            self._ablation_cache[name] = InformationEstimate(
                self.sample, ablated_losses - self.row_losses, float(ablated_losses.mean())
            )
        return self._ablation_cache[name]

    @cached_property
    def wald_tests(self) -> dict[str, tuple[float, float]]:
        """The Wald statistic of each feature's terms and its degrees of freedom, by feature name."""
        return {basis.name: self._compute_wald_test(basis.name) for basis in self.bases}

    def _compute_wald_test(self, name: str) -> tuple[float, float]:
        statistic = degrees_of_freedom = 0.0
        for model in self.models:
            if (indices := model.column_indices.get(name)) is not None:
                fit = model.fit
                coefficients, covariance = fit.coefficients[indices], fit.inverse_hessian[indices][:, indices]
                statistic += coefficients @ np.linalg.solve(covariance, coefficients) / fit.dispersion
                degrees_of_freedom += fit.degrees_of_freedom[indices].sum()
        return statistic, degrees_of_freedom
