"""Replay logged explorations once, into the training tensors of imitation learning."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from ballet.autoeda.actions import Action, Back, Filter, Group, Stop
from ballet.autoeda.environment import Environment, Episode, Observation
from ballet.autoeda.logs import LoggedExploration
from ballet.autoeda.policy import Policy
from ballet.autoeda.sampling import EXACT_CONTEXT_KEY, get_prior_keys
from ballet.autoeda.table import EncodedTable
from ballet.autoeda.training.batches import ACTIONS_PER_STEP, StepCollector
from ballet.errors import BalletError, suggest_closest_match

# Hand-set to bound the action space.
MAX_LOGGED_ACTIONS = 200

type Log = Sequence[LoggedExploration]


class Demonstrations:
    """The steps of `logs`, replayed on `tables`, which are keyed by table name and target.

    If `is_schema_specific` is False, no column name or filter term is retained for the policy.
    """

    def __init__(
        self,
        logs: Sequence[Log],
        tables: Mapping[tuple[str, str | None], EncodedTable],
        *,
        is_schema_specific: bool = True,
    ) -> None:
        explorations = [exploration for log in logs for exploration in log]
        for exploration in explorations:
            _validate_columns(exploration, tables[exploration.table, exploration.target])
        self.is_schema_specific = is_schema_specific
        self.columns, self.logged_actions = _extract_schema_usage(explorations if is_schema_specific else [])
        self._environments = {key: Environment(table, self.logged_actions) for key, table in tables.items()}
        self.episode_environments = [
            self._environments[exploration.table, exploration.target] for exploration in explorations
        ]
        self.episode_weights = np.array([1 / len(log) / len(logs) for log in logs for _ in log])
        self.prior_vocabulary: dict[tuple[str, str], int] = {}
        """The (context key, action key) pairs of the taken actions, numbered from 1."""
        self.skipped_action_count = 0
        no_weights = np.zeros(0)
        self._collector = StepCollector(Policy(no_weights, no_weights, no_weights), np.random.default_rng(0))
        self._prior_keys: list[list[list[tuple[str, str]]]] = []
        self._is_candidate_filter: list[bool] = []
        log_sizes: list[int] = []
        for log in logs:
            for exploration in log:
                self._replay_exploration(exploration)
            step_count = len(self._collector) - len(log_sizes)
            log_sizes += [step_count] * step_count
        if not log_sizes:
            raise BalletError("The logs have no usable action: each is invalid, repeated or selects no rows.")
        self.steps = self._collector.build_batch()
        self._log_sizes = torch.tensor(log_sizes, dtype=torch.float32)
        self.prior_indices = self._encode_prior_keys()
        """The vocabulary index of each step, context and action, or 0 for a pair outside the vocabulary."""

    def compute_step_weights(self, log_size_exponent: float) -> torch.Tensor:
        """Return normalized step weights, proportional to `log_size ** -log_size_exponent`."""
        weights = self._log_sizes**-log_size_exponent
        return weights / weights.sum()

    @property
    def term_coverage(self) -> float:
        """The fraction of the logged filters that were candidates, with add-one smoothing."""
        return (sum(self._is_candidate_filter) + 1) / (len(self._is_candidate_filter) + 1)

    def _replay_exploration(self, exploration: LoggedExploration) -> None:
        episode = Episode(self._environments[exploration.table, exploration.target])
        actions: list[Action | Stop] = [*exploration.actions, Stop()]
        for action in actions:
            observation = episode.compute_observation()
            taken_indices, is_exact = _match_action(episode, observation, action)
            if taken_indices:
                self._record_step(observation, taken_indices, is_exact)
                if isinstance(action, Filter):
                    self._is_candidate_filter.append(is_exact)
            if not isinstance(action, Stop):
                self.skipped_action_count += not taken_indices
                episode.apply_action(action, taken_indices[0] if is_exact and taken_indices else None)

    def _record_step(self, observation: Observation, taken_indices: list[int], is_exact: bool) -> None:
        stored_indices = self._collector.add_step(observation, taken_indices)
        keys = [
            [(context_key, action_keys[index]) for index in stored_indices]
            for context_key, action_keys in get_prior_keys(observation)
        ]
        self._prior_keys.append(keys)
        for context_key, action_key in (context_keys[0] for context_keys in keys):
            if is_exact or context_key != EXACT_CONTEXT_KEY:
                self.prior_vocabulary.setdefault((context_key, action_key), len(self.prior_vocabulary) + 1)

    def _encode_prior_keys(self) -> torch.Tensor:
        indices = np.zeros(
            (len(self._prior_keys), len(self._prior_keys[0]), ACTIONS_PER_STEP), dtype=np.int64
        )
        for step, keys in enumerate(self._prior_keys):
            indices[step, :, : len(keys[0])] = [
                [self.prior_vocabulary.get(key, 0) for key in context_keys] for context_keys in keys
            ]
        self._prior_keys.clear()
        return torch.from_numpy(indices)


def _match_action(
    episode: Episode, observation: Observation, action: Action | Stop
) -> tuple[list[int], bool]:
    """Return the indices in `observation` that match the logged `action`, and whether the match is exact.

    Without an exact match, all valid candidates of the same type and column match. The list is empty for an
    action that is invalid or produces no new view.
    """
    candidates = observation.candidates.actions
    if isinstance(action, Back | Stop):
        index = len(candidates) + isinstance(action, Stop)
        return [index] if observation.action_mask[index] else [], True
    if not episode.produces_new_view(action):
        return [], False
    partial_matches = [
        index
        for index, candidate in enumerate(candidates)
        if (candidate.op, candidate.column) == (action.op, action.column) and observation.action_mask[index]
    ]
    if isinstance(action, Filter):
        get_next_display, display = episode.environment.get_next_display, observation.display
        rows = get_next_display(display, action).rows
        exact_matches = [
            index for index in partial_matches if get_next_display(display, candidates[index]).rows is rows
        ]
    else:
        # A count on the same key matches if the logged aggregate is not a candidate.
        exact_matches = [
            index
            for aggregation in (_get_value_aggregation(action), None)
            for index in partial_matches
            if _get_value_aggregation(candidates[index]) == aggregation
        ]
    return (exact_matches[:1], True) if exact_matches else (partial_matches, False)


def _get_value_aggregation(action: Filter | Group) -> tuple[str, str] | None:
    return (action.agg, action.agg_column) if isinstance(action, Group) and action.agg != "count" else None


def _extract_schema_usage(explorations: Log) -> tuple[tuple[str, ...], tuple[Filter | Group, ...]]:
    """Return the logged column names, and the filters and value aggregates of two or more `explorations`."""
    action_counts = Counter(
        action
        for exploration in explorations
        for action in dict.fromkeys(exploration.actions)
        if not isinstance(action, Back)
    )
    recurring_actions = [
        action
        for action, count in action_counts.most_common()
        if count > 1 and (isinstance(action, Filter) or _get_value_aggregation(action))
    ]
    column_names = dict.fromkeys(action.column for action in action_counts)
    return tuple(column_names), tuple(recurring_actions[:MAX_LOGGED_ACTIONS])


def _validate_columns(exploration: LoggedExploration, table: EncodedTable) -> None:
    for action in exploration.actions:
        for name in (getattr(action, "column", None), getattr(action, "agg_column", None)):
            if name is not None and name not in table.columns_by_name:
                suggestion = suggest_closest_match(name, table.columns_by_name)
                raise BalletError(
                    f"A log uses column {name!r}, which is not in table {exploration.table!r}.{suggestion}"
                )
