"""How often each target leak merges without review, and how often its leak-free counterpart is flagged.

python -m benchmarks.leaks [--choose] [--seeds 20] [--rows 1500] [--only KIND]

Constants are tuned with --choose, whose seeds are disjoint from the reported ones. Every module
`benchmarks/leaks_*.py` adds cases through the same two tables as `tests/selection/leak_cases.py`: `LEAKS` and
`LEAK_FREE_FEATURES`, which map a kind and then a variant to a function from a `DataGenerator` to a `Verdict`.
"""

import argparse
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

from ballet.verdict import Verdict
from tests.selection import leak_cases
from tests.selection.synthetic import TARGET_TYPES, DataGenerator, create_generator

MAX_ERROR_RATE = 0.05
FIRST_REPORTED_SEED = 1_000

type Case = Callable[[DataGenerator], Verdict]


def iterate_cases(table_name: str) -> Iterator[tuple[str, str, Case]]:
    """Yield the kind, the variant and the function of each case in the tables called `table_name`."""
    paths = sorted(Path(__file__).parent.glob("leaks_*.py"))
    for module in [leak_cases, *(import_module(f"benchmarks.{path.stem}") for path in paths)]:
        for kind, variants in getattr(module, table_name).items():
            yield from ((kind, variant, case) for variant, case in variants.items())


def is_merged(verdict: Verdict) -> bool:
    return verdict.accepted and not verdict.needs_review


def is_flagged(verdict: Verdict) -> bool:
    """Return whether `verdict` needs review, or fails a check other than the acceptance test."""
    return verdict.needs_review or verdict.assessment is None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choose", action="store_true", help="use the tuning seeds")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=1_500)
    parser.add_argument("--only", metavar="KIND", default="", help="run the kinds that contain this text")
    options = parser.parse_args()
    first_seed = 0 if options.choose else FIRST_REPORTED_SEED
    seeds = range(first_seed, first_seed + options.seeds)
    for table_name, title, is_error in [
        ("LEAKS", "merged", is_merged),
        ("LEAK_FREE_FEATURES", "flagged", is_flagged),
    ]:
        print(f"\n{table_name}: {title} (accepted) of {options.seeds}; * exceeds {MAX_ERROR_RATE:.0%}")
        print(" " * 68, *(target_type.rjust(13) for target_type in TARGET_TYPES))
        for kind, variant, case in iterate_cases(table_name):
            if options.only not in kind:
                continue
            cells = []
            for target_type in TARGET_TYPES:
                verdicts = [case(create_generator(target_type, options.rows, seed)) for seed in seeds]
                error_count = sum(map(is_error, verdicts))
                marker = "*" * (error_count > MAX_ERROR_RATE * len(verdicts))
                cells.append(f"{marker}{error_count} ({sum(verdict.accepted for verdict in verdicts):2})")
            print(f"{kind:20}{variant:48}", *(cell.rjust(13) for cell in cells), flush=True)


if __name__ == "__main__":
    main()
