"""`ballet quickstart`: creates a project from a table and a target."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from ballet.cli.reading import add_read_options
from ballet.reporting.output import Output, json_option
from ballet.runtime.formatting import format_count
lazy from ballet.config import Config, Problem
lazy from ballet.data.dataset import Dataset
lazy from ballet.github_app.setup import check_access, connect_repository
lazy from ballet.reporting.terminal import show_paragraph
lazy from ballet.tables import import_tables
lazy from ballet.template.baseline import find_leaking_columns
lazy from ballet.template.creation import (
    ProjectOptions,
    create_project,
    get_package_name,
    require_empty_directory,
)


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--data", required=True, metavar="FILE", help="The table: a file or a URL.")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--problem", type=click.Choice(["regression", "classification"]), help="By default, inferred.")
@click.option("--description", default="", metavar="TEXT", help="What the project predicts, and why.")
@click.option(
    "--baseline",
    type=click.Choice(["none", "raw"]),
    default="none",
    help="With raw, the project starts with all columns, and a feature must improve a model that has them.",
)
@click.option("--weight", metavar="COLUMN", help="Each row's sample weight or exposure.")
@click.option(
    "--exposure/--no-exposure",
    default=None,
    help="Whether the target is a total over --weight. By default, inferred for the Poisson and Tweedie losses.",
)
@click.option(
    "--loss",
    type=click.Choice(["squared_error", "poisson", "gamma", "tweedie", "quantile"]),
    help="The loss of a regression.",
)
@click.option("--quantile", type=float, help="With --loss quantile: between 0 and 1.  [default: 0.5]")
@click.option("--power", type=float, help="With --loss tweedie: between 1 and 2.  [default: 1.5]")
@click.option("--model", metavar="NAME", help="The model: lightgbm, xgboost, or an estimator's dotted path.")
@click.option("--scorer", metavar="NAME", help="A scikit-learn scorer's name, or a function's dotted path.")
@click.option("--package", metavar="NAME", help="The Python package's name; by default, from DIR.")
@click.option(
    "--exclude", multiple=True, metavar="COLUMN", help="A column that features must not read. Repeatable."
)
@click.option("--group", metavar="COLUMN", help="Hold out rows with the same value together.")
@click.option("--time", metavar="COLUMN", help="Split by time: fit on earlier rows, evaluate on later ones.")
@click.option("--holdout", metavar="FILE", help="Evaluate on the rows of this table.")
@click.option(
    "--split",
    "split_by",
    type=click.Choice(["random"]),
    help="Split at random, even if a column identifies repeated entities such as patients.",
)
@click.option("--table", "tables", multiple=True, metavar="NAME=FILE", help="A side table. Repeatable.")
@click.option(
    "--table-time",
    "table_times",
    multiple=True,
    metavar="NAME=COLUMN",
    help="A side table's time column, or `none` for a static table. By default, inferred. Repeatable.",
)
@click.option(
    "--row-time",
    metavar="COLUMN",
    help="Each row's prediction time, for point-in-time joins. By default, that of --time, or inferred.",
)
@click.option(
    "--label-delay", metavar="DURATION", help="How long after a row's time its target is known, such as 14D."
)
@click.option(
    "--private-data", is_flag=True, help="Keep the data out of git, and publish nothing from its rows."
)
@click.option("--github", metavar="OWNER/REPO", help="Create this repository and push to it.")
@click.option("--public", is_flag=True, help="With --github: a public repository, including the data.")
@click.option("--private", is_flag=True, help="With --github: a private repository.")
@click.option(
    "--upload-data/--no-upload-data",
    default=None,
    help="With --github: upload tables outside git. By default, only if they are not --private-data.",
)
@add_read_options
@json_option
def quickstart(
    directory: Path,
    data: str,
    target: str,
    problem: Problem | None,
    description: str,
    baseline: str,
    weight: str | None,
    exposure: bool | None,
    loss: str | None,
    quantile: float | None,
    power: float | None,
    model: str | None,
    scorer: str | None,
    package: str | None,
    exclude: tuple[str, ...],
    group: str | None,
    time: str | None,
    holdout: str | None,
    split_by: str | None,
    tables: tuple[str, ...],
    table_times: tuple[str, ...],
    row_time: str | None,
    label_delay: str | None,
    private_data: bool,
    github: str | None,
    public: bool,
    private: bool,
    upload_data: bool | None,
    read_options: Any,
    as_json: bool,
) -> None:
    """Create a working, committed project in DIR from a table and a target."""
    if public + private != bool(github):
        raise click.UsageError(
            "--github requires exactly one of --public and --private, and both require --github."
        )
    if sum(map(bool, (group, time, holdout, split_by))) > 1:
        raise click.UsageError("Choose one of --group, --time, --holdout and --split.")
    if not all(re.fullmatch(r"[^=]+=.+", table) for table in tables):
        raise click.UsageError("Write --table as NAME=FILE.")
    if not all(re.fullmatch(r"[^=]+=.+", table_time) for table_time in table_times):
        raise click.UsageError("Write --table-time as NAME=COLUMN, or NAME=none.")

    require_empty_directory(directory)
    package = get_package_name(directory, package)
    if github:
        check_access(github)
    side_tables = dict(table.split("=", 1) for table in tables)
    imported_tables = import_tables(
        data, read_options, package=package, private=private_data, holdout=holdout, tables=side_tables
    )
    if (
        github and imported_tables.environment and not private_data
    ):  # They are outside git only for their size.
        imported_tables.section["private"] = False
    split: dict[str, Any] = {"by": "holdout"} if holdout else {}
    if split_by:
        split = {"by": split_by, "confirmed": True}
    if column := group or time:
        split = {"by": "group" if group else "time", "column": column}
    time_columns = dict(table_time.split("=", 1) for table_time in table_times)
    model_section = {"estimator": model, "scorer": scorer, "loss": loss, "quantile": quantile, "power": power}
    options = ProjectOptions(
        target,
        package,
        problem,
        exclude,
        split,
        github or "",
        row_time,
        time_columns,
        label_delay=label_delay,
        description=description,
        baseline=baseline,
        weight=weight,
        exposure=exposure,
        model={key: value for key, value in model_section.items() if value is not None},
    )
    project, dataset = create_project(directory, imported_tables, options)

    output = Output(as_json)
    output.print_message(
        f"Created {directory}: {len(imported_tables.table):,} rows, "
        f"{format_count(dataset.table.shape[1], 'input column')}.",
        bold=True,
    )
    show_paragraph(output, _describe_problem(dataset, target, is_inferred=not (problem or loss)))
    show_paragraph(output, f"Its Python package is {project.config.package}.")
    if dataset.unlabeled_count:
        show_paragraph(
            output,
            f"Rows with a missing target, excluded from fitting and validation: {dataset.unlabeled_count:,}.",
        )
    for message in [
        *_iterate_objective_notes(dataset, project.config, exclude),
        *_iterate_split_notes(dataset, project.config, is_inferred=not split),
        *_iterate_side_table_notes(project.config),
        *_iterate_column_notes(dataset, project.config),
        *imported_tables.warnings,
    ]:
        show_paragraph(output, message)
    url = None
    if github:
        os.environ.update(imported_tables.environment)
        url = connect_repository(
            project, github, private, lambda text: show_paragraph(output, text, label="Note: "), upload_data
        )
        output.print_message(f"  Pushed to {url}")
    output.print_message(
        f"\nNext:\n  cd {shlex.quote(str(directory))}\n  ballet start-new-feature --user YOU --name IDEA"
    )
    output.print_document(
        {
            "directory": str(project.root),
            "package": package,
            "problem": project.config.problem,
            "baseline": project.config.baseline,
            "weight": project.config.weight,
            "exposure": project.config.exposure,
            "exclude": project.config.exclude,
            "split": project.config.split.model_dump(exclude_none=True),
            "table_times": {name: table.time or None for name, table in project.config.data.tables.items()},
            "rows": len(dataset.table),
            "unlabelled": dataset.unlabeled_count,
            "remarks": imported_tables.warnings,
            "url": url,
        }
    )


def _describe_problem(dataset: Dataset, target: str, is_inferred: bool) -> str:
    if dataset.classes:
        # Missing values make an integer target float, so the file's 1 is read as 1.0.
        class_names = _format_names(
            [
                int(label) if isinstance(label, float) and label.is_integer() else label
                for label in dataset.classes
            ]
        )
        description = f"classification: {target!r} has {len(dataset.classes)} classes ({class_names})"
    else:
        description = f"regression: {target!r} is numeric"
    return (
        f"The problem is {description}." + " If that is wrong, change `problem` in ballet.yml." * is_inferred
    )


def _iterate_objective_notes(
    dataset: Dataset, config: Config, requested_exclusions: Sequence[str]
) -> Iterator[str]:
    """Yield notes on the weights, the model and the baseline."""
    if config.exposure:
        yield (
            f"{config.target!r} is a total over the exposure {config.weight!r}, so the model predicts their ratio, "
            "weighted by the exposure. If the target is already a rate, set `exposure: false` in ballet.yml."
        )
    elif config.weight:
        yield f"Each row is weighted by {config.weight!r}."
    library = config.model.get_estimator_path(config.problem).partition(".")[0]
    if library not in ("sklearn", "lightgbm", "xgboost", config.package):
        yield f"The model needs {library}: add its package to the dependencies in pyproject.toml."
    if config.baseline != "raw":
        return
    yield "The pipeline starts with the raw columns, and a feature must improve a model that has them."
    if row_numbers := [name for name in config.exclude if name not in (*requested_exclusions, config.weight)]:
        yield (
            "Excluded as target leakage, because sorting by such a column sorts the target: "
            f"{_format_names(row_numbers)}."
        )
    if leaking_columns := find_leaking_columns(dataset):
        yield (
            f"By itself, each of these columns predicts the target almost perfectly: {_format_names(leaking_columns)}. "
            "List it under `exclude` in ballet.yml unless it is known before the target."
        )


def _iterate_split_notes(dataset: Dataset, config: Config, is_inferred: bool) -> Iterator[str]:
    """Yield notes on which rows are held out together. `is_inferred` means that no flag chose the split."""
    split = config.split
    if is_inferred and split.by == "group":
        yield (
            f"Column {split.column!r} identifies repeated entities whose rows have similar targets, so each "
            "entity's rows are held out together (a split by group). If new rows come from the same entities, "
            "pass --split random, or set `split: {by: random, confirmed: true}` in ballet.yml."
        )
    elif split.by != "random":
        yield f"Rows are held out by {split.by}{f', using column {split.column!r}' if split.column else ''}."
    if (distinct_rows := dataset.task.folds.find_distinct_rows()) is not None:
        duplicate_count = len(dataset.table) - len(distinct_rows)
        yield f"Duplicate rows, each held out together with its original: {duplicate_count:,}."


def _iterate_side_table_notes(config: Config) -> Iterator[str]:
    """Yield a note on the time column of each side table."""
    row_time = config.data.time or (config.split.column if config.split.by == "time" else None)
    for name, source in config.data.tables.items():
        setting = f"`data.tables.{name}.time` in ballet.yml"
        if not source.time:
            yield (
                f"The side table {name!r} is static: features may read all of it. If its rows become known "
                f"over time, set {setting} to the time column."
            )
        elif row_time:
            yield (
                f"The side table {name!r} has its time in {source.time!r}: features may read only its rows from "
                f"before each row's {row_time!r}. If that is wrong, change {setting} to a column or to false."
            )
        else:
            yield (
                f"The side table {name!r} has its time in {source.time!r}, but the rows have no known time, so "
                "features may read all of it. If they have one, set `data.time` in ballet.yml."
            )


def _iterate_column_notes(dataset: Dataset, config: Config) -> Iterator[str]:
    """Yield notes on the exclusions in `config`, and on columns that may need an exclusion or a split."""
    table, split = dataset.table, config.split
    if config.exclude:
        yield f"Features cannot read {_format_names(config.exclude)}."
    column_types = {name: config.data.columns.get(name) for name in table.columns if name != split.column}
    unique_columns = [
        name
        for name, column_type in column_types.items()
        if column_type in ("integer", "text", "code") and table[name].is_unique
    ]
    if unique_columns:
        yield f"Unique in every row: {_format_names(unique_columns)}. List identifiers under `exclude` in ballet.yml."
    date_columns = [
        name for name, column_type in column_types.items() if column_type in ("date", "timestamp")
    ]
    if date_columns and split.by == "random":
        yield (
            f"Date columns: {_format_names(date_columns)}. "
            "To evaluate on later rows, set `split` in ballet.yml to `by: time`."
        )


def _format_names(names: Sequence[object], max_count: int = 6) -> str:
    return ", ".join([*(repr(str(name)) for name in names[:max_count]), *["..."] * (len(names) > max_count)])
