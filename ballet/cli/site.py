"""The `ballet site` command."""

import os
from pathlib import Path

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.lifecycle.privacy import is_site_published
lazy from ballet.project import Project
lazy from ballet.reporting.site import build_site
lazy from ballet.workers.extractor import Extractor


@click.command()
@click.option(
    "--output",
    "output_directory",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The output directory. The default is site/ in the project.",
)
@click.option(
    "--private-repository",
    is_flag=True,
    help="Treat the data as private, unless ballet.yml sets `data.publish`.",
)
@no_sandbox_option
@json_option
def site(output_directory: Path | None, private_repository: bool, as_json: bool) -> None:
    """Build the working tree's static site: features, contributors, progress, prunings, clusters and badges.

    Only files that this command generated are overwritten.
    """
    project, output = Project.find(), Output(as_json)
    output_directory = output_directory or Path(os.path.relpath(project.root / "site"))
    with show_progress("Building the site") as progress, Extractor(project, progress=progress) as extractor:
        index_path = build_site(
            extractor, output_directory, private_repository=private_repository, progress=progress
        )
    is_redacted = not is_site_published(project.config, private_repository)
    output.print_message(f"Open {index_path} in a browser.")
    if is_redacted:
        output.print_message(
            "The data is private, so the site has no plots or scores. Set `data.publish: true` to include them."
        )
    output.print_document({"index": str(index_path.resolve()), "withheld": is_redacted})
