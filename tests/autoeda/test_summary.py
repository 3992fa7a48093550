import re

import numpy as np
import pandas as pd
import pytest

from ballet.autoeda import AutoEDA, explore
from ballet.autoeda.report.codegen import execute_code
from tests.autoeda.samples import create_orders
from tests.autoeda.verification import find_false_sentences

ROW_COUNT = 600


def create_clinic(seed=0):
    """Severe cases get a higher `dose` and recover less, but within a ward a higher dose helps."""
    rng = np.random.default_rng(seed)
    severity = rng.integers(0, 3, ROW_COUNT)
    dose = 3 * severity + rng.normal(size=ROW_COUNT)
    is_untested = rng.random(ROW_COUNT) < np.where(severity == 2, 0.5, 0.05)
    return pd.DataFrame(
        {
            "ward": np.array(["mild", "moderate", "severe"])[severity],
            "dose": dose,
            "town": [f"town {index % 60:02}" for index in range(ROW_COUNT)],
            "sodium": np.where(is_untested, np.nan, rng.normal(1.002, 0.001, ROW_COUNT)),
            "potassium": np.where(is_untested, np.nan, rng.normal(size=ROW_COUNT)),
            "recovery": dose - 6 * severity + rng.normal(size=ROW_COUNT) + np.arange(ROW_COUNT) % 60 / 12,
        }
    )


def explore_and_verify(frame, target=None, **options):
    exploration = explore(frame, target, **options)
    document = exploration.to_json()
    assert find_false_sentences(frame, document) == []
    for insight in exploration.summary:
        pd.testing.assert_frame_equal(
            execute_code(insight.code, df=exploration.table.frame)["view"], insight.view
        )
    return document


def get_insights(document, kind):
    return [insight for insight in document["summary"] if insight["kind"] == kind]


@pytest.fixture(scope="module")
def clinic_document():
    return explore_and_verify(create_clinic(), "recovery")


@pytest.mark.parametrize("target", [None, "amount", "channel"])
def test_every_sentence_of_a_long_exploration_is_true(target):
    frame = create_orders(300)
    explore_and_verify(frame.assign(region=frame["region"].mask(frame.index % 9 == 0)), target, steps=30)


def test_verification_rejects_every_sentence_with_a_changed_number(clinic_document):
    steps = [
        {"finding": re.sub(r"(?<=[ (-])\d", r"1\g<0>", entry["finding"], count=1)}
        for entry in clinic_document["steps"] + clinic_document["summary"]
    ]
    document = clinic_document | {"steps": steps, "summary": []}
    assert len(find_false_sentences(create_clinic(), document)) == len(steps)


def test_extremes_are_those_of_all_groups_and_are_in_the_chart():
    frame = create_clinic()[["town", "recovery"]]
    step, means = explore(frame, "recovery", steps=1).steps[0], frame.groupby("town")["recovery"].mean()
    assert list(step.view.index[[0, -1]]) == [means.idxmax(), means.idxmin()]
    assert re.findall("“(.*?)”", step.to_json()["finding"]) == [means.idxmax(), means.idxmin()]


def test_reversal_is_in_the_summary_and_in_the_step_that_shows_the_trend(clinic_document):
    (reversal,) = get_insights(clinic_document, "reversal")
    assert reversal["columns"] == ["dose", "recovery", "ward"]
    assert "but rises within each of the 3 groups of ward" in reversal["finding"]
    (step,) = (step for step in clinic_document["steps"] if step["columns"] == ["dose", "recovery"])
    assert step["finding"].endswith("reversal within groups of ward.")


@pytest.mark.parametrize("target", [None, "result"])
def test_reversal_of_a_rate_between_two_categories_is_reported(target):
    counts = {
        ("a", "small"): (360, 40),
        ("a", "large"): (600, 600),
        ("b", "small"): (900, 300),
        ("b", "large"): (120, 280),
    }
    rows = [
        (*key, result)
        for key, pair in counts.items()
        for result, count in zip(("cured", "ill"), pair, strict=True)
        for _ in range(count // 2 * (1 + (key == ("b", "small")) + (key == ("a", "large"))))
    ]
    document = explore_and_verify(pd.DataFrame(rows, columns=["treatment", "size", "result"]), target)
    assert ["treatment", "result", "size"] in [
        insight["columns"] for insight in get_insights(document, "reversal")
    ]


def test_missing_value_patterns_are_reported(clinic_document):
    text = " ".join(insight["finding"] for insight in get_insights(clinic_document, "missing_values"))
    assert "sodium and potassium are missing in exactly the same" in text
    assert "Where ward is “severe”, sodium is missing in" in text
    assert "Where sodium is missing, the mean recovery is" in text
    assert get_insights(clinic_document, "leak") == []


@pytest.mark.parametrize("seed", range(3))
def test_strongest_driver_has_a_step_despite_its_near_duplicates(seed):
    rng = np.random.default_rng(0)
    weight = rng.lognormal(size=ROW_COUNT)
    sides = {name: np.cbrt(weight) * rng.normal(1, 0.01, ROW_COUNT) for name in "xyz"}
    grade = rng.integers(0, 4, ROW_COUNT)
    price = np.log(weight) + 0.3 * grade + rng.normal(0, 0.3, ROW_COUNT)
    frame = pd.DataFrame({"weight": weight, **sides, "grade": grade, "price": price})
    document = explore_and_verify(frame, "price", seed=seed)
    assert {"weight", "grade"} <= {step["columns"][0] for step in document["steps"]}


@pytest.mark.parametrize(
    ("target", "create_columns"),
    [
        ("amount", lambda frame: {"log_amount": np.log(frame["amount"])}),
        ("amount", lambda frame: {"net": frame["amount"] - frame.index % 37, "tax": frame.index % 37}),
        ("region", lambda frame: {"refund": frame["amount"].where(frame["region"] == "north")}),
        ("region", lambda frame: {"latitude": frame["amount"] + 200 * (frame["region"] == "north")}),
        ("channel", lambda frame: {"desk": frame["channel"].str.upper()}),
        ("channel", lambda frame: {"row_id": frame["channel"].rank(method="first")}),
    ],
)
def test_column_derived_from_the_target_is_a_suspected_leak(target, create_columns):
    frame = create_orders(200)[["channel", "region", "amount"]]
    columns = create_columns(frame)
    (leak,) = get_insights(explore_and_verify(frame.assign(**columns), target, steps=3), "leak")
    assert leak["columns"] == [*columns, target]


@pytest.mark.parametrize(
    "dtype", ["timedelta64[ns]", "timedelta64[s]", "duration[ms][pyarrow]", "str", object]
)
def test_duration_is_a_measurement_with_a_unit(dtype):
    rng = np.random.default_rng(0)
    minutes = rng.integers(60, 600, 200)
    waits = pd.Series(pd.to_timedelta(minutes, "min")).mask(minutes < 80)
    frame = pd.DataFrame({"wait": waits.astype(dtype), "cost": minutes / 30 + rng.normal(0, 2, 200)})
    step = explore(frame, "cost", steps=1).to_json()["steps"][0]
    assert step["title"] == "Mean cost by wait (hours)"
    assert step["claimed"]
    explore_and_verify(frame.assign(wait=waits), "cost", steps=3)
    transformer = AutoEDA(groups=1, filters=1).fit(frame[["wait"]], frame["cost"])
    expected = transformer.transform(frame[["wait"]])
    assert np.corrcoef(expected[:, 0], frame["cost"])[0, 1] > 0.8
    np.testing.assert_array_equal(transformer.transform(waits.dt.as_unit("ms").to_frame("wait")), expected)
