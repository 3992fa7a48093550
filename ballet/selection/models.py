"""Builds the estimator and the scorer that the `model` section of ballet.yml describes."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
lazy from sklearn import metrics
lazy from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline

from ballet.config.selection import ModelConfig
from ballet.errors import BalletError
from ballet.selection.boosting import require_lightgbm
from ballet.selection.objective import Objective
from ballet.selection.rule import import_class

MAX_DENSE_CELL_COUNT = 2e8
"""1.6 GB in double precision."""


def build_model(config: ModelConfig, problem: str) -> Any:
    """Return the unfitted estimator of `config`, with 0 for each `random_state` that is unset.

    A boosting library's estimator minimizes `config.loss`, unless `config.params` sets its objective.
    """
    path = config.get_estimator_path(problem)
    defaults: dict[str, Any] = {}
    if path.startswith("lightgbm."):
        require_lightgbm()
        defaults = {"verbose": -1, "n_jobs": 1, "deterministic": True, "force_col_wise": True}
    elif path.startswith("xgboost."):
        defaults = {"n_jobs": 1}
    estimator_class = import_class(path, "model.estimator")
    try:
        model = estimator_class(**(defaults | config.get_loss_parameters() | config.params))
    except TypeError as error:
        raise BalletError(f"ballet.yml, at `model.params`: {error}") from error
    unseeded_keys = [
        key for key, value in model.get_params().items() if key.endswith("random_state") and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded_keys, 0))


def fit_model(model: Any, matrix: Any, target: np.ndarray, weights: np.ndarray | None) -> Any:
    """Fit a clone of `model`. `weights` go to the last step of a pipeline."""
    model = clone(model)
    if weights is None:
        return model.fit(matrix, target)
    prefix, predictor = (f"{model.steps[-1][0]}__", model[-1]) if isinstance(model, Pipeline) else ("", model)
    if not _accepts_weights(predictor.fit):
        raise BalletError(
            f"ballet.yml sets `weight`, but the `fit` of {type(predictor).__name__} takes no `sample_weight`. "
            "Choose another `model.estimator`."
        )
    return model.fit(matrix, target, **{f"{prefix}sample_weight": weights})


class Scorer:
    """The score of `config.scorer`, or else of the loss of `objective`. Higher is better.

    A dotted path names a scorer, which takes `(estimator, X, y)`, or a metric, which takes `(y_true, y_pred)`.
    """

    def __init__(self, config: ModelConfig, objective: Objective, default_name: str) -> None:
        self.objective = objective
        has_default_loss = objective.loss in ("log_loss", "squared_error")
        self.name = config.scorer or (default_name if has_default_loss else _LOSS_SCORERS[objective.loss])
        self._function: Any = None
        if "." in self.name:
            self._function = _import_scorer(self.name)
        elif self.name not in ("neg_log_loss", _LOSS_SCORERS.get(objective.loss)):
            try:
                self._function = metrics.get_scorer(self.name)
            except ValueError as error:
                raise BalletError(f"ballet.yml, at `model.scorer`: {error}") from error
        elif self.name == "neg_log_loss" and objective.loss != "log_loss":
            raise BalletError("ballet.yml, at `model.scorer`: neg_log_loss requires classification.")

    def compute_score(self, model: Any, matrix: Any, target: np.ndarray, weights: np.ndarray | None) -> float:
        """Score the fitted `model`. The log-loss is defined even if a class is absent from the training rows."""
        if self._function is None:
            class_count = max(target.max(), *model.classes_) + 1 if self.objective.loss == "log_loss" else 0
            margins = self.objective.convert_to_margins(predict_values(model, matrix, class_count), target)
            return -float(np.average(self.objective.compute_losses(target, margins), weights=weights))
        if weights is None:
            return float(self._function(model, matrix, target))
        if not _accepts_weights(getattr(self._function, "_score_func", self._function)):
            raise BalletError(
                f"ballet.yml sets `weight`, but the scorer {self.name} takes no `sample_weight`. "
                "Add that parameter, or choose another `model.scorer`."
            )
        return float(self._function(model, matrix, target, sample_weight=weights))


_LOSS_SCORERS = {
    "poisson": "neg_mean_poisson_deviance",
    "gamma": "neg_mean_gamma_deviance",
    "tweedie": "neg_mean_tweedie_deviance",
    "quantile": "neg_mean_pinball_loss",
}
_LOSS_SUFFIXES = ("loss", "error", "deviance", "cost")
"""By scikit-learn's naming convention, a metric with such a name is better when it is lower."""


def _import_scorer(path: str) -> Any:
    function = import_class(path, "model.scorer")
    if not callable(function) or isinstance(function, type):
        raise BalletError(f"ballet.yml, at `model.scorer`: {path} is not a function or a scorer.")
    parameters = inspect.signature(function).parameters.values()
    required_names = [
        parameter.name
        for parameter in parameters
        if parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    if len(required_names) != 2:
        return function
    needs_probabilities = any(word in required_names[1] for word in ("prob", "score"))
    return metrics.make_scorer(
        function,
        response_method=("predict_proba", "predict") if needs_probabilities else "predict",
        greater_is_better=not path.endswith(_LOSS_SUFFIXES),
    )


def _accepts_weights(function: Any) -> bool:
    parameters = inspect.signature(function).parameters
    return "sample_weight" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def predict_values(model: Any, matrix: Any, class_count: int) -> np.ndarray:
    """Return one column of predictions or, with a `class_count`, the probability of each class code."""
    if not class_count:
        return np.reshape(model.predict(matrix), (-1, 1)).astype(float)
    probabilities = np.zeros((matrix.shape[0], class_count))
    probabilities[:, model.classes_] = model.predict_proba(matrix)
    return probabilities


def stack_matrices(matrices: Sequence[Any], row_count: int) -> Any:
    """Stack `matrices` horizontally; sparse if `row_count` rows would exceed `MAX_DENSE_CELL_COUNT` cells."""
    if row_count * sum(matrix.shape[1] for matrix in matrices) > MAX_DENSE_CELL_COUNT:
        return sparse.hstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.hstack([matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in matrices])


def convert_to_dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)
