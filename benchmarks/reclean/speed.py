"""The CPU time of detection, repair and selection: relative to MissForest, and on large tables."""

import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer

from ballet.reclean import ReClean
from benchmarks.reclean.corruption import NUMERIC_CORRUPTIONS, corrupt_table
from benchmarks.reclean.numeric_tables import DATA_SUBDIRECTORY, read_as_text, split_target


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def report_missforest_ratio(shared_directory: Path, table_name: str) -> None:
    import_seconds = measure_cpu_seconds(lambda: import_module("torch"))
    print(f"Importing torch, once per process that trains a policy: {import_seconds:.1f} s")
    X, y = split_target(
        read_as_text(shared_directory / DATA_SUBDIRECTORY / table_name / "dirty_40.csv"), table_name
    )
    cleaner = ReClean()
    default_seconds = measure_cpu_seconds(lambda: cleaner.fit_transform(X, y))
    faithful_seconds = measure_cpu_seconds(lambda: ReClean(selection="faithful").fit_transform(X, y))
    # MissForest receives the flagged cells as NaN, so its time excludes detection.
    masked = X.mask(cleaner.detect(X)).astype(float)
    warnings.simplefilter("ignore", ConvergenceWarning)
    missforest = IterativeImputer(RandomForestRegressor(100, random_state=0), random_state=0)
    missforest_seconds = measure_cpu_seconds(lambda: missforest.fit_transform(masked))
    print(
        f"{table_name}: ReClean {default_seconds:.2f} s, MissForest {missforest_seconds:.1f} s: "
        f"{missforest_seconds / default_seconds:.1f}x faster (target 4x). "
        f"selection='faithful': {faithful_seconds:.1f} s (target about 30 s)"
    )


def _measure_large_table(row_count: int) -> str:
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(row_count, 5))
    values = (50 + 5 * (latent @ rng.normal(size=(5, 16)) + rng.normal(size=(row_count, 16)))).round(2)
    table = pd.DataFrame(values).add_prefix("x")
    levels = np.array(["northern", "southern", "eastern", "western", "central"])
    for k in range(4):
        table[f"c{k}"] = levels[np.digitize(latent[:, k], [-1, -0.3, 0.3, 1])]
    error_types = [name for name in NUMERIC_CORRUPTIONS if name not in ("noise", "other cell")]
    _, dirty, is_error = corrupt_table(table, 0.05, rng, error_types)
    y = latent.sum(axis=1) + rng.normal(size=row_count)
    seconds = measure_cpu_seconds(lambda: ReClean().fit_transform(dirty, y))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{row_count:,} rows by 20, {is_error.sum():,} errors: {seconds:.1f} s, peak {peak_gigabytes:.2f} GB"
    )


def report_scaling() -> None:
    print(
        "Target: 100,000 rows in about a minute and under 2 GB. The peak memory includes generating the table."
    )
    for row_count in (25_000, 100_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            print(executor.submit(_measure_large_table, row_count).result())
