"""A recorded score is never shown as current, or compared, across a change of its data, split or model."""

import pytest

from ballet.analysis import history
from ballet.analysis.conditions import compute_conditions
from ballet.config import parse_config
from ballet.data.dataset import build_dataset, separate_target
from ballet.project import Project
from tests.analysis.test_history import create_record
from tests.conftest import create_feature_source, create_houses

SETTINGS = "version: 1\npackage: homes\ntarget: price\nproblem: regression\ndata: {path: t.csv}\n"
LINEAR_MODEL = {"estimator": "sklearn.linear_model.LinearRegression"}


def compute_key(settings="", table=None, side_tables=None):
    config = parse_config(SETTINGS + settings)
    table = create_houses() if table is None else table
    dataset = build_dataset([separate_target(table, "price")], config, side_tables or {})
    return compute_conditions(config, dataset).comparison_key


@pytest.fixture
def scored_checkout(checkout):
    checkout.accept({"user_a/feature_size.py": create_feature_source('"size", None')})
    checkout.configure(model=LINEAR_MODEL)
    return checkout


def test_comparison_key_changes_with_each_condition_and_with_nothing_else():
    houses, ridge = create_houses(), "model: {estimator: sklearn.linear_model.Ridge"
    keys = [
        compute_key(),
        compute_key(table=houses.assign(age=houses["age"].mask(houses.index == 7, 200))),
        compute_key(table=houses.assign(price=houses["price"] + 1)),
        compute_key(side_tables={"towns": houses[:3]}),
        compute_key(side_tables={"towns": houses[:4]}),
        compute_key("split: {folds: 4}"),
        compute_key("split: {by: time, column: id}"),
        compute_key("split: {by: time, column: size}"),
        compute_key("split: {by: group, column: age}"),
        compute_key("selection: {max_rows: 200}"),
        compute_key("model: {scorer: neg_mean_absolute_error}"),
        compute_key(ridge + "}"),
        compute_key(ridge + ", params: {alpha: 5}}"),
    ]
    assert None not in keys and len(set(keys)) == len(keys)
    assert compute_key("pinned: [user_a/feature_a.py]\nmodel: {scorer: r2}") == keys[0]


def test_history_separates_scores_of_different_splits(scored_checkout):
    unknown_record = create_record(scored_checkout, "main~1")
    history.append_record(Project(scored_checkout.root), unknown_record)
    scored_checkout.ballet("metrics")
    scored_checkout.configure(split={"by": "time", "column": "id"})
    result = scored_checkout.ballet("metrics", "--json")
    assert "History" not in result.text and "different or unknown: 2." in result.text
    unknown_key, random_key, time_key = (record["comparison_key"] for record in result.json["history"])
    assert unknown_key is None and random_key != time_key == result.json["comparison_key"]
    assert not unknown_record.is_comparable_to(unknown_record)

    unknown_table, random_table, time_table = scored_checkout.ballet("metrics", "--history").text.split(
        "Not comparable with the scores above:"
    )
    assert "data digest unknown" in unknown_table
    assert "random folds" in random_table and result.json["data_digest"][:8] in random_table
    assert time_table.startswith(" the split changed.") and "time-ordered folds by 'id'" in time_table

    scored_checkout.configure(pinned=["user_a/feature_size.py"])
    recent_history = scored_checkout.ballet("metrics").text.partition("History")[2]
    assert recent_history.count("R², LinearRegression") == 2 and "random" not in recent_history


def test_site_ignores_the_record_of_head_after_the_data_changed(scored_checkout, tmp_path, monkeypatch):
    scored_checkout.configure(data={"path": "data/table.csv", "env": "HOMES_TABLE", "publish": True})
    recorded_score = scored_checkout.ballet("metrics", "--json").json["scores"][0]["features"]["mean"]
    table = create_houses()
    table.assign(price=table["size"] * 1000).to_csv(tmp_path / "full.csv", index=False)
    monkeypatch.setenv("HOMES_TABLE", str(tmp_path / "full.csv"))
    assert scored_checkout.ballet("site").status == 0
    page = (scored_checkout.root / "site/index.html").read_text()
    assert "R²: 1.000" in (scored_checkout.root / "site/badges/score.svg").read_text()
    assert "<dd>1.000</dd>" in page and f"<dd>{recorded_score:.3f}</dd>" not in page
    assert "different or unknown: 1." in page


def test_score_of_private_data_is_recorded_outside_git_history(scored_checkout):
    scored_checkout.configure(data={"path": "data/table.csv", "env": "HOMES_TABLE"})
    initial_state = scored_checkout.get_state(), scored_checkout.git("count-objects")
    result = scored_checkout.ballet("metrics", "--json")
    assert "in this clone only" in result.text
    assert (scored_checkout.get_state(), scored_checkout.git("count-objects")) == initial_state
    (record,) = scored_checkout.ballet("metrics", "--history", "--json").json["history"]
    assert (record["commit"], record["scores"]) == (result.json["recorded"], result.json["scores"])


def test_score_is_not_recorded_if_the_checkout_moved_while_it_was_computed(scored_checkout, monkeypatch):
    monkeypatch.setattr(
        "ballet.cli.metrics.show_metrics", lambda *arguments: scored_checkout.configure(split={"folds": 3})
    )
    result = scored_checkout.ballet("metrics", "--json")
    assert "the checkout changed" in result.text and result.json["history"] == []
