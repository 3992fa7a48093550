"""Fits a pipeline's stages and then its features on one training table."""

from collections.abc import Callable, Collection, Hashable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds, Matrix
from ballet.data.context import FitContext, use_fit_context
from ballet.data.history import allow_stale_history
from ballet.data.splitting import create_folds
from ballet.feature import Feature, FeatureError
from ballet.information import infer_problem
from ballet.pipeline.cross_fitting import FitResult, fit_contribution
from ballet.pipeline.profiling import Profiler
from ballet.pipeline.rows import convert_to_pandas
from ballet.pipeline.serving import FittedFeature, PipelineError, wrap_errors
from ballet.stage import Stage
from ballet.steps.encoders import is_regression
from ballet.steps.values import as_frame, as_target, stack_rows, take_rows
from ballet.steps.weights import use_sample_weights
lazy from ballet.config import SplitConfig


def resolve_target(X: pd.DataFrame, y: Any, target_name: str | None) -> pd.DataFrame | None:
    """Return `y`, or else the column `target_name` of `X`, as a one-column frame. None if there is neither."""
    if y is None and target_name in X.columns and X[target_name].notna().any():
        y = X[target_name]
    if y is None:
        return None
    target = as_target(convert_to_pandas(y), X.index, target_name)
    if target.shape[1] != 1:
        raise PipelineError(f"y must be one column, and has {target.shape[1]}.")
    if target.isna().all(axis=None):
        raise PipelineError("No row has a target, so there is nothing to fit on.")
    return target


class PipelineFitter:
    """Fits on the rows of `X` that have a `target`, and computes training values for all rows.

    Contributions see neither `target_name`, the columns of `target` nor those in `exclude`.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        target: pd.DataFrame | None,
        target_name: str | None,
        exclude: Collection[str],
        split: SplitConfig | None,
        context: FitContext,
    ) -> None:
        self.target_name, self.exclude, self.context = target_name, exclude, context
        is_unlabeled = np.zeros(len(X), dtype=bool) if target is None else target.iloc[:, 0].isna().to_numpy()
        self.labeled_rows, self.unlabeled_rows = np.flatnonzero(~is_unlabeled), np.flatnonzero(is_unlabeled)
        hidden_columns = {target_name, *exclude, *(() if target is None else target.columns)}
        self.table = X.loc[:, [name not in hidden_columns for name in X.columns]]
        """The output of the stages fitted so far."""
        self.labeled_table = self.select_labeled_rows(self.table)
        self.y = None if target is None else self.select_labeled_rows(target)
        self.get_folds = cache(lambda: self._create_folds(self.select_labeled_rows(X), split))
        self.cross_fitted_names: list[str] = []
        self.stages: list[Stage] = []
        labels = None if self.y is None else self.y.iloc[:, 0]
        with use_fit_context(context):
            self.profiler = Profiler(self.labeled_table, labels, self.y is not None and is_regression(self.y))
        self.weights: np.ndarray | None = None

    def set_weights(self, X: pd.DataFrame, sample_weight: Any, column_name: str | None) -> None:
        """Weight the labeled rows by `sample_weight`, or else by the column `column_name` of `X`."""
        if sample_weight is None and column_name is not None:
            if column_name not in X.columns:
                raise PipelineError(f"X has no weight column {column_name!r}. Add it, or pass sample_weight.")
            sample_weight = X[column_name]
        if sample_weight is None:
            return
        frame = as_frame(convert_to_pandas(sample_weight))
        if frame.shape != (len(X), 1):
            raise PipelineError(f"sample_weight has shape {frame.shape}; expected ({len(X)},).")
        numbers = pd.to_numeric(frame.iloc[self.labeled_rows, 0], errors="coerce")
        self.weights = weights = numbers.to_numpy(float, na_value=np.nan)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise PipelineError("Sample weights must be finite and non-negative numbers, and not all zero.")

    def select_labeled_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.take(self.labeled_rows) if len(self.unlabeled_rows) else table

    def fit_stage(self, name: str, stage: Stage) -> Stage:
        """Fit a clone of `stage`, and pass its training values on to the later contributions."""
        with wrap_errors(name):
            result = self._fit_contribution(name, stage, needs_values=True)
            self.table = self._add_unlabeled_rows(result, result.fitted.transform)
        self.labeled_table = self.select_labeled_rows(self.table)
        self.stages.append(result.fitted)
        return result.fitted

    def fit_feature(
        self, name: str, feature: Feature, needs_values: bool
    ) -> tuple[FittedFeature, Matrix | None]:
        """Fit a clone of `feature`. With `needs_values`, also return its training values."""
        with wrap_errors(name):
            result = self._fit_contribution(name, feature, needs_values)
            fitted = FittedFeature(name, result.fitted, result.serving_values)
            self.profiler.add_feature(name, result.fitted, self.stages, result.serving_values)
            return fitted, self._add_unlabeled_rows(result, fitted.transform) if needs_values else None

    def _fit_contribution(self, name: str, contribution: Any, needs_values: bool) -> FitResult[Any]:
        for column in () if callable(contribution.input) else contribution.input_columns(self.table):
            self._require_visible(column)
        with use_sample_weights(self.weights):
            result = fit_contribution(
                contribution, self.labeled_table, self.y, self.get_folds, self.context, needs_values
            )
        if needs_values and result.training_values is not result.serving_values:
            self.cross_fitted_names.append(name)
        return result

    def _require_visible(self, column: Hashable) -> None:
        if column == self.target_name or column in self.exclude:
            role = "the target" if column == self.target_name else "excluded in ballet.yml"
            raise FeatureError(
                f"The table has no column {column!r} that contributions may read: it is {role}.",
                "Fix the contribution, or remove its file.",
            )

    @allow_stale_history()
    def _add_unlabeled_rows(self, result: FitResult[Any], transform: Callable[[pd.DataFrame], Any]) -> Any:
        if not len(self.unlabeled_rows):
            return result.training_values
        if not result.fitted.needs_neighbours:
            unlabeled_values = transform(self.table.take(self.unlabeled_rows))
        elif result.uses_target:
            unlabeled_values = take_rows(transform(self.table), self.unlabeled_rows)
        else:
            return transform(self.table)
        return stack_rows(
            [result.training_values, unlabeled_values], [self.labeled_rows, self.unlabeled_rows]
        )

    def _create_folds(self, X: pd.DataFrame, split: SplitConfig | None) -> Folds:
        split = split or SplitConfig.model_validate({})
        if split.by == "holdout":  # The holdout file is not part of `X`.
            split = split.model_copy(update={"by": "random"})
        target = pd.DataFrame(self.y).iloc[:, 0]
        problem = self.context.problem or infer_problem(target)
        return create_folds(X, target.to_numpy(), problem, split, exclude=self.exclude)
