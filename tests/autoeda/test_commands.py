import json

import pytest

from ballet.project import Project
from tests.autoeda.samples import create_log, create_orders
from tests.conftest import create_feature_source


def test_json_output_of_run_is_a_valid_training_log(ballet, tmp_path):
    create_orders(120).to_csv(tmp_path / "orders.tsv", sep="\t", index=False)
    run_arguments = ("eda", "run", "orders.tsv", "--steps", 6, "--json")
    logged = ballet(*run_arguments, cwd=tmp_path).json
    (tmp_path / "orders.jsonl").write_text(f"{json.dumps(logged)}\n" * 4)
    train_arguments = ("eda", "train", "orders.jsonl", "--tables", ".", "--output")
    result = ballet(*train_arguments, "cloned.json", cwd=tmp_path)
    assert result.status == 0, result.text
    assert ballet(*train_arguments, "gail.json", "--adversarial", cwd=tmp_path).status == 0
    assert (tmp_path / "gail.json").read_text() != (tmp_path / "cloned.json").read_text()
    cloned_document = ballet(*run_arguments, "--policy", "cloned.json", cwd=tmp_path).json
    assert cloned_document["actions"][0] == logged["actions"][0]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("run", "TABLE is required"),
        ("run a.csv --output a.csv", "which is an input"),
        ("run a.csv --output b.jsonl", "is not a notebook"),
        ("run a.csv --policy a.csv", "not a policy"),
        ("run a.csv --target amont", "Did you mean 'amount'"),
        ("train b.jsonl --tables . --output p.json", "no file such as b.csv"),
        ("train a.jsonl --tables . --output p.json", "column 'region', which is not in table 'a'"),
    ],
)
def test_invalid_arguments_exit_with_a_message_and_write_no_file(
    ballet, tmp_path, arguments, expected_message
):
    create_orders(50).drop(columns="region").to_csv(tmp_path / "a.csv", index=False)
    for table_name in ("a", "b"):
        (tmp_path / f"{table_name}.jsonl").write_text(create_log([table_name])[0].model_dump_json())
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = ballet("eda", *arguments.split(), cwd=tmp_path)
    assert result.status == 2
    assert expected_message in result.text
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_run_in_a_project_uses_its_target_and_omits_its_excluded_columns(checkout):
    checkout.configure(exclude=["age"])
    document = checkout.ballet("eda", "run", "--json").json
    significant_columns = {
        column for step in document["steps"] if step["claimed"] for column in step["columns"]
    }
    assert {"price", "size", "town"} <= significant_columns
    assert "age" not in {action.get("column") for action in document["actions"]}
    assert checkout.ballet("eda", "run", "--no-target", "--steps", 1, "--json").json["target"] is None


def test_project_read_options_apply_to_its_training_table_only(checkout, tmp_path, monkeypatch):
    for name in ("train.csv", "other.csv"):
        create_orders(100)[["channel", "amount"]].round().to_csv(tmp_path / name, index=False)
    checkout.configure(data={"env": "PRIVATE_DATA", "columns": {"amount": "code"}})
    monkeypatch.setenv("PRIVATE_DATA", str(tmp_path / "train.csv"))
    for name, is_measurement in (("train.csv", False), ("other.csv", True)):
        actions = checkout.ballet("eda", "run", tmp_path / name, "--json").json["actions"]
        assert any(action.get("agg") == "mean" for action in actions) is is_measurement


def test_notebook_does_not_overwrite_the_project_data(checkout, tmp_path):
    data_path = checkout.root / Project(checkout.root).config.data.path
    original_data, symlink_path = data_path.read_bytes(), tmp_path / "link.ipynb"
    symlink_path.symlink_to(data_path)
    for output_path in (data_path, symlink_path):
        result = checkout.ballet("eda", "run", "--output", output_path)
        assert result.status == 2
        assert "would change" in result.text
    assert data_path.read_bytes() == original_data


def test_notebook_does_not_overwrite_data_named_by_a_home_relative_variable(checkout, tmp_path, monkeypatch):
    data_path = tmp_path / "private.ipynb"
    data_path.write_text("price\n1\n")
    checkout.configure(data={"env": "PRIVATE_DATA"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PRIVATE_DATA", "~/private.ipynb")
    create_orders(50).to_csv(tmp_path / "orders.csv", index=False)
    result = checkout.ballet("eda", "run", tmp_path / "orders.csv", "--output", data_path)
    assert result.status == 2
    assert "would change" in result.text
    assert data_path.read_text() == "price\n1\n"


def test_feature_with_an_autoeda_step_is_accepted(checkout, tmp_path):
    path = tmp_path / "feature_eda.py"
    path.write_text(
        create_feature_source(
            '["size", "age", "town", "id"], AutoEDA()', "from ballet.autoeda import AutoEDA"
        )
    )
    result = checkout.ballet("validate", path)
    assert result.status == 0, result.text
