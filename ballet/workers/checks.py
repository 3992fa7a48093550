"""The API checks on an imported contribution. They run in a worker and minimize the number of fits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds
from ballet.data.context import FitContext, use_fit_context
from ballet.data.history import allow_stale_history
from ballet.data.splitting import create_random_folds
from ballet.data.timeline import Timeline
from ballet.feature import Feature, FeatureError
from ballet.pipeline.comparison import are_values_equal
from ballet.pipeline.cross_fitting import FitResult, fit_contribution
from ballet.pipeline.dependence import encode_target_matrix
from ballet.pipeline.evaluation import compute_evaluation_values, compute_refitted_values
from ballet.pipeline.outcomes import add_outcomes, list_outcome_steps
from ballet.stage import Stage
from ballet.steps.inputs import read_column
from ballet.steps.values import take_rows
from ballet.steps.weights import select_weight_rows, use_sample_weights
from ballet.verdict import Check
from ballet.workers.consistency import require_same_meaning
from ballet.workers.outcome_check import find_outcome_leak
from ballet.workers.point_in_time import PointInTimeCheck, RecordingTables
from ballet.workers.probes import depends_on_held_out_rows, require_finite
from ballet.workers.result import Report
from ballet.workers.row_checks import RowChecks


@dataclass(frozen=True)
class CheckInputs:
    """The data that a contribution is checked on."""

    table: pd.DataFrame
    target: pd.DataFrame
    folds: Folds
    context: FitContext
    timeline: Timeline | None = None
    weights: np.ndarray | None = None
    is_staged: bool = False
    """Whether `table` is the output of a stage."""


class CheckRunner:
    """Runs the API checks, records those that pass in `report`, and stores the output in `values`.

    A failing check raises an exception, and `current_check` is then its name. `hidden_columns` maps each column
    that contributions cannot read to the reason, and `max_width` limits a feature's column count. `list_opened_tables`
    returns the names of the side tables whose files the contribution has opened.
    """

    contribution: Any = None
    values: Any = None

    def __init__(
        self,
        inputs: CheckInputs,
        report: Report,
        hidden_columns: Mapping[str, str] = {},
        max_width: int | None = None,
        list_opened_tables: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.side_tables = RecordingTables(inputs.context.tables)
        self.inputs = replace(inputs, context=replace(inputs.context, tables=self.side_tables))
        self.report = report
        self.hidden_columns = hidden_columns
        self.max_width = max_width
        self.list_opened_tables = list_opened_tables
        self.current_check = ""

    @contextmanager
    def record_check(self, name: str) -> Iterator[None]:
        """Record the check `name` as passed unless the block raises."""
        self.current_check = name
        yield
        self.report.checks.append(Check(group="api", name=name, passed=True))

    @allow_stale_history()
    def run_checks(self, contribution: Feature | Stage, run_all_checks: bool) -> None:
        """Check `contribution`. Without `run_all_checks`, run only what is needed to compute its values."""
        with use_sample_weights(self.inputs.weights):
            self._run_checks(contribution, run_all_checks)

    def _run_checks(self, contribution: Feature | Stage, run_all_checks: bool) -> None:
        self.contribution = contribution
        with self.record_check("inputs exist"):
            self._select_input_columns()
            self._record_metadata()
        with self.record_check("fits"):
            result = self._fit_clone(needs_training_values=True)
        fitted, values = result.fitted, result.serving_values
        with self.record_check("numeric and finite"):
            self._require_valid_output(values)
        self.report.notes = list(fitted.notes_)
        if isinstance(fitted, Feature):
            self.report.columns = [str(name) for name in fitted.get_feature_names_out()]
        self.values = values
        if run_all_checks:
            with self.record_check("transforms"):
                repeated_values = fitted.transform_compact(self.table)
            with self.record_check("deterministic"):
                self._require_repeatable(values, repeated_values)
            row_checks = RowChecks(fitted, self.table, values, self.inputs.folds, self.report)
            for name, run_check in row_checks.iterate_checks():
                with self.record_check(name):
                    run_check()
        with self.record_check("unseen rows"):
            self._check_held_out_rows(result, run_all_checks)
        if run_all_checks and isinstance(fitted, Feature) and result.training_values is not values:
            with (
                self.record_check("same meaning in training and serving"),
                use_fit_context(self.inputs.context),
            ):
                targets = encode_target_matrix(self.inputs.target)
                require_same_meaning(result.training_values, values, targets, self.inputs.folds)
        self.report.reads_outcomes = bool(list_outcome_steps([fitted])) or self._reads_timed_table()
        if reason := find_outcome_leak(fitted, self.table, self.inputs.folds, self.inputs.timeline):
            self.report.review_reasons.append(reason)
        # A stage can shift the times that an accepted feature passes to a side table.
        if (timeline := self.inputs.timeline) and (run_all_checks or self.inputs.is_staged):
            check = PointInTimeCheck(result, self.table, self.inputs.target, self.inputs.context, timeline)
            for name in sorted(self.side_tables.read_names.union(self.list_opened_tables())):
                check.check_table(name, self.report)

    def _reads_timed_table(self) -> bool:
        """Return whether a side table was read whose rows, like the project's, have a time."""
        timeline, tables = self.inputs.timeline, self.side_tables
        return timeline is not None and any(
            None not in timeline.find_time_columns(name, tables[name]) for name in list(tables.read_names)
        )

    def _select_input_columns(self) -> None:
        """Set `table` to the columns that the contribution reads; raise if one is hidden or does not exist."""
        contribution, table = self.contribution, self.inputs.table
        declared_input = [contribution.input] if isinstance(contribution.input, str) else contribution.input
        for column in declared_input if isinstance(declared_input, list | tuple) else []:
            if column in self.hidden_columns:
                raise FeatureError(
                    f"Its input {column!r} is {self.hidden_columns[column]}, which features cannot read.",
                    "Build the feature from the other columns.",
                )
            read_column(table, column)
        columns = contribution.input_columns(table)
        has_static_input = isinstance(contribution, Feature) and not callable(declared_input)
        self.table = table[list(dict.fromkeys(columns))] if has_static_input else table
        self.report.inputs = [str(column) for column in columns]

    def _record_metadata(self) -> None:
        contribution = self.contribution
        self.report.steps = list(contribution.step_names)
        self.report.title = contribution.name and str(contribution.name)
        self.report.description = contribution.description and str(contribution.description)
        self.report.needs_neighbours = contribution.needs_neighbours

    def _fit_clone(
        self, indices: np.ndarray | None = None, needs_training_values: bool = False
    ) -> FitResult[Any]:
        """Fit a clone as the pipeline does, on the rows at `indices` or by default on all rows."""
        table, target, folds = self.table, self.inputs.target, self.inputs.folds
        if indices is not None:
            table, target, folds = (
                table.take(indices),
                target.take(indices),
                create_random_folds(len(indices)),
            )
        with select_weight_rows(indices):
            return fit_contribution(
                self.contribution, table, target, lambda: folds, self.inputs.context, needs_training_values
            )

    def _require_valid_output(self, values: Any, row_description: str = "rows") -> None:
        """Raise if a feature's `values` exceed `max_width` or are not finite. A stage's table always passes."""
        if isinstance(values, pd.DataFrame):
            return
        if self.max_width and values.shape[1] > self.max_width:
            raise FeatureError(
                f"It has {values.shape[1]:,} columns; the limit is {self.max_width:,} (`limits.width`).",
                "Group infrequent categories, as with OneHotEncoder(max_categories=50), or use TargetEncoder().",
            )
        require_finite(values, row_description)

    def _require_repeatable(self, values: Any, repeated_values: Any) -> None:
        """Raise unless `values` equals both `repeated_values` and the output of a second fit."""
        if not (
            are_values_equal(values, repeated_values)
            and are_values_equal(values, self._fit_clone().serving_values)
        ):
            raise FeatureError(
                "Two runs on the same rows returned different values.",
                "Pass random_state=0 to every step that accepts it, and do not use the current time or "
                "unseeded random numbers.",
            )

    def _check_held_out_rows(self, result: FitResult[Any], run_all_checks: bool) -> None:
        """Transform the last fold after a fit without it; switch to out-of-fold values if in-sample ones leak."""
        inputs = self.inputs
        may_learn_from_later_rows = inputs.folds.by in ("time", "holdout") and not result.selects
        learns_from_later_rows = False
        if run_all_checks or may_learn_from_later_rows:
            train_indices, test_indices = inputs.folds.get_splits()[-1]
            fold_estimator = self._fit_clone(train_indices).fitted
            add_outcomes(fold_estimator, self.table, inputs.target.iloc[:, 0])
            if self.report.needs_neighbours:
                held_out_values = take_rows(fold_estimator.transform_compact(self.table), test_indices)
            else:
                held_out_values = fold_estimator.transform_compact(self.table.iloc[test_indices])
            if run_all_checks:
                self._require_valid_output(held_out_values, "rows that it was not fitted on")
            learns_from_later_rows = may_learn_from_later_rows and depends_on_held_out_rows(
                take_rows(result.training_values, test_indices), held_out_values
            )
        if result.uses_target or learns_from_later_rows:
            self.report.out_of_fold = True
            reason = (
                "Its fit uses the target" if result.uses_target else "Its fit learns from the held-out rows"
            )
            self.report.notes.append(
                f"{reason}, so it is evaluated on out-of-fold values: each row's value comes from a fit "
                "without that row."
            )
            compute_values = compute_refitted_values if learns_from_later_rows else compute_evaluation_values
            self.values = compute_values(result, self.table, inputs.target, inputs.folds, inputs.context)
            is_predicted = (
                result.selects and not learns_from_later_rows and self.values is not result.serving_values
            )
            if is_predicted and isinstance(result.fitted, Feature):
                self.report.evaluated_columns = [
                    f"prediction_{index}" for index in range(self.values.shape[1])
                ]
                self.report.notes.append(
                    "It selects different columns in different folds, so it is evaluated on the predictions of "
                    "models fitted on each fold's columns."
                )
