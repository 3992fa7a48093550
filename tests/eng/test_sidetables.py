import pickle
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from ballet import Feature
from ballet.data.context import FitContext
from ballet.eng import Aggregate, Lookup, NullFiller, TextVectors
from ballet.eng.sidetables import STATISTICS
from ballet.feature import FeatureError
from ballet.pipeline import FeaturePipeline, PipelineError

NAN = np.nan


def format_dates(day_offsets):
    return (pd.Timestamp("2024-01-01") + pd.to_timedelta(day_offsets, unit="D")).strftime("%Y-%m-%d")


@pytest.fixture
def sessions():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "user": rng.integers(0, 8, 120).astype(float),
            "site": rng.choice(["web", "app"], 120),
            "started": format_dates(rng.integers(0, 30, 120)),
            "seconds": rng.integers(1, 9, 120).astype(float),
        }
    )
    return table.mask(rng.random(table.shape) < 0.08)


@pytest.fixture
def users():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "user": rng.integers(0, 10, 25),
            "site": rng.choice(["web", "app"], 25),
            "day": format_dates(rng.integers(0, 32, 25)),
        }
    )
    table.loc[3, "day"] = table.loc[4, "site"] = None
    return table.set_axis(rng.permutation(25))


def compute_values(input, step, users, sessions):
    return Feature(input, step).fit_transform(users, context=FitContext(tables={"sessions": sessions}))


def test_text_dates_typed_dates_and_numbers_give_equal_counts(users, sessions):
    step = Aggregate("sessions", time="started", window="5D")
    expected = compute_values(["user", "day"], step, users, sessions)
    typed_sessions = sessions.assign(started=pd.to_datetime(sessions["started"]))
    np.testing.assert_array_equal(compute_values(["user", "day"], step, users, typed_sessions), expected)
    users["day"] = pd.to_datetime(users["day"]).dt.day_of_year
    sessions["started"] = typed_sessions["started"].dt.day_of_year
    step = Aggregate("sessions", time="started", window=5)
    np.testing.assert_array_equal(compute_values(["user", "day"], step, users, sessions), expected)


def test_lookup_selects_the_row_of_the_key_or_the_latest_before_the_time():
    plans = pd.DataFrame({"id": [2, 1, 1], "since": format_dates([0, 9, 2]), "fee": [20, 19, 12]})
    rows = pd.DataFrame({"user": [1, 1, 1, 2, 3], "day": format_dates([2, 9, 10, 5, 5])})
    latest_fees = compute_values(
        ["user", "day"], Lookup("sessions", "fee", key="id", time="since"), rows, plans
    )
    np.testing.assert_array_equal(latest_fees.ravel(), [NAN, 12, 19, 20, NAN])
    fees = compute_values("user", Lookup("sessions", ["fee"], key="id"), rows, plans.head(2))
    np.testing.assert_array_equal(fees.ravel(), [19, 19, 19, 20, NAN])


def test_tie_in_time_selects_the_last_row_of_the_table():
    plans = pd.DataFrame({"user": 1, "day": [1] * 99 + [0], "plan": [f"p{index}" for index in range(100)]})
    row = pd.DataFrame({"user": [1], "day": [2]})
    assert Lookup(plans, "plan", time="day").fit_transform(row).tolist() == ["p98"]
    assert Aggregate(plans, "plan", "last", time="day").fit_transform(row).iloc[0, 0] == "p98"


@pytest.mark.parametrize(
    "where",
    [
        {"site": "web", "seconds": [1, 2]},
        lambda rows: (rows["site"] == "web") & (rows["seconds"] < 3),
        lambda rows: (rows["site"] == "web") & (rows["seconds"].astype("Int64") < 3),
    ],
)
def test_filter_equals_a_filtered_table(users, sessions, where):
    filtered = sessions[(sessions["site"] == "web") & (sessions["seconds"] < 3)]
    expected = compute_values("user", Aggregate("sessions"), users, filtered)
    assert expected.any()
    np.testing.assert_array_equal(
        compute_values("user", Aggregate("sessions", where=where), users, sessions), expected
    )


def test_lookup_needs_unique_keys_only_among_the_filtered_rows():
    addresses = pd.DataFrame({"user": [1, 1, 2], "is_current": [True, False, False], "zone": [5, 6, 7]})
    step = Lookup(addresses, "zone", where={"is_current": True})
    np.testing.assert_array_equal(step.fit_transform(pd.DataFrame({"user": [1, 2]})), [5, NAN])


INTEGER_DTYPES = ["int64", "Int64", "uint64", "UInt64", "int64[pyarrow]", "category", "object", "decimal"]


def create_keys(integers, dtype):
    """Return `integers` and one more key, which is missing if `dtype` allows it."""
    if dtype == "decimal":
        return pd.Series([*map(Decimal, integers), None])
    if dtype == "category":
        return pd.Series(pd.Categorical.from_codes([*range(len(integers)), -1], integers))
    return pd.Series([*integers, len(integers) if dtype in ("int64", "uint64") else None], dtype=dtype)


@pytest.mark.parametrize("side_dtype", INTEGER_DTYPES)
@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_large_integer_keys_match_exactly(dtype, side_dtype):
    first = 2**60
    table = pd.DataFrame({"id": create_keys([first, first + 1], side_dtype), "site": "a", "score": [1, 2, 3]})
    rows = pd.DataFrame({"id": create_keys([first + 1, first + 2, first], dtype), "site": "a"})
    for keys in (["id"], ["site", "id"]):
        np.testing.assert_array_equal(Lookup(table, "score").fit_transform(rows[keys]), [2, NAN, 1, NAN])


@pytest.mark.parametrize(
    ("side_keys", "keys", "expected"),
    [
        (np.array([2**53 + 1, 2**53, 3]), np.array([2.0**53, 3.5, 3.0, np.inf]), [1, NAN, 2, NAN]),
        (np.array([2.0**53, 3.5]), np.array([2**53 + 1, 2**53, 3]), [NAN, 0, NAN]),
        (np.array([2**64 - 1, 1], dtype="uint64"), np.array([-1, 1]), [NAN, 1]),
        ([1, "a"], pd.Series([1], dtype=object), [0]),
        ([1, "a"], ["a", "1"], [1, NAN]),
        (np.array([-1, 1]), np.array([2**64 - 1, 1], dtype="uint64"), [NAN, 1]),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), ["2024-01-02", None], [1, NAN]),
        (["2024-01-01", "2024-01-02"], pd.to_datetime(["2024-01-02", None]).as_unit("ns"), [1, NAN]),
    ],
)
def test_keys_of_different_dtypes_match_only_if_equal(side_keys, keys, expected):
    table = pd.DataFrame({"id": side_keys, "position": range(len(side_keys))})
    np.testing.assert_array_equal(
        Lookup(table, "position").fit_transform(pd.DataFrame({"id": keys})), expected
    )


def test_large_integer_from_one_lookup_is_an_exact_key_for_the_next():
    accounts = pd.DataFrame({"user": [1, 2], "account": [2**60, 2**60 + 1], "score": [5, 6]})
    steps = [Lookup("sessions", "account"), Lookup("sessions", "score")]
    actual = compute_values("user", steps, pd.DataFrame({"user": [2, 3, 1]}), accounts)
    np.testing.assert_array_equal(actual.ravel(), [6, NAN, 5])


@pytest.mark.parametrize("with_zone", [["2024-03-01T10:00-05:00"], pd.to_datetime(["2024-03-01T15:00Z"])])
def test_times_with_and_without_a_zone_are_rejected(with_zone):
    zoned, naive = (pd.DataFrame({"user": [1], "time": times}) for times in (with_zone, ["2024-03-01 09:00"]))
    for table, rows in ((zoned, naive), (naive, zoned)):
        step = Aggregate(table, time="time")
        with pytest.raises(FeatureError, match="time zone"):
            step.fit(rows)
        with pytest.raises(FeatureError, match="time zone"):
            step.fit(table).transform(rows)
        assert step.transform(rows.assign(time=None)).iloc[0, 0] == 0
        with pytest.raises(FeatureError, match="time zone"):
            step.use_table(rows)


@pytest.mark.parametrize(
    ("input", "step", "message"),
    [
        ("user", Aggregate("session"), "no side table 'session'. Did you mean 'sessions'"),
        ("user", Aggregate("sessions", "second"), "no column 'second'. Did you mean 'seconds'"),
        ("user", Aggregate("sessions", "site", "mean"), "holds no numbers"),
        ("user", Aggregate("sessions", "seconds", "mode"), "got 'mode'"),
        ("user", Aggregate("sessions", statistics="sum"), "Without `column`"),
        ("user", Aggregate("sessions", statistics="time_since_last"), "needs `time`"),
        ("user", Aggregate("sessions", window="7D"), "needs `time`"),
        ("user", Aggregate("sessions", time="started"), "followed by the row's time"),
        ("site", Aggregate("sessions", key="user"), "cannot match"),
        ("user", Aggregate("sessions", where={"seconds": "3"}), "cannot match"),
        ("user", Aggregate("sessions", where="seconds > 3"), "neither a mapping nor a function"),
        ("user", Aggregate("sessions", where=lambda rows: rows["seconds"]), "one boolean for each row"),
        (
            "user",
            Aggregate("sessions", where=lambda rows: rows["seconds"].sort_values() > 3),
            "another order",
        ),
        ("user", Aggregate(pd.DataFrame({"user": [1]})), "must be the name of a side table"),
        ("user", Lookup("sessions", "seconds"), "several rows for the key"),
    ],
)
def test_invalid_parameter_is_named(users, sessions, input, step, message):
    with pytest.raises(ValueError, match=message):
        compute_values(input, step, users, sessions)


def test_saved_pipeline_accepts_newer_side_tables(users, sessions):
    feature = Feature(["user", "day"], [Aggregate("sessions", "seconds", time="started"), NullFiller(-1)])
    pipeline = pickle.loads(
        pickle.dumps(FeaturePipeline([feature], tables={"sessions": sessions}).fit(users))
    )
    new_user = pd.DataFrame({"user": [99], "day": ["2025-01-02"]})
    new_sessions = pd.DataFrame(
        {"user": [99, 99], "started": ["2025-01-01", "2025-01-03"], "seconds": [5, 700]}
    )
    assert pipeline.with_tables({"sessions": new_sessions}).transform(new_user).tolist() == [[5]]
    assert pipeline.with_tables({"sessions": new_sessions.head(0)}).transform(new_user).tolist() == [[-1]]
    assert pipeline.transform(new_user).tolist() == [[-1]]
    with pytest.raises(PipelineError, match="Did you mean 'sessions'"):
        pipeline.with_tables({"session": new_sessions})


def test_saved_state_names_no_import_path(users, sessions, tmp_path):
    options = {"time": "started", "window": "1 month", "where": lambda rows: rows["seconds"] > 1}
    features = [
        Feature(["user", "day"], [Aggregate("sessions", "seconds", STATISTICS, **options), NullFiller()]),
        Feature(["user", "day"], [Lookup("sessions", "seconds", **options), NullFiller()]),
        Feature("site", TextVectors(2)),
    ]
    pipeline = FeaturePipeline(features, tables={"sessions": sessions}).fit(users)
    pipeline.save(path := tmp_path / "pipeline.bin")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"ballet.eng" in archive.read(name) for name in archive.namelist())
    loaded = FeaturePipeline.load(path).with_tables({"sessions": sessions})
    np.testing.assert_array_equal(loaded.transform(users), pipeline.transform(users))
