"""The built-in feature of a project with `baseline: raw`."""

import pandas as pd

from ballet.data.raw_columns import RawColumnEncoder
from ballet.feature import Feature


def list_columns(table: pd.DataFrame) -> list[str]:
    return table.columns.tolist()


def create_baseline_feature() -> Feature:
    """Return the feature that encodes every column that contributions may read."""
    return Feature(
        list_columns,
        RawColumnEncoder(),
        name="Raw columns",
        description="Every column that features may read, encoded as numbers.",
        output="raw",
    )
