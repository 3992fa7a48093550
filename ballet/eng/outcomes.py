"""A step that aggregates the target of earlier rows."""

import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.data.context import get_fit_context
from ballet.data.history import OUTCOMES_TABLE, get_new_outcomes, is_stale_history_allowed
from ballet.data.times import decode_column, parse_times
from ballet.eng.base import BaseTransformer
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.joins import AggregateJoin, JoinCondition
from ballet.eng.keys import KeyEncoder, parse_key
from ballet.eng.parameters import require_choices
from ballet.eng.sidetables import STATISTICS, STATISTICS_WITHOUT_COLUMN, Windows, create_spans
from ballet.eng.table_index import SideTable
from ballet.eng.windows.durations import parse_window
from ballet.eng.windows.time_index import require_same_kind
from ballet.eng.windows.times import Times, require_window_unit
from ballet.steps.encoders import is_regression
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_target, get_columns

# Bounds the width for a target with many classes. The most frequent ones get a column.
MAX_CLASS_COUNT = 10
_TIME, _OUTCOME = "time", "outcome"


class StaleOutcomesWarning(UserWarning):
    """Rows are long after the last outcome that a `PastOutcomes` without a `window` has.

    Examples
    --------
    >>> step = PastOutcomes().fit(pd.DataFrame({"day": [1, 2]}), [0, 1])
    >>> with warnings.catch_warnings(action="ignore", category=StaleOutcomesWarning):
    ...     step.transform(pd.DataFrame({"day": [90]})).to_dict("list")
    {'outcome_mean': [0.5]}
    """


class PastOutcomes(BaseTransformer):
    """Step that returns statistics of the target over the earlier rows with the same key.

    The input is any key columns, followed by the row's time t. Only rows with a time strictly before
    t - `delay` match, in training as in serving, so the values need no cross-fitting. Of two classes, the
    greater counts as 1; of more, each has its own columns.

    Parameters
    ----------
    statistics : str or sequence of str, default "mean"
        As in `Aggregate`.
    delay : str, timedelta or float, optional
        How long after a row's time its target becomes known.
    window, max_rows : optional
        As in `Aggregate`. A window ends at t - `delay`.

    Examples
    --------
    >>> rows = pd.DataFrame({"shop": "a", "day": [1, 2, 3, 4]})
    >>> PastOutcomes("last", delay=1).fit_transform(rows, [1.5, 2.5, 3.5, 4.5])["outcome_last"].tolist()
    [nan, nan, 1.5, 2.5]
    """

    # No row's value depends on its own target, and out-of-fold values would lack the most recent outcomes.
    may_use_target = False
    reads_outcomes = True
    traced_times: list[pd.Series] | None = None
    """Validation sets it to a list, to which `transform` appends its input times."""

    def __init__(
        self,
        statistics: str | Sequence[str] = "mean",
        *,
        delay: str | timedelta | float | None = None,
        window: Windows = None,
        max_rows: int | Sequence[int | None] | None = None,
    ) -> None:
        self.statistics = statistics
        self.delay = delay
        self.window = window
        self.max_rows = max_rows

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        if y is None:
            raise FeatureError("PastOutcomes needs the target.", "Pass `y` to fit.")
        if OUTCOMES_TABLE in list(get_fit_context().tables):
            raise FeatureError(
                f"PastOutcomes takes newer rows as the table {OUTCOMES_TABLE!r}, but a side table has that name.",
                "A maintainer renames the side table in ballet.yml.",
            )
        *keys, time_column = columns = get_columns(to_array_like(X))
        target = as_target(y, time_column.index)
        self.target_name_, labels = target.columns[0], decode_column(target.iloc[:, 0])
        self.classes_ = None if is_regression(target.dropna()) else _select_classes(labels)
        times = Times.from_column(parse_times(time_column))
        delay = parse_window(self.delay, "delay") if self.delay else None
        require_window_unit(delay, times.kind, "delay")
        self.condition_ = JoinCondition(
            table_name=OUTCOMES_TABLE,
            key_names=[f"key {number + 1}" for number in range(len(keys))],
            key_kinds=[parse_key(column)[1] for column in keys],
            time_name=_TIME,
            time_kind=times.kind,
            spans=create_spans(self.window, self.max_rows),
            delay=delay,
        )
        self.joins_ = self._create_joins()
        self._use_history(self._create_history(columns, labels))
        for join in self.joins_:
            join.set_horizon(times)
        self.max_gap_ = times.compute_max_gap()
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "joins_")
        columns = get_columns(check_input(self, X))
        if (target := get_new_outcomes()) is not None:
            self._add_history(self._create_history(columns, target.loc[columns[0].index]))
        columns[-1] = parse_times(columns[-1])
        if self.traced_times is not None:
            self.traced_times.append(columns[-1])
        output = {
            name: values for join in self.joins_ for name, values in join.compute_columns(columns).items()
        }
        if not is_stale_history_allowed():
            self._warn_if_stale(Times.from_column(columns[-1]))
        return pd.DataFrame(output, columns[0].index)

    def count_readable_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the index labels of `traced_times` by ascending time, and how many of them each row can read."""
        column = pd.concat(self.traced_times or []).dropna().sort_values()
        times = Times.from_column(column)
        return column.index.to_numpy(), times.count_before(
            self.joins_[0].subtract_delay(times), inclusive=False
        )

    def _create_joins(self) -> list[AggregateJoin]:
        statistics = require_choices("statistics", self.statistics, STATISTICS) or ["mean"]
        is_multiclass = self.classes_ is not None and len(self.classes_) > 1
        prefixes = [f"{_OUTCOME}_{label}" for label in self.classes_ or ()] if is_multiclass else [_OUTCOME]
        joins = []
        for index, prefix in enumerate(prefixes):
            names = {
                name: f"{_OUTCOME if name in STATISTICS_WITHOUT_COLUMN else prefix}_{name}"
                for name in statistics
                if not (index and name in STATISTICS_WITHOUT_COLUMN)
            }
            joins += [AggregateJoin(self.condition_, f"{_OUTCOME} {index}", names)] if names else []
        return joins

    def _create_history(self, columns: list[pd.Series], labels: pd.Series) -> pd.DataFrame:
        """Return the keys, the time and the encoded target of the rows whose label is not missing."""
        condition, labels = self.condition_, decode_column(labels)
        arrays = {
            name: parse_key(column, kind)[0].array
            for name, kind, column in zip(condition.key_names, condition.key_kinds, columns, strict=False)
        }
        arrays[_TIME] = (times := parse_times(columns[-1])).array
        kind = Times.from_column(times).kind
        require_same_kind(kind, "The time of the outcomes", condition.time_kind, "the training rows' time")
        if self.classes_ is None:
            arrays[f"{_OUTCOME} 0"] = pd.to_numeric(labels).to_numpy(np.float64, na_value=np.nan)
        else:
            expected_kind = parse_key(pd.Series(self.classes_))[1]
            require_same_kind(parse_key(labels)[1], "The new target", expected_kind, "the training target")
            for index, label in enumerate(self.classes_):
                arrays[f"{_OUTCOME} {index}"] = (labels == label).to_numpy(np.float64, na_value=0)
        return pd.DataFrame(arrays)[labels.notna().to_numpy()]

    def _add_history(self, new_rows: pd.DataFrame) -> None:
        """Append `new_rows`, which replace the stored rows that have the key and time of one of them."""
        names, encoder = [*self.condition_.key_names, _TIME], KeyEncoder()
        if (zone := self.joins_[0].index.last_time.zone) and len(new_rows):
            new_rows = new_rows.assign(**{_TIME: new_rows[_TIME].dt.tz_convert(zone)})
        encoder.fit_encode_rows([new_rows[name] for name in names])
        is_retained = encoder.encode_rows([self.history_[name] for name in names]) < 0
        if len(new_rows):
            self._use_history(pd.concat([self.history_[is_retained], new_rows], ignore_index=True))

    def _use_history(self, history: pd.DataFrame) -> None:
        self.history_, table = history, SideTable(OUTCOMES_TABLE, history)
        for join in self.joins_:
            join.index_table(table)

    def _warn_if_stale(self, times: Times) -> None:
        """Warn if a row is further from the last outcome than any two consecutive training times were."""
        join, last_row = self.joins_[0], times.select_last()
        last_time = join.index.last_time
        if not (len(last_row.ticks) and len(last_time.ticks)):
            return
        if join.subtract_delay(last_row).compute_elapsed(last_time)[0] > self.max_gap_:
            warnings.warn(
                f"The last known outcome has the time {last_time.format_time(0)}, so later rows get older outcomes "
                f"than in training. Pass newer labeled rows with --table {OUTCOMES_TABLE}=FILE, or "
                f"pipeline.with_tables({{{OUTCOMES_TABLE!r}: rows}}).",
                StaleOutcomesWarning,
                stacklevel=2,
            )

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        spans = self.condition_.spans
        return [
            name + span.suffix
            for join in self.joins_
            for span in spans
            for name in join.output_names.values()
        ]


def _select_classes(labels: pd.Series) -> list[Any]:
    """Return the classes that get an indicator column, in ascending order."""
    classes = sorted(labels.value_counts().index[:MAX_CLASS_COUNT].tolist())
    return classes[1:] if len(classes) == 2 else classes
