"""Precision, T-BLEU and EDA-Sim: scores of an exploration against reference explorations.

The definitions and constants are those of the A-EDA benchmark (Bar El, Milo and Somech, SIGMOD 2020). It
compares statistical summaries of displays, so filters that select the same rows are equivalent.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Action, Back, State, replay_actions
from ballet.autoeda.association import compute_entropy_terms
from ballet.autoeda.columns import Factorization, compute_group_indices

__all__ = ["METRIC_NAMES", "Scorer"]

METRIC_NAMES = ("precision", "t_bleu_1", "t_bleu_2", "t_bleu_3", "eda_sim")
HISTOGRAM_BIN_COUNT = 20
ZERO_MATCH_SMOOTHING = 0.1
DATA_DISTANCE_WEIGHT = 1.5


class ColumnSummary(NamedTuple):
    distinct_fraction: float
    missing_fraction: float
    entropy: float


@dataclass(frozen=True)
class ViewSummary:
    columns: tuple[ColumnSummary, ...]
    group_keys: tuple[str, ...] = ()
    aggregated_columns: tuple[str, ...] = ()
    group_size_entropy: float = 0.0
    group_statistics: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The inverse group count, the inverse mean size, and the standard deviation of the size fractions."""

    @property
    def is_empty(self) -> bool:
        has_no_groups = bool(self.group_keys) and not self.group_statistics[0]
        return has_no_groups or all(column.missing_fraction == 1 for column in self.columns)


@dataclass(frozen=True)
class SummaryTree:
    view: ViewSummary
    children: tuple[SummaryTree, ...]

    @property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)


type Tokens = list[ViewSummary | None]


class Scorer:
    """Score explorations of one table against reference explorations.

    Parameters
    ----------
    frame : DataFrame
        The explored table.
    columns : sequence of str, optional
        The columns whose statistics summarize a view. Defaults to all columns.
    histograms : collection of str, default=()
        The numeric columns whose entropy is computed on a 20-bin histogram instead of on value counts.

    Examples
    --------
    >>> from ballet.autoeda import explore
    >>> frame = pd.DataFrame({"town": ["north", "south"] * 20})
    >>> actions = explore(frame, steps=3).actions
    >>> Scorer(frame).score(actions, [actions])["eda_sim"]
    1.0
    """

    def __init__(
        self, frame: pd.DataFrame, columns: Sequence[str] | None = None, histograms: Collection[str] = ()
    ) -> None:
        self._row_count = len(frame)
        self._factorizations = {name: Factorization.from_series(frame[name]) for name in frame}
        self._summarized_columns = list(frame if columns is None else columns)
        self._histogram_columns = histograms
        self._get_view_summary = cache(self._summarize_view)

    def score(self, actions: Sequence[Action], references: Sequence[Sequence[Action]]) -> dict[str, float]:
        """Compute the five metrics, each in [0, 1].

        Parameters
        ----------
        actions : sequence of Filter, Group or Back
            The exploration to score.
        references : sequence of sequences of Filter, Group or Back
            The reference explorations.

        Returns
        -------
        dict
            The values of `precision`, `t_bleu_1`, `t_bleu_2`, `t_bleu_3` and `eda_sim`.

        Examples
        --------
        >>> from ballet.autoeda.actions import Filter
        >>> scorer = Scorer(pd.DataFrame({"town": ["north", "north", "south"]}))
        >>> scorer.score([Filter("town", "eq", "north")], [[Filter("town", "eq", "south")]])["precision"]
        0.5
        """
        tokens = self.compute_tokens(actions)
        reference_tokens = [self.compute_tokens(reference) for reference in references]
        views = set(tokens) - {None}
        precision = len(views & set().union(*reference_tokens)) / len(views)
        t_bleu = [_compute_t_bleu(tokens, reference_tokens, order) for order in (1, 2, 3)]
        tree = _build_tree(tokens)
        eda_sim = max(
            _compute_tree_similarity(tree, _build_tree(reference)) for reference in reference_tokens
        )
        return dict(zip(METRIC_NAMES, (precision, *t_bleu, eda_sim), strict=True))

    def compute_tokens(self, actions: Sequence[Action]) -> Tokens:
        """Return the summary of the root view, then the summary after each action, or None for `Back`.

        Parameters
        ----------
        actions : sequence of Filter, Group or Back
            The exploration to summarize.

        Examples
        --------
        >>> from ballet.autoeda.actions import Back, Filter
        >>> scorer = Scorer(pd.DataFrame({"town": ["north", "south"]}))
        >>> root, filtered, back = scorer.compute_tokens([Filter("town", "eq", "east"), Back()])
        >>> root.is_empty, filtered.is_empty, back
        (False, True, None)
        """
        tokens = [
            None if isinstance(action, Back) else self._get_view_summary(stack[-1])
            for action, stack in replay_actions(actions)
        ]
        return [self._get_view_summary(State()), *tokens]

    def _summarize_view(self, state: State) -> ViewSummary:
        mask = np.ones(self._row_count, dtype=bool)
        for condition in state.filters:
            mask &= self._factorizations[condition.column].compute_mask(condition)
        columns = tuple(self._summarize_column(name, mask) for name in self._summarized_columns)
        if not state.group_keys:
            return ViewSummary(columns)
        key_codes = [self._factorizations[key].codes[mask] for key in state.group_keys]
        sizes = np.bincount(compute_group_indices(key_codes) + 1)[1:]
        if not len(sizes):
            return ViewSummary(columns, state.group_keys, state.aggregated_columns)
        # For equal sizes NumPy returns about 1e-19. The benchmark does not round that to 0.
        standard_deviation = float(f"{np.std(np.sort(sizes) / sizes.sum()):.12g}")
        statistics = (1 / len(sizes), 1 / float(sizes.mean()), standard_deviation)
        entropy = _compute_histogram_entropy(sizes)
        return ViewSummary(columns, state.group_keys, state.aggregated_columns, entropy, statistics)

    def _summarize_column(self, name: str, mask: np.ndarray) -> ColumnSummary:
        codes = self._factorizations[name].codes[mask]
        non_null_codes = codes[codes >= 0]
        if not (non_null_count := len(non_null_codes)):
            return ColumnSummary(0.0, 1.0, 0.0)
        counts = np.bincount(non_null_codes)
        if name in self._histogram_columns:
            entropy = _compute_histogram_entropy(
                self._factorizations[name].levels.to_numpy(float)[non_null_codes]
            )
        else:
            entropy = _compute_entropy(counts, base=non_null_count) if non_null_count > 1 else 0.0
        return ColumnSummary(
            np.count_nonzero(counts) / non_null_count, 1 - non_null_count / len(codes), entropy
        )


def _compute_entropy(counts: np.ndarray, base: int) -> float:
    return round(float(compute_entropy_terms(counts, counts.sum()).sum()) / math.log(base), 12)


def _compute_histogram_entropy(values: np.ndarray) -> float:
    if not np.ptp(values):
        return 0.0
    return _compute_entropy(np.histogram(values, bins=HISTOGRAM_BIN_COUNT)[0], base=HISTOGRAM_BIN_COUNT)


def _count_ngrams(tokens: Tokens, length: int) -> Counter[tuple[ViewSummary, ...]]:
    """Count the sequences of `length` views along the paths from the root."""
    path: list[ViewSummary] = []
    ngrams: Counter[tuple[ViewSummary, ...]] = Counter()
    for token in tokens:
        if token is None:
            del path[-1:]
            continue
        path.append(token)
        if len(path) >= length:
            ngrams[tuple(path[-length:])] += 1
    return ngrams


def _compute_t_bleu(tokens: Tokens, references: list[Tokens], order: int) -> float:
    precision_product = 1.0
    for length in range(1, order + 1):
        ngrams = _count_ngrams(tokens, length)
        max_reference_counts: Counter[tuple[ViewSummary, ...]] = Counter()
        for reference in references:
            max_reference_counts |= _count_ngrams(reference, length)
        match_count = (ngrams & max_reference_counts).total() or ZERO_MATCH_SMOOTHING
        precision_product *= match_count / max(1, ngrams.total())
    reference_length = min(map(len, references), key=lambda length: (abs(length - len(tokens)), length))
    brevity_penalty = min(1, math.exp(1 - reference_length / len(tokens)))
    return brevity_penalty * precision_product ** (1 / order)


def _build_tree(tokens: Tokens) -> SummaryTree:
    stack: list[tuple[ViewSummary, list[SummaryTree]]] = []
    # The appended None tokens pop every node that is still on the stack.
    for token in [*tokens, *[None] * len(tokens)]:
        if token is not None:
            stack.append((token, []))
        elif len(stack) > 1:
            view, children = stack.pop()
            stack[-1][1].append(SummaryTree(view, tuple(children)))
    return SummaryTree(stack[0][0], tuple(stack[0][1]))


def _compute_tree_similarity(first: SummaryTree, second: SummaryTree) -> float:
    @cache
    def compute_relabel_cost(source: ViewSummary, destination: ViewSummary) -> float:
        data_distance = _compute_data_distance(source, destination)
        return DATA_DISTANCE_WEIGHT * data_distance + _compute_grouping_distance(source, destination)

    @cache
    def compute_edit_distance(left: tuple[SummaryTree, ...], right: tuple[SummaryTree, ...]) -> float:
        """Return the edit distance of two ordered forests, by recursion on their rightmost roots."""
        if not left or not right:
            return sum(tree.size for tree in left + right)
        left_root, right_root = left[-1], right[-1]
        return min(
            1 + compute_edit_distance(left[:-1] + left_root.children, right),
            1 + compute_edit_distance(left, right[:-1] + right_root.children),
            compute_relabel_cost(left_root.view, right_root.view)
            + compute_edit_distance(left_root.children, right_root.children)
            + compute_edit_distance(left[:-1], right[:-1]),
        )

    return 1 - _normalize_distance(compute_edit_distance((first,), (second,)), first.size + second.size)


def _normalize_distance(distance: float, total_size: int) -> float:
    return 2 * distance / (total_size + distance)


def _compute_relative_difference(first: float, second: float) -> float:
    return 0.0 if first == second else 1 - min(first, second) / max(first, second)


def _compute_data_distance(first: ViewSummary, second: ViewSummary) -> float:
    total_difference = sum(
        _compute_relative_difference(left.distinct_fraction, right.distinct_fraction)
        + _compute_relative_difference(left.entropy, right.entropy)
        for left, right in zip(first.columns, second.columns, strict=True)
    )
    return _normalize_distance(total_difference / 2, 2 * len(first.columns))


def _compute_grouping_distance(first: ViewSummary, second: ViewSummary) -> float:
    if not first.group_keys or not second.group_keys:
        return float(bool(first.group_keys or second.group_keys))
    if not first.group_size_entropy and not second.group_size_entropy:
        common_column_cost = 0.0
    elif _compute_data_distance(first, second):
        common_column_cost = 1.0
    else:
        common_column_cost = _compute_relative_difference(first.group_size_entropy, second.group_size_entropy)
    differing_keys = set(first.group_keys) ^ set(second.group_keys)
    first_aggregated, second_aggregated = set(first.aggregated_columns), set(second.aggregated_columns)
    differing_count = len(differing_keys | (first_aggregated ^ second_aggregated))
    cost = differing_count + common_column_cost * len((first_aggregated & second_aggregated) - differing_keys)
    column_count = len(first_aggregated.union(first.group_keys)) + len(
        second_aggregated.union(second.group_keys)
    )
    differences = map(
        _compute_relative_difference, first.group_statistics, second.group_statistics, strict=True
    )
    return (_normalize_distance(cost, column_count) + sum(differences) / len(first.group_statistics)) / 2
