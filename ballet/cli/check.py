"""The command `check`."""

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.ci.acceptance import collect_failures
lazy from ballet.ci.api import extract_checked
lazy from ballet.ci.structure import find_misnamed_files
lazy from ballet.errors import BalletError
lazy from ballet.project import Project
lazy from ballet.reporting.terminal import show_failed_check
lazy from ballet.workers.extractor import Extractor


@click.command()
@no_sandbox_option
@json_option
def check(as_json: bool) -> None:
    """Run every API check on every contribution on disk, for example after a data or dependency update.

    If a contribution fails a check, the exit status is 2.
    """
    project = Project.find()
    sources = project.read_sources()
    with show_progress("Checking") as progress, Extractor(project, progress=progress) as extractor:
        extraction = extract_checked(extractor, sources, sources)
        unlabeled_count = extractor.dataset.unlabeled_count
    failures = find_misnamed_files(project) | collect_failures(extraction)
    unchecked_names = [name for name in sources if name not in extraction]
    output = Output(as_json)
    for name, failure in failures.items():
        output.print_message(f"Broken: {name}", fg="red", bold=True)
        show_failed_check(output, failure)
    if unchecked_names:
        output.print_message(
            f"{len(unchecked_names)} more could not be checked, because they run after a stage that failed."
        )
    if not failures:
        output.print_message(
            f"{'The one contribution works' if len(sources) == 1 else f'All {len(sources)} contributions work'}."
        )
    failure_documents = {name: failure.model_dump(mode="json") for name, failure in failures.items()}
    output.print_document(
        {
            "broken": list(failures),
            "faults": failure_documents,
            "unchecked": unchecked_names,
            "unlabelled": unlabeled_count,
        }
    )
    if failures:
        raise BalletError(f"The project is broken at {', '.join(failures)}.")
