"""Validates an in-memory feature or stage through the module that is generated from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from ballet.ci.acceptance import require_working
from ballet.ci.api import extract_candidate
from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.client.capture import CapturedModule, CaptureError, capture_for_validation, capture_module
from ballet.client.formatting import format_source
from ballet.client.session import Session
from ballet.feature import Feature
from ballet.lifecycle.structure import check_source_size
from ballet.project import Project
from ballet.reporting.notebook import VerdictResult
from ballet.stage import Stage
from ballet.verdict import Check, Verdict

_MAX_TITLE_LENGTH = 200  # Characters. The default title is a repr, which can be arbitrarily long.


def validate_draft(
    session: Session,
    feature: Feature | Stage,
    table: pd.DataFrame | None,
    target: Any,
    subsample: bool,
    run_checks: Callable[[Validator, Submission], Verdict],
) -> VerdictResult:
    """Capture `feature` as a module and apply `run_checks` to it. A capture error becomes a failed API check."""
    name = get_draft_name(feature)
    try:
        module = capture_for_validation(feature, _get_allowed_imports(session.project))
    except CaptureError as error:
        check = Check(group="api", name="can be written as a file", passed=False, cause=str(error))
        return create_verdict_result(Verdict(contribution=name, checks=[check]), feature, "")
    if (rejection := reject_oversized_source(name, feature, module.source)) is not None:
        return rejection
    tip, accepted_sources = session.get_accepted_sources()
    with session.open_validator(table, target, subsample) as validator:
        verdict = run_checks(
            validator, Submission(name, module.source, accepted_sources, tip, notes=module.notes)
        )
    return create_verdict_result(verdict, feature, "" if module.is_pickled else module.source)


def reject_oversized_source(name: str, feature: Feature | Stage, source: str) -> VerdictResult | None:
    """Return the rejection of `feature` as the contribution `name`, if `source` exceeds the file size limit."""
    if size_failure := check_source_size(name, "", len(source.encode())):
        return create_verdict_result(Verdict(contribution=name, checks=[size_failure]), feature, "")
    return None


def run_api_checks(validator: Validator, submission: Submission) -> Verdict:
    """Return a verdict on `submission` that has the API checks and no assessment."""
    extraction = extract_candidate(validator.extractor, submission)
    if submission.name not in extraction:
        require_working(extraction)
    report = extraction[submission.name].report
    return Verdict(contribution=submission.name, checks=report.checks, printed=report.printed)


def capture_formatted(project: Project, feature: Feature | Stage) -> CapturedModule:
    """Capture `feature` as a module of `project`, formatted with Ruff."""
    module = capture_module(feature, _get_allowed_imports(project))
    return replace(module, source=format_source(module.source))


def get_draft_name(feature: Feature | Stage) -> str:
    """Return the placeholder contribution name under which an unsubmitted `feature` is validated."""
    return f"user_you/{'stage' if isinstance(feature, Stage) else 'feature'}_draft.py"


def create_verdict_result(verdict: Verdict, feature: Feature | Stage, source: str) -> VerdictResult:
    title = getattr(feature, "name", None) or repr(feature)
    return VerdictResult(**dict(verdict), title=str(title)[:_MAX_TITLE_LENGTH], source=source)


def _get_allowed_imports(project: Project) -> list[str]:
    return [project.config.package, *project.config.allowed_imports]
