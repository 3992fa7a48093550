"""A contributed feature: input columns, and the steps that transform them into numbers."""

import re
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from ballet.data.arrays import Matrix
from ballet.data.context import FitContext
from ballet.steps.base_contribution import BaseContribution, use_step_settings
from ballet.steps.column_set import ColumnSet
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_matrix, to_dense

__all__ = ["Feature", "FeatureError"]


class Feature(TransformerMixin, BaseContribution):
    """Transforms some columns of a table into one or more numeric columns.

    Parameters
    ----------
    input : str, list of str or callable
        A column name, a list of names, or a function from the training table to names.
    transformer : callable, estimator, list or None
        A function, an object with `fit` and `transform`, or a list of these, which run in order. Fitting
        uses a copy.
    name : str, optional
        A title. In snake case, it is the default prefix of the output column names.
    description : str, optional
    output : str or list of str, optional
        The output column names, or their prefix.
    source : str, optional
        The dotted name of the module that defines the feature. A project sets it.
    options : dict, optional
        Arbitrary metadata.
    uses_neighbours : bool, default False
        Whether a row's values depend on other rows of its batch.

    Attributes
    ----------
    notes_ : list of str
        The adjustments that fitting made to the steps.
    width_ : int
        The number of output columns.

    Examples
    --------
    >>> rooms = Feature("rooms", np.sqrt)
    >>> rooms.fit_transform(pd.DataFrame({"rooms": [4, 9]})).tolist()
    [[2.0], [3.0]]
    """

    def __init__(
        self,
        input: Any,
        transformer: Any,
        name: str | None = None,
        description: str | None = None,
        output: str | list[str] | None = None,
        source: str | None = None,
        options: dict[str, Any] | None = None,
        *,
        uses_neighbours: bool = False,
    ) -> None:
        self.input = input
        self.transformer = transformer
        self.name = name
        self.description = description
        self.output = output
        self.source = source
        self.options = options
        self.uses_neighbours = uses_neighbours
        self._record_location()

    def fit(self, X: pd.DataFrame, y: Any = None, *, context: FitContext | None = None) -> Self:
        """Fit a copy of the steps on all rows.

        Parameters
        ----------
        X : pandas.DataFrame
        y : array-like, optional
            The target, matched to `X` by position.
        context : FitContext, optional
            The problem type and the side tables. A pipeline passes it.

        Returns
        -------
        self

        Examples
        --------
        >>> Feature(["a", "b"], None).fit(pd.DataFrame({"a": [1], "b": [2]})).width_
        2
        """
        self.fit_transform_compact(X, y, context=context)
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """Compute the feature's values. NaN and infinity are not replaced.

        Parameters
        ----------
        X : pandas.DataFrame

        Returns
        -------
        numpy.ndarray of float64, shape (len(X), width_)

        Examples
        --------
        >>> feature = Feature("rooms", np.negative).fit(pd.DataFrame({"rooms": [1]}))
        >>> feature.transform(pd.DataFrame({"rooms": [3, None]})).tolist()
        [[-3.0], [nan]]
        """
        return to_dense(self.transform_compact(X))

    def fit_transform(
        self, X: pd.DataFrame, y: Any = None, *, context: FitContext | None = None
    ) -> np.ndarray:
        """Fit, and return the in-sample values. Only a `FeaturePipeline` computes out-of-fold values.

        Parameters
        ----------
        X, y, context
            As for `fit`.

        Returns
        -------
        numpy.ndarray of float64, shape (len(X), width_)

        Examples
        --------
        >>> Feature("rooms", lambda rooms: rooms > 3).fit_transform(pd.DataFrame({"rooms": [2, 5]})).tolist()
        [[0.0], [1.0]]
        """
        return to_dense(self.fit_transform_compact(X, y, context=context))

    def fit_transform_compact(
        self, X: pd.DataFrame, y: Any = None, *, context: FitContext | None = None
    ) -> Matrix:
        """Like `fit_transform`, but a sparse result stays sparse.

        Parameters
        ----------
        X, y, context
            As for `fit`.

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_array

        Examples
        --------
        >>> from ballet.eng.external import OneHotEncoder
        >>> Feature("town", OneHotEncoder()).fit_transform_compact(pd.DataFrame({"town": ["a", "b"]})).nnz
        2
        """
        return self.convert_result(self.fit_chain(X, y, context), X, fit=True)

    def transform_compact(self, X: pd.DataFrame) -> Matrix:
        """Like `transform`, but a sparse result stays sparse.

        Parameters
        ----------
        X : pandas.DataFrame

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_array

        Examples
        --------
        >>> from ballet.eng.external import OneHotEncoder
        >>> table = pd.DataFrame({"town": ["a", "b"]})
        >>> Feature("town", OneHotEncoder()).fit(table).transform_compact(table.head(1)).nnz
        1
        """
        self._require_fitted()
        with use_step_settings():
            return self.transform_columns(self.inputs_.read_columns(X))

    def transform_columns(self, columns: ColumnSet) -> Matrix:
        """Transform the result of `inputs_.read_columns`. The caller applies `use_step_settings`."""
        return (
            self.convert_result(self._transform_chain(columns))
            if len(columns)
            else np.empty((0, self.width_))
        )

    def convert_result(self, result: Any, X: pd.DataFrame | None = None, fit: bool = False) -> Matrix:
        matrix = as_matrix(result)
        if fit:
            self.width_ = int(matrix.shape[1])
        if not self.width_:
            raise FeatureError(
                "The result has no columns.",
                "Return at least one. SimpleImputer drops a column whose values are all missing.",
            )
        if matrix.shape[1] != self.width_:
            raise FeatureError(
                f"The result had {self.width_} columns in training, and has {matrix.shape[1]} for these rows.",
                "Learn the columns in fit: use OneHotEncoder() instead of pd.get_dummies.",
            )
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output column names. A pipeline escapes them and makes them unique.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        numpy.ndarray of str

        Examples
        --------
        >>> Feature("area", np.log, name="Log area").fit(pd.DataFrame({"area": [1]})).get_feature_names_out()
        array(['log_area'], dtype=object)
        """
        self._require_fitted()
        if isinstance(self.output, list | tuple) and len(self.output) == self.width_:
            return np.array([str(name) for name in self.output], dtype=object)
        joined_inputs = "_".join(map(str, self.inputs_.names))
        prefix = create_output_prefix(self.output, self.name, self.inputs_.names)
        if self.width_ == 1:
            return np.array([prefix], dtype=object)
        suffixes = self._get_step_output_names() or map(str, range(self.width_))
        input_prefix = f"{joined_inputs}_" if len(self.inputs_.names) == 1 else ""
        return np.array(
            [f"{prefix}_{suffix.removeprefix(input_prefix)}" for suffix in suffixes], dtype=object
        )

    def _get_step_output_names(self) -> list[str] | None:
        """Return the steps' names for the output columns, if they are unique and differ from the inputs."""
        labels = self.chain_.get_output_names() or []
        names = [str(label) for label in labels]
        if all(name.startswith("x0_") for name in names):
            names = [name.removeprefix("x0_") for name in names]
        return names if len(set(names)) == self.width_ and labels != self.inputs_.names else None


def create_output_prefix(output: Any, name: str | None, input_names: list[Any]) -> str:
    """Return the name of a feature's only column, or the prefix of its columns' names."""
    return (
        (output if isinstance(output, str) else "")
        or _convert_to_snake_case(name or "")
        or "_".join(map(str, input_names))
    )


def _convert_to_snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()
