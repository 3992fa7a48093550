"""Finds out, by refitting on altered targets, how each output column of a step depends on the target.

A column is *independent* if the target does not affect it. It is *selected* if the target decides which
column or which codes it has, but a row's own target does not affect its value. Any other is *estimated*.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy from scipy.optimize import isotonic_regression

from ballet.data.splitting import SEED
from ballet.pipeline.alignment import take_columns
from ballet.pipeline.comparison import are_values_equal
from ballet.pipeline.fold_fits import permute_target
from ballet.steps.encoders import is_regression
from ballet.steps.values import as_frame, get_columns

# The fraction of targets that the second refit shuffles: few enough that a selection mostly stays the same.
PERTURBED_FRACTION = 0.1
MIN_PERTURBED_ROWS = 20
# Codes change for shuffled and unshuffled rows alike. A difference of the rates above both is leakage.
MAX_CHANGE_RATE_DIFFERENCE = 0.1
MAX_STANDARD_ERRORS = 3
# Codes are small integers. Node IDs of a tree are the sparsest, at about twice the number of leaves.
MAX_CODE_PER_DISTINCT_VALUE = 4
# A column fitted on a shuffled target leaks it if a monotonic function of the column explains a fraction of the
# target's variance. Ranks of 25 rows per category explain the lower bound. Within the bounds, the fraction times
# the row count must exceed what a shallow tree reaches on noise.
LEAKED_VARIANCE_BOUNDS = (0.04, 0.6)
MIN_LEAK_STATISTIC = 25
MIN_LEAK_ROWS = 8
# Of the variance that a column's values explain as categories, ranks and modes explain nearly all
# monotonically. Arbitrary codes, which must not be cross-fitted, do not.
MIN_MONOTONIC_FRACTION = 0.8
# Rows whose input occurs at most this often are also tested alone, since they may be too few to show otherwise.
MAX_RARE_INPUT_COUNT = 5
# Bounds the width of an encoded target. The other classes are rare.
MAX_ENCODED_CLASSES = 10


@dataclass(frozen=True)
class Dependence:
    """`is_estimated` has one flag per output column. `selects` is true if any column is selected."""

    is_estimated: np.ndarray
    selects: bool = False
    permuted_output: Any = None


def as_columns(value: Any) -> Any:
    """Return a step's input or output as a DataFrame, a 2-D array or a sparse array."""
    if sparse.issparse(value):
        return sparse.csr_array(value.reshape(-1, 1) if value.ndim == 1 else value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.reshape(len(value), -1)
    return as_frame(value).infer_objects()


def find_dependence(
    refit: Callable[[pd.DataFrame], Any], value: Any, y: pd.DataFrame, output: Any, is_selector: bool
) -> Dependence | None:
    """Classify the columns of `output`, or return None if all are independent.

    Parameters
    ----------
    refit : callable
        Fits a copy of the step on `value` and the given target, and returns its output for `value`.
    value, output
        The step's input and its output after a fit on `y`, as `as_columns` returns them.
    is_selector : bool
        Whether the step is known to return a subset of its input columns.
    """
    permuted_output = _try_refit(refit, permuted_target := permute_target(y))
    if permuted_output is not None and are_values_equal(output, permuted_output):
        return None
    if is_selector:
        return Dependence(np.zeros(output.shape[1], dtype=bool), selects=True)
    digests = _hash_columns(output)
    is_dependent = ~np.isin(digests, _hash_columns(permuted_output))
    is_selected = np.isin(digests, _hash_columns(value))
    if (is_dependent & ~is_selected).any():
        perturbed_target, is_perturbed = _perturb_target(y)
        perturbed_output = _try_refit(refit, perturbed_target)
        is_stable = np.isin(digests, _hash_columns(perturbed_output))
        if perturbed_output is not None and perturbed_output.shape == output.shape:
            pairs = zip(_iterate_columns(output), _iterate_columns(perturbed_output), strict=True)
            is_stable |= [_is_code_column(*pair, is_perturbed) for pair in pairs]
        is_candidate = is_stable & is_dependent & ~is_selected
        if is_candidate.any() and permuted_output is not None and permuted_output.shape == output.shape:
            indices = np.flatnonzero(is_candidate)
            is_stable[indices] = ~_find_leaks(take_columns(permuted_output, indices), permuted_target, value)
        if is_candidate.any() and _singles_out_rows(take_columns(output, np.flatnonzero(is_candidate))):
            is_stable &= ~is_candidate
        is_selected |= is_stable
    # If every column also appears for the permuted target, the target chose their number or their order.
    selects = bool((is_dependent & is_selected).any() or not is_dependent.any())
    return Dependence(is_dependent & ~is_selected, selects, permuted_output)


def _try_refit(refit: Callable[[pd.DataFrame], Any], y: pd.DataFrame) -> Any:
    try:
        return as_columns(refit(y))
    except Exception:  # A fit that fails only for another target depends on the target.
        return None


def _perturb_target(y: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Shuffle some targets. Return the new target, and a mask of the rows whose target changed.

    The rows are spread over the target's quantiles and its distinct values, so a rare class is included.
    """
    codes = pd.factorize(y.iloc[:, 0], sort=True)[0]
    generator = np.random.default_rng(SEED)
    order = np.lexsort((generator.random(len(y)), codes))
    count = max(MIN_PERTURBED_ROWS, int(PERTURBED_FRACTION * len(y))) // 2
    quantiles = np.linspace(0, len(y) - 1, count).astype(int)
    distinct_values = np.searchsorted(codes[order], np.linspace(0, codes.max(), count).round())
    rows = order[np.union1d(quantiles, distinct_values)]
    positions = np.arange(len(y))
    positions[rows] = np.roll(rows, len(rows) // 2)
    return y.take(positions).set_axis(y.index), codes[positions] != codes


def _is_code_column(column: np.ndarray, perturbed_column: np.ndarray, is_perturbed: np.ndarray) -> bool:
    """Return whether `column` has labels or integer codes that do not change with each row's own target."""
    if is_perturbed.all() or not is_perturbed.any():
        return False
    if column.dtype.kind in "biuf":
        codes = np.unique(column).astype(float)
        if not np.isin(codes, np.arange(MAX_CODE_PER_DISTINCT_VALUE * len(codes) + 1)).all():
            return False
    is_changed = column != perturbed_column
    difference = is_changed[is_perturbed].mean() - is_changed[~is_perturbed].mean()
    standard_error = is_changed.std() * np.sqrt(1 / is_perturbed.sum() + 1 / (~is_perturbed).sum())
    return bool(difference < max(MAX_CHANGE_RATE_DIFFERENCE, MAX_STANDARD_ERRORS * standard_error))


def _singles_out_rows(output: Any) -> bool:
    """Return whether `output` is constant but for a few rows, too few for the tests of leakage to have power."""
    is_exceptional = np.zeros(output.shape[0], dtype=bool)
    for column in _iterate_columns(output):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        is_exceptional |= codes != np.bincount(codes).argmax()
        if is_exceptional.sum() >= MAX_RARE_INPUT_COUNT:
            return False
    return bool(is_exceptional.any())


def encode_target_matrix(y: pd.DataFrame) -> np.ndarray:
    """Return the target's ranks as one column, or the indicators of its classes."""
    target = y.iloc[:, 0]
    if is_regression(y):
        return target.rank(pct=True).to_numpy(float)[:, None]
    classes = target.value_counts().index[:MAX_ENCODED_CLASSES]
    return np.column_stack([target == label for label in classes[int(len(classes) == 2) :]]).astype(float)


def _find_leaks(output: Any, shuffled_target: pd.DataFrame, value: Any) -> np.ndarray:
    """Flag the columns of `output`, from a fit on `value` and `shuffled_target`, that reveal that target."""
    targets = encode_target_matrix(shuffled_target)
    subsets = [np.arange(len(targets))]
    if not sparse.issparse(value):
        inputs = pd.DataFrame(dict(enumerate(_iterate_columns(value))))
        row_ids = pd.factorize(pd.util.hash_pandas_object(inputs, index=False))[0]
        subsets.append(np.flatnonzero(np.bincount(row_ids)[row_ids] <= MAX_RARE_INPUT_COUNT))
    return np.array(
        [
            any(
                _predicts_monotonically(column[rows], target[rows])
                for rows in subsets
                for target in targets.T
            )
            for column in _iterate_columns(output)
        ]
    )


def _predicts_monotonically(column: np.ndarray, target: np.ndarray) -> bool:
    if len(target) < MIN_LEAK_ROWS or not np.ptp(target):
        return False
    codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    weights = np.bincount(codes) / len(codes)
    means = np.bincount(codes, (target - target.mean()) / target.std()) / np.bincount(codes)
    explained = max(weights @ isotonic_regression(sign * means, weights=weights).x ** 2 for sign in (1, -1))
    threshold = np.clip(MIN_LEAK_STATISTIC / len(codes), *LEAKED_VARIANCE_BOUNDS)
    return bool(explained >= max(threshold, MIN_MONOTONIC_FRACTION * weights @ means**2))


def _iterate_columns(value: Any) -> Iterator[np.ndarray]:
    if sparse.issparse(value):
        matrix = sparse.csc_array(value)
        for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
            column = np.zeros(matrix.shape[0])
            column[matrix.indices[start:stop]] = matrix.data[start:stop]
            yield column
    elif isinstance(value, np.ndarray):
        yield from value.T
    else:
        for series in get_columns(value):
            is_numeric = series.dtype.kind in "biuf"
            yield (
                series.to_numpy(float, na_value=np.nan) if is_numeric else series.astype(str).to_numpy(object)
            )


def _hash_columns(value: Any) -> np.ndarray:
    """Return one digest per column of `value`, which is the same for a dense and a sparse column."""
    if value is None:
        return np.array([], dtype="S16")
    if sparse.issparse(value):
        matrix = sparse.csc_array(value, dtype=float, copy=True)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        entries = zip(
            *(np.split(array, matrix.indptr[1:-1]) for array in (matrix.indices, matrix.data)), strict=True
        )
        return np.array([_hash_entries(rows, numbers) for rows, numbers in entries], dtype="S16")
    columns = (
        column if column.dtype.kind in "biuf" else pd.util.hash_array(column)
        for column in _iterate_columns(value)
    )
    return np.array(
        [_hash_entries(np.flatnonzero(column), column[column != 0]) for column in columns], dtype="S16"
    )


def _hash_entries(rows: np.ndarray, numbers: np.ndarray) -> bytes:
    content = rows.astype(np.int64).tobytes() + np.nan_to_num(numbers.astype(float), nan=np.inf).tobytes()
    return hashlib.blake2b(content, digest_size=16).digest()
