"""Recovers the constructor arguments that reproduce an object."""

import inspect
from annotationlib import Format
from collections.abc import Iterable
from typing import Any

from ballet.client.definitions import map_parameters_to_attributes

_MISSING = object()


class ReconstructionError(Exception):
    """An object cannot be reproduced by a constructor call. The message is a noun phrase that describes it."""


def is_fitted(value: Any) -> bool:
    """Return whether `value` is an estimator with a fitted attribute, by scikit-learn's naming convention."""
    attributes = getattr(value, "__dict__", ())
    return hasattr(value, "fit") and any(
        name.endswith("_") and not name.startswith("__") for name in attributes
    )


def get_constructor_arguments(value: Any) -> dict[str, Any]:
    """Return the non-default constructor arguments of `value`, read from the attributes that store them."""
    cls = type(value)
    try:
        parameters = _get_parameters(cls)
    except (TypeError, ValueError) as error:
        raise ReconstructionError(f"a {cls.__name__}, which cannot be written as source") from error
    arguments = {}
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        argument = getattr(value, parameter.name, _MISSING)
        if argument is _MISSING:
            attribute = map_parameters_to_attributes(cls).get(parameter.name, parameter.name)
            argument = getattr(value, attribute, _MISSING)
        if argument is _MISSING and parameter.default is parameter.empty:
            raise _create_storage_error(cls, f"its argument `{parameter.name}`")
        if argument is not _MISSING and not _are_states_equal(argument, parameter.default):
            arguments[parameter.name] = argument
    return arguments


def find_modified_attributes(value: Any, arguments: dict[str, Any]) -> list[str]:
    """Return the attributes of `value` that differ from those of a new instance constructed with `arguments`."""
    cls = type(value)
    try:
        initial_state = vars(cls(**arguments))
    except Exception as error:
        raise _create_storage_error(cls, "its arguments") from error
    return [
        name
        for name, attribute in vars(value).items()
        if not _are_states_equal(attribute, initial_state.get(name, _MISSING))
    ]


def get_positional_names(cls: type, arguments: dict[str, Any]) -> list[str]:
    """Return the leading required parameters of `cls` that are in `arguments` and can be passed by position."""
    names = []
    for parameter in _get_parameters(cls):
        if (
            parameter.default is not parameter.empty
            or parameter.name not in arguments
            or parameter.kind is parameter.KEYWORD_ONLY
        ):
            break
        names.append(parameter.name)
    return names


def _get_parameters(cls: type) -> Iterable[inspect.Parameter]:
    return inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters.values()


def _create_storage_error(cls: type, argument_description: str) -> ReconstructionError:
    return ReconstructionError(
        f"a {cls.__name__} that does not store {argument_description} unmodified in an attribute, "
        "so it cannot be reconstructed"
    )


def _are_states_equal(left: Any, right: Any) -> bool:
    """Compare `left` and `right` recursively: functions by code, objects without `__eq__` by their attributes."""
    if left is right or type(left) is not type(right):
        return left is right
    if inspect.isroutine(left):
        return getattr(left, "__code__", left) is getattr(right, "__code__", right)
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_are_states_equal(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(_are_states_equal, left, right, strict=True))
    if type(left).__eq__ is object.__eq__ and hasattr(left, "__dict__") and not isinstance(left, type):
        return _are_states_equal(vars(left), vars(right))
    if hasattr(left, "equals"):
        return bool(left.equals(right))
    is_equal = left == right
    return (
        bool(is_equal.all() if hasattr(is_equal, "all") else is_equal) or repr(left) == repr(right) == "nan"
    )
