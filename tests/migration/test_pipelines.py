"""Every pipeline that version 1 saved opens with equal values, directly or through the command."""

import json
import pickle
import subprocess
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import InconsistentVersionWarning

from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline, FilledValuesWarning
from tests.migration import language_fixture

FIXTURES = Path(__file__).parents[1] / "fixtures/version_1"
MANIFESTS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(FIXTURES.glob("pipelines/*/manifest.json"))
}
CONTRIB = "src/homes/features/contrib/user_code"
LOADERS = {
    "fit": FeaturePipeline.load,
    "save": FeaturePipeline.load,
    "FeaturePipeline.load": FeaturePipeline.load,
    "pickle": lambda path: pickle.loads(path.read_bytes()),
    "pickle.load": lambda path: pickle.loads(path.read_bytes()),
    "joblib": joblib.load,
}


def get_saved_path(name):
    return FIXTURES / "pipelines" / name / "saved.bin"


def run_git(directory, *arguments):
    subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


def clone_project(name, directory, history=True):
    run_git(directory, "clone", FIXTURES / MANIFESTS[name]["bundle"], "project")
    if not history:
        (directory / "project/.git").rename(directory / "detached.git")
    return directory / "project"


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_expected_values(estimator, name):
    directory = FIXTURES / "pipelines" / name
    expected = json.loads((directory / "expected.json").read_text())
    with warnings.catch_warnings(action="ignore", category=FilledValuesWarning):
        values = estimator.transform(pd.read_parquet(directory / "input.parquet"))
    assert list(estimator.get_feature_names_out()) == expected["columns"]
    np.testing.assert_allclose(values, expected["values"], rtol=1e-9, atol=1e-12)


def assert_expected_command_output(ballet, saved_path, name, directory):
    fixture = FIXTURES / "pipelines" / name
    result = ballet(
        "engineer-features", fixture / "input.csv", "out.csv", "--pipeline", saved_path, cwd=directory
    )
    assert result.status == 0, result.text
    expected = pd.read_csv(fixture / "expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv(directory / "out.csv"), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in MANIFESTS if not MANIFESTS[name]["bytecode"]])
def test_file_without_bytecode_loads_directly(name, ballet, tmp_path):
    with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
        assert_expected_values(LOADERS[MANIFESTS[name]["method"]](get_saved_path(name)), name)
    if MANIFESTS[name]["method"] == "fit":
        assert_expected_command_output(ballet, get_saved_path(name), name, tmp_path)


@pytest.mark.parametrize("name", [name for name in MANIFESTS if MANIFESTS[name]["bytecode"]])
def test_load_error_for_bytecode_names_the_command(name):
    with pytest.raises(BalletError, match="ballet migrate-pipeline"):
        LOADERS[MANIFESTS[name]["method"]](get_saved_path(name))


@pytest.mark.parametrize("name", MANIFESTS)
def test_migrated_file_gives_equal_values(name, ballet, tmp_path):
    manifest, new_path = MANIFESTS[name], tmp_path / "new.bin"
    directory = clone_project(name, tmp_path) if manifest["bytecode"] else tmp_path
    result = ballet("migrate-pipeline", get_saved_path(name), new_path, "--json", cwd=directory)
    assert result.status == 0, result.text
    assert b"CodeType" not in new_path.read_bytes() and b"load_bytecode" not in new_path.read_bytes()
    estimator = LOADERS[result.json["loader"]](new_path)
    assert_expected_values(estimator, name)
    assert manifest["kind"] == "feature" or len(estimator.sample_rows_)
    if manifest["method"] == "fit" and manifest["bytecode"]:
        assert_expected_command_output(ballet, new_path, name, tmp_path)


def test_source_is_found_in_history_after_pruning_on_every_branch_but_one(ballet, tmp_path):
    project = clone_project("history_fit", tmp_path)
    run_git(project, "rm", "-r", CONTRIB)
    run_git(project, "commit", "-m", "Prune")
    run_git(project, "switch", "--orphan", "unrelated")
    run_git(project, "checkout", "origin/HEAD", "--", "ballet.yml")
    result = ballet("migrate-pipeline", get_saved_path("history_fit"), "new.bin", "--json", cwd=project)
    assert result.json["sources"][f"{CONTRIB}/feature_discount.py"] == MANIFESTS["history_fit"]["commit"]
    assert_expected_values(FeaturePipeline.load(project / "new.bin"), "history_fit")


EDITS = {
    "operator": ("functions_pipeline_pickle", "feature_lambda.py", '"] / table', '"] * table', "<lambda>"),
    "import": (
        "functions_pipeline_pickle",
        "feature_constants.py",
        "numpy as",
        "pandas as",
        "feature_constants",
    ),
    "global": ("functions_pipeline_pickle", "feature_constants.py", "north|east", "north", "PATTERN"),
    "default": ("classes_pipeline_pickle", "feature_learned.py", "smoothing=5", "smoothing=6", "__init__"),
    "base": ("classes_pipeline_pickle", "feature_learned.py", "r(BaseTransformer)", "r(object)", "__bases__"),
    "field": ("classes_pipeline_pickle", "feature_dataclass.py", "    upper:", "    top:", "Bounds"),
    "method": (
        *("classes_pipeline_pickle", "feature_inheritance.py", "(MeanEncoder):\n"),
        *("(MeanEncoder):\n    def fit(self, X, y): ...\n", "RelativeMeanEncoder.fit"),
    ),
}


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize(("name", "file_name", "old", "new", "expected_text"), EDITS.values(), ids=EDITS)
def test_edited_source_is_not_used(name, file_name, old, new, expected_text, history, ballet, tmp_path):
    project = clone_project(name, tmp_path, history)
    replace_text(project / CONTRIB / file_name, old, new)
    result = ballet("migrate-pipeline", get_saved_path(name), "new.bin", "--json", cwd=project)
    if history:
        assert result.json["sources"][f"{CONTRIB}/{file_name}"] == MANIFESTS[name]["commit"]
        assert_expected_values(FeaturePipeline.load(project / "new.bin"), name)
    else:
        assert (result.status, expected_text in result.json["error"]) == (2, True), result.text
        assert not (project / "new.bin").exists()


def test_moved_lines_match_and_module_data_keeps_its_saved_value(ballet, tmp_path):
    name = "functions_pipeline_pickle"
    project = clone_project(name, tmp_path, history=False)
    replace_text(
        project / CONTRIB / "feature_constants.py", '"excellent": 8}\n', '"excellent": 9}\n\n# Moved.\n'
    )
    result = ballet("migrate-pipeline", get_saved_path(name), "new.bin", cwd=project)
    assert result.status == 0, result.text
    assert_expected_values(FeaturePipeline.load(project / "new.bin"), name)


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_old_is_not_replaced_under_any_name(link, ballet, tmp_path):
    old_path = get_saved_path("steps_save").copy(tmp_path / "old.bin")
    new_path = tmp_path / "link.bin" if link else old_path
    if link:
        link(new_path, old_path)
    assert ballet("migrate-pipeline", old_path, new_path).status == 2
    assert old_path.read_bytes() == get_saved_path("steps_save").read_bytes()


def test_file_that_is_not_a_pipeline_is_neither_replaced_nor_migrated(ballet, tmp_path):
    (table_path := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for paths in ((get_saved_path("steps_save"), table_path), (table_path, tmp_path / "new.bin")):
        result = ballet("migrate-pipeline", *paths)
        assert (result.status, "not a saved pipeline" in result.text) == (2, True)
    assert table_path.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.99])
def test_truncated_file_is_rejected(fraction, tmp_path):
    content = get_saved_path("steps_save").read_bytes()
    (path := tmp_path / "truncated.bin").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(BalletError, match="corrupt"):
        FeaturePipeline.load(path)


def test_other_project_is_rejected_with_the_name_of_a_function(ballet, tmp_path):
    project = clone_project("classes_fit", tmp_path)
    replace_text(project / "ballet.yml", "package: homes", "package: other")
    result = ballet("migrate-pipeline", get_saved_path("history_fit"), "new.bin", cwd=project)
    assert (result.status, "discount_area" in result.text) == (2, True), result.text


# The enclosing scikit-learn Pipeline is not Ballet's, so it is not converted.
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator Pipeline")
def test_language_features_and_library_objects_inside_another_estimator(ballet, tmp_path):
    project = clone_project("history_fit", tmp_path)
    language_fixture.write_sources(project)
    result = ballet(
        "migrate-pipeline", language_fixture.DIRECTORY / "saved.joblib", "new.pickle", "--json", cwd=project
    )
    assert result.status == 0, result.text
    assert result.json["unverified_files"] == ["src/homes/offsets.py"]
    values = joblib.load(project / "new.pickle")[0].transform(pd.DataFrame(language_fixture.ROWS))
    expected = json.loads((language_fixture.DIRECTORY / "expected.json").read_text())
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-12)
