"""Consensus decoding: sample episodes from a policy, then build a tree of the views with the most votes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ballet.autoeda.actions import Action, Back, Filter, Group, Stop
from ballet.autoeda.candidates import CandidateActions
from ballet.autoeda.displays import Display
from ballet.autoeda.diversity import DiversityTracker
from ballet.autoeda.environment import Coverage, Environment, Episode
from ballet.autoeda.policy import Policy
from ballet.autoeda.sampling import create_environment, matches_schema, sample_action
from ballet.autoeda.table import EncodedTable

# Hand-set to bound the run time.
MAX_STEPS = 200
DEFAULT_MAX_EPISODE_LENGTH = 24
MIN_SAMPLED_EPISODES = 6
EXPLORATION_STEP_BUDGET = 900
VIEW_SELECTION_STEP_BUDGET = 200

# Hand-set report lengths, used if `steps` is None. Views with a positive effect size extend the minimum.
MIN_DEFAULT_VIEWS = 5
MAX_EXTENDED_VIEWS = 8

# The score multiplier of a column pair that is already covered. The first was chosen on the A-EDA
# network tables; the second, which applies with diversity weights, is hand-set.
REPEATED_PAIR_WEIGHT = 0.1
DIVERSE_REPEATED_PAIR_WEIGHT = 0.001
# Negligible relative to a vote, so that it only ranks the actions at displays that no episode visited.
UNVISITED_SCORE = 1e-6


@dataclass(eq=False)
class ViewNode:
    display: Display
    action: Filter | Group | None = None
    """The action that leads from the parent to this node. None for the root."""
    effect_size: float = 0.0
    sort_key: float = 0.0
    """Siblings are traversed in ascending order of this value."""
    depth: int = 0
    children: list[ViewNode] = field(default_factory=list)

    def has_leaf_at_depth(self, depth: int) -> bool:
        if not self.children:
            return self.depth == depth
        return any(child.has_leaf_at_depth(depth) for child in self.children)

    @property
    def max_depth(self) -> int:
        return max((child.max_depth for child in self.children), default=self.depth)


type CandidatePredicate = Callable[[ViewNode, CandidateActions], np.ndarray | bool]


class ActionVotes:
    """The total probability of each candidate action at each display, over sampled episodes.

    Each step adds the probabilities of all actions instead of the sampled action, which reduces variance.
    """

    def __init__(
        self, environment: Environment, policy: Policy, steps: int | None, seed: int, step_budget: int
    ) -> None:
        self.totals: dict[Display, np.ndarray] = {}
        self.view_counts: list[int] = []
        """The number of views in each sampled episode."""
        self._step_weighted_totals: dict[Display, np.ndarray] = {}
        rng = np.random.default_rng(seed)
        step_count = 0
        while step_count < step_budget or len(self.view_counts) < MIN_SAMPLED_EPISODES:
            actions = self._sample_episode(Episode(environment), policy, steps, rng)
            self.view_counts.append(sum(not isinstance(action, Back) for action in actions))
            step_count += len(actions) + 1

    def compute_mean_step(self, display: Display, index: int) -> float:
        """Return the vote-weighted mean step of candidate `index`, or `MAX_STEPS` if it has no votes."""
        if display in self.totals and (total := self.totals[display][index]):
            return float(self._step_weighted_totals[display][index] / total)
        return MAX_STEPS

    def _sample_episode(
        self, episode: Episode, policy: Policy, steps: int | None, rng: np.random.Generator
    ) -> list[Action]:
        for step in range(steps or DEFAULT_MAX_EPISODE_LENGTH):
            observation = episode.compute_observation()
            observation.action_mask[-1] &= steps is None  # A fixed length disables `Stop`.
            if (sample := sample_action(policy, episode, observation, rng)) is None:
                break
            index, probabilities = sample
            display = observation.display
            votes = probabilities[:-2] * np.where(observation.candidates.is_filter, policy.term_coverage, 1)
            self.totals[display] = self.totals.get(display, 0) + votes
            self._step_weighted_totals[display] = self._step_weighted_totals.get(display, 0) + votes * step
            action = observation.get_action(index)
            if isinstance(action, Stop):
                break
            episode.apply_action(action, index)
        return episode.actions


class ViewTree:
    """A tree of views, built greedily by adding the highest-scoring candidate action of any node."""

    def __init__(self, environment: Environment, policy: Policy, votes: ActionVotes) -> None:
        table = environment.table
        self.nodes = [ViewNode(environment.root)]
        self.is_leaked = np.zeros(len(table.columns), dtype=bool)
        """Whether each column is a suspected leak, which hides the effect of the other columns of a view."""
        self._environment = environment
        self._votes = votes
        self._coverage = Coverage(len(table.columns))
        self._diversity = DiversityTracker(table) if policy.prefers_diversity or table.target else None
        self._nesting_weight = policy.nesting_weight if matches_schema(policy, table) else 1.0
        self._view_keys = {environment.root.view_key}
        self._attempted_indices: dict[ViewNode, list[int]] = {}

    @property
    def view_count(self) -> int:
        """The number of nodes other than the root."""
        return len(self.nodes) - 1

    def add_best_view(self, predicate: CandidatePredicate = lambda node, candidates: True) -> bool:
        """Add the highest-scoring new view that satisfies `predicate`. Return False if there is none."""
        get_candidates = self._environment.action_space.get_candidates
        scores = [
            self._compute_scores(node) * predicate(node, get_candidates(node.display)) for node in self.nodes
        ]
        while max(best_scores := [node_scores.max(initial=0) for node_scores in scores]) > 0:
            parent_index = int(np.argmax(best_scores))
            parent, index = self.nodes[parent_index], int(scores[parent_index].argmax())
            scores[parent_index][index] = 0
            self._attempted_indices.setdefault(parent, []).append(index)
            candidates = get_candidates(parent.display)
            display = self._environment.get_next_display(parent.display, candidates.actions[index])
            if display.view_key not in self._view_keys and display.is_informative:
                self._add_node(parent, display, candidates, index)
                return True
        return False

    def add_column_view(self, column_index: int) -> None:
        """Add the root's grouping by a column or, if it has none, its highest-scoring filter."""

        def is_column_view(node: ViewNode, candidates: CandidateActions) -> np.ndarray:
            return (candidates.column_indices == column_index) & (node.depth == 0)

        if not self.add_best_view(
            lambda node, candidates: is_column_view(node, candidates) & ~candidates.is_filter
        ):
            self.add_best_view(is_column_view)

    def add_views_for_steps(self, steps: int) -> None:
        """Add the fewest views whose traversal can take `steps` actions and end below the root."""
        while self.view_count < steps // 2:
            if not self.add_best_view():
                return
        if self.view_count > steps // 2:
            return
        # The final depth has the parity of `steps`, so an even count requires a nested view.
        requires_nesting = steps % 2 == 0 and self.nodes[0].max_depth < 2
        if not (requires_nesting and self.add_best_view(lambda node, candidates: node.depth > 0)):
            self.add_best_view()

    def is_novel(self, node: ViewNode, candidates: CandidateActions) -> np.ndarray:
        """A `CandidatePredicate` for the candidates whose column pair is not fully covered."""
        return self._coverage.compute_novelty(candidates) > 0

    def _add_node(self, parent: ViewNode, display: Display, candidates: CandidateActions, index: int) -> None:
        self._view_keys.add(display.view_key)
        self._coverage.record_action(candidates, index)
        if self._diversity:
            self._diversity.record_action(candidates, index)
        effect_size = float(candidates.effect_sizes[index])
        if self._environment.table.target:
            sort_key = -effect_size
        elif self._diversity and candidates.is_univariate_count[index]:
            sort_key = -1.0
        else:
            sort_key = self._votes.compute_mean_step(parent.display, index)
        node = ViewNode(display, candidates.actions[index], effect_size, sort_key, parent.depth + 1)
        parent.children.append(node)
        self.nodes.append(node)

    def _compute_scores(self, node: ViewNode) -> np.ndarray:
        candidates = self._environment.action_space.get_candidates(node.display)
        base_scores = UNVISITED_SCORE * (1 + candidates.effect_sizes) / (1 + node.depth)
        scores = self._votes.totals.get(node.display, 0) + base_scores
        scores *= self._nesting_weight if node.depth else 1.0
        if self._diversity:
            scores = np.sqrt(scores) * self._diversity.compute_weights(node.display, candidates)
        min_weight = DIVERSE_REPEATED_PAIR_WEIGHT if self._diversity else REPEATED_PAIR_WEIGHT
        scores *= min_weight + (1 - min_weight) * self._coverage.compute_novelty(candidates) ** 2
        has_leak = self.is_leaked[node.display.key_indices + node.display.filtered_indices].any()
        scores[self.is_leaked[candidates.column_indices] | has_leak] *= UNVISITED_SCORE
        scores[self._attempted_indices.get(node, [])] = 0
        return scores


def decode_actions(
    environment: Environment,
    policy: Policy,
    steps: int | None = None,
    seed: int = 0,
    required_columns: Sequence[str] = (),
    leaked_columns: Sequence[str] = (),
) -> list[Action]:
    """Return `steps` actions, or fewer if the table has too few views. None lets `policy` set the length.

    Each of `required_columns` gets a view. With `steps`, they get at most half of the views, in order.
    Any other view of `leaked_columns` is selected last.
    """
    votes = ActionVotes(environment, policy, steps, seed, EXPLORATION_STEP_BUDGET)
    tree = ViewTree(environment, policy, votes)
    column_indices = environment.table.column_indices
    required_indices = [column_indices[name] for name in required_columns if name in column_indices]
    for column_index in required_indices[: None if steps is None else (steps // 2 + 2) // 2]:
        tree.add_column_view(column_index)
    tree.is_leaked[[column_indices[name] for name in leaked_columns if name in column_indices]] = True
    if steps is None:
        view_count = max(int(np.median(votes.view_counts)), MIN_DEFAULT_VIEWS)
        for _ in range(view_count - tree.view_count):
            tree.add_best_view(tree.is_novel)
        for _ in range(
            MAX_EXTENDED_VIEWS - tree.view_count if policy.prefers_diversity or required_indices else 0
        ):
            tree.add_best_view(
                lambda node, candidates: tree.is_novel(node, candidates) & (candidates.effect_sizes > 0)
            )
    else:
        tree.add_views_for_steps(steps)

    actions: list[Action] = []
    depth = 0
    for node in _traverse_preorder(tree.nodes[0], 0 if steps is None else 2 * tree.view_count - steps):
        assert node.action is not None
        actions += [*[Back()] * (depth + 1 - node.depth), node.action]
        depth = node.depth
    return actions if steps is None else [*actions, *[Back()] * depth][:steps]


def _traverse_preorder(node: ViewNode, final_depth: int) -> Iterator[ViewNode]:
    """Yield the descendants of `node`. Unless `final_depth` is 0, a branch of that depth comes last."""
    children = sorted(node.children, key=lambda child: child.sort_key)
    if children and final_depth:
        last_child = max(
            reversed(children),
            key=lambda child: (child.has_leaf_at_depth(final_depth), child.max_depth >= final_depth),
        )
        children.sort(key=lambda child: child is last_child)
    for child in children:
        yield child
        yield from _traverse_preorder(child, final_depth if child is children[-1] else 0)


def select_views(
    table: EncodedTable, policy: Policy, max_groupings: int, max_filters: int, seed: int = 0
) -> list[ViewNode]:
    """Return up to `max_groupings` grouped views, then up to `max_filters` ungrouped ones, best first."""
    steps = min(2 * (max_groupings + max_filters), DEFAULT_MAX_EPISODE_LENGTH)
    environment = create_environment(policy, table)
    votes = ActionVotes(environment, policy, steps, seed, VIEW_SELECTION_STEP_BUDGET)
    tree = ViewTree(environment, policy, votes)
    for _ in range(max_groupings):
        tree.add_best_view(lambda node, candidates: ~candidates.is_filter)
    for _ in range(max_filters):
        tree.add_best_view(lambda node, candidates: candidates.is_filter & (not node.display.state.groups))
    return tree.nodes[1:]
