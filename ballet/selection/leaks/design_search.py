"""Lists the groupings and regression designs on which a feature's constants may have been fitted."""

from collections.abc import Iterator

import numpy as np
lazy import pandas as pd

from ballet.selection.leaks.designs import GroupDesign, LinearDesign, orthonormalize_columns
from ballet.selection.leaks.inputs import FeatureInputs, convert_to_numbers, encode_levels

MIN_LEVELS_WITH_DEFAULT = 10
"""From this many distinct values, the most frequent one is excluded, because it may be a lookup's default."""
MIN_KEY_VARIANCE_FRACTION = 0.1
"""An input is a possible lookup key if its groups explain this fraction of the feature's variance."""

# These limits bound the run time.
MAX_KEY_COUNT = 3
MAX_GROUPED_ROW_COUNT = 30_000
MIN_SAMPLED_GROUP_COUNT = 30
MAX_INDICATOR_COUNT = 50
MAX_DESIGN_WIDTH = 300
MAX_DESIGN_CELL_COUNT = 3_000_000
MAX_POLYNOMIAL_INPUT_COUNT = 4


def iterate_group_designs(
    column: np.ndarray, inputs: FeatureInputs, min_rank: float
) -> Iterator[GroupDesign]:
    """Yield the groupings by which `column` may have been looked up: its own values, and its `inputs`."""
    if len(column) > 2 * MAX_GROUPED_ROW_COUNT:
        # Most features are not lookups, which a sample of a large table shows quickly.
        rows = np.random.default_rng(0).choice(len(column), MAX_GROUPED_ROW_COUNT, replace=False)
        sampled_keys = [encode_levels(input_column.iloc[rows]) for input_column in inputs.columns]
        if not any(_iterate_groupings(column[rows], sampled_keys, min_rank)):
            return
    yield from _iterate_groupings(column, inputs.keys, min_rank)


def _iterate_groupings(column: np.ndarray, keys: list[np.ndarray], min_rank: float) -> Iterator[GroupDesign]:
    """Yield the designs of at least `min_rank` among the levels of `column` and those `keys` that explain it."""
    _, level_ids, level_counts = np.unique(column, return_inverse=True, return_counts=True)
    is_included = np.ones(len(column), dtype=bool)
    if len(level_counts) >= MIN_LEVELS_WITH_DEFAULT:
        is_included = level_ids != level_counts.argmax()
    if 1 < len(keys) <= MAX_KEY_COUNT:
        joint_key = keys[0]
        for key in keys[1:]:
            joint_key = pd.factorize(joint_key * (key.max() + 1) + key)[0]
        keys = [joint_key, *keys]
    # A key with as many levels as `column` almost always gives the same groups as `level_ids`.
    scored_keys = [
        (_compute_explained_fraction(column, key), key) for key in keys if key.max() != level_ids.max()
    ]
    scored_keys.sort(key=lambda entry: -entry[0])
    likely_keys = [
        key for fraction, key in scored_keys[:MAX_KEY_COUNT] if fraction >= MIN_KEY_VARIANCE_FRACTION
    ]
    for group_ids in [level_ids, *likely_keys]:
        counts = np.bincount(group_ids, is_included).astype(int)
        # The residual of a group with one row is no evidence either way.
        groups = np.flatnonzero(counts > 1)
        # An indicator of one group, as in a one-hot encoding, has no constants.
        if len(groups) - 1 < min_rank or (len(level_counts) == 2 and level_counts.min() <= counts.max()):
            continue
        groups = np.random.default_rng(0).permutation(groups)
        group_count = np.searchsorted(np.cumsum(counts[groups]), MAX_GROUPED_ROW_COUNT)
        groups = np.sort(groups[: max(group_count, MIN_SAMPLED_GROUP_COUNT)])
        rows = np.flatnonzero(is_included & np.isin(group_ids, groups, kind="table"))
        yield GroupDesign(rows[np.argsort(group_ids[rows], kind="stable")], counts[groups])


def _compute_explained_fraction(column: np.ndarray, group_ids: np.ndarray) -> float:
    """Return the adjusted R² of `column` on the indicators of `group_ids`."""
    counts = np.bincount(group_ids)
    if len(counts) == len(column):
        return 0.0
    residuals = column - (np.bincount(group_ids, column) / counts)[group_ids]
    return float(1 - residuals @ residuals / (len(column) - len(counts)) / column.var(ddof=1))


def iterate_linear_designs(inputs: FeatureInputs, min_rank: float) -> Iterator[LinearDesign]:
    """Yield the usual regression designs on `inputs`: linear, logarithmic and polynomial."""
    input_columns = inputs.columns
    if not input_columns:
        return
    row_count = len(input_columns[0])
    max_width = min(MAX_DESIGN_WIDTH, row_count / 2, MAX_DESIGN_CELL_COUNT / row_count)
    if max_width < min_rank:
        return
    numeric_columns, indicators = [], []
    for input_column, key in zip(input_columns, inputs.keys, strict=True):
        values = convert_to_numbers(input_column)
        if values is None:
            level_count = key.max() + 1
            if len(input_columns) > 1 and level_count <= MAX_INDICATOR_COUNT:
                indicators += [key == level for level in range(1, level_count)]
        elif not (is_missing := np.isnan(values)).all():
            numeric_columns.append(
                np.where(is_missing, np.nanmedian(values), values) if is_missing.any() else values
            )
    variants = [numeric_columns]
    if any(values.min() > 0 for values in numeric_columns):
        variants.append([np.log(values) if values.min() > 0 else values for values in numeric_columns])
    if 0 < len(numeric_columns) <= MAX_POLYNOMIAL_INPUT_COUNT:
        centered = [values - values.mean() for values in numeric_columns]
        products = [left * right for index, left in enumerate(centered) for right in centered[index:]]
        if len(centered) == 1:
            products += [products[0] * centered[0], products[0] ** 2]
        variants.append(centered + products)
    for variant in variants:
        if min_rank <= len(variant) + len(indicators) <= max_width:
            yield LinearDesign(orthonormalize_columns(np.array([*variant, *indicators], dtype=float).T))
