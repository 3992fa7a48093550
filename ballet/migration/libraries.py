"""Conversion of the scikit-learn and SciPy objects in a version 1 pickle to the installed releases."""

import inspect
from collections.abc import Callable
from typing import Any

lazy import numpy as np
lazy import sklearn
lazy from sklearn.tree import _tree

from ballet.migration.mapping import State

# The pairs of stored and installed scikit-learn releases for which tests/migration finds equal values.
VERIFIED_UPGRADES = {("1.9", "1.10")}
MOVED_MODULES = {"scipy._lib.array_api_compat": "scipy._external.array_api_compat"}
# Since scikit-learn 1.10, trees and forests have these for categorical splits.
CATEGORICAL_ATTRIBUTES = ("is_categorical_", "_categorical_counts", "_categorical_encoder", "_preprocessor")
NUMERIC_SPLIT, LEAF = 0, -1
PIECEWISE_POLYNOMIALS = {"scipy.interpolate._interpolate.PPoly", "scipy.interpolate._interpolate.BPoly"}


def find_library_global(module: str, name: str, find_class: Callable[[str, str], Any]) -> Any:
    """Return the installed counterpart of a library's global.

    Parameters
    ----------
    module, name : str
        The global as the pickle names it.
    find_class : callable
        The standard lookup, `pickle.Unpickler.find_class`.

    Returns
    -------
    object
        The global, or a function that takes its stored constructor arguments.
    """
    if (module, name) == ("sklearn.tree._tree", "Tree"):
        return _create_tree
    for old, new in MOVED_MODULES.items():
        if module.startswith(old):
            module = new + module.removeprefix(old)
    return find_class(module, name)


def convert_library_state(instance: Any, state: Any) -> Any:
    """Return `state` as the installed library expects it.

    Parameters
    ----------
    instance : object
        The object that is being unpickled.
    state : object
        Its stored attributes.

    Returns
    -------
    object
        The state to set. Outside `VERIFIED_UPGRADES`, scikit-learn still warns about its version.

    Examples
    --------
    >>> convert_library_state(object(), {"mean_": 1.0})
    {'mean_': 1.0}
    """
    classes = {f"{cls.__module__}.{cls.__name__}": cls for cls in type(instance).__mro__}
    if "sklearn.tree._tree.Tree" in classes:
        return {**state, "nodes": _convert_nodes(state["nodes"])}
    if "scipy.interpolate._bsplines.BSpline" in classes and isinstance(state, dict):
        spline = instance.construct_fast(*_get_values(state, "t", "c", "k", "extrapolate", "axis"))
        return spline.__getstate__()
    if classes.keys() & PIECEWISE_POLYNOMIALS and isinstance(state, tuple):
        return instance.construct_fast(*_get_values(state[1], "c", "x", "extrapolate", "axis")).__getstate__()
    if "sklearn.base.BaseEstimator" not in classes or not isinstance(state, dict):
        return state
    library_class: Any = next(cls for path, cls in classes.items() if path.startswith("sklearn."))
    parameters = inspect.signature(library_class.__init__).parameters.values()
    defaults = {item.name: item.default for item in parameters if item.default is not item.empty}
    if "categorical_features" in defaults or "sklearn.ensemble._forest.BaseForest" in classes:
        defaults |= dict.fromkeys(CATEGORICAL_ATTRIBUTES) if "n_features_in_" in state else {}
    if "bsplines_" in state:
        defaults["_unique_knot_mask"] = np.array([np.ptp(spline.t) == 0 for spline in state["bsplines_"]])
    state = {name: value for name, value in defaults.items() if not hasattr(type(instance), name)} | state
    versions = (state.get("_sklearn_version", ""), sklearn.__version__)
    if tuple(".".join(version.split(".")[:2]) for version in versions) in VERIFIED_UPGRADES:
        state["_sklearn_version"] = sklearn.__version__
    return state


def _get_values(state: State, *names: str) -> list[Any]:
    return [state[name] if name in state else state[f"_{name}"] for name in names]


def _create_tree(feature_count: int, class_counts: Any, output_count: int, categories: Any = None) -> Any:
    if categories is None:
        categories = np.full(feature_count, -1, dtype=np.intp)
    return _tree.Tree(feature_count, class_counts, output_count, categories)


def _convert_nodes(stored: Any) -> Any:
    nodes = np.zeros(len(stored), dtype=_tree.NODE_DTYPE)
    nodes["split_kind"] = np.where(stored["left_child"] == _tree.TREE_LEAF, LEAF, NUMERIC_SPLIT)
    for name in stored.dtype.names:
        nodes[name] = stored[name]
    return nodes
