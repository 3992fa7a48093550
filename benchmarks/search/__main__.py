"""The lift of each method: the relative decrease of LightGBM's test loss from that of the raw columns.

python -m benchmarks.search [--choose] [--methods suggest empty ...] [--tables NAME ...] [--results FILE]

Constants are chosen with --choose, on tables that are disjoint from the reported ones. `suggest` starts from
`quickstart --baseline raw`, and `empty` from an empty project. A run adds to --results what that file lacks.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.peers import PEERS_DIRECTORY
from benchmarks.search import methods
from benchmarks.search.protocol import compute_test_loss, encode_targets
from benchmarks.search.tables import EVALUATION_TABLES, TUNING_TABLES, load_split

METHODS = {
    "raw": methods.run_raw,
    "openfe": partial(methods.run_peer, "openfe"),
    "tabprep": partial(methods.run_peer, "tabprep"),
    "baseline": methods.run_baseline,
    "suggest": partial(methods.run_suggest, ["--baseline=raw"]),
    "empty": partial(methods.run_suggest, []),
}


def read_results(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def print_summary(results: pd.DataFrame) -> None:
    losses = results.pivot(index="table", columns="method", values="loss")
    lifts = 100 * (1 - losses.drop(columns="raw").div(losses["raw"], axis=0))
    print("Lift, %", pd.concat([lifts, lifts.agg(["mean", "median", "min"])]).round(1).to_string(), sep="\n")
    for column in results.columns.intersection(["cpu_seconds", "added_width"]):
        values = results.query("method != 'raw'").pivot(index="table", columns="method", values=column)
        if not (values := values.dropna(axis=1, how="all")).empty:
            values = pd.concat([values, values.agg(["mean", "max"])])
            print(f"\n{column}", values.round(1).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--results", type=Path, default=PEERS_DIRECTORY.parent / "search.jsonl")
    arguments = parser.parse_args()
    tables = TUNING_TABLES if arguments.choose else EVALUATION_TABLES
    tables = [table for table in tables if not arguments.tables or table.name in arguments.tables]
    for table in tables:
        train, test = load_split(table)
        targets = encode_targets(train[table.target], test[table.target], table.problem)
        for method in ["raw", *arguments.methods]:
            row = {"table": table.name, "method": method}
            if not any(row.items() <= result.items() for result in read_results(arguments.results)):
                train_matrix, test_matrix, details = METHODS[method](table, train, test)
                loss = compute_test_loss(train_matrix, test_matrix, *targets, table.problem)
                with arguments.results.open("a") as file:
                    print(
                        json.dumps(row | {"loss": loss, "width": train_matrix.shape[1]} | details), file=file
                    )
    results = pd.DataFrame(read_results(arguments.results))
    print_summary(results[results["table"].isin([table.name for table in tables])])


if __name__ == "__main__":
    main()
