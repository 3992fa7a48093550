import string
from functools import partial

import numpy as np
import pandas as pd
import pytest

from ballet.autoeda import Policy
from ballet.config import Config
from ballet.data.dataset import build_dataset
from ballet.data.raw_columns import RawColumnEncoder
from ballet.search import arithmetic, statistics, supervised
from ballet.search.codegen import generate_source
from ballet.search.columns import ColumnProfile
from ballet.search.engine import FeatureSearch
from ballet.search.evaluation import Evaluator
from ballet.search.rows import divide_rows
from ballet.search.source import Candidate, SearchContext
from ballet.search.values import compute_values, create_feature
from ballet.selection.objective import Objective

SPECIAL_NAME = 'a "b"\n\\'
ROW_COUNT = 500


def create_table():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.uniform(1, 5, (ROW_COUNT, 3)), columns=["lat", "long", SPECIAL_NAME])
    table["shop"] = generator.choice(list(string.ascii_letters), ROW_COUNT, p=np.arange(1, 53) / 1378)
    table["kind"] = generator.choice(["web", "phone"], ROW_COUNT)
    table["start"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 300, ROW_COUNT), "D")
    table["end"] = table["start"] + pd.to_timedelta(generator.integers(0, 30, ROW_COUNT), "D")
    words = generator.choice(["urgent", "parcel", "door", "late", "gift"], (ROW_COUNT, 4))
    table["note"] = list(map(" ".join, words))
    return table


def create_dataset(table, target, problem="regression", **settings):
    config = Config(version=1, package="p", target="y", problem=problem, data={"path": "t.csv"}, **settings)
    return build_dataset([(table, pd.DataFrame({"y": target}))], config, {}), config


def run_search(dataset, config, validate=list):
    matrices = (
        [RawColumnEncoder().fit(dataset.table).transform(dataset.table)] if config.baseline == "raw" else []
    )
    search = FeatureSearch(dataset, config, matrices, Policy.load_default())
    return search, search.find_features(validate, 25, 600, lambda completed, total: None)


TABLE = create_table()
ENCODE_MEANS = partial(supervised.generate_target_means, policy=Policy.load_default())
SHOP_MEANS = TABLE.groupby("shop")["lat"].transform("mean")


@pytest.mark.parametrize(
    ("generator", "target", "expected_code"),
    [
        (arithmetic.generate_arithmetic, TABLE["lat"] * TABLE["long"] / TABLE[SPECIAL_NAME], '"] / rows['),
        (arithmetic.generate_rotations, TABLE["lat"] - TABLE["long"], "Rotations(PAIRS"),
        (statistics.generate_date_features, TABLE["start"].dt.day_of_week, '"weekday"'),
        (statistics.generate_date_features, (TABLE["end"] - TABLE["start"]).dt.days, '["start", "end"]'),
        (statistics.generate_frequencies, TABLE.groupby("shop")["lat"].transform("size"), "Frequency()"),
        (
            statistics.generate_deviations,
            TABLE["lat"] - TABLE.groupby("kind")["lat"].transform("mean"),
            "by=",
        ),
        (supervised.generate_scores, TABLE["lat"] * TABLE["long"], "KernelScore("),
        (supervised.generate_text_scores, TABLE["note"].str.count("urgent"), "TextScore()"),
        (supervised.generate_neighbor_means, np.sin(TABLE["lat"] * TABLE["long"]), "NeighborMeans()"),
        (supervised.generate_group_neighbor_means, TABLE["lat"] * np.sin(SHOP_MEANS * 99), 'by="shop"'),
        (ENCODE_MEANS, (TABLE["shop"] < "N") ^ (TABLE["kind"] == "web"), "TargetMeans([("),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_source_finds_its_signal_and_its_code_serves_missing_values(generator, target, expected_code):
    dataset, config = create_dataset(TABLE, target.astype(float))
    residuals = (dataset.task.target - dataset.task.target.mean())[:, None]
    candidates = list(generator(SearchContext(dataset, config, residuals), ColumnProfile(dataset)))
    sources = "".join(map(generate_source, candidates))
    assert expected_code in sources
    assert not any(value in sources for value in ("web", "urgent", "2024"))
    for candidate in candidates:
        feature = create_feature(candidate).fit(dataset.table, dataset.target, context=dataset.context)
        assert np.isfinite(feature.transform(TABLE.reindex([0, -1]))).all()


@pytest.mark.parametrize("split", [{"by": "group", "column": "shop"}, {"by": "time", "column": "start"}])
def test_reserved_rows_follow_the_split(split):
    dataset, config = create_dataset(TABLE, TABLE["lat"], split=split | {"folds": 2})
    rows, column = divide_rows(dataset, config, 0), TABLE[split["column"]]
    assert len(rows.search) + len(rows.test) == ROW_COUNT and 60 < len(rows.test) < 140
    assert set(column[rows.search]).isdisjoint(column[rows.test])
    assert split["by"] == "group" or column[rows.search].max() < column[rows.test].min()


def test_nested_values_do_not_depend_on_the_targets_of_the_test_rows():
    candidate = Candidate("Means", "Means.", "shop", ["TargetMeans()"], encodes_groups=True)
    dataset, _ = create_dataset(TABLE, SHOP_MEANS)
    changed_dataset, _ = create_dataset(TABLE, SHOP_MEANS + (dataset.task.folds.fold_ids == 0))
    values, changed_values = compute_values(candidate, dataset), compute_values(candidate, changed_dataset)
    np.testing.assert_array_equal(values.get_split_matrix(0), changed_values.get_split_matrix(0))
    assert not np.allclose(values.matrix, changed_values.matrix)


def test_evaluation_uses_the_weights():
    table = TABLE[["lat"]].assign(weight=np.arange(ROW_COUNT) % 2)
    dataset, _ = create_dataset(table, table["lat"] * (2 * table["weight"] - 1), weight="weight")
    evaluator = Evaluator(dataset, Objective("squared_error"), [], dataset.task.folds.get_splits())
    values = compute_values(Candidate("Lat", "Lat.", "lat", ["EncodeColumns()"]), dataset)
    assert evaluator.evaluate([values]).compute_decrease_from(evaluator.evaluate([])).fraction > 0.95


def test_search_omits_a_leaking_column_and_falls_back_when_validation_rejects():
    table, noise = TABLE[["lat", "long"]], np.random.default_rng(1).normal(0, 0.8, ROW_COUNT)
    target = table["lat"] + table["long"] + noise
    dataset, config = create_dataset(table.assign(invoice=2 * target), target)
    search, candidates = run_search(dataset, config, lambda items: [c for c in items if "lat" not in c.name])
    assert search.leaking_columns == ["invoice"]
    assert candidates and not any("invoice" in item.inputs or "lat" in item.name for item in candidates)
    assert search.measure_gain().fraction > 0.6


def test_search_finds_an_oblique_boundary_between_three_classes_under_a_time_split():
    table = TABLE[["lat", "long", SPECIAL_NAME, "start"]]
    labels = pd.qcut(table["lat"] + table["long"] - table[SPECIAL_NAME], 3, ["a", "b", "c"]).astype(str)
    split = {"by": "time", "column": "start"}
    search, candidates = run_search(
        *create_dataset(table, labels, "classification", baseline="raw", split=split)
    )
    assert candidates
    assert search.measure_gain().fraction > 0.3
