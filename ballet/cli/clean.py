"""`ballet clean`: detect and repair erroneous cells in a table file."""

from pathlib import Path

import click

from ballet.cli.reading import TableLocation, add_read_options
from ballet.errors import BalletError
from ballet.reporting.output import Output, json_option, show_progress
from ballet.runtime.formatting import format_count
lazy from ballet.config import CONFIG_FILE, Config
lazy from ballet.config.data import ReadOptions
lazy from ballet.project import Project
lazy from ballet.reclean import ReClean
lazy from ballet.reclean.files import FileRepair, repair_file
lazy from ballet.reclean.reports import read_reviewed_edits, require_report_format, write_report
lazy from ballet.tables import OpenTable, get_data_paths, open_table, read_table
lazy from ballet.tables.editing import Changes
lazy from ballet.tables.files import get_format
lazy from ballet.tables.locations import Location, require_separate
lazy from ballet.tables.sources import get_data_urls

MAX_PRINTED_CHANGES = 10
MAX_PRINTED_CELL_LENGTH = 40
INPUT_PATH = TableLocation()
OUTPUT_PATH = TableLocation(exists=False, dir_okay=False)


@click.command()
@click.argument("table_path", metavar="TABLE", type=INPUT_PATH)
@click.option(
    "--output", "output_path", required=True, type=OUTPUT_PATH, help="The path of the repaired table."
)
@click.option(
    "--target", metavar="COLUMN", help="The column to predict; never modified. Default: the project's target."
)
@click.option(
    "--valid", "validation_path", type=INPUT_PATH, help="Trusted rows to score repairs on. Requires --target."
)
@click.option(
    "--report",
    "report_path",
    type=OUTPUT_PATH,
    help="Write all changes, suspects and scores: .json, or a table such as .csv.",
)
@click.option(
    "--apply-report",
    "reviewed_path",
    type=INPUT_PATH,
    help="Apply this report, after you have edited it. Replaces detection.",
)
@click.option(
    "--mask", "mask_path", type=INPUT_PATH, help="A table with 1 in each erroneous cell. Replaces detection."
)
@click.option(
    "--selection",
    type=click.Choice(["auto", "restoration", "policy", "faithful"]),
    default="auto",
    show_default=True,
    help="The method that selects the repair tools.",
)
@click.option(
    "--blanks",
    type=click.Choice(["auto", "fill", "infer", "keep"]),
    default="auto",
    show_default=True,
    help="Impute all missing values, the uninformative ones (infer), or none. auto infers only with a target.",
)
@click.option(
    "--suspects",
    type=click.Choice(["report", "repair"]),
    default="report",
    show_default=True,
    help="How findings without positive evidence of an error are treated.",
)
@click.option(
    "--entity",
    "entity_names",
    metavar="COLUMN",
    multiple=True,
    help="A key of the entity that conflicting rows describe. Repeatable. Default: inferred.",
)
@click.option("--source", "source_name", metavar="COLUMN", help="The column that names each row's source.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")
@add_read_options
@json_option
def clean(
    table_path: Location,
    output_path: Location,
    target: str | None,
    validation_path: Location | None,
    report_path: Location | None,
    reviewed_path: Location | None,
    mask_path: Location | None,
    selection: str,
    blanks: str,
    suspects: str,
    entity_names: tuple[str, ...],
    source_name: str | None,
    seed: int,
    read_options: ReadOptions,
    as_json: bool,
) -> None:
    """Write a copy of TABLE with its erroneous cells repaired and all other cells unchanged."""
    if reviewed_path and (report_path or validation_path or mask_path):
        raise click.UsageError("--apply-report cannot be combined with --report, --valid or --mask.")
    protected_paths = [path for path in (table_path, validation_path, mask_path, reviewed_path) if path]
    protected_paths += _list_project_data_paths([table_path, output_path, report_path or output_path])
    require_separate(output_path, protected_paths)
    if report_path:
        require_separate(report_path, [*protected_paths, output_path])
        require_report_format(report_path)

    output, source = Output(as_json), open_table(table_path, read_options)
    source.require_writable(output_path)
    for warning in source.warnings:
        output.print_message(warning)
    if reviewed_path:
        edits = read_reviewed_edits(reviewed_path, source)
        output.print_message(f"Changed {len(edits):,} of {source.table.size:,} cells.", bold=True)
        _write_output(output, source, output_path, edits)
        if as_json:
            output.print_document({"output": str(output_path), "changed": len(edits)})
        return
    config = _find_project_config(list(source.table))
    if target is None and config:
        target = config.target
        output.print_message(f"Using the project's target, {target!r}. That column is never modified.")
    excluded_names: list[str] = []
    if config and target == config.target:
        # A repair computed from an excluded column would leak it into a column that features read.
        key_names = (*entity_names, source_name)
        excluded_names = [name for name in config.exclude if name in source.table and name not in key_names]
    if excluded_names:
        output.print_message(
            f"Excluded by the project, so neither read nor modified: {', '.join(map(repr, excluded_names))}."
        )
    if target is None and (validation_path or selection in ("policy", "faithful")):
        option = "--valid" if validation_path else f"--selection {selection}"
        raise click.UsageError(f"{option} requires --target.")
    numeric_names = [
        name
        for name, column_type in read_options.columns.items()
        if column_type in ("integer", "number") and name not in (target, *excluded_names)
    ]
    cleaner = ReClean(
        selection=selection,
        blanks=blanks,
        suspects=suspects,
        entity=entity_names,
        source=source_name,
        numeric=numeric_names,
        random_state=seed,
    )
    with show_progress("Cleaning"):
        validation_source = open_table(validation_path, source.derive_options()) if validation_path else None
        mask = read_table(mask_path) if mask_path else None
        repair = repair_file(source, cleaner, target, validation_source, mask, excluded_names)
    if report_path:
        write_report(repair.report, report_path)
    _print_changes(output, repair, report_path)
    _print_suspects(output, repair, report_path)
    _print_selection(output, repair)
    _write_output(output, source, output_path, repair.edits)
    if as_json:
        output.print_document({"output": str(output_path), **repair.report})


def _find_project_config(column_names: list[str]) -> Config | None:
    """Return the settings of the project in the working directory, if its target is in `column_names`."""
    try:
        project = Project.find()
    except BalletError:
        return None
    return project.config if project.config.target in column_names else None


def _list_project_data_paths(paths: list[Location]) -> list[Location]:
    """Return the data paths of each project that contains the working directory or one of `paths`."""
    parents = (path.resolve().parents for path in paths if isinstance(path, Path))
    directories = {Path.cwd(), *Path.cwd().parents}.union(*parents)
    projects = [Project(directory) for directory in directories if (directory / CONFIG_FILE).is_file()]
    return [
        path
        for project in projects
        for path in (*get_data_paths(project.root, project.config.data), *get_data_urls(project.config.data))
    ]


def _write_output(output: Output, source: OpenTable, path: Location, edits: Changes) -> None:
    source.write(path, edits)
    if get_format(source.path) == "workbook" and not source.preserves_layout(path):
        output.print_message(f"{path} has only the table's values. Formulas are kept from .xlsx to .xlsx.")
    elif source.formula_cells and edits:
        output.print_message(
            "Formulas keep their stored results until a spreadsheet application recomputes them."
        )
    output.print_message(f"Wrote {path}.")


def _print_changes(output: Output, repair: FileRepair, report_path: Location | None) -> None:
    summary = repair.summary
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary["reasons"].items())
    heading = f"Changed {summary['changed']:,} of {summary['rows'] * summary['columns']:,} cells."
    output.print_message(f"{heading} Flagged: {reasons}." if reasons else heading, bold=True)
    for row, column, before, after, reason, tool in repair.changes.head(MAX_PRINTED_CHANGES).to_numpy():
        before, after = before[:MAX_PRINTED_CELL_LENGTH], after[:MAX_PRINTED_CELL_LENGTH]
        output.print_message(f"  row {row}, {column!r}: {before!r} -> {after!r} ({reason}; {tool})")
    if (omitted_count := summary["flagged"] - MAX_PRINTED_CHANGES) > 0:
        location = f", in {report_path}." if report_path else ". --report FILE lists them all."
        output.print_message(f"  and {omitted_count:,} more{location}")


def _print_suspects(output: Output, repair: FileRepair, report_path: Location | None) -> None:
    if not len(suspects := repair.suspects):
        return
    output.print_message(f"Suspects, which are unchanged: {len(suspects):,}.", bold=True)
    fields = ["row", "column", "before", "proposed", "reason"]
    for row, column, before, proposed, reason in suspects[fields].head(MAX_PRINTED_CHANGES).to_numpy():
        before, proposed = before[:MAX_PRINTED_CELL_LENGTH], proposed[:MAX_PRINTED_CELL_LENGTH]
        output.print_message(f"  row {row}, {column!r}: {before!r}, proposed {proposed!r} ({reason})")
    instruction = f"In {report_path}, set" if report_path else "Write --report FILE, set"
    output.print_message(
        f"{instruction} `apply` to yes for each one to repair, and pass it to --apply-report."
    )


def _print_selection(output: Output, repair: FileRepair) -> None:
    summary = repair.summary
    if records := summary["records"]:
        weighting = f", weighted by {records['source']!r}" if records["source"] else ""
        output.print_message(
            f"Rows with an equal {', '.join(map(repr, records['entity']))} voted{weighting}."
        )
    if column_names := summary["meaningful_blanks"]:
        output.print_message(
            f"Kept the missing values that are informative in {', '.join(map(repr, column_names))}."
        )
    if detector_names := summary["dropped_detectors"]:
        output.print_message(f"Not repaired, because that increased the loss: {', '.join(detector_names)}.")
    if rows := summary["damaged_targets"]:
        output.print_message(
            f"The target is missing or flagged in {format_count(len(rows), 'row')} "
            f"(first: row {rows[0]}). It is unchanged."
        )
    if scores := summary["held_out"]:
        output.print_message(
            f"Held-out {scores['metric']} on {scores['rows']:,} rows: "
            f"{scores['before']:.5g} before, {scores['after']:.5g} after (lower is better)."
        )
    for note in summary["notes"]:
        output.print_message(note)
