"""Assigns rows to cross-validation folds."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds
from ballet.data.codes import encode_values, find_first_rows
from ballet.data.duplicates import find_duplicate_units
from ballet.data.times import parse_times
from ballet.errors import BalletError, suggest_closest_match
lazy from ballet.config import SplitConfig

SEED = 0
DEFAULT_FOLD_COUNT = 5


def create_folds(
    table: pd.DataFrame,
    target_array: np.ndarray,
    problem: str,
    split: SplitConfig,
    holdout: np.ndarray | None = None,
    exclude: Collection[str] = (),
) -> Folds:
    """Assign each row of `table` to a fold. `holdout` flags the held-out rows, for `by: holdout`.

    Random and group folds are stratified by class. Random folds keep duplicate rows together, even if they
    differ in the columns in `exclude`. Time folds keep rows of equal time together, and there is one more
    than `split.folds`, because the earliest is never held out.
    """
    classes = pd.factorize(target_array, sort=True)[0] if problem == "classification" else None
    if split.by == "random":
        unit_ids = find_duplicate_units(table, target_array, exclude)
        return create_random_folds(len(table), split.folds, classes, unit_ids)
    if split.by == "holdout":
        return _create_holdout_folds(holdout, find_duplicate_units(table, target_array, exclude))
    if split.column not in table.columns:
        raise BalletError(
            f"The split is by {split.by}, but the table has no column {split.column!r}."
            + suggest_closest_match(split.column, table.columns)
        )
    column = table[split.column]
    if column.nunique(dropna=False) < 2:
        raise BalletError(f"A split by {split.by} needs at least two values in column {column.name!r}.")
    if split.by == "time":
        return _create_time_folds(column, split.folds + 1)
    return _create_group_folds(column, split.folds, classes)


def create_random_folds(
    row_count: int,
    fold_count: int = DEFAULT_FOLD_COUNT,
    classes: np.ndarray | None = None,
    unit_ids: np.ndarray | None = None,
) -> Folds:
    """Assign rows to folds in rotation, stratified by `classes`. Rows with equal `unit_ids` share a fold."""
    unit_ids = None if unit_ids is None else encode_values(unit_ids)
    first_rows = np.arange(row_count) if unit_ids is None else find_first_rows(unit_ids)
    order = np.random.default_rng(SEED).permutation(len(first_rows))
    if unit_ids is not None:
        order = order[np.argsort(np.bincount(unit_ids)[order], kind="stable")]
    if classes is not None:
        order = order[np.argsort(classes[first_rows[order]], kind="stable")]
    fold_ids = np.empty(len(order), dtype=np.int64)
    fold_ids[order] = np.arange(len(order)) % fold_count
    return Folds("random", fold_ids if unit_ids is None else fold_ids[unit_ids], unit_ids)


def create_inner_folds(folds: Folds, rows: np.ndarray) -> Folds:
    """Return random folds of the rows at positions `rows`, which keep the duplicates in `folds` together."""
    unit_ids = None if folds.duplicate_ids is None else folds.duplicate_ids[rows]
    return create_random_folds(len(rows), unit_ids=unit_ids)


def cut_by_time(rank: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return fold IDs from 0, with a boundary at the change of `rank` nearest to each of `fractions`."""
    cumulative_fractions = np.cumsum(np.bincount(rank))[:-1] / len(rank)
    if not len(cumulative_fractions):
        return np.zeros(len(rank), dtype=np.int64)
    last_ranks = np.unique([np.abs(cumulative_fractions - fraction).argmin() for fraction in fractions])
    return np.searchsorted(last_ranks, rank)


def _create_holdout_folds(holdout: np.ndarray | None, unit_ids: np.ndarray | None) -> Folds:
    if holdout is None or np.all(holdout) or not np.any(holdout):
        raise BalletError(
            "A split by holdout needs rows with a target both in the data and in the file "
            "that `data.holdout` names in ballet.yml."
        )
    fold_ids = np.asarray(holdout, dtype=bool).astype(np.int64)
    # The maintainer chose the held-out rows, so a unit never spans both files.
    return Folds("holdout", fold_ids, None if unit_ids is None else encode_values(2 * unit_ids + fold_ids))


def _create_time_folds(column: pd.Series, fold_count: int) -> Folds:
    try:
        rank = pd.factorize(parse_times(column), sort=True)[0]
    except ValueError as error:
        raise BalletError(f"The split by time needs dates or numbers. {error}") from error
    if missing_count := int((rank < 0).sum()):
        raise BalletError(
            f"The split is by time, but column {column.name!r} is missing in {missing_count} of {len(rank)} rows. "
            "Give those rows a time, or remove them."
        )
    return Folds("time", cut_by_time(rank, np.arange(1, fold_count) / fold_count), rank)


def _create_group_folds(column: pd.Series, fold_count: int, classes: np.ndarray | None) -> Folds:
    """Assign entire groups greedily, largest first. Rows with a missing group form one group."""
    group_ids = pd.factorize(column, use_na_sentinel=False)[0]
    sizes = np.bincount(group_ids)
    strata = np.zeros(len(sizes), dtype=np.int64)
    if classes is not None:
        rarity_ranks = np.argsort(np.argsort(-np.bincount(classes), kind="stable"))
        np.maximum.at(strata, group_ids, rarity_ranks[classes])
    order = np.lexsort((np.random.default_rng(SEED).permutation(len(sizes)), -sizes, -strata))
    group_fold_ids = np.empty(len(sizes), dtype=np.int64)
    fold_sizes = [0] * fold_count
    for groups in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        # Each group goes to the fold with the fewest rows of its stratum, and on a tie to the smallest fold.
        priorities = [(0, fold_sizes[fold_id], fold_id) for fold_id in range(fold_count)]
        for group_id, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            stratum_size, _, fold_id = min(priorities)
            fold_sizes[fold_id] += size
            priorities[fold_id] = (stratum_size + size, fold_sizes[fold_id], fold_id)
            group_fold_ids[group_id] = fold_id
    return Folds("group", group_fold_ids[group_ids], group_ids)
