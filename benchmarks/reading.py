"""Time `read_table` on a clean CSV file, compared with pyarrow's reader."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ballet.tables import read_table

TARGET_RATIO = 1.5
PART_ROWS = 100_000


def write_sample(path: Path, megabytes: int) -> None:
    """Write `megabytes` of integers, floats with missing values, categories, free text and dates to `path`."""
    rng = np.random.default_rng(0)
    words = np.array(["north", "old mill", "river bank", "High Street", "None", "east", "new town"])
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            part = {
                **{f"count{index}": rng.integers(0, 10 ** (2 * index + 2), PART_ROWS) for index in range(3)},
                **{f"size{index}": rng.lognormal(3, 1, PART_ROWS).round(2 * index + 2) for index in range(3)},
                "sparse": pa.array(rng.normal(size=PART_ROWS), mask=rng.random(PART_ROWS) < 0.1),
                "grade": rng.choice(list("ABCDE"), PART_ROWS),
                "district": rng.choice(words, PART_ROWS),
                "address": rng.integers(1, 10**5, PART_ROWS).astype(str) + " " + rng.choice(words, PART_ROWS),
                "sold": np.datetime64("2015-01-01") + rng.integers(0, 3650, PART_ROWS),
            }
            options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(part), file, options)


def measure_seconds(read: Callable[[], object]) -> tuple[float, float]:
    """Return the wall time and the CPU time of `read`."""
    wall_seconds, cpu_seconds = time.perf_counter(), time.process_time()
    read()
    return time.perf_counter() - wall_seconds, time.process_time() - cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shared", help="unused by this benchmark")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        write_sample(path := Path(directory, "clean.csv"), arguments.megabytes)
        readers = {
            "ballet, to a DataFrame": lambda: read_table(path),
            "pyarrow, to a DataFrame": lambda: pyarrow.csv.read_csv(path).to_pandas(),
            "pyarrow, to an Arrow table": lambda: pyarrow.csv.read_csv(path),
        }
        rounds = [
            {name: measure_seconds(read) for name, read in readers.items()} for _ in range(arguments.repeats)
        ]
        print(f"{path.stat().st_size / 1e6:,.0f} MB, best of {arguments.repeats}, {pa.cpu_count()} thread(s)")
    min_seconds = {name: np.min([times[name] for times in rounds], axis=0) for name in readers}
    ballet_seconds = next(iter(min_seconds.values()))
    for name, (wall_seconds, cpu_seconds) in min_seconds.items():
        wall_ratio, cpu_ratio = ballet_seconds / (wall_seconds, cpu_seconds)
        ratios = f"ballet takes {wall_ratio:.2f}x ({cpu_ratio:.2f}x CPU); target {TARGET_RATIO}x"
        print(
            f"{name:26} {wall_seconds:6.2f} s, {cpu_seconds:6.2f} s CPU  {'' if 'ballet' in name else ratios}"
        )


if __name__ == "__main__":
    main()
