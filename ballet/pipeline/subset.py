"""Restricts a fitted pipeline to some of its features."""

import copy
from collections.abc import Collection
from itertools import islice

from ballet.pipeline import FeaturePipeline
from ballet.pipeline.schemas import map_required_columns, restrict_schema


def group_output_names(pipeline: FeaturePipeline) -> dict[str, list[str]]:
    """Return the output columns of each feature of the fitted `pipeline`."""
    names = iter(pipeline.feature_names_out_)
    return {name: list(islice(names, feature.width_)) for name, feature in pipeline.features_.items()}


def select_features(pipeline: FeaturePipeline, names: Collection[str]) -> FeaturePipeline:
    """Return a copy of the fitted `pipeline` with all its stages and only the features `names`.

    The columns keep their names, and the copy shares the fitted steps.
    """
    subset, columns = copy.copy(pipeline), group_output_names(pipeline)
    subset.fitted_features_ = [fitted for fitted in pipeline.fitted_features_ if fitted.name in names]
    subset.features = subset.features_
    subset.feature_names_out_ = [column for name in subset.features_ for column in columns[name]]
    subset.required_columns_ = map_required_columns({**subset.stages_, **subset.features_})
    subset.schema_ = restrict_schema(pipeline.schema_, subset.required_columns_)
    return subset
