"""Repair F1 on simulated sources that disagree about flights, against a plurality vote that is given the key."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ballet.reclean import ReClean
from benchmarks.reclean.corruption import compute_f1

ATTRIBUTES = ("scheduled_departure", "departure", "scheduled_arrival", "arrival")


class Scenario(NamedTuple):
    groups: list[tuple[int, float]]
    """For each independent feed, the number of sources that copy it, and its accuracy."""
    source_name: str | None = "source"
    missing_fraction: float = 0.0


SCENARIOS = {
    "5 independent sources": Scenario([(1, accuracy) for accuracy in (0.95, 0.8, 0.55, 0.45, 0.35)]),
    "12 independent sources": Scenario([(1, accuracy) for accuracy in np.linspace(0.2, 0.9, 12)]),
    "6 equally accurate sources": Scenario([(1, 0.75)] * 6),
    "an inaccurate feed with 7 copies": Scenario(
        [(7, 0.45), (2, 0.9), (1, 0.95), (1, 0.7), (1, 0.7), (1, 0.6)]
    ),
    "5 feeds with copies, 20% missing": Scenario(
        [(7, 0.95), (5, 0.35), (7, 0.55), (3, 0.55), (3, 0.7)], "src", 0.2
    ),
    "a source column named otherwise": Scenario(
        [(1, value) for value in (0.95, 0.8, 0.55, 0.45, 0.35)], "agency"
    ),
    "no source column": Scenario([(1, 0.85)] * 6, None),
}


def simulate_sources(
    scenario: Scenario, seed: int, flight_count: int = 100
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sources' rows and the true rows. An error is off by up to 15 minutes, so errors can coincide."""
    rng, frames = np.random.default_rng(seed), []
    true_minutes = rng.integers(300, 1380, (flight_count, len(ATTRIBUTES)))

    def add_errors(minutes: np.ndarray, accuracy: float) -> np.ndarray:
        offsets = rng.choice([-1, 1], minutes.shape) * rng.geometric(0.3, minutes.shape).clip(max=15)
        return minutes + offsets * (rng.random(minutes.shape) > accuracy)

    def format_times(minutes: np.ndarray) -> pd.DataFrame:
        times = pd.DataFrame(minutes, columns=list(ATTRIBUTES)).map(
            lambda value: f"{value // 60}:{value % 60:02}"
        )
        return times.assign(flight=[f"XY-{100 + 7 * index}" for index in range(flight_count)])

    for copy_count, accuracy in scenario.groups:
        feed = add_errors(true_minutes, accuracy)
        for _ in range(copy_count):
            frame = format_times(add_errors(feed, 0.96) if copy_count > 1 else feed)
            is_missing = rng.random(true_minutes.shape) < scenario.missing_fraction
            frame[list(ATTRIBUTES)] = frame[list(ATTRIBUTES)].mask(is_missing, "")
            if scenario.source_name:
                frame[scenario.source_name] = f"site-{len(frames)}"
            frames.append(frame[rng.random(flight_count) < 0.9])
    dirty = pd.concat(frames).sample(frac=1, random_state=seed)
    return dirty.reset_index(drop=True), format_times(true_minutes).loc[dirty.index].reset_index(drop=True)


def vote_by_plurality(dirty: pd.DataFrame) -> pd.DataFrame:
    groups = dirty[list(ATTRIBUTES)].replace("", None).groupby(dirty["flight"])
    return groups.transform(lambda values: values.value_counts().idxmax() if values.notna().any() else "")


def compute_repair_f1(dirty: pd.DataFrame, repaired: pd.DataFrame, clean: pd.DataFrame) -> float:
    before, after, expected = (table[list(ATTRIBUTES)].to_numpy(object) for table in (dirty, repaired, clean))
    is_changed = before != after
    return compute_f1((is_changed & (after == expected)).sum(), is_changed.sum(), (before != expected).sum())


def report_repair_scores() -> None:
    print("Mean repair F1 of three seeds, with missing values filled. The sources are simulated.")
    for name, scenario in SCENARIOS.items():
        scores = []
        for seed in range(3):
            dirty, clean = simulate_sources(scenario, seed)
            repairs = ReClean(blanks="fill").fit(dirty).repair(dirty).text, vote_by_plurality(dirty)
            scores.append([compute_repair_f1(dirty, repaired, clean) for repaired in repairs])
        print("{}: ReClean {:.3f}, vote {:.3f}".format(name, *np.mean(scores, axis=0)), flush=True)
