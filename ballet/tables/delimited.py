"""Read CSV and TSV. pyarrow parses regular files, and the csv module irregular ones, with row numbers."""

import csv
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables import layout, numbers
from ballet.tables.columns import EXPONENT_CODE, get_missing_values
from ballet.tables.conversion import NUMERIC_TYPES
from ballet.tables.dialect import detect_delimiter, require_unambiguous_delimiter
from ballet.tables.encoding import detect_encoding
from ballet.tables.files import open_text
from ballet.tables.formulas import unescape_cells, unescape_formulas
from ballet.tables.layout import RawTable, Row
from ballet.tables.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, require_column_limit
from ballet.tables.text import (
    TEXT,
    are_all_true,
    contains_any,
    format_setting_name,
    is_any_true,
    is_text,
    strip_whitespace,
)

# Round figures, not tuned. The header search reads MIN_SAMPLE_ROWS even if they exceed MAX_SAMPLE_CHARACTERS.
MAX_SAMPLE_CHARACTERS = 1 << 20
MIN_SAMPLE_ROWS = 10
MAX_FOOTER_ROWS = 100
STREAM_BLOCK_BYTES = 4 << 20
# pyarrow's default block size, and a lower bound per column, because a block must hold an entire row.
BLOCK_BYTES = 1 << 20
MIN_BLOCK_BYTES_PER_COLUMN = 2048


class Record(NamedTuple):
    """One row of a delimited file: its one-based number, its cells and its unparsed lines."""

    number: int
    cells: list[str]
    lines: list[str]


class _IrregularFileError(Exception):
    """pyarrow's result may be wrong for this file, so a slower parser must read it."""


def iterate_records(
    path: Path, encoding: str, delimiter: str, *, skip_initial_space: bool = False
) -> Generator[Record]:
    """Yield every row of `path`. With `skip_initial_space`, a quoted cell may follow a space."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    create_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=skip_initial_space)
    record_lines: list[str] = []

    def iterate_lines(file: IO[str]) -> Iterator[str]:
        while line := file.readline(MAX_ROW_CHARACTERS):
            if len(line) > MAX_COLUMNS and '"' not in line:
                require_column_limit(line.count(delimiter) + 1)
            if len(line) == MAX_ROW_CHARACTERS:
                raise BalletError(f"it has a line of over {MAX_ROW_CHARACTERS:,} characters, the limit.")
            record_lines.append(line)
            yield line

    row_number = 0
    with open_text(path, encoding) as file:
        try:
            for cells in create_reader(iterate_lines(file)):
                if len(record_lines) > 1 or not record_lines[0].endswith("\n"):
                    # An unmatched quote would join the following rows into one cell.
                    list(create_reader(record_lines, strict=True))
                row_number += 1
                yield Record(row_number, cells, record_lines)
                record_lines = []
        except csv.Error:
            raise BalletError(
                f'row {row_number + 1:,} opens a quote (") that is not closed where its cell ends.'
            ) from None


class DelimitedFile:
    """The uncompressed delimited file at `path`. The constructor detects the dialect and the header."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.encoding = detect_encoding(path, options.encoding)
        self.delimiter = options.delimiter or detect_delimiter(path, self.encoding.name)
        self.skip_initial_space = False
        records = self._read_first_records()
        if any(cell.startswith(' "') for record in records for cell in record.cells):
            self.skip_initial_space = True
            records = self._read_first_records()
        self.has_multiline_cells = any(len(record.lines) > 1 for record in records)
        rows = [record.cells for record in records]
        self.header_index = layout.find_header_index(rows, options.header_row)
        if not options.delimiter:
            row_texts = ["".join(record.lines) for record in records[self.header_index :]]
            require_unambiguous_delimiter(self.delimiter, row_texts)
        self.header = unescape_cells(rows[self.header_index])
        self.sample_rows = [row for row in rows[self.header_index + 1 :] if len(row) == len(self.header)]
        self.column_names = layout.parse_column_names(self.header, options)
        self.skipped_line_count = sum(len(record.lines) for record in records[: self.header_index + 1])
        self.warnings = (
            layout.format_title_warnings(rows, self.header_index) + self.encoding.format_warnings()
        )

    def iterate_records(self) -> Generator[Record]:
        return iterate_records(
            self.path, self.encoding.name, self.delimiter, skip_initial_space=self.skip_initial_space
        )

    def read(self, *, as_text: bool, with_row_numbers: bool = False) -> RawTable:
        """Read the entire table. With `as_text`, the parser converts no numbers and no missing values."""
        if not (with_row_numbers or self.skip_initial_space):
            for is_text_attempt in (True,) if as_text else (False, True):
                try:
                    table = pyarrow.csv.read_csv(self.path, *self._create_arrow_options(is_text_attempt))
                    table = self._validate_arrow_table(table, is_text_attempt)
                except _IrregularFileError, pa.ArrowInvalid:
                    continue
                raw_table = self._create_raw_table([table] if len(table) else [])
                return replace(raw_table, has_parsed_nulls=not is_text_attempt)
        return self._create_raw_table(self._iterate_numbered_parts())

    def iterate_parts(self) -> Iterator[RawTable]:
        """Yield the table in parts of text. A part is buffered until enough rows follow it to hold any footer."""
        pending_parts: list[pa.Table] = []
        yielded_count = 0
        for part in self._iterate_text_parts():
            pending_parts.append(part)
            while sum(map(len, pending_parts[1:])) > MAX_FOOTER_ROWS:
                yield self._create_raw_table([pending_parts.pop(0)], is_last=False)
                yielded_count += 1
        yield self._create_raw_table(
            pending_parts, iterate_previous_parts=lambda: islice(self._iterate_text_parts(), yielded_count)
        )

    def _iterate_text_parts(self) -> Iterator[pa.Table]:
        """Yield the data rows as text. The csv module continues from the first block that pyarrow rejects."""
        row_count = 0
        try:
            if self.skip_initial_space:
                raise _IrregularFileError
            for batch in pyarrow.csv.open_csv(
                self.path, *self._create_arrow_options(True, STREAM_BLOCK_BYTES)
            ):
                if len(table := self._validate_arrow_table(pa.table(batch), as_text=True)):
                    yield table
                    row_count += len(table)
        except _IrregularFileError, pa.ArrowInvalid:
            for table in self._iterate_numbered_parts(row_count):
                yield table.drop_columns(layout.ROW_NUMBER_COLUMN)

    def _create_raw_table(self, parts: Iterable[pa.Table], **footer_options: Any) -> RawTable:
        raw_table = layout.create_raw_table(parts, self.header, self.options, **footer_options)
        cells = raw_table.cells
        return replace(
            raw_table,
            cells=pa.table([unescape_formulas(column) for column in cells.columns], cells.column_names),
            warnings=self.warnings + raw_table.warnings,
            delimiter=self.delimiter,
            encoding=self.encoding,
        )

    def _read_first_records(self) -> list[Record]:
        """Read the records in which to search for the header."""
        first_records, character_count = [], 0
        min_row_count = (self.options.header_row or 0) + MIN_SAMPLE_ROWS
        with closing(self.iterate_records()) as records:
            for record in islice(records, min_row_count + layout.HEADER_SEARCH_ROWS):
                first_records.append(record)
                character_count += sum(map(len, record.lines))
                if character_count > MAX_SAMPLE_CHARACTERS and len(first_records) > min_row_count:
                    break
        return first_records

    def _create_arrow_options(self, as_text: bool, block_bytes: int = BLOCK_BYTES) -> tuple[Any, Any, Any]:
        """Return pyarrow's read, parse and convert options. Columns are named by index."""
        names = [str(index) for index in range(len(self.header))]
        numeric_indices = set() if as_text else self._find_plain_numeric_columns()
        return (
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.skipped_line_count,
                encoding="utf8" if self.encoding.name.startswith("utf-8") else self.encoding.name,
                block_size=max(block_bytes, MIN_BLOCK_BYTES_PER_COLUMN * len(names)),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=as_text or self.has_multiline_cells
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: TEXT for index, name in enumerate(names) if index not in numeric_indices},
                null_values=get_missing_values(self.options),
                strings_can_be_null=not as_text,
                true_values=[],
                false_values=[],
            ),
        )

    def _find_plain_numeric_columns(self) -> set[int]:
        """Return the indices of the columns for pyarrow to convert. It keeps one with later words as text."""
        if self.delimiter == ";" or self.options.decimal == ",":
            return set()
        missing_values, indices = set(get_missing_values(self.options)), set()
        for index, cells in enumerate(zip(*self.sample_rows, strict=True)):
            values = set(cells) - missing_values
            if values and all(map(numbers.PLAIN_NUMBER.fullmatch, values)):
                is_numeric = self.options.columns.get(self.column_names[index], "number") in NUMERIC_TYPES
                if is_numeric and not any(map(EXPONENT_CODE.match, values)):
                    indices.add(index)
            elif any("," in value for value in values) and all(map(numbers.is_number_like, values)):
                return set()
        return indices

    def _validate_arrow_table(self, table: pa.Table, as_text: bool) -> pa.Table:
        """Return `table` without its empty rows, or raise `_IrregularFileError` if pyarrow may have misread it."""
        has_line_breaks = any(is_text(column) and contains_any(column, b"\r\n") for column in table.columns)
        if has_line_breaks and not self._has_valid_quoting:
            raise _IrregularFileError
        if any(map(pa.types.is_binary, table.schema.types)):
            raise _IrregularFileError
        if any(self._may_have_lost_digits(index, column) for index, column in enumerate(table.columns)):
            raise _IrregularFileError
        if any(not is_text(column) and not column.null_count for column in table.columns):
            return table
        is_empty_row = pa.scalar(True)
        for column in table.columns:
            is_empty_cell = (
                pc.fill_null(pc.equal(strip_whitespace(column), ""), True)
                if is_text(column)
                else column.is_null()
            )
            if not is_any_true(is_empty_row := pc.and_(is_empty_row, is_empty_cell)):
                return table
        if not as_text:
            raise _IrregularFileError  # After conversion, a row of NA is indistinguishable from an empty row.
        if table.num_columns == 1:
            return table
        self._add_warning(layout.EMPTY_ROWS_WARNING)
        return table.filter(pc.invert(is_empty_row))

    def _may_have_lost_digits(self, index: int, column: pa.ChunkedArray) -> bool:
        """Return whether pyarrow may have parsed `column` as floats because of a code: 12E4, or 20 digits."""
        if (
            not pa.types.is_floating(column.type)
            or self.options.columns.get(self.column_names[index]) == "number"
        ):
            return False
        has_decimal_point = any("." in row[index] for row in self.sample_rows)
        return not has_decimal_point and are_all_true(pc.equal(pc.floor(column), column))

    def _add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    @cached_property
    def _has_valid_quoting(self) -> bool:
        """Whether every multiline cell is properly quoted, and not the result of an unmatched quote."""
        with open_text(self.path, self.encoding.name) as file:
            try:
                deque(csv.reader(file, delimiter=self.delimiter, strict=True), maxlen=0)
            except csv.Error:
                return False
        return True

    def _iterate_numbered_parts(self, start_index: int = 0) -> Iterator[pa.Table]:
        return layout.batch_rows(islice(self._iterate_data_rows(), start_index, None), len(self.header))

    def _iterate_data_rows(self) -> Iterator[tuple[int, Row]]:
        """Yield the number and the cells of each data row. Raise for a row with too few or too many cells."""
        column_count = len(self.header)
        min_cell_count = max(
            number for number, name in enumerate(self.header, 1) if not layout.is_empty_row([name])
        )
        first_note: Record | None = None
        for record in islice(self.iterate_records(), self.header_index + 1, None):
            cells = record.cells
            if layout.is_empty_row(cells) and (column_count > 1 or len(cells) != 1):
                if len(cells) == column_count:
                    self._add_warning(layout.EMPTY_ROWS_WARNING)
                continue
            if len(cells) == 1 and min_cell_count > 1 and (first_note or layout.NOTE_PATTERN.match(cells[0])):
                first_note = first_note or record
            elif first_note or len(cells) < min_cell_count or not layout.is_empty_row(cells[column_count:]):
                invalid_record = first_note or record
                raise BalletError(
                    f"row {invalid_record.number:,} has {len(invalid_record.cells)} cell(s) between "
                    f"{self.delimiter!r} where the header, row {self.header_index + 1}, has {column_count}. Correct "
                    f"the row, or check {format_setting_name('delimiter')} and {format_setting_name('header_row')}."
                )
            elif len(cells) == column_count:
                yield record.number, cells
            else:
                yield record.number, (cells + [""] * column_count)[:column_count]
        if first_note:
            self._add_warning(f"Skipped the notes below the data, from row {first_note.number:,}.")
