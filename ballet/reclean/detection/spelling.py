"""Match rare levels to frequent levels within a small edit distance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import OSA, Levenshtein
from rapidfuzz.process import cdist

from ballet.reclean.arrays import MIN_RECURRING_COUNT
from ballet.reclean.columns import TextColumn

# These bound the size and the cost of a distance matrix.
MAX_FREQUENT_LEVELS = 2000
BLOCK_SIZE = 2000
DISTANCE_CUTOFF_RANGE = (3, 30)
# The uint8 distance that stands for "above the cutoff".
NO_MATCH = 255

# The thresholds below were chosen on the development tables (docs/figures.md).
# At normal sensitivity: the lengths, in characters, that allow one edit and two edits.
MIN_LENGTH_FOR_ONE_EDIT = 5
MIN_LENGTH_FOR_TWO_EDITS = 13
MIN_EDITED_WORD_LENGTH = 3
# The characters of a level per allowed edit: at high sensitivity, and when searching all frequent levels.
HIGH_SENSITIVITY_CHARACTERS_PER_EDIT = 3
SEARCH_CHARACTERS_PER_EDIT = 4
# How many times more frequent than its misspelling a level must be.
MIN_COUNT_RATIO = 10
MIN_HIGH_SENSITIVITY_COUNT_RATIO = 4
MIN_RECURRING_COUNT_RATIO = 20
MIN_CASE_VARIANT_COUNT_RATIO = 3
# Two levels have comparable frequencies if their counts differ by less than this factor.
COMPARABLE_COUNT_RATIO = 4


def normalize_text(text: str) -> str:
    """Return `text` case-folded, with single spaces between words."""
    return " ".join(text.casefold().split())


def find_case_variants(column: TextColumn, texts: Sequence[str]) -> np.ndarray:
    """Return a mask of the `texts` that differ from a more frequent level only in case or whitespace."""
    if not len(texts):
        return np.zeros(0, bool)
    most_frequent_levels = {normalize_text(level): level for level in column.levels[::-1].tolist()}
    return np.array([most_frequent_levels.get(normalize_text(text), text) != text for text in texts])


def is_misspelling(text: str, level: str, *, high_sensitivity: bool) -> bool:
    """Return whether `text` could be a typo of `level`, as opposed to another valid level (`Ward 13`).

    Short words often differ from other valid words by one edit, so they match only with `high_sensitivity`.
    """
    text, level = normalize_text(text), normalize_text(level)
    if text == level:
        return True
    if high_sensitivity:
        max_distance = max(1, len(level) // HIGH_SENSITIVITY_CHARACTERS_PER_EDIT)
    else:
        max_distance = (len(level) >= MIN_LENGTH_FOR_ONE_EDIT) + (len(level) >= MIN_LENGTH_FOR_TWO_EDITS)
    if OSA.distance(text, level) > max_distance:
        return False
    for edit in Levenshtein.opcodes(text, level):
        inserted, removed = text[edit.src_start : edit.src_end], level[edit.dest_start : edit.dest_end]
        inserts_number = re.search(r"[\d<>+]", inserted) and not (high_sensitivity and removed.isalpha())
        removes_number = re.search(r"[\d<>+-]", removed) and not high_sensitivity
        if edit.tag != "equal" and (inserts_number or removes_number):
            return False
    edited_words = set(re.findall(r"\w+", level)) - set(re.findall(r"\w+", text))
    return high_sensitivity or all(len(word) >= MIN_EDITED_WORD_LENGTH for word in edited_words)


@dataclass(frozen=True)
class SpellingIndex:
    """The frequent levels of one column, for nearest-neighbor search by edit distance."""

    column: TextColumn
    frequent_levels: list[str]
    """Normalized, in the order of `column.levels`."""
    neighbour_distances: np.ndarray
    """The distance from each frequent level to the nearest other level of comparable or higher frequency."""

    @classmethod
    def fit(cls, column: TextColumn) -> SpellingIndex:
        level_count = min(MAX_FREQUENT_LEVELS, (column.counts >= MIN_RECURRING_COUNT).sum())
        levels, counts = list(map(normalize_text, column.levels[:level_count])), column.counts[:level_count]
        distances = _compute_distances(levels, levels)
        is_comparable = (distances > 0) & (counts[None, :] > counts[:, None] / COMPARABLE_COUNT_RATIO)
        return cls(column, levels, np.where(is_comparable, distances, NO_MATCH).min(axis=1, initial=NO_MATCH))

    def find_corrections(self, texts: list[str], *, high_sensitivity: bool) -> np.ndarray:
        """Return the index of the level that each of `texts` misspells, or NaN."""
        corrections = np.full(len(texts), np.nan)
        if not self.frequent_levels:
            return corrections
        level_counts = self.column.counts[: len(self.frequent_levels)]
        level_indices = self.column.levels.get_indexer(texts)
        text_counts = np.where(level_indices < 0, 0, self.column.counts[level_indices])
        rare_ratio = MIN_HIGH_SENSITIVITY_COUNT_RATIO if high_sensitivity else MIN_COUNT_RATIO
        typo_ratios = np.where(text_counts >= MIN_RECURRING_COUNT, MIN_RECURRING_COUNT_RATIO, rare_ratio)
        candidates = np.flatnonzero(text_counts * MIN_CASE_VARIANT_COUNT_RATIO <= level_counts[0])
        for block in np.array_split(candidates, 1 + len(candidates) // BLOCK_SIZE):
            distances = _compute_distances([normalize_text(texts[i]) for i in block], self.frequent_levels)
            min_ratios = np.where(distances == 0, MIN_CASE_VARIANT_COUNT_RATIO, typo_ratios[block, None])
            distances[text_counts[block, None] * min_ratios > level_counts] = NO_MATCH
            nearest_indices, nearest_distances = distances.argmin(axis=1), distances.min(axis=1).tolist()
            for i, level_index, distance in zip(block, nearest_indices, nearest_distances, strict=True):
                if distance != NO_MATCH and self._is_match(texts[i], level_index, distance, high_sensitivity):
                    corrections[i] = level_index
        return corrections

    def _is_match(self, text: str, level_index: int, distance: int, high_sensitivity: bool) -> bool:
        level = self.column.levels[level_index]
        # If valid levels are this close to each other, a small distance is not evidence of a typo.
        is_ambiguous = distance > 0 and self.neighbour_distances[level_index] <= distance + 1
        if is_ambiguous and (not high_sensitivity or _have_different_numbers(text, level)):
            return False
        min_length = 2 if high_sensitivity else 3
        is_close = len(level) >= min_length and distance <= max(1, len(level) // SEARCH_CHARACTERS_PER_EDIT)
        if not is_close and text.strip() != level:
            return False
        return is_misspelling(text, level, high_sensitivity=high_sensitivity)


def _have_different_numbers(text: str, level: str) -> bool:
    """Return whether an edit affects a number, as in `9x%`, which has ten possible corrections."""
    return re.findall(r"\d+\w?", text) != re.findall(r"\d+\w?", level)


def _compute_distances(texts: Sequence[str], levels: Sequence[str]) -> np.ndarray:
    max_length = max(map(len, levels), default=0)
    cutoff = int(np.clip(max_length // HIGH_SENSITIVITY_CHARACTERS_PER_EDIT, *DISTANCE_CUTOFF_RANGE))
    distances = cdist(texts, levels, scorer=OSA.distance, score_cutoff=cutoff, dtype=np.uint8)
    return np.where(distances > cutoff, NO_MATCH, distances).astype(np.uint8)
