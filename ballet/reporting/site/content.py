"""Collects the site's content. Values derived from private data are omitted here, before any page is rendered."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from markupsafe import Markup

from ballet.analysis import history
from ballet.analysis.clusters import build_similarity_matrix, find_clusters, select_representatives
from ballet.analysis.conditions import compute_conditions
from ballet.analysis.dictionary import ColumnProfile
from ballet.analysis.discovery import UnusedColumn, discover_features, get_author, get_default_title
from ballet.analysis.distributions import TargetSeries
from ballet.analysis.metrics import compute_metrics
from ballet.analysis.record import Metrics, Record
from ballet.analysis.replay import add_pruned_features, replay_changes
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.errors import BalletError
from ballet.lifecycle.lineage import Change, Pruned, read_changes
from ballet.project import Project
from ballet.reporting.site.cards import (
    Card,
    Contributor,
    create_cards,
    list_current_prunings,
    rank_contributors,
)
from ballet.reporting.site.graphs import Node, get_color_class, render_cluster_map, render_pruning_graph
from ballet.reporting.site.plots import Plotter
from ballet.reporting.site.trends import Chart, create_charts
from ballet.workers.extractor import Extractor

# Display limits, which keep the two graphs legible.
_MAX_GRAPH_PRUNINGS = 7
_MAX_MAP_FEATURES = 36


@dataclass(frozen=True)
class Cluster:
    color_class: str
    members: list[Node]


@dataclass
class SiteContent:
    """The data that the page template and the badges render."""

    project: Project
    is_published: bool
    """Whether values derived from the data's rows may be shown."""
    cards: list[Card]
    changes: list[Change]
    prunings: list[Pruned]
    """Those that have not been undone, newest first."""
    titles: dict[str, str]
    charts: list[Chart] = field(default_factory=list)
    contributors: list[Contributor] = field(default_factory=list)
    pruning_graph: Markup | None = None
    metrics: Metrics | None = None
    metrics_error: str = ""
    incomparable_record_count: int = 0
    """The number of records that are omitted because their scoring conditions differ or are unknown."""
    clusters: list[Cluster] = field(default_factory=list)
    cluster_map: Markup | None = None
    is_map_truncated: bool = False
    unused_columns: list[UnusedColumn] = field(default_factory=list)
    dictionary: list[ColumnProfile] = field(default_factory=list)
    target_series: TargetSeries | None = None
    row_count: int | None = None

    @property
    def is_graph_truncated(self) -> bool:
        return len(self.prunings) > _MAX_GRAPH_PRUNINGS

    @property
    def feature_count(self) -> int:
        return sum(card.status == "kept" for card in self.cards)

    @property
    def has_model_inputs(self) -> bool:
        """Whether the matrix has a column. Without one, a score is that of a constant guess."""
        return bool(self.project.list_features(self.current_names))

    @property
    def failed_names(self) -> list[str]:
        return [card.listing.name for card in self.cards if card.error is not None]

    @property
    def current_names(self) -> set[str]:
        return {card.listing.name for card in self.cards}

    def get_title(self, name: str) -> str:
        return self.titles.get(name) or get_default_title(name)

    def substitute_titles(self, text: str) -> str:
        """Replace each contribution name in `text` with its quoted title."""
        return re.sub(r"user_\w+/\w+\.py", lambda match: f"“{self.get_title(match[0])}”", text)


def collect_content(
    extractor: Extractor,
    metrics: Metrics | None,
    is_published: bool,
    progress: Callable[[int, int], None] | None,
) -> SiteContent:
    """Collect the content for the project of `extractor`. Measurements are included only if `is_published`."""
    project, snapshot = extractor.project, ProjectSnapshot.create(extractor)
    changes = read_changes(project)
    change_indices = {name: index for index, change in enumerate(changes) for name in change.added}
    cards = create_cards(snapshot, changes, is_published)
    prunings = [
        pruned if is_published else replace(pruned, reason="")
        for pruned in list_current_prunings(changes, cards)
    ]
    titles = {card.listing.name: card.listing.title for card in cards}
    content = SiteContent(project, is_published, cards, changes, prunings, titles)
    weights: dict[str, float] = {}
    if is_published:
        _add_importances(content, snapshot, progress)
        conditions = compute_conditions(project.config, extractor.dataset)
        all_records = history.read_records(project)
        records = [record for record in all_records if record.is_comparable_to(conditions)]
        content.incomparable_record_count = len(all_records) - len(records)
        _add_metrics(content, snapshot, metrics, records, progress)
        full_snapshot = add_pruned_features(snapshot, changes)
        content.titles = {
            name: result.report.title or "" for name, result in full_snapshot.extraction.items()
        } | titles
        replayed_metrics = replay_changes(snapshot, full_snapshot.matrices, changes, progress)
        recorded_metrics = _index_metrics_by_change(content, records)
        content.charts = create_charts(changes, replayed_metrics, content.metrics, recorded_metrics)
        weights = _compute_marginal_information(full_snapshot)
        _add_clusters(content, full_snapshot, weights)
    else:
        content.charts = create_charts(changes, [], None, {})
    content.cards.sort(key=lambda card: (card.credit is None, -(card.credit or 0), -card.change_index))
    content.contributors = rank_contributors(content.cards, content.prunings)
    if edges := [
        (cause, pruned.name) for pruned in content.prunings[:_MAX_GRAPH_PRUNINGS] for cause in pruned.by
    ]:
        names = sorted(
            {name for edge in edges for name in edge}, key=lambda name: (change_indices.get(name, 0), name)
        )
        content.pruning_graph = render_pruning_graph(_create_nodes(content, names, weights), edges)
    return content


def _add_importances(
    content: SiteContent, snapshot: ProjectSnapshot, progress: Callable[[int, int], None] | None
) -> None:
    """Set the columns of `content`, and the gains, credit and plot of each feature's card."""
    discovery = discover_features(snapshot, progress=progress)
    dataset = snapshot.extractor.dataset
    content.unused_columns, content.dictionary = discovery.unused_columns, discovery.dictionary
    series = content.target_series = TargetSeries.from_dataset(dataset, content.project.config)
    content.row_count = len(dataset.table)
    credit, plotter = snapshot.selector.compute_shapley_values(), Plotter(dataset, series)
    listings = {listing.name: listing for listing in discovery.features}
    for card in content.cards:
        if (name := card.listing.name) in listings:
            card.listing, card.credit = listings[name], credit[name] / (discovery.information or 1)
            card.plot = plotter.create_plot(
                snapshot.matrices[name].matrix,
                snapshot.extraction[name].report.evaluated_columns
                or snapshot.extraction[name].report.columns,
            )


def _add_metrics(
    content: SiteContent,
    snapshot: ProjectSnapshot,
    metrics: Metrics | None,
    records: Sequence[Record],
    progress: Callable[[int, int], None] | None,
) -> None:
    """Set `content.metrics` to `metrics`, else to the record of HEAD in `records`, else to computed metrics."""
    if metrics is None and records and records[-1].commit == history.get_clean_commit(content.project):
        metrics = records[-1]
    if metrics is None and not snapshot.failures:
        try:
            metrics = compute_metrics(snapshot.extractor, progress, snapshot)
        except BalletError as error:
            content.metrics_error = str(error)
    content.metrics = metrics


def _index_metrics_by_change(content: SiteContent, records: Sequence[Record]) -> dict[int, Metrics]:
    """Key each of `records` by the index of the latest change that it includes."""
    changes = content.changes
    change_indices = {change.commit: index for index, change in enumerate(changes)}
    records_by_commit = {record.commit: record for record in records}
    metrics_by_change: dict[int, Metrics] = {}
    latest_index = None
    for commit in history.list_first_parent_commits(content.project, "HEAD") if records else ():
        latest_index = change_indices.get(commit, latest_index)
        if latest_index is not None and commit in records_by_commit:
            metrics_by_change[latest_index] = records_by_commit[commit]
    return metrics_by_change


def _compute_marginal_information(snapshot: ProjectSnapshot) -> dict[str, float]:
    """Return the information, in nats, of each feature of `snapshot` without the other features."""
    empty_selector = snapshot.create_selector([])
    return {
        name: max(empty_selector.compute_gain(feature).nats, 0) for name, feature in snapshot.matrices.items()
    }


def _add_clusters(content: SiteContent, snapshot: ProjectSnapshot, weights: Mapping[str, float]) -> None:
    """Set the clusters and the cluster map of `content`, with features ranked by descending `weights`."""
    if len(weights) < 2:
        return
    names = sorted(weights, key=lambda name: -weights[name])
    nodes = _create_nodes(content, names, weights)
    similarity = build_similarity_matrix(names, snapshot.selector.compute_overlaps())
    clusters = find_clusters(similarity)
    content.clusters = [
        Cluster(get_color_class(cluster_index), [nodes[index] for index in cluster])
        for cluster_index, cluster in enumerate(clusters)
    ]
    visible_indices = select_representatives(clusters, len(nodes), _MAX_MAP_FEATURES)
    content.cluster_map = render_cluster_map(nodes, similarity, clusters, visible_indices)
    content.is_map_truncated = len(visible_indices) < len(nodes)


def _create_nodes(content: SiteContent, names: Sequence[str], weights: Mapping[str, float]) -> list[Node]:
    current_names, max_weight = content.current_names, max(weights.values(), default=0) or 1
    return [
        Node(
            name,
            content.get_title(name),
            get_author(name),
            is_pruned=name not in current_names,
            weight=weights.get(name, 0) / max_weight,
        )
        for name in names
    ]
