"""The acceptance validator: computes a verdict from extracted arrays, and imports no contribution."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from ballet.ci.split_reviews import collect_split_reviews
from ballet.ci.submission import Submission
from ballet.config import Config
from ballet.config.selection import SelectionConfig
from ballet.contribution import get_contrib_path
from ballet.data.arrays import FeatureMatrix
from ballet.data.dataset import Dataset
from ballet.errors import BalletError
from ballet.evidence import Assessment
from ballet.selection import FeatureSelector, assess_stage
from ballet.selection.leaks.inputs import FeatureInputs
from ballet.verdict import Check, Verdict
from ballet.workers.result import Extraction, ExtractionResult, get_feature_matrices
lazy from ballet.pipeline.comparison import are_values_equal

# A merge adds one feature and an edit replaces one (two changes). Larger differences rebuild the selector.
_MAX_INCREMENTAL_CHANGES = 2


class BrokenProjectError(BalletError):
    """An accepted contribution fails its checks. This is an error, not a rejection of the candidate."""


def collect_failures(extraction: Mapping[str, ExtractionResult]) -> dict[str, Check]:
    """Return the failed check of each failing contribution in `extraction`, by name."""
    return {name: result.report.failure for name, result in extraction.items() if result.report.failure}


def require_working(extraction: Mapping[str, ExtractionResult], ignored_names: Collection[str] = ()) -> None:
    """Raise `BrokenProjectError` if a contribution in `extraction` fails and is not in `ignored_names`."""
    failures = {
        name: check for name, check in collect_failures(extraction).items() if name not in ignored_names
    }
    if failures:
        causes = "\n".join(
            f"  {name}{f', line {check.line}' if check.line else ''}: {check.cause}"
            for name, check in failures.items()
        )
        raise BrokenProjectError(
            f"The project is broken: accepted contributions fail their checks.\n{causes}\n"
            "Fix them with an edit, or remove them with `git rm`. Run `ballet check` for details."
        )


class Acceptance:
    """Computes verdicts, and reuses its `FeatureSelector` while the accepted features' values are
    unchanged.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config = config
        self.dataset = dataset
        self._selector: FeatureSelector | None = None
        self._selector_features: dict[str, FeatureMatrix] = {}

    @cached_property
    def _empty_selector(self) -> FeatureSelector:
        """A selector with the default rule and no accepted features."""
        selection = SelectionConfig(max_rows=self.config.selection.max_rows)
        return FeatureSelector(self.dataset.task, (), selection, self.config.model.get_objective_section())

    def get_selector(self, accepted: list[FeatureMatrix]) -> FeatureSelector:
        """Return a selector over `accepted`. Call `discard_feature` for each feature that it
        prunes.
        """
        requested = {feature.name: feature for feature in accepted}
        stale_names = [
            name for name, feature in self._selector_features.items() if requested.get(name) is not feature
        ]
        new_features = [
            feature for feature in accepted if self._selector_features.get(feature.name) is not feature
        ]
        if self._selector is None or len(stale_names) + len(new_features) > _MAX_INCREMENTAL_CHANGES:
            self._selector = FeatureSelector(
                self.dataset.task, accepted, self.config.selection, self.config.model
            )
        else:
            for name in stale_names:
                self._selector.remove(name)
            for feature in new_features:
                self._selector.add(feature)
        self._selector_features = requested
        return self._selector

    def discard_feature(self, name: str) -> None:
        """Record that the selector has pruned the feature `name`."""
        del self._selector_features[name]

    def create_verdict(self, submission: Submission, before: Extraction, after: Extraction) -> Verdict:
        """Evaluate `submission`, given `before` from `extract_accepted` and `after` from
        `extract_candidate`.
        """
        name = submission.name
        # If the edited contribution is broken, other failures are ignored, so that they can be fixed one at a
        # time.
        ignored_names = set(collect_failures(before)) if name in collect_failures(before) else set()
        require_working(before, ignored_names)
        if name not in after:
            require_working(after)
            raise BalletError(f"The extraction has no values for {name}.")
        report = after[name].report
        checks = [*submission.checks, *report.checks]
        notes = [*submission.notes, *report.notes]
        notes += [
            f"{ignored_name} is also broken, and was excluded."
            for ignored_name in sorted(ignored_names - {name})
        ]
        if not report.failure and (submission.is_stage or submission.edit):
            checks.append(self._check_accepted_contributions(submission, before, after, ignored_names))
        assessment = None
        if all(check.passed for check in checks):
            assessment = self._assess_submission(submission, before, after)
            checks.append(
                Check(
                    group="acceptance",
                    name="no worse than before" if submission.edit else "adds information",
                    passed=assessment.accepted,
                    cause=assessment.summary,
                    place=self._get_path(submission),
                    advice=assessment.advice,
                )
            )
            if unlabeled_count := self.dataset.unlabeled_count:
                notes.append(
                    f"{unlabeled_count:,} {'row' if unlabeled_count == 1 else 'rows'} with no target went unused."
                )
        review_reasons = [*submission.review_reasons, *(assessment.review_reasons if assessment else ())]
        if assessment and assessment.accepted:
            review_reasons += collect_split_reviews(self.config, self.dataset, name, before, after)
        location = {"place": self._get_path(submission)}
        return Verdict(
            contribution=name,
            edit=submission.edit,
            base=submission.base,
            head=submission.head,
            checks=[check if check.passed else check.model_copy(update=location) for check in checks],
            review_reasons=review_reasons,
            notes=notes,
            assessment=assessment,
            printed=report.printed,
        )

    def _get_path(self, submission: Submission) -> str:
        return submission.path or f"{get_contrib_path(self.config.package)}/{submission.name}"

    @staticmethod
    def _check_accepted_contributions(
        submission: Submission, before: Extraction, after: Extraction, ignored_names: set[str]
    ) -> Check:
        """Check that the contributions that work in `before` still return values in `after`."""
        causes = {
            name: check.cause for name, check in collect_failures(after).items() if name not in ignored_names
        }
        if not causes:
            causes = {
                name: "It returned no values."
                for name, result in before.items()
                if result.values and not (name in after and after[name].values)
            }
        name, cause = next(iter(causes.items()), ("", ""))
        return Check(
            group="api",
            name="the others still work",
            passed=not causes,
            cause=f"It breaks {name}, which was accepted. {cause}" if causes else "",
            advice="Keep the names, types and values that the accepted features depend on." if causes else "",
        )

    def _assess_submission(self, submission: Submission, before: Extraction, after: Extraction) -> Assessment:
        """Run the acceptance test for a stage, an edit or a new feature, depending on `submission`."""
        name = submission.name
        previous = before.get(name)
        is_previous_working = previous is not None and not previous.report.failure
        working = {
            accepted_name: result for accepted_name, result in before.items() if not result.report.failure
        }
        if submission.is_stage:
            staged = {
                accepted_name: after[accepted_name]
                for accepted_name, result in working.items()
                if result.values
            }
            assessment = assess_stage(
                self.dataset.task,
                get_feature_matrices(working),
                get_feature_matrices(staged),
                self.config.selection,
                criterion="edit" if submission.edit else "acceptance",
                model=self.config.model,
                has_baseline=self.config.baseline == "raw",
            )
            return self._add_review_reasons(assessment, self._review_staged_features(name, working, after))
        candidate = after[name].values
        if candidate is None:
            raise BalletError(f"The extraction has no values for {name}.")
        selector = self.get_selector(
            [values for values in get_feature_matrices(working) if values.name != name]
        )
        inputs = self._get_inputs(after[name])
        if not submission.edit:
            return selector.assess(candidate, inputs)
        old = previous.values if previous and is_previous_working else None
        assessment = selector.assess_edit(candidate, old, inputs)
        return self._add_review_reasons(assessment, self._review_dependent_features(name, working, after))

    def _get_inputs(self, result: ExtractionResult) -> FeatureInputs:
        return FeatureInputs(self.dataset.full_table, result.report.inputs)

    @staticmethod
    def _add_review_reasons(assessment: Assessment, review_reasons: Iterable[str]) -> Assessment:
        """Append `review_reasons` to `assessment`. They are not evaluated if it is a rejection."""
        if not assessment.accepted:
            return assessment
        return assessment.model_copy(update={"review_reasons": [*assessment.review_reasons, *review_reasons]})

    def _review_dependent_features(self, name: str, before: Extraction, after: Extraction) -> Iterator[str]:
        """Assess each feature whose values the edit of `name` changes, as if it had been edited itself.

        It must be no worse given the new versions of the others, and also by itself: the probe can rebuild a
        damaged feature from interactions, which the project's model may be unable to do.
        """
        for old, new in _iterate_changed_features(name, before, after):
            selector = self.get_selector(get_feature_matrices(after))
            inputs = self._get_inputs(after[new.name])
            assessment = selector.assess_edit(new, old, inputs)
            if assessment.accepted:
                assessment = self._empty_selector.assess_edit(new, old, inputs)
            if not assessment.accepted:
                yield (
                    f"The edit makes {new.name} worse, because that feature depends on the values of {name}. "
                    f"For {new.name}: {assessment.summary} Keep the values that it depends on, and propose the "
                    "change as a separate feature."
                )
            for reason in assessment.review_reasons:
                yield f"The edit changes {new.name}, which then needs review. {reason}"

    def _review_staged_features(self, name: str, before: Extraction, after: Extraction) -> Iterator[str]:
        """Yield a reason for each feature in which the stage `name` introduces target leakage."""
        selector = self._empty_selector
        for old, new in _iterate_changed_features(name, before, after):
            inputs = self._get_inputs(after[new.name])
            if (reasons := selector.detect_leakage(new, inputs)) and not selector.detect_leakage(old, inputs):
                yield f"The stage changes {new.name}, which then needs review. {reasons[0]}"


def _iterate_changed_features(
    submitted_name: str, before: Extraction, after: Extraction
) -> Iterator[tuple[FeatureMatrix, FeatureMatrix]]:
    """Yield the old and new values of each feature, except `submitted_name`, that differs in `after`."""
    for old in get_feature_matrices(before):
        new = after[old.name].values if old.name in after else None
        if (
            old.name != submitted_name
            and new
            and new is not old
            and not are_values_equal(old.matrix, new.matrix)
        ):
            yield old, new
