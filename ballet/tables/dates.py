"""Convert date notations to ISO 8601 text (2024-01-31, or 2024-01-31 09:30:00) and to timestamps."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import DateOrder
from ballet.tables.text import (
    TEXT,
    AmbiguousValueError,
    CellParseError,
    concatenate_text,
    format_setting_name,
    get_first_values,
    is_any_true,
    map_distinct,
    require_valid,
)

type DateCandidates = dict[DateOrder, pa.ChunkedArray]
"""A column as ISO text under each date order."""

ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")
_UNAMBIGUOUS_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d%b%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_DATE_FORMATS = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", *_UNAMBIGUOUS_FORMATS),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", *_UNAMBIGUOUS_FORMATS),
}
_TIME_FORMATS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?"
_DATE_TIME = re.compile(
    rf"^(?P<date>{_DATE})(?:,?[ T](?P<time>{_TIME})(?P<suffix>(?:\.\d{{1,9}})?(?:Z|[-+]\d\d:?\d\d)?))?$"
)
_ISO_DATE_TIME = re.compile(
    r"^(?P<date>\d{4}-\d\d-\d\d)(?:(?P<separator>[ T])(?P<hour>\d\d)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?"
    r"(?:\.(?P<fraction>\d+))?(?P<offset>Z|[-+][\d:]+)?)?$"
)
_UTC_OFFSET = r"[ T][\d:.]+(Z|[-+][\d:]+)$"
_TWO_DIGIT_YEAR = r"^\d{1,2}[-/]\w{1,3}[-/]\d\d(\D|$)"
_ISO_DATE_LENGTH = len("2024-01-31")


def is_date_like(column: pa.ChunkedArray) -> bool:
    """Return whether the first values of `column` match a date pattern, valid or not."""
    values = get_first_values(column)
    return bool(values) and all(map(_DATE_TIME.match, values))


def has_utc_offset(iso_text: str) -> bool:
    return bool(re.search(_UTC_OFFSET, iso_text))


def _cast_to_timestamps(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast the ISO text in `column` to timestamps, in UTC if it has offsets. Return None for other text."""
    first_value = next(iter(get_first_values(column, 1)), None)
    if first_value is None or _ISO_DATE_TIME.match(first_value):
        for unit in ("us", "ns"):
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.timestamp(unit, "UTC" if has_utc_offset(first_value or "") else None))
    return None


def parse_timestamps(iso_column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert the ISO text in `iso_column` to timestamps. Either all or none of its cells have a UTC offset."""
    if (timestamps := _cast_to_timestamps(iso_column)) is not None:
        return timestamps
    require_offsets(iso_column, has_utc_offset(get_first_values(iso_column, 1)[0]))
    is_valid = [
        _cast_to_timestamps(iso_column[index : index + 1]) is not None for index in range(len(iso_column))
    ]
    # If each cell is valid alone, some have nanoseconds and others are outside the nanosecond range.
    mask = iso_column.is_null() if all(is_valid) else pa.chunked_array([is_valid])
    raise CellParseError(iso_column, mask, "cannot be represented as a timestamp.")


def require_offsets(iso_column: pa.ChunkedArray, expected: bool) -> None:
    """Raise unless the presence of a UTC offset in each cell of `iso_column` equals `expected`."""
    has_offset = pc.match_substring_regex(iso_column, _UTC_OFFSET)
    cause = f"has {'no' if expected else 'a'} time zone, unlike the column's other times."
    require_valid(iso_column, pc.equal(has_offset, expected), cause)


def _parse_date(text: str, order: DateOrder, max_year: int | None) -> str | None:
    """Convert `text` to an ISO date or None. A two-digit year becomes the latest match up to `max_year`."""
    for date_format in _DATE_FORMATS[order]:
        with suppress(ValueError):
            value = datetime.strptime(text, date_format).date()
            if max_year and "%y" in date_format:
                value = value.replace(year=max_year - (max_year - value.year) % 100)
            return value.isoformat()
    return None


def _parse_time(text: str) -> str | None:
    """Convert `text` to an ISO time with a leading space, or None. Empty text stays empty."""
    if not text:
        return ""
    for time_format in _TIME_FORMATS:
        with suppress(ValueError):
            return f" {datetime.strptime(text.replace(' ', ''), time_format).time()}"
    return None


def parse_in_each_order(column: pa.ChunkedArray, max_year: int | None) -> DateCandidates:
    """Convert `column` to ISO text under both date orders. A cell that is invalid in an order is null."""
    if _is_uniform_iso(column):
        return dict.fromkeys(ORDERS, column)
    parts = pc.extract_regex(column, _DATE_TIME.pattern)
    dates, times, suffixes = (pc.struct_field(parts, name) for name in ("date", "time", "suffix"))
    # Even a long table has few distinct dates and times of day.
    times = map_distinct(times, _parse_time)
    if is_any_true(has_time := pc.not_equal(times, "")):
        times = pc.if_else(has_time, times, pa.scalar(" 00:00:00", TEXT))
    return {
        order: concatenate_text(
            map_distinct(dates, partial(_parse_date, order=order, max_year=max_year)), times, suffixes
        )
        for order in ORDERS
    }


def filter_valid_orders(column: pa.ChunkedArray, candidates: DateCandidates) -> DateCandidates:
    """Return the `candidates` in which every cell of `column` is valid, or raise if there is none."""
    if valid := {order: iso for order, iso in candidates.items() if iso.null_count == column.null_count}:
        return valid
    closest = min(candidates.values(), key=lambda iso: iso.null_count)
    raise CellParseError(
        column, pc.or_(column.is_null(), closest.is_valid()), "is not a date in the column's order."
    )


def _is_uniform_iso(column: pa.ChunkedArray) -> bool:
    """Return whether `column` is ISO text with a time in all cells or in none: pandas rejects a mixture."""
    lengths = pc.min_max(pc.binary_length(column)).as_py()
    is_mixed = lengths["min"] == _ISO_DATE_LENGTH < lengths["max"]
    return not is_mixed and _cast_to_timestamps(column) is not None


def select_candidate(
    column: pa.ChunkedArray, candidates: DateCandidates, order: DateOrder | None, max_year: int | None
) -> pa.ChunkedArray:
    """Return the only valid candidate for `column`, or the one for `order`. Raise if a cell is ambiguous."""
    if order in candidates:
        iso_column = candidates[order]
    else:
        require_unambiguous_order(column, candidates)
        iso_column = next(iter(candidates.values()))
    if max_year is None and iso_column is not column:
        _require_unambiguous_century(column, iso_column)
    return iso_column


def require_unambiguous_order(column: pa.ChunkedArray, candidates: DateCandidates) -> None:
    """Raise for the first cell of `column` that is a different valid date in two `candidates`."""
    first, *others = candidates.values()
    if others and others[0] is not first:
        cause = (
            "may give the day or the month first. "
            f"Specify day-first or month-first with {format_setting_name('dates')}."
        )
        require_valid(column, pc.equal(first, others[0]), cause, AmbiguousValueError)


def _require_unambiguous_century(column: pa.ChunkedArray, iso_column: pa.ChunkedArray) -> None:
    """Raise for a two-digit year that `iso_column` puts in the future: it may be a birth date or a due date."""
    today = date.today()
    # Tomorrow's date is already today's in other time zones.
    is_future = pc.greater_equal(iso_column, (today + timedelta(days=2)).isoformat())
    if is_any_true(is_future):
        is_ambiguous = pc.and_(is_future, pc.match_substring_regex(column, _TWO_DIGIT_YEAR))
        cause = (
            "has a two-digit year that may be in the future or in the last century. Specify the latest "
            f"possible year with {format_setting_name('max_year')}, such as {today.year - 1} for birth dates."
        )
        require_valid(column, pc.invert(is_ambiguous), cause, AmbiguousValueError)


def get_iso_layout(iso_text: str) -> str:
    """Return `iso_text` with every digit replaced by 0, such as 0000-00-00T00:00Z."""
    return re.sub(r"\d", "0", iso_text)


def apply_iso_layout(iso_column: pa.ChunkedArray, layout: str) -> pa.ChunkedArray:
    """Rewrite each cell of `iso_column` with the separator and precision of `layout` (see `get_iso_layout`).

    A cell keeps any nonzero component that `layout` lacks, so its value never changes.
    """
    layout_match = _ISO_DATE_TIME.match(layout)
    expected = layout_match.groupdict("") if layout_match else {}
    pattern = re.escape(layout).replace("0", r"\d").replace("\\ ", " ")
    if not is_any_true(pc.invert(pc.match_substring_regex(iso_column, f"^{pattern}$"))):
        return iso_column
    require_offsets(iso_column, bool(expected["offset"]))
    parts = pc.extract_regex(iso_column, _ISO_DATE_TIME.pattern)
    fraction = pc.utf8_rpad(
        pc.utf8_rtrim(pc.struct_field(parts, "fraction"), "0"), len(expected["fraction"]), "0"
    )
    empty = pa.scalar("", TEXT)
    time = pc.if_else(pc.equal(fraction, ""), empty, concatenate_text(".", fraction))
    for prefix, names in ((":", ["second"]), (expected["separator"] or " ", ["hour", "minute"])):
        digits = [pc.utf8_lpad(pc.struct_field(parts, name), 2, "0") for name in names]
        component = pc.binary_join_element_wise(*digits, pa.scalar(":", TEXT))
        extended_time = concatenate_text(prefix, component, time)
        is_omitted = pc.and_(pc.equal(time, ""), pc.is_in(component, pa.array(["00", "00:00"], TEXT)))
        time = extended_time if expected[names[0]] else pc.if_else(is_omitted, empty, extended_time)
    offset = pc.replace_substring_regex(pc.struct_field(parts, "offset"), r"^(Z|\+00)$", "+0000")
    offset = pc.replace_substring_regex(
        offset, r"(\d\d):?(\d\d)", r"\1\2" if len(expected["offset"]) == 5 else r"\1:\2"
    )
    if expected["offset"] == "Z":
        offset = pc.replace_substring(offset, "+00:00", "Z")
    return concatenate_text(pc.struct_field(parts, "date"), time, offset)
