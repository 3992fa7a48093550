import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from ballet import Feature
from ballet.reclean import TOOLS, ReClean
from tests.reclean.tables import FAST_TOOLS, make_dirty_people, make_people, make_target


@pytest.fixture(scope="module")
def policy_cleaner():
    dirty, clean = make_dirty_people()
    return ReClean(selection="policy").fit(dirty, make_target(clean).to_frame())


def test_unseen_rows_are_repaired_without_a_target():
    dirty, clean = make_dirty_people()
    unseen, expected = make_dirty_people(seed=7)
    repaired = ReClean(selection="restoration").fit(dirty, make_target(clean)).transform(unseen)
    assert repaired["town"].equals(expected["town"])
    assert (repaired["weight"] - expected["weight"]).abs().mean() < 0.3
    assert np.isfinite(repaired[["height", "weight", "age"]]).all(axis=None)


def test_result_is_independent_of_batch_order_and_index(policy_cleaner):
    unseen, _ = make_dirty_people(60, seed=3)
    unseen.loc[0, "town"] = "Atlantis"
    expected = policy_cleaner.transform(unseen)
    assert expected.at[0, "town"] in ("Atlantis", make_people(60, seed=3).at[0, "town"])
    reversed_result = policy_cleaner.transform(unseen[::-1].set_axis([0] * 60))
    pd.testing.assert_frame_equal(reversed_result[::-1].reset_index(drop=True), expected, check_exact=True)
    row_by_row = pd.concat(policy_cleaner.transform(unseen.iloc[[row]]) for row in range(12))
    pd.testing.assert_frame_equal(row_by_row, expected.head(12), check_exact=True)
    assert policy_cleaner.transform(unseen.head(0)).shape == (0, 5)


def test_clone_and_pickle_give_equal_results(policy_cleaner):
    dirty, clean = make_dirty_people()
    for copy in (
        pickle.loads(pickle.dumps(policy_cleaner)),
        clone(policy_cleaner).fit(dirty, make_target(clean)),
    ):
        pd.testing.assert_frame_equal(
            copy.transform(dirty), policy_cleaner.transform(dirty), check_exact=True
        )


def test_trained_policy_is_applied_without_importing_torch(policy_cleaner):
    program = (
        "import pickle, sys; cleaner, table = pickle.load(sys.stdin.buffer); "
        "cleaner.transform(table); sys.exit('torch' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps((policy_cleaner, make_dirty_people()[0])),
        check=True,
    )


def test_clean_table_keeps_its_values_and_dtypes():
    table = make_people().assign(
        town=lambda t: t["town"].astype("category"),
        member=lambda t: t["age"] > 40,
        joined=pd.date_range("2020-01-01", periods=300, freq="7h"),
        visits=lambda t: (t["age"] // 9).astype("Int64"),
        tags=[["a"], ["b", "c"]] * 150,
    )
    pd.testing.assert_frame_equal(ReClean().fit_transform(table, make_target(table)), table)


def test_repair_preserves_dtypes_and_does_not_modify_the_input():
    table = make_people().astype({"town": "category", "age": "Int64", "weight": "float32"})
    table.loc[0, ["town", "age", "weight"]] = None
    before = table.copy()
    repaired = ReClean(tools=FAST_TOOLS, blanks="fill").fit_transform(table)
    assert repaired.dtypes.equals(table.dtypes) and repaired.notna().all(axis=None)
    pd.testing.assert_frame_equal(table, before)


def test_array_input_gives_array_output():
    values = make_people()[["height", "weight"]].to_numpy(copy=True)
    values[0, 0] = np.nan
    repaired = ReClean(tools=FAST_TOOLS, blanks="fill").fit_transform(values)
    assert isinstance(repaired, np.ndarray) and np.isfinite(repaired).all()


@pytest.mark.parametrize("columns", ["weight", ["height", "weight"]])
def test_reclean_works_as_a_feature_step(columns):
    dirty, clean = make_dirty_people()
    feature = Feature(columns, ReClean(tools=FAST_TOOLS)).fit(dirty, make_target(clean).to_frame())
    assert np.isfinite(feature.transform(make_dirty_people(seed=2)[0])).all()


CELLS = st.sampled_from(
    ["", "N/A", "0", "1", "-1", "2.5", "3,5", "1e400", "1e99", "7 kg", "$5", "٣", "a", "A ", "-", "\n"]
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.sampled_from([1, 9]))
def test_only_flagged_cells_change(rows, repeat_count):
    table = pd.DataFrame(rows * repeat_count, columns=["a", "b"])
    outcome = ReClean(tools=[name for name in TOOLS if "forest" not in name]).fit(table).repair(table)
    assert outcome.table.shape == table.shape
    assert not ((outcome.text != table).to_numpy() & (outcome.error_types == 0)).any()


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"tools": ["meadian"]}, {}, "Did you mean 'median'"),
        ({"selection": "faithful"}, {}, "requires the target"),
        ({}, {"y": [1, 2]}, "one column of 300 rows"),
        ({}, {"mask": np.zeros((3, 5), bool)}, r"mask has shape \(3, 5\); expected \(300, 5\)"),
        ({}, {"mask": np.full((300, 5), 2)}, "mask has the value 2"),
        ({"numeric": ["wieght"]}, {}, "Did you mean 'weight'"),
    ],
)
def test_invalid_argument_is_named_in_the_error(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        ReClean(**parameters).fit(make_people(), **arguments)
