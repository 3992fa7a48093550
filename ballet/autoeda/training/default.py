"""Train the bundled default policy, on synthetic tables only.

Run `python -m ballet.autoeda.training.default` after changing the policy's features or the table generator.
"""

from dataclasses import replace

import numpy as np

from ballet.autoeda.logs import LoggedExploration
from ballet.autoeda.policy import DEFAULT_POLICY_PATH
from ballet.autoeda.synthetic import TableSpec, generate_table, simulate_expert
from ballet.autoeda.table import EncodedTable
from ballet.autoeda.training.demonstrations import Demonstrations
from ballet.autoeda.training.settings import TrainingSettings
from ballet.autoeda.training.trainer import train_policy

# Hand-set. benchmarks/eda_planted.py evaluates the resulting policy on tables from another seed.
SETTINGS = TrainingSettings(cloning_update_count=2000, weight_l2_penalty=3e-4, adversarial_round_count=20)
TABLE_COUNT = 240
EXPLORATIONS_PER_TABLE = 3
TARGET_PROBABILITY = 0.35


def _sample_table_spec(rng: np.random.Generator) -> TableSpec:
    categorical_count, numeric_count = int(rng.integers(1, 8)), int(rng.integers(1, 8))
    text_count = int(rng.integers(0, 3))
    column_count = categorical_count + numeric_count + text_count
    return TableSpec(
        row_count=int(rng.choice([300, 1000, 3000])),
        categorical_count=categorical_count,
        numeric_count=numeric_count,
        text_count=text_count,
        associated_pair_count=int(rng.integers(0, min(column_count, 9) + 1)),
        odds_ratio=float(np.exp(rng.uniform(np.log(4), np.log(40)))),
        has_target=bool(rng.random() < TARGET_PROBABILITY),
    )


def _generate_demonstrations(table_count: int, rng: np.random.Generator) -> Demonstrations:
    tables, log = {}, []
    for name in map(str, range(table_count)):
        synthetic = generate_table(_sample_table_spec(rng), rng)
        tables[name, synthetic.target] = EncodedTable(synthetic.frame, synthetic.target)
        log += [
            LoggedExploration(table=name, target=synthetic.target, actions=actions)
            for actions in simulate_expert(synthetic, rng, EXPLORATIONS_PER_TABLE)
        ]
    return Demonstrations([log], tables, is_schema_specific=False)


if __name__ == "__main__":
    policy = train_policy(_generate_demonstrations(TABLE_COUNT, np.random.default_rng(0)), SETTINGS)
    replace(policy, prefers_diversity=True).save(DEFAULT_POLICY_PATH)
    print(f"Wrote {DEFAULT_POLICY_PATH}")
