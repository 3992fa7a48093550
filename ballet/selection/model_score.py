"""The `model` rule, which compares the cross-validated scores of the project's configured model."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.special import stdtrit

from ballet.data.arrays import FeatureMatrix, Task
from ballet.errors import BalletError
from ballet.evidence import Assessment, Removal
from ballet.selection.cross_validation import CrossValidator
from ballet.selection.rule import Rule, exclude_feature

CONFIDENCE = 0.99
"""The level of the one-sided paired t-test on the fold scores."""
# The multiple of the confidence margin that a score difference must exceed. A negative one allows a decrease.
ACCEPTANCE_MARGIN_FACTOR = 1
PRUNING_MARGIN_FACTOR = 0.25
EDIT_MARGIN_FACTOR = -0.25
MIN_RELATIVE_DIFFERENCE = 0.001
"""A fraction of the score. A duplicate column can change the score this much, by weakening regularization."""


class ModelScoreRule(Rule):
    """Accepts a feature that significantly increases the score of the model of `validator`, by over `threshold`."""

    def __init__(self, task: Task, validator: CrossValidator, threshold: float | None) -> None:
        super().__init__(task)
        self.validator, self.sample, self.threshold = validator, validator.sample, threshold or 0.0
        self.scorer_name = validator.scorer.name

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        is_accepted, summary = self._compare_scores(
            accepted, [*accepted, candidate], "It", ACCEPTANCE_MARGIN_FACTOR
        )
        advice = (
            "" if is_accepted else "Try a transformation that this model cannot learn, or unused columns."
        )
        return Assessment(accepted=is_accepted, summary=summary, advice=advice, rows=self.sample.row_count)

    def assess_edit(
        self, candidate: FeatureMatrix, old: FeatureMatrix | None, accepted: Sequence[FeatureMatrix]
    ) -> Assessment:
        if old is None:
            assessment = self.assess(candidate, accepted)
            return assessment if assessment.accepted else self.assess(candidate, [])
        is_accepted, summary = self._compare_scores(
            [*accepted, old], [*accepted, candidate], "The edit", EDIT_MARGIN_FACTOR
        )
        advice = "" if is_accepted else "Preserve the old version's information."
        return Assessment(accepted=is_accepted, summary=summary, advice=advice, rows=self.sample.row_count)

    def removals(self, accepted: Sequence[FeatureMatrix], protected: Collection[str]) -> Iterator[Removal]:
        candidates = [feature for feature in reversed(accepted) if feature.name not in protected]
        candidates.sort(key=lambda feature: -self._get_fold_scores(exclude_feature(accepted, feature)).mean())
        for feature in candidates:
            remaining = exclude_feature(accepted, feature)
            improves_score, summary = self._compare_scores(remaining, accepted, "It", PRUNING_MARGIN_FACTOR)
            if not improves_score:
                yield Removal(name=feature.name, summary=f"The model scores as well without it. {summary}")

    def _compare_scores(
        self,
        old_features: Sequence[FeatureMatrix],
        new_features: Sequence[FeatureMatrix],
        subject: str,
        margin_factor: float,
    ) -> tuple[bool, str]:
        """Return whether `new_features` pass against `old_features`, and a summary that starts with `subject`."""
        old_scores, new_scores = self._get_fold_scores(old_features), self._get_fold_scores(new_features)
        differences = new_scores - old_scores
        standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
        margin = margin_factor * stdtrit(len(differences) - 1, CONFIDENCE) * standard_error
        min_difference = MIN_RELATIVE_DIFFERENCE * abs(old_scores.mean()) + 1e-9
        threshold = (
            max(margin, self.threshold or min_difference) if margin_factor > 0 else margin - min_difference
        )
        return bool(differences.mean() > threshold), (
            f"{subject} changes the model's held-out {self.scorer_name} from {old_scores.mean():.4g} to "
            f"{new_scores.mean():.4g}: a difference of {differences.mean():+.4f} (standard error "
            f"{standard_error:.4f}); the required difference is {threshold:+.4f}."
        )

    def _get_fold_scores(self, features: Sequence[FeatureMatrix]) -> np.ndarray:
        scores = self.validator.get_scores(features)
        if not np.isfinite(scores).all():
            raise BalletError(
                f"`model.scorer: {self.scorer_name}` is undefined on some folds. Choose another scorer."
            )
        return scores
