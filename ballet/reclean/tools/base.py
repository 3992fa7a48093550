"""The training data, the request type and the protocol of the repair tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ballet.reclean.arrays import assign_bins, compute_octile_edges, drop_nan
from ballet.reclean.gaussian import Gaussian
from ballet.reclean.parsed_table import ParsedTable

EM_ITERATIONS = (5, 50)
# Conventions: a numeric column has one bin per value only within both limits.
MAX_BINS = 100
MIN_ROWS_PER_BIN = 10


@dataclass
class TrainingData:
    values: np.ndarray
    """The training rows, with NaN in every flagged cell."""
    numeric_indices: list[int]
    categorical_indices: list[int]
    flagged_indices: list[int]
    """The columns with a significant number of flagged cells, most first. Expensive tools model only these."""
    seed: int

    @cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian.fit(self.values[:, self.numeric_indices], max(EM_ITERATIONS))

    @cached_property
    def bin_edges(self) -> dict[int, np.ndarray]:
        """By column index: the distinct values if there are few, otherwise the octiles."""
        edges = {}
        for j in self.numeric_indices + self.categorical_indices:
            values = self.get_observed_values(j)
            levels = np.unique(values)
            has_few_levels = len(levels) <= np.clip(len(values) / MIN_ROWS_PER_BIN, 1, MAX_BINS)
            is_discrete = has_few_levels or j in self.categorical_indices
            edges[j] = levels[:MAX_BINS] if is_discrete else compute_octile_edges(values)
        return edges

    @cached_property
    def bin_codes(self) -> dict[int, np.ndarray]:
        return {j: assign_bins(self.values[:, j], edges) for j, edges in self.bin_edges.items()}

    def get_observed_values(self, column_index: int) -> np.ndarray:
        return drop_nan(self.values[:, column_index])

    def rank_predictors(self, column_index: int) -> list[int]:
        """Return the indices of the other columns, ordered by how well their bins predict this column."""
        rows = ~np.isnan(self.values[:, column_index])
        is_numeric = column_index in self.numeric_indices
        response = self.values[rows, column_index] if is_numeric else self.bin_codes[column_index][rows]
        return sorted(
            (k for k in self.bin_edges if k != column_index),
            key=lambda k: _compute_impurity(response, self.bin_codes[k][rows], is_numeric),
        )


def _compute_impurity(response: np.ndarray, group_codes: np.ndarray, is_numeric: bool) -> float:
    """Return the within-group variance, or Gini impurity, of `response`, penalized by the number of groups."""
    if not len(response):
        return 0.0
    sizes = np.bincount(group_codes)
    if is_numeric:
        response = response - response.mean()
        total, squared_sums = (response**2).sum(), np.bincount(group_codes, response) ** 2
    else:
        level_count = response.max() + 1
        joint_counts = np.bincount(group_codes * level_count + response, minlength=len(sizes) * level_count)
        total, squared_sums = len(response), (joint_counts.reshape(-1, level_count) ** 2).sum(axis=1)
    return (total - (squared_sums / sizes.clip(1)).sum()) / max(len(response) - 2 * (sizes > 0).sum(), 1)


@dataclass(frozen=True)
class RepairRequest:
    table: ParsedTable
    trusted_values: np.ndarray
    """The values of `table`, with NaN in every flagged cell."""
    mask: np.ndarray
    """The cells for which a value is requested."""

    def create_empty_proposal(self) -> np.ndarray:
        return np.full(self.mask.shape, np.nan)


class ToolGroup(Protocol):
    """One or more repair tools that share a computation, such as the 3, 5 and 10 nearest neighbors."""

    def propose_values(self, request: RepairRequest) -> Sequence[np.ndarray]:
        """Return one array per tool, with a value in each requested cell, or NaN if the tool has none."""
