"""Converts a table of any dtypes to the inputs of a smooth model: scaled numbers, and category codes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ballet.eng.dtypes import normalize_column
from ballet.eng.keys import KeyEncoder

# Set by judgment, and checked on the tuning tables of benchmarks/search.
MAX_INDICATOR_COUNT = 15
"""A column with more categories is a group key, whose effects are estimated without indicators."""
TAIL_SCALE = 3.0
"""In standard deviations. Beyond it, the scaled values grow logarithmically."""
LOG_OFFSET_QUANTILE = 0.1
"""The quantile of the positive values that is added before the logarithm, if some values are 0."""


def convert_to_numbers(column: pd.Series) -> np.ndarray:
    """Return `column` as floats, with dates and durations in days, and NaN for anything else."""
    column = normalize_column(column)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    elif column.dtype.kind not in "biuf":
        column = pd.to_numeric(column, errors="coerce")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def compute_log_offset(values: np.ndarray) -> float | None:
    """Return what to add to `values` before the logarithm, or None if one is negative or none is positive."""
    if values.min() < 0 or values.max() == 0:
        return None
    return 0.0 if values.min() > 0 else float(np.quantile(values[values > 0], LOG_OFFSET_QUANTILE))


def _compute_skewness(values: np.ndarray) -> float:
    standardized = (values - values.mean()) / (values.std() or 1)
    return abs(float(np.mean(standardized * standardized * standardized)))


class NumberScaler:
    """Maps numbers to about unit variance, through the logarithm if that reduces their skewness.

    A missing value becomes the median, and a value outside the training range becomes the nearest limit.
    """

    def __init__(self, numbers: np.ndarray) -> None:
        present = numbers[~np.isnan(numbers)]
        self.has_missing = len(present) < len(numbers)
        present = present if len(present) else np.zeros(1)
        self.limits, self.log_offset = (present.min(), present.max()), compute_log_offset(present)
        if self.log_offset is not None:
            logarithms = np.log(present + self.log_offset)
            if _compute_skewness(logarithms) < _compute_skewness(present) - 1e-6:
                present = logarithms
            else:
                self.log_offset = None
        self.center, self.scale = np.median(present), present.std() or 1.0

    def scale_numbers(self, numbers: np.ndarray) -> np.ndarray:
        numbers = np.clip(numbers, *self.limits)
        if self.log_offset is not None:
            numbers = np.log(numbers + self.log_offset)
        scaled = TAIL_SCALE * np.arcsinh((numbers - self.center) / (TAIL_SCALE * self.scale))
        return np.where(np.isnan(scaled), 0, scaled)


class CategoryEncoder:
    """Maps each value to a code below `code_count`. A missing value has a code, and an unseen value has -1."""

    def __init__(self, column: pd.Series) -> None:
        self.key_encoder = KeyEncoder()
        self.key_encoder.fit_encode_rows([column])
        self.code_count = self.key_encoder.code_count + 1

    def encode_column(self, column: pd.Series) -> np.ndarray:
        return np.where(column.isna(), self.code_count - 1, self.key_encoder.encode_rows([column]))


@dataclass(frozen=True)
class ModelInputs:
    numbers: np.ndarray
    """One column per numeric input, and one indicator per numeric input that has missing values."""
    indicators: list[np.ndarray]
    """One matrix per input with few categories."""
    group_codes: list[np.ndarray]
    """One array per input with many categories. An unseen category is -1."""


class TableEncoder:
    """Encodes text as categories, and dates as days and calendar fields.

    Integers and dates that repeat may be identifiers, so they are group keys as well as numbers.
    """

    def __init__(self, columns: list[pd.Series]) -> None:
        columns = [normalize_column(column) for column in columns]
        self.date_indices = [index for index, column in enumerate(columns) if column.dtype.kind == "M"]
        self.scalers: dict[int, NumberScaler] = {}
        self.encoders: dict[int, CategoryEncoder] = {}
        for index, column in enumerate(columns + self._compute_calendar_fields(columns)):
            is_category = column.dtype.kind not in "iufmM" or index >= len(columns)
            if not is_category:
                numbers = convert_to_numbers(column)
                self.scalers[index] = NumberScaler(numbers)
                is_integer = not (numbers % 1 > 0).any()
                is_category = is_integer and MAX_INDICATOR_COUNT < len(pd.unique(numbers)) < len(numbers) / 2
            if is_category:
                self.encoders[index] = CategoryEncoder(column)

    def encode_columns(self, columns: list[pd.Series]) -> ModelInputs:
        columns = [normalize_column(column) for column in columns]
        columns += self._compute_calendar_fields(columns)
        scaled_columns = []
        for index, scaler in self.scalers.items():
            numbers = convert_to_numbers(columns[index])
            scaled_columns += [scaler.scale_numbers(numbers), *[np.isnan(numbers)] * scaler.has_missing]
        row_count = len(columns[0])
        inputs = ModelInputs(
            np.array(scaled_columns, float).reshape(len(scaled_columns), row_count).T, [], []
        )
        for index, encoder in self.encoders.items():
            codes = encoder.encode_column(columns[index])
            if encoder.code_count > MAX_INDICATOR_COUNT + 1:
                inputs.group_codes.append(codes)
            else:
                inputs.indicators.append((codes[:, None] == np.arange(encoder.code_count)).astype(float))
        return inputs

    def _compute_calendar_fields(self, columns: list[pd.Series]) -> list[pd.Series]:
        dates = [pd.to_datetime(columns[index]).dt for index in self.date_indices]
        return [field.astype(float) for date in dates for field in (date.month, date.day_of_week, date.hour)]
