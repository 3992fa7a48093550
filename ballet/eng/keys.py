"""Exact matching of key columns, whatever their dtypes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_string_dtype

from ballet.data.times import decode_column, get_time_kind, parse_dates
from ballet.steps.values import is_numeric_column


def parse_key(column: pd.Series, expected_kind: str | None = None) -> tuple[pd.Series, str | None]:
    """Return the values of `column` and their kind, which is None if all are missing or of mixed types.

    Text is parsed as dates if `expected_kind`, the kind of the column to match, is a kind of date.
    """
    column = decode_column(column)
    if column.array.isna().all():
        return column, None
    if column.dtype.kind in "mM":
        return column, get_time_kind(column)
    if column.dtype.kind == "O" and not is_string_dtype(column.dtype):
        column = column.astype(object)
    if is_numeric_column(column):
        return column, "numbers"
    inferred_type = infer_dtype(column) if column.dtype == object else None
    if inferred_type in ("mixed", "mixed-integer"):
        return column, None
    if (expected_kind or "").startswith("dates") or inferred_type in ("date", "datetime"):
        return (dates := parse_dates(column)), get_time_kind(dates)
    return column, "text"


class KeyEncoder:
    """Maps each distinct combination of values in some columns to an integer code.

    A row with a missing value, or with a combination that was not fitted, gets the code -1.
    """

    def __init__(self) -> None:
        self.distinct_values: list[pd.Index] = []
        self.distinct_prefixes: list[pd.Index] = []

    @property
    def code_count(self) -> int:
        """The number of distinct combinations."""
        return len(self.distinct_prefixes[-1] if self.distinct_prefixes else self.distinct_values[0])

    def fit_encode_rows(self, columns: Sequence[pd.Series]) -> np.ndarray:
        """Learn the combinations in `columns`, and return each row's code."""
        column_codes, self.distinct_values = map(list, zip(*map(_factorize_column, columns), strict=True))
        codes = column_codes[0]
        for next_codes, distinct_values in zip(column_codes[1:], self.distinct_values[1:], strict=True):
            pairs = _combine_codes(codes, next_codes, len(distinct_values))
            self.distinct_prefixes.append(pd.Index(pd.unique(pairs[pairs >= 0])))
            codes = self.distinct_prefixes[-1].get_indexer(pairs)
        return codes

    def encode_rows(self, columns: Sequence[pd.Series]) -> np.ndarray:
        """Return the code of each row of `columns`."""
        codes = _encode_column(columns[0], self.distinct_values[0])
        for column, distinct_values, prefixes in zip(
            columns[1:], self.distinct_values[1:], self.distinct_prefixes, strict=True
        ):
            next_codes = _encode_column(column, distinct_values)
            codes = prefixes.get_indexer(_combine_codes(codes, next_codes, len(distinct_values)))
        return codes


def encode_groups(columns: Sequence[pd.Series], row_count: int) -> np.ndarray:
    """Return a code for each combination of values in `columns`. A missing value counts as a value."""
    codes = np.zeros(row_count, dtype=np.int64)
    for column in columns:
        column_codes, distinct_values = column.array.factorize()
        codes = pd.factorize(codes * (len(distinct_values) + 1) + column_codes + 1)[0]
    return codes


def _combine_codes(codes: np.ndarray, next_codes: np.ndarray, next_code_count: int) -> np.ndarray:
    return np.where((codes < 0) | (next_codes < 0), -1, codes * next_code_count + next_codes)


def _factorize_column(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return the codes of `column` and its distinct values, which keep an integer dtype if it has one."""
    array = column.array
    if column.dtype.kind == "f":  # A nullable float column can hold NaN beside its missing values.
        array = pd.arrays.NumpyExtensionArray(column.to_numpy(np.float64, na_value=np.nan))
    codes, distinct_values = array.factorize()
    if column.dtype.kind in "mM":
        return codes.astype(np.int64, copy=False), pd.Index(distinct_values)
    dtype = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}.get(column.dtype.kind, object)
    return codes.astype(np.int64, copy=False), pd.Index(np.asarray(distinct_values, dtype=dtype), dtype=dtype)


def _encode_column(column: pd.Series, known_values: pd.Index) -> np.ndarray:
    """Return the position of each value of `column` in `known_values`, or -1."""
    if column.dtype == known_values.dtype and column.dtype.kind in "iuf":
        return known_values.get_indexer(column.to_numpy())
    codes, values = _factorize_column(column)
    if not len(values) or not len(known_values):
        return np.full(len(column), -1)
    if values.dtype == known_values.dtype or values.dtype.kind in "mM":
        positions = known_values.get_indexer(values)
    elif object in (values.dtype, known_values.dtype):  # Python compares integers and floats exactly.
        positions = known_values.astype(object).get_indexer(values.astype(object))
    else:
        # pandas would compare both as float64. A value matches only if it survives the round trip.
        numbers = values.to_numpy()
        with np.errstate(invalid="ignore"):
            converted = numbers.astype(known_values.dtype)
            is_exact = (converted.astype(numbers.dtype) == numbers) & ((converted < 0) == (numbers < 0))
        positions = np.where(is_exact, known_values.get_indexer(converted), -1)
    return np.append(positions, -1)[codes]
