"""Decides whether stored bytecode, of any supported Python release, was compiled from a definition.

Each instruction records its source span. Every span must belong to a node of the definition, and every node
must have its name, constant or operator at its span. A node is exempt only if the running Python's own
compilation of the definition lacks it too, as with unreachable code.
"""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from ballet.migration.bytecode import (
    NO_SPAN,
    Code,
    Operation,
    Span,
    StoredCode,
    decode_operations,
    iterate_code,
)
from ballet.serialization.functions import PYTHON_VERSION, Definition

_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_LITERAL_NODES = (
    *(ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Slice, ast.Subscript, ast.UnaryOp, ast.BinOp),
    *(ast.operator, ast.unaryop, ast.Load),
)
_UNCOMPILED_FIELDS = ("annotation", "returns", "type_params")


def matches_definition(stored: StoredCode, python: str, definition: Definition) -> bool:
    """Return whether `stored` was compiled from `definition`, which may have moved to other lines since.

    Parameters
    ----------
    stored : StoredCode
        The bytecode.
    python : str
        The release that compiled it, such as "3.11".
    definition : Definition
        The candidate `def` or `lambda`.
    """
    if getattr(definition.node, "name", "<lambda>") != stored.co_name:
        return False
    try:
        compiled = definition.compile(stored.co_filename, stored.co_freevars)
    except SyntaxError:  # It declares a `nonlocal` variable that the stored function does not have.
        return False
    if compiled.co_freevars != stored.co_freevars or _get_signatures(compiled) != _get_signatures(stored):
        return False
    actual = _Evidence(stored, python, stored.co_firstlineno, definition.first_line)
    reference = _Evidence(compiled, PYTHON_VERSION, definition.first_line, definition.first_line)
    body = definition.node.body
    roots = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
    nodes = [node for node in ast.walk(definition.node) if hasattr(node, "lineno")]
    exempt = {id(node) for root in roots for node in reference.find_unconfirmed(root)}
    # Some releases build a tuple for a list that is only iterated over.
    iterables = [
        node.iter for node in ast.walk(definition.node) if isinstance(node, ast.For | ast.comprehension)
    ]
    list_nodes = [
        node for node in iterables if isinstance(node, ast.List) and "Tuple" in actual.get_values(node, None)
    ]
    return (
        actual.has_only_known_spans(nodes, reference)
        and all(
            node in list_nodes or (id(node) in exempt and not actual.contradicts_reference(node, reference))
            for root in roots
            for node in actual.find_unconfirmed(root)
        )
        and all(actual.get_imports(node) == reference.get_imports(node) for node in nodes)
        and all(reference.pairs.get(span, pair) == pair for span, pair in actual.pairs.items())
        # Releases differ in whether `not a in b` inverts the operator or the jump.
        and (any(map(_is_negated_comparison, nodes)) or not actual.has_inverted_branch(reference))
    )


def _get_signatures(code: Code) -> list[tuple[Any, ...]]:
    signatures = set()
    for nested_code in iterate_code(code):
        if nested_code.co_flags & inspect.CO_NEWLOCALS and (
            nested_code.co_name == "<lambda>" or nested_code.co_name[0] != "<"
        ):
            flags = nested_code.co_flags & _SIGNATURE_FLAGS
            count = (
                nested_code.co_argcount
                + nested_code.co_kwonlyargcount
                + (flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
            )
            signatures.add(
                (
                    nested_code.co_name,
                    nested_code.co_argcount,
                    nested_code.co_posonlyargcount,
                    flags,
                    nested_code.co_varnames[:count],
                )
            )
    return sorted(signature for signature in signatures if signature[0] != "__annotate__")


class _Evidence:
    """The operations of one function and of the code nested in it, indexed by source position."""

    def __init__(self, code: Code, python: str, code_line: int, source_line: int) -> None:
        self.python, self.source_line = python, source_line
        self.blocks = [
            decode_operations(nested_code, python, code_line) for nested_code in iterate_code(code)
        ]
        self.operations = [item for block in self.blocks for item in block if item.span != NO_SPAN]
        self.by_end: dict[tuple[int, ...], list[Operation]] = defaultdict(list)
        # Since 3.13, one instruction may use two variables, and has the span of the first.
        self.pairs = {item.span: item.value for item in self.operations if item.kind == "pair"}
        for item in self.operations:
            kind = {"pair": "name", "return_const": "const"}.get(item.kind, item.kind)
            value = item.value[0] if item.kind == "pair" else item.value
            self.by_end[item.span[2:]].append(Operation(kind, value, item.span))

    def get_span(self, node: Any) -> Span:
        first_line, last_line = node.lineno - self.source_line, node.end_lineno - self.source_line
        return first_line, node.col_offset, last_line, node.end_col_offset

    def get_values(self, node: ast.AST, kind: str | None) -> list[Any]:
        """Return the values of the operations at `node`: those of one kind, or all."""
        span = self.get_span(node)
        operations = (
            item for item in self.by_end[span[2:]] if item.span == span or _is_multiline_chain(node)
        )
        return [item.value for item in operations if kind in (None, item.kind)]

    def get_imports(self, node: ast.AST) -> set[Any]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return set()
        levels = (value for value in self.get_values(node, "const") if isinstance(value, int))
        return {*self.get_values(node, "name"), *levels} if self.get_values(node, "name") else set()

    def has_only_known_spans(self, nodes: list[ast.AST], reference: _Evidence) -> bool:
        spans = {*map(self.get_span, nodes), *(item.span for item in reference.operations)}
        ends = {self.get_span(node)[2:] for node in nodes if _is_multiline_chain(node)}
        strings = [node for node in nodes if self._has_unreliable_spans(node)]
        return all(
            item.span in spans
            or (item.span[2:] in ends and item.kind != "const")
            or any(self._contains_span(node, item.span) for node in strings)
            for item in self.operations
        )

    def find_unconfirmed(self, node: Any) -> Iterator[ast.AST]:
        """Yield the nodes in `node` that no operation accounts for."""
        if self._has_unreliable_spans(node):
            actual_values = [item.value for item in self.operations if self._contains_span(node, item.span)]
            if not _is_subsequence(_iterate_values(node), actual_values):
                yield node
            return
        if _is_negated_comparison(node):
            comparison = node.operand
            operators = self.get_values(node, "operator") + self.get_values(comparison, "operator")
            is_membership = isinstance(comparison.ops[0], ast.In | ast.NotIn)
            if {"In", "NotIn"}.isdisjoint(operators) == is_membership:
                yield node
            for child in _iterate_children(comparison):
                yield from self.find_unconfirmed(child)
            return
        kind, expected = _get_expected(node)
        if _is_literal(node) and self._has_constant(node):
            is_list = "List" in self.get_values(node, "operator")
            is_mutable = isinstance(node, ast.List | ast.Set)
            if not self._matches_node(node, kind, expected) if is_mutable else is_list:
                yield node
            return
        if not self._matches_node(node, kind, expected):
            yield node
        children = list(_iterate_children(node))
        # Dictionary keys, default values and returned constants may have the span of their parent.
        merged = [
            child for child in children if _is_literal(child) and not self._has_constant_operation(child)
        ]
        keywords = [keyword.arg for keyword in getattr(node, "keywords", ()) if keyword.arg]
        if merged and _is_subsequence(map(_evaluate_literal, merged), self._get_merged_constants(node)):
            children = [child for child in children if child not in merged]
        if keywords and not _is_subsequence(keywords, self._get_merged_constants(node)):
            yield node.keywords[0]
        for child in children:
            yield from self.find_unconfirmed(child)

    def contradicts_reference(self, node: ast.AST, reference: _Evidence) -> bool:
        """Return whether this code has something else at a `node` that `reference` optimized away."""
        kind, _ = _get_expected(node)
        if _is_literal(node) and (literal := _evaluate_literal(node)) is not None:
            # A constant that is returned from a `with` block has another span, and `%` splits its format.
            parts = [
                value
                for value in reference._get_constants()
                if value == literal
                or (isinstance(literal, str) and isinstance(value, str) and value in literal)
            ]
            if {*map(_normalize_constant, parts)} - {*map(_normalize_constant, self._get_constants()), "''"}:
                return True
        values = set(map(_normalize_constant, self.get_values(node, kind)))
        return kind is not None and not values <= set(
            map(_normalize_constant, reference.get_values(node, kind))
        )

    def has_inverted_branch(self, reference: _Evidence) -> bool:
        """Return whether a true condition leads where a false one does in `reference`, or the reverse."""
        on_true, on_false = self._get_branch_targets()
        expected_true, expected_false = reference._get_branch_targets()
        return bool(
            (on_true - on_false) & (expected_false - expected_true)
            or (on_false - on_true) & (expected_true - expected_false)
        )

    def _get_branch_targets(self) -> tuple[set[Span], set[Span]]:
        targets: dict[bool, set[Span]] = {True: set(), False: set()}
        for block in self.blocks:
            for index, item in enumerate(block):
                if item.kind in ("if_true", "if_false"):
                    targets[item.kind == "if_true"].add(_find_next_operand(block, item.value))
                    targets[item.kind != "if_true"].add(_find_next_operand(block, index + 1))
        return targets[True] - {NO_SPAN}, targets[False] - {NO_SPAN}

    def _matches_node(self, node: ast.AST, kind: str | None, expected: list[Any]) -> bool:
        if isinstance(node, ast.Break | ast.Continue | ast.Raise):
            return bool(self.get_values(node, None))
        if kind is None:
            return True
        values = self.get_values(node, kind)
        if isinstance(node, ast.Name) and not values:
            line = self.get_span(node)[0]
            values = [second for span, (_, second) in self.pairs.items() if span[0] == line]
        if kind == "name" and expected[0].startswith("__"):  # In a class, a private name is mangled.
            values = [value[-len(expected[0]) :] for value in values]
        return _is_subsequence(expected, values)

    def _has_constant(self, node: ast.AST) -> bool:
        values = self.get_values(node, "const")
        return bool(values) and _is_subsequence([_evaluate_literal(node)], values)

    def _has_constant_operation(self, node: ast.AST) -> bool:
        return any(
            self.get_values(descendant, "const")
            for descendant in ast.walk(node)
            if hasattr(descendant, "lineno")
        )

    def _get_merged_constants(self, node: ast.AST) -> list[Any]:
        if isinstance(node, ast.Return | ast.Lambda | ast.IfExp | ast.BoolOp):
            returned_constants = [
                item.value for block in self.blocks for item in block if item.kind == "return_const"
            ]
        else:
            returned_constants = []
        ends = [self.get_span(part)[2:] for part in (node, getattr(node, "func", None)) if part]
        values = (item.value for end in ends for item in self.by_end[end] if item.kind == "const")
        return _flatten_tuples(values) + returned_constants

    def _get_constants(self) -> list[Any]:
        values = [item.value for block in self.blocks for item in block if item.kind.endswith("const")]
        return values + _flatten_tuples(values)

    def _has_unreliable_spans(self, node: ast.AST) -> bool:
        return self.python == "3.11" and isinstance(node, ast.JoinedStr)

    def _contains_span(self, node: ast.AST, span: Span) -> bool:
        return self.get_span(node)[0] <= span[0] and span[2] <= self.get_span(node)[2]


def _get_expected(node: ast.AST) -> tuple[str | None, list[Any]]:
    """Return the kind and the values of the operations that `node` itself compiles to."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return "name", [name]
        case ast.Constant(value=value):
            return "const", [value]
        case ast.BinOp(op=operator) | ast.AugAssign(op=operator):
            return "operator", [type(operator).__name__]
        case ast.UnaryOp(op=ast.USub() | ast.Invert() as operator):
            return "operator", [type(operator).__name__]
        case ast.Compare(ops=operators):
            return "operator", [type(operator).__name__ for operator in operators]
        case ast.FormattedValue(conversion=conversion) if conversion > 0:
            return "operator", [f"!{chr(conversion)}"]
        case ast.Call() | ast.Subscript() | ast.Dict() | ast.Set() | ast.List() | ast.Tuple():
            return "operator", [type(node).__name__]
    return None, []


def _iterate_children(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nearest descendants that have a span and are compiled."""
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in _UNCOMPILED_FIELDS:
                yield from [child] if hasattr(child, "lineno") else _iterate_children(child)


def _iterate_values(node: ast.AST) -> Iterator[Any]:
    """Yield the values of an expression's operations in evaluation order, except in comprehensions."""
    if _is_literal(node) and not isinstance(node, ast.Slice | ast.List | ast.Set):
        yield from [] if (value := _evaluate_literal(node)) in (None, "") else [value]
    elif not hasattr(node, "generators"):
        for child in _iterate_children(node):
            yield from _iterate_values(child)
        yield from (value for value in _get_expected(node)[1] if value not in ("Is", "IsNot"))


def _is_multiline_chain(node: ast.AST) -> bool:
    """In a method chain of several lines, a span starts at the method's name."""
    return isinstance(node, ast.Attribute | ast.Call) and node.lineno != node.end_lineno


def _is_negated_comparison(node: ast.AST) -> bool:
    match node:
        case ast.UnaryOp(ast.Not(), ast.Compare(ops=[ast.In() | ast.NotIn() | ast.Is() | ast.IsNot()])):
            return True
    return False


def _find_next_operand(block: list[Operation], index: int) -> Span:
    """Return the span of the first name or constant that is used from `index` on, before any branch."""
    visited = set()
    while index < len(block) and index not in visited:
        visited.add(index)
        kind, value, span = block[index]
        if kind in ("name", "pair", "const", "return_const"):
            return NO_SPAN if value is None else span  # An implicit `return None` copies another span.
        if kind in ("stop", "if_true", "if_false"):
            break
        index = value if kind == "jump" else index + 1
    return NO_SPAN


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, ast.expr) and all(
        isinstance(descendant, _LITERAL_NODES) for descendant in ast.walk(node)
    )


def _evaluate_literal(literal: Any) -> Any:
    try:
        return eval(compile(ast.Expression(literal), "<literal>", "eval"), {})
    except ArithmeticError, LookupError, TypeError, ValueError:
        return NotImplemented


def _flatten_tuples(values: Iterable[Any]) -> list[Any]:
    return [element for value in values for element in (value if isinstance(value, tuple) else [value])]


def _normalize_constant(value: Any) -> Any:
    """Return a key that tells 1 from 1.0 and True, and equates a list with the tuple that it compiles to."""
    if isinstance(value, tuple | list):
        return tuple(map(_normalize_constant, value))
    if isinstance(value, set | frozenset):
        return frozenset(map(_normalize_constant, value))
    return "<code>" if isinstance(value, StoredCode | CodeType) else repr(value)


def _is_subsequence(expected: Iterable[Any], values: Iterable[Any]) -> bool:
    remaining = map(_normalize_constant, values)
    return all(_normalize_constant(value) in remaining for value in expected)
