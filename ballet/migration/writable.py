"""pandas 2 write semantics, for the version 1 steps that were fitted with them.

Since pandas 3, `frame["a"][rows] = 0` and `frame["a"].fillna(0, inplace=True)` change nothing, and
`frame.values` is read-only. Version 1 gave a step that did one of these a copy that accepts the write.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd


class WritableInput:
    """Call a step with a copy of its input that accepts chained assignment.

    Parameters
    ----------
    step : callable or transformer
        The contributed function or fitted transformer.

    Examples
    --------
    >>> def clear_first(column):
    ...     column.values[0] = 0
    ...     return column
    >>> WritableInput(clear_first)(pd.Series([1, 2])).tolist()
    [0, 2]
    """

    def __init__(self, step: Any) -> None:
        self.step = step
        self.__name__ = getattr(step, "__name__", type(step).__name__)

    def __call__(self, value: Any) -> Any:
        return _to_plain(self.step(_to_writable(value)))

    def fit(self, value: Any, y: Any = None) -> Any:
        """Fit the transformer."""
        return self.step.fit(_to_writable(value), y)

    def transform(self, value: Any) -> Any:
        """Return the transformer's output for `value`."""
        return _to_plain(self.step.transform(_to_writable(value)))

    def get_feature_names_out(self) -> Any:
        """Return the transformer's column names."""
        return self.step.get_feature_names_out()


class WritableSeries(pd.Series):
    """A Series whose `values` can be assigned to."""

    @property
    def _constructor(self) -> type[pd.Series]:
        return WritableSeries

    @property
    def values(self) -> Any:
        return _set_writeable(super().values)

    def to_numpy(self, *args: Any, **kwargs: Any) -> Any:
        return _set_writeable(super().to_numpy(*args, **kwargs))


class WritableFrame(pd.DataFrame):
    """A DataFrame that copies back the changes to its selected columns before each attribute access."""

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return WritableFrame

    @property
    def values(self) -> Any:
        return _set_writeable(super().values)

    def to_numpy(self, *args: Any, **kwargs: Any) -> Any:
        return _set_writeable(super().to_numpy(*args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        selection = super().__getitem__(key)
        if not isinstance(selection, pd.Series):
            return selection
        views = self.__dict__.setdefault("column_views", {})
        if key not in views or not views[key][0].equals(selection):
            views[key] = (WritableSeries(selection), selection)
        return views[key][0]

    def __getattribute__(self, name: str) -> Any:
        state = object.__getattribute__(self, "__dict__")
        # Removed during the loop, because assigning a column calls this method again.
        views: dict[Hashable, tuple[pd.Series, pd.Series]] = state.pop("column_views", {})
        for key, (column, original) in views.items():
            if not column.equals(original):
                self[key] = column
                views[key] = (column, column.copy(deep=False))
        if views:
            state["column_views"] = views
        return object.__getattribute__(self, name)


def _to_writable(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return WritableFrame(value.copy())
    return WritableSeries(value.copy()) if isinstance(value, pd.Series) else value


def _to_plain(value: Any) -> Any:
    if isinstance(value, WritableFrame):
        return pd.DataFrame(value)
    return pd.Series(value) if isinstance(value, WritableSeries) else value


def _set_writeable(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        array.flags.writeable = True
    return array
