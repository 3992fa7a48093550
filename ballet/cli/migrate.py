"""The command that rewrites a version 1 pipeline in the current format."""

from dataclasses import asdict
from pathlib import Path

import click

from ballet.reporting.output import Output, json_option
lazy from ballet.migration import migrate


@click.command()
@click.argument("old", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("new", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def migrate_pipeline(old: Path, new: Path, as_json: bool) -> None:
    """Rewrite OLD, a pipeline that Ballet 0.1.0 saved or pickled, as NEW, without a refit.

    Run it in the pipeline's project: the functions' source is taken from the checkout or its git history.
    OLD is never changed. Loading it runs code, so use only files that you trust.
    """
    report = migrate.migrate_pipeline(old, new)
    output = Output(as_json)
    for path, commit in report.sources.items():
        if commit:
            output.print_message(f"{path} was taken from commit {commit[:12]}.")
    for path in report.unverified_files:
        output.print_message(f"{path} is included unverified, because {old} has no copy to compare it with.")
    output.print_message(f"Wrote {new}. Load it with {report.loader}.")
    output.print_document({"output": str(new), **asdict(report)})
