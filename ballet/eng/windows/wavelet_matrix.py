"""Order statistics of many ranges of one integer array at once, in O(log max) time per range."""

import numpy as np

_WORD_BITS = 64


class WaveletMatrix:
    """The wavelet matrix of Claude and Navarro (2012) over the non-negative integers `values`.

    Each level holds one bit of every value, from the most significant. The values are then partitioned
    stably by that bit, so a range maps to one range among the zeros of the next level and one among the
    ones. A level takes two bits per value.
    """

    def __init__(self, values: np.ndarray) -> None:
        max_value = int(values.max(initial=0))
        values = values.astype(np.min_scalar_type(max_value))
        self.bit_count = max_value.bit_length()
        word_count = len(values) // _WORD_BITS + 1
        bitmaps = np.zeros((self.bit_count, word_count * _WORD_BITS // 8), dtype=np.uint8)
        for bit in reversed(range(self.bit_count)):
            is_one = (values & (1 << bit)).astype(bool)
            bitmaps[bit, : -(-len(values) // 8)] = np.packbits(is_one, bitorder="little")
            values = np.concatenate([values.compress(~is_one), values.compress(is_one)])
        self.words = bitmaps.view("<u8")
        one_counts = np.bitwise_count(self.words).astype(np.int64)
        self.ones_before_word = np.cumsum(one_counts, axis=1) - one_counts
        self.zero_counts = len(values) - one_counts.sum(axis=1)

    def select_smallest(self, starts: np.ndarray, stops: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return the value of each range that has the zero-based rank `ranks` in ascending order."""
        bounds, values = np.stack([starts, stops]), np.zeros_like(ranks)
        for bit in reversed(range(self.bit_count)):
            zero_bounds, one_bounds = self._map_bounds(bit, bounds)
            zero_counts = zero_bounds[1] - zero_bounds[0]
            is_one = ranks >= zero_counts
            values |= is_one.astype(np.int64) << bit
            ranks = ranks - is_one * zero_counts
            bounds = np.where(is_one, one_bounds, zero_bounds)
        return values

    def count_less(self, starts: np.ndarray, stops: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Count the values of each range that are less than its entry in `limits`."""
        bounds, counts = np.stack([starts, stops]), np.zeros_like(limits)
        for bit in reversed(range(self.bit_count)):
            zero_bounds, one_bounds = self._map_bounds(bit, bounds)
            is_one = (limits >> bit) & 1
            counts += is_one * (zero_bounds[1] - zero_bounds[0])
            bounds = np.where(is_one, one_bounds, zero_bounds)
        return np.where(limits >> self.bit_count, stops - starts, counts)

    def _map_bounds(self, bit: int, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map `bounds` on the level of `bit` to the next level, among its zeros and among its ones."""
        word_indices = bounds // _WORD_BITS
        masks = (1 << (bounds & (_WORD_BITS - 1)).astype(np.uint64)) - 1
        ones = self.ones_before_word[bit][word_indices]
        ones += np.bitwise_count(self.words[bit][word_indices] & masks)
        return bounds - ones, self.zero_counts[bit] + ones
