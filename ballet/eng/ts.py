"""Steps that read earlier rows of the same batch. Each declares that by `needs_neighbours`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.times import parse_times
from ballet.eng.base import BaseTransformer
from ballet.eng.dtypes import has_large_integers, normalize_column, preserve_integers
from ballet.eng.feature_names import check_input, translate_labels
from ballet.eng.groups import group_rows
from ballet.eng.keys import encode_groups
from ballet.eng.parameters import require_choices, to_list
from ballet.eng.windows.durations import Duration, parse_window
from ballet.eng.windows.statistics import RANGE_STATISTICS, RangeStatistics, Selection, require_numbers
from ballet.eng.windows.time_index import TimeIndex
from ballet.eng.windows.times import Times, require_window_unit
from ballet.steps.errors import FeatureError
from ballet.steps.inputs import read_column
from ballet.steps.values import as_frame, join_columns, map_columns


class SingleLagger(BaseTransformer):
    """Stateless step that shifts each column down by `lag` rows, in the order of the table.

    Parameters
    ----------
    lag : int
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`. With them, rows are shifted within each group.

    Examples
    --------
    >>> SingleLagger(1).transform(pd.Series([10, 20, 30])).tolist()
    [nan, 10.0, 20.0]
    """

    needs_neighbours = True

    def __init__(self, lag: int, groupby_kwargs: dict[str, Any] | None = None) -> None:
        self.lag = lag
        self.groupby_kwargs = groupby_kwargs

    def transform(self, X: Any) -> Any:
        return _group_for_shift(check_input(self, X), self.groupby_kwargs).shift(self.lag)


class MultiLagger(BaseTransformer):
    """Stateless step that returns each column at each of several lags, in the order of the table.

    Parameters
    ----------
    lags : list of int
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`. With them, rows are shifted within each group.

    Examples
    --------
    >>> MultiLagger([1, 2]).transform(pd.Series([10, 20], name="sold")).to_dict("list")
    {'sold_lag_1': [nan, 10.0], 'sold_lag_2': [nan, nan]}
    """

    needs_neighbours = True

    def __init__(self, lags: list[int], groupby_kwargs: dict[str, Any] | None = None) -> None:
        self.lags = lags
        self.groupby_kwargs = groupby_kwargs

    def transform(self, X: Any) -> pd.DataFrame:
        groups = _group_for_shift(check_input(self, X), self.groupby_kwargs)
        return pd.concat([as_frame(groups.shift(lag)).add_suffix(f"_lag_{lag}") for lag in self.lags], axis=1)


def make_multi_lagger(lags: Iterable[int], groupby_kwargs: dict[str, Any] | None = None) -> MultiLagger:
    """Create a step that returns each column at each of `lags`.

    Parameters
    ----------
    lags : iterable of int
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`.

    Returns
    -------
    MultiLagger

    Examples
    --------
    >>> make_multi_lagger(range(1, 3))
    MultiLagger(lags=[1, 2])
    """
    return MultiLagger(list(lags), groupby_kwargs)


def _group_for_shift(X: Any, groupby_kwargs: dict[str, Any] | None) -> Any:
    """Group `X`, first converting the integers that a shift would round to floats."""
    if isinstance(X, pd.Series):
        X = preserve_integers(X)
    elif isinstance(X, pd.DataFrame) and has_large_integers(X):
        X = map_columns(X, preserve_integers)
    return group_rows(X, groupby_kwargs)


@dataclass(frozen=True)
class OrderedRows:
    """The group code and time of each row of a batch, and the rows sorted by both."""

    codes: np.ndarray
    times: Times
    time_index: TimeIndex

    def find_preceding_ranges(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop in `time_index` of up to `row_count` rows before each row, in its group."""
        positions = self.time_index.positions
        starts, stops = np.zeros_like(self.codes), np.zeros_like(self.codes)
        stops[positions] = np.arange(len(positions))
        starts[positions] = self.time_index.find_key_starts(self.codes[positions])
        return np.maximum(starts, stops - min(row_count, len(positions))), stops

    def find_lagged_rows(self, period: int) -> np.ndarray:
        """Return the position of the row that is `period` rows before each row in its group, or -1."""
        starts, stops = self.find_preceding_ranges(period)
        return np.append(self.time_index.positions, -1)[np.where(stops - starts == period, starts, -1)]


class _TimeOrderedStep(BaseTransformer):
    """Orders the rows by the `time` column, if there is one, within each group of the `by` columns."""

    needs_neighbours = True
    by: str | list[str] | None
    time: str | None
    _parse_times: Callable[[pd.Series], pd.Series] = staticmethod(parse_times)

    def _order_rows(self, frame: pd.DataFrame) -> OrderedRows:
        codes = encode_groups([read_column(frame, name) for name in to_list(self.by)], len(frame))
        if self.time is None:
            times = Times(np.zeros_like(codes), np.ones(len(frame), dtype=bool), "numbers")
        else:
            times = Times.from_column(self._parse_times(read_column(frame, self.time)))
        return OrderedRows(codes, times, TimeIndex(codes, times))

    def _get_value_columns(self, frame: pd.DataFrame) -> list[pd.Series]:
        return [column for name, column in frame.items() if name not in [*to_list(self.by), self.time]]

    def _get_value_names(self, input_names: list[str]) -> list[str]:
        key_names = translate_labels(self, to_list(self.by) + to_list(self.time), input_names)
        return [name for name in input_names if name not in key_names]


class Lag(_TimeOrderedStep):
    """Stateless step that returns the values of earlier rows, for the columns other than `by` and `time`.

    Parameters
    ----------
    periods : int or list of int, default 1
        The number of rows to look back. Each is at least 1.
    by : str or list of str, optional
        The columns that define the groups.
    time : str, optional
        The column that orders the rows. Rows with equal times keep the order of the table. A row with a
        missing time neither precedes nor follows any row.

    Examples
    --------
    >>> sales = pd.DataFrame({"day": [2, 1, 3], "sold": [20, 10, 30]})
    >>> Lag(time="day").transform(sales)["sold_lag_1"].tolist()
    [10.0, nan, 20.0]
    """

    def __init__(
        self, periods: int | list[int] = 1, *, by: str | list[str] | None = None, time: str | None = None
    ) -> None:
        self.periods = periods
        self.by = by
        self.time = time

    def transform(self, X: Any) -> pd.DataFrame:
        periods = to_list(self.periods)
        if not periods or not all(isinstance(period, Integral) and int(period) >= 1 for period in periods):
            raise ValueError(f"periods must be integers of 1 or more; got {self.periods!r}.")
        frame = as_frame(check_input(self, X))
        rows, columns = self._order_rows(frame), list(map(preserve_integers, self._get_value_columns(frame)))
        results = [
            (f"{column.name}_lag_{period}", column.array.take(positions, allow_fill=True))
            for period, positions in zip(periods, map(rows.find_lagged_rows, periods), strict=True)
            for column in columns
        ]
        return _create_frame(results, frame.index)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        names = self._get_value_names(input_names)
        return [f"{name}_lag_{period}" for period in to_list(self.periods) for name in names]


def _compute_rolling_statistic(rows: OrderedRows, column: pd.Series, window: Any, statistic: str) -> Any:
    """Return `statistic` of `column` over the `window` before each of `rows`."""
    if isinstance(parsed_window := parse_window(window), Duration):
        require_window_unit(parsed_window, rows.times.kind)
        starts, stops = rows.time_index.find_ranges(rows.codes, rows.times, parsed_window, inclusive=False)
    elif isinstance(parsed_window, int):
        starts, stops = rows.find_preceding_ranges(parsed_window)
    else:
        raise FeatureError(
            f"window={window!r} is not an integer number of rows.", "Pass an integer or a duration."
        )
    values = require_numbers(normalize_column(column), f"Column {column.name!r}", [statistic])
    values = values.take(rows.time_index.positions)
    is_present = values.notna().to_numpy()
    starts, stops = map(Selection(is_present).map_bounds, (starts, stops))
    statistics = RangeStatistics(values.array[is_present]).prepare_statistics([statistic])
    return statistics.compute_ranges(starts, stops, [statistic])[statistic]


class Rolling(_TimeOrderedStep):
    """Stateless step that returns a statistic over earlier rows, for the columns other than `by` and `time`.

    The row itself is excluded, and missing values are ignored.

    Parameters
    ----------
    window : int, str or timedelta
        A number of rows, or with `time`, a duration as in `Aggregate`. A duration selects the times in
        [t - window, t).
    statistic : str, default "mean"
        One of "count", "sum", "mean", "min", "max", "median", "std", "nunique" and "last".
    by : str or list of str, optional
        The columns that define the groups.
    time : str, optional
        The column that orders the rows, as in `Lag`.

    Examples
    --------
    >>> sales = pd.DataFrame({"day": ["2024-03-01", "2024-03-02", "2024-03-09"], "sold": [1, 2, 4]})
    >>> Rolling(2, "sum", time="day").transform(sales)["sold_sum_2"].tolist()
    [0.0, 1.0, 3.0]
    >>> Rolling("7D", "sum", time="day").transform(sales)["sold_sum_7D"].tolist()
    [0.0, 1.0, 2.0]
    """

    _compute_statistic: Callable[[OrderedRows, pd.Series, Any, str], Any] = staticmethod(
        _compute_rolling_statistic
    )

    def __init__(
        self,
        window: int | str | timedelta,
        statistic: str = "mean",
        *,
        by: str | list[str] | None = None,
        time: str | None = None,
    ) -> None:
        self.window = window
        self.statistic = statistic
        self.by = by
        self.time = time

    def transform(self, X: Any) -> pd.DataFrame:
        require_choices("statistic", [self.statistic], RANGE_STATISTICS)
        if self.time is None and not isinstance(self.window, Real):
            raise FeatureError(
                f"window={self.window!r} needs `time`.", "Name the time column, or pass a row count."
            )
        frame = as_frame(check_input(self, X))
        rows = self._order_rows(frame)
        results = [
            (
                self._format_name(column.name),
                self._compute_statistic(rows, column, self.window, self.statistic),
            )
            for column in self._get_value_columns(frame)
        ]
        return _create_frame(results, frame.index)

    def _format_name(self, input_name: Any) -> str:
        return f"{input_name}_{self.statistic}_{self.window}"

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return list(map(self._format_name, self._get_value_names(input_names)))


class TimeSincePrevious(_TimeOrderedStep):
    """Stateless step that returns the time since the previous row: in days, or for numbers in their unit.

    Parameters
    ----------
    time : str
        The time column.
    by : str or list of str, optional
        The columns that define the groups.

    Examples
    --------
    >>> visits = pd.DataFrame({"day": ["2024-03-04", "2024-03-01"]})
    >>> TimeSincePrevious("day").transform(visits)["since_previous"].tolist()
    [3.0, nan]
    """

    def __init__(self, time: str, *, by: str | list[str] | None = None) -> None:
        self.time = time
        self.by = by

    def transform(self, X: Any) -> pd.DataFrame:
        frame = as_frame(check_input(self, X))
        rows = self._order_rows(frame)
        previous_positions = rows.find_lagged_rows(1)
        elapsed = rows.times.compute_elapsed(rows.times.take(previous_positions))
        return pd.DataFrame(
            {"since_previous": np.where(previous_positions < 0, np.nan, elapsed)}, frame.index
        )

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return ["since_previous"]


def _create_frame(named_arrays: list[tuple[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Return `named_arrays` as columns, whose names may repeat."""
    # An explicit dtype keeps pandas from converting objects to "str".
    columns = [pd.Series(array, index, array.dtype, copy=False) for _, array in named_arrays]
    return (
        join_columns(columns, pd.Index([name for name, _ in named_arrays]))
        if columns
        else pd.DataFrame(index=index)
    )
