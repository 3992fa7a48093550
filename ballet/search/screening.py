"""Tests whether columns explain the current model's residuals, without fitting a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ballet.data.context import use_fit_context
from ballet.pipeline.fold_fits import add_missing_classes
from ballet.search.source import SearchContext

# Set by judgment, and checked on the tuning tables of benchmarks/search.
MIN_Z_SCORE = 2.5


def compute_z_score(context: SearchContext, values: np.ndarray) -> float:
    """Return the z-score of the residuals' correlation with the part of `values` that the predictions lack.

    `values` has one column, or one per column of the residuals.
    """
    task = context.dataset.task
    rows = np.concatenate([test for _, test in task.folds.get_splits()])
    residuals = context.residuals[rows]
    classes = np.arange(len(context.dataset.classes))[-residuals.shape[1] :]
    targets = task.target[rows, None] == classes if len(classes) else task.target[rows, None]
    predictions = targets - residuals
    design = np.column_stack(
        [np.ones(len(rows)), (predictions - predictions.mean(axis=0)) / (predictions.std() or 1)]
    )
    unexplained = values[rows] - design @ np.linalg.lstsq(design, values[rows])[0]
    products = (unexplained * residuals).sum(axis=1) * (1 if task.weights is None else task.weights[rows])
    return float(products.sum() / (np.linalg.norm(products) or 1))


def screen_step(context: SearchContext, step: Any, names: list[str]) -> list[float]:
    """Return the z-score of each component of the `TargetScore` `step`, cross-fitted on the columns `names`."""
    dataset, output_count = context.dataset, context.residuals.shape[1]
    table, parts = dataset.table[names], []
    with use_fit_context(dataset.context):
        for train, test in (splits := dataset.task.folds.get_splits()):
            target = dataset.target.take(train)
            target = add_missing_classes(target, dataset.target) if dataset.classes else target
            parts.append(clone(step).fit(table.take(train), target).transform(table.take(test)))
    values = np.zeros((len(table), parts[0].shape[1]))
    values[np.concatenate([test for _, test in splits])] = np.vstack(parts)
    if values.shape[1] % output_count:  # The search rows lack a class.
        return []
    return [compute_z_score(context, part) for part in np.hsplit(values, values.shape[1] // output_count)]


def select_significant(z_scores: Sequence[float], max_count: int) -> list[int]:
    """Return the indices of the highest `z_scores` that reach `MIN_Z_SCORE`."""
    indices = np.argsort(np.negative(z_scores), kind="stable")[:max_count].tolist()
    return [index for index in indices if z_scores[index] >= MIN_Z_SCORE]
