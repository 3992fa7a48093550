"""The test inputs and comparisons that the API checks use."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.feature import FeatureError
from ballet.steps.values import is_finite

_UNSEEN_CATEGORY = "unseen category"
# A text column with more distinct values is treated as free text or an identifier. Chosen by judgment.
_MAX_CATEGORY_COUNT = 1000
# Absolute Pearson correlation above which the outputs of two fits count as equal up to scaling or imputation.
# Chosen by judgment.
_MIN_REFIT_CORRELATION = 0.98
# Bounds on the single-row probes, chosen by judgment: each costs about a millisecond for a typical feature.
_MIN_SINGLE_ROW_COUNT = 16
_MAX_SINGLE_ROW_COUNT = 40
_MAX_GROUP_COUNT = 32
_QUANTILE_BIN_COUNT = 8


def require_finite(values: Any, row_description: str) -> None:
    """Raise `FeatureError` if the matrix `values` has NaN or infinity; `row_description` names its rows."""
    if isinstance(values, pd.DataFrame) or is_finite(values):
        return
    entries = sparse.coo_array(values)
    invalid_value, advice = "NaN", "Add an imputer, such as SimpleImputer(), as the feature's last step."
    invalid_indices = np.unique(entries.row[np.isnan(entries.data)])
    if not len(invalid_indices):
        invalid_value = "infinity"
        advice = "Guard divisions and logarithms against zero, or add NullFiller(isnull=np.isinf)."
        invalid_indices = np.unique(entries.row[np.isinf(entries.data)])
    raise FeatureError(
        f"It returned {invalid_value} in {len(invalid_indices):,} of {values.shape[0]:,} {row_description} "
        f"(first at position {invalid_indices[0]}); expected finite values.",
        advice,
    )


def select_probe_indices(
    table: pd.DataFrame, values: Any, rng: np.random.Generator, max_batch_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of rows to transform individually, and of a batch whose statistics differ from `table`'s.

    Rows are ranked by a random projection of `values`. Both selections include rows with missing values.
    """
    is_missing = table.isna().to_numpy()
    is_stage_output = isinstance(values, pd.DataFrame)
    projection = rng.random(len(table)) if is_stage_output else values @ rng.random(values.shape[1])
    order = np.argsort(projection, kind="stable")
    missing_indices = np.unique(is_missing.argmax(axis=0)[is_missing.any(axis=0)])
    single_indices = np.unique([order[0], order[-1], rng.integers(len(table)), *missing_indices[:2]])
    top_indices = order[-min(max_batch_size, len(table) // 3) :]
    return single_indices, np.union1d(top_indices, missing_indices)


def select_covering_rows(inputs: pd.DataFrame, values: Any, rng: np.random.Generator) -> list[np.ndarray]:
    """Return batches of one row each, for some of which a condition such as `(column == 3).all()` holds.

    The rows are grouped by each input column, and by the output `values` if that is one column. Every group is
    covered by single rows, as far as `_MAX_SINGLE_ROW_COUNT` allows; each row covers one group per column.
    """
    columns = [column for _, column in inputs.items()]
    if isinstance(values, np.ndarray) and values.shape[1] == 1:
        columns.append(pd.Series(values[:, 0]))
    group_ids = np.column_stack([_group_values(column) for column in columns])
    group_ids += np.cumsum([0, *(group_ids.max(axis=0) + 1)[:-1]])
    # Keep a few rows of every group, so that the search does not grow with the table.
    order = rng.permutation(len(group_ids))
    first_rows = np.unique(group_ids[order], return_index=True)[1] // group_ids.shape[1]
    candidates = np.union1d(order[first_rows], order[: _MAX_SINGLE_ROW_COUNT * _MAX_GROUP_COUNT])
    is_uncovered = np.bincount(group_ids.ravel()) > 0
    indices: list[int] = []
    while is_uncovered.any() and len(indices) < _MAX_SINGLE_ROW_COUNT:
        indices.append(candidates[is_uncovered[group_ids[candidates]].sum(axis=1).argmax()])
        is_uncovered[group_ids[indices[-1]]] = False
    # Random rows cover conditions on several columns, such as `(a > b).all()`.
    indices += order[: max(0, _MIN_SINGLE_ROW_COUNT - len(indices))].tolist()
    return list(np.array(indices)[:, None])


def _group_values(column: pd.Series) -> np.ndarray:
    """Return a group ID per row: its value if there are few, and otherwise its quantile bin or a special value."""
    codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
    if len(distinct_values) <= _MAX_GROUP_COUNT:
        return codes
    frequency_ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
    if column.dtype.kind not in "iufmM":
        return np.where(column.isna(), _MAX_GROUP_COUNT, np.minimum(frequency_ranks, _MAX_GROUP_COUNT - 1))
    conditions = [column.isna(), column == column.min(), column == column.max(), frequency_ranks == 0]
    conditions += [column == 0] if column.dtype.kind in "iuf" else []
    masks = [np.asarray(pd.Series(condition).fillna(False), dtype=bool) for condition in conditions]
    quantile_bins = np.ceil(column.rank(pct=True).to_numpy(float, na_value=0) * _QUANTILE_BIN_COUNT).astype(
        int
    )
    return np.select(masks, list(range(len(masks))), len(masks) + quantile_bins)


def create_unseen_category_rows(table: pd.DataFrame, input_columns: list[str]) -> pd.DataFrame | None:
    """Return rows of `table` with an unseen value in each categorical input column, or None if there is none.

    A text column with digits in every value is skipped: it holds dates, amounts or codes that a step may parse.
    """
    categorical_columns = []
    for name in dict.fromkeys(input_columns):
        if name in table.columns and table[name].dtype.kind == "O":
            categories = table[name].dropna().unique()
            if len(categories) <= _MAX_CATEGORY_COUNT and any(map(_is_text_without_digits, categories)):
                categorical_columns.append(name)
    if not categorical_columns:
        return None
    rows = table.iloc[: len(categorical_columns) + 1].copy()
    for index, name in enumerate(categorical_columns):
        column = rows[name].astype(object)
        column.iloc[index % len(rows)] = _UNSEEN_CATEGORY
        rows[name] = column.astype("category" if table[name].dtype == "category" else table[name].dtype)
    return rows


def _is_text_without_digits(value: object) -> bool:
    return isinstance(value, str) and not any(map(str.isdigit, value))


def depends_on_held_out_rows(in_sample_values: Any, held_out_values: Any) -> bool:
    """Whether the same rows' `in_sample_values` and `held_out_values` differ by more than a linear rescaling."""
    if not isinstance(in_sample_values, np.ndarray) or in_sample_values.shape != held_out_values.shape:
        return False
    if not np.isfinite(held_out_values).all():
        return False
    centered_in_sample = in_sample_values - in_sample_values.mean(axis=0)
    centered_held_out = held_out_values - held_out_values.mean(axis=0)
    norm_products = np.linalg.norm(centered_in_sample, axis=0) * np.linalg.norm(centered_held_out, axis=0)
    dot_products = np.abs((centered_in_sample * centered_held_out).sum(axis=0))
    is_nonconstant = np.ptp(in_sample_values, axis=0) > 0
    return bool((is_nonconstant & (dot_products <= _MIN_REFIT_CORRELATION * norm_products)).any())
