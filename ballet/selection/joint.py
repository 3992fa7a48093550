"""Selects, from many candidates, the subset whose small gains add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtri, ndtr

from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Assessment
from ballet.runtime.formatting import format_count
from ballet.runtime.threads import limit_to_one_thread
from ballet.selection.estimate import InformationEstimate, InformationEstimator
from ballet.selection.gfssf import GFSSF, PRUNING_ALPHA_FACTOR, find_significant_estimate
from ballet.selection.leaks.strength import detect_feature_leakage
from ballet.selection.messages import format_effect, format_method, join_names
from ballet.selection.probe.significance import ScoreTest
from ballet.selection.pruning import sum_estimates
from ballet.selection.selector import FeatureSelector
lazy from ballet.selection.models import stack_matrices

# These limits were chosen by judgment, and are measured by `python -m benchmarks.joint`.
MAX_ROUND_COUNT = 3
"""Each round estimates every remaining candidate's gain once."""
MAX_STEP_ALPHA = 0.1
"""After the first selection, the level is alpha per remaining candidate, up to this limit."""
EXPECTED_NOISE_COUNT = 0.3
"""A weak candidate's p-value must be below this count divided by the estimated count of noise candidates."""
MEMBER_ALPHA_RANGE = (0.008, 0.1)
"""The limits of that level. It is the fraction of noise that is selected among many weak, real candidates."""
MIN_P_VALUE = 1e-100
"""Keeps a chi-squared statistic finite."""

type Reviewer = Callable[[FeatureMatrix], list[str]]


@dataclass
class JointSelection:
    """The result of `select_jointly`.

    Attributes
    ----------
    selected : list of FeatureMatrix
        The candidates that help together, in the order of their selection.
    assessment : Assessment
        Their joint gain, and the p-value of the hypothesis that every candidate is noise.
    reasons : dict of str to str
        Why each candidate was or was not selected, by name.
    review_names : list of str
        The candidates that were excluded because they may leak the target.
    """

    selected: list[FeatureMatrix] = field(default_factory=list)
    assessment: Assessment = field(
        default_factory=lambda: Assessment(accepted=False, summary="There are no candidates to evaluate.")
    )
    reasons: dict[str, str] = field(default_factory=dict)
    review_names: list[str] = field(default_factory=list)


@limit_to_one_thread
def select_jointly(
    selector: FeatureSelector, candidates: Sequence[FeatureMatrix], review: Reviewer | None = None
) -> JointSelection:
    """Return the `candidates` that help together, given the accepted features of `selector`.

    Strong candidates are selected first. If the others are jointly significant, those that are unlikely to be
    noise follow. If all are noise, the probability of selecting any is about alpha, whatever their number. Under
    a rule other than GFSSF, the candidates are assessed in turn. The accepted set of `selector` is not modified.

    Parameters
    ----------
    selector : FeatureSelector
        The accepted features and the rule.
    candidates : sequence of FeatureMatrix
        Features whose names differ from each other and from those of the accepted features.
    review : callable, optional
        Returns a candidate's reasons for review, which exclude it. The default is `selector.detect_leakage`.

    Returns
    -------
    JointSelection
        The selected candidates. Pruning removes none of them.

    Examples
    --------
    >>> import numpy as np
    >>> from ballet.data.arrays import FeatureMatrix, Folds, Task
    >>> a, b, noise, error = np.random.default_rng(0).standard_normal((4, 300, 1))
    >>> task = Task((2 * a + b + error).ravel(), "regression", Folds("random", np.arange(300) % 5))
    >>> candidates = [FeatureMatrix("a", a), FeatureMatrix("b", b), FeatureMatrix("noise", noise)]
    >>> [feature.name for feature in select_jointly(FeatureSelector(task), candidates).selected]
    ['a', 'b']
    """
    result, review = JointSelection(), review or selector.detect_leakage
    candidates = sorted(candidates, key=lambda feature: feature.name)
    if not candidates:
        return result
    accepted, rule = selector.accepted, selector.rule
    try:
        if isinstance(rule, GFSSF):
            search = _JointSearch(rule, rule.estimator, accepted, review, result)
            remaining = search.select_candidates(candidates)
            if rule.estimator is not rule.held_out_estimator:
                search.select_probe_subset(remaining)
            for feature in result.selected:
                selector.add(feature)
        else:
            _assess_in_turn(selector, candidates, review, result)
        while result.selected and (removals := selector.prune([feature.name for feature in accepted])):
            result.reasons |= {removal.name: removal.summary for removal in removals}
            removed_names = {removal.name for removal in removals}
            result.selected = [feature for feature in result.selected if feature.name not in removed_names]
    finally:
        for name in {feature.name for feature in selector.accepted} - {feature.name for feature in accepted}:
            selector.remove(name)
    if isinstance(rule, GFSSF):
        search.assess_selection(len(candidates))
    else:
        summary = f"The project's rule accepts {len(result.selected)} of {len(candidates)}, assessed in turn."
        result.assessment = Assessment(accepted=bool(result.selected), summary=summary)
    return result


def _assess_in_turn(
    selector: FeatureSelector, candidates: Sequence[FeatureMatrix], review: Reviewer, result: JointSelection
) -> None:
    for feature in candidates:
        assessment = selector.assess(feature)
        result.reasons[feature.name] = assessment.summary
        if assessment.accepted and _admit(feature, assessment.review_reasons or review(feature), result):
            selector.add(feature)


def _admit(feature: FeatureMatrix, review_reasons: list[str], result: JointSelection) -> bool:
    """Add `feature` to the selection in `result`, unless it has `review_reasons`. Return whether it was added."""
    if review_reasons:
        result.reasons[feature.name] = " ".join(review_reasons)
        result.review_names.append(feature.name)
    else:
        result.selected.append(feature)
    return not review_reasons


class _JointSearch:
    """Forward selection by `estimator`, guarded by joint tests of the remaining candidates."""

    def __init__(
        self,
        rule: GFSSF,
        estimator: InformationEstimator,
        accepted: Sequence[FeatureMatrix],
        review: Reviewer,
        result: JointSelection,
    ) -> None:
        self.rule, self.accepted, self.review, self.result = rule, accepted, review, result
        self.estimator = estimator
        self.p_value = 1.0
        """That of the hypothesis that all candidates are noise."""
        self._estimates: dict[tuple[str, ...], InformationEstimate] = {}

    def select_candidates(self, candidates: Sequence[FeatureMatrix]) -> list[FeatureMatrix]:
        """Select from `candidates`, and return those that are neither selected nor need review."""
        pool, selected = list(candidates), self.result.selected
        for _ in range(MAX_ROUND_COUNT):
            previous_count = len(selected)
            pool = self._run_round(pool)
            if not pool or len(selected) == previous_count:
                break
        return pool

    def select_probe_subset(self, pool: Sequence[FeatureMatrix]) -> None:
        """Select the subset of `pool` that the probe selects, if `estimator` finds a gain in it as one feature.

        Refitting a model changes its loss by more than a weak candidate does, so it cannot rank such candidates.
        """
        result, conditioning = self.result, [*self.accepted, *self.result.selected]
        proposal = JointSelection()
        search = _JointSearch(self.rule, self.rule.held_out_estimator, conditioning, self.review, proposal)
        if len(pool) > 1:
            search.select_candidates(pool)
        if len(subset := proposal.selected) < 2:
            return
        union = FeatureMatrix(
            subset[0].name,
            stack_matrices([feature.matrix for feature in subset], len(self.rule.task.target)),
            out_of_fold=any(feature.out_of_fold for feature in subset),
        )
        estimate = self.estimator.estimate_information(union, conditioning)
        if find_significant_estimate(estimate, self.rule.alpha * PRUNING_ALPHA_FACTOR):
            if not result.selected:
                self.p_value = search.p_value
            result.selected += subset

    def _run_round(self, pool: Sequence[FeatureMatrix]) -> list[FeatureMatrix]:
        """Select from `pool`, strongest first, until the rest may be noise. Return the rest."""
        selected = self.result.selected
        ranking = [(feature, self._estimate_gain(feature, selected)) for feature in pool]
        ranking.sort(key=lambda entry: (min(self._get_p_values(entry[1])), -entry[1].nats))
        pool = [feature for feature, _ in ranking]
        p_values = np.array([self._get_p_values(estimate) for _, estimate in ranking])
        self.result.reasons |= {feature.name: _describe_exclusion(estimate) for feature, estimate in ranking}
        correlations = np.sqrt(self.rule.held_out_estimator.compute_similarity_matrix(pool, pool))
        np.fill_diagonal(correlations, 1)
        # Storey's estimate: half of the noise has a p-value above 0.5.
        noise_count = max(2 * np.count_nonzero(p_values[:, 1] > 0.5), 1)
        member_alpha = np.clip(EXPECTED_NOISE_COUNT / noise_count, *MEMBER_ALPHA_RANGE)
        if not selected:
            self.p_value = compute_joint_p_value(p_values, correlations)
        skipped: list[FeatureMatrix] = []
        has_weak_signal = False
        for index, feature in enumerate(pool):
            is_weak = p_values[index, 0] > self.rule.alpha
            if is_weak and p_values[index, 1] > member_alpha:
                skipped.append(feature)
                continue
            # Each strong candidate is tested with the weaker ones, so it is no evidence for them.
            if not (
                has_weak_signal
                or self._is_jointly_significant(p_values[index:], correlations[index:, index:])
            ):
                return [*skipped, *pool[index:]]
            has_weak_signal |= is_weak
            estimate = self._estimate_gain(feature, selected)
            individual_p_value, pooling_p_value = self._get_p_values(estimate)
            if individual_p_value > self.rule.alpha and (
                estimate.nats <= 0 or pooling_p_value > member_alpha
            ):
                self.result.reasons[feature.name] = _describe_exclusion(estimate)
                skipped.append(feature)
                continue
            marginal = self.rule.held_out_estimator.estimate_information(feature, ())
            _admit(feature, self.review(feature) or detect_feature_leakage(feature, marginal), self.result)
        return skipped

    def _is_jointly_significant(self, p_values: np.ndarray, correlations: np.ndarray) -> bool:
        alpha = self.rule.alpha
        if self.result.selected:
            alpha = max(alpha, min(alpha * len(p_values), MAX_STEP_ALPHA))
        return compute_joint_p_value(p_values, correlations) <= alpha

    def assess_selection(self, candidate_count: int) -> None:
        """Set the result's assessment, and clear its selection if the joint gain is below the threshold."""
        result, selected = self.result, self.result.selected
        candidates = format_count(candidate_count, "candidate")
        evidence = f"The joint p-value of {candidates} is {max(self.p_value, MIN_P_VALUE):.2g}"
        if not selected:
            summary = f"{evidence}; this project requires at most {self.rule.alpha:g}."
            if self.p_value <= self.rule.alpha:
                summary = f"{evidence}, but no candidate passes the tests for noise, leakage and pruning."
            result.assessment = Assessment(accepted=False, summary=summary, chance=self.p_value)
            return
        estimates = [self._estimate_gain(feature, selected[:index]) for index, feature in enumerate(selected)]
        joint = sum_estimates(estimates)
        penalties = self.rule.compute_penalties([*self.accepted, *selected])
        threshold = penalties.compute_threshold(sum(feature.width for feature in selected))
        is_accepted = joint.nats > threshold or any(
            find_significant_estimate(estimate, self.rule.alpha, penalties.compute_threshold(feature.width))
            for feature, estimate in zip(selected, estimates, strict=True)
        )
        summary = (
            f"The subset of {len(selected)} {format_effect(joint)} on the rows that selected it. {evidence}."
        )
        if not is_accepted:
            summary = f"The joint gain is too small. {summary}"
            result.selected = []
        for feature, estimate in zip(selected, estimates, strict=True):
            effect = f"Given the features selected before it, it {format_effect(estimate)}."
            result.reasons[feature.name] = effect if is_accepted else f"The joint gain is too small. {effect}"
        result.assessment = Assessment(
            accepted=is_accepted,
            summary=summary,
            details=[format_method(estimates[0])],
            gain=joint.gain,
            needed=joint.convert_to_gain(threshold),
            chance=self.p_value,
            rows=joint.sample.row_count,
        )

    def _estimate_gain(
        self, feature: FeatureMatrix, selected: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        key = (feature.name, *(member.name for member in selected))
        if key not in self._estimates:
            conditioning = sorted([*self.accepted, *selected], key=lambda member: member.name)
            self._estimates[key] = self.estimator.estimate_information(feature, conditioning)
        return self._estimates[key]

    def _get_p_values(self, estimate: InformationEstimate) -> tuple[float, float]:
        """Return the p-value of the rule's own test, or 1 if the gain fails it, and the p-value for pooling."""
        significant = find_significant_estimate(estimate, max(self.rule.alpha, MAX_STEP_ALPHA))
        individual_p_value = significant.p_value if significant else 1.0
        if estimate.pooling_p_value is not None:
            return individual_p_value, estimate.pooling_p_value
        return individual_p_value, max(estimate.p_value, estimate.requires_margin * _test_gain(estimate))


def _test_gain(estimate: InformationEstimate) -> float:
    """Return the p-value of a one-sided test that the gain of `estimate` is positive."""
    return float(ndtr(-estimate.nats / estimate.standard_error)) if estimate.standard_error else 1.0


def compute_joint_p_value(p_values: np.ndarray, correlations: np.ndarray) -> float:
    """Return the p-value of the hypothesis that all candidates are noise.

    Half of the level goes to a Bonferroni test, for a few strong candidates. The other half goes to a sum of
    chi-squared statistics, for many weak ones, whose variance accounts for the candidates' `correlations`.
    Each row of `p_values` has a candidate's p-values for the two tests.
    """
    individual_p_values, pooling_p_values = p_values.T
    if len(individual_p_values) == 1:
        return float(individual_p_values[0])
    statistic = chdtri(1, np.maximum(pooling_p_values, MIN_P_VALUE)).sum()
    sum_test = ScoreTest(statistic, np.linalg.eigvalsh(correlations), alpha_fraction=0.5)
    return min(2 * len(individual_p_values) * float(individual_p_values.min()), 2 * sum_test.p_value, 1.0)


def _describe_exclusion(estimate: InformationEstimate) -> str:
    if estimate.duplicated_names:
        return f"It duplicates {join_names(estimate.duplicated_names)}."
    return f"Given the other features, it {format_effect(estimate, include_p_value=True)}."
