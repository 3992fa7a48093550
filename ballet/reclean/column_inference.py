"""Infer whether a column is numeric or text, and its number format and unit, in the presence of errors."""

import re
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan
from ballet.reclean.columns import (
    TEXT_PLACEHOLDERS,
    Column,
    NumberColumn,
    ParseStatus,
    TextColumn,
    classify_text,
    convert_to_text,
    has_numeric_dtype,
)
from ballet.reclean.number_format import NumberFormat
from ballet.reclean.units import infer_column_unit, parse_unit
from ballet.tables.editing import are_abbreviations
from ballet.tables.identifiers import is_code

MAX_INFERENCE_ROWS = 5000

# The thresholds below were chosen on the development tables (docs/figures.md).
MIN_PARSED_TO_UNPARSEABLE_RATIO = 1.5
# Fractions of the cells that contain a digit but are not plain numbers.
MIN_ONE_LETTER_UNIT_FRACTION = 0.2
MIN_CUSTOM_UNIT_FRACTION = 0.5
# With fewer plain numbers than this per number with a unit, the unit may be part of the column's format.
MIN_PLAIN_TO_UNIT_RATIO = 0.05
UNIFORM_AFFIX_FRACTION = 0.97
# An ordinal scale has few numeric levels, and a few recurring labels cover most of its other cells.
MAX_ORDINAL_LEVELS = 20
MAX_ORDINAL_LABELS = 4
MIN_ORDINAL_LABEL_FRACTION = 0.01
MIN_ORDINAL_LABEL_COVERAGE = 0.9
# A column of codes has alphanumeric codes in these fractions of its unparseable cells and of all its cells.
MIN_CODE_FRACTION_OF_UNPARSEABLE = 0.6
MIN_CODE_FRACTION = 0.02


def infer_column(series: pd.Series, *, numeric: bool = False) -> Column:
    """Return the column type of `series`. If `numeric` is true, it is a `NumberColumn` whatever its cells."""
    sample = series.sample(MAX_INFERENCE_ROWS, random_state=0) if len(series) > MAX_INFERENCE_ROWS else series
    if has_numeric_dtype(series):
        column = NumberColumn(series.name)
    elif numeric or series.dtype == object or isinstance(series.dtype, pd.StringDtype):
        column = _infer_number_column(series.name, convert_to_text(sample).str.strip())
    else:
        return _infer_text_column(series)
    values, statuses, text = column.parse_series(sample)
    is_plain = statuses == ParseStatus.VALUE
    plain_text = text[is_plain] if text is not None and is_plain.any() else None
    if not numeric and (
        is_code(series.name, values[is_plain], plain_text)
        or (text is not None and not _is_numeric_text(column, values, statuses, text))
    ):
        return _infer_text_column(series)
    column.number_format = column.number_format.infer_precision(drop_nan(values), plain_text)
    return column


def _infer_text_column(series: pd.Series) -> TextColumn:
    text, placeholders = convert_to_text(series), TEXT_PLACEHOLDERS
    level_text = text[classify_text(text, placeholders) == ParseStatus.VALUE]
    if are_abbreviations(level_text):
        placeholders -= {"na"}
    if level_text.isin(["+", "++"]).any():
        placeholders -= {"-", "--"}
    is_level = classify_text(text, placeholders) == ParseStatus.VALUE
    counts = text[is_level].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    distinct_text = text.drop_duplicates()
    first_rows = distinct_text.index[pd.Index(distinct_text).get_indexer(counts.index)]
    original_values = series.iloc[first_rows].to_numpy(object)
    return TextColumn(series.name, counts.index, counts.to_numpy(), original_values, placeholders)


def _infer_number_column(name: Hashable, text: pd.Series) -> NumberColumn:
    number_format = NumberFormat.infer_separators(text)
    plain_values = number_format.parse_numbers(text)
    unparsed_text = text[np.isnan(plain_values) & text.str.contains("[0-9]")]
    amounts, affixes = number_format.parse_quantities(unparsed_text)
    amounts, affixes = drop_nan(amounts), affixes[~np.isnan(amounts)].str.casefold()
    amounts_by_unit, custom_units = defaultdict(list), set()
    for affix, rows in affixes.groupby(affixes).indices.items():
        fraction = len(rows) / len(unparsed_text) if len(rows) >= MIN_RECURRING_COUNT else 0.0
        # Treat an infrequent one-letter `affix` as a typo.
        if len(affix) == 1 and affix.isalpha() and fraction < MIN_ONE_LETTER_UNIT_FRACTION:
            continue
        if unit := parse_unit(affix):
            amounts_by_unit[unit].extend(amounts[rows])
        elif fraction >= MIN_CUSTOM_UNIT_FRACTION and re.fullmatch(r"[^\W\d][^\d]+", affix):
            custom_units.add(affix)
    unit = infer_column_unit(amounts_by_unit, drop_nan(plain_values)) if amounts_by_unit else None
    return NumberColumn(name, number_format, unit, frozenset(custom_units))


def _is_numeric_text(column: NumberColumn, values: np.ndarray, statuses: np.ndarray, text: pd.Series) -> bool:
    """Return whether `text` is a numeric column with errors, as opposed to labels that contain numbers."""
    is_plain, has_unit = statuses == ParseStatus.VALUE, statuses == ParseStatus.HAS_UNIT
    unparseable_text = text[statuses == ParseStatus.UNPARSEABLE]
    if is_plain.sum() + has_unit.sum() <= MIN_PARSED_TO_UNPARSEABLE_RATIO * len(unparseable_text):
        return False
    has_few_levels = len(np.unique(values[is_plain | has_unit])) <= MAX_ORDINAL_LEVELS
    if has_few_levels and column.custom_units:
        return False  # Among 1, 2, 3 and 4, the suffix of `1OT` distinguishes a level.
    if is_plain.sum() < MIN_PLAIN_TO_UNIT_RATIO * has_unit.sum():
        # "33 patients" in every cell is a format, and "6 months", "1 year" are levels. Neither is an error.
        affixes = column.number_format.parse_quantities(text[has_unit])[1].str.replace("s$", "", regex=True)
        affix_counts, unit_count = affixes.value_counts(), affixes.map(parse_unit).nunique()
        has_mixed_affixes = affix_counts.iloc[0] < UNIFORM_AFFIX_FRACTION * has_unit.sum()
        return has_mixed_affixes and (len(affix_counts) > unit_count or not has_few_levels)
    label_counts = unparseable_text.value_counts()
    if has_few_levels and _has_ordinal_labels(label_counts, len(text)):
        return False
    return not _has_alphanumeric_codes(label_counts, len(text))


def _has_ordinal_labels(label_counts: pd.Series, row_count: int) -> bool:
    """Return whether the unparseable cells are a few recurring labels, as in 1, 2, 3, `4+`."""
    recurring = label_counts[label_counts >= max(MIN_RECURRING_COUNT, MIN_ORDINAL_LABEL_FRACTION * row_count)]
    covered_count = recurring.iloc[:MAX_ORDINAL_LABELS].sum()
    return len(recurring) > 0 and covered_count >= MIN_ORDINAL_LABEL_COVERAGE * label_counts.sum()


def _has_alphanumeric_codes(label_counts: pd.Series, row_count: int) -> bool:
    """Return whether the unparseable cells are codes with a prefix (`PC 17599`) or a recurring suffix (`207a`)."""
    labels = label_counts.index.str
    has_prefix = labels.fullmatch(r"[A-Z][A-Za-z./0-9]*[ -]?[0-9]{2,}")
    has_suffix = (label_counts >= MIN_RECURRING_COUNT) & labels.fullmatch("[0-9]+[A-Za-z]")
    min_count = max(MIN_CODE_FRACTION_OF_UNPARSEABLE * label_counts.sum(), MIN_CODE_FRACTION * row_count)
    return label_counts[has_prefix | has_suffix].sum() > min_count
