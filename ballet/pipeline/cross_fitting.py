"""Fits a contribution, and computes training values that do not leak each row's own target.

The fit on all rows defines the columns and the codes. Only the estimated columns (see `dependence`) of a step
that uses the target are replaced by out-of-fold values, which then pass through the same later steps.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from ballet.data.arrays import Folds
from ballet.data.context import FitContext
from ballet.data.splitting import SEED
from ballet.feature import Feature
from ballet.pipeline import alignment
from ballet.pipeline.dependence import Dependence, as_columns, find_dependence
from ballet.pipeline.fold_fits import add_missing_classes, stack_fold_values
from ballet.stage import Stage
from ballet.steps.base_contribution import finalize_steps
from ballet.steps.chain import Chain, ChainState
from ballet.steps.encoders import EncoderStep, is_regression
from ballet.steps.step import Step
from ballet.steps.values import (
    PANDAS_TYPES,
    as_frame,
    as_matrix,
    compute_medians,
    fill_non_finite,
    get_column_labels,
    is_finite,
    take_rows,
)
from ballet.steps.weights import select_weight_rows

# The training rows on which a fold's columns are matched. The standard error of a correlation is then 0.02.
MAX_ALIGNMENT_ROWS = 2000


@dataclass
class FitResult[Contribution: (Feature, Stage)]:
    """A contribution fitted on all rows.

    Attributes
    ----------
    serving_values
        What `transform` returns for the training rows.
    training_values
        The values to train a model on, or None if they were not requested.
    uses_target : bool
        Whether any output depends on the target.
    selects : bool
        Whether the target of all rows chose any column, so that `training_values` must not be evaluated.
    """

    fitted: Contribution
    serving_values: Any
    training_values: Any
    uses_target: bool
    selects: bool


def fit_contribution[Contribution: (Feature, Stage)](
    contribution: Contribution,
    X: pd.DataFrame,
    y: Any,
    get_folds: Callable[[], Folds],
    context: FitContext | None,
    needs_training_values: bool = True,
) -> FitResult[Contribution]:
    """Fit a clone of `contribution`. Validation and `FeaturePipeline` both fit through this function."""
    fitted = clone(contribution)
    fitter = _ChainFitter(fitted, get_folds, needs_training_values)
    serving_values = fitted.convert_result(fitted.fit_chain(X, y, context, fitter.fit_chain), X, fit=True)
    training_values = serving_values if needs_training_values else None
    if needs_training_values and fitter.is_cross_fitted:
        training_values = fitted.convert_result(fitter.training.restore_order(), X)
        if isinstance(fitted, Feature) and not is_finite(training_values):
            training_values = fill_non_finite(training_values, compute_medians(serving_values))
    return FitResult(fitted, serving_values, training_values, fitter.uses_target, fitter.selects)


class _ChainFitter:
    """Passes two versions of the training rows through a chain: in-sample (`serving`) and out-of-fold.

    A step that uses the target is fitted on the out-of-fold version, as in stacking, and any other step on
    the in-sample version. The out-of-fold version is computed only when it is needed.
    """

    def __init__(self, contribution: Feature | Stage, get_folds: Callable[[], Folds], is_eager: bool) -> None:
        self.contribution, self.get_folds, self.is_eager = contribution, get_folds, is_eager
        self.is_cross_fitted = self.uses_target = self.selects = False
        self.pending_outputs: list[ChainState] = []

    def fit_chain(self, chain: Chain, value: Any, y: pd.DataFrame | None) -> Any:
        self.training = serving = ChainState(value)
        if y is None:
            return chain.fit_transform(value)
        self.chain, self.y = chain, y
        chain.labels = [get_column_labels(value)]
        while (start := serving.next_step) < len(chain.steps):
            output = chain.run_segment(serving, y, fit=True)
            segment = slice(start, output.next_step)
            if any(step.may_use_target for step in chain.steps[segment]):
                self._advance_training_state()
                if self.is_cross_fitted:
                    chain.steps[segment] = Chain(self.contribution.transformer).steps[segment]
                    chain.run_segment(self.training, y, fit=True)
                    self.contribution.notes_ += finalize_steps(chain.steps[segment])
                    output = chain.run_segment(serving)
            self.contribution.notes_ += finalize_steps(chain.steps[segment])
            self.pending_outputs.append(serving := output)
            if self.is_eager:
                self._advance_training_state()
        return serving.restore_order()

    def _advance_training_state(self) -> None:
        for serving_output in self.pending_outputs:
            output = self.chain.run_segment(self.training) if self.is_cross_fitted else serving_output
            segment = slice(self.training.next_step, output.next_step)
            if any(step.may_use_target for step in self.chain.steps[segment]):
                with select_weight_rows(self.training.order):
                    output = self._cross_fit_segment(segment, output)
            self.training = output
        self.pending_outputs = []

    def _cross_fit_segment(self, segment: slice, output: ChainState) -> ChainState:
        """Return `output` with its estimated columns replaced by out-of-fold values."""
        input_order = np.arange(len(self.y)) if self.training.order is None else self.training.order
        folds = self.get_folds()
        unit_ids = None if folds.unit_ids is None else folds.unit_ids[input_order]
        fitted = copy.copy(self.chain)
        fitted.steps, fitted.labels = fitted.steps[segment], fitted.labels[segment.start : segment.stop + 1]
        values = output.restore_order()
        cross_fitter = SegmentCrossFitter(
            Chain(self.contribution.transformer).steps[segment],
            self.training.value,
            self.y.take(input_order),
            as_columns(values if self.training.order is None else take_rows(values, input_order)),
            fitted.get_output_names(),
        )
        if (dependence := cross_fitter.find_dependence()) is None:
            return output
        self.uses_target = True
        if dependence.is_estimated.any():
            self.is_cross_fitted = True
            is_result = isinstance(self.contribution, Feature) and segment.stop == len(self.chain.steps)
            segment_folds = replace(folds, fold_ids=folds.fold_ids[input_order], unit_ids=unit_ids)
            values = cross_fitter.compute_values(dependence, segment_folds, fills_missing=is_result)
            positions = np.argsort(input_order)[slice(None) if output.order is None else output.order]
            output = output._replace(value=_restore_container(take_rows(values, positions), output.value))
        self.selects |= dependence.selects or cross_fitter.uses_full_fit
        return output


class SegmentCrossFitter:
    """Cross-fits the unfitted `steps`, whose fit on all of `value` and `y` gave `output` with `names`."""

    def __init__(
        self, steps: list[Step], value: Any, y: pd.DataFrame, output: Any, names: list[Any] | None
    ) -> None:
        self.steps, self.value, self.y, self.output, self.names = steps, value, y, output, names
        # TargetEncoder and the scores of `ballet.eng` estimate every column, and the same ones in every fold.
        self.is_target_encoder = len(steps) == 1 and (
            isinstance(steps[0], EncoderStep) or hasattr(steps[0].transformer, "estimates_every_column")
        )
        self.uses_full_fit = False
        """Whether a fold's values were taken from, or rotated toward, the fit on all rows."""

    def find_dependence(self) -> Dependence | None:
        if self.is_target_encoder:
            return Dependence(np.ones(self.output.shape[1], dtype=bool))
        is_selector = len(self.steps) == 1 and hasattr(self.steps[0].transformer, "get_support")
        return find_dependence(
            lambda y: self._fit_steps(self.value, y)[1],
            as_columns(self.value),
            self.y,
            self.output,
            is_selector,
        )

    def compute_values(self, dependence: Dependence, folds: Folds, fills_missing: bool) -> Any:
        """Return `output` with out-of-fold values in the estimated columns.

        With `fills_missing`, a non-finite value becomes the median of its fold's training rows.
        """
        indices = np.flatnonzero(dependence.is_estimated)
        estimated = alignment.take_columns(self.output, indices)
        is_classification = not is_regression(self.y)

        def fit_fold(train: np.ndarray, target: pd.DataFrame, test: np.ndarray) -> Any:
            target = add_missing_classes(target, self.y) if is_classification else target
            with select_weight_rows(train):
                chain, trained = self._fit_steps(take_rows(self.value, train), target)
            if any(getattr(step.transformer, "needs_neighbours", False) for step in self.steps):
                values = take_rows(as_columns(chain.transform(self.value)), test)
            else:
                values = as_columns(chain.transform(take_rows(self.value, test)))
            trained = as_columns(trained)
            if fills_missing and not is_finite(matrix := as_matrix(values)):
                values = fill_non_finite(matrix, compute_medians(as_matrix(trained)))
            return self._align_columns(dependence, chain, train, trained, take_rows(estimated, test), values)

        def get_default_values(rows: np.ndarray) -> Any:
            default = dependence.permuted_output
            if default is None or default.shape != self.output.shape:
                default = (
                    self.output * 0
                    if not isinstance(self.output, pd.DataFrame)
                    else self.output.shift(len(self.y))
                )
            columns = take_rows(alignment.take_columns(default, indices), rows)
            return alignment.replace_columns(take_rows(estimated, rows), np.arange(len(indices)), columns)

        values = stack_fold_values(fit_fold, self.y, folds, get_default_values)
        return alignment.replace_columns(self.output, indices, values)

    def _align_columns(
        self,
        dependence: Dependence,
        chain: Chain,
        train: np.ndarray,
        trained: Any,
        defaults: Any,
        values: Any,
    ) -> Any:
        """Return the estimated columns from a fold's `values`, and `defaults` for those that it lacks."""
        indices = np.flatnonzero(dependence.is_estimated)
        fold_names = chain.get_output_names()
        matches = alignment.match_by_name(self.names, fold_names, self.output.shape[1], trained.shape[1])[
            indices
        ]
        rotation = None
        if not self.is_target_encoder:
            sample = np.random.default_rng(SEED).permutation(len(train))[:MAX_ALIGNMENT_ROWS]
            full = alignment.take_columns(take_rows(self.output, train[sample]), indices)
            fold = take_rows(trained, sample)
            if dependence.selects or (matches < 0).all():
                correlated = alignment.match_by_correlation(full, fold)
                matches = matches if correlated is None else correlated
            elif (matches >= 0).all():
                rotation = alignment.find_rotation(full, alignment.take_columns(fold, matches))
        matched = np.flatnonzero(matches >= 0)
        values = alignment.take_columns(values, matches[matched])
        self.uses_full_fit |= rotation is not None or len(matched) < len(matches)
        return alignment.replace_columns(
            defaults, matched, values if rotation is None else as_matrix(values) @ rotation
        )

    def _fit_steps(self, value: Any, y: pd.DataFrame) -> tuple[Chain, Any]:
        chain = Chain(None)
        chain.steps = copy.deepcopy(self.steps)
        result = chain.fit_transform(value, y)
        finalize_steps(chain.steps)
        return chain, result


def _restore_container(values: Any, original: Any) -> Any:
    """Convert `values`, as `as_columns` returns them, to the type and the labels of `original`."""
    if isinstance(original, PANDAS_TYPES):
        frame = as_frame(values).set_axis(original.index)
        return frame.iloc[:, 0].rename(original.name) if isinstance(original, pd.Series) else frame
    if sparse.issparse(original):
        return type(original)(values)
    array = np.asarray(values).reshape(np.shape(original))
    return array.tolist() if isinstance(original, list | tuple) else array
