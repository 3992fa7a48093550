"""Guards against gains that come from refitting the model, or from out-of-fold values, and not from information."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ballet.data.arrays import FeatureMatrix, Matrix
from ballet.selection.entities import MAX_COMPARED_WIDTH, MAX_MATCHED_WIDTH, find_entities
from ballet.selection.models import convert_to_dense
from ballet.selection.sample import Sample

CORRELATION_ROW_COUNT = 1_000
SHUFFLE_BLOCK_ROW_COUNT = 4
PAIR_VARIANCE_FACTOR = 2
"""Each pair of rows enters the score of out-of-fold values twice: either row's target informs the other's value."""

MIN_TIME_MATCHED_CORRELATION = 0.5
"""Under a time split, a less correlated column is shuffled among all rows or entities. Chosen by judgment.

Rows that are adjacent in a key or a time include later ones, whose history holds the row's own target.
"""


def create_control(
    sample: Sample, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]
) -> FeatureMatrix:
    """Return `candidate` with each column shuffled among rows that are adjacent in the closest `accepted` column.

    If `candidate` is noise, or a copy of an accepted column with any amount of noise, the control is
    exchangeable with it. Otherwise, the control lacks what `candidate` adds. If `candidate` persists within
    entities, they exchange their entire series, so that the control identifies them as well as it does.
    """
    rng, row_count = np.random.default_rng(0), sample.total_row_count
    permutation = rng.permutation(row_count)
    comparable = [feature for feature in accepted if feature.width <= MAX_COMPARED_WIDTH]
    if candidate.width > MAX_MATCHED_WIDTH or not comparable:
        return replace(candidate, matrix=candidate.matrix[permutation])
    rows = permutation[:CORRELATION_ROW_COUNT]
    accepted_ranks = np.hstack([_standardize_ranks(feature.matrix[rows]) for feature in comparable])
    correlations = _standardize_ranks(candidate.matrix[rows]).T @ accepted_ranks
    sources = [(feature, index) for feature in comparable for index in range(feature.width)]
    # Each row takes the value of the next row in its block.
    positions = np.arange(row_count)
    block_starts = positions - positions % SHUFFLE_BLOCK_ROW_COUNT
    successors = np.minimum(block_starts + (positions + 1) % SHUFFLE_BLOCK_ROW_COUNT, row_count - 1)
    values = convert_to_dense(candidate.matrix)
    control = values[permutation]
    if entities := find_entities(sample, candidate, accepted):
        control[sample.rows] = values[sample.rows][entities.exchange_rows(sample.folds.unit_ids, rng)]
        if entities.is_static:
            return replace(candidate, matrix=control)
    for column, closest in enumerate(np.abs(correlations).argmax(axis=1)):
        if sample.folds.by == "time" and abs(correlations[column, closest]) < MIN_TIME_MATCHED_CORRELATION:
            continue
        feature, index = sources[closest]
        order = permutation[
            np.argsort(convert_to_dense(feature.matrix[:, [index]])[permutation, 0], kind="stable")
        ]
        control[order, column] = values[order[successors], column]
    return replace(candidate, matrix=control)


def compute_stacking_p_value(
    sample: Sample, candidate: FeatureMatrix, margins: np.ndarray, gradients: np.ndarray
) -> float:
    """Test whether the out-of-fold `candidate` is linearly related to the loss's `gradients` at the held-out `margins`.

    A refitted model can exploit out-of-fold values: those of its training rows depend on the targets of its test
    rows. This score test fits nothing that could, because a row's values and margins come from the other folds.
    """
    columns = convert_to_dense(sample.select_rows(candidate)[sample.test_rows])
    fold_ids = sample.folds.fold_ids[sample.test_rows]
    fold_indicators = fold_ids[:, None] == np.unique(fold_ids)
    # The gradients of the classes sum to 0, so the last one adds nothing.
    column_count = max(margins.shape[1] - 1, 1)
    covariates = np.hstack([fold_indicators, (margins - margins.mean(axis=0)) / (margins.std() or 1)])
    columns, gradients = (
        values - covariates @ np.linalg.lstsq(covariates, values)[0]
        for values in (columns / np.maximum(columns.std(axis=0), 1e-300), gradients[:, :column_count])
    )
    scores = (columns[:, :, None] * gradients[:, None, :]).reshape(len(columns), -1)
    coefficients, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(scores)), rcond=1e-6)
    statistic = (scores @ coefficients).sum()
    return float(chdtrc(rank, statistic / PAIR_VARIANCE_FACTOR)) if rank else 1.0


def _standardize_ranks(matrix: Matrix) -> np.ndarray:
    columns = convert_to_dense(matrix)
    sorted_columns = np.sort(columns, axis=0)
    ranks = np.column_stack(
        [np.searchsorted(levels, column) for levels, column in zip(sorted_columns.T, columns.T, strict=True)]
    )
    centered = ranks - ranks.mean(axis=0)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1)
