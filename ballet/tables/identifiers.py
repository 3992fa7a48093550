"""Infer whether a column holds nominal codes or row identifiers, from its name and its values.

A code, such as a postal code, is an integer on which arithmetic is meaningless. A row identifier is a
column with a distinct value in each row that only labels the row.
"""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

# The word lists are naming conventions.
IDENTIFIER_WORDS = frozenset({"id", "uid", "pid", "uuid", "key", "serial"})
CODE_WORDS = IDENTIFIER_WORDS | {
    *("code", "zip", "zipcode", "postcode", "postal", "areacode", "phone", "fips", "isbn", "sku"),
    *("status", "class"),
}
# These end the names of both codes ("account number") and counts ("room number").
AMBIGUOUS_CODE_WORDS = frozenset({"number", "no", "num"})
# The names under which pandas and R write a row index.
ROW_INDEX_NAMES = frozenset({"index", "idx", "unnamed", "rownames"})
TIME_WORDS = frozenset({"year", "time", "age", "day", "date"})

# Conventions, not tuned. The first two tolerate a few corrupted cells.
MIN_INTEGER_FRACTION = 0.98
MIN_ZERO_PADDED_FRACTION = 0.05
MIN_FIXED_WIDTH_CODE = 1000


def split_words(name: Hashable) -> list[str]:
    """Split the column `name` into lower-case words, at non-letters and camel-case boundaries."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def has_identifier_name(name: Hashable) -> bool:
    """Return whether `name` is that of a key or a row index, such as `order_id` or `Unnamed: 0`."""
    words = split_words(name)
    if not words:
        return False
    return words[-1] in IDENTIFIER_WORDS or words[0] == "id" or " ".join(words) in ROW_INDEX_NAMES


def is_code(name: Hashable, values: np.ndarray, text: pd.Series | None = None) -> bool:
    """Return whether the numeric column `name` holds nominal codes.

    `values` are its finite values. `text` holds the same cells as written, if they were parsed from text.
    """
    if not len(values) or np.mean(values == values.round()) < MIN_INTEGER_FRACTION:
        return False
    if text is not None and text.str.fullmatch("0[0-9]+").mean() > MIN_ZERO_PADDED_FRACTION:
        return True
    if not (words := split_words(name)):
        return False
    if words[-1] in AMBIGUOUS_CODE_WORDS and _has_fixed_width(values):
        return True
    return words[-1] in CODE_WORDS or has_identifier_name(name)


def is_row_identifier(name: Hashable, values: pd.Series) -> bool:
    """Return whether the column `name` only labels its rows. `values` are in row order.

    Its non-null values must be distinct, and either be named as a key or code, or be integers that are
    consecutive or increasing in a column that is not named as a time.
    """
    values = values.dropna()
    if len(values) < 2 or not values.is_unique:
        return False
    if not pd.api.types.is_any_real_numeric_dtype(values):
        return has_identifier_name(name)
    numbers = values.to_numpy(float)
    if (numbers != numbers.round()).any():
        return False
    is_sequence = np.ptp(numbers) == len(numbers) - 1 or values.is_monotonic_increasing
    return is_code(name, numbers) or bool(is_sequence and TIME_WORDS.isdisjoint(split_words(name)))


def _has_fixed_width(values: np.ndarray) -> bool:
    """Return whether the central 90% of `values` have the same number of digits, at least four."""
    low_exponent, high_exponent = np.log10(np.quantile(values, [0.05, 0.95]).clip(1)).astype(int)
    return bool(np.median(values) >= MIN_FIXED_WIDTH_CODE and low_exponent == high_exponent)
