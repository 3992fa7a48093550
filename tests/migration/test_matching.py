"""The matcher accepts the source that stored bytecode came from, and no edit of it."""

import ast
import dataclasses
import opcode
from pathlib import Path
from types import CodeType

import pytest

from ballet.migration import opcodes
from ballet.migration.bytecode import StoredCode
from ballet.migration.inventory import Inventory, StoredFunction
from ballet.migration.sources import find_definitions
from ballet.serialization.functions import PYTHON_VERSION

FIXTURE = Path(__file__).parents[1] / "fixtures/version_1/pipelines/history_fit/saved.bin"
EDITS = [
    ("return a + b", "return a - b"),
    ("return a < b", "return a > b"),
    ("return a - b", "return b - a"),
    ("return g(a, b, c)", "return g(a, c, b)"),
    ("return a * 1", "return a * 2"),
    ("return a * 100", "return a * 1e2"),
    ("return a.min()", "return a.max()"),
    ("return a.clip(lower=0)", "return a.clip(upper=0)"),
    ("return a[b]", "return a(b)"),
    ("return [1, 2, 3]", "return (1, 2, 3)"),
    ("return (1, 2, 3)", "return [1, 2, 3]"),
    ("return {'x': a, 'y': b}", "return {'y': a, 'x': b}"),
    ("return f'{a!r}'", "return f'{a!s}'"),
    ("return '%s_x' % (a,)", "return '%s_y' % (a,)"),
    ("return [x for x, y in a]", "return [x for y, x in a]"),
    ("return lambda x, y: x", "return lambda y, x: x"),
    ("return 1 if a else 2", "return 2 if a else 1"),
    ("if a and b: return c", "if a or  b: return c"),
    ("if not a: return b", "if     a: return b"),
    ("if a is None:\n        return b", "if a is not None:\n        return b"),
    ("with a:\n        return 1", "with a:\n        return 2"),
    ("for x in a:\n        b(x)\n        break", "for x in a:\n        b(x)\n        pass"),
    ("from .m import g", "from .n import g"),
    ("a.sort()", "a.sort()\n    b.sort()"),
    ("a.sort()\n    b.sort()", "a.sort()"),
]


def store_code(code):
    values = {field.name: getattr(code, field.name) for field in dataclasses.fields(StoredCode)}
    constants = tuple(
        store_code(constant) if isinstance(constant, CodeType) else constant for constant in code.co_consts
    )
    return StoredCode(**values | {"co_consts": constants})


@pytest.mark.parametrize(("original", "edited"), EDITS)
def test_only_the_original_source_matches(original, edited):
    original, edited = (f"def f(a, b, c):\n    {body}\n" for body in (original, edited))
    ast.parse(edited)
    function = StoredFunction(store_code(compile(original, "", "exec").co_consts[0]), "module")
    assert find_definitions([function], PYTHON_VERSION, f"# Moved.\n{original}")
    assert not find_definitions([function], PYTHON_VERSION, edited)


@pytest.mark.parametrize(
    ("expression", "matches"),
    [
        ("area.clip(upper=100) * 0.9", True),
        ("area.clip(upper=100) / 0.9", False),
        ("area.clip(lower=100) * 0.9", False),
        ("area.clip(upper=101) * 0.9", False),
        ("0.9 * area.clip(upper=100)", False),
    ],
)
def test_bytecode_of_python_3_11_is_matched(expression, matches):
    functions = Inventory(FIXTURE.read_bytes().partition(b"\n")[2]).functions
    source = f"def discount_area(area):\n    return {expression}\n"
    assert bool(find_definitions(functions, "3.11", source)) == matches


def test_opcode_table_agrees_with_the_running_python():
    release = opcodes.PYTHON_VERSIONS.index(PYTHON_VERSION)
    actual = {
        name: number for name, number in opcode.opmap.items() if name in opcodes.OPCODES and number < 256
    }
    assert {name: row[release] for name, (_, row) in opcodes.OPCODES.items() if row[release]} == actual
