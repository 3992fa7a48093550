"""Assignment of rows to folds."""

import numpy as np
import pandas as pd
import pytest

from ballet.config import SplitConfig
from ballet.data.splitting import create_folds
from ballet.errors import BalletError


def create_test_folds(table, holdout=None, **split):
    return create_folds(table, np.zeros(len(table)), "regression", SplitConfig(**split), holdout)


@pytest.mark.parametrize("split", [{}, {"by": "group", "column": "street"}])
def test_folds_are_balanced_deterministic_and_stratified(houses, split):
    is_rare = houses["street"].isin(houses["street"].unique()[:5]).to_numpy()
    fold_ids = create_folds(houses, is_rare.astype(int), "classification", SplitConfig(**split)).fold_ids
    assert set(fold_ids[is_rare]) == set(range(5)) and np.ptp(np.bincount(fold_ids)) <= 6
    np.testing.assert_array_equal(
        create_folds(houses, is_rare, "classification", SplitConfig(**split)).fold_ids, fold_ids
    )


def test_group_is_never_split(houses):
    folds = create_test_folds(houses, by="group", column="alley")
    assert (
        pd.Series(folds.fold_ids, houses.index).groupby(houses["alley"], dropna=False).nunique() == 1
    ).all()
    assert len(folds.get_splits()) == 3


@pytest.mark.parametrize("format_year", [lambda year: year, lambda year: year.astype(str) + "-06-01"])
def test_by_time_only_earlier_rows_are_trained_on(houses, format_year):
    splits = create_test_folds(
        houses.assign(when=format_year(houses["year"])), by="time", column="when"
    ).get_splits()
    years = houses["year"].to_numpy()
    assert len(splits) == 5 and all(years[train].max() < years[test].min() for train, test in splits)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"by": "time", "column": "years"}, "Did you mean 'year'"),
        ({"by": "time", "column": "frontage"}, "is missing in"),
        ({"by": "time", "column": "town"}, "not a date"),
        ({"by": "group", "column": "pool"}, "at least two values"),
        ({"by": "holdout"}, "data.holdout"),
    ],
)
def test_invalid_split_raises_with_the_cause(houses, split, message):
    with pytest.raises(BalletError, match=message):
        create_test_folds(houses, **split)
