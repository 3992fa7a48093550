import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.pipeline import make_pipeline

from ballet import Feature, eng

NAN = np.nan


def test_stateless_steps_return_expected_values():
    table = pd.DataFrame({"a": [2, 3], "b": [NAN, 2.0]})
    assert eng.NullIndicator().transform(table).to_numpy().tolist() == [[0, 1], [0, 0]]
    assert_frame_equal(eng.ValueReplacer(2, 0).transform(table), pd.DataFrame({"a": [0, 3], "b": [NAN, 0]}))
    assert_series_equal(eng.ColumnSelector("a").transform(table), table["a"])
    assert eng.IdentityTransformer().fit_transform(table) is table
    assert eng.SimpleFunctionTransformer(pd.Series.clip, {"upper": 2}).transform(table["a"]).tolist() == [
        2,
        2,
    ]
    assert make_pipeline(eng.NullFiller()).fit(table).transform(table)["b"].tolist() == [0, 2]


@pytest.mark.parametrize(
    "value", [pd.Series([1, 2]), pd.Index([1, 2]), np.array([1, 2]), np.array([[1], [2]])]
)
def test_named_framer_labels_one_column(value):
    assert eng.NamedFramer("n").transform(value).to_dict("list") == {"n": [1, 2]}


def test_named_framer_rejects_two_columns():
    with pytest.raises(ValueError, match="takes one column, and got 2"):
        eng.NamedFramer("n").transform(np.ones((3, 2)))


def test_box_cox_changes_only_skewed_columns(houses):
    table = houses[["rooms", "area"]].astype(float)
    step = eng.BoxCoxTransformer(0.75).fit(table)
    assert_frame_equal(step.transform(table.head(2)), table.assign(area=np.log1p(table["area"])).head(2))


def test_computed_value_repeats_the_fitted_value(houses, price):
    step = eng.ComputedValueTransformer(np.max).fit(houses["rooms"])
    assert step.transform(houses[["area"]].head(2)).to_numpy().tolist() == [[8], [8]]
    feature = Feature("area", eng.ComputedValueTransformer(lambda X, y: y.max(), pass_y=True))
    assert set(feature.fit_transform(houses, price).ravel()) == {price["price"].max()}
