"""The API checks for training and serving skew, missing times and partial dependence on the batch."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import TargetEncoder

from ballet import Feature
from ballet.config import SplitConfig
from ballet.data.context import FitContext
from ballet.data.splitting import create_folds
from ballet.eng import BaseTransformer, DaysSince, NullFiller
from ballet.feature import FeatureError
from ballet.workers.checks import CheckInputs, CheckRunner
from ballet.workers.result import Report
from tests.conftest import create_houses
from tests.pipeline.supervised_features import create_features, create_sales

HOUSES = create_houses().assign(
    sold=lambda table: pd.Timestamp("2020-01-01") + pd.to_timedelta(table["id"], unit="D"),
    sold_text=lambda table: table["sold"].astype(str),
    rooms=lambda table: table["id"] % 25,
)


def find_failed_check(feature, table=HOUSES, target="price", problem="regression", **split):
    folds = create_folds(table, table[target].to_numpy(), problem, SplitConfig(**split))
    runner = CheckRunner(
        CheckInputs(table.drop(columns=target), table[[target]], folds, FitContext(problem)), Report()
    )
    try:
        runner.run_checks(feature, run_all_checks=True)
    except FeatureError:
        return runner.current_check
    return None


class GroupStatistic(BaseTransformer):
    def __init__(self, compute):
        self.compute = compute

    def fit(self, X, y=None):
        self.values_ = self.compute(y.iloc[:, 0].groupby(X))

    def transform(self, X):
        return X.map(self.values_).fillna(0)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda groups: groups.mean(), None),
        (lambda groups: groups.sum(), "same meaning in training and serving"),
        (lambda groups: groups.mean() + 1000 * groups.size().sum(), "same meaning in training and serving"),
    ],
)
def test_values_must_mean_the_same_in_training_and_serving(compute, expected):
    table = HOUSES.assign(price=HOUSES["price"] - 1000 * (HOUSES["size"] - HOUSES["age"]))
    assert find_failed_check(Feature("town", GroupStatistic(compute)), table) == expected


@pytest.mark.parametrize("split", [{}, {"by": "time", "column": "x11"}, {"by": "group", "column": "model"}])
@pytest.mark.parametrize(
    "name",
    [
        "target encoder, ridge",
        "LDA of three classes",
        "group medians and codes",
        "word counts, selector, log",
    ],
)
def test_valid_supervised_features_pass(name, split):
    columns, steps, target = create_features()[name]
    problem = "regression" if target == "amount" else "classification"
    assert find_failed_check(Feature(columns, steps), create_sales(600, 0), target, problem, **split) is None


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (Feature("sold", lambda sold: sold.astype("int64") / 1e6), "missing time"),
        (Feature("sold_text", lambda sold: pd.to_datetime(sold).astype("int64") // 10**6), "missing time"),
        (Feature(["sold"], make_column_transformer((SimpleImputer(), ["sold"]))), "missing time"),
        (Feature("sold", [DaysSince(), NullFiller(-999)]), None),
        (Feature("sold", SimpleImputer()), None),
    ],
)
def test_missing_time_must_not_become_a_number(feature, expected):
    assert find_failed_check(feature) == expected


@pytest.mark.parametrize(
    "condition",
    [
        lambda table: (table["rooms"] == 17).all(),
        lambda table: (table["town"] == "east").all(),
        lambda table: not (table["age"] > 1).any(),
        lambda table: table["size"].between(120, 160).all(),
        lambda table: (table["size"] < 2 * table["age"]).all(),
    ],
)
def test_branch_on_the_entire_batch_fails(condition):
    feature = Feature(
        ["size", "age", "town", "rooms"], lambda table: table["size"] * (2 if condition(table) else 1)
    )
    assert find_failed_check(feature) == "independent of the batch"


@pytest.mark.parametrize(("row_count", "category_count"), [(100, 40), (300, 5), (300, 150), (1000, 500)])
def test_target_encoding_of_noise_has_the_same_meaning(row_count, category_count):
    for seed in range(10):
        generator = np.random.default_rng(seed)
        keys = generator.integers(category_count, size=row_count).astype(str)
        table = pd.DataFrame({"key": keys, "price": generator.normal(size=row_count)})
        assert find_failed_check(Feature("key", TargetEncoder()), table) is None
