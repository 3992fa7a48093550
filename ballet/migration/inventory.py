"""Lists the contributed code in a version 1 pickle, without importing or constructing anything."""

import io
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ballet.migration.bytecode import StoredCode

# The code that `dataclasses` and the compiler generate has a module's globals, but is not in its source.
_GENERATED_NAMES = {"__create_fn__", "__annotate__"}


@dataclass(eq=False)
class StoredFunction:
    """A function that is stored as bytecode.

    Attributes
    ----------
    code : StoredCode
    module_name : str
        The module whose globals the code uses.
    attributes : dict
        `__module__`, `__qualname__` and so on. After `functools.wraps`, they are the wrapped function's.
    """

    code: StoredCode
    module_name: str
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def is_generated(self) -> bool:
        """Whether the code has no source."""
        return not _GENERATED_NAMES.isdisjoint(self.code.co_qualname.split("."))

    def __str__(self) -> str:
        return f"the function {self.code.co_qualname} (line {self.code.co_firstlineno} of {self.module_name})"


@dataclass(eq=False)
class StoredClass:
    """A class that is stored by value. Its `qualified_name` is known only if it has a method."""

    qualified_name: str
    module_name: str


class Inventory:
    """The functions, classes and modules that a pickle stores by value, in the order of their creation.

    Parameters
    ----------
    payload : bytes
        A version 1 pickle.

    Examples
    --------
    >>> Inventory(pickle.dumps([1, 2])).functions
    []
    """

    def __init__(self, payload: bytes) -> None:
        self.functions: list[StoredFunction] = []
        self.classes: list[StoredClass] = []
        self.module_names: list[str] = []
        _InventoryUnpickler(payload, self).load()

    def iterate_module_names(self) -> Iterator[str]:
        """Yield the name of every module that has a function or a class here, or is stored itself."""
        for function in self.functions:
            yield from (function.module_name, str(function.attributes.get("__module__")))
        yield from (cls.module_name for cls in self.classes)
        yield from self.module_names


class Stub:
    """Accepts every operation of an unpickler, and keeps nothing."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> Any:
        return self

    __setstate__ = __setitem__ = append = extend = add = __call__


class _InventoryUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, inventory: Inventory) -> None:
        super().__init__(io.BytesIO(payload))
        self.inventory = inventory

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "cloudpickle":
            return Stub
        return {
            "_builtin_type": lambda type_name: StoredCode if type_name == "CodeType" else Stub,
            "_make_function": self._add_function,
            "_function_setstate": lambda function, state: function.attributes.update(state[1]),
            "_make_skeleton_class": lambda _, name, bases, namespace, *rest: self._add_class(
                name, namespace.get("__module__", "")
            ),
            "_make_skeleton_enum": lambda bases, name, qualified_name, members, module, *rest: (
                self._add_class(qualified_name, module)
            ),
            "_class_setstate": self._find_qualified_name,
            "dynamic_subimport": self._add_module,
        }.get(name, Stub)

    def _add_function(self, code: StoredCode, global_variables: dict[str, Any], *rest: Any) -> StoredFunction:
        self.inventory.functions.append(StoredFunction(code, global_variables.get("__name__", "")))
        return self.inventory.functions[-1]

    def _add_class(self, name: str, module_name: str) -> type:
        self.inventory.classes.append(StoredClass(name, module_name))
        return type(name, (Stub,), {"record": self.inventory.classes[-1]})

    def _add_module(self, name: str, variables: dict[str, Any]) -> Stub:
        self.inventory.module_names.append(name)
        return Stub()

    def _find_qualified_name(self, cls: Any, state: tuple[dict[str, Any], Any]) -> None:
        for member in state[0].values():
            if isinstance(member, StoredFunction):
                owner = member.attributes.get("__qualname__", member.code.co_qualname).rpartition(".")[0]
                if owner.endswith(f".{cls.__name__}"):
                    cls.record.qualified_name = owner
