"""Runs Featuretools in its own environment: `featuretools_peer.py DIRECTORY KEY`. Prints its CPU seconds."""

import json
import sys
import time
from pathlib import Path

import featuretools as ft
import pandas as pd


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if table["time"].dtype.kind == "M":
        table["time"] = table["time"].astype("datetime64[ns]")
    return table


def main() -> None:
    directory, key = Path(sys.argv[1]), sys.argv[2]
    rows, history = read_table(directory / "rows.parquet"), read_table(directory / "history.parquet")
    start = time.process_time()
    entities = ft.EntitySet("task")
    entities.add_dataframe(
        pd.DataFrame({key: pd.concat([rows[key], history[key]]).unique()}), "keys", index=key
    )
    entities.add_dataframe(history, "history", index="event", make_index=True, time_index="time")
    entities.add_relationship("keys", key, "history", key)
    matrix, _ = ft.dfs(
        entityset=entities,
        target_dataframe_name="keys",
        cutoff_time=rows[[key, "time"]].rename(columns={key: "instance_id"}),
        include_cutoff_time=False,
        agg_primitives=["count", "sum", "mean", "min", "max", "std", "last"],
        trans_primitives=[],
        max_depth=1,
    )
    seconds = time.process_time() - start
    matrix.select_dtypes("number").astype(float).reset_index(drop=True).to_parquet(
        directory / "features.parquet"
    )
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
