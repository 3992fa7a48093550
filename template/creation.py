"""Creates a project from a table and a target. On failure, nothing is written to its directory."""

import keyword
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ballet.config import CONFIG_FILE, VERSION, Config, Problem, SplitConfig, parse_config
from ballet.data.dataset import Dataset, build_dataset, require_column, separate_target
from ballet.data.targets import is_total_over_exposure
from ballet.data.timeline import create_timeline
from ballet.errors import BalletError, suggest_closest_match
from ballet.git.repository import Repository
from ballet.information import infer_problem
from ballet.project import Project
from ballet.project.imports import FRAMEWORK_MODULES
from ballet.runtime.temporary import create_temporary_directory
from ballet.steps.errors import FeatureError
from ballet.tables import ImportedTables
from ballet.template.project_files import TemplateVariables, render_project_files
lazy from ballet.eng.windows.durations import parse_window
lazy from ballet.selection.models import Scorer, build_model
lazy from ballet.selection.objective import Objective
lazy from ballet.template.baseline import find_row_number_columns

_RESERVED_PACKAGE_NAMES = {
    *sys.stdlib_module_names,
    *FRAMEWORK_MODULES,
    "ballet_features",
    "click",
    "git",
    "rich",
    "test",
    "yaml",
}


@dataclass(frozen=True)
class ProjectOptions:
    """The maintainer's choices. An unset `problem`, `split`, `exposure`, `row_time` or table time is inferred."""

    target: str
    package: str
    problem: Problem | None = None
    exclude: Sequence[str] = ()
    split: dict[str, Any] = field(default_factory=dict)
    repository: str = ""
    row_time: str | None = None
    table_times: Mapping[str, str] = field(default_factory=dict)
    """The time column of side tables by name, or "none" for a static table."""
    label_delay: str | None = None
    description: str = ""
    baseline: str = "none"
    weight: str | None = None
    exposure: bool | None = None
    model: Mapping[str, Any] = field(default_factory=dict)
    """The `model` section of ballet.yml."""


def get_package_name(directory: Path, requested_name: str | None) -> str:
    """Validate and return `requested_name`, or derive a package name from `directory` if it is None."""
    if requested_name is None:
        name = re.sub(r"[^a-z0-9]+", "_", directory.resolve().name.lower()).strip("_")
        if not name[:1].isalpha():
            return f"project_{name}".rstrip("_")
        return f"{name}_project" if name in _RESERVED_PACKAGE_NAMES or keyword.iskeyword(name) else name
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_]*[A-Za-z0-9])?", requested_name) or keyword.iskeyword(
        requested_name
    ):
        raise BalletError(
            f"{requested_name!r} is not a valid package name. Use letters, digits and inner underscores."
        )
    if requested_name in _RESERVED_PACKAGE_NAMES:
        raise BalletError(
            f"A package named {requested_name!r} would shadow a module that Ballet needs. Choose another name."
        )
    return requested_name


def require_empty_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise BalletError(f"{directory} already exists and is not an empty directory. Choose a new one.")


def create_project(directory: Path, data: ImportedTables, options: ProjectOptions) -> tuple[Project, Dataset]:
    """Create and commit a project in `directory`. Return it with the dataset that validation will use."""
    directory = directory.resolve()
    require_empty_directory(directory)
    _validate_columns(data, options)
    implies_regression = options.exposure or "loss" in options.model
    problem = options.problem or (
        "regression" if implies_regression else infer_problem(data.table[options.target].dropna())
    )
    settings = _format_settings(options, problem, options.split or {"by": "random"})
    section = _declare_times(data, options, settings)
    data_section = _format_yaml(data=section)
    dataset = _build_training_dataset(data, parse_config(settings + data_section))
    if not options.split and (entities := dataset.entities):
        options = replace(options, split={"by": "group", "column": entities.column})
    options = _infer_objective(options, dataset)
    if (
        inferred_settings := _format_settings(options, problem, options.split or {"by": "random"})
    ) != settings:
        settings = inferred_settings
        dataset = _build_training_dataset(data, parse_config(settings + data_section))
    _validate_model(parse_config(settings + data_section))

    directory.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(directory.parent) as temporary_path:
        staging_directory = Path(temporary_path, "project")
        staging_directory.mkdir()
        repository = Repository.create(staging_directory)
        variables = TemplateVariables(
            directory.name,
            options.package,
            options.target,
            repository.get_current_branch() or "",
            options.repository,
        )
        for path, content in render_project_files(variables, settings, data_section).items():
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / path).write_bytes(content)
        for path, source in data.files.items():
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, staging_directory / path)
        repository.commit_all(f"Create the project\n\n{variables.format_trailer()}\n")
        if directory.exists():  # Keep the directory itself: it may be a shell's working directory.
            for entry in list(staging_directory.iterdir()):
                entry.rename(directory / entry.name)
        else:
            staging_directory.rename(directory)
    return Project(directory), dataset


def _infer_objective(options: ProjectOptions, dataset: Dataset) -> ProjectOptions:
    """Return `options` with `exposure` inferred, and with row numbers that leak the target out of the baseline."""
    task = dataset.task
    if (
        options.exposure is None
        and task.weights is not None
        and options.model.get("loss") in ("poisson", "tweedie")
    ):
        options = replace(options, exposure=is_total_over_exposure(task.target, task.weights))
    if options.baseline == "raw":
        row_numbers = [
            name for name in find_row_number_columns(dataset) if name != options.split.get("column")
        ]
        options = replace(options, exclude=[*options.exclude, *row_numbers])
    return options


def _validate_model(config: Config) -> None:
    """Raise `BalletError` for an unknown estimator or scorer. The project's own package does not exist yet."""
    model = config.model
    if model.estimator and not model.estimator.startswith(f"{config.package}."):
        build_model(model, config.problem)
    if model.scorer and not model.scorer.startswith(f"{config.package}."):
        Scorer(model, Objective.from_config(model, config.problem), model.scorer)


def _validate_columns(data: ImportedTables, options: ProjectOptions) -> None:
    require_column(data.table, options.target, "The target")
    if options.weight:
        require_column(data.table, options.weight, "The weight column")
    for column in options.exclude:
        if "," in column and column not in data.table.columns:
            raise BalletError(
                f"There is no column {column!r}. To exclude several, repeat --exclude for each."
            )
        require_column(data.table, column, "The excluded column")
    if "column" in options.split:
        require_column(data.table, options.split["column"], f"The {options.split['by']} column")
    if options.row_time:
        require_column(data.table, options.row_time, "The time column")
    for name, column in options.table_times.items():
        if name not in data.side_tables:
            hint = suggest_closest_match(name, data.side_tables)
            raise BalletError(f"--table-time names {name!r}, which no --table declares.{hint}")
        if column != "none":
            require_column(data.side_tables[name], column, f"In the side table {name!r}, the time")
    if data.table.shape[1] - len({options.target, options.weight or options.target, *options.exclude}) < 1:
        raise BalletError(
            f"The table has no column to build features from, besides the target {options.target!r}."
        )


def _declare_times(data: ImportedTables, options: ProjectOptions, settings: str) -> dict[str, Any]:
    """Return the `data` section with the time column of each side table, and of the rows if it is needed."""
    section: dict[str, Any] = ({"time": options.row_time} if options.row_time else {}) | data.section
    if delay := options.label_delay:
        value = yaml.safe_load(delay) if delay.replace(".", "", 1).isdecimal() else delay
        try:
            parse_window(value, "--label-delay")
        except FeatureError as error:
            raise BalletError(str(error)) from error
        section = {"label_delay": value} | section
    if not data.side_tables:
        return section

    def declare_table_time(name: str, column: object) -> None:
        section["tables"] = section["tables"] | {name: {"time": column} | data.section["tables"][name]}

    for name, column in options.table_times.items():
        declare_table_time(name, column if column in data.side_tables[name].columns else False)
    rows = data.table.drop(columns=options.target)
    for name, table in data.side_tables.items():
        timeline = create_timeline(rows, parse_config(settings + _format_yaml(data=section)))
        row_column, side_column = timeline.find_time_columns(name, table)
        declare_table_time(name, side_column or False)
        if row_column and not timeline.is_declared:
            section = {"time": row_column} | section
    return section


def _build_training_dataset(data: ImportedTables, config: Config) -> Dataset:
    if config.split.by == "holdout":  # The holdout file is not read here.
        config = config.model_copy(update={"split": SplitConfig()})
    return build_dataset([separate_target(data.table, config.target)], config, {})


def _format_yaml(**section: Any) -> str:
    return yaml.safe_dump(section, sort_keys=False, allow_unicode=True)


def _format_settings(options: ProjectOptions, problem: Problem, split: dict[str, Any]) -> str:
    return "\n".join(
        [
            f"# An unknown key in {CONFIG_FILE} is an error that suggests the closest valid key.\n"
            + _format_yaml(version=VERSION, package=options.package, target=options.target, problem=problem)
            + (_format_yaml(description=options.description) if options.description else "")
            + (_format_yaml(weight=options.weight) if options.weight else "")
            + (_format_yaml(exposure=True) if options.exposure else "")
            + (_format_yaml(model=dict(options.model)) if options.model else ""),
            "# With raw, the pipeline starts with all columns, and a feature must improve a model that has them.\n"
            + _format_yaml(baseline=options.baseline),
            "# Columns that features cannot read: identifiers, and values that are known only after the target.\n"
            + _format_yaml(exclude=list(options.exclude)),
            "# How rows are split for evaluation: by random or holdout, or by group or time with a `column`.\n"
            + _format_yaml(split=split),
        ]
    )
