"""Steps for missing values."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.eng.base import BaseTransformer
from ballet.eng.cells import replace_cells, to_cells
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.groups import group_rows
from ballet.steps.column_set import get_only_array
from ballet.steps.values import as_frame

EXTREME_MARGIN_FRACTION = 0.05
"""Of a column's range. Chosen by judgment: any positive value gives a tree the same splits."""


class NullFiller(BaseTransformer):
    """Stateless step that replaces missing values, and widens a dtype that cannot hold the replacement.

    Parameters
    ----------
    replacement : scalar, default 0.0
    isnull : callable, default pandas.isnull
        Takes the input and returns a boolean mask of the values to replace.

    Examples
    --------
    >>> NullFiller("None").transform(pd.Series([2.0, None])).tolist()
    [2.0, 'None']
    """

    def __init__(self, replacement: Any = 0.0, isnull: Callable[[Any], Any] | None = pd.isnull) -> None:
        self.replacement = replacement
        self.isnull = isnull

    def transform(self, X: Any) -> Any:
        cells = to_cells(check_input(self, X))
        isnull = self.isnull or pd.isnull
        # On one row, building the mask as a frame takes longer than the rest of the step.
        array = get_only_array(cells) if isnull is pd.isnull else None
        return replace_cells(cells, isnull(cells if array is None else array), self.replacement)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class NullIndicator(BaseTransformer):
    """Stateless step that returns 1 for each missing value and 0 for each other value.

    Examples
    --------
    >>> NullIndicator().transform(pd.Series([2.0, None])).tolist()
    [0, 1]
    """

    def transform(self, X: Any) -> Any:
        return pd.isnull(to_cells(check_input(self, X))).astype(int)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class ExtremeImputer(BaseTransformer):
    """Step that imputes numbers so that a tree can put the missing values on either side of any split.

    A column with missing values in training becomes two: in `_low` they are just below its range, and in `_high`
    just above. For a linear model, that equals a missing indicator. Any other column is imputed with its median.

    Examples
    --------
    >>> ExtremeImputer().fit_transform(pd.DataFrame({"lag": [None, 10.0, 30.0]})).to_dict("list")
    {'lag_low': [9.0, 10.0, 30.0], 'lag_high': [31.0, 10.0, 30.0]}
    """

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        self.replacements_: list[dict[str, float]] = []
        for _, column in as_frame(to_array_like(X)).astype(float).items():
            if not len(values := column[np.isfinite(column)]):
                self.replacements_.append({"": 0.0})
            elif column.hasnans:
                margin = EXTREME_MARGIN_FRACTION * (values.max() - values.min()) or 1.0
                self.replacements_.append(
                    {"_low": float(values.min() - margin), "_high": float(values.max() + margin)}
                )
            else:
                self.replacements_.append({"": float(values.median())})
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "replacements_")
        frame = as_frame(check_input(self, X))
        columns = [
            np.where(np.isnan(values), replacement, values)
            for values, replacements in zip(frame.astype(float).to_numpy().T, self.replacements_, strict=True)
            for replacement in replacements.values()
        ]
        names = self._derive_output_names(list(map(str, frame.columns)))
        return pd.DataFrame(np.column_stack(columns), frame.index, names)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [
            name + suffix
            for name, replacements in zip(input_names, self.replacements_, strict=True)
            for suffix in replacements
        ]


class LagImputer(BaseTransformer):
    """Stateless step that fills a missing value from the nearest preceding row of the batch that has one.

    Parameters
    ----------
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`. With them, values are filled within each group.

    Examples
    --------
    >>> LagImputer().transform(pd.Series([2.0, None, 5.0])).tolist()
    [2.0, 2.0, 5.0]
    """

    needs_neighbours = True

    def __init__(self, groupby_kwargs: dict[str, Any] | None = None) -> None:
        self.groupby_kwargs = groupby_kwargs

    def transform(self, X: Any) -> Any:
        return group_rows(check_input(self, X), self.groupby_kwargs).ffill()
