"""Finds the rows that are copies of each other, as opposed to rows that are equal by chance."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ballet.data.codes import count_occurrences, encode_values, find_first_rows
from ballet.data.targets import MIN_ROW_COUNT

# These were chosen by judgment, and are measured in benchmarks/leaks_splits.py.
MAX_EXPECTED_MATCHES = 0.1
"""A row is rare if independent columns would give it at most this many equal rows. Only rare rows are copies."""
MAX_EXPECTED_MATCH_FRACTION = 0.2
"""The rare rows contain copies if chance explains at most this fraction of their matches."""
# A row that occurs more often than both of these limits, in rows and as a fraction of all rows, is a frequent
# case that new data will contain too, such as a customer without any activity.
MAX_COPY_COUNT = 10
MAX_COPY_FRACTION = 0.01
# The exception is oversampling: this many rows are frequent to within this factor, and most rows are not.
MIN_OVERSAMPLED_ROW_COUNT = 5
MAX_OVERSAMPLING_RATIO = 3
# The sampled rows in which a column can prove not to be an identifier. It affects only the speed.
_SCREENING_ROW_COUNT = 500


def find_duplicate_units(
    table: pd.DataFrame, target: np.ndarray, exclude: Collection[str] = ()
) -> np.ndarray | None:
    """Return a code for each row that its copies share, or None if `table` has no copies.

    Copies have the same `target` and equal values, except in identifiers and in the columns in `exclude`.
    The codes are in order of first occurrence.
    """
    if not _may_have_copies(table, target, exclude):
        return None
    target_codes = encode_values(target)
    codes = [encode_values(column) for _, column in table.items()]
    visible = [index for index, name in enumerate(table.columns) if name not in exclude]
    first_rows = find_first_rows(_combine_codes([target_codes, *(codes[index] for index in visible)]))
    informative = [
        index for index in visible if not _is_identifier(table.iloc[:, index], codes[index], first_rows)
    ]
    # Each comparison ignores more columns than the previous one, so its sets contain the previous sets.
    unit_ids = np.arange(len(table))
    for indices in dict.fromkeys(map(tuple, (range(len(codes)), visible, informative))):
        row_codes, is_copy = _find_copies([codes[index] for index in indices], target_codes)
        unit_ids[is_copy] = find_first_rows(row_codes)[row_codes[is_copy]]
    unit_ids = encode_values(unit_ids)
    return unit_ids if MIN_ROW_COUNT <= unit_ids.max() + 1 < len(table) else None


def _may_have_copies(table: pd.DataFrame, target: np.ndarray, exclude: Collection[str]) -> bool:
    """Return False if `target` and some columns that are not identifiers already distinguish all rows.

    This is quick for most tables: it compares hashes, and only of the rows that are still equal to another.
    """
    rows, hashes = np.arange(len(table)), np.zeros(len(table), dtype=np.uint64)
    columns = [column for name, column in table.items() if name not in exclude]
    columns.sort(key=lambda column: column.dtype.kind != "f")
    for index, column in enumerate([pd.Series(target), *columns]):
        values = column.array[rows] if len(rows) < len(table) else column.array
        is_float = column.dtype.kind == "f"
        # Adding 0.0 makes -0.0 equal to 0.0.
        numbers = (
            np.nan_to_num(values.to_numpy(float, na_value=np.nan) + 0.0)
            if is_float
            else encode_values(values)
        )
        if index and not is_float and not (numbers.any() and _has_several_targets_per_value(column, target)):
            continue
        hashes = pd.util.hash_array(hashes + pd.util.hash_array(numbers.view(np.uint64)))
        sorted_hashes = np.sort(hashes)
        repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
        if not len(repeated_hashes):
            return False
        if 4 * len(repeated_hashes) < len(rows):
            is_repeated = pd.Index(hashes).isin(repeated_hashes)
            rows, hashes = rows[is_repeated], hashes[is_repeated]
    return True


def _has_several_targets_per_value(column: pd.Series, target: np.ndarray) -> bool:
    """Return whether a sample of rows proves that `column` is not an identifier."""
    sample = slice(None, None, 1 + len(column) // _SCREENING_ROW_COUNT)
    values = column.array[sample]
    is_present = ~np.asarray(values.isna())
    codes, targets = encode_values(values)[is_present], target[sample][is_present]
    order = np.argsort(codes)
    return bool(((np.diff(codes[order]) == 0) & (targets[order][1:] != targets[order][:-1])).any())


def _is_identifier(column: pd.Series, codes: np.ndarray, distinct_rows: np.ndarray) -> bool:
    """Return whether `column` holds labels or times, and has another value in each of `distinct_rows`."""
    if column.dtype.kind == "f" or 2 * (codes.max() + 1) < len(distinct_rows):
        return False
    present_rows = distinct_rows[column.notna().to_numpy()[distinct_rows]]
    return bool(np.bincount(codes[present_rows]).max() == 1)


def _combine_codes(column_codes: Sequence[np.ndarray]) -> np.ndarray:
    """Return a code for each combination of `column_codes`, in order of first occurrence."""
    keys, key_count = column_codes[0], int(column_codes[0].max()) + 1
    for codes in column_codes[1:]:
        code_count = int(codes.max()) + 1
        if key_count * code_count > np.iinfo(np.int64).max:
            keys = encode_values(keys)
            key_count = int(keys.max()) + 1
        keys, key_count = keys * code_count + codes, key_count * code_count
    return encode_values(keys)


def _compute_max_copy_count(row_codes: np.ndarray) -> float:
    """Return how often a row may occur in `row_codes` and still be a copy."""
    sizes = np.sort(np.bincount(row_codes))
    max_count = max(MAX_COPY_COUNT, MAX_COPY_FRACTION * len(row_codes))
    if len(sizes) < MIN_ROW_COUNT or sizes[len(sizes) // 2] > 1:
        return max_count
    return max(max_count, MAX_OVERSAMPLING_RATIO * float(sizes[-MIN_OVERSAMPLED_ROW_COUNT]))


def _find_copies(column_codes: list[np.ndarray], target_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each distinct row, and whether the rows that share it are copies.

    The matches that chance gives are estimated in two ways: from independent columns, and from the rows that
    differ only in the target. The second holds however the columns depend on each other.
    """
    row_count = len(target_codes)
    input_codes = _combine_codes(column_codes or [np.zeros_like(target_codes)])
    row_codes = _combine_codes([input_codes, target_codes])
    sizes = count_occurrences(row_codes)
    if sizes.max() == 1:
        return row_codes, sizes > 1
    distinct_count = int(row_codes.max()) + 1

    def estimate_probabilities(codes: np.ndarray) -> np.ndarray:
        # A row's own copies are not counted. The floor is the mean number of other distinct rows per value.
        counts = np.maximum(count_occurrences(codes) - sizes, distinct_count / (codes.max() + 1) - 1)
        return counts / row_count

    target_probabilities = estimate_probabilities(target_codes)
    expected_matches = row_count * target_probabilities
    for codes in column_codes:
        expected_matches *= estimate_probabilities(codes)
    is_rare = (expected_matches <= MAX_EXPECTED_MATCHES) & (sizes <= _compute_max_copy_count(row_codes))
    target_odds = target_probabilities / (1 - target_probabilities)
    conditional_matches = (count_occurrences(input_codes) - sizes) * target_odds
    expected_match_count = max(expected_matches[is_rare].sum(), conditional_matches[is_rare].sum())
    has_copies = expected_match_count <= MAX_EXPECTED_MATCH_FRACTION * (sizes[is_rare] - 1).sum()
    return row_codes, is_rare & (sizes > 1) & has_copies
