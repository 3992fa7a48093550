"""Cross-validates the project's model on sets of features, on the same folds, and caches the results."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ballet.config.selection import ModelConfig
from ballet.data.arrays import FeatureMatrix, Task
from ballet.errors import BalletError
from ballet.evidence import Assessment, ScoreChange
from ballet.selection.boosting import predict_folds
from ballet.selection.controls import create_control
from ballet.selection.models import Scorer, build_model, fit_model, predict_values, stack_matrices
from ballet.selection.objective import Objective
from ballet.selection.sample import Sample
lazy from ballet.selection.fixed_predictor import FixedPredictor

HOLDOUT_PARTITION_COUNT = 5
"""A single test set is scored in this many stratified partitions, to estimate a standard error."""
TREE_MODEL_PREFIXES = ("lightgbm.", "xgboost.", "catboost.", "sklearn.ensemble.", "sklearn.tree.")
MAX_UNMERGED_ROW_COUNT = 8_000
"""Times the trees per round. Above it, the default model's folds are merged, which halves the time of five."""
MERGED_FOLD_COUNT = 3
MIN_CACHE_SIZE = 16
MAX_SPARSE_DENSITY = 0.25
"""The default model reads a matrix with a lower fraction of nonzero values in sparse form."""


@dataclass(eq=False)
class HeldOutFit:
    """The model's predictions from `features` for the sample's test rows."""

    features: Sequence[FeatureMatrix]
    """Referenced so that the ids in the cache key cannot be reused."""
    margins: np.ndarray | None
    """None for a classifier that predicts no probabilities."""
    scores: np.ndarray | None = None
    """One per fold, or per partition of a holdout."""
    control_margins: dict[str, Any] = field(default_factory=dict)
    """The margins with one feature replaced by its control, by that feature's name."""


class CrossValidator:
    """Fits the estimator of `config`, or by default LightGBM with early stopping, on the folds of `sample`.

    With `cluster_ids`, the default model starts from an intercept per cluster, and fits the differences within them.
    """

    def __init__(
        self, task: Task, sample: Sample, config: ModelConfig, cluster_ids: np.ndarray | None = None
    ) -> None:
        self.task, self.sample, self.config = task, sample, config
        self.objective = Objective.from_config(config, task.problem)
        self.problem = task.problem
        self.target = sample.target.astype(np.intp if sample.is_classification else float)
        self.class_count = int(self.target.max()) + 1 if sample.is_classification else 0
        self.has_weights = task.weights is not None
        weights = np.ones(sample.row_count) if task.weights is None else task.weights[sample.rows]
        folds, tree_count = sample.folds, self.class_count if self.class_count > 2 else 1
        is_large = sample.row_count * tree_count > MAX_UNMERGED_ROW_COUNT
        if is_large and folds.by in ("random", "group") and not (config.estimator or config.params):
            folds = replace(folds, fold_ids=folds.fold_ids % MERGED_FOLD_COUNT)
        self.splits = [(train[weights[train] > 0], test) for train, test in folds.get_splits()]
        if not all(len(train) for train, _ in self.splits) or not weights[sample.test_rows].any():
            raise BalletError("All training rows or all test rows of a fold have weight 0. Check `split`.")
        self.weights = weights / weights.mean()
        self._offsets = (
            None
            if cluster_ids is None
            else self.objective.fit_cluster_offsets(self.target, self.weights, self.class_count, cluster_ids)
        )
        self._row_order = np.argsort(np.concatenate([test for _, test in self.splits]))
        self._cache: dict[tuple[int, ...], HeldOutFit] = {}

    @cached_property
    def within_cluster_validator(self) -> CrossValidator:
        """The default model with this loss and an intercept per cluster. Not every estimator takes offsets."""
        config = self.config.get_objective_section()
        return CrossValidator(self.task, self.sample, config, self.sample.cluster_ids)

    @cached_property
    def model(self) -> Any:
        """The configured estimator; None for the default model."""
        return build_model(self.config, self.problem) if self.config.estimator or self.config.params else None

    @property
    def is_rank_invariant(self) -> bool:
        """Whether the model consists of trees, to which a monotone transformation of a column adds nothing."""
        return self.config.get_estimator_path(self.problem).startswith(TREE_MODEL_PREFIXES)

    @property
    def margin_scale(self) -> float:
        """The unit of the margins: the target's standard deviation under the identity link, and otherwise 1."""
        return 1.0 if self.class_count or self.objective.variance_power else float(self.target.std())

    @property
    def model_name(self) -> str:
        return "LightGBM" if self.model is None else type(self.model).__name__

    @cached_property
    def scorer(self) -> Scorer:
        has_probabilities = self.model is None or hasattr(self.model, "predict_proba")
        classifier_default = "neg_log_loss" if has_probabilities else "accuracy"
        return Scorer(self.config, self.objective, classifier_default if self.class_count else "r2")

    def get_fit(self, features: Sequence[FeatureMatrix]) -> HeldOutFit:
        """Return the fit on `features`, from the cache if possible. Their order does not matter."""
        features = sorted(features, key=lambda feature: feature.name)
        key = tuple(map(id, features))
        fit = self._cache.pop(key, None) or self.fit_features(features)
        self._cache[key] = fit
        # Pruning fits the largest set without each feature, and each feature alone.
        capacity = max(MIN_CACHE_SIZE, 4 * max(map(len, self._cache)))
        for stale_key in list(self._cache)[:-capacity]:
            del self._cache[stale_key]
        return fit

    def get_margins(self, features: Sequence[FeatureMatrix]) -> np.ndarray:
        """Return the held-out margins of the sample's test rows."""
        margins = self.get_fit(features).margins
        if margins is None:
            raise BalletError(
                f"{self.model_name} has no `predict_proba`, so it has no log-loss from which to estimate "
                "information. Choose another `model.estimator`, or set `selection: {rule: model}`."
            )
        return margins

    def get_control_margins(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> np.ndarray:
        """Return the held-out margins from `conditioning` and the control of `candidate`."""
        fit = self.get_fit([*conditioning, candidate])
        if candidate.name not in fit.control_margins:
            conditioning = [feature for feature in fit.features if feature is not candidate]
            control = create_control(self.sample, candidate, conditioning)
            features = [control if feature is candidate else feature for feature in fit.features]
            fit.control_margins[candidate.name] = self.fit_features(features).margins
        return fit.control_margins[candidate.name]

    def get_scores(self, features: Sequence[FeatureMatrix]) -> np.ndarray:
        """Return the score of each fold."""
        fit = self.get_fit(features)
        if fit.scores is None:
            margins = np.zeros((len(self.target), max(self.class_count, 1)))
            margins[self.sample.test_rows] = self.get_margins(features)
            predictions = self.objective.convert_to_predictions(margins)
            matrix = self._stack_features(fit.features)
            fit.scores = np.array(
                [
                    self._compute_score(FixedPredictor(predictions[rows]), matrix, rows)
                    for _, test in self.splits
                    for rows in self._partition_rows(test)
                ]
            )
        return fit.scores

    def add_score_change(
        self,
        assessment: Assessment,
        old_features: Sequence[FeatureMatrix],
        new_features: Sequence[FeatureMatrix],
    ) -> Assessment:
        """Return `assessment` with the change in score from `old_features` to `new_features`.

        The score decides nothing, so a failure to compute it is reported and is not an error.
        """
        score = None
        try:
            scores = np.array([self.get_scores(old_features), self.get_scores(new_features)])
        except BalletError as error:
            detail = f"The model's score is unavailable. {error}"
        else:
            old_scores, new_scores = scores[:, np.isfinite(scores).all(axis=0)]
            detail = f"The model's {self.scorer.name} is undefined on most folds."
            if len(old_scores) > 1:
                score = ScoreChange(
                    model=self.model_name,
                    scorer=self.scorer.name,
                    before=old_scores.mean(),
                    after=new_scores.mean(),
                    error=(new_scores - old_scores).std(ddof=1) / np.sqrt(len(old_scores)),
                )
                detail = (
                    f"It changes the held-out {score.scorer} of {score.model} from {score.before:.5g} to "
                    f"{score.after:.5g} ({score.difference:+.2g}, standard error {score.error:.2g}; higher is better)."
                )
        return assessment.model_copy(update={"score": score, "details": [detail, *assessment.details]})

    def compute_row_losses(self, margins: np.ndarray) -> np.ndarray:
        """Return the weighted loss of each test row."""
        weights = self.weights[self.sample.test_rows]
        return (
            self.objective.compute_losses(self.target[self.sample.test_rows], margins)
            * weights
            / weights.mean()
        )

    def fit_features(self, features: Sequence[FeatureMatrix]) -> HeldOutFit:
        constants = [
            self.objective.fit_constant(self.target[train], self.weights[train], self.class_count)
            for train, _ in self.splits
        ]
        if not features:
            margins = np.repeat(constants, [len(test) for _, test in self.splits], axis=0)
            if self._offsets is not None:
                margins += self._offsets[np.concatenate([test for _, test in self.splits])]
        elif self.model is None:
            matrix = self._stack_features(features)
            margins = predict_folds(
                matrix, self.target, self.weights, self.splits, self.objective, constants, self._offsets
            )
        else:
            return self._fit_configured_model(features)
        return HeldOutFit(features, margins[self._row_order])

    def _stack_features(self, features: Sequence[FeatureMatrix]) -> Any:
        row_count = len(self.target)
        matrices: list[Any] = [self.sample.select_rows(feature) for feature in features]
        if self.model is None:
            nonzero_count = sum(
                matrix.size if sparse.issparse(matrix) else np.count_nonzero(matrix) for matrix in matrices
            )
            if nonzero_count < MAX_SPARSE_DENSITY * row_count * sum(feature.width for feature in features):
                return sparse.csr_matrix(sparse.hstack(list(map(sparse.csr_array, matrices))))
        return stack_matrices(matrices or [np.zeros((row_count, 1))], row_count)

    def _fit_configured_model(self, features: Sequence[FeatureMatrix]) -> HeldOutFit:
        matrix = self._stack_features(features)
        has_margins = hasattr(self.model, "predict_proba") or not self.class_count
        predictions, scores = [], []
        for train, test in self.splits:
            weights = self.weights[train] if self.has_weights else None
            try:
                with warnings.catch_warnings(action="ignore"):
                    model = fit_model(self.model, matrix[train], self.target[train], weights)
                    if has_margins:
                        predictions.append(predict_values(model, matrix[test], self.class_count))
            except BalletError:
                raise
            except Exception as error:  # Each library has its own exception classes.
                raise BalletError(f"The project's `model` could not be fitted and scored: {error}") from error
            scores += [self._compute_score(model, matrix, rows) for rows in self._partition_rows(test)]
        margins = None
        if has_margins:
            margins = self.objective.convert_to_margins(np.concatenate(predictions), self.target)[
                self._row_order
            ]
        return HeldOutFit(features, margins, np.array(scores))

    def _partition_rows(self, test: np.ndarray) -> list[np.ndarray]:
        if len(self.splits) > 1:
            return [test]
        sorted_rows = test[np.argsort(self.target[test], kind="stable")]
        return [sorted_rows[offset::HOLDOUT_PARTITION_COUNT] for offset in range(HOLDOUT_PARTITION_COUNT)]

    def _compute_score(self, model: Any, matrix: Any, rows: np.ndarray) -> float:
        weights = self.weights[rows] if self.has_weights else None
        scorer = self.scorer
        if weights is not None and not weights.any():
            return np.nan
        try:
            with warnings.catch_warnings(action="ignore"):
                return scorer.compute_score(model, matrix[rows], self.target[rows], weights)
        except (ValueError, TypeError, AttributeError) as error:
            raise BalletError(f"The project's `model` could not be fitted and scored: {error}") from error
