import numpy as np
import pytest

from ballet.eng.windows.block_tree import BlockTree
from ballet.eng.windows.sorting import search_clustered, sort_numbers


@pytest.mark.parametrize("outliers", [[], [2**62], [-(2**63), 2**63 - 1], [1e300], [np.inf, -np.inf]])
@pytest.mark.parametrize("offset", [0, 2**61])
def test_sort_is_stable_where_scaling_merges_numbers(outliers, offset):
    rng = np.random.default_rng(0)
    numbers = offset + rng.integers(3000, size=40_000) + 2**40 * rng.integers(50, size=40_000)
    numbers = rng.permutation(np.append(numbers, outliers) if outliers else numbers)
    order, sorted_numbers = sort_numbers(numbers)
    np.testing.assert_array_equal(order, np.argsort(numbers, kind="stable"))
    np.testing.assert_array_equal(
        search_clustered(sorted_numbers, numbers), sorted_numbers.searchsorted(numbers)
    )


@pytest.mark.parametrize("value_count", [1, 8, 9, 16, 64, 65, 40_000])
def test_sum_of_a_range_ignores_the_values_outside_it(value_count):
    rng = np.random.default_rng(0)
    values = rng.integers(100, size=value_count).astype(float)
    values[value_count // 3] = np.inf
    starts, lasts = np.sort(rng.integers(value_count, size=(2, 300)), axis=0)
    expected = [values[start : last + 1].sum() for start, last in zip(starts, lasts, strict=True)]
    np.testing.assert_array_equal(BlockTree(values, np.add, 0.0).reduce_ranges(starts, lasts + 1), expected)
