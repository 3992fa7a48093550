"""The tasks that a cluster's workers run. Each takes the job's `WorkerState` first, and may be run twice."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ballet.batch.batching import BatchInput
from ballet.batch.partition_keys import FeatureGroup
from ballet.batch.training_rows import PartMatches, RowMatcher, RowMatches, TrainingValues
from ballet.batch.transformer import Batch, BatchTransformer, Summary, concatenate_tables
from ballet.errors import BalletError
from ballet.tables.columns import TypedTable
from ballet.tables.layout import RawTable
from ballet.tables.limits import TableTooLargeError, require_memory
from ballet.tables.locations import Location, translate_storage_errors
from ballet.tables.parquet import ParquetTable
from ballet.tables.reading import PARQUET_BATCH_ROWS, convert_parts, translate_read_errors
from ballet.tables.writing import cast_parts, write_parts


@dataclass
class WorkerState:
    input: BatchInput
    transformer: BatchTransformer
    """Computes the features that are in none of `groups`."""
    groups: list[FeatureGroup]
    matcher: RowMatcher | None = None

    @property
    def training(self) -> TrainingValues | None:
        return self.matcher.training if self.matcher else None


@dataclass
class Partition:
    """Consecutive rows of the input, which a worker reads from the storage."""

    table: ParquetTable
    row_indices: range


class BucketValues(NamedTuple):
    """The features of one group, for the rows that one bucket has from one batch or partition."""

    values: Batch
    summary: Summary


type Source = Batch | Partition


def can_reach_storage(state: WorkerState, partition: Partition, marker: Location) -> bool:
    """Return whether this worker reads the files of `partition`, and writes beside the command's `marker`."""
    try:
        partition.table.count_rows()
        if not marker.is_file():
            return False
        (marker.parent / uuid.uuid4().hex).write_bytes(b"")
    except Exception:
        return False
    return True


def match_partition(state: WorkerState, partition: Partition) -> PartMatches:
    """Find the training rows in `partition`."""
    assert state.matcher is not None
    options = state.matcher.derive_options(partition.table.options)
    table = replace(partition.table, options=options, column_names=state.matcher.column_names)
    with translate_read_errors(state.input.path):
        parts = convert_parts(table.iterate_parts(PARQUET_BATCH_ROWS), options, ())
        return state.matcher.match_parts((raw, typed.apply_notation(options)) for raw, typed in parts)


def split_by_key(state: WorkerState, source: Source, bucket_counts: Sequence[int]) -> list[Batch]:
    """Return the rows of `source` in each bucket of each group, which has one of `bucket_counts`."""
    buckets_by_batch = [
        [
            bucket
            for group, bucket_count in zip(state.groups, bucket_counts, strict=True)
            for bucket in group.split_batch(batch, bucket_count)
        ]
        for batch, _ in _iterate_batches(state, source, Summary())
    ]
    return [_concatenate_batches(batches) for batches in zip(*buckets_by_batch, strict=True)]


def transform_bucket(state: WorkerState, group_index: int, *batches: Batch) -> list[BucketValues | None]:
    """Transform `batches`, the rows of one bucket from each source, together. Return the values by source."""
    transformer, summary = state.groups[group_index].transformer, Summary()
    if not len((bucket := _concatenate_batches(batches)).row_indices):
        return [None] * len(batches)
    try:
        byte_count = bucket.table.nbytes + 8 * len(bucket.row_indices) * len(transformer.column_names)
        require_memory(byte_count, "With its features, one partition")
    except TableTooLargeError as error:
        raise BalletError(
            f"{describe_neighbor_requirement(transformer.pipeline.needs_neighbours)}. {error}"
        ) from error
    table = transformer.transform_batch(bucket, summary).table
    boundaries = pairwise(np.cumsum([0, *(len(batch.row_indices) for batch in batches)]))
    return [
        BucketValues(Batch(table[start:stop], batch.row_indices), summary if start == 0 else Summary())
        if stop > start
        else None
        for batch, (start, stop) in zip(batches, boundaries, strict=True)
    ]


def transform_batch(state: WorkerState, batch: Batch, *buckets: BucketValues | None) -> tuple[Batch, Summary]:
    """Return all the features of `batch`. `buckets` have those of the groups."""
    summary = Summary()
    return _compute_features(
        state, batch, _merge_buckets(buckets, batch.row_indices, summary), summary
    ), summary


def write_partition(
    state: WorkerState,
    partition: Partition,
    matches: RowMatches,
    schema: pa.Schema,
    directory: Location,
    *buckets: BucketValues | None,
) -> tuple[Location, Summary]:
    """Write the output of `partition` to a new file in `directory`. Each attempt writes a separate file."""
    summary, path = Summary(), directory / f"{uuid.uuid4().hex}.parquet"
    group_values = _merge_buckets(buckets, partition.row_indices, summary)
    tables = (
        state.input.create_output(
            _compute_features(state, batch, group_values, summary), passthrough, state.training, matches
        )
        for batch, passthrough in _iterate_batches(state, partition, summary)
    )
    if not isinstance(directory, Path) or directory.is_dir():  # A failed job has removed it.
        write_parts(cast_parts(tables, schema), path)
    return path, summary


def merge_files(state: WorkerState, paths: Sequence[Location], output_path: Location) -> None:
    """Concatenate the Parquet files at `paths` into the file `output_path`."""

    def iterate_tables() -> Iterator[pa.Table]:
        for path in paths:
            with path.open("rb") as stream, pq.ParquetFile(stream) as file:
                yield from map(file.read_row_group, range(file.num_row_groups))

    with translate_storage_errors(output_path):
        write_parts(iterate_tables(), output_path)


def describe_neighbor_requirement(names: list[str]) -> str:
    return f"{', '.join(names)} {'read' if names[1:] else 'reads'} neighboring rows (`uses_neighbours`)"


def _iterate_batches(
    state: WorkerState, source: Source, summary: Summary
) -> Iterator[tuple[Batch, pa.Table]]:
    if isinstance(source, Batch):
        return iter([(source, source.table.select([]))])

    def iterate_parts() -> Iterator[tuple[RawTable, TypedTable]]:
        with translate_read_errors(state.input.path):
            raw_parts = source.table.iterate_parts(PARQUET_BATCH_ROWS)
            yield from convert_parts(
                raw_parts, source.table.options, state.input.readers, source.row_indices.start
            )

    chunks = (state.input.create_chunk(*part, summary) for part in iterate_parts())
    return state.input.iterate_batches(chunks, source.row_indices.start)


def _concatenate_batches(batches: Sequence[Batch]) -> Batch:
    row_indices = np.concatenate([batch.row_indices for batch in batches])
    return Batch(concatenate_tables(batch.table for batch in batches), row_indices)


def _merge_buckets(
    buckets: Sequence[BucketValues | None], row_indices: range | np.ndarray, summary: Summary
) -> Batch:
    """Return the values of `buckets`, which cover the consecutive `row_indices` for each group, in row order."""
    columns: dict[str, np.ndarray] = {}
    for values, bucket_summary in filter(None, buckets):
        summary.update(bucket_summary)
        for name, column in zip(values.table.column_names, values.table.columns, strict=True):
            if name not in columns:
                columns[name] = np.empty(len(row_indices))
            columns[name][np.asarray(values.row_indices) - row_indices[0]] = column.to_numpy()
    return Batch(pa.table(columns), row_indices)


def _compute_features(state: WorkerState, batch: Batch, group_values: Batch, summary: Summary) -> Batch:
    """Return the features of `batch`, taking those of the groups from `group_values`."""
    start = batch.row_indices[0] - group_values.row_indices[0]
    tables = [group_values.table[start : start + len(batch.row_indices)]]
    if state.transformer.column_names:
        tables.append(state.transformer.transform_batch(batch, summary).table)
    columns = {name: table[name] for table in tables for name in table.column_names}
    names = state.input.output_columns[len(state.input.passthrough_columns) :]
    return Batch(pa.table([columns[name] for name in names], names), batch.row_indices)
