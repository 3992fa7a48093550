"""Training values have the columns and codes of `transform`, and do not leak the target."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

from ballet import Feature, Stage
from ballet.data.splitting import create_random_folds
from ballet.eng import BaseTransformer
from ballet.pipeline import FeaturePipeline
from ballet.pipeline.cross_fitting import fit_contribution
from ballet.pipeline.evaluation import compute_evaluation_values
from tests.pipeline.supervised_features import (
    NUMBERS,
    CorrelatedColumns,
    GroupStatistic,
    Prediction,
    compare_with_sklearn,
    create_features,
    create_sales,
)

SALES = create_sales(4000, seed=0)
TRAINING, TEST = SALES[:1500], SALES[1500:]


@pytest.mark.parametrize("name", create_features())
def test_model_is_no_worse_than_after_the_same_steps_in_scikit_learn(name):
    score, sklearn_score = compare_with_sklearn(name, TRAINING, TEST, Ridge(), LogisticRegression())
    assert score >= sklearn_score - 0.01  # The two draw different folds.


@pytest.mark.parametrize(
    "steps",
    [
        [("shop", TargetEncoder()), ("model", OrdinalEncoder())],
        [("model", OrdinalEncoder()), ("shop", TargetEncoder()), lambda table: table[["model", "shop"]]],
        [make_union(OrdinalEncoder(), TargetEncoder()), lambda array: array[:, [1, 2]]],
    ],
)
def test_codes_are_those_of_the_full_fit_and_estimates_are_out_of_fold(steps):
    pipeline = FeaturePipeline([Feature(["shop", "model"], steps)])
    training_values, serving_values = (
        pipeline.fit_transform(TRAINING, TRAINING["amount"]),
        pipeline.transform(TRAINING),
    )
    expected = FeaturePipeline([Feature("shop", TargetEncoder())]).fit_transform(TRAINING, TRAINING["amount"])
    np.testing.assert_array_equal(training_values[:, 0], serving_values[:, 0])
    np.testing.assert_allclose(training_values[:, [1]], expected)


@pytest.mark.parametrize(
    "steps",
    [
        SelectKBest(f_regression, k=6),
        [(NUMBERS, [SelectKBest(f_regression, k=6), np.exp])],
        make_union(make_pipeline(StandardScaler(), SelectKBest(f_regression, k=6))),
        CorrelatedColumns(),
    ],
)
def test_selected_columns_have_their_serving_values(steps):
    pipeline = FeaturePipeline([Feature(NUMBERS, steps)])
    training_values = pipeline.fit_transform(TRAINING, TRAINING["amount"])
    np.testing.assert_allclose(training_values, pipeline.transform(TRAINING), rtol=0.1, atol=0.1)


@pytest.mark.parametrize("target", ["amount", "sold"])
@pytest.mark.parametrize("statistic", ["mean", "sum", "max", "median"])
def test_statistic_of_a_nearly_unique_key_does_not_leak(statistic, target):
    table = TRAINING.assign(key=np.arange(len(TRAINING)) // 2)
    values = FeaturePipeline([Feature(["key"], GroupStatistic(statistic))]).fit_transform(
        table, table[target]
    )
    assert abs(np.corrcoef(values[:, 0], table[target])[0, 1]) < 0.1


class CodedMean(BaseTransformer):
    """Returns `encode` of the target's means by key, and 0 for an unseen key."""

    def __init__(self, encode):
        self.encode = encode

    def fit(self, X, y=None):
        self.codes_ = self.encode(y.iloc[:, 0].groupby(X).mean())

    def transform(self, X):
        return X.map(self.codes_).fillna(0)


class TreeBins(BaseTransformer):
    """Returns `encode` of the intervals into which a tree divides the input."""

    def __init__(self, encode, bin_count=8):
        self.encode, self.bin_count = encode, bin_count

    def fit(self, X, y=None):
        tree = DecisionTreeRegressor(max_leaf_nodes=self.bin_count, random_state=0).fit(X.to_frame(), y).tree_
        self.edges_ = [-np.inf, *sorted(tree.threshold[tree.feature >= 0]), np.inf]

    def transform(self, X):
        return self.encode(pd.cut(X, self.edges_))


@pytest.mark.parametrize("target", ["amount", "sold"])
@pytest.mark.parametrize("encode", [lambda means: means.rank(method="first"), lambda means: means > 0.5])
def test_integer_codes_of_rare_keys_do_not_leak(encode, target):
    rows = np.arange(len(TRAINING))
    table = TRAINING.assign(pair=rows // 2, mostly_frequent=np.where(rows < 20, rows, -1))
    features = [Feature(key, CodedMean(encode)) for key in ("pair", "mostly_frequent")]
    values = FeaturePipeline(features).fit_transform(table, table[target])
    assert abs(np.corrcoef(values[:, 0], table[target])[0, 1]) < 0.1
    assert not values[:20, 1].any()


@pytest.mark.parametrize(
    "steps",
    [[TreeBins(lambda bins: bins.astype(str)), OneHotEncoder()], [TreeBins(pd.Series), pd.get_dummies]],
)
def test_labels_of_supervised_bins_are_those_of_the_full_fit(steps):
    pipeline = FeaturePipeline([Feature("x0", steps)])
    training_values = pipeline.fit_transform(TRAINING, TRAINING["amount"])
    np.testing.assert_array_equal(training_values, pipeline.transform(TRAINING))


def test_mode_of_a_rare_class_does_not_leak_in_a_small_table():
    pipeline = FeaturePipeline([Feature("key", CodedMean(lambda means: means > 0.5))])
    for seed in range(15):
        generator = np.random.default_rng(seed)
        table, target = (
            pd.DataFrame({"key": generator.integers(100, size=100)}),
            generator.permutation(100) < 5,
        )
        pipeline.fit_transform(table, target.astype(int))
        assert pipeline.cross_fitted_names_ or not pipeline.transform(table).any()


def test_leaf_codes_of_a_small_table_are_those_of_the_full_fit():
    tree = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=5, random_state=0)
    pipeline = FeaturePipeline([Feature(NUMBERS[:4], Prediction(tree, "apply"))])
    for table in (create_sales(150, seed) for seed in range(10)):
        np.testing.assert_array_equal(
            pipeline.fit_transform(table, table["amount"]), pipeline.transform(table)
        )


def test_stage_is_not_evaluated_on_the_rows_that_chose_its_bins():
    X, y, folds = TRAINING[["x11"]], TRAINING[["amount"]], create_random_folds(len(TRAINING))
    result = fit_contribution(
        Stage(TreeBins(lambda bins: bins.cat.codes, 100), "x11"), X, y, lambda: folds, None
    )
    in_sample, evaluated = (
        y["amount"].groupby(table["x11"]).transform("mean").var() / y["amount"].var()
        for table in (result.training_values, compute_evaluation_values(result, X, y, folds, None))
    )
    assert evaluated < 0.1 < 0.2 < in_sample


def test_projection_has_one_orientation_in_every_fold():
    pipeline = FeaturePipeline([Feature(NUMBERS, LinearDiscriminantAnalysis())])
    training_values = pipeline.fit_transform(TRAINING, TRAINING["grade"])
    assert pd.DataFrame(training_values).corrwith(pd.DataFrame(pipeline.transform(TRAINING))).min() > 0.95


def test_fit_and_fit_transform_learn_the_same_stacked_model():
    pipeline = FeaturePipeline([Feature(["shop", "serial"], [TargetEncoder(), Prediction(Ridge())])])
    expected = pipeline.fit(TRAINING, TRAINING["amount"]).transform(TEST)
    pipeline.fit_transform(TRAINING, TRAINING["amount"])
    np.testing.assert_array_equal(pipeline.transform(TEST), expected)


@pytest.mark.parametrize("class_count", [2, 3, 4])
@pytest.mark.parametrize("steps", [TargetEncoder(), ("shop", TargetEncoder()), make_union(TargetEncoder())])
def test_class_of_one_row_is_encoded(steps, class_count):
    classes = np.append(np.arange(99) % (class_count - 1), 9).astype(str)
    values = FeaturePipeline([Feature(["shop"], steps)]).fit_transform(TRAINING[:100], classes)
    assert values.shape == (100, class_count if class_count > 2 else 1)
    assert values[-1, -1] < 0.1


def test_target_is_indexed_like_an_array_input():
    class GroupMean(BaseTransformer):
        def fit(self, X, y=None):
            self.means_ = y.iloc[:, 0].groupby(pd.DataFrame(X)[0]).mean()

        def transform(self, X):
            return pd.DataFrame(X)[0].map(self.means_)

    table = TRAINING.sample(200, random_state=0)
    pipeline = FeaturePipeline([Feature("grade", [SimpleImputer(), GroupMean()])], problem="regression")
    target = table["grade"].to_numpy() * 2.5
    np.testing.assert_array_equal(pipeline.fit_transform(table, target).ravel(), target)


def test_out_of_fold_values_follow_rows_that_an_earlier_step_sorted():
    steps = [lambda table: table.sort_values("x0")["shop"], TargetEncoder(), np.negative]
    values = FeaturePipeline(
        [Feature(["shop", "x0"], steps), Feature("shop", TargetEncoder())]
    ).fit_transform(TRAINING, TRAINING["amount"])
    np.testing.assert_allclose(values[:, 0], -values[:, 1])


def compute_values_for_evaluation(steps, X, y):
    folds = create_random_folds(len(X))
    result = fit_contribution(Feature(list(X), steps), X, y.to_frame(), lambda: folds, None)
    return result, compute_evaluation_values(result, X, y.to_frame(), folds, None)


@pytest.mark.parametrize(
    "wrap", [lambda step: step, lambda step: make_union(make_pipeline(StandardScaler(), step))]
)
def test_selection_among_noise_is_not_evaluated_on_the_rows_that_chose_it(wrap):
    generator = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(generator.normal(size=(400, 500))).add_prefix("x"),
        pd.Series(generator.normal(size=400)),
    )
    result, values = compute_values_for_evaluation(wrap(SelectKBest(f_regression, k=20)), X, y)
    assert Ridge().fit(result.training_values, y).score(result.training_values, y) > 0.15
    assert Ridge().fit(values, y).score(values, y) < 0.02


@pytest.mark.parametrize("step", [SelectKBest(f_regression, k=1), VarianceThreshold(1)])
def test_stable_selection_is_evaluated_on_its_own_columns(step):
    X = TRAINING[NUMBERS] * ([2] + [0.5] * 11)
    _, values = compute_values_for_evaluation(step, X, X["x0"] + TRAINING["x1"])
    np.testing.assert_array_equal(values, X[["x0"]])
