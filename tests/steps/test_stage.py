import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer

from ballet import Feature, Stage
from ballet.feature import FeatureError
from ballet.pipeline import FeaturePipeline

ZERO = SimpleImputer(strategy="constant", fill_value=0)


@pytest.mark.parametrize(
    "stage",
    [
        Stage(lambda table: table.fillna({"frontage": 0})),
        Stage(lambda table: table.fillna({"frontage": 0}).sort_values("area").iloc[:, ::-1]),
        Stage(ZERO, input="frontage"),
        Stage(("frontage", ZERO)),
        Stage(make_column_transformer((ZERO, ["frontage"]), remainder="passthrough")),
    ],
)
def test_stage_preserves_rows_and_columns(houses, stage):
    original = houses.copy()
    pd.testing.assert_frame_equal(stage.fit(houses).transform(houses), houses.fillna({"frontage": 0}))
    assert houses.equals(original)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda table: table.assign(extra=1), r"added \['extra'\]"),
        (lambda table: table.drop(columns="town"), r"dropped \['town'\]"),
        (lambda table: table.to_numpy()[:, :2], "9 columns into 2"),
        (lambda table: table.head(9), "240 rows into 9"),
    ],
)
def test_stage_that_changes_the_shape_raises(houses, step, message):
    with pytest.raises(FeatureError, match=message):
        Stage(step).fit(houses)


def test_stages_run_in_order_before_every_feature(houses):
    stages = [Stage(lambda rooms: rooms + 1, "rooms"), Stage(lambda rooms: rooms * 2, "rooms")]
    pipeline = FeaturePipeline([Feature("rooms", None)], stages).fit(houses)
    assert pipeline.transform(pd.DataFrame({"rooms": [3]})).tolist() == [[8]]


def test_stage_receives_invalid_values(houses):
    stage = Stage(lambda rooms: pd.to_numeric(rooms, errors="coerce").fillna(0), "rooms").fit(houses)
    assert stage.transform(pd.DataFrame({"rooms": ["n/a", "3"]}))["rooms"].tolist() == [0, 3]
