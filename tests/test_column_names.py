"""A pruned feature's column names are reserved, so that no later feature takes them."""

import json
import shutil

import pandas as pd
import pytest

from ballet import Project
from ballet.client import Client
from ballet.column_names import (
    RESERVED_NAMES_FILE,
    compute_name_digests,
    create_column_names,
    get_reserved_names_path,
)
from ballet.errors import BalletError
from tests.conftest import create_feature_source

WEAK_FEATURE, STRONG_FEATURE = "user_a/feature_large.py", "user_b/feature_size.py"
SOURCES = {
    WEAK_FEATURE: create_feature_source('"size", lambda size: size > 150'),
    STRONG_FEATURE: create_feature_source('"size", None'),
}


def engineer_features(checkout):
    output_path = checkout.root.parent / "features.csv"
    result = checkout.ballet("engineer-features", "data/table.csv", output_path)
    assert result.status == 0, result.text
    return pd.read_csv(output_path)


def prune_by_merge(checkout):
    checkout.propose("b/feature-size", {STRONG_FEATURE: SOURCES[STRONG_FEATURE]})
    return checkout.ballet("merge", "b/feature-size", "--json").json["pruned"]


def prune_by_command(checkout):
    checkout.accept({STRONG_FEATURE: SOURCES[STRONG_FEATURE]})
    return checkout.ballet("prune", "--apply", "--json").json["pruned"]


def prune_by_simulation(checkout):
    path = checkout.root.parent / "proposals" / STRONG_FEATURE
    path.parent.mkdir(parents=True)
    path.write_text(SOURCES[STRONG_FEATURE])
    return checkout.ballet("simulate", path.parents[1], "--apply", "--json").json["pruned"]


@pytest.mark.parametrize("prune", [prune_by_merge, prune_by_command, prune_by_simulation])
def test_new_feature_does_not_take_the_name_of_the_feature_it_replaces(checkout, prune):
    checkout.accept({WEAK_FEATURE: SOURCES[WEAK_FEATURE]})
    assert list(engineer_features(checkout)) == ["size"]
    assert prune(checkout) == [WEAK_FEATURE]
    assert checkout.git("status", "--porcelain") == ""
    shutil.rmtree(checkout.root / ".git")
    assert list(engineer_features(checkout)) == ["size__b_size"]


def test_restored_feature_gets_its_name_back_unless_another_feature_shares_it(checkout):
    checkout.accept({WEAK_FEATURE: SOURCES[WEAK_FEATURE]})
    expected = engineer_features(checkout)
    prune_by_merge(checkout)
    assert Client(checkout.root).discover()["output"].tolist() == [["size__b_size"]]
    assert checkout.ballet("restore", "large").status == 0
    assert list(engineer_features(checkout)) == ["size__a_large", "size__b_size"]
    (checkout.contrib / STRONG_FEATURE).unlink()
    pd.testing.assert_frame_equal(engineer_features(checkout), expected)


def test_category_names_are_not_committed(checkout):
    sources = {
        "user_a/feature_town.py": create_feature_source('"town", OneHotEncoder()'),
        "user_b/feature_town.py": create_feature_source('"town", OneHotEncoder()'),
    }
    checkout.accept(sources)
    [name] = checkout.ballet("prune", "--apply", "--json").json["pruned"]
    entries = json.loads(checkout.git("show", f"HEAD:{get_reserved_names_path('homes')}"))["pruned"]
    assert len(entries[name].split()) == 4 and "north" not in checkout.git("show", "HEAD")
    assert all("__" in column for column in engineer_features(checkout))


@pytest.mark.parametrize("width", [3, 5000])
def test_digests_reserve_every_name_of_a_feature_of_any_width(width):
    names = [f"home town_<{index}" for index in range(width)]
    digests = compute_name_digests(names)
    assert len(digests) <= 3
    feature_names = {"first": names[:1], "last": [names[-1].replace(" ", "_")], "other": ["home_size"]}
    assert create_column_names(feature_names, digests) == {
        "first": ["home town_%3C0__first"],
        "last": [f"home_town_%3C{width - 1}__last"],
        "other": ["home_size"],
    }


def test_malformed_file_is_an_error_that_names_it(checkout):
    project = Project(checkout.root)
    (project.package_dir / RESERVED_NAMES_FILE).write_text("<<<<<<< HEAD")
    with pytest.raises(BalletError, match=r"reserved_names\.json is malformed"):
        project.pipeline()
