"""Converts between a function's code object and its source code, which any Python version can compile."""

import __future__

import ast
import copy
import dis
import hashlib
import linecache
import marshal
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from ballet.errors import BalletError
from ballet.serialization.dependencies import parse_source
from ballet.serialization.modules import StoredPackage

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# Their presence depends on the module around a function, and not on what the function computes.
_CONTEXT_DEPENDENT_OPCODES = ("PUSH_NULL", "NOP", "EXTENDED_ARG", "NOT_TAKEN")


@dataclass(frozen=True)
class Definition:
    """A `def` or `lambda`, and the name of the class around it, which mangles private names."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    class_name: str | None
    compiler_flags: int = 0
    """Those of `from __future__ import annotations`, which changes how nested functions compile."""

    @property
    def first_line(self) -> int:
        return min(node.lineno for node in [self.node, *getattr(self.node, "decorator_list", ())])

    def strip_header(self) -> ast.stmt:
        """Return the definition without what is evaluated outside it: decorators, defaults, annotations."""
        node = copy.copy(self.node)
        node.args = arguments = copy.deepcopy(node.args)
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        for argument in ast.walk(arguments):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        if isinstance(node, ast.Lambda):
            return ast.copy_location(ast.Expr(node), node)
        node.decorator_list, node.type_params, node.returns = [], [], None
        return node

    def compile(self, filename: str, free_variables: Sequence[str]) -> CodeType:
        """Compile the definition alone, in a scope that defines `free_variables`."""
        statement = self.strip_header()
        if not isinstance(statement, ast.Expr):
            # Under its own name, a recursive call would become a free variable.
            statement.name = "<function>"  # type: ignore[attr-defined]
        scope: Any = parse_source(f"def scope({', '.join(free_variables)}): pass")
        scope.body[0].body = [statement]
        if self.class_name:
            scope.body = [ast.ClassDef(self.class_name, body=scope.body)]
        with warnings.catch_warnings(action="ignore"):
            code = compile(
                ast.fix_missing_locations(scope), filename, "exec", self.compiler_flags, dont_inherit=True
            )
        for _ in range(3 if self.class_name else 2):
            code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
        return code.replace(co_name=getattr(self.node, "name", "<lambda>"))


def iterate_definitions(node: ast.AST, class_name: str | None = None, flags: int = 0) -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.ImportFrom(module="__future__") if any(
                alias.name == "annotations" for alias in child.names
            ):
                flags = __future__.annotations.compiler_flag
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                yield Definition(child, class_name, flags)
        yield from iterate_definitions(
            child, child.name if isinstance(child, ast.ClassDef) else class_name, flags
        )


def find_definition(code: CodeType, definitions: Sequence[Definition]) -> Definition | None:
    """Return the definition that compiles to `code`, or None if the source has changed."""
    expected = _normalize_code(code)
    for definition in definitions:
        if code.co_firstlineno in (definition.first_line, definition.node.lineno):
            try:
                if _normalize_code(definition.compile(code.co_filename, code.co_freevars)) == expected:
                    return definition
            except SyntaxError:  # Another definition on this line, with other `nonlocal` variables.
                continue
    return None


def _normalize_code(code: CodeType) -> list[Any]:
    normalized: list[Any] = [code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars]
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            normalized.append(_normalize_code(instruction.argval))
        elif instruction.opname not in _CONTEXT_DEPENDENT_OPCODES:
            operand = None if instruction.opcode in dis.hasjump else instruction.argval
            normalized.append((instruction.opname, type(operand), operand if operand == operand else "nan"))
    return normalized


def iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code_objects(constant)


def get_function_state(function: FunctionType, include_globals: bool) -> dict[str, Any]:
    """Return the argument of `set_function_state`."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    attribute_names = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__", "__dict__")
    state: dict[str, Any] = {
        "attributes": {name: getattr(function, name) for name in attribute_names},
        "closure": {name: cell.cell_contents for name, cell in cells if cell != CellType()},
        "globals": {},
        "imports": [],
    }
    if include_globals:
        code_objects = list(iterate_code_objects(function.__code__))
        instructions = (instruction for code in code_objects for instruction in dis.get_instructions(code))
        names = [item.argval for item in instructions if item.opname.endswith(("_GLOBAL", "_NAME"))]
        namespace = function.__globals__
        # eval resolves a lazy import, which a dictionary lookup would return as a proxy.
        state["globals"] = {name: eval(name, namespace) for name in names if name in namespace}
        state["imports"] = _find_submodules(state["globals"] | state["closure"], code_objects)
    return state


def _find_submodules(values: Mapping[str, Any], code_objects: Sequence[CodeType]) -> list[str]:
    """`import a.b` binds only `a`, so `a.b` must be imported again when the function is loaded."""
    attributes = {name for code in code_objects for name in code.co_names}
    pending = [value.__name__ for value in values.values() if isinstance(value, ModuleType)]
    submodules = []
    while pending:
        parent = pending.pop()
        children = sorted(child for name in attributes if (child := f"{parent}.{name}") in sys.modules)
        submodules += children
        pending += children
    return submodules


# Saved pipelines call the remaining functions through the registry, so their parameters are fixed.


def compile_in_module(
    stored: StoredPackage, path: str, position: tuple[int, int], free_variables: Sequence[str]
) -> CodeType:
    """Compile the definition that starts at `position`, a line and a column, in a stored module."""
    definition = next(
        definition
        for definition in iterate_definitions(stored.parse_module(path))
        if (definition.node.lineno, definition.node.col_offset) == position
    )
    return definition.compile(str(stored.root / path), free_variables)


def compile_text(source: str, class_name: str | None, free_variables: Sequence[str]) -> CodeType:
    """Compile one definition from a script, a notebook or a library."""
    if class_name:
        source = ast.unparse(ast.ClassDef(class_name, body=parse_source(source).body))
    filename = f"saved-function-{hashlib.sha256(source.encode()).hexdigest()[:16]}.py"
    # Tracebacks read the source from here, and so does saving the function again.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return next(iterate_definitions(parse_source(source))).compile(filename, free_variables)


def load_bytecode(name: str, python_version: str, bytecode: bytes) -> CodeType:
    """Load a function that had no source code, such as one that `exec` created."""
    if python_version != PYTHON_VERSION:
        raise BalletError(
            f"The function {name} had no source code when Python {python_version} saved it, and Python "
            f"{PYTHON_VERSION} cannot run its bytecode. Define it in a project, then fit and save again."
        )
    code: CodeType = marshal.loads(bytecode)
    return code


def create_function(code: CodeType, namespace: ModuleType | dict[str, Any]) -> FunctionType:
    """Create a function with empty cells. Its state may refer to it, and is therefore set afterward."""
    global_variables = vars(namespace) if isinstance(namespace, ModuleType) else namespace
    return FunctionType(code, global_variables, closure=tuple(CellType() for _ in code.co_freevars))


def set_function_state(function: FunctionType, state: Mapping[str, Any]) -> None:
    for name, value in state["attributes"].items():
        setattr(function, name, value)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in state["closure"]:
            cell.cell_contents = state["closure"][name]
    function.__globals__.update(state["globals"])
    for module_name in state["imports"]:
        import_module(module_name)
