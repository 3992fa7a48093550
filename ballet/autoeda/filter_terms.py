"""Generate a column's candidate filters from its quantiles, frequent values and frequent substrings."""

import re
from collections import Counter

import numpy as np

from ballet.autoeda.actions import Filter, Operator
from ballet.autoeda.columns import Column
from ballet.autoeda.filtering import format_term

# Hand-set heuristics that decide which filters are candidates.
THRESHOLD_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
MIN_EQUALITY_ROWS = 3
MIN_NEGATED_FRACTION = 0.25
MAX_LEVELS_WITHOUT_SUBSTRINGS = 40
MIN_SUBSTRING_ROWS = 5
MIN_SUBSTRING_FRACTION = 0.02
MAX_SUBSTRING_FRACTION = 0.95
MIN_DISTINCT_MATCHES = 3
MAX_JACCARD_INDEX = 0.85
MAX_SUBSTRING_TO_WORD_RATIO = 1.2
MIN_EXTENSION_SUPPORT = 0.85
NGRAM_LENGTH = 3

# Hand-set to bound the run time.
MAX_SUBSTRING_FILTERS = 8
MAX_SAMPLED_TEXTS = 600
MAX_TEXT_LENGTH = 200
MAX_TOKENS_TESTED = 100
MAX_SUBSTRING_LENGTH = 40

_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")
_STOP_WORDS = {"the", "and", "of", "to", "in", "is", "it", "for", "on", "at", "an", "was", "with", "by"}


def propose_filters(column: Column, max_equality_filters: int) -> list[Filter]:
    """Return threshold filters for an ordered `column`, and equality and substring filters otherwise."""
    if column.kind in ("constant", "identifier"):
        return []
    levels, counts = column.groups.levels, column.groups.counts
    if column.is_ordered and len(levels) > 2:
        cumulative = np.cumsum(counts) / counts.sum()
        cut_indices = np.unique(np.searchsorted(cumulative, THRESHOLD_QUANTILES).clip(max=len(levels) - 2))
        return [
            Filter(column.name, "lt" if cumulative[index] < 0.5 else "ge", format_term(levels[index + 1]))
            for index in cut_indices
        ]
    codes_by_frequency = np.argsort(-counts, kind="stable")[:max_equality_filters]
    frequent_codes = [code for code in codes_by_frequency if counts[code] >= MIN_EQUALITY_ROWS]
    filters = [Filter(column.name, "eq", format_term(levels[code])) for code in frequent_codes]
    if len(levels) > 2:
        filters += [
            Filter(column.name, "neq", format_term(levels[code]))
            for code in frequent_codes[:2]
            if counts[code] >= MIN_NEGATED_FRACTION * counts.sum()
        ]
    if levels.dtype == "str" and (column.kind == "text" or len(levels) > MAX_LEVELS_WITHOUT_SUBSTRINGS):
        codes = column.values.codes[column.values.codes >= 0]
        sampled_codes = np.random.default_rng(0).permutation(codes)[:MAX_SAMPLED_TEXTS]
        texts = [text[:MAX_TEXT_LENGTH] for text in levels[sampled_codes]]
        filters += _propose_substring_filters(column.name, texts)
    return filters


def _propose_substring_filters(column_name: str, texts: list[str]) -> list[Filter]:
    """Return filters for frequent words or, if most `texts` have no space, for extended n-grams."""
    has_words = sum(" " in text for text in texts) > len(texts) / 2
    token_counts = Counter(token for text in texts for token in dict.fromkeys(_split_tokens(text, has_words)))
    min_count = max(MIN_SUBSTRING_ROWS, MIN_SUBSTRING_FRACTION * len(texts))
    filters: list[Filter] = []
    selected_row_sets: list[set[int]] = []
    for token, count in token_counts.most_common(MAX_TOKENS_TESTED):
        if count < min_count or len(filters) == MAX_SUBSTRING_FILTERS:
            break
        rows = {row for row, text in enumerate(texts) if token in text}
        matching_texts = [texts[row] for row in sorted(rows)]
        is_duplicate = any(
            len(rows & other_rows) > MAX_JACCARD_INDEX * len(rows | other_rows)
            for other_rows in selected_row_sets
        )
        matches_inside_words = has_words and len(rows) > MAX_SUBSTRING_TO_WORD_RATIO * count
        is_too_frequent = len(rows) > MAX_SUBSTRING_FRACTION * len(texts)
        has_few_distinct_matches = len(set(matching_texts)) < MIN_DISTINCT_MATCHES
        if is_duplicate or matches_inside_words or is_too_frequent or has_few_distinct_matches:
            continue
        substring = token if has_words else _extend_substring(token, matching_texts)
        selected_row_sets.append(rows)
        filters.append(Filter(column_name, _select_text_operator(substring, matching_texts), substring))
    return filters


def _split_tokens(text: str, has_words: bool) -> list[str]:
    if has_words:
        return [word for word in _WORD_PATTERN.findall(text) if word.lower() not in _STOP_WORDS]
    ngram_count = min(len(text), MAX_SUBSTRING_LENGTH) - NGRAM_LENGTH + 1
    return [text[start : start + NGRAM_LENGTH] for start in range(ngram_count)]


def _extend_substring(substring: str, texts: list[str]) -> str:
    """Extend `substring` at either end while `MIN_EXTENSION_SUPPORT` of `texts` contain the result."""
    while len(substring) < MAX_SUBSTRING_LENGTH:
        extension_counts: Counter[str] = Counter()
        for text in texts:
            if (start := text.find(substring)) >= 0:
                end = start + len(substring)
                extension_counts.update((text[max(start - 1, 0) : end], text[start : end + 1]))
        del extension_counts[substring]
        if max(extension_counts.values(), default=0) < MIN_EXTENSION_SUPPORT * len(texts):
            break
        substring = extension_counts.most_common(1)[0][0]
    return substring


def _select_text_operator(substring: str, texts: list[str]) -> Operator:
    matching_texts = [text for text in texts if substring in text]
    if all(text.startswith(substring) for text in matching_texts):
        return "starts_with"
    return "ends_with" if all(text.endswith(substring) for text in matching_texts) else "contains"
