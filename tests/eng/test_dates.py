import numpy as np
import pandas as pd
import pytest

from ballet import Feature, eng
from ballet.feature import FeatureError

NAN = np.nan


@pytest.mark.parametrize("convert", [lambda text: text, pd.to_datetime])
def test_date_steps_return_equal_values_for_text_and_dates(convert):
    table = pd.DataFrame({"built": ["2020-02-28", None], "sold": ["2020-03-01", "2021-01-04"]}).apply(convert)

    def compute_values(input, step):
        return Feature(input, step).fit_transform(table)

    np.testing.assert_array_equal(compute_values("built", eng.DateParts()), [[2020, 2, 28, 4], [NAN] * 4])
    np.testing.assert_array_equal(
        compute_values("sold", eng.DateParts(["week", "weekend"])), [[9, 1], [1, 0]]
    )
    np.testing.assert_array_equal(compute_values(["built", "sold"], eng.DaysBetween()), [[2], [NAN]])
    np.testing.assert_array_equal(compute_values("sold", eng.DaysSince("2020-02-29")), [[1], [310]])
    assert Feature("sold", eng.DaysSince()).fit(table).transform(table.tail(1)).tolist() == [[309]]
    np.testing.assert_allclose(
        compute_values("sold", [eng.DateParts("month"), eng.Cyclical(12)])[0], [1, 0], atol=1e-9
    )


def test_the_order_of_day_and_month_is_never_inferred():
    dates = pd.Series(["03/04/2020"], name="sold")
    with pytest.raises(ValueError, match="'sold' holds '03/04/2020'"):
        eng.DateParts().transform(dates)
    assert eng.DateParts("month", format="%d/%m/%Y").transform(dates).iloc[0, 0] == 4


@pytest.mark.parametrize(
    "with_zone",
    [["2024-03-01T10:00-05:00"], pd.to_datetime(["2024-03-01 16:00"]).tz_localize("Europe/Paris")],
)
def test_days_need_a_time_zone_on_both_sides_or_on_neither(with_zone):
    table = pd.DataFrame({"zoned": with_zone, "naive": ["2024-03-01 03:00"], "utc": ["2024-03-01T03:00Z"]})
    assert eng.DaysBetween().transform(table[["utc", "zoned"]]).tolist() == [0.5]
    assert eng.DaysSince("2024-03-01T03:00Z").fit_transform(table["zoned"])["zoned"].tolist() == [0.5]
    for compute in (
        lambda: eng.DaysBetween().transform(table[["naive", "zoned"]]),
        lambda: eng.DaysSince("2024-01-01").fit_transform(table["zoned"]),
        lambda: eng.DaysSince("2024-01-01T00:00Z").fit_transform(table["naive"]),
        lambda: eng.DaysSince().fit(table["zoned"]).transform(table["naive"]),
    ):
        with pytest.raises(FeatureError, match="time zone"):
            compute()
    assert eng.DaysSince().fit(table["zoned"]).transform(pd.Series([None])).isna().all(axis=None)


def test_one_column_may_mix_offsets_but_not_times_with_and_without_one():
    times = pd.Series(["2024-03-01T10:00+01:00", "2024-03-01 10:00:00 -0500", "20240301T1000Z", None])
    np.testing.assert_array_equal(eng.DateParts("hour").transform(times).iloc[:, 0], [9, 15, 10, NAN])
    for naive in ("2024-03-01", "2024-03-01 10:00"):
        with pytest.raises(ValueError, match="mixes times with a time zone"):
            eng.DateParts().transform(times.fillna(naive))


@pytest.mark.parametrize("value", ["now", "today", 2020.5])
def test_relative_date_or_fractional_number_is_rejected(value):
    with pytest.raises(ValueError, match="not a date"):
        eng.DateParts().transform(pd.Series([value]))


def test_origin_follows_the_format_and_a_number_is_a_year():
    step = eng.DaysSince("01/02/2020", format="%d/%m/%Y")
    assert step.fit_transform(pd.Series(["03/02/2020"])).iloc[0, 0] == 2
    assert eng.DaysSince(2020).fit_transform(pd.Series(["2020-01-04"])).iloc[0, 0] == 3
