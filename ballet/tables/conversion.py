"""Convert an Arrow column to a declared column type and to pandas. The reader and `Schema` share this code."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import ColumnType
from ballet.tables import dates, durations
from ballet.tables.text import TEXT, is_text, require_valid

type Column = pa.ChunkedArray
type Parser = Callable[[Column], Column]

NUMERIC_TYPES = ("integer", "number")
DATE_TYPES = ("date", "timestamp")
# float64 has a 53-bit significand, so from this magnitude on it cannot represent every integer.
FLOAT_INTEGER_LIMIT = 2**53
TRUE_SPELLINGS = ("true", "1", "1.0", "yes")
FALSE_SPELLINGS = ("false", "0", "0.0", "no")


def normalize_type(column: Column) -> Column:
    """Cast `column` to the type that a CSV file would give, so that features are independent of the format."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return normalize_type(column.cast(data_type.value_type))
    if pa.types.is_integer(data_type) and data_type != pa.uint64():
        return column.cast(pa.int64())
    if pa.types.is_decimal(data_type) and data_type.scale == 0:
        # Databases export integer keys as decimals.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
        return column.cast(TEXT)
    if pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return column.cast(pa.float64())
    if pa.types.is_string(data_type) or pa.types.is_string_view(data_type) or pa.types.is_date(data_type):
        return column.cast(TEXT)
    return column


def convert_column(
    column: Column, column_type: ColumnType, *, parse_numbers: Parser, parse_dates: Parser
) -> Column:
    """Convert `column` to `column_type`, or raise `CellParseError` for the first cell that cannot be.

    `parse_numbers` and `parse_dates` take text and resolve the decimal mark and the date order. The latter
    returns ISO text.
    """
    if column_type in NUMERIC_TYPES:
        if pa.types.is_boolean(column.type):
            column = column.cast(pa.int64())
        elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            column = parse_numbers(cast_to_text(column))
        return (
            _cast_to_integers(column) if column_type == "integer" else column.cast(pa.float64(), safe=False)
        )
    if column_type == get_column_type(column):
        return column
    column = cast_to_text(column)
    if column_type == "boolean":
        return parse_booleans(column, TRUE_SPELLINGS, FALSE_SPELLINGS)
    if column_type == "duration":
        return durations.parse_durations(column)
    if column_type == "timestamp":
        return dates.parse_timestamps(parse_dates(column))
    return parse_dates(column) if column_type == "date" else column


def _cast_to_integers(column: Column) -> Column:
    """Cast the numeric `column` to int64, unless it has a fraction, an infinity or a larger uint64."""
    if pa.types.is_floating(column.type):
        require_exact_integers(column := _replace_nan_with_null(column))
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    return column


def require_exact_integers(column: Column) -> None:
    """Raise for the first value of the float `column` that is too large to identify one integer."""
    is_inexact = pc.and_(pc.is_finite(column), pc.greater_equal(pc.abs(column), float(FLOAT_INTEGER_LIMIT)))
    cause = "is a floating-point number above 2^53, so its last digits may have been rounded."
    require_valid(column, pc.invert(is_inexact), cause)


def _replace_nan_with_null(column: Column) -> Column:
    return pc.if_else(pc.is_nan(column), None, column)


def cast_to_text(column: Column) -> Column:
    """Format each cell of `column` in its shortest form: 7 for 7.0, and only the date for midnight."""
    if pa.types.is_floating(column.type):
        column = _replace_nan_with_null(column)
        is_integer = pc.and_(
            pc.equal(pc.floor(column), column), pc.less(pc.abs(column), float(FLOAT_INTEGER_LIMIT))
        )
        integers = pc.if_else(is_integer, column, None).cast(pa.int64())
        return pc.coalesce(integers.cast(TEXT), column.cast(TEXT))
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        text = pc.replace_substring_regex(column.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
        return pc.replace_substring_regex(text, " 00:00:00$", "")
    if pa.types.is_duration(column.type):
        return durations.format_durations(column)
    if pa.types.is_nested(column.type):
        return pa.chunked_array(
            [[None if value is None else str(value) for value in column.to_pylist()]], TEXT
        )
    return column.cast(TEXT)


def parse_booleans(
    column: Column, true_spellings: tuple[str, ...], false_spellings: tuple[str, ...]
) -> Column:
    """Parse the text in `column` as booleans, ignoring letter case. The spellings are in lower case."""
    lower_case = pc.utf8_lower(column)
    is_true = pc.is_in(lower_case, pa.array(true_spellings, TEXT))
    is_false = pc.is_in(lower_case, pa.array(false_spellings, TEXT))
    require_valid(column, pc.or_(is_true, is_false), "is neither true nor false.")
    return pc.if_else(column.is_valid(), is_true, None)


def get_column_type(column: Column) -> ColumnType | None:
    """Return the column type of the Arrow type of `column`, or None if there is none, as for lists."""
    if is_text(column):
        return "text"
    if pa.types.is_integer(column.type):
        return "number" if column.null_count and not has_large_integers(column) else "integer"
    if pa.types.is_floating(column.type):
        return "number"
    if pa.types.is_boolean(column.type):
        return "boolean"
    if pa.types.is_duration(column.type):
        return "duration"
    return "timestamp" if pa.types.is_timestamp(column.type) else None


def has_large_integers(column: Column) -> bool:
    """Return whether the integer `column` has a value that float64 may not represent exactly."""
    return any(abs(bound or 0) >= FLOAT_INTEGER_LIMIT for bound in pc.min_max(column).as_py().values())


def to_series(column: Column) -> pd.Series:
    """Convert `column` to pandas. Nulls become NaN, or `pd.NA` where float64 would round the integers."""
    if column.null_count and pa.types.is_integer(column.type) and has_large_integers(column):
        return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    series = column.to_pandas()
    if column.null_count and pa.types.is_boolean(column.type):
        return series.where(series.notna(), np.nan)
    return series


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Convert `table` to a DataFrame whose columns have the dtypes of `to_series`."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and get_column_type(column) in ("boolean", "integer"):
            frame[name] = to_series(column)
    return frame
