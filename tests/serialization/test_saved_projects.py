"""A saved pipeline contains the source and files that its project's contributions use."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from ballet import Project
from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline
from tests.conftest import create_feature_source, create_houses

HELPERS = """
import json
from importlib import resources
from pathlib import Path

def scale(values):
    return values * json.loads(Path(__file__).with_suffix(".json").read_text())["factor"]

def read_offset():
    return int(resources.files("homes").joinpath("offset.txt").read_text())
"""
IMPORTS_IN_FUNCTION = """
def compute(size):
    import importlib
    import homes.helpers
    from homes.helpers import scale
    from ....constants import BONUS
    return scale(size) + homes.helpers.read_offset() + BONUS + importlib.import_module("homes.late").VALUE
"""
CLASSES = """
import enum
import time
from dataclasses import dataclass
from pathlib import Path

IMPORT_TIME = time.time_ns() % 10**9
LEARNED = {}
TAXES = pd.read_csv(Path(__file__).parents[5] / "data" / "taxes.csv").set_index("town")["tax"]

class Sign(enum.IntEnum):
    NEGATIVE = -1

@dataclass
class Center:
    sign: Sign

    def fit(self, X, y=None):
        LEARNED["mean"] = X.mean()
        self.__scale = X.std()
        self.divide = lambda values: values / self.__scale
        return self

    def transform(self, X):
        return self.divide(X - LEARNED["mean"]) * self.sign + IMPORT_TIME + TAXES["north"]

def create_adder(amount):
    return lambda values, extra=1: values + amount + extra
"""


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_archive(path, **replacements):
    """Replace text in the members of a saved pipeline: `manifest=(old, new)`."""
    header, files = path.read_bytes().partition(b"\n")[0], read_archive(path)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            for keyword, (old, new) in replacements.items():
                if keyword in name:
                    assert old.encode() in content
                    content = content.replace(old.encode(), new.encode())
            archive.writestr(name, content)
    path.write_bytes(header + b"\n" + buffer.getvalue())


@pytest.fixture
def project(checkout):
    package = checkout.root / "src/homes"
    files = {
        "helpers.py": HELPERS,
        "helpers.json": '{"factor": 2}',
        "offset.txt": "10",
        "constants.py": "BONUS = 100\n",
        "late.py": "VALUE = 1000\n",
        "unused.py": "PASSWORD = 'secret'\n",
        "unused.txt": "secret",
        "../../data/taxes.csv": "town,tax\nnorth,7\n",
        "../../data/unused.csv": "secret\n",
    }
    for name, text in files.items():
        (package / name).write_text(text)
    steps = "[Center(Sign.NEGATIVE), create_adder(2), lambda age: age * 2, lambda age: age - 2]"
    checkout.accept(
        {
            "user_a/feature_size.py": create_feature_source(
                '"size", compute, description="table.csv"', IMPORTS_IN_FUNCTION
            ),
            "user_a/feature_town.py": create_feature_source('"town", OneHotEncoder()'),
            "user_b/feature_age.py": create_feature_source(f'"age", {steps}', CLASSES),
        }
    )
    return checkout


@pytest.fixture
def fitted(project):
    return Project(project.root).pipeline().fit(create_houses())


def test_pipeline_loads_with_equal_values_without_its_project(project, fitted, tmp_path):
    expected = fitted.transform(create_houses())
    fitted.save(tmp_path / "saved")
    joblib.dump(fitted, tmp_path / "saved.joblib")
    (tmp_path / "saved.pickle").write_bytes(pickle.dumps((fitted, clone(fitted), create_houses(), expected)))
    project.root.rename(tmp_path / "moved")
    script = """
import pickle, joblib
from ballet.pipeline import FeaturePipeline
fitted, unfitted, table, expected = pickle.load(open("saved.pickle", "rb"))
FeaturePipeline.load("saved").save("saved_again")
for pipeline in fitted, unfitted.fit(table), joblib.load("saved.joblib"), FeaturePipeline.load("saved_again"):
    assert (pickle.loads(pickle.dumps(pipeline)).transform(table) == expected).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert expected[0, 0] == create_houses()["size"][0] * 2 + 1110


def test_archive_has_the_used_files_and_the_provenance(project, fitted, tmp_path):
    fitted.save(tmp_path / "saved")
    files = read_archive(tmp_path / "saved")
    manifest = json.loads(files["manifest.json"])
    assert {name.removeprefix("source/0/") for name in files if name.startswith("source/")} == {
        "data/taxes.csv",
        *(f"src/homes/{name}" for name in ("__init__.py", "constants.py", "helpers.json", "helpers.py")),
        *(f"src/homes/{name}" for name in ("late.py", "offset.txt", "features/__init__.py")),
        *(f"src/homes/features/contrib/{name}" for name in fitted.features),
    }
    assert (manifest["commit"], manifest["uncommitted_files"]) == (project.git("rev-parse", "HEAD"), [])
    assert manifest["columns"]["town_west"] == "user_a/feature_town.py"
    assert manifest["inputs"] == {"size": "float64", "town": "str", "age": "int64"}
    assert manifest["libraries"]["pandas"] == pd.__version__
    assert FeaturePipeline.load(tmp_path / "saved").commit_ == manifest["commit"]


def test_two_versions_of_a_project_keep_their_own_modules(project, fitted, tmp_path):
    expected = fitted.transform(create_houses())
    project.write("user_b/feature_age.py", create_feature_source('"age", lambda age: age * 5', CLASSES))
    newer = Project(project.root).pipeline().fit(create_houses())
    fitted.save(tmp_path / "old")
    newer.save(tmp_path / "new")
    old, new = (FeaturePipeline.load(tmp_path / name) for name in ("old", "new"))
    np.testing.assert_array_equal(old.transform(create_houses()), expected)
    assert new.transform(create_houses())[:, -1].tolist() == (create_houses()["age"] * 5).tolist()
    assert list(new.uncommitted_files_) == ["src/homes/features/contrib/user_b/feature_age.py"]


def test_module_edited_after_import_is_not_saved(project, fitted, tmp_path):
    (project.root / "src/homes/helpers.py").write_text(HELPERS.replace("values *", "values +"))
    with pytest.raises(BalletError, match="not written.*user_a/feature_size.py gives different values"):
        fitted.save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ({}, None),
        ({"helpers.py": ("values *", "values +")}, "user_a/feature_size.py gives different values"),
        ({"helpers.py": ("json.loads", "json.removed")}, "user_a/feature_size.py fails its self-check"),
        ({"feature_age.py": ("pd.read_csv", "pd.removed")}, "user_b/feature_age.py cannot be loaded"),
    ],
)
def test_self_check_runs_when_a_library_version_differs(fitted, tmp_path, replacement, message):
    fitted.save(path := tmp_path / "saved")
    rewrite_archive(path, manifest=(f'"pandas": "{pd.__version__}"', '"pandas": "2.0"'), **replacement)
    if message is None:
        np.testing.assert_array_equal(
            FeaturePipeline.load(path).transform(create_houses()), fitted.transform(create_houses())
        )
    else:
        with pytest.raises(BalletError, match=rf"{message}.*pandas \S+ \(saved with 2.0\)"):
            FeaturePipeline.load(path)
