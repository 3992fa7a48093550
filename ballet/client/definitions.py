"""Finds the source of an in-memory function or class, in the notebook cell or file that defined it."""

import ast
import builtins
import inspect
import linecache
import symtable
import sys
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

type DefinitionNode = ast.FunctionDef | ast.ClassDef | ast.Lambda


@dataclass
class Definition:
    """The syntax tree, source and scope of one function, lambda or class."""

    node: DefinitionNode
    """Callers may modify it, and `get_source` reflects their changes."""
    original_source: str
    """The author's text, including comments."""
    scope: Mapping[str, Any]
    """The values of its free names."""

    def get_source(self) -> str:
        """Return `original_source` if it still matches `node`, else source generated from `node`."""
        with suppress(SyntaxError):
            is_lambda = isinstance(self.node, ast.Lambda)
            original_tree = _parse_source(f"({self.original_source})" if is_lambda else self.original_source)
            if original_tree.body and ast.unparse(original_tree) == ast.unparse(self.node):
                return self.original_source
        return ast.unparse(self.node)

    def get_free_names(self) -> list[str]:
        """Return the names in `scope` that `node` or a nested scope reads."""
        symbol_tables, names = [symtable.symtable(ast.unparse(self.node), "definition", "exec")], []
        for table in symbol_tables:
            symbol_tables += table.get_children()
            names += [
                symbol.get_name()
                for symbol in table.get_symbols()
                if symbol.is_global() and symbol.is_referenced()
            ]
        return [name for name in dict.fromkeys(names) if name in self.scope and name != "__name__"]

    def iterate_attribute_paths(self, name: str) -> Iterator[list[str]]:
        """Yield each chain of attributes accessed on `name`: ["stats", "skew"] for `scipy.stats.skew`."""
        for node in ast.walk(self.node):
            path: list[str] = []
            while isinstance(node, ast.Attribute):
                path, node = [node.attr, *path], node.value
            if isinstance(node, ast.Name) and node.id == name:
                yield path

    def rename_variable(self, old_name: str, new_name: str) -> None:
        for node in ast.walk(self.node):
            if isinstance(node, ast.Name) and node.id == old_name:
                node.id = new_name
            elif isinstance(node, ast.arg) and node.arg == old_name:
                node.arg = new_name


def find_function_definition(function: FunctionType, *, keep_decorators: bool = False) -> Definition | None:
    """Return the definition of `function`, or None if its source is unavailable.

    Decorators are removed unless `keep_decorators`, because `function` is either their argument or their result.
    """
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename))
    node = (
        _find_lambda_node(source, code) if code.co_name == "<lambda>" else _find_function_node(source, code)
    )
    if node is None:
        return None
    if isinstance(node, ast.FunctionDef) and not keep_decorators:
        node.decorator_list = []
    return Definition(node, _get_source_segment(source, node), _get_scope([function]))


def find_class_definition(cls: type) -> Definition | None:
    """Return the definition of `cls`, or None if its source is unavailable."""
    methods = [
        method
        for member in vars(cls).values()
        if isinstance(method := _unwrap_member(member), FunctionType)
        and method.__qualname__.startswith(cls.__qualname__)
    ]
    module = sys.modules.get(cls.__module__)
    scope = {
        **vars(module or builtins),
        **{base.__name__: base for base in cls.__bases__},
        **_get_scope(methods),
    }
    # A class does not record the notebook cell that defined it, but its methods' code objects do.
    # For a class without methods, the most recent cell that defines its name is used.
    method_locations = [(method.__code__.co_filename, method.__code__.co_firstlineno) for method in methods]
    module_path = getattr(module, "__file__", None)
    filenames = [module_path] if module_path else reversed(list(linecache.cache))
    for filename, line_number in [*method_locations, *((filename, 0) for filename in filenames)]:
        source = "".join(linecache.getlines(filename))
        for node in _list_nodes(source) if f"class {cls.__name__}" in source else ():
            if (
                isinstance(node, ast.ClassDef)
                and node.name == cls.__name__
                and (not line_number or node.lineno <= line_number <= (node.end_lineno or 0))
            ):
                return Definition(node, _get_source_segment(source, node), scope)
    return None


def map_parameters_to_attributes(cls: type) -> dict[str, str]:
    """Map each parameter that a constructor of `cls` stores unmodified to the attribute that stores it."""
    attributes: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        constructor = vars(base).get("__init__")
        definition = find_function_definition(constructor) if isinstance(constructor, FunctionType) else None
        for node in ast.walk(definition.node) if definition else ():
            match node:
                case ast.Assign(targets=[ast.Attribute(attr=attribute)], value=ast.Name(id=parameter)):
                    attributes[parameter] = attribute
    return attributes


def find_computed_defaults(definition: Definition, function: Any) -> list[tuple[list[Any], int, Any]]:
    """Return (list of nodes, index, value) for each default in `definition` whose expression reads a variable.

    Each value is the one that was evaluated when `function` was defined.
    """
    if isinstance(definition.node, ast.ClassDef) or hasattr(function, "__wrapped__"):
        return []
    signature = definition.node.args
    keyword_defaults = [
        (function.__kwdefaults__ or {}).get(argument.arg) for argument in signature.kwonlyargs
    ]
    return [
        (nodes, index, default)
        for nodes, defaults in (
            (signature.defaults, function.__defaults__ or ()),
            (signature.kw_defaults, keyword_defaults),
        )
        for index, (node, default) in enumerate(zip(nodes, defaults, strict=True))
        if node is not None and any(isinstance(descendant, ast.Name) for descendant in ast.walk(node))
    ]


def _unwrap_member(member: object) -> object:
    """Return the function underlying a class's `member`, if it is a descriptor or is decorated."""
    for attribute in ("__func__", "fget"):
        member = getattr(member, attribute, member)
    return inspect.unwrap(member) if isinstance(member, FunctionType) else member


def _get_scope(functions: list[FunctionType]) -> dict[str, Any]:
    """Return the globals and closure variables of `functions`, which belong to one module."""
    scope = dict(functions[0].__globals__) if functions else {}
    for function in functions:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The closure cell is unbound.
                scope[name] = cell.cell_contents
    scope.pop("__class__", None)
    return scope


def _parse_source(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _list_nodes(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(_parse_source(source)))
    except SyntaxError:
        return []


def _find_function_node(source: str, code: CodeType) -> ast.FunctionDef | None:
    for node in _list_nodes(source):
        if (
            isinstance(node, ast.FunctionDef)
            and node.name == code.co_name
            and _get_first_line_number(node) == code.co_firstlineno
        ):
            return node
    return None


def _find_lambda_node(source: str, code: CodeType) -> ast.Lambda | None:
    """Return the innermost lambda in `source` that starts on the first line of `code` and spans its instructions."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    candidates = [
        node
        for node in _list_nodes(source)
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and any(_contains_span(node.body, *span) for span in spans)
        and all(_contains_span(node, *span) for span in spans)
    ]
    return candidates[-1] if candidates else None


def _contains_span(node: ast.expr, start: tuple[int, int], end: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= start and end <= (node.end_lineno or 0, node.end_col_offset or 0)


def _get_first_line_number(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])


def _get_source_segment(source: str, node: DefinitionNode) -> str:
    if isinstance(node, ast.Lambda):
        return ast.get_source_segment(source, node) or ""
    return textwrap.dedent("\n".join(source.split("\n")[_get_first_line_number(node) - 1 : node.end_lineno]))
