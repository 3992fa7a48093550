"""LightGBM's test loss on the raw baseline, relative to the table itself with text as LightGBM categories.

python -m benchmarks.objective.baseline [--choose] [--rows 8000] [--splits 1]

The encoding was chosen with --choose, on tables that are disjoint from the reported ones.
"""

import argparse

import numpy as np

from ballet.pipeline import FeaturePipeline
from ballet.project.baseline import create_baseline_feature
from benchmarks.objective.tables import (
    EVALUATION_TABLES,
    TUNING_TABLES,
    compute_test_loss,
    convert_to_categories,
)


def measure_lift(table, max_rows, seed):
    """Return the relative reduction in test loss from the table to the baseline, and the baseline's width."""
    frame, target = table.read_rows(max_rows, seed)
    count = len(frame) * 3 // 4
    pipeline = FeaturePipeline([create_baseline_feature()], problem=table.problem)
    baseline = pipeline.fit_transform(frame[:count], target[:count]), pipeline.transform(frame[count:])
    categories = convert_to_categories(frame)
    baseline_loss, table_loss = (
        compute_test_loss(train, target[:count], test, target[count:], table.problem)
        for train, test in (baseline, (categories[:count], categories[count:]))
    )
    return 1 - baseline_loss / table_loss, baseline[0].shape[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--splits", type=int, default=1)
    arguments = parser.parse_args()
    lifts = []
    for table in TUNING_TABLES if arguments.choose else EVALUATION_TABLES:
        lift, width = np.mean(
            [measure_lift(table, arguments.rows, seed) for seed in range(arguments.splits)], axis=0
        )
        lifts.append(lift)
        print(f"{table.source:32} {lift:+7.1%} {width:5.0f} columns", flush=True)
    print(f"Mean {np.mean(lifts):+.1%}, median {np.median(lifts):+.1%}, worst {min(lifts):+.1%}")


if __name__ == "__main__":
    main()
