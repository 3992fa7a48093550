"""Chooses window lengths and row counts from the spacing of a key's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.data.times import parse_times
from ballet.eng.keys import encode_groups
from ballet.eng.windows.time_index import TimeIndex
from ballet.eng.windows.times import Times

# By convention, in periods: for daily rows, three days, a week, a month and a quarter.
PERIOD_COUNTS = (3, 7, 28, 90)
_DURATIONS = {
    name: pd.Timedelta(name) / pd.Timedelta("1D")
    for unit, amounts in (
        ("s", (1, 5, 15)),
        ("min", (1, 5, 15)),
        ("h", (1, 3, 6, 12)),
        ("D", (1, 3, 7, 14, 28, 90, 180, 365, 730, 1095, 1825, 3650)),
    )
    for name in (f"{amount}{unit}" for amount in amounts)
}
_ROUND_NUMBERS = np.outer(10.0 ** np.arange(-9, 19), [1, 2, 3, 5, 7]).ravel()


def round_window(length: float, is_numeric: bool) -> str | float:
    """Return the round window that is nearest to `length`, which is in days or in the unit of numeric times."""
    lengths = _list_lengths(is_numeric)
    return min(lengths, key=lambda window: abs(np.log(lengths[window] / length)))


def _list_lengths(is_numeric: bool) -> Mapping[Any, float]:
    if not is_numeric:
        return _DURATIONS
    numbers = {*(float(f"{number:.1g}") for number in _ROUND_NUMBERS), *PERIOD_COUNTS}
    return {int(number) if number >= 1 else number: number for number in numbers}


@dataclass(frozen=True)
class Spacing:
    """The median `period` between a key's distinct times, in days or in the unit of numeric times."""

    period: float
    rows_per_period: float
    duration: float
    is_numeric: bool

    @classmethod
    def from_columns(cls, keys: list[pd.Series], time: pd.Series) -> Self | None:
        """Return the spacing of the rows, or None if no key has two times."""
        codes, times = encode_groups(keys, len(time)), Times.from_column(parse_times(time))
        index = TimeIndex(codes, times)
        earlier, later = index.positions[:-1], index.positions[1:]
        gaps = times.take(later).compute_elapsed(times.take(earlier))
        is_same_key = codes[earlier] == codes[later]
        if not len(periods := gaps[is_same_key & (gaps > 0)]):
            return None
        first, last = (index.time_encoder.known_times.take(np.array([position])) for position in (0, -1))
        return cls(
            float(np.median(periods)),
            len(index.positions) / (len(index.positions) - np.count_nonzero(is_same_key & (gaps == 0))),
            float(last.compute_elapsed(first)[0]),
            times.kind == "numbers",
        )

    def list_windows(self, min_length: float = 0) -> list[str | float]:
        """Return round windows that exceed `min_length` and are shorter than the history."""
        lengths, period = _list_lengths(self.is_numeric), max(self.period, min_length)
        windows = [round_window(count * period, self.is_numeric) for count in PERIOD_COUNTS]
        return [window for window in dict.fromkeys(windows) if min_length < lengths[window] < self.duration]

    def list_row_counts(self) -> list[int | None]:
        """Return round numbers of latest rows, from those of one period to all (None)."""
        rows_per_period = max(1, int(float(f"{self.rows_per_period:.1g}")))
        period_counts = [count for count in (1, *PERIOD_COUNTS[:-1]) if count * self.period < self.duration]
        return [*(count * rows_per_period for count in period_counts), None]
