"""Splitting of rows into groups by `groupby_kwargs`. A missing key forms a group."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ballet.eng.parameters import to_list
from ballet.steps.errors import FeatureError
from ballet.steps.values import PANDAS_TYPES, as_frame, count_rows, stack_rows

type GroupKey = tuple[Any, ...]


def to_pandas(X: Any) -> Any:
    """Return `X` if it is a Series or DataFrame, and otherwise `X` as a DataFrame."""
    return X if isinstance(X, PANDAS_TYPES) else as_frame(X)


def group_rows(X: Any, groupby_kwargs: dict[str, Any] | None) -> Any:
    """Return `X.groupby(**groupby_kwargs)`, or without `groupby_kwargs`, `X` as a pandas object."""
    if not groupby_kwargs:
        return to_pandas(X)
    if not isinstance(X, PANDAS_TYPES):
        raise FeatureError(
            f"Grouping needs a DataFrame or Series, and got {type(X).__name__}.",
            "Group before any scikit-learn step, because those return arrays.",
        )
    return X.groupby(**{**groupby_kwargs, "dropna": False, "observed": True})


def iterate_groups(X: Any, groupby_kwargs: dict[str, Any] | None) -> Iterator[tuple[GroupKey, np.ndarray]]:
    """Yield each group's key, with None for a missing value, and the positions of its rows in `X`."""
    if not groupby_kwargs:
        yield (), np.arange(count_rows(X) or 0)
        return
    for key, positions in group_rows(X, groupby_kwargs).indices.items():
        key_values = key if isinstance(key, tuple) else (key,)
        yield tuple(None if pd.isna(value) else value for value in key_values), positions


def apply_to_groups(function: Callable[[Any], Any], X: Any, groupby_kwargs: dict[str, Any]) -> Any:
    """Call `function` on each group of `X`, and keep the row order if it returns a row for each row."""
    # Rows are tracked by position, because index labels may repeat.
    group_positions = [positions for _, positions in iterate_groups(X, groupby_kwargs)]
    values = X
    if isinstance(X, pd.DataFrame):
        keys = groupby_kwargs.get("by")
        key_names = (
            [key for key in to_list(keys) if isinstance(key, str)] if isinstance(keys, str | list) else []
        )
        values = X.drop(columns=key_names, errors="ignore")
    results = [function(values.take(positions)) for positions in group_positions]
    if all(map(_is_aligned, results, map(X.index.take, group_positions), strict=True)):
        return stack_rows(results, group_positions)
    return group_rows(X, groupby_kwargs).apply(function)


def _is_aligned(result: Any, index: pd.Index) -> bool:
    if isinstance(result, PANDAS_TYPES):
        return bool(result.index.equals(index))
    return isinstance(result, np.ndarray) and result.shape[:1] == index.shape
