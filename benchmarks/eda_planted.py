"""The default policy's recall of planted associations on unseen tables, and its false positives on noise.

An association is detected if a step with a significant finding involves both of its columns, and each of
that step's filters on either column has an absolute correlation of at least 0.5 with the planted pattern.
"""

import argparse

import numpy as np
import pandas as pd

from ballet.autoeda import Exploration, explore
from ballet.autoeda.filtering import evaluate_filter
from ballet.autoeda.synthetic import (
    PlantedAssociation,
    SyntheticTable,
    TableSpec,
    compute_phi_coefficient,
    generate_table,
)

# The default policy's training tables use seed 0.
DEFAULT_SEED = 2
# Cohen's convention for a large effect.
MIN_FILTER_CORRELATION = 0.5


def is_detected(
    association: PlantedAssociation,
    synthetic: SyntheticTable,
    exploration: Exploration,
    min_correlation: float = MIN_FILTER_CORRELATION,
) -> bool:
    pattern_masks = {
        association.cause: synthetic.patterns[association.cause].to_numpy() == association.cause_pattern,
        association.effect: synthetic.patterns[association.effect].to_numpy() == association.effect_pattern,
    }
    for step in exploration.steps:
        comparison = step.comparison
        if step.finding.is_significant and pattern_masks.keys() <= set(comparison.column_names):
            correlations = (
                compute_phi_coefficient(
                    evaluate_filter(synthetic.frame[condition.column], condition),
                    pattern_masks[condition.column],
                )
                for condition in (*comparison.filters, comparison.outcome_filter)
                if condition and condition.column in pattern_masks
            )
            if all(abs(correlation) >= min_correlation for correlation in correlations):
                return True
    return False


def generate_non_normal_noise(rng: np.random.Generator) -> pd.DataFrame:
    """Return independent columns that are skewed, heavy-tailed, sparse, incomplete or of high cardinality."""
    row_count = int(rng.choice([60, 300, 2000]))
    return pd.DataFrame(
        {
            "lognormal": rng.lognormal(0, 2.5, row_count),
            "cauchy": rng.standard_cauchy(row_count),
            "imbalanced": (rng.permutation(row_count) < 0.04 * row_count).astype(int),
            "zero_inflated": rng.exponential(size=row_count) * (rng.random(row_count) < 0.1),
            "half_missing": np.where(rng.random(row_count) < 0.5, np.nan, rng.normal(size=row_count)),
            "zipf": rng.zipf(1.5, row_count).clip(max=200).astype(str),
            "color": rng.choice(["red", "green", "blue"], row_count),
            "poisson": rng.poisson(2, row_count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, row_count), "D"),
        }
    )


def report_recall(table_count: int, rng: np.random.Generator) -> None:
    tables = [generate_table(TableSpec(), rng) for _ in range(table_count)]
    for steps in (None, 12):
        runs = [(table, explore(table.frame, steps=steps)) for table in tables]
        cases = [
            (association, table, exploration)
            for table, exploration in runs
            for association in table.associations
        ]
        recall = np.mean([is_detected(*case) for case in cases])
        column_recall = np.mean([is_detected(*case, min_correlation=0) for case in cases])
        mean_length = np.mean([len(exploration.actions) for _, exploration in runs])
        print(
            f"steps={steps} (mean length {mean_length:.0f}): {recall:.0%} of {len(cases)} associations detected "
            f"(target 80%); {column_recall:.0%} by their columns alone"
        )


def report_false_positives(table_count: int, rng: np.random.Generator) -> None:
    findings = []
    for index in range(table_count):
        has_target = index % 2 == 1
        synthetic = generate_table(TableSpec(associated_pair_count=0, has_target=has_target), rng)
        noise = generate_non_normal_noise(rng)
        target = str(rng.choice(["lognormal", "imbalanced", "color"])) if has_target else None
        findings += explore(synthetic.frame, synthetic.target).findings
        findings += explore(noise, target, steps=20).findings
    print(f"Significant findings on {2 * table_count} tables of noise: {len(findings)} (target 0)")
    for finding in findings:
        print(f"  {finding}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", help="ignored; accepted as in the other benchmarks")
    parser.add_argument("--tables", type=int, default=30)
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    report_recall(options.tables, rng)
    report_false_positives(options.tables, rng)


if __name__ == "__main__":
    main()
