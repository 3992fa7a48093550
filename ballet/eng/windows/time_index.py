"""Rows sorted by key and time, so that the rows in any window are one range of positions."""

from dataclasses import replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from ballet.eng.windows.durations import Window
from ballet.eng.windows.sorting import search_clustered, sort_numbers
from ballet.eng.windows.time_codes import TimeEncoder
from ballet.eng.windows.times import Times
from ballet.steps.errors import FeatureError

# A batch of this many rows is sorted before it is searched for. Below it, sorting costs more than it saves.
MIN_SORTED_ROW_COUNT = 512
_MAX_SORT_KEY = 2**63 - 1


def require_same_kind(kind: str | None, name: str, expected_kind: str | None, expected_name: str) -> None:
    """Raise `FeatureError` if the columns described by `name` and `expected_name` cannot be compared.

    A kind of None, as for a column of missing values, is compatible with every kind.
    """
    if kind and expected_kind and kind != expected_kind:
        are_dates = kind.startswith("dates") and expected_kind.startswith("dates")
        raise FeatureError(
            f"{name} holds {kind}, and cannot match {expected_name}, which holds {expected_kind}.",
            "Give both a time zone (a UTC offset, in text), or neither."
            if are_dates
            else "Give both the same type.",
        )


class TimeIndex:
    """The rows that have a key and a time, sorted by key code, then time, then position. It is immutable.

    Parameters
    ----------
    codes : ndarray of int
        Each row's key as a non-negative integer, or -1 to exclude the row.
    times : Times
        Each row's time.

    Attributes
    ----------
    positions : ndarray of int
        The original position of each sorted row.
    """

    def __init__(self, codes: np.ndarray, times: Times) -> None:
        is_included = (codes >= 0) & times.is_present
        included = None if is_included.all() else np.flatnonzero(is_included)
        if included is not None:
            codes, times = codes.take(included), times.take(included)
        self.time_encoder = TimeEncoder()
        # Key code and time code packed in one integer, so that one binary search compares both.
        sort_keys = self.time_encoder.fit_encode_times(
            times, _MAX_SORT_KEY // (int(codes.max(initial=0)) + 1)
        )
        self.stride = self.time_encoder.code_count + 1
        sort_keys += codes * self.stride
        order, self.sort_keys = sort_numbers(sort_keys)
        self.positions = order if included is None else included.take(order)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def find_key_starts(self, codes: np.ndarray) -> np.ndarray:
        """Return the first sorted position of each key in `codes`."""
        return np.searchsorted(self.sort_keys, codes * self.stride)

    def find_ranges(
        self, codes: np.ndarray, times: Times, window: Window | None, inclusive: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop of the sorted rows with each key in `codes` that precede `times`.

        For a time t, the interval is [t - window, t), or (t - window, t] if `inclusive`. The range is
        empty for a code of -1 and for a missing time. The results must not be modified.
        """
        if times.kind is None or not len(self.positions):
            return np.zeros_like(codes), np.zeros_like(codes)
        batch = _LAST_BATCHES.get(self)
        if batch is None or not (np.array_equal(batch.codes, codes) and batch.times.equals(times)):
            batch = _LAST_BATCHES[self] = _Batch(self, codes, times)
        stops = batch.find_bounds(self, 0, inclusive)
        return np.minimum(batch.find_bounds(self, window, inclusive), stops), stops

    def get_times(self, sorted_positions: np.ndarray) -> Times:
        """Return the times of the rows at `sorted_positions`."""
        return self.time_encoder.decode_times(self.sort_keys[sorted_positions] % self.stride)


class _Batch:
    """The rows to search `index` for, in the order in which binary searches read adjacent memory."""

    def __init__(self, index: TimeIndex, codes: np.ndarray, times: Times) -> None:
        self.codes, self.times = (
            codes,
            replace(times, ticks=times.ticks.copy()),
        )  # The caller may modify them.
        self.bounds: dict[tuple[Window | None, bool], np.ndarray] = {}
        # A negative sort key precedes every row.
        self.offsets = np.where(times.is_present, codes, -1) * index.stride
        self.order: Any = slice(None)
        self.sorted_times = self.times
        if len(codes) >= MIN_SORTED_ROW_COUNT:
            self.order = sort_numbers(self.offsets + index.time_encoder.encode_bounds(times, False))[0]
            self.offsets, self.sorted_times = self.offsets.take(self.order), times.take(self.order)

    def find_bounds(self, index: TimeIndex, age: Window | None, inclusive: bool) -> np.ndarray:
        """Return the position in `index` of each row's key at its time minus `age`, where None is infinite."""
        if (bounds := self.bounds.get((age, inclusive))) is None:
            sort_keys, times, encoder = self.offsets, self.sorted_times, index.time_encoder
            if age is not None:
                times = times.subtract_window(age, encoder.known_times.zone) if age else times
                sort_keys = sort_keys + encoder.encode_bounds(times, inclusive)
            bounds = np.empty_like(sort_keys)
            bounds[self.order] = search_clustered(index.sort_keys, sort_keys)
            self.bounds[age, inclusive] = bounds
        return bounds


# The features that share an index transform the same batch in turn, so they share its searches too.
_LAST_BATCHES: WeakKeyDictionary[TimeIndex, _Batch] = WeakKeyDictionary()
