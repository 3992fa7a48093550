"""The fraction of uninformative candidates that GFSSF accepts beside the raw baseline, under each objective.

python -m benchmarks.objective.junk [--rows 1000] [--seeds 3]
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

from ballet.config import SplitConfig
from ballet.config.selection import ModelConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix, Task
from ballet.data.raw_columns import RawColumnEncoder
from ballet.data.splitting import create_folds
from ballet.selection import FeatureSelector
from benchmarks.objective.tables import Table

WAGES, VISITS = Table("ISLR/Wage", "wage", excluded_columns=("logwage",)), Table("AER/NMES1988", "visits")
SCENARIOS = {
    # The table, the model, whether the rows have log-normal weights, and the split.
    "squared error": (WAGES, ModelConfig(), False, SplitConfig()),
    "two classes": (
        Table("modeldata/mlc_churn", "churn", "classification"),
        ModelConfig(),
        False,
        SplitConfig(),
    ),
    "three classes": (Table("carData/WVS", "poverty", "classification"), ModelConfig(), False, SplitConfig()),
    "weights": (WAGES, ModelConfig(), True, SplitConfig()),
    "Poisson, weights": (VISITS, ModelConfig(loss="poisson"), True, SplitConfig()),
    "gamma": (WAGES, ModelConfig(loss="gamma"), False, SplitConfig()),
    "Tweedie": (VISITS, ModelConfig(loss="tweedie"), False, SplitConfig()),
    "quantile 0.9": (WAGES, ModelConfig(loss="quantile", quantile=0.9), False, SplitConfig()),
    "group split": (
        Table("mlmRev/Hsb82", "mAch"),
        ModelConfig(),
        False,
        SplitConfig(by="group", column="school"),
    ),
    "time split": (WAGES, ModelConfig(), False, SplitConfig(by="time", column="year")),
    "LGBMRegressor": (WAGES, ModelConfig(estimator="lightgbm"), False, SplitConfig()),
}


def encode_out_of_fold(codes, task):
    values = np.full(len(codes), task.target.mean())
    for train, test in task.folds.get_splits():
        means = pd.Series(task.target[train]).groupby(codes[train]).mean()
        values[test] = means.reindex(codes[test]).fillna(task.target[train].mean())
    return values


def iterate_junk(baseline, task, rng):
    """Yield candidates that are independent of the target given the `baseline` matrix."""
    row_count = len(baseline)
    columns = baseline[:, [len(np.unique(column)) > 10 for column in baseline.T]]
    column = columns[:, np.abs(np.corrcoef(columns.T, task.target)[-1, :-1]).argmax()]
    for name, values in {
        "noise": rng.standard_normal(row_count),
        "10 noise columns": rng.standard_normal((row_count, 10)),
        "shuffled row number": rng.permutation(row_count),
        "noise category": np.eye(8)[rng.integers(8, size=row_count)],
        "monotone copy": -np.arcsinh(column),
        "copy with 1% noise": column + 0.01 * column.std() * rng.standard_normal(row_count),
        "copy with 50% noise": column + 0.5 * column.std() * rng.standard_normal(row_count),
    }.items():
        yield FeatureMatrix(name, np.reshape(values, (row_count, -1)).astype(float))
    for count in (5, 50):
        values = encode_out_of_fold(rng.integers(count, size=row_count), task)
        yield FeatureMatrix(f"target encoding of {count} noise categories", values[:, None], out_of_fold=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    proposed, accepted = Counter(), Counter()
    for seed in range(arguments.seeds):
        for index, (name, (table, model, has_weights, split)) in enumerate(SCENARIOS.items()):
            rng = np.random.default_rng([seed, index])
            frame, target = table.read_rows(arguments.rows, seed)
            weights = rng.lognormal(size=len(frame)) if has_weights else None
            task = Task(target, table.problem, create_folds(frame, target, table.problem, split), weights)
            baseline = RawColumnEncoder().fit(frame).transform(frame)
            selector = FeatureSelector(task, [FeatureMatrix(RAW_COLUMNS, baseline)], model=model)
            for candidate in iterate_junk(baseline, task, rng):
                proposed[name] += 1
                if (assessment := selector.assess(candidate)).accepted:
                    accepted[name] += 1
                    print(f"Accepted under {name}: {candidate.name}. {assessment.summary}")
        print(f"After seed {seed}: {accepted.total()} of {proposed.total()} accepted", flush=True)
    for name, count in proposed.items():
        print(f"{name:20} {accepted[name]} of {count}")


if __name__ == "__main__":
    main()
