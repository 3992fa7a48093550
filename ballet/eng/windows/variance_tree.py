"""A segment tree for the variance of many ranges of one array at once, in O(log n) time per range.

A range is covered by disjoint nodes that lie inside it, so a value outside the range, even an infinite
one, cannot affect the result. A difference of prefix sums does not have that property.

A tree over n values is one array of under 2n + 1 nodes. Level k follows level k - 1 and has n >> k nodes,
of which node i covers the values from i << k up to (i + 1) << k. The last element is 0.
"""

from typing import NamedTuple

import numpy as np


class Cover(NamedTuple):
    """The nodes that cover some ranges. Each array has one column per range and two rows per level."""

    nodes: np.ndarray
    """The index of each node in the tree, or -1 for an unused entry."""
    levels: np.ndarray
    """The level of each row, as a column vector."""
    indices: np.ndarray
    """The index of each node within its level."""


def _find_cover(starts: np.ndarray, stops: np.ndarray, value_count: int) -> Cover:
    """Return the nodes that cover the ranges from `starts` to `stops`, in a tree over `value_count` values."""
    level_count = max(int((stops - starts).max(initial=0)).bit_length(), 1)
    levels = np.arange(level_count)[:, None]
    level_sizes = value_count >> levels
    level_offsets = np.cumsum(level_sizes, axis=0) - level_sizes
    # On each level, the nodes from `lefts` up to `rights` lie inside the range. A node at either end is
    # used if its sibling does not; their parent covers all the others.
    lefts, rights = -(-starts >> levels), stops >> levels
    is_used = (np.stack([lefts, rights], axis=1) & 1).astype(bool) & (lefts < rights)[:, None]
    indices = np.stack([lefts, rights - 1], axis=1)
    nodes = np.where(is_used, indices + level_offsets[:, None], -1)
    shape = 2 * level_count, len(starts)
    return Cover(nodes.reshape(shape), levels.repeat(2, axis=0), indices.reshape(shape))


def _sum_rows(matrix: np.ndarray) -> np.ndarray:
    """Add the rows of `matrix` in order.

    `np.sum` adds a single column pairwise, so one range alone would round differently.
    """
    return np.add.accumulate(matrix)[-1]


def _split_siblings(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return level[: len(level) - 1 : 2], level[1::2]


class VarianceTree:
    """Sums the squared deviations from the mean over ranges of `values`.

    Nodes are merged by the pairwise formula of Chan, Golub and LeVeque (1979). A node stores its mean
    relative to its first value, which avoids cancellation where the mean is large against the deviations.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        # 0, or NaN for an infinite value.
        mean_offsets, squared_deviations = [values - values], [values - values]
        while len(mean_offsets[-1]) > 1:
            child_size = 1 << (len(mean_offsets) - 1)
            left_offsets, right_offsets = _split_siblings(mean_offsets[-1])
            left_firsts, right_firsts = _split_siblings(values[::child_size][: len(mean_offsets[-1])])
            differences = (right_firsts - left_firsts) + (right_offsets - left_offsets)
            mean_offsets.append(left_offsets + differences / 2)
            child_sums = np.add(*_split_siblings(squared_deviations[-1]))
            squared_deviations.append(child_sums + differences**2 * (child_size / 2))
        self.mean_offsets = np.concatenate([*mean_offsets, [0.0]])
        self.squared_deviations = np.concatenate([*squared_deviations, [0.0]])

    def sum_squared_deviations(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the sum for each non-empty range from `starts` to `stops`."""
        cover = _find_cover(starts, stops, len(self.values))
        is_used = cover.nodes >= 0
        sizes = is_used << cover.levels
        first_values = self.values[np.where(is_used, cover.indices << cover.levels, starts)]
        node_means = (first_values - self.values[starts]) + self.mean_offsets[cover.nodes]
        means = _sum_rows(sizes * node_means) / sizes.sum(axis=0)
        return _sum_rows(self.squared_deviations[cover.nodes] + sizes * (node_means - means) ** 2)
