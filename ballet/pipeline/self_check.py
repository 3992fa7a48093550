"""Records a fitted pipeline's values on a few rows, and compares them after the pipeline is loaded."""

import warnings
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ballet.errors import BalletError
from ballet.pipeline.comparison import are_values_equal
from ballet.steps.values import to_dense

type Transforms = Mapping[str, Callable[[pd.DataFrame], Any]]
"""Each stage's and then each feature's transform, by contribution name. Only a stage returns a table."""

SAMPLE_ROW_COUNT = 32


def draw_sample_rows(table: pd.DataFrame, column_names: Iterable[Hashable]) -> pd.DataFrame:
    """Sample each column independently, so that a saved pipeline discloses no training row.

    The last row has a missing value in every column that has one.
    """
    generator = np.random.default_rng(0)
    columns = {}
    for name in column_names:
        values = table[name].array
        indices = generator.integers(len(values), size=SAMPLE_ROW_COUNT)
        if (is_missing := np.asarray(values.isna())).any():
            indices[-1] = is_missing.argmax()
        columns[name] = pd.Series(values.take(indices), dtype=table[name].dtype, copy=False)
    return pd.DataFrame(columns, index=pd.RangeIndex(SAMPLE_ROW_COUNT), copy=False)


def record_values(transforms: Transforms, rows: pd.DataFrame) -> dict[str, tuple[list[int], np.ndarray]]:
    """Return, for each deterministic contribution, the indices of the rows that it accepts and its values.

    Independently sampled columns may violate a constraint that a contribution checks.
    """
    recorded = {}
    for name, transform in transforms.items():
        indices = list(range(len(rows)))
        if (result := _try_transform(transform, rows)) is None:
            indices = [
                index for index in indices if _try_transform(transform, rows.take([index])) is not None
            ]
            result = _try_transform(transform, rows.take(indices)) if indices else None
        if result is None:
            continue
        values, repeated = _convert_to_matrix(result), _try_transform(transform, rows.take(indices))
        if repeated is not None and are_values_equal(values, _convert_to_matrix(repeated)):
            recorded[name] = (indices, values)
            rows = result if isinstance(result, pd.DataFrame) else rows
    return recorded


def verify_values(
    transforms: Transforms, rows: Any, recorded: Mapping[str, tuple[list[int], np.ndarray]], cause: str
) -> None:
    """Raise `BalletError` for the first contribution that does not reproduce its `recorded` values."""
    for name, (indices, expected) in recorded.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                result = transforms[name](rows.take(indices))
        except Exception as error:
            problem = str(error).removeprefix(f"{name}: ")
            raise BalletError(f"{name} fails its self-check {cause}. {problem}") from error
        if not are_values_equal(expected, _convert_to_matrix(result)):
            raise BalletError(f"{name} gives different values in its self-check {cause}.")
        rows = result if isinstance(result, pd.DataFrame) else rows


def _try_transform(transform: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return transform(rows)
    except Exception:
        return None


def _convert_to_matrix(result: Any) -> np.ndarray:
    if not isinstance(result, pd.DataFrame):
        return to_dense(result)
    return np.column_stack([_convert_to_numbers(column) for _, column in result.items()])


def _convert_to_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    # 24 bits, so that the relative tolerance of the comparison cannot hide a difference.
    checksums = [zlib.crc32(repr(str(cell)).encode()) >> 8 for cell in column]
    return np.where(column.isna(), np.nan, checksums)
