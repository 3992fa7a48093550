"""Locate the table among the rows of a file: skip titles, empty rows, and footer rows of totals or notes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import DecimalMark, ReadOptions
from ballet.errors import BalletError
from ballet.tables import numbers
from ballet.tables.encoding import TextEncoding
from ballet.tables.limits import require_column_limit
from ballet.tables.text import (
    DEFAULT_MISSING_VALUES,
    TEXT,
    WHITESPACE,
    format_setting_name,
    is_any_true,
    strip_whitespace,
)

type Row = Sequence[str]

# Round figures, not tuned.
HEADER_SEARCH_ROWS = 100
UNITS_CHECK_ROWS = 20
BATCH_CELLS = 500_000
MIN_BATCH_ROWS = 100
# A total is computed before the values above it are rounded for export.
TOTAL_RELATIVE_TOLERANCE = 1e-4

ROW_NUMBER_COLUMN = "row"
EMPTY_ROWS_WARNING = "Skipped the rows whose cells are all empty. To keep such a row, write NA in it."
TOTAL_PATTERN = re.compile(r"(grand )?(totals?|totale|totaal|summe|sum|suma|gesamt)\b.{0,12}", re.IGNORECASE)
NOTE_PATTERN = re.compile(r"(sources?|notes?|exported|generated)\b|[*#`]", re.IGNORECASE)
YEAR_PATTERN = re.compile(r"(19|20)\d\d")
PLACEHOLDERS = {*DEFAULT_MISSING_VALUES, *numbers.NUMERIC_MISSING_VALUES, "?", "-", "."}


@dataclass(frozen=True)
class RawTable:
    """The cells of a table before type conversion: text, or the values that the format or parser provides."""

    cells: pa.Table
    warnings: list[str] = field(default_factory=list)
    delimiter: str | None = None
    encoding: TextEncoding | None = None
    sheet_name: str | None = None
    is_typed_format: bool = False
    """Whether the format stores column types, so that text is never inferred to be numbers or booleans."""
    float_columns: Collection[str] = ()
    """The columns in which a workbook or JSON stores non-integer numbers, whose decimal mark is a point."""
    duration_columns: Collection[str] = ()
    """The columns in which a workbook stores durations."""
    has_parsed_nulls: bool = False
    """Whether the parser has replaced missing values with null."""
    column_indices: list[int] = field(default_factory=list)
    """The zero-based index of each column in the file."""
    json_keys: dict[str, str] = field(default_factory=dict)
    """The JSON object key of each column name."""
    row_numbers: pa.ChunkedArray | None = None
    """The one-based number of each row in the file, if the parser counted rows."""


def is_empty_row(row: Row) -> bool:
    return not "".join(row).strip(WHITESPACE)


def _get_nonempty_indices(row: Row) -> list[int]:
    return [index for index, cell in enumerate(row) if cell.strip(WHITESPACE)]


def find_header_index(first_rows: Sequence[Row], header_row: int | None) -> int:
    """Return the index of the header in `first_rows`: that of the one-based `header_row`, if it is set.

    Otherwise the header is the first row that extends as far right as the data rows and has at least half as
    many non-empty cells.
    """
    nonempty = {
        index: indices for index, row in enumerate(first_rows) if (indices := _get_nonempty_indices(row))
    }
    if not nonempty:
        raise BalletError("it is empty.")
    if header_row:
        if header_row - 1 not in nonempty:
            raise BalletError(f"row {header_row}, given as {format_setting_name('header_row')}, is empty.")
        return header_row - 1
    data_rows = list(nonempty.values())[len(nonempty) // 2 :]
    last_column = median_high(indices[-1] for indices in data_rows)
    cell_count = median_high(len(indices) for indices in data_rows)
    candidates = (
        index
        for index, indices in nonempty.items()
        if indices[-1] >= last_column and 2 * len(indices) >= cell_count
    )
    header_index = next(candidates, min(nonempty))
    is_previous_row_plausible = len(nonempty.get(header_index - 1, ())) >= max(cell_count - 1, 2)
    if is_previous_row_plausible or _is_data_like(first_rows[header_index], header_index > min(nonempty)):
        raise BalletError(
            f"no row clearly holds the column names: row {header_index + 1} is the first as wide as the data. "
            f"Give every column a name, specify the header with {format_setting_name('header_row')}, "
            f"or check {format_setting_name('delimiter')}."
        )
    _reject_units_row([first_rows[index] for index in nonempty if index > header_index], header_index + 1)
    return header_index


def _is_data_like(row: Row, is_below_title: bool) -> bool:
    """Return whether `row` is too numeric for a header, which may hold integers, or below a title only years."""
    numeric_cells = [cell.strip() for cell in row if numbers.is_number_like(cell)]
    if is_below_title:
        return not all(map(YEAR_PATTERN.fullmatch, numeric_cells))
    return 2 * sum(not cell.isdigit() for cell in numeric_cells) > len(row)


def _reject_units_row(data_rows: Sequence[Row], header_number: int) -> None:
    """Raise if the first of `data_rows` has words in the columns that are numeric in the following rows."""
    if len(data_rows) < 3:
        return
    first_row, words = data_rows[0], []
    for index, cell in enumerate(first_row):
        if cell.strip() in PLACEHOLDERS:
            continue
        values = {
            row[index].strip() for row in data_rows[1:UNITS_CHECK_ROWS] if index < len(row)
        } - PLACEHOLDERS
        if values and all(map(numbers.is_number_like, values)):
            if numbers.is_number_like(cell):
                return
            words.append(cell)
    is_sparse = sum(cell.strip() not in PLACEHOLDERS for cell in first_row) < len(first_row) / 2
    if len(words) > 1 or (words and is_sparse):
        raise BalletError(
            f"the row under the header (row {header_number}) has words, such as {words[0]!r}, where the "
            "others have numbers. If it gives units, delete it; otherwise specify the header with "
            f"{format_setting_name('header_row')}."
        )


def match_column_names(header: Row, declared_names: Collection[str]) -> list[str]:
    """Strip and NFC-normalize the names in `header`, and give them the letter case of `declared_names`."""
    names = [unicodedata.normalize("NFC", cell.strip(WHITESPACE)) for cell in header]
    present_names = set(names)
    absent_names = {name.casefold(): name for name in declared_names if name not in present_names}
    return [name if name in declared_names else absent_names.get(name.casefold(), name) for name in names]


def parse_column_names(header: Row, options: ReadOptions) -> list[str]:
    """Return the normalized names in `header`, naming empty cells as pandas does. Raise for a duplicate."""
    require_column_limit(len(header))
    names = [
        name or f"Unnamed: {index}" for index, name in enumerate(match_column_names(header, options.columns))
    ]
    for duplicate, count in Counter(names).items():
        if count > 1:
            column_numbers = " and ".join(
                str(number) for number, name in enumerate(names, 1) if name == duplicate
            )
            raise BalletError(
                f"columns {column_numbers} are each named {duplicate!r}. Give each a unique name."
            )
    return names


def batch_rows(numbered_rows: Iterable[tuple[int, Row]], column_count: int) -> Iterator[pa.Table]:
    """Yield `numbered_rows` as tables of text columns named by index, followed by `ROW_NUMBER_COLUMN`."""
    names = [*map(str, range(column_count)), ROW_NUMBER_COLUMN]
    for batch in batched(numbered_rows, max(MIN_BATCH_ROWS, BATCH_CELLS // column_count), strict=False):
        row_numbers, rows = zip(*batch, strict=True)
        columns = [pa.array(column, TEXT) for column in zip(*rows, strict=True)]
        yield pa.table([*columns, pa.array(row_numbers, pa.int64())], names=names)


def create_raw_table(
    parts: Iterable[pa.Table],
    header: Row,
    options: ReadOptions,
    *,
    is_last: bool = True,
    iterate_previous_parts: Callable[[], Iterable[pa.Table]] = tuple,
) -> RawTable:
    """Concatenate the parsed `parts`, name their columns from `header`, and drop empty unnamed columns.

    If `is_last`, the parts reach the end of the file and footer rows are dropped. To verify a totals row of a
    streamed file, `iterate_previous_parts` reads the rows before `parts` again.
    """
    names = parse_column_names(header, options)
    if not (tables := list(parts)):
        raise BalletError("it has column names but no rows.")
    table = pa.concat_tables(tables)
    indices = [
        index
        for index, name in enumerate(names)
        if header[index].strip(WHITESPACE) or name in options.columns or _has_values(table.column(index))
    ]
    cells = table.select(indices)
    row_count = _count_data_rows(cells, iterate_previous_parts) if is_last else len(cells)
    footer_row_count = len(cells) - row_count
    return RawTable(
        cells[:row_count].rename_columns([names[index] for index in indices]),
        [f"Skipped {footer_row_count} row(s) of totals or notes below the data."] if footer_row_count else [],
        column_indices=indices,
        row_numbers=table[ROW_NUMBER_COLUMN][:row_count] if table.num_columns > len(header) else None,
    )


def format_title_warnings(first_rows: Sequence[Row], header_index: int) -> list[str]:
    """Return a warning if `first_rows` has content above `header_index`."""
    if all(map(is_empty_row, first_rows[:header_index])):
        return []
    return [f"Used row {header_index + 1} as the column names, and skipped the rows above it."]


def _has_values(column: pa.ChunkedArray) -> bool:
    return column.null_count < len(column) and is_any_true(
        pc.not_equal(strip_whitespace(column.cast(TEXT)), "")
    )


def _count_data_rows(cells: pa.Table, iterate_previous_parts: Callable[[], Iterable[pa.Table]]) -> int:
    """Return the number of rows of `cells` above the trailing notes and totals. At least two are kept."""
    row_count = len(cells)
    while row_count > 2 and (
        _ends_with_note(cells[:row_count]) or _ends_with_total(cells[:row_count], iterate_previous_parts)
    ):
        row_count -= 1
    return row_count


def _get_last_row(cells: pa.Table) -> list[str]:
    values = (column[-1].as_py() for column in cells.columns)
    return ["" if value is None else str(value).strip() for value in values]


def _ends_with_note(cells: pa.Table) -> bool:
    """Return whether the last row of `cells` has only a note, whose prefix differs from the first row's."""
    row = _get_last_row(cells)
    if len(row) <= 2 or _get_nonempty_indices(row) != [0] or not NOTE_PATTERN.match(row[0]):
        return False
    return not str(cells.column(0)[0].as_py()).startswith(row[0][:2])


def _ends_with_total(cells: pa.Table, iterate_previous_parts: Callable[[], Iterable[pa.Table]]) -> bool:
    """Return whether the last row of `cells` has a total label, and in some column the sum of all rows above."""
    if not any(TOTAL_PATTERN.fullmatch(cell) for cell in _get_last_row(cells)):
        return False
    totals: dict[tuple[str, DecimalMark], float] = {
        (name, mark): total
        for name in cells.column_names
        for mark in numbers.MARKS
        if (total := numbers.parse_or_null(cells[name][-1:], mark)[0].as_py())
    }
    sums = dict.fromkeys(totals, 0.0)
    for part in chain(iterate_previous_parts(), [cells[:-1]]) if totals else ():
        for name, mark in totals:
            sums[name, mark] += pc.sum(numbers.parse_or_null(part[name], mark), min_count=0).as_py()
    return any(math.isclose(totals[key], sums[key], rel_tol=TOTAL_RELATIVE_TOLERANCE) for key in totals)
