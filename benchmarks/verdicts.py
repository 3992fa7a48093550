"""The default rule's false positive rate and power on the synthetic cases of `tests/selection/cases.py`.

python -m benchmarks.verdicts [--rows 300 3000 100000] [--seeds 40]
"""

import argparse
from dataclasses import replace

import numpy as np

from ballet.data.arrays import FeatureMatrix, Folds
from ballet.selection import FeatureSelector
from tests.selection.cases import CASES, assess_null_features
from tests.selection.synthetic import TARGET_TYPES, create_generator

MAX_FULL_RUN_ROW_COUNT = 10_000
"""Larger tables run with fewer seeds and draws, to limit the run time."""


def assess_structured_features(seed_count: int) -> dict[str, list[bool]]:
    """Return the decisions on noise with the target's dependence structure, and on a predictive random walk."""
    group_decisions, independent_decisions, predictive_decisions = [], [], []
    for seed in range(seed_count):
        generator = create_generator("regression", 1_000, seed)
        rng, group_ids = generator.rng, generator.draw_categories(30)
        task = generator.create_task(rng.standard_normal(30)[group_ids])
        selector = FeatureSelector(replace(task, folds=Folds("group", group_ids % 5, group_ids)))
        for _ in range(10):
            noise = FeatureMatrix("noise", rng.standard_normal((30, 1))[group_ids])
            group_decisions.append(selector.assess(noise).accepted)

        time_ranks = np.arange(generator.row_count)
        time_folds = Folds("time", time_ranks // 200, time_ranks)
        task = generator.create_task(0.1 * generator.draw_normal().cumsum())
        selector = FeatureSelector(replace(task, folds=time_folds))
        for _ in range(10):
            noise = FeatureMatrix("noise", generator.draw_normal().cumsum(axis=0))
            independent_decisions.append(selector.assess(noise).accepted)

        random_walk = generator.draw_normal().cumsum(axis=0)
        task = generator.create_task(random_walk / random_walk.std())
        selector = FeatureSelector(replace(task, folds=time_folds))
        predictive_decisions.append(selector.assess(FeatureMatrix("random_walk", random_walk)).accepted)
    return {
        "group-level noise, split by group": group_decisions,
        "independent random walk, split by time": independent_decisions,
        "predictive random walk (target: all)": predictive_decisions,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 3_000, 100_000])
    parser.add_argument("--seeds", type=int, default=40, help="divided by 20 above 10,000 rows")
    parser.add_argument("--only", choices=["false-positives", "power"])
    options = parser.parse_args()
    for row_count in options.rows:
        is_full_run = row_count <= MAX_FULL_RUN_ROW_COUNT
        seed_count, draws_per_seed = (options.seeds, 4) if is_full_run else (max(options.seeds // 20, 2), 1)
        print(f"\n{row_count:,} rows".ljust(45), *(target_type.rjust(14) for target_type in TARGET_TYPES))
        if options.only != "power":
            print("false positives (target: at most 1%)")
            results = [
                assess_null_features(target_type, row_count, seed_count, draws_per_seed)
                for target_type in TARGET_TYPES
            ]
            for name in results[0]:
                _print_counts(name, [result[name] for result in results])
            _print_counts("all null features", [sum(result.values(), []) for result in results])
        if options.only != "false-positives":
            print("correct decisions (target: all)")
            seeds = [[seed, row_count] for seed in range(seed_count)]
            for name, check_case in CASES.items():
                outcomes = [
                    [check_case(create_generator(target_type, row_count, seed)) for seed in seeds]
                    for target_type in TARGET_TYPES
                ]
                _print_counts(name, outcomes)
    if options.only != "power":
        print("\naccepted, when the target has the same dependence structure")
        for name, decisions in assess_structured_features(options.seeds).items():
            _print_counts(name, [decisions])


def _print_counts(name: str, outcome_lists: list[list[bool]]) -> None:
    counts = (f"{sum(outcomes)}/{len(outcomes)}".rjust(14) for outcomes in outcome_lists)
    print(f"  {name}".ljust(44), *counts, flush=True)


if __name__ == "__main__":
    main()
