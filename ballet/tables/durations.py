"""Parse and format durations: `1 days 02:30:00`, `1 day, 2:30:00`, `26:30:00`, `P1DT2H30M` and `2 h 30 min`."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.tables.text import TEXT, get_first_values, map_distinct, require_valid

_MICROSECONDS_PER_UNIT = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6}
# Seven digits of days, 27,000 years, is the most that cannot overflow int64 microseconds.
_AMOUNT = r"\d{1,7}(?:\.\d+)?"
# The notation of pandas, Python and PostgreSQL, where the days and the time each have their own sign.
_CLOCK_NOTATION = re.compile(
    rf"^(?:(?P<signed_days>-?{_AMOUNT}) days?,? ?)?"
    r"(?:(?P<sign>[-+]?)(?P<hours>\d{1,7}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
# ISO 8601, without months and years, which have no fixed length.
_ISO_NOTATION = re.compile(
    rf"^(?P<sign>-?)P(?:(?P<days>-?{_AMOUNT})D)?"
    rf"(?:T(?:(?P<hours>{_AMOUNT})H)?(?:(?P<minutes>{_AMOUNT})M)?(?:(?P<seconds>{_AMOUNT})S)?)?$"
)
# A bare `m` is rejected, because it may mean minutes or months.
_UNIT_NOTATION = re.compile(
    rf"^(?P<sign>-?)(?:(?P<days>{_AMOUNT}) ?(?:d|days?) ?)?(?:(?P<hours>{_AMOUNT}) ?(?:h|hrs?|hours?) ?)?"
    rf"(?:(?P<minutes>{_AMOUNT}) ?(?:mins?|minutes?) ?)?(?:(?P<seconds>{_AMOUNT}) ?(?:s|secs?|seconds?))?$"
)


def is_duration_like(column: pa.ChunkedArray) -> bool:
    """Return whether the first values of `column` can only be durations.

    A column of `10:30:00` may hold times of day, one of `P1D` codes, and one of `5s` labels, so these are
    durations only when declared.
    """
    values = get_first_values(column)
    if all(map(_CLOCK_NOTATION.match, values)):
        return any("day" in value for value in values)
    return all(map(_ISO_NOTATION.match, values)) and any(re.search(r"T\d", value) for value in values)


def parse_durations(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse the text in `column` as durations in microseconds, or raise for the first invalid cell."""
    microseconds = pa.chunked_array([pa.nulls(len(column), pa.int64())])
    for notation in (_CLOCK_NOTATION, _ISO_NOTATION, _UNIT_NOTATION):
        if microseconds.null_count > column.null_count:
            microseconds = pc.coalesce(microseconds, _parse_notation(column, notation))
    is_valid = pc.and_(microseconds.is_valid(), pc.match_substring_regex(column, r"\d"))
    require_valid(column, is_valid, "is not a duration such as '1 days 02:30:00', '26:30:00' or '90 min'.")
    return microseconds.cast(pa.duration("us"))


def _parse_notation(column: pa.ChunkedArray, notation: re.Pattern[str]) -> pa.ChunkedArray:
    """Return the microseconds of each cell of `column`, or null where it does not match `notation`."""
    parts = pc.extract_regex(column, notation.pattern)

    def parse_group(name: str) -> pa.ChunkedArray:
        amounts = pc.utf8_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.float64())
        scaled = pc.multiply(amounts, _MICROSECONDS_PER_UNIT[name.removeprefix("signed_")])
        return pc.round(scaled).cast(pa.int64())

    total = pa.scalar(0)
    for name in _MICROSECONDS_PER_UNIT.keys() & notation.groupindex.keys():
        total = pc.add(total, parse_group(name))
    total = pc.if_else(pc.equal(pc.struct_field(parts, "sign"), "-"), pc.negate(total), total)
    return pc.add(total, parse_group("signed_days")) if "signed_days" in notation.groupindex else total


def format_durations(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format the durations in `column` in the notation of pandas, such as `1 days 02:30:00`."""
    unit = column.type.unit
    return map_distinct(column.cast(pa.int64()), lambda count: str(pd.Timedelta(count, unit))).cast(TEXT)
