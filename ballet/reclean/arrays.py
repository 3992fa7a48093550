"""NumPy helpers shared by detection, repair and selection. NaN denotes a missing value throughout."""

import numpy as np

# Convention: a value that occurs at least this often is treated as a level, not as an isolated error.
MIN_RECURRING_COUNT = 3


def drop_nan(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def sample_indices(row_count: int, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return sorted row indices: all of them, or a random sample of `max_count`."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(rng.choice(row_count, max_count, replace=False))


def find_indices(sorted_keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in `sorted_keys`, or -1 if it is not there."""
    if not len(sorted_keys):
        return np.full(len(values), -1)
    indices = np.searchsorted(sorted_keys, values).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == values, indices, -1)


def compute_octile_edges(values: np.ndarray) -> np.ndarray:
    """Return the distinct edges that divide the non-missing `values` into eight bins of equal size."""
    values = drop_nan(values)
    return np.unique(np.quantile(values, np.arange(1, 8) / 8)) if len(values) else values


def assign_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the 1-based bin index of each of `values`, and 0 for NaN."""
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)


def compute_mean_and_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation. An empty or constant column has scale 1."""
    masked = np.ma.masked_invalid(values)
    mean, std = masked.mean(axis=0).filled(0.0), masked.std(axis=0).filled(0.0)
    return mean, np.where(std > 1e-12 * np.abs(mean), std, 1.0)


def find_value_before_gap(sorted_values: np.ndarray, start: float, max_ratio: float) -> float:
    """Return the last value from `start` upward before a successor exceeds `max_ratio` times its predecessor."""
    sequence = np.concatenate([[start], sorted_values[sorted_values > start], [np.inf]])
    return float(sequence[np.argmax(sequence[1:] > max_ratio * sequence[:-1])])
