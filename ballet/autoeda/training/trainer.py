"""Run the training stages in order: behavioral cloning, the prior over column names, then GAIL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from ballet.autoeda.policy import Policy
from ballet.autoeda.table import EncodedTable
from ballet.autoeda.training.adversarial import run_gail
from ballet.autoeda.training.cloning import fit_network, fit_prior
from ballet.autoeda.training.demonstrations import Demonstrations, Log
from ballet.autoeda.training.network import PolicyNetwork
from ballet.autoeda.training.settings import TrainingSettings


def build_demonstrations(logs: Sequence[Log], frames: Mapping[str, pd.DataFrame]) -> Demonstrations:
    """Replay `logs` on `frames`, which are keyed by table name."""
    keys = dict.fromkeys((exploration.table, exploration.target) for log in logs for exploration in log)
    return Demonstrations(logs, {(name, target): EncodedTable(frames[name], target) for name, target in keys})


def train_policy(
    demonstrations: Demonstrations,
    settings: TrainingSettings,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> Policy:
    """Train a policy on `demonstrations`. `on_progress` receives the completed and total stage counts."""
    completed_counts = count(1)

    def report_progress() -> None:
        if on_progress:
            on_progress(next(completed_counts), 1 + settings.adversarial_round_count)

    # The tensors are too small to benefit from threads, and one thread makes the result deterministic.
    with torch.random.fork_rng(devices=[]), threadpool_limits(1):
        torch.manual_seed(seed)
        network, expert_steps = PolicyNetwork(settings.hidden_size), demonstrations.steps
        if settings.cloning_update_count:
            fit_network(network, demonstrations, settings)
        policy = replace(network.export_policy(), term_coverage=demonstrations.term_coverage)
        if demonstrations.is_schema_specific and settings.cloning_update_count:
            prior_logits = fit_prior(network, demonstrations, settings)
            offsets = expert_steps.logit_offsets + prior_logits[demonstrations.prior_indices].sum(1)
            expert_steps = replace(expert_steps, logit_offsets=offsets)
            prior: dict[str, dict[str, float]] = {}
            for (context_key, action_key), index in demonstrations.prior_vocabulary.items():
                prior.setdefault(context_key, {})[action_key] = round(float(prior_logits[index]), 3)
            policy = replace(
                policy,
                nesting_weight=settings.nesting_weight,
                columns=demonstrations.columns,
                logged_actions=demonstrations.logged_actions,
                prior=prior,
            )
        report_progress()
        rng = np.random.default_rng(seed)
        run_gail(network, policy, expert_steps, demonstrations, settings, rng, report_progress)
        return network.export_policy(policy)
