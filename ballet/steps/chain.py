"""Converts a contribution's `transformer` to a list of steps, and runs them in order."""

import copy
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ballet.steps.encoders import EncoderStep, LabelStep, set_target_type
from ballet.steps.errors import FeatureError
from ballet.steps.inputs import read_column, resolve_input
from ballet.steps.introspection import get_sklearn_class_name, is_estimator
from ballet.steps.library import (
    ArrayStep,
    LibraryStep,
    has_frame_output,
    is_array_estimator,
    is_library_estimator,
)
from ballet.steps.rows import find_row_permutation
from ballet.steps.step import ClassStep, FunctionStep, Step
from ballet.steps.values import (
    PANDAS_TYPES,
    as_frame,
    as_target,
    count_rows,
    get_column_labels,
    join_columns,
    take_rows,
)
from ballet.steps.weights import select_weight_rows, use_sample_weights

_LIBRARY_PACKAGES = {"ballet", "sklearn", "pandas", "numpy", "scipy", "pyarrow", *sys.stdlib_module_names}


class ChainState(NamedTuple):
    """The input of step `next_step`. Row i of `value` is row `order[i]` of the chain's input."""

    value: Any
    order: np.ndarray | None = None
    next_step: int = 0

    def restore_order(self) -> Any:
        """Return `value` in the row order of the chain's input."""
        return self.value if self.order is None else take_rows(self.value, np.argsort(self.order))


class Chain:
    """Runs a copy of the steps of `transformer`, and returns one row per input row, in input order."""

    def __init__(self, transformer: Any) -> None:
        self.steps = list(_create_steps(transformer))
        self.labels: list[list[Any] | None] = [None]
        """The column labels of the input and of each step's output."""

    @property
    def may_use_target(self) -> bool:
        return any(step.may_use_target for step in self.steps)

    @property
    def needs_frame(self) -> bool:
        """False if the first step treats a Series like a DataFrame of that one column."""
        return bool(self.steps) and not isinstance(self.steps[0], ArrayStep | EncoderStep)

    def fit(self, value: Any, y: Any = None) -> Self:
        self.fit_transform(value, y)
        return self

    def fit_transform(self, value: Any, y: Any = None) -> Any:
        self.labels = [get_column_labels(value)]
        return self._run_steps(ChainState(value), y, fit=True)

    def transform(self, value: Any, recreate_input: Callable[[], Any] | None = None) -> Any:
        """With `recreate_input`, which returns `value` again, the first step may modify `value` uncopied."""
        state = ChainState(value)
        if recreate_input and self.steps:
            state = self.run_segment(state, recreate_input=recreate_input)
        return self._run_steps(state, None, fit=False)

    def get_output_names(self) -> list[Any] | None:
        """Return the result's column names, or None if a step does not provide them."""
        names = self.labels[0]
        for step, labels in zip(self.steps, self.labels[1:], strict=True):
            names = labels or step.get_output_names(names)
        return names

    def _run_steps(self, state: ChainState, y: Any, fit: bool) -> Any:
        while state.next_step < len(self.steps):
            state = self.run_segment(state, y, fit)
        return state.restore_order()

    def run_segment(
        self,
        state: ChainState,
        y: Any = None,
        fit: bool = False,
        recreate_input: Callable[[], Any] | None = None,
    ) -> ChainState:
        """Run the steps from `state` until the row count is restored, which usually takes one step.

        A step may change the row count if a later one restores it, as `explode` and `groupby` do.
        """
        value, order, start = state
        row_count, input_index = count_rows(value), value.index if recreate_input else None
        for index in range(start, len(self.steps)):
            if fit:
                is_reshaped = index > start  # No weight belongs to the rows of such a value.
                with use_sample_weights(None) if is_reshaped else select_weight_rows(order):
                    value = self._run_step(index, value, _align_target(y, value, order), fit)
            else:
                value = self._run_step(
                    index, value, None, fit, in_place=bool(recreate_input) and index == start
                )
            if count_rows(value) == row_count:
                if recreate_input and (
                    not isinstance(value, PANDAS_TYPES) or value.index.equals(input_index)
                ):
                    return ChainState(value, order, index + 1)
                permutation = find_row_permutation(
                    recreate_input() if recreate_input else state.value,
                    value,
                    lambda rows, steps=self.steps[start : index + 1]: reduce(_apply_step, steps, rows),  # type: ignore[misc]
                    self.steps[index].name,
                )
                if permutation is not None:
                    order = permutation if order is None else order[permutation]
                return ChainState(value, order, index + 1)
        result_row_count = count_rows(value)
        outcome = f"one {type(value).__name__}" if result_row_count is None else f"{result_row_count:,} rows"
        raise FeatureError(
            f"The step {self.steps[start].name} turned {row_count:,} rows into {outcome}.",
            "Return one row per input row: fill missing values instead of dropping them, "
            "and use groupby(...).transform instead of an aggregation.",
        )

    def _run_step(
        self, index: int, value: Any, y: pd.DataFrame | None, fit: bool, in_place: bool = False
    ) -> Any:
        step = self.steps[index]
        transform = (
            step.transform_training if fit else step.transform_in_place if in_place else step.transform
        )
        try:
            if fit:
                if y is not None:
                    set_target_type(step, y)
                step.fit(value, y)
            result = transform(value)
        except Exception as error:
            if not _has_contributed_frame(error):
                error.add_note(f"Raised by {step.name}, step {index + 1} of {len(self.steps)}.")
            raise
        if result is None:
            raise FeatureError(f"{step.name}, step {index + 1}, returned nothing.", "Return the values.")
        if fit:
            self.labels[index + 1 :] = [get_column_labels(result)]
        return result


class FeatureStep(ClassStep):
    """A nested Feature or Stage, which selects its inputs from the current frame."""

    @property
    def may_use_target(self) -> bool:
        return bool(self.transformer.may_use_target)

    def fit(self, value: Any, y: pd.DataFrame | None) -> None:
        self.transformer.fit(as_frame(value), y)

    def call_transformer(self, value: Any) -> Any:
        return self.transformer.transform(as_frame(value))

    def get_notes(self) -> list[str]:
        return list(self.transformer.notes_)


class SubsetStep(Step):
    """Transforms the `input` columns and passes the others through. The transformed columns come first.

    They keep their labels, unless `alias` renames them or their number changes.
    """

    def __init__(self, input: Any, transformer: Any, alias: str | list[str] | None = None) -> None:
        super().__init__(Chain(transformer))
        self.input, self.alias = input, alias

    @property
    def name(self) -> str:
        return "SubsetTransformer"

    @property
    def may_use_target(self) -> bool:
        return bool(self.transformer.may_use_target)

    def fit(self, value: Any, y: Any) -> None:
        frame = as_frame(value)
        self.input_names, self.is_series = resolve_input(self.input, frame)
        result = as_frame(self.transformer.fit_transform(self._select_columns(frame), y))
        self.output_names = self._create_output_names(result.shape[1])

    def transform(self, value: Any) -> pd.DataFrame:
        frame = as_frame(value)
        result = as_frame(self.transformer.transform(self._select_columns(frame)))
        result = result.set_axis(self.output_names, axis=1).set_axis(frame.index)
        return pd.concat([result, frame.drop(columns=self.input_names)], axis=1)

    def _select_columns(self, frame: pd.DataFrame) -> Any:
        columns = [read_column(frame, name) for name in self.input_names]
        return columns[0] if self.is_series else join_columns(columns, pd.Index(self.input_names))

    def _create_output_names(self, width: int) -> list[Any]:
        if isinstance(self.alias, list):
            return self.alias
        names = self.transformer.get_output_names() or []
        if self.alias is None and width == len(self.input_names):
            return names if set(names) == set(self.input_names) else self.input_names
        if (
            self.alias is None
            and len(set(names)) == width > 1
            and all(isinstance(name, str) for name in names)
        ):
            return names
        prefix = self.alias or "_".join(map(str, self.input_names))
        return [prefix] if width == 1 else [f"{prefix}_{index}" for index in range(width)]


def _create_steps(transformer: Any) -> Iterator[Step]:
    if transformer is None or (isinstance(transformer, str) and transformer == "passthrough"):
        return
    if isinstance(transformer, tuple) and len(transformer) in (2, 3) and _is_column_selector(transformer[0]):
        yield SubsetStep(*transformer)
    elif isinstance(transformer, list | tuple):
        for step in transformer:
            yield from _create_steps(step)
    elif get_sklearn_class_name(transformer) == type(transformer).__name__ == "Pipeline":
        yield from _create_steps([step for _, step in transformer.steps])
    elif is_estimator(transformer) and hasattr(transformer, "transform"):
        # sklearn.base.clone would reject classes that rename or compute their constructor arguments.
        yield _choose_adapter(transformer)(copy.deepcopy(transformer))
    elif isinstance(transformer, type) and hasattr(transformer, "fit"):
        name = transformer.__name__
        raise FeatureError(f"The step {name} is a class; expected an instance.", f"Write {name}().")
    elif callable(transformer):
        yield FunctionStep(transformer)
    else:
        advice = "Use a function, None, or an object with fit(X, y=None) and transform(X)."
        if isinstance(transformer, str):
            advice += f" If it is a column, list it with the other inputs: Feature([..., {transformer!r:.80}], step)."
        raise FeatureError(f"{transformer!r:.80} cannot be a step.", advice)


def _choose_adapter(estimator: Any) -> type[Step]:
    if getattr(type(estimator), "is_contribution", False):
        return FeatureStep
    class_name = get_sklearn_class_name(estimator)
    if not is_library_estimator(estimator) or (
        class_name == "FunctionTransformer" and not estimator.validate
    ):
        return ClassStep
    if class_name in ("LabelEncoder", "LabelBinarizer"):
        return LabelStep
    if class_name == "MultiLabelBinarizer":
        return ClassStep
    if not is_array_estimator(estimator) or has_frame_output(estimator):
        return LibraryStep
    return EncoderStep if class_name in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder") else ArrayStep


def _is_column_selector(value: Any) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list) and all(isinstance(name, str) for name in value)
    )


def _align_target(y: Any, value: Any, order: np.ndarray | None) -> pd.DataFrame | None:
    """Return `y` in the row order of `value` and with its index, which for an array is 0, 1, 2 and so on."""
    if y is None:
        return None
    y = y if order is None else take_rows(y, order)
    if count_rows(value) != len(y):
        return as_target(y, y.index if isinstance(y, PANDAS_TYPES) else pd.RangeIndex(len(y)))
    return as_target(y, value.index if isinstance(value, PANDAS_TYPES) else pd.RangeIndex(len(y)))


def _apply_step(value: Any, step: Step) -> Any:
    return step.transform(value)


def _has_contributed_frame(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.partition(".")[0] not in _LIBRARY_PACKAGES for module in modules)
