"""Group feature selection with streaming features: Algorithm 2 of the Ballet thesis, with a significance test."""

import math
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass

from ballet.config.selection import ModelConfig, RuleConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix, Task
from ballet.evidence import Assessment, Removal
from ballet.selection import messages
from ballet.selection.estimate import (
    CONFIDENCE,
    CandidateStatistics,
    InformationEstimate,
    InformationEstimator,
)
from ballet.selection.heldout import HeldOutEstimator
from ballet.selection.model_check import ModelCheck
from ballet.selection.probe.linear import LinearModel
from ballet.selection.pruning import RemovalPlan, select_removals
from ballet.selection.rule import Rule, exclude_feature

# Pruning tests are less strict than acceptance tests. This hysteresis retains a borderline feature.
PRUNING_CONFIDENCE = 0.85
PRUNING_ALPHA_FACTOR = 5
PRUNING_FRACTION_TOLERANCE = 0.02
"""Relaxes the similarity and unique variance limits of an inconclusive gain."""
EDIT_ALPHA_FACTOR = 2

MIN_REPLACEMENT_SIMILARITY = 0.3
"""A candidate can replace only an accepted feature with at least this similarity to it."""
MIN_REPLACEMENT_GAIN_RATIO = 0.8
"""A candidate with no significant gain must have this fraction of the marginal gain of the feature it replaces."""

# The limits for accepting an inconclusive gain (the `benefit_of_doubt` setting), chosen with
# `python -m benchmarks.real_tables --choose`. All but the width, in columns, are fractions.
INCONCLUSIVE_MIN_UNIQUE_VARIANCE = 0.15
INCONCLUSIVE_MIN_UPPER_BOUND = 0.001
INCONCLUSIVE_MAX_WIDTH = 12
NEAR_DUPLICATE_SIMILARITY = 0.5
NEAR_DUPLICATE_MIN_UNIQUE_VARIANCE = 0.6


@dataclass(frozen=True)
class Penalties:
    """GFSSF's λ1 (`per_feature`) and λ2 (`per_column`), in nats."""

    per_feature: float
    per_column: float

    @classmethod
    def from_features(cls, features: Sequence[FeatureMatrix], entropy: float, c: float) -> Penalties:
        """Divide the target's `entropy` by `c` times the feature count, or column count, of `features`."""
        column_count = sum(feature.width for feature in features)
        return cls(entropy / (c * max(len(features), 1)), entropy / (c * max(column_count, 1)))

    def compute_threshold(self, column_count: int) -> float:
        """Return the gain in nats required of a feature that adds `column_count` columns."""
        return self.per_feature + self.per_column * column_count


def is_significant(
    estimate: InformationEstimate, alpha: float, threshold: float = 0, confidence: float = CONFIDENCE
) -> bool:
    return find_significant_estimate(estimate, alpha, threshold, confidence) is not None


def find_significant_estimate(
    estimate: InformationEstimate, alpha: float, threshold: float = 0, confidence: float = CONFIDENCE
) -> InformationEstimate | None:
    """Return `estimate`, or else its gain within clusters, if it is significant and exceeds `threshold` nats.

    If `estimate.requires_margin`, its lower bound at level `confidence` must exceed `threshold`. The gain within
    clusters may be one standard error below `threshold`, and the overall gain one standard error below zero.
    """
    margin = estimate.compute_margin(confidence) if estimate.requires_margin else 0
    if estimate.p_value <= alpha and estimate.nats - margin > threshold:
        return estimate
    within = estimate.within_clusters
    if within is None or within.p_value > alpha or estimate.nats < -estimate.standard_error:
        return None
    return within if within.nats > max(threshold - within.standard_error, 0) else None


class GFSSF(Rule):
    """The default rule. `estimator` estimates gains, and `held_out_estimator` finds overlaps."""

    def __init__(
        self,
        task: Task,
        estimator: InformationEstimator,
        held_out_estimator: HeldOutEstimator,
        c: float,
        config: RuleConfig,
        model: ModelConfig | None = None,
    ) -> None:
        super().__init__(task)
        self.estimator, self.held_out_estimator, self.c = estimator, held_out_estimator, c
        self.alpha, self.accepts_inconclusive = config.luck, config.benefit_of_doubt
        is_probe = estimator is held_out_estimator
        self._model_check = ModelCheck(task, held_out_estimator, model or ModelConfig()) if is_probe else None
        self._active_plan: RemovalPlan | None = None

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        penalties = self.compute_penalties([*accepted, candidate])
        statistics = self._compute_statistics(candidate, accepted, penalties)
        if estimate := find_significant_estimate(statistics.conditional, self.alpha, statistics.threshold):
            replaced_names = self._find_replaced_names(candidate, accepted, statistics)
            if estimate is not statistics.conditional:
                return messages.describe_within_cluster_acceptance(statistics, estimate, replaced_names)
            return messages.describe_acceptance(statistics, replaced_names)
        features_by_name = {feature.name: feature for feature in accepted}
        for overlap in statistics.overlaps:
            existing = features_by_name[overlap.name]
            if overlap.share >= MIN_REPLACEMENT_SIMILARITY and self._may_replace(statistics, existing):
                remaining = exclude_feature(accepted, existing)
                candidate_estimate = self.estimator.estimate_information(candidate, remaining)
                existing_estimate = self.estimator.estimate_information(existing, remaining)
                difference = candidate_estimate.compute_gain_over(existing_estimate)
                threshold = penalties.compute_threshold(candidate.width - existing.width)
                is_relevant = is_significant(candidate_estimate, self.alpha, statistics.threshold)
                if is_relevant and difference.nats - difference.compute_margin() > threshold:
                    return messages.describe_replacement(
                        statistics, existing, candidate_estimate, existing_estimate
                    )
        if self._has_inconclusive_gain(statistics, self.alpha):
            return messages.describe_inconclusive_acceptance(statistics)
        return messages.describe_rejection(statistics)

    def assess_edit(
        self, candidate: FeatureMatrix, old: FeatureMatrix | None, accepted: Sequence[FeatureMatrix]
    ) -> Assessment:
        penalties = self.compute_penalties([*accepted, candidate])
        statistics = self._compute_statistics(candidate, accepted, penalties)
        has_signal = statistics.is_conditionally_significant or statistics.is_marginally_significant
        if old is None:
            return messages.describe_repair(statistics, is_accepted=has_signal)
        old_estimate = self.estimator.estimate_information(old, accepted)
        difference = statistics.conditional.compute_gain_over(old_estimate)
        tolerance = penalties.per_feature + difference.standard_error
        threshold = penalties.per_column * max(candidate.width - old.width, 0) - tolerance
        # Noise is within `tolerance` of a weak feature, so the edit must be significant if `old` was.
        edit_alpha = self.alpha * EDIT_ALPHA_FACTOR
        if is_significant(old_estimate, edit_alpha):
            retains_signal = is_significant(statistics.conditional, edit_alpha)
        else:
            had_signal = is_significant(self.estimator.estimate_information(old, ()), self.alpha)
            retains_signal = has_signal or not had_signal
        if difference.nats < threshold:
            return messages.describe_edit(statistics, difference, threshold, is_accepted=False)
        if not retains_signal:
            return messages.describe_insignificant_edit(statistics, difference, threshold)
        return messages.describe_edit(statistics, difference, threshold, is_accepted=True)

    def removals(self, accepted: Sequence[FeatureMatrix], protected: Collection[str]) -> Iterator[Removal]:
        """Yield the next removal of a plan whose removals were checked together.

        A caller that applies a removal calls this method again, and gets the rest of the same plan. A caller
        that declines it continues the iteration, and gets a new plan that retains the feature.
        """
        plan, self._active_plan = self._active_plan, None
        if plan is None or not plan.applies_to(accepted, protected):
            plan = self._plan_removals(accepted, protected, {feature.name for feature in accepted})
        while plan.removals:
            self._active_plan = plan.advance()
            yield plan.removals[0]
            self._active_plan = None
            plan = self._plan_removals(accepted, protected, plan.eligible_names - {plan.removals[0].name})

    def _plan_removals(
        self, accepted: Sequence[FeatureMatrix], protected: Collection[str], eligible_names: Set[str]
    ) -> RemovalPlan:
        def find_candidates(features: Sequence[FeatureMatrix]) -> list[tuple[FeatureMatrix, float]]:
            penalties = self.compute_penalties(features)

            def get_threshold(feature: FeatureMatrix) -> float:
                """No gain is below minus infinity, so an estimator can skip an ineligible feature."""
                is_eligible = feature.name in eligible_names
                return penalties.compute_threshold(feature.width) if is_eligible else -math.inf

            candidates = self.estimator.find_pruning_candidates(features, protected, get_threshold)
            return [
                (feature, penalties.compute_threshold(feature.width))
                for feature in candidates
                if feature.name in eligible_names
            ]

        linear_model = LinearModel(self.held_out_estimator.sample, accepted)
        removals = select_removals(accepted, find_candidates, self._test_redundancy, linear_model)
        return RemovalPlan(accepted, frozenset(protected), eligible_names, removals)

    def _test_redundancy(
        self, feature: FeatureMatrix, remaining: Sequence[FeatureMatrix]
    ) -> CandidateStatistics | None:
        """Return the statistics of `feature` if it is redundant given `remaining`, and otherwise None."""
        alpha = self.alpha * PRUNING_ALPHA_FACTOR
        statistics = self._compute_statistics(
            feature, remaining, self.compute_penalties([*remaining, feature])
        )
        is_retained = is_significant(
            statistics.conditional, alpha, statistics.threshold, PRUNING_CONFIDENCE
        ) or self._has_inconclusive_gain(statistics, alpha, PRUNING_FRACTION_TOLERANCE)
        if is_retained or (
            self._model_check and self._model_check.is_needed(feature, remaining, statistics.threshold)
        ):
            return None
        return statistics

    def compute_penalties(self, features: Sequence[FeatureMatrix]) -> Penalties:
        return Penalties.from_features(features, self.held_out_estimator.sample.entropy, self.c)

    def _compute_statistics(
        self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix], penalties: Penalties
    ) -> CandidateStatistics:
        conditional = self.estimator.estimate_information(candidate, accepted)
        marginal = self.estimator.estimate_information(candidate, ())
        is_marginally_significant = is_significant(marginal, self.alpha)
        replaceable = [feature for feature in accepted if feature.name != RAW_COLUMNS]
        overlaps = (
            self.held_out_estimator.find_overlaps(candidate, replaceable) if is_marginally_significant else []
        )
        return CandidateStatistics(
            conditional=conditional,
            is_conditionally_significant=is_significant(conditional, self.alpha),
            marginal=marginal,
            is_marginally_significant=is_marginally_significant,
            overlaps=overlaps,
            threshold=penalties.compute_threshold(candidate.width),
            alpha=self.alpha,
            width=candidate.width,
            has_baseline=len(replaceable) < len(accepted),
        )

    def _may_replace(self, statistics: CandidateStatistics, existing: FeatureMatrix) -> bool:
        """Return whether the candidate has a significant gain, or is narrower than `existing` and comparable."""
        existing_nats = self.estimator.estimate_information(existing, ()).nats
        is_comparable = statistics.marginal.nats > MIN_REPLACEMENT_GAIN_RATIO * existing_nats
        return statistics.is_conditionally_significant or (
            statistics.width < existing.width and is_comparable
        )

    def _has_inconclusive_gain(
        self, statistics: CandidateStatistics, alpha: float, tolerance: float = 0
    ) -> bool:
        """Return whether the test lacks the power to rule out a useful gain from a relevant, distinct feature.

        The marginal gain must be significant at `alpha / 2`. `tolerance` relaxes the limits on similarity
        and unique variance.
        """
        is_near_duplicate = any(
            overlap.share > NEAR_DUPLICATE_SIMILARITY + tolerance for overlap in statistics.overlaps
        )
        min_unique_variance = (
            NEAR_DUPLICATE_MIN_UNIQUE_VARIANCE if is_near_duplicate else INCONCLUSIVE_MIN_UNIQUE_VARIANCE
        )
        return (
            self.accepts_inconclusive
            and statistics.width <= INCONCLUSIVE_MAX_WIDTH
            and is_significant(statistics.marginal, alpha / 2, statistics.threshold)
            and not statistics.is_conditionally_significant
            and statistics.conditional.unique_variance + tolerance > min_unique_variance
            and statistics.conditional.gain_upper_bound > INCONCLUSIVE_MIN_UPPER_BOUND
        )

    def _find_replaced_names(
        self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix], statistics: CandidateStatistics
    ) -> list[str]:
        """Return the overlapping features in `accepted` that pruning would remove after merging `candidate`."""
        similar_names = {
            overlap.name for overlap in statistics.overlaps if overlap.share >= MIN_REPLACEMENT_SIMILARITY
        }
        if not similar_names:
            return []
        features = sorted([*accepted, candidate], key=lambda feature: feature.name)
        plan = self._plan_removals(features, {candidate.name}, similar_names)
        return [removal.name for removal in plan.removals]
