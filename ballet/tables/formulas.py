"""Escape the text that a spreadsheet would evaluate when it opens a delimited file, and reverse the escaping.

The escape is a leading apostrophe. A formula that already has leading apostrophes gets one more, so that
`unescape_formulas` is the exact inverse of `escape_formulas`.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ballet.tables.text import TEXT, concatenate_text, contains_any, is_any_true, is_text

# The characters that start a formula, as listed in OWASP's "CSV Injection".
_FORMULA = r"^'*([\t\r\n]|[\s\x{a0}]*[-+=@－＋＝＠])"
# A signed number or a sign alone is a constant, not a formula.
_CONSTANT = r"^'* *[-+]([.,]?\d[\d.,]*([eE][-+]?\d+)?)? *$"


def _match_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the mask of the cells of `column` that are formulas after any leading apostrophes."""
    if not is_any_true(is_formula := pc.match_substring_regex(column, _FORMULA)):
        return is_formula
    return pc.and_not(is_formula, pc.match_substring_regex(column, _CONSTANT))


def escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to each formula in `column`. A column that is not text is returned unchanged."""
    if not is_text(column) or not is_any_true(is_formula := _match_formulas(column)):
        return column
    column = column.cast(TEXT)
    return pc.if_else(is_formula, concatenate_text("'", column), column)


def unescape_formulas(column: pa.ChunkedArray, *, repeat: bool = False) -> pa.ChunkedArray:
    """Remove one leading apostrophe from each formula in `column`, or all of them with `repeat`."""
    if not (is_text(column) and contains_any(column, b"'") and is_any_true(pc.starts_with(column, "'"))):
        return column
    unescaped = pc.replace_substring_regex(column, "^'+" if repeat else "^'", "", max_replacements=1)
    return pc.if_else(_match_formulas(column), unescaped, column)


def escape_cells(cells: Sequence[str]) -> list[str]:
    return escape_formulas(pa.chunked_array([cells], TEXT)).to_pylist()


def unescape_cells(cells: Sequence[str]) -> list[str]:
    return unescape_formulas(pa.chunked_array([cells], TEXT)).to_pylist()
