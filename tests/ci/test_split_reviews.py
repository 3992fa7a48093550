"""Repeated entities and side tables, through `quickstart` and `validate`."""

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.conftest import Checkout, create_feature_source, run_ballet
from tests.data.split_cases import create_history, create_panel
from tests.selection.synthetic import create_generator

SIDE_TABLE_IMPORTS = "from ballet.eng import Aggregate, Lookup"
LEAK_FREE_HISTORY = '["k", "t"], [Aggregate("history", "outcome", time="at"), SimpleImputer()]'
SHIFTING_STAGE = """
import pandas as pd
from ballet import Stage
stage = Stage(lambda rows: rows.assign(t=pd.to_datetime(rows["t"]) + pd.Timedelta(days=30)))
"""


def run_quickstart(tmp_path, table, *flags, **side_tables):
    for name, frame in {"table": table, **side_tables}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    table_flags = [f"--table={name}={name}.csv" for name in side_tables]
    result = run_ballet(
        "quickstart", "p", "--data=table.csv", "--target=y", *table_flags, *flags, cwd=tmp_path
    )
    return result, Checkout(tmp_path / "p")


def read_settings(checkout):
    return yaml.safe_load((checkout.root / "ballet.yml").read_text())


def validate_source(checkout, source, name="user_a/feature_x.py"):
    path = checkout.write(name, source)
    verdict = checkout.ballet("validate", path, "--json").json
    path.unlink()
    assert verdict["verdict"] == "accepted", verdict["checks"][-1]["cause"]
    return verdict


def test_quickstart_holds_out_entities_and_an_existing_random_split_needs_review(tmp_path):
    result, checkout = run_quickstart(tmp_path, create_panel(create_generator("two classes")))
    assert "'patient' identifies repeated entities" in result.text and "--split random" in result.text
    assert read_settings(checkout)["split"] == {"by": "group", "column": "patient"}
    checkout.configure(split={"by": "random"})
    verdict = validate_source(checkout, create_feature_source('["patient"], OneHotEncoder()'))
    assert verdict["needs_review"] and "by: group, column: 'patient'" in verdict["review_reasons"][0]


def test_split_random_is_remembered_and_causes_no_review(tmp_path):
    result, checkout = run_quickstart(tmp_path, create_panel(create_generator()), "--split=random", "--json")
    assert result.json["split"] == {"by": "random", "folds": 5, "confirmed": True}
    assert not validate_source(checkout, create_feature_source('["patient"], OneHotEncoder()'))[
        "needs_review"
    ]


def test_quickstart_declares_the_times_and_a_stage_cannot_shift_them(tmp_path):
    table, side_tables = create_history(create_generator(), key_count=50)
    result, checkout = run_quickstart(tmp_path, table, "--table-time=offers=none", **side_tables)
    data = read_settings(checkout)["data"]
    assert data["time"] == "t" and "'history' has its time in 'at'" in result.text
    assert [source["time"] for source in data["tables"].values()] == ["at", False, False]
    source = create_feature_source(LEAK_FREE_HISTORY, SIDE_TABLE_IMPORTS)
    assert not validate_source(checkout, source)["needs_review"]
    checkout.accept({"user_a/feature_history.py": source})
    reasons = validate_source(checkout, SHIFTING_STAGE, "user_b/stage_shift.py")["review_reasons"]
    assert any("feature_history.py" in reason and "future rows" in reason for reason in reasons)


def test_side_table_without_a_declared_time_is_checked_and_the_assumption_is_stated(tmp_path):
    table, side_tables = create_history(create_generator())
    _, checkout = run_quickstart(tmp_path, table, "--time=t", history=side_tables["history"])
    checkout.configure(data=read_settings(checkout)["data"] | {"tables": {"history": "data/history.csv"}})
    source = create_feature_source('"k", [Aggregate("history", "outcome"), NullFiller()]', SIDE_TABLE_IMPORTS)
    verdict = validate_source(checkout, source)
    assert any("without its time" in reason for reason in verdict["review_reasons"])
    assert any("`data.tables.history.time`" in note for note in verdict["notes"])
    preamble = (
        f"MEANS = pd.read_csv({str(checkout.root / 'data/history.csv')!r}).groupby('k')['outcome'].mean()"
    )
    verdict = validate_source(checkout, create_feature_source('"k", lambda keys: keys.map(MEANS)', preamble))
    assert any("do not open the table's file" in reason for reason in verdict["review_reasons"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--table-time=history=att"], "Did you mean 'at'"),
        (["--table-time=histroy=at"], "Did you mean 'history'"),
        (["--table-time=at"], "NAME=COLUMN"),
        (["--row-time=when"], "'when' is not a column"),
        (["--split=random", "--time=t"], "Choose one"),
    ],
)
def test_invalid_time_or_split_flag_names_the_cause(tmp_path, flags, message):
    table, side_tables = create_history(create_generator(row_count=100))
    result, checkout = run_quickstart(tmp_path, table, *flags, history=side_tables["history"])
    assert (result.status, message in result.text, checkout.root.exists()) == (2, True, False), result.text


def test_rolling_mean_of_earlier_targets_needs_no_review_but_a_backdated_mean_does(tmp_path):
    rng, rows = np.random.default_rng(0), np.arange(3_000)
    table = pd.DataFrame({"k": rows % 100, "t": rows // 100})
    table["y"] = 3 * rng.standard_normal(100)[table["k"]] + rng.standard_normal(len(rows))
    history = table.rename(columns={"t": "at", "y": "outcome"})
    _, checkout = run_quickstart(tmp_path, table, "--time=t", "--table-time=history=at", history=history)
    steps = '[Aggregate("history", "outcome", time="at", max_rows=3), SimpleImputer()]'
    verdict = validate_source(checkout, create_feature_source(f'["k", "t"], {steps}', SIDE_TABLE_IMPORTS))
    assert verdict["review_reasons"] == []

    backdated = table.groupby("k", as_index=False)["y"].mean().rename(columns={"y": "outcome"}).assign(at=-1)
    backdated[history.columns].to_csv(next(checkout.root.glob("data/history*")), index=False)
    checkout.commit()
    verdict = validate_source(checkout, create_feature_source(f'["k", "t"], {steps}', SIDE_TABLE_IMPORTS))
    assert "constants computed from the target" in verdict["review_reasons"][0]
