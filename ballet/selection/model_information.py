"""The `model` estimator: information is the reduction in the held-out loss of the project's model."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from ballet.data.arrays import FeatureMatrix
from ballet.selection.controls import compute_stacking_p_value
from ballet.selection.cross_validation import CrossValidator
from ballet.selection.duplicates import find_duplicated_names
from ballet.selection.entities import MAX_MATCHED_WIDTH, Entities, find_entities, subtract_level_means
from ballet.selection.estimate import InformationEstimate, InformationEstimator
from ballet.selection.rule import exclude_feature

STEP_SIZE = 0.25
"""Of the central difference that measures the loss's slope from one model's predictions toward another's."""
MIN_GAIN_STANDARD_ERRORS = 0.5
"""A smaller gain is not compared with a control, and its p-value is that of the gain itself, above 0.3."""
STANDARD_ERROR_FACTOR = 2**0.5
"""In cross-validation, each of two rows helps to predict the other, so a chance association counts twice, and the
variance of a mean over the rows is up to twice that of independent rows."""
CERTAIN_P_VALUE = 5e-4
"""A gain with a lower p-value needs no control."""
WINSORIZED_QUANTILE = 0.95
"""Chosen with the first eight seeds of `benchmarks.history.junk`."""
MIN_CLUSTER_COUNT = 3
"""As in `Sample.compute_standard_errors`."""
RETENTION_ALPHA = 0.025
"""The level of GFSSF's pruning test under the default `luck`."""
CERTAIN_GAIN_CONFIDENCE = 0.999
"""Pruning fits no control for a feature whose gain exceeds the threshold at this level."""
MIN_MEAN_LOSS_FRACTION = 1e-9
"""Of the constant model's loss. It keeps the logarithm of a perfect model's loss finite."""


class ModelEstimator:
    """Estimates information by refitting the model of `validator` with and without a feature.

    The faster `probe_estimator` screens for a gain within clusters. If `has_baseline`, it also estimates the
    marginal gain, which then decides no acceptance.
    """

    def __init__(
        self,
        validator: CrossValidator,
        probe_estimator: InformationEstimator | None = None,
        has_baseline: bool = False,
    ) -> None:
        self.validator, self.sample = validator, validator.sample
        self.probe_estimator, self.has_baseline = probe_estimator, has_baseline

    def compare_features(
        self, old_features: Sequence[FeatureMatrix], new_features: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        """Return the reduction in held-out loss from `old_features` to `new_features`, without a p-value."""
        old_losses, new_losses = map(self._compute_log_losses, (old_features, new_features))
        return InformationEstimate(self.sample, old_losses - new_losses, float(old_losses.mean()))

    def estimate_information(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        """Estimate I(`candidate`; target | `conditioning`)."""
        if self.probe_estimator and self.has_baseline and not conditioning:
            return self.probe_estimator.estimate_information(candidate, ())
        if (duplicated_names := self._find_duplicated_names(candidate, conditioning)) is not None:
            estimate = self.compare_features(conditioning, conditioning)
            return replace(
                estimate, p_value=1, is_constant=not duplicated_names, duplicated_names=duplicated_names
            )
        estimate = self.compare_features(conditioning, [*conditioning, candidate])
        estimate.p_value = self._compute_p_value(estimate.row_gains)
        # Noise can improve a configured model that overfits, but not one that stops early.
        is_certain = estimate.p_value < CERTAIN_P_VALUE and self.validator.model is None
        entities = find_entities(self.sample, candidate, conditioning)
        if is_certain and not entities:
            estimate.p_value = max(estimate.p_value, self._test_stacking(candidate, conditioning))
        elif estimate.nats > MIN_GAIN_STANDARD_ERRORS * estimate.standard_error:
            estimate.p_value = self._test_candidate(candidate, conditioning)
        if (
            not (is_certain or (entities and entities.is_static))
            and estimate.nats >= -estimate.standard_error
        ):
            estimate.within_clusters = self._estimate_within_clusters(candidate, conditioning)
        return estimate

    def _estimate_within_clusters(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> InformationEstimate | None:
        """Return the gain of a model with an intercept per cluster; None unless the probe finds such a gain too.

        The intercepts are means of the held-out targets, so a lagged target can have a gain that is spurious.
        The probe's test excludes it, and its p-value is a lower bound of the result's.
        """
        if self.probe_estimator is None or self.sample.cluster_ids is None:
            return None
        screening = self.probe_estimator.estimate_information(candidate, conditioning).within_clusters
        if screening is None or screening.p_value > RETENTION_ALPHA:
            return None
        estimator = ModelEstimator(self.validator.within_cluster_validator)
        estimate = estimator.estimate_information(candidate, conditioning)
        estimate.p_value = max(estimate.p_value, screening.p_value)
        return estimate

    def find_pruning_candidates(
        self,
        accepted: Sequence[FeatureMatrix],
        protected: Collection[str],
        get_threshold: Callable[[FeatureMatrix], float],
    ) -> list[FeatureMatrix]:
        """Return the unprotected features whose gain may be below `get_threshold(feature)`, weakest first.

        Every merge refits the model, and so redraws each gain. To keep that from removing a useful feature sooner
        or later, a feature that is better than its control must be below the threshold by a standard error.
        """
        candidates = []
        for feature in reversed(accepted):
            if feature.name in protected or (threshold := get_threshold(feature)) == -np.inf:
                continue
            remaining = exclude_feature(accepted, feature)
            if self._find_duplicated_names(feature, remaining) is not None:
                candidates.append((-np.inf, feature))
                continue
            estimate = self.compare_features(remaining, accepted)
            if estimate.nats - estimate.compute_margin(CERTAIN_GAIN_CONFIDENCE) > threshold:
                continue
            is_too_small = estimate.nats + estimate.standard_error < threshold
            if is_too_small or self._test_candidate(feature, remaining) > RETENTION_ALPHA:
                candidates.append((round(estimate.nats - threshold, 9), feature))
        return [feature for _, feature in sorted(candidates, key=lambda entry: entry[0])]

    def _find_duplicated_names(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> list[str] | None:
        comparable = conditioning if self.validator.is_rank_invariant else ()
        return find_duplicated_names(self.sample, candidate, comparable)

    def _compute_log_losses(self, features: Sequence[FeatureMatrix]) -> np.ndarray:
        """Return each test row's loss in nats. In regression, the dispersion is fitted to the mean loss."""
        validator = self.validator
        losses = validator.compute_row_losses(validator.get_margins(features))
        if self.sample.is_classification:
            return losses
        losses += MIN_MEAN_LOSS_FRACTION * validator.compute_row_losses(validator.get_margins(())).mean()
        return (np.log(losses.mean()) + losses / losses.mean()) / 2

    def _test_candidate(self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]) -> float:
        """Return the p-value of the hypothesis that `candidate` moves the predictions no better than its control.

        The statistic is the loss's slope from the control's predictions toward the candidate's. For a real gain,
        it is about twice as many standard errors as the gain itself, and refitting noise has no mean effect on it.
        """
        validator = self.validator
        margins = validator.get_margins(conditioning)
        # The constant model has no refitting noise, so it is its own control.
        control_margins = validator.get_control_margins(candidate, conditioning) if conditioning else margins
        step = STEP_SIZE * (validator.get_margins([*conditioning, candidate]) - control_margins)
        # Only a refitted control makes the slopes symmetric, so that winsorizing them retains a mean of 0.
        is_robust = bool(conditioning) and self.sample.folds.by == "time"
        p_value = min(
            map(self._compute_p_value, _list_variants(self._compute_slopes(margins, step), is_robust))
        )
        entities = find_entities(self.sample, candidate, conditioning)
        is_static = entities is not None and entities.is_static
        if is_static or self._has_few_periods():
            within_p_value = self._test_within_intervals(candidate, entities, margins, step, is_robust)
            p_value = within_p_value if is_static else min(p_value, within_p_value)
        return max(p_value, self._test_stacking(candidate, conditioning))

    def _has_few_periods(self) -> bool:
        """Return whether the split is by time, and each of its clusters has a single time."""
        folds, cluster_ids = self.sample.folds, self.sample.cluster_ids
        if folds.by != "time" or folds.unit_ids is None or cluster_ids is None:
            return False
        return len(np.unique(folds.unit_ids)) == len(np.unique(cluster_ids))

    def _test_within_intervals(
        self,
        candidate: FeatureMatrix,
        entities: Entities | None,
        margins: np.ndarray,
        step: np.ndarray,
        is_robust: bool,
    ) -> float:
        """Return the p-value of the loss's slope along `step`, from the differences within each time interval.

        An interval's common shock cancels, so the intervals need not be the clusters. Those are instead the
        `entities`, and the rows of an interval with equal values of `candidate`, which may share another shock.
        """
        sample, rows = self.sample, self.sample.test_rows
        assert sample.cluster_ids is not None
        interval_ids = sample.cluster_ids[rows]
        gradients = subtract_level_means(interval_ids, self._compute_gradients(margins))
        scores = (gradients * subtract_level_means(interval_ids, step)).sum(axis=1)
        values = sample.select_rows(candidate)[rows]
        # Equal rows have equal projections, and a wide sparse candidate is not densified.
        projection = values @ np.random.default_rng(0).standard_normal(candidate.width)
        cells = np.column_stack([interval_ids, projection.astype(np.float32)])
        clusterings = [np.arange(len(scores)), np.unique(cells, axis=0, return_inverse=True)[1]]
        clusterings += [entities.ids[rows]] if entities else []
        # A static candidate has no other test, and its control is one random draw, so all variants must pass.
        combine = max if entities and entities.is_static else min
        return combine(
            max(_compute_clustered_p_value(values, cluster_ids) for cluster_ids in clusterings)
            for values in _list_variants(scores, is_robust)
        )

    def _test_stacking(self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]) -> float:
        """Return the p-value of `compute_stacking_p_value` for out-of-fold values, and otherwise 0."""
        if not candidate.out_of_fold or candidate.width > MAX_MATCHED_WIDTH:
            return 0.0
        margins = self.validator.get_margins(conditioning)
        return compute_stacking_p_value(self.sample, candidate, margins, self._compute_gradients(margins))

    def _compute_gradients(self, margins: np.ndarray) -> np.ndarray:
        """Return each row's reduction in loss from a small increase in each column of `margins`."""
        steps = np.eye(margins.shape[1]) * STEP_SIZE * self.validator.margin_scale
        return np.column_stack([self._compute_slopes(margins, step) for step in steps])

    def _compute_slopes(self, margins: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return each row's reduction in loss from `margins - step` to `margins + step`."""
        return self.validator.compute_row_losses(margins - step) - self.validator.compute_row_losses(
            margins + step
        )

    def _compute_p_value(self, row_values: np.ndarray) -> float:
        """Return the one-sided p-value of a positive mean, the larger of the row-wise and the cluster-robust."""
        return max(
            _compute_t_test_p_value(row_values.mean(), error, degrees_of_freedom)
            for error, degrees_of_freedom in self.sample.compute_standard_errors(row_values)
        )


def _list_variants(slopes: np.ndarray, is_robust: bool) -> list[np.ndarray]:
    """Return `slopes`, and if `is_robust` also winsorized, so that one extreme entity cannot hide a common gain."""
    limit = np.quantile(np.abs(slopes), WINSORIZED_QUANTILE)
    return [slopes, slopes.clip(-limit, limit)] if is_robust else [slopes]


def _compute_clustered_p_value(row_values: np.ndarray, cluster_ids: np.ndarray) -> float:
    """Return the one-sided p-value of a positive mean, if only rows with different `cluster_ids` are independent."""
    sums = np.bincount(cluster_ids, row_values - row_values.mean())[np.bincount(cluster_ids) > 0]
    if len(sums) < MIN_CLUSTER_COUNT:
        return 1.0
    return _compute_t_test_p_value(row_values.sum(), sums.std(ddof=1) * len(sums) ** 0.5, len(sums) - 1)


def _compute_t_test_p_value(estimate: float, standard_error: float, degrees_of_freedom: int) -> float:
    if not standard_error:
        return 1.0
    return float(stdtr(degrees_of_freedom, -estimate / (STANDARD_ERROR_FACTOR * standard_error)))
