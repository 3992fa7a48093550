import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from ballet import Feature
from ballet.eng import BaseTransformer
from ballet.pipeline import FeaturePipeline, PipelineError


class WeightedMean(BaseTransformer):
    """Fails unless each row's weight is its input, and returns the weighted mean of the target."""

    def fit(self, X, y, sample_weight):
        np.testing.assert_array_equal(np.ravel(X), sample_weight)
        self.mean = np.average(np.ravel(y), weights=sample_weight)
        return self

    def transform(self, X):
        return np.full(len(X), self.mean)


def test_weights_follow_their_rows_through_sorts_folds_and_unlabeled_rows(houses, price):
    target = price["price"].mask(np.arange(len(price)) < 10)
    table = houses.assign(exposure=houses["area"].where(target.notna()))
    pipeline = FeaturePipeline([Feature("area", [pd.Series.sort_values, WeightedMean()])], weight="exposure")
    assert len(np.unique(pipeline.fit_transform(table, target)[10:])) == 5
    expected = np.average(target.iloc[10:], weights=houses["area"].iloc[10:])
    assert pipeline.transform({"area": 1}).item() == pytest.approx(expected)


def test_scaler_is_weighted_and_invalid_weights_are_rejected(houses):
    pipeline = FeaturePipeline([Feature("area", StandardScaler())], weight="exposure")
    values = pipeline.fit_transform(houses, sample_weight=houses["rooms"])
    assert np.average(values[:, 0], weights=houses["rooms"]) == pytest.approx(0)
    for weights, message in [(None, "no weight column"), ([1], "shape"), (-houses["rooms"], "non-negative")]:
        with pytest.raises(PipelineError, match=message):
            pipeline.fit(houses, sample_weight=weights)


def test_nested_steps_get_the_same_weights_as_separate_features(houses, price):
    nested = make_column_transformer(
        (
            make_union(StandardScaler(), make_pipeline("passthrough", StandardScaler(with_std=False))),
            ["area"],
        ),
        (TargetEncoder(), ["town"]),
        (StandardScaler(), []),
        (OneHotEncoder(), ["town"]),
    )
    separate = [
        Feature("area", StandardScaler()),
        Feature("area", StandardScaler(with_std=False)),
        Feature("town", TargetEncoder()),
        Feature("town", OneHotEncoder()),
    ]
    actual, expected = (
        FeaturePipeline(features).fit(houses, price, sample_weight=houses["area"] ** 2).transform(houses)
        for features in ([Feature(["area", "town"], nested)], separate)
    )
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("smooth", ["auto", 3.0])
@pytest.mark.parametrize("target", ["area", "is_large", "quality"])
def test_weighted_target_encoder_equals_one_fitted_on_repeated_rows(houses, smooth, target):
    table = houses.assign(is_large=houses["area"] > 1000)
    counts = np.tile([0, 1, 2], len(table) // 3)
    problem = "regression" if target == "area" else "classification"
    pipeline = FeaturePipeline([Feature(["town", "street"], TargetEncoder(smooth=smooth))], problem=problem)
    repeated = table.take(np.repeat(np.arange(len(table)), counts))
    expected = pipeline.fit(repeated, repeated[target]).transform(table)
    actual = pipeline.fit(table, table[target], sample_weight=7 * counts).transform(table)
    np.testing.assert_allclose(actual, expected)
