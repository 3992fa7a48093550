"""Read Parquet: one file, a directory of part files, or the files of a Delta table."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.conversion import normalize_type
from ballet.tables.delta import read_delta_log
from ballet.tables.files import reject_lfs_pointer
from ballet.tables.layout import RawTable, parse_column_names
from ballet.tables.limits import require_memory
from ballet.tables.locations import Location
from ballet.tables.part_files import PartFile, is_delta_table, list_part_files

INDEX_COLUMN_PATTERN = re.compile(r"__index_level_\d+__|__null_dask_index__")
# The size of an int64 or float64. The metadata gives only the encoded size, which can be far smaller.
DECODED_BYTES_PER_CELL = 8
READ_BUFFER_BYTES = 1 << 16


@dataclass(frozen=True)
class ParquetTable:
    """The rows of `parts`. Only `column_names` are read, if they are given. It can be sent to another process."""

    parts: list[PartFile]
    options: ReadOptions
    column_names: Collection[str] | None = None
    fields: Mapping[str, pa.Field] | None = None
    """A Delta table's columns by their stored names. An older file may lack some, or have others."""

    @classmethod
    def open(cls, path: Location, options: ReadOptions, column_names: Collection[str] | None = None) -> Self:
        """List the files of the table at `path`."""
        if path.is_dir() and is_delta_table(path):
            parts, fields = read_delta_log(path)
            return cls(parts, options, column_names, fields)
        return cls(list_part_files(path, options), options, column_names)

    def count_rows(self) -> int:
        return sum(_count_rows(part, _get_rows(part, file)) for part, file in self._iterate_files())

    def split(self, max_row_count: int) -> Iterator[tuple[Self, int]]:
        """Yield consecutive slices of at most `max_row_count` stored rows, each with its row count."""
        parts: list[PartFile] = []
        stored_count = row_count = 0
        for part, file in self._iterate_files():
            for rows in _split_rows(file, max_row_count):
                if stored_count + len(rows) > max_row_count:
                    yield replace(self, parts=parts), row_count
                    parts, stored_count, row_count = [], 0, 0
                if parts and parts[-1].path is part.path and (previous_rows := parts.pop().rows):
                    all_rows = range(previous_rows.start, rows.stop)
                else:
                    all_rows = rows
                parts.append(replace(part, rows=all_rows, footer_size=_get_footer_size(file)))
                stored_count, row_count = stored_count + len(rows), row_count + _count_rows(part, rows)
        yield replace(self, parts=parts), row_count

    def read(self) -> RawTable:
        """Read the entire table, after checking from the metadata that it fits in memory."""
        byte_count = 0
        for _, file in self._iterate_files():
            metadata = file.metadata
            encoded_bytes = sum(
                metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)
            )
            decoded_bytes = DECODED_BYTES_PER_CELL * metadata.num_rows * metadata.num_columns
            selected_fraction = len(self._select_columns(file)) / max(metadata.num_columns, 1)
            byte_count += int(selected_fraction * max(encoded_bytes, decoded_bytes))
            require_memory(byte_count)
        tables = [
            self._normalize_table(part, file, file.read(self._list_stored_names(file)), 0)
            for part, file in self._iterate_files()
        ]
        if len({frozenset(table.column_names) for table in tables}) > 1:
            raise BalletError("its parts do not all have the same columns.")
        if not len(table := pa.concat_tables(tables, promote_options="permissive")):
            raise BalletError("it has column names but no rows.")
        return RawTable(table, is_typed_format=True)

    def iterate_parts(self, max_row_count: int) -> Iterator[RawTable]:
        """Yield the table in parts of at most `max_row_count` rows."""
        for part, file in self._iterate_files():
            rows, groups = _get_rows(part, file), _list_row_groups(file)
            indices = [
                index
                for index, group in enumerate(groups)
                if group.start < rows.stop and rows.start < group.stop
            ]
            if not indices:
                continue
            start = groups[indices[0]].start
            for batch in file.iter_batches(
                max_row_count, indices, columns=self._list_stored_names(file), use_threads=False
            ):
                first_row, stop = max(start, rows.start), start + len(batch)
                if first_row < stop:
                    cells = pa.table(batch[first_row - start : min(stop, rows.stop) - start])
                    if len(table := self._normalize_table(part, file, cells, first_row)):
                        yield RawTable(table, is_typed_format=True)
                if (start := stop) >= rows.stop:
                    break

    def _iterate_files(self) -> Iterator[tuple[PartFile, pq.ParquetFile]]:
        for part in self.parts:
            with ExitStack() as stack:
                file = stack.enter_context(_open_file(part.path, stack))
                if part.footer_size not in (None, _get_footer_size(file)):
                    raise BalletError(
                        f"{part.path.name} is not the file that was listed, or has changed since."
                    )
                yield part, file

    def _select_columns(self, file: pq.ParquetFile) -> dict[str, str]:
        """Map the stored name of each column to read to its normalized name. One is read for the row count."""
        if self.fields:
            header = {stored_name: field.name for stored_name, field in self.fields.items()}
        else:
            header = {name: name for name in file.schema_arrow.names}
        header = {key: name for key, name in header.items() if not INDEX_COLUMN_PATTERN.fullmatch(name)}
        names = dict(zip(header, parse_column_names(list(header.values()), self.options), strict=True))
        selected_names = {
            stored_name: name
            for stored_name, name in names.items()
            if self.column_names is None or name in self.column_names
        }
        return selected_names or dict(list(names.items())[:1])

    def _list_stored_names(self, file: pq.ParquetFile) -> list[str]:
        present_names = set(file.schema_arrow.names)
        return [name for name in self._select_columns(file) if name in present_names]

    def _normalize_table(self, part: PartFile, file: pq.ParquetFile, table: pa.Table, start: int) -> pa.Table:
        """Normalize `table`, the rows of `file` from `start` on, and add the partition columns of `part`."""
        columns, present_names = {}, set(table.column_names)
        for stored_name, name in self._select_columns(file).items():
            if not self.fields:
                columns[name] = table[stored_name]
            elif (field := self.fields[stored_name]).name in part.constants:
                columns[name] = _repeat_value(part.constants[field.name].cast(field.type), len(table))
            elif stored_name in present_names:
                columns[name] = table[stored_name].cast(field.type)
            else:
                columns[name] = _repeat_value(pa.scalar(None, field.type), len(table))
        for key, value in () if self.fields else part.constants.items():
            columns.setdefault(key, _repeat_value(value, len(table)))
        table = pa.table({name: normalize_type(column) for name, column in columns.items()})
        if part.deleted_rows is None:
            return table
        return table.filter(np.isin(np.arange(start, start + len(table)), part.deleted_rows, invert=True))


def _open_file(path: Location, stack: ExitStack) -> pq.ParquetFile:
    """Open `path`. A remote file, which `stack` closes, is read with one request per range of columns."""
    is_local = isinstance(path, Path)
    try:
        # In the default unit, nanoseconds, an INT96 date after 2262 overflows: 9999-12-31 becomes 1816.
        return pq.ParquetFile(
            path if is_local else stack.enter_context(path.open("rb", cache_type="none")),  # type: ignore[call-overload]
            buffer_size=READ_BUFFER_BYTES if is_local else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowInvalid as error:
        reject_lfs_pointer(path, path.name)
        raise BalletError(f"{path.name} is not a complete Parquet file ({error})") from error


def _repeat_value(value: pa.Scalar, count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(value, count)])


def _get_footer_size(file: pq.ParquetFile) -> tuple[int, int]:
    return file.metadata.num_rows, file.metadata.serialized_size


def _get_rows(part: PartFile, file: pq.ParquetFile) -> range:
    return range(file.metadata.num_rows) if part.rows is None else part.rows


def _count_rows(part: PartFile, rows: range) -> int:
    """Return the number of the stored `rows` of `part` that are not deleted."""
    if part.deleted_rows is None:
        return len(rows)
    return len(rows) - int(np.diff(np.searchsorted(part.deleted_rows, [rows.start, rows.stop]))[0])


def _list_row_groups(file: pq.ParquetFile) -> list[range]:
    counts = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
    return [range(start, stop) for start, stop in pairwise(accumulate(counts, initial=0))]


def _split_rows(file: pq.ParquetFile, max_row_count: int) -> Iterator[range]:
    """Yield the row groups of `file`. One of more than `max_row_count` rows is cut into equal ranges."""
    for group in filter(None, _list_row_groups(file)):
        size = math.ceil(len(group) / math.ceil(len(group) / max_row_count))
        yield from (group[start : start + size] for start in range(0, len(group), size))
