import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, TargetEncoder

from ballet import Feature, eng
from ballet.feature import FeatureError

NAN = np.nan


def test_conditional_decides_per_column_in_training_only(houses):
    table = houses[["rooms", "area"]]
    step = eng.ConditionalTransformer(lambda frame: frame.skew() > 0.75, np.log1p, np.negative).fit(table)
    expected = pd.DataFrame({"rooms": -table["rooms"], "area": np.log1p(table["area"])})
    assert_frame_equal(step.transform(table.head(1)), expected.head(1))
    assert_series_equal(
        eng.ConditionalTransformer(lambda _: False, np.log).fit_transform(table["area"]), table["area"]
    )
    with pytest.raises(FeatureError, match="240 booleans"):
        eng.ConditionalTransformer(lambda area: area > 0, np.log).fit(table["area"])


@pytest.mark.parametrize(
    ("step", "labels"),
    [
        (eng.SubsetTransformer("rooms", MinMaxScaler()), ["rooms", "quality", "area"]),
        (eng.SubsetTransformer(["rooms", "area"], [np.log, MinMaxScaler()]), ["rooms", "area", "quality"]),
        (eng.SubsetTransformer("rooms", np.log, "size"), ["size", "quality", "area"]),
        (
            eng.SubsetTransformer("quality", OneHotEncoder(drop="first")),
            ["quality_Gd", "quality_TA", "area", "rooms"],
        ),
    ],
)
def test_subset_returns_its_columns_first_with_their_labels(houses, step, labels):
    result = step.fit_transform(houses[["quality", "area", "rooms"]])
    assert result.columns.tolist() == labels and result.index.equals(houses.index)
    assert not result.isna().any(axis=None)


@pytest.mark.parametrize("transformer", [SimpleImputer(), SimpleImputer, lambda: SimpleImputer()])
@pytest.mark.parametrize("by", ["alley", ["alley", "town"]])
def test_groupwise_keeps_row_order_and_treats_missing_keys_as_a_group(houses, price, transformer, by):
    step = eng.GroupwiseTransformer(transformer, {"by": by}, column_selection=["frontage"]).fit(houses, price)
    means = houses.groupby(by, dropna=False)["frontage"].transform("mean")
    expected = houses["frontage"].fillna(means).to_frame()
    assert_frame_equal(step.transform(houses), expected)
    is_missing = houses["alley"].isna()
    assert_frame_equal(step.transform(houses[is_missing].head(1)), expected[is_missing].head(1))


def test_groupwise_gives_each_group_its_own_targets(houses, price):
    step = eng.GroupwiseTransformer(TargetEncoder(smooth=0.0), {"by": "town"}, column_selection="quality")
    expected = price.groupby([houses["town"], houses["quality"]]).transform("mean")
    np.testing.assert_allclose(step.fit_transform(houses, price), expected)


def test_groupwise_joins_the_columns_of_all_groups():
    table = pd.DataFrame({"town": list("abab"), "roof": ["tin", "tile", "slate", "tile"]})
    step = eng.GroupwiseTransformer(OneHotEncoder(), {"by": "town"}, column_selection=["roof"])
    expected = pd.get_dummies(table[["roof"]], dtype=float)
    assert_frame_equal(step.fit_transform(table), expected, check_like=True, check_dtype=False)


def test_groupwise_raises_or_passes_groups_unchanged_by_its_handling_options():
    table = pd.DataFrame({"x": [1, NAN, NAN]}, index=pd.Index(["a", "a", "b"], name="g"))
    unseen = table.set_axis(pd.Index(["c"] * 3, name="g"))

    def fit_step(**handling):
        return eng.GroupwiseTransformer(SimpleImputer(), {"level": "g"}, **handling).fit(table)

    with pytest.warns(UserWarning, match="Skipping features"):
        with pytest.raises(FeatureError, match="for the group b"):
            fit_step().transform(table)
        np.testing.assert_array_equal(fit_step(handle_error="ignore").transform(table)["x"], [1, 1, NAN])
        with pytest.raises(FeatureError, match="did not see the group c"):
            fit_step(handle_error="ignore").transform(unseen)
        assert_frame_equal(fit_step(handle_unknown="ignore").transform(unseen), unseen)
        feature = Feature(["x"], fit_step(handle_error="ignore")).fit(table)
    np.testing.assert_array_equal(feature.transform(unseen), unseen)
    assert "unseen groups" in feature.notes_[0]


def test_grouped_function_keeps_row_order_with_duplicate_index_labels(sales):
    step = eng.GroupedFunctionTransformer(pd.DataFrame.cumsum, {"skipna": True}, {"by": "shop"})
    np.testing.assert_array_equal(step.transform(sales[["shop", "sold"]])["sold"], [4, 5, NAN, 14, 3])
