"""Inference of the time columns of a project's rows and side tables."""

import pandas as pd
import pytest

from ballet.config import Config
from ballet.data.timeline import create_timeline

DATES = pd.date_range("2024", periods=60)
OLD_DATES = pd.date_range("1950", periods=60)
ROWS = pd.DataFrame({"k": range(60), "born": OLD_DATES, "visit": DATES, "day": range(60), "month": 3})
BY_DATE, BY_NUMBER = {"by": "time", "column": "visit"}, {"by": "time", "column": "day"}


@pytest.mark.parametrize(
    ("split", "source", "side_columns", "expected"),
    [
        (BY_DATE, {}, {"founded": OLD_DATES, "at": DATES}, ("visit", "at")),
        (BY_DATE, {}, {"at": DATES.strftime("%Y-%m-%d")}, ("visit", "at")),
        (BY_DATE, {}, {"at": DATES, "visit": DATES}, ("visit", "visit")),
        (BY_DATE, {}, {"closed": DATES + pd.Timedelta(days=99)}, ("visit", "closed")),
        (BY_DATE, {}, {"zip": "01234", "census_year": 2020}, ("visit", None)),
        (BY_DATE, {"time": False}, {"at": DATES}, ("visit", None)),
        (BY_DATE, {"time": "paid"}, {"at": DATES, "paid": DATES}, ("visit", "paid")),
        (BY_NUMBER, {}, {"event_ts": range(60)}, ("day", "event_ts")),
        (BY_NUMBER, {}, {"month": 3, "founding_year": 1850, "founded": OLD_DATES}, ("day", None)),
        (BY_NUMBER, {}, {"k": 1, "at": DATES}, ("day", "at")),
        ({}, {}, {"at": DATES}, ("visit", "at")),
        ({}, {}, {"day": range(60)}, ("day", "day")),
        ({}, {}, {"month": 3}, (None, None)),
        ({}, {}, {"at": DATES + pd.Timedelta(days=99)}, (None, "at")),
    ],
)
def test_time_columns_are_declared_or_inferred(split, source, side_columns, expected):
    data = {"path": "t.csv", "tables": {"side": {"path": "s.csv", **source}}}
    config = Config(version=1, package="p", target="y", problem="regression", split=split, data=data)
    side_table = pd.DataFrame({"k": range(60), **side_columns})
    assert create_timeline(ROWS, config).find_time_columns("side", side_table) == expected
