"""Columns of times as numbers, and exact comparisons between them."""

import datetime
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from ballet.data.times import TimeKind, get_time_kind
from ballet.eng.windows.durations import MICROSECONDS_PER_DAY, Duration, Window
from ballet.eng.windows.sorting import sort_numbers
from ballet.steps.errors import FeatureError

_INT64 = np.iinfo(np.int64)
# The largest float64 that converts to int64 without overflow.
_MAX_CONVERTIBLE_FLOAT = np.nextafter(2.0**63, 0)


@dataclass(frozen=True)
class Times:
    """A time column as numbers.

    `ticks` is int64 or float64, and is 0 where `is_present` is False. For dates and durations,
    `ticks_per_microsecond` is 1 or 1,000. For numbers it is 1.
    """

    ticks: np.ndarray
    is_present: np.ndarray
    kind: TimeKind | None
    ticks_per_microsecond: int = 1
    zone: datetime.tzinfo | None = None

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        """Convert `column`, which holds numbers, datetimes or timedeltas."""
        array, kind = column.array, get_time_kind(column)
        is_present = ~np.asarray(array.isna())
        if column.dtype.kind in "mM":
            is_nanoseconds = array.unit == "ns"
            ticks = (array if array.unit in ("ns", "us") else array.as_unit("us")).asi8
            ticks = ticks if is_present.all() else np.where(is_present, ticks, 0)
            return cls(ticks, is_present, kind, 1000 if is_nanoseconds else 1, getattr(array, "tz", None))
        fits_int64 = column.dtype.kind in "bi" or (
            column.dtype.kind == "u" and not (column > _INT64.max).any()
        )
        ticks = column.to_numpy(np.int64 if fits_int64 else np.float64, na_value=0)
        # A nullable float column can hold NaN beside its missing values.
        return cls(ticks, is_present & ~np.isnan(ticks), kind)

    def take(self, positions: np.ndarray) -> Self:
        """Return the times at `positions`."""
        return replace(self, ticks=self.ticks[positions], is_present=self.is_present[positions])

    def subtract_window(self, window: Window, zone: datetime.tzinfo | None) -> Self:
        """Return the start of the `window` that ends at each time, by the calendar of `zone`."""
        scale = self.ticks_per_microsecond
        if isinstance(window, Duration):
            lengths = window.compute_lengths(self.ticks // scale, zone)
            if scale == 1:  # `MAX_WINDOW_YEARS` prevents an overflow.
                return replace(self, ticks=self.ticks - lengths)
            microseconds, remainders = np.divmod(self.ticks, scale)
            return replace(self, ticks=_scale_saturating(microseconds - lengths, scale) + remainders)
        if self.ticks.dtype.kind == "i" and isinstance(window, int) and window <= _INT64.max:
            return replace(self, ticks=np.maximum(self.ticks, _INT64.min + window) - window)
        return replace(self, ticks=self.ticks - float(window))

    def count_before(self, times: Times, inclusive: bool) -> np.ndarray:
        """Count those of these sorted times that are less than each of `times`, or equal to it if `inclusive`."""
        return self.ticks.searchsorted(self.convert_ticks(times, inclusive), "right" if inclusive else "left")

    def convert_ticks(self, times: Times, inclusive: bool) -> np.ndarray:
        """Return `times` in this dtype and resolution, rounded down if `inclusive` and otherwise up.

        That preserves the comparison in `count_before`. NumPy would convert all of these times instead.
        """
        ticks, scale = times.ticks, times.ticks_per_microsecond
        if scale > self.ticks_per_microsecond:
            ticks = ticks // scale if inclusive else -(-ticks // scale)
        elif scale < self.ticks_per_microsecond:
            ticks = _scale_saturating(ticks, self.ticks_per_microsecond)
        elif ticks.dtype.kind == "f" and self.ticks.dtype.kind == "i":
            ticks = np.nan_to_num(np.floor(ticks) if inclusive else np.ceil(ticks))
            ticks = np.clip(ticks, _INT64.min, _MAX_CONVERTIBLE_FLOAT)
        return ticks.astype(self.ticks.dtype, copy=False)

    def select_last(self) -> Self:
        """Return the latest of these times alone, or no time if all are missing."""
        times = self if self.is_present.all() else self.take(np.flatnonzero(self.is_present))
        return times.take(np.array([times.ticks.argmax()] if len(times.ticks) else [], dtype=np.intp))

    def compute_max_gap(self) -> float:
        """Return the longest time between two consecutive times, in the unit of `compute_elapsed`."""
        rows = np.flatnonzero(self.is_present)
        rows = rows.take(sort_numbers(self.ticks.take(rows))[0])
        return float(self.take(rows[1:]).compute_elapsed(self.take(rows[:-1])).max(initial=0))

    def format_time(self, position: int) -> str:
        """Return the time at `position` as text for a message."""
        tick = self.ticks[position].item()
        if self.kind == "numbers":
            return str(tick)
        unit: Literal["us", "ns"] = "us" if self.ticks_per_microsecond == 1 else "ns"
        if self.kind == "durations":
            return str(pd.Timedelta(tick, unit))
        return str(pd.Timestamp(tick, unit=unit, tz=self.zone)).removesuffix(" 00:00:00")

    def equals(self, other: Times) -> bool:
        """Return whether `other` has the same times, in the same representation."""
        return (
            (self.kind, self.ticks_per_microsecond, self.ticks.dtype)
            == (other.kind, other.ticks_per_microsecond, other.ticks.dtype)
            and np.array_equal(self.ticks, other.ticks)
            and np.array_equal(self.is_present, other.is_present)
        )

    def compute_elapsed(self, earlier: Times) -> np.ndarray:
        """Return these times minus `earlier`: in days, or for numbers in their own unit."""
        if self.kind == "numbers":
            return (self.ticks - earlier.ticks).astype(np.float64)
        ends, starts = (times.ticks // times.ticks_per_microsecond for times in (self, earlier))
        return (ends - starts) / MICROSECONDS_PER_DAY


def require_window_unit(window: Window | None, kind: TimeKind | None, parameter: str = "window") -> None:
    """Raise `FeatureError` unless the unit of `window`, the value of `parameter`, suits times of this `kind`."""
    if window is None or kind is None:
        return
    if not isinstance(window, Duration):
        if kind != "numbers":
            raise FeatureError(
                f"{parameter}={window!r} has no unit, but the times are {kind}.",
                f"Add a unit, as in {parameter}='{window} days'.",
            )
    elif kind == "numbers":
        raise FeatureError(
            f"`{parameter}` is a duration, but the times are numbers, whose unit is unknown.",
            f"Pass `{parameter}` as a number in the unit of the times, or convert the times to dates.",
        )
    elif kind == "durations" and window.months:
        raise FeatureError(
            f"`{parameter}` is in months, but the times are durations, which have no calendar.",
            "Write it in days.",
        )


def _scale_saturating(ticks: np.ndarray, factor: int) -> np.ndarray:
    """Multiply `ticks` by `factor`, limiting the products to the range of int64."""
    limit = _INT64.max // factor
    return np.clip(ticks, -limit, limit) * factor
