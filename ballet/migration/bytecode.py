"""Decoding of stored bytecode into operations that do not depend on the Python release."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, cast

from ballet.migration import opcodes

type Span = tuple[int, int, int, int]
"""First line, first column, last line and last column. Lines count from the function's first line."""
NO_SPAN: Span = (-1, -1, -1, -1)


@dataclass(frozen=True, eq=False)
class StoredCode:
    """The arguments of `types.CodeType`, in its order, kept as data so that they cannot be executed."""

    co_argcount: int
    co_posonlyargcount: int
    co_kwonlyargcount: int
    co_nlocals: int
    co_stacksize: int
    co_flags: int
    co_code: bytes
    co_consts: tuple[Any, ...]
    co_names: tuple[str, ...]
    co_varnames: tuple[str, ...]
    co_filename: str
    co_name: str
    co_qualname: str
    co_firstlineno: int
    co_linetable: bytes
    co_exceptiontable: bytes
    co_freevars: tuple[str, ...]
    co_cellvars: tuple[str, ...]

    def co_positions(self) -> Iterable[tuple[Any, ...]]:
        """Return the source position of each code unit. The table's format is the same in 3.11 to 3.15."""
        empty = compile("", "", "exec")
        return empty.replace(
            co_firstlineno=self.co_firstlineno, co_linetable=self.co_linetable
        ).co_positions()


type Code = StoredCode | CodeType


class Operation(NamedTuple):
    """One instruction: its kind in `opcodes.OPCODES`, its resolved argument and its source span."""

    kind: str
    value: Any
    span: Span


def iterate_code(code: Code) -> Iterator[Code]:
    """Yield `code` and the code objects nested in it, depth first.

    Parameters
    ----------
    code : StoredCode or CodeType
        A function's or a module's code.

    Examples
    --------
    >>> [code.co_name for code in iterate_code(compile("lambda: 1", "", "eval"))]
    ['<module>', '<lambda>']
    """
    yield code
    for constant in code.co_consts:
        if isinstance(constant, StoredCode | CodeType):
            yield from iterate_code(constant)


def decode_operations(code: Code, python: str, first_line: int) -> list[Operation]:
    """Decode the instructions of `code`, without its nested code objects.

    Parameters
    ----------
    code : StoredCode or CodeType
        The code to decode.
    python : str
        The release that compiled it, one of `opcodes.PYTHON_VERSIONS`.
    first_line : int
        The line that spans count from.

    Returns
    -------
    list of Operation
        One for each code unit, so the value of a jump is an index into this list.

    Examples
    --------
    >>> operations = decode_operations(compile("a - b", "", "eval"), "3.15", 1)
    >>> [(item.value, item.span) for item in operations if item.kind == "operator"]
    [('Sub', (0, 0, 0, 5))]
    """
    release = opcodes.PYTHON_VERSIONS.index(python)
    names = {numbers[release]: name for name, (_, numbers) in opcodes.OPCODES.items()}
    instructions = code.co_code
    operations, argument = [], 0
    for index, position in enumerate(code.co_positions()):
        opcode = instructions[2 * index]
        argument |= instructions[2 * index + 1]
        name = names.get(opcode)
        kind = opcodes.OPCODES[name][0] if name else "other"
        if name in opcodes.FLAG_BIT_COUNTS:
            argument >>= opcodes.FLAG_BIT_COUNTS[name][release]
        if kind.endswith(("jump", "if_true", "if_false")):
            next_index = index + 1
            while instructions[2 * next_index : 2 * next_index + 1] == b"\0":  # Inline cache entries.
                next_index += 1
            target = next_index - argument if kind.startswith("back_") else next_index + argument
            resolved = kind.removeprefix("back_"), target
        else:
            resolved = _resolve_argument(code, kind, argument)
        line, end_line, column, end_column = cast(tuple[Any, ...], position)
        has_span = line is not None and column is not None and (line, column) != (end_line, end_column)
        span = (line - first_line, column, end_line - first_line, end_column) if has_span else NO_SPAN
        operations.append(Operation(*resolved, span if opcode else NO_SPAN))
        argument = argument << 8 if kind == "extended" else 0
    return operations


def _resolve_argument(code: Code, kind: str, argument: int) -> tuple[str, Any]:
    match kind:
        case "name":
            return kind, code.co_names[argument]
        case "local" | "pair":
            variables = [*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars]
            if kind == "pair":
                return kind, (variables[argument >> 4], variables[argument & 15])
            return "name", variables[argument]
        case "const" | "return_const":
            return kind, code.co_consts[argument]
        case "integer":
            return "const", argument
        case "common" if argument in opcodes.COMMON_CONSTANTS:
            return "const", opcodes.COMMON_CONSTANTS[argument]
        case "binary":
            return "operator", (*opcodes.BINARY_OPERATORS, *opcodes.BINARY_OPERATORS, "Subscript")[argument]
        case "compare":
            return "operator", opcodes.COMPARISON_OPERATORS[argument]
        case "is" | "in":
            return "operator", {"is": ("Is", "IsNot"), "in": ("In", "NotIn")}[kind][argument]
        case "format" if argument & 3:
            return "operator", "!" + " sra"[argument & 3]
    return ("operator", kind) if kind[0].isupper() else (kind, None)
