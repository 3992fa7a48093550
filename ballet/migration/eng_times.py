"""Version 1's handling of times and rolling windows, for the steps that were saved with it.

Version 1 read a time without a zone as UTC, ordered rows without a time last, and used pandas' rolling sums.
"""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from ballet.data.times import decode_column
lazy from ballet.eng.ts import OrderedRows


def parse_dates(column: pd.Series, format: str | None = None) -> pd.Series:
    """Parse the text in `column` as ISO 8601 or by `format`, convert it to UTC, and drop the zone."""
    if is_datetime64_any_dtype(column):
        return decode_column(column)
    text = (column.astype("Int64") if is_numeric_dtype(column) else column).astype("str")
    dates = pd.to_datetime(text, format=format or "ISO8601", errors="coerce", utc=True)
    if len(invalid_values := text[dates.isna() & text.notna() & (text != "")]):
        raise ValueError(f"Column {column.name!r} holds {invalid_values.iloc[0]!r}, which is not a date.")
    return dates.dt.tz_localize(None)


def parse_instants(column: pd.Series, format: str | None = None) -> pd.Series:
    """Parse `column` as dates in UTC, without a zone and in microseconds."""
    dates = parse_dates(column, format)
    return (dates if dates.dt.tz is None else dates.dt.tz_convert(None)).dt.as_unit("us")


def parse_times(column: pd.Series) -> pd.Series:
    """Return a numeric `column` unchanged, and parse any other by `parse_instants`."""
    return column if is_numeric_dtype(column) else parse_instants(column)


def rank_times(column: pd.Series) -> pd.Series:
    """Return the rank of each time in `column`, with missing times last."""
    codes = pd.factorize(parse_times(column), sort=True)[0]
    return pd.Series(np.where(codes < 0, len(codes), codes))


def compute_rolling_statistic(rows: OrderedRows, column: pd.Series, window: Any, statistic: str) -> Any:
    """Return `statistic` of `column` over the `window` rows before each of `rows`."""
    positions = rows.time_index.positions
    values, codes = column.take(positions).set_axis(positions), rows.codes[positions]
    windows = values.groupby(codes).shift(1).groupby(codes).rolling(window, min_periods=0)
    return getattr(windows, statistic)().droplevel(0).sort_index().array
