"""`ballet doctor`."""

from dataclasses import asdict
from itertools import chain

import click

from ballet.reporting.output import Output, json_option
lazy from ballet.analysis.diagnosis import diagnose_project
lazy from ballet.github_app.diagnosis import diagnose_repository
lazy from ballet.project import Project

_COLORS = {"warning": "yellow", "error": "red"}


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check this machine, the project and its GitHub repository, and print the fix for each finding.

    It changes nothing. The exit status is 1 if a finding is an error.
    """
    project, output, findings = Project.find(), Output(as_json), []
    for finding in chain(diagnose_project(project), diagnose_repository(project)):
        findings.append(finding)
        output.print_message(
            f"{finding.status:<8} {finding.check}: {finding.message}", fg=_COLORS.get(finding.status)
        )
        if finding.fix:
            output.print_message(f"{'':<8} Fix: {finding.fix}")
    has_error = any(finding.status == "error" for finding in findings)
    output.print_document({"ok": not has_error, "findings": [asdict(finding) for finding in findings]})
    if has_error:
        raise SystemExit(1)
