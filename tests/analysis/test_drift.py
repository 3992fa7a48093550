import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from ballet import Feature
from ballet.analysis.drift import detect_drift
from ballet.analysis.drift.statistics import compare_counts
from ballet.config import SplitConfig
from ballet.eng import DateParts, EncodeColumns, Frequency, Lookup, NullFiller
from ballet.pipeline import FeaturePipeline
from tests.conftest import create_houses


def create_rows(row_count, seed):
    streets = np.random.default_rng(seed).zipf(1.3, row_count)
    return create_houses(row_count, seed).assign(street=[f"s{number}" for number in streets])


@pytest.fixture(scope="module")
def pipeline():
    features = {
        "size": Feature("size", StandardScaler()),
        "age": Feature("age", np.sqrt),
        "gaps": Feature("size_with_missing", NullFiller(150)),
        "town": Feature("town", OneHotEncoder()),
        "street_price": Feature("street", TargetEncoder()),
        "street_code": Feature("street", OrdinalEncoder()),
    }
    return FeaturePipeline(features, target="price", problem="regression").fit(create_rows(600, 0))


def list_alarms(pipeline, rows):
    report = detect_drift(pipeline, [(rows, rows.get("price"))])
    return {
        (name, check.check) for name, checks in report.checks.items() for check in checks if check.is_drifted
    }


@pytest.mark.parametrize("by", ["time", "group"])
def test_new_values_of_the_split_column_raise_no_alarm(by):
    rows = create_houses(300).assign(period=np.arange(300) // 10)
    features = {"counts": Feature(["period", "town"], Frequency())}
    pipeline = FeaturePipeline(features, split=SplitConfig(by=by, column="period"))
    pipeline.fit(rows.drop(columns="price"), rows["price"])
    new_rows = rows.drop(columns="price").assign(period=30)
    assert list_alarms(pipeline, new_rows) == set()
    assert list_alarms(pipeline, new_rows.assign(period=np.nan)) == {("counts", "missing")}
    assert ("counts", "unseen") in list_alarms(pipeline, new_rows.assign(town="new"))


@pytest.mark.parametrize("row_count", [1, 10, 600, 50_000])
def test_rows_from_the_training_distribution_raise_no_alarm(pipeline, row_count):
    assert list_alarms(pipeline, create_rows(row_count, row_count)) == set()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"size": lambda rows: rows["size"] * 1.3}, ("size", "distribution")),
        ({"size_with_missing": lambda rows: rows["size"].mask(rows["id"] < 200)}, ("gaps", "missing")),
        ({"age": lambda rows: rows["age"].mask(rows["id"] < 40, -1)}, ("age", "filled")),
        ({"town": lambda rows: rows["town"].mask(rows["id"] < 150, "center")}, ("town", "unseen")),
        ({"size": lambda rows: rows["size"].to_numpy()[::-1]}, ("size", "gain")),
    ],
)
def test_a_change_is_attributed_to_its_feature(pipeline, change, expected):
    alarms = list_alarms(pipeline, create_rows(600, 1).assign(**change))
    assert expected in alarms and {name for name, _ in alarms} == {expected[0]}


def test_a_memorizing_feature_is_compared_by_its_input(pipeline):
    rows = create_rows(600, 1).replace({"street": {"s1": "s2"}})
    assert list_alarms(pipeline, rows) == {("street_price", "distribution"), ("street_code", "distribution")}


def test_batches_do_not_change_the_report(pipeline):
    rows = create_rows(300, 2)
    whole, split = (
        detect_drift(pipeline, [(part, None) for part in parts]) for parts in ([rows], [rows[:7], rows[7:]])
    )
    assert whole.checks["size"] == split.checks["size"] and whole.row_count == split.row_count


def test_p_value_is_fishers_after_moving_one_training_row():
    expected = 2 * stats.fisher_exact([[30, 20], [11, 89]], alternative="greater").pvalue
    assert compare_counts(np.array([10, 90]), 100, np.array([30, 20]), 50) == pytest.approx([expected] * 2)


def test_profile_holds_no_category_name_identifier_or_extreme_value():
    table = pd.DataFrame(
        {"name": [f"person {n}" for n in range(200)], "town": ["Ames", "Boone"] * 100, "pay": range(200)}
    )
    features = [Feature(name, OrdinalEncoder()) for name in ("name", "town")] + [Feature("pay", None)]
    profile = FeaturePipeline(features).fit(table).profile_
    assert "Ames" not in str(profile) and "known_categories" not in profile["inputs"]["name"]
    assert (
        5 <= min(profile["inputs"]["pay"]["thresholds"]) < max(profile["inputs"]["pay"]["thresholds"]) < 195
    )


def test_steps_that_learn_from_rare_categories_raise_no_alarm():
    features = {
        "frequency": Feature("id", Frequency()),
        "encoded": Feature(["id", "size"], EncodeColumns()),
        "grouped": Feature("id", OneHotEncoder(min_frequency=2)),
        "known": Feature("id", [OneHotEncoder(), lambda matrix: np.asarray(matrix.sum(axis=1))]),
    }
    training, rows = (
        create_houses(1000, seed).assign(id=np.random.default_rng(seed).integers(0, 1500, 1000).astype(str))
        for seed in (0, 1)
    )
    assert list_alarms(FeaturePipeline(features, target="price").fit(training), rows) == set()


def test_later_dates_and_new_keys_raise_no_alarm_where_the_output_is_unchanged():
    features = {
        "weekday": Feature("day", [lambda day: day.dt.day_of_week, OneHotEncoder()]),
        "parts": Feature("day", [DateParts(["weekday"]), StandardScaler()]),
        "parity": Feature("key", Lookup("keys", "parity")),
    }
    rows = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=600), "key": np.arange(600)})
    tables = {"keys": rows[["key"]].assign(parity=rows["key"] % 2)}
    assert list_alarms(FeaturePipeline(features, tables=tables).fit(rows[:300]), rows[300:]) == set()
