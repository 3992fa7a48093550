"""The beers and hospital tables of the Raha benchmark, repaired without labels or a target."""

from itertools import product
from pathlib import Path

from ballet.reclean import ReClean
from benchmarks.reclean.corruption import compute_f1, find_differences
from benchmarks.reclean.numeric_tables import read_as_text

TARGET_REPAIR_F1 = {"beers": 0.90, "hospital": 0.93}


def report_repair_scores(shared_directory: Path) -> None:
    for (name, target_f1), blanks in product(TARGET_REPAIR_F1.items(), ("auto", "infer", "fill")):
        directory = shared_directory / "data" / "dirty-text" / name
        dirty, clean = read_as_text(directory / "dirty.csv"), read_as_text(directory / "clean.csv")
        outcome = ReClean(blanks=blanks).fit(dirty).repair(dirty)
        is_error, is_flagged = find_differences(dirty, clean), outcome.error_types > 0
        is_changed = find_differences(dirty, outcome.text)
        correct_count = (is_changed & ~find_differences(outcome.text, clean)).sum()
        detection_f1 = compute_f1((is_flagged & is_error).sum(), is_flagged.sum(), is_error.sum())
        repair_f1 = compute_f1(correct_count, is_changed.sum(), is_error.sum())
        print(
            f"{name}, blanks={blanks}: detection F1 {detection_f1:.3f}, repair F1 {repair_f1:.3f} "
            f"(target {target_f1}); {correct_count} of {is_changed.sum()} changes are correct; {is_error.sum()} errors"
        )
