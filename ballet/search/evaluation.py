"""The held-out loss of a boosted model on the project's features and some candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ballet.data.arrays import Matrix
from ballet.data.dataset import Dataset
from ballet.search.values import CandidateValues
from ballet.selection.boosting import Split, predict_folds
from ballet.selection.objective import Objective

SCREENING_SPLIT_COUNT = 2
"""Half of the default splits, after which most candidates can be dropped."""
MAX_ROW_LOSS_RATIO = 50
"""Times the mean loss. Chosen by judgment: with a heavy-tailed target, a few rows would decide every comparison."""
MIN_WEIGHT = 1e-12
"""Defines the constant prediction of a split whose training rows all have weight 0."""


@dataclass(frozen=True)
class LossDecrease:
    """Both attributes are fractions of the loss before the change."""

    fraction: float
    standard_error: float

    def exceeds(self, min_fraction: float, min_z_score: float) -> bool:
        return self.fraction > max(min_fraction, min_z_score * self.standard_error)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result for the test rows of all splits."""

    rows: np.ndarray
    margins: np.ndarray
    weighted_losses: np.ndarray
    cluster_ids: np.ndarray
    """Rows with different IDs are independent."""

    def compute_decrease_from(self, before: Evaluation, limits_outliers: bool = True) -> LossDecrease:
        """With `limits_outliers`, a row's two losses are scaled down together to at most `MAX_ROW_LOSS_RATIO`."""
        old_losses, new_losses = before.weighted_losses, self.weighted_losses
        if limits_outliers and (limit := MAX_ROW_LOSS_RATIO * old_losses.mean()):
            factors = limit / np.maximum(np.maximum(old_losses, new_losses), limit)
            old_losses, new_losses = factors * old_losses, factors * new_losses
        differences = (old_losses - new_losses) / (old_losses.sum() or 1)
        sums = np.bincount(self.cluster_ids, differences - differences.mean())
        return LossDecrease(float(differences.sum()), float(np.linalg.norm(sums)))


class Evaluator:
    """Fits `base_matrices` and any candidates on the training rows of each of `splits`."""

    def __init__(
        self, dataset: Dataset, objective: Objective, base_matrices: list[Matrix], splits: list[Split]
    ) -> None:
        task = dataset.task
        self._task, self._objective, self._base_matrices, self._splits = (
            task,
            objective,
            base_matrices,
            splits,
        )
        self._weights = (
            np.ones(len(task.target)) if task.weights is None else task.weights / task.weights.mean()
        )
        self._class_count = len(dataset.classes)
        has_clusters = task.folds.unit_ids is not None and task.folds.by != "time"
        self._cluster_ids = task.folds.unit_ids if has_clusters else np.arange(len(task.target))
        # A split by time has the most training rows last.
        indices = tuple(reversed(range(len(splits))))
        self._parts = [
            part for part in (indices[:SCREENING_SPLIT_COUNT], indices[SCREENING_SPLIT_COUNT:]) if part
        ]
        self._margins: dict[tuple[frozenset[CandidateValues], tuple[int, ...]], np.ndarray] = {}

    def evaluate(self, features: Sequence[CandidateValues], is_screening: bool = False) -> Evaluation:
        """Evaluate on all splits, or if `is_screening`, on some. A later evaluation reuses their fits."""
        parts, key = self._parts[:1] if is_screening else self._parts, frozenset(features)
        for part in parts:
            if (key, part) not in self._margins:
                self._margins[key, part] = self._predict_margins(features, part)
        rows = np.concatenate([self._splits[index][1] for part in parts for index in part])
        margins = np.concatenate([self._margins[key, part] for part in parts])
        losses = self._weights[rows] * self._objective.compute_losses(self._task.target[rows], margins)
        return Evaluation(rows, margins, losses, np.asarray(self._cluster_ids)[rows])

    def compute_residuals(self, evaluation: Evaluation) -> np.ndarray:
        """Return each row's target minus its prediction, with one column per class, or one for two classes."""
        target, predictions = self._task.target, self._objective.convert_to_predictions(evaluation.margins)
        expected = np.eye(self._class_count)[target] if self._class_count else target[:, None]
        residuals = np.zeros(expected.shape)
        residuals[evaluation.rows] = expected[evaluation.rows] - predictions
        return residuals[:, 1:] if self._class_count == 2 else residuals

    def _predict_margins(self, features: Sequence[CandidateValues], indices: tuple[int, ...]) -> np.ndarray:
        splits, target, weights = [self._splits[index] for index in indices], self._task.target, self._weights
        constants = [
            self._objective.fit_constant(target[train], weights[train] + MIN_WEIGHT, self._class_count)
            for train, _ in splits
        ]
        if not (features or self._base_matrices):
            return np.repeat(constants, [len(test) for _, test in splits], axis=0)
        # If values differ between the splits, each split gets its own copy of the rows.
        is_nested = any(values.split_matrices for values in features)
        blocks = [
            [*self._base_matrices, *(values.get_split_matrix(index) for values in features)]
            for index in (indices if is_nested else indices[:1])
        ]
        if is_nested:
            splits = [
                (train + i * len(target), test + i * len(target)) for i, (train, test) in enumerate(splits)
            ]
        target, weights = np.tile(target, len(blocks)), np.tile(weights, len(blocks))
        return predict_folds(join_blocks(blocks), target, weights, splits, self._objective, constants)


def join_blocks(blocks: list[list[Matrix]]) -> Matrix:
    """Return the block matrix, which is sparse if any block is."""
    if any(sparse.issparse(block) for block in blocks[0]):
        return sparse.csr_matrix(sparse.block_array([list(map(sparse.csr_array, row)) for row in blocks]))
    return np.block(blocks)
