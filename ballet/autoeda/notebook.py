"""Write an exploration as a Jupyter notebook, with outputs computed by executing each cell's code."""

import base64
import io
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from matplotlib import pyplot
from nbformat import NotebookNode, v4

from ballet.autoeda.exploration import Exploration, ExplorationStep
from ballet.autoeda.report.charts import generate_chart_code
from ballet.autoeda.report.codegen import execute_code, generate_conversion, quote_string
from ballet.autoeda.report.findings import NO_FINDINGS_MESSAGE
from ballet.autoeda.report.messages import (
    ColumnName,
    Phrase,
    add_units,
    describe_level,
    format_number,
    format_percentage,
    render_markdown,
)
from ballet.autoeda.summary.insights import Insight
from ballet.autoeda.table import EncodedTable, Target
from ballet.runtime.filesystem import write_atomically
from ballet.runtime.formatting import format_count

# Hand-set display limit.
MAX_DISPLAYED_ROWS = 120
# The midpoint of each measure's range. A lower maximum is not described in words.
MIN_DESCRIBED_MEASURE = 0.5

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_OVERVIEW_CODE = 'pd.DataFrame({"type": df.dtypes, "missing": df.isna().sum(), "distinct": df.nunique()})'
_MEASURE_DESCRIPTIONS = {
    "interest": "it summarizes many rows in few groups",
    "diversity": "it differs from the previous views",
    "readability": "it is more compact than its parent view",
    "peculiarity": "its rows differ in distribution from the entire table",
}
_FILTER_INTEREST_DESCRIPTION = "it changes the distribution of another column"


def write_notebook(exploration: Exploration, table_name: str, loading_code: str, path: Path) -> None:
    """Write `exploration` to `path` atomically. `loading_code` must assign the table to `df`."""
    table = exploration.table
    overview = execute_code(f"view = {_OVERVIEW_CODE}", df=table.frame)["view"]
    cells = [
        v4.new_markdown_cell(_render_introduction(exploration, table_name)),
        v4.new_code_cell(_generate_setup_code(table, loading_code)),
        _create_table_cell(_OVERVIEW_CODE, overview),
    ]
    for step_number, step in enumerate(exploration.steps, start=1):
        cells += [v4.new_markdown_cell(_render_step_text(step_number, step)), _create_step_cell(step, table)]
    if exploration.summary:
        cells.append(v4.new_markdown_cell("## Evidence for the summary"))
    for insight in exploration.summary:
        cells += [
            v4.new_markdown_cell(_render_insight(insight)),
            _create_table_cell(f"{insight.code}\nview", insight.view),
        ]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    for execution_count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), start=1):
        for node in (cell, *cell.outputs):
            if "execution_count" in node:
                node.execution_count = execution_count
    kernel_spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel_spec, "language_info": {"name": "python"}}
    notebook = v4.new_notebook(cells=cells, metadata=metadata)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(nbformat.writes(notebook) + "\n", "utf-8")


def _render_introduction(exploration: Exploration, table_name: str) -> str:
    table = exploration.table
    row_count, column_count = table.frame.shape
    summary = [f"The table has {format_count(row_count, 'row')} and {format_count(column_count, 'column')}."]
    if table.target:
        summary += [" The target of each step is ", *_describe_target(table, table.target), "."]
    if table.sample_size < row_count // 2:
        summary.append(
            f" The steps were selected on a sample of {table.sample_size:,} rows; all statistics use all rows."
        )
    if table.omitted_column_count:
        omitted = format_count(table.omitted_column_count, "column")
        summary.append(f" The exploration omits {omitted} beyond the limit of {len(table.columns)}.")
    insights = [f"- {_render_insight(insight)}" for insight in exploration.summary]
    findings = [
        f"- **{step_number}. {render_markdown(step.title)}.** {render_markdown(step.finding.sentence)}"
        for step_number, step in enumerate(exploration.steps, start=1)
        if step.finding.is_significant
    ]
    return "\n\n".join(
        [
            f"# Exploring {render_markdown([ColumnName(table_name)])}",
            render_markdown(add_units(summary, table.units)),
            "## Summary",
            *filter(None, ["\n".join(insights + findings), NO_FINDINGS_MESSAGE * (not exploration.findings)]),
            "## The table",
        ]
    )


def _render_insight(insight: Insight) -> str:
    return f"**{insight.label}.** {render_markdown(insight.finding.sentence)}"


def _describe_target(table: EncodedTable, target: Target) -> Phrase:
    name, values = ColumnName(target.column.name), table.frame[target.column.name].dropna()
    if target.is_categorical:
        counts = values.value_counts()
        rank = "the most frequent" if counts.iloc[0] > counts.iloc[1] else "one of the most frequent"
        return [
            name,
            f", which has {len(counts):,} classes, {rank} being ",
            *describe_level(counts.index[0]),
            f" ({format_percentage(counts.iloc[0], len(table.frame))} of rows)",
        ]
    minimum, maximum, mean = map(format_number, (values.min(), values.max(), values.mean()))
    return [name, f", which ranges from {minimum} to {maximum} with a mean of {mean}"]


def _generate_setup_code(table: EncodedTable, loading_code: str) -> str:
    lines = ["import matplotlib.pyplot as plt\nimport pandas as pd\n", loading_code]
    for name, conversion in table.conversions.items():
        series_code = f"df[{quote_string(name)}]"
        lines.append(f"{series_code} = {generate_conversion(series_code, conversion)}")
    rc_params_code = "".join(
        f'    "{key}": {quote_string(value) if isinstance(value, str) else value},\n'
        for key, value in _RC_PARAMS.items()
    )
    lines.append(
        f'\npd.set_option("display.html.use_mathjax", False, "display.max_rows", {MAX_DISPLAYED_ROWS})'
    )
    return "\n".join([*lines, f"plt.rcParams.update({{\n{rc_params_code}}})"])


def _render_step_text(step_number: int, step: ExplorationStep) -> str:
    measures, descriptions = asdict(step.measures), dict(_MEASURE_DESCRIPTIONS)
    if step.comparison.filters and not step.comparison.keys:
        descriptions["interest"] = _FILTER_INTEREST_DESCRIPTION
    top_measure = max(descriptions, key=lambda name: measures[name])
    label = "Measures of this view"
    if measures[top_measure] >= MIN_DESCRIBED_MEASURE:
        label += f": {descriptions[top_measure]}"
    values = ", ".join(f"{name} {value:.2f}" for name, value in measures.items())
    heading = f"{'##' if step.depth == 1 else '###'} {step_number}. {render_markdown(step.title)}"
    return f"{heading}\n\n{render_markdown(step.finding.sentence)}\n\n<small>{label} ({values}).</small>"


def _create_step_cell(step: ExplorationStep, table: EncodedTable) -> NotebookNode:
    chart_code = generate_chart_code(step.comparison, table, step.view)
    source = f"{step.code}\n\n{chart_code}\nplt.show()\nview"
    if isinstance(step.view, pd.Series):
        cell = _create_table_cell(f'{source}.to_frame("rows")', step.view.to_frame("rows"))
    else:
        cell = _create_table_cell(source, step.view)
    mime_bundle = {"image/png": _render_chart(chart_code, step), "text/plain": "<Figure>"}
    cell.outputs.insert(0, v4.new_output("display_data", mime_bundle))
    return cell


def _create_table_cell(source: str, result: pd.DataFrame) -> NotebookNode:
    """Return a code cell with `source`, whose stored output is `result`."""
    with pd.option_context("display.html.use_mathjax", False, "display.max_rows", MAX_DISPLAYED_ROWS):
        html = result.to_html(notebook=True, max_rows=MAX_DISPLAYED_ROWS)
        mime_bundle = {"text/plain": repr(result), "text/html": html}
    return v4.new_code_cell(source, outputs=[v4.new_output("execute_result", mime_bundle)])


def _render_chart(chart_code: str, step: ExplorationStep) -> str:
    """Execute `chart_code` on the result of `step`, and return the figure as a base64-encoded PNG."""
    buffer = io.BytesIO()
    with pyplot.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = execute_code(chart_code, view=step.view, table=step.contingency_table)["ax"].figure
        figure.savefig(buffer, format="png", bbox_inches=figure.get_tightbbox().padded(0.1))
        pyplot.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()
