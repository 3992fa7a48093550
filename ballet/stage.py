"""A contributed stage: a transformation of the table that runs before every feature."""

from typing import Any, Self

import pandas as pd

from ballet.data.context import FitContext
from ballet.steps.base_contribution import BaseContribution, use_step_settings
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame


class Stage(BaseContribution):
    """Transforms the table into one with the same rows and columns, before any feature reads it.

    Parameters
    ----------
    transformer : callable, estimator, list or None
        As for a `Feature`. It returns the columns that it receives.
    input : str, list of str or callable, optional
        The columns to transform. By default, all.
    name, description, source, uses_neighbours
        As for a `Feature`.

    Examples
    --------
    >>> stage = Stage(lambda table: table.clip(lower=0), input=["age"])
    >>> stage.fit_transform(pd.DataFrame({"town": ["Ames"], "age": [-1]})).to_dict("list")
    {'town': ['Ames'], 'age': [0]}
    """

    accepts_invalid_values = True

    def __init__(
        self,
        transformer: Any,
        input: Any = None,
        name: str | None = None,
        description: str | None = None,
        source: str | None = None,
        *,
        uses_neighbours: bool = False,
    ) -> None:
        self.transformer = transformer
        self.input = input
        self.name = name
        self.description = description
        self.source = source
        self.uses_neighbours = uses_neighbours
        self._record_location()

    def fit(self, X: pd.DataFrame, y: Any = None, *, context: FitContext | None = None) -> Self:
        """Fit a copy of the steps on all rows.

        Parameters
        ----------
        X, y, context
            As for `Feature.fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> Stage(abs).fit(pd.DataFrame({"age": [-1]})).notes_
        []
        """
        self.fit_transform(X, y, context=context)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of `X` with the input columns transformed.

        Parameters
        ----------
        X : pandas.DataFrame

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> Stage(abs).fit(pd.DataFrame({"age": [1]})).transform(pd.DataFrame({"age": [-2]})).to_dict("list")
        {'age': [2]}
        """
        self._require_fitted()
        if not len(X):
            return X.copy()
        with use_step_settings():
            return self.convert_result(self._transform_chain(self.inputs_.read_columns(X)), X)

    def fit_transform(
        self, X: pd.DataFrame, y: Any = None, *, context: FitContext | None = None
    ) -> pd.DataFrame:
        """Fit, and return the transformed `X`.

        Parameters
        ----------
        X, y, context
            As for `Feature.fit`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> Stage(abs).fit_transform(pd.DataFrame({"age": [-2]})).to_dict("list")
        {'age': [2]}
        """
        return self.convert_result(self.fit_chain(X, y, context), X)

    # Aliases with the names that a Feature has, for code that runs either kind of contribution.
    transform_compact = transform
    fit_transform_compact = fit_transform

    def _get_input_selector(self) -> Any:
        return list if self.input is None else self.input

    def convert_result(self, result: Any, X: pd.DataFrame, fit: bool = False) -> pd.DataFrame:
        names, output = self.inputs_.names, as_frame(result)
        if not isinstance(result, pd.DataFrame) and output.shape[1] == len(names):
            # A ColumnTransformer returns its columns in the order of its parts.
            step_names = [str(name).rpartition("__")[2] for name in self.chain_.get_output_names() or []]
            labels = step_names if set(step_names) == set(names) else names
            output = output.set_axis(labels, axis=1).infer_objects()
        if output.shape[1] != len(names) or set(output.columns) != set(names):
            raise FeatureError(
                _describe_change(names, output, isinstance(result, pd.DataFrame)),
                "A stage returns the columns that it receives. To add a column, contribute a Feature.",
            )
        output = output.set_axis(X.index)
        if output.columns.equals(X.columns):
            return output
        table = X.copy(deep=False)
        for name, column in output.items():
            table[name] = column
        return table


def _describe_change(names: list[Any], output: pd.DataFrame, has_labels: bool) -> str:
    dropped = [name for name in names if name not in output.columns]
    added = [name for name in output.columns if name not in names]
    changes = [
        f"{verb} {labels!r:.100}" for verb, labels in (("dropped", dropped), ("added", added)) if labels
    ]
    if has_labels and changes:
        return f"The stage {' and '.join(changes)}."
    return f"The stage turned {len(names)} columns into {output.shape[1]}."
