"""The unpickler that replaces stored bytecode with the functions and classes of a project's source."""

import inspect
import traceback
from enum import Enum
from functools import reduce
from importlib import import_module
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NoReturn, cast

import cloudpickle

from ballet.errors import BalletError
from ballet.migration.bytecode import StoredCode, iterate_code
from ballet.migration.equivalence import Unavailable, is_equivalent
from ballet.migration.inventory import Inventory, StoredFunction
from ballet.migration.mapping import find_entry
from ballet.migration.sources import SourceMismatchError, SourceSearch, find_definitions
from ballet.migration.unpickler import Version1Unpickler
from ballet.serialization.functions import Definition, create_function
from ballet.serialization.modules import StoredPackage
from ballet.serialization.packages import ReferencedPackage

_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__")
_ABSENT = object()


class RebindingUnpickler(Version1Unpickler):
    """Load a version 1 pickle with the code that `search` selected, and with everything else as stored.

    `load` raises `SourceMismatchError` if executing the source gives other definitions than those stored.

    Parameters
    ----------
    payload : bytes
        The pickle.
    inventory : Inventory
        The code in `payload`.
    search : SourceSearch
        The source of that code.
    """

    def __init__(self, payload: bytes, inventory: Inventory, search: SourceSearch) -> None:
        super().__init__(payload)
        self.search, self.package = search, StoredPackage(search.package, search.collect_files())
        self._functions, self._classes = iter(inventory.functions), iter(inventory.classes)
        codes = (code for function in inventory.functions for code in iterate_code(function.code))
        self._used_names = {name for code in codes for name in code.co_names}
        self._modules: dict[str, ModuleType] = {}
        self._definitions: dict[FunctionType, Definition] = {}
        self._imported_classes: set[type] = set()
        # The module or class, the name and the stored value of each variable.
        self._variables: list[tuple[Any, str, Any]] = []

    def find_class(self, module: str, name: str) -> Any:
        """Return today's object for the version 1 global `name` in `module`."""
        package, _, submodule = module.partition(".")
        if self.search.is_in_project(module):
            return reduce(getattr, name.split("."), self._import_module(module))
        if package == "ballet" and find_entry(f"{submodule}.{name.partition('.')[0]}") is None:
            # A module's globals may hold anything. It matters only if the pipeline itself refers to it.
            return Unavailable(f"The saved pipeline names {module}.{name}, which is not part of format 1.")
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            return Unavailable(f"The saved pipeline needs {module}.{name}, which is not installed: {error}.")

    def find_cloudpickle_global(self, module: str, name: str) -> Any:
        """Return the replacement for the cloudpickle constructor `name`."""
        default: Any = super().find_cloudpickle_global
        replacements: dict[str, Any] = {
            "_builtin_type": lambda kind: StoredCode if kind == "CodeType" else default(module, name)(kind),
            "_make_function": self._make_function,
            "_function_setstate": self._set_function_state,
            "_make_skeleton_class": self._make_class,
            "_make_skeleton_enum": self._make_enum,
            "_class_setstate": self._set_class_state,
            "dynamic_subimport": self._make_module,
            "subimport": _import_library,
        }
        return replacements.get(name) or default(module, name)

    def load(self) -> Any:
        """Return the stored object."""
        result = super().load()
        self._restore_variables()
        return result

    def _import_module(self, module_name: str) -> ModuleType:
        try:
            self._modules[module_name] = self.package.import_module(module_name)
        except (Exception, SystemExit) as error:
            frames = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
            importers = [
                name for name in map(self.package.get_source_name, frames) if name in self.search.versions
            ]
            message = f"{module_name} cannot be imported. {type(error).__name__}: {error}."
            if not importers:
                raise BalletError(message) from error
            raise SourceMismatchError(importers[-1], message) from error
        return self._modules[module_name]

    def _find_attribute(self, module_name: str, qualified_name: str) -> Any:
        if module_name not in self.search.versions:
            return None
        value: Any = self._import_module(module_name)
        for name in qualified_name.split("."):
            value = getattr(value, name, None)
        return value

    def _make_function(self, *arguments: Any) -> Any:
        stored = next(self._functions)
        if definition := self.search.definitions.get(stored):
            return self._compile_function(stored, definition, self._import_module(stored.module_name))
        # Executing the project's module applies its decorators again, and generates dataclass methods.
        wrapper = self._find_attribute(stored.attributes["__module__"], stored.attributes["__qualname__"])
        if wrapper is not None:
            return wrapper
        try:
            library = import_module(stored.module_name)
            definitions = find_definitions([stored], self.search.python, inspect.getsource(library))
            return self._compile_function(stored, definitions[stored], library)
        except ImportError, OSError, KeyError, TypeError, ValueError:
            return Unavailable(f"No source matches {stored}, which is not in the project's package.")

    def _compile_function(self, stored: StoredFunction, definition: Definition, module: ModuleType) -> Any:
        function = create_function(definition.compile(str(module.__file__), stored.code.co_freevars), module)
        self._definitions[function] = definition
        return function

    def _set_function_state(self, function: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        attributes, slots = state
        if function not in self._definitions:
            if attributes.get("__wrapped__") in self._definitions and not isinstance(function, Unavailable):
                self._variables.append((function, "__wrapped__", attributes["__wrapped__"]))
            return
        vars(function).update(attributes)
        for name in _FUNCTION_ATTRIBUTES:
            setattr(function, name, slots[name])
        for cell, stored_cell in zip(function.__closure__ or (), slots["__closure__"] or (), strict=True):
            if stored_cell != type(stored_cell)():
                cell.cell_contents = stored_cell.cell_contents
        if module := self._modules.get(self.package.get_source_name(function.__globals__["__name__"])):
            self._add_globals(module, slots["__globals__"])

    def _add_globals(self, module: ModuleType, variables: dict[str, Any]) -> None:
        names = (name for name in variables if name in self._used_names and not name.startswith("__"))
        self._variables += [(module, name, variables[name]) for name in names]

    def _make_module(self, name: str, variables: dict[str, Any]) -> Any:
        if not self.search.is_in_project(name):
            return Unavailable(f"The module {name} is not in the project's package.")
        self._add_globals(module := self._import_module(name), variables)
        return module

    def _make_class(self, *arguments: Any) -> type:
        stored, bases = next(self._classes), arguments[2]
        cls = self._find_attribute(stored.module_name, stored.qualified_name)
        if not isinstance(cls, type):  # It was defined in a function, so it is rebuilt from its methods.
            return cloudpickle.cloudpickle._make_skeleton_class(*arguments[:4], None, None)
        if bases not in (cls.__bases__, vars(cls).get("__orig_bases__")):
            self._raise_mismatch(cls, "__bases__")
        self._imported_classes.add(cls)
        return cls

    def _make_enum(self, *arguments: Any) -> type:
        stored, members = next(self._classes), arguments[3]
        cls = self._find_attribute(stored.module_name, stored.qualified_name)
        if not isinstance(cls, type):
            return cloudpickle.cloudpickle._make_skeleton_enum(*arguments[:5], None, None)
        if members != {member.name: member.value for member in cast(type[Enum], cls)}:
            self._raise_mismatch(cls, "__members__")
        self._imported_classes.add(cls)
        return cls

    def _set_class_state(self, cls: type, state: tuple[dict[str, Any], Any]) -> None:
        if cls not in self._imported_classes:
            cloudpickle.cloudpickle._class_setstate(cls, state)
            return
        stored = state[0]
        if list(stored.get("__dataclass_fields__", ())) != list(vars(cls).get("__dataclass_fields__", ())):
            self._raise_mismatch(cls, "__dataclass_fields__")
        for name in sorted({*stored, *vars(cls)} - {*getattr(cls, "__members__", ())}):
            values = stored.get(name, _ABSENT), vars(cls).get(name)
            if not _is_managed(name, values[1]) or any(map(self._is_contributed, values)):
                self._variables.append((cls, name, values[0]))

    def _is_contributed(self, value: Any) -> bool:
        function = inspect.unwrap(getattr(value, "__func__", value))
        is_function = isinstance(function, FunctionType) and function.__name__ != "__annotate__"
        return is_function and function.__code__.co_filename.startswith(str(self.package.root))

    def _restore_variables(self) -> None:
        """Assign the stored variables that format 2 stores by value. The others must equal the source's."""
        executed = [vars(owner).get(name, _ABSENT) for owner, name, _ in self._variables]
        for owner, name, value in self._variables:
            setattr(owner, name, value)
        namespaces = {name: vars(module) for name, module in self._modules.items()}
        variables = ReferencedPackage(0, self.package, namespaces).collect_variables()
        by_value = {(module_name, class_name, name) for module_name, class_name, name, _ in variables}
        for (owner, name, value), current in zip(self._variables, executed, strict=True):
            if (*self._locate_owner(owner), name) in by_value:
                continue
            setattr(owner, name, current)
            if current is _ABSENT or not is_equivalent(value, current, self._definitions, self.package):
                # If both are one function of another module, that module changed its defaults.
                is_same_function = value in [*self._definitions] and all(
                    getattr(current, key, None) == getattr(value, key)
                    for key in ("__module__", "__qualname__")
                )
                self._raise_mismatch(
                    value if is_same_function else owner, "__defaults__" if is_same_function else name
                )

    def _locate_owner(self, owner: Any) -> tuple[str, str]:
        """Return the source name of the module of `owner`, and its qualified name unless it is that module."""
        if isinstance(owner, ModuleType):
            return self.package.get_source_name(owner.__name__), ""
        return self.package.get_source_name(owner.__module__), owner.__qualname__

    def _raise_mismatch(self, owner: Any, name: str) -> NoReturn:
        module_name, qualified_name = self._locate_owner(owner)
        variable = f"{qualified_name}.{name}".lstrip(".")
        raise SourceMismatchError(module_name, f"{variable} in {module_name} differs from the saved one.")


def _is_managed(name: str, value: Any) -> bool:
    """Return whether Python or scikit-learn may have added this class attribute."""
    is_special = name.startswith("_") and name.endswith("_")
    is_request = name.startswith("set_") and name.endswith("_request")
    is_slot = isinstance(value, MemberDescriptorType)
    return is_special or is_request or is_slot or name.startswith(("_sklearn", "_abc_", "_is_protocol"))


def _import_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        return Unavailable(f"The saved pipeline needs a module that is not installed: {error}.")
