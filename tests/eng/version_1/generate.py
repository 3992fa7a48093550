"""Write `saved.bin` and `expected.json`. Run this with Ballet at commit 0aa592f, never a later one.

Run it in this directory as `python - < generate.py`, so that the file stores no absolute path.
Each feature has values that a newly fitted pipeline would compute differently, or inputs that it would reject.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from ballet import Feature, eng
from ballet.pipeline import FeaturePipeline

DIRECTORY = Path(__file__).parent
ROWS = pd.DataFrame(
    {
        "user": [1, 1, 2, 3, 1, 1],
        "site": ["web", "app", "web", "web", None, "web"],
        "day": ["2024-01-10", "2024-01-12T00:00+01:00", "2024-01-09", "2024-01-03", None, "2024-01-15"],
        "joined": ["2024-01-01T12:00-05:00"] * 6,
        "spent": [1e20, 2, 3, np.inf, 5, 6],
        "note": ["घर पानी", "घर पीना", "big garden", "garden", None, "big"],
    }
)


def create_orders(offset):
    """Return daily orders, whose amounts and first day depend on `offset`."""
    days = pd.date_range("2024-01-01", periods=16, tz="UTC") - pd.Timedelta(days=offset)
    amounts = np.array([1e17, np.nan, *range(14)]) + offset
    return pd.DataFrame({"user": [1] * 13 + [2] * 3, "site": "web", "day": days, "amount": amounts})


def create_features():
    totals, timed = ["count", "sum", "mean"], ["user", "day"]
    all_statistics = [*totals, "min", "max", "median", "std", "nunique"]
    inputs_and_steps = [
        (timed, eng.Aggregate("orders", "amount", totals, time="day", window="7D", inclusive=True)),
        (timed, eng.Aggregate("orders", "amount", totals, time="day", window="-3D")),
        (timed, eng.Aggregate("orders", time="day", window=30)),
        (timed, eng.Aggregate("orders", time="day", window="3000m")),
        (timed, eng.Aggregate("orders", "amount", all_statistics, time="day")),
        (["user", "site"], eng.Aggregate("orders", "amount", all_statistics)),
        (["user", "site", "day"], eng.Lookup("orders", "amount", time="day", inclusive=True)),
        (["day", "spent"], eng.Lag(time="day")),
        (["user", "day", "spent"], eng.Rolling(2, "sum", by="user", time="day")),
        (["spent"], eng.Rolling(2, "mean")),
        (timed, eng.TimeSincePrevious("day", by="user")),
        ("day", eng.DateParts(["day", "hour"])),
        ("joined", eng.DaysSince("2023-12-31")),
        (["joined", "day"], eng.DaysBetween()),
        ("note", eng.TextVectors(3)),
    ]
    return [
        Feature(input, [step, eng.NullFiller(-1.0), eng.ValueReplacer(np.inf, -2.0)], name=f"case {index}")
        for index, (input, step) in enumerate(inputs_and_steps)
    ]


def compute_outputs(pipeline):
    return {
        "names": list(pipeline.get_feature_names_out()),
        "values": pipeline.transform(ROWS).tolist(),
        "values_with_tables": pipeline.with_tables({"orders": create_orders(2)}).transform(ROWS).tolist(),
    }


if __name__ == "__main__":
    pipeline = FeaturePipeline(create_features(), tables={"orders": create_orders(0)}).fit(ROWS)
    pipeline.save(DIRECTORY / "saved.bin")
    (DIRECTORY / "expected.json").write_text(json.dumps(compute_outputs(pipeline)) + "\n")
