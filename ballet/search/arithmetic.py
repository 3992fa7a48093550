"""Candidates that combine numeric columns: sums, differences, products, ratios and rotations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ballet.eng.statistics import Rotations
from ballet.search.codegen import IMPUTER, format_literal, join_names
from ballet.search.columns import ColumnProfile
from ballet.search.source import Candidate, SearchContext

# Set by judgment, and checked on the tuning tables of benchmarks/search.
OPERAND_COUNT = 8
EXTENDED_EXPRESSION_COUNT = 4
"""The number of two-column expressions that are combined with a third column."""
EXPRESSION_COUNT = 8
MAX_SUMMAND_SCALE_RATIO = 20
"""Two columns are added or subtracted only if their standard deviations are within this factor."""
ROTATED_PAIR_COUNT = 3
ROTATION_ANGLES = (30, 60, 120, 150)

_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True, eq=False)
class Expression:
    """Columns that are combined from left to right."""

    names: tuple[str, ...]
    operators: tuple[str, ...]
    values: np.ndarray

    @property
    def key(self) -> frozenset[tuple[str, str]] | tuple[object, ...]:
        """Equal for expressions that differ only in the order of their operands."""
        for identity, group in (("+", "+-"), ("*", "*/")):
            if set(self.operators) <= set(group):
                return frozenset(zip((identity, *self.operators), self.names, strict=True))
        return self.names, self.operators

    def combine_with(self, column: Expression) -> Iterator[Expression]:
        scale, column_scale = (np.nanstd(operand.values) for operand in (self, column))
        is_summable = max(scale, column_scale) < MAX_SUMMAND_SCALE_RATIO * min(scale, column_scale)
        for symbol, operator in _OPERATORS.items():
            if is_summable or symbol in "*/":
                values = operator(self.values, column.values)
                if (is_finite := np.isfinite(values)).any():
                    names, operators = self.names + column.names, (*self.operators, symbol)
                    yield Expression(names, operators, np.where(is_finite, values, np.nan))

    def format_text(self, operands: list[str]) -> str:
        text = operands[0]
        for index, (symbol, operand) in enumerate(zip(self.operators, operands[1:], strict=True)):
            needs_parentheses = index and self.operators[index - 1] in "+-" and symbol in "*/"
            text = f"({text}) {symbol} {operand}" if needs_parentheses else f"{text} {symbol} {operand}"
        return text


def generate_arithmetic(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the best expressions of two important columns, and of three that extend the best of those."""
    names = profile.list_measurements()[:OPERAND_COUNT]
    columns = [Expression((name,), (), profile.encoded_columns[name]) for name in names]
    with np.errstate(all="ignore"):
        pairs = [result for left, right in combinations(columns, 2) for result in left.combine_with(right)]
        pairs = _select_expressions(profile, pairs, 2 * EXPRESSION_COUNT)
        triples = [
            result
            for pair, column in product(pairs[:EXTENDED_EXPRESSION_COUNT], columns)
            if column.names[0] not in pair.names
            for result in pair.combine_with(column)
        ]
    if not (expressions := _select_expressions(profile, pairs + triples, EXPRESSION_COUNT)):
        return
    labels = [expression.format_text(list(map(str, expression.names))) for expression in expressions]
    lines = [
        f"        {format_literal(label)}: "
        f"{expression.format_text([f'rows[{format_literal(name)}]' for name in expression.names])},"
        for label, expression in zip(labels, expressions, strict=True)
    ]
    yield Candidate(
        "Arithmetic",
        f"Combinations of columns that trees approximate poorly, above all {join_names(labels[:2])}.",
        [name for name in names if any(name in expression.names for expression in expressions)],
        ["combine_columns", IMPUTER],
        "def combine_columns(rows):\n    rows = rows.astype(float)\n    columns = {\n"
        + "\n".join(lines)
        + "\n    }\n    return pd.DataFrame(columns).replace([np.inf, -np.inf], np.nan)",
    )


def _select_expressions(
    profile: ColumnProfile, expressions: list[Expression], count: int
) -> list[Expression]:
    distinct = list({expression.key: expression for expression in expressions}.values())
    return [distinct[index] for index in profile.rank_new_columns([item.values for item in distinct], count)]


def generate_rotations(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield oblique projections of the pairs of columns in which they have the highest split gain."""
    names = profile.list_measurements()[:OPERAND_COUNT]
    if len(names) < 2:
        return
    pairs, projections = list(combinations(names, 2)), Rotations().fit_transform(context.dataset.table[names])
    indices = profile.rank_new_columns(list(projections.to_numpy().T), 2 * ROTATED_PAIR_COUNT)
    if pairs := list(dict.fromkeys(pairs[index // 2] for index in indices))[:ROTATED_PAIR_COUNT]:
        yield Candidate(
            "Rotations",
            f"The target changes along oblique directions in {join_names(f'({x}, {y})' for x, y in pairs)}.",
            [name for name in names if any(name in pair for pair in pairs)],
            [f"Rotations(PAIRS, angles={ROTATION_ANGLES})"],
            f"PAIRS = {format_literal(pairs)}",
        )
