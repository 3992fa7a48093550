"""The false alarm rate and the power of `ballet drift`, on synthetic rows and on random splits of Ames.

python -m benchmarks.drift [--fits 40] [--seed 0]
"""

import argparse
from collections import Counter
from importlib.resources import files

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from ballet import Feature
from ballet.analysis.drift import detect_drift
from ballet.eng import NullFiller
from ballet.pipeline import FeaturePipeline
from benchmarks.pipeline import WORKLOADS

TRAINING_ROW_COUNTS = (30, 300, 3000, 30_000)
NEW_ROW_COUNTS = (1, 10, 100, 1000, 100_000)
FEATURES = {
    "normal": Feature("normal", StandardScaler()),
    "skewed": Feature("skewed", None),
    "count": Feature("count", np.sqrt),
    "gaps": Feature("gaps", NullFiller()),
    "town": Feature("town", OneHotEncoder()),
    "wide": Feature("street", OneHotEncoder()),
    "street_mean": Feature("street", TargetEncoder()),
    "customer_mean": Feature("customer", TargetEncoder()),
    "customer_code": Feature("customer", OrdinalEncoder()),
    "projection": Feature(["normal", "skewed"], PCA(1)),
}
# By name: the feature that should be reported, and the change of the rows.
SHIFTS = {
    "mean +0.3 SD": ("normal", lambda rows: rows.assign(normal=rows["normal"] + 0.3)),
    "SD x1.5": ("normal", lambda rows: rows.assign(normal=rows["normal"] * 1.5)),
    "missing 10% to 19%": ("gaps", lambda rows: rows.assign(gaps=rows["gaps"].mask(rows.index % 10 == 0))),
    "5% new category": (
        "town",
        lambda rows: rows.assign(town=rows["town"].mask(rows.index % 20 == 0, "new")),
    ),
    "two streets merged": ("street_mean", lambda rows: rows.replace({"street": {"2": "1"}})),
    "target unrelated": ("normal", lambda rows: rows.assign(normal=rows["normal"].to_numpy()[::-1])),
}


def create_rows(row_count: int, generator: np.random.Generator) -> pd.DataFrame:
    rows = pd.DataFrame(
        {
            "normal": generator.normal(size=row_count),
            "skewed": generator.lognormal(0, 2, row_count),
            "count": generator.poisson(0.3, row_count),
            "gaps": np.where(generator.random(row_count) < 0.1, np.nan, generator.random(row_count)),
            "town": generator.choice(list("abcde"), row_count, p=[0.5, 0.3, 0.15, 0.045, 0.005]),
            "street": (generator.zipf(1.5, row_count) % 500).astype(str),
            "customer": generator.integers(2000, size=row_count).astype(str),
        }
    )
    signal = rows["normal"] + rows["count"] + (rows["street"] == "1") + 3 * (rows["town"] == "d")
    return rows.assign(target=signal + generator.standard_t(3, row_count))


def find_drifted(pipeline: FeaturePipeline, rows: pd.DataFrame) -> list[str]:
    return detect_drift(pipeline, [(rows, rows[pipeline.target])]).drifted_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=40, help="training tables of each size")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    generator = np.random.default_rng(arguments.seed)
    with (files("ballet.demo") / "ames.csv").open("rb") as file:
        houses = pd.read_csv(file)
    ames_features = [Feature(columns, steps) for columns, steps in WORKLOADS["all twelve"]]
    runs: Counter[str] = Counter()
    alarms: Counter[str] = Counter()

    def record_run(key: str, is_alarm: object) -> None:
        runs[key] += 1
        alarms[key] += bool(is_alarm)

    for fit_index in range(arguments.fits):
        for training_row_count in TRAINING_ROW_COUNTS:
            pipeline = FeaturePipeline(FEATURES, target="target").fit(
                create_rows(training_row_count, generator)
            )
            # The largest table takes most of the time, so only every fourth fit gets one.
            for row_count in NEW_ROW_COUNTS[: None if fit_index % 4 == 0 else -1]:
                drifted = find_drifted(pipeline, create_rows(row_count, generator))
                record_run(f"no drift, {training_row_count:,} training rows", drifted)
                record_run(f"no drift, {row_count:,} new rows", drifted)
            for name, (feature_name, shift) in SHIFTS.items() if training_row_count == 3000 else ():
                drifted = find_drifted(pipeline, shift(create_rows(1000, generator)))
                record_run(f"shift: {name}, 3,000 and 1,000 rows", feature_name in drifted)
        shuffled, cut = houses.take(generator.permutation(len(houses))), (300, 1500, 2700)[fit_index % 3]
        pipeline = FeaturePipeline(ames_features, target="price", problem="regression").fit(shuffled[:cut])
        record_run("no drift, Ames", find_drifted(pipeline, shuffled[cut:]))
    print("| Case | Runs | Reported |\n|---|---|---|")
    for key in sorted(runs):
        print(f"| {key} | {runs[key]} | {alarms[key]} |")


if __name__ == "__main__":
    main()
