"""Finds the key by which the rows can be partitioned for each feature that reads neighboring rows."""

import copy
from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ballet.batch.row_digests import combine_digests, compute_cell_digests, convert_frame
from ballet.batch.transformer import Batch, BatchTransformer, Summary
from ballet.eng.feature_names import check_input
from ballet.eng.parameters import to_list
from ballet.feature import Feature
from ballet.pipeline import FeaturePipeline
from ballet.pipeline.serving import wrap_errors
from ballet.pipeline.subset import select_features
from ballet.steps.base_contribution import use_step_settings
from ballet.steps.introspection import iterate_estimators
from ballet.steps.values import as_frame

# A key is verified on at most this many rows, cut into this many buckets. Chosen by judgment.
_SAMPLE_ROW_COUNT = 10_000
_SAMPLE_BUCKET_COUNT = 8
# Sums over differently placed rows may round differently.
_RELATIVE_TOLERANCE = 1e-9


@dataclass
class PartitionKey:
    """The `column_names` by which step `step_index` of the feature `feature_name` groups its input."""

    feature_name: str
    step_index: int
    column_names: list[Hashable]


@dataclass
class FeatureGroup:
    """Features whose values for a row depend only on the rows with the same `key`; without one, on all rows."""

    transformer: BatchTransformer
    key: PartitionKey | None

    def split_batch(self, batch: Batch, bucket_count: int) -> list[Batch]:
        """Return the rows of `batch` in each of `bucket_count` buckets. Equal keys share a bucket."""
        names = list(map(str, self.transformer.pipeline.required_columns_))
        table, row_indices = batch.table.select(names), np.asarray(batch.row_indices)
        buckets = self._compute_digests(batch) % np.uint64(bucket_count)
        order = np.argsort(buckets, kind="stable")
        boundaries = np.searchsorted(buckets[order], np.arange(1, bucket_count, dtype=np.uint64))
        return [Batch(table.take(rows), row_indices[rows]) for rows in np.split(order, boundaries)]

    def _compute_digests(self, batch: Batch) -> np.ndarray:
        """Return a digest of each row's key, as the step receives it after the stages and the earlier steps."""
        digests = np.zeros(len(batch.row_indices), np.uint64)
        if self.key is None:
            return digests
        pipeline = self.transformer.pipeline
        feature, frame = pipeline.features_[self.key.feature_name], pipeline._prepare_rows(batch.to_pandas())
        prefix = copy.copy(feature.chain_)
        prefix.steps, step = prefix.steps[: self.key.step_index], prefix.steps[self.key.step_index]
        with wrap_errors(self.key.feature_name), use_step_settings():
            value = prefix.transform(feature.inputs_.create_input(feature.inputs_.read_columns(frame)))
            keys = as_frame(check_input(step.transformer, value))[self.key.column_names]
        for column in convert_frame(keys).values():
            digests = combine_digests(digests, compute_cell_digests(column, ()))
        return digests


def group_features(pipeline: FeaturePipeline, sample: Batch) -> list[FeatureGroup]:
    """Group the features of `pipeline` that read neighboring rows by their key, verified on `sample`."""
    if not pipeline.stages_.keys().isdisjoint(pipeline.needs_neighbours):
        return [FeatureGroup(BatchTransformer(pipeline), None)]
    sample = Batch(sample.table[:_SAMPLE_ROW_COUNT], sample.row_indices[:_SAMPLE_ROW_COUNT])
    members: dict[Hashable, tuple[PartitionKey | None, list[str]]] = {}
    for name in pipeline.needs_neighbours:
        key = _find_key(name, pipeline.features_[name])
        if key and not _has_equal_values(_create_group(pipeline, [name], key), sample):
            key = None
        # Without earlier steps, equal column names denote the same columns of the table.
        signature = key and (key.feature_name if key.step_index else frozenset(key.column_names))
        members.setdefault(signature, (key, []))[1].append(name)
    return [_create_group(pipeline, names, key) for key, names in members.values()]


def _create_group(
    pipeline: FeaturePipeline, names: Collection[str], key: PartitionKey | None
) -> FeatureGroup:
    return FeatureGroup(BatchTransformer(select_features(pipeline, names)), key)


def _find_key(name: str, feature: Feature) -> PartitionKey | None:
    """Return the `by` columns of the only step of `feature` that reads neighboring rows, if it has any."""
    steps: list[Any] = feature.chain_.steps
    indices = [
        index
        for index, step in enumerate(steps)
        if any(getattr(estimator, "needs_neighbours", False) for estimator in iterate_estimators(step))
    ]
    if feature.uses_neighbours or len(indices) != 1:
        return None
    transformer = steps[indices[0]].transformer
    by = getattr(transformer, "by", None) or (getattr(transformer, "groupby_kwargs", None) or {}).get("by")
    return PartitionKey(name, indices[0], to_list(by)) if isinstance(by, str | list) else None


def _has_equal_values(group: FeatureGroup, sample: Batch) -> bool:
    """Return whether `group` gives the buckets of `sample` the values that it gives the entire `sample`.

    Validation does not require the other steps of a feature with a lag to treat each row separately.
    """
    with suppress(Exception):
        expected = _to_matrix(group.transformer.transform_batch(sample, Summary()).table)
        return all(
            np.allclose(
                _to_matrix(group.transformer.transform_batch(bucket, Summary()).table),
                expected[np.asarray(bucket.row_indices) - sample.row_indices[0]],
                rtol=_RELATIVE_TOLERANCE,
                atol=0,
            )
            for bucket in group.split_batch(sample, _SAMPLE_BUCKET_COUNT)
            if len(bucket.row_indices)
        )
    return False


def _to_matrix(table: pa.Table) -> np.ndarray:
    return np.column_stack(table.columns)
