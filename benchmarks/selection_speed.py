"""The time of one assessment with 1,000,000 rows and 100 accepted features, and with 5,000 one-hot columns.

python -m benchmarks.selection_speed [--rows 1000000]

Each case runs in a new process, whose peak memory includes the entire matrix.
"""

import argparse
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ballet.data.arrays import FeatureMatrix
from ballet.selection import FeatureSelector
from benchmarks.streams import time_call
from tests.selection.synthetic import TARGET_TYPES, create_generator, encode_one_hot

FEATURE_COUNT = 100


def write_matrix(path: Path, row_count: int) -> None:
    rng = np.random.default_rng(0)
    pq.write_table(
        pa.table({f"x{index}": rng.standard_normal(row_count) for index in range(FEATURE_COUNT)}), path
    )


def measure_many_rows(path: Path, target_type: str) -> str:
    _, read_seconds, read_cpu_seconds = time_call(lambda: pq.read_table(path).num_rows, repeat_count=2)
    pa.default_memory_pool().release_unused()
    file = pq.ParquetFile(path)
    columns = {name: file.read([name])[0].to_numpy() for name in file.schema.names}
    generator = create_generator(target_type, file.metadata.num_rows, seed=1)
    candidate = generator.draw_normal()
    task = generator.create_task(0.2 * sum(columns.values()) + 0.3 * candidate[:, 0])
    accepted = [FeatureMatrix(name, column[:, None]) for name, column in columns.items()]
    assessment, seconds, cpu_seconds = time_call(
        lambda: FeatureSelector(task, accepted).assess(FeatureMatrix("new", candidate))
    )
    return (
        f"{target_type:13} accepted: {assessment.accepted}   {seconds:.2f} s, reading {read_seconds:.2f} s: "
        f"{seconds / read_seconds:.1f}x ({cpu_seconds / read_cpu_seconds:.1f}x CPU; target under 10x)   "
        f"{_format_peak_memory()}"
    )


def measure_many_columns(target_type: str) -> str:
    generator = create_generator(target_type, 100_000)
    codes, x = generator.draw_categories(5_000), generator.draw_normal()
    selector = FeatureSelector(
        generator.create_task(0.5 * generator.rng.standard_normal(5_000)[codes] + x[:, 0]),
        [FeatureMatrix("x", x)],
    )
    assessment, seconds, _ = time_call(lambda: selector.assess(FeatureMatrix("wide", encode_one_hot(codes))))
    noise = selector.assess(FeatureMatrix("noise", encode_one_hot(generator.draw_categories(5_000))))
    return (
        f"{target_type:13} accepted: {assessment.accepted}, noise: {noise.accepted}   {seconds:.2f} s   "
        f"{_format_peak_memory()}"
    )


def _format_peak_memory() -> str:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return f"peak {peak_bytes / 1e9:.2f} GB (target under 4)"


def _run_in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    row_count = parser.parse_args().rows
    print(f"{row_count:,} rows, {FEATURE_COUNT} accepted features")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "matrix.parquet"
        _run_in_new_process(write_matrix, path, row_count)
        for target_type in TARGET_TYPES:
            print(_run_in_new_process(measure_many_rows, path, target_type), flush=True)
    print("100,000 rows, a one-hot feature of 5,000 columns")
    for target_type in TARGET_TYPES:
        print(_run_in_new_process(measure_many_columns, target_type), flush=True)


if __name__ == "__main__":
    main()
