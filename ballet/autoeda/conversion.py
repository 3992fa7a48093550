"""Convert columns to the three supported dtypes: finite numbers, strings and timezone-naive datetimes."""

from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

Conversion = Literal["text", "number", "date", "zoned date", "days", "hours", "minutes", "seconds"]

# The conversions that express a duration as a number, longest unit first.
DURATION_UNITS: tuple[Conversion, ...] = ("days", "hours", "minutes", "seconds")
# Convention: a duration gets the longest unit in which its median is at least this value.
MIN_MEDIAN_DURATION = 2

# Hand-set to bound the run time.
DATE_INFERENCE_SAMPLE_SIZE = 200
_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"
# A duration as pandas, Python or ISO 8601 writes it.
_DURATION_PATTERN = r"-?\d+ days?|(?:-?\d+ days?,? \+?|-)?\d+:\d\d:\d\d(?:\.\d+)?|P(?:\d+D)?T(?:[\d.]+[HMS])+"


def infer_conversion(values: pd.Series) -> Conversion | None:
    """Return the conversion that gives `values` a supported dtype, or None if they have one."""
    if types.is_datetime64_any_dtype(values):
        return "zoned date" if values.dt.tz else None
    if types.is_any_real_numeric_dtype(values):
        is_supported = isinstance(values.dtype, np.dtype) and values.dtype not in (np.float16, np.float32)
        return None if is_supported and not np.isinf(values).any() else "number"
    if values.dtype == object and types.infer_dtype(values) in ("integer", "floating", "decimal"):
        return "number"
    sample = values.iloc[:: max(1, len(values) // DATE_INFERENCE_SAMPLE_SIZE)].dropna()
    if values.dtype.kind == "m":
        return _select_duration_unit(sample)
    text = sample.astype("str")
    if len(text) and text.str.fullmatch(_ISO_DATE_PATTERN).all():
        return "date"
    is_duration = len(text) and text.str.fullmatch(_DURATION_PATTERN).all()
    if is_duration and pd.to_timedelta(sample.astype(object), errors="coerce").notna().all():
        return _select_duration_unit(sample)
    return None if values.dtype == "str" else "text"


def _select_duration_unit(durations: pd.Series) -> Conversion:
    seconds = convert_values(durations, "seconds").abs()
    median = seconds[seconds > 0].median()
    return next(
        (
            unit
            for unit in DURATION_UNITS
            if median >= MIN_MEDIAN_DURATION * pd.Timedelta(f"1 {unit}").total_seconds()
        ),
        "seconds",
    )


def convert_values(values: pd.Series, conversion: Conversion | None) -> pd.Series:
    """Apply `conversion` to `values`. Infinite and unparseable values become missing."""
    if conversion == "text":
        return values.astype("str")
    if conversion == "number":
        return pd.to_numeric(values, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)
    if conversion in DURATION_UNITS:
        return (pd.to_timedelta(values, errors="coerce") / pd.Timedelta(f"1 {conversion}")).astype(float)
    if conversion is not None:
        return pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    return values


def get_conversion_for_dtype(dtype_kind: str) -> Conversion:
    """Return the conversion that casts new data to a supported dtype whose `kind` is `dtype_kind`."""
    return "date" if dtype_kind == "M" else "number" if dtype_kind in "iuf" else "text"
