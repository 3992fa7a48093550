import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from ballet import Feature, Stage
from ballet.data.context import FitContext
from ballet.eng import BaseTransformer, NullFiller
from ballet.pipeline.comparison import are_values_equal
from ballet.pipeline.cross_fitting import fit_contribution
from ballet.pipeline.evaluation import compute_evaluation_values, compute_refitted_values
from ballet.pipeline.fold_fits import permute_target
from ballet.steps.values import to_dense
from ballet.workers.checks import CheckInputs, CheckRunner
from ballet.workers.result import Report
from tests.data.test_folds import create_test_folds

REGRESSION = FitContext("regression")


class MeanPrice(BaseTransformer):
    def fit(self, X, y=None):
        self.means_ = y["price"].groupby(X).mean()
        return self

    def transform(self, X):
        return X.map(self.means_)


def compute_out_of_fold_values(contribution, X, y, folds, context):
    result = fit_contribution(contribution, X, y, lambda: folds, context)
    compute_values = compute_evaluation_values if result.uses_target else compute_refitted_values
    return compute_values(result, X, y, folds, context)


def test_permuting_moves_every_value_and_keeps_the_labels(price):
    numbered = price.assign(price=range(len(price)))
    permuted = permute_target(numbered)
    assert (permuted != numbered).all(axis=None) and sorted(permuted["price"]) == list(range(len(price)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_comparison_tolerates_rounding_at_any_scale(container):
    values = np.array([[1e-12, np.nan], [0, 5.0]])
    assert are_values_equal(container(values), container(values * (1 + 1e-13)))
    for different in (values * [2, 1], np.nan_to_num(values), values[:1]):
        assert not are_values_equal(container(values), container(different))


def test_text_cells_are_compared_too(houses):
    assert are_values_equal(houses, houses.astype({"alley": object}))
    assert not are_values_equal(houses, houses.assign(alley="Pave"))


@pytest.mark.parametrize(
    ("step", "expected"),
    [(TargetEncoder(), True), (MeanPrice(), True), ([NullFiller(), StandardScaler()], False)],
)
def test_use_of_the_target_is_detected(houses, price, step, expected):
    result = fit_contribution(
        Feature("rooms", step), houses, price, lambda: create_test_folds(houses), REGRESSION
    )
    assert result.fitted.may_use_target == result.uses_target == expected


@pytest.mark.parametrize("step", [TargetEncoder(), MeanPrice()])
@pytest.mark.parametrize("split", [{}, {"by": "group", "column": "town"}, {"by": "holdout"}])
def test_value_is_independent_of_the_targets_of_its_fold(houses, price, step, split):
    folds = create_test_folds(houses, np.arange(240) >= 200, **split)
    is_held_out = folds.fold_ids == 1
    before, after = (
        compute_out_of_fold_values(Feature("street", step), houses, target, folds, REGRESSION)
        for target in (price, price.mul(np.where(is_held_out, 3, 1), axis=0))
    )
    np.testing.assert_array_equal(before[is_held_out], after[is_held_out])
    assert np.isfinite(before).all()
    assert np.array_equal(before, after) == (folds.by == "holdout")
    assert abs(np.corrcoef(before[:200, 0], price["price"][:200])[0, 1]) < 0.4


@pytest.mark.parametrize("cutoff", [1, 3, 12, 30, 150])
def test_time_split_value_is_independent_of_own_and_later_targets(houses, price, cutoff):
    table = houses.assign(day=houses.index)
    folds = create_test_folds(table, by="time", column="day")
    before, after = (
        compute_out_of_fold_values(Feature("town", MeanPrice()), table, target, folds, REGRESSION)
        for target in (price, price.mul(np.where(table["day"] >= cutoff, 3, 1), axis=0))
    )
    np.testing.assert_array_equal(before[table["day"] <= cutoff], after[table["day"] <= cutoff])
    assert not np.array_equal(before, after) and before.min() >= price["price"].min()


def test_refitted_columns_are_aligned_by_name(houses, price):
    feature = Feature("street", OneHotEncoder()).fit(houses)
    values, full_values = (
        to_dense(compute_out_of_fold_values(feature, houses, price, create_test_folds(houses), None)),
        feature.transform(houses),
    )
    assert values.sum() > 100 and (values <= full_values).all()


@pytest.mark.parametrize("split", [{}, {"by": "time", "column": "year"}])
def test_a_stage_is_cross_fitted_into_the_same_table(houses, price, split):
    stage = Stage(MeanPrice(), input="rooms")
    table = compute_out_of_fold_values(stage, houses, price, create_test_folds(houses, **split), REGRESSION)
    pd.testing.assert_frame_equal(table.drop(columns="rooms"), houses.drop(columns="rooms"))
    assert table["rooms"].nunique() > houses["rooms"].nunique()


def test_unsupervised_step_beside_a_supervised_one_does_not_learn_from_later_rows(houses, price):
    class Frequency(BaseTransformer):
        def fit(self, X, y=None):
            self.counts_ = X.value_counts()

        def transform(self, X):
            return X.map(self.counts_).fillna(0)

    table = houses.assign(day=houses.index, batch=houses.index // 11)
    inputs = CheckInputs(table, price, create_test_folds(table, by="time", column="day"), REGRESSION)
    runner = CheckRunner(inputs, Report())
    runner.run_checks(Feature(["town", "batch"], [("town", MeanPrice()), ("batch", Frequency())]), False)
    assert runner.values[table["batch"] == table["batch"].max(), 0].tolist() == [0] * 9
