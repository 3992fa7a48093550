"""Means of the outcomes of earlier rows, for a project that is split by time."""

from collections.abc import Iterator
from itertools import combinations, product

import pandas as pd

from ballet.data.history import OUTCOMES_TABLE
from ballet.eng import Aggregate
from ballet.eng.outcomes import PastOutcomes
from ballet.search.columns import ColumnProfile
from ballet.search.history.links import Link, may_be_key
from ballet.search.history.scoring import (
    HISTORY_IMPUTER,
    ScoredCandidate,
    compute_output,
    format_call,
    score_output,
)
from ballet.search.history.side_tables import list_numeric_names
from ballet.search.history.spans import Spacing
from ballet.search.source import Candidate, SearchContext

# All chosen by judgment. Pairs are formed from the best single keys.
MAX_KEY_COUNT = 30
PAIRED_KEY_COUNT = 4
MAX_KEY_SET_COUNT = 5
# A side table is a history of the target if the means of a key's last rows and outcomes correlate this much.
# It was lowered from 0.9 after the flights of `benchmarks.history`, whose history is denser than the rows.
MIN_HISTORY_CORRELATION = 0.5
COMPARED_ROW_COUNT = 10


def generate_outcome_candidates(
    context: SearchContext, links: list[Link], profile: ColumnProfile
) -> Iterator[ScoredCandidate]:
    """Yield candidates for the best keys, unless a side table in `links` already has the target's history.

    They select the latest rows by count, not by a window, so that the pipeline can transform any later row.
    """
    config, table = context.config, context.dataset.table
    time = config.data.time or config.split.column or ""
    if config.split.by != "time" or time not in table or OUTCOMES_TABLE in context.dataset.context.tables:
        return
    if any(_holds_outcomes(context, link) for link in links if link.side_time):
        return
    names = [name for name in profile.names if name != time and may_be_key(table[name])]
    names = [name for name in names if table[name].duplicated().any()]
    singles = _rank_key_sets(context, [[name] for name in names[:MAX_KEY_COUNT]], time)
    best_names = [candidate.inputs[0] for _, candidate in singles[:PAIRED_KEY_COUNT]]
    others = _rank_key_sets(context, [[], *map(list, combinations(best_names, 2))], time)
    yield from sorted(singles + others, key=lambda item: -item[0])[:MAX_KEY_SET_COUNT]


def _rank_key_sets(context: SearchContext, key_sets: list[list[str]], time: str) -> list[ScoredCandidate]:
    table, delay, results = context.dataset.table, context.config.data.label_delay, []
    for keys in key_sets:
        if spacing := Spacing.from_columns([table[name] for name in keys], table[time]):
            row_counts = spacing.list_row_counts()
            if len(context.dataset.classes) > 2:  # Each class has its own columns.
                row_counts = row_counts[::2]
            output = compute_output(context, PastOutcomes(delay=delay, max_rows=row_counts), [*keys, time])
            key_text = " and ".join(keys)
            candidate = Candidate(
                f"past outcomes by {key_text}" if keys else "past outcomes",
                f"The mean {context.dataset.target.columns[0]} of the latest earlier rows"
                + (f" with the same {key_text}" if keys else "")
                + f". When serving, pass newer labeled rows with --table {OUTCOMES_TABLE}=FILE.",
                [*keys, time],
                [format_call("PastOutcomes", "mean", delay=delay, max_rows=row_counts), HISTORY_IMPUTER],
            )
            results.append((score_output(context, output), candidate))
    return sorted(results, key=lambda item: -item[0])


def _holds_outcomes(context: SearchContext, link: Link) -> bool:
    outcomes = compute_output(context, PastOutcomes(max_rows=COMPARED_ROW_COUNT), link.inputs)
    # A denser side table needs more rows to cover the same time.
    row_count = COMPARED_ROW_COUNT * max(1, len(link.table) // len(context.dataset.table))
    for name, max_rows in product(list_numeric_names(link), {COMPARED_ROW_COUNT, row_count}):
        step = Aggregate(link.name, name, max_rows=max_rows, **link.options)
        correlations = pd.concat([compute_output(context, step, link.inputs), outcomes], axis=1).corr(
            "spearman"
        )
        if correlations.iloc[0, 1:].abs().max() >= MIN_HISTORY_CORRELATION:
            return True
    return False
