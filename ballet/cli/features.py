"""The `ballet features` command."""

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.analysis.discovery import (
    Discovery,
    FeatureFilter,
    FeatureListing,
    discover_features,
    format_gain,
)
lazy from ballet.analysis.snapshot import ProjectSnapshot
lazy from ballet.project import Project
lazy from ballet.reporting.columns import show_table
lazy from ballet.reporting.terminal import show_paragraph
lazy from ballet.workers.extractor import Extractor

_MAX_UNUSED_COLUMN_ROWS = 15  # Without --all, the remaining unused columns are listed by name only.


@click.command()
@click.option("--input", "column", metavar="COLUMN", help="List only features that read this column.")
@click.option("--step", metavar="NAME", help="List only features with this step, such as OneHotEncoder.")
@click.option("--author", metavar="USER", help="List only this user's features.")
@click.option("--search", metavar="TEXT", help="List only features and columns that match these terms.")
@click.option("--all", "show_all", is_flag=True, help="Show statistics for every unused column.")
@no_sandbox_option
@json_option
def features(
    column: str | None,
    step: str | None,
    author: str | None,
    search: str | None,
    show_all: bool,
    as_json: bool,
) -> None:
    """List the features with their importance, and rank the unused columns."""
    with show_progress("Measuring") as progress, Extractor(Project.find(), progress=progress) as extractor:
        snapshot = ProjectSnapshot.create(extractor)
        discovery = discover_features(snapshot, FeatureFilter(column, step, author, search), progress)
    output = Output(as_json)
    _show_features(output, discovery, len(snapshot.matrices))
    max_rows = len(discovery.unused_columns) if show_all else _MAX_UNUSED_COLUMN_ROWS
    _show_unused_columns(output, discovery, max_rows, has_baseline=snapshot.baseline is not None)
    output.print_document(discovery.model_dump(mode="json"))


def _show_features(output: Output, discovery: Discovery, total_count: int) -> None:
    if not total_count:
        output.print_message(
            "There are no features yet. Create one with `ballet start-new-feature`.", bold=True
        )
    elif len(discovery.features) < total_count:
        output.print_message(f"Features that match: {len(discovery.features)} of {total_count}", bold=True)
    else:
        output.print_message(f"Features: {total_count}", bold=True)
    if discovery.features:
        rows = [
            (
                _format_name(listing),
                format_gain(listing.alone),
                format_gain(listing.given_rest),
                f"{listing.width:,}",
                *_format_inputs_and_steps(listing),
            )
            for listing in discovery.features
        ]
        header = ("Feature", "Alone", "Given rest", "Width", "Inputs", "Steps")
        show_table(output, header, rows, numeric_indices=(1, 2, 3))
        show_paragraph(output, "Each percentage is the reduction in held-out loss.", dim=True)
    if discovery.stages:
        output.print_message("\nStages (applied to the table before the features)", bold=True)
        stage_rows = [
            (_format_name(listing), *_format_inputs_and_steps(listing)) for listing in discovery.stages
        ]
        show_table(output, ("Stage", "Inputs", "Steps"), stage_rows)
    for name, cause in discovery.broken.items():
        output.print_message()
        show_paragraph(output, f"{name} failed and was skipped. {cause}", indent=0, fg="yellow")


def _format_name(listing: FeatureListing) -> str:
    return listing.name + " (pinned)" * listing.pinned + " (not merged)" * (not listing.merged)


def _format_inputs_and_steps(listing: FeatureListing) -> tuple[str, str]:
    return ", ".join(listing.inputs), ", ".join(listing.steps)


def _show_unused_columns(output: Output, discovery: Discovery, max_rows: int, has_baseline: bool) -> None:
    if not (columns := discovery.unused_columns):
        return
    heading = "Columns that only the baseline reads" if has_baseline else "Unused columns"
    output.print_message(f"\n{heading}: {len(columns)} of {len(discovery.columns)}", bold=True)
    rows = [
        (
            column.name + " (identifier)" * column.is_identifier + " (may leak)" * column.may_leak,
            format_gain(column.alone if has_baseline else column.gain),
            column.kind,
            f"{column.distinct:,}",
            _format_missing_fraction(column.missing),
        )
        for column in columns[:max_rows]
    ]
    header = ("Column", "Alone" if has_baseline else "Would add", "Type", "Distinct", "Missing")
    show_table(output, header, rows, numeric_indices=(1, 3, 4))
    if leaking_names := [column.name for column in columns if column.may_leak]:
        warning = (
            f"Possible target leakage: {' or '.join(leaking_names)} would remove almost all held-out loss, "
            "or numbers rows that were sorted by the target. "
            "If a column is not available at prediction time, list it under `exclude` in ballet.yml."
        )
        output.print_message()
        show_paragraph(output, warning, label="Warning: ", fg="yellow")
    if remaining_columns := columns[max_rows:]:
        output.print_message()
        show_paragraph(output, ", ".join(column.name for column in remaining_columns), label="Remaining: ")


def _format_missing_fraction(fraction: float) -> str:
    return "" if not fraction else "<1%" if fraction < 0.01 else f"{fraction:.0%}"
