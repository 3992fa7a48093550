from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from ballet.reclean import ReClean
from ballet.reclean.reinforce import TRAINING_CONFIGS
from tests.reclean.tables import FAST_TOOLS, make_dirty_people, make_people, make_target


class ConstantImputer:
    call_count = 0

    def __init__(self, value):
        self.value = value

    def fit(self, X):
        return self

    def transform(self, X):
        ConstantImputer.call_count += 1
        return X.fillna(self.value)


def make_censored_data(row_count=600, seed=0):
    """`signal` is missing at both limits. The sign of `direction` gives the limit, so no single tool is correct."""
    rng = np.random.default_rng(seed)
    direction, is_censored = rng.normal(size=row_count), rng.random(row_count) < 0.4
    signal = np.where(is_censored, 2 * np.sign(direction), rng.uniform(-2, 2, row_count))
    X = pd.DataFrame({"signal": np.where(is_censored, np.nan, signal), "direction": direction})
    return X, signal + rng.normal(0, 0.2, row_count)


def make_two_tool_cleaner(selection, **parameters):
    tools = {"low": ConstantImputer(-2.0), "high": ConstantImputer(2.0)}
    return ReClean(selection=selection, tools=[], extra_tools=tools, blanks="fill", **parameters)


def measure_sign_accuracy(cleaner):
    X, _ = make_censored_data(seed=1)
    return (np.sign(cleaner.transform(X)["signal"]) == np.sign(X["direction"]))[X["signal"].isna()].mean()


def test_policy_selects_a_tool_per_row_and_generalizes_to_unseen_rows():
    cleaner = make_two_tool_cleaner("policy").fit(*make_censored_data())
    assert cleaner.summary_["selected"] == "policy"
    assert measure_sign_accuracy(cleaner) > 0.85
    assert cleaner.summary_["held_out"]["after"] < cleaner.summary_["held_out"]["before"]


def test_policy_learns_from_a_classifier():
    X, y = make_censored_data()
    assert measure_sign_accuracy(make_two_tool_cleaner("policy").fit(X, np.where(y > 0, "up", "down"))) > 0.8


def test_faithful_policy_learns_without_rerunning_tools(monkeypatch):
    monkeypatch.setitem(TRAINING_CONFIGS, "faithful", replace(TRAINING_CONFIGS["faithful"], iterations=300))
    ConstantImputer.call_count = 0
    cleaner = make_two_tool_cleaner("faithful").fit(*make_censored_data())
    assert ConstantImputer.call_count <= 10
    assert measure_sign_accuracy(cleaner) > 0.75


def test_auto_never_trains_a_policy():
    assert not make_two_tool_cleaner("auto").fit(*make_censored_data()).summary_["policy_trained"]


def test_tool_with_lower_validation_loss_replaces_the_default():
    X, y = make_censored_data()
    X, y = X[X["direction"] > 0], y[X["direction"] > 0]
    cleaner = ReClean(tools=["mean"], extra_tools={"high": ConstantImputer(2.0)}, blanks="fill").fit(X, y)
    assert cleaner.summary_["selected"] == "high"


def test_detector_is_dropped_when_flagged_values_are_valid():
    table = make_people()[["weight", "age"]]
    table.loc[:5, "weight"] = [180.0, 190.5, 200.1, 185.2, 195.3, 188.8]
    assert ReClean(tools=FAST_TOOLS).fit(table).detect(table).sum(axis=None) == 6
    cleaner = ReClean(tools=FAST_TOOLS, suspects="repair").fit(table, make_target(table))
    assert cleaner.summary_["dropped_detectors"] == ["outlier"]
    pd.testing.assert_frame_equal(cleaner.transform(table), table)


@pytest.mark.parametrize(
    ("predictor", "metric"), [(DecisionTreeRegressor(max_depth=4), "RMSE"), (LinearSVC(), "error rate")]
)
def test_custom_predictor_is_scored_on_the_validation_rows(predictor, metric):
    (dirty, clean), X_validation = make_dirty_people(), make_people(200, seed=5)
    y, y_validation = (
        make_target(t) if metric == "RMSE" else make_target(t) > 115 for t in (clean, X_validation)
    )
    cleaner = ReClean(predictor, selection="restoration", tools=FAST_TOOLS).fit(
        dirty, y, validation=(X_validation, y_validation)
    )
    scores = cleaner.summary_["held_out"]
    assert (scores["metric"], scores["rows"]) == (metric, 50)
    assert scores["after"] < y_validation.std() / 2


def test_erroneous_targets_are_reported_and_excluded():
    dirty, clean = make_dirty_people()
    y = make_target(clean).astype(str)
    y[[3, 9, 20]] = ["?", "99999999", "1#2"]
    cleaner = ReClean(selection="restoration", tools=FAST_TOOLS).fit(dirty, y)
    assert np.flatnonzero(cleaner.damaged_targets_).tolist() == [3, 9, 20]
    assert cleaner.summary_["held_out"]["after"] < 10
