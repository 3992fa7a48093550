"""The Ballet thesis's estimator: plug-in counts and k nearest neighbors."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ballet.data.arrays import FeatureMatrix, Folds, Task
from ballet.information.estimators import compute_pointwise_information
from ballet.information.variables import Variable
from ballet.selection.estimate import InformationEstimate
from ballet.selection.rule import exclude_feature
from ballet.selection.sample import Sample

THESIS_C = 32
"""GFSSF's constant in the thesis."""
MAX_ROW_COUNT = 5_000
"""In high dimensions, the time of a neighbor search is quadratic in the row count."""


class NearestNeighborEstimator:
    """Estimates information on about `max_rows` rows of `task`."""

    def __init__(self, task: Task, max_rows: int) -> None:
        # No model is fitted, so no rows are held out and the project's split does not apply.
        folds = Folds("random", task.folds.fold_ids, task.folds.duplicate_ids)
        unsplit_task = Task(task.target, task.problem, folds)
        self.sample = Sample(unsplit_task, min(max_rows, MAX_ROW_COUNT))
        self._target = Variable.from_array(self.sample.target, self.sample.is_classification, "The target")

    def estimate_information(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        """Estimate I(`candidate`; target | `conditioning`)."""
        sample = self.sample
        candidate_variable, *conditioning_variables = (
            Variable.from_array(sample.select_rows(feature), None, feature.name)
            for feature in (candidate, *conditioning)
        )
        condition = sum(conditioning_variables, Variable.create_empty(sample.row_count))
        row_gains = compute_pointwise_information(candidate_variable, self._target, condition)
        return InformationEstimate(sample, row_gains, sample.entropy, requires_margin=True, is_held_out=False)

    def find_pruning_candidates(
        self,
        accepted: Sequence[FeatureMatrix],
        protected: Collection[str],
        get_threshold: Callable[[FeatureMatrix], float],
    ) -> list[FeatureMatrix]:
        """Return all unprotected features, in ascending order of their gain minus `get_threshold(feature)`."""
        candidates = [feature for feature in reversed(accepted) if feature.name not in protected]
        excess_nats = [
            self.estimate_information(feature, exclude_feature(accepted, feature)).nats
            - get_threshold(feature)
            for feature in candidates
        ]
        return [candidates[index] for index in np.argsort(excess_nats, kind="stable")]
