"""Evaluates proposed features together, and commits the subset that helps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ballet.ci.acceptance import require_working
from ballet.ci.api import extract_candidate, extract_checked
from ballet.ci.split_reviews import collect_split_reviews
from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.contribution import Sources
from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Assessment, Removal
from ballet.lifecycle.local import LocalForge
from ballet.lifecycle.policy import Decision, Proposal
from ballet.selection.joint import select_jointly
from ballet.selection.leaks.inputs import FeatureInputs
from ballet.verdict import Check, Pruning, Verdict
from ballet.workers.result import get_feature_matrices


@dataclass(frozen=True)
class Candidate:
    """A proposed feature, or the verdict that rejected it before it could be read."""

    origin: str
    """A file path, a branch name, `#` and a pull request's number, or a pruned contribution's name."""
    submission: Submission | Verdict
    content: bytes = b""
    """The file's bytes, unless `submission.head` is a local commit that has them."""
    message_trailer: str = ""

    @property
    def name(self) -> str | None:
        return self.submission.contribution if isinstance(self.submission, Verdict) else self.submission.name


@dataclass
class Reconsideration:
    """The result of `reconsider_features`. Its keys are contribution names, or origins in `reconsider_candidates`."""

    assessment: Assessment
    selected: list[str] = field(default_factory=list)
    review_names: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    removals: list[Removal] = field(default_factory=list)
    """The accepted contributions that are redundant once the selected features are added."""

    def create_verdict(self, key: str, name: str) -> Verdict:
        """Return the acceptance of the contribution `name`, whose key in `selected` is `key`."""
        summary = f"It was reconsidered with other proposals. {self.reasons[key]} {self.assessment.summary}"
        check = Check(group="acceptance", name="adds information", passed=True, cause=summary)
        assessment = self.assessment.model_copy(update={"summary": summary})
        return Verdict(contribution=name, checks=[check], assessment=assessment)


def reconsider_features(validator: Validator, accepted: Sources, proposals: Sources) -> Reconsideration:
    """Select among the new features in `proposals`, so that pruning the resulting project removes nothing."""
    extractor, acceptance = validator.extractor, validator.acceptance
    before = extractor.extract(accepted)
    require_working(before)
    # Run all API checks in parallel first. Then each proposal is checked without the others, which it may import.
    extract_checked(extractor, {**accepted, **proposals}, proposals)
    results = {
        name: extract_candidate(extractor, Submission(name, source, accepted))[name]
        for name, source in proposals.items()
    }
    failures = {
        name: result.report.failure.cause for name, result in results.items() if result.report.failure
    }
    selector = acceptance.get_selector(get_feature_matrices(before))

    def find_review_reasons(feature: FeatureMatrix) -> list[str]:
        name, dataset = feature.name, validator.dataset
        inputs = FeatureInputs(dataset.full_table, results[name].report.inputs)
        split_reasons = collect_split_reviews(acceptance.config, dataset, name, before, {name: results[name]})
        return [*selector.detect_leakage(feature, inputs), *split_reasons]

    working = {name: result for name, result in results.items() if name not in failures}
    selection = select_jointly(selector, get_feature_matrices(working), find_review_reasons)
    selected_names = [feature.name for feature in selection.selected]
    result = Reconsideration(
        selection.assessment, list(selected_names), selection.review_names, selection.reasons | failures
    )
    sources = {**accepted, **{name: proposals[name] for name in selected_names}}
    while result.selected and (removals := validator.prune(sources).removals):
        for removal in removals:
            del sources[removal.name]
            if removal.name in result.selected:
                result.selected.remove(removal.name)
                result.reasons[removal.name] = removal.summary
            else:
                result.removals.append(removal)
    if selected_names and not result.selected:
        # The removals relied on features that are not added.
        summary = "Pruning removes every feature of the subset."
        result.removals, result.assessment = [], Assessment(accepted=False, summary=summary)
    return result


def reconsider_candidates(
    validator: Validator, accepted: Sources, candidates: Sequence[Candidate]
) -> Reconsideration:
    """Call `reconsider_features` on the eligible `candidates`, and return its result by origin."""
    proposals: dict[str, str] = {}
    origins: dict[str, str] = {}
    exclusions, review_origins = {}, []
    for candidate in candidates:
        submission, origin = candidate.submission, candidate.origin
        if isinstance(submission, Verdict):
            exclusions[origin] = submission.failure.cause if submission.failure else "It proposes no feature."
        elif submission.name in accepted:
            exclusions[origin] = f"The project already has {submission.name}. An edit is validated by itself."
        elif submission.is_stage:
            exclusions[origin] = "It is a stage, which is validated by itself."
        elif submission.review_reasons:
            exclusions[origin] = " ".join(submission.review_reasons)
            review_origins.append(origin)
        elif submission.name in origins:
            exclusions[origin] = (
                f"{origins[submission.name]} also proposes {submission.name}, and came first."
            )
        else:
            proposals[submission.name], origins[submission.name] = submission.source, origin
    result = reconsider_features(validator, accepted, proposals)
    return Reconsideration(
        result.assessment,
        [origins[name] for name in result.selected],
        [*review_origins, *(origins[name] for name in result.review_names)],
        exclusions | {origins[name]: reason for name, reason in result.reasons.items()},
        result.removals,
    )


def commit_selection(forge: LocalForge, candidates: Sequence[Candidate], result: Reconsideration) -> None:
    """Create one commit per selected candidate and one for the removals, and publish them atomically."""
    candidates_by_origin = {candidate.origin: candidate for candidate in candidates}
    for origin in result.selected:
        candidate = candidates_by_origin[origin]
        name, head = candidate.name or "", candidate.submission.head
        verdict = result.create_verdict(origin, name)
        if head:
            forge.apply_decision(Decision("merge", "It was reconsidered."), Proposal(head, verdict))
        else:
            message = f"{forge.format_message(verdict)}\n{candidate.message_trailer}".rstrip()
            forge.add_contribution(name, candidate.content, f"{message}\n")
    forge.remove_contributions(Pruning(removals=result.removals))
    forge.publish_commits()
