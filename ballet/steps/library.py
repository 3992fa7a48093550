"""Adapters that pass scikit-learn's transformers the input and target in the form that they expect."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.steps.errors import FeatureError
from ballet.steps.introspection import get_sklearn_class_name, iterate_estimators
from ballet.steps.scalers import transform_numbers
from ballet.steps.step import Step
from ballet.steps.values import (
    PANDAS_TYPES,
    as_series,
    convert_nullable_column,
    convert_time_column,
    get_column_labels,
    get_dtypes,
    is_nullable,
    is_text,
    map_columns,
)
from ballet.steps.weights import fit_weighted

LIBRARY_MODULES = ("sklearn.", "category_encoders.", "feature_engine.")
TEXT_VECTORIZERS = ("CountVectorizer", "TfidfVectorizer", "HashingVectorizer")
RECORD_VECTORIZERS = ("DictVectorizer", "FeatureHasher")
# The transformers in these modules contain no other estimator and do not select columns by label.
ARRAY_MODULES = ("sklearn.preprocessing.", "sklearn.impute._base", "sklearn.decomposition.")
# These pass columns on to other estimators, which may need the times themselves.
_META_ESTIMATORS = ("ColumnTransformer", "FeatureUnion", "Pipeline")


def is_library_estimator(estimator: Any) -> bool:
    """Return whether a library defines `estimator.fit`. A subclass that overrides it is contributed code."""
    fit_owner = next((base for base in type(estimator).__mro__ if "fit" in vars(base)), type(estimator))
    return fit_owner.__module__.startswith(LIBRARY_MODULES)


def is_array_estimator(estimator: Any) -> bool:
    """Return whether `estimator` converts its input to an array before using it."""
    is_function = get_sklearn_class_name(estimator) == "FunctionTransformer"
    return type(estimator).__module__.startswith(ARRAY_MODULES) and not is_function


def has_frame_output(estimator: Any) -> bool:
    """Return whether `set_output` configured `estimator` to return DataFrames."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform", "default") != "default"


class LibraryStep(Step):
    """Any transformer from scikit-learn or a compatible library."""

    @property
    def may_use_target(self) -> bool:
        class_name = get_sklearn_class_name(self.transformer)
        is_vectorizer = class_name in (*TEXT_VECTORIZERS, *RECORD_VECTORIZERS)
        return class_name == "TargetEncoder" or not (is_vectorizer or is_array_estimator(self.transformer))

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        if y is None and get_sklearn_class_name(self.transformer) == "TargetEncoder":
            raise FeatureError("TargetEncoder needs the target, but y is None.", "Pass y to fit.")
        if any(getattr(part, "reads_outcomes", False) for part in iterate_estimators(self.transformer)):
            raise FeatureError(
                f"PastOutcomes is inside {self.name}, which is cross-fitted, so its training values would lack "
                "the latest outcomes that new rows get.",
                "Make it a step of the feature, or apply it to some columns with (columns, PastOutcomes(...)).",
            )
        target = None
        if y is not None and self.may_use_target:
            target = y.iloc[:, 0].infer_objects().to_numpy() if y.shape[1] == 1 else y.to_numpy()
        fit_weighted(self.transformer, self.prepare_input(value), target)

    def transform(self, value: Any) -> Any:
        return self.transformer.transform(self.prepare_input(value))

    def prepare_input(self, value: Any) -> Any:
        """Return documents for a text vectorizer, and otherwise a 2-D value with NaN for missing values."""
        first = self.transformer
        while get_sklearn_class_name(first) in ("FeatureUnion", "Pipeline"):
            first = (getattr(first, "transformer_list", None) or first.steps)[0][1]
        class_name = get_sklearn_class_name(first)
        if class_name in TEXT_VECTORIZERS:
            return as_series(value, class_name).astype(object).fillna("")
        if class_name in RECORD_VECTORIZERS or sparse.issparse(value):
            return value
        if not isinstance(value, PANDAS_TYPES):
            array = np.asarray(value)
            array = array[:, None] if array.ndim == 1 else array
            if array.dtype.kind not in "mM":
                return array
            return map_columns(pd.DataFrame(array), convert_time_column).to_numpy()
        frame = value.to_frame() if isinstance(value, pd.Series) else value
        dtypes = get_dtypes(frame)
        if any(map(is_nullable, dtypes)):
            frame = map_columns(frame, convert_nullable_column)
        if any(dtype.kind in "mM" for dtype in dtypes) and self._needs_numeric_times():
            frame = map_columns(frame, convert_time_column)
        return frame

    def _needs_numeric_times(self) -> bool:
        """scikit-learn casts times to float64 itself, which turns NaT into -9.2e18."""
        is_sklearn = type(self.transformer).__module__.startswith("sklearn.")
        return is_sklearn and get_sklearn_class_name(self.transformer) not in _META_ESTIMATORS

    def get_output_names(self, input_names: list[Any] | None) -> list[Any] | None:
        needs_names = input_names is not None and not hasattr(self.transformer, "feature_names_in_")
        try:
            names = list(map(str, input_names or ())) if needs_names else None
            return list(self.transformer.get_feature_names_out(names))
        except AttributeError, ValueError:
            # A meta-estimator has no names if one of its estimators has none.
            return None


class ArrayStep(LibraryStep):
    """A transformer that works on arrays. Converting the frame here avoids most of its time on few rows."""

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        self.input_labels = get_column_labels(value) if isinstance(value, pd.DataFrame) else None
        self.dtype, self.converts_to_array = None, False
        if isinstance(value, PANDAS_TYPES):
            dtypes = get_dtypes(value)
            if all(is_text(dtype) and not is_nullable(dtype) for dtype in dtypes):
                self.dtype = np.dtype(object)
            is_numeric = all(dtype in ("int64", "float64") for dtype in dtypes)
            self.converts_to_array = is_numeric or self.dtype is not None
        super().fit(value, y)

    def stack_input(self, arrays: list[Any]) -> np.ndarray | None:
        is_numeric = all(isinstance(array, np.ndarray) and array.dtype.kind in "if" for array in arrays)
        return np.array(arrays).T if self.converts_to_array and self.dtype is None and is_numeric else None

    def transform(self, value: Any) -> Any:
        prepared = self.prepare_input(value)
        result = transform_numbers(self.transformer, prepared)
        return self.transformer.transform(prepared) if result is None else result

    def prepare_input(self, value: Any) -> Any:
        if self.converts_to_array and isinstance(value, PANDAS_TYPES):
            require_input_labels(self, value)
            value = value.to_numpy(dtype=self.dtype)
        if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind not in "mM":
            return value[:, None] if value.ndim == 1 else value
        return super().prepare_input(value)


def require_input_labels(step: Any, value: Any) -> None:
    """Raise `FeatureError` if `value` has other column labels than `step` was fitted on."""
    if step.input_labels is None or not isinstance(value, pd.DataFrame):
        return
    if (labels := get_column_labels(value)) != step.input_labels:
        raise FeatureError(
            f"{step.name} was fitted on the columns {step.input_labels!r:.100}, but received {labels!r:.100}.",
            "Return the same columns for every batch: use OneHotEncoder() instead of pd.get_dummies.",
        )
