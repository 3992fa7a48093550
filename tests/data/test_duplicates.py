"""Duplicate rows share a fold, and rows that are equal by chance do not."""

import numpy as np
import pandas as pd
import pytest

from ballet import Feature
from ballet.config import Config, SplitConfig
from ballet.data.arrays import FeatureMatrix
from ballet.data.dataset import build_dataset, separate_target
from ballet.data.splitting import create_folds, create_inner_folds
from ballet.eng import BaseTransformer
from ballet.eng.external import TargetEncoder
from ballet.pipeline import FeaturePipeline
from ballet.selection import FeatureSelector

PROBLEMS = ["regression", "classification"]


def create_dataset(table, problem="regression", **settings):
    config = Config(version=1, package="p", target="y", problem=problem, data={"path": "t.csv"}, **settings)
    return build_dataset([separate_target(table, "y")], config, {})


def create_duplicated_table(problem, row_count=400, seed=0):
    """The index identifies the original row. `street` is noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=row_count), "street": rng.integers(0, 600, row_count)})
    score = table["a"] + rng.normal(size=row_count)
    table["y"] = score if problem == "regression" else (score > 1).astype(int)
    return table.iloc[rng.permutation(np.repeat(np.arange(row_count), rng.integers(1, 4, row_count)))]


def count_folds_per_original(table, folds):
    return pd.Series(folds.fold_ids, table.index).groupby(level=0).nunique().max()


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("difference", ["none", "number", "ticket", "loaded", "excluded", "list"])
def test_duplicates_share_a_fold_and_folds_stay_balanced(problem, difference):
    table = create_duplicated_table(problem)
    positions = np.arange(len(table))
    extra = {
        "none": np.nan,
        "number": positions[::-1],
        "ticket": [f"T-{position}" for position in positions],
        "loaded": pd.date_range("2024", periods=len(table), freq="s"),
        "excluded": positions % 7 / 2,
        "list": [[label] for label in table.index],
    }[difference]
    exclude = ["extra"] if difference == "excluded" else []
    task = create_dataset(table.assign(extra=extra), problem, exclude=exclude).task
    assert count_folds_per_original(table, task.folds) == 1
    assert len(task.folds.find_distinct_rows()) == 400
    assert np.ptp(np.bincount(task.folds.fold_ids)) <= 6
    if problem == "classification":
        assert np.ptp(np.bincount(task.folds.fold_ids, task.target)) <= 3


def test_table_without_duplicates_keeps_its_seeded_folds():
    table = create_duplicated_table("regression").drop_duplicates()
    folds = create_dataset(table).task.folds
    assert folds.unit_ids is None
    assert np.array_equal(folds.fold_ids[np.random.default_rng(0).permutation(400)], np.arange(400) % 5)


@pytest.mark.parametrize("town_count", [4, 40, 500])
@pytest.mark.parametrize("positive_fraction", [0.05, 0.5])
@pytest.mark.parametrize("attribute_count", [0, 5])
def test_rows_that_are_equal_by_chance_are_not_grouped(town_count, positive_fraction, attribute_count):
    rng = np.random.default_rng(0)
    towns = rng.integers(0, town_count, 2000)
    attributes = {f"town_{index}": rng.normal(size=town_count)[towns] for index in range(attribute_count)}
    table = pd.DataFrame({"id": range(2000), "town": towns, "sex": rng.integers(0, 2, 2000), **attributes})
    table["y"] = rng.random(2000) < positive_fraction * rng.uniform(0.5, 1.5, town_count)[towns]
    assert create_dataset(table, "classification").task.folds.unit_ids is None


def test_copies_in_a_discrete_table_are_found_by_their_continuous_target():
    table = create_duplicated_table("regression").drop(columns="a").eval("street = street % 3")
    assert count_folds_per_original(table, create_dataset(table).task.folds) == 1


def test_oversampled_rows_are_copies_and_one_frequent_row_is_not():
    table = create_duplicated_table("classification").drop_duplicates()
    positives, negatives = table[table["y"] == 1], table[table["y"] == 0]
    oversampled = pd.concat([negatives, *[positives[:15]] * 20])
    assert (
        count_folds_per_original(oversampled, create_dataset(oversampled, "classification").task.folds) == 1
    )
    with_inactive_rows = pd.concat([table, *[negatives[:1] * 0] * 50])
    assert create_dataset(with_inactive_rows, "classification").task.folds.unit_ids is None


def test_training_rows_of_a_holdout_split_keep_duplicates_together():
    table = create_duplicated_table("regression")
    is_held_out = np.arange(len(table)) >= 600
    split = SplitConfig(by="holdout")
    folds = create_folds(table[["a", "street"]], table["y"].to_numpy(), "regression", split, is_held_out)
    assert np.array_equal(folds.fold_ids, is_held_out)
    assert count_folds_per_original(table.iloc[:600], create_inner_folds(folds, np.arange(600))) == 1


@pytest.mark.parametrize("problem", PROBLEMS)
def test_out_of_fold_values_do_not_see_a_copy_of_their_row(problem):
    table = create_duplicated_table(problem)
    table = table.assign(street=table.index.astype(str), batch=np.arange(len(table)) % 9 / 2)
    pipeline = FeaturePipeline(
        [Feature("street", TargetEncoder())], target="y", exclude=["batch"], problem=problem
    )
    assert abs(np.corrcoef(pipeline.fit_transform(table)[:, 0], table["y"])[0, 1]) < 0.15


@pytest.mark.parametrize("problem", PROBLEMS)
def test_duplicates_change_neither_the_gain_nor_its_standard_error(problem):
    distinct = create_duplicated_table(problem).drop_duplicates()
    gains = [
        FeatureSelector(create_dataset(table, problem).task).compute_gain(
            FeatureMatrix("a", table[["a"]].to_numpy())
        )
        for table in (distinct, pd.concat([distinct] * 4))
    ]
    assert gains[0] == gains[1]


def test_steps_get_the_same_index_in_validation_and_in_the_pipeline():
    indexes = []

    class RecordIndex(BaseTransformer):
        def fit(self, X, y=None):
            indexes.append((X.index, y.index))
            return self

        def transform(self, X):
            return X

    table = create_duplicated_table("regression").reset_index(drop=True)
    table.loc[[0, 5], "y"] = np.nan
    dataset = create_dataset(table)
    FeaturePipeline([Feature("a", RecordIndex())], target="y").fit(table)
    assert dataset.table.index[:5].tolist() == [1, 2, 3, 4, 6]
    assert indexes[0][0].equals(dataset.table.index) and indexes[0][1].equals(dataset.target.index)
