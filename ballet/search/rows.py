"""Divides a project's rows into those that choose the features and those that measure their gain."""

from dataclasses import dataclass, replace

import numpy as np

from ballet.config import Config
from ballet.data.arrays import Folds
from ballet.data.dataset import Dataset
from ballet.data.splitting import DEFAULT_FOLD_COUNT, create_folds, create_inner_folds

# Hand-set to bound the run time. Validation, which follows the search, fits on all rows.
MAX_ROW_COUNT = 20_000
MIN_SEARCH_FOLD_COUNT = 2


@dataclass(frozen=True)
class SearchRows:
    """Positions in the project's dataset. `test` is empty if there are too few groups or times to spare any."""

    search: np.ndarray
    test: np.ndarray
    folds: Folds
    """The folds of the rows in `search`."""


def divide_rows(dataset: Dataset, config: Config, seed: int) -> SearchRows:
    """Reserve one fold of the project's kind of split: the latest rows, the holdout file, or whole groups."""
    task, folds = dataset.task, dataset.task.folds
    if folds.by != "holdout" and config.split.folds != DEFAULT_FOLD_COUNT:
        split = config.split.model_copy(update={"folds": DEFAULT_FOLD_COUNT})
        folds = create_folds(dataset.full_table, task.target, task.problem, split, exclude=config.exclude)
    can_reserve = folds.by == "holdout" or len(np.unique(folds.fold_ids)) > MIN_SEARCH_FOLD_COUNT
    is_test = (folds.fold_ids == folds.fold_ids.max()) & can_reserve
    priorities = np.random.default_rng(seed).permutation(len(is_test))
    if folds.by == "time":
        # A sample of the rows would distort their history, so the search takes the latest, in new folds.
        assert folds.unit_ids is not None
        priorities = -folds.unit_ids
    search, test = (
        np.sort(rows[np.argsort(priorities[rows], kind="stable")[:MAX_ROW_COUNT]])
        for rows in (np.flatnonzero(~is_test), np.flatnonzero(is_test))
    )
    if folds.by == "holdout":
        return SearchRows(search, test, create_inner_folds(folds, search))
    if folds.by == "time" and len(search) == MAX_ROW_COUNT and len(np.unique(priorities[search])) > 1:
        split = config.split.model_copy(update={"folds": DEFAULT_FOLD_COUNT - 1})
        return SearchRows(
            search,
            test,
            create_folds(dataset.full_table.take(search), task.target[search], task.problem, split),
        )
    if len(np.unique(folds.fold_ids[search])) < MIN_SEARCH_FOLD_COUNT:
        search = np.flatnonzero(~is_test)
    return SearchRows(search, test, take_folds(folds, search))


def take_folds(folds: Folds, rows: np.ndarray) -> Folds:
    unit_ids = None if folds.unit_ids is None else np.unique(folds.unit_ids[rows], return_inverse=True)[1]
    return Folds(folds.by, folds.fold_ids[rows], unit_ids)


def take_dataset_rows(dataset: Dataset, rows: np.ndarray, folds: Folds) -> Dataset:
    """Return the `rows` of `dataset`, with their `folds` and a default index."""
    task, timeline = dataset.task, dataset.timeline
    table, full_table, target = (
        frame.take(rows).reset_index(drop=True)
        for frame in (dataset.table, dataset.full_table, dataset.target)
    )
    weights = None if task.weights is None else task.weights[rows]
    return replace(
        dataset,
        table=table,
        full_table=full_table,
        target=target,
        task=replace(task, target=task.target[rows], folds=folds, weights=weights),
        timeline=timeline
        and replace(timeline, row_columns=timeline.row_columns.take(rows).reset_index(drop=True)),
    )
