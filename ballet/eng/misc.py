"""General steps that select, label or replace values."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from scipy import special, stats

from ballet.eng.base import BaseTransformer
from ballet.eng.cells import replace_cells, to_cells
from ballet.eng.dtypes import to_floats
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.groups import to_pandas
from ballet.steps.values import as_series


class IdentityTransformer(BaseTransformer):
    """Stateless step that returns its input.

    Examples
    --------
    >>> IdentityTransformer().transform(pd.Series([1, 2])).tolist()
    [1, 2]
    """

    def transform(self, X: Any) -> Any:
        return check_input(self, X)

    def inverse_transform(self, X: Any) -> Any:
        return X

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class ColumnSelector(BaseTransformer):
    """Stateless step that selects columns of a DataFrame.

    Parameters
    ----------
    cols : label or list of labels
        One label returns a Series, and a list returns a DataFrame.

    Examples
    --------
    >>> ColumnSelector("area").transform(pd.DataFrame({"area": [30], "rooms": [2]})).tolist()
    [30]
    """

    def __init__(self, cols: Any) -> None:
        self.cols = cols

    def transform(self, X: Any) -> Any:
        return to_pandas(check_input(self, X))[self.cols]


class NamedFramer(BaseTransformer):
    """Stateless step that converts one column, in any container, to a DataFrame.

    Parameters
    ----------
    name : str
        The label of the column.

    Examples
    --------
    >>> NamedFramer("area").transform(np.array([30, 40])).to_dict("list")
    {'area': [30, 40]}
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def transform(self, X: Any) -> pd.DataFrame:
        X = check_input(self, X)
        return as_series(X.to_series() if isinstance(X, pd.Index) else X, "NamedFramer").to_frame(self.name)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [str(self.name)]


class ValueReplacer(BaseTransformer):
    """Stateless step that replaces one value by another.

    Parameters
    ----------
    value : scalar
        The value to replace. A missing value matches every missing value.
    replacement : scalar

    Examples
    --------
    >>> ValueReplacer(-1, 0).transform(pd.Series([3, -1])).tolist()
    [3, 0]
    """

    def __init__(self, value: Any, replacement: Any) -> None:
        self.value = value
        self.replacement = replacement

    def transform(self, X: Any) -> Any:
        cells = to_cells(check_input(self, X))
        return replace_cells(
            cells, pd.isna(cells) if pd.isna(self.value) else cells == self.value, self.replacement
        )

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class BoxCoxTransformer(BaseTransformer):
    """Step that applies the Box-Cox transform of 1 + x to the columns that are skewed in training.

    Parameters
    ----------
    threshold : float
        A column is transformed if its absolute skewness exceeds this value.
    lmbda : float, default 0.0
        The power parameter. 0 gives log(1 + x).

    Examples
    --------
    >>> BoxCoxTransformer(0.5).fit_transform(pd.Series([0, 0, 0, 99])).round(2).tolist()
    [0.0, 0.0, 0.0, 4.61]
    """

    may_use_target = False

    def __init__(self, threshold: float, lmbda: float = 0.0) -> None:
        self.threshold = threshold
        self.lmbda = lmbda

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        numbers = to_floats(to_array_like(X), "BoxCoxTransformer")
        self.skewed_ = np.abs(stats.skew(numbers, nan_policy="omit")) > self.threshold
        return record_input(self, X)

    def transform(self, X: Any) -> Any:
        require_fitted(self, "skewed_")
        numbers = to_floats(X := check_input(self, X), "BoxCoxTransformer")
        result = np.where(self.skewed_, special.boxcox1p(numbers, self.lmbda), numbers)
        return _wrap_like(X, result.reshape(np.shape(X)))

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class ComputedValueTransformer(BaseTransformer):
    """Step that computes one value in `fit`, and returns it in the shape of its input.

    Parameters
    ----------
    func : callable
        Computes the value from the training input.
    pass_y : bool, default False
        Whether to call `func(X, y)` instead of `func(X)`.

    Examples
    --------
    >>> ComputedValueTransformer(np.max).fit(pd.Series([1, 7])).transform(pd.Series([2, 3])).tolist()
    [7, 7]
    """

    def __init__(self, func: Callable[..., Any], pass_y: bool = False) -> None:
        self.func = func
        self.pass_y = pass_y

    @property
    def may_use_target(self) -> bool:
        return self.pass_y

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        X = to_array_like(X)
        self.value_ = self.func(X, y) if self.pass_y else self.func(X)
        return record_input(self, X)

    def transform(self, X: Any) -> Any:
        require_fitted(self, "value_")
        X = check_input(self, X)
        return _wrap_like(X, np.full(np.shape(X), np.squeeze(np.asarray(self.value_))))

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


def _wrap_like(X: Any, array: np.ndarray) -> Any:
    """Return `array` with the container type and labels of `X`."""
    if isinstance(X, pd.Series):
        return pd.Series(array, X.index, name=X.name)
    return pd.DataFrame(array, X.index, X.columns) if isinstance(X, pd.DataFrame) else array
