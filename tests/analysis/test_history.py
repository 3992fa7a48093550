import subprocess
import sys

import pytest
from pydantic import ValidationError

from ballet.analysis import history
from ballet.project import Project
from tests.conftest import Checkout

VERSION_1_RECORD = """{
  "version": 1, "scorer": "r2", "split": "random", "folds": 5, "rows": 400, "information": 1.0,
  "scores": [{"model": "linear", "features": {"mean": 0.5, "error": 0.1}, "baseline": {"mean": 0.4, "error": null}}],
  "compactness": {"features": 1, "width": 1, "baseline_width": 9, "inputs": 1, "columns": 6},
  "commit": "COMMIT"
}"""


def create_record(checkout, revision):
    return history.Record.model_validate_json(
        VERSION_1_RECORD.replace("COMMIT", checkout.git("rev-parse", revision))
    )


def test_clone_reads_and_merges_records_from_origin_without_losing_any(populated_checkout, tmp_path):
    populated_checkout.git("clone", "-q", ".", tmp_path / "clone")
    clone = Checkout(tmp_path / "clone")
    first, second, third = (
        create_record(populated_checkout, revision) for revision in ("main~2", "main~1", "main")
    )
    history.append_record(Project(populated_checkout.root), second)
    clone.git("fetch", "-q")
    assert history.read_records(Project(clone.root)) == [second]
    history.append_record(Project(clone.root), third)
    history.append_record(Project(populated_checkout.root), first)
    clone.git("fetch", "-q")
    history.append_record(Project(clone.root), third)
    tip = clone.git("rev-parse", history.METRICS_BRANCH)
    history.append_record(Project(clone.root), third)
    assert clone.git("rev-parse", history.METRICS_BRANCH) == tip
    clone.git("push", "-q", "origin", history.METRICS_BRANCH)
    assert history.read_records(Project(populated_checkout.root)) == [first, second, third]


def test_record_of_later_format_version_is_skipped_but_preserved(populated_checkout):
    project = Project(populated_checkout.root)
    repository = project.repository
    tree = repository.write_tree(None, {"records/later.json": b'{"version": 2}'})
    populated_checkout.git("branch", history.METRICS_BRANCH, repository.commit_tree(tree, [], "Later"))
    history.append_record(project, create_record(populated_checkout, "main"))
    assert history.read_records(project) == [create_record(populated_checkout, "main")]
    assert "records/later.json" in repository.list_entries(history.METRICS_BRANCH)


def test_record_rejects_path_traversal_in_commit():
    with pytest.raises(ValidationError):
        history.Record.model_validate_json(VERSION_1_RECORD.replace("COMMIT", "../.github/workflows/x"))


def test_history_module_does_not_import_numpy():
    script = "import sys, ballet.analysis.history; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
