"""`ballet submit`."""

from pathlib import Path

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.ci.structure import read_file
lazy from ballet.ci.validation import Validator
lazy from ballet.github_app import submission
lazy from ballet.github_app.address import get_project_address
lazy from ballet.project import Project
lazy from ballet.reporting.terminal import show_verdict
lazy from ballet.verdict import Verdict


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--anyway", is_flag=True, help="Submit it even if it is rejected here.")
@no_sandbox_option
@json_option
def submit(file: Path, anyway: bool, as_json: bool) -> None:
    """Validate FILE, then open its pull request or update the one that is open.

    It forks the project if you cannot push to it, and creates a new file in the directory of your GitHub login.
    Your checkout is not modified. The token comes from GITHUB_TOKEN, GH_TOKEN or `gh`.
    """
    project, output = Project.find(), Output(as_json)
    get_project_address(project)[0].host.get_token()  # Fail on a missing token before the slow validation.
    candidate = read_file(project, file, project.repository.get_tip() if project.has_git else None)
    if isinstance(candidate, Verdict):
        verdict = candidate
    else:
        with (
            show_progress("Running the features") as report_progress,
            Validator(project, progress=report_progress) as validator,
        ):
            validator.extractor.runs_own_drafts = True
            verdict = validator.validate(candidate)
    show_verdict(output, verdict)
    url = None
    if not isinstance(candidate, Verdict) and (verdict.accepted or anyway):
        url = submission.submit_contribution(
            project, f"{file.absolute().parent.name}/{file.name}", candidate.source, verdict
        )
    output.print_message(f"\nIts pull request: {url}" if url else "\nNothing was submitted.")
    output.print_document({**verdict.model_dump(mode="json"), "url": url})
    raise SystemExit(0 if url else 1)
