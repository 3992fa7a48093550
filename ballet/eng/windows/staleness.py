"""Detection of input rows that are later than a table's history covers."""

from dataclasses import dataclass

import numpy as np

from ballet.eng.windows.durations import Window
from ballet.eng.windows.times import Times


@dataclass(frozen=True)
class Horizon:
    """The last time of the training rows, and that of the table at the time of fitting.

    Up to `row_time`, the model was trained on whatever that table held, so its end is no error there.
    """

    row_time: Times
    table_time: Times

    def find_stale_rows(
        self, times: Times, last_time: Times, window: Window | None, inclusive: bool
    ) -> np.ndarray:
        """Return the positions of the `times` whose entire `window` is after `last_time`, the table's end.

        A `window` of None has length zero. `last_time` has one element, or none for an empty table.
        """
        if times.kind is None or not len(last_time.ticks):
            return np.empty(0, dtype=np.intp)
        starts = times if window is None else times.subtract_window(window, last_time.zone)
        is_stale = times.is_present & (last_time.count_before(starts, inclusive) > 0)
        if is_stale.any() and not last_time.count_before(self.table_time, inclusive=False).any():
            is_stale &= self.row_time.count_before(times, inclusive=False) == len(self.row_time.ticks)
        return is_stale.nonzero()[0]
