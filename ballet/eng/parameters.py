"""Normalization and validation of the steps' constructor parameters."""

from collections.abc import Collection, Iterable
from typing import Any


def to_list(names: Any) -> list[Any]:
    """Return `names`, which is one name, an iterable of names or None, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def require_choices(parameter: str, values: Any, choices: Collection[str]) -> list[str]:
    """Return the `values` of `parameter` as a list without repeats, or raise if one is not in `choices`."""
    for value in (values := to_list(values)):
        if value not in choices:
            raise ValueError(f"{parameter} must be one of {', '.join(choices)}; got {value!r}.")
    return list(dict.fromkeys(values))
