"""The kind and the baseline encoding of one raw column."""

import pandas as pd

from ballet.config import Config
from ballet.data.arrays import Matrix
from ballet.data.raw_columns import RawColumnEncoder


def get_column_kind(column: pd.Series, config: Config) -> str:
    """Return "date", "yes/no", "number" or "text", from the dtype of `column` and its type in `config`."""
    if column.dtype.kind == "M" or config.data.columns.get(str(column.name)) in ("date", "timestamp"):
        return "date"
    return {"b": "yes/no", "i": "number", "u": "number", "f": "number"}.get(column.dtype.kind, "text")


def encode_baseline_column(column: pd.Series, config: Config) -> Matrix:
    """Encode `column` as `baseline: raw` does."""
    return RawColumnEncoder().fit(column.to_frame()).transform(column.to_frame())
