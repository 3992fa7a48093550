"""The API checks that transform rows individually, reordered, reindexed or modified, and compare the output."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds
from ballet.feature import Feature, FeatureError
from ballet.pipeline.comparison import are_values_equal
from ballet.stage import Stage
from ballet.steps.values import is_finite, take_rows
from ballet.workers.consistency import list_time_columns, require_missing_times
from ballet.workers.probes import (
    create_unseen_category_rows,
    require_finite,
    select_covering_rows,
    select_probe_indices,
)
from ballet.workers.result import Report

# Rows in the probe batch. Chosen by judgment, to bound the cost of these checks on large tables.
_MAX_BATCH_ROW_COUNT = 5000
# Time cutoffs tried for a contribution that reads neighboring rows: the quantiles 0.1, 0.15, ..., 0.9.
_TIME_CUTOFF_COUNT = 17
_NEIGHBOR_ADVICE = (
    "If a row's value depends on neighboring rows, as a lag does, declare it: "
    "Feature(..., uses_neighbours=True)."
)


class RowChecks:
    """Checks that `fitted` reproduces `values`, its output on all of `table`, on subsets of the rows."""

    def __init__(
        self, fitted: Feature | Stage, table: pd.DataFrame, values: Any, folds: Folds, report: Report
    ) -> None:
        self.fitted, self.table, self.values, self.folds, self.report = fitted, table, values, folds, report
        self.rng = np.random.default_rng(0)
        self.single_indices, skewed_indices = select_probe_indices(
            table, values, self.rng, _MAX_BATCH_ROW_COUNT
        )
        # A contribution that reads neighboring rows gets the entire table, in the original order.
        self.batch_indices = np.arange(len(table)) if report.needs_neighbours else skewed_indices
        self.batch = table.iloc[self.batch_indices]
        self.expected_batch_values = take_rows(values, self.batch_indices)

    def iterate_checks(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Yield the name of each applicable check, and a function that raises if it fails."""
        yield "single row", self._check_single_rows
        if self.report.needs_neighbours:
            self.report.notes.append(
                "It declares `uses_neighbours`: a row's value depends on other rows, so transform entire tables."
            )
        else:
            yield "independent of the batch", self._check_batch_independence
        yield "independent of the index", self._check_index_independence
        if self.folds.by == "time":
            yield "independent of later rows", self._check_no_lookahead
        yield "new category", self._check_unseen_category
        if isinstance(self.fitted, Feature) and list_time_columns(self.table, self.fitted.inputs_.names):
            yield "missing time", self._check_missing_times
        yield "pickles", self._check_pickle_round_trip

    def _check_single_rows(self) -> None:
        self.single_row_values = [
            self.fitted.transform_compact(self.table.iloc[[index]]) for index in self.single_indices
        ]
        if self.report.needs_neighbours:
            for row_values in self.single_row_values:
                require_finite(row_values, "rows transformed individually")

    def _check_batch_independence(self) -> None:
        """Test row order and batch composition with one shuffled subset; distinguish them only on failure."""
        shuffled_indices = self.rng.permutation(self.batch_indices)
        shuffled_values = self.fitted.transform_compact(self.table.iloc[shuffled_indices])
        samples = [(shuffled_indices, shuffled_values)]
        samples += zip(self.single_indices[:, None], self.single_row_values, strict=True)
        if self.fitted.has_contributed_code:
            inputs = self.table[list(dict.fromkeys(self.fitted.inputs_.names))]
            batches = select_covering_rows(inputs, self.values, self.rng)
            samples += [(batch, self.fitted.transform_compact(self.table.iloc[batch])) for batch in batches]
        if all(are_values_equal(take_rows(self.values, indices), actual) for indices, actual in samples):
            return
        unshuffled_values = take_rows(
            self.fitted.transform_compact(self.batch), np.searchsorted(self.batch_indices, shuffled_indices)
        )
        if not are_values_equal(unshuffled_values, shuffled_values):
            raise FeatureError(
                "A row's value changes with the order of the rows.",
                f"Return the rows in input order, and do not use row positions. {_NEIGHBOR_ADVICE}",
            )
        raise FeatureError(
            "A row's value changes with the other rows in its batch.",
            "Learn statistics in `fit`, with a step such as SimpleImputer() or StandardScaler(). "
            f"{_NEIGHBOR_ADVICE}",
        )

    def _check_index_independence(self) -> None:
        if any(self.table.index.names):  # A named index is data: a step may group by its levels.
            return
        first_label = 2 * len(self.table) + 7  # Arbitrary, and beyond the labels of a default index.
        reindexed_batch = self.batch.set_axis(pd.RangeIndex(first_label, first_label + len(self.batch)))
        if not are_values_equal(self.expected_batch_values, self.fitted.transform_compact(reindexed_batch)):
            raise FeatureError(
                "A row's value changes with its index label.",
                "New rows can have any index. Compute the values from the columns only.",
            )

    def _check_no_lookahead(self) -> None:
        """Truncate the table at a time cutoff, and compare the values of the remaining rows.

        A one-row lookahead changes only the last row, whose value may match by coincidence, so a contribution
        that reads neighboring rows is tested at several cutoffs.
        """
        times = self.folds.fold_ids if self.folds.unit_ids is None else self.folds.unit_ids
        cutoff_count = _TIME_CUTOFF_COUNT if self.report.needs_neighbours else 1
        for cutoff in np.unique(np.quantile(times, np.linspace(0.1, 0.9, cutoff_count), method="lower")):
            earlier_indices = np.flatnonzero(times <= cutoff)
            actual = self.fitted.transform_compact(self.table.iloc[earlier_indices])
            if not are_values_equal(take_rows(self.values, earlier_indices), actual):
                raise FeatureError(
                    "Its values change when later rows are removed, so it uses future data.",
                    "Use only rows that precede each row's timestamp.",
                )

    def _check_unseen_category(self) -> None:
        if (probe_rows := create_unseen_category_rows(self.table, self.report.inputs)) is None:
            return
        probe_values = self.fitted.transform_compact(probe_rows)
        if isinstance(self.fitted, Feature) and not is_finite(probe_values):
            self.report.notes.append(
                "It returns no finite value for a new category, so the pipeline will use its training median."
            )

    def _check_missing_times(self) -> None:
        for name in list_time_columns(self.table, self.fitted.inputs_.names):
            require_missing_times(cast(Feature, self.fitted), self.table, self.values, name)

    def _check_pickle_round_trip(self) -> None:
        unpickled = pickle.loads(pickle.dumps(self.fitted))
        if not are_values_equal(self.expected_batch_values, unpickled.transform_compact(self.batch)):
            raise FeatureError(
                "It returns different values after it has been pickled and unpickled.",
                "Store what `fit` learns in attributes of the step, not in global variables.",
            )
