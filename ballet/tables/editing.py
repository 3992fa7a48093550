"""Change some cells of a table file and write everything else back unchanged."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as pq

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.columns import convert_table, is_mostly_numeric
from ballet.tables.conversion import NUMERIC_TYPES
from ballet.tables.delimited import DelimitedFile
from ballet.tables.files import decompress_file, get_format, get_format_suffix, open_bytes, open_text
from ballet.tables.formulas import escape_cells
from ballet.tables.limits import require_memory
from ballet.tables.locations import (
    Location,
    is_directory,
    parse_location,
    require_separate,
    write_file_atomically,
)
from ballet.tables.numbers import PLAIN_NUMBER, infer_decimal_marks
from ballet.tables.reading import read_raw_table, to_text_frame, translate_read_errors
from ballet.tables.sheet_editing import edit_sheet, find_formula_cells
from ballet.tables.text import TEXT, is_text
from ballet.tables.writing import get_writer, write_parts, write_table

type Changes = Mapping[tuple[int, str], Any]
"""The new number or text of each (row index, column name), or None for an empty cell."""

BYTE_ORDER_MARK = "\ufeff"
EDITABLE_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


class OpenTable:
    """A table file that is opened for editing.

    Parameters
    ----------
    path : Path
        The table, in any format that `read_table` accepts.
    options : ReadOptions
        The settings. Declared numeric types are ignored, because the caller may repair invalid cells.

    Attributes
    ----------
    table : pandas.DataFrame
        The result of `read_table`.
    cells : pandas.DataFrame
        The result of `read_cells`.
    warnings : list of str
        What the reader skipped or assumed.

    Examples
    --------
    >>> _ = Path("prices.csv").write_text("item;price\\npen;1,50\\n")
    >>> prices = OpenTable(Path("prices.csv"), ReadOptions())
    >>> prices.table["price"].tolist(), prices.cells["price"].tolist()
    ([1.5], ['1,50'])
    """

    def __init__(self, path: Location, options: ReadOptions) -> None:
        types = {
            name: column_type
            for name, column_type in options.columns.items()
            if column_type not in NUMERIC_TYPES
        }
        self.path, self.options = path, options.model_copy(update={"columns": types})
        with translate_read_errors(path):
            self._raw_table = read_raw_table(path, self.options, as_text=True)
            self._typed_table = convert_table(self._raw_table, self.options)
        self.table = self._typed_table.to_pandas()
        self.warnings = self._raw_table.warnings

    @cached_property
    def cells(self) -> pd.DataFrame:
        return to_text_frame(self._raw_table)

    @cached_property
    def values(self) -> pd.DataFrame:
        """`table`, with the surrounding whitespace of its text, and with `NA` where that is an abbreviation."""
        frame = self.table.copy()
        for name in frame.select_dtypes("str"):
            text = self.cells[name].str.strip()
            is_restored = frame[name] == text
            if (
                self.options.missing is None
                and (text == "NA").any()
                and are_abbreviations(frame[name].dropna())
            ):
                is_restored |= text == "NA"
            frame[name] = frame[name].mask(is_restored, self.cells[name])
        return frame

    @cached_property
    def formula_cells(self) -> dict[tuple[int, str], bool]:
        """For each (row index, column name) that a formula computes, whether the workbook stores its result."""
        if get_format_suffix(self.path) not in EDITABLE_WORKBOOK_SUFFIXES:
            return {}
        with decompress_file(self.path, require_memory) as path:
            cells = (
                find_formula_cells(path, str(self._raw_table.sheet_name)) if zipfile.is_zipfile(path) else {}
            )
        row_indices = {number: index for index, number in enumerate(self._row_numbers.tolist())}
        names = {index + 1: name for name, index in self._column_indices.items()}
        return {
            (row_indices[row_number], names[column_number]): has_result
            for (row_number, column_number), has_result in cells.items()
            if row_number in row_indices and column_number in names
        }

    def is_numeric(self, name: str) -> bool:
        """Return whether the column `name` holds numbers, possibly as text because some cells are invalid."""
        return name in self._numeric_names

    @cached_property
    def _numeric_names(self) -> set[str]:
        return {
            name
            for name, column in zip(self.table, self._typed_table.table.columns, strict=True)
            if pd.api.types.is_any_real_numeric_dtype(self.table[name])
            or (is_text(column) and name not in self.options.columns and is_mostly_numeric(column))
        }

    def preserves_layout(self, output: Location) -> bool:
        """Return whether `write` edits a copy of the file, as opposed to converting the table to another format."""
        if (input_format := get_format(self.path)) != "workbook":
            return input_format == get_format(output) != "parquet"
        return get_format_suffix(self.path) == get_format_suffix(output) in EDITABLE_WORKBOOK_SUFFIXES

    def require_writable(self, output: Location) -> None:
        """Raise if `output` is the input, has an unknown format, or has one that would lose a cell."""
        require_separate(output, [self.path])
        if not self.preserves_layout(output):
            get_writer(output)
            for (row_index, name), has_result in self.formula_cells.items():
                if not has_result:
                    raise BalletError(
                        f"Row {row_index + 1} of column {name!r} is a formula without a stored result, which "
                        f"{output} would lose. Write {get_format_suffix(self.path)}, or first save {self.path} "
                        "in a spreadsheet application."
                    )

    def derive_options(self) -> ReadOptions:
        """Return options for another file with this table's notation, without fixing inferred column types."""
        notation = {"decimal": self._typed_table.decimal, "dates": self._typed_table.dates}
        return self.options.model_copy(update=notation).derive_options()

    def write(self, output: str | Location, changes: Changes) -> None:
        """Write the table with `changes` to `output`. In the input's format, only the changed cells differ."""
        self.require_writable(output := parse_location(output))
        changes = {location: _to_python_value(value) for location, value in changes.items()}
        input_format = get_format(self.path)
        if input_format == "parquet":
            write_parts([self._edit_parquet(changes)], output)
        elif not self.preserves_layout(output):
            write_table(self._edit_frame(changes, as_text=get_format(output) == "delimited"), output)
        else:
            with (
                write_file_atomically(output) as temporary_path,
                decompress_file(self.path, require_memory) as input_path,
            ):
                if input_format == "workbook":
                    self._edit_workbook(input_path, temporary_path, changes)
                else:
                    edit = self._edit_delimited if input_format == "delimited" else self._edit_json_lines
                    text = "".join(edit(input_path, changes))
                    if {get_format_suffix(self.path), get_format_suffix(output)} == {".csv", ".tsv"}:
                        delimiter = "\t" if get_format_suffix(output) == ".tsv" else ","
                        text = _replace_delimiter(text, DelimitedFile(input_path, self.options), delimiter)
                    with open_bytes(temporary_path, "wb") as file:
                        file.write(self._encode_text(text, input_path))

    def _format_changes(self, changes: Changes) -> dict[tuple[int, str], str]:
        """Format `changes` as text. A value that its column has keeps that spelling: 01234, 31/01/2024, TRUE."""
        spellings = {
            name: dict(zip(self.table[name][::-1], self.cells[name][::-1], strict=True))
            for name in {name for _, name in changes}
        }
        decimal_marks = {
            name: next(
                iter(infer_decimal_marks([self._raw_table.cells[name]])), self._typed_table.decimal or "."
            )
            for name in spellings
        }

        def format_value(name: str, value: object) -> str:
            if value is None:
                return ""
            if value in spellings[name]:
                return spellings[name][value]
            if (
                isinstance(value, float)
                and value.is_integer()
                and self._typed_table.types.get(name) == "integer"
            ):
                return str(int(value))
            text = str(value)
            return (
                text.replace(".", decimal_marks[name])
                if re.fullmatch(r"-?\d*\.\d+(e[-+]?\d+)?", text)
                else text
            )

        return {(row_index, name): format_value(name, value) for (row_index, name), value in changes.items()}

    def _group_by_row_number(self, changes: Changes) -> dict[int, dict[str, Any]]:
        """Group `changes` by the one-based number of their row in the file."""
        rows: dict[int, dict[str, Any]] = defaultdict(dict)
        for (row_index, name), value in changes.items():
            rows[int(self._row_numbers[row_index])][name] = value
        return rows

    @cached_property
    def _row_numbers(self) -> np.ndarray:
        """The one-based number of each row in the file. The fast parser of delimited files does not count rows."""
        if self._raw_table.row_numbers is not None:
            return np.asarray(self._raw_table.row_numbers)
        with (
            decompress_file(self.path, require_memory) as path,
            open_text(path, self._encoding_name) as lines,
        ):
            file = DelimitedFile(path, self.options)
            if sum(1 for _ in lines) == file.skipped_line_count + len(self.table):
                return np.arange(len(self.table)) + file.header_index + 2
            return np.asarray(file.read(as_text=True, with_row_numbers=True).row_numbers)

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return dict(zip(self.table.columns, self._raw_table.column_indices, strict=True))

    @property
    def _encoding_name(self) -> str:
        return self._raw_table.encoding.name if self._raw_table.encoding else "utf-8"

    def _edit_delimited(self, input_path: Path, changes: Changes) -> Iterator[str]:
        """Yield the text of each row of `input_path`, with `changes` applied."""
        if not changes:
            with open_text(input_path, self._encoding_name) as text_file:
                yield text_file.read()
            return
        file = DelimitedFile(input_path, self.options)
        texts = self._format_changes(changes)
        edits = self._group_by_row_number(dict(zip(texts, escape_cells(list(texts.values())), strict=True)))
        delimiter, spaces = re.escape(file.delimiter), " *" if file.skip_initial_space else ""
        cell_pattern = re.compile(rf'{delimiter}((?:{spaces}"[^"]*(?:""[^"]*)*")?[^{delimiter}]*)')
        for record in file.iterate_records():
            text = "".join(record.lines)
            if record.number in edits:
                content = text.rstrip("\r\n")
                cells = cell_pattern.findall(file.delimiter + content)
                cells += [""] * (max(self._column_indices.values()) + 1 - len(cells))
                for name, value in edits[record.number].items():
                    index = self._column_indices[name]
                    needs_quotes = re.search(rf'["\r\n{delimiter}]', value) or (len(cells) == 1 and not value)
                    if needs_quotes or cells[index].startswith('"'):
                        value = '"' + value.replace('"', '""') + '"'
                    cells[index] = value
                text = file.delimiter.join(cells) + text[len(content) :]
            yield text

    def _edit_json_lines(self, input_path: Path, changes: Changes) -> Iterator[str]:
        """Yield each line of `input_path`, with `changes` applied."""
        edits, keys = self._group_by_row_number(changes), self._raw_table.json_keys
        with open_text(input_path, self._encoding_name) as file:
            for line_number, line in enumerate(file, 1):
                if line_number in edits:
                    row = json.loads(line) | {keys[name]: value for name, value in edits[line_number].items()}
                    line = json.dumps(row, ensure_ascii=False) + line[len(line.rstrip("\r\n")) :]
                yield line

    def _encode_text(self, text: str, input_path: Path) -> bytes:
        """Encode `text` with the encoding, byte order and byte-order mark of `input_path`."""
        with input_path.open("rb") as file:
            first_bytes = file.read(4)
        for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"):
            if first_bytes.startswith(BYTE_ORDER_MARK.encode(encoding)):
                return (BYTE_ORDER_MARK + text.removeprefix(BYTE_ORDER_MARK)).encode(encoding)
        return text.encode(self._encoding_name)

    def _edit_workbook(self, input_path: Path, output_path: Path, changes: Changes) -> None:
        """Save the workbook at `input_path` to `output_path`, with `changes` applied."""

        def convert_value(name: str, value: Any) -> Any:
            is_number = (
                isinstance(value, str)
                and PLAIN_NUMBER.fullmatch(value)
                and not re.match(r"0\d|\d{16}", value)
            )
            return float(value) if is_number and self.is_numeric(name) else value

        edits = {
            (row_number, self._column_indices[name] + 1): convert_value(name, value)
            for row_number, values in self._group_by_row_number(changes).items()
            for name, value in values.items()
        }
        edit_sheet(input_path, output_path, str(self._raw_table.sheet_name), edits)

    def _edit_parquet(self, changes: Changes) -> pa.Table:
        """Return the Parquet table with `changes` applied, in its stored types."""
        table = self._raw_table.cells
        stored_schema = table.schema
        if not is_directory(self.path):
            with decompress_file(self.path) as path:
                stored_schema = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").schema_arrow
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name, edits in _group_by_column(changes).items():
            values = columns[name].to_pylist()
            for row_index, value in edits.items():
                values[row_index] = str(value) if is_text(columns[name]) and value is not None else value
            columns[name] = pa.array(values, TEXT if is_text(columns[name]) else None)
        for name in columns.keys() & set(stored_schema.names):
            with suppress(
                pa.ArrowException
            ):  # An integer column that received a fraction stays floating-point.
                columns[name] = columns[name].cast(stored_schema.field(name).type)
        return pa.table(columns)

    def _edit_frame(self, changes: Changes, as_text: bool) -> pd.DataFrame:
        """Return the table with `changes` applied, for another format. Zero-padded columns stay text."""
        text_names = {name for name in self.cells if as_text or self.cells[name].str.match(r"\s*0\d").any()}
        texts = self._format_changes(changes)
        frame = pd.DataFrame(
            {name: (self.cells if name in text_names else self.values)[name] for name in self.table}
        )
        for name, edits in _group_by_column(changes).items():
            values = frame[name].tolist()
            for row_index, value in edits.items():
                values[row_index] = texts[row_index, name] if name in text_names else value
            # Inference would convert large integers beside a missing value to floats.
            frame[name] = pd.Series(values, dtype=object)
        return frame


def open_table(path: str | Location, options: ReadOptions | None = None) -> OpenTable:
    """Open a table file for editing.

    Parameters
    ----------
    path : str or Path
        The table, in any format that `read_table` accepts.
    options : ReadOptions, optional
        The settings. Unset ones are detected from the file.

    Returns
    -------
    OpenTable

    Examples
    --------
    >>> _ = Path("prices.csv").write_text("item;price\\npen;1,50\\nink;250,00\\n")
    >>> open_table("prices.csv").write("fixed.csv", {(1, "price"): 2.5})
    >>> Path("fixed.csv").read_text()
    'item;price\\npen;1,50\\nink;2,5\\n'
    """
    return OpenTable(parse_location(path), options or ReadOptions())


def are_abbreviations(levels: pd.Series) -> bool:
    """Return whether most of the text `levels` are abbreviations, among which `NA` is Namibia or North America."""
    return bool(levels.str.fullmatch("[A-Z]{1,5}|[A-Z][a-z]").mean() > 0.5)


def _replace_delimiter(text: str, file: DelimitedFile, delimiter: str) -> str:
    """Return `text`, which has the dialect of `file`, with `delimiter` and otherwise equal cells."""
    lines, stream = io.StringIO(text, newline=""), io.StringIO(newline="")
    rows = csv.reader(lines, delimiter=file.delimiter, skipinitialspace=file.skip_initial_space)
    # As in `write_table`, a cell with any detectable delimiter is quoted.
    for row in rows:
        cells = (
            '"' + cell.replace('"', '""') + '"' if re.search(r'["\r\n,;\t|]', cell) or row == [""] else cell
            for cell in row
        )
        stream.write(delimiter.join(cells) + "\n")
    return stream.getvalue()


def _to_python_value(value: Any) -> Any:
    return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value


def _group_by_column(changes: Changes) -> dict[str, dict[int, Any]]:
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for (row_index, name), value in changes.items():
        columns[name][row_index] = value
    return columns
