"""A real scheduler, two workers with the framework but no project, and object storage, all on loopback."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
from deltalake import write_deltalake
from pandas.testing import assert_frame_equal

from ballet.errors import BalletError
from ballet.tables import read_table, write_table
from ballet.tables.locations import create_staging_directory, list_files, parse_location
from tests.batch.cluster import start_cluster
from tests.batch.conftest import FEATURES
from tests.batch.test_engineer_features import LAG_FEATURE, save_parts
from tests.conftest import Checkout, create_feature_source, create_houses
from tests.object_storage import serve_bucket
from tests.workers.processes import wait_until

pytestmark = pytest.mark.usefixtures("run_commands_in_process")

# On a Dask worker, this step records the process ID and blocks while the file `block` exists.
BLOCKING_STEP = """
import os, pathlib, time

def wait_for_release(size):
    if (sync_directory := os.environ.get("SYNC_DIRECTORY")) and size.index[0] >= 100:
        while pathlib.Path(sync_directory, "block").exists():
            pathlib.Path(sync_directory, str(os.getpid())).touch()
            time.sleep(0.02)
    return 1 / 0 if (size > 999).any() else size
"""
IMPORTS = "from ballet.eng import Lag, Rolling\nfrom ballet.eng.external import TargetEncoder"
KEYED_FEATURES = {
    f"user_d/feature_{name}.py": create_feature_source(arguments, IMPORTS)
    for name, arguments in {
        "town_price": '"town", TargetEncoder()',
        "town_lag": '["town", "id", "size"], [Lag(by="town", time="id"), NullFiller(0)]',
        "town_sum": '["town", "age"], Rolling(3, "sum", by="town")',
        "decade_sum": '["age", "size"], [lambda x: x.assign(age=x["age"] // 10), Rolling(2, "sum", by="age")]',
    }.items()
}
UNKEYED_FEATURES = LAG_FEATURE | {
    "user_e/feature_centered_sum.py": create_feature_source(
        '["town", "size"], [Rolling(2, "sum", by="town"), lambda x: x - x.mean()]', IMPORTS
    )
}


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with serve_bucket(tmp_path_factory.mktemp("storage")) as url:
        yield url


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bucket):
    with start_cluster(directory := tmp_path_factory.mktemp("cluster"), worker_count=2) as (address, workers):
        yield address, workers, directory


@pytest.fixture(scope="module")
def project(pristine, tmp_path_factory):
    project = Checkout(shutil.copytree(pristine.root, tmp_path_factory.mktemp("keyed") / "project"))
    blocking_feature = create_feature_source('"size", wait_for_release', BLOCKING_STEP)
    project.accept(FEATURES | KEYED_FEATURES | {"user_c/feature_blocking.py": blocking_feature})
    return project


@pytest.fixture
def rows():
    """New rows, with 50 training rows among them."""
    rows = pd.concat([create_houses(550, seed=2), create_houses().head(50)])
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def engineer_features(project, source, output, cluster=None):
    flags = ["--scheduler", cluster[0], "--batch-rows", 70] if cluster else []
    return project.ballet("engineer-features", source, output, "--keep", "id", "--json", *flags)


def assert_equals_local_output(project, source, output, cluster, tmp_path):
    """Return the remarks of the run on `cluster`."""
    expected, actual = (
        engineer_features(project, source, tmp_path / "local.parquet"),
        engineer_features(project, source, output, cluster),
    )
    assert actual.status == 0, actual.text
    assert_frame_equal(read_table(output), read_table(tmp_path / "local.parquet"), check_dtype=False)
    assert actual.json["out_of_fold_rows"] == expected.json["out_of_fold_rows"] == 50
    assert (actual.json["rows"], actual.json["filled"]) == (600, expected.json["filled"])
    return actual.json["remarks"]


def test_workers_partition_by_key_and_write_a_file(project, rows, cluster, tmp_path):
    rows.loc[rows.index[rows["id"] >= 400][:3], "size"] = None
    rows.to_parquet(source := tmp_path / "rows.parquet", row_group_size=250)
    assert assert_equals_local_output(project, source, tmp_path / "out.csv", cluster, tmp_path) == []
    assert not list(tmp_path.glob(".*"))


def test_command_sends_the_rows_that_workers_cannot_reach(project, rows, cluster, tmp_path):
    rows.to_parquet(source := f"memory://{tmp_path.name}/rows.parquet")
    (remark,) = assert_equals_local_output(project, source, tmp_path / "out", cluster, tmp_path)
    assert "passed through this command" in remark


def test_features_without_a_key_get_all_rows(checkout, rows, cluster, tmp_path):
    checkout.accept(KEYED_FEATURES | UNKEYED_FEATURES)
    source = save_parts(rows, tmp_path / "parts", 3)
    (remark,) = assert_equals_local_output(checkout, source, tmp_path / "out", cluster, tmp_path)
    assert remark.startswith("user_c/feature_lag.py, user_e/feature_centered_sum.py read")


def test_failure_on_a_worker_keeps_the_earlier_output(project, rows, bucket, cluster, tmp_path):
    write_deltalake(source := f"{bucket}/delta", rows)
    assert assert_equals_local_output(project, source, output := f"{bucket}/kept", cluster, tmp_path) == []
    write_deltalake(source, rows.assign(size=1000.0), mode="append")
    result = engineer_features(project, source, output, cluster)
    assert result.status == 2 and "feature_blocking" in result.text and "ZeroDivisionError" in result.text
    assert_frame_equal(read_table(output), read_table(tmp_path / "local.parquet"))


def test_remote_output_replaces_only_an_earlier_output(project, rows, bucket):
    rows.to_csv(source := f"{bucket}/input/rows.csv.gz", index=False)
    assert "which is an input" in engineer_features(project, source, f"{bucket}/input").text
    rows.to_csv(f"{bucket}/notes/rows.csv")
    assert "is not an earlier output" in engineer_features(project, source, f"{bucket}/notes").text
    assert (
        "there is no such file"
        in engineer_features(project, f"{bucket}/absent.csv", f"{bucket}/out.csv").text
    )
    rows.to_parquet(f"{bucket}/earlier/features-000007.parquet")
    assert engineer_features(project, source, f"{bucket}/earlier").status == 0
    assert [file.name for file in list_files(parse_location(f"{bucket}/earlier"))] == [
        "features-000000.parquet"
    ]


def test_directory_output_needs_an_existing_bucket_and_a_prefix(bucket):
    for url, message in (("s3://misspelled/features", "there is no bucket"), (bucket, "Specify a directory")):
        with pytest.raises(BalletError, match=message), create_staging_directory(parse_location(url)):
            pass


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_clean_reads_and_writes_object_storage(ballet, bucket, suffix):
    source, output, report = (f"{bucket}/clean/{name}" for name in (f"a.{suffix}", f"b.{suffix}", "c.json"))
    write_table(table := pd.DataFrame({"key": [1, 2], "town": ["north", "nrth"]}), source)
    assert "which is an input" in ballet("clean", source, "--output", source).text
    change = {"row": 2, "column": "town", "before": "nrth", "after": "north"}
    parse_location(report).write_text(json.dumps({"changes": [change]}))
    result = ballet("clean", source, "--output", output, "--apply-report", report)
    assert result.status == 0, result.text
    assert_frame_equal(read_table(output), table.assign(town="north"))


def test_project_reads_its_tables_from_object_storage(ballet, bucket, tmp_path):
    create_houses().to_csv(source := f"{bucket}/train.csv", index=False)
    write_deltalake(holdout := f"{bucket}/holdout", create_houses(100, seed=1))
    flags = ["--data", source, "--holdout", holdout, "--target", "price", "--package", "homes"]
    assert (result := ballet("quickstart", tmp_path / "homes", *flags)).status == 0, result.text
    assert f"HOMES_HOLDOUT to {holdout}" in result.text
    run = partial(ballet, cwd=tmp_path / "homes", env={"HOMES_HOLDOUT": holdout})
    assert (result := run("features")).status == 0, result.text
    create_houses().to_csv(tmp_path / "new.csv")
    assert "which is an input" in run("engineer-features", tmp_path / "new.csv", source).text


def test_output_equals_local_output_when_a_worker_is_killed(project, rows, bucket, cluster, tmp_path):
    _, workers, sync_directory = cluster
    for index, start in enumerate(range(0, len(rows), 50)):
        rows[start : start + 50].to_parquet(f"{bucket}/kill/parts/part.{index}.parquet")
    source, output = f"{bucket}/kill/parts", f"{bucket}/kill/out"
    (sync_directory / "block").touch()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(
            project.ballet,
            "engineer-features",
            source,
            output,
            "--keep",
            "id",
            "--scheduler",
            cluster[0],
            "--batch-rows",
            50,
            process=True,
        )
        try:
            busy_workers = wait_until(
                lambda: [worker for worker in workers if (sync_directory / str(worker.pid)).exists()]
            )
            busy_workers[0].kill()
            assert not parse_location(output).exists()
        finally:
            (sync_directory / "block").unlink()
    assert future.result().status == 0, future.result().text
    assert "passed through" not in future.result().text
    engineer_features(project, source, tmp_path / "local.parquet")
    assert_frame_equal(read_table(output), read_table(tmp_path / "local.parquet"))
    assert {file.parent.name for file in list_files(parse_location(f"{bucket}/kill"))} == {"parts", "out"}
