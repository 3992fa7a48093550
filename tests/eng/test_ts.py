import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from ballet import Feature, eng

NAN = np.nan


@pytest.mark.parametrize(
    ("input", "step", "expected"),
    [
        (["shop", "sold"], eng.SingleLagger(1, {"by": "shop"}), [[NAN, 4, NAN, 1, NAN]]),
        ("sold", eng.LagImputer(), [[4, 1, 1, 9, 3]]),
        (["shop", "sold"], eng.LagImputer({"by": "shop"}), [[4, 1, NAN, 9, 3]]),
        ("sold", eng.make_multi_lagger([1, 3]), [[NAN, 4, 1, NAN, 9], [NAN, NAN, NAN, 4, 1]]),
        (["shop", "day", "sold"], eng.Lag(by="shop", time="day"), [[1, NAN, NAN, 4, NAN]]),
        (["shop", "day", "sold"], eng.Rolling(2, by="shop", time="day"), [[1, NAN, NAN, 2.5, NAN]]),
        (["day", "sold"], eng.Rolling(9, "sum", time="day"), [[4, 0, 1, 8, 1]]),
        (["shop", "day"], eng.TimeSincePrevious("day", by="shop"), [[3, NAN, NAN, 5, 1]]),
    ],
)
def test_lag_steps_read_earlier_rows_and_declare_it(sales, input, step, expected):
    feature = Feature(input, [make_pipeline(step)])
    assert feature.needs_neighbours
    np.testing.assert_array_equal(feature.fit_transform(sales).T, expected)
    assert feature.transform(sales.head(1)).shape == (1, len(expected))


def test_other_features_need_neighboring_rows_only_when_declared():
    assert not Feature("a", eng.NullFiller()).needs_neighbours
    assert Feature("a", np.cumsum, uses_neighbours=True).needs_neighbours


def test_row_without_a_time_neither_precedes_nor_follows_another():
    table = pd.DataFrame({"day": [2, None, 1, 3], "sold": [20, 99, 10, 30]})
    np.testing.assert_array_equal(eng.Lag(time="day").transform(table).iloc[:, 0], [10, NAN, NAN, 20])
    assert eng.Rolling(9, "sum", time="day").transform(table).iloc[:, 0].tolist() == [10, 0, 0, 30]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (eng.Rolling(0), "not positive"),
        (eng.Rolling(-2), "not positive"),
        (eng.Rolling(2.5), "integer number of rows"),
        (eng.Rolling("7D"), "needs `time`"),
        (eng.Rolling("7D", time="day"), "times are numbers"),
        (eng.Rolling(2, "mode"), "statistic must be one of"),
        (eng.Lag([1, 0]), "1 or more"),
        (eng.Lag(1.5), "1 or more"),
    ],
)
def test_invalid_parameter_is_named(step, message):
    with pytest.raises(ValueError, match=message):
        step.transform(pd.DataFrame({"day": [1, 2], "sold": [3, 4]}))


def test_times_with_and_without_a_zone_are_not_ordered_together():
    table = pd.DataFrame({"day": ["2024-03-01T10:00-05:00", "2024-03-01T12:00"], "sold": [1, 2]})
    with pytest.raises(ValueError, match="time zone"):
        eng.Lag(time="day").transform(table)


def test_large_integers_stay_exact_as_group_keys_and_as_lagged_values():
    first, second = 2**60, 2**60 + 1
    table = pd.DataFrame({"key": pd.array([first, second, None, second]), "parent": [first, second, 3, 4]})
    for step in (eng.Lag(by="key"), eng.SingleLagger(1, {"by": "key"})):
        assert step.transform(table).iloc[:, 0].tolist() == [pd.NA, pd.NA, pd.NA, second]
