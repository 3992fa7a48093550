"""Generates a module from an in-memory Feature or Stage, with only the imports and definitions that it needs."""

import ast
import builtins
import inspect
import keyword
import pickle
import sys
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from itertools import count
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ballet.client.arguments import (
    ReconstructionError,
    find_modified_attributes,
    get_constructor_arguments,
    get_positional_names,
    is_fitted,
)
from ballet.client.definitions import (
    Definition,
    find_class_definition,
    find_computed_defaults,
    find_function_definition,
)
from ballet.client.literals import ARRAY_TYPES, describe_if_oversized, write_literal
from ballet.client.origins import CONVENTIONAL_ALIASES, find_public_import, is_user_module
from ballet.errors import BalletError
from ballet.feature import Feature
from ballet.stage import Stage

_FITTED_OBJECT_ADVICE = (
    "Make it a step of the feature, or compute it in a step's `fit`, so that it is refitted in each fold."
)
_LARGE_DATA_ADVICE = "Compute the values in a step's `fit`, or ask the maintainer to add it as a side table."
_STATEFUL_OBJECT_ADVICE = "Create it inside the function or class that uses it."
_CONSTRUCTOR_ADVICE = "Store each argument of __init__ as `self.name = name`."

_OUTPUT_CONFIG_ATTRIBUTE = "_sklearn_output_config"  # Set by scikit-learn's `set_output`.


class CaptureError(BalletError):
    """An object that the contribution depends on cannot be written as source."""


class SourceNotFoundError(CaptureError):
    """A function or class has no retrievable source, as when it is defined in the REPL or by `exec`."""


@dataclass(frozen=True)
class CapturedModule:
    """A generated module."""

    source: str
    notes: tuple[str, ...]
    """Warnings to include in the verdict."""
    is_pickled: bool = False
    """Whether `source` only unpickles the contribution, and so cannot be reviewed or submitted."""


def capture_module(contribution: Feature | Stage, allowed_imports: Collection[str] = ()) -> CapturedModule:
    """Generate a module for `contribution`. Code is copied, except from libraries and `allowed_imports`."""
    if not isinstance(contribution, Feature | Stage):
        raise CaptureError(
            f"Expected a Feature or a Stage, got a {type(contribution).__name__}. "
            "Create one with Feature(input, transformer)."
        )
    writer = _ModuleWriter(allowed_imports)
    expression = writer.write_value(contribution)
    variable = writer.get_unused_name("stage" if isinstance(contribution, Stage) else "feature")
    blocks = ["\n".join(sorted(writer.imports)), *writer.statements, f"{variable} = {expression}\n"]
    return CapturedModule("\n\n".join(blocks), tuple(dict.fromkeys(writer.notes)))


def capture_for_validation(
    contribution: Feature | Stage, allowed_imports: Collection[str] = ()
) -> CapturedModule:
    """Call `capture_module`, but pickle a `contribution` that has no source, so that it can still be validated."""
    try:
        return capture_module(contribution, allowed_imports)
    except SourceNotFoundError as error:
        source = f"import pickle\n\ncontribution = pickle.loads({pickle.dumps(contribution)!r})\n"
        return CapturedModule(source, (f"This contribution cannot be submitted. {error}",), is_pickled=True)


class _ModuleWriter:
    """Converts values to expressions, and accumulates the imports and statements that those depend on."""

    def __init__(self, allowed_imports: Collection[str]) -> None:
        self.imports: set[str] = set()
        self.statements: list[str] = []
        self.notes: list[str] = []
        self._allowed_imports = allowed_imports
        self._bindings: dict[str, Any] = {}
        """The value of each global name in the generated module."""
        self._current_description = ""
        """For messages: the user's name for the current value, and the definition that references it."""
        self._is_step = True
        """Whether the current value is a step, which the feature refits, rather than a value that code references."""

    def write_value(self, value: Any) -> str:
        """Return an expression that evaluates to `value` in the generated module."""
        if size_description := describe_if_oversized(value):
            raise self._create_error(value, size_description, _LARGE_DATA_ADVICE)
        if isinstance(value, ARRAY_TYPES) and value.size > 1 and not isinstance(value, np.ndarray):
            self.notes.append(
                f"{self._describe_value(value)} is written to the file as a constant. If it was computed from the "
                "target, it leaks the target and this verdict overestimates the gain: compute it in a step's `fit`."
            )
        if literal := write_literal(value, self):
            return literal
        if isinstance(value, ModuleType):
            return self.import_module(value.__name__)
        if isinstance(value, Enum):
            return f"{self.write_value(type(value))}.{value.name}"
        if definition := self._find_user_definition(value):
            if isinstance(definition.node, ast.Lambda):
                return self._write_definition(definition, value, "a lambda")
            return self._find_bound_name(value) or self._add_definition(definition, definition.node, value)
        if public_import := find_public_import(value):
            return self._write_library_reference(*public_import)
        if inspect.isroutine(value) and hasattr(value, "__self__"):
            return f"{self._write_referenced_value(value.__self__)}.{value.__name__}"
        if isinstance(value, np.vectorize):
            return self.write_call(
                np.vectorize, value.pyfunc, **({"otypes": value.otypes} if value.otypes else {})
            )
        if hasattr(value, "cache_parameters"):  # functools.cache does not affect results, so it is dropped.
            return self.write_value(value.__wrapped__)
        return self._write_constructor_call(value)

    def write_call(self, function: Any, /, *args: Any, **kwargs: Any) -> str:
        """Return an expression that calls `function` with `args` and `kwargs`."""
        arguments = [
            *map(self.write_value, args),
            *(f"{name}={self.write_value(value)}" for name, value in kwargs.items()),
        ]
        return f"{self.write_value(function)}({', '.join(arguments)})"

    def import_module(self, module_name: str) -> str:
        """Import `module_name` in the generated module, and return the name that it is bound to."""
        module = sys.modules[module_name]
        preferred_name = CONVENTIONAL_ALIASES.get(module_name, module_name.rpartition(".")[2])
        return self._find_bound_name(module) or self._bind_global(preferred_name, module)

    def get_unused_name(self, preferred_name: str) -> str:
        """Return `preferred_name`, with a numeric suffix if it is already bound or is a keyword."""
        names = (preferred_name if number == 1 else f"{preferred_name}_{number}" for number in count(1))
        return next(name for name in names if name not in self._bindings and not keyword.iskeyword(name))

    def _find_bound_name(self, value: Any) -> str | None:
        return next((name for name, bound_value in self._bindings.items() if bound_value is value), None)

    def _bind_global(self, preferred_name: str, value: Any) -> str:
        """Bind `value` to a global name and return it: `preferred_name`, unless that has a different value."""
        if preferred_name in self._bindings and (
            name := preferred_name
            if self._bindings[preferred_name] is value
            else self._find_bound_name(value)
        ):
            return name
        if isinstance(value, ModuleType):
            package, _, member = value.__name__.rpartition(".")
            return self._add_import(package, member, preferred_name, value)
        definition = self._find_user_definition(value)
        if (
            not definition
            and (public_import := find_public_import(value))
            and public_import[1].isidentifier()
        ):
            return self._add_import(*public_import, preferred_name, value)
        if definition and not isinstance(definition.node, ast.Lambda):
            if bound_name := self._find_bound_name(value):
                return bound_name
            defined_name = self.write_value(value)
            if preferred_name in (defined_name, definition.node.name):
                return defined_name
        name = self.get_unused_name(preferred_name)
        # Reserve the name. Before its assignment is written, only a function may reference it (by recursion).
        self._bindings[name] = value if definition else None
        expression = self._write_referenced_value(value)
        self._bindings[name] = value
        self.statements.append(f"{name} = ({expression})" if "\n" in expression else f"{name} = {expression}")
        return name

    def _add_import(self, module_name: str, member: str, preferred_name: str, value: Any) -> str:
        name = self.get_unused_name(preferred_name)
        self._bindings[name] = value
        self.imports.add(
            f"from {module_name} " * bool(module_name) + f"import {member}" + f" as {name}" * (name != member)
        )
        return name

    def _add_definition(
        self, definition: Definition, node: ast.FunctionDef | ast.ClassDef, value: Any
    ) -> str:
        original_name, node.name = node.name, self.get_unused_name(node.name)
        self._bindings[node.name] = value
        self.statements.append(self._write_definition(definition, value, f"`{original_name}`"))
        return node.name

    def _write_referenced_value(self, value: Any) -> str:
        """Write a `value` that code references. It is never refitted, so a fitted estimator is an error."""
        was_step, self._is_step = self._is_step, False
        try:
            return self.write_value(value)
        finally:
            self._is_step = was_step

    def _write_library_reference(self, module_name: str, qualified_name: str) -> str:
        if module_name == "builtins":
            return qualified_name
        if module_name in CONVENTIONAL_ALIASES:
            return f"{self.import_module(module_name)}.{qualified_name}"
        member_name, separator, attribute_path = qualified_name.partition(".")
        member = getattr(sys.modules[module_name], member_name)
        bound_name = self._find_bound_name(member) or self._bind_global(member_name, member)
        return f"{bound_name}{separator}{attribute_path}"

    def _find_user_definition(self, value: Any) -> Definition | None:
        """Return the definition of `value` if it is a user-defined function or class, else None."""
        if isinstance(value, FunctionType) and is_user_module(
            value.__globals__.get("__name__"), self._allowed_imports
        ):
            definition = find_function_definition(value)
        elif isinstance(value, type) and is_user_module(value.__module__, self._allowed_imports):
            definition = find_class_definition(value)
        elif (
            isinstance(value, FunctionType)
            and not find_public_import(value)
            and isinstance(wrapped := getattr(value, "__wrapped__", None), FunctionType)
            and self._find_user_definition(wrapped)
        ):
            definition = find_function_definition(wrapped, keep_decorators=True)
        else:
            return None
        if definition is None:
            raise SourceNotFoundError(
                f"{self._describe_value(value)} cannot be written to the file: its source cannot be found. "
                "Define it in a regular cell or file, not in the Python REPL, with exec, or in a %%magic cell."
            )
        return definition

    def _write_definition(self, definition: Definition, value: Any, description: str) -> str:
        """Bind the free names and computed defaults of `definition`, and return its source.

        `value` is the defined function or class, and `description` identifies it in error messages.
        """
        outer_description = self._current_description
        defaults = find_computed_defaults(definition, value)
        for default_nodes, index, _ in defaults:
            default_nodes[index] = ast.Constant(None)  # Names that only a default uses must not be bound.
        for name in definition.get_free_names():
            dependency = definition.scope[name]
            if dependency is getattr(builtins, name, self):
                continue
            self._current_description = f"`{name}`, which {description} uses,"
            if (bound_name := self._bind_global(name, dependency)) != name:
                definition.rename_variable(name, bound_name)
            if isinstance(dependency, ModuleType):
                self._import_submodules(dependency, bound_name, definition)
        for default_nodes, index, default in defaults:
            self._current_description = f"A default argument of {description}"
            default_nodes[index] = ast.parse(f"({self._write_referenced_value(default)})", mode="eval").body
        self._current_description = outer_description
        return definition.get_source()

    def _import_submodules(self, module: ModuleType, bound_name: str, definition: Definition) -> None:
        """Import the submodules of `module` that `definition` accesses: `scipy.stats` for `scipy.stats.skew`."""
        if bound_name != module.__name__:
            return
        for attribute_path in definition.iterate_attribute_paths(bound_name):
            module_name = ".".join([bound_name, *attribute_path])
            if attribute_path and getattr(sys.modules.get(module_name), "__name__", None) == module_name:
                self.imports.add(f"import {module_name}")

    def _write_constructor_call(self, value: Any) -> str:
        """Return the constructor call that reproduces `value`, or raise CaptureError if state would be lost."""
        cls, is_contribution = type(value), isinstance(value, Feature | Stage)
        fitted_description = f"a fitted {cls.__name__}"
        if not hasattr(value, "__dict__") or inspect.isroutine(value):
            description = f"a {cls.__name__}, which cannot be written as source"
            raise self._create_error(value, description, _STATEFUL_OBJECT_ADVICE)
        if (is_fitted(value) and not self._is_step) or cls.__name__ == "FrozenEstimator":
            raise self._create_error(value, fitted_description, _FITTED_OBJECT_ADVICE)
        try:
            arguments = get_constructor_arguments(value)
            modified_names = [] if is_contribution else find_modified_attributes(value, arguments)
        except ReconstructionError as error:
            raise self._create_error(value, str(error), _CONSTRUCTOR_ADVICE) from error
        if modified_names := [name for name in modified_names if name != _OUTPUT_CONFIG_ATTRIBUTE]:
            if not hasattr(value, "fit"):
                description = f"a {cls.__name__} whose `{modified_names[0]}` was set after construction"
                raise self._create_error(value, description, _STATEFUL_OBJECT_ADVICE)
            if not self._is_step:
                raise self._create_error(value, fitted_description, _FITTED_OBJECT_ADVICE)
            self.notes.append(f"{self._describe_value(value)} is written as a new, unfitted {cls.__name__}.")
        if is_contribution:
            arguments.pop("source", None)
        positional_arguments = [arguments.pop(name) for name in get_positional_names(cls, arguments)]
        expression = self.write_call(cls, *positional_arguments, **arguments)
        if output_config := vars(value).get(_OUTPUT_CONFIG_ATTRIBUTE):
            expression += f".set_output(transform={output_config['transform']!r})"
        return expression

    def _describe_value(self, value: Any) -> str:
        """Identify `value` in a message: by the code that references it, its name in `__main__`, or its type."""
        main_globals = vars(sys.modules["__main__"])
        names = [name for name, candidate in main_globals.items() if candidate is value and name[0] != "_"]
        return self._current_description or (
            f"`{names[0]}`" if names else f"A {type(value).__name__} in the transformer"
        )

    def _create_error(self, value: Any, description: str, advice: str) -> CaptureError:
        return CaptureError(
            f"{self._describe_value(value)} cannot be written to the file: it is {description}. {advice}"
        )
