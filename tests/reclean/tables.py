import numpy as np
import pandas as pd

TOWNS = ["Birmingham", "Sheffield", "Leicester", "Coventry", "Bradford", "Plymouth", "Norwich", "Exeter"]
FAST_TOOLS = ["mean", "median", "mode", "em-50", "group-mean", "dependency", "spelling", "number", "leave"]


def make_people(row_count=300, seed=0):
    """Return a table in which weight is linear in height, and postcode determines town."""
    rng = np.random.default_rng(seed)
    height, district = rng.normal(172, 9, row_count), rng.integers(0, 16, row_count)
    return pd.DataFrame(
        {
            "height": height.round(1),
            "weight": (0.9 * height - 85 + rng.normal(0, 1.5, row_count)).round(1),
            "age": rng.integers(18, 80, row_count),
            "postcode": [f"P{number:02}" for number in district * 5],
            "town": np.array(TOWNS)[district // 2],
        }
    )


def make_target(table, seed=0):
    noise = np.random.default_rng(seed + 100).normal(0, 3, len(table))
    return (2 * table["weight"] - 0.5 * table["age"] + noise).round(2).rename("outcome")


def overwrite_cells(table, column, texts_by_row):
    """Return `table` as text, with the cells of `column` in `texts_by_row` replaced."""
    table = table.astype(str)
    table.loc[list(texts_by_row), column] = list(texts_by_row.values())
    return table


def make_dirty_people(row_count=300, seed=0):
    """Return the table of `make_people` as text with errors, and the table without them."""
    clean, rng = make_people(row_count, seed), np.random.default_rng(seed + 1)
    dirty = clean.astype(str)
    for column in ("height", "weight", "age"):
        for row in rng.choice(row_count, row_count // 12, replace=False):
            text = dirty.at[row, column]
            dirty.at[row, column] = rng.choice(
                ["", "N/A", "-999", "oops", f"{text}#", f"{text[0]};{text[1:]}"]
            )
    for row in rng.choice(row_count, row_count // 30, replace=False):
        dirty.at[row, "town"] = dirty.at[row, "town"][:-1]
    return dirty, clean
