"""The point-in-time check on unusual tables and steps. tests/data/split_cases.py has the common ones."""

import numpy as np
import pandas as pd
import pytest

from ballet.data.context import get_fit_context
from ballet.eng import BaseTransformer, NullFiller
from ballet.feature import Feature
from tests.data.split_cases import (
    TIME_SPLIT,
    aggregate_history,
    create_history,
    create_table,
    propose_feature,
)
from tests.selection.synthetic import create_generator


def get_reasons(table, feature, **side_tables):
    verdict = propose_feature(table, feature, side_tables, split=TIME_SPLIT)
    assert verdict.accepted
    return " ".join(verdict.review_reasons)


@pytest.mark.parametrize("inclusive", [False, True])
def test_own_label_is_found_among_many_rows_with_equal_times_and_a_rare_class(inclusive):
    rng = np.random.default_rng(0)
    keys = np.tile(np.arange(2000), 10)
    times = np.repeat(pd.date_range("2024", periods=10), 2000)
    labels = (rng.random(len(keys)) < 0.01 + 0.3 * (keys < 60)).astype(int)
    table = pd.DataFrame({"t": times, "k": keys, "a": rng.normal(size=len(keys)), "y": labels})
    history = pd.DataFrame({"at": times, "k": keys, "outcome": labels})
    reasons = get_reasons(table, aggregate_history("max", inclusive=inclusive), history=history)
    assert ("own label" in reasons) == inclusive


@pytest.mark.parametrize("statistic", ["mean", "max", "min", "median"])
@pytest.mark.parametrize("seed", range(3))
def test_own_label_is_found_where_the_earlier_labels_equal_it(statistic, seed):
    table, side_tables = create_history(create_generator("two classes", 800, seed), key_count=200)
    assert "own label" in get_reasons(table, aggregate_history(statistic, inclusive=True), **side_tables)


class ExactLookup(BaseTransformer):
    """Raises KeyError for a key that the table lacks, as a sample of the table does."""

    def fit(self, X, y=None):
        self.scores_ = get_fit_context().tables["accounts"].set_index("k")["score"]
        return self

    def transform(self, X):
        return self.scores_.loc[X].to_numpy()


@pytest.mark.parametrize(("offset_hours", "is_leak"), [(-1, False), (1, True)])
def test_step_that_needs_every_key_is_checked_on_the_entire_table(offset_hours, is_leak):
    generator = create_generator(row_count=12_000)
    scores, keys = generator.draw_normal().ravel(), generator.rng.permutation(12_000)
    table = create_table(generator, scores, k=keys, t=pd.date_range("2024", periods=12_000, freq="h"))
    accounts = pd.DataFrame({"k": keys, "score": scores, "at": table["t"] + pd.Timedelta(hours=offset_hours)})
    assert ("future rows" in get_reasons(table, Feature("k", ExactLookup()), accounts=accounts)) == is_leak


def test_step_that_caches_the_table_needs_review():
    table, side_tables = create_history(create_generator())
    cache = {}

    def map_means(keys):
        if not cache:
            cache.update(get_fit_context().tables["history"].groupby("k")["outcome"].mean())
        return keys.map(cache)

    assert "not checked" in get_reasons(table, Feature("k", [map_means, NullFiller()]), **side_tables)


def test_times_that_cannot_be_compared_need_review():
    table, side_tables = create_history(create_generator())
    feature = aggregate_history().set_params(input=["k", "date"])
    table = table.assign(date=table["t"], t=range(len(table)))
    assert "cannot be compared" in get_reasons(table, feature, **side_tables)
