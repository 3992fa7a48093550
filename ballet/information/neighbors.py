"""Neighbor searches under the maximum norm, restricted to rows with the same label."""

import numpy as np
from scipy.spatial import KDTree

from ballet.information.variables import Variable

MIN_PARALLEL_ROW_COUNT = 5_000
"""A tree with fewer rows is queried on one thread."""
RANGE_QUERY_LEAF_SIZE = 48


def compute_kth_distances(variable: Variable, k: np.ndarray) -> np.ndarray:
    """Return the distance from each row i of `variable` to its `k[i]`-th nearest neighbor; 0 if `k[i]` is 0."""
    points = _embed_points(variable)
    tree = KDTree(points, balanced_tree=False)
    # Querying in tree order improves cache locality.
    query_indices = tree.indices[k[tree.indices] > 0]
    neighbor_distances, _ = tree.query(
        points[query_indices], k=max(int(k.max()), 1) + 1, p=np.inf, workers=_get_worker_count(points)
    )
    distances = np.zeros(len(points))
    distances[query_indices] = neighbor_distances[np.arange(len(query_indices)), k[query_indices]]
    return distances


def count_within_radius(variable: Variable, radii: np.ndarray) -> np.ndarray:
    """Count the rows of `variable` that are strictly within `radii[i]` of each row i, including that row."""
    if not variable.continuous.shape[1]:
        return variable.group_sizes
    points = _embed_points(variable)
    radii = np.maximum(radii - 1e-8, 0)
    if points.shape[1] == 1:
        _, starts, stops = _compute_rank_ranges(points[:, 0], radii)
        return stops - starts
    if points.shape[1] == 2:
        return _count_within_squares(points, radii)
    tree = KDTree(points, leafsize=RANGE_QUERY_LEAF_SIZE, balanced_tree=False)
    query_indices = tree.indices[radii[tree.indices] > 0]
    counts = np.ones(len(points), dtype=np.intp)
    counts[query_indices] = tree.query_ball_point(
        points[query_indices],
        radii[query_indices],
        p=np.inf,
        return_length=True,
        workers=_get_worker_count(points),
    )
    return counts


def _embed_points(variable: Variable) -> np.ndarray:
    """Return the continuous columns of `variable`, offset by label so that no neighborhood spans two labels."""
    points = variable.continuous.copy()
    points[:, 0] += variable.labels * 4 * (np.ptp(points, axis=0).max() + 1)
    return points


def _get_worker_count(points: np.ndarray) -> int:
    """Return SciPy's `workers` argument for a query of `points`, where -1 means all cores."""
    return -1 if len(points) >= MIN_PARALLEL_ROW_COUNT else 1


def _compute_rank_ranges(column: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's rank in `column`, and the half-open range of ranks within its entry of `radii`."""
    order = np.argsort(column)
    sorted_values, radii = column[order], radii[order]
    ranks, starts, stops = np.empty((3, len(column)), dtype=np.int32)
    ranks[order] = np.arange(len(column))
    starts[order] = np.searchsorted(sorted_values, sorted_values - radii, side="left")
    stops[order] = np.searchsorted(sorted_values, sorted_values + radii, side="right")
    return ranks, starts, stops


def _count_within_squares(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Count the two-dimensional `points` within `radii` of each point, using a wavelet matrix.

    It makes one pass per bit of a rank, so the time does not depend on the counts.
    """
    x_ranks, x_starts, x_stops = _compute_rank_ranges(points[:, 0], radii)
    y_ranks, y_starts, y_stops = _compute_rank_ranges(points[:, 1], radii)
    order = np.empty_like(x_ranks)
    order[x_ranks] = np.arange(len(x_ranks))
    sequence = y_ranks[order]
    limits = np.stack([y_stops[order], y_starts[order]])
    starts, stops = np.stack([x_starts[order]] * 2), np.stack([x_stops[order]] * 2)
    counts_below_limit = np.zeros_like(limits)
    cumulative_zeros = np.zeros(len(sequence) + 1, dtype=np.int32)
    for bit_index in reversed(range(len(sequence).bit_length())):
        is_zero = sequence & (1 << bit_index) == 0
        np.cumsum(is_zero, out=cumulative_zeros[1:])
        limit_bits = (limits >> bit_index) & 1
        zeros_to_start, zeros_to_stop = cumulative_zeros.take(starts), cumulative_zeros.take(stops)
        counts_below_limit += limit_bits * (zeros_to_stop - zeros_to_start)
        starts = zeros_to_start + limit_bits * (cumulative_zeros[-1] + starts - 2 * zeros_to_start)
        stops = zeros_to_stop + limit_bits * (cumulative_zeros[-1] + stops - 2 * zeros_to_stop)
        sequence = np.concatenate([sequence.compress(is_zero), sequence.compress(~is_zero)])
    return (counts_below_limit[0] - counts_below_limit[1])[x_ranks]
