"""The pull request jobs after the structure job. Each runs in a checkout of the plan's base commit."""

from pathlib import Path

from ballet.ci.acceptance import Acceptance
from ballet.ci.actions.artifact import decrypt_artifact, encrypt_artifact
from ballet.ci.api import extract_accepted, extract_candidate
from ballet.ci.submission import Submission
from ballet.errors import BalletError
from ballet.lifecycle.plan import Plan
from ballet.lifecycle.privacy import redact_verdict
from ballet.project import Project, decode_source_file
from ballet.runtime.temporary import create_temporary_directory
from ballet.verdict import Check, Verdict
from ballet.workers.extractor import Extractor
from ballet.workers.result import ExtractionResult, Report

ACCEPTED_FILE, CANDIDATE_FILE = "accepted.sealed", "candidate.sealed"


def write_accepted_artifact(project: Project, plan: Plan, directory: Path) -> str:
    """Extract the accepted contributions into an artifact in `directory`, and return its digest.

    This job never receives the candidate's source, so the candidate cannot alter the baseline values.
    """
    with Extractor(project, cache=False) as extractor:
        extraction = extract_accepted(extractor, _create_submission(project, plan))
        return encrypt_artifact({"": extraction}, extractor.dataset, directory / ACCEPTED_FILE)


def write_candidate_artifact(project: Project, plan: Plan, directory: Path) -> str:
    """Extract the candidate into an artifact in `directory`, and return its digest.

    For a stage, the artifact also contains the accepted features computed on the stage's output.
    """
    name = plan.contribution
    with Extractor(project, cache=False) as extractor:
        try:
            source = decode_source_file((project.contrib_dir / name).read_bytes(), name)
        except BalletError as error:
            failed_check = Check(group="api", name="text encoding", passed=False, cause=str(error))
            extraction = {name: ExtractionResult(Report(checks=[failed_check]))}
        else:
            extraction = extract_candidate(extractor, _create_submission(project, plan, source))
        return encrypt_artifact({"": extraction}, extractor.dataset, directory / CANDIDATE_FILE)


def evaluate_artifacts(
    project: Project, plan: Plan, directory: Path, accepted_digest: str, candidate_digest: str
) -> Verdict:
    """Compute the redacted verdict from the two artifacts in `directory`. Runs no contributed code."""
    dataset = project.load_dataset()
    with create_temporary_directory() as temporary_path:
        before = decrypt_artifact(
            directory / ACCEPTED_FILE, accepted_digest, dataset, Path(temporary_path, "accepted")
        )
        after = decrypt_artifact(
            directory / CANDIDATE_FILE, candidate_digest, dataset, Path(temporary_path, "candidate")
        )
        acceptance = Acceptance(project.config, dataset)
        verdict = acceptance.create_verdict(
            _create_submission(project, plan), before.get("", {}), after.get("", {})
        )
    return redact_verdict(verdict, project.config, plan.verdict.review_reasons)


def _create_submission(project: Project, plan: Plan, source: str | None = None) -> Submission:
    """Create the submission for `plan`. Without `source`, a comment with the blob ID is the
    placeholder.
    """
    partial_verdict = plan.verdict
    return Submission(
        name=plan.contribution,
        source=f"# {plan.blob}\n" if source is None else source,
        accepted=project.read_sources(partial_verdict.base),
        base=partial_verdict.base,
        head=partial_verdict.head,
        checks=tuple(partial_verdict.checks),
        review_reasons=tuple(partial_verdict.review_reasons),
    )
