"""The commands drift and inspect-pipeline, and weights from a project."""

import json
import pickle
from pathlib import Path

import pytest

from ballet import Feature, Project
from ballet.pipeline import FeaturePipeline
from tests.conftest import create_feature_source, create_houses

VERSION_1 = Path(__file__).parents[1] / "fixtures/version_1/pipelines"
SCALER = "from sklearn.preprocessing import StandardScaler"


def write_features(checkout, **sources):
    for name, source in sources.items():
        path = checkout.contrib / f"user_a/feature_{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)


def test_drift_names_the_feature_in_a_project_and_from_a_file(checkout, tmp_path, ballet):
    write_features(
        checkout,
        size=create_feature_source('"size", None'),
        town=create_feature_source('"town", OneHotEncoder()'),
    )
    rows = create_houses(300, seed=1)
    rows.assign(size=rows["size"] + 60).to_csv(tmp_path / "shifted.csv", index=False)
    rows[["size", "town"]].to_parquet(tmp_path / "same.parquet")
    result = checkout.ballet("drift", tmp_path / "shifted.csv", "--json", "--check")
    assert (result.status, result.json["drifted"]) == (1, ["user_a/feature_size.py"])
    assert "gain" in [check["check"] for check in result.json["features"]["user_a/feature_town.py"]]
    project = Project(checkout.root)
    project.pipeline().fit(*project.load_data()).save(tmp_path / "homes.pipeline")
    result = ballet(
        "drift", "same.parquet", "--pipeline", "homes.pipeline", "--json", "--check", cwd=tmp_path
    )
    assert (result.status, result.json["drifted"], result.json["rows"]) == (0, [], 300)


def test_inspection_lists_facts_and_differences_without_running_code(checkout, tmp_path, ballet):
    marker = tmp_path / "imported"
    write_features(
        checkout,
        size=create_feature_source('"size", np.log', f"open({str(marker)!r}, 'w').close()"),
        age=create_feature_source('"age", lambda age: age + 1'),
        noise=create_feature_source('"noise", StandardScaler()', SCALER),
        id=create_feature_source('"id", None'),
    )
    project = Project(checkout.root)
    X, y = project.load_data()
    old = project.pipeline().fit(X, y)
    old.save(tmp_path / "old")
    (checkout.contrib / "user_a/feature_id.py").unlink()
    write_features(
        checkout,
        size=create_feature_source('"size",   np.log', f"open({str(marker)!r}, 'w').close()  # A comment."),
        age=create_feature_source('"age", lambda age: age + 2'),
        gaps=create_feature_source('"size_with_missing", NullFiller()'),
    )
    Project(checkout.root).pipeline().fit(X[1:], y[1:]).save(tmp_path / "new")
    marker.unlink()
    facts = ballet("inspect-pipeline", tmp_path / "old", "--json").json
    assert (facts["commit"], facts["data_digest"]) == (checkout.git("rev-parse", "HEAD"), old.data_digest_)
    assert facts["columns"] == list(old.get_feature_names_out()) and facts["inputs"]["age"] == "int64"
    comparison = ballet("inspect-pipeline", tmp_path / "old", tmp_path / "new", "--json").json
    assert (comparison["added"], comparison["removed"]) == (["size_with_missing"], ["id"])
    assert comparison["changes"] == {"age": ["code"], "noise": ["fit"]}
    assert not marker.exists()
    (tmp_path / "cut").write_bytes((tmp_path / "old").read_bytes()[:500])
    assert "truncated" in ballet("inspect-pipeline", tmp_path / "cut", "--json").json["error"]


@pytest.mark.parametrize("directory", sorted(VERSION_1.glob("*_fit")), ids=lambda path: path.name)
def test_format_1_gives_the_column_names_that_it_holds(directory, ballet):
    facts = ballet("inspect-pipeline", directory / "saved.bin", "--json").json
    header = (directory / "expected.csv").read_text().partition("\n")[0]
    assert facts["commit"] is None and facts["inputs"] and facts["versions"]["ballet"] == "0.1.0"
    assert all(column in header for column in facts["columns"])
    assert facts["columns"] or facts["unnamed_column_counts"]


def test_format_1_inspection_calls_no_function_of_the_pickle(tmp_path, ballet):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "called"), "w")

    header = json.dumps({"format": "ballet-pipeline", "version": 1}).encode()
    (tmp_path / "file").write_bytes(header + b"\n" + pickle.dumps(Marker()))
    assert ballet("inspect-pipeline", tmp_path / "file").status == 2
    assert not (tmp_path / "called").exists()


def test_project_weights_reach_validation_and_the_pipeline(checkout, tmp_path):
    with (checkout.root / "ballet.yml").open("a") as config:
        config.write("weight: size\n")
    step = """
        class Mean(BaseTransformer):
            def fit(self, X, y, sample_weight):
                assert len(sample_weight) == len(X) and min(sample_weight) >= 50
                self.mean = np.average(X, weights=sample_weight)
                return self

            def transform(self, X):
                return X - self.mean
    """
    (tmp_path / "idea.py").write_text(source := create_feature_source('"age", Mean()', step))
    assert checkout.ballet("validate", tmp_path / "idea.py", "--json").json["verdict"] == "accepted"
    write_features(checkout, age=source)
    project = Project(checkout.root)
    X, y = project.load_data()
    pipeline = project.pipeline().fit(X, y)
    assert pipeline.transform({"age": 0}).item() == pytest.approx(-(X["age"] @ X["size"]) / X["size"].sum())


def test_inspection_rejects_a_damaged_member_that_it_does_not_parse(tmp_path, ballet):
    FeaturePipeline([Feature("size", None)]).fit(create_houses()).save(path := tmp_path / "homes.pipeline")
    content = bytearray(path.read_bytes())
    content[content.index(b"profile.json") + 100] ^= 0xFF
    path.write_bytes(content)
    result = ballet("inspect-pipeline", path)
    assert result.status == 2 and "is corrupt or truncated" in result.text
