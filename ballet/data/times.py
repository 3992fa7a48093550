"""Parsing of a column as dates, durations or numeric times."""

import re
from typing import Literal

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_numeric_dtype

type TimeKind = Literal["numbers", "durations", "dates without a time zone", "dates with a time zone"]

# In ISO 8601, only a UTC offset puts "Z" or a sign after the time of day.
_UTC_OFFSET_PATTERN = r"\d[T ]\d[^Z+-]*[Z+-]"
# pandas parses these as the current time, whatever the format.
_RELATIVE_DATES = ("now", "today")


def decode_column(column: pd.Series) -> pd.Series:
    """Expand a categorical `column` to its values, and convert Arrow dates and durations to NumPy's."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and (
        dtype.kind in "mM" or pa.types.is_dictionary(dtype.pyarrow_dtype)
    ):
        values = pa.array(column.array).to_pandas(date_as_object=False).array
        column = pd.Series(values, column.index, name=column.name)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    categories = decode_column(pd.Series(column.cat.categories))
    if categories.dtype.kind in "biu":  # A missing value would otherwise convert them to floats.
        categories = categories.convert_dtypes()
    values = categories.array.take(column.cat.codes.to_numpy(), allow_fill=True)
    return pd.Series(values, column.index, name=column.name)


def parse_dates(column: pd.Series, format: str | None = None) -> pd.Series:
    """Return `column` with a datetime dtype.

    Text is parsed as ISO 8601 or by `format`. The format is never inferred, because pandas would infer it
    again from the first row of each batch. Text with UTC offsets gives dates in the UTC time zone.

    Raises
    ------
    ValueError
        If a value is not a date, or if only some values have a UTC offset.
    """
    column = decode_column(column)
    if column.dtype.kind == "M":
        return column
    if is_numeric_dtype(column):  # An integer date, such as 20241231, is a float beside a missing value.
        numbers = column.astype("float64").dropna()
        if len(fractions := numbers[numbers % 1 != 0]):
            raise ValueError(f"Column {column.name!r} holds {fractions.iloc[0]}, which is not a date.")
        column = column.astype("Int64")
    text = column.astype("str")
    try:
        dates = pd.to_datetime(text, format=format or "ISO8601", errors="coerce")
    except ValueError:  # The values have different offsets.
        dates = pd.to_datetime(text, format=format or "ISO8601", errors="coerce", utc=True)
        if not re.search("%[zZ]", format or ""):
            _require_offsets(text[dates.notna()])
    is_invalid = dates.isna().to_numpy() | text.array.isin(_RELATIVE_DATES)
    if is_invalid.any() and (invalid_values := [value for value in text[is_invalid].dropna() if value]):
        expected = f"in the format {format!r}" if format else "written year first, such as 2024-12-31"
        raise ValueError(
            f"Column {column.name!r} holds {invalid_values[0]!r}, which is not a date {expected}."
        )
    return dates if dates.array.tz is None else dates.dt.tz_convert("UTC")


def parse_times(column: pd.Series) -> pd.Series:
    """Return `column` as values that sort by time. Numbers and durations stay; the rest is parsed as dates."""
    column = decode_column(column)
    if column.dtype == object and infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
        return pd.Series(pd.array(column.to_numpy()), column.index, name=column.name)
    return column if is_numeric_dtype(column) or column.dtype.kind == "m" else parse_dates(column)


def get_time_kind(times: pd.Series) -> TimeKind | None:
    """Return the kind of the parsed column `times`, or None if every value is missing."""
    if times.array.isna().all():
        return None
    if times.dtype.kind == "M":
        return "dates without a time zone" if times.array.tz is None else "dates with a time zone"
    return "durations" if times.dtype.kind == "m" else "numbers"


def _require_offsets(text: pd.Series) -> None:
    """Raise ValueError unless every date in `text` has a UTC offset."""
    has_offset = text.str.contains(_UTC_OFFSET_PATTERN)
    if has_offset.any() and not has_offset.all():
        raise ValueError(
            f"Column {text.name!r} mixes times with a time zone, such as {text[has_offset].iloc[0]!r}, and "
            f"without one, such as {text[~has_offset].iloc[0]!r}. Give every time a UTC offset, or none."
        )
