"""python -m benchmarks.reclean [--shared ../shared] [BENCHMARK ...]"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.reclean import (
    ablation,
    conflicting_records,
    numeric_tables,
    real_tables,
    speed,
    text_tables,
    tools,
    unmodified_tables,
)

BENCHMARKS = {
    "numbers": lambda arguments: numeric_tables.report_held_out_scores(arguments.shared),
    "text": lambda arguments: text_tables.report_repair_scores(arguments.shared),
    "unmodified": lambda _: unmodified_tables.report_overwritten_values(),
    "records": lambda _: conflicting_records.report_repair_scores(),
    "clean": lambda _: real_tables.report_false_positives(),
    "corrupted": lambda _: real_tables.report_detection_scores(),
    "ablation": lambda _: ablation.report_ablations(),
    "tools": lambda _: tools.report_relative_errors(),
    "authors": lambda arguments: numeric_tables.report_published_protocol(arguments.shared, arguments.rates),
    "speed": lambda arguments: speed.report_missforest_ratio(arguments.shared, arguments.table),
    "large": lambda _: speed.report_scaling(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="the benchmarks to run; by default all")
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument(
        "--table", choices=numeric_tables.TARGETS, default="nasa", help="the table for `speed`"
    )
    parser.add_argument(
        "--rates",
        type=int,
        nargs="+",
        default=numeric_tables.ERROR_RATES,
        help="the error rates for `authors`",
    )
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.names or BENCHMARKS:
            print(f"\n== {name}", flush=True)
            BENCHMARKS[name](arguments)
