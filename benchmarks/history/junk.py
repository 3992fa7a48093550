"""The fraction of uninformative candidates that the `model` estimator accepts on panels that are split by time.

python -m benchmarks.history.junk [--seeds 4] [--first-seed 0]
"""

import argparse
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ballet.config import SplitConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix, Task
from ballet.data.raw_columns import RawColumnEncoder
from ballet.data.splitting import create_folds
from ballet.selection import FeatureSelector
from benchmarks.history.tasks import TASKS

# The task, and how many of its entities and of its latest periods are used.
PANELS = [
    ("Males", 300, 3),
    ("Males", 200, 6),
    ("LaborSupply", 150, 8),
    ("Guns", 51, 5),
    ("Guns", 51, 23),
    ("SumHes", 40, 26),
    ("txhousing", 12, 80),
]
REGION_COUNT = 4


def create_panel(name: str, entity_count: int, period_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return rows of the task `name` in time order, with its key renamed to "key"."""
    task = TASKS[name]()
    rows = task.rows.rename(columns={task.key: "key"}).sort_values("time", kind="stable")
    is_selected = rows["key"].isin(rng.permutation(np.array(rows["key"].unique()))[:entity_count])
    return rows[is_selected & rows["time"].isin(rows["time"].unique()[-period_count:])].reset_index(drop=True)


def generate_junk(rows: pd.DataFrame, rng: np.random.Generator) -> Iterator[FeatureMatrix]:
    """Yield candidates that are drawn independently of the target."""
    entities, periods = (pd.factorize(rows[name])[0] for name in ("key", "time"))

    def draw_grid() -> np.ndarray:
        return rng.standard_normal((entities.max() + 1, periods.max() + 1))

    for name, values in {
        "noise": draw_grid()[entities, periods],
        "random walk per entity": draw_grid().cumsum(axis=1)[entities, periods],
        "common random walk": draw_grid().cumsum(axis=1)[0, periods],
        "noise per period": draw_grid()[0, periods],
        "noise per entity": draw_grid()[entities, 0],
        "noise per region and period": draw_grid()[entities % REGION_COUNT, periods],
    }.items():
        yield FeatureMatrix(name, values[:, None])


def create_problem(rows: pd.DataFrame) -> tuple[Task, FeatureMatrix]:
    table, target = rows.drop(columns="y"), rows["y"].to_numpy(float)
    folds = create_folds(table, target, "regression", SplitConfig(by="time", column="time"))
    baseline = RawColumnEncoder().fit(table).transform(table)
    return Task(target, "regression", folds), FeatureMatrix(RAW_COLUMNS, baseline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    proposed, accepted = Counter(), Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        for index, panel in enumerate(PANELS):
            rng = np.random.default_rng([seed, index])
            rows = create_panel(*panel, rng)
            task, baseline = create_problem(rows)
            selector = FeatureSelector(task, [baseline])
            for candidate in generate_junk(rows, rng):
                proposed[candidate.name] += 1
                if (assessment := selector.assess(candidate)).accepted:
                    accepted[candidate.name] += 1
                    print(f"Accepted on {panel}: {candidate.name}. {assessment.summary}")
        print(f"After seed {seed}: {accepted.total()} of {proposed.total()} accepted", flush=True)
    for name, count in proposed.items():
        print(f"{name:30} {accepted[name]} of {count}")


if __name__ == "__main__":
    main()
