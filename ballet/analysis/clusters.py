"""Clusters features by the similarity of their predictions, and computes a two-dimensional layout of them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

# These constants are display choices. They affect the site's cluster map and no verdict.
MIN_CLUSTER_SIMILARITY = 0.3  # Mean squared correlation between the members' predictions.
_PRIORITY_MEMBERS_PER_CLUSTER = 3
_LAYOUT_ITERATIONS = 120
_MAX_TARGET_DISTANCE = 1.15  # Above 1, so that identical features are not drawn at the same point.


def build_similarity_matrix(names: Sequence[str], overlaps: Mapping[str, Mapping[str, float]]) -> np.ndarray:
    """Return the pairwise `overlaps` as a symmetric matrix whose rows and columns follow `names`."""
    rows = [[overlaps[row_name].get(column_name, 0.0) for column_name in names] for row_name in names]
    matrix = np.array(rows).reshape(len(names), -1)
    return np.maximum(matrix, matrix.T)


def find_clusters(similarity: np.ndarray) -> list[list[int]]:
    """Return the indices of each average-linkage cluster of `similarity`, largest first, without singletons."""
    if len(similarity) < 2:
        return []
    dendrogram = linkage(squareform(1 - similarity, checks=False), "average")
    labels = fcluster(dendrogram, 1 - MIN_CLUSTER_SIMILARITY, "distance")
    clusters = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return sorted(
        (cluster for cluster in clusters if len(cluster) > 1), key=lambda cluster: (-len(cluster), cluster)
    )


def select_representatives(
    clusters: Sequence[Sequence[int]], feature_count: int, max_count: int
) -> list[int]:
    """Select at most `max_count` of `feature_count` feature indices, where a lower index is a higher rank.

    Unclustered features and the first few members of each of `clusters` take priority over the other members.
    """
    low_priority = {index for cluster in clusters for index in cluster[_PRIORITY_MEMBERS_PER_CLUSTER:]}
    return sorted(sorted(range(feature_count), key=low_priority.__contains__)[:max_count])


def compute_layout(similarity: np.ndarray) -> np.ndarray:
    """Return a point in the unit square for each row of `similarity`, with similar features close together.

    The points are initialized by classical multidimensional scaling and refined by stress majorization.
    """
    feature_count = len(similarity)
    if feature_count < 2:
        return np.full((feature_count, 2), 0.5)
    target_distances = _MAX_TARGET_DISTANCE - similarity
    np.fill_diagonal(target_distances, 0)
    weights = np.divide(1, target_distances**3, out=np.zeros_like(similarity), where=target_distances > 0)
    squared = target_distances**2
    centered = squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()
    points = np.linalg.eigh(centered)[1][:, :2] + np.random.default_rng(0).normal(0, 0.01, (feature_count, 2))
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_LAYOUT_ITERATIONS):
        distances = np.hypot(*(coordinates[:, None] - coordinates for coordinates in points.T))
        ratios = weights * target_distances / np.maximum(distances, 1e-9)
        points = inverse_laplacian @ (ratios.sum(axis=1)[:, None] * points - ratios @ points)
    return (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
