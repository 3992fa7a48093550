"""The contributions and the contributors that the site lists."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ballet.analysis.discovery import FeatureListing, get_author, iterate_listings
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.contribution import is_stage
from ballet.lifecycle.lineage import Change, Pruned
from ballet.project.declared_inputs import find_declared_inputs
from ballet.reporting.site.plots import Plot

type Status = Literal["kept", "stage", "draft"]


@dataclass
class Card:
    """One contribution in the gallery."""

    listing: FeatureListing
    source: str
    change_index: int
    """The index of the change that added it, or the change count if it is uncommitted."""
    addition: Change | None = None
    """The change that added it, if the history has that."""
    status: Status = "kept"
    error: str | None = None
    """Why it fails, or an empty string if the reason is private."""
    is_restored: bool = False
    has_hidden_inputs: bool = False
    credit: float | None = None
    """Its Shapley value, as a fraction of the project's information."""
    plot: Plot | None = None


@dataclass
class Contributor:
    name: str
    cards: list[Card] = field(default_factory=list)
    pruned_count: int = 0

    @property
    def credit(self) -> float:
        return sum(card.credit or 0 for card in self.cards if card.status != "draft")

    @property
    def failing_count(self) -> int:
        """The number of kept features that fail, and so have no measured credit."""
        return sum(card.error is not None and card.status == "kept" for card in self.cards)

    @property
    def has_merged(self) -> bool:
        return self.pruned_count > 0 or any(card.status != "draft" for card in self.cards)

    def count_cards(self, status: Status) -> int:
        return sum(card.status == status for card in self.cards)


def create_cards(snapshot: ProjectSnapshot, changes: Sequence[Change], is_published: bool) -> list[Card]:
    """Return a card for each contribution of `snapshot`, working or not, without measurements."""
    change_indices = {name: index for index, change in enumerate(changes) for name in change.added}
    pruned_names = {pruned.name for change in changes for pruned in change.pruned}
    sources, cards = snapshot.sources | snapshot.failed_sources, []
    for listing in iterate_listings(snapshot, sources):
        name, index = listing.name, change_indices.get(listing.name, len(changes))
        is_draft = name not in snapshot.merged_sources
        card = Card(
            listing,
            sources[name],
            index,
            status="draft" if is_draft else "stage" if is_stage(name) else "kept",
        )
        card.addition = (
            None if is_draft or index == len(changes) or changes[index].is_shallow else changes[index]
        )
        card.is_restored, card.error = name in pruned_names, snapshot.failures.get(name)
        if not is_published:
            # A function may have chosen the inputs from the rows, and an error message may quote a cell.
            inputs = find_declared_inputs(card.source)
            card.listing = listing.model_copy(update={"inputs": inputs or []})
            card.has_hidden_inputs, card.error = inputs is None, card.error and ""
        cards.append(card)
    return cards


def list_current_prunings(changes: Sequence[Change], cards: Sequence[Card]) -> list[Pruned]:
    """Return the latest pruning of each contribution that has not been restored, newest first."""
    current_names = {card.listing.name for card in cards if card.status != "draft"}
    latest: dict[str, Pruned] = {}
    for change in reversed(changes):
        for pruned in reversed(change.pruned):
            latest.setdefault(pruned.name, pruned)
    return [pruned for name, pruned in latest.items() if name not in current_names]


def rank_contributors(cards: Sequence[Card], prunings: Sequence[Pruned]) -> list[Contributor]:
    """Return the authors by descending credit, and then by descending count of kept features."""
    cards_by_author = defaultdict(list)
    for card in cards:
        cards_by_author[card.listing.author].append(card)
    pruned_authors = [get_author(pruned.name) for pruned in prunings]
    contributors = [
        Contributor(author, cards_by_author[author], pruned_authors.count(author))
        for author in sorted({*cards_by_author, *pruned_authors})
    ]
    return sorted(
        contributors, key=lambda contributor: (-contributor.credit, -contributor.count_cards("kept"))
    )
