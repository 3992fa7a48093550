"""Parsing of the `window` parameter, and calendar arithmetic with it."""

import datetime
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ballet.steps.errors import FeatureError

MICROSECONDS_PER_DAY = 86_400_000_000
# Longer than the range of four-digit years, and short enough for int64 microseconds.
MAX_WINDOW_YEARS = 10_000

# By spelling: the `Duration` field of a unit, and the unit's size in that field.
_UNITS: dict[str, tuple[str, int]] = {
    spelling: (field, size)
    for spellings, field, size in (
        ("y yr yrs year years", "months", 12),
        ("quarter quarters", "months", 3),
        ("mo month months", "months", 1),
        ("w week weeks", "days", 7),
        ("d day days", "days", 1),
        ("h hr hrs hour hours", "microseconds", 3_600_000_000),
        ("min mins minute minutes", "microseconds", 60_000_000),
        ("s sec secs second seconds", "microseconds", 1_000_000),
        ("ms millisecond milliseconds", "microseconds", 1_000),
        ("us microsecond microseconds", "microseconds", 1),
    )
    for spelling in spellings.split()
}
_AMOUNT = r"\d+(?:\.\d+)?"
_TERM = re.compile(rf"({_AMOUNT})\s*([A-Za-z]+)[\s,]*")
_CLOCK_TIME = re.compile(rf"(\d+):(\d\d):({_AMOUNT})$")
_ISO_8601_DURATION = re.compile(rf"P((?:{_AMOUNT}[YMWD])*)(?:T((?:{_AMOUNT}[HMS])+))?")
_UNIT_ADVICE = "Write a positive amount and a unit, such as '90min', '12h', '30D', '2 weeks' or '1 month'."


@dataclass(frozen=True)
class Duration:
    """A number of calendar months, of calendar days and of elapsed microseconds."""

    months: int = 0
    days: int = 0
    microseconds: int = 0

    def compute_lengths(self, ends: np.ndarray, zone: datetime.tzinfo | None) -> np.ndarray | int:
        """Return the microseconds that this duration spans before each of `ends`.

        `ends` holds microseconds since the epoch. Months and days follow the calendar of `zone`, so a day
        has 23 or 25 hours at a daylight saving transition.
        """
        has_fixed_offset = zone is None or zone.utcoffset(None) is not None
        if not self.months and (has_fixed_offset or not self.days):
            return self.days * MICROSECONDS_PER_DAY + self.microseconds
        local_ends = pd.DatetimeIndex(ends.view("datetime64[us]"))
        if zone is not None:
            local_ends = local_ends.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        starts = local_ends - pd.DateOffset(months=self.months) - np.timedelta64(self.days, "D")
        if zone is not None:
            # A local time that occurs twice resolves to its first occurrence.
            starts = starts.tz_localize(zone, np.ones(len(starts), dtype=bool), "shift_forward")
        return ends - starts.as_unit("us").asi8 + self.microseconds


type Window = Duration | int | float


def parse_window(window: Any, parameter: str = "window") -> Window:
    """Return `window`, the value of `parameter`, as a positive number or `Duration`, or raise `FeatureError`."""
    label = f"{parameter}={window!r}"
    if isinstance(window, str):
        duration = _parse_text(window, label)
    elif isinstance(window, datetime.timedelta | np.timedelta64):
        duration = _convert_timedelta(window, label)
    elif isinstance(window, Real) and not isinstance(window, bool):
        number: Any = window
        if not 0 < number < math.inf:
            raise FeatureError(f"{label} is not positive and finite.", f"Pass a positive {parameter}.")
        return int(number) if number == int(number) else float(number)
    else:
        raise FeatureError(f"{label} is neither a duration nor a number.", _UNIT_ADVICE)
    days = 31 * duration.months + duration.days + duration.microseconds / MICROSECONDS_PER_DAY
    if days <= 0:
        raise FeatureError(f"{label} is not at least one microsecond.", _UNIT_ADVICE)
    if days > 12 * 31 * MAX_WINDOW_YEARS:
        raise FeatureError(f"{label} exceeds {MAX_WINDOW_YEARS:,} years.", f"Omit `{parameter}`.")
    return duration


def _convert_timedelta(window: datetime.timedelta | np.timedelta64, label: str) -> Duration:
    if isinstance(window, np.timedelta64):
        if np.isnat(window) or np.datetime_data(window.dtype)[0] in ("generic", "M", "Y"):
            raise FeatureError(f"{label} has no fixed length.", _UNIT_ADVICE)
        return Duration(microseconds=int(window // np.timedelta64(1, "us")))
    return Duration(microseconds=window // datetime.timedelta(microseconds=1))


def _parse_text(window: str, label: str) -> Duration:
    """Parse terms such as "1 day 12h", with an optional "HH:MM:SS" at the end, or an ISO 8601 duration."""
    text = _CLOCK_TIME.sub(r"\1h\2min\3s", window.strip())
    if match := _ISO_8601_DURATION.fullmatch(text):
        text = match[1].replace("M", "mo") + (match[2] or "").replace("M", "min")
    if text.startswith("-"):
        raise FeatureError(f"{label} is negative, so it would select later rows.", _UNIT_ADVICE)
    if not text or _TERM.sub("", text):
        raise FeatureError(f"{label} is not a duration.", _UNIT_ADVICE)
    amounts = dict.fromkeys(("months", "days", "microseconds"), Fraction())
    for amount, unit in _TERM.findall(text):
        # In pandas, "m" is a minute, "M" is a month or a minute, and "MS" is a month or a millisecond.
        if unit in ("m", "M", "MS"):
            raise FeatureError(
                f"The unit {unit!r} of {label} is ambiguous.",
                f"Write '{amount} months', '{amount} minutes' or '{amount} milliseconds'.",
            )
        if unit.lower() not in _UNITS:
            raise FeatureError(f"{label} has the unknown unit {unit!r}.", _UNIT_ADVICE)
        field, size = _UNITS[unit.lower()]
        amounts[field] += Fraction(amount) * size
    if amounts["months"] % 1:
        raise FeatureError(f"{label} is not an integer number of months.", "Write it in days.")
    days, day_fraction = divmod(amounts["days"], 1)
    microseconds = round(amounts["microseconds"] + day_fraction * MICROSECONDS_PER_DAY)
    return Duration(int(amounts["months"]), days, microseconds)
