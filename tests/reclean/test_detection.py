import numpy as np
import pandas as pd
import pytest

from ballet.reclean import ReClean
from tests.reclean.tables import FAST_TOOLS, make_dirty_people, make_people, overwrite_cells


def list_changes(table, **parameters):
    """Return every finding, with or without positive evidence."""
    parameters = {"blanks": "infer", "suspects": "repair", **parameters}
    changes = ReClean(tools=FAST_TOOLS, **parameters).fit(table).repair(table).changes
    return changes.set_index(["row", "column"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "missing"),
        ("N/A", "placeholder"),
        ("-999", "placeholder"),
        ("-1", "placeholder"),
        ("see note", "unparseable"),
        ("inf", "unparseable"),
        ("68500.0", "absurd"),
        ("190.0", "outlier"),
    ],
)
def test_erroneous_number_is_flagged_with_its_reason_and_imputed_accurately(text, reason):
    changes = list_changes(overwrite_cells(make_people(), "weight", {7: text}))
    assert changes["reason"].to_dict() == {(7, "weight"): reason}
    assert float(changes["after"].iloc[0]) == pytest.approx(make_people().at[7, "weight"], abs=5)


def test_value_that_contradicts_its_row_is_a_conflict():
    table = make_people().assign(
        reach=lambda t: (t["height"] + np.random.default_rng(1).normal(0, 1, 300)).round(1)
    )
    tallest_row = table["height"].idxmax()
    table.loc[tallest_row, "weight"] = table["weight"].quantile(0.1).round(1)
    assert list_changes(table)["reason"].to_dict() == {(tallest_row, "weight"): "conflict"}


def test_extreme_value_predicted_by_its_row_is_not_flagged():
    table = make_people()
    table.loc[3, ["height", "weight"]] = 260.0, 149.0
    assert list_changes(table).empty


def test_infinity_in_float_column_is_repaired():
    table = make_people()
    table.loc[3, "weight"] = np.inf
    assert list_changes(table)[["before", "reason"]].to_numpy().tolist() == [["inf", "unparseable"]]


def test_minus_one_is_not_a_sentinel_on_a_signed_scale():
    changes = list_changes(pd.DataFrame({"opinion": [-1, -1, 0, 0, 0, 1] * 30 + [-0.01]}))
    assert "-1" not in changes["before"].tolist()


def test_heavy_tail_is_not_flagged():
    assert list_changes(pd.DataFrame(np.random.default_rng(0).lognormal(3, 1.5, (2000, 3)).round(2))).empty


def test_rare_format_is_flagged_only_in_a_table_with_other_errors():
    assert list_changes(overwrite_cells(make_people(), "weight", {0: "070.5"}).iloc[:, 1:]).empty
    dirty, clean = make_dirty_people()
    dirty.loc[0, "weight"] = f"0{clean.at[0, 'weight']}"
    assert list_changes(dirty).at[(0, "weight"), "reason"] == "mistyped"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["70.5 kg", "80 Kilos", "154 lb", "65000 g"], ["70.5", "80.0", "69.85322498", "65.0"]),
        (["150 lbs", "160 lbs", "140 lb"], ["68.0388555", "72.5747792", "63.5029318"]),
    ],
)
def test_quantities_are_converted_to_the_column_unit(cells, expected):
    changes = list_changes(overwrite_cells(make_people(), "weight", dict(enumerate(cells)))[["weight"]])
    assert changes["after"].tolist() == expected


@pytest.mark.parametrize(("text", "expected"), [("5%", 0.05), ("0.05%", 0.05)])
def test_percentage_is_converted_to_the_column_scale(text, expected):
    fractions = pd.DataFrame({"fraction": [*np.linspace(0.03, 0.08, 60).round(3).astype(str), text]})
    assert ReClean().fit_transform(fractions)["fraction"].iloc[-1] == expected


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n} patients" for n in range(100)],
        [f"{n}%" for n in range(100)],
        ["1", "2", "3", "4+"] * 25,
        ["6 months", "1 year", "2 years"] * 30,
        ["EU", "AS", "AF"] * 30 + ["NA"] * 5,
        ["Type A"] * 95 + ["Type B"] * 2,
        ["Ward 12"] * 95 + ["Ward 13"] * 2,
        ["None", "Brick", "Stone"] * 30,
        [f"{n:05}" for n in range(100)] + [""],
        ["2024-01-08"] * 95 + ["2024-01-03"],
        [f"{n},5" for n in range(100)],
        [f"{n},{n + 100}.50" for n in range(1, 100)],
    ],
    ids=lambda cells: cells[-2],
)
def test_valid_irregular_columns_are_unchanged(cells):
    table = pd.DataFrame({"value": cells})
    pd.testing.assert_frame_equal(ReClean().fit(table).repair(table).text, table)


def test_repairs_use_the_column_decimal_comma():
    table = pd.DataFrame({"value": [f"{n},50" for n in range(10, 70)] + ["12,50#"]})
    assert ReClean().fit(table).repair(table).text["value"].iloc[-1] == "12,50"


@pytest.mark.parametrize("text", ["Birmingam", "Brimingham", "BIRMINGHAM", "Birmingham "])
def test_misspelling_is_replaced_by_the_frequent_level(text):
    changes = list_changes(overwrite_cells(make_people(), "town", {0: text})[["town"]])
    assert changes[["after", "reason", "tool"]].to_numpy().tolist() == [
        ["Birmingham", "spelling", "spelling"]
    ]


def test_dependency_violation_is_replaced_by_the_majority_value():
    clean = make_people()
    other_town = next(town for town in clean["town"] if town != clean.at[0, "town"])
    changes = list_changes(overwrite_cells(clean, "town", {0: other_town}))
    assert changes[["after", "reason"]].to_numpy().tolist() == [[clean.at[0, "town"], "dependency"]]


def test_recurring_dependency_exception_is_not_flagged():
    table = make_people(600)
    table.loc[table.index[table["postcode"] == "P00"][:6], "town"] = "Exeter"
    assert list_changes(table).empty


def make_houses():
    rng = np.random.default_rng(0)
    cars = rng.choice([0, 1, 2], 400, p=[0.1, 0.5, 0.4])
    garage_year = np.where(cars == 0, np.nan, rng.integers(1950, 2010, 400))
    pool = np.where(rng.random(400) < 0.05, "good", None)
    return pd.DataFrame({"cars": cars, "garage_built": garage_year, "pool": pool})


def test_informative_missing_values_are_kept_and_others_are_imputed():
    table = make_houses()
    missing_row = table.index[table["cars"] > 0][0]
    table.loc[missing_row, "garage_built"] = np.nan
    assert list_changes(table).index.tolist() == [(missing_row, "garage_built")]


def test_informative_placeholder_becomes_nan():
    table = make_houses()[["cars", "garage_built"]].astype(str).fillna("N/A")
    repaired = ReClean().fit_transform(table)
    assert repaired["garage_built"].isna().equals(table["cars"] == "0")


def test_missing_values_associated_with_the_target_are_kept():
    table = make_houses()
    price = 100 - 50 * table["garage_built"].isna() + np.random.default_rng(1).normal(0, 5, 400)
    assert ReClean(tools=FAST_TOOLS).fit_transform(table[["garage_built"]], price).isna().any(axis=None)
    assert (
        ReClean(tools=FAST_TOOLS, blanks="infer")
        .fit_transform(table[["garage_built"]])
        .notna()
        .all(axis=None)
    )


def test_blanks_parameter_overrides_the_missingness_model():
    assert ReClean(tools=FAST_TOOLS, blanks="fill").fit_transform(make_houses()).notna().all(axis=None)
    assert list_changes(overwrite_cells(make_people(), "age", {0: ""}), blanks="keep").empty


def test_mask_replaces_detection_and_unmasked_text_is_preserved():
    table = overwrite_cells(make_people(), "age", {0: "oops"})
    mask = pd.DataFrame(False, index=table.index, columns=table.columns)
    table.loc[5, "weight"], mask.loc[5, "weight"] = "50.1", True
    repaired = ReClean(tools=FAST_TOOLS).fit_transform(table, mask=mask)
    assert repaired.at[0, "age"] == "oops"
    assert repaired.at[5, "weight"] == pytest.approx(make_people().at[5, "weight"], abs=5)


def test_only_the_named_detectors_run():
    assert set(list_changes(make_dirty_people()[0], detectors=["missing"])["reason"]) == {"missing"}


def test_sentinel_like_value_in_a_heavy_tail_is_not_flagged():
    amounts = [*np.linspace(1, 200, 500).round(1), 850.0, 920.0, 999.0, 1100.0]
    assert list_changes(pd.DataFrame({"amount": amounts}), detectors=["placeholder"]).empty


def test_unseen_value_of_a_discrete_column_is_mistyped():
    table = make_dirty_people()[0].assign(speed=["31.7", "39.6", "55.5", "71.3"] * 75)
    table.loc[0, "speed"] = "37.1"
    assert list_changes(table).at[(0, "speed"), "reason"] == "mistyped"


def test_unseen_value_one_step_beyond_a_discrete_domain_is_not_flagged():
    table = make_dirty_people()[0].assign(speed=["31.7", "39.6", "55.5", "71.3"] * 75)
    table.loc[0, "speed"] = "85.2"
    assert (0, "speed") not in list_changes(table).index


def test_minus_one_is_unchanged_next_to_the_other_values():
    assert list_changes(pd.DataFrame({"minutes": [-1, 0, 5, 10, 20, 30, 60] * 20}), suspects="report").empty
