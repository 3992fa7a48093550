"""Evaluate a policy on an observation with NumPy, and sample an action from it."""

import json
from functools import cache

import numpy as np

from ballet.autoeda.actions import Filter, Group, State
from ballet.autoeda.environment import Environment, Episode, Observation
from ballet.autoeda.policy import Policy
from ballet.autoeda.table import EncodedTable

# Hand-set heuristic: with a target, the logit difference between the largest effect size and no effect.
TARGET_EFFECT_LOGITS = 4.0
# The context key of the prior whose action keys include the filter term or the aggregate function.
EXACT_CONTEXT_KEY = "exactly"


def matches_schema(policy: Policy, table: EncodedTable) -> bool:
    """Return whether `table` has more than half of the columns in the training logs of `policy`."""
    return 2 * sum(name in table.columns_by_name for name in policy.columns) > len(policy.columns)


def create_environment(policy: Policy, table: EncodedTable) -> Environment:
    return Environment(table, policy.logged_actions if matches_schema(policy, table) else ())


def compute_logit_offsets(policy: Policy, observation: Observation) -> np.ndarray:
    """Return the logit terms that are added to the network's: the effect on the target, and the prior."""
    table = observation.display.table
    offsets = np.zeros(len(observation.action_mask))
    if table.target:
        offsets[:-2] = TARGET_EFFECT_LOGITS * (observation.candidates.effect_sizes - 0.5)
    if policy.prior and matches_schema(policy, table):
        for context_key, action_keys in get_prior_keys(observation):
            if weights := policy.prior.get(context_key):
                offsets += [weights.get(action_key, 0.0) for action_key in action_keys]
    return offsets


def sample_action(
    policy: Policy, episode: Episode, observation: Observation, rng: np.random.Generator
) -> tuple[int, np.ndarray] | None:
    """Return a sampled action's index and the probabilities of all actions, or None if none is valid.

    A sampled action that produces no new view is removed from `observation.action_mask` and resampled.
    """
    activations = np.tanh(observation.features @ policy.hidden_weights + policy.hidden_bias)
    logits = activations @ policy.output_weights + compute_logit_offsets(policy, observation)
    actions = observation.candidates.actions
    while observation.action_mask.any():
        masked_logits = np.where(observation.action_mask, logits, -np.inf)
        weights = np.exp(masked_logits - masked_logits.max())
        index = int(np.searchsorted(np.cumsum(weights), rng.random() * weights.sum(), side="right"))
        if index >= len(actions) or episode.produces_new_view(actions[index]):
            return index, weights / weights.sum()
        observation.action_mask[index] = False
    return None


def get_prior_keys(observation: Observation) -> list[tuple[str, list[str]]]:
    """Return each context key of `observation`, paired with the action key of every action.

    The keys index `Policy.prior`, and are part of the policy file format.
    """
    key_pairs = [*map(_get_action_keys, observation.candidates.actions), ("back", "back"), ("stop", "stop")]
    column_keys, exact_keys = ([pair[index] for pair in key_pairs] for index in (0, 1))
    last_column_key, path_key = _get_context_keys(observation.display.state)
    return [
        ("always", column_keys),
        (EXACT_CONTEXT_KEY, exact_keys),
        (last_column_key, column_keys),
        (path_key, column_keys),
    ]


@cache
def _get_action_keys(action: Filter | Group) -> tuple[str, str]:
    """Return the key of the action's type and column, and the key that also includes its arguments."""
    if isinstance(action, Filter):
        arguments = [action.operator, action.term]
    else:
        arguments = [action.agg] if action.agg == "count" else [action.agg, action.agg_column]
    return json.dumps([action.op, action.column]), json.dumps([action.op, action.column, *arguments])


def _get_context_keys(state: State) -> tuple[str, str]:
    """Return the key of the last grouped or filtered column, and the key of all group keys."""
    filtered_columns = [condition.column for condition in state.filters]
    last_column = ["grouped", state.group_keys[-1]] if state.groups else ["filtered", *filtered_columns[-1:]]
    return json.dumps(last_column), json.dumps(["path", bool(filtered_columns), *state.group_keys])
