"""Computes the values on which validation evaluates a contribution that learns from its training rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
lazy from sklearn.ensemble import ExtraTreesRegressor
lazy from sklearn.linear_model import Ridge
lazy from sklearn.preprocessing import StandardScaler

from ballet.data.arrays import Folds, Matrix
from ballet.data.context import FitContext, use_fit_context
from ballet.data.splitting import SEED, create_inner_folds
from ballet.feature import Feature
from ballet.pipeline.alignment import match_by_name, replace_columns
from ballet.pipeline.comparison import are_values_equal
from ballet.pipeline.cross_fitting import FitResult, fit_contribution
from ballet.pipeline.dependence import encode_target_matrix
from ballet.pipeline.fold_fits import stack_fold_values
from ballet.stage import Stage
from ballet.steps.values import compute_medians, fill_non_finite, take_rows, to_dense
from ballet.steps.weights import select_weight_rows

# By convention: a small, strongly regularized forest, whose cost does not grow beyond this many rows.
FOREST_SETTINGS = {"n_estimators": 30, "min_samples_leaf": 10, "max_features": 0.5, "bootstrap": True}
MAX_FOREST_ROWS = 5000


def compute_evaluation_values(
    result: FitResult[Any], X: pd.DataFrame, y: pd.DataFrame, folds: Folds, context: FitContext | None
) -> Any:
    """Return values for each row that its own target affected in no way, not even through a selection.

    They are `result.training_values` unless a feature selects columns. Then each fold is transformed by a fit
    on the folds before it. If those fits select different columns, which cannot be stacked, the values are
    the predictions of a ridge regression and of a forest from each fit's columns. A stage that selects is
    refitted without each fold, since its columns are fixed.
    """
    if not result.selects:
        return result.training_values
    if isinstance(result.fitted, Stage):
        return compute_refitted_values(result, X, y, folds, context)
    with use_fit_context(context):
        targets = encode_target_matrix(y)
    if folds.by == "holdout":
        inner_folds = create_inner_folds(folds, np.arange(len(y))).fold_ids
        folds = replace(folds, fold_ids=np.where(folds.fold_ids > 0, inner_folds.max() + 1, inner_folds))
    fits = []
    for train, test in replace(folds, by="time").get_splits():
        get_folds = partial(create_inner_folds, folds, train)
        try:
            with select_weight_rows(train):
                fold = fit_contribution(result.fitted, X.take(train), y.take(train), get_folds, context)
        except Exception:
            # An early fold may have too few rows for the steps. The last one must succeed.
            if len(train) + len(test) == len(y):
                raise
        else:
            fits.append((train, fold.training_values, test, _transform_rows(fold, X, test)))
    if all(are_values_equal(take_rows(result.serving_values, test), values) for _, _, test, values in fits):
        return result.serving_values
    predictions = np.zeros((len(y), 2 * targets.shape[1]))
    for train, training_values, test, values in fits:
        predictions[test] = _predict_target(training_values, targets[train], values)
    return predictions


def compute_refitted_values(
    result: FitResult[Any], X: pd.DataFrame, y: pd.DataFrame, folds: Folds, context: FitContext | None
) -> Any:
    """Return each row's values from a refit of all steps without its fold."""
    fitted, full_values = result.fitted, result.training_values

    def fit_fold(train: np.ndarray, target: pd.DataFrame, test: np.ndarray) -> Any:
        fold = clone(fitted)
        with select_weight_rows(train):
            trained = fold.fit_transform_compact(X.take(train), target, context=context)
        values = _transform_rows(FitResult(fold, trained, None, False, False), X, test)
        if isinstance(fitted, Stage):
            return values
        names, fold_names = (feature.chain_.get_output_names() for feature in (fitted, fold))
        matches = match_by_name(names, fold_names, fitted.width_, fold.width_)
        matched = np.flatnonzero(matches >= 0)
        return replace_columns(take_rows(full_values, test), matched, values[:, matches[matched]])

    return stack_fold_values(fit_fold, y, folds, partial(take_rows, full_values))


def _transform_rows(result: FitResult[Any], X: pd.DataFrame, rows: np.ndarray) -> Any:
    transform = result.fitted.transform_compact
    values = take_rows(transform(X), rows) if result.fitted.needs_neighbours else transform(X.take(rows))
    is_feature = isinstance(result.fitted, Feature)
    return fill_non_finite(values, compute_medians(result.serving_values)) if is_feature else values


def _predict_target(training_values: Matrix, targets: np.ndarray, values: Matrix) -> np.ndarray:
    """Return the predictions of both models for `values`, relative to the mean of `targets`."""
    if sparse.issparse(training_values) != sparse.issparse(values):
        training_values, values = to_dense(training_values), to_dense(values)
    targets = np.squeeze(targets - targets.mean(axis=0))
    scaler = StandardScaler(with_mean=False).fit(training_values)
    ridge = Ridge(alpha=values.shape[1]).fit(scaler.transform(training_values), targets)
    forest = ExtraTreesRegressor(
        **FOREST_SETTINGS, max_samples=min(len(targets), MAX_FOREST_ROWS), random_state=SEED
    )
    forest.fit(training_values, targets)
    return np.column_stack([ridge.predict(scaler.transform(values)), forest.predict(values)])
