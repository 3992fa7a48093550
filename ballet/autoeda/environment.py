"""The exploration environment, an episode's mutable state, and the observations that a policy scores."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ballet.autoeda.actions import Action, Back, Filter, Group, State, Stop
from ballet.autoeda.candidates import DISPLAY_FEATURES, STATIC_FEATURES, ActionSpace, CandidateActions
from ballet.autoeda.displays import Display, DisplayCache
from ballet.autoeda.table import EncodedTable

# As in the AdvEDA thesis, an observation includes the last three displays.
HISTORY_LENGTH = 3

# Hand-set feature scales. Changing one invalidates the weights of saved policies.
FILTER_COVERAGE = 0.5
USE_COUNT_SCALE = 2
CONTEXT_COUNT_SCALE = 3
ACTION_COUNT_SCALE = 4

# Feature names are keys of the policy file format, so they cannot be renamed.
CONTEXT_FEATURES = (
    *("at_root", "depth", "groupings", "filters", "progress", "filters_so_far", "children_shown"),
    *("after_back", "after_filter", "after_group", "after_two_backs", "last_revealed"),
    *("best_here", "best_at_root", "has_target"),
    *(
        f"{name}_{lag}"
        for lag in range(HISTORY_LENGTH)
        for name in ("rows", "groups", "group_size", "group_variation")
    ),
)
FEATURES = (
    *("is_back", "is_stop", *STATIC_FEATURES, *DISPLAY_FEATURES),
    *("novelty", "new_strength", "near_best", "column_uses", "partner_uses", "overlap_with_used"),
    *(f"{name}_{lag}" for lag in range(HISTORY_LENGTH) for name in ("nulls", "distinct", "entropy", "role")),
    *CONTEXT_FEATURES,
)


class Environment:
    """A table with its cached displays and action space, shared by all episodes on that table."""

    def __init__(self, table: EncodedTable, logged_actions: Iterable[Filter | Group] = ()) -> None:
        self.table = table
        self.displays = DisplayCache(table)
        self.root = self.displays[State()]
        self.action_space = ActionSpace(table, self.root, logged_actions)

    def get_next_display(self, display: Display, action: Filter | Group) -> Display:
        return self.displays[display.state.apply_action(action)]


class Coverage:
    """The columns and column pairs that an exploration has displayed."""

    def __init__(self, column_count: int) -> None:
        self._pair_coverage = np.zeros((column_count, column_count))
        self.use_counts = np.zeros(column_count)

    def compute_novelty(self, candidates: CandidateActions) -> np.ndarray:
        """Return 1 minus the coverage of each candidate's column pair."""
        return 1 - self._pair_coverage[candidates.column_indices, candidates.paired_indices]

    def record_action(self, candidates: CandidateActions, index: int) -> None:
        column, paired = candidates.column_indices[index], candidates.paired_indices[index]
        self.use_counts[[column, paired]] += 1
        # A grouping displays the pair's joint distribution; a filter displays only one conditional of it.
        increment = FILTER_COVERAGE if candidates.is_filter[index] else 1.0
        coverage = min(1, self._pair_coverage[column, paired] + increment)
        self._pair_coverage[column, paired] = self._pair_coverage[paired, column] = coverage


@dataclass(frozen=True)
class Observation:
    """A policy's input at one step. The arrays have a row per candidate, then for `Back` and for `Stop`."""

    display: Display
    candidates: CandidateActions
    features: np.ndarray
    action_mask: np.ndarray

    def get_action(self, index: int) -> Action | Stop:
        offset = index - len(self.candidates.actions)
        return self.candidates.actions[index] if offset < 0 else (Back(), Stop())[offset]


class Episode:
    """The state of one exploration in `environment`."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.stack = [environment.root]
        self.actions: list[Action] = []
        self._history = [environment.root]
        self._coverage = Coverage(len(environment.table.columns))
        self._visited_views = {environment.root.view_key}
        self._taken_indices: dict[Display, list[int]] = {}
        self._last_action_had_effect = False

    def produces_new_view(self, action: Filter | Group) -> bool:
        """Return whether `action` leads to an informative display that this episode has not visited."""
        display = self.environment.get_next_display(self.stack[-1], action)
        return display.view_key not in self._visited_views and display.is_informative

    def apply_action(self, action: Action, candidate_index: int | None = None) -> None:
        """Apply `action`. `candidate_index` is None for a logged action that is not a candidate."""
        display, self._last_action_had_effect = self.stack[-1], False
        if isinstance(action, Back):
            del self.stack[max(1, len(self.stack) - 1) :]
        else:
            if candidate_index is not None:
                candidates = self.environment.action_space.get_candidates(display)
                self._last_action_had_effect = bool(candidates.effect_sizes[candidate_index] > 0)
                self._coverage.record_action(candidates, candidate_index)
                self._taken_indices.setdefault(display, []).append(candidate_index)
            self.stack.append(self.environment.get_next_display(display, action))
            self._visited_views.add(self.stack[-1].view_key)
        self.actions.append(action)
        self._history.append(self.stack[-1])

    def compute_observation(self) -> Observation:
        display, coverage = self.stack[-1], self._coverage
        candidates = self.environment.action_space.get_candidates(display)
        count, columns = len(candidates.actions), candidates.column_indices
        taken_indices = self._taken_indices.get(display, [])
        novelty = coverage.compute_novelty(candidates)
        novel_effects = candidates.effect_sizes * novelty
        novel_effects[taken_indices] = 0
        max_novel_effect = novel_effects.max(initial=0)
        scaled_use_counts = np.tanh(coverage.use_counts / USE_COUNT_SCALE)
        used_associations = self.environment.table.associations[coverage.use_counts > 0]
        candidate_features = np.column_stack(
            [
                candidates.features,
                novelty,
                novel_effects,
                novel_effects / max(max_novel_effect, 1e-9),
                scaled_use_counts[columns],
                scaled_use_counts[candidates.paired_indices],
                used_associations.max(axis=0, initial=0)[columns],
                *(recent.column_features[columns] for recent in self._get_recent_displays()),
            ]
        )

        features = np.zeros((count + 2, len(FEATURES)), dtype=np.float32)
        features[count, 0] = features[count + 1, 1] = 1  # is_back, is_stop
        features[:count, 2 : 2 + candidate_features.shape[1]] = candidate_features
        features[:, -len(CONTEXT_FEATURES) :] = self._compute_context_features(max_novel_effect)
        action_mask = np.ones(count + 2, dtype=bool)
        action_mask[taken_indices] = False
        action_mask[count:] = len(self.stack) > 1, bool(self.actions)
        return Observation(display, candidates, features, action_mask)

    def _get_recent_displays(self) -> list[Display]:
        """Return up to `HISTORY_LENGTH` displays, the most recent first."""
        return self._history[-HISTORY_LENGTH:][::-1]

    def _compute_context_features(self, max_novel_effect: float) -> np.ndarray:
        """Return the `CONTEXT_FEATURES`, which are equal for all actions of an observation."""
        state, environment = self.stack[-1].state, self.environment
        recent_ops = [action.op for action in reversed(self.actions[-2:])]
        root_candidates = environment.action_space.get_candidates(environment.root)
        root_novel_effects = root_candidates.effect_sizes * self._coverage.compute_novelty(root_candidates)
        counts = [
            len(self.stack) - 1,
            len(state.group_keys),
            len(state.filters),
            len(self.actions) / ACTION_COUNT_SCALE,
            sum(isinstance(action, Filter) for action in self.actions),
            len(self._taken_indices.get(self.stack[-1], [])),
        ]
        size_features = np.zeros((HISTORY_LENGTH, len(environment.root.size_features)))
        size_features[: len(self._history)] = [recent.size_features for recent in self._get_recent_displays()]
        return np.concatenate(
            [
                [len(self.stack) == 1],
                np.tanh(np.array(counts) / CONTEXT_COUNT_SCALE),
                [recent_ops[:1] == [op] for op in ("back", "filter", "group")],
                [recent_ops == ["back", "back"], self._last_action_had_effect],
                [max_novel_effect, root_novel_effects.max(initial=0)],
                [environment.table.target is not None],
                size_features.ravel(),
            ]
        )
