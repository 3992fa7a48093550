"""The fitted state of `Lookup`, `Aggregate` and `PastOutcomes`: which rows of a table match, and their values."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ballet.data.history import is_stale_history_allowed
from ballet.data.times import TimeKind, parse_times
from ballet.eng.dtypes import normalize_column
from ballet.eng.keys import parse_key
from ballet.eng.table_index import RowFilter, SideTable, create_index, get_shared_table
from ballet.eng.windows.durations import Window
from ballet.eng.windows.staleness import Horizon
from ballet.eng.windows.statistics import (
    NUMERIC_STATISTICS,
    ZERO_WHEN_EMPTY,
    RangeStatistics,
    Selection,
    require_numbers,
)
from ballet.eng.windows.time_index import require_same_kind
from ballet.eng.windows.times import Times, require_window_unit
from ballet.steps.errors import FeatureError
from ballet.steps.values import get_columns


class Span(NamedTuple):
    """Limits on the age and the number of the matching rows, and the suffix of the output names."""

    window: Window | None = None
    max_rows: int | None = None
    suffix: str = ""


@dataclass(frozen=True)
class JoinCondition:
    """Which rows of the table `table_name` match an input row, for each of `spans`.

    `key_kinds` and `time_kind` describe the input columns in training. `delay` is subtracted from its time.
    An input row that is more than `max_table_age` after the table's last time is an error.
    """

    table_name: str
    key_names: list[Hashable]
    key_kinds: list[str | None]
    time_name: str | None
    time_kind: TimeKind | None
    spans: list[Span]
    inclusive: bool = False
    row_filter: RowFilter | None = None
    delay: Window | None = None
    max_table_age: Window | None = None


class Join:
    """Finds the table rows that satisfy `condition`. A subclass computes its output from them."""

    horizon: Horizon
    selection: Selection
    """The rows of the time index that can match."""

    def __init__(self, condition: JoinCondition) -> None:
        self.condition = condition

    def use_table(self, frame: pd.DataFrame) -> None:
        """Index the side table `frame`, replacing the table that was indexed before."""
        self.index_table(get_shared_table(self.condition.table_name, frame))

    def index_table(self, table: SideTable) -> None:
        """Index `table`, reusing what is in its cache."""
        condition = self.condition
        self.index, codes = table.get_or_create(
            ("index", *condition.key_names, *condition.key_kinds, condition.time_name),
            partial(create_index, table, condition.key_names, condition.key_kinds, condition.time_name),
        )
        if condition.time_name is not None:
            kind, name = self.index.last_time.kind, table.describe_column(condition.time_name)
            require_same_kind(kind, name, condition.time_kind, "the input's time")
            for span in condition.spans:
                require_window_unit(span.window, kind or condition.time_kind)
            require_window_unit(condition.max_table_age, kind or condition.time_kind, "max_table_age")
        self._store_values(table, codes)

    def set_horizon(self, training_times: Times) -> None:
        """Record up to which time the indexed table was used in training."""
        self.horizon = Horizon(self.subtract_delay(training_times.select_last()), self.index.last_time)

    def subtract_delay(self, times: Times) -> Times:
        """Return the ends of the windows of input rows with these `times`."""
        delay = self.condition.delay
        return (
            times
            if delay is None or not times.kind
            else times.subtract_window(delay, self.index.last_time.zone)
        )

    def compute_output(self, X: Any) -> pd.DataFrame:
        """Return one output row for each row of `X`, which holds the keys and then the time."""
        columns = get_columns(X)
        return pd.DataFrame(self.compute_columns(columns), columns[0].index)

    def compute_columns(self, columns: list[pd.Series]) -> dict[str, Any]:
        """Return the output arrays by name, for the input `columns`."""
        raise NotImplementedError

    def _store_values(self, table: SideTable, codes: np.ndarray) -> None:
        raise NotImplementedError

    def _encode_keys(self, columns: list[pd.Series]) -> np.ndarray:
        """Return the key code of each row of the input `columns`."""
        condition = self.condition
        expected_count = len(condition.key_names) + (condition.time_name is not None)
        if len(columns) != expected_count:
            raise FeatureError(
                f"The input has {len(columns)} columns, but had {expected_count} in training.",
                "Pass the same columns.",
            )
        keys = []
        for column, name, expected_kind in zip(
            columns, condition.key_names, self.index.key_kinds, strict=False
        ):
            key, kind = parse_key(column, expected_kind)
            require_same_kind(expected_kind, self._describe_column(name), kind, "the input's key")
            keys.append(key)
        return self.index.key_encoder.encode_rows(keys) if keys else np.zeros(len(columns[0]), dtype=np.int64)

    def _find_ranges(self, columns: list[pd.Series]) -> tuple[list[tuple[np.ndarray, np.ndarray]], Times]:
        """Return each span's starts and stops in `selection` for the input `columns`, and their times."""
        condition = self.condition
        codes, times = self._encode_keys(columns), Times.from_column(parse_times(columns[-1]))
        name = self._describe_column(condition.time_name)
        require_same_kind(self.index.last_time.kind, name, times.kind, "the input's time")
        ends, ranges = self.subtract_delay(times), []
        self._require_history(times, ends, condition.max_table_age, "`max_table_age` period")
        for window, max_rows, _ in condition.spans:
            self._require_history(times, ends, window, "window")
            bounds = self.index.time_index.find_ranges(codes, ends, window, condition.inclusive)
            starts, stops = map(self.selection.map_bounds, bounds)
            ranges.append((starts if max_rows is None else np.maximum(starts, stops - max_rows), stops))
        return ranges, times

    def _require_history(self, times: Times, ends: Times, window: Window | None, title: str) -> None:
        if window is None or is_stale_history_allowed():
            return
        name, last_time = self.condition.table_name, self.index.last_time
        if len(rows := self.horizon.find_stale_rows(ends, last_time, window, self.condition.inclusive)):
            raise FeatureError(
                f"The table {name!r} is stale: its last time is {last_time.format_time(0)}, and the entire {title} "
                f"of {len(rows):,} of {len(times.ticks):,} rows is after it (the first has the time "
                f"{times.format_time(rows[0])}).",
                f"Pass a newer table with --table {name}=FILE, or pipeline.with_tables({{{name!r}: table}}).",
            )

    def _describe_column(self, name: Hashable) -> str:
        return f"Column {name!r} of {self.condition.table_name!r}"


class LookupJoin(Join):
    """Returns the columns `column_names` of the last matching row."""

    def __init__(self, condition: JoinCondition, column_names: list[str]) -> None:
        super().__init__(condition)
        self.column_names = column_names

    def compute_columns(self, columns: list[pd.Series]) -> dict[str, Any]:
        if self.condition.time_name is None:
            positions = self._encode_keys(columns)
        else:
            [(starts, stops)], _ = self._find_ranges(columns)
            positions = np.where(stops > starts, stops - 1, -1)
        return {name: values.take(positions, allow_fill=True) for name, values in self.values.items()}

    def _store_values(self, table: SideTable, codes: np.ndarray) -> None:
        is_selected = table.filter_rows(self.condition.row_filter)
        if self.condition.time_name is None:
            positions = self._find_unique_rows(table.frame, np.where(is_selected, codes, -1))
        else:
            self.selection, positions = _select_rows(self.index.time_index.positions, is_selected)
        self.values = {
            name: normalize_column(table.get_column(name)).array.take(positions, allow_fill=True)
            for name in self.column_names
        }

    def _find_unique_rows(self, frame: pd.DataFrame, codes: np.ndarray) -> np.ndarray:
        """Return the position in `frame` of each key code's only row, or -1 if it has none."""
        rows = np.flatnonzero(codes >= 0)
        positions = np.full(self.index.key_encoder.code_count, -1)
        positions[codes[rows]] = rows
        if len(duplicates := rows[positions[codes[rows]] != rows]):
            key = ", ".join(str(frame[name].iloc[duplicates[0]]) for name in self.condition.key_names)
            raise FeatureError(
                f"{self.condition.table_name!r} has several rows for the key {key}.",
                "Use Aggregate, or pass `time` to select the latest row.",
            )
        return positions


class AggregateJoin(Join):
    """Returns statistics of the column `column_name` over the matching rows where it is not missing.

    `output_names` maps each statistic to the name of its output column, to which each span adds its suffix.
    """

    def __init__(
        self, condition: JoinCondition, column_name: str | None, output_names: dict[str, str]
    ) -> None:
        super().__init__(condition)
        self.column_name = column_name
        self.output_names = output_names

    def compute_columns(self, columns: list[pd.Series]) -> dict[str, Any]:
        if self.condition.time_name is None:
            codes = self._encode_keys(columns)
            return {
                self.output_names[name]: values.take(codes) for name, values in self.results_by_code.items()
            }
        ranges, times = self._find_ranges(columns)
        output: dict[str, Any] = {}
        for span, (starts, stops) in zip(self.condition.spans, ranges, strict=True):
            results = self.range_statistics.compute_ranges(starts, stops, self._list_range_statistics())
            if "time_since_last" in self.output_names:
                results["time_since_last"] = elapsed = np.full(len(starts), np.nan)
                rows = np.flatnonzero(stops > starts)
                last_times = self.index.time_index.get_times(self.selection.find_rows(stops[rows] - 1))
                elapsed[rows] = times.take(rows).compute_elapsed(last_times)
            output |= {
                name + span.suffix: results[statistic] for statistic, name in self.output_names.items()
            }
        return output

    def _list_range_statistics(self) -> list[str]:
        return [name for name in self.output_names if name != "time_since_last"]

    def _store_values(self, table: SideTable, codes: np.ndarray) -> None:
        values = table.get_or_create(("values", self.column_name), partial(self._read_values, table))
        values = require_numbers(values, table.describe_column(self.column_name), self.output_names)
        row_filter = self.condition.row_filter

        def flag_rows() -> np.ndarray:
            return table.filter_rows(row_filter) & values.notna().to_numpy()

        def sort_values() -> tuple[Selection, RangeStatistics]:
            selection, positions = _select_rows(self.index.time_index.positions, flag_rows())
            return selection, RangeStatistics(values.array.take(positions))

        if self.condition.time_name is None:
            is_selected = flag_rows() & (codes >= 0)
            self._aggregate_by_code(values[is_selected], codes[is_selected])
            return
        self.selection, self.range_statistics = (
            table.get_or_create(("statistics", self.index, self.column_name, values.dtype), sort_values)
            if row_filter is None
            else sort_values()
        )
        self.range_statistics.prepare_statistics(self._list_range_statistics())

    def _aggregate_by_code(self, values: pd.Series, codes: np.ndarray) -> None:
        """Without a time, all input rows with one key have the same result, so only that is stored."""
        all_codes = np.append(np.arange(self.index.key_encoder.code_count), -1)
        self.results_by_code = {}
        for name in self.output_names:
            groups = (values.astype(np.float64) if name in NUMERIC_STATISTICS else values).groupby(codes)
            result = groups.agg(name)
            if name in ZERO_WHEN_EMPTY:
                self.results_by_code[name] = result.astype(np.float64).reindex(all_codes, fill_value=0).array
            else:
                self.results_by_code[name] = result.reindex(all_codes).array

    def _read_values(self, table: SideTable) -> pd.Series:
        if self.column_name is None:
            return pd.Series(np.ones(len(table.frame), dtype=bool))
        return normalize_column(table.get_column(self.column_name)).reset_index(drop=True)


def _select_rows(positions: np.ndarray, is_selected: np.ndarray) -> tuple[Selection, np.ndarray]:
    """Return those of the sorted `positions` whose rows are flagged in `is_selected`."""
    if is_selected.all():
        return Selection(is_selected), positions
    is_selected = is_selected.take(positions)
    return Selection(is_selected), positions.compress(is_selected)
