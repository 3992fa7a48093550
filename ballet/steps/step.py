"""The step interface, and the adapters for contributed functions and classes."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ballet.steps.introspection import get_step_name
from ballet.steps.values import (
    PANDAS_TYPES,
    get_columns,
    get_dtypes,
    is_numeric_column,
    is_text,
    join_columns,
    mask_nat_integers,
)
from ballet.steps.weights import get_weight_arguments


class Step:
    """One element of a `Chain`. `transformer` is the function or estimator that the contributor supplied."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    @property
    def name(self) -> str:
        return get_step_name(self.transformer)

    @property
    def may_use_target(self) -> bool:
        """After `fit`: False if the step cannot have read the target."""
        return False

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        pass

    def transform(self, value: Any) -> Any:
        raise NotImplementedError

    def transform_in_place(self, value: Any) -> Any:
        """Like `transform`, for a `value` that the step may modify."""
        return self.transform(value)

    def stack_input(self, arrays: list[Any]) -> np.ndarray | None:
        """Return a matrix that `transform` treats like a frame of the columns `arrays`, if there is one."""
        return None

    def transform_training(self, value: Any) -> Any:
        """Transform the `value` that was passed to `fit`. The step may record properties of the result."""
        return self.transform(value)

    def get_output_names(self, input_names: list[Any] | None) -> list[Any] | None:
        """Return column names for a result that has no labels, or None if they are unknown."""
        return None

    def get_notes(self) -> list[str]:
        """Return the adjustments that fitting made, for the verdict."""
        return []


class FunctionStep(Step):
    """Calls a function with a copy of its input, in whichever container the previous step returned."""

    converts_text_to_numbers = False

    def call_transformer(self, value: Any) -> Any:
        return self.transformer(value)

    def transform(self, value: Any) -> Any:
        return self.transform_in_place(_copy_value(value))

    def transform_in_place(self, value: Any) -> Any:
        result = mask_nat_integers(self.call_transformer(value))
        return _coerce_to_numbers(result) if self.converts_text_to_numbers else result

    def transform_training(self, value: Any) -> Any:
        result = mask_nat_integers(self.call_transformer(_copy_value(value)))
        self.converts_text_to_numbers = (
            isinstance(value, PANDAS_TYPES)
            and isinstance(result, PANDAS_TYPES)
            and any(is_text(dtype) for dtype in get_dtypes(value))
            and all(
                dtype.kind in "biuf" or is_numeric_column(column)
                for dtype, column in zip(get_dtypes(result), get_columns(result), strict=True)
            )
        )
        return _coerce_to_numbers(result) if self.converts_text_to_numbers else result


class ClassStep(FunctionStep):
    """Fits an estimator that need not follow scikit-learn's conventions."""

    @property
    def may_use_target(self) -> bool:
        estimator_type = type(self.transformer)
        if estimator_type.__module__.startswith("ballet.") and "may_use_target" in vars(estimator_type):
            return bool(self.transformer.may_use_target)
        is_function = estimator_type.__module__ == "sklearn.preprocessing._function_transformer"
        return not (is_function or self._is_stateless)

    @property
    def _is_stateless(self) -> bool:
        return getattr(self.transformer.fit, "is_no_op", False)

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        if self._is_stateless:
            return
        fit, value, target = self.transformer.fit, _copy_value(value), None if y is None else y.copy()
        if weight_arguments := get_weight_arguments(fit, value):
            fit = partial(fit, **weight_arguments)
        if _accepts_arguments(fit, value, target):
            fit(value, target)
        elif _accepts_arguments(fit, value, y=target):
            fit(value, y=target)
        else:
            fit(value)

    def call_transformer(self, value: Any) -> Any:
        return self.transformer.transform(value)

    def get_output_names(self, input_names: list[Any] | None) -> list[Any] | None:
        try:
            return list(self.transformer.get_feature_names_out())
        except AttributeError, TypeError, ValueError:
            # Many classes lack this method, or inherit it without setting the attributes that it reads.
            return None


def _copy_value(value: Any) -> Any:
    """Copy `value`, so that an assignment in `fit` does not change the input of `transform`."""
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    return value.copy(deep=False) if isinstance(value, PANDAS_TYPES) else value


def _accepts_arguments(function: Callable[..., Any], *args: Any, **kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _coerce_to_numbers(result: Any) -> Any:
    """`replace({"good": 2})` returns numbers of dtype object and leaves an unseen category, which becomes NaN."""
    if not isinstance(result, PANDAS_TYPES) or not any(is_text(dtype) for dtype in get_dtypes(result)):
        return result
    columns = [pd.to_numeric(column.astype(object), errors="coerce") for column in get_columns(result)]
    return columns[0] if isinstance(result, pd.Series) else join_columns(columns, result.columns)
