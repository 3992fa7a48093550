"""The schema of one column, and the converter that applies it to a pandas Series with the reader's parsers."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ballet.config.data import ColumnType, DecimalMark, ReadOptions
from ballet.tables import dates, numbers
from ballet.tables.codes import CodeSpellings
from ballet.tables.columns import get_missing_values
from ballet.tables.conversion import Column, convert_column, normalize_type, require_exact_integers, to_series
from ballet.tables.formulas import unescape_formulas
from ballet.tables.text import (
    TEXT,
    CellParseError,
    contains_any,
    is_text,
    normalize_text,
    replace_with_null,
    require_valid,
)

# In a batch this small, looking up each value is faster than calling Arrow's kernels. Round figures, not tuned.
MAX_ROWS_FOR_CACHE = 64
MAX_CACHED_CHARACTERS = 100_000
MAX_CACHED_ARRAYS = 1000
_MAX_INT64 = 2**63 - 1
_PYTHON_TYPES: dict[ColumnType | None, set[type]] = {
    "integer": {int, np.int64},
    "number": {float, np.float64, int, type(None)},
    "boolean": {bool},
}


class ColumnSchema(BaseModel):
    """The type of one training column, and what is needed to give new rows the same representation."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="constants")

    type: ColumnType | None
    """None if no table file has this type of value, such as lists or mixed objects. Those are not parsed."""
    is_object: bool = False
    """Whether the training dtype was `object`."""
    categories: list[bool | int | float | str] | None = None
    """The categories of a categorical column, in the order of their codes. Times are stored as text."""
    is_ordered: bool = False
    literal_values: list[str] = []
    """The default spellings of a missing value that were ordinary values in training, as `NA` is in Parquet."""
    null_replacement: str | None = None
    """The training value that a missing value denotes: pandas reads the category `None` as missing."""
    spellings: CodeSpellings | None = None
    has_numeric_text: bool = False
    """Whether a text column holds mostly numbers, whose decimal commas the reader rewrites as points."""
    iso_layout: str | None = None
    """The layout of a date column's text; see `dates.get_iso_layout`."""
    unit: Literal["s", "ms", "us", "ns"] = "us"
    """The resolution of timestamps or durations."""
    time_zone: str | None = None


def to_arrow(series: pd.Series) -> Column:
    """Convert `series` to Arrow, with NaN as null. Raises an Arrow error if its values have no common type."""
    is_numpy = isinstance(series.dtype, np.dtype)
    array = pa.array(series.to_numpy() if is_numpy else series.array, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


class ColumnConverter:
    """Converts a Series to `schema`. `options` gives the decimal mark, the date order and the missing values.

    The reader lets any cell of a file disambiguate the others. Here only the training table does, so that
    the value of a row never depends on its batch.
    """

    def __init__(self, schema: ColumnSchema, options: ReadOptions) -> None:
        self.schema, self.options = schema, options
        self.missing_values = tuple(
            value for value in get_missing_values(options) if value not in schema.literal_values
        )
        self.arrow_type = {
            "integer": pa.int64(),
            "number": pa.float64(),
            "boolean": pa.bool_(),
            "timestamp": pa.timestamp(schema.unit, schema.time_zone),
            "duration": pa.duration(schema.unit),
        }.get(schema.type or "text", TEXT)
        is_text_type = self.arrow_type == TEXT
        self.dtype = pd.api.types.pandas_dtype("str" if is_text_type else self.arrow_type.to_pandas_dtype())
        self.needs_only_dtype = not (is_text_type or schema.is_object or schema.categories is not None)
        """Whether every Series with `dtype` already conforms to the schema."""
        self._conforming_values: set[str | None] = set()
        self._cached_character_count = 0
        self._single_cell_arrays: dict[str, Any] = {}
        self._cached_array_ids: set[int] = set()

    def convert(self, series: pd.Series) -> pd.Series:
        """Return `series` itself if it conforms, or else a converted copy. Raises `CellParseError`."""
        if self.schema.categories is not None:
            return self._convert_categories(series)
        converted = self._convert_values(series)
        if not self.schema.is_object:
            return converted
        # scikit-learn treats None and NaN as different values.
        is_null = converted.isna()
        return converted.astype(object).where(~is_null, np.nan) if is_null.any() else converted.astype(object)

    def is_verified(self, array: Any) -> bool:
        """Return whether the NumPy or extension `array` is known to conform, without running a parser."""
        if self.schema.is_object or self.schema.categories is not None:
            return False
        if id(array) in self._cached_array_ids:
            return True
        if array.dtype != self.dtype:
            return False
        return self.needs_only_dtype or (
            len(array) <= MAX_ROWS_FOR_CACHE
            and self._conforming_values.issuperset(array.__arrow_array__().to_pylist())
        )

    def create_array(self, values: list[Any]) -> Any:
        """Return `values` with the training dtype, or None if their Python types do not imply it."""
        if len(values) == 1 and type(values[0]) is str and values[0] in self._single_cell_arrays:
            return self._single_cell_arrays[values[0]]
        value_types = set(map(type, values))
        with suppress(OverflowError, UnicodeError, pa.ArrowException):
            if values and value_types <= _PYTHON_TYPES.get(self.schema.type, set()):
                is_unsigned = self.schema.type == "integer" and max(values) > _MAX_INT64
                return np.array(values, np.uint64 if is_unsigned else self.dtype)
            if self.arrow_type == TEXT and self.schema.type and value_types <= {str, float, type(None)}:
                return self._create_text_array(values)
        return None

    def _create_text_array(self, values: list[Any]) -> Any:
        array = pd.arrays.ArrowStringArray(pa.array(values, TEXT, from_pandas=True), dtype=self.dtype)
        is_cached = len(values) == 1 and type(values[0]) is str and values[0] in self._conforming_values
        if is_cached and len(self._single_cell_arrays) < MAX_CACHED_ARRAYS:
            # In a race between threads, only the array that stays alive is recorded.
            self._cached_array_ids.add(id(self._single_cell_arrays.setdefault(values[0], array)))
        return array

    def _convert_values(self, series: pd.Series) -> pd.Series:
        if self.schema.type is None:
            return series
        if series.dtype == self.dtype and self.arrow_type == TEXT:
            if (converted := self._convert_text(to_arrow(series))) is None:
                return series
        elif series.dtype == object and pd.api.types.infer_dtype(series) != "string":
            converted = self._convert_objects(series.to_numpy())
        else:
            try:
                column = normalize_type(to_arrow(series))
            except pa.ArrowException, TypeError:
                converted = self._convert_objects(series.astype(object).to_numpy())
            else:
                converted = self.convert_arrow(column)
        return to_series(converted).set_axis(series.index)

    def _convert_text(self, column: Column) -> Column | None:
        """Convert the text `column`, or return None if it conforms. Small batches use a cache of values."""
        values = column.to_pylist() if len(column) <= MAX_ROWS_FOR_CACHE else None
        if values is not None and self._conforming_values.issuperset(values):
            return None
        if values is None and self.schema.iso_layout == "0000-00-00":
            # Dates repeat, and validating one costs more than hashing it.
            distinct_values = pa.chunked_array([pc.unique(column)])
            with suppress(CellParseError):
                if self.convert_arrow(distinct_values).equals(distinct_values):
                    return None
        converted = self.convert_arrow(column)
        if converted is not column and not converted.equals(column):
            return converted
        if values and self._cached_character_count < MAX_CACHED_CHARACTERS:
            self._cached_character_count += sum(
                len(value or "") for value in set(values) - self._conforming_values
            )
            self._conforming_values.update(values)
        return None

    def _convert_objects(self, values: np.ndarray) -> Column:
        """Convert `values` of mixed Python types, as `pandas.read_excel` returns them, one type at a time."""
        groups: dict[tuple[type, str], list[int]] = defaultdict(list)
        for index, value in enumerate(values := np.where(pd.isna(values), None, values)):
            groups[type(value), str(getattr(value, "tzinfo", None))].append(index)
        parts = []
        for indices in groups.values():
            try:
                part = normalize_type(pa.chunked_array([pa.array(values[indices].tolist())]))
            except pa.ArrowException, OverflowError:
                part = pa.chunked_array([[str(value) for value in values[indices]]], TEXT)
            try:
                parts.append(self.convert_arrow(part))
            except CellParseError as error:
                error.row_index = indices[error.row_index]
                raise
        # Only an integer column has parts of different types, when some cells are fractions.
        has_fractions = any(part.type != self.arrow_type for part in parts)
        data_type = pa.float64() if has_fractions else self.arrow_type
        chunks = [chunk for part in parts for chunk in part.cast(data_type, safe=False).chunks]
        row_order = np.argsort([index for indices in groups.values() for index in indices])
        column = pa.chunked_array(chunks, data_type).take(row_order)
        if has_fractions:
            require_exact_integers(column)
        return column

    def convert_arrow(self, column: Column) -> Column:
        """Convert the Arrow `column`, whose type is normalized, to the schema's type."""
        schema = self.schema
        if is_text(column):
            column = normalize_text(unescape_formulas(column, repeat=True), self.missing_values)
        if schema.type is None or column.null_count == len(column):
            column = pa.chunked_array([pa.nulls(len(column), self.arrow_type)])
        elif schema.spellings and _is_number_or_boolean(column):
            column = schema.spellings.restore_parsed(column)
        else:
            column = convert_column(
                column, schema.type, parse_numbers=self._parse_numbers, parse_dates=self._parse_dates
            )
            if schema.spellings:
                column = schema.spellings.restore_text(column)
        if schema.has_numeric_text and contains_any(column, b","):
            # A cell without a comma may already be converted: 1.234 must not become 1234.
            column = pc.if_else(
                pc.match_substring(column, ","), numbers.canonicalize_numbers(column, ","), column
            )
        if schema.iso_layout:
            return dates.apply_iso_layout(column, schema.iso_layout)
        if schema.type in ("timestamp", "duration"):
            return self._cast_times(column)
        if schema.null_replacement is not None and column.null_count:
            return column.fill_null(schema.null_replacement)
        return column

    def _parse_numbers(self, column: Column) -> Column:
        """Parse `column` with the training decimal mark, or with the other one if no cell is ambiguous."""
        column = replace_with_null(column, numbers.NUMERIC_MISSING_VALUES)
        mark = self.options.decimal or "."
        if not contains_any(column, b"," if mark == "." else b"."):
            return numbers.parse_numbers(column, (mark,))
        other_mark: DecimalMark = "," if mark == "." else "."
        values, other_values = numbers.parse_or_null(column, mark), numbers.parse_or_null(column, other_mark)
        is_ambiguous = pc.not_equal(values, other_values)
        if values.null_count == column.null_count:
            # Without a training mark, 1.234 is in Python's notation, and 1,234 is clear only as an integer.
            is_resolved = self.options.decimal is not None or self.schema.type == "integer"
            is_ambiguous = pc.and_(is_ambiguous, pc.and_(pc.match_substring(column, ","), not is_resolved))
        parsed = numbers.parse_numbers(column, (mark, other_mark))
        require_valid(column, pc.invert(is_ambiguous), "may have decimals or thousands.")
        return parsed

    def _parse_dates(self, column: Column) -> Column:
        """Parse `column` in the training date order, or in the other one if no cell is ambiguous."""
        candidates = dates.parse_in_each_order(column, self.options.max_year)
        valid_candidates = dates.filter_valid_orders(column, candidates)
        if self.options.dates not in valid_candidates:
            dates.require_unambiguous_order(column, candidates)
        return dates.select_candidate(column, valid_candidates, self.options.dates, self.options.max_year)

    def _cast_times(self, column: Column) -> Column:
        """Cast the timestamps or durations in `column` to the training resolution and time zone."""
        if column.type == self.arrow_type:
            return column
        if pa.types.is_timestamp(column.type) and bool(column.type.tz) != bool(self.schema.time_zone):
            cause = f"has {'a' if column.type.tz else 'no'} time zone, unlike the training values."
            raise CellParseError(column, column.is_null(), cause)
        converted = column.cast(self.arrow_type, safe=False)
        if np.timedelta64(1, self.schema.unit) < np.timedelta64(1, column.type.unit):
            is_in_range = pc.equal(converted.cast(column.type, safe=False), column)
            require_valid(column, is_in_range, f"is outside the range of the training dtype, {self.dtype}.")
        return converted

    @cached_property
    def _categories(self) -> pd.Index:
        values = self._convert_values(pd.Series(self.schema.categories, dtype=object))
        return pd.Index(values.dropna().unique())

    def _convert_categories(self, series: pd.Series) -> pd.Series:
        """Give the training categories their training codes, and append the unseen ones."""
        categories, dtype = self._categories, series.dtype
        if (
            isinstance(dtype, pd.CategoricalDtype)
            and dtype.ordered == self.schema.is_ordered
            and dtype.categories.equals(categories)
            and (self.schema.null_replacement is None or not series.hasnans)
        ):
            return series
        values = self._convert_values(series)
        unseen: Any = pd.Index(np.asarray(values.dropna().unique())).difference(categories, sort=False)
        if len(unseen):
            # Missing values make an integer column floating-point.
            is_integral = (
                categories.dtype.kind == "i" and unseen.dtype.kind == "f" and (unseen % 1 == 0).all()
            )
            categories = categories.append(unseen.astype(categories.dtype) if is_integral else unseen)
        codes = categories.get_indexer(values)
        return pd.Series(pd.Categorical.from_codes(codes, categories, self.schema.is_ordered), series.index)


def _is_number_or_boolean(column: Column) -> bool:
    return (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_boolean(column.type)
    )
