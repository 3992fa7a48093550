"""Evaluate a filter on a column, and convert its term between a string and a typed value."""

import operator

import numpy as np
import pandas as pd

from ballet.autoeda.actions import TEXT_OPERATORS, Filter


def evaluate_filter(values: pd.Series, condition: Filter) -> np.ndarray:
    """Return the Boolean mask of the `values` that match `condition`.

    A missing value matches only `neq`. If the term cannot be parsed as the dtype of `values`, no value
    matches. Text operators read a missing float as "nan", as the A-EDA benchmark does.
    """
    if condition.operator in TEXT_OPERATORS:
        text = values.astype("str").fillna("nan") if values.dtype.kind == "f" else values.astype("str")
        if condition.operator == "contains":
            return text.str.contains(condition.term, regex=False).to_numpy(bool)
        return getattr(text.str, condition.operator.replace("_", ""))(condition.term).to_numpy(bool)
    term = parse_term(condition.term, values.dtype.kind)
    if term is None:
        return np.zeros(len(values), dtype=bool)
    return getattr(operator, condition.operator.replace("neq", "ne"))(values, term).to_numpy(bool)


def parse_term(term: str, dtype_kind: str) -> float | pd.Timestamp | str | None:
    """Parse `term` for comparison with a column of `dtype_kind`. Return None if it is invalid."""
    try:
        if dtype_kind in "iuf":
            return int(term) if term.lstrip("-").isdigit() else float(term)
        return pd.Timestamp(term).tz_localize(None) if dtype_kind == "M" else term
    except ValueError:
        return None


def format_term(value: object) -> str:
    """Format `value` as a filter term, omitting a zero fractional part or a midnight time."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
