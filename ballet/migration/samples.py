"""Synthetic rows for the self-check of a migrated pipeline, since format 1 stores no rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ballet.pipeline import FeaturePipeline
from ballet.pipeline.self_check import SAMPLE_ROW_COUNT

# The scale of a column is unknown, so its values span the usual ones, from flags to prices.
_LARGEST_NUMBER = 100_000


def synthesize_rows(pipeline: FeaturePipeline) -> pd.DataFrame:
    """Create rows from a fitted pipeline's input types, known categories and side tables.

    Parameters
    ----------
    pipeline : FeaturePipeline
        A pipeline that was loaded from format 1.

    Returns
    -------
    DataFrame
        The required columns. The last row is missing in every column whose type allows that.
    """
    dtypes: dict[Hashable, Any] = {}
    for contribution in [*pipeline.stages_.values(), *pipeline.features_.values()]:
        dtypes = dict(zip(contribution.inputs_.names, contribution.inputs_.dtypes, strict=True)) | dtypes
    generator, columns = np.random.default_rng(0), {}
    for name, dtype in dtypes.items():
        values = _get_candidate_values(pipeline, name, dtype)
        column = values.take(generator.integers(len(values), size=SAMPLE_ROW_COUNT)).reset_index(drop=True)
        columns[name] = column if dtype.kind in "biu" else column.mask(column.index == SAMPLE_ROW_COUNT - 1)
    return pd.DataFrame(columns, index=pd.RangeIndex(SAMPLE_ROW_COUNT))


def _get_candidate_values(pipeline: FeaturePipeline, name: Any, dtype: Any) -> pd.Series:
    if categories := pipeline.categories_.get(name) or list(getattr(dtype, "categories", ())):
        return pd.Series(categories, dtype=dtype)
    for table in (pipeline.tables or {}).values():
        if name in table and table[name].dtype == dtype and len(table):
            return table[name]
    numbers = pd.Series(np.geomspace(1, _LARGEST_NUMBER, SAMPLE_ROW_COUNT) - 1)
    dates = pd.Series(pd.date_range("2000-01-01", "2030-01-01", SAMPLE_ROW_COUNT).floor("h"))
    if dtype.kind == "M":
        return (
            dates.dt.tz_localize("UTC").astype(dtype) if getattr(dtype, "tz", None) else dates.astype(dtype)
        )
    if dtype.kind in "iu":
        return numbers.round().clip(upper=np.iinfo(getattr(dtype, "numpy_dtype", dtype)).max).astype(dtype)
    if dtype.kind == "b":
        return pd.Series([False, True], dtype=dtype)
    if dtype.kind == "f":
        return numbers.astype(dtype)
    if dtype.kind == "m":
        return pd.to_timedelta(numbers.round(), unit="s")
    # Text that a step can parse as a date, or as a number.
    is_date = pipeline.schema_.get_read_options().columns.get(name) == "date"
    return dates.dt.strftime("%Y-%m-%d") if is_date else numbers.round().astype(int).astype(str)
