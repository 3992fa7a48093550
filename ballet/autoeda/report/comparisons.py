"""Select the comparison that reports a display, and generate the pandas code that computes it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ballet.autoeda.actions import TEXT_OPERATORS, Aggregate, Filter
from ballet.autoeda.columns import Column
from ballet.autoeda.displays import Display
from ballet.autoeda.report.codegen import (
    execute_code,
    generate_condition,
    generate_group_key,
    generate_row_mask,
    quote_string,
)
from ballet.autoeda.report.messages import (
    AGGREGATE_NAMES,
    ColumnName,
    Phrase,
    add_units,
    describe_filters,
    join_phrases,
)
from ballet.autoeda.table import EncodedTable

SELECTED_LABEL = "selected"
UNSELECTED_LABEL = "other rows"

# Hand-set for legible charts and code.
MAX_BARS = 30
MAX_NESTED_BARS = 20
MAX_BAR_PAIRS = 12
MAX_SERIES = 12
MAX_CODE_LINE_LENGTH = 100
# Convention: a smaller group is not ranked by its aggregate, unless that leaves too few of the rows.
MIN_RANKED_GROUP_SIZE = 5
MIN_RANKED_ROW_FRACTION = 0.8


@dataclass(frozen=True)
class Comparison:
    """A comparison between the groups of the filtered rows or, without `keys`, with the unselected rows."""

    filters: tuple[Filter, ...]
    keys: tuple[Column, ...]
    outcome: Column | None = None
    """The compared column. If None, only row counts are reported."""
    aggregate: Aggregate = "count"
    outcome_filter: Filter | None = None
    """A filter whose Boolean result replaces an `outcome` that cannot be grouped, such as free text."""

    @property
    def kind(self) -> Literal["counts", "proportions", "aggregates"]:
        if self.outcome is None:
            return "counts"
        return "proportions" if self.aggregate == "count" else "aggregates"

    @property
    def column_names(self) -> tuple[str, ...]:
        filtered_names = [condition.column for condition in self.filters]
        grouped_names = [column.name for column in (*self.keys, self.outcome) if column]
        return tuple(dict.fromkeys([*filtered_names, *grouped_names]))


def select_comparison(display: Display, excluded_outcomes: set[str]) -> Comparison:
    """Return the comparison for `display`.

    The outcome of an ungrouped display is the column with the largest effect size whose name is not in
    `excluded_outcomes`.
    """
    table, state = display.table, display.state
    keys = tuple(table.columns_by_name[name] for name in state.group_keys)
    if table.target:
        return Comparison(state.filters, keys, table.target.column, table.target.aggregate)
    if grouping := state.value_aggregation:
        return Comparison(state.filters, keys, table.columns_by_name[grouping.agg_column], grouping.agg)
    if len(keys) > 1:
        return Comparison(state.filters, keys[:-1], keys[-1])
    if keys:
        if state.filters and keys[0].name not in {condition.column for condition in state.filters}:
            return Comparison(state.filters, (), keys[0])
        return Comparison(state.filters, keys)
    effects = display.indicator_effects
    for index in np.argsort(-np.abs(effects), kind="stable")[: np.count_nonzero(effects)]:
        column, condition = table.columns[table.indicator_columns[index]], table.indicator_filters[index]
        uses_filter = condition is not None and (
            not column.is_groupable or condition.operator in TEXT_OPERATORS
        )
        if column.name not in excluded_outcomes and (uses_filter or column.is_groupable):
            return Comparison(state.filters, (), column, outcome_filter=condition if uses_filter else None)
    return Comparison(state.filters, ())


def build_title(comparison: Comparison, table: EncodedTable) -> Phrase:
    title: Phrase = ["Rows"] if comparison.outcome is None else [ColumnName(comparison.outcome.name)]
    if comparison.kind == "aggregates":
        title.insert(0, f"{AGGREGATE_NAMES[comparison.aggregate].capitalize()} ")
    if comparison.keys:
        keys = [
            [ColumnName(key.name), f" ({key.bins})" * isinstance(key.bins, str)] for key in comparison.keys
        ]
        title += [" by ", *join_phrases(keys)]
    if comparison.filters:
        title += [" where ", *describe_filters(comparison.filters, table.columns_by_name)]
    return add_units(title, table.units)


def run_comparison(comparison: Comparison, table: EncodedTable) -> tuple[str, dict[str, Any]]:
    """Return the code of `comparison`, and the variables that it defines when run on all rows of `table`."""
    aggregation_code = _generate_aggregation_code(comparison, table)
    variables = execute_code(aggregation_code, df=table.frame)
    view_code = _generate_view_code(comparison, variables["result"])
    return f"{aggregation_code}\n{view_code}", execute_code(view_code, **variables)


def get_min_ranked_size(result: pd.DataFrame) -> int:
    """Return the minimum row count of the groups in `result` that are ranked by their aggregate."""
    sizes = result["count"][result["count"] >= MIN_RANKED_GROUP_SIZE]
    is_representative = len(sizes) > 1 and sizes.sum() >= MIN_RANKED_ROW_FRACTION * result["count"].sum()
    return MIN_RANKED_GROUP_SIZE if is_representative else 1


def is_time_series(keys: tuple[Column, ...]) -> bool:
    return len(keys) == 1 and keys[0].kind == "date"


def _generate_aggregation_code(comparison: Comparison, table: EncodedTable) -> str:
    """Return code that assigns a GroupBy object to `groups` and its aggregate to `result`."""
    outcome = comparison.outcome
    lines, frame_variable, keys = [], "df", []
    if comparison.filters and comparison.keys:
        lines.append(f"rows = df[{generate_row_mask(comparison.filters, table)}]")
        frame_variable = "rows"
    elif comparison.filters:
        lines.append(f"selected = {generate_row_mask(comparison.filters, table)}")
        keys.append(f'selected.map({{True: "{SELECTED_LABEL}", False: "{UNSELECTED_LABEL}"}}).rename("rows")')
    keys += [generate_group_key(key, frame_variable) for key in comparison.keys]
    if outcome and comparison.outcome_filter:
        keys.append(
            generate_condition(comparison.outcome_filter, outcome, f"df[{quote_string(outcome.name)}]")
        )
    elif outcome and comparison.kind == "proportions":
        keys.append(generate_group_key(outcome, frame_variable))

    groupby_code = (
        f"groups = {frame_variable}.groupby({keys[0] if len(keys) == 1 else f'[{", ".join(keys)}]'})"
    )
    if len(groupby_code) > MAX_CODE_LINE_LENGTH and len(keys) > 1:
        lines += [f"groups = {frame_variable}.groupby([", *(f"    {key}," for key in keys), "])"]
    else:
        lines.append(groupby_code)
    if outcome and comparison.kind == "aggregates":
        result_code = f'groups[{quote_string(outcome.name)}].agg(["{comparison.aggregate}", "count"])'
        # pandas rejects a label that names both an index level and a column.
        if {comparison.aggregate, "count"} & {key.name for key in comparison.keys}:
            result_code += f".rename_axis({[f'by {key.name}' for key in comparison.keys]!r})"
    else:
        result_code = "groups.size()"
    return "\n".join([*lines, f"result = {result_code}"])


def _generate_view_code(comparison: Comparison, result: pd.DataFrame | pd.Series) -> str:
    """Return code that sorts `result`, truncates it to the size of a chart, and assigns it to `view`."""
    keys = comparison.keys
    max_bars = MAX_BARS if len(keys) == 1 else MAX_NESTED_BARS
    fits_chart = len(result) <= MAX_BARS or is_time_series(keys)
    keeps_index_order = fits_chart and (len(keys) != 1 or keys[0].is_ordered)
    if comparison.kind == "counts":
        return "view = result" if keeps_index_order else f"view = result.nlargest({max_bars})"
    if comparison.kind == "aggregates":
        sort_code = f'.sort_values("{comparison.aggregate}", ascending=False, kind="stable")'
        if fits_chart:
            return f"view = result{'' if keeps_index_order else sort_code}"
        assert isinstance(result, pd.DataFrame)
        min_size = get_min_ranked_size(result)
        ranking_code = f'result[result["count"] >= {min_size}]{sort_code}'
        if (result["count"] >= min_size).sum() <= max_bars:
            return f"view = {ranking_code}"
        return (
            f"ranked = {ranking_code}\n"
            f"view = pd.concat([ranked.head({MAX_NESTED_BARS // 2}), ranked.tail({MAX_NESTED_BARS // 2})])"
            "  # The highest and lowest groups."
        )
    assert comparison.outcome is not None
    if not keys:
        labels = f'["{SELECTED_LABEL}", "{UNSELECTED_LABEL}"]'
        table_code = f"table = result.unstack(0, fill_value=0).reindex(columns={labels}, fill_value=0)"
        if comparison.outcome.is_ordered or comparison.outcome_filter:
            return f"{table_code}\nview = table.sort_index()"
        return f"{table_code}\nview = table.loc[(table / table.sum()).max(axis=1).nlargest({MAX_BAR_PAIRS}).index]"
    if result.index.get_level_values(-1).nunique() > MAX_SERIES:
        return f"view = result.nlargest({MAX_NESTED_BARS})"
    table_code = "result.unstack(fill_value=0).sort_index(axis=1)"
    if result.index.droplevel(-1).nunique() <= MAX_BARS or is_time_series(keys):
        return f"view = {table_code}"
    return (
        f"table = {table_code}\nview = table.loc[table.sum(axis=1).nlargest({max_bars}).index].sort_index()"
    )
