"""Selects the columns that a contribution reads, and converts them to their training dtypes."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.times import parse_dates
from ballet.errors import suggest_closest_match
from ballet.steps.column_set import ColumnSet, get_array, join_arrays
from ballet.steps.errors import FeatureError


def resolve_input(input: Any, X: pd.DataFrame) -> tuple[list[Hashable], bool]:
    """Return the column names that `input` selects in `X`, and whether it is a single name and not a list."""
    selection = input(require_frame(X).copy(deep=False)) if callable(input) else input
    if isinstance(selection, str | int):
        return [selection], True
    names = (
        list(selection)
        if isinstance(selection, Iterable) and not isinstance(selection, set | frozenset)
        else None
    )
    if selection is None or names == []:
        raise FeatureError("The input names no column.", "Set `input` to a column's name or a list of names.")
    if names is None or not all(isinstance(name, Hashable) for name in names):
        raise FeatureError(
            f"The input is {selection!r:.80}.",
            "Set `input` to a column's name, a list of names, or a function that returns them.",
        )
    return names, False


def require_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise FeatureError(
            f"Columns are selected by name, so X must be a pandas DataFrame, not {type(X).__name__}.",
            "For one row, pass table.iloc[[position]].",
        )
    return X


def read_column(X: pd.DataFrame, name: Hashable) -> pd.Series:
    try:
        column = X[name]
    except KeyError:
        advice = (
            suggest_closest_match(name, X.columns).strip() or "Check the name against the table's header."
        )
        raise FeatureError(f"The table has no column {name!r}.", advice) from None
    if not isinstance(column, pd.Series):
        raise FeatureError(f"The table has more than one column named {name!r}.", "Rename or drop one.")
    return column


class Inputs:
    """A contribution's input columns.

    A value that cannot be converted to its column's dtype is an error, unless `accepts_invalid_values`.
    """

    def __init__(self, input: Any, X: pd.DataFrame, accepts_invalid_values: bool = False) -> None:
        self.accepts_invalid_values = accepts_invalid_values
        self.names, self.is_series = resolve_input(input, require_frame(X))
        columns = [read_column(X, name) for name in self.names]
        self.labels = pd.Index(self.names)
        self.dtypes = [column.dtype for column in columns]
        self.complete_names = [column.name for column in columns if not has_missing_values(column.array)]

    def read_columns(self, X: pd.DataFrame | ColumnSet) -> ColumnSet:
        """Return the input columns of `X`, converted to their training dtypes."""
        if not isinstance(X, ColumnSet):
            frame = require_frame(X)
            X = ColumnSet({name: get_array(read_column(frame, name)) for name in self.names}, frame.index)
        arrays = {}
        for name, dtype in zip(self.names, self.dtypes, strict=True):
            array = X.arrays[name]
            is_object = dtype.kind == "O" and not isinstance(dtype, pd.StringDtype)
            if is_object or (array.dtype is not dtype and array.dtype != dtype):
                array = get_array(self._convert_column(X.create_series(name), dtype))
            arrays[name] = array
        return ColumnSet(arrays, X.index)

    def create_input(self, columns: ColumnSet, squeeze: bool = False) -> pd.Series | pd.DataFrame:
        """Copy `columns` into the first step's input. With `squeeze`, a list of one name also gives a Series."""
        if not columns.index.is_unique and columns.index.names == [None]:
            # Duplicate labels, as pd.concat creates, would break joins and conceal a sort.
            columns = ColumnSet(columns.arrays, pd.RangeIndex(len(columns)))
        if self.is_series or (squeeze and len(self.names) == 1):
            return columns.create_series(self.names[0])
        return join_arrays([columns.arrays[name] for name in self.names], columns.index, self.labels)

    def _convert_column(self, column: pd.Series, dtype: Any) -> pd.Series:
        try:
            return _convert_to_dtype(column, dtype)
        except (ValueError, TypeError) as error:
            if self.accepts_invalid_values:
                return column
            raise FeatureError(
                f"Column {column.name!r} held {dtype} values in training, and cannot be converted: {error}.",
                "Correct the value, or leave it empty.",
            ) from None


def has_missing_values(array: Any) -> bool:
    """Return whether the NumPy or extension `array` has a missing value."""
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        return array.dtype.kind == "f" and bool(np.isnan(array).any())
    if isinstance(array, pd.arrays.ArrowStringArray):
        return bool(array.__arrow_array__().null_count)
    return bool((pd.isna(array) if isinstance(array, np.ndarray) else array.isna()).any())


def _convert_to_dtype(column: pd.Series, dtype: Any) -> pd.Series:
    """A small batch often has other dtypes than the training table: one missing string is read as a float."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _convert_to_categorical(column, dtype)
    if dtype == np.dtype(object):
        # scikit-learn distinguishes None from NaN.
        return column.astype(object).where(column.notna(), np.nan)
    if column.dtype == dtype:
        return column
    if isinstance(dtype, pd.StringDtype):
        return _restore_integers(column).astype(dtype)
    if dtype.kind == "M":
        return _convert_to_timestamps(column, dtype)
    return _convert_to_numbers(column, dtype) if dtype.kind in "biuf" else column.astype(dtype)


def _convert_to_categorical(column: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """Training categories keep their codes, and unseen categories are appended."""
    cells = _convert_to_dtype(column, dtype.categories.dtype) if column.dtype.name != "category" else column
    unseen = pd.Index(np.asarray(cells.dropna().unique())).difference(dtype.categories, sort=False)
    categories = dtype.categories.append(unseen) if len(unseen) else dtype.categories
    return cells.astype("category").cat.set_categories(categories, ordered=dtype.ordered)


def _restore_integers(column: pd.Series) -> pd.Series:
    is_integral = column.dtype.kind == "f" and (column.dropna() % 1 == 0).all()
    return column.astype("Int64") if is_integral else column


def _convert_to_timestamps(column: pd.Series, dtype: Any) -> pd.Series:
    dates, zone = parse_dates(column), getattr(dtype, "tz", None)
    if (zone is None) != (dates.dt.tz is None) and dates.notna().any():
        raise ValueError(f"its times {'lack' if zone else 'have'} a time zone")
    dates = dates.dt.tz_localize(zone) if zone is None or dates.dt.tz is None else dates.dt.tz_convert(zone)
    return dates.dt.as_unit(getattr(dtype, "unit", None) or np.datetime_data(dtype)[0])


def _convert_to_numbers(column: pd.Series, dtype: Any) -> pd.Series:
    numbers = column if column.dtype.kind in "biuf" else pd.to_numeric(column.astype(object))
    if dtype.kind == "f":
        return numbers.astype(dtype)
    floats = numbers.astype("float64")
    present = floats if isinstance(dtype, np.dtype) else floats.dropna()
    if dtype.kind == "b":
        is_representable = present.isin([0, 1]).all()
    else:
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        is_representable = ((present % 1 == 0) & present.between(limits.min, limits.max)).all()
    return numbers.astype(dtype) if is_representable else floats
