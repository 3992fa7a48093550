"""`engineer-features` gives training rows the values of `fit_transform`, and new rows those of `transform`."""

import itertools
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ballet import Project
from ballet.batch import fitting
from ballet.batch.row_digests import combine_digests, convert_frame, iterate_cell_digests
from ballet.client import Client
from ballet.pipeline import FeaturePipeline
from ballet.tables import reading
from tests.conftest import Checkout, create_feature_source, create_houses, create_project

pytestmark = pytest.mark.usefixtures("run_commands_in_process")

ENCODER_IMPORT = "from ballet.eng.external import TargetEncoder"
TOWN_FEATURE = {"user_a/feature_town.py": create_feature_source('"town", TargetEncoder()', ENCODER_IMPORT)}
SIZE_FEATURE = {"user_a/feature_size.py": create_feature_source('"size", lambda size: size.round()')}


def create_rows(row_count, seed):
    """Return houses with more columns that no feature reads, whose spelling depends on the format."""
    random = np.random.default_rng(seed)
    return create_houses(row_count, seed).assign(
        zip=[f"{number:05}" for number in random.integers(9999, size=row_count)],
        ratio=random.normal(size=row_count) / 1000,
        sold=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(999, size=row_count), "D"),
        has_pool=random.choice(np.array([True, False, None]), row_count),
    )


class Example:
    """A project, its training rows, and the values that its pipeline gives them."""

    def __init__(self, directory, rows, sources):
        self.checkout, self.rows = create_project(directory, rows, "price"), rows
        self.checkout.accept(sources)
        project = Project(self.checkout.root)
        self.pipeline = project.pipeline()
        self.training_values = self.pipeline.fit_transform(*project.load_data())

    def run(self, rows, path, *flags):
        """Save `rows` at `path`, and return their features and the command's JSON document."""
        save = {".csv": rows.to_csv, ".parquet": rows.to_parquet, ".xlsx": rows.to_excel}[path.suffix]
        save(path, index=False)
        output_path = path.with_name("features.parquet")
        result = self.checkout.ballet("engineer-features", path, output_path, "--json", *flags)
        assert result.status == 0, result.text
        return pd.read_parquet(output_path).to_numpy(), result.json


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    rows = create_rows(200, seed=0)
    rows.loc[:4, "price"] = None
    rows.iloc[-1] = rows.iloc[-2]
    rows = pd.concat([rows, create_rows(100, seed=2)], ignore_index=True)
    return Example(tmp_path_factory.mktemp("example"), rows, TOWN_FEATURE | SIZE_FEATURE)


def test_training_file_gets_the_values_of_fit_transform(example, tmp_path):
    assert (example.training_values != example.pipeline.transform(example.rows)).any(axis=1).sum() == 295
    result = example.checkout.ballet("engineer-features", "data/table.csv", tmp_path / "out.parquet")
    assert "295 training rows got out-of-fold values" in result.text
    assert_array_equal(pd.read_parquet(tmp_path / "out.parquet"), example.training_values)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.xlsx", "streamed.csv"])
def test_shuffled_subset_is_found_among_new_rows(example, tmp_path, monkeypatch, name):
    if name == "streamed.csv":
        monkeypatch.setattr(reading, "STREAM_FROM_BYTES", 0)
    monkeypatch.setattr(reading, "PARQUET_BATCH_ROWS", 17)
    subset, new_rows = example.rows[10:110], create_rows(50, seed=1)
    order = np.random.default_rng(0).permutation(150)
    rows = pd.concat([subset, new_rows]).iloc[order, ::-1].rename(columns=str.upper)
    values, document = example.run(rows, tmp_path / name, "--batch-rows", 11)
    expected = np.vstack([example.training_values[10:110], example.pipeline.transform(new_rows)])
    assert_array_equal(values, expected[order])
    assert document["out_of_fold_rows"] == 100


def test_rows_are_found_after_pandas_rewrites_them_beside_invalid_unread_cells(example, tmp_path):
    rows = pd.read_csv(example.checkout.root / "data/table.csv").astype(object)
    rows.loc[0, ["id", "price", "sold", "has_pool"]] = "to be announced"
    values, _ = example.run(rows, tmp_path / "rows.csv")
    assert_array_equal(values, example.training_values)


@pytest.mark.parametrize(
    ("change_rows", "warning_text"),
    [
        (lambda rows: rows.drop(columns="price"), None),
        (lambda rows: rows.assign(price=None), None),
        (lambda rows: rows.assign(price=rows["price"] + 1), "none equals a training row"),
        (lambda rows: rows.assign(ratio=rows["ratio"] * 1.000001), "none equals a training row"),
        (lambda rows: rows.drop(columns="noise"), "lacks the training column 'noise'"),
    ],
)
def test_row_that_differs_in_any_column_is_new(example, tmp_path, change_rows, warning_text):
    values, document = example.run(change_rows(example.rows), tmp_path / "rows.parquet")
    assert_array_equal(values, example.pipeline.transform(example.rows))
    assert document["out_of_fold_rows"] == 0
    assert [warning_text in text for text in document["remarks"]] == [True] * bool(warning_text)


def test_saved_pipeline_stores_only_the_values_that_differ(example, tmp_path):
    path = tmp_path / "homes.pipeline"
    assert example.checkout.ballet("fit", path).status == 0
    values, _ = example.run(example.rows[::-1][110:], tmp_path / "rows.parquet", "--pipeline", path)
    assert_array_equal(values, example.training_values[::-1][110:])
    with zipfile.ZipFile(path) as archive, archive.open("data/training_values/data.npy") as member:
        assert np.load(member).shape == (295,)
    pipeline = FeaturePipeline.load(path)
    assert pipeline.fit(example.rows[:100]).training_values_ is None


def test_cross_fitting_is_skipped_without_a_supervised_feature_or_a_target(
    example, project_with_features, tmp_path, monkeypatch
):
    monkeypatch.setattr(fitting, "compute_training_values", lambda *_: pytest.fail("Cross-fitted."))
    example.run(example.rows.drop(columns="price"), tmp_path / "rows.parquet")
    checkout = Checkout(shutil.copytree(project_with_features.root, tmp_path / "project"))
    (checkout.contrib / "user_b/feature_age.py").unlink()
    result = checkout.ballet("engineer-features", "data/table.csv", tmp_path / "out.csv", "--json")
    assert result.json["out_of_fold_rows"] == 0


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_discrete_rows_get_out_of_fold_values_only_as_the_entire_table(tmp_path, repeat_count):
    combinations = list(itertools.product("abcde", range(12))) * repeat_count
    rows = pd.DataFrame(combinations, columns=["town", "rooms"])
    rows["price"] = np.random.default_rng(0).integers(2, size=len(rows))
    example = Example(tmp_path, rows, TOWN_FEATURE)
    assert_array_equal(example.run(rows, tmp_path / "rows.csv")[0], example.training_values)
    assert example.run(rows[::-1], tmp_path / "rows.csv")[1]["out_of_fold_rows"] == len(rows)
    for other_rows in (rows[1:], pd.concat([rows, rows[:1]]), pd.concat([rows[1:], rows[5:6]])):
        values, document = example.run(other_rows, tmp_path / "rows.csv")
        assert_array_equal(values, example.pipeline.transform(other_rows))
        assert "none got out-of-fold values" in document["remarks"][0]


def test_features_after_a_cross_fitted_stage_get_out_of_fold_values(tmp_path):
    stage = f'from ballet import Stage\n{ENCODER_IMPORT}\nstage = Stage(TargetEncoder(), input="town")\n'
    sources = {
        "user_a/stage_town.py": stage,
        "user_a/feature_town.py": create_feature_source(
            '"town", [lambda town: town // 2000, OneHotEncoder()]'
        ),
    }
    example = Example(tmp_path, create_houses(), sources)
    assert (example.training_values != example.pipeline.transform(example.rows)).any()
    assert_array_equal(example.run(example.rows, tmp_path / "rows.csv")[0], example.training_values)


def test_notebook_api_agrees_with_the_command(example):
    api = Client(example.checkout.root).api
    table, target = api.load_data()
    assert_array_equal(api.engineer_features(table, target).X, example.training_values)
    assert_array_equal(
        api.engineer_features(table[50:9:-1], target[50:9:-1]).X, example.training_values[50:9:-1]
    )
    assert_array_equal(api.engineer_features(example.rows[10:50]).X, example.training_values[10:50])
    assert_array_equal(api.engineer_features(table[10:50]).X, example.pipeline.transform(table[10:50]))


def compute_digests(**columns):
    digests = np.uint64(0)
    for cell_digests in iterate_cell_digests(convert_frame(pd.DataFrame(columns)), columns, "target"):
        digests = combine_digests(digests, cell_digests)
    return digests.tolist()


def test_digests_distinguish_adjacent_large_integers_and_swapped_cells():
    assert len(set(compute_digests(key=[2**60, 2**60 + 1, 2**40, 2**40 + 1]))) == 4
    assert compute_digests(key=[2**60, 7]) == compute_digests(key=[str(2**60), "007"])
    assert len(set(compute_digests(first=[0, 1, 0, 1], second=[0, 0, 1, 1]))) == 4


def test_digests_are_stable_because_saved_pipelines_store_them():
    assert compute_digests(town=["Ames", None], size=[0.1, 3.0]) == [18312936635166608950, 452663143869700940]


def test_rows_are_found_whatever_the_layout_of_their_times(tmp_path):
    rows = create_houses(100)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["id"] * 6, "h")
    example = Example(tmp_path, rows.assign(sold=times.dt.strftime("%Y-%m-%dT%H:%M")), TOWN_FEATURE)
    assert_array_equal(
        example.run(rows.assign(sold=times), tmp_path / "rows.xlsx")[0], example.training_values
    )
