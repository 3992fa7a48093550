"""Steps for dates. Text is parsed as ISO 8601, or by the `format` parameter, such as "%d/%m/%Y"."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.data.times import get_time_kind, parse_dates
from ballet.eng.base import BaseTransformer
from ballet.eng.dtypes import to_floats
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.parameters import require_choices
from ballet.eng.windows.time_index import require_same_kind
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame, get_columns

type DateParser = Callable[[pd.Series, str | None], pd.Series]

DATE_PARTS = {
    "year": lambda dates: dates.dt.year,
    "quarter": lambda dates: dates.dt.quarter,
    "month": lambda dates: dates.dt.month,
    "week": lambda dates: dates.dt.isocalendar().week,
    "day": lambda dates: dates.dt.day,
    "day_of_year": lambda dates: dates.dt.day_of_year,
    "weekday": lambda dates: dates.dt.day_of_week,
    "weekend": lambda dates: dates.dt.day_of_week // 5,
    "hour": lambda dates: dates.dt.hour,
    "minute": lambda dates: dates.dt.minute,
}


class DateParts(BaseTransformer):
    """Stateless step that returns calendar fields of each date as numbers.

    Parameters
    ----------
    parts : str or sequence of str, default ("year", "month", "day", "weekday")
        Also "quarter", "week", "day_of_year", "weekend", "hour" and "minute". Monday is weekday 0.
    format : str, optional
        The `strptime` format of text. The default is ISO 8601.

    Examples
    --------
    >>> DateParts(["month", "weekend"]).transform(pd.Series(["2024-03-02"], name="sold")).to_dict("list")
    {'sold_month': [3.0], 'sold_weekend': [1.0]}
    """

    _parse_dates: DateParser = staticmethod(parse_dates)

    def __init__(
        self, parts: str | Sequence[str] = ("year", "month", "day", "weekday"), format: str | None = None
    ) -> None:
        self.parts = parts
        self.format = format

    def transform(self, X: Any) -> pd.DataFrame:
        parts = require_choices("parts", self.parts, DATE_PARTS)
        frame = as_frame(check_input(self, X))
        columns = [self._parse_dates(column, self.format) for column in get_columns(frame)]
        return pd.DataFrame(
            {
                f"{dates.name}_{part}": DATE_PARTS[part](dates).astype(float)
                for dates in columns
                for part in parts
            }
        )

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        parts = require_choices("parts", self.parts, DATE_PARTS)
        return [f"{name}_{part}" for name in input_names for part in parts]


class DaysSince(BaseTransformer):
    """Step that returns the days from an origin to each date.

    Parameters
    ----------
    origin : str or datetime, optional
        The default is each column's earliest date in training. It has a time zone if and only if the
        dates do.
    format : str, optional
        The `strptime` format of text. The default is ISO 8601.

    Examples
    --------
    >>> DaysSince("2024-01-01").fit_transform(pd.Series(["2024-01-31"], name="sold"))["sold"].tolist()
    [30.0]
    """

    may_use_target = False
    _parse_dates: DateParser = staticmethod(parse_dates)

    def __init__(self, origin: Any = None, format: str | None = None) -> None:
        self.origin = origin
        self.format = format

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        columns = get_columns(to_array_like(X))
        if self.origin is None:
            self.origins_ = [self._parse_dates(column, self.format).min() for column in columns]
        else:
            self.origins_ = [self._parse_origin()] * len(columns)
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "origins_")
        results = []
        for column, origin in zip(get_columns(check_input(self, X)), self.origins_, strict=True):
            days = _compute_days(pd.Series([origin]), "the origin", self._parse_dates(column, self.format))
            results.append(pd.Series(days, column.index, name=column.name))
        return pd.concat(results, axis=1)

    def _parse_origin(self) -> pd.Timestamp:
        # `pd.Timestamp` would read 2020 as nanoseconds, and "01/02/2020" month first whatever the format.
        if self.format or isinstance(self.origin, Real):
            with suppress(ValueError):
                return self._parse_dates(pd.Series([self.origin]), self.format).iloc[0]
        origin = pd.Timestamp(str(self.origin) if isinstance(self.origin, Real) else self.origin)
        return self._parse_dates(pd.Series([origin]), None).iloc[0]

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class DaysBetween(BaseTransformer):
    """Stateless step that returns the days from the first column's date to the second's, as a Series.

    Either both columns have a time zone, or neither does.

    Parameters
    ----------
    format : str, optional
        The `strptime` format of text. The default is ISO 8601.

    Examples
    --------
    >>> DaysBetween().transform(pd.DataFrame({"listed": ["2024-02-28"], "sold": ["2024-03-01"]})).tolist()
    [2.0]
    """

    _parse_dates: DateParser = staticmethod(parse_dates)

    def __init__(self, format: str | None = None) -> None:
        self.format = format

    def transform(self, X: Any) -> pd.Series:
        columns = get_columns(check_input(self, X))
        if len(columns) != 2:
            raise FeatureError(
                f"DaysBetween takes two columns, and got {len(columns)}.", "List the start and then the end."
            )
        starts, ends = (self._parse_dates(column, self.format) for column in columns)
        return pd.Series(_compute_days(starts, f"column {starts.name!r}", ends), ends.index)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [f"days_{'_to_'.join(input_names)}"]


class Cyclical(BaseTransformer):
    """Stateless step that returns the sine and cosine of periodic numbers, so that month 12 is near month 1.

    Parameters
    ----------
    period : float
        The length of one cycle.

    Examples
    --------
    >>> Cyclical(12).transform(pd.Series([3], name="month")).round(9).to_dict("list")
    {'month_sin': [1.0], 'month_cos': [0.0]}
    """

    def __init__(self, period: float) -> None:
        self.period = period

    def transform(self, X: Any) -> pd.DataFrame:
        frame = as_frame(check_input(self, X))
        angles = to_floats(frame, "Cyclical") * (2 * np.pi / self.period)
        names = self._derive_output_names(frame.columns.tolist())
        return pd.DataFrame(np.hstack([np.sin(angles), np.cos(angles)]), frame.index, names)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [f"{name}_{function}" for function in ("sin", "cos") for name in input_names]


def _compute_days(starts: pd.Series, start_description: str, ends: pd.Series) -> np.ndarray:
    """Return the days from `starts`, which may have one element, to `ends`. NaT gives NaN."""
    require_same_kind(get_time_kind(ends), f"Column {ends.name!r}", get_time_kind(starts), start_description)
    # `to_numpy` converts a column with a time zone to UTC.
    elapsed = ends.to_numpy("datetime64[us]") - starts.to_numpy("datetime64[us]")
    return elapsed / np.timedelta64(1, "D")
