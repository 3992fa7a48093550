"""Reduction of many ranges of one array at once, in O(log n) time per range.

Every term of a result covers only values inside its range, so a value outside the range, even an infinite one,
cannot affect it. A difference of prefix sums does not have that property.
"""

import numpy as np

_BLOCK_BITS = 3
_BLOCK_SIZE = 1 << _BLOCK_BITS
# Blocks per step of the construction, so that the strided passes over them stay in the processor's cache.
_CHUNK_BLOCK_COUNT = 4096


class BlockTree:
    """Reduces ranges of `values` by `operation`, whose identity element is `identity`.

    The values are divided into blocks. A range is a suffix of one block, some entire blocks and a prefix of
    another. The prefixes and suffixes are stored, and the entire blocks are a range of `parent`, the tree of the
    blocks' totals. Only a range inside one block reads the values.
    """

    def __init__(self, values: np.ndarray, operation: np.ufunc, identity: float) -> None:
        self.values, self.operation, self.identity = values, operation, identity
        block_count = len(values) // _BLOCK_SIZE
        blocks = values[: block_count * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE)
        prefixes, suffixes = np.empty((2, block_count + 1, _BLOCK_SIZE))
        for start in range(0, block_count, _CHUNK_BLOCK_COUNT):
            chunk = slice(start, min(start + _CHUNK_BLOCK_COUNT, block_count))
            self._accumulate_blocks(blocks[chunk], prefixes[chunk], suffixes[chunk])
        last_block = np.full((1, _BLOCK_SIZE), identity)
        last_block[0, : len(values) % _BLOCK_SIZE] = values[blocks.size :]
        self._accumulate_blocks(last_block, prefixes[-1:], suffixes[-1:])
        self.prefixes, self.suffixes = prefixes.ravel(), suffixes.ravel()
        """At position i, the reduction of its block's values before i, and of those from i on."""
        self.parent = BlockTree(suffixes[:-1, 0].copy(), operation, identity) if block_count > 1 else None

    def reduce_ranges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the reduction of each non-empty range from `starts` to `stops`."""
        first_blocks, last_blocks = starts >> _BLOCK_BITS, stops >> _BLOCK_BITS
        results: np.ndarray = self.operation(self.suffixes.take(starts), self.prefixes.take(stops))
        if len(rows := (first_blocks == last_blocks).nonzero()[0]):
            results[rows] = self._reduce_short_ranges(starts.take(rows), stops.take(rows))
        first_blocks += 1
        if self.parent is not None and len(rows := (first_blocks < last_blocks).nonzero()[0]):
            totals = self.parent.reduce_ranges(first_blocks.take(rows), last_blocks.take(rows))
            results[rows] = self.operation(results.take(rows), totals)
        return results

    def _accumulate_blocks(self, blocks: np.ndarray, prefixes: np.ndarray, suffixes: np.ndarray) -> None:
        prefixes[:, 0], suffixes[:, -1] = self.identity, blocks[:, -1]
        for offset in range(1, _BLOCK_SIZE):
            self.operation(prefixes[:, offset - 1], blocks[:, offset - 1], out=prefixes[:, offset])
            self.operation(suffixes[:, -offset], blocks[:, -offset - 1], out=suffixes[:, -offset - 1])

    def _reduce_short_ranges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        results, lengths = self.values.take(starts), stops - starts
        rows = np.arange(len(starts))
        for offset in range(1, int(lengths.max())):
            rows = rows.compress(lengths.take(rows) > offset)
            results[rows] = self.operation(results.take(rows), self.values.take(starts.take(rows) + offset))
        return results
