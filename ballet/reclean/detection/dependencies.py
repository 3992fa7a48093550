"""Approximate functional dependencies, such as postcode to city, and the values that they predict."""

from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan, find_indices, sample_indices

# These bound the cost of the search.
MAX_SCREENING_ROWS = 4000
MAX_DETERMINANTS = 6

# The thresholds below were chosen on the development tables (docs/figures.md).
# Screening compares pairs of rows that have the same determinant value.
MIN_ROW_PAIRS = 20
MIN_PAIRS_PER_ROW = 0.25
MIN_AGREEMENT = 0.8
MIN_KAPPA = 0.3
# Below this fraction of distinct rows, duplicates are due to low cardinality and are compared too.
MIN_DISTINCT_ROW_FRACTION = 0.5
# Requirements for a strict dependency.
MIN_STRICT_KAPPA = 0.8
MIN_STRICT_GROUPS = 5
RECURRING_VIOLATION_RATIO = 0.05
MAX_RECURRING_VIOLATION_FRACTION = 0.3
TOLERATED_RECURRING_VIOLATIONS = 2
MAX_DISCRETIZED_CLASS_FRACTION = 0.25
# A majority is decisive if its count is this multiple of the second most frequent value's.
MIN_DECISIVE_RATIO = 3


@dataclass(frozen=True)
class Dependency:
    """The most frequent dependent value for each of the sorted `determinant_values`."""

    determinant_index: int
    determinant_values: np.ndarray
    majority_values: np.ndarray
    majority_counts: np.ndarray
    second_counts: np.ndarray
    """The count of the second most frequent dependent value."""
    is_strict: bool
    """Whether violations are rare and isolated, as errors are. Valid exceptions recur."""

    @classmethod
    def fit(
        cls, values: np.ndarray, determinant_index: int, dependent_index: int, kappa: float
    ) -> Dependency:
        pairs = values[:, [determinant_index, dependent_index]]
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        # Encoding each pair as a complex number avoids the much slower `np.unique(axis=0)`.
        pairs, counts = np.unique(pairs[:, 0] + 1j * pairs[:, 1], return_counts=True)
        order = np.lexsort((-counts, pairs.real))
        pairs, counts = pairs[order], counts[order]
        keys, group_starts, group_sizes = np.unique(pairs.real, return_index=True, return_counts=True)
        majority_values, majority_counts = pairs.imag[group_starts], counts[group_starts]
        second_counts = np.where(group_sizes > 1, counts[(group_starts + 1).clip(max=len(counts) - 1)], 0)

        violation_counts = np.delete(counts, group_starts)
        isolated_limits = RECURRING_VIOLATION_RATIO * np.repeat(majority_counts, group_sizes - 1)
        recurring_count = violation_counts[violation_counts > np.maximum(1, isolated_limits)].sum()
        max_recurring_count = max(
            TOLERATED_RECURRING_VIOLATIONS, MAX_RECURRING_VIOLATION_FRACTION * violation_counts.sum()
        )
        # If a continuous determinant maps to a few classes, valid rows near the class boundaries violate it.
        largest_class_size = np.unique(majority_values, return_counts=True)[1].max(initial=0)
        is_continuous = (keys != keys.round()).any()
        is_discretization = is_continuous and largest_class_size > MAX_DISCRETIZED_CLASS_FRACTION * len(keys)
        is_strict = (
            kappa >= MIN_STRICT_KAPPA
            and not is_discretization
            and (majority_counts >= MIN_RECURRING_COUNT).sum() >= MIN_STRICT_GROUPS
            and recurring_count <= max_recurring_count
        )
        return cls(determinant_index, keys, majority_values, majority_counts, second_counts, bool(is_strict))


@dataclass(frozen=True)
class DependencyPrediction:
    """The weighted majority vote of one column's determinants. Each array has one entry per row."""

    values: np.ndarray
    """NaN if no determinant has a unique majority value."""
    is_strict: np.ndarray
    """Whether a strict dependency predicts the value."""
    is_decisive: np.ndarray
    """Whether a strict dependency predicts the value with a decisive majority."""
    supports_observed: np.ndarray
    """Whether the observed value is the majority value of at least one determinant."""


@dataclass(frozen=True)
class DependencyModel:
    dependencies: dict[int, list[Dependency]]
    """By the index of the dependent column."""

    @classmethod
    def fit(cls, values: np.ndarray, rng: np.random.Generator) -> DependencyModel:
        rows = rng.permutation(sample_indices(len(values), MAX_SCREENING_ROWS, rng))
        kappas, dependencies = _compute_kappas(values[rows]), {}
        for j in np.flatnonzero((kappas > 0).any(axis=0)).tolist():
            determinant_indices = np.argsort(-kappas[:, j], kind="stable")[:MAX_DETERMINANTS]
            dependencies[j] = [
                Dependency.fit(values, k, j, kappas[k, j]) for k in determinant_indices if kappas[k, j] > 0
            ]
        return cls(dependencies)

    def predict_column(self, values: np.ndarray, column_index: int) -> DependencyPrediction:
        dependencies = self.dependencies.get(column_index, [])
        # The last entry stays NaN, so that the arrays are not empty for a column without determinants.
        shape = (len(dependencies) + 1, len(values))
        votes, weights, is_decisive = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape, bool)
        supports_observed = np.zeros(len(values), bool)
        for i, dependency in enumerate(dependencies):
            groups = find_indices(dependency.determinant_values, values[:, dependency.determinant_index])
            counts = dependency.majority_counts[groups] * (groups >= 0)
            second_counts = dependency.second_counts[groups]
            has_majority = counts > second_counts
            votes[i] = np.where(has_majority, dependency.majority_values[groups], np.nan)
            weights[i] = has_majority * (counts - second_counts) / (counts + second_counts + 1)
            is_decisive[i] = (counts >= MIN_RECURRING_COUNT) & (counts >= MIN_DECISIVE_RATIO * second_counts)
            supports_observed |= (votes[i] == values[:, column_index]) & (counts >= 2)
        total_weights = np.array([(weights * (votes == vote)).sum(axis=0) for vote in votes])
        predicted = votes[total_weights.argmax(axis=0), np.arange(len(values))]
        is_strict = np.array([dependency.is_strict for dependency in dependencies] + [False])
        agrees_strictly = (votes == predicted) & is_strict[:, None]
        return DependencyPrediction(
            predicted,
            agrees_strictly.any(axis=0),
            (agrees_strictly & is_decisive).any(axis=0),
            supports_observed,
        )


def _compute_kappas(values: np.ndarray) -> np.ndarray:
    """Return Cohen's kappa for each (determinant, dependent) pair, or 0 if it fails the screening thresholds.

    It measures the agreement of the dependent between rows with an equal determinant. Sorting by the
    determinant makes such rows adjacent, so one pass covers every dependent.
    """
    is_observed = ~np.isnan(values)
    level_counts = [np.unique(drop_nan(column), return_counts=True)[1] for column in values.T]
    expected_agreement = np.array([((counts / counts.sum()) ** 2).sum() for counts in level_counts])
    # Duplicate rows agree in every column, so they are not evidence of a dependency.
    row_ids = np.unique(np.nan_to_num(values), axis=0, return_inverse=True)[1].ravel()
    if row_ids.max(initial=0) < MIN_DISTINCT_ROW_FRACTION * len(values):
        row_ids = np.arange(len(values))
    kappas = np.zeros((values.shape[1],) * 2)
    for k, determinant in enumerate(values.T):
        order = np.argsort(determinant, kind="stable")
        left, right = order[:-1], order[1:]
        is_pair = (determinant[left] == determinant[right]) & (row_ids[left] != row_ids[right])
        left, right = left[is_pair], right[is_pair]
        if len(left) < max(MIN_ROW_PAIRS, MIN_PAIRS_PER_ROW * is_observed[:, k].sum()):
            continue
        pair_counts = (is_observed[left] & is_observed[right]).sum(axis=0)
        agreement = (values[left] == values[right]).sum(axis=0) / pair_counts.clip(1)
        kappa = (agreement - expected_agreement) / (1 - expected_agreement).clip(1e-9)
        is_candidate = (pair_counts >= MIN_ROW_PAIRS) & (agreement >= MIN_AGREEMENT) & (kappa >= MIN_KAPPA)
        kappas[k] = np.where(is_candidate, kappa, 0)
    np.fill_diagonal(kappas, 0)
    return kappas
