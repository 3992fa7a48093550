"""The workflow steps that need no GitHub client. They read their inputs from the runner's environment."""

import re
from collections.abc import Callable
from pathlib import Path

from ballet.ci.actions import runner
from ballet.errors import BalletError
from ballet.lifecycle.plan import Plan
from ballet.project import Project
lazy from ballet.ci.actions.pruning import prune_from_artifact, write_snapshot_artifact
lazy from ballet.ci.actions.validation import (
    evaluate_artifacts,
    write_accepted_artifact,
    write_candidate_artifact,
)
lazy from ballet.lifecycle.lineage import read_changes

_PULL_PATTERN = re.compile(r"(?P<number>\d+)|refs/heads/gh-readonly-queue/.+/pr-(?P<queued_number>\d+)-\w+")


def get_pull_request_number() -> int:
    """Return the number in the variable PULL, which is either the number or the ref of its merge group."""
    match = _PULL_PATTERN.fullmatch(runner.get_required_variable("PULL"))
    if match is None:
        raise BalletError("PULL must be a pull request number, or the ref of a merge group.")
    return int(match["number"] or match["queued_number"])


def get_artifact_directory() -> Path:
    """Return the directory that the workflows upload and download, and create it if necessary."""
    directory = Path(runner.get_required_variable("RUNNER_TEMP"), "parcels")
    directory.mkdir(exist_ok=True)
    return directory


def report_plan(plan: Plan, base: str) -> None:
    """Report the failed check in `plan`, or pass `plan` and the commit `base` to the later jobs."""
    if plan.verdict.failure:
        runner.report_verdict(plan.verdict)
        return
    if plan.kind != "contribution":
        description = "a removal requested by pruning" if plan.kind == "removal" else "not a contribution"
        runner.write_job_summary(f"This pull request is {description}, so there is nothing to validate.")
    runner.set_outputs(kind=plan.kind, base=base, plan=plan.model_dump_json())


def write_candidate_file(project: Project, read_blob: Callable[[str], bytes]) -> None:
    """Write the plan's contribution, downloaded with `read_blob`, into the working tree of `project`."""
    plan = _read_plan()
    file = project.contrib_dir / plan.contribution
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(read_blob(plan.blob or ""))


def run_extraction(project: Project, artifact_name: str) -> None:
    """Write the artifact `artifact_name` ("accepted", "candidate" or "survey"), and output its digest."""
    with runner.redact_errors(project.config):
        directory = get_artifact_directory()
        if artifact_name == "survey":
            digest = write_snapshot_artifact(project, directory)
        elif artifact_name == "accepted":
            digest = write_accepted_artifact(project, _read_plan(), directory)
        else:
            digest = write_candidate_artifact(project, _read_plan(), directory)
    runner.set_outputs(digest=digest)


def run_acceptance(project: Project) -> None:
    """Compute the verdict from the "accepted" and "candidate" artifacts, and log it."""
    plan = _read_plan()
    accepted_digest = runner.get_required_variable("ACCEPTED_DIGEST")
    candidate_digest = runner.get_required_variable("CANDIDATE_DIGEST")
    with runner.redact_errors(project.config):
        verdict = evaluate_artifacts(
            project, plan, get_artifact_directory(), accepted_digest, candidate_digest
        )
    runner.log_verdict(verdict, plan.pull)


def run_pruning(project: Project) -> None:
    """Compute the pruning from the "survey" artifact, and log it."""
    digest = runner.get_required_variable("SURVEY_DIGEST")
    with runner.redact_errors(project.config):
        pruning = prune_from_artifact(project, get_artifact_directory(), digest, read_changes(project))
    runner.log_pruning(pruning)


def _read_plan() -> Plan:
    return Plan.model_validate_json(runner.get_required_variable("PLAN"))
