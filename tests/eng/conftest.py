import numpy as np
import pandas as pd
import pytest

from tests.steps.conftest import houses, price  # noqa: F401


@pytest.fixture
def sales():
    days = ["2024-01-04", "2024-01-01", "2024-01-02", "2024-01-09", "2024-01-03"]
    return pd.DataFrame(
        {"shop": list("aabab"), "day": days, "sold": [4.0, 1, np.nan, 9, 3]}, index=[7, 7, 1, 0, 3]
    )
