"""A finding of the summary, and the comparison of a subset with the other rows that several kinds share."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import pandas as pd

from ballet.autoeda.actions import Filter
from ballet.autoeda.columns import Column
from ballet.autoeda.report.codegen import execute_code, generate_row_mask, quote_string
from ballet.autoeda.report.findings import Finding
from ballet.autoeda.report.messages import (
    ColumnName,
    Phrase,
    add_units,
    describe_filter,
    format_distinct_numbers,
    format_percentage,
    render_text,
)
from ballet.autoeda.table import EncodedTable
from ballet.runtime.formatting import format_count

type InsightKind = Literal["leak", "drivers", "reversal", "missing_values"]

_LABELS: dict[InsightKind, str] = {
    "leak": "Suspected leak",
    "drivers": "Strongest drivers",
    "reversal": "Reversal within groups (Simpson's paradox)",
    "missing_values": "Missing values",
}


@dataclass(frozen=True)
class Insight:
    """One sentence of the summary, with the pandas `code` that computes its numbers as `view`."""

    kind: InsightKind
    finding: Finding
    column_names: tuple[str, ...]
    code: str
    view: pd.DataFrame

    @property
    def label(self) -> str:
        return _LABELS[self.kind]

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "finding": render_text(self.finding.sentence),
            "claimed": bool(self.finding.is_significant),
            "columns": list(self.column_names),
            "code": self.code,
        }


@dataclass(frozen=True)
class Variable:
    """A numeric function of one column: its values, or the 0/1 indicator of a condition."""

    name: str
    code: str
    condition: Phrase | None = None

    @classmethod
    def from_column(cls, column: Column) -> Self:
        return cls(column.name, generate_series(column.name))

    @classmethod
    def from_filter(cls, condition: Filter, table: EncodedTable, *, keeps_missing: bool = False) -> Self:
        """Return the indicator of `condition`. If `keeps_missing`, it is missing where its column is."""
        name, code = condition.column, f"({generate_row_mask([condition], table)})"
        if keeps_missing and table.frame[name].hasnans:
            code += f".astype(float).where({generate_series(name)}.notna())"
        return cls(name, code, describe_filter(condition, table.columns_by_name[name]))

    @classmethod
    def from_missing_values(cls, name: str, table: EncodedTable) -> Self:
        condition = [ColumnName(name), f" is {describe_missing([name], table)}"]
        return cls(name, f"{generate_series(name)}.isna()", condition)


def generate_series(name: str) -> str:
    return f"df[{quote_string(name)}]"


def describe_missing(names: list[str], table: EncodedTable) -> str:
    """Return the adjective for the missing values of the columns `names`."""
    return "missing" if table.columns_with_invalid_values.isdisjoint(names) else "missing or invalid"


def compute_view(code: str, table: EncodedTable) -> pd.DataFrame:
    return execute_code(code, df=table.frame)["view"]


def create_finding(statement: Phrase, table: EncodedTable, is_significant: bool | None = True) -> Finding:
    return Finding(add_units(statement, table.units), is_significant)


def compare_subset(
    kind: InsightKind, subset: Variable, outcome: Variable, table: EncodedTable, suffix: str = ""
) -> Insight:
    """Compare the mean of `outcome` between the rows where the indicator `subset` is 1 and the others."""
    assert subset.condition is not None
    code = (
        f'selected = {subset.code}.rename("selected")\n'
        f'view = {outcome.code}.groupby(selected).agg(["mean", "count"])'
    )
    view = compute_view(code, table)
    (other_mean, mean), row_count = view["mean"], int(view["count"].iloc[1])
    rows = format_count(row_count, "row")
    if outcome.condition:
        percentage, other_percentage = format_percentage(mean, 1), format_percentage(other_mean, 1)
        difference = [
            *outcome.condition,
            f" in {percentage} of {rows}, against {other_percentage} of the others",
        ]
    else:
        mean_text, other_text = format_distinct_numbers(mean, other_mean)
        means = f" is {mean_text} in {rows}, against {other_text} in the others"
        difference = ["the mean ", ColumnName(outcome.name), means]
    if excluded_count := len(table.frame) - int(view["count"].sum()):
        difference.append(f", excluding {format_count(excluded_count, 'row')} with a missing value")
    finding = create_finding(["Where ", *subset.condition, ", ", *difference, suffix], table)
    return Insight(kind, finding, (subset.name, outcome.name), code, view)
