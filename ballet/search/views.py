"""AutoEDA as a source of column combinations: those of the views that best explain the residuals."""

import numpy as np

from ballet.autoeda.decoding import select_views
from ballet.autoeda.policy import Policy
from ballet.autoeda.table import EncodedTable
from ballet.search.columns import ColumnProfile
from ballet.search.source import SearchContext

# Hand-set to bound the run time.
COLUMN_COUNT = 15
GROUPING_COUNT = 5
FILTER_COUNT = 1


def list_view_columns(
    context: SearchContext, profile: ColumnProfile, policy: Policy
) -> list[tuple[str, ...]]:
    """Return the filtered and the grouped columns of each view that `policy` selects."""
    names = {str(name): name for name in profile.list_names("number", "category", "date")[:COLUMN_COUNT]}
    residuals = context.residuals[:, np.argmax(context.residuals.var(axis=0))]
    if not names or not np.ptp(residuals):
        return []
    target_name = str(context.dataset.target.columns[0])
    frame = context.dataset.table[list(names.values())].assign(**{target_name: residuals})[residuals != 0]
    table = EncodedTable(frame, target_name, "regression")
    states = [
        node.display.state for node in select_views(table, policy, GROUPING_COUNT, FILTER_COUNT, context.seed)
    ]
    keys = [[*(condition.column for condition in state.filters), *state.group_keys] for state in states]
    return [
        tuple(names[name] for name in dict.fromkeys(key)) for key in keys if key and set(key) <= set(names)
    ]
