"""The `ballet quickstart` command."""

import numpy as np
import pandas as pd
import pytest

from ballet.project import Project
from tests.conftest import Checkout, create_feature_source, create_houses, create_project


def run_quickstart(ballet, tmp_path, table, target="price", *flags):
    table.to_csv(tmp_path / "table.csv", index=False)
    return ballet("quickstart", "my homes", "--data", "table.csv", "--target", target, *flags, cwd=tmp_path)


def test_project_is_committed_and_a_numeric_target_is_regression(ballet, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "no identity"))
    result = run_quickstart(ballet, tmp_path, create_houses())
    assert "regression" in result.text
    checkout = Checkout(tmp_path / "my homes")
    assert checkout.git("status", "--porcelain", "--ignored") == ""
    assert Project(checkout.root).config.package == "my_homes"
    assert "{{" not in (checkout.root / "README.md").read_text()


def test_summary_names_the_package_and_integer_classes_with_missing_values(ballet, tmp_path):
    table = pd.DataFrame({"size": range(90), "is_sold": [0, 1, np.nan] * 30})
    text = run_quickstart(ballet, tmp_path, table, "is_sold").text
    assert "1 input column." in text and "('0', '1')" in text and "package is my_homes." in text


def test_validation_works_with_text_classes_and_unlabeled_rows(ballet, tmp_path):
    table = create_houses()
    name = "{{ 1 + 1 }}: expensive?"
    table[name] = pd.cut(table.pop("price"), 3, labels=["None", "mid", "top"]).astype(object)
    table.loc[:6, name] = np.nan
    result = run_quickstart(ballet, tmp_path, table, name, "--exclude", "id")
    assert "classification" in result.text and "3 classes" in result.text and "validation: 7" in result.text
    checkout = Checkout(tmp_path / "my homes")
    dataset = Project(checkout.root).load_dataset()
    assert (len(dataset.table), "id" in dataset.table, name in dataset.table) == (393, False, False)
    result = checkout.ballet(
        "validate", checkout.write("user_a/feature_size.py", create_feature_source('"size", None'))
    )
    assert (result.status, "7 rows with no target" in result.text) == (0, True)


@pytest.mark.parametrize(
    ("table", "arguments", "expected_message"),
    [
        (create_houses(), ["Price"], "Did you mean 'price'"),
        (create_houses(), ["price", "--exclude", "idd"], "Did you mean 'id'"),
        (create_houses(), ["town", "--problem", "regression"], "numbers"),
        (create_houses(), ["price", "--problem", "classification"], "classes"),
        (create_houses(), ["price", "--package", "random"], "shadow"),
        (create_houses(), ["price", "--github", "a/b"], "--public"),
        (create_houses().assign(price=1), ["price"], "same in every row"),
        (create_houses(10), ["price"], "10 rows"),
        (create_houses()[["price"]], ["price"], "no column"),
    ],
)
def test_invalid_input_error_names_the_cause_and_creates_no_files(
    ballet, tmp_path, table, arguments, expected_message
):
    result = run_quickstart(ballet, tmp_path, table, *arguments)
    assert (result.status, expected_message in result.text) == (2, True), result.text
    assert [file.name for file in tmp_path.iterdir()] == ["table.csv"]


def test_nonempty_directory_is_not_overwritten(ballet, tmp_path):
    (tmp_path / "my homes").mkdir()
    (tmp_path / "my homes/README.md").write_text("existing")
    assert run_quickstart(ballet, tmp_path, create_houses()).status == 2
    assert (tmp_path / "my homes/README.md").read_text() == "existing"


def test_validation_works_with_a_single_row_class(tmp_path):
    table = create_houses()
    table["price"] = np.where(table["price"] > table["price"].median(), "high", "low")
    table.loc[0, "price"] = "rare"
    checkout = create_project(tmp_path, table, "price")
    assert (
        checkout.ballet(
            "validate", checkout.write("user_a/feature_s.py", create_feature_source('"size", None'))
        ).status
        == 0
    )


def test_custom_loader_is_used_and_its_errors_are_reported(checkout):
    loader = checkout.root / "src/homes/load_data.py"
    loader.write_text("def load_data():\n    raise OSError('the server is offline')\n")
    result = checkout.ballet("check")
    assert (result.status, "load_data.py" in result.text, "offline" in result.text) == (2, True, True)
