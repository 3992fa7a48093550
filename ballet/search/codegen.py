"""Generates the source of a candidate's feature file, and its file name."""

import ast
import json
import re
import textwrap
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from ballet import eng
from ballet.search.source import Candidate

LINE_LENGTH = 100
DESCRIPTION_LINE_LENGTH = 80
# Hand-set for readable names and descriptions.
MAX_SLUG_LENGTH = 60
MAX_LISTED_NAMES = 4

IMPUTER = 'SimpleImputer(strategy="median", keep_empty_features=True)'


def format_literal(value: Any) -> str:
    """Return the code of a column name, or of a list or tuple of them."""
    if isinstance(value, list | tuple):
        items = ", ".join(map(format_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return (
        json.dumps(value, ensure_ascii=False)
        if isinstance(value, str) and value.isprintable()
        else repr(value)
    )


def join_names(names: Iterable[Any]) -> str:
    """Return the first `names` as an English list."""
    words = list(map(str, dict.fromkeys(names)))
    if len(words) > MAX_LISTED_NAMES + 1:
        words[MAX_LISTED_NAMES:] = [f"{len(words) - MAX_LISTED_NAMES} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def generate_source(candidate: Candidate) -> str:
    """Return a module that defines the `Feature` of `candidate`."""
    inputs = candidate.inputs
    input_code = (
        _format_list(map(format_literal, inputs)) if isinstance(inputs, list) else format_literal(inputs)
    )
    description_lines = textwrap.wrap(candidate.description, DESCRIPTION_LINE_LENGTH, drop_whitespace=False)
    code = (f"\n{candidate.definitions.strip()}\n\n\n" if candidate.definitions else "") + (
        "feature = Feature(\n"
        f"    input={input_code},\n"
        f"    transformer={_format_list(candidate.steps)},\n"
        f"    name={format_literal(candidate.name)},\n"
        f"    description={'\n    '.join(map(format_literal, description_lines))},\n)\n"
    )
    return f"{_generate_imports(code)}\n\n{code if code.lstrip().startswith('def ') else code.lstrip()}"


def _format_list(items: Iterable[str]) -> str:
    """Return the code of a list argument: on one line if it fits, and otherwise on filled lines."""
    items, indent = list(items), " " * 8
    if len(single_line := f"[{', '.join(items)}]") <= LINE_LENGTH - len("    transformer=,"):
        return single_line
    lines: list[str] = []
    for item in items:
        if lines and len(f"{lines[-1]} {item},") <= LINE_LENGTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{indent}{item},")
    return "\n".join(["[", *lines, "    ]"])


def _generate_imports(code: str) -> str:
    names = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    lines = [
        f"import {module} as {alias}"
        for module, alias in (("numpy", "np"), ("pandas", "pd"))
        if alias in names
    ]
    lines += [*[""] * bool(lines), "from ballet import Feature"]
    for module in (eng, eng.external):
        if class_names := sorted(name for name in names.intersection(module.__all__) if name[0].isupper()):
            lines.append(f"from {module.__name__} import {', '.join(class_names)}")
    return "\n".join(lines)


def create_unique_slug(text: str, existing_slugs: Collection[str]) -> str:
    """Convert `text` to ASCII snake case, with a numeric suffix if the result is in `existing_slugs`."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", ascii_text).lower())
    slug = base_slug = "_".join(words)[:MAX_SLUG_LENGTH].strip("_") or "columns"
    suffix = 1
    while slug in existing_slugs:
        suffix += 1
        slug = f"{base_slug}_{suffix}"
    return slug
