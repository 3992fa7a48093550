"""Generate tables with known associations, and simulate the explorations of an expert who knows them.

Each cell is drawn from one of its column's *patterns*: a category, a normal distribution or a substring.
"""

import string
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Action, Back, Filter, Group
from ballet.autoeda.table import EncodedTable

__all__ = ["PlantedAssociation", "SyntheticTable", "TableSpec", "generate_table", "simulate_expert"]

# Hand-set probabilities of the expert's actions. The default policy is trained on the resulting logs.
INITIAL_COUNT_PROBABILITY = 0.7
GROUPED_MEAN_PROBABILITY = 0.6
CROSS_TABULATION_PROBABILITY = 0.45
FILTER_FOLLOW_UP_PROBABILITY = 0.3
TARGET_GROUPING_PROBABILITY = 0.85
TARGET_FOLLOW_UP_PROBABILITY = 0.25
RANKING_NOISE_RANGE = (0.8, 1.2)


@dataclass(frozen=True)
class TableSpec:
    """The parameters of a synthetic table.

    Parameters
    ----------
    row_count : int, default=1000
        The number of rows.
    categorical_count, numeric_count, text_count : int, default=3, 3, 2
        The number of columns of each type.
    associated_pair_count : int, default=4
        The number of column pairs with planted associations.
    odds_ratio : float, default=5.0
        The factor by which a cause pattern multiplies the odds of its effect pattern.
    has_target : bool, default=False
        Whether all associations have one effect column, which is not a text column.

    Examples
    --------
    >>> generate_table(TableSpec(row_count=50, text_count=0), np.random.default_rng(0)).frame.shape
    (50, 6)
    """

    row_count: int = 1000
    categorical_count: int = 3
    numeric_count: int = 3
    text_count: int = 2
    associated_pair_count: int = 4
    odds_ratio: float = 5.0
    has_target: bool = False


@dataclass(frozen=True)
class PlantedAssociation:
    """A pattern of one column that increases the probability of a pattern of another.

    Parameters
    ----------
    cause, effect : str
        The column names.
    cause_pattern, effect_pattern : int
        The pattern index in each column.

    Examples
    --------
    >>> synthetic = generate_table(TableSpec(has_target=True), np.random.default_rng(0))
    >>> {association.effect for association in synthetic.associations} == {synthetic.target}
    True
    """

    cause: str
    cause_pattern: int
    effect: str
    effect_pattern: int


@dataclass(frozen=True)
class SyntheticTable:
    """A generated table with its ground truth.

    Parameters
    ----------
    frame : DataFrame
        The cells.
    patterns : DataFrame
        The index of the pattern that each cell was drawn from.
    associations : list of PlantedAssociation
        The planted associations.
    target : str or None
        The name of the target column.

    Examples
    --------
    >>> synthetic = generate_table(TableSpec(associated_pair_count=0), np.random.default_rng(0))
    >>> synthetic.patterns.shape, synthetic.associations
    ((1000, 8), [])
    """

    frame: pd.DataFrame
    patterns: pd.DataFrame
    associations: list[PlantedAssociation]
    target: str | None


def generate_table(spec: TableSpec, rng: np.random.Generator) -> SyntheticTable:
    """Generate a table whose planted associations form a directed acyclic graph.

    Parameters
    ----------
    spec : TableSpec
        The table's size, and the number and strength of its associations.
    rng : numpy.random.Generator
        The random number generator.

    Examples
    --------
    >>> generate_table(TableSpec(), np.random.default_rng(0)).frame.shape
    (1000, 8)
    """
    kinds = (
        ["category"] * spec.categorical_count + ["number"] * spec.numeric_count + ["text"] * spec.text_count
    )
    kinds = [kinds[index] for index in rng.permutation(len(kinds))]
    if spec.has_target:
        kinds.append(kinds.pop(max(index for index, kind in enumerate(kinds) if kind != "text")))
    names = [f"{kind}_{index}" for index, kind in enumerate(kinds)]
    pattern_counts = [int(rng.integers(2, 7 if kind == "category" else 5)) for kind in kinds]
    probabilities = {
        name: rng.dirichlet(np.full(count, 4.0)) for name, count in zip(names, pattern_counts, strict=True)
    }
    associations = _sample_associations(dict(zip(names, pattern_counts, strict=True)), spec, rng)
    patterns: dict[str, np.ndarray] = {}
    for name in names:
        odds = np.tile(probabilities[name], (spec.row_count, 1))
        for association in associations:
            if association.effect == name:
                has_cause = patterns[association.cause] == association.cause_pattern
                odds[has_cause, association.effect_pattern] *= spec.odds_ratio
        patterns[name] = (np.log(odds) + rng.gumbel(size=odds.shape)).argmax(axis=1)  # Gumbel-max sampling
    cells = {name: _sample_cells(kind, patterns[name], rng) for name, kind in zip(names, kinds, strict=True)}
    frame = pd.DataFrame(cells)[list(rng.permutation(names))].rename(columns=str)
    return SyntheticTable(frame, pd.DataFrame(patterns), associations, names[-1] if spec.has_target else None)


def _sample_associations(
    pattern_counts: dict[str, int], spec: TableSpec, rng: np.random.Generator
) -> list[PlantedAssociation]:
    """Sample associations in which the cause precedes the effect in `pattern_counts`."""
    names = list(pattern_counts)
    pairs = [(cause, effect) for index, cause in enumerate(names) for effect in names[index + 1 :]]
    if spec.has_target:
        pairs = [pair for pair in pairs if pair[1] == names[-1]]
    associations = []
    for index in rng.permutation(len(pairs))[: spec.associated_pair_count]:
        cause, effect = pairs[index]
        # At least one pattern of the cause has no effect, and serves as the baseline.
        count = min(int(rng.integers(1, 3)), pattern_counts[cause] - 1)
        selected_patterns = [
            rng.choice(pattern_counts[name], count, replace=False) for name in (cause, effect)
        ]
        associations += [
            PlantedAssociation(cause, int(cause_pattern), effect, int(effect_pattern))
            for cause_pattern, effect_pattern in zip(*selected_patterns, strict=True)
        ]
    return associations


def _sample_cells(kind: str, patterns: np.ndarray, rng: np.random.Generator) -> np.ndarray | list[str]:
    pattern_count = patterns.max() + 1
    if kind == "number":
        means, scales = np.cumsum(rng.uniform(3, 8, pattern_count)), rng.uniform(0.5, 1.5, pattern_count)
        return (rng.normal(means[patterns], scales[patterns]) * 10.0 ** rng.integers(0, 3)).round(2)
    words = _sample_strings(pattern_count, 5, rng)
    if kind == "category":
        return np.array(words)[patterns]
    # Each pattern's word is a prefix, an infix or a suffix of eight random letters.
    offsets = rng.choice([0, 4, 8], pattern_count)
    return [
        padding[: offsets[pattern]] + words[pattern] + padding[offsets[pattern] :]
        for pattern, padding in zip(patterns, _sample_strings(len(patterns), 8, rng), strict=True)
    ]


def _sample_strings(count: int, length: int, rng: np.random.Generator) -> list[str]:
    return ["".join(letters) for letters in rng.choice(list(string.ascii_lowercase), (count, length))]


def simulate_expert(
    synthetic: SyntheticTable, rng: np.random.Generator, count: int = 1
) -> list[list[Action]]:
    """Simulate explorations that display each planted association, in descending order of correlation.

    Parameters
    ----------
    synthetic : SyntheticTable
        The table to explore.
    rng : numpy.random.Generator
        The random number generator.
    count : int, default=1
        The number of explorations.

    Returns
    -------
    list of lists of Filter, Group or Back

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> synthetic = generate_table(TableSpec(associated_pair_count=1, has_target=True), rng)
    >>> [actions] = simulate_expert(synthetic, rng)
    >>> actions[0].column == synthetic.associations[0].cause
    True
    """
    expert = _Expert(synthetic, rng)
    return [expert.sample_exploration() for _ in range(count)]


def compute_phi_coefficient(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    """Return the Pearson correlation of two Boolean masks, or 0 if either is constant."""
    covariance = (first_mask & second_mask).mean() - first_mask.mean() * second_mask.mean()
    scale = first_mask.std() * second_mask.std()
    return float(covariance / scale) if scale else 0.0


type _PendingAssociations = dict[tuple[str, str], PlantedAssociation]


class _Expert:
    def __init__(self, synthetic: SyntheticTable, rng: np.random.Generator) -> None:
        self._synthetic = synthetic
        self._table = EncodedTable(synthetic.frame, synthetic.target)
        self._columns = self._table.columns_by_name
        self._rng = rng

    def sample_exploration(self) -> list[Action]:
        table, rng = self._table, self._rng
        associations = sorted(
            self._synthetic.associations,
            key=lambda association: (
                -self._compute_correlation(association) * rng.uniform(*RANKING_NOISE_RANGE)
            ),
        )
        pending = {
            (association.cause, association.effect): association for association in reversed(associations)
        }
        actions: list[Action] = []
        categorical_names = [column.name for column in table.columns if column.kind == "category"]
        if categorical_names and not table.target and rng.random() < INITIAL_COUNT_PROBABILITY:
            degrees = Counter(name for pair in pending for name in pair)
            key = max(categorical_names, key=lambda name: degrees[name] + rng.random())
            actions += [self._create_count(key), Back()]
        sample_branch = self._sample_target_branch if table.target else self._sample_pair_branch
        for association in associations:
            if pending.pop((association.cause, association.effect), None):
                branch = sample_branch(association, pending)
                actions += [*branch, *[Back()] * len(branch)]
        while actions and isinstance(actions[-1], Back):
            actions.pop()
        return actions or [
            self._create_count(next(column.name for column in table.columns if column.is_groupable))
        ]

    def _sample_pair_branch(
        self, association: PlantedAssociation, pending: _PendingAssociations
    ) -> list[Action]:
        """Return actions that display `association`. Remove from `pending` any other that they display."""
        endpoints = [
            (association.cause, association.cause_pattern),
            (association.effect, association.effect_pattern),
        ]
        kind_order = ("text", "category", "measurement")
        endpoints.sort(key=lambda endpoint: kind_order.index(self._columns[endpoint[0]].kind))
        first, second = (self._columns[name] for name, _ in endpoints)
        is_numeric = second.kind == "measurement"
        grouping_probability = GROUPED_MEAN_PROBABILITY if is_numeric else CROSS_TABULATION_PROBABILITY
        if first.kind != "text" and self._rng.random() < grouping_probability:
            if is_numeric:
                return [Group(first.name, second.name, "mean", first.bins)]
            return [self._create_count(first.name), self._create_count(second.name)]
        branch: list[Action] = [self._select_filter(*endpoints[0])]
        for pair, other in list(pending.items()):
            if (other.cause, other.cause_pattern) == endpoints[0] and self._columns[
                other.effect
            ].is_groupable:
                del pending[pair]
                return [*branch, self._create_count(other.effect)]
        if self._rng.random() < FILTER_FOLLOW_UP_PROBABILITY:
            branch.append(
                self._create_count(second.name) if second.is_groupable else self._select_filter(*endpoints[1])
            )
        return branch

    def _sample_target_branch(
        self, association: PlantedAssociation, pending: _PendingAssociations
    ) -> list[Action]:
        """Return actions that compare the target by the cause of `association`, and possibly by another."""
        target = self._table.target
        assert target is not None

        def create_grouping(name: str) -> Group:
            return Group(name, association.effect, target.aggregate, self._columns[name].bins)

        branch: list[Action]
        if self._columns[association.cause].is_groupable and self._rng.random() < TARGET_GROUPING_PROBABILITY:
            branch = [create_grouping(association.cause)]
        else:
            branch = [self._select_filter(association.cause, association.cause_pattern)]
        others = [other for other in pending.values() if self._columns[other.cause].is_groupable]
        if others and self._rng.random() < TARGET_FOLLOW_UP_PROBABILITY:
            branch.append(create_grouping(max(others, key=self._compute_correlation).cause))
        return branch

    def _get_pattern_mask(self, name: str, pattern: int) -> np.ndarray:
        return self._synthetic.patterns[name].to_numpy() == pattern

    def _compute_correlation(self, association: PlantedAssociation) -> float:
        return compute_phi_coefficient(
            self._get_pattern_mask(association.cause, association.cause_pattern),
            self._get_pattern_mask(association.effect, association.effect_pattern),
        )

    def _create_count(self, name: str) -> Group:
        return Group(name, self._table.count_column, "count", self._columns[name].bins)

    def _select_filter(self, name: str, pattern: int) -> Filter:
        """Return the candidate filter on column `name` that correlates most with `pattern`."""
        values, pattern_mask = self._columns[name].values, self._get_pattern_mask(name, pattern)
        filters = [
            condition for condition in self._table.indicator_filters if condition and condition.column == name
        ]
        return max(
            filters,
            key=lambda condition: compute_phi_coefficient(values.compute_mask(condition), pattern_mask),
        )
