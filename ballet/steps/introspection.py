"""Inspects a transformer and the estimators nested in it."""

from collections.abc import Iterator
from typing import Any

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})


def is_estimator(value: Any) -> bool:
    """Return whether `value` is an instance of a class with a `fit` method."""
    return not isinstance(value, type) and hasattr(type(value), "fit")


def iterate_estimators(root: Any) -> Iterator[Any]:
    """Yield every estimator reachable from `root`, outermost first."""
    stack, visited_ids = [root], set()
    while stack:
        node = stack.pop()
        if isinstance(node, list | tuple):
            children = node
        elif isinstance(node, dict):
            children = list(node.values())
        elif is_estimator(node):
            # Their nested estimators, such as the encoder of KBinsDiscretizer, are implementation details.
            is_leaf = type(node).__module__.startswith("sklearn.preprocessing.")
            children = [] if is_leaf else list(getattr(node, "__dict__", {}).values())
        else:
            continue
        if id(node) not in visited_ids:
            visited_ids.add(id(node))
            if is_estimator(node):
                yield node
            stack.extend(child for child in reversed(children) if type(child) not in _SCALAR_TYPES)


def get_sklearn_class_name(estimator: Any) -> str | None:
    """Return the name of the scikit-learn class that `estimator` is an instance of, without importing it."""
    for base in type(estimator).__mro__:
        module = base.__module__
        if module.startswith("sklearn.") and not module.startswith(("sklearn.base", "sklearn.utils")):
            return base.__name__
    return None


def get_step_name(step: Any) -> str:
    """Return the class name of an estimator, or the name of a function."""
    if is_estimator(step):
        return type(step).__name__
    function = getattr(step, "func", step)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def list_step_names(transformer: Any) -> list[str]:
    """Return the names of the steps of `transformer` in order, including nested estimators."""
    if isinstance(transformer, list | tuple):
        return [name for step in transformer for name in list_step_names(step)]
    if is_estimator(transformer):
        return [get_step_name(estimator) for estimator in iterate_estimators(transformer)]
    return [get_step_name(transformer)] if callable(transformer) else []
