"""Checks point-in-time correctness: removing side rows from a row's time onward must not change its value.

For each of several cutoff times, the contribution is fitted twice on rows up to the cutoff: with the later side
rows and without them. Whatever the steps learn from correct values is then the same in both fits, so the check
applies to any code that reads the tables of the fit context.
"""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ballet.config import CONFIG_FILE
from ballet.data.context import FitContext
from ballet.data.splitting import SEED, create_random_folds
from ballet.data.timeline import Timeline
from ballet.data.times import get_time_kind, parse_times
from ballet.pipeline.comparison import are_values_equal
from ballet.pipeline.cross_fitting import FitResult, fit_contribution
from ballet.steps.introspection import iterate_estimators
from ballet.steps.values import to_dense
from ballet.steps.weights import select_weight_rows
from ballet.workers.result import Report

# Each fit gets this many of the rows nearest to the cutoff, and as many random ones, on each side of it. The
# property must hold for any table, so a sample cannot fail a correct contribution. Chosen to bound the cost.
_MAX_ROW_COUNT = 300
_MAX_SIDE_ROW_COUNT = 1000
# Cutoffs are spread over this range of quantiles of the rows' times. Earlier ones leave too few rows to fit on.
_MIN_CUTOFF_QUANTILE = 0.1
_CUTOFF_COUNT = 4
# The earlier side rows at the first and the last cutoff: few, but not an empty table. Chosen by judgment.
_SHORT_HISTORY_ROW_COUNT = 5
# Bounds the cost of choosing the cutoffs for a wide feature.
_MAX_RANKED_COLUMN_COUNT = 16


class RecordingTables(Mapping[str, pd.DataFrame]):
    """Side tables that record in `read_names` which of them are read."""

    def __init__(self, tables: Mapping[str, pd.DataFrame]) -> None:
        self._tables = tables
        self.read_names: set[str] = set()

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = self._tables[name]
        self.read_names.add(name)
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)


class _SortedTimes:
    """The positions of a column's non-missing times, sorted by time."""

    def __init__(self, column: pd.Series) -> None:
        times = parse_times(column).reset_index(drop=True)
        self.name, self.kind = column.name, get_time_kind(times)
        self.missing_positions = np.flatnonzero(times.isna())
        self.times = times.dropna().sort_values(kind="stable")
        self.positions = self.times.index.to_numpy()

    def count_before(self, cutoff: Any, inclusive: bool) -> int:
        return int(self.times.searchsorted(cutoff, "right" if inclusive else "left"))


@dataclass(frozen=True)
class _Cutoff:
    """A time, the `rows` up to it, and a sample of the side rows before it, at it and after it."""

    rows: np.ndarray
    earlier: np.ndarray
    simultaneous: np.ndarray
    later: np.ndarray


@dataclass(frozen=True)
class PointInTimeCheck:
    """Checks the contribution whose fit on `table`, `target` and `context` is `result`."""

    result: FitResult[Any]
    table: pd.DataFrame
    target: pd.DataFrame
    context: FitContext
    timeline: Timeline

    def check_table(self, name: str, report: Report) -> None:
        """Add a review reason to `report` if future rows of the side table `name` affect the values."""
        side_table, source = self.context.tables[name], self.timeline.sources.get(name)
        step_columns = [getattr(step, "time", None) for step in self._list_steps(name)]
        row_column, side_column = self.timeline.find_time_columns(name, side_table, step_columns)
        setting = f"`data.tables.{name}.time` in {CONFIG_FILE}"
        if source is None or source.time is None:
            assumption = "is static" if side_column is None else f"has its time in {side_column!r}"
            report.notes.append(
                f"It was assumed that the side table {name!r} {assumption}. To declare that, a maintainer sets "
                f"{setting} to a column, or to false."
            )
        if side_column is None:
            return
        if row_column is None:
            report.notes.append(
                f"The rows have no known time, so nothing prevents it from reading later rows of {name!r}. "
                f"If they have one, a maintainer sets `data.time` in {CONFIG_FILE}."
            )
            return
        try:
            rows = _SortedTimes(self.timeline.row_columns[row_column])
            side_rows = _SortedTimes(side_table[side_column])
            is_comparable = rows.kind is not None and rows.kind == side_rows.kind
        except ValueError:
            is_comparable = False
        if not is_comparable:
            report.review_reasons.append(
                f"It may read future rows of the side table {name!r}: its time {side_column!r} cannot be compared "
                f"with the rows' time {row_column!r}. A maintainer sets `data.time` and {setting} to columns that "
                "both hold numbers, or dates with a time zone, or dates without one."
            )
        elif cause := self._find_cause(
            name, rows, side_rows, bool(source and source.inclusive), step_columns
        ):
            report.review_reasons.append(cause)

    def _list_steps(self, name: str) -> list[Any]:
        """Return the `Lookup` and `Aggregate` steps that read the side table `name`."""
        steps = iterate_estimators(self.result.fitted.chain_)
        return [step for step in steps if hasattr(step, "join_") and step.table == name]

    def _find_cause(
        self, name: str, rows: _SortedTimes, side_rows: _SortedTimes, inclusive: bool, step_columns: list[Any]
    ) -> str | None:
        """Return a review reason, or None if no value changes at any cutoff."""
        is_compared = False
        # Code that fails on a sample, such as an exact lookup of every key, gets the entire tables.
        for is_sampled in (True, False):
            for cutoff in self._iterate_cutoffs(rows, side_rows, is_sampled):
                known = [cutoff.earlier, cutoff.simultaneous]
                if (expected := self._compute_values(name, cutoff.rows, [*known, cutoff.later])) is None:
                    continue
                actual = self._compute_values(name, cutoff.rows, known if inclusive else known[:1])
                if actual is None and not len(cutoff.earlier):
                    continue  # Correct code may fail on an empty table.
                is_compared = True
                if actual is None or not are_values_equal(expected, actual):
                    actual = self._compute_values(name, cutoff.rows, known)
                    is_simultaneous = actual is not None and are_values_equal(expected, actual)
                    return _format_cause(name, rows.name, side_rows.name, is_simultaneous, step_columns)
            if is_compared:
                return None
        return (
            f"It may read future rows of the side table {name!r}: it could not be fitted without them, so that "
            "was not checked. Use Lookup or Aggregate, or read get_fit_context().tables in every call of `fit`: "
            "do not open the table's file, or keep it in a global variable."
        )

    def _iterate_cutoffs(
        self, rows: _SortedTimes, side_rows: _SortedTimes, is_sampled: bool
    ) -> Iterator[_Cutoff]:
        rng = np.random.default_rng(SEED)

        def sample_positions(nearest_first: np.ndarray, count: int) -> np.ndarray:
            if not is_sampled or len(nearest_first) <= 2 * count:
                return nearest_first
            chosen = rng.choice(nearest_first[count:], count, replace=False)
            return np.concatenate([nearest_first[:count], chosen])

        cutoff_indices = self._select_cutoff_indices(rows)
        for index in cutoff_indices:
            time = rows.times.iloc[index]
            row_stop = rows.count_before(time, inclusive=True)
            start, stop = (side_rows.count_before(time, inclusive) for inclusive in (False, True))
            earlier, simultaneous, later = np.split(side_rows.positions, [start, stop])
            # One more row may not change the median of many, so two cutoffs get few earlier side rows.
            if is_sampled and index in (cutoff_indices[0], cutoff_indices[-1]):
                earlier = earlier[-_SHORT_HISTORY_ROW_COUNT:]
            yield _Cutoff(
                np.union1d(
                    sample_positions(rows.positions[:row_stop][::-1], _MAX_ROW_COUNT), rows.positions[index]
                ),
                np.concatenate(
                    [
                        sample_positions(part, _MAX_SIDE_ROW_COUNT)
                        for part in (earlier[::-1], side_rows.missing_positions)
                    ]
                ),
                # Few of many simultaneous side rows belong to the sampled rows, so all of them are kept.
                simultaneous,
                sample_positions(later, _MAX_SIDE_ROW_COUNT),
            )

    def _select_cutoff_indices(self, rows: _SortedTimes) -> list[int]:
        """Return the indices in `rows` of the rows whose times are the cutoffs.

        A leak of only a row's own label shows only at that row, and for a statistic such as a maximum only if
        the label is extreme and the value follows it. So the cutoffs alternate between the rows in which
        the target and the contribution's most related column are both highest, and both lowest.
        """
        first_index = int(_MIN_CUTOFF_QUANTILE * len(rows.positions))
        indices = np.arange(first_index, len(rows.positions))
        if len(indices) > _CUTOFF_COUNT * _MAX_ROW_COUNT:
            indices = np.sort(
                np.random.default_rng(SEED).choice(indices, _CUTOFF_COUNT * _MAX_ROW_COUNT, replace=False)
            )
        positions = rows.positions[indices]
        scores = _compute_extremeness(self.target.iloc[positions, 0], self.result.serving_values, positions)
        parts = [part for part in np.array_split(np.arange(len(indices)), _CUTOFF_COUNT) if len(part)]
        return [
            int(indices[part[np.argmax((-1) ** number * scores[part])]]) for number, part in enumerate(parts)
        ]

    def _compute_values(self, name: str, rows: np.ndarray, side_parts: list[np.ndarray]) -> Any:
        """Fit on `rows`, with the rows in `side_parts` of the side table `name`, and return their values.

        Return None if the fit fails, or if it does not read the table, as when the code opens its file.
        """
        side_table = self.context.tables[name].take(np.sort(np.concatenate(side_parts)))
        tables = RecordingTables({**self.context.tables, name: side_table})
        try:
            # Warnings about the reduced tables would mislead the contributor.
            with warnings.catch_warnings(action="ignore"), select_weight_rows(rows):
                result = fit_contribution(
                    self.result.fitted,
                    self.table.take(rows),
                    self.target.take(rows),
                    lambda: create_random_folds(len(rows)),
                    replace(self.context, tables=tables),
                    needs_training_values=False,
                )
        except Exception:
            return None
        return result.serving_values if name in tables.read_names else None


def _compute_extremeness(target: pd.Series, values: Any, positions: np.ndarray) -> np.ndarray:
    """Return the sum of the standardized ranks of `target` and of the column of `values` most related to it."""
    target_ranks = _standardize_ranks(pd.factorize(target, sort=target.dtype != object)[0][:, None])[:, 0]
    if isinstance(values, pd.DataFrame):  # A stage's output.
        return target_ranks
    value_ranks = _standardize_ranks(to_dense(values[positions][:, :_MAX_RANKED_COLUMN_COUNT]))
    correlations = target_ranks @ value_ranks
    index = np.abs(correlations).argmax()
    return target_ranks + np.sign(correlations[index]) * value_ranks[:, index]


def _standardize_ranks(matrix: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(matrix).rank().to_numpy()
    return (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1)


def _format_cause(
    name: str, row_column: Hashable, side_column: Hashable, is_simultaneous: bool, step_columns: list[Any]
) -> str:
    """Return the review reason for a leak. It names columns and settings, and no value."""
    setting = f"a maintainer sets `data.tables.{name}"
    if None in step_columns:
        return (
            f"It reads the side table {name!r} without its time, so a row's value includes side rows from the row's "
            f"own time and later. Pass time={side_column!r}, and add {row_column!r} as the last input. If the entire "
            f"table is known in advance, {setting}.time: false` in {CONFIG_FILE}."
        )
    if is_simultaneous:
        return (
            f"It reads rows of the side table {name!r} whose {side_column!r} equals the row's {row_column!r}, and "
            "they may hold the row's own label. Use only strictly earlier rows: remove inclusive=True, and do not "
            f"shift the row's time. If such rows are known before the target, {setting}.inclusive: true` in "
            f"{CONFIG_FILE}."
        )
    return (
        f"It reads future rows of the side table {name!r}: a row's value changes when the side rows whose "
        f"{side_column!r} is after the row's {row_column!r} are removed. Use only earlier rows, as Lookup and "
        f"Aggregate do with time={side_column!r}, and do not shift the row's time forward. If these are not the "
        f"time columns, {setting}.time` or `data.time` in {CONFIG_FILE}."
    )
