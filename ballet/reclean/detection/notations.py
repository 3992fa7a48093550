"""Recognize the unparseable cells of a numeric column that are deliberate: bounds, ranges, lists, codes, labels."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from ballet.reclean.arrays import MIN_RECURRING_COUNT
from ballet.reclean.columns import ParseStatus
from ballet.reclean.parsed_table import ParsedTable

_NUMBER = r"[0-9]*[.,]?[0-9]+"
# <0.5, 100+, 10-20, 1/2 and 4, 6.
NOTATION_PATTERN = (
    rf"(?:[<>]=?|[≤≥]) ?-?{_NUMBER}|{_NUMBER} ?\+|{_NUMBER}(?:(?: ?[-–/] ?|[,;] | to ){_NUMBER})+"
)
# c168 and B. A code with a suffix, 136A, or infinity must recur, since a typo or an overflow has the same form.
CODE_PATTERN = r"[A-Za-z][0-9]{2,}|[A-Z]"
RECURRING_CODE_PATTERN = r"[0-9]+[A-Za-z]+|-?(?i:inf)"
# other, Don't know and K (kindergarten): words without digits.
LABEL_PATTERN = r"[^\W\d_]+(?:[ '’/.,()-]+[^\W\d_]+)*[.)]?"
# Chosen on the selection tables (docs/figures.md).
MIN_CODE_FRACTION = 0.75


def find_notation_cells(table: ParsedTable, column_index: int) -> np.ndarray:
    """Return a mask of the column's cells that are a bound, a range or a list of numbers."""
    is_notation = table.statuses[:, column_index] == ParseStatus.UNPARSEABLE
    if is_notation.any():
        is_notation[is_notation] = _get_unparseable_text(table, column_index).str.fullmatch(NOTATION_PATTERN)
    return is_notation


def has_codes(table: ParsedTable, column_index: int) -> bool:
    """Return whether the column's unparseable cells are mostly codes or notations, as opposed to corrupted text."""
    text = _get_unparseable_text(table, column_index)
    if len(text) < MIN_RECURRING_COUNT:
        return False
    is_recurring = text.map(text.value_counts()) >= MIN_RECURRING_COUNT
    is_code = text.str.fullmatch(CODE_PATTERN) | (is_recurring & text.str.fullmatch(RECURRING_CODE_PATTERN))
    return bool(
        is_code.any() and (is_code | text.str.fullmatch(NOTATION_PATTERN)).mean() >= MIN_CODE_FRACTION
    )


def count_labels(table: ParsedTable, column_index: int) -> dict[str, int]:
    """Return the count of each word or phrase that recurs among the column's unparseable cells, case-folded."""
    counts = _get_unparseable_text(table, column_index).str.casefold().value_counts()
    return {
        str(text): int(count)
        for text, count in counts[counts >= MIN_RECURRING_COUNT].items()
        if re.fullmatch(LABEL_PATTERN, str(text))
    }


def find_label_cells(table: ParsedTable, column_index: int, labels: Collection[str]) -> np.ndarray:
    """Return a mask of the column's cells whose case-folded text is one of `labels`."""
    is_label = (table.statuses[:, column_index] == ParseStatus.UNPARSEABLE) & bool(labels)
    if is_label.any():
        is_label[is_label] = _get_unparseable_text(table, column_index).str.casefold().isin(list(labels))
    return is_label


def _get_unparseable_text(table: ParsedTable, column_index: int) -> pd.Series:
    rows = np.flatnonzero(table.statuses[:, column_index] == ParseStatus.UNPARSEABLE)
    # In a numeric dtype, only infinity is unparseable.
    has_text = table.texts[column_index] is not None
    return pd.Series(table.get_texts(column_index, rows) if has_text else ["inf"] * len(rows), dtype="str")
