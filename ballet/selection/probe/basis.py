"""Basis expansion of a feature's columns. It uses ranks, so it is invariant to monotone transformations."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ballet.data.arrays import FeatureMatrix
from ballet.errors import BalletError
from ballet.selection.probe.wide import compute_wide_fingerprint, scale_wide_matrix
from ballet.selection.sample import Sample, compute_midrank_quantiles

MAX_EXPANDED_WIDTH = 64
"""Columns. A wider feature's linear effects enter the probe as one ridge prediction (see `wide.py`)."""
MIN_WIDE_ORDINAL_DENSITY = 0.05
"""A wide feature's column with a smaller fraction of nonzero values, such as a rare token, gets no curve."""
MAX_WIDE_ORDINAL_CELL_COUNT = 30_000_000
"""Rows times the columns of one wide feature that are screened for curves, which bounds their memory to 150 MB."""
QUANTIZATION_QUANTILES = ndtr(np.linspace(-2.6, 2.6, 23))
"""The interval edges of a wide feature's columns. Equal steps in normal score resolve the tails."""
QUANTIZATION_ROW_COUNT = 2_000
MAX_BIN_COUNT = 64
"""A column with at most this many distinct values gets one bin per value; others get quantile bins."""
QUANTILE_BIN_COUNT = 24
COSINE_COUNT = 6
"""Columns in the smooth basis of one input column."""
SMOOTH_BASIS_SIZE = COSINE_COUNT + 2
"""The intercept, the linear term and the smooth basis. They span any function of this many bins."""
MIN_NONLINEAR_BIN_COUNT = 4
"""A column with fewer bins gets no squared factor and no tensor product."""
MAX_ORDINAL_FACTORS = 24
"""Interaction factors per feature from its ordinal columns, linear and squared together."""
MAX_INDICATOR_FACTORS = 6
"""Interaction factors per feature from its binary columns."""
MIN_INDICATOR_SUM_OF_SQUARES = 10
"""Approximately the rows in the minority level. A rarer indicator is not an interaction factor: its
standardized values are so large that a few rows would make an interaction significant."""
MAX_SQUARED_FACTOR = 6
"""The clipping limit of a squared z-score, which bounds the influence of outliers."""
MAX_Z_SCORE = 6
"""The clipping limit of out-of-fold values, in standard deviations."""


def compute_cosine_basis(normal_scores: np.ndarray) -> np.ndarray:
    """Return cos(k π q) for k = 1 to `COSINE_COUNT`, where q is the quantile of each of `normal_scores`."""
    cosines = np.empty((COSINE_COUNT + 1, len(normal_scores)))
    cosines[0], cosines[1] = 1, np.cos(np.pi * ndtr(normal_scores))
    for order in range(2, COSINE_COUNT + 1):
        cosines[order] = 2 * cosines[1] * cosines[order - 1] - cosines[order - 2]
    return cosines[1:]


def compute_smooth_basis(normal_scores: np.ndarray) -> np.ndarray:
    """Return cosines of `normal_scores`, scaled by 1 / sqrt(frequency), with a quadratic as the last column."""
    columns = compute_cosine_basis(normal_scores) / np.sqrt(np.arange(1, COSINE_COUNT + 1))[:, None]
    columns[-1] = (normal_scores**2 - 1) / 2
    return columns


@dataclass(eq=False)
class OrdinalColumn:
    """A column with more than two distinct values."""

    index: int
    """The index in `Basis.linear_columns`, or any unique index in a wide feature."""
    normal_scores: np.ndarray
    bin_ids: np.ndarray
    bin_count: int

    @cached_property
    def binned_basis(self) -> np.ndarray:
        """The intercept, the linear term and the smooth basis, evaluated at each bin's mean normal score."""
        counts = np.bincount(self.bin_ids, minlength=MAX_BIN_COUNT)
        bin_means = np.bincount(self.bin_ids, self.normal_scores, MAX_BIN_COUNT) / np.maximum(counts, 1)
        smooth_columns = compute_smooth_basis(bin_means) * (self.bin_count > SMOOTH_BASIS_SIZE)
        return np.vstack([np.ones(MAX_BIN_COUNT), bin_means, smooth_columns])

    @cached_property
    def cosine_basis(self) -> np.ndarray:
        return compute_cosine_basis(self.normal_scores).astype(np.float32)


@dataclass(eq=False)
class Basis:
    """The basis expansion of one feature."""

    name: str
    linear_columns: np.ndarray
    """Normal scores of the ordinal columns, and centered indicators of the binary columns."""
    fingerprints: list[bytes] = field(default_factory=list)
    """One hash per linear column, or one for a wide feature. Monotone transformations have equal hashes."""
    ordinal_columns: list[OrdinalColumn] = field(default_factory=list)
    out_of_fold: bool = False
    wide_matrix: Any = None
    """The scaled matrix of a feature wider than `MAX_EXPANDED_WIDTH`, which has no linear columns."""

    def estimate_max_explained(self, responses: np.ndarray) -> float:
        """Return an approximate upper bound on the sum of squares of `responses` that the feature explains."""
        linear_columns = self.linear_columns
        if self.wide_matrix is not None or len(linear_columns) > 1:
            return np.inf
        if not self.ordinal_columns:
            return float(((linear_columns @ responses.T) ** 2).sum() / max((linear_columns**2).sum(), 1e-12))
        bin_ids = self.ordinal_columns[0].bin_ids.astype(np.intp)
        return float(
            sum(np.bincount(bin_ids, response) ** 2 @ (1 / np.bincount(bin_ids)) for response in responses)
        )

    @cached_property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The standardized factors of interaction terms, and the index of each factor's linear column."""
        if self.out_of_fold or not len(self.linear_columns):
            return self.linear_columns[:0], np.zeros(0, dtype=int)
        ordinal_indices = [column.index for column in self.ordinal_columns]
        linear_indices = ordinal_indices[:MAX_ORDINAL_FACTORS]
        squared_indices = [
            column.index for column in self.ordinal_columns if column.bin_count >= MIN_NONLINEAR_BIN_COUNT
        ][: MAX_ORDINAL_FACTORS - len(linear_indices)]
        scales = self.linear_columns.std(axis=1, dtype=float)
        indicator_indices = np.delete(np.arange(len(scales)), ordinal_indices)
        descending_order = np.argsort(-scales[indicator_indices].round(5), kind="stable")
        indicator_indices = indicator_indices[descending_order][:MAX_INDICATOR_FACTORS]
        sums_of_squares = scales[indicator_indices] ** 2 * self.linear_columns.shape[1]
        indicator_indices = indicator_indices[sums_of_squares >= MIN_INDICATOR_SUM_OF_SQUARES]
        source_indices = np.array([*linear_indices, *indicator_indices, *squared_indices], dtype=int)
        factors = self.linear_columns[source_indices] / scales[source_indices, None].astype(np.float32)
        squared_factors = factors[len(source_indices) - len(squared_indices) :]
        np.minimum(squared_factors**2, MAX_SQUARED_FACTOR, out=squared_factors)
        squared_factors -= squared_factors.mean(axis=1, keepdims=True)
        return factors, source_indices


def build_basis(feature: FeatureMatrix, sample: Sample) -> Basis:
    """Expand `feature` on the rows of `sample`, omitting constant and duplicate columns."""
    matrix: Any = sample.select_rows(feature)
    is_sparse = not isinstance(matrix, np.ndarray)
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise BalletError(f"{feature.name} contains missing or infinite values; expected finite values.")
    no_columns = np.zeros((0, sample.row_count), dtype=np.float32)
    if feature.width > MAX_EXPANDED_WIDTH:
        wide_matrix = scale_wide_matrix(matrix)
        if not wide_matrix.shape[1]:
            return Basis(feature.name, no_columns)
        fingerprints = [compute_wide_fingerprint(wide_matrix)]
        ordinal_columns = [] if feature.out_of_fold else _build_wide_ordinal_columns(matrix)
        return Basis(feature.name, no_columns, fingerprints, ordinal_columns, wide_matrix=wide_matrix)
    basis = Basis(feature.name, no_columns, out_of_fold=feature.out_of_fold)
    linear_columns: list[np.ndarray] = []
    for column in np.ascontiguousarray((matrix.toarray() if is_sparse else matrix).T, dtype=float):
        level_ids, counts = _encode_levels(column)
        fingerprint = _compute_fingerprint(level_ids, len(counts))
        if sample.row_count - counts.max() < 2 or fingerprint in basis.fingerprints:
            continue
        if feature.out_of_fold:
            scores = _standardize_within_folds(column, sample.folds.fold_ids)
            if not scores.any():
                continue
        elif len(counts) == 2:
            scores = level_ids - counts[1] / sample.row_count
        else:
            basis.ordinal_columns.append(_build_ordinal_column(len(linear_columns), level_ids, counts))
            scores = basis.ordinal_columns[-1].normal_scores
        linear_columns.append(scores)
        basis.fingerprints.append(fingerprint)
    if linear_columns:
        basis.linear_columns = np.array(linear_columns, dtype=np.float32)
    return basis


def _build_ordinal_column(index: int, level_ids: np.ndarray, counts: np.ndarray) -> OrdinalColumn:
    quantiles = compute_midrank_quantiles(counts)
    level_scores = ndtri(quantiles)
    scores = (level_scores - level_scores @ counts / len(level_ids)).astype(np.float32)[level_ids]
    level_bins = _assign_bins(quantiles)
    return OrdinalColumn(index, scores, level_bins.astype(np.uint8)[level_ids], int(level_bins.max()) + 1)


def _build_wide_ordinal_columns(matrix: Any) -> list[OrdinalColumn]:
    """Return the ordinal columns among the densest columns of the wide `matrix`."""
    row_count = matrix.shape[0]
    is_sparse = not isinstance(matrix, np.ndarray)
    nonzero_counts = np.asarray((matrix != 0).sum(axis=0)).ravel()
    indices = np.argsort(-nonzero_counts, kind="stable")[: MAX_WIDE_ORDINAL_CELL_COUNT // row_count]
    indices = indices[nonzero_counts[indices] >= MIN_WIDE_ORDINAL_DENSITY * row_count]
    if is_sparse:
        matrix, indices = matrix[:, indices].toarray(), np.arange(len(indices))
    columns = []
    for index in np.sort(indices):
        level_ids = _quantize_column(np.ascontiguousarray(matrix[:, index]))
        counts = np.bincount(level_ids)
        if len(counts) > 2:
            columns.append(_build_ordinal_column(int(index), level_ids, counts))
    return columns


def _quantize_column(column: np.ndarray) -> np.ndarray:
    """Return the dense rank of each value's quantile interval, which is several times faster than ranking it."""
    subsample = np.sort(column[:: len(column) // QUANTIZATION_ROW_COUNT + 1])
    edges = np.unique(subsample[(QUANTIZATION_QUANTILES * len(subsample)).astype(int)])
    level_ids = np.zeros(len(column), dtype=np.uint8)
    for edge in edges[edges > column.min()]:
        level_ids += (column >= edge).view(np.uint8)
    return level_ids.astype(np.intp)


def _encode_levels(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the dense rank of each value of `column`, and the row count of each rank."""
    is_max = column == column.max()
    if (is_max | (column == column.min())).all():
        return is_max, np.array([len(is_max) - np.count_nonzero(is_max), np.count_nonzero(is_max)])
    return np.unique(column, return_inverse=True, return_counts=True)[1:]


def _assign_bins(quantiles: np.ndarray) -> np.ndarray:
    """Return consecutive bin ids for the sorted levels of a column, given their `quantiles`."""
    if len(quantiles) <= MAX_BIN_COUNT:
        return np.arange(len(quantiles))
    bin_ids = (quantiles * QUANTILE_BIN_COUNT).astype(int)
    return np.cumsum(np.diff(bin_ids, prepend=bin_ids[0]) > 0)


def _compute_fingerprint(level_ids: np.ndarray, level_count: int) -> bytes:
    """Hash the ranks `level_ids`, so that a column and its negation have the same hash."""
    if level_count == 2:
        return blake2b(np.packbits(level_ids ^ level_ids[0]).tobytes()).digest()
    is_descending = level_ids[np.argmax(level_ids != level_ids[0])] < level_ids[0]
    canonical_ids = level_count - 1 - level_ids if is_descending else level_ids
    return blake2b(canonical_ids.astype(np.int32).tobytes()).digest()


def _standardize_within_folds(column: np.ndarray, fold_ids: np.ndarray) -> np.ndarray:
    """Return z-scores of the out-of-fold `column`, centered on each fold's mean.

    Each fold's values have an offset that depends on the targets excluded from its fit, which is target
    leakage. Centering removes the offset; ranking would amplify it.
    """
    column = column / np.abs(column).max()
    centered = column - (np.bincount(fold_ids, column) / np.maximum(np.bincount(fold_ids), 1))[fold_ids]
    scale = centered.std()
    return np.clip(centered / scale, -MAX_Z_SCORE, MAX_Z_SCORE) if scale > 1e-10 else np.zeros_like(centered)
