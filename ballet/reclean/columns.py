"""Column types, which parse cells into floats and format repaired values as text."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pandas as pd

from ballet.reclean.arrays import MIN_RECURRING_COUNT
from ballet.reclean.number_format import MAX_MAGNITUDE, NumberFormat, remove_rounding_error
from ballet.reclean.units import Unit, parse_unit

# "NA" is how R writes an empty cell.
EMPTY_TEXTS = ("", "NA")
# Words such as "none" and "unknown" are valid levels of a text column, so they are not listed here.
TEXT_PLACEHOLDERS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "(null)", "\\n", "?", "??", "???", "-", "--"}
)
NUMBER_PLACEHOLDERS = TEXT_PLACEHOLDERS.union(
    {"missing", "none", "nil", "unknown", "empty", "tbd", ".", "..", "---", "—"}
)
# The fraction of a categorical column's cells that have a recurring level. Chosen on the development tables.
MIN_RECURRING_FRACTION = 0.7


class ParseStatus(IntEnum):
    VALUE = 0
    EMPTY = 1
    PLACEHOLDER = 2
    HAS_UNIT = 3
    UNPARSEABLE = 4


def has_numeric_dtype(series: pd.Series) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(series.dtype)


def convert_to_text(series: pd.Series) -> pd.Series:
    """Return the text of each cell, with "" for missing values.

    1 and 1.0 give the same text, since a batch with a missing value stores integers as floats.
    """
    if has_numeric_dtype(series) or isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
    elif not isinstance(series.dtype, pd.StringDtype):
        series = series.astype(object).map(str, na_action="ignore")
    return series.astype("str").fillna("").reset_index(drop=True)


def classify_text(text: pd.Series, placeholders: frozenset[str]) -> np.ndarray:
    """Return the `ParseStatus` of each cell of a text column."""
    normalized = text.str.strip().str.lower()
    return np.select(
        [normalized == "", normalized.isin(placeholders)],
        [ParseStatus.EMPTY, ParseStatus.PLACEHOLDER],
        ParseStatus.VALUE,
    )


@dataclass
class NumberColumn:
    name: Hashable
    number_format: NumberFormat = NumberFormat()
    unit: Unit | None = None
    custom_units: frozenset[str] = frozenset()
    """Affixes that recur in the column but are not in `KNOWN_UNITS`. They are removed without conversion."""

    def parse_series(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray, pd.Series | None]:
        """Return the cells' values, parse statuses and text. The text is None for a numeric dtype."""
        if has_numeric_dtype(series):
            values = series.to_numpy(float, na_value=np.nan)
            is_finite = np.abs(values) < MAX_MAGNITUDE
            statuses = np.select(
                [is_finite, np.isnan(values)], [ParseStatus.VALUE, ParseStatus.EMPTY], ParseStatus.UNPARSEABLE
            )
            return np.where(is_finite, values, np.nan), statuses, None
        text = convert_to_text(series).str.strip()
        values = self.number_format.parse_numbers(text)
        statuses = np.full(len(text), ParseStatus.VALUE)
        if len(unparsed_rows := np.flatnonzero(np.isnan(values))):
            unparsed_text = text.iloc[unparsed_rows]
            values[unparsed_rows] = self._convert_units(unparsed_text)
            statuses[unparsed_rows] = np.select(
                [
                    unparsed_text.isin(EMPTY_TEXTS),
                    unparsed_text.str.lower().isin(NUMBER_PLACEHOLDERS),
                    ~np.isnan(values[unparsed_rows]),
                ],
                [ParseStatus.EMPTY, ParseStatus.PLACEHOLDER, ParseStatus.HAS_UNIT],
                ParseStatus.UNPARSEABLE,
            )
        return values, statuses, text

    def format_value(self, value: float) -> str:
        return "" if np.isnan(value) else self.number_format.format_value(value)

    def _convert_units(self, text: pd.Series) -> np.ndarray:
        """Return each quantity in the column's unit, or NaN if its affix is unknown or of another dimension."""
        values = np.full(len(text), np.nan)
        if self.unit is None and not self.custom_units:
            return values
        amounts, affixes = self.number_format.parse_quantities(text)
        for affix, rows in affixes.groupby(affixes).indices.items():
            unit = parse_unit(affix)
            if unit and self.unit and unit.dimension == self.unit.dimension:
                converted = unit.convert_amounts(amounts[rows], self.unit)
                values[rows] = [remove_rounding_error(value) for value in converted]
            elif affix.casefold() in self.custom_units:
                values[rows] = amounts[rows]
        return values


@dataclass
class TextColumn:
    """Categories, codes, dates or free text. A cell's value is its index in `levels`, or -1 if it is unseen."""

    name: Hashable
    levels: pd.Index
    """In descending order of `counts`."""
    counts: np.ndarray
    original_values: np.ndarray = field(repr=False)
    """Each level as the training table stored it, which need not be a string."""
    placeholders: frozenset[str] = TEXT_PLACEHOLDERS

    def parse_series(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray, pd.Series]:
        """Return the cells' level indices, parse statuses and text."""
        text = convert_to_text(series)
        statuses = classify_text(text, self.placeholders)
        return np.where(statuses == ParseStatus.VALUE, self.levels.get_indexer(text), np.nan), statuses, text

    def format_value(self, value: float) -> str:
        return "" if np.isnan(value) else self.levels[int(value)]

    @property
    def is_categorical(self) -> bool:
        """Whether enough cells have a recurring level for the column to be a model's input or output."""
        recurring_count = self.counts[self.counts >= MIN_RECURRING_COUNT].sum()
        return len(self.levels) > 0 and recurring_count >= MIN_RECURRING_FRACTION * self.counts.sum()


type Column = NumberColumn | TextColumn
