"""Screens the raw columns for target leakage, because a baseline enters the pipeline without a verdict."""

from ballet.data.arrays import FeatureMatrix, Task
from ballet.data.dataset import Dataset
from ballet.data.raw_columns import RawColumnEncoder
from ballet.selection import FeatureSelector
from ballet.selection.heldout import HeldOutEstimator
from ballet.selection.leaks.strength import detect_feature_leakage
from ballet.selection.sample import Sample

MAX_ROW_COUNT = 5_000
"""The rows on which a column's strength is measured. A nearly perfect prediction is evident on few."""


def find_row_number_columns(dataset: Dataset) -> list[str]:
    """Return the columns of `dataset` that number the rows of a table that is sorted by the target."""
    task = dataset.task
    selector = FeatureSelector(Task(task.target, task.problem, task.folds))
    return [str(name) for name, column in dataset.table.items() if selector.is_row_number_column(column)]


def find_leaking_columns(dataset: Dataset) -> list[str]:
    """Return the columns of `dataset` that predict the target almost perfectly by themselves."""
    estimator = HeldOutEstimator(Sample(dataset.task, MAX_ROW_COUNT))
    names = []
    for name, column in dataset.table.items():
        feature = FeatureMatrix(
            str(name), RawColumnEncoder().fit(column.to_frame()).transform(column.to_frame())
        )
        if detect_feature_leakage(feature, estimator.estimate_information(feature, ())):
            names.append(feature.name)
    return names
