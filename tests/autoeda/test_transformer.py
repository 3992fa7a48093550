import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from ballet.autoeda import AutoEDA
from tests.autoeda.samples import create_orders

OUT_OF_FOLD_REASON = "fit_transform returns out-of-fold target means, which differ from those of transform"
ONE_DIMENSIONAL_REASON = "a one-dimensional X is one column, which a Feature with a single input passes"
EXPECTED_FAILED_CHECKS = {
    "check_transformer_general": OUT_OF_FOLD_REASON,
    "check_transformer_data_not_an_array": OUT_OF_FOLD_REASON,
    "check_fit1d": ONE_DIMENSIONAL_REASON,
    "check_fit2d_predict1d": ONE_DIMENSIONAL_REASON,
}


def split_target(frame, target):
    return frame.drop(columns=target), frame[[target]]


@estimator_checks.parametrize_with_checks(
    [AutoEDA(groups=2, filters=1)], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS, xfail_strict=True
)
def test_scikit_learn_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learn_output_name_check(check):
    check("AutoEDA", AutoEDA(groups=2, filters=1))


def test_pipeline_with_pandas_output_has_the_output_names_input_index_and_default_values():
    X, y = split_target(create_orders().set_index("order_id"), "amount")
    pipeline = make_pipeline(AutoEDA(groups=2, filters=1), StandardScaler())
    expected_values = clone(pipeline).fit_transform(X, y)
    output = pipeline.set_output(transform="pandas").fit_transform(X, y)
    assert list(output) == list(pipeline.get_feature_names_out()) == ["group_0", "group_1", "filter_0"]
    assert np.allclose(output, expected_values)
    assert output.index.equals(X.index)
    assert pipeline.transform(X.tail(2)).index.equals(X.index[-2:])


def test_pipeline_has_output_names_after_a_step_that_returns_an_array():
    X, y = split_target(create_orders()[["weight", "store_id", "amount"]], "amount")
    pipeline = make_pipeline(SimpleImputer(), AutoEDA(groups=1, filters=1)).fit(X, y)
    assert list(pipeline.get_feature_names_out()) == ["group_0", "filter_0"]


@pytest.mark.parametrize("target", ["amount", "channel", "region"])
def test_output_correlates_with_the_target_on_unseen_rows(target):
    X_train, y_train = split_target(create_orders(), target)
    X_test, y_test = split_target(create_orders(seed=1), target)
    values = AutoEDA().fit(X_train, y_train).transform(X_test)
    numeric_target = y_test[target] if target == "amount" else y_test[target].isin(["web", "north"])
    non_constant_values = values[:, np.ptp(values, axis=0) > 0]
    assert values.shape == (600, 12)
    assert np.abs(np.corrcoef(non_constant_values.T, numeric_target)[-1, :-1]).max() > 0.5


@pytest.mark.parametrize("is_supervised", [True, False])
def test_values_are_finite_and_independent_of_batch_pickling_and_cloning(is_supervised):
    X, y = split_target(create_orders(), "amount")
    y = y if is_supervised else None
    transformer = AutoEDA().fit(X, y)
    expected = transformer.transform(X)
    single_rows = [transformer.transform(X.iloc[[index]].set_axis(["label"])) for index in range(3)]
    assert np.array_equal(np.vstack(single_rows), expected[:3])
    missing_row = dict.fromkeys(X)
    unseen_row = missing_row | {"channel": "new", "store_id": 1, "weight": 1e9}
    assert np.isfinite(transformer.transform(pd.DataFrame([missing_row, unseen_row]))).all()
    assert np.array_equal(pickle.loads(pickle.dumps(transformer)).transform(X), expected)
    assert np.array_equal(clone(transformer).fit(X, y).transform(X), expected)


def test_columns_match_by_name_if_both_inputs_have_names_and_otherwise_by_position():
    X, y = split_target(create_orders()[["channel", "region", "amount"]], "amount")
    fitted_on_frame, fitted_on_array = AutoEDA().fit(X, y), AutoEDA().fit(X.to_numpy(), y)
    assert np.array_equal(fitted_on_frame.transform(X[["region", "channel"]]), fitted_on_frame.transform(X))
    for transformer in (fitted_on_frame, fitted_on_array):
        assert np.array_equal(transformer.transform(X.to_numpy()), transformer.transform(X))
        assert np.ptp(transformer.transform(X), axis=0).max() > 20


def test_fit_transform_does_not_leak_the_target():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"shop": rng.integers(0, 250, 1000).astype(str)}), rng.normal(size=1000)
    transformer = AutoEDA(groups=1, filters=0)
    assert abs(np.corrcoef(transformer.fit_transform(X, y)[:, 0], y)[0, 1]) < 0.1
    assert np.corrcoef(transformer.transform(X)[:, 0], y)[0, 1] > 0.3


def test_view_has_the_same_output_index_in_every_fold():
    X, y = split_target(create_orders().drop(columns="store_id"), "amount")
    transformers = [AutoEDA().fit(X.iloc[start::3], y.iloc[start::3]) for start in range(3)]
    assert len({transformer.views_.index("Mean target by channel") for transformer in transformers}) == 1


def test_column_count_is_constant_when_the_table_has_fewer_views():
    X, y = split_target(create_orders(), "amount")
    transformer = AutoEDA().fit(X[["region"]], y)
    assert transformer.transform(X).shape[1] == len(transformer.get_feature_names_out()) == 12


def test_invalid_input_raises_an_error_that_names_the_cause():
    X, y = split_target(create_orders(), "amount")
    with pytest.raises(ValueError, match="one column of 600 rows"):
        AutoEDA().fit(X, y.head())
    with pytest.raises(ValueError, match="missing the columns .*'channel'"):
        AutoEDA().fit(X, y).transform(X[["order_id"]])
