"""Gives labeled rows to the fitted steps that read earlier outcomes."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ballet.data.history import OUTCOMES_TABLE, record_outcomes
from ballet.feature import Feature
from ballet.pipeline.schemas import convert_rows
from ballet.pipeline.serving import PipelineError, wrap_errors
from ballet.stage import Stage
from ballet.steps.introspection import iterate_estimators


def list_outcome_steps(contributions: Iterable[Feature | Stage]) -> list[Any]:
    """Return the fitted `PastOutcomes` steps of the fitted `contributions`."""
    steps = iterate_estimators([contribution.chain_ for contribution in contributions])
    return [step for step in steps if getattr(step, "reads_outcomes", False) and hasattr(step, "joins_")]


def add_outcomes(contribution: Feature | Stage, rows: pd.DataFrame, target: pd.Series) -> None:
    """Add `rows` and their `target` to the history of each `PastOutcomes` in the fitted `contribution`."""
    if list_outcome_steps([contribution]):
        with record_outcomes(target.reset_index(drop=True)):
            contribution.transform_compact(rows.reset_index(drop=True))


def takes_outcomes(pipeline: Any) -> bool:
    """Return whether `pipeline` is fitted, and has a step that reads earlier outcomes."""
    return pipeline.__sklearn_is_fitted__() and bool(_list_pipeline_steps(pipeline))


def add_pipeline_outcomes(pipeline: Any, rows: pd.DataFrame, target: pd.Series | None = None) -> None:
    """Add `rows` to the outcomes of the fitted `pipeline`. By default, `target` is their target column."""
    if not (steps := _list_pipeline_steps(pipeline)):
        return
    if target is None:
        if (name := pipeline.target or steps[0].target_name_) not in rows.columns:
            raise PipelineError(f"The table {OUTCOMES_TABLE!r} has no column {name!r}, which is the target.")
        target = rows[name]
    rows = convert_rows(pipeline.schema_, rows, pipeline.required_columns_, pipeline.stages_)
    for name, stage in pipeline.stages_.items():
        with wrap_errors(name), record_outcomes(target.reset_index(drop=True)):
            rows = stage.transform(rows.reset_index(drop=True))
    for name, feature in pipeline.features_.items():
        with wrap_errors(name):
            add_outcomes(feature, rows, target)


def _list_pipeline_steps(pipeline: Any) -> list[Any]:
    return list_outcome_steps([*pipeline.stages_.values(), *pipeline.features_.values()])
