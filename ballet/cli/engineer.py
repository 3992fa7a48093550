"""The commands `engineer-features` and `fit`. Their bodies run in a worker process."""

from contextlib import ExitStack, nullcontext, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import click

from ballet.cli.inspection import read_pipeline_facts
from ballet.cli.reading import TableLocation, add_read_options, declare_read_flags
from ballet.errors import BalletError
from ballet.reporting.output import Output, json_option, show_progress
from ballet.runtime.formatting import format_count
lazy from ballet.batch.batching import BatchInput
lazy from ballet.batch.cluster import connect_to_scheduler
lazy from ballet.batch.fitting import (
    cross_fit_project,
    fit_project,
    get_read_options,
    iterate_data_paths,
    replace_side_tables,
)
lazy from ballet.batch.job import BatchJob
lazy from ballet.config.data import ReadOptions
lazy from ballet.pipeline import FeaturePipeline
lazy from ballet.project import Project
lazy from ballet.runtime.extras import require_extra
lazy from ballet.serialization.header import require_replaceable
lazy from ballet.tables.locations import Location, require_separate, translate_storage_errors
lazy from ballet.tables.output_directory import require_writable
lazy from ballet.workers.commands import TimeoutFactory, run_command

_EXISTING_PATH = click.Path(exists=True, path_type=Path)


def _parse_side_tables(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> dict[str, Location]:
    assignments = [value.partition("=") for value in values]
    if not all(name and path for name, _, path in assignments):
        raise click.BadParameter("expected NAME=FILE.")
    return {name: TableLocation().convert(path, param, ctx) for name, _, path in assignments}


side_table_option = click.option(
    "--table",
    "side_table_paths",
    multiple=True,
    metavar="NAME=FILE",
    callback=_parse_side_tables,
    help="Replace a side table with a newer file, or with outcomes=FILE add newer labeled rows. Repeatable.",
)


def find_project_to_fit() -> Project:
    try:
        return Project.find()
    except BalletError as error:
        raise BalletError(
            f"{error}\nWith --pipeline FILE, from `ballet fit`, no project is needed."
        ) from error


@click.command()
@click.argument("input_path", metavar="INPUT", type=TableLocation())
@click.argument("output_path", metavar="OUTPUT", type=TableLocation(exists=False))
@click.option(
    "--pipeline",
    "pipeline_path",
    type=_EXISTING_PATH,
    metavar="FILE",
    help="Use a pipeline saved by `ballet fit`.",
)
@click.option(
    "--keep",
    "passthrough_columns",
    multiple=True,
    metavar="COLUMN",
    help="Copy this input column, such as an ID.",
)
@side_table_option
@click.option("--scheduler", metavar="ADDRESS", help="Transform on this Dask cluster.")
@click.option(
    "--batch-rows", "batch_row_count", type=click.IntRange(1), metavar="N", help="Transform N rows at a time."
)
@declare_read_flags
@json_option
def engineer_features(output_path: Location, as_json: bool, **options: Any) -> None:
    """Fit on the project's data, and write the features of INPUT's rows to OUTPUT.

    INPUT is a table, a directory of Parquet files or a Delta table, and needs no target. Training rows that have
    all their columns and the target get out-of-fold values. OUTPUT ends in .csv, .tsv, .parquet, .xlsx or
    .jsonl; a name with no extension becomes a directory of Parquet files. Both may be URLs, such as
    s3://bucket/rows. With --pipeline, no project is needed; that file contains code, so use only one that you trust.
    """
    if options["scheduler"]:
        require_extra("dask")
    summary = run_command(partial(_write_features, output_path=output_path, **options), output_path)
    output = Output(as_json)
    output.print_message(
        f"Wrote {output_path}: {format_count(summary['rows'], 'row')} "
        f"by {format_count(len(summary['columns']), 'column')}."
    )
    if summary["out_of_fold_rows"]:
        output.print_message(
            f"  {format_count(summary['out_of_fold_rows'], 'training row')} got out-of-fold values."
        )
    for name, row_count in summary["filled"].items():
        output.print_message(
            f"  {name} had no finite value in {format_count(row_count, 'row')}; its training medians were used."
        )
    for warning in summary["remarks"]:
        output.print_message(f"  {warning}")
    output.print_document({"output": str(output_path), **summary})


@add_read_options
def _write_features(
    apply_timeout: TimeoutFactory,
    *,
    input_path: Location,
    output_path: Location,
    pipeline_path: Path | None,
    passthrough_columns: tuple[str, ...],
    side_table_paths: dict[str, Location],
    scheduler: str | None,
    batch_row_count: int | None,
    read_options: ReadOptions,
) -> dict[str, Any]:
    """The body of `engineer-features`. Returns the keys of its JSON document."""
    protected_paths = [input_path, *side_table_paths.values(), *([pipeline_path] if pipeline_path else [])]
    with suppress(BalletError) if pipeline_path else nullcontext():
        project = find_project_to_fit()
        protected_paths += iterate_data_paths(project, output_path)
    with translate_storage_errors(output_path):
        require_separate(output_path, protected_paths)
        require_writable(output_path)
    with ExitStack() as stack:
        client = stack.enter_context(connect_to_scheduler(scheduler)) if scheduler else None
        progress = stack.enter_context(show_progress("Engineering features"))
        if pipeline_path:
            pipeline = FeaturePipeline.load(pipeline_path)
            load_training_values = partial(copy, pipeline.training_values_)
            pipeline.training_values_ = None  # A cluster's workers do not need them.
        else:
            pipeline = fit_project(project, apply_timeout)
            load_training_values = partial(cross_fit_project, project, pipeline, apply_timeout)
        pipeline = replace_side_tables(pipeline, side_table_paths)
        input_options = get_read_options(pipeline, read_options)
        batch_input = BatchInput(pipeline, input_path, input_options, passthrough_columns, batch_row_count)
        job = BatchJob(batch_input, load_training_values, progress)
        job.write_output(output_path, client)
    return {
        "rows": job.row_count,
        "columns": batch_input.output_columns,
        "out_of_fold_rows": len(job.matches.input_indices),
        "filled": dict(job.summary.filled_counts),
        "remarks": job.summary.warnings,
    }


@click.command()
@click.argument("output_path", metavar="OUTPUT", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def fit(output_path: Path, as_json: bool) -> None:
    """Fit the pipeline on the project's data and save it, for `engineer-features --pipeline OUTPUT`."""
    features, columns, is_private = run_command(partial(_fit_and_save, output_path=output_path), output_path)
    output = Output(as_json)
    output.print_message(
        f"Saved {output_path}: {format_count(len(features), 'feature')} "
        f"in {format_count(len(columns), 'column')}."
    )
    for path in read_pipeline_facts(output_path).uncommitted_files:
        output.print_message(f"  It includes the uncommitted file {path}.")
    if is_private:
        output.print_message(
            "  It contains values learned from private rows, and any side tables. Protect it as you do that data."
        )
    output.print_document({"output": str(output_path), "features": features, "columns": columns})


def _fit_and_save(apply_timeout: TimeoutFactory, *, output_path: Path) -> tuple[list[str], list[str], bool]:
    """The body of `fit`. Returns the feature names, the column names, and whether the data is private."""
    project = Project.find()
    require_replaceable(output_path)
    pipeline = fit_project(project, apply_timeout)
    pipeline.training_values_ = cross_fit_project(project, pipeline, apply_timeout)
    pipeline.save(output_path)
    columns = list(map(str, pipeline.get_feature_names_out()))
    return list(pipeline.features_), columns, project.config.data.is_private
