"""Steps that estimate the target from their input. Their training values are out-of-fold."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter
lazy from sklearn.pipeline import Pipeline

from ballet.data.context import get_fit_context
from ballet.data.splitting import create_random_folds
from ballet.eng.base import BaseTransformer
from ballet.eng.feature_names import (
    check_input,
    record_fit_transform,
    record_input,
    require_fitted,
    to_array_like,
)
from ballet.eng.models.additive import AdditiveModel, compute_link_weights
from ballet.eng.models.encoding import ModelInputs, TableEncoder
from ballet.eng.models.kernel import KernelModel
from ballet.eng.statistics import require_positive
from ballet.steps.encoders import is_regression
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame, get_columns, take_rows


class TargetScore(BaseTransformer):
    """Base class of the steps that return one estimate of the target, or of each class, per component.

    With two classes there is one estimate, for the second. `fit_transform` returns out-of-fold values.
    """

    estimates_every_column = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit to `X` and the target `y`, optionally with one non-negative weight per row."""
        labels = self._read_target(y)
        self.classes_ = None if self._is_regression(labels) else np.unique(labels)
        return self._fit_labels(to_array_like(X), labels, sample_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:  # type: ignore[override]
        """Fit to all rows, and return each row's value from a fit on four of five random folds without it."""
        return record_fit_transform(self, X, partial(self._cross_fit, to_array_like(X), y, sample_weight))

    def transform(self, X: Any) -> np.ndarray:
        require_fitted(self, "classes_")
        return self._compute_scores(check_input(self, X))

    def _cross_fit(self, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
        labels = self._read_target(y)
        self.fit(X, labels, sample_weight)
        folds = create_random_folds(len(labels), classes=None if self.classes_ is None else labels)
        values = np.empty((len(labels), len(self._derive_output_names([""]))))
        for train, test in folds.get_splits():
            if not len(train):
                raise ValueError("Out-of-fold values need at least 2 rows; got 1 sample.")
            step = clone(self)
            step.classes_ = self.classes_
            weights = None if sample_weight is None else np.asarray(sample_weight)[train]
            step._fit_labels(take_rows(X, train), labels[train], weights)
            values[test] = step._compute_scores(take_rows(X, test))
        return values

    def _read_target(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return as_frame(to_array_like(y)).iloc[:, 0].infer_objects().to_numpy()

    def _is_regression(self, labels: np.ndarray) -> bool:
        # A project states its problem. Elsewhere, a few distinct values are classes unless they have fractions.
        has_fractions = labels.dtype.kind == "f" and bool((labels % 1).any())
        return (has_fractions and not get_fit_context().problem) or is_regression(pd.DataFrame(labels))

    def _fit_labels(self, X: Any, labels: np.ndarray, sample_weight: Any) -> Self:
        if not len(labels):
            raise ValueError(f"{type(self).__name__} needs at least 1 row; got 0.")
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if weights.shape != labels.shape or not (weights >= 0).all() or not weights.any():
            raise ValueError("sample_weight must have one non-negative weight per row, and not all zero.")
        self._fit_model(X, labels, weights / weights.mean())
        return record_input(self, X)

    def _get_scored_classes(self) -> np.ndarray:
        assert self.classes_ is not None
        return self.classes_[1:] if len(self.classes_) == 2 else self.classes_

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the target as one column, or one indicator per scored class."""
        targets = labels[:, None] if self.classes_ is None else labels[:, None] == self._get_scored_classes()
        return targets.astype(float)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        require_fitted(self, "classes_")
        is_single = self.classes_ is None or len(self.classes_) <= 2
        suffixes = [""] if is_single else [f"_{label}" for label in self._get_scored_classes()]
        return [name + suffix for name in self._get_component_names() for suffix in suffixes]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if "n_features_in_" not in vars(self):  # A `Feature` records no input.
            return np.array(self._derive_output_names([]), dtype=object)
        return super().get_feature_names_out(input_features)

    def _get_component_names(self) -> list[str]:
        return ["score"]

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _compute_scores(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class OutOfFoldScore(TargetScore):
    """Step that returns the prediction of any scikit-learn estimator.

    A classifier returns probabilities, or its decision function if it has none.

    Parameters
    ----------
    estimator : regressor, classifier or pipeline
        It receives the step's input unchanged, and the sample weights if its `fit` names `sample_weight`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> step = OutOfFoldScore(LinearRegression()).fit([[1], [2], [3]], [10, 20, 30])
    >>> step.transform([[4]]).round().tolist()
    [[40.0]]
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _is_regression(self, labels: np.ndarray) -> bool:
        return labels.dtype.kind in "biuf" and not is_classifier(self.estimator)

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        if not hasattr(self.estimator, "predict"):
            raise FeatureError(
                f"OutOfFoldScore takes a predictor, and {type(self.estimator).__name__} has no `predict`.",
                "Pass a regressor or a classifier, or use the transformer as a step by itself.",
            )
        self.estimator_ = clone(self.estimator)
        target = (
            labels if self.classes_ is None or is_classifier(self.estimator) else self._encode_labels(labels)
        )
        target = target[:, 0] if target.shape[1:] == (1,) else target
        self.estimator_.fit(
            X, target, **(_route_weights(self.estimator_, weights) if np.ptp(weights) else {})
        )

    def _compute_scores(self, X: Any) -> np.ndarray:
        estimator = self.estimator_
        if not is_classifier(estimator):
            predictions = np.asarray(estimator.predict(X), dtype=float)
            return predictions if predictions.ndim == 2 else predictions[:, None]
        if hasattr(estimator, "predict_proba"):
            scores, absent_score = estimator.predict_proba(X), 0.0
        else:
            scores, absent_score = estimator.decision_function(X), -1.0
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        indices = pd.Index(estimator.classes_).get_indexer(self._get_scored_classes())
        return np.where(indices < 0, absent_score, scores[:, indices])


def _route_weights(estimator: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return the argument of `fit` that passes `weights` to `estimator`, or to the last step of a pipeline."""
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _route_weights(last_step, weights).items()}
    return {"sample_weight": weights} if has_fit_parameter(estimator, "sample_weight") else {}


class AdditiveScore(TargetScore):
    """Step that predicts the target as a sum of one smooth curve per number and one effect per category.

    It takes any dtypes and missing values, and multiplies the terms instead if that fits better. For a class,
    it predicts the indicator by least squares, so the score can lie outside [0, 1].

    Examples
    --------
    >>> homes = pd.DataFrame({"area": np.arange(50.0, 150), "town": ["a", "b"] * 50})
    >>> prices = 2 * homes["area"] + 30.5 * (homes["town"] == "b")
    >>> AdditiveScore().fit(homes, prices).transform(homes[50:52]).round(-1).tolist()
    [[200.0], [230.0]]
    """

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        self._fit_additive_model(X, self._encode_labels(labels), weights)

    def _fit_additive_model(self, X: Any, targets: np.ndarray, weights: np.ndarray) -> ModelInputs:
        self.encoder_ = TableEncoder(get_columns(X))
        inputs = self.encoder_.encode_columns(get_columns(X))
        self.additive_model_ = AdditiveModel(inputs, targets, weights, allows_log_link=self.classes_ is None)
        return inputs

    def _compute_scores(self, X: Any) -> np.ndarray:
        return self.additive_model_.predict(self.encoder_.encode_columns(get_columns(X)))


class KernelScore(AdditiveScore):
    """Step that predicts the target as a smooth function of all its inputs together.

    It is a kernel regression that learns which columns and directions matter. It takes the same inputs as
    `AdditiveScore`, and adds that step's effects for the columns that have more than 15 categories.

    Parameters
    ----------
    center_count : int, default 400
        The number of training rows that the function is built on. The time grows with its square.
    include_additive : bool, default False
        Whether to return the `AdditiveScore` too, which is fitted anyway.

    Examples
    --------
    >>> points = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> KernelScore().fit(points, points.prod(axis=1)).transform([[0.5, -0.6]]).round(1).tolist()
    [[-0.3]]
    """

    def __init__(self, center_count: int = 400, include_additive: bool = False) -> None:
        self.center_count = center_count
        self.include_additive = include_additive

    def _get_component_names(self) -> list[str]:
        return ["kernel", "additive"] if self.include_additive else ["score"]

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        require_positive("center_count", [self.center_count])
        inputs = self._fit_additive_model(X, targets := self._encode_labels(labels), weights)
        link_weights, log_offset = weights, self.additive_model_.log_offset
        if log_offset is not None:
            link_weights = compute_link_weights(
                self.additive_model_.predict(inputs), targets, weights, log_offset
            )
        margins = self.additive_model_.apply_link(targets) - self.additive_model_.sum_group_effects(inputs)
        points = np.hstack([inputs.numbers, *inputs.indicators])
        self.kernel_model_ = KernelModel(points, margins, link_weights, self.center_count)

    def _compute_scores(self, X: Any) -> np.ndarray:
        inputs = self.encoder_.encode_columns(get_columns(X))
        margins = self.kernel_model_.predict(np.hstack([inputs.numbers, *inputs.indicators]))
        scores = self.additive_model_.invert_link(margins + self.additive_model_.sum_group_effects(inputs))
        return np.hstack([scores, self.additive_model_.predict(inputs)]) if self.include_additive else scores
