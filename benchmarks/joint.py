"""The joint pass of `ballet reconsider`: its false positives, and the part of many small gains that it recovers.

python -m benchmarks.joint [--seeds 30] [--rows 2000]
"""

import argparse
from dataclasses import replace

import numpy as np

from ballet.data.arrays import FeatureMatrix, Folds
from ballet.selection import FeatureSelector
from ballet.selection.joint import select_jointly
from tests.selection.cases import create_null_features
from tests.selection.synthetic import TARGET_TYPES, create_generator, split_columns

WEAK_Z_SCORE = 2.2
"""The expected z-score of a weak feature in regression. Acceptance by itself needs about 3."""


def count_null_selections(target_type: str, row_count: int, seed: int) -> dict[str, tuple[int, int]]:
    """Return the counts of selected and of proposed null features, for each kind of pool."""
    generator = create_generator(target_type, row_count, [seed, row_count])
    selector = generator.create_selector(5 * (seed % 2))
    mixed = [
        replace(feature, name=f"{name} {draw}")
        for draw in range(8)
        for name, feature in create_null_features(generator, selector.task).items()
    ]
    copies = np.repeat(generator.draw_normal(5), 10, axis=1) + 0.1 * generator.draw_normal(50)
    group_ids, time_ranks = generator.draw_categories(30), np.arange(row_count)
    group_task = generator.create_task(generator.rng.standard_normal(30)[group_ids])
    time_task = generator.create_task(0.1 * generator.draw_normal().cumsum())
    pools = {
        "3 noise columns": (selector, split_columns(generator.draw_normal(3), "noise")),
        "100 noise columns": (selector, split_columns(generator.draw_normal(100), "noise")),
        "56 null features of 7 kinds": (selector, mixed),
        "5 noise columns, 10 near-copies each": (selector, split_columns(copies, "noise")),
        "20 group-level columns, split by group": (
            FeatureSelector(replace(group_task, folds=Folds("group", group_ids % 5, group_ids))),
            split_columns(generator.rng.standard_normal((30, 20))[group_ids], "noise"),
        ),
        "20 random walks, split by time": (
            FeatureSelector(replace(time_task, folds=Folds("time", time_ranks * 5 // row_count, time_ranks))),
            split_columns(generator.draw_normal(20).cumsum(axis=0), "noise"),
        ),
    }
    return {name: (len(select_jointly(*pool).selected), len(pool[1])) for name, pool in pools.items()}


def count_weak_selections(weak_count: int, noise_count: int, row_count: int, seed: int) -> list[int]:
    """Return the counts of weak features accepted singly and then jointly, and of noise selected jointly."""
    generator = create_generator("regression", row_count, seed)
    weak_columns = generator.draw_normal(weak_count)
    selector = FeatureSelector(
        generator.create_task(weak_columns.sum(axis=1) * WEAK_Z_SCORE / row_count**0.5)
    )
    rejected: list[FeatureMatrix] = []
    for feature in split_columns(weak_columns) + split_columns(generator.draw_normal(noise_count), "noise"):
        (selector.add if selector.assess(feature).accepted else rejected.append)(feature)
    single_count = sum(feature.name.startswith("x") for feature in selector.accepted)
    names = [feature.name for feature in select_jointly(selector, rejected).selected]
    joint_count = sum(name.startswith("x") for name in names)
    return [single_count, single_count + joint_count, len(names) - joint_count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--rows", type=int, default=2_000)
    options = parser.parse_args()
    seeds = range(options.seeds)
    results = [count_null_selections(TARGET_TYPES[seed % 3], options.rows, seed) for seed in seeds]
    print("Null features selected (target: at most 1%)")
    for name in results[0]:
        selected_count, proposed_count = np.sum([result[name] for result in results], axis=0)
        print(f"  {name:42}{selected_count} of {proposed_count}", flush=True)
    print("Weak features: mean count accepted singly, and after the joint pass")
    for weak_count, noise_count in [(10, 0), (40, 0), (40, 40), (20, 200)]:
        counts = [count_weak_selections(weak_count, noise_count, options.rows, seed) for seed in seeds]
        single_count, joint_count, null_count = np.mean(counts, axis=0)
        print(
            f"  {weak_count} weak, {noise_count:3} noise: {single_count:4.1f} -> {joint_count:4.1f}; "
            f"noise selected {null_count:.2f} ({null_count / max(noise_count, 1):.2%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
