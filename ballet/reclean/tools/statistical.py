"""Repair tools that impute a cell from its column, its group, its nearest rows or a multivariate normal."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ballet.reclean.arrays import assign_bins, compute_mean_and_scale
from ballet.reclean.gaussian import Gaussian
from ballet.reclean.tools.base import EM_ITERATIONS, RepairRequest, TrainingData

NEIGHBOR_COUNTS = (3, 5, 10)
# Bounds the size of a distance matrix.
BLOCK_ROWS = 200
# Distances are clipped and quantized to integers, so that rounding errors cannot reorder the neighbors.
# The arbitrary offset moves the quantization boundaries away from round numbers.
MAX_DISTANCE = 1e5
DISTANCE_RESOLUTION = 1e7
QUANTIZATION_OFFSET = 0.137


def _compute_mean(values: np.ndarray) -> float:
    return values.mean()


def _compute_mode(values: np.ndarray) -> float:
    levels, counts = np.unique(values, return_counts=True)
    return levels[counts.argmax()]


class AverageImputer:
    """Proposes the column's mean, median and mode."""

    def __init__(self, training_data: TrainingData) -> None:
        self.averages = np.full((3, training_data.values.shape[1]), np.nan)
        for j in training_data.numeric_indices + training_data.categorical_indices:
            if len(values := training_data.get_observed_values(j)):
                self.averages[2, j] = _compute_mode(values)
                if j in training_data.numeric_indices:
                    self.averages[:2, j] = values.mean(), np.median(values)

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        return [np.broadcast_to(average, request.mask.shape) for average in self.averages]


class GroupMeanImputer:
    """Proposes the mean, or mode, of the rows that are in the same bin of the most predictive other column."""

    def __init__(self, training_data: TrainingData) -> None:
        # By column index: the predictor's index, its bin edges, and the average in each bin.
        self.lookup_tables = {}
        for j in {*training_data.flagged_indices, *training_data.categorical_indices}:
            values = training_data.get_observed_values(j)
            if not len(values) or not (predictor_indices := training_data.rank_predictors(j)):
                continue
            k = predictor_indices[0]
            compute_average = _compute_mean if j in training_data.numeric_indices else _compute_mode
            codes = training_data.bin_codes[k][~np.isnan(training_data.values[:, j])]
            averages = np.full(len(training_data.bin_edges[k]) + 2, compute_average(values))
            for code in np.unique(codes):
                averages[code] = compute_average(values[codes == code])
            self.lookup_tables[j] = k, training_data.bin_edges[k], averages

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal = request.create_empty_proposal()
        for j, (k, edges, averages) in self.lookup_tables.items():
            proposal[:, j] = averages[assign_bins(request.trusted_values[:, k], edges)]
        return [proposal]


class NeighbourImputer:
    """Equivalent to scikit-learn's KNNImputer on standardized columns, with a majority vote for categories."""

    def __init__(self, training_data: TrainingData) -> None:
        self.training_values, self.numeric_indices = training_data.values, training_data.numeric_indices
        self.imputed_indices = training_data.numeric_indices + training_data.categorical_indices
        self.mean, self.scale = compute_mean_and_scale(self.training_values[:, self.numeric_indices])

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposals = [request.create_empty_proposal() for _ in NEIGHBOR_COUNTS]
        rows = np.flatnonzero(request.mask.any(axis=1))
        donors, donor_observed = self._standardize_rows(self.training_values)
        # With (q - d)² = q² + d² - 2qd, one matrix product sums over the columns that both rows have.
        donor_terms = np.hstack([donor_observed, donors**2, -2 * donors])
        for block in np.array_split(rows, 1 + len(rows) // BLOCK_ROWS):
            queries, query_observed = self._standardize_rows(request.trusted_values[block])
            shared_counts = query_observed @ donor_observed.T
            squared_sums = np.hstack([queries**2, query_observed, queries]) @ donor_terms.T
            distances = np.where(shared_counts, squared_sums / shared_counts.clip(1), np.inf)
            quantized = (distances.clip(0, MAX_DISTANCE) * DISTANCE_RESOLUTION + QUANTIZATION_OFFSET).round()
            sort_keys = quantized * len(donors) + np.arange(len(donors))  # The row index breaks ties.
            for j in self.imputed_indices:
                query_rows = np.flatnonzero(request.mask[block, j] & query_observed.any(axis=1))
                donor_rows = np.flatnonzero(~np.isnan(self.training_values[:, j]))
                if len(query_rows) and len(donor_rows):
                    nearest = _find_smallest(sort_keys[query_rows][:, donor_rows], max(NEIGHBOR_COUNTS))
                    values = self.training_values[donor_rows[nearest], j]
                    for proposal, count in zip(proposals, NEIGHBOR_COUNTS, strict=True):
                        proposal[block[query_rows], j] = self._aggregate_neighbors(j, values[:, :count])
        return proposals

    def _standardize_rows(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the z-scores of the numeric columns, with 0 for NaN, and an indicator of the observed cells."""
        z_scores = (values[:, self.numeric_indices] - self.mean) / self.scale
        return np.nan_to_num(z_scores), (~np.isnan(z_scores)).astype(float)

    def _aggregate_neighbors(self, column_index: int, values: np.ndarray) -> np.ndarray:
        if column_index in self.numeric_indices:
            return values.mean(axis=1)
        vote_counts = (values[:, :, None] == values[:, None, :]).sum(axis=2)
        return values[np.arange(len(values)), vote_counts.argmax(axis=1)]


def _find_smallest(sort_keys: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` smallest entries of each row, in ascending order of the entries."""
    count = min(count, sort_keys.shape[1])
    indices = np.argpartition(sort_keys, count - 1, axis=1)[:, :count]
    return np.take_along_axis(indices, np.take_along_axis(sort_keys, indices, axis=1).argsort(axis=1), axis=1)


class GaussianImputer:
    """Proposes the conditional mean under a multivariate normal, for each limit in `EM_ITERATIONS`."""

    def __init__(self, training_data: TrainingData) -> None:
        self.numeric_indices = training_data.numeric_indices
        self.empty_indices = [
            j for j in self.numeric_indices if not len(training_data.get_observed_values(j))
        ]
        values = training_data.values[:, self.numeric_indices]
        self.gaussians = [Gaussian.fit(values, min(EM_ITERATIONS)), training_data.gaussian]

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposals = [request.create_empty_proposal() for _ in self.gaussians]
        values = request.trusted_values[:, self.numeric_indices]
        for proposal, gaussian in zip(proposals, self.gaussians, strict=True):
            proposal[:, self.numeric_indices] = gaussian.impute_values(values)
            proposal[:, self.empty_indices] = np.nan
        return proposals


class ImputerAdapter:
    """Applies a scikit-learn imputer from `extra_tools` to the numeric columns."""

    def __init__(self, training_data: TrainingData, name: str, imputer: Any, column_names: list[str]) -> None:
        self.name = name
        self.numeric_indices = [
            j for j in training_data.numeric_indices if len(training_data.get_observed_values(j))
        ]
        self.column_names = [column_names[j] for j in self.numeric_indices]
        self.imputer = clone(imputer, safe=False)
        if self.numeric_indices:
            self.imputer.fit(self._build_frame(training_data.values))

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal = request.create_empty_proposal()
        if self.numeric_indices:
            frame = self._build_frame(request.trusted_values)
            imputed = np.asarray(self.imputer.transform(frame), float)
            if imputed.shape != frame.shape:
                raise ValueError(
                    f"extra_tools[{self.name!r}].transform returned shape {imputed.shape}; "
                    f"expected {frame.shape}, the shape of its input."
                )
            proposal[:, self.numeric_indices] = np.where(np.isfinite(imputed), imputed, np.nan)
        return [proposal]

    def _build_frame(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values[:, self.numeric_indices], columns=self.column_names)
