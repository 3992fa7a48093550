"""Measures how command time grows with ten times the rows, and the peak memory of a large transform."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ballet.tables.reading import count_rows
from benchmarks.processes import BALLET, Cost, commit_contributions, measure_process

GROWTH_TARGET = 12
MEMORY_TARGET_GB = 2
ROWS_PER_FILE = 1_000_000
IMPORTS = "import numpy as np\nfrom ballet import Feature\nfrom ballet.eng.external import *\n"
ACCEPTED = {
    "size": '"size", np.log',
    "town": '"town", OneHotEncoder()',
    "plot": '"plot", [SimpleImputer(), StandardScaler()]',
    "space": '["size", "rooms"], lambda house: house["size"] / house["rooms"]',
}
CANDIDATE = '"age", None'


def create_houses(row_count: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    size, plot = rng.uniform(40, 250, row_count).round(1), rng.lognormal(6, 0.5, row_count).round()
    age, town, rooms = (
        rng.integers(0, 90, row_count),
        rng.integers(0, 12, row_count),
        rng.integers(1, 8, row_count),
    )
    return pa.table(
        {
            "size": size,
            "plot": pa.array(plot, mask=rng.random(row_count) < 0.1),
            "age": age,
            "rooms": rooms,
            "town": pa.array([f"town {number}" for number in range(12)]).take(town),
            "price": (300 + size + plot / 10 - age + 8 * town + rng.normal(0, 25, row_count)).round(2),
        }
    )


def run_ballet(directory: Path, *arguments: object) -> Cost:
    return measure_process(
        BALLET, *arguments, cwd=directory, env={"HOUSES_DATA": str(directory.parent / "train.csv")}
    )


def create_project(directory: Path, row_count: int) -> Path:
    directory.mkdir()
    pyarrow.csv.write_csv(create_houses(row_count, seed=0), directory / "train.csv")
    run_ballet(directory, "quickstart", "houses", "--data", "train.csv", "--target", "price")
    sources = {
        f"user_a/feature_{name}.py": f"{IMPORTS}feature = Feature({arguments})\n"
        for name, arguments in ACCEPTED.items()
    }
    commit_contributions(directory / "houses", sources)
    (directory / "feature_age.py").write_text(f"{IMPORTS}feature = Feature({CANDIDATE})\n")
    return directory / "houses"


def measure_growth(directory: Path, row_count: int, selected_commands: list[str] | None) -> None:
    commands = {
        "validate": ["../feature_age.py"],
        "engineer-features": ["../train.csv", "../features.csv"],
        "metrics": [],
    }
    projects = [create_project(directory / str(count), count) for count in (row_count // 10, row_count)]
    for name in selected_commands or commands:
        small_cost, large_cost = (run_ballet(project, name, *commands[name]) for project in projects)
        print(
            f"{name:18} {row_count // 10:,} rows {small_cost.seconds:.1f} s, "
            f"{row_count:,} rows {large_cost.seconds:.1f} s: "
            f"{large_cost.seconds / small_cost.seconds:.1f}x "
            f"({large_cost.cpu_seconds / small_cost.cpu_seconds:.1f}x CPU); "
            f"target {GROWTH_TARGET}x"
        )


def iterate_large_inputs(directory: Path, row_count: int) -> Iterator[Path]:
    (parts := directory / "parts").mkdir()
    starts = range(0, row_count, ROWS_PER_FILE)
    for start in starts:
        pq.write_table(
            create_houses(min(ROWS_PER_FILE, row_count - start), seed=start + 1),
            parts / f"part.{start}.parquet",
        )
    yield parts
    with pyarrow.csv.CSVWriter(directory / "rows.csv", create_houses(1, seed=0).schema) as writer:
        for start in starts:
            writer.write_table(pq.read_table(parts / f"part.{start}.parquet"))
    yield directory / "rows.csv"


def measure_memory(directory: Path, row_count: int) -> None:
    project, output = create_project(directory / "memory", 10_000), directory / "features.parquet"
    for source in iterate_large_inputs(directory, row_count):
        cost = run_ballet(project, "engineer-features", source, output)
        print(
            f"{count_rows(output):,} rows from {source.name} into {len(pq.read_schema(output))} columns: "
            f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s CPU, "
            f"peak {cost.peak_gigabytes:.2f} GB; target {MEMORY_TARGET_GB} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["growth", "memory"], help="by default, both")
    parser.add_argument("--size", type=float, default=1.0, help="the fraction of the full number of rows")
    parser.add_argument("--only", action="append", metavar="COMMAND", help="time only this command")
    parser.add_argument("--shared", help="not needed here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.part != "memory":
            measure_growth(Path(directory), int(1_000_000 * arguments.size), arguments.only)
        if arguments.part != "growth":
            measure_memory(Path(directory), int(20_000_000 * arguments.size))


if __name__ == "__main__":
    main()
