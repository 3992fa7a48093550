"""`ballet reconsider`, and the pass that ends `ballet simulate`."""

import shutil

import pandas as pd
import pytest

from tests.conftest import Checkout, create_feature_source, create_project
from tests.selection.synthetic import create_exact_effects

WEAK_NAMES = [f"user_a/feature_x{index}.py" for index in range(3)]


def create_column_source(column):
    return create_feature_source(f"{column!r}, None")


@pytest.fixture(scope="module")
def weak_project(tmp_path_factory):
    """Each `x` column is rejected by itself. `noise` has no effect."""
    columns, target = create_exact_effects([2.8, 2.8, 2.8, 0], row_count=400)
    table = pd.DataFrame(columns, columns=["x0", "x1", "x2", "noise"]).assign(y=target, leak=2 * target)
    return create_project(tmp_path_factory.mktemp("weak"), table, "y")


@pytest.fixture
def checkout(weak_project, tmp_path):
    return Checkout(shutil.copytree(weak_project.root, tmp_path / "project"))


def write_proposals(directory, *columns):
    (directory / "user_a").mkdir(parents=True)
    for column in columns:
        (directory / f"user_a/feature_{column}.py").write_text(create_column_source(column))
    return directory


def test_files_and_branches_are_selected_together_and_survive_pruning(checkout, tmp_path):
    directory = write_proposals(tmp_path / "proposals", "x0", "x1", "noise", "leak", "missing")
    checkout.propose("a/feature-x2", {WEAK_NAMES[2]: create_column_source("x2")})
    checkout.propose("same-name", {WEAK_NAMES[0]: create_column_source("noise")})
    arguments = ("reconsider", directory, "a/feature-x2", "same-name")
    state = checkout.get_state()
    preview = checkout.ballet(*arguments, "--json").json
    assert checkout.get_state() == state
    assert sorted(preview["accepted"]) == WEAK_NAMES and not preview["applied"]
    candidates = {entry["origin"].rpartition("_")[2]: entry for entry in preview["candidates"]}
    assert candidates["leak.py"]["needs_review"] and not candidates["noise.py"]["selected"]
    assert "'missing'" in candidates["missing.py"]["reason"]
    assert "also proposes" in candidates["same-name"]["reason"]

    assert "Committed to main" in checkout.ballet(*arguments, "--apply").text
    assert sorted(file.name for file in checkout.contrib.glob("user_a/feature_*")) == [
        f"feature_x{index}.py" for index in range(3)
    ]
    assert "a/feature-x2" in checkout.git("branch", "--merged")
    assert checkout.ballet("prune", "--json").json["pruned"] == []
    (remaining,) = checkout.ballet("reconsider", "--json").json["candidates"]
    assert remaining["origin"] == "same-name" and "already has" in remaining["reason"]


def test_simulate_ends_with_the_joint_pass(checkout, tmp_path):
    directory = write_proposals(tmp_path / "proposals", "x0", "x1", "x2", "noise")
    result = checkout.ballet("simulate", directory, "--apply", "--json").json
    assert sorted(result["reconsidered"]) == sorted(result["kept"]) == result["accepted"] == WEAK_NAMES
    assert result["rejected"] == {
        "user_a/feature_noise.py": "acceptance",
    }
    assert all((checkout.contrib / name).exists() for name in WEAK_NAMES)


def test_pruned_feature_is_reconsidered(checkout, tmp_path):
    checkout.accept({WEAK_NAMES[0]: create_column_source("x0")})
    checkout.configure(selection={"c": 1})
    assert checkout.ballet("prune", "--apply", "--json").json["pruned"] == WEAK_NAMES[:1]
    checkout.configure(selection={})
    directory = write_proposals(tmp_path / "proposals", "x1", "x2")
    assert (
        sorted(checkout.ballet("reconsider", directory, "--pruned", "--json").json["accepted"]) == WEAK_NAMES
    )


def test_unknown_source_is_an_error(checkout):
    result = checkout.ballet("reconsider", "absent")
    assert result.status == 2 and "absent is not a file, a branch, or a directory" in result.text
