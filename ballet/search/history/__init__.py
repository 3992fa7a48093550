"""Candidates from side tables, and under a time split, from the outcomes of earlier rows."""

from collections.abc import Iterator

from ballet.search.columns import ColumnProfile
from ballet.search.history.links import find_links
from ballet.search.history.outcomes import generate_outcome_candidates
from ballet.search.history.side_tables import generate_link_candidates
from ballet.search.source import Candidate, SearchContext

# The search fits a model per candidate. Chosen by judgment, to bound its time.
MAX_CANDIDATE_COUNT = 20


def generate_history_candidates(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the candidates, most promising first. The keys of outcomes come from `profile`."""
    links = find_links(context)
    scored = [item for link in links for item in generate_link_candidates(context, link)]
    scored += generate_outcome_candidates(context, links, profile)
    scored.sort(key=lambda item: item[0], reverse=True)
    yield from (candidate for _, candidate in scored[:MAX_CANDIDATE_COUNT])
