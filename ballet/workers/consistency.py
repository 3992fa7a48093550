"""The API checks that a feature's values mean the same in training and in serving."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.arrays import Folds, Matrix
from ballet.feature import Feature, FeatureError
from ballet.steps.values import to_dense

# The relation of a column to the target is estimated as the target's mean in this many quantile bins.
_BIN_COUNT = 8
# Bounds the cost for a wide feature. Its columns come from the same steps, so a sample represents them.
_MAX_COLUMN_COUNT = 32
# The check fails if serving loses this fraction of the R² that training shows, and at least `_MIN_R2_LOSS`.
# Both were chosen by judgment.
_MAX_RELATIVE_R2_LOSS = 0.5
_MIN_R2_LOSS = 0.05
# The minimum int64 in microseconds is 290,000 years before 1970: over 1,000 times the range of any table.
_MAX_RANGE_MULTIPLE = 1000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def require_same_meaning(training: Matrix, serving: Matrix, targets: np.ndarray, folds: Folds) -> None:
    """Raise if a model of `targets` that is fitted on a column of `training` fails on that column of `serving`.

    `serving` is in-sample, so the model should do at least as well on it. The targets are centered within each
    fold, and so are the values unless the folds are random, because a fold's level is not a property of a row.
    """
    if (rows := folds.find_distinct_rows()) is not None:  # The noise level assumes independent rows.
        training, serving, targets = training[rows], serving[rows], targets[rows]
        folds = Folds(folds.by, folds.fold_ids[rows])
    targets = _center_within_folds(targets, folds)
    targets = targets / max(float(np.linalg.norm(targets)), np.finfo(float).tiny)
    noise_r2 = 2 * _BIN_COUNT / len(targets)
    differing_indices = np.flatnonzero(np.asarray(abs(training - serving).sum(axis=0)))
    for index in differing_indices[:: 1 + len(differing_indices) // _MAX_COLUMN_COUNT]:
        columns = np.column_stack([to_dense(values[:, [index]]) for values in (training, serving)])
        columns = columns if folds.by == "random" else _center_within_folds(columns, folds)
        edges = np.unique(np.quantile(columns[:, 0], np.arange(1, _BIN_COUNT) / _BIN_COUNT))
        training_bins, serving_bins = np.searchsorted(edges, columns.T)
        bin_means = (
            pd.DataFrame(targets).groupby(training_bins).mean().reindex(range(_BIN_COUNT), fill_value=0)
        )
        training_r2, serving_r2 = (
            1 - ((targets - bin_means.to_numpy()[bins]) ** 2).sum() for bins in (training_bins, serving_bins)
        )
        # A model of noise can have a negative R² on in-sample values, which says nothing about their meaning.
        if training_r2 - max(serving_r2, 0) > max(
            _MAX_RELATIVE_R2_LOSS * training_r2, _MIN_R2_LOSS + noise_r2
        ):
            raise FeatureError(
                f"Column {index + 1} has a different meaning in training and in serving: a model fitted on its "
                "out-of-fold values does not work on the values from the fit on all rows.",
                "Return a quantity that is comparable between fits on different rows, such as a mean or a "
                "probability, and not a total or an arbitrary code.",
            )


def _center_within_folds(matrix: np.ndarray, folds: Folds) -> np.ndarray:
    return matrix - pd.DataFrame(matrix).groupby(folds.fold_ids).transform("mean").to_numpy()


def list_time_columns(table: pd.DataFrame, names: list[Any]) -> list[Any]:
    """Return those of `names` whose columns have timestamps, durations or ISO dates."""
    return [name for name in dict.fromkeys(names) if _is_time_column(table[name])]


def _is_time_column(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind in "mM"
    first_value = column.iloc[int(column.notna().argmax())]
    return isinstance(first_value, str) and bool(_ISO_DATE.match(first_value))


def require_missing_times(fitted: Feature, table: pd.DataFrame, values: Matrix, name: Any) -> None:
    """Raise if `fitted`, whose output for `table` is `values`, casts a missing time in column `name` to a number."""
    complete_indices = np.flatnonzero(table[name].notna())
    row = table.iloc[complete_indices[:1]].copy()
    row[name] = row[name].shift(1)
    try:
        actual = fitted.transform(row)
    except Exception:  # The pipeline gives the training medians to such a row.
        return
    minimum, maximum = (
        to_dense(extreme(axis=0)) for extreme in (values[complete_indices].min, values[complete_indices].max)
    )
    distance = np.maximum(minimum - actual, actual - maximum)
    if (
        (maximum > minimum) & np.isfinite(actual) & (distance > _MAX_RANGE_MULTIPLE * (maximum - minimum))
    ).any():
        raise FeatureError(
            f"A missing value in {name!r} gives a value far outside the range of all others. Casting NaT to an "
            "integer gives -9.2e18.",
            "Use DaysSince(), DaysBetween() or .dt.total_seconds(), which return NaN for it, and then an imputer.",
        )
