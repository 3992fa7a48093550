"""Tests of the client in a Jupyter kernel."""

import nbformat
import psutil
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.conftest import create_houses, create_project


def test_start_notebook_runs_and_feature_defined_in_several_cells_is_submitted(tmp_path):
    table = create_houses().assign(
        price=lambda table: (table["price"] > 300_000).map({True: "expensive", False: "cheap"})
    )
    project = create_project(tmp_path, table.rename(columns={"size": "floor {{area}} 'm²'"}), "price")
    (project.root / "README.md").write_text("Work in progress")
    initial_state = project.get_state()
    notebook = nbformat.read(project.root / "notebooks/start.ipynb", as_version=4)
    client = NotebookClient(notebook, resources={"metadata": {"path": project.root / "notebooks"}})

    def run_cell(source):
        notebook.cells.append(cell := new_code_cell(source))
        client.execute_cell(cell, len(notebook.cells) - 1)
        return cell.outputs[-1]["data"] if cell.outputs else None

    with client.setup_kernel():
        for index, cell in enumerate(list(notebook.cells)):
            client.execute_cell(cell, index)
        output_html = "".join(
            output["data"]["text/html"]
            for cell in notebook.cells[1:]
            for output in cell.get("outputs", ())
            if "text/html" in output.get("data", {})
        )
        assert "Unused columns" in output_html and "Accepted" in output_html
        assert project.get_state() == initial_state

        run_cell("import numpy as np\nOFFSET = 1")
        run_cell("def log_age(age):\n    return np.log(age + OFFSET)")
        run_cell("age_feature = Feature('age', log_age, name='Log age')\nb.submit(age_feature, user='Ada-L')")
        run_cell("OFFSET = 20")
        assert (
            "ballet merge ada_l/feature-log_age"
            in run_cell("b.submit(age_feature, user='Ada-L')")["text/plain"]
        )
        assert project.get_state()[1:] == initial_state[1:]
        assert project.git("rev-list", "--count", "main..ada_l/feature-log_age") == "2"
        assert project.ballet("merge", "ada_l/feature-log_age").status == 0
        assert "OFFSET = 20" in (project.contrib / "user_ada_l/feature_log_age.py").read_text()

        # The open session detects a new branch tip, and then a changed configuration.
        assert run_cell("b.validate(age_feature)")["text/plain"].startswith("Rejected")
        project.configure(exclude=["town"])
        assert "excluded" in run_cell("b.validate(Feature(['town'], OneHotEncoder()))")["text/html"]
        child_processes = psutil.Process(client.km.provisioner.pid).children(recursive=True)
        assert len(child_processes) == 1
    _, running_processes = psutil.wait_procs(child_processes, timeout=20)
    assert not [process for process in running_processes if process.status() != psutil.STATUS_ZOMBIE]
