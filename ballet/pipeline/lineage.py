"""Records what determines each contribution's values, so that two saved pipelines compare without loading."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ballet.feature import Feature
from ballet.pipeline.digest import compute_data_digest
from ballet.pipeline.identifiers import describe_definition
from ballet.stage import Stage
from ballet.steps.introspection import iterate_estimators
from ballet.steps.step import Step

# Attributes that count the training rows, and do not affect `transform`.
_ROW_COUNT_ATTRIBUTES = {"n_samples_seen_", "n_samples_"}
# Learned values lie at most this deep in an estimator's attributes. The limit also ends a reference cycle.
_MAX_DEPTH = 4


def describe_lineage(
    stages: Mapping[str, Stage], features: Mapping[str, Feature], get_member_name: Callable[[str], str]
) -> dict[str, dict[str, Any]]:
    """Return the manifest's entry for each fitted contribution. `get_member_name` locates a side table."""
    entries: dict[str, dict[str, Any]] = {}
    for name, contribution in {**stages, **features}.items():
        steps = [step for step in iterate_estimators(contribution.chain_.steps) if not isinstance(step, Step)]
        inputs = list(map(str, contribution.inputs_.names))
        states = [_describe_state(step, _MAX_DEPTH) for step in steps]
        entries[name] = {
            "module": contribution.source,
            "definition": _compute_digest(describe_definition(contribution.transformer)),
            "inputs": inputs,
            "state": _compute_digest(repr([state for state in states if state])),
            "tables": sorted({get_member_name(step.table) for step in steps if hasattr(step, "use_table")}),
            "stages": [key for key in stages if key in entries and set(inputs) & set(entries[key]["inputs"])],
        }
    return entries


def _describe_state(value: Any, depth: int) -> Any:
    """Return the data in `value`, without functions, memory addresses and the index of a side table."""
    if isinstance(value, str | int | float | np.generic | pd.Timestamp | pd.Timedelta):
        return str(value)
    if isinstance(value, np.ndarray):
        return (
            _compute_digest(repr(value.tolist()))
            if value.dtype.hasobject
            else hashlib.sha256(value.tobytes()).hexdigest()
        )
    if isinstance(value, pd.Series | pd.DataFrame | pd.Index):
        frame = value.to_frame() if isinstance(value, pd.Series | pd.Index) else value
        return compute_data_digest(frame, pd.DataFrame({"index": frame.index.to_flat_index()}))
    if not depth or callable(value) or hasattr(value, "use_table"):
        return None
    if isinstance(value, list | tuple):
        return [_describe_state(element, depth - 1) for element in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_describe_state(element, depth - 1)) for element in value)
    attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return sorted(
        (str(key), repr(_describe_state(element, depth - 1)))
        for key, element in attributes.items()
        if key not in _ROW_COUNT_ATTRIBUTES
    )


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
