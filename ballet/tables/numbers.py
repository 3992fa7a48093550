"""The number grammar shared by the table reader and ReClean: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12 and (12).

A cell is parsed in three steps: sign and currency notations are normalized, the result is matched against
the pattern for a decimal mark, and the thousands separators are removed.
"""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ballet.tables.text import (
    AmbiguousValueError,
    CellParseError,
    are_all_true,
    contains_any,
    format_setting_name,
    get_first_values,
    is_text,
    strip_whitespace,
)
lazy from ballet.config.data import DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")
NUMERIC_MISSING_VALUES = ("None", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
"""Strings that denote a missing value in a numeric column."""
PLAIN_NUMBER = re.compile(r" *-?(\d{1,18}|(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?) *", re.ASCII)
"""Numbers that every CSV parser reads identically and without loss of precision."""
MAX_MARK_INFERENCE_CELLS = 5_000

_CURRENCY_SYMBOLS = "$€£¥₹"
_CURRENCY = f"[{_CURRENCY_SYMBOLS}]"
_SPACE = "[ \u00a0]"
# The thousands separators that are valid with either decimal mark.
_NEUTRAL_SEPARATORS = " \u00a0\u202f'’"
_CURRENCY_REPLACEMENTS = (
    (f"^([-+−(]?){_SPACE}?{_CURRENCY}{_SPACE}?", r"\1"),
    (f"{_SPACE}?{_CURRENCY}{_SPACE}?([-)]?)$", r"\1"),
)
_SIGN_REPLACEMENTS = (("−", "-"), (r"^\((.+)\)$", r"-\1"), (r"^(.*[.,]\d+)-$", r"-\1"), (r"^\+", ""))
_APPROXIMATE_NUMBER = re.compile(
    rf"[-+−－(]?{_CURRENCY}? ?[-(]?([.,]?\d[\d.,．，{_NEUTRAL_SEPARATORS}]*([eE][-+]?\d+)?|(?i:inf(inity)?))"
    rf"{_CURRENCY}?[-)]?"
)
_NUMBER_WITH_AFFIX = (
    rf"^(?P<prefix>[A-Z]{{3}} )?\s*(?P<amount>[-+−(]?{_CURRENCY}?{_SPACE}?[-+−(]?[.,]?"
    rf"\d(?:[\d.,{_NEUTRAL_SEPARATORS}]*\d)?(?:(?:{_SPACE}?{_CURRENCY})?\))?)\s*(?P<suffix>[^\d\s.,+-].*)?$"
)


def is_number_like(cell: str) -> bool:
    """Return whether `cell` has the characters of a number, whichever decimal mark it uses."""
    return bool(_APPROXIMATE_NUMBER.fullmatch(cell.strip()))


def compute_numeric_fraction(column: pa.ChunkedArray) -> float:
    """Return the fraction of the first non-null values of `column` that look numeric."""
    values = [value for value in get_first_values(column) if value not in NUMERIC_MISSING_VALUES]
    return sum(map(is_number_like, values)) / len(values) if values else 0.0


def infer_decimal_marks(columns: Iterable[pa.ChunkedArray]) -> set[DecimalMark]:
    """Return the decimal marks that `columns` use unambiguously, as in 12,5 or 1.234,5 but not 1,234."""
    marks: set[DecimalMark] = set()
    for column in columns:
        if pa.types.is_floating(column.type):
            marks.add(".")
        elif is_text(column) and compute_numeric_fraction(column) > 0.5 and contains_any(column, b".,"):
            has_mark = pc.or_(*(pc.match_substring(column, mark) for mark in MARKS))
            normalized = _normalize_notation(column.filter(has_mark)[:MAX_MARK_INFERENCE_CELLS])
            point_count, comma_count = (
                pc.sum(_match_number(normalized, mark), min_count=0).as_py() for mark in MARKS
            )
            if point_count > comma_count:
                marks.add(".")
            elif comma_count > point_count and contains_any(normalized, b","):
                marks.add(",")
    return marks


def parse_numbers(
    column: pa.ChunkedArray, marks: tuple[DecimalMark, ...], *, reject_ambiguous: bool = False
) -> pa.ChunkedArray:
    """Parse `column` with the first of `marks` that matches every cell, or raise an error for the first mismatch.

    With `reject_ambiguous`, a column that has different values under the two marks is also an error.
    """
    if (normalized := _normalize_notation(column)) is not column:
        symbol_masks = (pc.match_substring(column, symbol) for symbol in _CURRENCY_SYMBOLS)
        if len(currency_masks := [mask for mask in symbol_masks if pc.any(mask).as_py()]) > 1:
            raise CellParseError(
                column, pc.invert(currency_masks[1]), "is in another currency than other cells."
            )
    for mark in marks:
        if are_all_true(_match_number(normalized, mark)):
            if reject_ambiguous and are_all_true(_match_number(normalized, _get_other_mark(mark))):
                _require_no_marks(column)
            return _cast_to_numbers(column, _to_canonical_text(normalized, mark))
    raise CellParseError(column, _match_number(normalized, marks[0]), "is not a number.")


def parse_or_null(
    column: pa.ChunkedArray, mark: DecimalMark, *, allow_grouping: bool = True, allow_currency: bool = True
) -> pa.ChunkedArray:
    """Parse each cell of `column` as a float with the decimal `mark`; a cell that does not match is null.

    `allow_grouping` accepts thousands separators, and `allow_currency` accepts a currency symbol.
    """
    if not is_text(column):
        return column.cast(pa.float64(), safe=False)
    normalized = _normalize_notation(strip_whitespace(column), allow_currency=allow_currency)
    is_number = _match_number(normalized, mark, allow_grouping=allow_grouping)
    return _to_canonical_text(pc.if_else(is_number, normalized, None), mark).cast(pa.float64())


def parse_with_affix(column: pa.ChunkedArray, mark: DecimalMark) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Split cells such as `¥1,200`, `USD 5` and `12 kg` into their numbers and their currency or unit text.

    Both results are null for a cell that does not match. The affix of a number without one is empty.
    """
    parts = pc.extract_regex(strip_whitespace(column), _NUMBER_WITH_AFFIX)
    prefix, amount, suffix = (pc.struct_field(parts, name) for name in ("prefix", "amount", "suffix"))
    symbol = pc.replace_substring_regex(amount, f"[^{_CURRENCY_SYMBOLS}]", "")
    affix = pc.binary_join_element_wise(prefix, symbol, suffix, pa.scalar(" ", column.type))
    return parse_or_null(amount, mark), strip_whitespace(affix)


def canonicalize_numbers(column: pa.ChunkedArray, mark: DecimalMark) -> pa.ChunkedArray:
    """Rewrite the cells of `column` that are numbers under `mark` with a decimal point and no separators."""
    return pc.if_else(_match_number(column, mark), _to_canonical_text(column, mark), column)


def get_thousands_separators(mark: DecimalMark) -> str:
    """Return the characters that can separate thousands in a number with the decimal `mark`."""
    return _get_other_mark(mark) + _NEUTRAL_SEPARATORS


def _get_other_mark(mark: DecimalMark) -> DecimalMark:
    return "," if mark == "." else "."


def _normalize_notation(column: pa.ChunkedArray, *, allow_currency: bool = True) -> pa.ChunkedArray:
    """Convert full-width digits and negative notations to ASCII, and remove a leading or trailing currency."""
    if contains_any(column, b"\xef"):  # The first UTF-8 byte of the full-width forms.
        is_full_width = pc.match_substring_regex(column, "^[０-９．，－]+$")
        column = pc.if_else(is_full_width, pc.utf8_normalize(column, "NFKC"), column)
    # C2 and E2 are the first UTF-8 bytes of £, ¥, €, ₹ and −.
    if contains_any(column, b"(+$\xc2\xe2") or pc.any(pc.ends_with(column, "-")).as_py():
        for pattern, replacement in (_CURRENCY_REPLACEMENTS if allow_currency else ()) + _SIGN_REPLACEMENTS:
            column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _match_number(
    normalized: pa.ChunkedArray, mark: DecimalMark, *, allow_grouping: bool = True
) -> pa.ChunkedArray:
    grouped_digits = rf"[1-9]\d{{0,2}}([{get_thousands_separators(mark)}]\d{{3}})+"
    integer_part = rf"(\d+|{grouped_digits})" if allow_grouping else r"\d+"
    return pc.match_substring_regex(
        normalized, rf"^-?(({integer_part}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"
    )


def _to_canonical_text(normalized: pa.ChunkedArray, mark: DecimalMark) -> pa.ChunkedArray:
    for separator in get_thousands_separators(mark):
        if contains_any(normalized, separator.encode()[:1]):
            normalized = pc.replace_substring(normalized, separator, "")
    return pc.replace_substring(normalized, ",", ".") if mark == "," else normalized


def _require_no_marks(column: pa.ChunkedArray) -> None:
    if not are_all_true(has_no_mark := pc.invert(pc.match_substring_regex(column, "[.,]"))):
        raise AmbiguousValueError(
            column,
            has_no_mark,
            f"may have decimals or thousands. Specify the decimal mark with {format_setting_name('decimal')}.",
        )


def _cast_to_numbers(column: pa.ChunkedArray, canonical: pa.ChunkedArray) -> pa.ChunkedArray:
    if not are_all_true(pc.ascii_is_decimal(pc.ascii_ltrim(canonical, "-"))):
        return canonical.cast(pa.float64())
    try:
        return canonical.cast(pa.int64())
    except pa.ArrowInvalid:
        raise CellParseError(
            column, pc.less(pc.binary_length(canonical), 19), "has more digits than a number holds."
        ) from None
