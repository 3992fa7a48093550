"""Every window statistic, on seeded random tables, against a reference that scans all rows."""

import math
import statistics

import numpy as np
import pandas as pd
import pytest

from ballet.eng import Aggregate, Lookup, Rolling
from ballet.eng.sidetables import STATISTICS
from ballet.eng.windows import sorting, time_index
from ballet.eng.windows import statistics as range_statistics

EXTREME_VALUES = [np.inf, -np.inf, 1e300, 1e20, np.nan]
ORIGIN = pd.Timestamp("2024-01-25")
# For each kind of time: its constructor from a number of days, and windows with their reference offsets.
TIME_KINDS = {
    "dates": (
        lambda days: ORIGIN + pd.to_timedelta(days, unit="D"),
        {"7D": pd.Timedelta(days=7), "1 month": pd.DateOffset(months=1), "36h": pd.Timedelta(hours=36)},
    ),
    "dates with a time zone": (
        lambda days: (ORIGIN + pd.to_timedelta(days, unit="D")).tz_localize("America/New_York"),
        {"2 weeks": pd.DateOffset(days=14), "168h": pd.Timedelta(days=7), "P1M": pd.DateOffset(months=1)},
    ),
    "durations": (lambda days: pd.to_timedelta(days, unit="D"), {"3 days": pd.Timedelta(days=3)}),
    "floats": (lambda days: days, {1: 1, 7.5: 7.5, 1000: 1000}),
    "sparse integers": (lambda days: pd.array(2 * days, dtype="Int64") * 2**55, {2**58 + 1: 2**58 + 1}),
    "large integers": (lambda days: pd.array(2 * days, dtype="Int64") + 2**62, {9: 9, 40: 40}),
}


def compute_reference(values, statistic):
    if statistic in ("count", "nunique", "sum"):
        return {"count": len(values), "nunique": len(set(values)), "sum": sum(values)}[statistic]
    if not values or (statistic == "std" and (len(values) == 1 or not all(map(math.isfinite, values)))):
        return np.nan
    if statistic == "std":
        deviation = statistics.stdev(values)
        return deviation if deviation < 1e150 else np.inf  # Its square overflows.
    functions = {"min": min, "max": max, "median": statistics.median, "last": lambda values: values[-1]}
    return functions.get(statistic, lambda values: sum(values) / len(values))(values)


def create_table(rng, row_count, create_times):
    days = np.where(rng.random(row_count) < 0.05, np.nan, rng.integers(0, 140, row_count) / 2)
    values = rng.choice([0, 1e9]) + rng.choice(rng.normal(size=rng.integers(1, 60)), row_count)
    is_extreme = rng.random(row_count) < rng.choice([0, 0.03])
    return pd.DataFrame(
        {
            "user": rng.choice([0, 1, 2, np.nan], row_count, p=[0.75, 0.15, 0.05, 0.05]),
            "site": rng.choice(["web", "app"], row_count, p=[0.9, 0.1]),
            "time": create_times(days),
            "value": np.where(is_extreme, rng.choice(EXTREME_VALUES, row_count), values),
            "status": rng.choice(["paid", "open", None], row_count),
        }
    ).set_axis(rng.permutation(row_count))


def select_rows(records, row, keys, offset, inclusive):
    """Return the `records` with the keys of `row` and a time in its window, by time and then position."""
    end = row["time"]
    if pd.isna(end):
        return []
    start = None if offset is None else end - offset
    matches = [
        record
        for record in records
        if all(record[key] == row[key] for key in keys)
        and not pd.isna(time := record["time"])
        and (time <= end if inclusive else time < end)
        and (start is None or (time > start if inclusive else time >= start))
    ]
    return sorted(matches, key=lambda record: record["time"])


def get_values(records):
    return [record["value"] for record in records if not math.isnan(record["value"])]


def assert_values_equal(actual, expected, statistic, rtol=1e-11):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    if statistic == "std":  # An overflow gives either infinity or NaN.
        actual, expected = (np.where(np.isinf(values), np.nan, values) for values in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-12, err_msg=statistic)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("time_kind", TIME_KINDS)
def test_aggregate_and_lookup_equal_the_reference(time_kind, seed, monkeypatch):
    monkeypatch.setattr(range_statistics, "CHUNK_RANGE_COUNT", 7)
    monkeypatch.setattr(time_index, "MIN_SORTED_ROW_COUNT", 2)
    monkeypatch.setattr(sorting, "_SEARCH_CHUNK_LENGTH", 4)
    rng, (create_times, offsets) = np.random.default_rng(seed), TIME_KINDS[time_kind]
    table = create_table(rng, [0, 1, 64, 129, 300, 300][seed % 6], create_times)
    keys, inclusive = ["user", "site"][: rng.integers(1, 3)], bool(rng.integers(2))
    rows = create_table(rng, 25, create_times)[[*keys, "time"]]
    where = {"status": ["paid", None]} if rng.integers(2) else None
    records = table[table["status"] != "open" if where else slice(None)].to_dict("records")
    for window, offset in [(None, None), *offsets.items()]:
        options = {"time": "time", "window": window, "inclusive": inclusive, "where": where}
        step = Aggregate(table, "value", STATISTICS, **options).fit(rows)
        actual, lookups, elapsed, value_lists = step.transform(rows), [], [], []
        for row in rows.to_dict("records"):
            matches = select_rows(records, row, keys, offset, inclusive)
            times = [record["time"] for record in matches if not math.isnan(record["value"])]
            difference = row["time"] - times[-1] if times else np.nan
            elapsed.append(
                difference / pd.Timedelta(days=1) if isinstance(difference, pd.Timedelta) else difference
            )
            lookups.append(matches[-1]["value"] if matches else np.nan)
            value_lists.append(get_values(matches))
        for statistic in range_statistics.RANGE_STATISTICS:
            expected = [compute_reference(values, statistic) for values in value_lists]
            assert_values_equal(actual[f"value_{statistic}"], expected, statistic)
        assert_values_equal(actual["value_time_since_last"], elapsed, "time_since_last")
        np.testing.assert_array_equal(Lookup(table, "value", **options).fit_transform(rows), lookups)
        for position in range(3):
            np.testing.assert_array_equal(step.transform(rows.iloc[[position]]), actual.iloc[[position]])


@pytest.mark.parametrize("seed", range(6))
def test_aggregate_without_a_time_equals_the_reference(seed):
    rng = np.random.default_rng(seed)
    table, rows = (create_table(rng, count, TIME_KINDS["floats"][0]) for count in (seed * 30, 20))
    statistic_names, keys = range_statistics.RANGE_STATISTICS, ["user", "site"]
    actual = Aggregate(table, "value", statistic_names).fit_transform(rows[keys])
    records = table.assign(time=0).to_dict("records")
    value_lists = [
        get_values(select_rows(records, row, keys, None, True))
        for row in rows.assign(time=0).to_dict("records")
    ]
    for statistic in statistic_names:
        expected = [compute_reference(values, statistic) for values in value_lists]
        # pandas' grouped variance loses digits where the mean is 1e9 times the deviation.
        assert_values_equal(actual[f"value_{statistic}"], expected, statistic, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("window", [1, 20, "7D"])
def test_rolling_equals_the_reference(window, seed):
    table = create_table(np.random.default_rng(seed), 70, TIME_KINDS["dates"][0])[["site", "time", "value"]]
    records, value_lists = table.to_dict("records"), []
    for row in records:
        if isinstance(window, str):
            matches = select_rows(records, row, ["site"], pd.Timedelta(window), inclusive=False)
        else:
            matches = select_rows(records, row, ["site"], None, inclusive=True)
            position = next((index for index, record in enumerate(matches) if record is row), 0)
            matches = matches[:position][-window:]
        value_lists.append(get_values(matches))
    for statistic in range_statistics.RANGE_STATISTICS:
        actual = Rolling(window, statistic, by="site", time="time").transform(table).iloc[:, 0]
        assert_values_equal(
            actual, [compute_reference(values, statistic) for values in value_lists], statistic
        )


@pytest.mark.parametrize("extreme_value", EXTREME_VALUES[:-1])
def test_values_outside_the_window_do_not_change_any_bit(extreme_value):
    table = pd.DataFrame({"user": 1, "time": range(200), "value": np.random.default_rng(0).normal(size=200)})
    changed_table = table.assign(value=table["value"].where(table["time"].between(37, 136), extreme_value))
    row = pd.DataFrame({"user": [1], "time": [137]})
    expected, actual = (
        Aggregate(side_table, "value", STATISTICS, time="time", window=100).fit_transform(row)
        for side_table in (table, changed_table)
    )
    np.testing.assert_array_equal(actual, expected)
