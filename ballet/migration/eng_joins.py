"""Version 1's `Lookup` and `Aggregate`, for the steps that were fitted with them.

Version 1 stored running statistics instead of the values, computed a window as the difference of two, and
included both ends of an inclusive window. These classes keep that, also after `with_tables`.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ballet.migration.eng_times import parse_times
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame, get_columns, is_numeric_column


def _create_key_index(keys: list[pd.Series]) -> pd.Index:
    return pd.Index(keys[0]) if len(keys) == 1 else pd.MultiIndex.from_arrays(keys)


class SortedRows:
    """The side table rows that have `keys` and `times`, sorted by key and then time."""

    def __init__(self, keys: list[pd.Series], times: pd.Series | None) -> None:
        columns = keys if times is None else [*keys, times]
        included = np.flatnonzero(np.all([column.notna() for column in columns], axis=0))
        codes, self.keys = _create_key_index(keys).take(included).factorize()
        self.times, ranks = np.empty(0), np.zeros(len(included), dtype=np.int64)
        if times is not None:
            self.times, ranks = np.unique(times.iloc[included].to_numpy(), return_inverse=True)
        self.stride = len(self.times) + 1
        sort_keys = codes.astype(np.int64) * self.stride + ranks
        order = np.argsort(sort_keys, kind="stable")
        self.sort_keys, self.codes, self.positions = sort_keys[order], codes[order], included[order]

    def find_bounds(self, codes: np.ndarray, ranks: Any) -> np.ndarray:
        """Return the first sorted position of each key in `codes` with a time rank of at least `ranks`."""
        return np.where(codes < 0, 0, np.searchsorted(self.sort_keys, codes * self.stride + ranks))

    def count_times_before(self, times: pd.Series, inclusive: bool) -> np.ndarray:
        """Count the table's distinct times before each of `times`. The count is 0 for a missing time."""
        counts, is_present = np.zeros(len(times), dtype=np.int64), times.notna().to_numpy()
        if is_present.any() and len(self.times):
            side = "right" if inclusive else "left"
            counts[is_present] = np.searchsorted(self.times, times[is_present].to_numpy(), side)
        return counts


@dataclass
class _Join:
    table_name: str
    key_names: list[Hashable]
    time_name: str | None
    inclusive: bool
    are_keys_numeric: list[bool]
    is_time_numeric: bool
    rows: SortedRows

    def _index_rows(self, table: pd.DataFrame) -> None:
        keys = [self._get_column(table, name) for name in self.key_names]
        times = None if self.time_name is None else parse_times(self._get_column(table, self.time_name))
        for column, is_numeric in zip(
            [*keys, times], [*self.are_keys_numeric, self.is_time_numeric], strict=True
        ):
            if column is not None and column.notna().any() and is_numeric_column(column) != is_numeric:
                raise FeatureError(
                    f"Column {column.name!r} of {self.table_name!r} is {column.dtype}, and cannot match the input.",
                    "Give both columns the same type.",
                )
        self.rows = SortedRows(keys, times)

    def _get_column(self, table: pd.DataFrame, name: Hashable) -> pd.Series:
        if name not in table.columns:
            raise FeatureError(f"The side table {self.table_name!r} has no column {name!r}.")
        column = table[name]
        is_decodable = isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans
        return column.astype(column.cat.categories.dtype) if is_decodable else column

    def _get_sorted_column(self, table: pd.DataFrame, name: Hashable) -> pd.Series:
        return self._get_column(table, name).take(self.rows.positions).reset_index(drop=True)

    def _find_ranges(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, pd.Series | None]:
        """Return the key code, the start and stop among the sorted rows, and the time of each row of `X`."""
        keys = [
            column.astype(object) if column.dtype.name == "category" else column for column in get_columns(X)
        ]
        times = None if self.time_name is None else parse_times(keys.pop())
        codes = self.rows.keys.get_indexer(_create_key_index(keys)).astype(np.int64)
        ranks = 1 if times is None else self.rows.count_times_before(times, self.inclusive)
        return codes, self.rows.find_bounds(codes, 0), self.rows.find_bounds(codes, ranks), times


@dataclass
class LookupJoin(_Join):
    """Has the interface of `ballet.eng.joins.LookupJoin`."""

    values: pd.DataFrame

    def use_table(self, table: pd.DataFrame) -> None:
        self._index_rows(table)
        duplicates = np.flatnonzero(np.diff(self.rows.codes) == 0)
        if self.time_name is None and len(duplicates):
            key = self.rows.keys[self.rows.codes[duplicates[0]]]
            raise FeatureError(f"{self.table_name!r} has several rows for the key {key}.")
        self.values = pd.DataFrame({name: self._get_sorted_column(table, name) for name in self.values})

    def compute_output(self, X: Any) -> pd.DataFrame:
        _, starts, stops, _ = self._find_ranges(X)
        output = self.values.reindex(np.where(stops > starts, stops - 1, -1))
        float_dtypes = {name: float for name, dtype in self.values.dtypes.items() if dtype.kind in "biu"}
        return output.astype(float_dtypes).set_axis(as_frame(X).index)


@dataclass
class AggregateJoin(_Join):
    """Has the interface of `ballet.eng.joins.AggregateJoin`.

    `running_statistics` holds each statistic of a key's rows up to each sorted row, and then of no rows.
    """

    column_name: str | None
    statistics: list[str]
    window: Any
    running_statistics: dict[str, np.ndarray]

    def use_table(self, table: pd.DataFrame) -> None:
        self._index_rows(table)
        if self.column_name is None:
            values = pd.Series(np.ones(len(self.rows.codes)))
        else:
            values = self._get_sorted_column(table, self.column_name)
        self.running_statistics = {
            name: self._accumulate_values(values, name) for name in self.running_statistics
        }

    def compute_output(self, X: Any) -> pd.DataFrame:
        codes, starts, stops, times = self._find_ranges(X)
        results = self._read_running_statistics(starts, stops)
        if self.window is not None and times is not None and times.notna().any():
            window_starts = times - (self.window if self.is_time_numeric else pd.Timedelta(self.window))
            bounds = self.rows.find_bounds(
                codes, self.rows.count_times_before(window_starts, inclusive=False)
            )
            before_window = self._read_running_statistics(starts, bounds)
            results = {name: results[name] - before_window[name] for name in results}
        if self.window is not None and "sum" in results:
            results["mean"] = results["sum"] / np.where(results["count"] > 0, results["count"], np.nan)
        prefix = self.column_name or self.table_name
        return pd.DataFrame(
            {f"{prefix}_{name}": results[name] for name in self.statistics}, as_frame(X).index
        )

    def _read_running_statistics(self, starts: np.ndarray, stops: np.ndarray) -> dict[str, np.ndarray]:
        last_positions = np.where(stops > starts, stops - 1, -1)
        return {name: values[last_positions] for name, values in self.running_statistics.items()}

    def _accumulate_values(self, values: pd.Series, statistic: str) -> np.ndarray:
        codes = self.rows.codes
        if statistic not in ("count", "nunique"):
            if not is_numeric_column(values):
                raise FeatureError(
                    f"Column {self.column_name!r} of {self.table_name!r} holds no numbers, so it has no {statistic}."
                )
            values = values.astype(float)
        if self.time_name is None or not len(values):
            running = values.groupby(codes).transform(statistic)
        elif statistic in ("count", "nunique"):
            is_repeat = statistic == "nunique" and pd.DataFrame({"key": codes, "value": values}).duplicated()
            running = (values.notna() & np.logical_not(is_repeat)).groupby(codes).cumsum()
        elif statistic in ("sum", "mean"):
            running = values.fillna(0).groupby(codes).cumsum()
            running = running / values.notna().groupby(codes).cumsum() if statistic == "mean" else running
        elif statistic in ("min", "max"):
            running = values.groupby(codes).transform(f"cum{statistic}").groupby(codes).ffill()
        else:
            running = getattr(values.groupby(codes).expanding(), statistic)()
        empty_value = 0.0 if statistic in ("count", "sum", "nunique") else np.nan
        return np.append(running.to_numpy(dtype=float), empty_value)
