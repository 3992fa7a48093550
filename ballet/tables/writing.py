"""Write tables atomically, in parts. Text is never written as a spreadsheet formula."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq
lazy from openpyxl import Workbook
lazy from openpyxl.cell import WriteOnlyCell

from ballet.errors import BalletError
from ballet.tables.conversion import cast_to_text
from ballet.tables.files import get_format_suffix, is_compressed, open_bytes
from ballet.tables.formulas import escape_cells, escape_formulas
from ballet.tables.locations import (
    Location,
    parse_location,
    translate_storage_errors,
    write_file_atomically,
)
from ballet.tables.text import TEXT, contains_any, is_text

type Parts = Iterable[pa.Table]

# Excel's limits. It keeps 15 significant digits of a number.
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_576, 16_384
MAX_SHEET_INTEGER = 10**15 - 1
# Includes every detectable delimiter, so that a reader cannot mistake one in a cell for the file's.
QUOTED_CHARACTERS = b'"\r\n,;\t|'
INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_table(frame: pd.DataFrame, path: str | Location) -> None:
    """Write a table atomically, in the format that the extension of `path` names.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table. Its index is not written.
    path : str or Path
        A CSV, TSV, JSON Lines, Parquet or xlsx file. The text formats may have a compression extension.

    Examples
    --------
    >>> write_table(pd.DataFrame({"note": ["=1+1"], "balance": [-2.5]}), "notes.csv")
    >>> print(Path("notes.csv").read_text(), end="")
    note,balance
    '=1+1,-2.5
    """
    columns = [_to_arrow_array(column) for _, column in frame.items()]
    write_parts([pa.table(columns, names=[str(name) for name in frame.columns])], parse_location(path))


def write_parts(parts: Parts, path: Location) -> None:
    """Write one or more `parts`, which have the same columns, to the file `path`."""
    write = get_writer(path)
    with write_file_atomically(path) as temporary_path:
        write(cast_parts(parts), temporary_path)


def get_writer(path: Location) -> Callable[[Parts, Path], None]:
    """Return the function that writes the format that the extension of `path` names."""
    suffix = get_format_suffix(path)
    if suffix not in WRITERS or (suffix in (".parquet", ".pq", ".xlsx") and is_compressed(path)):
        raise BalletError(
            f"Cannot infer the output format from the name {path}. End it with .csv or .parquet."
        )
    with translate_storage_errors(path):
        is_directory = path.is_dir()
    if is_directory:
        raise BalletError(f"{path} is a directory. Specify a file to write.")
    return WRITERS[suffix]


def cast_parts(parts: Parts, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
    """Yield `parts` with the types of `schema`, by default those of the first part."""
    for part in parts:
        schema = part.schema if schema is None else schema
        try:
            yield part if part.schema == schema else part.cast(schema)
        except pa.ArrowException as error:
            raise BalletError(
                f"A copied column changes its type from one part to the next: {error}"
            ) from error


def _write_in_background(write: Callable[[pa.Table], object], parts: Parts) -> None:
    """Call `write` on each of `parts` in a thread, while the next part is computed."""
    with ThreadPoolExecutor(1) as pool:
        future = None
        for part in parts:
            if future:
                future.result()
            future = pool.submit(write, part)
        if future:
            future.result()


def _to_arrow_array(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:  # Mixed types, or integers beyond 64 bits.
        return pa.array(column.astype("str"), from_pandas=True)


def _write_delimited(parts: Parts, path: Path) -> None:
    delimiter = "\t" if get_format_suffix(path) == ".tsv" else ","
    first_part = next(parts := iter(parts))
    header = pa.table([[name] for name in escape_cells(first_part.column_names)], first_part.column_names)
    with open_bytes(path, "wb") as file:
        file.write(_encode_rows(header, delimiter))
        _write_in_background(
            lambda part: file.write(_encode_rows(_escape_table(part), delimiter)), chain([first_part], parts)
        )


def _escape_table(table: pa.Table) -> pa.Table:
    """Escape the formulas in `table`, after casting every column that is not written as a number to text."""
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_duration(column.type) or not (
            pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
        ):
            column = escape_formulas(cast_to_text(column))
        columns.append(column)
    return pa.table(columns, table.column_names)


def _encode_rows(table: pa.Table, delimiter: str) -> pa.Buffer:
    """Encode `table` without a header. pyarrow quotes all text or none, so it quotes only if a cell needs it."""
    needs_quotes = any(
        is_text(column) and contains_any(column, QUOTED_CHARACTERS) for column in table.columns
    )
    if table.num_columns == 1 and (is_text(column := table.column(0)) or column.null_count):
        # Without quotes, an empty cell would be an empty line, which readers skip.
        column = pc.fill_null(column.cast(TEXT), "")
        table = pa.table([column], table.column_names)
        needs_quotes = needs_quotes or pc.index(column, "").as_py() >= 0
    quoting_style = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=quoting_style)
    pyarrow.csv.write_csv(table, stream := pa.BufferOutputStream(), options)
    return stream.getvalue()


def _write_parquet(parts: Parts, path: Path) -> None:
    first_part = next(parts := iter(parts))
    with pq.ParquetWriter(path, first_part.schema, write_statistics=False) as writer:
        _write_in_background(writer.write_table, chain([first_part], parts))


def _write_json_lines(parts: Parts, path: Path) -> None:
    with open_bytes(path, "wb") as file:
        for part in parts:
            columns = [
                cast_to_text(column) if pa.types.is_duration(column.type) else column
                for column in part.columns
            ]
            rows = pa.table(columns, part.column_names).to_pylist()
            file.write(
                "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows).encode()
            )


def set_cell_value(cell: Any, value: object) -> Any:
    """Store `value` in the openpyxl `cell` without loss, and return `cell`. Text never becomes a formula."""
    if isinstance(value, float) and math.isfinite(value):
        # openpyxl would round to 16 significant digits, and a float64 needs 17.
        cell.value, cell.data_type = repr(value), "n"
    elif isinstance(value, str | float) or getattr(value, "tzinfo", None) or _is_long_integer(value):
        cell.value = INVALID_XML_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        cell.data_type = "s"
    else:
        cell.value = value
    return cell


def _is_long_integer(value: object) -> bool:
    return isinstance(value, int) and abs(value) > MAX_SHEET_INTEGER


def _write_workbook(parts: Parts, path: Path) -> None:
    tables, row_count = [], 1
    for part in parts:
        tables.append(part)
        if (row_count := row_count + len(part)) > MAX_SHEET_ROWS or part.num_columns > MAX_SHEET_COLUMNS:
            raise BalletError(
                f"A sheet holds {MAX_SHEET_ROWS:,} rows by {MAX_SHEET_COLUMNS:,} columns. Write Parquet."
            )
    workbook = Workbook(write_only=True)
    sheet, table = workbook.create_sheet(), pa.concat_tables(tables)
    data_rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    for row in chain([table.column_names], data_rows):
        sheet.append([set_cell_value(WriteOnlyCell(sheet), value) for value in row])
    workbook.save(path)


WRITERS: dict[str, Callable[[Parts, Path], None]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _write_delimited),
    **dict.fromkeys((".parquet", ".pq"), _write_parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), _write_json_lines),
    ".xlsx": _write_workbook,
}
