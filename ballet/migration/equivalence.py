"""Compares a stored variable with the one that executing a module's source gives."""

import pickle
from collections.abc import Mapping
from functools import cached_property
from types import CellType, FunctionType, ModuleType
from typing import Any, NoReturn

import cloudpickle

from ballet.errors import BalletError
from ballet.migration.inventory import Stub
from ballet.serialization.functions import Definition, find_definition
from ballet.serialization.modules import StoredPackage

_SCALAR_TYPES = (str, bytes, bytearray, int, float, complex, bool, set, frozenset, type(None))


class Unavailable(Stub):
    """Replaces a stored object that cannot be rebuilt. Saving a pipeline that refers to it fails.

    Parameters
    ----------
    message : str
        The message of that failure.
    """

    def __init__(self, message: str) -> None:
        self.message = message

    def __reduce__(self) -> NoReturn:
        raise BalletError(self.message)


def is_equivalent(
    stored: Any, current: Any, definitions: Mapping[FunctionType, Definition], package: StoredPackage
) -> bool:
    """Return whether two objects have the same structure, code and data.

    Parameters
    ----------
    stored : object
        The unpickled object.
    current : object
        The object from the executed source.
    definitions : mapping
        The definition of each function that was rebuilt from stored bytecode.
    package : StoredPackage
        The executed source. Its private name, as in a logger's name, equals the original one.

    Examples
    --------
    >>> package = StoredPackage("homes", {})
    >>> is_equivalent([range(3)], [range(3)], {}, package), is_equivalent([1], [1.0], {}, package)
    (True, False)
    """
    pending = [(stored, current)]
    visited: dict[tuple[int, int], Any] = {}
    while pending:
        left, right = pair = pending.pop()
        if left is right or isinstance(left, Unavailable) or (id(left), id(right)) in visited:
            continue
        visited[id(left), id(right)] = pair  # The reference keeps the IDs from being reused.
        if type(left) is not type(right) or isinstance(left, type | ModuleType):
            return False
        if type(left) is str:
            left, right = (text.replace(package.import_name, package.package) for text in pair)
        if type(left) in _SCALAR_TYPES:
            if left != right and repr(left) != repr(right):
                return False
            continue
        if isinstance(left, FunctionType) and not (
            left in definitions
            and left.__globals__ is right.__globals__
            and find_definition(right.__code__, [definitions[left]])
        ):
            return False
        left_parts, right_parts = _get_parts(left), _get_parts(right)
        if left_parts is None or right_parts is None or len(left_parts) != len(right_parts):
            return False
        pending += zip(left_parts, right_parts, strict=True)
    return True


def _get_parts(value: Any) -> list[Any] | None:
    """Return the objects that `value` is pickled as, or None if it is pickled by name or not at all."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, FunctionType):
        return [value.__defaults__, value.__kwdefaults__, value.__closure__ or ()]
    if isinstance(value, CellType):
        return [] if value == CellType() else [value.cell_contents]
    if isinstance(value, cached_property):  # Its other attributes depend on the Python release.
        return [value.func]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    try:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        # Protocol 5 would give arrays as buffers.
        parts = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError, pickle.PicklingError:
        return None
    # The fourth and fifth parts are iterators over items.
    return None if isinstance(parts, str) else [*parts[:3], *(list(items or ()) for items in parts[3:5])]
