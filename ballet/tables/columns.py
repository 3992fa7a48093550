"""Give each column of a file its declared type, or else the type that pandas would infer from a clean file."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import ColumnType, DateOrder, DecimalMark, ReadOptions
from ballet.tables import dates, durations, numbers
from ballet.tables.conversion import (
    DATE_TYPES,
    NUMERIC_TYPES,
    Column,
    convert_column,
    get_column_type,
    parse_booleans,
    to_pandas,
)
from ballet.tables.layout import RawTable
from ballet.tables.text import (
    DEFAULT_MISSING_VALUES,
    AmbiguousValueError,
    CellParseError,
    contains_any,
    get_first_values,
    is_any_true,
    is_text,
    normalize_text,
    replace_with_null,
)

# Shorter columns are normalized serially, to avoid starting threads. A round figure, not tuned.
MIN_ROWS_FOR_THREADS = 200_000
# A code that is also valid scientific notation, such as 12E4. Number formatters write a decimal point or a
# signed exponent, or else one nonzero digit, a lower-case `e` and an exponent below 309.
EXPONENT_CODE = re.compile(r"^(\d+E\d+|(0|\d\d+)e\d+|\de(0\d+|309|3[1-9]\d|[4-9]\d\d|\d{4,}))$")


@dataclass(frozen=True)
class TypedTable:
    """A table after type conversion, with the notation that was used to parse it."""

    table: pa.Table
    types: dict[str, ColumnType]
    """The type of every column that is declared or has non-null values."""
    decimal: DecimalMark | None
    """The decimal mark, if the file or the options determine it."""
    dates: DateOrder | None
    """The date order, if the file or the options determine it."""

    def to_pandas(self) -> pd.DataFrame:
        return to_pandas(self.table)

    def apply_notation(self, options: ReadOptions) -> ReadOptions:
        """Return `options` with this table's decimal mark and date order, for further rows of the same file."""
        return options.model_copy(update={"decimal": self.decimal, "dates": self.dates})


def get_missing_values(options: ReadOptions, is_typed_format: bool = False) -> tuple[str, ...]:
    """Return the strings that denote a missing value under `options`. A typed format has its own nulls."""
    if options.missing is not None:
        return ("", *options.missing)
    return ("",) if is_typed_format else DEFAULT_MISSING_VALUES


def is_mostly_numeric(column: Column) -> bool:
    """Return whether most of the first values of the text `column` look like numbers."""
    return numbers.compute_numeric_fraction(column) > 0.5


def convert_table(
    raw_table: RawTable, options: ReadOptions, row_offset: int = 0, column_names: list[str] | None = None
) -> TypedTable:
    """Convert the columns of `raw_table`, or only `column_names`, so that the others cannot raise an error.

    `row_offset` is the number of data rows that precede `raw_table` in its file.
    """
    converter = _TableConverter(raw_table, options)
    columns, types = {}, {}
    for name in raw_table.cells.column_names if column_names is None else column_names:
        declared_type = options.columns.get(name)
        try:
            columns[name] = (
                converter.convert(name, declared_type)
                if declared_type
                else converter.convert_to_inferred_type(name)
            )
        except AmbiguousValueError as error:
            raise error.to_ballet_error(name, row_offset) from None
        except CellParseError as error:
            advice = (
                f" The column's type is {declared_type!r}. Correct the cell, list its text with --missing, "
                "or change the type (--type, or `columns` in ballet.yml)."
            )
            raise error.to_ballet_error(name, row_offset, advice) from None
        if column_type := declared_type or converter.get_inferred_type(name, columns[name]):
            types[name] = column_type
    table = pa.table(columns) if columns else raw_table.cells.select([])
    return TypedTable(table, types, converter.decimal_mark, converter.date_order)


class _TableConverter:
    """Converts the columns of one file together: any of them can disambiguate 1,234 or 01/02/2024 in another."""

    def __init__(self, raw_table: RawTable, options: ReadOptions) -> None:
        self.raw_table, self.options = raw_table, options
        self.columns = dict(zip(raw_table.cells.column_names, raw_table.cells.columns, strict=True))
        self.date_candidates: dict[str, dates.DateCandidates] = {}
        text_names = [name for name, column in self.columns.items() if is_text(column)]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            map_function = pool.map if len(raw_table.cells) > MIN_ROWS_FOR_THREADS else map
            list(map_function(self._prepare_text, text_names))
        orders = {
            next(iter(candidates)) for candidates in self.date_candidates.values() if len(candidates) == 1
        }
        self.date_order = orders.pop() if len(orders) == 1 else options.dates
        self.decimal_mark = self._infer_decimal_mark()

    def _prepare_text(self, name: str) -> None:
        """Normalize the text column `name`, and parse it in both date orders if it may hold dates."""
        missing_values = get_missing_values(self.options, self.raw_table.is_typed_format)
        column = normalize_text(self.columns[name], missing_values, self.raw_table.has_parsed_nulls)
        self.columns[name] = column
        declared_type = self.options.columns.get(name)
        if declared_type in DATE_TYPES if declared_type else dates.is_date_like(column):
            with suppress(CellParseError):
                self.date_candidates[name] = self._parse_date_candidates(column)

    def _parse_date_candidates(self, column: Column) -> dates.DateCandidates:
        return dates.filter_valid_orders(column, dates.parse_in_each_order(column, self.options.max_year))

    def _infer_decimal_mark(self) -> DecimalMark | None:
        """Return the mark that the cells determine, or else the configured one, or else the delimiter's default."""
        marks = numbers.infer_decimal_marks(
            column
            for name, column in self.columns.items()
            if self.options.columns.get(name, "number") in NUMERIC_TYPES
            and name not in self.raw_table.float_columns
        )
        if len(marks) == 1:
            return marks.pop()
        default_mark: DecimalMark = "," if self.raw_table.delimiter == ";" else "."
        if marks or getattr(self.options, "training_decimal", None) == default_mark:
            return self.options.decimal or default_mark
        return self.options.decimal

    def convert_to_inferred_type(self, name: str) -> Column:
        """Convert the undeclared column `name` to the type that all of its cells have, or else to text."""
        column = self.columns[name]
        if column.null_count == len(column) and not self.raw_table.is_typed_format:
            return pa.chunked_array([pa.nulls(len(column), pa.float64())])
        if not is_text(column):
            return column
        if name in self.date_candidates:
            return self._parse_dates(name, column)
        if self.raw_table.is_typed_format:
            return column
        try:
            if numbers.compute_numeric_fraction(column) == 1 and not has_exponent_codes(column):
                return self._parse_numbers(name, column, None)
            if all(value.lower() in ("true", "false") for value in get_first_values(column)):
                return parse_booleans(column, ("true",), ("false",))
            if name in self.raw_table.duration_columns or durations.is_duration_like(column):
                return durations.parse_durations(column)
        except AmbiguousValueError:
            raise
        except CellParseError:
            pass
        return self._normalize_numeric_text(name, column)

    def convert(self, name: str, column_type: ColumnType) -> Column:
        """Convert the column `name` to its declared `column_type`."""
        column = convert_column(
            self.columns[name],
            column_type,
            parse_numbers=lambda text: self._parse_numbers(name, text, column_type),
            parse_dates=lambda text: self._parse_dates(name, text),
        )
        return self._normalize_numeric_text(name, column) if column_type == "text" else column

    def _parse_dates(self, name: str, column: Column) -> Column:
        candidates = self.date_candidates.get(name) or self._parse_date_candidates(column)
        return dates.select_candidate(column, candidates, self.date_order, self.options.max_year)

    def _parse_numbers(self, name: str, column: Column, declared_type: ColumnType | None) -> Column:
        column = replace_with_null(column, numbers.NUMERIC_MISSING_VALUES)
        has_comma, is_semicolon_delimited = contains_any(column, b","), self.raw_table.delimiter == ";"
        if name in self.raw_table.float_columns:
            return numbers.parse_numbers(column, (".",))
        if self.decimal_mark == ",":
            return numbers.parse_numbers(column, (",", "."))
        if self.decimal_mark is None and (has_comma or is_semicolon_delimited):
            if declared_type == "integer":
                return numbers.parse_numbers(column, (".", ",") if has_comma else (",", "."))
            return numbers.parse_numbers(column, numbers.MARKS, reject_ambiguous=True)
        # In a file with decimal points, 1,2 is a list unless the declared type or the delimiter says otherwise.
        return numbers.parse_numbers(
            column, numbers.MARKS if declared_type or is_semicolon_delimited else (".",)
        )

    def _normalize_numeric_text(self, name: str, column: Column) -> Column:
        """Rewrite decimal commas as points in a text column that holds numbers and some invalid cells."""
        if (
            self.decimal_mark == ","
            and name not in self.raw_table.float_columns
            and is_mostly_numeric(column)
        ):
            return numbers.canonicalize_numbers(column, ",")
        return column

    def get_inferred_type(self, name: str, column: Column) -> ColumnType | None:
        """Return the type to record for `column`, the result of `convert_to_inferred_type(name)`."""
        if column.null_count == len(column):
            return None
        return "date" if name in self.date_candidates else get_column_type(column)


def has_exponent_codes(column: Column) -> bool:
    """Return whether `column` has a code such as 12E4, and no sign or decimal mark that marks it as numeric."""
    if not contains_any(column, b"eE") or contains_any(column, b".,+-"):
        return False
    return is_any_true(pc.match_substring_regex(column, EXPONENT_CODE.pattern))
