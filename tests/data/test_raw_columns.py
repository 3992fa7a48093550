"""The encoding of the raw baseline."""

import numpy as np
import pandas as pd
import pytest

from ballet.data import raw_columns
from ballet.data.raw_columns import RawColumnEncoder


@pytest.fixture
def table():
    rows = np.arange(120)
    return pd.DataFrame(
        {
            "number": np.where(rows % 10 == 0, np.nan, rows),
            "flag": rows % 2 == 0,
            "day": pd.Series(pd.Timestamp("1970-01-01") + pd.to_timedelta(rows, "D")).dt.strftime("%Y-%m-%d"),
            "duration": pd.to_timedelta(rows * 12, "h"),
            "zip": [f"{row % 10:05d}" for row in rows],
            "identifier": [f"customer {row}" for row in rows],
            "empty": np.nan,
        }
    )


def encode(encoder, table):
    return pd.DataFrame(encoder.transform(table), columns=encoder.get_feature_names_out())


def test_each_type_is_encoded_and_identifiers_are_omitted(table):
    values = encode(RawColumnEncoder().fit(table), table)
    assert values.shape[1] == 21
    expected = {"number": 60, "number_is_missing": 1, "flag": 1, "day": 10, "duration": 5}
    expected |= {"zip_rank": 0, "zip_count": 12, "zip=00000": 1, "zip=00001": 0}
    assert values.loc[10, list(expected)].to_dict() == expected
    # `flag` alternates between the zip codes, and dominates their profiles.
    assert ((values["zip_profile_1"] > 0) == table["flag"]).all()


def test_a_row_has_the_same_values_in_any_batch_and_unseen_values_are_finite(table):
    encoder = RawColumnEncoder().fit(table)
    np.testing.assert_array_equal(encoder.transform(table.iloc[[7]]), encoder.transform(table)[[7]])
    unseen = encode(encoder, table.head(2).assign(zip=["00003x", None], day=None, number=np.inf))
    assert np.isfinite(unseen).all(axis=None)
    assert unseen["zip_rank"].tolist() == [3.5, -0.5]
    assert not unseen.filter(like="zip=").any(axis=None)


def test_a_large_output_is_sparse_with_equal_values(table, monkeypatch):
    encoder = RawColumnEncoder().fit(table)
    expected = encoder.transform(table)
    monkeypatch.setattr(raw_columns, "MAX_DENSE_CELL_COUNT", 100)
    np.testing.assert_array_equal(encoder.transform(table).toarray(), expected)
