"""Passes the training rows' sample weights to the steps whose `fit` takes them."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.utils import _safe_indexing

from ballet.steps.introspection import get_sklearn_class_name, iterate_estimators
from ballet.steps.values import count_rows

# A context variable, so that the weights also reach a step that is nested in another.
_WEIGHTS: ContextVar[np.ndarray | None] = ContextVar("sample_weights", default=None)


@contextmanager
def use_sample_weights(weights: np.ndarray | None) -> Iterator[None]:
    """Fit the steps inside the block with `weights`, which are matched to their rows by position."""
    token = _WEIGHTS.set(weights)
    try:
        yield
    finally:
        _WEIGHTS.reset(token)


def select_weight_rows(positions: np.ndarray | None) -> AbstractContextManager[None]:
    """Restrict the current weights to `positions`, for a fit on those rows. None selects all."""
    weights = _WEIGHTS.get()
    return use_sample_weights(weights if weights is None or positions is None else weights[positions])


def get_sample_weights(value: Any) -> np.ndarray | None:
    """Return the weights of the rows of `value`. None if they sum to 0, or a step changed the row count."""
    weights = _WEIGHTS.get()
    return weights if weights is not None and len(weights) == count_rows(value) and weights.any() else None


def get_weight_arguments(fit: Callable[..., Any], value: Any) -> dict[str, np.ndarray]:
    """Return the keyword argument `sample_weight` for `value`, if there are weights and `fit` names it."""
    weights = get_sample_weights(value)
    if weights is None or "sample_weight" not in inspect.signature(fit).parameters:
        return {}
    return {"sample_weight": weights.copy()}


def fit_weighted(estimator: Any, X: Any, y: Any) -> None:
    """Fit the scikit-learn `estimator`, and those nested in it, with the current weights."""
    weight_arguments = get_weight_arguments(estimator.fit, X)
    estimator.fit(X, y, **weight_arguments)
    if not weight_arguments and (weights := get_sample_weights(X)) is not None:
        _apply_weights(estimator, X, y, weights)


def _apply_weights(estimator: Any, X: Any, y: Any, weights: np.ndarray) -> None:
    """Refit the parts of `estimator`, which was fitted without `weights`, that take them.

    scikit-learn's metadata routing would need a request on each part, and cannot weight a TargetEncoder.
    """
    if not _takes_weights(estimator):
        return
    match get_sklearn_class_name(estimator):
        case "TargetEncoder":
            reweight_target_encoder(estimator, X, y, weights)
        case "ColumnTransformer":
            for _, part, columns in estimator.transformers_:
                if _takes_weights(part) and (part_input := _safe_indexing(X, columns, axis=1)).size:
                    fit_weighted(part, part_input, y)
        case "FeatureUnion":
            for _, part in estimator.transformer_list:
                if _takes_weights(part):
                    fit_weighted(part, X, y)
        case "Pipeline":
            for part in (part for _, part in estimator.steps if part not in (None, "passthrough")):
                fit_weighted(part, X, y)
                # As in a Pipeline's own fit, the steps after a TargetEncoder get its out-of-fold values.
                is_target_encoder = get_sklearn_class_name(part) == "TargetEncoder"
                X = clone(part).fit_transform(X, y) if is_target_encoder else part.transform(X)


def _takes_weights(root: Any) -> bool:
    return any(
        get_sklearn_class_name(estimator) == "TargetEncoder"
        or "sample_weight" in inspect.signature(estimator.fit).parameters
        for estimator in iterate_estimators(root)
    )


def reweight_target_encoder(encoder: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> None:
    """Replace the means of the fitted TargetEncoder `encoder` by weighted ones, with the same shrinkage rule.

    The weights are scaled to a mean of 1, so that their unit does not affect the shrinkage.
    """
    weights = weights / weights.mean()
    targets = y[:, None] if encoder.classes_ is None else y[:, None] == encoder.classes_
    targets = (targets[:, 1:] if encoder.target_type_ == "binary" and targets.shape[1] > 1 else targets) * 1.0
    means = np.average(targets, axis=0, weights=weights)
    variances = np.average((targets - means) ** 2, axis=0, weights=weights)
    # With each category's index as its encoding, `transform` returns the indices.
    encoder.encodings_ = [np.arange(len(encoding), dtype=float) for encoding in encoder.encodings_]
    encoder.target_mean_ = np.zeros_like(encoder.target_mean_, dtype=float)
    codes = np.asarray(encoder.transform(X)).astype(np.intp)
    for index, encoding in enumerate(encoder.encodings_):
        target_index = index % len(means)
        column, target = codes[:, index], targets[:, target_index] - means[target_index]
        totals = np.bincount(column, weights, len(encoding))
        with np.errstate(divide="ignore", invalid="ignore"):
            offsets = np.bincount(column, weights * target, len(encoding)) / totals
            smoothing = encoder.smooth
            if smoothing == "auto":
                squares = np.bincount(column, weights * (target - offsets[column]) ** 2, len(encoding))
                smoothing = squares / totals / variances[target_index]
            encoding[:] = means[target_index] + np.nan_to_num(offsets * totals / (totals + smoothing))
    encoder.target_mean_ = means if encoder.target_type_ == "multiclass" else means[0]
