"""Generate the pandas plotting code for a comparison."""

from dataclasses import dataclass
from textwrap import shorten

import pandas as pd

from ballet.autoeda.columns import Column
from ballet.autoeda.report.codegen import quote_string
from ballet.autoeda.report.comparisons import Comparison, build_title, is_time_series
from ballet.autoeda.report.messages import describe_filter, render_text
from ballet.autoeda.table import EncodedTable

# Hand-set for legible charts. Heights are in inches.
MAX_LABELED_BARS = 12
MAX_TITLE_LENGTH = 90
MAX_TICK_LABEL_LENGTH = 40
BAR_HEIGHT = 0.22
BAR_PAIR_HEIGHT = 0.34
MARGIN_HEIGHT = 1.1
MIN_FIGURE_HEIGHT = 1.8
# The length of Matplotlib's default color cycle.
DEFAULT_COLOR_COUNT = 10


@dataclass(frozen=True)
class ChartSpec:
    data_code: str
    value_label: str
    axis_columns: tuple[Column, ...]
    extra_arguments: str = ""
    """Code appended to the arguments of the plot call."""
    extra_statements: str = ""
    """Code that follows the plot call."""
    bar_height: float = BAR_HEIGHT


def generate_chart_code(comparison: Comparison, table: EncodedTable, view: pd.DataFrame | pd.Series) -> str:
    """Return code that plots the variable `view`, as a line or bar chart, and assigns the Axes to `ax`."""
    spec = _select_chart_spec(comparison, table, view)
    data_code, statements, value_label = spec.data_code, spec.extra_statements, quote_string(spec.value_label)
    title = quote_string(
        shorten(render_text(build_title(comparison, table)), MAX_TITLE_LENGTH, placeholder="…")
    )
    if is_time_series(spec.axis_columns):
        return (
            f"ax = {data_code}.plot(figsize=(7, 3){spec.extra_arguments}){statements}\n"
            f"ax.set(title={title}, ylabel={value_label})"
        )
    tick_labels = (label for level in range(view.index.nlevels) for label in view.index.unique(level))
    if any(len(str(label)) > MAX_TICK_LABEL_LENGTH for label in tick_labels):
        data_code += f".rename(index=lambda label: str(label)[:{MAX_TICK_LABEL_LENGTH}])"
    elif view.index.dtype == float and (view.index % 1 == 0).all():
        data_code += ".rename(index=int)"
    if comparison.kind != "proportions" and len(view) <= MAX_LABELED_BARS:
        lengths = view if isinstance(view, pd.Series) else view[comparison.aggregate].abs()
        number_format = "{:,.0f}" if comparison.kind == "counts" or lengths.max() >= 100 else "{:.3g}"
        statements += f'\nax.bar_label(ax.containers[0], fmt="{number_format}", padding=3)'
    height = max(MARGIN_HEIGHT + spec.bar_height * len(view), MIN_FIGURE_HEIGHT)
    return (
        f"ax = {data_code}.plot.barh(figsize=(7, {height:.1f}), width=0.8{spec.extra_arguments}){statements}\n"
        f"ax.set(title={title}, xlabel={value_label})\nax.invert_yaxis()"
    )


def _select_chart_spec(
    comparison: Comparison, table: EncodedTable, view: pd.DataFrame | pd.Series
) -> ChartSpec:
    keys, outcome = comparison.keys, comparison.outcome
    if isinstance(view, pd.Series) or outcome is None:
        return ChartSpec("view", "Rows", keys if comparison.kind == "counts" else ())
    if comparison.kind == "aggregates":
        value_label = render_text(build_title(Comparison((), (), outcome, comparison.aggregate), table))
        return ChartSpec(f'view["{comparison.aggregate}"]', value_label, keys)
    if keys:
        colormap = "viridis" if outcome.is_ordered else "tab20" if view.shape[1] > DEFAULT_COLOR_COUNT else ""
        arguments = ", stacked=True" * (not is_time_series(keys)) + f', colormap="{colormap}"' * bool(
            colormap
        )
        legend_code = (
            f'\nax.legend(title={quote_string(outcome.name)}, loc="upper left", bbox_to_anchor=(1, 1))'
        )
        data_code = "view.div(view.sum(axis=1), axis=0).mul(100)"
        return ChartSpec(data_code, "% of each group", keys, arguments, legend_code)
    statements = "\nax.legend(title=None)"
    if comparison.outcome_filter:
        axis_label = render_text(describe_filter(comparison.outcome_filter, outcome))
        statements += f"\nax.set_ylabel({quote_string(axis_label)})"
    data_code, arguments = "view.div(table.sum()).mul(100)", ', color=["C0", "0.7"]'
    return ChartSpec(data_code, "% of each subset", (outcome,), arguments, statements, BAR_PAIR_HEIGHT)
