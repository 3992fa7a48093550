"""Adapters that make scikit-learn's categorical encoders accept unseen categories."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from ballet.data.context import get_fit_context
from ballet.information import infer_problem
from ballet.steps.column_set import get_only_array
from ballet.steps.introspection import get_sklearn_class_name, iterate_estimators
from ballet.steps.library import LibraryStep, require_input_labels
from ballet.steps.step import Step
from ballet.steps.values import (
    as_series,
    convert_nullable_column,
    get_column_labels,
    get_columns,
    is_nullable,
    take_row,
)

UNSEEN_CODE = -1
# Below this row count, deduplicating a batch costs more than encoding its duplicates (benchmarks/pipeline.py).
MIN_ROWS_TO_DEDUPLICATE = 200
# Bounds the memory of one encoder's cache of encoded categories, in matrix elements.
MAX_CACHE_SIZE = 100_000


def allow_unseen_categories(estimator: Any) -> str | None:
    """Configure the fitted `estimator` to accept unseen categories. Return a note if that changed it."""
    if getattr(estimator, "handle_unknown", None) != "error":
        return None
    class_name = get_sklearn_class_name(estimator)
    if class_name == "OneHotEncoder":
        estimator.handle_unknown = "ignore"
        return _format_unseen_note(class_name, "all zeros")
    if class_name == "OrdinalEncoder" and np.dtype(estimator.dtype).kind != "u":
        estimator.handle_unknown, estimator.unknown_value = "use_encoded_value", UNSEEN_CODE
        return _format_unseen_note(class_name, UNSEEN_CODE)
    if getattr(estimator, "handle_error", None) == "ignore":
        estimator.handle_unknown = "ignore"
        return (
            f"{type(estimator).__name__} ignores errors, so it also passes unseen groups through unchanged."
        )
    return None


def _format_unseen_note(step_name: str, encoding: object) -> str:
    return f"{step_name} was made to tolerate unseen categories: they become {encoding}."


def set_target_type(root: Any, y: pd.DataFrame) -> None:
    """Tell each TargetEncoder in `root` if `y` is continuous. By default it treats integers as classes."""
    for estimator in iterate_estimators(root):
        is_unset = getattr(estimator, "target_type", None) == "auto"
        if is_unset and get_sklearn_class_name(estimator) == "TargetEncoder" and is_regression(y):
            estimator.target_type = "continuous"


def is_regression(y: pd.DataFrame) -> bool:
    """Return whether the fit in progress, whose target is `y`, is for a regression problem."""
    return (get_fit_context().problem or infer_problem(y.iloc[:, 0])) == "regression"


class EncoderStep(LibraryStep):
    """OneHotEncoder, OrdinalEncoder or TargetEncoder.

    Each distinct row of a batch is encoded once. For a single column, the training categories are cached.
    """

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        encoder = self.transformer
        self.input_labels = get_column_labels(value) if isinstance(value, pd.DataFrame) else None
        self.cache_indices: dict[Any, int] = {}
        if not (self.may_use_target or encoder.min_frequency or encoder.max_categories):
            value = _deduplicate_rows(value)[0]
        arrays = _get_arrays(value)
        self.is_object = [array.dtype.kind in "OUmM" for array in arrays]
        # NullFiller("None") on a numeric column mixes numbers and text, which scikit-learn cannot sort.
        infers_categories = isinstance(encoder.categories, str)
        self.is_mixed = [
            infers_categories and infer_dtype(array) in ("mixed", "mixed-integer") for array in arrays
        ]
        super().fit(value, y)

    def transform_training(self, value: Any) -> Any:
        distinct_rows, inverse = _deduplicate_rows(value)
        encoded = self.transformer.transform(self.prepare_input(distinct_rows))
        if len(self.is_mixed) == 1 and encoded.size <= MAX_CACHE_SIZE:
            self.cache = encoded.copy()
            self.cache_indices = {key: index for index, key in enumerate(_get_cache_keys(distinct_rows))}
        return encoded if inverse is None else encoded[inverse]

    def stack_input(self, arrays: list[Any]) -> np.ndarray | None:
        if len(arrays) > 1 or len(array := arrays[0]) >= MIN_ROWS_TO_DEDUPLICATE or is_nullable(array.dtype):
            return None
        if isinstance(array, pd.arrays.ArrowStringArray):
            cells = array.__arrow_array__().to_pylist()
            return np.array([np.nan if cell is None else cell for cell in cells], object)[:, None]
        return array[:, None].copy() if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" else None

    def transform(self, value: Any) -> Any:
        require_input_labels(self, value)
        if (array := get_only_array(value)) is not None:
            stacked = self.stack_input([array])
            value = value if stacked is None else stacked
        distinct_rows, inverse = _deduplicate_rows(value)
        if self.cache_indices:
            indices = [self.cache_indices.get(key) for key in _get_cache_keys(distinct_rows)]
            if len(indices) == 1 and inverse is None and indices[0] is not None:
                return take_row(self.cache, indices[0])
            if None not in indices:
                return self.cache[np.array(indices) if inverse is None else np.array(indices)[inverse]]
        encoded = self.transformer.transform(self.prepare_input(distinct_rows))
        return encoded if inverse is None else encoded[inverse]

    def prepare_input(self, value: Any) -> Any:
        arrays = _get_arrays(value)
        if len(arrays) != len(self.is_mixed):
            return super().prepare_input(value)
        arrays = [
            _convert_to_text(array) if is_mixed else array.astype(object, copy=False) if is_object else array
            for array, is_object, is_mixed in zip(arrays, self.is_object, self.is_mixed, strict=True)
        ]
        if len({array.dtype for array in arrays}) == 1:
            return np.column_stack(arrays)
        return pd.DataFrame(
            {index: pd.Series(array, dtype=array.dtype) for index, array in enumerate(arrays)}
        )


def _get_arrays(value: Any) -> list[np.ndarray]:
    if isinstance(value, np.ndarray):
        return list(value.reshape(len(value), -1).T)
    columns = [convert_nullable_column(column, exact=True) for column in get_columns(value)]
    # Times with a zone become objects, among which the encoders accept None but not NaT.
    return [
        column.to_numpy(object, na_value=None) if getattr(column.dtype, "tz", None) else column.to_numpy()
        for column in columns
    ]


def _get_cache_keys(value: Any) -> list[Any]:
    """Return the values of the first column as dictionary keys. NaN needs a substitute, as NaN != NaN."""
    cells = _get_arrays(value)[0].tolist()
    return [("NaN",) if isinstance(cell, float) and cell != cell else cell for cell in cells]


def _deduplicate_rows(value: Any) -> tuple[Any, np.ndarray | None]:
    """Return the distinct rows of `value`, and each row's index among them (None if nothing was removed)."""
    if not isinstance(value, np.ndarray | pd.Series | pd.DataFrame) or len(value) < MIN_ROWS_TO_DEDUPLICATE:
        return value, None
    inverse = np.zeros(len(value), dtype=np.intp)
    for position, column in enumerate(
        _get_arrays(value) if isinstance(value, np.ndarray) else get_columns(value)
    ):
        codes, categories = pd.factorize(column)
        if column.dtype == np.dtype(object) and (is_missing := codes < 0).any():
            # The encoders distinguish None from NaN.
            codes[is_missing] -= np.equal(np.asarray(column)[is_missing].astype(str), "None")
        is_compact = position == 0 and codes.min() >= 0
        inverse = codes if is_compact else pd.factorize(inverse * (len(categories) + 2) + codes + 2)[0]
    representatives = np.empty(inverse.max() + 1, dtype=np.intp)
    representatives[inverse] = np.arange(len(inverse))
    return value.take(representatives, axis=0), inverse


def _convert_to_text(array: np.ndarray) -> np.ndarray:
    cells = [
        cell if isinstance(cell, str) or pd.isna(cell) else str(cell).removesuffix(".0") for cell in array
    ]
    return np.array(cells, dtype=object)


class LabelStep(Step):
    """LabelEncoder or LabelBinarizer, which are designed for targets and have no `fit(X, y)`."""

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        column = as_series(value, self.name)
        self.transformer.fit(column.dropna().drop_duplicates().to_numpy())
        self.classes = pd.Index(
            [*self.transformer.classes_, *([np.nan] if column.hasnans else [])], dtype=object
        )
        self.is_binarizer = get_sklearn_class_name(self.transformer) == "LabelBinarizer"

    def transform(self, value: Any) -> Any:
        column = as_series(value, self.name).astype(object)
        codes = self.classes.get_indexer(pd.Index(column.where(column.notna(), np.nan), dtype=object))
        if not self.is_binarizer:
            return codes
        class_count = len(self.classes)
        indicators = codes[:, None] == (np.arange(class_count) if class_count > 2 else np.array([1]))
        result = np.where(indicators, self.transformer.pos_label, self.transformer.neg_label)
        return sparse.csr_array(result) if self.transformer.sparse_output else result

    def get_output_names(self, input_names: list[Any] | None) -> list[Any] | None:
        return list(self.classes) if self.is_binarizer and len(self.classes) > 2 else input_names

    def get_notes(self) -> list[str]:
        return [_format_unseen_note(self.name, "all zeros" if self.is_binarizer else UNSEEN_CODE)]
