"""Operations on Arrow text columns: whitespace, Unicode normalization, missing values and parse errors."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ballet.errors import BalletError

TEXT = pa.large_string()
WHITESPACE = " \t\r\n\0\u00a0\ufeff"
# The default `na_values` of pandas.read_csv, except for `None`, which is often a category.
DEFAULT_MISSING_VALUES = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "<NA>"),
    *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
# In UTF-8, every character that NFC normalization changes begins with at least this byte (U+0300).
MIN_COMPOSABLE_BYTE = 0xCC
# Error messages truncate a cell to this length, so that it fits in a terminal line.
MAX_QUOTED_CHARACTERS = 60


def format_setting_name(key: str) -> str:
    """Format the `ReadOptions` field `key` as a command-line flag and a ballet.yml key."""
    return f"--{key.replace('_', '-')} (`{key}` in ballet.yml)"


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _iterate_buffers(column: pa.ChunkedArray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the cell offsets and bytes of each chunk of `column`, which are faster to scan than its cells."""
    for chunk in column.chunks:
        _, offset_buffer, data_buffer = chunk.buffers()
        if len(chunk) and data_buffer:
            offset_dtype = np.int64 if chunk.type == TEXT else np.int32
            offsets = np.frombuffer(offset_buffer, offset_dtype, chunk.offset + len(chunk) + 1)[
                chunk.offset :
            ]
            if offsets[-1] > offsets[0]:
                data = np.frombuffer(data_buffer, np.uint8)[offsets[0] : offsets[-1]]
                yield offsets - offsets[0] if offsets[0] else offsets, data


def contains_any(column: pa.ChunkedArray, any_of: bytes) -> bool:
    """Return whether the UTF-8 data of `column` contains one of the bytes in `any_of`."""
    contents = (data.tobytes() for _, data in _iterate_buffers(column))
    return any(byte in content for content in contents for byte in any_of)


def _is_trimmed_ascii(column: pa.ChunkedArray) -> bool:
    """Return whether every cell of `column` is printable ASCII with no leading or trailing space."""
    for offsets, data in _iterate_buffers(column):
        min_byte = data.min()
        if min_byte < ord(" ") or data.max() > ord("~"):
            return False
        if min_byte == ord(" "):
            first_and_last_bytes = (data.take(indices, mode="clip") for indices in (offsets, offsets - 1))
            if any(boundary_bytes.min() == ord(" ") for boundary_bytes in first_and_last_bytes):
                return False
    return True


def strip_whitespace(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(column, WHITESPACE)


def _may_contain(column: pa.ChunkedArray, spellings: tuple[str, ...]) -> bool:
    """Return False if no cell has the length and first byte of a spelling, which is faster than hashing."""
    is_candidate = np.zeros(1 << 16, dtype=bool)
    is_candidate[[(len(word) << 8 | word[0]) & 0xFFFF for word in map(str.encode, spellings) if word]] = True
    non_empty_count = 0
    for offsets, data in _iterate_buffers(column):
        lengths = np.diff(offsets).astype(np.uint16)
        if is_candidate.take(lengths << 8 | data.take(offsets[:-1], mode="clip")).any():
            return True
        non_empty_count += np.count_nonzero(lengths)
    # A null cell may still occupy bytes, so the count identifies empty strings only without nulls.
    return "" in spellings and (non_empty_count < len(column) or column.null_count > 0)


def replace_with_null(column: pa.ChunkedArray, spellings: tuple[str, ...]) -> pa.ChunkedArray:
    """Replace the cells of `column` that equal one of `spellings` with null."""
    if not _may_contain(column, spellings):
        return column
    is_missing = pc.is_in(column, pa.array(spellings, TEXT))
    return pc.if_else(is_missing, pa.scalar(None, TEXT), column) if is_any_true(is_missing) else column


def normalize_text(
    column: pa.ChunkedArray, missing_values: tuple[str, ...], has_parsed_nulls: bool = False
) -> pa.ChunkedArray:
    """Strip whitespace from `column`, apply Unicode NFC, and replace `missing_values` with null.

    `has_parsed_nulls` means that the parser has already replaced the exact matches of `missing_values`.
    """
    column = column if column.type == TEXT else column.cast(TEXT)
    if _is_trimmed_ascii(column):
        return column if has_parsed_nulls else replace_with_null(column, missing_values)
    column = strip_whitespace(column)
    if any(data.max() >= MIN_COMPOSABLE_BYTE for _, data in _iterate_buffers(column)):
        column = pc.utf8_normalize(column, "NFC")
    return replace_with_null(column, missing_values)


def are_all_true(mask: pa.ChunkedArray) -> bool:
    """Return whether every non-null value of `mask` is true."""
    return pc.all(mask, min_count=0).as_py()


def is_any_true(mask: pa.ChunkedArray) -> bool:
    return pc.any(mask, min_count=0).as_py()


def get_first_values(column: pa.ChunkedArray, count: int = 20) -> list[str]:
    """Return the first `count` non-null values of `column`, scanning all of it only if it is sparse."""
    head = column[: 50 * count].drop_null()
    return (head if len(head) >= count else column.drop_null())[:count].to_pylist()


def map_distinct(column: pa.ChunkedArray, function: Callable[[Any], str | None]) -> pa.ChunkedArray:
    """Map the non-null cells of `column` to text, calling `function` once per distinct value."""
    distinct_values = pc.unique(column).drop_null()
    results = pa.array(map(function, distinct_values.to_pylist()), TEXT)
    return results.take(pc.index_in(column, distinct_values))


def concatenate_text(*parts: pa.ChunkedArray | str) -> pa.ChunkedArray:
    """Concatenate `parts` in each row. The result is null where any part is null."""
    operands = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*operands)


class CellParseError(Exception):
    """The first cell of `column` where `is_valid` is false cannot be converted to the requested type.

    `cause` is a predicate that completes the sentence "The cell has this value, which ...".
    """

    def __init__(self, column: pa.ChunkedArray, is_valid: pa.ChunkedArray, cause: str) -> None:
        self.row_index = pc.index(is_valid, False).as_py()
        self.value = str(column[self.row_index].as_py())[:MAX_QUOTED_CHARACTERS]
        self.cause = cause

    def to_ballet_error(self, column_name: str, row_offset: int, advice: str = "") -> BalletError:
        """Describe the cell for a user. `row_offset` is the number of data rows before the parsed column."""
        row_number = row_offset + self.row_index + 1
        return BalletError(
            f"data row {row_number:,} has {self.value!r} in column {column_name!r}, which {self.cause}{advice}"
        )


class AmbiguousValueError(CellParseError):
    """A cell has two valid interpretations, and neither the file nor the options select one."""


def require_valid(
    column: pa.ChunkedArray,
    is_valid: pa.ChunkedArray,
    cause: str,
    error_class: type[CellParseError] = CellParseError,
) -> None:
    """Raise `error_class` with `cause` for the first non-null cell of `column` where `is_valid` is false."""
    if not are_all_true(is_valid := pc.or_kleene(is_valid, column.is_null())):
        raise error_class(column, is_valid, cause)
