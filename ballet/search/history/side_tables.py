"""Lookups and aggregates of one side table's columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.times import parse_times
from ballet.eng import Aggregate, Lookup
from ballet.eng.dtypes import normalize_column
from ballet.eng.windows.times import Times
from ballet.search.codegen import IMPUTER, join_names
from ballet.search.history.links import Link
from ballet.search.history.scoring import (
    HISTORY_IMPUTER,
    ScoredCandidate,
    compute_output,
    format_call,
    score_column,
    score_output,
)
from ballet.search.history.spans import PERIOD_COUNTS, Spacing, round_window
from ballet.search.source import Candidate, SearchContext

# All chosen by judgment, to bound the time of the search and the width of a feature.
MAX_AGGREGATED_COLUMN_COUNT = 3
MAX_LOOKUP_COLUMN_COUNT = 10
MAX_CATEGORY_COLUMN_COUNT = 2
MAX_CATEGORY_COUNT = 8


def generate_link_candidates(context: SearchContext, link: Link) -> Iterator[ScoredCandidate]:
    """Yield the candidates that read `link`."""
    generator = _Generator(context, link)
    if link.side_time or link.has_unique_keys():
        yield from generator.generate_lookups()
    if link.side_time or not link.has_unique_keys():
        yield from generator.generate_aggregates()


def list_numeric_names(link: Link) -> list[str]:
    """Return the columns of the side table that are finite numbers, and neither keys nor constant."""
    columns = {name: normalize_column(link.table[name]) for name in _list_value_names(link)}
    return [name for name, column in columns.items() if column.dtype == float and not np.isinf(column).any()]


def _list_value_names(link: Link) -> list[str]:
    names = [name for name in link.table if name not in (*link.keys.values(), link.side_time)]
    return [name for name in names if link.table[name].nunique(dropna=False) > 1]


class _Generator:
    def __init__(self, context: SearchContext, link: Link) -> None:
        self.context, self.link = context, link
        self.numeric_names = list_numeric_names(link)
        self.text_names = [name for name in _list_value_names(link) if link.table[name].dtype.kind in "OU"]
        self.text_names = [name for name in self.text_names if name not in self.numeric_names]
        self.key_text = " and ".join(link.keys)
        self.rows_text = f"the {'earlier ' if link.side_time else ''}rows of {link.name}" + (
            f" with the same {self.key_text}" if link.keys else ""
        )
        self.imputer = HISTORY_IMPUTER if link.side_time else IMPUTER
        self.spacing: Spacing | None = None
        self.windows: list[str | float] = []
        self.max_table_age: str | float | None = None
        if link.side_time:
            self._choose_spans(link.side_time)

    def _choose_spans(self, side_time: str) -> None:
        """Choose the windows, and the age at which the table is stale. Both exceed its longest gap."""
        link = self.link
        columns = self.context.dataset.table[link.row_time], link.table[side_time]
        row_times, side_times = (Times.from_column(parse_times(column)) for column in columns)
        age = row_times.select_last().compute_elapsed(side_times.select_last())
        period = max_gap = float(age.max(initial=side_times.compute_max_gap()))
        if spacing := Spacing.from_columns([link.table[name] for name in link.keys.values()], columns[1]):
            self.spacing, self.windows = spacing, spacing.list_windows(max_gap)
            period = max(spacing.period, max_gap)
        if period > 0:
            self.max_table_age = round_window(PERIOD_COUNTS[0] * period, side_times.kind == "numbers")

    def generate_lookups(self) -> Iterator[ScoredCandidate]:
        link = self.link
        if not (names := self.numeric_names + self.text_names):
            return
        output = compute_output(self.context, Lookup(link.name, names, **link.options), link.inputs)
        scores = {
            name: score_column(self.context, output[name]) for name in names if output[name].nunique() > 1
        }
        names = sorted(scores, key=scores.__getitem__, reverse=True)
        source = (
            f"from the latest of {self.rows_text}"
            if link.side_time
            else f"from {link.name}, by {self.key_text}"
        )
        options = link.options | {"max_table_age": self.max_table_age}
        if numbers := [name for name in names if name in self.numeric_names][:MAX_LOOKUP_COLUMN_COUNT]:
            steps = [format_call("Lookup", link.name, numbers, **options), self.imputer]
            title = "latest values" if link.side_time else "values"
            yield scores[numbers[0]], self._create_candidate(title, f"{join_names(numbers)} {source}.", steps)
        for name in [name for name in names if name in self.text_names][:MAX_CATEGORY_COLUMN_COUNT]:
            encoder = f"OneHotEncoder(max_categories={MAX_CATEGORY_COUNT})"
            steps = [format_call("Lookup", link.name, [name], **options), encoder]
            yield scores[name], self._create_candidate(name, f"The category of {name} {source}.", steps)

    def generate_aggregates(self) -> Iterator[ScoredCandidate]:
        link, spacing, windows = self.link, self.spacing, self.windows
        all_windows = [*windows, None] if windows else None
        longest_window = windows[-1] if windows else None
        yield self._aggregate("counts", "The number", None, "count", window=all_windows)
        if link.side_time:
            yield self._aggregate("recency", "The time since the last", None, "time_since_last")
        means = {
            name: self._aggregate(f"{name} means", f"The mean {name}", name, "mean", window=all_windows)
            for name in self.numeric_names
        }
        for name in sorted(means, key=lambda name: -means[name][0])[:MAX_AGGREGATED_COLUMN_COUNT]:
            yield means[name]
            if spacing:
                subject, row_counts = f"The mean {name} over the latest few", spacing.list_row_counts()
                yield self._aggregate(f"{name} latest", subject, name, "mean", max_rows=row_counts)
            yield self._aggregate(f"{name} sums", f"The total {name}", name, "sum", window=all_windows)
            subject, statistics = f"The range and spread of {name}", ["min", "max", "std"]
            window = windows[len(windows) // 2] if windows else None
            yield self._aggregate(f"{name} spread", subject, name, statistics, window=window)
        categories = [
            item for name in self.text_names for item in self._count_categories(name, longest_window)
        ]
        yield from sorted(categories, key=lambda item: -item[0])[:MAX_AGGREGATED_COLUMN_COUNT]

    def _count_categories(self, name: str, window: Any) -> Iterator[ScoredCandidate]:
        yield self._aggregate(
            f"distinct {name}", f"The distinct values of {name}", name, "nunique", window=window
        )
        if not self.context.is_private:
            for value in self.link.table[name].value_counts().index[:MAX_CATEGORY_COUNT].tolist():
                if isinstance(value, str):
                    options = {"window": window and [window, None], "where": {name: value}}
                    subject = f"The number, where {name} is {value},"
                    yield self._aggregate(f"{name} {value} counts", subject, None, "count", **options)

    def _aggregate(
        self, title: str, subject: str, column: str | None, statistics: Any, **options: Any
    ) -> ScoredCandidate:
        link, options = self.link, self.link.options | options
        output = compute_output(
            self.context, Aggregate(link.name, column, statistics, **options), link.inputs
        )
        if options.get("window") != [*self.windows, None]:  # The shortest window sets the same limit.
            options["max_table_age"] = self.max_table_age
        if column is None:
            call = format_call("Aggregate", link.name, statistics=statistics, **options)
        else:
            call = format_call("Aggregate", link.name, column, statistics, **options)
        steps = [call] if statistics in ("count", "sum", "nunique") else [call, self.imputer]
        windows = [str(window) for window in pd.Series(options.get("window"), dtype=object).dropna()]
        suffix = f", in windows of {', '.join(windows)}" if windows else ""
        description = f"{subject} of {self.rows_text}{suffix}."
        return score_output(self.context, output), self._create_candidate(title, description, steps)

    def _create_candidate(self, title: str, description: str, steps: list[str]) -> Candidate:
        name = f"{self.link.name} {title}" + (f" by {self.key_text}" if self.link.keys else "")
        return Candidate(name, description, self.link.inputs, steps)
