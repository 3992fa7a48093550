"""Replaces the side tables of a pipeline, and adds to its outcomes."""

import copy
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ballet.data.context import FitContext, use_fit_context
from ballet.data.history import OUTCOMES_TABLE
from ballet.errors import suggest_closest_match
from ballet.pipeline.outcomes import add_pipeline_outcomes, takes_outcomes
from ballet.pipeline.serving import PipelineError, wrap_errors


def list_table_names(pipeline: Any) -> list[str]:
    """Return the names that `with_tables` accepts for `pipeline`."""
    return [*(pipeline.tables or {}), *([OUTCOMES_TABLE] if takes_outcomes(pipeline) else [])]


def replace_tables(pipeline: Any, tables: Mapping[str, pd.DataFrame]) -> Any:
    """Implement `FeaturePipeline.with_tables`."""
    names, current_tables = list_table_names(pipeline), pipeline.tables or {}
    for name in tables.keys() - set(names):
        raise PipelineError(f"There is no side table {name!r}.{suggest_closest_match(name, names)}")
    side_tables = {
        name: pipeline.get_table_schema(name).convert(table)
        for name, table in tables.items()
        if name in current_tables
    }
    updated = copy.deepcopy(
        pipeline, {id(pipeline.tables): {**current_tables, **side_tables}} if pipeline.tables else {}
    )
    if pipeline.__sklearn_is_fitted__():
        with use_fit_context(FitContext(tables=side_tables)):  # In one context, the steps share an index.
            for name, contribution in {**updated.stages_, **updated.features_}.items():
                with wrap_errors(name):
                    contribution.use_tables(side_tables)
    if len(side_tables) < len(tables):
        add_pipeline_outcomes(updated, tables[OUTCOMES_TABLE])
    return updated
