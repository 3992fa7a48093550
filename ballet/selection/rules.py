"""Univariate threshold rules, and the rule that combines other rules."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ballet.data.arrays import FeatureMatrix, Task
from ballet.evidence import Assessment, Removal
from ballet.selection.knn import NearestNeighborEstimator
from ballet.selection.rule import Rule

DEFAULT_INFORMATION_THRESHOLD = 0.05
"""In nats; the documented default of `selection.threshold` for the `mutual_information` rule."""


class MutualInformationRule(Rule):
    """Accepts a feature whose mutual information with the target exceeds `threshold`, even a redundant one."""

    def __init__(self, task: Task, max_rows: int, threshold: float | None) -> None:
        super().__init__(task)
        self.estimator = NearestNeighborEstimator(task, max_rows)
        self.threshold = DEFAULT_INFORMATION_THRESHOLD if threshold is None else threshold

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        estimate = self.estimator.estimate_information(candidate, ())
        is_accepted = estimate.nats - estimate.compute_margin() > self.threshold
        return Assessment(
            accepted=is_accepted,
            summary=f"Its mutual information with the target is {max(estimate.nats, 0):.3f} nats (standard "
            f"error {estimate.standard_error:.3f}; 0 means independent). "
            f"The lower confidence bound must exceed {self.threshold:g}.",
            advice="" if is_accepted else "Plot it against the target to check for a relationship.",
            alone=estimate.gain,
            needed=estimate.convert_to_gain(self.threshold),
            rows=estimate.sample.row_count,
        )


class VarianceRule(Rule):
    """Accepts a feature if the variance of at least one column exceeds `threshold`."""

    def __init__(self, task: Task, threshold: float | None) -> None:
        super().__init__(task)
        self.threshold = threshold or 0.0

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        matrix: Any = candidate.matrix
        # Rounding error can give a constant column a positive variance, so such columns are set to zero.
        if isinstance(matrix, np.ndarray):
            variances = matrix.var(axis=0) * (np.ptp(matrix, axis=0) > 0)
        else:
            is_varying = matrix.max(axis=0).toarray() > matrix.min(axis=0).toarray()
            variances = ((matrix * matrix).mean(axis=0) - matrix.mean(axis=0) ** 2) * is_varying
        passing_count = int(np.count_nonzero(variances > self.threshold))
        return Assessment(
            accepted=passing_count > 0,
            summary=f"Columns with a variance above {self.threshold:g}: {passing_count} of {candidate.width}; "
            "at least one is required.",
            advice="" if passing_count else "Check the input columns, and the scale of the output.",
            rows=matrix.shape[0],
        )


class CompositeRule(Rule):
    """Combines `rules`. If `requires_all`, any rule can reject or prune a feature; otherwise all must agree."""

    def __init__(self, task: Task, rules: Sequence[Rule], *, requires_all: bool) -> None:
        super().__init__(task)
        self.rules, self.requires_all = rules, requires_all

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        return self._merge_assessments([rule.assess(candidate, accepted) for rule in self.rules])

    def assess_edit(
        self, candidate: FeatureMatrix, old: FeatureMatrix | None, accepted: Sequence[FeatureMatrix]
    ) -> Assessment:
        return self._merge_assessments([rule.assess_edit(candidate, old, accepted) for rule in self.rules])

    def _merge_assessments(self, assessments: list[Assessment]) -> Assessment:
        """Return the first of `assessments` that matches the combined decision, with the others as details."""
        is_accepted = (all if self.requires_all else any)(assessment.accepted for assessment in assessments)
        primary = next(assessment for assessment in assessments if assessment.accepted == is_accepted)
        other_summaries = [
            f"Rule {number} of {len(assessments)} {'accepts' if assessment.accepted else 'rejects'} it. "
            f"{assessment.summary}"
            for number, assessment in enumerate(assessments, 1)
            if assessment is not primary
        ]
        review_reasons = [reason for assessment in assessments for reason in assessment.review_reasons]
        return primary.model_copy(
            update={"details": [*primary.details, *other_summaries], "review_reasons": review_reasons}
        )

    def removals(self, accepted: Sequence[FeatureMatrix], protected: Collection[str]) -> Iterator[Removal]:
        features_by_name = {feature.name: feature for feature in accepted}
        for rule in self.rules:
            for removal in rule.removals(accepted, protected):
                remaining = [feature for feature in accepted if feature.name != removal.name]
                if self.requires_all or not any(
                    other_rule.assess(features_by_name[removal.name], remaining).accepted
                    for other_rule in self.rules
                    if other_rule is not rule
                ):
                    yield removal
