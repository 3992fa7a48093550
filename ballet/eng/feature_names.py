"""The record of a step's input and output columns, from which `get_feature_names_out` is answered.

A built-in step whose output names follow from its parameters defines `_derive_output_names(input_names)`.
For any other step, they are read from an actual output.

A `Feature` checks its own input and names its own output, so its steps record nothing unless `set_output`
was called on them. That keeps a feature's names, and the time of its `transform`, independent of this module.
"""

import copy
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from ballet.data.context import is_fitting_contribution

# The record is written through `vars`, because a contributed class may be frozen or define `__setattr__`.
_INPUT_LABELS, _OUTPUT_LABELS = "_recorded_input_labels", "_recorded_output_labels"
_AWAITS_OUTPUT = "_awaits_output"
# If an AttributeError contains this phrase, `set_output` keeps the labels that `transform` returned.
_NO_NAMES_PHRASE = "does not provide get_feature_names_out"
_SKLEARN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


def is_builtin_step(step: Any) -> bool:
    """Return whether `step` is an instance of a `ballet.eng` class itself, not of a contributed subclass."""
    return type(step).__module__.startswith("ballet.eng.")


def record_input[Step](step: Step, X: Any) -> Step:
    """Record the columns of `X` at the end of `fit`, and return `step`.

    If the output names cannot be derived, `X` is transformed to record them too, unless the caller is
    `fit_transform`. A contributed subclass records nothing here: its own `fit` may not have finished.
    """
    state = vars(step)
    if not is_builtin_step(step):
        return step
    for name in (_INPUT_LABELS, _OUTPUT_LABELS, *_SKLEARN_ATTRIBUTES):
        state.pop(name, None)
    if not _should_record(step) or (labels := _get_labels(X)) is None:
        return step
    state[_INPUT_LABELS], state["n_features_in_"] = labels, len(labels)
    if _are_names(labels):
        state["feature_names_in_"] = np.array(labels, dtype=object)
    if not hasattr(step, "_derive_output_names") and _AWAITS_OUTPUT not in state:
        with suppress(Exception):  # The caller's own call of `transform` raises it again.
            state[_OUTPUT_LABELS] = _get_output_labels(step.transform(copy.copy(X)))  # type: ignore[attr-defined]
    return step


def record_fit_transform(step: Any, X: Any, fit_transform: Any) -> Any:
    """Call `fit_transform`, which takes no argument, and record the columns of `X` and of its result."""
    state = vars(step)
    state.pop(_OUTPUT_LABELS, None)
    input_labels = _get_labels(X) if _should_record(step) else None
    if input_labels is None:
        return fit_transform()
    state[_AWAITS_OUTPUT] = True
    try:
        output = fit_transform()
    finally:
        state.pop(_AWAITS_OUTPUT, None)
    state[_INPUT_LABELS], state[_OUTPUT_LABELS] = input_labels, _get_output_labels(output)
    return output


def require_fitted(step: Any, attribute: str) -> None:
    """Raise `NotFittedError` unless `step` has `attribute`. `check_is_fitted` takes much longer."""
    if not hasattr(step, attribute):
        raise NotFittedError(f"This {type(step).__name__} is not fitted yet. Call fit first.")


def to_array_like(value: Any) -> Any:
    """Return `value`, converted to an array if it implements only the `__array__` protocol."""
    return np.asarray(value) if hasattr(value, "__array__") and not hasattr(value, "shape") else value


def check_input(step: Any, X: Any) -> Any:
    """Return `X`, or raise ValueError if its columns are incompatible with those that `step` recorded."""
    X = to_array_like(X)
    if "n_features_in_" not in vars(step) or not is_builtin_step(step):
        return X
    expected_labels, labels = vars(step)[_INPUT_LABELS], _get_labels(X)
    if labels is None or labels == expected_labels:
        return X
    # `set_output` labels the result with the recorded names, which would be wrong for other columns.
    if _has_frame_output(step) and np.ndim(X) == 2 and _are_names(labels) and _are_names(expected_labels):
        validate_data(step, X, reset=False, skip_check_array=True)
    if len(labels) != len(expected_labels):
        raise ValueError(
            f"X has {len(labels)} features, but {type(step).__name__} is expecting "
            f"{len(expected_labels)} features as input."
        )
    return X


def _get_input_names(step: Any, input_features: Any) -> list[str]:
    """Return `input_features` after checking it against the record, or if it is None, the recorded names."""
    labels = _get_record(step, _INPUT_LABELS)
    if input_features is None:
        return labels if _are_names(labels) else [f"x{position}" for position in range(len(labels))]
    names = list(map(str, input_features))
    if _are_names(labels) and names != labels:
        raise ValueError(f"input_features is not equal to feature_names_in_, which is {labels!r:.200}.")
    if len(names) != len(labels):
        raise ValueError(
            f"input_features should have length equal to number of features ({len(labels)}), got {len(names)}."
        )
    return names


def translate_labels(step: Any, labels: list[Any], input_names: list[str]) -> list[str]:
    """Return `labels` as text, with each label of an input column replaced by its entry in `input_names`."""
    names_by_label = dict(zip(_get_record(step, _INPUT_LABELS), input_names, strict=True))
    return [names_by_label.get(label, str(label)) for label in labels]


def get_output_names(step: Any, input_features: Any) -> list[str]:
    """Return the output names of `step` for the input names `input_features`, by default the recorded ones.

    Unlabeled columns take `input_names` if their number is the same, and otherwise the class name and an index.
    """
    input_names = _get_input_names(step, input_features)
    if is_builtin_step(step) and hasattr(step, "_derive_output_names"):
        return list(step._derive_output_names(input_names))
    labels = _get_record(step, _OUTPUT_LABELS)
    if _has_frame_output(step) and sum("transform" in vars(base) for base in type(step).__mro__) > 1:
        # scikit-learn would apply these names to the result of `super().transform` too.
        raise AttributeError(
            f"{type(step).__name__} {_NO_NAMES_PHRASE} under set_output, because it overrides `transform`."
        )
    if None not in labels:
        return translate_labels(step, labels, input_names)
    if len(labels) == len(input_names):
        return input_names
    return [f"{type(step).__name__.lower()}{position}" for position in range(len(labels))]


def _has_frame_output(step: Any) -> bool:
    step_setting = vars(step).get("_sklearn_output_config", {}).get("transform")
    return bool((step_setting or get_config()["transform_output"]) != "default")


def _should_record(step: Any) -> bool:
    return "_sklearn_output_config" in vars(step) or not is_fitting_contribution()


def _get_record(step: Any, name: str) -> list[Any]:
    if (labels := vars(step).get(name)) is None:
        raise NotFittedError(
            f"{type(step).__name__} {_NO_NAMES_PHRASE} until it is fitted. A subclass of "
            "BaseTransformer must be fitted by fit_transform, or define get_feature_names_out."
        )
    return list(labels)


def _are_names(labels: list[Hashable]) -> bool:
    return all(isinstance(label, str) for label in labels)


def _get_labels(value: Any) -> list[Any] | None:
    """Return the column labels of `value`, positions if it has none, or None if it is not a table."""
    if isinstance(value, pd.Series):
        return [0 if value.name is None else value.name]
    if isinstance(value, pd.DataFrame):
        return value.columns.tolist()
    if isinstance(value, list | tuple):
        has_rows = len(value) and isinstance(value[0], list | tuple | np.ndarray)
        return list(range(len(value[0]))) if has_rows else [0]
    shape: tuple[int, ...] = getattr(to_array_like(value), "shape", ())
    if len(shape) not in (1, 2):
        return None
    return list(getattr(value, "columns", range(shape[1] if len(shape) == 2 else 1)))


def _get_output_labels(output: Any) -> list[Any] | None:
    """Return the column labels of `output`, with None for each column that has only a position."""
    labels = _get_labels(output)
    return [None] * len(labels) if labels is not None and labels == list(range(len(labels))) else labels
