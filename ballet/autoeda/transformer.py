"""Exploration as a scikit-learn transformer, with one output column per selected view."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from ballet.autoeda.actions import State
from ballet.autoeda.conversion import convert_values
from ballet.autoeda.decoding import select_views
from ballet.autoeda.group_encoding import GroupEncoder, compute_filter_mask, compute_overall_mean
from ballet.autoeda.policy import Policy
from ballet.autoeda.report.comparisons import Comparison, build_title
from ballet.autoeda.report.messages import render_text
from ballet.autoeda.table import MIN_ROWS, EncodedTable
from ballet.data.context import get_fit_context
from ballet.errors import BalletError

# The default of scikit-learn's TargetEncoder.
FOLD_COUNT = 5


class AutoEDA(TransformerMixin, BaseEstimator):
    """Explore the training rows, and output one column per selected grouping or filter.

    With a target, a grouping's column is the smoothed target mean of the row's group. Without one, it is the
    group's fraction of the rows, or the mean that the view displays. A filter's column is 1 for the rows
    that match it and 0 for the others.

    Parameters
    ----------
    groups : int, default=10
        The number of grouping columns.
    filters : int, default=2
        The number of filter columns.
    policy : Policy, str or Path, optional
        A policy, or the path of a policy file. Defaults to `Policy.load_default()`.
    seed : int, default=0
        The random seed of the exploration and of the folds.

    Attributes
    ----------
    views_ : list of str or None
        The title of each output column's view. A column without a view has None, and is constant.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The input column names. Defined only if `X` has column names.

    Examples
    --------
    >>> homes = pd.DataFrame({"town": ["north", "south"] * 20})
    >>> AutoEDA(groups=1, filters=0).fit(homes, [1, 0] * 20).transform(homes.head(2)).round(2)
    array([[0.83],
           [0.17]])
    """

    def __init__(
        self, groups: int = 10, filters: int = 2, policy: Policy | str | Path | None = None, seed: int = 0
    ) -> None:
        self.groups = groups
        self.filters = filters
        self.policy = policy
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select the views and compute their aggregates.

        Parameters
        ----------
        X : DataFrame, Series or array-like of shape (n_samples, n_features)
            The training rows, with columns of any dtype.
        y : array-like of shape (n_samples,), optional
            The numeric or categorical target.

        Examples
        --------
        >>> homes = pd.DataFrame({"town": ["north", "south"] * 20})
        >>> AutoEDA(groups=1, filters=0).fit(homes, [1, 0] * 20).views_
        ['Mean target by town']
        """
        self._fit_views(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and transform the training rows with out-of-fold target means, as `TargetEncoder` does.

        Parameters
        ----------
        X : DataFrame, Series or array-like of shape (n_samples, n_features)
            The training rows, with columns of any dtype.
        y : array-like of shape (n_samples,), optional
            The numeric or categorical target.

        Returns
        -------
        ndarray of shape (n_samples, groups + filters)

        Examples
        --------
        >>> homes = pd.DataFrame({"town": ["north", "south"] * 20})
        >>> AutoEDA(groups=2, filters=1).fit_transform(homes, [1, 0] * 20).shape
        (40, 3)
        """
        table = self._fit_views(X, y)
        values = self._compute_columns(table.frame)
        if table.target:
            fold_indices = np.random.default_rng(self.seed).permutation(len(values)) % FOLD_COUNT
            for index, column in enumerate(self.columns_):
                if isinstance(column, GroupEncoder):
                    values[:, index] = column.compute_out_of_fold_means(table, fold_indices)
        return values

    def transform(self, X: Any) -> np.ndarray:
        """Compute the column of each view.

        Parameters
        ----------
        X : DataFrame, Series or array-like of shape (n_samples, n_features)
            The rows to transform. A DataFrame needs only the columns that the views use, in any order.

        Returns
        -------
        ndarray of shape (n_samples, groups + filters)

        Examples
        --------
        An unseen category gets the overall mean.

        >>> homes = pd.DataFrame({"town": ["north", "south"] * 20})
        >>> AutoEDA(groups=1, filters=0).fit(homes, [1, 0] * 20).transform(pd.DataFrame({"town": ["east"]}))
        array([[0.5]])
        """
        check_is_fitted(self)
        frame = _convert_to_frame(X, min_rows=0)
        is_array = not isinstance(X, pd.DataFrame) and not _has_column_names(frame)
        if is_array or not (hasattr(self, "feature_names_in_") or self.conversions_.keys() <= set(frame)):
            # As in scikit-learn, columns are matched by position if either input has no names.
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but AutoEDA is expecting {self.n_features_in_} "
                    "features as input."
                )
            frame.columns = getattr(self, "feature_names_in_", _get_default_names(frame))
        if missing_names := [name for name in self.conversions_ if name not in frame]:
            raise ValueError(f"X is missing the columns {missing_names}, which AutoEDA was fitted with.")
        return self._compute_columns(frame)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return positional output names, which are equal for all fits. `views_` describes each column.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input column names. They are validated, and do not affect the result.

        Examples
        --------
        >>> homes = pd.DataFrame({"town": ["north", "south"] * 20})
        >>> AutoEDA(groups=2, filters=1).fit(homes).get_feature_names_out()
        array(['group_0', 'group_1', 'filter_0'], dtype=object)
        """
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise ValueError(f"input_features is not equal to feature_names_in_: got {input_features}.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to n_features_in_ ({self.n_features_in_}); "
                    f"got {len(input_features)}."
                )
        names = [f"group_{index}" for index in range(self.groups)]
        return np.array(names + [f"filter_{index}" for index in range(self.filters)], dtype=object)

    def _fit_views(self, X: Any, y: Any) -> EncodedTable:
        if min(self.groups, self.filters) < 0 or self.groups + self.filters < 1:
            raise ValueError(
                f"AutoEDA got groups={self.groups} and filters={self.filters}; "
                "expected non-negative values with a sum of at least 1."
            )
        frame = _convert_to_frame(X, min_rows=MIN_ROWS)
        self.n_features_in_ = frame.shape[1]
        if _has_column_names(frame):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        table = _encode_training_data(frame, y)
        policy = self.policy or Policy.load_default()
        if not isinstance(policy, Policy):
            policy = Policy.load(policy)
        nodes = select_views(table, policy, self.groups, self.filters, self.seed)
        views = [node.display.state for node in nodes]

        grouped_views = _assign_output_indices([view for view in views if view.groups], self.groups)
        filtered_views = _assign_output_indices([view for view in views if not view.groups], self.filters)
        self.views_ = [
            _format_title(view, table) if view else None for view in grouped_views + filtered_views
        ]
        self.columns_: list[GroupEncoder | State | float] = [
            GroupEncoder.fit(view, table) if view else compute_overall_mean(table) for view in grouped_views
        ]
        self.columns_ += [view or 0.0 for view in filtered_views]
        used_names = {name for view in views for name in view.input_columns}
        self.conversions_ = {name: table.get_input_conversion(name) for name in frame if name in used_names}
        return table

    def _compute_columns(self, frame: pd.DataFrame) -> np.ndarray:
        converted = {
            name: convert_values(frame[name], conversion) for name, conversion in self.conversions_.items()
        }
        frame = pd.DataFrame(converted, index=frame.index)
        values = np.empty((len(frame), len(self.columns_)))
        for index, column in enumerate(self.columns_):
            if isinstance(column, GroupEncoder):
                values[:, index] = column.transform(frame)
            else:
                values[:, index] = compute_filter_mask(frame, column) if isinstance(column, State) else column
        return values


def _convert_to_frame(X: Any, min_rows: int) -> pd.DataFrame:
    """Return `X` as a DataFrame with string column names. Reject sparse, complex and empty arrays."""
    # Lists and dicts go to pandas directly: NumPy would cast a mix of numbers and strings to strings.
    if issparse(X) or not isinstance(X, pd.DataFrame | pd.Series | list | dict):
        X = check_array(X, dtype=None, ensure_all_finite=False, ensure_2d=False, ensure_min_samples=min_rows)
    return pd.DataFrame(X).rename(columns=str).reset_index(drop=True)


def _get_default_names(frame: pd.DataFrame) -> list[str]:
    return [str(index) for index in range(frame.shape[1])]


def _has_column_names(frame: pd.DataFrame) -> bool:
    return list(frame) != _get_default_names(frame)


def _encode_training_data(frame: pd.DataFrame, y: Any) -> EncodedTable:
    target_name = None
    if y is not None:
        target = _convert_to_frame(y, min_rows=0)
        if target.shape != (len(frame), 1):
            raise ValueError(f"y has shape {target.shape}; expected one column of {len(frame)} rows.")
        target_name = "target"
        while target_name in frame:
            target_name += "_"
        frame = pd.concat([frame, target.set_axis([target_name], axis=1)], axis=1)
    try:
        return EncodedTable(frame, target_name, get_fit_context().problem)
    except BalletError as error:  # scikit-learn estimators report invalid data with ValueError.
        raise ValueError(str(error)) from None


def _assign_output_indices(views: list[State], column_count: int) -> list[State | None]:
    """Position `views` by a hash of their column names, with linear probing.

    A view then usually has the same output index in fits on different folds.
    """
    assigned: list[State | None] = [None] * column_count
    for view in views:
        index = zlib.crc32("\n".join(sorted(view.input_columns)).encode(errors="replace")) % column_count
        while assigned[index] is not None:
            index = (index + 1) % column_count
        assigned[index] = view
    return assigned


def _format_title(view: State, table: EncodedTable) -> str:
    comparison = Comparison(view.filters, tuple(table.columns_by_name[key] for key in view.group_keys))
    if table.target and view.groups:
        comparison = replace(comparison, outcome=table.target.column, aggregate=table.target.aggregate)
    elif grouping := view.value_aggregation:
        outcome = table.columns_by_name[grouping.agg_column]
        comparison = replace(comparison, outcome=outcome, aggregate=grouping.agg)
    return render_text(build_title(comparison, table))
