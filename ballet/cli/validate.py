"""`ballet validate`: computes the verdict for a file or a branch."""

from functools import partial
from pathlib import Path

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.ci.structure import read_branch, read_checkout, read_file
lazy from ballet.ci.submission import Submission
lazy from ballet.ci.validation import Validator
lazy from ballet.cli.watch import FileWatcher
lazy from ballet.project import Project
lazy from ballet.reporting.terminal import show_verdict
lazy from ballet.verdict import Verdict
lazy from ballet.workers.manager import WorkerManager


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--base", metavar="REF", help="Validate against this commit instead of the default branch.")
@click.option("--branch", metavar="REF", help="Validate this branch's change, without checking it out.")
@click.option("--watch", is_flag=True, help="Keep running, and validate FILE again each time it is saved.")
@no_sandbox_option
@json_option
def validate(file: Path | None, base: str | None, branch: str | None, watch: bool, as_json: bool) -> None:
    """Validate FILE, committed or not: run the API checks, then the acceptance test.

    Without FILE, validate the current branch's change, starting with the structure check.
    """
    if file and branch:
        raise click.UsageError("Pass FILE or --branch, not both.")
    if file and file.suffix == ".ipynb":
        raise click.UsageError("FILE must be a Python file. Inside a notebook, call b.validate(feature).")
    if watch:
        if not file:
            raise click.UsageError("--watch needs FILE.")
        read_submission = partial(_read_submission, file=file, base=base, branch=None)
        FileWatcher(file, read_submission, Output(as_json)).watch_file()
        return

    # Start the workers first, because their imports dominate the latency.
    with WorkerManager() as worker_manager:
        verdict = _compute_verdict(worker_manager, file, base, branch)
    output = Output(as_json)
    show_verdict(output, verdict)
    output.print_document(verdict.model_dump(mode="json"))
    raise SystemExit(0 if verdict.accepted else 1)


def _compute_verdict(
    worker_manager: WorkerManager, file: Path | None, base: str | None, branch: str | None
) -> Verdict:
    project = Project.find()
    if isinstance(submission := _read_submission(project, file, base, branch), Verdict):
        return submission
    with (
        show_progress("Running the features") as advance,
        Validator(project, progress=advance, worker_manager=worker_manager) as validator,
    ):
        return validator.validate(submission)


def _read_submission(
    project: Project, file: Path | None, base: str | None, branch: str | None
) -> Submission | Verdict:
    if file and not base and not project.has_git:
        return read_file(project, file, None)
    commit = project.repository.resolve_commit(base) if base else project.repository.get_tip()
    if branch:
        return read_branch(project, commit, project.repository.resolve_commit(branch), branch)
    return read_file(project, file, commit) if file else read_checkout(project, commit)
