"""Describes a pipeline to the archive writer, and verifies it after loading."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from ballet.feature import Feature
from ballet.pipeline.lineage import describe_lineage
from ballet.pipeline.self_check import Transforms, record_values, verify_values
from ballet.serialization.archive import Contents
from ballet.stage import Stage
from ballet.steps.introspection import iterate_estimators


def describe_contents(pipeline: Any, contributions: Iterable[Feature | Stage]) -> Contents:
    """Return what the `FeaturePipeline` `pipeline` stores."""
    if pipeline.tables and pipeline.__sklearn_is_fitted__():
        pipeline = _empty_unused_tables(pipeline)
    tables = pipeline.tables or {}
    members: dict[str, Any] = {_get_table_member_name(name): table for name, table in tables.items()}
    module_names = [contribution.source for contribution in contributions if contribution.source]
    contents = Contents(
        pipeline, members=members, source_tree=pipeline.source_tree, module_names=module_names
    )
    if not pipeline.__sklearn_is_fitted__():
        return contents
    contents.parts = {**pipeline.stages_, **pipeline.features_}
    recorded = {}
    if pipeline.sample_rows_ is not None:
        members["self_check/rows.arrow"] = pipeline.sample_rows_
        recorded = record_values(_get_transforms(pipeline), pipeline.sample_rows_)
    members |= {f"self_check/{index}.npy": values for index, (_, values) in enumerate(recorded.values())}
    members["schema/input.schema.json"] = pipeline.schema_
    if pipeline.profile_ is not None:
        members["profile.json"] = pipeline.profile_
    if "categories_" in vars(pipeline):
        members["schema/categories.json"] = pipeline.categories_
    for name, value in (pipeline.training_values_ or {}).items():
        if isinstance(value, np.ndarray):
            members[f"training_values/{name}.npy"] = value
    column_owners = [name for name, feature in pipeline.features_.items() for _ in range(feature.width_)]
    dtypes = {
        column: dtype
        for contribution in reversed(contents.parts.values())
        for column, dtype in zip(contribution.inputs_.names, contribution.inputs_.dtypes, strict=True)
    }
    contents.manifest = {
        "commit": pipeline.commit_,
        "uncommitted_files": list(pipeline.uncommitted_files_),
        "data_digest": pipeline.data_digest_,
        "inputs": {str(column): str(dtypes[column]) for column in pipeline.required_columns_},
        "columns": dict(zip(pipeline.feature_names_out_, column_owners, strict=True)),
        "contributions": describe_lineage(pipeline.stages_, pipeline.features_, _get_table_member_name),
        "self_check": {name: indices for name, (indices, _) in recorded.items()},
    }
    return contents


def verify_loaded(
    pipeline: Any, manifest: Mapping[str, Any], members: Mapping[str, Any], cause: str
) -> list[str]:
    """Implement `Portable._verify_loaded` for a `FeaturePipeline`, and set its commit from `manifest`."""
    if "self_check" not in manifest:
        return []
    pipeline.commit_, pipeline.uncommitted_files_ = manifest["commit"], manifest["uncommitted_files"]
    if not cause:
        return []
    recorded = {
        name: (indices, members[f"self_check/{index}.npy"])
        for index, (name, indices) in enumerate(manifest["self_check"].items())
    }
    transforms = _get_transforms(pipeline)
    verify_values(transforms, pipeline.sample_rows_, recorded, cause)
    return [name for name in transforms if name not in recorded]


def _get_table_member_name(name: str) -> str:
    return f"tables/{quote(name, safe='')}.arrow"


def _empty_unused_tables(pipeline: Any) -> Any:
    """Return a copy of the fitted `pipeline` without the rows of the side tables that no step reads."""
    steps = iterate_estimators([*pipeline.stages_.values(), *pipeline.features_.values()])
    used_names = {step.table for step in steps if hasattr(step, "use_table")}
    pipeline = copy.copy(pipeline)
    pipeline.tables = {
        name: table if name in used_names else pd.DataFrame(columns=table.columns)
        for name, table in pipeline.tables.items()
    }
    return pipeline


def _get_transforms(pipeline: Any) -> Transforms:
    stages = {name: stage.transform for name, stage in pipeline.stages_.items()}
    return stages | {feature.name: feature.transform for feature in pipeline.fitted_features_}
