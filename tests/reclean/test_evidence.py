import numpy as np
import pandas as pd
import pytest

from ballet.reclean import ReClean
from benchmarks.reclean.conflicting_records import (
    SCENARIOS,
    compute_repair_f1,
    simulate_sources,
    vote_by_plurality,
)
from tests.reclean.tables import FAST_TOOLS, make_people, make_target, overwrite_cells


def repair_table(table, y=None, **parameters):
    return ReClean(tools=FAST_TOOLS, **parameters).fit(table, y).repair(table)


def make_orders(row_count=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"price": rng.uniform(5, 90, row_count).round(2), "count": rng.integers(1, 13, row_count)}
    )
    table["subtotal"] = (table["price"] * table["count"]).round(2)
    table["shipping"] = rng.uniform(2, 30, row_count).round(2)
    return table.assign(total=(table["subtotal"] + table["shipping"]).round(2))


@pytest.mark.parametrize(
    ("column", "text", "reason", "proposed"),
    [
        ("weight", "68500.0", "absurd", "68.5"),
        ("town", "Birmingam", "spelling", "Birmingham"),
        ("weight", "<70.5", "unparseable", "70.5"),
    ],
)
def test_isolated_finding_is_a_suspect_with_a_proposed_value(column, text, reason, proposed):
    table = overwrite_cells(make_people()[["weight", "town"]], column, {7: text})
    outcome = repair_table(table)
    pd.testing.assert_frame_equal(outcome.text, table)
    assert outcome.suspects[["row", "reason", "proposed"]].to_numpy().tolist() == [[7, reason, proposed]]
    assert repair_table(table, suspects="repair").text.at[7, column] == proposed


def test_extreme_values_are_unchanged_beside_unparseable_cells():
    texts = {row: f"7{row}#" for row in range(9)} | {20: "190.0", 21: "205.5"}
    outcome = repair_table(overwrite_cells(make_people(), "weight", texts))
    assert outcome.changes["row"].tolist() == list(range(9))
    assert outcome.suspects["row"].tolist() == [20, 21]


def test_recurring_scale_errors_are_repaired():
    expected = make_people()
    table = expected.assign(weight=(expected["weight"] * np.where(expected.index < 8, 100, 1)).round(1))
    pd.testing.assert_frame_equal(repair_table(table).table, expected)


def test_rare_neighbors_of_frequent_levels_are_unchanged_and_typos_are_repaired():
    levels = ["Austria", "Slovakia", "Nigeria", "Zambia", "Ireland", "Daniel"] * 50
    table = pd.DataFrame(
        {"name": [*levels, "Australia", "Slovenia", "Niger", "Gambia", "Iceland", "Daniela"]}
    )
    assert repair_table(table).changes.empty
    table = pd.DataFrame({"name": [*levels, "Austira", "Austriaa", "Ausria", "Nigerai", "Nigria", "Irelnd"]})
    assert set(repair_table(table).table["name"]) == set(levels)


def test_recurring_word_among_numbers_is_a_suspect():
    table = overwrite_cells(make_people(), "weight", {0: "Refused", 1: "refused", 2: "refused", 3: "7#1.5"})
    cleaner = ReClean(tools=FAST_TOOLS).fit(table)
    outcome = cleaner.repair(table)
    assert outcome.changes["row"].tolist() == [3] and outcome.suspects["row"].tolist() == [0, 1, 2]
    assert cleaner.repair(table.head(1)).changes.empty
    assert repair_table(table, blanks="fill").table["weight"].notna().all()


def test_recurring_word_among_more_frequent_corrupted_cells_is_an_error():
    texts = {row: f"7{row}#" for row in range(9)} | dict.fromkeys(range(9, 12), "Alabama")
    outcome = repair_table(overwrite_cells(make_people(), "weight", texts))
    assert outcome.changes["row"].tolist() == list(range(12))


def test_case_and_whitespace_variants_are_errors_only_in_a_column_with_typos():
    levels = ["Austria", "Slovakia", "Nigeria", "New Zealand"] * 50
    variants = ["AUSTRIA", "austria", "slovakia", "Nigeria ", "New  Zealand", "nigeria"]
    outcome = repair_table(pd.DataFrame({"name": [*variants, "Australia", *levels]}))
    assert outcome.changes.empty
    assert outcome.suspects["proposed"].tolist()[:3] == ["Austria", "Austria", "Slovakia"]
    typos = ["Austira", "Austriaa", "Ausria", "Nigerai", "Nigria"]
    outcome = repair_table(pd.DataFrame({"name": [*variants, *typos, *levels]}))
    assert outcome.changes["before"].tolist() == typos
    outcome = repair_table(pd.DataFrame({"name": [*variants[:4], *typos, *levels]}))
    assert set(outcome.table["name"]) == set(levels)


def test_missing_values_are_filled_only_with_a_target_or_on_request():
    table = make_people()
    y = make_target(table)
    table.loc[:9, "weight"], table.loc[10:12, "weight"] = np.nan, -999
    assert repair_table(table).table["weight"].isna().sum() == 13
    for outcome in (repair_table(table, y), repair_table(table, blanks="fill")):
        assert (outcome.table["weight"] - make_people()["weight"]).abs().max() < 6


def test_repairs_that_increase_the_loss_become_suspects():
    table = make_people()[["weight", "age"]]
    table.loc[:11, "weight"] *= 100
    outcome = repair_table(table, make_target(table))
    assert outcome.changes.empty and len(outcome.suspects) == 12


def test_extreme_target_of_a_clean_table_is_not_damaged():
    y = make_target(table := make_people())
    y[0] = 900
    assert not ReClean(tools=FAST_TOOLS).fit(table, y).damaged_targets_.any()


def test_year_in_a_later_century_is_repaired():
    table = pd.DataFrame({"year_built": [2207, *np.random.default_rng(0).integers(1960, 2010, 200)]})
    assert 1960 <= repair_table(table).table.at[0, "year_built"] < 2010


def test_exact_relations_clear_extreme_rows_and_identify_the_erroneous_cell():
    expected = make_orders()
    expected.loc[0] = 9000.0, 2, 18000.0, 10.0, 18010.0
    table = expected.copy()
    table.loc[1, "price"] *= 10
    table.loc[2, "subtotal"] += 17.31
    table.loc[3, "total"] *= 100
    table.loc[4, "count"] += 40
    outcome = repair_table(table)
    pd.testing.assert_frame_equal(outcome.table, expected)
    assert outcome.suspects.empty and set(outcome.changes["tool"]) == {"relation"}


def make_rates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"deaths": rng.integers(200, 900, 300), "population": rng.integers(20, 90, 300)})
    return table.assign(deaths_rate=(table["deaths"] / table["population"]).round(2))


def test_near_misses_of_an_approximate_relation_are_suspects_and_a_decimal_shift_is_repaired():
    expected = make_rates()
    expected.loc[:19, "deaths_rate"] = (expected["deaths_rate"][:20] * np.linspace(1.01, 1.05, 20)).round(2)
    table = expected.copy()
    table.loc[30, "deaths_rate"] *= 10
    outcome = repair_table(table)
    pd.testing.assert_frame_equal(outcome.table, expected)
    assert len(outcome.suspects) >= 15


def test_row_that_needs_two_repairs_is_unchanged():
    table = make_orders()
    # The product implies a subtotal of 123.45, and the sum implies 386.12.
    table.loc[0] = 24.69, 5, 1234.5, 11.0, 397.12
    outcome = repair_table(table)
    assert outcome.changes.empty and set(outcome.suspects["row"]) == {0}


def test_cell_is_unchanged_if_a_typo_in_another_term_explains_the_break():
    table = make_rates()
    # The population was 74, and a column that is computed from the typo agrees with it.
    table.loc[0] = 851, 24, 11.5
    table["area"] = np.random.default_rng(1).integers(3, 40, len(table))
    table["density"] = (table["population"] / table["area"]).round(3)
    outcome = repair_table(table)
    assert outcome.changes.empty and set(outcome.suspects["row"]) == {0}


def test_rows_with_a_rare_extra_term_are_unchanged():
    table = make_orders()[["price", "count", "subtotal"]].assign(rebate=[0.1] * 12 + [0] * 288)
    table["subtotal"] = (table["subtotal"] * (1 - table["rebate"])).round(2)
    assert repair_table(table).changes.empty


def test_clipped_difference_is_unchanged():
    table = make_orders()[["price", "shipping"]]
    table["profit"] = (table["price"] + 5 - table["shipping"]).round(2).clip(lower=0)
    assert (table["profit"] == 0).sum() >= 3
    outcome = repair_table(table)
    assert outcome.changes.empty and "relation" not in outcome.suspects["reason"].tolist()


def test_broken_relation_without_an_identifiable_cause_is_a_suspect():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(100, 900, (300, 2)), columns=["men", "women"])
    table.loc[0] = 480, 520
    table["people"] = table["men"] + table["women"] + np.where(table.index == 0, 137, 0)
    outcome = repair_table(table)
    assert outcome.changes.empty and outcome.suspects["row"].tolist() == [0]


@pytest.mark.parametrize("name", ["5 independent sources", "an inaccurate feed with 7 copies"])
def test_conflicting_records_are_repaired_better_than_by_a_vote(name):
    dirty, clean = simulate_sources(SCENARIOS[name], seed=5)
    cleaner = ReClean(tools=FAST_TOOLS).fit(dirty)
    repaired = cleaner.transform(dirty)
    assert cleaner.summary_["records"]["entity"] == ["flight"]
    assert compute_repair_f1(dirty, repaired, clean) > compute_repair_f1(
        dirty, vote_by_plurality(dirty), clean
    )
    pd.testing.assert_frame_equal(cleaner.transform(dirty.iloc[[-1]]), repaired.iloc[[-1]])
    unseen = dirty.head(3).assign(flight="ZZ-1")
    pd.testing.assert_frame_equal(cleaner.transform(unseen), unseen)


def test_repeated_measurements_are_not_records_unless_the_entity_is_named():
    dirty, _ = simulate_sources(SCENARIOS["5 independent sources"], seed=5)
    panel = dirty.assign(year=2020 + dirty.pop("source").str[-1].astype(int))
    assert repair_table(panel).changes.empty
    assert set(repair_table(panel, entity=["flight"]).changes["reason"]) == {"record"}
