"""Point-in-time windows through `FeaturePipeline`, against DuckDB and Polars: `python -m benchmarks.windows`.

Every method computes the count, sum and mean over four windows, from unsorted tables in memory to a matrix in the
order of the rows. Times are CPU seconds, the minimum of `--repeats` runs, and the results must be equal.
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl

from ballet import Feature
from ballet.eng import Aggregate, NullFiller
from ballet.pipeline import FeaturePipeline

STATISTICS = ["count", "sum", "mean"]
SECONDS_PER_YEAR = 365 * 86_400
# DuckDB's join on the key compares every pair of rows with that key, so it is skipped above this many pairs.
MAX_JOIN_PAIR_COUNT = 2e9


@dataclass(frozen=True)
class Shape:
    key_count: int = 50_000
    window_days: tuple[int, ...] = (1, 7, 30, 90)
    zipf_exponent: float = 0.0
    has_text_keys: bool = False


SHAPES = {
    "uniform": Shape(),
    "few keys": Shape(key_count=10),
    "skewed keys": Shape(zipf_exponent=1.1),
    "long windows": Shape(window_days=(90, 180, 365, 730)),
    "text keys": Shape(has_text_keys=True),
}


def create_table(shape: Shape, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    weights = np.arange(1, shape.key_count + 1) ** -shape.zipf_exponent
    keys = pd.Series(rng.choice(shape.key_count, row_count, p=weights / weights.sum()))
    seconds = rng.integers(2 * SECONDS_PER_YEAR, size=row_count).astype("timedelta64[s]")
    return pd.DataFrame(
        {
            "key": "user_" + keys.astype("str") if shape.has_text_keys else keys,
            "time": np.datetime64("2024-01-01", "us") + seconds,
            "value": rng.lognormal(size=row_count),
        }
    )


def run_ballet(rows: pd.DataFrame, events: pd.DataFrame, shape: Shape, is_split: bool = False) -> np.ndarray:
    """Use one feature per window, or with `is_split`, one per window and statistic."""
    features = [
        Feature(
            ["key", "time"],
            [Aggregate("events", "value", names, time="time", window=f"{days}D"), NullFiller()],
        )
        for days in shape.window_days
        for names in (STATISTICS if is_split else [STATISTICS])
    ]
    return FeaturePipeline(features, tables={"events": events}).fit_transform(rows)


def run_duckdb(rows: pd.DataFrame, events: pd.DataFrame, shape: Shape) -> np.ndarray:
    """Use one range join for the longest window, with a filtered aggregate per column."""
    columns = [
        f"coalesce({name}(e.value) FILTER (e.time >= r.time - INTERVAL {days} DAY), 0)"
        for days in shape.window_days
        for name in STATISTICS
    ]
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("r", rows.assign(id=np.arange(len(rows))))
        connection.register("e", events)
        result = connection.sql(
            f"SELECT {', '.join(columns)} FROM r LEFT JOIN e ON r.key = e.key AND e.time < r.time "
            f"AND e.time >= r.time - INTERVAL {max(shape.window_days)} DAY GROUP BY r.id ORDER BY r.id"
        )
        return result.df().to_numpy(float)


def run_polars(rows: pl.DataFrame, events: pl.DataFrame, shape: Shape) -> np.ndarray:
    """Use rolling sums by key over the rows and the events, stacked."""
    stacked = pl.concat(
        [
            events.with_columns(one=pl.lit(1.0), id=pl.lit(-1, pl.Int64)),
            rows.with_columns(value=pl.lit(0.0), one=pl.lit(0.0), id=pl.int_range(pl.len())),
        ]
    )
    sums = {
        f"{name}_{days}": pl.col(name)
        .rolling_sum_by("time", f"{days}d", closed="left")
        .over("key")
        .fill_null(0)
        for days in shape.window_days
        for name in ("one", "value")
    }
    result = stacked.lazy().sort("key", "time").select("id", **sums).filter(pl.col("id") >= 0).sort("id")
    return _add_means(result.drop("id").collect().to_numpy())


def run_polars_asof(rows: pl.DataFrame, events: pl.DataFrame, shape: Shape) -> np.ndarray:
    """Subtract cumulative sums found by as-of joins. One infinite value would spoil all later windows."""
    totals = events.sort("time").select(
        "key",
        "time",
        count=pl.col("value").cum_count().over("key"),
        sum=pl.col("value").cum_sum().over("key"),
    )
    rows = rows.select("key", "time").with_row_index().sort("time")
    bounds = [
        rows.with_columns(pl.col("time") - pl.duration(days=days))
        .join_asof(totals, on="time", by="key", allow_exact_matches=False, check_sortedness=False)
        .select(pl.col("count", "sum").fill_null(0))
        .to_numpy()
        for days in (0, *shape.window_days)
    ]
    return _add_means(np.hstack([bounds[0] - start for start in bounds[1:]])[rows["index"].arg_sort()])


def _add_means(counts_and_sums: np.ndarray) -> np.ndarray:
    counts, sums = counts_and_sums[:, ::2], counts_and_sums[:, 1::2]
    means = np.divide(sums, counts, out=np.zeros_like(sums), where=counts > 0)
    return np.stack([counts, sums, means], axis=2).reshape(len(counts), -1)


def measure_shape(shape: Shape, row_count: int, repeat_count: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    events, rows = create_table(shape, 10 * row_count, rng), create_table(shape, row_count, rng)
    frames = pl.from_pandas(rows), pl.from_pandas(events)
    rows = rows[["key", "time"]]
    methods = {
        "Ballet": partial(run_ballet, rows, events),
        "Ballet, 12 features": partial(run_ballet, rows, events, is_split=True),
        "Polars": partial(run_polars, *frames),
        "Polars, as-of": partial(run_polars_asof, *frames),
    }
    if (rows["key"].value_counts() * events["key"].value_counts()).sum() <= MAX_JOIN_PAIR_COUNT:
        methods["DuckDB"] = partial(run_duckdb, rows, events)
    seconds, expected = dict.fromkeys(methods, np.inf), None
    for _ in range(repeat_count):
        for name, run_method in methods.items():
            start = time.process_time()
            values = run_method(shape)
            seconds[name] = min(seconds[name], time.process_time() - start)
            expected = values if expected is None else expected
            np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-6, err_msg=name)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000, help="The side table has ten times as many.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=SHAPES, action="append")
    arguments = parser.parse_args()
    for name in arguments.only or SHAPES:
        seconds = measure_shape(SHAPES[name], arguments.rows, arguments.repeats)
        fastest_peer = min(value for method, value in seconds.items() if not method.startswith("Ballet"))
        timings = ", ".join(f"{method} {value:.2f} s" for method, value in seconds.items())
        print(f"{name}: {timings}; {fastest_peer / seconds['Ballet']:.1f}x the fastest peer", flush=True)


if __name__ == "__main__":
    main()
