"""Streams a table through a fitted pipeline into a file, in memory that does not grow with the row count."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
lazy from distributed import Client

from ballet.batch.batching import BatchInput, Chunk
from ballet.batch.training_rows import RowMatcher, RowMatches, TrainingValues
from ballet.batch.transformer import Batch, BatchTransformer, Summary
from ballet.tables.columns import TypedTable
from ballet.tables.files import get_format
from ballet.tables.layout import RawTable, match_column_names
from ballet.tables.limits import TableTooLargeError, require_memory
from ballet.tables.locations import Location, create_staging_directory, translate_storage_errors
from ballet.tables.output_directory import is_directory_output, write_directory
from ballet.tables.reading import count_rows, is_seekable_parquet, read_parts, translate_read_errors
from ballet.tables.writing import write_parts
lazy from ballet.batch.scheduling import ClusterJob
lazy from ballet.batch.tasks import describe_neighbor_requirement
lazy from ballet.tables.parquet import ParquetTable


@dataclass
class BatchJob:
    """Transforms `input`. `write_output` sets the counts and `summary`."""

    input: BatchInput
    load_training_values: Callable[[], TrainingValues | None] | None = None
    """Called only if the input has the target. Its training rows then get out-of-fold values."""
    on_progress: Callable[[int, int], None] | None = None
    """Receives the written and the total row count."""
    row_count: int = field(default=0, init=False)
    matches: RowMatches = field(default_factory=RowMatches, init=False)
    summary: Summary = field(default_factory=Summary, init=False)

    def write_output(self, output_path: Location, client: Client | None = None) -> None:
        """Write `output_path`, on the cluster of `client` if given."""
        pipeline = self.input.pipeline
        if not len(pipeline.get_feature_names_out()):
            self.summary.add_warnings(
                ["The project has no features yet, so the output has no feature columns."]
            )
            client = None
        try:
            with translate_storage_errors(output_path):
                self._write_output(output_path, client)
        except TableTooLargeError as error:
            if not (names := pipeline.needs_neighbours):
                raise
            raise TableTooLargeError(
                f"{describe_neighbor_requirement(names)}, so the table cannot be streamed. {error} With --scheduler, "
                "a lag or rolling feature is partitioned by its `by` key."
            ) from error
        self.summary.add_warnings(filter(None, [self.matches.warning]))

    def _write_output(self, output_path: Location, client: Client | None) -> None:
        source = self.input
        as_one_batch = client is None and bool(source.pipeline.needs_neighbours)
        parts = read_parts(
            source.path,
            source.options,
            source.readers,
            source.passthrough_columns,
            as_single_part=as_one_batch,
        )
        raw_table, typed_table = next(parts)
        first_chunk = source.resolve_null_types(source.create_chunk(raw_table, typed_table, self.summary))
        first_batch = Batch(first_chunk.rows, range(len(first_chunk.rows)))
        matcher = self._create_matcher(raw_table)
        cluster_job = ClusterJob(client, source, first_batch, matcher) if client else None
        if cluster_job:
            self.summary.add_warnings(cluster_job.get_warnings())
            if self._write_on_workers(cluster_job, first_chunk, typed_table, output_path):
                return
        if matcher:
            self.matches = matcher.match_file(source.path, source.options)
        batches: Iterable[tuple[Batch, pa.Table]]
        if as_one_batch:
            require_memory(8 * len(first_chunk.rows) * len(source.output_columns), "With its features, it")
            batches = [(first_batch, first_chunk.passthrough)]
        else:
            chunks = (source.create_chunk(*part, self.summary) for part in parts)
            batches = source.iterate_batches(chain([first_chunk], chunks))
        write_tables = write_directory if is_directory_output(output_path) else write_parts
        write_tables(self._iterate_output(batches, cluster_job, matcher), output_path)

    def _iterate_output(
        self,
        batches: Iterable[tuple[Batch, pa.Table]],
        cluster_job: ClusterJob | None,
        matcher: RowMatcher | None,
    ) -> Iterator[pa.Table]:
        passthrough_queue: deque[pa.Table] = deque()

        def iterate_rows() -> Iterator[Batch]:
            for batch, passthrough in batches:
                passthrough_queue.append(passthrough)
                yield batch

        if cluster_job:
            results = cluster_job.transform_batches(iterate_rows(), self.summary)
        else:
            transformer = BatchTransformer(self.input.pipeline)
            results = (transformer.transform_batch(batch, self.summary) for batch in iterate_rows())
        total_row_count, training = count_rows(self.input.path), matcher.training if matcher else None
        for values in results:
            yield self.input.create_output(values, passthrough_queue.popleft(), training, self.matches)
            self._count_written_rows(len(values.row_indices), total_row_count)

    def _write_on_workers(
        self, cluster_job: ClusterJob, first_chunk: Chunk, first_part: TypedTable, output_path: Location
    ) -> bool:
        """Have the workers read the input and write the output. Return False, with nothing written, if they cannot."""
        source = self.input
        if not is_seekable_parquet(source.path):
            return False
        with translate_read_errors(source.path):
            column_names = {*source.readers, *source.passthrough_columns}
            table = ParquetTable.open(
                source.path.absolute(), first_part.apply_notation(source.options), column_names
            )
            partitions = cluster_job.create_partitions(table, total_row_count := table.count_rows())
        feature_names = source.output_columns[len(source.passthrough_columns) :]
        schema = pa.schema(
            [*first_chunk.passthrough.schema, *((name, pa.float64()) for name in feature_names)]
        )
        with create_staging_directory(output_path) as directory:
            if not cluster_job.can_reach_storage(partitions[0], directory):
                self.summary.add_warnings(
                    [
                        "A worker cannot read the input or write the output, so all rows passed through this command."
                    ]
                )
                return False
            self.matches, files = cluster_job.match_partitions(partitions), []
            written_files = cluster_job.write_partitions(
                partitions, self.matches, schema, directory, self.summary
            )
            for partition, file in zip(partitions, written_files, strict=True):
                files.append(file)
                self._count_written_rows(len(partition.row_indices), total_row_count)
            cluster_job.publish_output(files, directory, output_path)
        return True

    def _create_matcher(self, raw_table: RawTable) -> RowMatcher | None:
        """Return a matcher of the training rows if the input, whose first part is `raw_table`, has the target."""
        source, target = self.input, self.input.pipeline.target
        if self.load_training_values is None or target is None:
            return None
        if get_format(source.path) == "parquet":  # `raw_table` has only the requested columns.
            options = source.options.model_copy(update={"columns": {target: "text"}})
            raw_table, _ = next(read_parts(source.path, options, (), [target]))
        has_target = target in match_column_names(raw_table.cells.column_names, [target])
        return RowMatcher(training) if has_target and (training := self.load_training_values()) else None

    def _count_written_rows(self, row_count: int, total_row_count: int | None) -> None:
        self.row_count += row_count
        if self.on_progress and total_row_count:
            self.on_progress(self.row_count, total_row_count)
