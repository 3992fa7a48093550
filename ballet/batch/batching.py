"""Cuts the parts of an input table into batches, and assembles each batch's output. Workers do this too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from ballet.batch.categories import iterate_variant_warnings
from ballet.batch.training_rows import RowMatches, TrainingValues, iterate_replacements
from ballet.batch.transformer import Batch, Summary, concatenate_tables
from ballet.config.data import ReadOptions
from ballet.errors import BalletError, suggest_closest_match
from ballet.pipeline import FeaturePipeline
from ballet.tables.columns import TypedTable
from ballet.tables.layout import RawTable
from ballet.tables.locations import Location
from ballet.tables.reading import read_parts

# The default batch size: at most this many rows, and 64 MiB of float64 output. Chosen by judgment.
_MAX_BATCH_ROW_COUNT = 1 << 17
_MAX_BATCH_CELL_COUNT = 1 << 23


class Chunk(NamedTuple):
    """Consecutive input rows."""

    rows: pa.Table
    """The typed columns that the pipeline reads."""
    passthrough: pa.Table
    """The columns to copy, as read."""


@dataclass
class BatchInput:
    """The table at `path`, as `pipeline` reads it."""

    pipeline: FeaturePipeline
    path: Location
    options: ReadOptions
    passthrough_columns: Sequence[str] = ()
    """Input columns to copy to the output, before the features."""
    batch_row_count: int | None = None

    def __post_init__(self) -> None:
        self.output_columns = [*self.passthrough_columns, *map(str, self.pipeline.get_feature_names_out())]
        if duplicates := [name for name, count in Counter(self.output_columns).items() if count > 1]:
            raise BalletError(f"--keep {duplicates[0]} would give the output two columns of that name.")

    @cached_property
    def readers(self) -> dict[str, str]:
        """The first contribution that reads each required column."""
        return {str(column): reader for column, reader in self.pipeline.required_columns_.items()}

    @property
    def batch_size(self) -> int:
        max_row_count = _MAX_BATCH_CELL_COUNT // max(len(self.output_columns), 1)
        return self.batch_row_count or max(1, min(_MAX_BATCH_ROW_COUNT, max_row_count))

    def create_chunk(self, raw_table: RawTable, typed_table: TypedTable, summary: Summary) -> Chunk:
        """Return the chunk of one part, and add its warnings to `summary`. Raise if a column is missing."""
        required_by = dict.fromkeys(self.passthrough_columns, "--keep names") | {
            column: f"{reader} reads" for column, reader in self.readers.items()
        }
        input_columns = set(raw_table.cells.column_names)
        if missing_columns := [name for name in required_by if name not in input_columns]:
            first_name, *other_names = missing_columns
            suggestion = suggest_closest_match(first_name, input_columns - set(self.options.columns))
            suffix = f" It also lacks {', '.join(map(repr, other_names))}." if other_names else ""
            raise BalletError(
                f"{self.path} has no column {first_name!r}, which {required_by[first_name]}.{suggestion}{suffix}"
            )
        summary.add_warnings(raw_table.warnings)
        summary.add_warnings(
            iterate_variant_warnings(typed_table.table, self.pipeline.categories_, self.pipeline.schema_)
        )
        return Chunk(typed_table.table, raw_table.cells.select(self.passthrough_columns))

    def resolve_null_types(self, first_chunk: Chunk) -> Chunk:
        """Give each passthrough column that `first_chunk` stores without a type the type of a later part.

        pandas saves a part's column of only None that way, and the first chunk determines the output's types.
        """
        schema = first_chunk.passthrough.schema
        if not (names := [field.name for field in schema if pa.types.is_null(field.type)]):
            return first_chunk
        for raw_table, _ in read_parts(self.path, self.options, (), names):
            fields = [field for field in raw_table.cells.schema if field.name in names]
            schema = pa.unify_schemas([schema, pa.schema(fields)], promote_options="permissive")
            if not any(map(pa.types.is_null, schema.types)):
                break
        return first_chunk._replace(passthrough=first_chunk.passthrough.cast(schema))

    def iterate_batches(
        self, chunks: Iterable[Chunk], start_index: int = 0
    ) -> Iterator[tuple[Batch, pa.Table]]:
        """Yield each batch of the consecutive `chunks`, with its passthrough columns."""
        batch_size = self.batch_size
        for rows, passthrough in _coalesce_chunks(chunks, batch_size):
            row_indices = range(start_index, start_index + len(rows))
            for offset in range(0, len(rows), batch_size):
                selection = slice(offset, offset + batch_size)
                yield Batch(rows[selection], row_indices[selection]), passthrough[selection]
            start_index += len(rows)

    def create_output(
        self, values: Batch, passthrough: pa.Table, training: TrainingValues | None, matches: RowMatches
    ) -> pa.Table:
        """Return the output for a batch's `values`, with out-of-fold values in the rows of `matches`."""
        if not self.output_columns:
            return passthrough
        columns = values.table.columns
        if training:
            start_index, shape = int(values.row_indices[0]), values.table.shape
            for index, row_indices, cells in iterate_replacements(training, matches, start_index, shape):
                array = columns[index].to_numpy().copy()
                array[row_indices] = cells
                columns[index] = pa.chunked_array([array])
        return pa.table([*passthrough.columns, *columns], self.output_columns)


def _coalesce_chunks(chunks: Iterable[Chunk], max_row_count: int) -> Iterator[Chunk]:
    """Concatenate consecutive `chunks` up to `max_row_count` rows, because each batch has a fixed overhead."""
    buffered_chunks: list[Chunk] = []
    buffered_row_count = 0
    for chunk in chunks:
        if buffered_chunks and buffered_row_count + len(chunk.rows) > max_row_count:
            yield Chunk(*map(concatenate_tables, zip(*buffered_chunks, strict=True)))
            buffered_chunks, buffered_row_count = [], 0
        buffered_chunks.append(chunk)
        buffered_row_count += len(chunk.rows)
    if buffered_chunks:
        yield Chunk(*map(concatenate_tables, zip(*buffered_chunks, strict=True)))
