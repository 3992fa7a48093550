"""Fixes for code that pandas 2 accepted and pandas 3 rejects, derived from the failing statement."""

import ast
import copy
import linecache
import re
from types import FrameType

from pandas.errors import ChainedAssignmentError

_INVALID_VALUE_PATTERN = re.compile(r"Invalid value '(?P<value>.*)' for dtype '(?P<dtype>.+?)'", re.DOTALL)
# The text of a number or of an array of numbers, as pandas prints it in that error.
_NUMERIC_TEXT_PATTERN = re.compile(r"(?:[-+.,\d\s\[\]]|(?<=[\d.])e|nan|inf)+")
_NUMERIC_DTYPE_PREFIXES = ("int", "uint", "float", "bool")
_ARROW_ARRAY_CLASSES = ("ArrowStringArray", "ChunkedArray")
_LABEL_INDEXERS = ("loc", "at")
_POSITION_INDEXERS = ("iloc", "iat")


def get_pandas_advice(error: BaseException, location: tuple[FrameType, int] | None) -> str:
    """Return the fix for `error`, or "" if it is not such an error. `location` is the frame and line that raised."""
    message = str(error)
    if isinstance(error, ChainedAssignmentError):
        if location and (replacement := _rewrite_chained_assignment(*location)):
            return f"Replace the statement with `{replacement}`."
        return (
            "Assign in one step, as in `table.loc[rows, 'column'] = value` or "
            "`table['column'] = table['column'].fillna(0)`."
        )
    if isinstance(error, ValueError) and message.endswith("is read-only"):
        return (
            "In pandas 3, `.values`, `.to_numpy()` and `np.asarray()` return read-only arrays. Write "
            "`array = column.to_numpy(copy=True)`, modify `array`, and then return it or assign it to the column."
        )
    if isinstance(error, TypeError) and (match := _INVALID_VALUE_PATTERN.match(message)):
        is_numeric = match["dtype"].lower().startswith(_NUMERIC_DTYPE_PREFIXES)
        dtype = "float64" if is_numeric and _NUMERIC_TEXT_PATTERN.fullmatch(match["value"]) else "object"
        column = (location and _find_assigned_column(*location)) or "column"
        return (
            f"pandas 3 does not change a column's dtype ({match['dtype']}) to fit an assigned value. "
            f"Before this statement, add `{column} = {column}.astype({dtype!r})`."
        )
    if any(name in message for name in _ARROW_ARRAY_CLASSES):
        return (
            "In pandas 3, `.values` and `.unique()` of a text column return an Arrow array, not a NumPy array. "
            "Replace `.values` with `.to_numpy()`, and `.unique()` with `.unique().to_numpy()`."
        )
    return ""


def _find_statement(frame: FrameType, line_number: int) -> ast.stmt | None:
    """Return the assignment or expression statement at `line_number` of `frame`'s file, if there is exactly one."""
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    statements = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr)
        and node.lineno <= line_number <= (node.end_lineno or node.lineno)
    ]
    return statements[0] if len(statements) == 1 else None


def _is_column_label(node: ast.expr, frame: FrameType) -> bool:
    """Whether `node` is a string literal, or a variable whose value in `frame` is a string."""
    if isinstance(node, ast.Name):
        return isinstance(frame.f_locals.get(node.id, frame.f_globals.get(node.id)), str)
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _parse_column_access(node: ast.expr, frame: FrameType) -> tuple[str, str] | None:
    """Return the source of the table and of the label, if `node` is `table[label]` or `table.label`."""
    match node:
        case ast.Subscript(value=ast.Attribute(attr=indexer)) if (
            indexer in _LABEL_INDEXERS + _POSITION_INDEXERS
        ):
            return None
        case ast.Subscript(value=table, slice=label) if _is_column_label(label, frame):
            return ast.unparse(table), ast.unparse(label)
        case ast.Attribute(value=table, attr=name):
            return ast.unparse(table), repr(name)
    return None


def _rewrite_chained_assignment(frame: FrameType, line_number: int) -> str | None:
    """Return a single-step equivalent of the statement at `line_number`, or None if its form is not recognized."""
    match statement := _find_statement(frame, line_number):
        case (
            ast.Assign(targets=[ast.Subscript() as target]) | ast.AugAssign(target=ast.Subscript() as target)
        ):
            if new_target := _merge_subscripts(target, frame):
                return new_target + ast.unparse(statement).removeprefix(ast.unparse(target))
        case ast.Expr(
            value=ast.Call(func=ast.Attribute(value=ast.Subscript() | ast.Attribute() as receiver)) as call
        ):
            new_call = copy.replace(
                call, keywords=[keyword for keyword in call.keywords if keyword.arg != "inplace"]
            )
            if len(new_call.keywords) < len(call.keywords):
                access = _parse_column_access(receiver, frame)
                return f"{f'{access[0]}[{access[1]}]' if access else ast.unparse(receiver)} = {ast.unparse(new_call)}"
    return None


def _merge_subscripts(target: ast.Subscript, frame: FrameType) -> str | None:
    """Return one `.loc` or `.iloc` expression that selects the same cells as the chained `target`."""
    container, indexer = _strip_indexer(target.value)
    if access := _parse_column_access(container, frame):  # The column is selected first.
        (table, label), rows = access, target.slice
    elif isinstance(container, ast.Subscript) and not indexer and _is_column_label(target.slice, frame):
        table_node, indexer = _strip_indexer(container.value)
        table, label, rows = ast.unparse(table_node), ast.unparse(target.slice), container.slice
    else:
        return None
    if indexer in _POSITION_INDEXERS or (not indexer and isinstance(rows, ast.Slice)):
        return f"{table}.iloc[{ast.unparse(rows)}, {table}.columns.get_loc({label})]"
    return f"{table}.loc[{ast.unparse(rows)}, {label}]"


def _strip_indexer(node: ast.expr) -> tuple[ast.expr, str | None]:
    """Split `x.loc` into `x` and "loc", and likewise for the other indexers."""
    if isinstance(node, ast.Attribute) and node.attr in _LABEL_INDEXERS + _POSITION_INDEXERS:
        return node.value, node.attr
    return node, None


def _find_assigned_column(frame: FrameType, line_number: int) -> str | None:
    """Return the source of the column that the statement at `line_number` writes to, if it is evident."""
    match _find_statement(frame, line_number):
        case (
            ast.Assign(targets=[ast.Subscript() as target]) | ast.AugAssign(target=ast.Subscript() as target)
        ):
            container, _ = _strip_indexer(target.value)
            if not isinstance(target.slice, ast.Tuple):
                return ast.unparse(container)
            if _is_column_label(label := target.slice.elts[-1], frame):
                return f"{ast.unparse(container)}[{ast.unparse(label)}]"
    return None
