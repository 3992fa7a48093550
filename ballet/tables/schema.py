"""The schema of a training table, which gives new rows the same types and spellings on every input path."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ballet.config.data import ColumnType, DateOrder, DecimalMark, ReadOptions
from ballet.errors import BalletError
from ballet.tables import dates
from ballet.tables.codes import CodeSpellings
from ballet.tables.column_schema import ColumnConverter, ColumnSchema, to_arrow
from ballet.tables.columns import is_mostly_numeric
from ballet.tables.conversion import Column, cast_to_text, get_column_type, normalize_type
from ballet.tables.layout import match_column_names
from ballet.tables.text import (
    DEFAULT_MISSING_VALUES,
    TEXT,
    AmbiguousValueError,
    CellParseError,
    get_first_values,
    normalize_text,
)

NOTATION_SETTINGS = {"decimal", "dates", "max_year", "missing"}
# Training values that `pandas.read_csv` reads as missing, and that differ little in meaning from missing.
NULL_LIKE_VALUES = ("", "None")


class ColumnConversionError(BalletError, ValueError):
    """A cell of a frame cannot be converted to the type that its column had in training."""


class Schema(BaseModel):
    """The column types and the notation of a training table. It is JSON-serializable.

    Parameters
    ----------
    columns : dict of str to ColumnSchema
        The schema of each column, keyed by the `str` of its name.
    decimal, dates, max_year, missing : optional
        The notation of the training file; see `ReadOptions`.

    Examples
    --------
    >>> training = pd.DataFrame({"zip": ["01234", "94110"], "price": [1.5, 2.0]})
    >>> schema = Schema.from_training_table(training, ["zip", "price"], None)
    >>> schema.convert(pd.DataFrame({"zip": [2139], "price": ["$3"]}))
         zip  price
    0  02139    3.0
    """

    # A slot is not a field, so the cached converters are never serialized, copied or compared.
    __slots__ = ("_converters",)
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="constants")

    columns: dict[str, ColumnSchema] = {}
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    max_year: int | None = None
    missing: list[str] | None = None

    @classmethod
    def from_training_table(
        cls, frame: pd.DataFrame, column_names: Iterable[Hashable], options: ReadOptions | None = None
    ) -> Self:
        """Learn the schema of the columns `column_names` of `frame`, skipping absent and repeated names.

        `options` are the settings of ballet.yml. A declared type distinguishes codes and dates from other
        text, and types an empty column. Otherwise the dtype decides, because a project's `load_data` may
        have converted the column, and its features were validated on the result.
        """
        options = options or ReadOptions()
        name_counts = Counter(map(str, frame.columns))
        columns = {
            str(name): _infer_column_schema(frame[name], options.columns.get(str(name)), options)
            for name in dict.fromkeys(column_names)
            if name_counts[str(name)] == 1 and name in frame.columns
        }
        return cls(columns=columns, **options.model_dump(include=NOTATION_SETTINGS))

    def get_read_options(self) -> ReadOptions:
        """Return the types and the notation. Call `derive_options` on the result to read a file of new rows."""
        types = {name: column.type for name, column in self.columns.items() if column.type}
        return ReadOptions(columns=types, **self.model_dump(include=NOTATION_SETTINGS))

    def convert(self, frame: pd.DataFrame, strict: bool = True) -> pd.DataFrame:
        """Convert the schema's columns in `frame` to their training types and spellings.

        Other columns are unchanged, and absent ones are ignored. `frame` is never modified, and is returned
        itself if it conforms. A cell that cannot be converted raises `ColumnConversionError`; if `strict` is
        false, its column is returned as text instead. A value that a parser has changed, or a date whose order
        is unknown, always raises, because no later step can repair it.
        """
        converters, labels = self._get_converters(), frame.columns.tolist()
        names = [str(label) for label in labels]
        result = frame
        if not converters.keys() <= set(names):
            result, names = _rename_columns(frame, names, converters)
        for index, (name, dtype) in enumerate(zip(names, frame.dtypes.tolist(), strict=True)):
            converter = converters.get(name)
            if converter is None or (converter.needs_only_dtype and dtype == converter.dtype):
                continue
            series = frame[labels[index]] if frame.columns.is_unique else frame.iloc[:, index]
            try:
                converted = converter.convert(series) if strict else _convert_leniently(converter, series)
            except (CellParseError, pa.ArrowException) as error:
                raise _create_conversion_error(name, series, converter.schema, error) from None
            if converted is not series:
                result = frame.copy(deep=False) if result is frame else result
                result.isetitem(index, converted)
        return result

    def list_unverified_labels(self, arrays: Mapping[Hashable, Any]) -> list[Hashable]:
        """Return the labels of the column `arrays` that `convert` may change."""
        converters = self._get_converters()
        return [
            label
            for label, array in arrays.items()
            if (converter := converters.get(str(label))) and not converter.is_verified(array)
        ]

    def create_array(self, label: Hashable, values: list[Any]) -> Any:
        """Return the Python `values` of the column `label` as an array, of objects if they need `convert`."""
        converter = self._get_converters().get(str(label))
        array = converter.create_array(values) if converter else None
        return np.fromiter(values, object, len(values)) if array is None else array

    def _get_converters(self) -> dict[str, ColumnConverter]:
        if (converters := getattr(self, "_converters", None)) is None:
            options = self.get_read_options()
            converters = {name: ColumnConverter(column, options) for name, column in self.columns.items()}
            object.__setattr__(self, "_converters", converters)
        return converters


def _convert_leniently(converter: ColumnConverter, series: pd.Series) -> pd.Series:
    """Convert `series`, or return it as text if it has an invalid cell that a later step may repair."""
    is_date = converter.schema.type == "date"
    try:
        return converter.convert(series)
    except (CellParseError, pa.ArrowException) as error:
        if _is_changed_by_parser(error) or (is_date and isinstance(error, AmbiguousValueError)):
            raise
    text = series.astype("str")
    if not is_date or len(distinct_values := text.dropna().unique()) < 2:
        return text
    # Dates stay text, so the valid ones must get the training layout whatever else their batch holds.
    converted = pd.Series(index=distinct_values, dtype="str")
    for indices in np.array_split(np.arange(len(distinct_values)), 2):
        try:
            converted.iloc[indices] = _convert_leniently(converter, pd.Series(distinct_values[indices])).array
        except CellParseError as error:
            error.row_index = text.tolist().index(distinct_values[indices[error.row_index]])
            raise
    return text.map(converted)


def _is_changed_by_parser(error: Exception) -> bool:
    """Whether `error` is about a value that lost its spelling or its last digits when it was parsed."""
    return isinstance(error, CellParseError) and any(word in error.cause for word in ("spelling", "rounded"))


def _rename_columns(
    frame: pd.DataFrame, names: list[str], expected_names: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Rename the columns of `frame` that differ from an absent expected name in whitespace or letter case."""
    absent_names = expected_names.keys() - set(names)
    renames = {
        name: matched_name
        for name, matched_name in zip(names, match_column_names(names, expected_names), strict=True)
        if matched_name in absent_names and name not in expected_names
    }
    return (frame.rename(columns=renames) if renames else frame), [renames.get(name, name) for name in names]


def _create_conversion_error(
    name: str, series: pd.Series, column: ColumnSchema, error: Exception
) -> ColumnConversionError:
    if not isinstance(error, CellParseError):
        return ColumnConversionError(
            f"Column {name!r} cannot be converted to its type, {column.type!r}: {error}"
        )
    is_parsed_text = series.dtype.kind in "biuf" and column.type in ("text", "code", "integer")
    advice = (
        f"Read the column as text, for example with pd.read_csv(path, dtype={{{name!r}: str}})."
        if is_parsed_text or _is_changed_by_parser(error)
        else "Correct the cell, or leave it empty."
    )
    return ColumnConversionError(
        f"Column {name!r} has {error.value!r} in the row with index {series.index.tolist()[error.row_index]!r}, "
        f"which {error.cause} Its type in training was {column.type!r}. {advice}"
    )


def _infer_column_schema(
    series: pd.Series, declared_type: ColumnType | None, options: ReadOptions
) -> ColumnSchema:
    """Learn the schema of the training column `series`."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _infer_categorical_schema(series, declared_type, options)
    is_object = series.dtype == object
    if declared_type and series.dtype.kind in "fO" and series.isna().all():
        return ColumnSchema(
            type=declared_type, spellings=CodeSpellings() if declared_type in ("text", "code") else None
        )
    if series.dtype.kind == "f" and not isinstance(series.dtype, pd.SparseDtype):
        return ColumnSchema(type="number")
    column_type = None
    if not is_object or pd.api.types.infer_dtype(series) in ("string", "boolean"):
        with suppress(pa.ArrowException, TypeError, UnicodeError):
            # Arrow's dates would become text, and lose their `dt` accessor.
            if not pa.types.is_date((column := to_arrow(series)).type):
                column_type = get_column_type(column := normalize_type(column))
    fields: dict[str, Any] = {"type": column_type, "is_object": is_object}
    if column_type == "text":
        fields |= _infer_text_fields(column, declared_type, options)
    elif column_type in ("timestamp", "duration"):
        fields |= {"unit": column.type.unit, "time_zone": getattr(column.type, "tz", None)}
    return ColumnSchema(**fields)


def _infer_categorical_schema(
    series: pd.Series, declared_type: ColumnType | None, options: ReadOptions
) -> ColumnSchema:
    """Learn the schema of the categories of `series`. Those that JSON cannot store, such as intervals, have none."""
    values = pd.Series(series.cat.categories)
    schema = _infer_column_schema(values, declared_type, options)
    is_time = schema.type in ("timestamp", "duration")
    categories = cast_to_text(to_arrow(values)).to_pylist() if is_time else values.tolist()
    if not all(isinstance(value, int | float | str) for value in categories):
        return ColumnSchema(type=None)
    update = {"categories": categories, "is_ordered": bool(series.cat.ordered), "is_object": False}
    return schema.model_copy(update=update | ({"null_replacement": None} if series.hasnans else {}))


def _infer_text_fields(
    column: Column, declared_type: ColumnType | None, options: ReadOptions
) -> dict[str, Any]:
    """Return the `ColumnSchema` fields of the text `column`."""
    column = normalize_text(column, () if options.missing is None else ("", *options.missing))
    distinct_values = pa.chunked_array([pc.unique(column).drop_null()])
    special_values = pa.array([*DEFAULT_MISSING_VALUES, *NULL_LIKE_VALUES], TEXT)
    present_values = distinct_values.filter(pc.is_in(distinct_values, special_values)).to_pylist()
    if not present_values and (layout := _infer_iso_layout(distinct_values, declared_type, options)):
        return {"type": "date", "iso_layout": layout}
    if declared_type == "date" and not len(distinct_values):
        return {"type": "date"}
    null_like_values = [value for value in present_values if value in NULL_LIKE_VALUES]
    is_code = declared_type == "code"
    return {
        "type": "code" if is_code else "text",
        "literal_values": [value for value in present_values if value in DEFAULT_MISSING_VALUES],
        "null_replacement": null_like_values[0]
        if len(null_like_values) == 1 and not column.null_count
        else None,
        "spellings": CodeSpellings.from_values(distinct_values, is_code),
        "has_numeric_text": not is_code and options.decimal == "," and is_mostly_numeric(column),
    }


def _infer_iso_layout(values: Column, declared_type: ColumnType | None, options: ReadOptions) -> str | None:
    """Return the ISO layout of `values` if they are dates. Undeclared ones must already have that layout."""
    if declared_type not in ("date", None) or not dates.is_date_like(values):
        return None
    try:
        iso_values = ColumnConverter(ColumnSchema(type="date"), options).convert_arrow(values)
        layout = dates.get_iso_layout(get_first_values(iso_values, 1)[0])
        iso_values = dates.apply_iso_layout(iso_values, layout)
    except CellParseError:
        return None
    return layout if declared_type or iso_values.equals(values) else None
