"""The four action types of an exploration, and the state that a sequence of actions produces."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

Operator = Literal["eq", "neq", "contains", "starts_with", "ends_with", "gt", "ge", "lt", "le"]
Aggregate = Literal["count", "sum", "mean", "min", "max"]
Period = Literal["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
type Bins = tuple[float, ...] | Period

TEXT_OPERATORS = ("contains", "starts_with", "ends_with")
INEQUALITY_OPERATORS = ("gt", "ge", "lt", "le")


# The field names of Filter, Group and Back are the JSON keys of the log format.
@dataclass(frozen=True)
class Filter:
    """Select the rows whose value in `column` satisfies `operator` with the operand `term`."""

    column: str
    operator: Operator
    term: str
    op: Literal["filter"] = "filter"


@dataclass(frozen=True)
class Group:
    """Group the rows by `column`, and apply the aggregate function `agg` to `agg_column`."""

    column: str
    agg_column: str
    agg: Aggregate
    bins: Bins | None = None
    """The edges of left-closed intervals, or a calendar period. None groups by value."""
    op: Literal["group"] = "group"


@dataclass(frozen=True)
class Back:
    """Return to the previous state on the stack."""

    op: Literal["back"] = "back"


@dataclass(frozen=True)
class Stop:
    """End the exploration. It is not serialized: the end of the action list implies it."""


type Action = Filter | Group | Back


def serialize_action(action: Action) -> dict[str, Any]:
    """Return `action` as a JSON object of the log format."""
    fields = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(action).items()
        if value is not None
    }
    return {"op": action.op} | fields


@dataclass(frozen=True)
class State:
    """A query: select the rows that match all `filters`, then group them by all `groups`."""

    filters: tuple[Filter, ...] = ()
    groups: tuple[Group, ...] = ()

    def apply_action(self, action: Filter | Group) -> State:
        if isinstance(action, Filter):
            return State((*self.filters, action), self.groups)
        return State(self.filters, (*self.groups, action))

    @property
    def group_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(group.column for group in self.groups))

    @property
    def input_columns(self) -> set[str]:
        """The names of the filtered columns and the group keys."""
        return {condition.column for condition in self.filters} | set(self.group_keys)

    @property
    def aggregated_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(group.agg_column for group in self.groups))

    @property
    def value_aggregation(self) -> Group | None:
        """The last grouping whose aggregate function is not `count`."""
        return next((group for group in reversed(self.groups) if group.agg != "count"), None)


def replay_actions(actions: Iterable[Action]) -> Iterator[tuple[Action, tuple[State, ...]]]:
    """Yield each action with the state stack after it. `Back` never pops the root state."""
    stack: tuple[State, ...] = (State(),)
    for action in actions:
        if not isinstance(action, Back):
            stack = (*stack, stack[-1].apply_action(action))
        elif len(stack) > 1:
            stack = stack[:-1]
        yield action, stack
