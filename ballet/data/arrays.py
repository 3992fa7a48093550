"""The plain arrays that extraction passes to feature selection."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.sparse import csr_array

type Matrix = np.ndarray | csr_array


@dataclass(frozen=True)
class Folds:
    """Each row's fold. The rows of one fold are held out together."""

    by: Literal["random", "group", "time", "holdout"]
    fold_ids: np.ndarray
    unit_ids: np.ndarray | None = None
    """Each row's group code, starting at 0, or the dense rank of its time.

    In a random or holdout split, it is a code that duplicate rows share, or None if there are no duplicates.
    """

    @property
    def duplicate_ids(self) -> np.ndarray | None:
        """`unit_ids`, if its units are sets of duplicate rows."""
        return self.unit_ids if self.by in ("random", "holdout") else None

    def find_distinct_rows(self) -> np.ndarray | None:
        """Return the position of the first row of each set of duplicates, or None if there are no duplicates."""
        if self.duplicate_ids is None:
            return None
        return np.sort(np.unique(self.duplicate_ids, return_index=True)[1])

    def get_splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the training and test positions of each split. By time or holdout, earlier folds train."""
        is_forward = self.by in ("time", "holdout")
        return [
            (
                np.flatnonzero(self.fold_ids < fold_id if is_forward else self.fold_ids != fold_id),
                np.flatnonzero(self.fold_ids == fold_id),
            )
            for fold_id in np.unique(self.fold_ids)[int(is_forward) :]
        ]


@dataclass(frozen=True)
class Task:
    """The prediction problem. For classification, `target` has class codes starting at 0."""

    target: np.ndarray
    problem: Literal["regression", "classification"]
    folds: Folds
    weights: np.ndarray | None = None
    """Each row's finite, non-negative sample weight; None if the project has no `weight` column."""


@dataclass(frozen=True)
class FeatureMatrix:
    """One feature's finite values, with one row per row of the task."""

    name: str
    matrix: Matrix
    out_of_fold: bool = False
    """Whether each fold's values come from a fit without that fold, because the fit uses the target."""
    reads_outcomes: bool = False
    """Whether it reads the targets of earlier rows, or a side table with times, which may hold them."""

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])
