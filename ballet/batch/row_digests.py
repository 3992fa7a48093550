"""Digests of table rows that do not depend on the file format, the column order or the column types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.columns import convert_table
from ballet.tables.conversion import FLOAT_INTEGER_LIMIT, Column, cast_to_text, normalize_type
from ballet.tables.layout import RawTable
from ballet.tables.text import DEFAULT_MISSING_VALUES, TEXT, normalize_text

MISSING_DIGEST = np.uint64(0x6D697373696E67)
# A fraction keeps 32 of float64's 52 bits: spreadsheets and `pandas.read_csv` change its last digits.
_DISCARDED_BIT_COUNT = np.uint64(20)
# The 64-bit FNV prime. Multiplying by it makes a row's digest depend on the column of each value.
_MULTIPLIER = np.uint64(0x100000001B3)
_NUMBER_PATTERN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# `pandas.read_csv` also reads None as missing.
_MISSING_VALUES = (*DEFAULT_MISSING_VALUES, "None")


def convert_frame(frame: pd.DataFrame) -> dict[str, Column]:
    """Convert the columns of `frame` to Arrow. A column of mixed types becomes text."""
    columns = {}
    for name, series in frame.items():
        try:
            array = pa.array(series, from_pandas=True)
        except pa.ArrowException, TypeError, OverflowError:
            array = pa.array(series.astype("str"))
        columns[str(name)] = normalize_type(pa.chunked_array(array if hasattr(array, "chunks") else [array]))
    return columns


def convert_cells(raw_table: RawTable, options: ReadOptions, names: Sequence[str]) -> dict[str, Column]:
    """Convert the columns `names` of `raw_table`. One with an invalid cell is returned unconverted."""
    try:
        table = convert_table(raw_table, options, column_names=list(names)).table
    except BalletError, pa.ArrowException:
        if len(names) == 1:
            return {names[0]: raw_table.cells[names[0]]}
        return {
            name: convert_cells(replace(raw_table, cells=raw_table.cells.select([name])), options, [name])[
                name
            ]
            for name in names
        }
    return {name: table[name] for name in names}


def iterate_cell_digests(
    columns: Mapping[str, Column], names: Collection[str], target: str
) -> Iterator[np.ndarray]:
    """Yield the cell digests of the columns `names`. Any text in the column `target` counts as a value."""
    for name in names:
        yield compute_cell_digests(columns[name], ("",) if name == target else _MISSING_VALUES)


def combine_digests(row_digests: np.ndarray | np.uint64, cell_digests: np.ndarray) -> np.ndarray:
    """Return `row_digests` updated with the `cell_digests` of one more column."""
    return pd.util.hash_array(np.multiply(row_digests, _MULTIPLIER) ^ cell_digests)


def compute_cell_digests(column: Column, missing_values: tuple[str, ...]) -> np.ndarray:
    """Return a uint64 for each cell of `column`. A number or a boolean has the same digest as its text."""
    if pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
        return _digest_numbers(column.cast(pa.float64()).to_numpy())
    if pa.types.is_integer(column.type):
        numbers = column.cast(pa.float64(), safe=False).to_numpy()
        if not (np.abs(numbers) >= FLOAT_INTEGER_LIMIT).any():
            return _digest_numbers(numbers)
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit))
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        column = pa.chunked_array(
            [[None if cell is None else cell.hex() for cell in column.to_pylist()]], TEXT
        )
    encoded = cast_to_text(column).combine_chunks().dictionary_encode(null_encoding="encode")
    distinct_values = normalize_text(pa.chunked_array([encoded.dictionary]), missing_values)
    return _digest_text(distinct_values)[encoded.indices.to_numpy()]


def _digest_text(text: Column) -> np.ndarray:
    lower_case = pc.ascii_lower(text)
    for spelling, digit in (("false", "0"), ("true", "1")):
        text = pc.if_else(pc.equal(lower_case, spelling), pa.scalar(digit, TEXT), text)
    is_number = pc.match_substring_regex(text, _NUMBER_PATTERN)
    numbers = pc.if_else(is_number, text, None).cast(pa.float64()).to_numpy()
    is_digits = pc.fill_null(pc.match_substring_regex(text, r"^-?\d+$"), False).to_numpy()
    is_long_integer = is_digits & (np.abs(numbers) >= FLOAT_INTEGER_LIMIT)
    remains_text = text.is_valid().to_numpy() & (np.isnan(numbers) | is_long_integer)
    digests = _digest_numbers(numbers)
    digests[remains_text] = pd.util.hash_array(text.filter(remains_text).to_numpy(), categorize=False)
    return digests


def _digest_numbers(numbers: np.ndarray) -> np.ndarray:
    bits = (numbers + 0.0).view(np.uint64)  # The addition turns -0.0 into 0.0.
    half = np.uint64(1) << (_DISCARDED_BIT_COUNT - np.uint64(1))
    rounded_bits = (bits + half) >> _DISCARDED_BIT_COUNT << _DISCARDED_BIT_COUNT
    digests = pd.util.hash_array(np.where(numbers == np.floor(numbers), bits, rounded_bits))
    digests[np.isnan(numbers)] = MISSING_DIGEST
    return digests
