"""Leave-one-table-out evaluation of trained policies on the four network tables of the A-EDA benchmark.

An exploration is valid if it has 12 actions, seven distinct non-empty views and no BACK at the root. An
invalid exploration scores 0. Policies are trained with the settings of `ballet eda train`.

Two rows approximate an unseen schema. With the column names hidden, the network has still been trained on
the same columns of other tables. With half of the columns unseen, those are removed from the training data.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ballet.autoeda.actions import Action, Back, replay_actions
from ballet.autoeda.decoding import decode_actions
from ballet.autoeda.environment import Environment, Episode
from ballet.autoeda.logs import read_log
from ballet.autoeda.metrics import METRIC_NAMES, Scorer
from ballet.autoeda.policy import Policy
from ballet.autoeda.sampling import create_environment
from ballet.autoeda.table import EncodedTable
from ballet.autoeda.training.demonstrations import Demonstrations
from ballet.autoeda.training.settings import ADVERSARIAL_ROUND_COUNT, TrainingSettings
from ballet.autoeda.training.trainer import train_policy
from ballet.tables import read_table

# The benchmark's protocol.
TABLE_NAMES = ("1", "2", "3", "4")
STEP_COUNT = 12
MIN_VIEW_COUNT = 7
SCORED_COLUMNS = (
    *("packet_number", "eth_dst", "eth_src", "highest_layer", "info_line", "ip_dst", "ip_src", "length"),
    *("sniff_timestamp", "tcp_dstport", "tcp_srcport", "tcp_stream"),
)

# The logs have one schema. To approximate another, each half of the logged columns is held out in turn.
COLUMN_HALVES = (
    {"eth_src", "eth_dst", "tcp_srcport", "tcp_dstport", "tcp_stream", "sniff_timestamp"},
    {"ip_src", "ip_dst", "highest_layer", "info_line", "length", "captured_length"},
)

CLONING_LABEL = "cloning"
GAIL_SETTINGS = TrainingSettings(adversarial_round_count=ADVERSARIAL_ROUND_COUNT)
VARIANTS = {
    "gail": ("cloning, then GAIL", GAIL_SETTINGS),
    "no-penalty": (
        "GAIL without the coherence penalty",
        replace(GAIL_SETTINGS, uses_coherence_penalty=False),
    ),
    "no-cloning": ("GAIL without cloning", replace(GAIL_SETTINGS, cloning_update_count=0)),
}
REFERENCE_SCORES = {
    "target": (0.75, 0.70, 0.65, 0.55, 0.42),
    "target on another schema": (0.55, 0.55, 0.50, 0.42, 0.38),
    "AdvEDA thesis, as published": (0.417, 0.271, 0.168, 0.078, 0.310),
}


class CyberBenchmark:
    def __init__(self, data_directory: Path) -> None:
        self.data_directory = data_directory
        frames = {name: read_table(data_directory / "cyber" / f"{name}.tsv") for name in TABLE_NAMES}
        self.tables = {name: EncodedTable(frame) for name, frame in frames.items()}
        self.scorers = {
            name: Scorer(frame, SCORED_COLUMNS, ["packet_number"]) for name, frame in frames.items()
        }
        self.logs = [read_log(data_directory / "cyber" / f"{name}.jsonl") for name in ("gold", "analysts")]
        self.references = {
            name: [exploration.actions for exploration in self.logs[0] if exploration.table == name]
            for name in TABLE_NAMES
        }

    def build_demonstrations(self, table_names: list[str]) -> Demonstrations:
        logs = [[exploration for exploration in log if exploration.table in table_names] for log in self.logs]
        return Demonstrations(logs, {(name, None): self.tables[name] for name in table_names})

    def build_partial_demonstrations(
        self, table_names: list[str], held_out_columns: set[str]
    ) -> Demonstrations:
        """Remove `held_out_columns` from the tables and the logs, and retain no column name."""
        logs = [
            [
                exploration.model_copy(update={"actions": actions})
                for exploration in log
                if exploration.table in table_names
                and (actions := remove_column_actions(exploration.actions, held_out_columns))
            ]
            for log in self.logs
        ]
        tables: dict[tuple[str, str | None], EncodedTable] = {
            (name, None): EncodedTable(self.tables[name].frame.drop(columns=list(held_out_columns)))
            for name in table_names
        }
        return Demonstrations(logs, tables, is_schema_specific=False)

    def run_policy(self, table_name: str, policy: Policy, seed: int) -> list[Action]:
        return decode_actions(create_environment(policy, self.tables[table_name]), policy, STEP_COUNT, seed)

    def sample_random_actions(self, table_name: str, seed: int) -> list[Action]:
        """Sample an action type, then an action of that type, uniformly. Reject invalid explorations."""
        rng, environment = np.random.default_rng(seed), Environment(self.tables[table_name])
        while True:
            episode = Episode(environment)
            for _ in range(STEP_COUNT):
                actions = [*environment.action_space.get_candidates(episode.stack[-1]).actions, Back()]
                op = rng.choice(sorted({action.op for action in actions}))
                actions = [action for action in actions if action.op == op]
                episode.apply_action(actions[rng.integers(len(actions))])
            if self.is_valid(table_name, episode.actions):
                return episode.actions

    def is_valid(self, table_name: str, actions: list[Action]) -> bool:
        views = [view for view in self.scorers[table_name].compute_tokens(actions) if view is not None]
        depths = [1, *(len(stack) for _, stack in replay_actions(actions))]
        has_back_at_root = any(before == after for before, after in pairwise(depths))
        has_valid_views = len(set(views)) == len(views) > MIN_VIEW_COUNT and not any(
            view.is_empty for view in views
        )
        return len(actions) == STEP_COUNT and has_valid_views and not has_back_at_root

    def compute_scores(self, table_name: str, actions: list[Action]) -> np.ndarray:
        return np.array(list(self.scorers[table_name].score(actions, self.references[table_name]).values()))

    def compute_max_metric_error(self) -> float:
        """Return the largest difference from the scores that the benchmark's own code computed."""
        path = self.data_directory / "metric-cases.jsonl"
        cases = map(json.loads, path.read_text().splitlines())
        expected = [[case["scores"][name] for name in METRIC_NAMES] for case in cases]
        actual = np.array([self.compute_scores(case.table, case.actions) for case in read_log(path)])
        return float(np.abs(actual - expected).max())


def remove_column_actions(actions: Sequence[Action], column_names: set[str]) -> list[Action]:
    """Remove each action that uses one of `column_names`, with its `Back`. Its children move up a level."""
    remaining: list[Action] = []
    is_removed_stack: list[bool] = []
    for action in actions:
        if isinstance(action, Back):
            is_removed = is_removed_stack.pop() if is_removed_stack else True
        else:
            is_removed = not column_names.isdisjoint([action.column, getattr(action, "agg_column", None)])
            is_removed_stack.append(is_removed)
        if not is_removed:
            remaining.append(action)
    return remaining


def evaluate_held_out_table(
    benchmark: CyberBenchmark, table_name: str, seed_count: int, variants: dict[str, TrainingSettings]
) -> dict[str, list[np.ndarray]]:
    """Return each method's scores on `table_name`, after training on the other tables."""
    training_names = [name for name in TABLE_NAMES if name != table_name]
    demonstrations = benchmark.build_demonstrations(training_names)
    scores: dict[str, list[np.ndarray]] = {}
    for seed in range(seed_count):
        policies = {
            label: train_policy(demonstrations, settings, seed) for label, settings in variants.items()
        }
        policies["column names hidden"] = replace(
            policies[CLONING_LABEL], columns=(), logged_actions=(), prior={}
        )
        explorations = {
            label: benchmark.run_policy(table_name, policy, seed) for label, policy in policies.items()
        }
        explorations["random valid actions"] = benchmark.sample_random_actions(table_name, seed)
        for label, actions in explorations.items():
            is_valid = benchmark.is_valid(table_name, actions)
            scores.setdefault(label, []).append(benchmark.compute_scores(table_name, actions) * is_valid)
    for held_out_columns in COLUMN_HALVES:
        demonstrations = benchmark.build_partial_demonstrations(training_names, held_out_columns)
        for seed in range(seed_count):
            actions = benchmark.run_policy(
                table_name, train_policy(demonstrations, TrainingSettings(), seed), seed
            )
            scores.setdefault("half of the columns unseen", []).append(
                benchmark.compute_scores(table_name, actions) * benchmark.is_valid(table_name, actions)
            )
    scores["gold exploration of another table"] = [
        benchmark.compute_scores(table_name, actions)
        for name in training_names
        for actions in benchmark.references[name]
    ]
    return scores


def format_row(label: str, scores: ArrayLike) -> str:
    return f"{label:<40}" + "".join(f"{score:>10.3f}" for score in np.asarray(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--variants", nargs="*", choices=VARIANTS, default=["gail"], help="GAIL variants to train"
    )
    options = parser.parse_args()
    benchmark = CyberBenchmark(options.shared / "data" / "eda")
    print(f"Maximum error on the metric cases: {benchmark.compute_max_metric_error():.1e} (target 1e-6)")
    variants = {CLONING_LABEL: TrainingSettings()} | dict(VARIANTS[name] for name in options.variants)
    table_scores = [evaluate_held_out_table(benchmark, name, options.seeds, variants) for name in TABLE_NAMES]

    print(" " * 40 + "".join(f"{name:>10}" for name in METRIC_NAMES))
    for label in table_scores[0]:
        scores = np.array([scores_by_label[label] for scores_by_label in table_scores])
        invalid_count = int((scores.sum(axis=2) == 0).sum())
        print(format_row(label, scores.mean(axis=(0, 1))), f"  {invalid_count} invalid" * bool(invalid_count))
    for label, reference_scores in REFERENCE_SCORES.items():
        print(format_row(label, reference_scores))
    cloning_scores = np.array([scores_by_label[CLONING_LABEL] for scores_by_label in table_scores])
    print(format_row("cloning: standard deviation over seeds", cloning_scores.mean(axis=0).std(axis=0)))
    for name, scores in zip(TABLE_NAMES, cloning_scores, strict=True):
        print(format_row(f"cloning: table {name}", scores.mean(axis=0)))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
