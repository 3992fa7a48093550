"""Tracks which modules of which projects a pickle refers to."""

import ast
import datetime
import enum
import numbers
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ballet.serialization.dependencies import find_used_statements, iterate_imports, parse_source
from ballet.serialization.trees import SourceTree, find_project_tree, get_loader_tree

type Namespace = dict[str, Any]

_DATA_TYPES = (
    *(numbers.Number, str, bytes, list, tuple, dict, set, frozenset, datetime.date, datetime.timedelta),
    *(np.ndarray, np.generic, pd.DataFrame, pd.Series, pd.Index, SimpleNamespace, datetime.time),
)


@dataclass
class ReferencedPackage:
    """A project whose source is stored. `namespaces` has the globals of the referenced modules by name."""

    index: int
    tree: SourceTree
    namespaces: dict[str, Namespace] = field(default_factory=dict)
    module_names: set[str] = field(default_factory=set)
    files: Mapping[str, bytes] = field(default_factory=dict)
    imported_names: set[str] = field(default_factory=set)

    def collect_variables(
        self, used_names: Collection[str] | None = None
    ) -> Iterator[tuple[str, str, str, Any]]:
        """Collect `files`, and yield the module, owner, name and value of the data that used functions read.

        Executing a module again may not reproduce such data: it may depend on the date or on a fit.
        """
        self.files = self.tree.collect_files({*self.namespaces, *self.module_names}, used_names)
        modules: dict[str, ast.Module] = {}
        namespaces: dict[str, Namespace] = {}
        for path in (path for path in self.files if path.endswith(".py")):
            parts = path.removesuffix(".py").split("/")[1:]
            module_name = ".".join(parts).removesuffix(".__init__")
            module = self.tree.find_imported_module(module_name)
            if namespace := self.namespaces.get(module_name) or (module and vars(module)):
                namespaces[module_name], modules[path] = namespace, parse_source(self.files[path], path)
                self.imported_names.update(iterate_imports(modules[path], ".".join(parts[:-1])))
        names = set(_iterate_names_in_functions(find_used_statements(modules, used_names)))
        for module_name, namespace in namespaces.items():
            scopes: dict[str, Mapping[str, Any]] = {"": namespace}
            for name, value in namespace.items():
                is_local_class = isinstance(value, type) and value.__module__ == namespace["__name__"]
                if is_local_class and not issubclass(value, enum.Enum):
                    scopes[name] = vars(value)
            for class_name, variables in scopes.items():
                for name, value in variables.items():
                    if name in names and not name.startswith("__") and self._has_state(value):
                        yield module_name, class_name, name, value
                    if (
                        isinstance(value, FunctionType)
                        and value.__globals__ is namespace
                        and value.__name__ in names
                    ):
                        for attribute, defaults in _iterate_defaults(value):
                            yield module_name, f"{class_name}.{name}", attribute, defaults

    def _has_state(self, value: Any) -> bool:
        """Return whether `value` is data, an estimator, an instance of the project's classes or a closure."""
        if isinstance(value, FunctionType):
            return bool(value.__closure__) and "<locals>" in value.__qualname__
        is_from_project = type(value).__module__.partition(".")[0] == self.tree.import_name
        return _is_data(value) or is_from_project or hasattr(type(value), "fit")


def _is_data(value: Any) -> bool:
    return value is None or isinstance(value, _DATA_TYPES)


def _iterate_defaults(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the attributes that contain default arguments, unless one may be a sentinel."""
    if function.__defaults__ and all(map(_is_data, function.__defaults__)):
        yield "__defaults__", function.__defaults__
    if function.__kwdefaults__ and all(map(_is_data, function.__kwdefaults__.values())):
        yield "__kwdefaults__", function.__kwdefaults__


def _iterate_names_in_functions(statements: Iterable[ast.stmt]) -> Iterator[str]:
    """Yield the names of the functions in `statements`, and the names that they read."""
    for function in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield getattr(function, "name", "<lambda>")
            for node in ast.walk(function):
                if isinstance(node, ast.Name | ast.Attribute):
                    yield node.id if isinstance(node, ast.Name) else node.attr


class ReferencedPackages:
    """The projects that one pickle refers to, in the order of their first reference."""

    def __init__(self) -> None:
        self.packages: list[ReferencedPackage] = []
        self.used_names: set[str] = set()
        """The names of the definitions that the pickle may refer to."""

    def add_tree(self, tree: SourceTree) -> ReferencedPackage:
        for package in self.packages:
            if package.tree is tree:
                return package
        self.packages.append(ReferencedPackage(len(self.packages), tree))
        return self.packages[-1]

    def add_module(self, namespace: Namespace) -> tuple[ReferencedPackage, str] | None:
        """Return the package and the name of the module with these globals, or None outside a project."""
        if namespace.get("__spec__") is None:
            return None
        import_name = str(namespace.get("__name__"))
        top_level = import_name.partition(".")[0]
        known = (package.tree for package in self.packages if package.tree.import_name == top_level)
        tree = get_loader_tree(namespace) or next(known, None) or find_project_tree(top_level)
        if tree is None:
            return None
        package, source_name = self.add_tree(tree), tree.get_source_name(import_name)
        package.namespaces.setdefault(source_name, namespace)
        return package, source_name


def get_qualified_name(definition: Any) -> str:
    """Return `__qualname__`, or for an object without one, such as a type alias, `__name__`."""
    return str(getattr(definition, "__qualname__", None) or getattr(definition, "__name__", ""))


def find_namespace(definition: Any) -> Namespace | None:
    """Return the globals of the module in which `definition` is reachable by its qualified name.

    That module may no longer be in `sys.modules`, if another version of the project was imported since.
    """
    wrapped = getattr(definition, "__wrapped__", None)
    members = vars(definition).values() if isinstance(definition, type) else [definition, wrapped]
    candidates = [member.__globals__ for member in members if isinstance(member, FunctionType)]
    if module := sys.modules.get(definition.__module__):
        candidates.append(vars(module))
    first, *attributes = get_qualified_name(definition).split(".")
    for namespace in candidates:
        value = namespace.get(first)
        for attribute in attributes:
            value = getattr(value, attribute, None)
        if value is definition and namespace.get("__name__") == definition.__module__:
            return namespace
    return None
