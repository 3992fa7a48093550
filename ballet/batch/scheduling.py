"""Schedules a job on a cluster: as batches that the command sends, or as partitions that the workers read."""

import math
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from distributed import Client, Future

from ballet.batch import tasks
from ballet.batch.batching import BatchInput
from ballet.batch.cluster import TASKS_PER_WORKER, Cluster
from ballet.batch.partition_keys import group_features
from ballet.batch.tasks import Partition, Source, WorkerState
from ballet.batch.training_rows import RowMatcher, RowMatches
from ballet.batch.transformer import Batch, BatchTransformer, Summary
from ballet.pipeline.subset import select_features
from ballet.tables.locations import Location
from ballet.tables.output_directory import is_directory_output, publish_directory, publish_file
from ballet.tables.parquet import ParquetTable

# These were chosen by judgment. A partition is one task and one output file, and a bucket is held in memory.
_MAX_PARTITION_ROW_COUNT = 1 << 20
_MIN_PARTITION_ROW_COUNT = 1 << 10
_PARTITIONS_PER_WORKER = 8
_BUCKET_ROW_COUNT = 1 << 21


class ClusterJob:
    """Transforms `batch_input`, whose first rows are `sample`, on the workers of `client`."""

    def __init__(
        self, client: Client, batch_input: BatchInput, sample: Batch, matcher: RowMatcher | None = None
    ) -> None:
        pipeline = batch_input.pipeline
        groups = group_features(pipeline, sample)
        grouped_names = {name for group in groups for name in group.transformer.pipeline.features_}
        row_pipeline = (
            select_features(pipeline, pipeline.features_.keys() - grouped_names) if groups else pipeline
        )
        self._state = WorkerState(batch_input, BatchTransformer(row_pipeline), groups, matcher)
        self._cluster = Cluster(client, self._state)

    def get_warnings(self) -> list[str]:
        """Return a warning for the features that one worker computes from all rows."""
        return [
            f"{tasks.describe_neighbor_requirement(group.transformer.pipeline.needs_neighbours)} without a `by` key "
            "that separates them, so one worker received all rows."
            for group in self._state.groups
            if group.key is None
        ]

    def transform_batches(self, batches: Iterable[Batch], summary: Summary) -> Iterator[Batch]:
        """Send `batches` to the workers, and yield their features in order."""
        arguments: Iterable[Sequence[object]] = zip(batches)
        if self._state.groups:
            sizes, sources = zip(
                *((len(batch.row_indices), self._cluster.submit(_store_batch, batch)) for batch in batches),
                strict=True,
            )
            arguments = zip(sources, *self._transform_groups(sources, sum(sizes)), strict=True)
        futures = (self._cluster.submit(tasks.transform_batch, *items) for items in arguments)
        for values, batch_summary in self._cluster.iterate_results(futures):
            summary.update(batch_summary)
            yield values

    def create_partitions(self, table: ParquetTable, row_count: int) -> list[Partition]:
        """Split `table`, which has `row_count` rows, so that each worker gets several partitions."""
        min_size = self._state.input.batch_row_count or _MIN_PARTITION_ROW_COUNT
        size = math.ceil(row_count / (_PARTITIONS_PER_WORKER * max(self._cluster.count_workers(), 1)))
        partitions: list[Partition] = []
        for part, part_row_count in table.split(min(max(size, min_size), _MAX_PARTITION_ROW_COUNT)):
            start = partitions[-1].row_indices.stop if partitions else 0
            if part_row_count:
                partitions.append(Partition(part, range(start, start + part_row_count)))
        return partitions

    def can_reach_storage(self, partition: Partition, staging_directory: Location) -> bool:
        """Return whether every worker can read `partition` and write to `staging_directory`."""
        (marker := staging_directory / "marker").write_bytes(b"")
        results = self._cluster.call_on_each_worker(tasks.can_reach_storage, partition, marker)
        return bool(results) and all(results)

    def match_partitions(self, partitions: Sequence[Partition]) -> RowMatches:
        """Find the training rows in `partitions`."""
        if (matcher := self._state.matcher) is None:
            return RowMatches()
        futures = (self._cluster.submit(tasks.match_partition, partition) for partition in partitions)
        return matcher.resolve_matches(self._cluster.iterate_results(futures))

    def write_partitions(
        self,
        partitions: Sequence[Partition],
        matches: RowMatches,
        schema: pa.Schema,
        staging_directory: Location,
        summary: Summary,
    ) -> Iterator[Location]:
        """Have the workers write the output of each of `partitions`, and yield the files in order."""
        buckets = self._transform_groups(partitions, partitions[-1].row_indices.stop)
        futures = (
            self._cluster.submit(
                tasks.write_partition,
                partition,
                matches.select_rows(partition.row_indices),
                schema,
                staging_directory,
                *partition_buckets,
            )
            for partition, *partition_buckets in zip(partitions, *buckets, strict=True)
        )
        for path, partition_summary in self._cluster.iterate_results(futures):
            summary.update(partition_summary)
            yield path

    def publish_output(
        self, files: Sequence[Location], staging_directory: Location, output_path: Location
    ) -> None:
        """Replace `output_path` by `files`. If it is a single file, a worker concatenates them."""
        if is_directory_output(output_path):
            publish_directory(files, output_path)
            return
        merged_path = staging_directory / output_path.name
        self._cluster.wait_for_result(self._cluster.submit(tasks.merge_files, files, merged_path))
        publish_file(merged_path, output_path)

    def _transform_groups(self, sources: Sequence[Source | Future], row_count: int) -> list[list[Future]]:
        """Shuffle `sources` by each group's key. Return, for each bucket, the future values of each source."""
        cluster, groups = self._cluster, self._state.groups
        if not groups:
            return []
        bucket_count = max(
            TASKS_PER_WORKER * cluster.count_workers(), math.ceil(row_count / _BUCKET_ROW_COUNT)
        )
        bucket_counts = [bucket_count if group.key else 1 for group in groups]
        group_indices = [index for index, count in enumerate(bucket_counts) for _ in range(count)]
        buckets_by_source = [
            cluster.select_items(
                cluster.submit(tasks.split_by_key, source, bucket_counts), len(group_indices)
            )
            for source in sources
        ]
        return [
            cluster.select_items(cluster.submit(tasks.transform_bucket, group_index, *batches), len(sources))
            for group_index, *batches in zip(group_indices, *buckets_by_source, strict=True)
        ]


def _store_batch(state: WorkerState, batch: Batch) -> Batch:
    """Keep `batch` on the cluster, because two tasks read it."""
    return batch
