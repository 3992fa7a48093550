"""The data dictionary, checked against pandas."""

import numpy as np
import pandas as pd
import pytest

from ballet.client import Client
from tests.conftest import create_houses, create_project


@pytest.fixture(scope="module")
def table():
    rng, table = np.random.default_rng(0), create_houses()
    return table.assign(
        **{'street "name"': rng.choice([f"street {index}" for index in range(30)], 400)},
        listing=[f"L{index}x" for index in rng.permutation(400)],
        note=[" ".join(rng.choice(["big", "old", "red", "new", "wet"], 6)) for _ in range(400)],
        sold=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 400), "D"),
        wait=pd.to_timedelta(rng.integers(1, 9000, 400), "s"),
        ratio=np.where(rng.random(400) < 0.1, np.inf, rng.random(400)),
        has_pool=rng.random(400) < 0.3,
        tax=table["price"] // 50,
    )


@pytest.fixture(scope="module")
def project(table, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("dictionary"), table, "price")


@pytest.fixture(scope="module")
def dictionary(project):
    return {profile["name"]: profile for profile in project.ballet("features", "--json").json["dictionary"]}


def test_bins_cover_all_rows_and_have_their_mean_target(dictionary, table):
    for profile in dictionary.values():
        fractions, targets = zip(
            *((bin["fraction"], bin["target"][0]) for bin in profile["bins"]), strict=True
        )
        assert sum(fractions) == pytest.approx(1) and np.dot(fractions, targets) == pytest.approx(
            table["price"].mean()
        )
    means = {bin["label"]: bin["target"][0] for bin in dictionary["town"]["bins"]}
    assert means == pytest.approx(table.groupby("town")["price"].mean().to_dict())
    for bin in dictionary["age"]["bins"]:
        rows = table[table["age"].between(*map(int, bin["label"].split(" to ")))]
        assert (bin["fraction"], *bin["target"]) == pytest.approx((len(rows) / 400, rows["price"].mean()))


def test_identifiers_and_leaks_are_marked_and_have_no_starter(dictionary):
    assert {name for name, profile in dictionary.items() if profile["is_identifier"]} == {"id", "listing"}
    assert {name for name, profile in dictionary.items() if not profile["starter"]} == {
        "id",
        "listing",
        "tax",
    }


def test_every_starter_gives_finite_values_and_discover_has_the_same(dictionary, project):
    client = Client(project.root)
    X, y = client.api.load_data()
    starters = client.discover().dictionary["starter"].dropna().to_dict()
    assert starters == {
        name: profile["starter"] for name, profile in dictionary.items() if profile["starter"]
    }
    for source in starters.values():
        exec(source, namespace := {})
        assert np.isfinite(namespace["feature"].fit(X, y).transform(X.head(3))).all()
    client.close()


def test_raw_baseline_ranks_columns_alone_and_bins_have_the_rate_per_exposure(tmp_path):
    rng, table = np.random.default_rng(0), create_houses()[["noise", "town"]]
    table = table.assign(years=rng.uniform(0.05, 3, 400).round(2), empty=np.nan)
    table["claims"] = rng.poisson(table["years"] * np.where(table["town"] == "north", 6, 1))
    flags = ["--baseline", "raw", "--weight", "years", "--loss", "poisson", "--problem", "regression"]
    project = create_project(tmp_path, table, "claims", *flags)
    document = project.ballet("features", "--json").json
    assert document["unused_columns"][0]["name"] == "town"
    assert {column["gain"]["nats"] for column in document["unused_columns"]} == {0}
    profiles = {profile["name"]: profile for profile in document["dictionary"]}
    totals = table.groupby("town")[["claims", "years"]].sum()
    rates = {bin["label"]: bin["target"][0] for bin in profiles["town"]["bins"]}
    assert rates == pytest.approx((totals["claims"] / totals["years"]).to_dict())
    assert document["target_series"] == ["Mean claims per years"] and profiles["empty"]["starter"] is None
