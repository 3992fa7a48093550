"""The base classes of steps, and the steps that wrap a function or another step."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ballet.eng.branches import fit_branches, transform_branches
from ballet.eng.feature_names import (
    check_input,
    get_output_names,
    is_builtin_step,
    record_fit_transform,
    record_input,
    require_fitted,
    to_array_like,
    translate_labels,
)
from ballet.eng.groups import GroupKey, apply_to_groups, iterate_groups, to_pandas
from ballet.eng.parameters import require_choices, to_list
from ballet.steps.chain import Chain, SubsetStep
from ballet.steps.errors import FeatureError
from ballet.steps.introspection import is_estimator
from ballet.steps.values import as_frame, stack_rows, take_rows
from ballet.steps.weights import select_weight_rows


class NoFitMixin:
    """Mixin that supplies `fit` to a stateless step.

    Examples
    --------
    >>> class Doubler(NoFitMixin):
    ...     def transform(self, X):
    ...         return 2 * X
    >>> Doubler().fit(np.array([1, 2])).transform(np.array([3])).tolist()
    [6]
    """

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        return self

    fit.is_no_op = True  # type: ignore[attr-defined]


class BaseTransformer(NoFitMixin, TransformerMixin, BaseEstimator):
    """Base class of the steps in `ballet.eng` and of contributed steps.

    A subclass defines `transform(X)`, and `fit(X, y=None)` if it learns from the data. Its constructor need
    not follow scikit-learn's conventions. It inherits `set_output`, and a `get_feature_names_out` that
    describes the result of the last `fit_transform`.

    Examples
    --------
    >>> class Ratio(BaseTransformer):
    ...     def transform(self, X):
    ...         return (X["price"] / X["area"]).rename("unit_price")
    >>> Ratio().set_output(transform="pandas").fit_transform(pd.DataFrame({"price": [90], "area": [30]}))
       unit_price
    0         3.0
    """

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        """Record the columns of `X`, and return the step."""
        return record_input(self, X)

    fit.is_no_op = True  # type: ignore[attr-defined]

    def fit_transform(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Any:
        """Fit to `X` and `y`, and return the transformed `X`."""
        return record_fit_transform(self, X, partial(super().fit_transform, X, y, **fit_kwargs))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns, given `input_features` or the columns seen in fitting."""
        # A contributed class may list another base class, which has this method, after this one.
        if inherited_method := getattr(super(), "get_feature_names_out", None):
            return inherited_method() if input_features is None else inherited_method(input_features)
        return np.array(get_output_names(self, input_features), dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters, or none if it does not store them under their names."""
        try:
            return dict(super().get_params(deep))
        except AttributeError, RuntimeError:
            return {}

    def __sklearn_clone__(self) -> Self:
        try:
            BaseEstimator.get_params(self, deep=False)
            clone: Self = super().__sklearn_clone__()
        except AttributeError, RuntimeError, TypeError:
            return copy.deepcopy(self)
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A contributed step may store what it learns under any name, so it always counts as fitted.
        tags.requires_fit = is_builtin_step(self) and not hasattr(self.fit, "is_no_op")
        if is_builtin_step(self):
            tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
            tags.transformer_tags.preserves_dtype = []
        return tags


class SimpleFunctionTransformer(BaseTransformer):
    """Stateless step that returns `func(X, **func_kwargs)`.

    Parameters
    ----------
    func : callable
    func_kwargs : dict, optional

    Examples
    --------
    >>> SimpleFunctionTransformer(pd.Series.clip, {"upper": 2}).transform(pd.Series([1, 5])).tolist()
    [1, 2]
    """

    def __init__(self, func: Callable[..., Any], func_kwargs: dict[str, Any] | None = None) -> None:
        self.func = func
        self.func_kwargs = func_kwargs

    def transform(self, X: Any) -> Any:
        return self.func(check_input(self, X), **(self.func_kwargs or {}))


class GroupedFunctionTransformer(BaseTransformer):
    """Stateless step that calls `func(group, **func_kwargs)` on each group of rows.

    Parameters
    ----------
    func : callable
    func_kwargs : dict, optional
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`. Without them, `func` receives the entire input.

    Examples
    --------
    >>> sales = pd.DataFrame({"shop": ["a", "b", "a"], "sold": [1, 5, 2]})
    >>> step = GroupedFunctionTransformer(pd.DataFrame.cumsum, groupby_kwargs={"by": "shop"})
    >>> step.transform(sales)["sold"].tolist()
    [1, 5, 3]
    """

    def __init__(
        self,
        func: Callable[..., Any],
        func_kwargs: dict[str, Any] | None = None,
        groupby_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.func = func
        self.func_kwargs = func_kwargs
        self.groupby_kwargs = groupby_kwargs

    def transform(self, X: Any) -> Any:
        X, function = check_input(self, X), partial(self.func, **(self.func_kwargs or {}))
        return apply_to_groups(function, X, self.groupby_kwargs) if self.groupby_kwargs else function(X)


class ConditionalTransformer(BaseTransformer):
    """Step that chooses in `fit` which columns to transform.

    Parameters
    ----------
    condition : callable
        Takes the training input and returns one boolean, or one for each column.
    satisfy_transform : step
        Applied to the columns for which `condition` is True.
    unsatisfy_transform : step, optional
        Applied to the other columns, which by default are unchanged.

    Examples
    --------
    >>> table = pd.DataFrame({"area": [100, 400], "rooms": [1, 4]})
    >>> ConditionalTransformer(lambda X: X.max() > 10, np.sqrt).fit_transform(table).to_dict("list")
    {'area': [10.0, 20.0], 'rooms': [1, 4]}
    """

    def __init__(
        self, condition: Callable[[Any], Any], satisfy_transform: Any, unsatisfy_transform: Any = None
    ) -> None:
        self.condition = condition
        self.satisfy_transform = satisfy_transform
        self.unsatisfy_transform = unsatisfy_transform

    @property
    def may_use_target(self) -> bool:
        return any(chain.may_use_target for _, chain in self.branches_)

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        X, y = to_array_like(X), to_array_like(y)
        self.branches_ = fit_branches(
            X, y, self.condition(X), self.satisfy_transform, self.unsatisfy_transform
        )
        return record_input(self, X)

    def transform(self, X: Any) -> Any:
        require_fitted(self, "branches_")
        return transform_branches(check_input(self, X), self.branches_)


class SubsetTransformer(BaseTransformer):
    """Step that transforms some columns and places them before the other columns.

    Parameters
    ----------
    input : str, list of str or callable
        The columns to transform, as in `Feature`.
    transformer : step or list of steps
    alias : str or list of str, optional
        Labels for the transformed columns, or their prefix. By default they keep their labels if their
        number is unchanged.

    Examples
    --------
    >>> table = pd.DataFrame({"rooms": [1, 4], "area": [100, 400]})
    >>> SubsetTransformer("area", np.sqrt, alias="side").fit_transform(table).to_dict("list")
    {'side': [10.0, 20.0], 'rooms': [1, 4]}
    """

    def __init__(self, input: Any, transformer: Any, alias: str | list[str] | None = None) -> None:
        self.input = input
        self.transformer = transformer
        self.alias = alias

    @property
    def may_use_target(self) -> bool:
        return self.step_.may_use_target

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        self.step_ = SubsetStep(self.input, self.transformer, self.alias)
        self.step_.fit(to_array_like(X), to_array_like(y))
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "step_")
        return self.step_.transform(check_input(self, X))


class GroupwiseTransformer(BaseTransformer):
    """Step that fits a copy of `transformer` to each group of rows, and keeps the row order and labels.

    If `transformer` adds named columns, as `OneHotEncoder` does, the output has the columns of all groups,
    and an ignored group has missing values in them.

    Parameters
    ----------
    transformer : step, class or callable
        A class or a callable is called without arguments to create each group's step.
    groupby_kwargs : dict, optional
        Arguments of `DataFrame.groupby`. Without them, all rows form one group.
    column_selection : str or list of str, optional
        The columns to transform and return. The default is all columns.
    handle_unknown : {"error", "ignore"}, default "error"
        With "ignore", a group that was not seen in `fit` is returned unchanged.
    handle_error : {"error", "ignore"}, default "error"
        With "ignore", a group on which `transformer` raises is returned unchanged.

    Examples
    --------
    >>> from sklearn.impute import SimpleImputer
    >>> table = pd.DataFrame({"town": ["a", "b", "a", "b"], "area": [10, 50, None, None]})
    >>> step = GroupwiseTransformer(SimpleImputer(), {"by": "town"}, column_selection="area")
    >>> step.fit_transform(table)["area"].tolist()
    [10.0, 50.0, 10.0, 50.0]
    """

    def __init__(
        self,
        transformer: Any,
        groupby_kwargs: dict[str, Any] | None = None,
        column_selection: str | list[str] | None = None,
        handle_unknown: Literal["error", "ignore"] = "error",
        handle_error: Literal["error", "ignore"] = "error",
    ) -> None:
        self.transformer = transformer
        self.groupby_kwargs = groupby_kwargs
        self.column_selection = column_selection
        self.handle_unknown = handle_unknown
        self.handle_error = handle_error

    @property
    def may_use_target(self) -> bool:
        return any(chain is None or chain.may_use_target for chain in self.chains_.values())

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        require_choices("handle_unknown", [self.handle_unknown], ("error", "ignore"))
        require_choices("handle_error", [self.handle_error], ("error", "ignore"))
        X, y = to_array_like(X), to_array_like(y)
        values = self._select_columns(X)
        is_factory = callable(self.transformer) and not is_estimator(self.transformer)
        self.chains_: dict[GroupKey, Chain | None] = {}
        self.group_output_names_: dict[GroupKey, list[Any]] = {}
        adds_columns = False
        for key, positions in iterate_groups(X, self.groupby_kwargs):
            chain = Chain(self.transformer() if is_factory else self.transformer)
            try:
                with select_weight_rows(positions):
                    result = chain.fit_transform(
                        values.take(positions), None if y is None else take_rows(y, positions)
                    )
            except Exception:
                if self.handle_error == "error":
                    raise
                self.chains_[key] = None
                continue
            self.chains_[key], self.group_output_names_[key] = chain, chain.get_output_names() or []
            adds_columns |= as_frame(result).shape[1] > as_frame(values).shape[1]
        name_lists = self.group_output_names_.values()
        all_names = list(dict.fromkeys(name for names in name_lists for name in names))
        self.output_names_ = all_names if adds_columns and all(name_lists) else None
        return record_input(self, X)

    def transform(self, X: Any) -> Any:
        require_fitted(self, "chains_")
        values = self._select_columns(X := check_input(self, X))
        groups = dict(iterate_groups(X, self.groupby_kwargs))
        results = [self._transform_group(key, values.take(positions)) for key, positions in groups.items()]
        result = stack_rows(results, list(groups.values())) if groups else as_frame(values)
        returns_series = isinstance(X, pd.Series) and not self.output_names_
        return result.iloc[:, 0].rename(X.name) if returns_series else result

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        labels = self.output_names_ or to_list(self.column_selection)
        return translate_labels(self, labels, input_names) or input_names

    def _select_columns(self, X: Any) -> Any:
        return to_pandas(X) if self.column_selection is None else to_pandas(X)[self.column_selection]

    def _transform_group(self, key: GroupKey, group: Any) -> pd.DataFrame:
        key_text = ", ".join(map(str, key))
        fallback = (
            pd.DataFrame(np.nan, group.index, self.output_names_) if self.output_names_ else as_frame(group)
        )
        if key not in self.chains_ and self.handle_unknown == "error":
            raise FeatureError(
                f"GroupwiseTransformer did not see the group {key_text} in fitting.",
                "Pass handle_unknown='ignore' to leave such groups unchanged.",
            )
        if (chain := self.chains_.get(key)) is None:
            return fallback
        try:
            result = as_frame(chain.transform(group))
            if self.output_names_:
                result = result.set_axis(self.group_output_names_[key], axis=1)
                result = result.reindex(columns=self.output_names_, fill_value=0)
            if result.shape != fallback.shape:
                raise FeatureError(
                    f"GroupwiseTransformer's transformer turned {fallback.shape[1]} columns into "
                    f"{result.shape[1]} for the group {key_text}.",
                    "Return the same columns for every group, or pass handle_error='ignore'.",
                )
        except Exception:
            if self.handle_error == "error":
                raise
            return fallback
        if set(result.columns) == set(fallback.columns) and result.columns.is_unique:
            result = result[fallback.columns]
        return result.set_axis(fallback.columns, axis=1).set_axis(fallback.index)
