"""The regressions into which the probe decomposes the target, and the sum of their log-losses."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from ballet.data.arrays import Folds
from ballet.selection.probe.regression import MIN_VARIANCE, compute_log_loss
from ballet.selection.sample import Sample, Subproblem, compute_midrank_quantiles

MIN_POINT_MASS_FRACTION = 0.5
"""If one value has this fraction of the rows, the normal scores mostly measure whether a row has that value."""
MIN_MAGNITUDE_ROW_COUNT = 20
LOG_ODDS_CLIP_MARGIN = 2
"""Predicted log-odds are clipped to log(row_count) plus this margin, which bounds the loss of one row."""

_subproblems_by_sample: WeakKeyDictionary[Sample, list[Subproblem]] = WeakKeyDictionary()


def build_subproblems(sample: Sample) -> list[Subproblem]:
    """Return the subproblems of `sample`, with a hurdle model for a numeric target that has a point mass."""
    if sample not in _subproblems_by_sample:
        subproblems = sample.subproblems
        _subproblems_by_sample[sample] = (
            subproblems if sample.is_classification else _split_point_mass(sample)
        )
    return _subproblems_by_sample[sample]


def _split_point_mass(sample: Sample) -> list[Subproblem]:
    """Return the regressions of whether the target differs from its mode, and of its magnitude where it does."""
    (subproblem,) = sample.subproblems
    _, level_ids, counts = np.unique(sample.target, return_inverse=True, return_counts=True)
    is_off_mode = level_ids != counts.argmax()
    rows = np.flatnonzero(is_off_mode)
    _, level_ids, counts = np.unique(level_ids[rows], return_inverse=True, return_counts=True)
    if (
        len(rows) > (1 - MIN_POINT_MASS_FRACTION) * sample.row_count
        or len(rows) - counts.max() < MIN_MAGNITUDE_ROW_COUNT
    ):
        return [subproblem]
    magnitude = replace(
        subproblem,
        rows=rows,
        response=standardize_values(ndtri(compute_midrank_quantiles(counts))[level_ids]),
        splits=subproblem.splits and Folds(sample.folds.by, sample.folds.fold_ids[rows]).get_splits(),
        cluster_ids=None if subproblem.cluster_ids is None else subproblem.cluster_ids[rows],
        inner_fold_ids=subproblem.inner_fold_ids[rows],
    )
    return [replace(subproblem, response=standardize_values(is_off_mode)), magnitude]


def standardize_values(values: np.ndarray) -> np.ndarray:
    """Return the z-scores of the non-constant `values` along their last axis, without overflow."""
    scaled = values / np.abs(values).max(axis=-1, keepdims=True)
    scaled -= scaled.mean(axis=-1, keepdims=True)
    return scaled / scaled.std(axis=-1, keepdims=True)


def compute_row_losses(
    sample: Sample, subproblems: Sequence[Subproblem], predictions: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each test row's log-loss, given one array of `predictions` for each of `subproblems`."""
    losses, is_test = np.zeros(sample.row_count), np.zeros(sample.row_count, dtype=bool)
    is_test[sample.test_rows] = True
    max_log_odds = np.log(sample.row_count) + LOG_ODDS_CLIP_MARGIN
    for subproblem, values in zip(subproblems, predictions, strict=True):
        if subproblem.is_binary:
            log_odds = np.clip(values, -max_log_odds, max_log_odds)
            losses[subproblem.rows] += compute_log_loss(subproblem.response, log_odds)
        elif is_test[subproblem.rows].any():
            squares = (subproblem.response - values) ** 2 + MIN_VARIANCE
            variance = squares.mean(where=is_test[subproblem.rows])
            losses[subproblem.rows] += (np.log(2 * np.pi * variance) + squares / variance) / 2
    return losses[sample.test_rows]
