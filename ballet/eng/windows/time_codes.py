"""Order-preserving integer codes of times, small enough to share 64 bits with a key's code."""

from dataclasses import replace

import numpy as np

from ballet.eng.windows.sorting import sort_numbers
from ballet.eng.windows.times import Times


class TimeEncoder:
    """Encodes a time as its offset from the first in multiples of `step`, or if that is 0, as its rank.

    Offsets need neither a sort nor a search. Ranks are for floats, and for offsets that are too large.
    """

    known_times: Times
    """The first and the last time, or for ranks, all times in ascending order."""

    def fit_encode_times(self, times: Times, limit: int) -> np.ndarray:
        """Return a new array with the codes of `times`, none of which is missing. `code_count` is below `limit`."""
        ticks = times.ticks
        if ticks.dtype.kind == "i" and len(ticks):
            self.known_times = times.take(np.array([ticks.argmin(), ticks.argmax()]))
            first, last = self.known_times.ticks.tolist()
            if last - first < np.iinfo(np.int64).max:
                offsets = ticks - first
                self.step = 1 if last - first + 1 < limit else int(np.gcd.reduce(offsets))
                self.code_count = (last - first) // self.step + 1
                if self.code_count < limit:
                    return offsets if self.step == 1 else offsets // self.step
        order, ticks = sort_numbers(ticks)
        self.known_times, self.step, self.code_count = replace(times, ticks=ticks.copy()), 0, len(ticks)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return ranks

    def encode_bounds(self, times: Times, inclusive: bool) -> np.ndarray:
        """Return the least code whose time is at least each of `times`, or greater if `inclusive`."""
        if not self.step:
            return self.known_times.count_before(times, inclusive)
        ticks, (first, last) = self.known_times.convert_ticks(times, inclusive), self.known_times.ticks
        offsets = np.minimum(np.maximum(ticks, first), last) - first
        if inclusive:
            return np.asarray(offsets // self.step + (ticks >= first))
        return np.asarray(-(-offsets // self.step) + (ticks > last))

    def decode_times(self, codes: np.ndarray) -> Times:
        """Return the times of `codes`."""
        times = self.known_times
        if not self.step:
            return times.take(codes)
        return replace(
            times, ticks=times.ticks[0] + codes * self.step, is_present=np.ones(len(codes), dtype=bool)
        )
