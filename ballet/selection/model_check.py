"""Checks a removal that the probe allows against the project's model, which is boosting by default."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ballet.config.selection import ModelConfig
from ballet.data.arrays import FeatureMatrix, Task
from ballet.selection.heldout import HeldOutEstimator
from ballet.selection.probe.subproblems import standardize_values
lazy from ballet.selection.cross_validation import CrossValidator
lazy from ballet.selection.model_information import ModelEstimator

# A column's strength is its squared correlation with the target. These limits were chosen by judgment. They
# only decide whether the default model is fitted.
MIN_STRENGTH = 0.03
MIN_STRENGTH_RATIO = 1.5
"""The sum of two independent, equally strong columns has a ratio of 2."""
MIN_RELATED_CORRELATION = 0.3


class ModelCheck:
    """Trees split on one column at a time, so they can need a sum or a ratio that the probe can rebuild."""

    def __init__(self, task: Task, probe_estimator: HeldOutEstimator, config: ModelConfig) -> None:
        self.task, self.probe_estimator, self.config = task, probe_estimator, config

    def is_needed(self, feature: FeatureMatrix, remaining: Sequence[FeatureMatrix], threshold: float) -> bool:
        """Return whether the model's held-out loss is measurably higher on `remaining` than with `feature` too."""
        if not (self.config.estimator or self._has_stronger_column(feature, remaining)):
            return False
        validator = self._model_estimator.validator
        if (
            validator.class_count
            and validator.model is not None
            and not hasattr(validator.model, "predict_proba")
        ):
            return False
        gain = self._model_estimator.compare_features(remaining, [*remaining, feature])
        return gain.nats > max(threshold, gain.compute_margin())

    @cached_property
    def _model_estimator(self) -> ModelEstimator:
        return ModelEstimator(CrossValidator(self.task, self.probe_estimator.sample, self.config))

    def _has_stronger_column(self, feature: FeatureMatrix, remaining: Sequence[FeatureMatrix]) -> bool:
        """Return whether a column of `feature` is stronger than each column of `remaining` that correlates with it."""
        columns, strengths = self._measure_columns(feature)
        # Trees rebuild an indicator with a few splits, so only ordinal columns count.
        ordinal_indices = [column.index for column in self.probe_estimator.get_basis(feature).ordinal_columns]
        is_stronger = (strengths > MIN_STRENGTH) & np.isin(np.arange(len(columns)), ordinal_indices)
        for remaining_feature in remaining:
            if not is_stronger.any():
                break
            remaining_columns, remaining_strengths = self._measure_columns(remaining_feature)
            is_related = np.abs(columns @ remaining_columns.T) > MIN_RELATED_CORRELATION
            is_stronger &= strengths > MIN_STRENGTH_RATIO * (is_related * remaining_strengths).max(
                axis=1, initial=0
            )
        return bool(is_stronger.any())

    def _measure_columns(self, feature: FeatureMatrix) -> tuple[np.ndarray, np.ndarray]:
        """Return the linear columns of `feature` as unit vectors, and their highest strengths in any subproblem."""
        columns = self.probe_estimator.get_basis(feature).linear_columns
        columns = columns / np.linalg.norm(columns, axis=1, keepdims=True)
        subproblems = [model.subproblem for model in self.probe_estimator.null_probe.models]
        strengths = [
            (columns[:, subproblem.rows] @ standardize_values(subproblem.response)) ** 2
            / len(subproblem.response)
            for subproblem in subproblems
        ]
        return columns, np.max(strengths, axis=0)
