"""Finds the keys and times by which the rows join each side table: declared in ballet.yml, or else inferred."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ballet.config import CONFIG_FILE
from ballet.data.dataset import require_column
from ballet.data.timeline import create_timeline
from ballet.data.times import get_time_kind, parse_times
from ballet.eng.keys import KeyEncoder, parse_key
from ballet.search.source import SearchContext
from ballet.tables.identifiers import split_words

# All chosen by judgment. A key must find a side row for this fraction of the rows: less if both columns have the
# same name, which is evidence itself.
MIN_MATCH_FRACTION = 0.05
MIN_UNNAMED_MATCH_FRACTION = 0.5
MAX_LINKS_PER_TABLE = 4
# The rows that inference matches, and the columns of a wide table that it compares by value.
MAX_MATCHED_ROW_COUNT = 5000
MAX_COMPARED_COLUMN_COUNT = 20


@dataclass(frozen=True, eq=False)
class Link:
    """A join to the side table `name`. `keys` maps the rows' columns to the table's. A static link has no times."""

    name: str
    table: pd.DataFrame
    keys: dict[str, str]
    row_time: str | None = None
    side_time: str | None = None
    inclusive: bool = False

    @property
    def inputs(self) -> list[str]:
        return [*self.keys, *([self.row_time] if self.row_time else [])]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `Lookup` and `Aggregate` that differ from their defaults."""
        side_keys = list(self.keys.values())
        key = None if side_keys and side_keys == list(self.keys) else side_keys
        options = {"key": key, "time": self.side_time, "inclusive": self.inclusive or None}
        return {name: value for name, value in options.items() if value is not None}

    def has_unique_keys(self) -> bool:
        return not self.table[list(self.keys.values())].dropna().duplicated().any()


def find_links(context: SearchContext) -> list[Link]:
    """Return the usable joins to every side table."""
    dataset, links = context.dataset, []
    timeline = create_timeline(dataset.full_table, context.config)
    for name, table in dataset.context.tables.items():
        source = context.config.data.tables.get(name)
        row_time: Any
        side_time: Any
        row_time, side_time = timeline.find_time_columns(name, table)
        if row_time is None or side_time is None:
            row_time = side_time = None
        elif row_time not in dataset.table or not _are_comparable(dataset.table[row_time], table[side_time]):
            continue  # Any feature from this table could read later rows.
        if source and source.key:
            key_sets = [_read_declared_keys(source.key, dataset.table, table, name)]
        else:
            rows = dataset.table.iloc[:: 1 + len(dataset.table) // MAX_MATCHED_ROW_COUNT]
            key_sets = _infer_keys(
                rows.drop(columns=row_time, errors="ignore") if row_time else rows,
                table.drop(columns=side_time) if side_time else table,
                name,
            )
        inclusive = bool(source and source.inclusive and side_time)
        # A table with a time but no key, such as the weather, describes all rows.
        links += [
            Link(name, table, keys, row_time, side_time, inclusive)
            for keys in key_sets[:MAX_LINKS_PER_TABLE] or ([{}] if side_time else [])
        ]
    return links


def _are_comparable(first: pd.Series, second: pd.Series) -> bool:
    try:
        kinds = {get_time_kind(parse_times(column.dropna().head(1))) for column in (first, second)}
    except ValueError:
        return False
    return len(kinds) == 1 and None not in kinds


def _read_declared_keys(
    key: str | list[str] | dict[str, str], rows: pd.DataFrame, table: pd.DataFrame, name: str
) -> dict[str, str]:
    keys = (
        key
        if isinstance(key, dict)
        else {column: column for column in ([key] if isinstance(key, str) else key)}
    )
    for row_column, side_column in keys.items():
        require_column(rows, row_column, f"{CONFIG_FILE}, at `data.tables.{name}.key`: the rows' key")
        require_column(
            table, side_column, f"{CONFIG_FILE}, at `data.tables.{name}.key`: the side table's key"
        )
    return keys


def _infer_keys(rows: pd.DataFrame, table: pd.DataFrame, name: str) -> list[dict[str, str]]:
    """Return the combination of the shared columns that still matches, then each one, then other names' matches."""
    side_names = [column for column in table if may_be_key(table[column])]
    shared_names = [
        column
        for column in side_names
        if column in rows and _compute_match_fraction(rows, table, {column: column}) >= MIN_MATCH_FRACTION
    ]
    shared_names.sort(key=lambda column: table[column].nunique(), reverse=True)
    combined: dict[str, str] = {}
    for column in shared_names:
        if _compute_match_fraction(rows, table, combined | {column: column}) >= MIN_MATCH_FRACTION:
            combined[column] = column
    key_sets = [combined] if len(combined) > 1 else []
    key_sets += [{column: column} for column in shared_names]
    # A unique shared column is the table's key. Any other shared column is then an attribute.
    if shared_names and table[shared_names[0]].is_unique:
        key_sets = [{shared_names[0]: shared_names[0]}]
    other_names = [column for column in side_names if not shared_names or table[column].is_unique]
    return key_sets + list(_match_by_values(rows, table[other_names], name))


def _match_by_values(rows: pd.DataFrame, table: pd.DataFrame, name: str) -> Iterator[dict[str, str]]:
    """Yield pairs of differently named columns with common values.

    Any two ranges of integers overlap, so those also need a common word, as "store_id" has with "stores.id".
    """
    row_names = [column for column in rows if may_be_key(rows[column])]
    for side_name in sorted(table, key=lambda column: -table[column].nunique())[:MAX_COMPARED_COLUMN_COUNT]:
        distinct_rows = table[[side_name]].drop_duplicates()
        is_text = parse_key(distinct_rows[side_name])[1] == "text"
        words = _list_stems(side_name) - {"id"} or _list_stems(name)
        for row_name in row_names:
            if row_name != side_name and (is_text or words & _list_stems(row_name)):
                keys = {row_name: side_name}
                if _compute_match_fraction(rows, distinct_rows, keys) >= MIN_UNNAMED_MATCH_FRACTION:
                    yield keys


def _list_stems(name: str) -> set[str]:
    return {word.removesuffix("s") for word in split_words(name)}


def may_be_key(column: pd.Series) -> bool:
    """Return whether `column` has several values, and no fractional number."""
    sample = column.iloc[:: 1 + len(column) // MAX_MATCHED_ROW_COUNT].dropna()
    return sample.nunique() > 1 and not (sample.dtype.kind == "f" and (sample % 1).any())


def _compute_match_fraction(rows: pd.DataFrame, table: pd.DataFrame, keys: dict[str, str]) -> float:
    side_columns, row_columns = [], []
    for row_name, side_name in keys.items():
        try:
            side_column, kind = parse_key(table[side_name], parse_key(rows[row_name])[1])
            row_column, row_kind = parse_key(rows[row_name], kind)
        except ValueError:  # One holds dates, and the other holds other text.
            return 0.0
        if kind is None or kind != row_kind:
            return 0.0
        side_columns.append(side_column)
        row_columns.append(row_column)
    encoder = KeyEncoder()
    encoder.fit_encode_rows(side_columns)
    return float((encoder.encode_rows(row_columns) >= 0).mean())
