"""Learns and applies the schemas of a pipeline's input and of its side tables."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress

import pandas as pd

from ballet.feature import Feature
from ballet.pipeline.serving import ContributionError
from ballet.stage import Stage
lazy from ballet.tables.schema import ColumnConversionError, Schema


def list_input_candidates(contributions: Iterable[Feature | Stage], X: pd.DataFrame) -> list[Hashable]:
    """Return the columns that `contributions` may read: all of `X` if any of them selects by a function."""
    names: list[Hashable] = []
    for selector in (contribution.input for contribution in contributions):
        if not isinstance(selector, str | list | tuple):
            return X.columns.tolist()
        names += (
            [selector]
            if isinstance(selector, str)
            else filter(lambda name: isinstance(name, Hashable), selector)
        )
    return names


def map_required_columns(contributions: Mapping[str, Feature | Stage]) -> dict[Hashable, str]:
    """Return each input column of the fitted `contributions`, with the name of the first that reads it."""
    readers: dict[Hashable, str] = {}
    for name, contribution in contributions.items():
        for column in contribution.inputs_.names:
            readers.setdefault(column, name)
    return readers


def restrict_schema(schema: Schema, names: Iterable[Hashable]) -> Schema:
    """Return the part of `schema` that describes the columns `names`."""
    columns = {name: schema.columns[name] for name in map(str, names) if name in schema.columns}
    return Schema.model_validate(dict(schema) | {"columns": columns})


def convert_rows(
    schema: Schema, X: pd.DataFrame, readers: Mapping[Hashable, str], stage_names: Collection[str]
) -> pd.DataFrame:
    """Apply `schema` to `X`. A conversion error names the contribution in `readers` that reads the column.

    A column that one of `stage_names` reads may hold invalid values, because the stage may repair them.
    """
    with suppress(ColumnConversionError):
        return schema.convert(X)
    for name, contribution in readers.items():
        try:
            X = restrict_schema(schema, [name]).convert(X, strict=contribution not in stage_names)
        except ColumnConversionError as error:
            raise ContributionError(contribution, str(error)) from error
    return X
