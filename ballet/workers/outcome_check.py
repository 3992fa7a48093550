"""Checks that a contribution reads only the outcomes that are known at each row's time."""

import copy

import numpy as np
import pandas as pd

from ballet.config import CONFIG_FILE
from ballet.data.arrays import Folds
from ballet.data.timeline import Timeline
from ballet.data.times import parse_times
from ballet.eng.windows.durations import parse_window
from ballet.eng.windows.times import Times, require_window_unit
from ballet.errors import BalletError
from ballet.feature import Feature, FeatureError
from ballet.pipeline.outcomes import list_outcome_steps
from ballet.stage import Stage


def find_outcome_leak(
    fitted: Feature | Stage, table: pd.DataFrame, folds: Folds, timeline: Timeline | None
) -> str | None:
    """Return a review reason if a `PastOutcomes` in `fitted` can read an outcome too early, or else None.

    Each step traces the time that it receives for each row of `table`, whatever earlier steps do to that column.
    """
    if not list_outcome_steps([fitted]):
        return None
    if folds.by != "time" or timeline is None:
        return (
            "It reads the outcomes of other rows, and only a split by time shows whether that helps on new rows. "
            f"Use TargetEncoder(), or a maintainer sets `split.by: time` in {CONFIG_FILE}."
        )
    column = timeline.row_columns.iloc[:, 0]
    times = ends = Times.from_column(parse_times(column))
    if timeline.label_delay:
        try:
            delay = parse_window(timeline.label_delay, "label_delay")
            require_window_unit(delay, times.kind, "label_delay")
        except FeatureError as error:
            raise BalletError(f"{CONFIG_FILE}: {error}") from error
        ends = times.subtract_window(delay, times.zone)
    probe = copy.deepcopy(fitted)
    for step in (steps := list_outcome_steps([probe])):
        step.traced_times = []
    probe.transform_compact(table.reset_index(drop=True))
    for step in filter(lambda step: step.traced_times, steps):
        rows, counts = step.count_readable_rows()
        latest_ticks = np.maximum.accumulate(times.ticks[rows])
        if ((counts > 0) & (latest_ticks[counts - 1] >= ends.ticks[rows])).any():
            advice = (
                f", and delay={timeline.label_delay!r} (`data.label_delay`)" if timeline.label_delay else ""
            )
            return (
                f"It reads outcomes that are not yet known at the row's {column.name!r}. Pass PastOutcomes that "
                f"column, unchanged, as the last input{advice}."
            )
    return None
