"""Backward elimination that checks its removals together, and against a plain linear model."""

from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Removal
from ballet.selection.estimate import CandidateStatistics, InformationEstimate
from ballet.selection.messages import describe_removal
from ballet.selection.probe.linear import LinearModel
from ballet.selection.rule import exclude_feature

JOINT_LOSS_CONFIDENCE = 0.85
"""The one-sided level at which the loss from several removals counts as measurable: about one standard error."""
NEGLIGIBLE_LOG_LIKELIHOOD = 0.1
"""Nats summed over all rows: a likelihood ratio of 1.1. It absorbs the rounding of near-duplicates' gains."""

type CandidateFinder = Callable[[Sequence[FeatureMatrix]], list[tuple[FeatureMatrix, float]]]
"""Returns the features that may be redundant, weakest first, each with its threshold in nats."""
type RedundancyTest = Callable[[FeatureMatrix, Sequence[FeatureMatrix]], CandidateStatistics | None]


@dataclass(frozen=True)
class RemovalPlan:
    """The `removals` from `features`, in order. Each is one of `eligible_names`."""

    features: Sequence[FeatureMatrix]
    protected: frozenset[str]
    eligible_names: Set[str]
    removals: list[Removal]

    def applies_to(self, features: Sequence[FeatureMatrix], protected: Collection[str]) -> bool:
        return self.protected == set(protected) and [*map(id, self.features)] == [*map(id, features)]

    def advance(self) -> RemovalPlan:
        """Return the plan that remains after the first removal."""
        features = [feature for feature in self.features if feature.name != self.removals[0].name]
        return replace(self, features=features, removals=self.removals[1:])


def sum_estimates(estimates: Sequence[InformationEstimate]) -> InformationEstimate:
    """Return the joint gain of features by the chain rule, from each one's gain given the previous ones."""
    row_gains = np.sum([estimate.row_gains for estimate in estimates], axis=0)
    baseline_loss = max(estimate.baseline_loss for estimate in estimates)
    first = estimates[0]
    return InformationEstimate(first.sample, row_gains, baseline_loss, is_held_out=first.is_held_out)


def select_removals(
    features: Sequence[FeatureMatrix],
    find_candidates: CandidateFinder,
    test_redundancy: RedundancyTest,
    linear_model: LinearModel,
) -> list[Removal]:
    """Return the removals from `features`, in order.

    A removal that increases the held-out loss of the estimator or of `linear_model` is provisional. If the
    provisional removals' joint loss becomes measurable, they are all canceled, and only removals without a loss
    follow. A sweep tests each candidate once, so the time is linear in the number of candidates.
    """
    removed: dict[str, CandidateStatistics] = {}
    provisional: dict[str, CandidateStatistics] = {}
    allows_loss, needs_sweep = True, True
    while needs_sweep:
        needs_sweep = False
        remaining = [feature for feature in features if feature.name not in removed | provisional]
        for feature, threshold in find_candidates(remaining) if remaining else ():
            dropped_names = [*removed, *provisional]
            loss = linear_model.estimate_ablation_loss([*dropped_names, feature.name], dropped_names)
            if loss.nats > max(threshold, loss.compute_margin()):
                continue
            statistics = test_redundancy(feature, exclude_feature(remaining, feature))
            if statistics is None:
                continue
            batch = provisional | {feature.name: statistics}
            joint_losses = [
                sum_estimates([member.conditional for member in batch.values()]),
                linear_model.estimate_ablation_loss([*removed, *batch], removed),
            ]
            has_loss = any(loss.row_gains.sum() > NEGLIGIBLE_LOG_LIKELIHOOD for loss in joint_losses)
            if has_loss and not allows_loss:
                continue
            needs_sweep = True
            threshold = max(member.threshold for member in batch.values())
            if provisional and any(
                loss.nats > max(threshold, loss.compute_margin(JOINT_LOSS_CONFIDENCE))
                for loss in joint_losses
            ):
                provisional, allows_loss = {}, False
                break
            removed, provisional = (removed, batch) if has_loss else (removed | batch, {})
            remaining = exclude_feature(remaining, feature)
    return [describe_removal(name, statistics) for name, statistics in (removed | provisional).items()]
