"""Which columns hold the time of a project's rows and of its side tables' rows: declared, or else inferred."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from ballet.config import Config
from ballet.config.data import SideTableSource
from ballet.data.times import get_time_kind, parse_times
from ballet.tables.identifiers import split_words

# A numeric column is a time only if its name has one of these words, which are naming conventions.
NUMERIC_TIME_WORDS = frozenset(
    {"t", "ts", "time", "timestamp", "date", "datetime", "epoch", "year", "period"}
)
# With one of these words, it is a position in a cycle unless it exceeds the cycle's length.
CYCLE_LENGTHS = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24}
# Text is a time if this many values parse as dates. Chosen by judgment, to bound the cost.
_PARSED_VALUE_COUNT = 20
# A column's range is estimated from this many evenly spaced rows, for the same reason.
_MAX_RANGE_VALUE_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a project's rows, and the settings of its side tables.

    `row_columns` has the rows' time column if `is_declared`, and otherwise every column that may be it.
    `column_names` are all the columns of the rows.
    """

    row_columns: pd.DataFrame
    is_declared: bool
    column_names: list[Hashable]
    sources: Mapping[str, SideTableSource]
    label_delay: str | float | None = None

    def find_time_columns(
        self, name: str, table: pd.DataFrame, step_columns: Collection[Hashable] = ()
    ) -> tuple[Hashable | None, Hashable | None]:
        """Return the time column of the rows and that of the side table `name`. An unknown one is None.

        Inference prefers `step_columns`, which a contribution's steps use as the time of `table`, then columns
        with the same name, and then the first columns whose ranges overlap. Failing that, the
        first date column is the time, unless `table` is a lookup in a project with numeric times.
        """
        declared = self.sources[name].time if name in self.sources else None
        row_names = list(self.row_columns.columns)
        default_row_name = row_names[0] if self.is_declared else None
        if declared is False:
            return default_row_name, None
        explicit_names = [declared] if declared else [column for column in step_columns if column in table]
        if self.is_declared and len(explicit_names) == 1:
            return default_row_name, explicit_names[0]
        side_names = explicit_names or [
            column for column in table.columns if column in row_names or _may_be_time(table[column])
        ]
        for side_name in side_names:
            if side_name in row_names:
                return side_name, side_name
        for side_name in side_names:
            for row_name in row_names:
                if _have_overlapping_times(self.row_columns[row_name], table[side_name]):
                    return row_name, side_name
        date_names = [column for column in side_names if _holds_dates(table[column])]
        if self.is_declared and not _holds_dates(self.row_columns.iloc[:, 0]):
            has_unique_key = any(table[column].is_unique for column in self.column_names if column in table)
            date_names = [] if has_unique_key else date_names
        return default_row_name, next(iter(explicit_names or date_names), None)


def create_timeline(table: pd.DataFrame, config: Config) -> Timeline:
    """Return the timeline of a project whose rows, with the excluded columns, are `table`."""
    declared = config.data.time or (config.split.column if config.split.by == "time" else None)
    side_names = {source.time for source in config.data.tables.values()}
    names = (
        [declared]
        if declared
        else [name for name in table if name in side_names or _may_be_time(table[name])]
    )
    return Timeline(
        table[names], declared is not None, list(table.columns), config.data.tables, config.data.label_delay
    )


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind not in "OU":
        return bool(column.dtype.kind == "M")
    values = column.dropna().head(_PARSED_VALUE_COUNT).astype(str)
    # Codes such as "2010" or "01234" parse as ISO 8601 years.
    return bool(len(values) and values.str.match(r"\d{4}-\d\d").all() and _parse_times(values) is not None)


def _may_be_time(column: pd.Series) -> bool:
    if is_any_real_numeric_dtype(column) or column.dtype.kind == "m":
        word = "".join(split_words(column.name)[-1:])
        if word in CYCLE_LENGTHS and column.dtype.kind != "m":
            return bool((column > CYCLE_LENGTHS[word]).any())
        return word in NUMERIC_TIME_WORDS
    return _holds_dates(column)


def _parse_times(column: pd.Series) -> pd.Series | None:
    try:
        return parse_times(column)
    except ValueError:
        return None


def _have_overlapping_times(first: pd.Series, second: pd.Series) -> bool:
    first_times, second_times = (
        _parse_times(column.iloc[:: 1 + len(column) // _MAX_RANGE_VALUE_COUNT]) for column in (first, second)
    )
    if first_times is None or second_times is None:
        return False
    kind = get_time_kind(first_times)
    return bool(
        kind
        and kind == get_time_kind(second_times)
        and first_times.min() <= second_times.max()
        and second_times.min() <= first_times.max()
    )
