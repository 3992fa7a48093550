"""The input and output of `engineer-features` and `fit`. tests/workers/test_commands.py covers their worker."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ballet import Project
from ballet.batch.fitting import fit_project
from ballet.tables import limits, read_cells, read_table, reading
from tests.conftest import create_feature_source, create_houses, create_project
from tests.tables.samples import write_file

pytestmark = pytest.mark.usefixtures("run_commands_in_process")

LAG_FEATURE = {
    "user_c/feature_lag.py": create_feature_source(
        '"size", lambda x: x.shift(fill_value=0), uses_neighbours=True'
    )
}


@pytest.fixture
def new_rows(tmp_path):
    rows = create_houses(50, seed=1).drop(columns="price")
    rows.loc[3, "town"] = "harbour"
    rows.to_csv(tmp_path / "new.csv", index=False)
    return rows


def compute_expected_features(checkout, rows):
    project = Project(checkout.root)
    return project.pipeline().set_output(transform="pandas").fit(*project.load_data()).transform(rows)


def save_parts(rows, directory, part_count):
    directory.mkdir()
    for index, row_indices in enumerate(np.array_split(range(len(rows)), part_count)):
        rows.iloc[row_indices].to_parquet(directory / f"part.{index}.parquet")
    return directory


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "directory"])
def test_output_equals_the_pipeline_output(project_with_features, tmp_path, new_rows, name):
    result = project_with_features.ballet(
        "engineer-features", tmp_path / "new.csv", tmp_path / name, "--json", "--batch-rows", 4
    )
    expected = compute_expected_features(project_with_features, new_rows)
    assert (result.json["rows"], result.json["columns"]) == (50, list(expected.columns))
    assert_frame_equal(read_table(tmp_path / name).astype(float), expected, check_exact=True)


def test_parts_and_streamed_text_give_the_same_rows_in_order(
    project_with_features, tmp_path, new_rows, monkeypatch
):
    monkeypatch.setattr(reading, "STREAM_FROM_BYTES", 0)
    expected = compute_expected_features(project_with_features, new_rows)
    for source in (save_parts(new_rows, tmp_path / "parts", 12), tmp_path / "new.csv"):
        result = project_with_features.ballet(
            "engineer-features", source, tmp_path / "out", "--keep", "id", "--batch-rows", 9
        )
        assert result.status == 0, result.text
        actual = pd.read_parquet(tmp_path / "out")
        assert actual.pop("id").astype(int).tolist() == new_rows["id"].tolist()
        assert_frame_equal(actual, expected)


def test_a_saved_pipeline_applies_training_dtypes_to_one_row_without_a_project(ballet, tmp_path):
    table = create_houses().assign(
        zip=lambda rows: np.where(rows["age"] > 40, "01234", "90210"),
        grade=lambda rows: np.where(rows["age"] > 20, "7", "A"),
        sold="25/12/2023",
    )
    project = create_project(tmp_path / "original", table, "price", "--code", "zip")
    project.accept(
        {
            "user_a/feature_zip.py": create_feature_source('"zip", lambda zip: zip.str.startswith("0")'),
            "user_a/feature_grade.py": create_feature_source('"grade", lambda grade: grade == "7"'),
            "user_a/feature_sold.py": create_feature_source(
                '"sold", lambda sold: pd.to_datetime(sold).dt.month'
            ),
        }
    )
    assert project.ballet("fit", tmp_path / "saved.ballet").status == 0
    (tmp_path / "original").rename(tmp_path / "moved")
    write_file(
        tmp_path, "zip;grade;sold;size\n00007;7;01/02/2024;invalid text in a column that no feature reads\n"
    )
    arguments = ["table.csv", "out.csv", "--pipeline", "saved.ballet", "--keep", "zip", "--keep", "size"]
    assert "two columns" in ballet("engineer-features", *arguments, cwd=tmp_path).text
    result = ballet("engineer-features", *arguments[:4], cwd=tmp_path, process=True)
    assert result.status == 0, result.text
    assert read_table(tmp_path / "out.csv").to_dict("records") == [{"grade": 1, "sold": 2, "zip": 1}]


def test_passthrough_columns_preserve_their_text(project_with_features, tmp_path):
    source = write_file(tmp_path, "id,size,age,town\n007,60,3,north\n=1+1,,3,north\n")
    result = project_with_features.ballet(
        "engineer-features", source, tmp_path / "out.csv", "--keep", "id", "--json"
    )
    assert read_cells(tmp_path / "out.csv")["id"].tolist() == ["007", "=1+1"]
    assert "'=1+1" in (tmp_path / "out.csv").read_text()
    assert list(result.json["filled"].values()) == [1]


def test_spelling_variant_of_a_category_is_reported(project_with_features, tmp_path):
    source = write_file(tmp_path, "size,age,town\n60,3,NORTH\n60,3,harbour\n")
    (warning,) = project_with_features.ballet(
        "engineer-features", source, tmp_path / "out.csv", "--json"
    ).json["remarks"]
    assert "'NORTH'" in warning and "'north'" in warning


def test_a_newer_side_table_is_used(tmp_path):
    write_file(tmp_path, "town,tax\nnorth,1\nsouth,2\neast,3\nwest,4\n", "towns.csv")
    project = create_project(
        tmp_path / "original", create_houses(), "price", "--table", f"towns={tmp_path / 'towns.csv'}"
    )
    source = create_feature_source('"town", Lookup("towns", columns="tax")', "from ballet.eng import Lookup")
    project.accept({"user_a/feature_tax.py": source})
    newer = write_file(tmp_path, "town;tax\nnorth;9\n", "newer.csv")
    rows = write_file(tmp_path, "town\nnorth\n")
    result = project.ballet("engineer-features", rows, tmp_path / "out.csv", "--table", f"towns={newer}")
    assert result.status == 0, result.text
    assert read_table(tmp_path / "out.csv").iloc[0, 0] == 9


def test_no_input_is_overwritten(checkout, tmp_path, new_rows):
    parts, initial_state = save_parts(new_rows, tmp_path / "parts", 2), checkout.get_state()
    for arguments in (
        ["engineer-features", tmp_path / "new.csv", tmp_path / "new.csv"],
        ["engineer-features", tmp_path / "new.csv", "data/table.csv"],
        ["engineer-features", tmp_path / "new.csv", "src"],
        ["engineer-features", parts, parts / "out.parquet"],
        ["fit", "data/table.csv"],
        ["fit", "ballet.yml"],
    ):
        result = checkout.ballet(*arguments)
        assert result.status == 2 and "Choose another name" in result.text
    assert checkout.get_state() == initial_state
    assert_frame_equal(read_table(tmp_path / "new.csv"), new_rows)


def test_fit_timeout_is_the_sum_of_the_validation_timeouts(checkout):
    stage = "from ballet import Stage\nstage = Stage(None)\n"
    checkout.accept(
        {"user_a/feature_size.py": create_feature_source('"size", None'), "user_a/stage_same.py": stage}
    )
    checkout.configure(limits={"seconds": 10})
    timeouts = []
    fit_project(Project(checkout.root), lambda seconds: nullcontext(timeouts.append(seconds)))
    assert timeouts == [10 + 10 + 50]


def test_outside_a_project_the_saved_pipeline_is_suggested(ballet, tmp_path):
    (tmp_path / "new.csv").write_text("size\n1\n")
    result = ballet("engineer-features", "new.csv", "out.csv", cwd=tmp_path)
    assert result.status == 2 and "--pipeline" in result.text


def test_a_missing_column_and_an_invalid_cell_are_reported(project_with_features, tmp_path):
    for text, expected_message in {
        "sise,age,town\n1,2,north\n": "has no column 'size', which",
        "size,age,town\n1,2,north\nbig,2,north\n": "data row 2 has 'big' in column 'size'",
    }.items():
        result = project_with_features.ballet(
            "engineer-features", write_file(tmp_path, text), tmp_path / "out.csv"
        )
        assert result.status == 2 and expected_message in result.text


def test_a_project_without_features_gives_a_warning(pristine, tmp_path, new_rows):
    for name in ("out.csv", "out.parquet"):
        result = pristine.ballet("engineer-features", tmp_path / "new.csv", tmp_path / name, "--json")
        assert (result.json["rows"], result.json["columns"]) == (50, [])
        assert "no features yet" in result.text


def test_a_lag_is_correct_across_parts_or_rejected_by_name(checkout, tmp_path, new_rows, monkeypatch):
    checkout.accept(LAG_FEATURE)
    parts = save_parts(new_rows, tmp_path / "parts", 12)
    assert checkout.ballet("engineer-features", parts, tmp_path / "out.csv", "--batch-rows", 5).status == 0
    assert read_table(tmp_path / "out.csv")["size"].tolist() == [0, *new_rows["size"][:-1]]

    pd.DataFrame({"size": np.zeros(1_200_000)}).to_parquet(tmp_path / "big.parquet")
    monkeypatch.setattr(limits, "get_memory_limit", lambda: 30_000_000)
    result = checkout.ballet("engineer-features", tmp_path / "big.parquet", tmp_path / "big.csv")
    assert result.status == 2 and "feature_lag" in result.text and "neighbours" in result.text


def test_only_a_spelling_that_the_schema_does_not_restore_is_reported(tmp_path):
    rows = create_houses().assign(town=["true", "false", "unknown", "no"] * 100)
    checkout = create_project(tmp_path, rows, "price")
    checkout.accept({"user_a/feature_town.py": create_feature_source('"town", OneHotEncoder()')})
    input_path = write_file(tmp_path, "town\nTRUE\nUnknown\n", "new.csv")
    [warning_text] = checkout.ballet("engineer-features", input_path, tmp_path / "out.csv", "--json").json[
        "remarks"
    ]
    assert warning_text.startswith("'Unknown' in 'town' was treated as a new category")


def test_copied_column_may_be_empty_in_the_first_part(
    project_with_features, tmp_path, run_commands_in_process
):
    (source := tmp_path / "parts").mkdir()
    for index, note in enumerate([None, "corner lot"]):
        create_houses(3, seed=1).assign(note=note).to_parquet(source / f"{index}.parquet")
    flags = ["--keep", "note", "--batch-rows", 3]
    result = project_with_features.ballet(
        "engineer-features", source, output := tmp_path / "out.parquet", *flags
    )
    assert result.status == 0, result.text
    assert pd.read_parquet(output)["note"].fillna("").tolist() == [""] * 3 + ["corner lot"] * 3


def test_fit_lists_the_uncommitted_files_that_it_saved(checkout, tmp_path):
    checkout.accept({"user_a/feature_size.py": create_feature_source('"size", None')})
    checkout.write("user_b/feature_age.py", create_feature_source('"age", None'))
    text = checkout.ballet("fit", tmp_path / "homes.pipeline").text
    assert "uncommitted file src/homes/features/contrib/user_b/feature_age.py" in text
    assert "feature_size.py" not in text
