"""The schema of a version 1 pipeline, which typed files but passed frames on unchanged."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ballet.config.data import ColumnType, ReadOptions
from ballet.migration.mapping import State
from ballet.tables.column_schema import ColumnSchema
from ballet.tables.schema import Schema

# Version 1 read the years 69 to 99 as 1969 to 1999.
MAX_TWO_DIGIT_YEAR = 2068
_TYPES_BY_DTYPE_KIND: dict[str, ColumnType] = {
    "i": "integer",
    "u": "integer",
    "f": "number",
    "b": "boolean",
    "M": "timestamp",
}


class Version1Schema(Schema):
    """Gives read options, and converts no frame, because the steps were fitted on unconverted values."""

    def convert(self, frame: pd.DataFrame, strict: bool = True) -> pd.DataFrame:
        return frame


def add_schemas(state: State) -> State:
    """Replace the reading settings in the `state` of a fitted pipeline by `schema_` and `table_schemas_`."""
    contributions = [
        *(fitted.feature for fitted in state["fitted_features_"]),
        *reversed(state["stages_"].values()),
    ]
    dtypes = [
        pair
        for contribution in contributions
        for pair in zip(contribution.inputs_.names, contribution.inputs_.dtypes, strict=True)
    ]
    table_settings = state.pop("side_reading_", {})
    state["schema_"] = _create_schema(state.pop("reading_", {}), dtypes)
    state["table_schemas_"] = {
        name: _create_schema(table_settings.get(name, {}), table.dtypes.items())
        for name, table in (state["tables"] or {}).items()
    }
    return state


def _create_schema(settings: Mapping[str, Any], dtypes: Iterable[tuple[Any, Any]]) -> Version1Schema:
    """The training `dtypes` take precedence. `settings` says which text columns are dates or codes."""
    options = ReadOptions.model_validate(settings)
    types = dict(options.columns)
    for name, dtype in dtypes:
        if isinstance(dtype, pd.StringDtype):
            types[str(name)] = types[name] if types.get(name) in ("date", "code") else "text"
        elif dtype.kind in _TYPES_BY_DTYPE_KIND:
            types[str(name)] = _TYPES_BY_DTYPE_KIND[dtype.kind]
    columns = {name: ColumnSchema(type=column_type) for name, column_type in types.items()}
    return Version1Schema(
        columns=columns,
        decimal=options.decimal,
        dates=options.dates,
        missing=options.missing,
        max_year=MAX_TWO_DIGIT_YEAR,
    )
