"""Integer codes for the distinct values of a column."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray


def encode_values(column: pd.Series | ExtensionArray | np.ndarray) -> np.ndarray:
    """Return codes from 0, in order of first occurrence. A missing value counts as a value."""
    try:
        return pd.factorize(column, use_na_sentinel=False)[0]
    except TypeError, NotImplementedError:  # The cells are lists or mappings, which cannot be hashed.
        return pd.factorize(np.array([repr(cell) for cell in column], dtype=object))[0]


def count_occurrences(codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of rows that have its code."""
    return np.bincount(codes)[codes]


def find_first_rows(codes: np.ndarray) -> np.ndarray:
    """Return the position of the first row of each code. `codes` must be in order of first occurrence."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
