import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def houses():
    """A table with the dtypes of `pd.read_csv`, and a shuffled index so that labels differ from positions."""
    generator = np.random.default_rng(0)
    row_count = 240
    return pd.DataFrame(
        {
            "area": generator.lognormal(7, 0.6, row_count).astype(int),
            "frontage": np.where(
                generator.random(row_count) < 0.2, np.nan, generator.integers(20, 120, row_count)
            ),
            "rooms": generator.integers(2, 9, row_count),
            "year": generator.integers(2000, 2012, row_count),
            "town": generator.choice(["Ames", "Boone", "Nevada", "Story"], row_count),
            "quality": generator.choice(["Ex", "Gd", "TA"], row_count),
            "alley": pd.array(generator.choice(["Grvl", "Pave", None], row_count), dtype="str"),
            "pool": np.nan,
            "street": [f"s{number}" for number in generator.integers(0, 150, row_count)],
        },
        index=generator.permutation(row_count),
    )


@pytest.fixture
def price(houses):
    noise = np.random.default_rng(1).integers(0, 20_000, len(houses))
    return (houses["area"] * 100 + (houses["town"] == "Ames") * 50_000 + noise).to_frame("price")
