"""Build and render sentences. Column names and cell values are tagged, so that each format escapes them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ballet.autoeda.actions import Filter
from ballet.autoeda.columns import Column
from ballet.autoeda.filtering import format_term

AGGREGATE_NAMES = {"mean": "mean", "sum": "total", "min": "minimum", "max": "maximum"}
_OPERATOR_PHRASES = {
    "eq": "is",
    "neq": "is not",
    "contains": "contains",
    "starts_with": "starts with",
    "ends_with": "ends with",
    "gt": "is above",
    "ge": "is at least",
    "lt": "is below",
    "le": "is at most",
}
_DATE_OPERATOR_PHRASES = {
    "gt": "is after",
    "ge": "is on or after",
    "lt": "is before",
    "le": "is on or before",
}

# Typographic conventions. Four-digit bin edges have no thousands separator, because they may be years.
MAX_QUOTED_LENGTH = 80
MIN_EDGE_WITH_SEPARATOR = 10_000


class ColumnName(str):
    """A phrase part that is the name of a user's column."""


class CellValue(str):
    """A phrase part that is the text of a user's cell."""


type Phrase = list[str]


def join_phrases(phrases: Iterable[Phrase], separator: str = " and ") -> Phrase:
    return [part for phrase in phrases for part in (separator, *phrase)][1:]


def join_enumeration(phrases: list[Phrase]) -> Phrase:
    """Join `phrases` with commas, and the last two with "and"."""
    return join_phrases([join_phrases(phrases[:-1], ", "), phrases[-1]]) if len(phrases) > 1 else phrases[0]


def add_units(phrase: Phrase, units: Mapping[str, str]) -> Phrase:
    """Return `phrase` with the unit after each column name that is a key of `units`."""
    return [
        piece
        for part in phrase
        for piece in (
            [part, f" ({units[part]})"] if isinstance(part, ColumnName) and part in units else [part]
        )
    ]


def render_text(phrase: Phrase) -> str:
    """Render `phrase` as plain text, with cell values in quotation marks."""

    def render_part(part: str) -> str:
        if isinstance(part, CellValue):
            return f"“{_truncate_and_escape(part)}”"
        return _truncate_and_escape(part) if isinstance(part, ColumnName) else part

    return "".join(map(render_part, phrase))


def render_markdown(phrase: Phrase) -> str:
    """Render `phrase` as Markdown, with column names and cell values in code spans."""
    return "".join(
        _format_code_span(_truncate_and_escape(part)) if isinstance(part, ColumnName | CellValue) else part
        for part in phrase
    )


def _truncate_and_escape(text: str) -> str:
    truncated = text if len(text) <= MAX_QUOTED_LENGTH else text[: MAX_QUOTED_LENGTH - 1] + "…"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in truncated)


def _format_code_span(text: str) -> str:
    if re.fullmatch(r"\w[\w .,:/()%+'=-]*", text):
        return f"`{text}`"
    # Markdown, HTML and MathJax all treat character references inside <code> as literal text.
    return "<code>" + re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text) + "</code>"


def format_number(value: float) -> str:
    """Format `value` with three significant digits, or with all digits of a longer integer part."""
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:,.0f}"


def format_distinct_numbers(*values: float) -> list[str]:
    """Format `values` with enough significant digits that unequal values give unequal strings."""
    formatted = [format_number(value) for value in values]
    for digit_count in range(4, 12):
        if len(set(formatted)) == len(set(values)):
            break
        formatted = [f"{value:,.{digit_count}g}" for value in values]
    return formatted


def format_percentage(count: float, total: float) -> str:
    """Format `count / total` with enough decimals that only exact values read as 0% or 100%."""
    percentage = 100 * count / total if total else 0
    decimals = 0
    while decimals < 6 and percentage not in (0, 100):
        if 5 * 10**-decimals <= percentage <= 100 - 10**-decimals:
            break
        decimals += 1
    return f"{percentage:.{decimals}f}%"


def format_fraction(fraction: float) -> str:
    """Format a computed `fraction` as a percentage, ignoring floating-point error near 0 and 1."""
    return format_percentage(round(fraction, 6), 1)


def describe_filter(condition: Filter, column: Column) -> Phrase:
    operator_phrases = _OPERATOR_PHRASES | (_DATE_OPERATOR_PHRASES if column.kind == "date" else {})
    is_text = column.values.levels.dtype == "str" or not re.fullmatch(r"[\d .:+e-]+", condition.term)
    return [
        ColumnName(condition.column),
        f" {operator_phrases[condition.operator]} ",
        CellValue(condition.term) if is_text else condition.term,
    ]


def describe_filters(filters: Iterable[Filter], columns: Mapping[str, Column]) -> Phrase:
    return join_phrases(describe_filter(condition, columns[condition.column]) for condition in filters)


def describe_level(level: object) -> Phrase:
    """Describe a group label: an interval, a period or a single value."""
    if isinstance(level, pd.Interval):
        return [
            f"from {_format_edge(level.left, level.right)} to under {_format_edge(level.right, level.left)}"
        ]
    if isinstance(level, pd.Period):
        return [f"in {level}"]
    return [CellValue(level)] if isinstance(level, str) else [format_term(level)]


def describe_lower_bound(level: object) -> Phrase:
    """Describe the range that includes `level` and all higher levels."""
    if isinstance(level, pd.Period):
        return [f"in {level} or later"]
    return [f"at least {_format_edge(getattr(level, 'left', level))}"]


def describe_upper_bound(level: object) -> Phrase:
    """Describe the range of all levels below `level`."""
    if isinstance(level, pd.Period):
        return [f"before {level}"]
    return [f"below {_format_edge(getattr(level, 'left', level))}"]


def _format_edge(edge: Any, other_edge: float = 0) -> str:
    """Format a bin `edge`, in the same style as the `other_edge` of its interval."""
    has_separator = max(abs(edge), abs(other_edge)) >= MIN_EDGE_WITH_SEPARATOR
    return f"{edge:,.15g}" if has_separator else f"{edge:.15g}"
