"""Fits and scores the evaluation models on one cross-validation fold."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from ballet.analysis.record import Estimate
from ballet.config.selection import ModelConfig
from ballet.data.arrays import Matrix, Task
from ballet.errors import BalletError
from ballet.runtime.threads import limit_to_one_thread
from ballet.runtime.warning_filters import ignore_warnings
from ballet.selection.models import Scorer, build_model, fit_model, stack_matrices
from ballet.selection.objective import Objective

type TrainTestPair = tuple[Matrix, Matrix]
"""One feature's values for the training rows and for the test rows."""

LINEAR_MODEL, BOOSTED_MODEL = "linear", "boosted"

# Design limits that bound the built-in models' fit time. Changing one changes the scores in new records.
_MAX_FEATURE_WIDTH = 200  # Columns.
_MAX_MATRIX_WIDTH = 1000  # Columns.
_MAX_TREE_COUNT = 600  # Gradient boosting fits one tree per class in each iteration.
_MAX_PREDICTED_CLASSES = 10  # The most frequent classes, for which a wide feature is reduced to predictions.
_RIDGE_PENALTY = 10  # On standardized columns.
_MIN_ONE_HOT_WIDTH = 3  # Columns. A narrower feature needs no categorical split.
# scikit-learn does not split on a category with fewer than ten rows, which is most categories of a small table.
_MIN_ROWS_FOR_CATEGORY_CODES = 1000


def create_sample_mask(task: Task, max_rows: int) -> np.ndarray:
    """Return a boolean mask of a seeded sample of about `max_rows` rows; all true if `task` has no more."""
    return np.random.default_rng(0).random(len(task.target)) < max_rows / len(task.target)


def aggregate_scores(fold_scores: Sequence[float]) -> Estimate | None:
    """Return the mean and standard error of the finite `fold_scores`, or None if there are none."""
    scores = np.array(fold_scores)[np.isfinite(fold_scores)]
    if not len(scores):
        return None
    standard_error = float(scores.std(ddof=1) / np.sqrt(len(scores))) if len(scores) > 1 else None
    return Estimate(mean=float(scores.mean()), error=standard_error)


class _QuantileRidge(RegressorMixin, BaseEstimator):
    """Ridge regression, shifted by the `quantile` of its residuals. Exact quantile regression is far slower."""

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.ridge_ = Ridge(alpha=_RIDGE_PENALTY).fit(X, y, sample_weight)
        residuals = y - self.ridge_.predict(X)
        self.ridge_.intercept_ += np.quantile(
            residuals, self.quantile, weights=sample_weight, method="inverted_cdf"
        )
        return self

    def predict(self, X: Matrix) -> Any:
        return self.ridge_.predict(X)


class FoldEvaluator:
    """Scores feature matrices on `task` with the estimator of `config`, or else with the two built-in models."""

    def __init__(self, task: Task, config: ModelConfig) -> None:
        self._task = task
        self._class_count = len(np.unique(task.target)) if task.problem == "classification" else 0
        self._objective = Objective.from_config(config, task.problem)
        self._scorer = Scorer(
            config, self._objective, {0: "r2", 2: "roc_auc"}.get(self._class_count, "accuracy")
        )
        self.scorer_name = self._scorer.name
        self._custom_name = config.estimator and config.get_estimator_path(task.problem).rpartition(".")[2]
        self._models = {
            LINEAR_MODEL: self._create_linear_model(),
            BOOSTED_MODEL: self._create_boosted_model(),
        }
        if self._custom_name:
            self._models[self._custom_name] = build_model(config, task.problem)
        self.model_names = [self._custom_name] if self._custom_name else [LINEAR_MODEL, BOOSTED_MODEL]
        self.last_error = "a fold has too few rows or classes"
        """The cause of the most recent undefined score."""

    def _create_linear_model(self) -> Any:
        model: Any = Ridge(alpha=_RIDGE_PENALTY)
        if self._class_count:
            model = LogisticRegression(alpha=1 / 0.3, max_iter=200, tol=1e-3)
        elif power := self._objective.variance_power:
            # Its penalty applies to the mean deviance, whose scale is that of the target to the power of 2 - power.
            penalty = _RIDGE_PENALTY / len(self._task.target) * self._task.target.mean() ** (2 - power)
            model = TweedieRegressor(power=power, link="log", alpha=penalty)
        elif self._objective.loss == "quantile":
            model = _QuantileRidge(self._objective.quantile)
        # Clipping to the training range stops one outlier from dominating a fold's score.
        # A split by time measures extrapolation, so its values are not clipped.
        return make_pipeline(MinMaxScaler(clip=self._task.folds.by != "time"), StandardScaler(), model)

    def _create_boosted_model(self) -> Any:
        model_class = HistGradientBoostingClassifier if self._class_count else HistGradientBoostingRegressor
        min_leaf_row_count = int(np.clip(len(self._task.target) // 30, 3, 20))
        if (objective := self._objective).loss not in ("log_loss", "squared_error"):
            parameters = {"num_leaves": 12, "min_child_samples": min_leaf_row_count}
            config = ModelConfig.model_validate(
                asdict(objective) | {"estimator": "lightgbm", "params": parameters}
            )
            return build_model(config, self._task.problem)
        return model_class(
            max_iter=int(np.clip(_MAX_TREE_COUNT // max(self._class_count, 1), 10, 100)),
            max_leaf_nodes=12,
            min_samples_leaf=min_leaf_row_count,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=0,
        )

    @limit_to_one_thread
    def score_fold(
        self,
        train_matrices: Sequence[Matrix],
        test_matrices: Sequence[Matrix],
        train: np.ndarray,
        test: np.ndarray,
        model_names: Sequence[str] = (),
    ) -> Mapping[str, float]:
        """Return the test score of each of `model_names` (by default `self.model_names`), or NaN if undefined.

        `train` and `test` are row indices. `train_matrices` and `test_matrices` hold those rows of each feature.
        """
        y_train = self._task.target[train]
        model_names = model_names or self.model_names
        if len(np.unique(y_train)) < 2 or len(test) < 2:
            return dict.fromkeys(model_names, np.nan)
        pairs = list(zip(train_matrices, test_matrices, strict=True)) or [
            (np.zeros((len(train), 1)), np.zeros((len(test), 1)))
        ]
        if self._custom_name not in model_names:
            pairs = self._reduce_wide_features(pairs, y_train)
        with warnings.catch_warnings():
            ignore_warnings()
            return {name: self._score_model(name, pairs, train, test) for name in model_names}

    def _score_model(
        self, model_name: str, pairs: list[TrainTestPair], train: np.ndarray, test: np.ndarray
    ) -> float:
        model = clone(self._models[model_name])
        y_train, y_test = self._task.target[train], self._task.target[test]
        train_weights = test_weights = None
        if (weights := self._task.weights) is not None:
            train_weights, test_weights = weights[train] / weights.mean(), weights[test]
            if not train_weights.any() or not test_weights.any():
                return np.nan
        if (
            model_name == BOOSTED_MODEL
            and hasattr(model, "categorical_features")
            and len(y_train) >= _MIN_ROWS_FOR_CATEGORY_CODES
        ):
            is_categorical = [_is_one_hot(pair) for pair in pairs]
            pairs = [
                _convert_to_category_codes(pair) if is_one_hot else pair
                for pair, is_one_hot in zip(pairs, is_categorical, strict=True)
            ]
            widths = [X_train.shape[1] for X_train, _ in pairs]
            model.set_params(categorical_features=np.repeat(is_categorical, widths))
        X_train, X_test = (stack_matrices(matrices, len(y_train)) for matrices in zip(*pairs, strict=True))
        try:
            model = fit_model(model, X_train, y_train, train_weights)
        except BalletError:
            raise
        except Exception as error:  # Each library has its own exception classes.
            raise BalletError(f"The {model_name} model could not be fitted: {error}") from error
        try:
            return self._scorer.compute_score(model, X_test, y_test, test_weights)
        except (ValueError, TypeError, AttributeError) as error:
            self.last_error = str(error)
            return np.nan

    def _reduce_wide_features(self, pairs: list[TrainTestPair], y_train: np.ndarray) -> list[TrainTestPair]:
        """Replace the widest of `pairs` with out-of-fold ridge predictions of `y_train`, which trees can split on."""
        response = y_train[:, None]
        if self._class_count:
            response = (response == np.argsort(-np.bincount(y_train))[:_MAX_PREDICTED_CLASSES]).astype(float)
        folds = KFold(min(5, len(y_train)), shuffle=True, random_state=0)
        total_width = sum(X_train.shape[1] for X_train, _ in pairs)
        for index in np.argsort([-X_train.shape[1] for X_train, _ in pairs], kind="stable"):
            X_train, X_test = pairs[index]
            width = X_train.shape[1]
            if width <= response.shape[1] or (
                width <= _MAX_FEATURE_WIDTH and total_width <= _MAX_MATRIX_WIDTH
            ):
                break
            ridge = Ridge(alpha=3)
            pairs[index] = (
                cross_val_predict(ridge, X_train, response, cv=folds).reshape(X_train.shape[0], -1),
                ridge.fit(X_train, response).predict(X_test).reshape(X_test.shape[0], -1),
            )
            total_width += response.shape[1] - width
        return pairs


def _is_one_hot(pair: TrainTestPair) -> bool:
    """Return whether both matrices of `pair` are binary, with at most one nonzero value in each row."""
    stored_values = (matrix.data if sparse.issparse(matrix) else matrix for matrix in pair)
    return (
        pair[0].shape[1] >= _MIN_ONE_HOT_WIDTH
        and all(np.all((values == 0) | (values == 1)) for values in stored_values)
        and all(matrix.sum(axis=1).max() <= 1 for matrix in pair)
    )


def _convert_to_category_codes(pair: TrainTestPair) -> TrainTestPair:
    """Convert the one-hot columns of `pair` to one column of category codes, which trees split much faster."""
    codes = np.arange(1.0, pair[0].shape[1] + 1)[:, None]
    return pair[0] @ codes, pair[1] @ codes
