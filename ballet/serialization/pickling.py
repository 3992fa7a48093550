"""A pickler that refers to source code, registered names and archive members by persistent ID."""

import ast
import linecache
import marshal
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from io import BytesIO
from operator import attrgetter
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import IO, Any

import cloudpickle

from ballet.serialization import functions
from ballet.serialization.dependencies import parse_source
from ballet.serialization.functions import Definition, find_definition, iterate_definitions
from ballet.serialization.modules import StoredPackage
from ballet.serialization.packages import (
    Namespace,
    ReferencedPackage,
    ReferencedPackages,
    find_namespace,
    get_qualified_name,
)
from ballet.serialization.registry import get_registered_name, import_registered
from ballet.serialization.trees import SourceTree

PROTOCOL = 5


class _Call:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class SourcePickler(cloudpickle.Pickler):
    """Writes no bytecode for a function that has source code, and no import path for a registered class.

    Parameters
    ----------
    file : binary file
    member_names : mapping of int to str
        By `id`, the objects that are stored as members of the archive.
    inline_type : type
        Instances of this type are pickled by their state, in spite of their `__reduce_ex__`.
    """

    def __init__(self, file: IO[bytes], member_names: Mapping[int, str], inline_type: type) -> None:
        super().__init__(file, protocol=PROTOCOL)
        self.member_names, self.inline_type = member_names, inline_type
        self.references = ReferencedPackages()
        self.module_names: set[str] = set()
        self.has_bytecode = False
        self._definitions: dict[str | bytes, list[Definition]] = {}
        self._namespaces: dict[int, Namespace] = {}

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if type(value) is str:
            return None
        if id(value) in self.member_names:
            return "member", self.member_names[id(value)]
        if isinstance(value, type | FunctionType):
            self.module_names.add(str(value.__module__))
            if name := get_registered_name(value):
                return "registered", name
            if module := self._find_project_module(value):
                return "attribute", module[0].index, module[1], value.__qualname__
        elif isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
            if module := self.references.add_module(vars(value)):
                return "attribute", module[0].index, module[1], ""
        elif isinstance(value, _ModuleReference):
            return "attribute", value.package.index, value.name, ""
        elif SourceTree in type(value).__mro__:
            return "package", self.references.add_tree(value).index
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, self.inline_type):
            return object.__reduce_ex__(value, PROTOCOL)
        # A wrapper such as `lru_cache`, or a type alias, would be pickled by the project's import path.
        is_named = getattr(value, "__module__", None) not in (None, type(value).__module__)
        if is_named and not isinstance(value, MethodType) and (module := self._find_project_module(value)):
            return attrgetter(get_qualified_name(value)), (_ModuleReference(*module),)
        reduced = super().reducer_override(value)
        is_by_value = isinstance(value, FunctionType) and reduced is not NotImplemented
        return self._reduce_function(value) if is_by_value else reduced

    def _find_project_module(self, definition: Any) -> tuple[ReferencedPackage, str] | None:
        """Return the project module from which `definition` can be imported by its name."""
        namespace = find_namespace(definition)
        if module := namespace and self.references.add_module(namespace):
            self.references.used_names.update(get_qualified_name(definition).split("."))
        return module or None

    def _reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        code, global_variables = function.__code__, function.__globals__
        self.references.used_names.update(
            code.co_qualname.split("."),
            *(nested_code.co_names for nested_code in functions.iterate_code_objects(code)),
        )
        namespace: _ModuleReference | Namespace
        if module := self.references.add_module(global_variables):
            namespace = _ModuleReference(*module)
            compiled = self._reduce_project_code(code, namespace, global_variables)
        else:
            header = {name: global_variables.get(name) for name in ("__name__", "__package__")}
            namespace, compiled = self._namespaces.setdefault(id(global_variables), header), None
        arguments = (compiled or self._reduce_code(code, global_variables), namespace)
        state = functions.get_function_state(function, include_globals=module is None)
        return functions.create_function, arguments, state, None, None, functions.set_function_state

    def _reduce_project_code(
        self, code: CodeType, module: _ModuleReference, global_variables: Namespace
    ) -> _Call | None:
        stem, tree = f"src/{module.name.replace('.', '/')}", module.package.tree
        path = f"{stem}/__init__.py" if "__path__" in global_variables else f"{stem}.py"
        if (definition := find_definition(code, self._parse_definitions(tree.read_file(path)))) is None:
            return None
        position = (definition.node.lineno, definition.node.col_offset)
        return _Call(functions.compile_in_module, tree, path, position, code.co_freevars)

    def _reduce_code(self, code: CodeType, global_variables: Namespace) -> _Call:
        source = "".join(linecache.getlines(code.co_filename, global_variables))
        if definition := find_definition(code, self._parse_definitions(source)):
            future_import = "from __future__ import annotations\n" if definition.compiler_flags else ""
            text = future_import + ast.unparse(definition.strip_header())
            return _Call(functions.compile_text, text, definition.class_name, code.co_freevars)
        self.has_bytecode = True
        return _Call(functions.load_bytecode, code.co_qualname, functions.PYTHON_VERSION, marshal.dumps(code))

    def _parse_definitions(self, source: str | bytes) -> list[Definition]:
        if source not in self._definitions:
            try:
                self._definitions[source] = list(iterate_definitions(parse_source(source)))
            except SyntaxError:  # The file was edited after it was imported.
                self._definitions[source] = []
        return self._definitions[source]

    def dump_variables(self) -> int:
        """Write the module-level data of every referenced project, and return the number of records."""
        written: set[tuple[Any, ...]] = set()
        references, previous_counts = self.references, None
        # A variable's value may refer to further modules and definitions.
        while previous_counts != (
            counts := (
                len(references.used_names),
                [len(package.namespaces) for package in references.packages],
            )
        ):
            previous_counts = counts
            for package in list(references.packages):
                for *location, value in list(package.collect_variables(references.used_names)):
                    if (key := (package.index, *location)) not in written and self._is_portable(value):
                        written.add(key)
                        self.dump((*key, value))
        return len(written)

    def _is_portable(self, value: Any) -> bool:
        """Return whether `value` pickles without bytecode. If not, executing its module recreates it."""
        trial_pickler = SourcePickler(BytesIO(), self.member_names, self.inline_type)
        trial_pickler._definitions = self._definitions
        try:
            trial_pickler.dump(value)
        except Exception:
            return False
        return not trial_pickler.has_bytecode


class _ModuleReference:
    """Unpickles as a stored module. The live module object may have been garbage-collected."""

    def __init__(self, package: ReferencedPackage, name: str) -> None:
        self.package, self.name = package, name


class SourceUnpickler(pickle.Unpickler):
    """Reads what `SourcePickler` wrote, given the archive's `members` and `packages`."""

    def __init__(
        self, file: IO[bytes], members: Mapping[str, Any], packages: Sequence[StoredPackage]
    ) -> None:
        super().__init__(file)
        self.members, self.packages = members, packages

    def persistent_load(self, identifier: Any) -> Any:
        match identifier:
            case "member", name:
                return self.members[name]
            case "registered", name:
                return import_registered(name)
            case "package", index:
                return self.packages[index]
            case "attribute", index, module_name, qualified_name:
                return self._import_attribute(index, module_name, qualified_name)
        raise pickle.UnpicklingError(f"unknown persistent ID {identifier!r}")

    def load_variables(self, record_count: int) -> None:
        for _ in range(record_count):
            index, module_name, class_name, name, value = self.load()
            setattr(self._import_attribute(index, module_name, class_name), name, value)

    def _import_attribute(self, index: int, module_name: str, qualified_name: str) -> Any:
        module = self.packages[index].import_module(module_name)
        return reduce(getattr, filter(None, qualified_name.split(".")), module)
