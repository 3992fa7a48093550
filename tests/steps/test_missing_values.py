"""NaT and `pd.NA` reach every kind of step as missing values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder

from ballet import Feature


@pytest.mark.parametrize(
    "column",
    [
        pd.to_timedelta([1, 3, None], unit="h"),
        pd.to_datetime(["2024-01-01", "2024-01-03", None]),
        pd.to_datetime(["2024-01-01", "2024-01-03", None], utc=True),
    ],
)
@pytest.mark.parametrize(
    "first_step", [None, lambda times: times.astype("int64"), lambda times: times.to_numpy(times.dtype.base)]
)
def test_missing_time_is_imputed(column, first_step):
    values = Feature("time", [first_step, SimpleImputer(), MinMaxScaler()]).fit_transform(
        pd.DataFrame({"time": column})
    )
    np.testing.assert_allclose(values.ravel(), [0, 1, 0.5])


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
@pytest.mark.parametrize("values", [["a", "b", None, "a"], [True, None, False, True], [1, 2, None, 1]])
@pytest.mark.parametrize(
    "steps", [OneHotEncoder(), [SimpleImputer(strategy="most_frequent"), OrdinalEncoder()]]
)
def test_nullable_dtype_gives_the_values_of_the_default_dtype(backend, values, steps):
    table = pd.DataFrame({"value": values})
    expected = Feature("value", steps).fit_transform(table)
    actual = Feature("value", steps).fit_transform(table.convert_dtypes(dtype_backend=backend))
    np.testing.assert_array_equal(actual, expected)


def test_encoder_distinguishes_large_integers_beside_a_missing_value():
    table = pd.DataFrame({"id": pd.array([2**60, 2**60 + 1, None], dtype="Int64")})
    feature = Feature("id", OneHotEncoder()).fit(table)
    np.testing.assert_array_equal(feature.transform(table), np.eye(3))
    assert feature.transform(table[1:2]).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    "dtype", ["timedelta64[us]", "datetime64[us]", "datetime64[ns]", "datetime64[us, UTC]"]
)
def test_times_are_encoded_as_categories(dtype):
    table = pd.DataFrame({"time": pd.Series([2, 1, 0, 2]).astype(dtype).mask([False, False, True, False])})
    feature = Feature("time", OrdinalEncoder()).fit(table)
    assert feature.transform(table).ravel().tolist() == [1, 0, 2, 1]
    assert feature.transform(table[3:]).tolist() == [[1]]
