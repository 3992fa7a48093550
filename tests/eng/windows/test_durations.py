import datetime

import numpy as np
import pandas as pd
import pytest

from ballet.eng import Aggregate
from ballet.eng.windows.durations import Duration, parse_window
from ballet.feature import FeatureError

HOUR = 3_600_000_000


def count_rows(side_times, times, **options):
    step = Aggregate(pd.DataFrame({"user": 1, "time": side_times}), time="time", **options)
    return step.fit_transform(pd.DataFrame({"user": 1, "time": times})).iloc[:, 0].tolist()


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("30D", Duration(days=30)),
        ("2W", Duration(days=14)),
        ("1.5 days", Duration(days=1, microseconds=12 * HOUR)),
        ("1 days 06:00:00", Duration(days=1, microseconds=6 * HOUR)),
        ("1h30min", Duration(microseconds=3 * HOUR // 2)),
        ("1 Year, 2 months", Duration(months=14)),
        ("P1M", Duration(months=1)),
        ("P1DT60M", Duration(days=1, microseconds=HOUR)),
        (datetime.timedelta(hours=2), Duration(microseconds=2 * HOUR)),
        (pd.Timedelta(hours=2), Duration(microseconds=2 * HOUR)),
        (np.timedelta64(2, "h"), Duration(microseconds=2 * HOUR)),
        (np.int64(7), 7),
        (0.5, 0.5),
    ],
)
def test_window_is_parsed(window, expected):
    assert parse_window(window) == expected


@pytest.mark.parametrize(
    "window",
    [
        *(
            "-7D",
            "1D -2h",
            "0D",
            "3m",
            "3M",
            "1MS",
            "30",
            "",
            "D",
            "P",
            "2 fortnights",
            "1.5 months",
            "99999y",
        ),
        *(
            0,
            -1,
            np.nan,
            np.inf,
            True,
            [7],
            pd.NaT,
            pd.Timedelta(days=-1),
            np.timedelta64(1, "M"),
            pd.DateOffset(1),
        ),
    ],
    ids=repr,
)
def test_invalid_window_is_named(window):
    with pytest.raises(FeatureError, match="window="):
        parse_window(window)


@pytest.mark.parametrize(
    ("times", "window", "message"),
    [
        (["2024-03-01"], 30, "window=30 has no unit"),
        (pd.to_timedelta(["1D"]), 30, "window=30 has no unit"),
        (pd.to_timedelta(["1D"]), "1 month", "no calendar"),
        ([5], "30D", "times are numbers"),
    ],
)
def test_window_unit_must_match_the_times(times, window, message):
    with pytest.raises(FeatureError, match=message):
        count_rows(times, times, window=window)


@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Paris", "Australia/Lord_Howe"])
def test_seven_days_hold_seven_daily_rows_all_year(zone, inclusive):
    days = pd.date_range("2024-01-01", "2024-12-31", tz=zone)
    times = days[7:] if zone is None else days[7:].tz_convert("Asia/Tokyo")
    assert set(count_rows(days, times, window="7D", inclusive=inclusive)) == {7}


def test_month_follows_the_calendar():
    days = pd.date_range("2023-01-01", "2024-12-31")
    assert count_rows(days, ["2023-03-01", "2024-03-01", "2024-03-31", "2024-08-01"], window="1 month") == [
        28,
        29,
        31,
        31,
    ]


def test_times_of_different_resolutions_are_compared_exactly():
    nanoseconds = pd.to_datetime(["2024-01-01 00:00:00.000000001"])
    seconds = np.array(["2024-01-01", "9999-12-31"], dtype="datetime64[s]")
    assert count_rows(nanoseconds, seconds, inclusive=True) == [0, 1]
    assert count_rows(seconds, nanoseconds) == [1]
    assert count_rows(seconds, nanoseconds, window="1000 years") == [1]
    assert count_rows([1, 2, 3], [2.5, np.inf, np.nan]) == [2, 3, 0]
    assert count_rows([1.5, 2.0], [2], window=0.5) == [1]
