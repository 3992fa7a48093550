"""`ballet eda`: explore a table, or train an exploration policy on logs."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click
lazy import matplotlib
lazy import pandas as pd

from ballet.cli.reading import TableLocation, add_read_options
from ballet.errors import BalletError, suggest_closest_match
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_paragraph
from ballet.runtime.extras import require_extra
lazy from ballet.autoeda.exploration import Exploration, explore
lazy from ballet.autoeda.logs import read_log
lazy from ballet.autoeda.notebook import write_notebook
lazy from ballet.autoeda.policy import Policy
lazy from ballet.autoeda.report.codegen import quote_string
lazy from ballet.autoeda.report.findings import NO_FINDINGS_MESSAGE
lazy from ballet.autoeda.report.messages import render_text
lazy from ballet.autoeda.training.settings import ADVERSARIAL_ROUND_COUNT, TrainingSettings
lazy from ballet.autoeda.training.trainer import build_demonstrations, train_policy
lazy from ballet.config import CONFIG_FILE
lazy from ballet.config.data import ReadOptions
lazy from ballet.project import Project
lazy from ballet.runtime.filesystem import require_distinct
lazy from ballet.tables import read_table
lazy from ballet.tables.locations import Location, require_separate
lazy from ballet.tables.sources import get_data_paths

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="The random seed.")
policy_option = click.option(
    "--policy", "policy_path", type=INPUT_FILE, help="A policy file written by `ballet eda train`."
)


@click.group()
def eda() -> None:
    """Explore a table, or train an exploration policy on logs."""


@dataclass
class LoadedTable:
    name: str
    frame: pd.DataFrame
    loading_code: str
    """Notebook code that assigns an equal frame to `df`."""

    def drop_columns(self, names: list[str]) -> None:
        if existing_names := [name for name in names if name in self.frame]:
            self.frame = self.frame.drop(columns=existing_names)
            self.loading_code += f"\ndf = df.drop(columns={existing_names!r})"


@eda.command()
@click.argument("table_path", metavar="[TABLE]", type=TableLocation(), required=False)
@click.option("--target", metavar="COLUMN", help="The column to explain. Defaults to the project's target.")
@click.option("--no-target", is_flag=True, help="In a project, explore without a target.")
@policy_option
@click.option("--steps", type=click.IntRange(1, 200), help="The exact number of actions, including BACK.")
@seed_option
@click.option(
    "--output",
    "output_path",
    type=OUTPUT_FILE,
    metavar="NOTEBOOK",
    help="Write a notebook with charts and code.",
)
@add_read_options
@json_option
def run(
    table_path: Location | None,
    target: str | None,
    no_target: bool,
    policy_path: Path | None,
    steps: int | None,
    seed: int,
    output_path: Path | None,
    read_options: ReadOptions,
    as_json: bool,
) -> None:
    """Explore TABLE, by default the project's data, and print the finding of each step."""
    if target and no_target:
        raise click.UsageError("--target and --no-target are mutually exclusive.")
    project = _find_project()
    if table_path is None and project is None:
        raise click.UsageError("TABLE is required outside a project.")
    if output_path:
        require_separate(
            output_path,
            filter(None, [table_path, policy_path, *_list_project_data_paths(project)]),
        )
        if output_path.exists() and output_path.resolve().suffix != ".ipynb":
            raise BalletError(f"{output_path} exists and is not a notebook. Use a name that ends in .ipynb.")
        require_extra("eda")
    policy = Policy.load(policy_path) if policy_path else None
    table = _load_table(table_path, read_options, project)
    problem = None
    if (
        project
        and not no_target
        and project.config.target in table.frame
        and target in (None, project.config.target)
    ):
        target, problem = project.config.target, project.config.problem
        table.drop_columns(project.config.exclude)
    exploration = explore(table.frame, target, problem=problem, policy=policy, steps=steps, seed=seed)

    output = Output(as_json)
    _print_steps(output, exploration)
    if output_path:
        matplotlib.use("agg")
        write_notebook(exploration, table.name, table.loading_code, output_path)
    output.print_message(
        f"\nWrote {output_path}." if output_path else "\nFor charts and code, add --output NOTEBOOK.ipynb."
    )
    logged_name = (table.name.partition(".")[0] or table.name) if table_path else table.name
    output.print_document(
        {"table": logged_name, **exploration.to_json(), "notebook": output_path and str(output_path)}
    )


def _print_steps(output: Output, exploration: Exploration) -> None:
    for label, insights in groupby(exploration.summary, lambda insight: insight.label):
        show_paragraph(output, label, 0, bold=True)
        for insight in insights:
            show_paragraph(output, render_text(insight.finding.sentence), 1, "- ")
    if exploration.summary:
        output.print_message("")
    for step_number, step in enumerate(exploration.steps, start=1):
        indent, label = 2 * (step.depth - 1), f"{step_number}. "
        show_paragraph(output, render_text(step.title), indent, label, bold=True)
        show_paragraph(output, render_text(step.finding.sentence), indent + len(label))
    if not exploration.findings:
        output.print_message(f"\n{NO_FINDINGS_MESSAGE}")


def _find_project() -> Project | None:
    """Return the project that contains the working directory, or None if there is none."""
    directories = (Path.cwd(), *Path.cwd().parents)
    return Project.find() if any((directory / CONFIG_FILE).is_file() for directory in directories) else None


def _list_project_data_paths(project: Project | None) -> list[Path]:
    return get_data_paths(project.root, project.config.data) if project else []


def _is_training_table(path: Location, project: Project) -> bool:
    training_config = project.config.data.model_copy(update={"holdout": None, "tables": {}})
    return any(
        data_path.resolve() == path.resolve() for data_path in get_data_paths(project.root, training_config)
    )


def _load_table(path: Location | None, options: ReadOptions, project: Project | None) -> LoadedTable:
    """Read the table at `path`, or the data of `project` if `path` is None."""
    if path is None:
        assert project is not None
        loading_code = (
            "from ballet import Project\n\n"
            f"df = pd.concat(Project({quote_string(str(project.root))}).load_data(), axis=1)"
        )
        return LoadedTable(project.config.package, pd.concat(project.load_data(), axis=1), loading_code)
    if project and _is_training_table(path, project):
        project_options = project.config.data.model_dump(include=set(ReadOptions.model_fields))
        options = ReadOptions.model_validate(project_options | options.model_dump(exclude_defaults=True))
    imported_names, arguments = "read_table", quote_string(str(path.resolve()))
    if explicit_options := options.model_dump(exclude_defaults=True):
        imported_names = "ReadOptions, read_table"
        arguments += (
            f", ReadOptions({', '.join(f'{key}={value!r}' for key, value in explicit_options.items())})"
        )
    loading_code = f"from ballet.tables import {imported_names}\n\ndf = read_table({arguments})"
    return LoadedTable(path.name, read_table(path, options), loading_code)


@eda.command()
@click.argument("log_paths", metavar="LOG...", nargs=-1, required=True, type=INPUT_FILE)
@click.option(
    "--tables",
    "table_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The directory with a file for each table name in the logs, with any extension.",
)
@click.option("--output", "output_path", type=OUTPUT_FILE, required=True, help="The policy file to write.")
@click.option("--adversarial", is_flag=True, help="Run GAIL after behavioral cloning. This is slower.")
@seed_option
@add_read_options
@json_option
def train(
    log_paths: tuple[Path, ...],
    table_directory: Path,
    output_path: Path,
    adversarial: bool,
    seed: int,
    read_options: ReadOptions,
    as_json: bool,
) -> None:
    """Train a policy on logged explorations, stored as one JSON object per line.

    A short LOG has at least the weight of a long one, so keep curated explorations in a separate file.
    """
    logs = [read_log(path) for path in log_paths]
    table_names = list(dict.fromkeys(exploration.table for log in logs for exploration in log))
    table_paths = {
        name: _find_table_file(table_directory, name, log_paths, output_path) for name in table_names
    }
    require_distinct(
        output_path,
        [*log_paths, *table_paths.values(), *_list_project_data_paths(_find_project())],
    )
    require_extra("learn")
    frames = {name: read_table(path, read_options) for name, path in table_paths.items()}
    settings = TrainingSettings(adversarial_round_count=ADVERSARIAL_ROUND_COUNT if adversarial else 0)
    with show_progress("Training") as on_progress:
        demonstrations = build_demonstrations(logs, frames)
        policy = train_policy(demonstrations, settings, seed, on_progress)
    policy.save(output_path)

    exploration_count, skipped_count = sum(map(len, logs)), demonstrations.skipped_action_count
    output = Output(as_json)
    output.print_message(
        f"Explorations: {exploration_count:,}. Tables: {len(table_names)}. Wrote {output_path}."
    )
    if skipped_count:
        output.print_message(
            f"Actions skipped because their view was empty, repeated or not a candidate: {skipped_count:,}."
        )
    output.print_document(
        {
            "policy": str(output_path),
            "explorations": exploration_count,
            "tables": table_names,
            "skipped": skipped_count,
        }
    )


def _find_table_file(directory: Path, name: str, log_paths: tuple[Path, ...], output_path: Path) -> Path:
    """Return the one file in `directory` that is named `name` plus up to two extensions."""
    paths = sorted(path for path in directory.iterdir() if path.is_file() and path.suffix != ".ipynb")
    paths = [path for path in paths if not any(map(path.samefile, log_paths))]
    matches = [path for path in paths if name in (path.name, path.stem, Path(path.stem).stem)]
    if len(matches) > 1:  # One match may be the policy file of a previous run.
        matches = [path for path in matches if path.resolve() != output_path.resolve()]
    if len(matches) > 1:
        file_names = " and ".join(path.name for path in matches)
        raise BalletError(f"Table {name!r} is ambiguous: it matches {file_names}. Keep one in {directory}.")
    if not matches:
        suggestion = suggest_closest_match(name, (path.stem for path in paths))
        raise BalletError(
            f"The logs use table {name!r}, but {directory} has no file such as {name}.csv.{suggestion}"
        )
    return matches[0]
