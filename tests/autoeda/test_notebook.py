import base64
import re

import nbformat
import numpy as np
import pytest
from markdown_it import MarkdownIt
from nbclient import NotebookClient

from tests.autoeda.samples import create_orders

NAME_WITH_MARKUP = "<img src=x onerror=alert(1)> \"a\" 'b' `c` $d^$ {e} [f](g)"
VALUE_WITH_MARKUP = '"); raise SystemExit # <script>alert(1)</script> $\\bad{$ **x**\n# y'


@pytest.fixture(scope="module")
def run_outputs(ballet, tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebook")
    frame = (
        create_orders()
        .rename(columns={"channel": NAME_WITH_MARKUP, "region": "count"})
        .replace("web", VALUE_WITH_MARKUP)
    )
    frame["paid"] = frame["count"] == "north"
    frame.loc[::50, "amount"] = np.inf
    frame.to_csv(directory / "orders.csv", index=False)
    result = ballet(
        "eda", "run", directory / "orders.csv", "--steps", 14, "--output", directory / "a.ipynb", "--json"
    )
    assert result.status == 0, result.text
    return result.json, nbformat.read(directory / "a.ipynb", as_version=4)


def get_html_tables(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.data["text/html"] for output in outputs if output.output_type == "execute_result"]


def get_chart_images(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [
        base64.b64decode(output.data["image/png"])
        for output in outputs
        if "image/png" in output.get("data", {})
    ]


def test_each_step_has_a_title_a_finding_and_a_chart(run_outputs):
    document, notebook = run_outputs
    nbformat.validate(notebook)
    assert len(document["actions"]) == 14
    assert len(document["steps"]) == len(get_chart_images(notebook)) == 8
    assert all(chart.startswith(b"\x89PNG") for chart in get_chart_images(notebook))
    for step, heading, cell in zip(
        document["steps"], notebook.cells[3:19:2], notebook.cells[4:19:2], strict=True
    ):
        assert heading.source.startswith("##")
        assert all(
            statistic in heading.source
            for statistic in re.findall(r"[\d.]+%|est \([\d.]+\)", step["finding"])
        )
        assert cell.source.startswith(step["code"])


def test_notebook_opens_with_the_summary_and_ends_with_its_code(run_outputs):
    document, notebook = run_outputs
    summary = notebook.cells[0].source.partition("## Summary")[2]
    assert "**Missing values.** Values are missing or invalid in 2 of the 9 columns" in summary
    assert summary.count("\n- ") == len(document["summary"]) + sum(
        step["claimed"] for step in document["steps"]
    )
    assert notebook.cells[-1].source.startswith(document["summary"][-1]["code"])


def test_execution_in_another_directory_reproduces_the_stored_tables(run_outputs, tmp_path):
    stored = run_outputs[1]
    executed = nbformat.reads(nbformat.writes(stored), as_version=4)
    NotebookClient(executed, resources={"metadata": {"path": str(tmp_path)}}).execute()
    assert get_html_tables(executed) == get_html_tables(stored)
    assert len(get_chart_images(executed)) == len(get_chart_images(stored))


def test_column_names_and_cell_values_are_escaped(run_outputs):
    notebook = run_outputs[1]
    markdown = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    html = MarkdownIt().render(markdown) + "".join(get_html_tables(notebook))
    assert "&lt;img src=x" in html
    assert "&lt;script&gt;" in html
    assert not any(markup in html for markup in ("<img", "<script", "<a ", "<strong>x", "<h1>y"))
    assert "$" not in markdown
