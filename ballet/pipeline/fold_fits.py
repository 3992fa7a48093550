"""Runs one fit per fold, so that every row gets a value from a fit that did not see its target."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds
from ballet.data.splitting import SEED, create_inner_folds, cut_by_time
from ballet.steps.errors import FeatureError
from ballet.steps.values import stack_rows, take_rows

type FoldFit = Callable[[np.ndarray, pd.DataFrame, np.ndarray], Any]
"""Takes the training positions, their target and the test positions. Returns the values of the test rows."""

# The first time fold has no earlier fold. It is divided at these fractions, which halve the remaining rows.
FIRST_FOLD_FRACTIONS = np.array([1 / 8, 1 / 4, 1 / 2])


def permute_target(y: Any) -> Any:
    """Move every value of `y` to another row, and keep the index."""
    cycle = np.random.default_rng(SEED).permutation(len(y))
    positions = np.empty_like(cycle)
    positions[cycle] = np.roll(cycle, 1)
    permuted = take_rows(y, positions)
    return permuted.set_axis(y.index) if isinstance(y, pd.Series | pd.DataFrame) else permuted


def stack_fold_values(
    fit_fold: FoldFit, y: pd.DataFrame, folds: Folds, get_default_values: Callable[[np.ndarray], Any]
) -> Any:
    """Call `fit_fold` for each fold, and return the values of all rows in order.

    By holdout, the training rows are cross-fitted among themselves. By time, only earlier rows are fitted on.
    The earliest rows have none, so they are fitted on shuffled targets from the first time alone, and if that
    fails they get `get_default_values(positions)`.
    """
    splits = folds.get_splits()
    first_fold = np.flatnonzero(folds.fold_ids == folds.fold_ids.min())
    if folds.by == "holdout":
        inner_splits = create_inner_folds(folds, first_fold).get_splits()
        splits += [(first_fold[train], first_fold[test]) for train, test in inner_splits]
    if not all(len(train) for train, _ in splits):
        raise FeatureError("There are too few rows for out-of-fold values.", "Fit on at least two.")
    parts = [(fit_fold(train, y.take(train), test), test) for train, test in splits]
    if folds.by == "time":
        times = (folds.fold_ids if folds.unit_ids is None else folds.unit_ids)[first_fold]
        ranks = np.unique(times, return_inverse=True)[1]
        subfold_ids, remaining = cut_by_time(ranks, FIRST_FOLD_FRACTIONS), first_fold
        # The fits on later folds succeeded, so an exception here means that there are too few rows.
        with suppress(Exception):
            for subfold_id in range(subfold_ids.max(), 0, -1):
                train, test = first_fold[subfold_ids < subfold_id], first_fold[subfold_ids == subfold_id]
                parts.append((fit_fold(train, y.take(train), test), test))
                remaining = train
        try:
            target_rows = permute_target(np.resize(first_fold[ranks == 0], len(remaining)))
            parts.append((fit_fold(remaining, y.take(target_rows), remaining), remaining))
        except Exception:
            parts.append((get_default_values(remaining), remaining))
    return stack_rows([values for values, _ in parts], [positions for _, positions in parts])


def add_missing_classes(fold_target: pd.DataFrame, y: pd.DataFrame) -> pd.DataFrame:
    """Give each class of `y` that `fold_target` lacks to one row of its most frequent class.

    A step that returns one column per class then returns the same columns in every fold.
    """
    labels = fold_target.iloc[:, 0]
    missing_classes = pd.Index(y.iloc[:, 0].unique()).difference(labels.unique(), sort=False)
    candidates = np.flatnonzero(labels == labels.mode().iloc[0])
    if not 0 < len(missing_classes) < len(candidates):
        return fold_target
    fold_target = fold_target.copy()
    rows = np.random.default_rng(SEED).choice(candidates, len(missing_classes), replace=False)
    fold_target.iloc[rows, 0] = missing_classes.to_numpy()
    return fold_target
