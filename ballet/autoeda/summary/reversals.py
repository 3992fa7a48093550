"""Find Simpson's paradox: an association whose sign is the opposite within the groups of a third column.

Candidates are screened by rank correlation on a sample. Each is then confirmed on the values of all rows.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ballet.autoeda.actions import Filter
from ballet.autoeda.association import compute_critical_z_score
from ballet.autoeda.columns import Column
from ballet.autoeda.filtering import format_term
from ballet.autoeda.report.codegen import execute_code, generate_binning
from ballet.autoeda.report.messages import (
    ColumnName,
    Phrase,
    format_distinct_numbers,
    format_percentage,
)
from ballet.autoeda.summary.insights import Insight, Variable, create_finding, generate_series
from ballet.autoeda.table import EncodedTable
from ballet.runtime.formatting import format_count

# Hand-set, and checked on the tuning tables of benchmarks/eda_real_tables.py.
MIN_GROUP_SIZE = 10
MIN_REVERSED_FRACTION = 2 / 3
"""The fraction of the groups, and of the rows, in which the sign must be the opposite."""
MIN_CORRELATION = 0.05
MAX_UNDISPLAYED_REVERSALS = 2

# Hand-set to bound the run time.
MAX_SCREENED_ROWS = 5000
MAX_PAIRS = 120
MAX_STRATIFIER_GROUPS = 200
STRATIFIER_GROUP_BUDGET = 400
MAX_INDICATOR_LEVELS = 8
MAX_FAILED_CONFIRMATIONS = 4


@dataclass(frozen=True)
class Term:
    """One side of an association: a measurement, or the indicator of one level of a category."""

    column: Column
    level_code: int | None = None

    def compute_scores(self, stride: int) -> np.ndarray:
        """Return the centered ranks or the indicator of every `stride`-th sampled row, with NaN if missing."""
        values = self.column.values
        if self.level_code is None:
            level_scores = (np.cumsum(values.counts) - values.counts / 2) / values.counts.sum() - 0.5
        else:
            level_scores = np.arange(len(values.levels)) == self.level_code
        return np.append(level_scores, np.nan).astype(np.float32)[values.codes[::stride]]

    def create_variable(self, table: EncodedTable) -> Variable:
        if self.level_code is None:
            return Variable.from_column(self.column)
        condition = Filter(self.column.name, "eq", format_term(self.column.values.levels[self.level_code]))
        return Variable.from_filter(condition, table, keeps_missing=True)


@dataclass(frozen=True)
class Candidate:
    predictor: Term
    outcome: Term
    stratifier: Column
    z_score: float
    """The statistic of the within-group association, positive if its sign is the opposite."""
    is_significant: bool

    @property
    def pair(self) -> frozenset[str]:
        return frozenset({self.predictor.column.name, self.outcome.column.name})


def find_reversals(
    table: EncodedTable, displayed_pairs: Collection[frozenset[str]], excluded_names: Collection[str]
) -> list[Insight]:
    """Return a reversal for each of `displayed_pairs` that has one, and the strongest of the other pairs.

    The column names of an insight are its predictor, its outcome and its stratifier.
    """
    columns = [column for column in table.columns if column.name not in excluded_names]
    insights: dict[frozenset[str], Insight] = {}
    failure_count = 0
    candidates = _screen_pairs(table, columns, displayed_pairs)
    for candidate in sorted(candidates, key=lambda item: (item.pair not in displayed_pairs, -item.z_score)):
        if candidate.pair in displayed_pairs:
            # A displayed trend also needs a warning if it only vanishes within the levels of a category.
            is_entire_column = len(_create_terms(candidate.predictor.column)) == 1
            is_reported = candidate.is_significant or (
                is_entire_column and not candidate.stratifier.is_ordered
            )
        else:
            is_reported = candidate.is_significant and len(insights) < MAX_UNDISPLAYED_REVERSALS
        if is_reported and candidate.pair not in insights and failure_count < MAX_FAILED_CONFIRMATIONS:
            if insight := _confirm_reversal(candidate, table):
                insights[candidate.pair] = insight
            failure_count += insight is None
    return list(insights.values())


def _create_terms(column: Column) -> list[Term]:
    level_count = len(column.values.levels)
    if column.kind == "measurement" and level_count > 2:
        return [Term(column)]
    if level_count == 2:
        return [Term(column, 1)]
    is_nominal = column.kind in ("category", "code") and level_count <= MAX_INDICATOR_LEVELS
    return [Term(column, code) for code in range(level_count * is_nominal)]


def _list_pairs(
    table: EncodedTable, columns: list[Column], displayed_pairs: Collection[frozenset[str]]
) -> list[tuple[Term, Term]]:
    """Return up to `MAX_PAIRS` (predictor, outcome) pairs: the displayed ones, then those of numeric terms."""
    terms = [term for column in columns for term in _create_terms(column)]
    if table.target:
        pairs = [(term, outcome) for outcome in _create_terms(table.target.column) for term in terms]
    else:
        indices = table.column_indices
        pairs = [
            (first, second) if second.level_code is None or first.level_code is not None else (second, first)
            for first, second in combinations(terms, 2)
            if table.associations[indices[first.column.name], indices[second.column.name]] > 0
        ]
    return sorted(
        pairs,
        key=lambda pair: (
            frozenset(term.column.name for term in pair) not in displayed_pairs,
            sum(term.level_code is not None and len(term.column.values.levels) > 2 for term in pair),
        ),
    )[:MAX_PAIRS]


def _screen_pairs(
    table: EncodedTable, columns: list[Column], displayed_pairs: Collection[frozenset[str]]
) -> Iterator[Candidate]:
    """Yield each significant pair with each stratifier in whose groups its rank correlation changes sign."""
    if not (pairs := _list_pairs(table, columns, displayed_pairs)):
        return
    stride = -(-table.sample_size // MAX_SCREENED_ROWS)
    scores = {term: term.compute_scores(stride) for term in {term for pair in pairs for term in pair}}
    x, y = (np.array([scores[pair[side]] for pair in pairs]) for side in (0, 1))
    is_complete = ~np.isnan(x + y)
    x, y = np.where(is_complete, x, 0), np.where(is_complete, y, 0)
    moments = np.array([is_complete, x, y, x * x, y * y, x * y], dtype=np.float32)
    counts, *scatter = _compute_scatter(moments.sum(axis=2, dtype=float))
    pooled = _compute_correlation(*scatter)
    threshold = np.maximum(
        compute_critical_z_score(len(pairs)) / np.sqrt(counts.clip(min=1)), MIN_CORRELATION
    )
    indices = np.flatnonzero(np.abs(pooled) > threshold)
    moments, signs = moments[:, indices].reshape(-1, x.shape[1]), np.sign(pooled[indices])

    stratifiers = _select_stratifiers(columns)
    critical_value = compute_critical_z_score(len(indices) * len(stratifiers))
    for stratifier in stratifiers:
        group_count = len(stratifier.groups.levels)
        memberships = stratifier.groups.codes[::stride, None] == np.arange(group_count)
        sums = (moments @ memberships.astype(np.float32)).reshape(6, len(indices), group_count)
        sizes, *scatter = _compute_scatter(sums.astype(float))
        # The bound excludes the rounding error of a constant.
        is_compared = (sizes > 2) & (np.minimum(scatter[0], scatter[1]) > 1e-5 * sizes)
        within = -signs * _compute_correlation(*((values * is_compared).sum(axis=1) for values in scatter))
        z_scores = within * np.sqrt(((sizes - 1) * is_compared).sum(axis=1))
        reversed_counts = (sizes * is_compared * (scatter[2] * signs[:, None] < 0)).sum(axis=1)
        is_reversed = (within > 0) & (reversed_counts >= MIN_REVERSED_FRACTION * sizes.sum(axis=1))
        for index in np.flatnonzero(is_reversed):
            predictor, outcome = pairs[indices[index]]
            # Without a target, a binned measurement may as well be an effect of two other measurements.
            is_ambiguous = (
                isinstance(stratifier.bins, tuple) and not table.target and predictor.level_code is None
            )
            if stratifier not in (predictor.column, outcome.column) and not is_ambiguous:
                is_significant = bool(z_scores[index] > critical_value)
                yield Candidate(predictor, outcome, stratifier, z_scores[index], is_significant)


def _select_stratifiers(columns: list[Column]) -> list[Column]:
    """Return the groupable columns that fit `STRATIFIER_GROUP_BUDGET`, those with the fewest groups first."""
    stratifiers = sorted(
        (
            column
            for column in columns
            if column.is_groupable and len(column.groups.levels) <= MAX_STRATIFIER_GROUPS
        ),
        key=lambda column: len(column.groups.levels),
    )
    group_counts = np.cumsum([len(column.groups.levels) for column in stratifiers])
    return stratifiers[: np.searchsorted(group_counts, STRATIFIER_GROUP_BUDGET, side="right")]


def _compute_scatter(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """Convert the sums of 1, x, y, x², y² and xy to the count and the centered sums of x², y² and xy."""
    count, x, y, xx, yy, xy = sums
    divisor = count.clip(min=1)
    return count, xx - x * x / divisor, yy - y * y / divisor, xy - x * y / divisor


def _compute_correlation(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return xy / np.sqrt((xx * yy).clip(min=1e-12))


def _generate_code(predictor: Variable, outcome: Variable, stratifier: Column) -> str:
    """Return code that assigns the correlation of all rows to `pooled`, and that of each group to `view`."""
    group_code = generate_binning(stratifier, generate_series(stratifier.name))
    return (
        f'rows = pd.DataFrame({{\n    "x": {predictor.code},\n    "y": {outcome.code},\n'
        f'    "group": {group_code},\n}}).dropna(subset=["x", "y"]).astype({{"x": float, "y": float}})\n'
        'pooled = rows["x"].corr(rows["y"])\n'
        'groups = rows.groupby("group")\n'
        f"is_compared = (groups.size() >= {MIN_GROUP_SIZE}) & (groups.max() > groups.min()).all(axis=1)\n"
        'correlations = groups.corr().xs("x", level=1)["y"]\n'
        'view = pd.DataFrame({"rows": groups.size(), "correlation": correlations, "all rows": pooled})[is_compared]'
    )


def _confirm_reversal(candidate: Candidate, table: EncodedTable) -> Insight | None:
    predictor, outcome = candidate.predictor.create_variable(table), candidate.outcome.create_variable(table)
    code = _generate_code(predictor, outcome, candidate.stratifier)
    variables = execute_code(code, df=table.frame)
    view, pooled, rows = variables["view"], variables["pooled"], variables["rows"]
    is_reversed = view["correlation"] * np.sign(pooled) < -1e-9
    fractions = is_reversed.mean(), view["rows"][is_reversed].sum() / variables["groups"].size().sum()
    if len(view) < 2 or abs(pooled) < MIN_CORRELATION or min(fractions) < MIN_REVERSED_FRACTION:
        return None

    subject = (
        ["The frequency with which ", *outcome.condition]
        if outcome.condition
        else ["The mean ", ColumnName(outcome.name)]
    )
    if predictor.condition:
        direction, opposite = ("higher", "lower") if pooled > 0 else ("lower", "higher")
        means = [rows["y"][rows["x"] == value].mean() for value in (1, 0)]
        texts = (
            [format_percentage(mean, 1) for mean in means]
            if outcome.condition
            else format_distinct_numbers(*means)
        )
        trend = [f" is {direction} where ", *predictor.condition, f" ({texts[0]} against {texts[1]})"]
        suffix = ""
    else:
        direction, opposite = ("rises", "falls") if pooled > 0 else ("falls", "rises")
        trend = [f" {direction} with ", ColumnName(predictor.name), f" (correlation {pooled:z.2f})"]
        suffix = f" (correlations {view['correlation'].min():z.2f} to {view['correlation'].max():z.2f})"
    groups = _describe_groups(
        candidate.stratifier, int(is_reversed.sum()), len(view), len(variables["is_compared"])
    )
    if not candidate.is_significant:
        suffix += "; within the groups, the association could be chance"
    statement = [*subject, *trend, f", but {opposite} within ", *groups, suffix]
    column_names = (predictor.name, outcome.name, candidate.stratifier.name)
    finding = create_finding(statement, table, candidate.is_significant or None)
    return Insight("reversal", finding, column_names, code, view)


def _describe_groups(
    stratifier: Column, reversed_count: int, compared_count: int, group_count: int
) -> Phrase:
    bins = stratifier.bins
    noun = "group" if bins is None else bins if isinstance(bins, str) else "range"
    quantifier = "each" if reversed_count == compared_count else f"{reversed_count:,}"
    groups = format_count(compared_count, "comparable " * (compared_count < group_count) + noun)
    edges = f" split at {', '.join(f'{edge:.15g}' for edge in bins[1:-1])}" if isinstance(bins, tuple) else ""
    return [f"{quantifier} of the {groups} of ", ColumnName(stratifier.name), edges]
