import numpy as np
import pandas as pd
import pytest

from ballet import eng

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "replacement", "expected"),
    [
        (pd.Series([1.0, NAN]), "None", [1.0, "None"]),
        (pd.Series([NAN, NAN]), "None", ["None", "None"]),
        (pd.Series(["a", None]), 0, ["a", 0]),
        (pd.Series(["a", None], dtype="category"), "b", ["a", "b"]),
        (pd.Series([1, None], dtype="Int64"), 0.5, [1, 0.5]),
        (pd.DataFrame({"a": [1.0, NAN], "b": [None, "x"], "c": [1, 2]}), "?", [1, "?", 1, "?", "x", 2]),
        (np.array([[1.0], [NAN]]), "None", [1.0, "None"]),
        (np.array([1.0, NAN]), 0, [1.0, 0.0]),
    ],
)
def test_null_filler_widens_a_copy_of_the_same_type(cells, replacement, expected):
    filled = eng.NullFiller(replacement).fit_transform(cells)
    assert type(filled) is type(cells) and np.ravel(filled).tolist() == expected
    assert np.any(pd.isna(cells))
