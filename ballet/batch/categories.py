"""Detects a new row's category that is a spelling variant of a training category, and so is treated as unseen."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ballet.tables.schema import Schema
from ballet.tables.text import is_text

# A text column with more distinct values is treated as free text or an identifier. Chosen by judgment.
_MAX_CATEGORY_COUNT = 1000


def collect_categories(table: pd.DataFrame, columns: Collection[object]) -> dict[str, list[str]]:
    """Return the distinct values of each categorical text column of `table` that is in `columns`."""
    unique_values = {
        name: table[name].dropna().unique() for name in table.select_dtypes("str") if name in columns
    }
    return {
        name: list(values) for name, values in unique_values.items() if len(values) <= _MAX_CATEGORY_COUNT
    }


def iterate_variant_warnings(
    rows: pa.Table, categories: Mapping[str, list[str]], schema: Schema
) -> Iterator[str]:
    """Yield a warning for each value in `rows` that equals one of `categories` only after normalization.

    Values whose training spelling `schema` restores are not new categories.
    """
    for name, training_values in categories.items():
        if name in rows.column_names and is_text(rows[name]):
            unique_values = pc.unique(rows[name]).drop_null()[: 2 * _MAX_CATEGORY_COUNT].to_pylist()
            unseen_values = set(unique_values) - set(training_values)
            if not unseen_values:
                continue
            converted = schema.convert(pd.DataFrame({name: list(unseen_values)}), strict=False)[name]
            unseen_values = set(converted.dropna()) - set(training_values)
            by_normal_form = {_normalize_text(value): value for value in training_values}
            for value in sorted(unseen_values):
                if match := by_normal_form.get(_normalize_text(value)):
                    yield f"{value!r} in {name!r} was treated as a new category; the training rows have {match!r}."


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")
