"""A stable argsort built on NumPy's vectorized sort of integers, and a search for many sorted values."""

import numpy as np

# A non-negative int64 has 63 bits. One is spare, because a scaled float can round up.
_PACKED_BIT_COUNT = 62
# Elements per vectorized operation, so that its temporary arrays stay in the processor's cache.
_CHUNK_LENGTH = 1 << 15
_SEARCH_CHUNK_LENGTH = 1 << 10


def sort_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions that sort `numbers` stably, and the sorted numbers. None of them is NaN.

    Each number is scaled to the high bits of an integer whose low bits are its position. Sorting those integers
    is several times faster than `np.argsort`.

    Examples
    --------
    >>> sort_numbers(np.array([5, 2**62, 5, 4]))[0].tolist()
    [3, 0, 2, 1]
    """
    if (numbers[1:] >= numbers[:-1]).all():
        return np.arange(len(numbers)), numbers
    position_bits, order = len(numbers).bit_length(), np.empty(len(numbers), dtype=np.int64)
    with np.errstate(all="ignore"):
        minimum = np.float64(numbers.min())
        scale = 2.0 ** (_PACKED_BIT_COUNT - position_bits) / (np.float64(numbers.max()) - minimum)
        if not 0 < scale < np.inf:
            return (order := np.argsort(numbers, kind="stable")), numbers.take(order)
    for start in range(0, len(numbers), _CHUNK_LENGTH):
        scaled = ((numbers[start : start + _CHUNK_LENGTH] - minimum) * scale).astype(np.int64)
        order[start : start + _CHUNK_LENGTH] = (scaled << position_bits) | np.arange(
            start, start + len(scaled)
        )
    order.sort()
    order &= (1 << position_bits) - 1
    numbers = numbers.take(order)
    # Scaling merges close numbers, but never separates equal ones. Only the merged runs need another sort.
    if len(inversions := np.flatnonzero(numbers[1:] < numbers[:-1])):
        rows = _find_merged_runs(numbers, inversions, minimum, scale)
        correction = rows.take(np.argsort(numbers.take(rows), kind="stable"))
        order[rows], numbers[rows] = order.take(correction), numbers.take(correction)
    return order, numbers


def _find_merged_runs(
    numbers: np.ndarray, positions: np.ndarray, minimum: np.float64, scale: float
) -> np.ndarray:
    """Return the ascending positions of all `numbers` whose scaled value equals one at `positions`."""
    scaled = np.unique(np.floor((numbers.take(positions) - minimum) * scale))
    limits = np.stack([scaled, scaled + 1])
    # A binary search for both limits, which scales only the numbers that it reads.
    bounds = np.zeros(limits.shape, dtype=np.intp)
    for bit in reversed(range(len(numbers).bit_length())):
        next_bounds = np.minimum(bounds + (1 << bit), len(numbers))
        bounds = np.where((numbers.take(next_bounds - 1) - minimum) * scale < limits, next_bounds, bounds)
    lengths = bounds[1] - bounds[0]
    return np.arange(lengths.sum()) + np.repeat(bounds[1] - lengths.cumsum(), lengths)


def search_clustered(sorted_numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `np.searchsorted(sorted_numbers, values)`, which is faster if `values` is almost sorted."""
    if len(values) <= _SEARCH_CHUNK_LENGTH:
        return sorted_numbers.searchsorted(values)
    offsets, positions = np.arange(0, len(values), _SEARCH_CHUNK_LENGTH), np.empty(len(values), dtype=np.intp)
    starts, stops = (
        sorted_numbers.searchsorted(extreme.reduceat(values, offsets)) for extreme in (np.minimum, np.maximum)
    )
    for offset, start, stop in zip(offsets.tolist(), starts.tolist(), stops.tolist(), strict=True):
        chunk = slice(offset, offset + _SEARCH_CHUNK_LENGTH)
        positions[chunk] = sorted_numbers[start:stop].searchsorted(values[chunk]) + start
    return positions
