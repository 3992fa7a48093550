"""One example of each step, with its input columns and expected output names."""

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from ballet import eng

TABLE = pd.DataFrame(
    {
        "shop": ["a", "b", "a", "b", "a"],
        "day": pd.to_datetime(["2024-01-04", "2024-01-01", None, "2024-01-09", "2024-01-03"]),
        "opened": ["2023-12-31", None, "2023-12-30", "2023-12-01", "2023-12-02"],
        "sold": [4.0, 1, np.nan, 90, 3],
        "price": [1.5, 2.5, 3.5, np.inf, np.nan],
        "note": ["big garden", None, "damp cellar", "big cellar", "Garden"],
        "is_open": [True, False, np.nan, True, True],
        "delay": pd.to_timedelta([1, 2, None, 4, 5], unit="h"),
    },
    index=[7, 5, 1, 0, 3],
)
BY_SHOP = {"by": "shop"}


def create_examples(side_table=TABLE):
    """Return (step, input names, output names) for each step."""
    return [
        (eng.NullFiller(0.5), ["sold", "price"], ["sold", "price"]),
        (eng.NullFiller(), ["note", "is_open", "day", "delay"], ["note", "is_open", "day", "delay"]),
        (eng.NullFiller("none"), ["sold", "note"], ["sold", "note"]),
        (eng.NullFiller(isnull=np.isinf), ["price"], ["price"]),
        (eng.ExtremeImputer(), ["sold", "price"], ["sold_low", "sold_high", "price_low", "price_high"]),
        (eng.NullIndicator(), ["sold", "note", "day", "delay"], ["sold", "note", "day", "delay"]),
        (eng.ValueReplacer(4, 0.5), ["sold", "note"], ["sold", "note"]),
        (eng.ValueReplacer("Garden", 1), ["sold", "note"], ["sold", "note"]),
        (eng.IdentityTransformer(), ["sold"], ["sold"]),
        (eng.ColumnSelector(["price"]), ["sold", "price"], ["price"]),
        (eng.NamedFramer("units"), ["sold"], ["units"]),
        (eng.BoxCoxTransformer(0.5), ["sold"], ["sold"]),
        (eng.ComputedValueTransformer(len), ["sold", "price"], ["sold", "price"]),
        (eng.SimpleFunctionTransformer(pd.DataFrame.add_prefix, {"prefix": "raw_"}), ["sold"], ["raw_sold"]),
        (eng.GroupedFunctionTransformer(pd.DataFrame.cumsum, None, BY_SHOP), ["shop", "sold"], ["sold"]),
        (
            eng.ConditionalTransformer(lambda X: X.min() > 1, np.negative),
            ["sold", "price"],
            ["sold", "price"],
        ),
        (eng.SubsetTransformer("shop", OneHotEncoder()), ["sold", "shop"], ["shop_a", "shop_b", "sold"]),
        (eng.GroupwiseTransformer(SimpleImputer(), BY_SHOP, "sold"), ["shop", "sold"], ["sold"]),
        (eng.DateParts("week"), ["day", "opened"], ["day_week", "opened_week"]),
        (eng.DaysSince(), ["day", "opened"], ["day", "opened"]),
        (eng.DaysBetween(), ["opened", "day"], ["days_opened_to_day"]),
        (eng.Cyclical(12), ["sold", "is_open"], ["sold_sin", "is_open_sin", "sold_cos", "is_open_cos"]),
        (eng.TextStats(), ["note"], ["note_characters", "note_words"]),
        (eng.Contains(["big", "garden"]), ["note"], ["big", "garden"]),
        (eng.TextVectors(2), ["note"], ["note_0", "note_1"]),
        (eng.EncodeColumns(), ["sold", "day"], ["sold", "sold_is_missing", "day", "day_is_missing"]),
        (eng.Frequency(2), ["shop", "sold", "day"], ["shop", "sold", "day"]),
        (eng.GroupDeviation("shop", min_count=2), ["shop", "sold"], ["sold"]),
        (eng.Rotations(angles=30), ["sold", "price"], ["sold_price_30"]),
        (eng.LagImputer(BY_SHOP), ["shop", "sold"], ["sold"]),
        (eng.SingleLagger(1, BY_SHOP), ["shop", "sold", "delay"], ["sold", "delay"]),
        (eng.make_multi_lagger([1, 2]), ["sold"], ["sold_lag_1", "sold_lag_2"]),
        (eng.Lag(by="shop", time="day"), ["shop", "day", "sold", "note"], ["sold_lag_1", "note_lag_1"]),
        (
            eng.Rolling("1W", time="opened"),
            ["opened", "sold", "is_open"],
            ["sold_mean_1W", "is_open_mean_1W"],
        ),
        (eng.TimeSincePrevious("day", by="is_open"), ["is_open", "day"], ["since_previous"]),
        (eng.TimeSincePrevious("delay"), ["delay"], ["since_previous"]),
        (
            eng.Lookup(side_table, ["sold", "note", "delay"], time="day"),
            ["shop", "day"],
            ["sold", "note", "delay"],
        ),
        (eng.Lookup(side_table, "is_open"), ["day"], ["is_open"]),
        (eng.Aggregate(side_table, "note", ["nunique", "last"]), ["is_open"], ["note_nunique", "note_last"]),
        (eng.Aggregate(side_table, "sold", "std", time="opened"), ["shop", "day"], ["sold_std"]),
    ]


def get_step_name(example):
    return type(example[0]).__name__


def create_score_examples():
    """Return (step, input names, output names) for each step that needs a target."""
    mixed_names = ["shop", "day", "sold", "note", "is_open", "delay"]
    return [
        (eng.AdditiveScore(), mixed_names, ["score"]),
        (eng.KernelScore(), mixed_names, ["score"]),
        (eng.NeighborMeans([1, 3]), ["sold", "is_open"], ["nearest_1", "nearest_3"]),
        (eng.TargetMeans(["day", ("shop", "sold")], bin_count=2), mixed_names, ["day", "shop_sold"]),
        (eng.TextScore(), ["note"], ["score"]),
        (eng.OutOfFoldScore(DummyRegressor()), mixed_names, ["score"]),
    ]
