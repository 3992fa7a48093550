"""Reads the facts of a format 1 pipeline. Every global in its pickle is replaced by an inert record."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

from ballet.column_names import number_duplicates
from ballet.migration.inventory import Stub
from ballet.serialization.header import report_corruption
from ballet.serialization.inspection import PipelineFacts
lazy from ballet.feature import create_output_prefix

_DTYPE_NAMES = {"i": "int", "u": "uint", "f": "float"}


class _Record(Stub):
    """The class name, the constructor's `arguments` and the `state` of a pickled object."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any) -> Any:
        return _Record(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RecordUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return lambda *arguments: type("Contributed", (_Record,), {})
        return type(name, (_Record,), {})


def read_version_1_facts(header: Mapping[str, Any], payload: bytes, name: object) -> PipelineFacts:
    """Read the pickle `payload`, which follows `header`. Error messages call the file `name`."""
    versions = {key: str(header.get(key)) for key in ("ballet", "python", "scikit-learn")}
    facts = PipelineFacts(1, versions, inputs={}, columns={}, aspects={})
    with report_corruption(name):
        state = _RecordUnpickler(io.BytesIO(payload)).load().state
        features = {served.state["name"]: served.state["feature"] for served in state["served_"]}
        for contribution, record in (state["stages_"] | features).items():
            inputs = record.state["inputs_"].state
            names = list(map(str, inputs["names"]))
            facts.inputs = (
                dict(zip(names, map(_describe_dtype, inputs["dtypes"]), strict=True)) | facts.inputs
            )
            facts.aspects[contribution] = {"inputs": names}
        columns = []
        for contribution, record in features.items():
            if (names := _list_column_names(record.state)) == []:
                facts.unnamed_column_counts[contribution] = int(record.state["width_"])
            columns += [(column, contribution) for column in names]
    unique_names = number_duplicates([column for column, _ in columns])
    facts.columns = dict(zip(unique_names, (contribution for _, contribution in columns), strict=True))
    return facts


def _list_column_names(state: Mapping[str, Any]) -> list[str]:
    """Return a feature's column names, or an empty list if its steps would have to run."""
    output, width = state["output"], state["width_"]
    if isinstance(output, list | tuple) and len(output) == width:
        return list(map(str, output))
    return (
        [create_output_prefix(output, state["name"], state["inputs_"].state["names"])] if width == 1 else []
    )


def _describe_dtype(record: _Record) -> str:
    class_name = type(record).__name__
    if class_name != "dtype":
        return {"StringDtype": "str", "CategoricalDtype": "category"}.get(class_name, class_name)
    kind, size = record.arguments[0][0], record.arguments[0][1:]
    if kind in _DTYPE_NAMES:
        return f"{_DTYPE_NAMES[kind]}{8 * int(size)}"
    return {"b": "bool", "M": "datetime64", "m": "timedelta64"}.get(kind, "object")
