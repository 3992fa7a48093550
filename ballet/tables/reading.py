"""Read a table in any supported format, in one part or several."""

import lzma
import warnings
import zipfile
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.columns import TypedTable, convert_table
from ballet.tables.conversion import cast_to_text
from ballet.tables.encoding import DetectedEncodingWarning
from ballet.tables.files import decompress_file, get_format, is_compressed
from ballet.tables.layout import RawTable
from ballet.tables.limits import TableTooLargeError, require_memory
from ballet.tables.locations import Location, is_http, parse_location, translate_storage_errors
from ballet.tables.text import format_setting_name
lazy from ballet.tables.delimited import DelimitedFile
lazy from ballet.tables.jsonlines import read_json_lines
lazy from ballet.tables.parquet import ParquetTable
lazy from ballet.tables.workbook import read_workbook

# A smaller delimited file is not streamed, so that any row can disambiguate the others. Documented in docs/data.md.
STREAM_FROM_BYTES = 32 << 20
# pyarrow's default batch size.
PARQUET_BATCH_ROWS = 1 << 16


def read_table(
    path: str | Location, options: ReadOptions | None = None, *, show_values: bool = True
) -> pd.DataFrame:
    """Read a table, with the dtypes that `pandas.read_csv` gives a clean file of the same content.

    Parameters
    ----------
    path : str or Path
        A delimited, JSON Lines, Parquet or workbook file, a directory of Parquet files, or a Delta table.
        A string may be an fsspec URL, such as `s3://bucket/rows.parquet`.
    options : ReadOptions, optional
        The settings and column types. Unset ones are detected from the file.
    show_values : bool, default True
        Whether a warning may quote a cell. Disable it for private data.

    Returns
    -------
    pandas.DataFrame
        The data rows, without titles, empty rows, totals and notes.

    Raises
    ------
    BalletError
        If the file is unreadable or ambiguous, or a cell does not have its column's declared type.

    Warns
    -----
    DetectedEncodingWarning
        If the file is not Unicode and `options.encoding` is unset.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("zip;price;sold\\n01234;1.250,5;31.01.2024\\n")
    >>> read_table("sales.csv", ReadOptions(columns={"zip": "code"}))
         zip   price        sold
    0  01234  1250.5  2024-01-31
    """
    path, options = parse_location(path), options or ReadOptions()
    with translate_read_errors(path):
        raw_table = read_raw_table(path, options)
        _warn_of_detected_encoding(path, raw_table, show_values)
        return convert_table(raw_table, options).to_pandas()


def read_cells(path: str | Location, options: ReadOptions | None = None) -> pd.DataFrame:
    """Read the rows and columns of `read_table` as unconverted text.

    Parameters
    ----------
    path : str or Path
        The table, in any format that `read_table` accepts.
    options : ReadOptions, optional
        The settings. Unset ones are detected from the file.

    Returns
    -------
    pandas.DataFrame
        The text of each cell. An empty cell is an empty string.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("zip,price\\n01234,NA\\n")
    >>> read_cells("sales.csv").iloc[0].tolist()
    ['01234', 'NA']
    """
    path = parse_location(path)
    with translate_read_errors(path):
        raw_table = read_raw_table(path, options or ReadOptions(), as_text=True)
        _warn_of_detected_encoding(path, raw_table)
        return to_text_frame(raw_table)


def _warn_of_detected_encoding(path: Location, raw_table: RawTable, show_values: bool = True) -> None:
    for message in raw_table.encoding.format_warnings(show_values) if raw_table.encoding else ():
        warnings.warn(f"{path}: {message}", DetectedEncodingWarning, stacklevel=3)


def to_text_frame(raw_table: RawTable) -> pd.DataFrame:
    """Convert every cell of `raw_table` to text, with an empty string for null."""
    columns = [pc.fill_null(cast_to_text(column), "") for column in raw_table.cells.columns]
    return pa.table(columns, raw_table.cells.column_names).to_pandas()


def read_raw_table(
    path: Location,
    options: ReadOptions,
    column_names: Collection[str] | None = None,
    *,
    as_text: bool = False,
    with_row_numbers: bool = False,
) -> RawTable:
    """Read all rows of `path` without converting types. Parquet reads only `column_names`, if they are given.

    `as_text` and `with_row_numbers` apply to delimited files; see `DelimitedFile.read`.
    """
    if (file_format := get_format(path)) == "parquet":
        with _open_parquet(path, options, column_names) as table:
            return table.read()
    with decompress_file(path, require_memory) as uncompressed_path:
        if file_format == "delimited":
            return DelimitedFile(uncompressed_path, options).read(
                as_text=as_text, with_row_numbers=with_row_numbers
            )
        if file_format == "workbook":
            return read_workbook(uncompressed_path, options)
        return read_json_lines(uncompressed_path, options)


def read_parts(
    path: Location,
    options: ReadOptions,
    typed_columns: Collection[str] | None = None,
    raw_columns: Collection[str] = (),
    *,
    as_single_part: bool = False,
) -> Iterator[tuple[RawTable, TypedTable]]:
    """Yield the table at `path` in parts that fit in memory, or with `as_single_part` in a single part.

    `typed_columns` are converted, by default all columns. `raw_columns` are read but not converted.
    """
    column_names = None if typed_columns is None else {*typed_columns, *raw_columns}
    with translate_read_errors(path):
        raw_parts = _iterate_raw_parts(
            path, options, column_names, as_single_part=as_single_part, as_text=bool(raw_columns)
        )
        if not (yield from convert_parts(raw_parts, options, typed_columns)):
            raise BalletError("it has column names but no rows.")


def convert_parts(
    raw_parts: Iterable[RawTable],
    options: ReadOptions,
    typed_columns: Collection[str] | None,
    row_offset: int = 0,
) -> Generator[tuple[RawTable, TypedTable], None, int]:
    """Convert the consecutive `raw_parts`, which follow `row_offset` rows. Return the offset after the last."""
    for raw_table in raw_parts:
        names = [
            name for name in raw_table.cells.column_names if typed_columns is None or name in typed_columns
        ]
        typed_table = convert_table(raw_table, options, row_offset, names)
        options = typed_table.apply_notation(options)
        row_offset += len(raw_table.cells)
        yield raw_table, typed_table
    return row_offset


@contextmanager
def _open_parquet(
    path: Location, options: ReadOptions, column_names: Collection[str] | None
) -> Iterator[ParquetTable]:
    with nullcontext(path) if is_seekable_parquet(path) else decompress_file(path) as seekable_path:
        yield ParquetTable.open(seekable_path, options, column_names)


def is_seekable_parquet(path: Location) -> bool:
    """Return whether `path` is a Parquet table whose row groups can be read individually."""
    if is_http(path):
        return False
    return path.is_dir() or (get_format(path) == "parquet" and path.is_file() and not is_compressed(path))


def _iterate_raw_parts(
    path: Location,
    options: ReadOptions,
    column_names: Collection[str] | None,
    *,
    as_single_part: bool,
    as_text: bool,
) -> Iterator[RawTable]:
    file_format = get_format(path)
    if as_single_part or file_format not in ("parquet", "delimited"):
        yield read_raw_table(path, options, column_names, as_text=as_text)
    elif file_format == "parquet":
        with _open_parquet(path, options, column_names) as table:
            yield from table.iterate_parts(PARQUET_BATCH_ROWS)
    else:
        with decompress_file(path) as uncompressed_path:
            if uncompressed_path.stat().st_size > STREAM_FROM_BYTES:
                yield from DelimitedFile(uncompressed_path, options).iterate_parts()
            else:
                yield read_raw_table(uncompressed_path, options, column_names, as_text=as_text)


def count_rows(path: Location) -> int | None:
    """Return the row count in the metadata of `path`, or None if its format records none."""
    with translate_read_errors(path):
        return ParquetTable.open(path, ReadOptions()).count_rows() if is_seekable_parquet(path) else None


@contextmanager
def translate_read_errors(path: Location) -> Iterator[None]:
    """Raise any error from reading `path` as a `BalletError` whose message names the file."""
    prefix = f"Cannot read {path}:"
    try:
        with translate_storage_errors(path):
            yield
    except BalletError as error:
        raise type(error)(f"{prefix} {error}") from error
    except FileNotFoundError as error:
        raise BalletError(f"{prefix} there is no such file.") from error
    except UnicodeError as error:
        raise BalletError(
            f"{prefix} part of it is not {getattr(error, 'encoding', 'Unicode')} text. Specify its encoding with "
            f"{format_setting_name('encoding')}, or save it as UTF-8 CSV, Parquet or xlsx."
        ) from error
    except MemoryError as error:
        raise TableTooLargeError(
            f"{prefix} it does not fit in the memory available. Use a sample of its rows."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise BalletError(f"{prefix} {error}") from error
