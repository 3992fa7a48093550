"""Computes a candidate's values by running the code of its file."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from ballet.data.arrays import Matrix
from ballet.data.dataset import Dataset
from ballet.data.history import allow_stale_history
from ballet.feature import Feature
from ballet.pipeline.cross_fitting import fit_contribution
from ballet.pipeline.fold_fits import add_missing_classes
from ballet.pipeline.outcomes import add_outcomes
from ballet.search.codegen import generate_source
from ballet.search.source import Candidate
from ballet.steps.weights import select_weight_rows, use_sample_weights


@dataclass(frozen=True, eq=False)
class CandidateValues:
    candidate: Candidate
    matrix: Matrix
    """The training values of the search rows."""
    split_matrices: list[np.ndarray] | None = None
    """The values for each split, in which no row depends on a target of the split's test rows.

    In `matrix`, a fold's targets enter the values of all other folds. A model that sees a row's group can invert
    that, so cross-validation on `matrix` shows a gain where new rows have a loss.
    """

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def get_split_matrix(self, split_index: int) -> Matrix:
        return self.split_matrices[split_index] if self.split_matrices else self.matrix


def create_feature(candidate: Candidate) -> Feature:
    namespace: dict[str, Any] = {}
    # The code is generated, and contains column names only as string literals.
    exec(generate_source(candidate), namespace)
    feature: Feature = namespace["feature"]
    return feature


def compute_values(candidate: Candidate, dataset: Dataset) -> CandidateValues:
    """Fit `candidate` to `dataset`, unless its source supplied the values."""
    if candidate.values is not None:
        return CandidateValues(candidate, candidate.values.reshape(len(dataset.table), -1).astype(float))
    feature, folds = create_feature(candidate), dataset.task.folds
    fold_ids = np.unique(folds.fold_ids).tolist()
    if not candidate.encodes_groups or folds.by == "time" or len(fold_ids) < 3:
        with use_sample_weights(dataset.task.weights):
            result = fit_contribution(feature, dataset.table, dataset.target, lambda: folds, dataset.context)
        return CandidateValues(candidate, result.training_values)

    @cache
    def predict_folds(excluded_ids: frozenset[int]) -> np.ndarray:
        """Return the values of the folds `excluded_ids` from a fit on the others, and 0 in the others."""
        is_excluded = np.isin(folds.fold_ids, list(excluded_ids))
        values = fit_and_transform(
            feature, dataset, np.flatnonzero(~is_excluded), np.flatnonzero(is_excluded)
        )
        matrix = np.zeros((len(is_excluded), values.shape[1]))
        matrix[is_excluded] = values
        return matrix

    def cross_fit(*excluded_ids: int) -> np.ndarray:
        masks = {fold_id: (folds.fold_ids == fold_id)[:, None] for fold_id in fold_ids}
        return sum(
            mask * predict_folds(frozenset({fold_id, *excluded_ids})) for fold_id, mask in masks.items()
        )

    return CandidateValues(candidate, cross_fit(), [cross_fit(fold_id) for fold_id in fold_ids])


@allow_stale_history()
def fit_and_transform(feature: Feature, dataset: Dataset, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return the values of the rows `test`, from a fit on the rows `train`."""
    target = dataset.target.take(train)
    if dataset.task.problem == "classification":
        target = add_missing_classes(target, dataset.target)
    with use_sample_weights(dataset.task.weights), select_weight_rows(train):
        fitted = clone(feature).fit(dataset.table.take(train), target, context=dataset.context)
    add_outcomes(fitted, dataset.table, dataset.target.iloc[:, 0])
    if fitted.needs_neighbours:
        return fitted.transform(dataset.table)[test]
    return fitted.transform(dataset.table.take(test))
