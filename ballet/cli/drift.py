"""The command `drift`. Its body runs in a worker process."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from ballet.cli.engineer import find_project_to_fit, side_table_option
from ballet.cli.reading import TableLocation, add_read_options, declare_read_flags
from ballet.reporting.output import Output, json_option
from ballet.runtime.formatting import format_count
lazy from ballet.analysis.drift import ALPHA, detect_drift
lazy from ballet.analysis.drift.reading import read_batches
lazy from ballet.batch.fitting import fit_project, get_read_options, replace_side_tables
lazy from ballet.config.data import ReadOptions
lazy from ballet.pipeline import FeaturePipeline
lazy from ballet.tables.locations import Location
lazy from ballet.workers.commands import TimeoutFactory, run_command


@click.command()
@click.argument("input_path", metavar="TABLE", type=TableLocation())
@click.option(
    "--pipeline",
    "pipeline_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Compare with the training rows of a saved pipeline.",
)
@side_table_option
@click.option("--check", "fails_on_drift", is_flag=True, help="Exit with status 1 if a feature drifted.")
@declare_read_flags
@json_option
def drift(fails_on_drift: bool, as_json: bool, **options: Any) -> None:
    """Compare TABLE's rows with the training rows, feature by feature.

    It compares distributions, missing and filled values, unseen categories, and the gain if TABLE has the target.
    With --pipeline, no project is needed; that file contains code, so use only one that you trust.
    """
    report = run_command(partial(_compare_rows, **options), None)
    output = Output(as_json)
    output.print_message(
        f"{len(report['drifted']):,} of {format_count(len(report['features']), 'feature')} drifted: "
        f"{format_count(report['rows'], 'row')} against {report['training_rows']:,} training rows."
    )
    for name in report["drifted"]:
        output.print_message(name, bold=True)
        for check in (check for check in report["features"][name] if check["drifted"]):
            column = f"{check['column']}: " if check["column"] else ""
            output.print_message(
                f"  {check['check']:<12}  {column}{check['new']:.1%} {check['event']}; "
                f"{check['training']:.1%} in training"
            )
    output.print_document(report)
    if fails_on_drift and report["drifted"]:
        click.get_current_context().exit(1)


@add_read_options
def _compare_rows(
    apply_timeout: TimeoutFactory,
    *,
    input_path: Location,
    pipeline_path: Path | None,
    side_table_paths: dict[str, Location],
    read_options: ReadOptions,
) -> dict[str, Any]:
    """The body of `drift`. Returns its JSON document."""
    if pipeline_path:
        pipeline = FeaturePipeline.load(pipeline_path)
    else:
        pipeline = fit_project(find_project_to_fit(), apply_timeout)
    pipeline = replace_side_tables(pipeline, side_table_paths)
    report = detect_drift(
        pipeline, read_batches(pipeline, input_path, get_read_options(pipeline, read_options))
    )
    return {
        "drifted": report.drifted_names,
        "rows": report.row_count,
        "training_rows": report.training_row_count,
        "alpha": ALPHA,
        "features": {
            name: [asdict(check) | {"drifted": check.is_drifted} for check in checks]
            for name, checks in report.checks.items()
        },
    }
