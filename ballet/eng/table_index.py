"""A side table indexed by key and time, which the steps of one fit share."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_list_like

from ballet.data.context import FitContext, get_fit_context
from ballet.data.times import parse_times
from ballet.eng.keys import KeyEncoder, parse_key
from ballet.eng.windows.time_index import TimeIndex, require_same_kind
from ballet.eng.windows.times import Times
from ballet.errors import suggest_closest_match
from ballet.steps.errors import FeatureError

type RowFilter = Mapping[str, Any] | Callable[[pd.DataFrame], Any]


class SideTable:
    """The side table `name`, and a cache of what is computed from its `frame`."""

    def __init__(self, name: str, frame: pd.DataFrame) -> None:
        self.name, self.frame = name, frame
        self._cache: dict[Hashable, Any] = {}

    def get_or_create[Value](self, key: Hashable, create_value: Callable[[], Value]) -> Value:
        """Return the cached result of `create_value`, which `key` identifies."""
        if key not in self._cache:
            self._cache[key] = create_value()
        value: Value = self._cache[key]
        return value

    def get_column(self, name: Hashable) -> pd.Series:
        if name not in self.frame.columns:
            raise FeatureError(
                f"The side table {self.name!r} has no column {name!r}.",
                suggest_closest_match(name, self.frame.columns).strip()
                or "Check the name against its header.",
            )
        return self.frame[name]

    def describe_column(self, name: Hashable) -> str:
        return f"Column {name!r} of {self.name!r}"

    def filter_rows(self, row_filter: RowFilter | None) -> np.ndarray:
        """Return whether each row passes `row_filter`, the `where` parameter."""
        table = self.frame
        if callable(row_filter):
            mask = pd.Series(result := row_filter(table.copy(deep=False)))
            if len(mask) != len(table) or (mask.notna().any() and not is_bool_dtype(mask.convert_dtypes())):
                raise FeatureError(
                    f"`where` returned {len(mask):,} values of dtype {mask.dtype} for {len(table):,} rows.",
                    "Return one boolean for each row of the side table.",
                )
            if isinstance(result, pd.Series) and not result.index.equals(table.index):
                raise FeatureError(
                    "`where` returned other index labels, or another order.", "Keep the side table's index."
                )
            return mask.to_numpy(dtype=bool, na_value=False)
        is_selected = np.ones(len(table), dtype=bool)
        for name, allowed in (row_filter or {}).items():
            column, kind = parse_key(self.get_column(name))
            allowed_values = pd.Series(list(allowed) if is_list_like(allowed) else [allowed], dtype=object)
            values, value_kind = parse_key(allowed_values, kind)
            column, kind = parse_key(column, value_kind)
            require_same_kind(kind, self.describe_column(name), value_kind, f"where[{name!r}]")
            encoder = KeyEncoder()
            encoder.fit_encode_rows([values])
            is_selected &= (encoder.encode_rows([column]) >= 0) | (column.isna().to_numpy() & values.hasnans)
        return is_selected


# A cache ends with its context, because the caller may modify a table between two fits.
_SHARED_TABLES: WeakKeyDictionary[FitContext, dict[str, SideTable]] = WeakKeyDictionary()


def get_shared_table(name: str, frame: pd.DataFrame) -> SideTable:
    """Return the `SideTable` of `frame` that all steps in the current fit context use."""
    tables = _SHARED_TABLES.setdefault(get_fit_context(), {})
    if name not in tables or tables[name].frame is not frame:
        tables[name] = SideTable(name, frame)
    return tables[name]


class TableIndex:
    """The distinct keys of a side table, and if it has a time, its rows sorted by both. It is immutable."""

    time_index: TimeIndex
    last_time: Times

    def __init__(self, key_kinds: list[str | None]) -> None:
        self.key_kinds, self.key_encoder = key_kinds, KeyEncoder()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def create_index(
    table: SideTable, key_names: list[Hashable], input_kinds: list[str | None], time_name: str | None
) -> tuple[TableIndex, np.ndarray]:
    """Index `table`, and return the index with each row's key code.

    `input_kinds` are the kinds of the input's keys, which determine whether text is parsed as dates.
    """
    keys, key_kinds = [], []
    for name, input_kind in zip(key_names, input_kinds, strict=True):
        column, kind = parse_key(table.get_column(name), input_kind)
        # Text in the input is parsed as dates when it is matched.
        if not (input_kind == "text" and (kind or "").startswith("dates")):
            require_same_kind(kind, table.describe_column(name), input_kind, "the input's key")
        keys.append(column)
        key_kinds.append(kind)
    index = TableIndex(key_kinds)
    codes = index.key_encoder.fit_encode_rows(keys) if keys else np.zeros(len(table.frame), dtype=np.int64)
    if time_name is not None:
        times = table.get_or_create(
            ("times", time_name), lambda: Times.from_column(parse_times(table.get_column(time_name)))
        )
        index.time_index, index.last_time = TimeIndex(codes, times), times.select_last()
    return index, codes
