"""Steps that look up or aggregate the rows of a side table by key, optionally up to each row's time.

The input is the key column or columns, followed by the row's time if the `time` parameter is set.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import pandas as pd

from ballet.data.context import get_fit_context
from ballet.data.times import parse_times
from ballet.eng.base import BaseTransformer
from ballet.eng.feature_names import (
    check_input,
    is_fitting_contribution,
    record_input,
    require_fitted,
    to_array_like,
)
from ballet.eng.joins import AggregateJoin, Join, JoinCondition, LookupJoin, Span
from ballet.eng.keys import parse_key
from ballet.eng.parameters import require_choices, to_list
from ballet.eng.table_index import RowFilter
from ballet.eng.windows.durations import parse_window
from ballet.eng.windows.statistics import RANGE_STATISTICS
from ballet.eng.windows.times import Times
from ballet.errors import suggest_closest_match
from ballet.steps.errors import FeatureError
from ballet.steps.values import get_columns

STATISTICS = (*RANGE_STATISTICS, "time_since_last")
STATISTICS_WITHOUT_COLUMN = ("count", "time_since_last")

type Windows = str | timedelta | float | Sequence[str | timedelta | float | None] | None


def create_spans(window: Windows, max_rows: int | Sequence[int | None] | None) -> list[Span]:
    """Return each combination of `window` and `max_rows`. Only the elements of a list appear in the suffix."""
    spans = {}
    for length in to_list(window) or [None]:
        for row_count in to_list(max_rows) or [None]:
            if row_count is not None and not (
                isinstance(row_count, Integral) and 1 <= int(row_count) < 2**62
            ):
                raise FeatureError(f"max_rows={row_count!r} is not a positive integer.", "Pass a row count.")
            suffix = "" if length is None or length is window else f"_{length}"
            suffix += "" if row_count is None or row_count is max_rows else f"_last_{row_count}"
            spans[suffix] = Span(
                None if length is None else parse_window(length),
                None if row_count is None else int(row_count),
                suffix,
            )
    return list(spans.values())


class _SideTableStep(BaseTransformer):
    table: str | pd.DataFrame
    key: str | Sequence[str] | None
    time: str | None
    window: Windows
    inclusive: bool
    where: RowFilter | None
    max_table_age: str | timedelta | float | None

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        table = self._get_table()
        columns = get_columns(to_array_like(X))
        times = None if self.time is None or not columns else Times.from_column(parse_times(columns[-1]))
        join = self._create_join(self._create_condition(columns, times))
        join.use_table(table)
        if times is not None:
            join.set_horizon(times)
        self.join_ = join
        return record_input(self, X)

    def use_table(self, table: pd.DataFrame) -> None:
        """Replace the side table of the fitted step by `table`."""
        self.join_.use_table(table)

    def _compute_output(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "join_")
        return self.join_.compute_output(check_input(self, X))

    def _create_join(self, condition: JoinCondition) -> Join:
        raise NotImplementedError

    def _create_spans(self) -> list[Span]:
        return [Span(None if self.window is None else parse_window(self.window))]

    def _get_table_name(self) -> str:
        return "table" if isinstance(self.table, pd.DataFrame) else self.table

    def _get_table(self) -> pd.DataFrame:
        if isinstance(self.table, pd.DataFrame):
            if is_fitting_contribution():
                raise FeatureError(
                    "In a feature or stage, `table` must be the name of a side table, not a DataFrame.",
                    "Declare the table in ballet.yml, or pass it in FeaturePipeline(tables=...).",
                )
            return self.table
        tables = get_fit_context().tables
        if self.table not in tables:
            raise FeatureError(
                f"The project has no side table {self.table!r}.",
                suggest_closest_match(self.table, tables).strip()
                or "A maintainer declares side tables in ballet.yml.",
            )
        return tables[self.table]

    def _create_condition(self, columns: list[pd.Series], times: Times | None) -> JoinCondition:
        """Validate the parameters against the input `columns`, the last of which has these `times`."""
        keys = columns if self.time is None else columns[:-1]
        key_names = to_list(self.key) or [column.name for column in keys]
        if not columns or (not keys and self.key is None) or len(keys) != len(key_names):
            raise FeatureError(
                f"{type(self).__name__} got {len(columns)} input columns.",
                "List the key columns as input, followed by the row's time if `time` is set.",
            )
        for name, value in (("window", self.window), ("max_table_age", max_age := self.max_table_age)):
            if value is not None and self.time is None:
                raise FeatureError(f"`{name}` needs `time`.", "Set `time` to the side table's time column.")
        if not (self.where is None or callable(self.where) or isinstance(self.where, Mapping)):
            raise FeatureError(
                f"where={self.where!r:.80} is neither a mapping nor a function.",
                "Write where={'status': 'paid'}, or where=lambda rows: rows['amount'] > 0.",
            )
        return JoinCondition(
            table_name=self._get_table_name(),
            key_names=key_names,
            key_kinds=[parse_key(column)[1] for column in keys],
            time_name=self.time,
            time_kind=None if times is None else times.kind,
            spans=self._create_spans(),
            inclusive=self.inclusive,
            row_filter=self.where,
            max_table_age=None if max_age is None else parse_window(max_age, "max_table_age"),
        )


class Lookup(_SideTableStep):
    """Step that returns columns of the side table row that matches each input row, or missing values.

    Parameters
    ----------
    table : str or DataFrame
        The name of the side table. Outside a feature or stage, it may be the table itself.
    columns : str or sequence of str
        The columns to return. One name returns a Series.
    key : str or sequence of str, optional
        The side table's key columns. The default is the names of the input's.
    time : str, optional
        The side table's time column. With it, a key may have several rows, and the latest row before the
        input row's time is selected. Among rows with equal times, the last in the table is selected.
    window, inclusive, where, max_table_age : optional
        As in `Aggregate`, with a single `window`.

    Examples
    --------
    >>> plans = pd.DataFrame({"user": [1, 1], "since": ["2024-01-01", "2024-06-01"], "fee": [10, 15]})
    >>> users = pd.DataFrame({"user": [1, 2], "day": ["2024-03-01", "2024-03-01"]})
    >>> Lookup(plans, "fee", time="since").fit_transform(users).tolist()
    [10.0, nan]
    """

    may_use_target = False

    def __init__(
        self,
        table: str | pd.DataFrame,
        columns: str | Sequence[str],
        *,
        key: str | Sequence[str] | None = None,
        time: str | None = None,
        window: str | timedelta | float | None = None,
        inclusive: bool = False,
        where: RowFilter | None = None,
        max_table_age: str | timedelta | float | None = None,
    ) -> None:
        self.table = table
        self.columns = columns
        self.key = key
        self.time = time
        self.window = window
        self.inclusive = inclusive
        self.where = where
        self.max_table_age = max_table_age

    def transform(self, X: Any) -> pd.Series | pd.DataFrame:
        output = self._compute_output(X)
        return output[self.columns] if isinstance(self.columns, str) else output

    def _create_join(self, condition: JoinCondition) -> Join:
        return LookupJoin(condition, to_list(self.columns))

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return list(map(str, dict.fromkeys(to_list(self.columns))))


class Aggregate(_SideTableStep):
    """Step that returns statistics over the side table rows that match each input row.

    If no row matches, "count", "sum" and "nunique" are 0 and the other statistics are missing.

    Parameters
    ----------
    table : str or DataFrame
        The name of the side table. Outside a feature or stage, it may be the table itself.
    column : str, optional
        The column to aggregate. Rows in which it is missing are ignored.
    statistics : str or sequence of str, optional
        From "count", "sum", "mean", "min", "max", "median", "std", "nunique", "last" and "time_since_last",
        which is in days, or for numeric times in their unit. The default is "mean", or without `column`,
        "count".
    key : str or sequence of str, optional
        The side table's key columns. The default is the names of the input's. With `time`, it may be empty.
    time : str, optional
        The side table's time column. With it, only rows before the input row's time t match.
    window : str, timedelta, float or list, optional
        Restricts the times to [t - window, t). It is a duration such as "30D" or "1 month", or for numeric
        times a number. A list gives the statistics for each element, where None is no limit.
    max_rows : int or list, optional
        Restricts the matching rows to this many latest ones. A list works as for `window`.
    inclusive : bool, default False
        Whether the interval is (t - window, t] instead.
    where : mapping or callable, optional
        A row filter. A mapping gives the allowed value, or list of values, for some columns. A callable
        takes the side table and returns a boolean for each row.
    max_table_age : str, timedelta or float, optional
        `transform` raises an error for a row that is more than this after the side table's last time. Unlike
        `window`, it changes no value.

    Examples
    --------
    >>> orders = pd.DataFrame({"user": 1, "placed": ["2024-01-20", "2024-02-10", "2024-02-28"], "total": [9, 5, 7]})
    >>> users = pd.DataFrame({"user": [1], "day": ["2024-03-01"]})
    >>> step = Aggregate(orders, "total", ["sum", "time_since_last"], time="placed", window="1 month")
    >>> step.fit_transform(users).to_dict("list")
    {'total_sum': [12.0], 'total_time_since_last': [2.0]}
    """

    may_use_target = False

    def __init__(
        self,
        table: str | pd.DataFrame,
        column: str | None = None,
        statistics: str | Sequence[str] | None = None,
        *,
        key: str | Sequence[str] | None = None,
        time: str | None = None,
        window: Windows = None,
        max_rows: int | Sequence[int | None] | None = None,
        inclusive: bool = False,
        where: RowFilter | None = None,
        max_table_age: str | timedelta | float | None = None,
    ) -> None:
        self.table = table
        self.column = column
        self.max_rows = max_rows
        self.statistics = statistics
        self.key = key
        self.time = time
        self.window = window
        self.inclusive = inclusive
        self.where = where
        self.max_table_age = max_table_age

    def transform(self, X: Any) -> pd.DataFrame:
        return self._compute_output(X)

    def _get_statistics(self) -> list[str]:
        if self.column is None:
            return require_choices(
                "Without `column`, statistics", self.statistics, STATISTICS_WITHOUT_COLUMN
            ) or ["count"]
        return require_choices("statistics", self.statistics, STATISTICS) or ["mean"]

    def _create_join(self, condition: JoinCondition) -> Join:
        statistics = self._get_statistics()
        if "time_since_last" in statistics and self.time is None:
            raise FeatureError("time_since_last needs `time`.", "Set `time` to the side table's time column.")
        if self.max_rows is not None and self.time is None:
            raise FeatureError("`max_rows` needs `time`.", "Set `time` to the side table's time column.")
        return AggregateJoin(condition, self.column, self._get_statistic_names())

    def _create_spans(self) -> list[Span]:
        return create_spans(self.window, self.max_rows)

    def _get_statistic_names(self) -> dict[str, str]:
        return {name: f"{self.column or self._get_table_name()}_{name}" for name in self._get_statistics()}

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        names = self._get_statistic_names().values()
        return [name + span.suffix for span in self._create_spans() for name in names]
