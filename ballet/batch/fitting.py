"""Fits a project's pipeline, and derives the options for reading new files from its training data."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

from ballet.batch.categories import collect_categories
from ballet.batch.training_rows import TrainingValues, compute_training_values, may_use_target
from ballet.config.data import ReadOptions
from ballet.errors import BalletError, suggest_closest_match
from ballet.pipeline import FeaturePipeline
from ballet.pipeline.tables import list_table_names
from ballet.project import Project
from ballet.tables import read_table
from ballet.tables.locations import Location
from ballet.tables.sources import get_data_paths, get_data_urls
lazy from ballet.workers.commands import TimeoutFactory


def fit_project(project: Project, apply_timeout: TimeoutFactory = nullcontext) -> FeaturePipeline:
    """Fit the pipeline of `project` on its training rows.

    `apply_timeout` receives the sum of the contributions' timeouts, plus `limits.seconds`.
    """
    table, target = project.load_data()
    with apply_timeout(_compute_timeout(project, len(table))):
        pipeline = project.pipeline().fit(table, target)
    pipeline.categories_ = collect_categories(table, pipeline.required_columns_)
    return pipeline


def cross_fit_project(
    project: Project, pipeline: FeaturePipeline, apply_timeout: TimeoutFactory = nullcontext
) -> TrainingValues | None:
    """Return the out-of-fold values of the training rows, if the `pipeline` from `fit_project` has any."""
    if not may_use_target(pipeline):
        return None
    table, target = project.load_data()
    with apply_timeout(_compute_timeout(project, len(table))):
        return compute_training_values(pipeline, table, target, project.config.data)


def _compute_timeout(project: Project, row_count: int) -> float:
    limits = project.config.limits
    return limits.seconds + sum(limits.get_timeout(name, row_count) for name in project.read_sources())


def iterate_data_paths(project: Project, output_path: Location) -> Iterator[Location]:
    """Yield the data files of `project`, which writing `output_path` must not modify."""
    yield from get_data_paths(project.root, project.config.data)
    yield from get_data_urls(project.config.data)
    # A custom load_data.py may read any committed table.
    if (
        isinstance(output_path, Path)
        and output_path.exists()
        and output_path.resolve().is_relative_to(project.root / "data")
        and project.has_git
    ):
        yield from (project.root / path for path in project.repository.list_entries("HEAD", "data"))


def get_read_options(pipeline: FeaturePipeline, overrides: ReadOptions) -> ReadOptions:
    """Return the options that give a new file the training dtypes of `pipeline`, updated with `overrides`."""
    return pipeline.schema_.get_read_options().derive_options(overrides)


def replace_side_tables(pipeline: FeaturePipeline, paths: Mapping[str, Location]) -> FeaturePipeline:
    """Return `pipeline` with each side table that `paths` names read from its new file."""
    table_names, new_tables = list_table_names(pipeline), {}
    for name, path in paths.items():
        if name not in table_names:
            raise BalletError(
                f"The pipeline has no side table {name!r}.{suggest_closest_match(name, table_names)}"
            )
        schema = pipeline.get_table_schema(name) if name in (pipeline.tables or {}) else pipeline.schema_
        options = schema.get_read_options()
        new_tables[name] = read_table(path, options.derive_options())
    return pipeline.with_tables(new_tables) if new_tables else pipeline
