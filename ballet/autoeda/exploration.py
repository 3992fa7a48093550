"""Run a policy on a table, and compute the title, code and finding of each step."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from ballet.autoeda.actions import Action, Back, Filter, State, replay_actions, serialize_action
from ballet.autoeda.decoding import MAX_STEPS, decode_actions
from ballet.autoeda.environment import Environment
from ballet.autoeda.interestingness import Interestingness, compute_interestingness
from ballet.autoeda.policy import Policy
from ballet.autoeda.report.comparisons import Comparison, build_title, run_comparison, select_comparison
from ballet.autoeda.report.findings import Finding, compute_finding
from ballet.autoeda.report.messages import ColumnName, Phrase, render_text
from ballet.autoeda.sampling import create_environment
from ballet.autoeda.summary.drivers import DriverRanking, describe_drivers
from ballet.autoeda.summary.insights import Insight
from ballet.autoeda.summary.leaks import find_leaks
from ballet.autoeda.summary.missing_values import find_missing_value_patterns
from ballet.autoeda.summary.reversals import find_reversals
from ballet.autoeda.table import EncodedTable
from ballet.config import Problem
from ballet.errors import BalletError
from ballet.runtime.formatting import format_count
from ballet.runtime.threads import limit_to_one_thread


@dataclass(frozen=True)
class ExplorationStep:
    """The result of one filter or grouping. A `Back` action has no step."""

    action_index: int
    """The index of the action in `Exploration.actions`."""
    depth: int
    comparison: Comparison
    title: Phrase
    finding: Finding
    code: str
    """The pandas code that computes `view`."""
    view: pd.DataFrame | pd.Series
    contingency_table: pd.DataFrame | None
    """The complete cross-tabulation, if `view` is derived from one."""
    measures: Interestingness

    def to_json(self) -> dict[str, Any]:
        return {
            "action": self.action_index,
            "title": render_text(self.title),
            "finding": render_text(self.finding.sentence),
            "claimed": bool(self.finding.is_significant),
            "columns": list(self.comparison.column_names),
            "code": self.code,
            "measures": {name: round(value, 3) for name, value in asdict(self.measures).items()},
        }


@dataclass(frozen=True)
class Exploration:
    """The result of `explore`.

    Parameters
    ----------
    table : EncodedTable
        The explored table.
    actions : list of Filter, Group or Back
        The actions, in order.
    steps : list of ExplorationStep
        The title, finding, pandas code and result of each filter and grouping.
    summary : list of Insight
        The findings about the entire table: drivers, suspected leaks, reversals and missing values.

    Examples
    --------
    >>> frame = pd.DataFrame({"town": ["north", "south"] * 20, "price": [100.0, 300.0] * 20})
    >>> exploration = explore(frame, target="price", problem="regression", steps=1)
    >>> exploration.steps[0].view["mean"].to_dict()
    {'south': 300.0, 'north': 100.0}
    """

    table: EncodedTable
    actions: list[Action]
    steps: list[ExplorationStep]
    summary: list[Insight]

    @property
    def findings(self) -> list[str]:
        """The statistically significant sentences: those of the steps, then those of the summary.

        Examples
        --------
        >>> independent = pd.DataFrame({"a": list("xy") * 20, "b": list("xxyy") * 10})
        >>> explore(independent).findings
        []
        """
        findings = [*(step.finding for step in self.steps), *(insight.finding for insight in self.summary)]
        return [render_text(finding.sentence) for finding in findings if finding.is_significant]

    def to_json(self) -> dict[str, Any]:
        """Return the `target`, `actions`, `steps`, `summary` and `findings` of `ballet eda run --json`.

        Examples
        --------
        >>> explore(pd.DataFrame({"town": ["north", "south"] * 20}), steps=1).to_json()["actions"]
        [{'op': 'group', 'column': 'town', 'agg_column': 'town', 'agg': 'count'}]
        """
        return {
            "target": self.table.target.column.name if self.table.target else None,
            "actions": [serialize_action(action) for action in self.actions],
            "steps": [step.to_json() for step in self.steps],
            "summary": [insight.to_json() for insight in self.summary],
            "findings": self.findings,
        }


@limit_to_one_thread
def explore(
    frame: pd.DataFrame,
    target: str | None = None,
    *,
    problem: Problem | None = None,
    policy: Policy | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Exploration:
    """Explore a table with filters and groupings, and test the difference that each one displays.

    Parameters
    ----------
    frame : DataFrame
        The table. It is not modified.
    target : str, optional
        The name of a column of `frame`. If given, every step compares this column between groups.
    problem : {"regression", "classification"}, optional
        How to interpret a numeric `target`. Inferred by default.
    policy : Policy, optional
        The policy that selects the actions. Defaults to `Policy.load_default()`.
    steps : int, optional
        The exact number of actions, including `Back`, from 1 to 200. By default the policy sets the length.
    seed : int, default=0
        The random seed. Equal arguments give equal explorations.

    Returns
    -------
    Exploration

    Raises
    ------
    BalletError
        If `target` is invalid, or `frame` has too few rows, usable columns or distinct views.

    Examples
    --------
    >>> frame = pd.DataFrame({"town": ["north", "south"] * 20, "price": [100.0, 300.0] * 20})
    >>> explore(frame, target="price", problem="regression", steps=1).findings[0]
    'The mean price is highest (300) where town is “south” and lowest (100) where it is “north”.'
    """
    if steps is not None and not 1 <= steps <= MAX_STEPS:
        raise BalletError(f"`steps` is {steps}; expected a value from 1 to {MAX_STEPS}.")
    policy = policy or Policy.load_default()
    table = EncodedTable(frame, target, problem)
    summary: list[Insight] = []
    leaked_columns: list[str] = []
    required_columns: list[str] = []
    if table.target:
        ranking = DriverRanking(table)
        leaks = find_leaks(ranking)
        leaked_columns = [name for leak in leaks for name in leak.column_names[:-1]]
        required_columns = ranking.select_columns(leaked_columns)
        summary = [*leaks, *describe_drivers(ranking)]
    environment = create_environment(policy, table)
    actions = decode_actions(environment, policy, steps, seed, required_columns, leaked_columns)
    if not actions:
        raise BalletError("Cannot explore the table: no column has values that repeat or can be binned.")
    if steps is not None and len(actions) < steps:
        view_count = sum(not isinstance(action, Back) for action in actions)
        raise BalletError(
            f"`steps` is {steps}, but the table has only {format_count(view_count, 'distinct view')}. "
            f"Request at most {2 * view_count} steps."
        )
    exploration_steps = _build_steps(environment, actions)
    displayed_pairs = {frozenset(step.comparison.column_names) for step in exploration_steps}
    reversals = find_reversals(table, displayed_pairs, leaked_columns)
    summary += [*reversals, *find_missing_value_patterns(table)]
    return Exploration(table, actions, [_add_caveat(step, reversals) for step in exploration_steps], summary)


def _add_caveat(step: ExplorationStep, reversals: list[Insight]) -> ExplorationStep:
    """Return `step` with a reference to the reversal of its two columns, if there is one."""
    for reversal in reversals:
        *pair, stratifier = reversal.column_names
        if set(pair) == set(step.comparison.column_names):
            caveat = ["The summary shows a reversal within groups of ", ColumnName(stratifier), "."]
            return replace(step, finding=replace(step.finding, caveat=caveat))
    return step


def _build_steps(environment: Environment, actions: list[Action]) -> list[ExplorationStep]:
    table, displays = environment.table, environment.displays
    stacks = {
        index: stack
        for index, (action, stack) in enumerate(replay_actions(actions))
        if not isinstance(action, Back)
    }
    states = [stack[-1] for stack in stacks.values()]
    steps: list[ExplorationStep] = []
    for index, stack in stacks.items():
        display = displays[stack[-1]]
        comparison = select_comparison(display, _get_compared_columns(stack[-1].filters, states, steps))
        source, variables = run_comparison(comparison, table)
        previous_displays = [environment.root, *(displays[state] for state in states[: len(steps)])]
        parent = displays[stack[-2]]
        step = ExplorationStep(
            action_index=index,
            depth=len(stack) - 1,
            comparison=comparison,
            title=build_title(comparison, table),
            finding=compute_finding(comparison, table, variables, isinstance(actions[index], Filter)),
            code=source,
            view=variables["view"],
            contingency_table=variables.get("table"),
            measures=compute_interestingness(actions[: index + 1], parent, display, previous_displays),
        )
        steps.append(step)
    return steps


def _get_compared_columns(
    filters: tuple[Filter, ...], states: list[State], previous_steps: list[ExplorationStep]
) -> set[str]:
    """Return the group keys of the `states` with equal `filters`, and the outcomes under their prefixes."""
    group_keys = {key for state in states if state.filters == filters for key in state.group_keys}
    comparisons = [step.comparison for step in previous_steps]
    return group_keys | {
        comparison.column_names[-1]
        for comparison in comparisons
        if comparison.filters
        and comparison.outcome
        and comparison.filters == filters[: len(comparison.filters)]
    }
