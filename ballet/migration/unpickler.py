"""The unpickler that turns the objects of a version 1 pickle into today's, and runs no stored bytecode."""

import io
import pickle
import pkgutil
import types
from functools import reduce
from typing import Any, ClassVar

from ballet.errors import BalletError
from ballet.migration.libraries import convert_library_state, find_library_global
from ballet.migration.mapping import Entry, find_entry

# The cloudpickle constructors of the functions, classes and modules that are stored by value.
CODE_CONSTRUCTORS = ("_make_function", "_make_skeleton_class", "_make_skeleton_enum", "dynamic_subimport")


class BytecodeError(BalletError):
    """The pickle holds contributed code as bytecode, so it needs `ballet migrate-pipeline`."""


# The C unpickler has no hook between reading an object's state and setting it.
class Version1Unpickler(pickle._Unpickler):
    """Load a version 1 pickle through the tables of `ballet.migration`.

    Parameters
    ----------
    payload : bytes
        The pickle.

    Examples
    --------
    >>> Version1Unpickler(b"cballet.feature\\nFeature\\n.").load().__name__
    'Feature'
    """

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, payload: bytes) -> None:
        super().__init__(io.BytesIO(payload))
        self._entries: dict[type, Entry] = {}
        self._aliases: dict[type, type] = {}
        self._unbuilt: dict[int, tuple[object, Entry]] = {}

    def find_class(self, module: str, name: str) -> Any:
        """Return today's object for the version 1 global `name` in `module`."""
        package, _, submodule = module.partition(".")
        if package == "cloudpickle":
            return self.find_cloudpickle_global(module, name)
        if package != "ballet":
            return find_library_global(module, name, super().find_class)
        outer_name, *attributes = name.split(".")
        entry = find_entry(f"{submodule}.{outer_name}")
        if entry is None:
            raise BalletError(f"The saved pipeline names {module}.{name}, which is not part of format 1.")
        target = pkgutil.resolve_name(entry.target)
        if attributes or not isinstance(target, type):
            return reduce(getattr, attributes, target)
        if self._entries.setdefault(target, entry) != entry:
            # Two version 1 classes became one. A subclass tells their instances apart until they are created.
            alias = type(target.__name__, (target,), {})
            self._entries[alias], self._aliases[alias] = entry, target
            return alias
        return target

    def find_cloudpickle_global(self, module: str, name: str) -> Any:
        """Return the cloudpickle constructor `name`, or raise `BytecodeError` if it constructs code."""
        if name in CODE_CONSTRUCTORS:
            raise BytecodeError
        return _get_builtin_type if name == "_builtin_type" else super().find_class(module, name)

    def load(self) -> Any:
        """Return the stored object."""
        result = super().load()
        # Pickle stores no state for an object without attributes.
        for instance, entry in self._unbuilt.values():
            if state := entry.convert_state({}):
                vars(instance).update(state)
        return result

    def _load_newobj(self) -> None:
        arguments, cls = self.stack.pop(), self.stack.pop()
        if not isinstance(cls, type):  # A subclass of this unpickler replaced the class with a stub.
            self.stack.append(cls)
            return
        # A contributed subclass has the attributes of its Ballet base class.
        entry = next((self._entries[base] for base in cls.__mro__ if base in self._entries), None)
        cls = self._aliases.get(cls, cls)
        instance = cls.__new__(cls, *arguments)
        if entry:
            self._unbuilt[id(instance)] = instance, entry
        self.stack.append(instance)

    def _load_build(self) -> None:
        instance, state = self.stack[-2:]
        _, entry = self._unbuilt.pop(id(instance), (None, None))
        if entry is None:
            self.stack[-1] = convert_library_state(instance, state)
        elif isinstance(state, dict):
            self.stack[-1] = entry.convert_state(state)
        super().load_build()  # type: ignore[misc]

    dispatch[pickle.NEWOBJ[0]] = _load_newobj
    dispatch[pickle.BUILD[0]] = _load_build


def _get_builtin_type(name: str) -> Any:
    if name == "CodeType":
        raise BytecodeError
    return type if name == "ClassType" else getattr(types, name)
