"""Lists a project's contributions with their importance, and ranks the columns that no feature reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from ballet.analysis.dictionary import ColumnProfile, ColumnProfiler
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.contribution import Contribution, Sources, normalize_login, select_features, select_stages
from ballet.errors import BalletError, suggest_closest_match
from ballet.evidence import Gain

# A smaller fraction of the held-out loss rounds to 0.0% at the displayed precision.
_MIN_DISPLAYED_FRACTION = 0.0005


class FeatureListing(BaseModel):
    """The metadata and importance of one contribution. For a stage, `width` and both gains are None."""

    name: str
    title: str
    description: str
    author: str
    inputs: list[str]
    steps: list[str]
    merged: bool
    """Whether the default branch has the same source as the working tree."""
    pinned: bool
    width: int | None = None
    alone: Gain | None = None
    given_rest: Gain | None = None


class UnusedColumn(BaseModel):
    """A column that no feature reads."""

    name: str
    kind: str
    missing: float
    """The fraction of rows with a missing value."""
    distinct: int
    gain: Gain
    """The gain of its baseline encoding, conditional on the existing features."""
    alone: Gain
    """The same without any feature. It ranks the columns under `baseline: raw`, where `gain` is 0."""
    may_leak: bool
    """Whether it removes almost all of the remaining held-out loss, or numbers rows sorted by the target."""
    is_identifier: bool


@dataclass(frozen=True)
class FeatureFilter:
    """Criteria that a result must all match. A criterion of None matches everything."""

    input: str | None = None
    step: str | None = None
    author: str | None = None
    search: str | None = None

    def matches_listing(self, listing: FeatureListing) -> bool:
        text = " ".join([listing.name, listing.title, listing.description, *listing.inputs, *listing.steps])
        return (
            (self.input is None or self.input in listing.inputs)
            and (self.step is None or self.step.casefold() in map(str.casefold, listing.steps))
            and (
                self.author is None
                or normalize_login(self.author).removeprefix("user_") == listing.author.lower()
            )
            and self._matches_search(text)
        )

    def matches_column(self, name: str) -> bool:
        return (
            self.step is None
            and self.author is None
            and self.input in (None, name)
            and self._matches_search(name)
        )

    def _matches_search(self, text: str) -> bool:
        return all(term in text.casefold() for term in (self.search or "").casefold().split())


class Discovery(BaseModel):
    """The JSON document of `ballet features --json`."""

    features: list[FeatureListing]
    stages: list[FeatureListing]
    unused_columns: list[UnusedColumn]
    dictionary: list[ColumnProfile]
    target_series: list[str]
    """What each number in the `target` of a column's bins is: the target's mean, or a class whose fraction it is."""
    broken: dict[str, str]
    """The error message of each contribution that failed."""
    columns: list[str]
    """Every column that features may read."""
    information: float
    """The mutual information between all features and the target, in nats."""


def discover_features(
    snapshot: ProjectSnapshot,
    feature_filter: FeatureFilter | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Discovery:
    """Measure the features and unused columns of `snapshot` that match `feature_filter`."""
    feature_filter = feature_filter or FeatureFilter()
    columns = [str(name) for name in snapshot.extractor.dataset.table.columns]
    if feature_filter.input is not None and feature_filter.input not in columns:
        suggestion = suggest_closest_match(feature_filter.input, columns)
        raise BalletError(f"{feature_filter.input!r} is not a column that features may read.{suggestion}")
    listings = {
        listing.name: listing
        for listing in iterate_listings(snapshot, snapshot.sources)
        if feature_filter.matches_listing(listing)
    }
    features = [_add_importance(snapshot, listings[name]) for name in select_features(listings)]
    profiler, dictionary = ColumnProfiler(snapshot), []
    for name in (column_names := list(filter(feature_filter.matches_column, columns))):
        dictionary.append(profiler.create_profile(name))
        if progress:
            progress(len(dictionary), len(column_names))
    return Discovery(
        features=sorted(features, key=lambda listing: _get_sort_key(listing.given_rest)),
        stages=[listings[name] for name in select_stages(listings)],
        unused_columns=_rank_unused_columns(dictionary),
        dictionary=dictionary,
        target_series=profiler.target_series.labels or [profiler.target_series.description],
        broken=snapshot.failures,
        columns=columns,
        information=snapshot.selector.compute_information(),
    )


def iterate_listings(snapshot: ProjectSnapshot, sources: Sources) -> Iterator[FeatureListing]:
    """Yield the metadata of each of `sources` in `snapshot`. Only `inputs` may be derived from the data's rows."""
    project, merged_sources = snapshot.extractor.project, snapshot.merged_sources
    for name, source in sources.items():
        report = snapshot.reports[name]
        yield FeatureListing(
            name=name,
            title=report.title or get_default_title(name),
            description=report.description or "",
            author=get_author(name),
            inputs=report.inputs,
            steps=report.steps,
            merged=merged_sources.get(name) == source,
            pinned=name in project.config.pinned,
        )


def get_author(name: str) -> str:
    """Return the author of the contribution `name`: "ada" for "user_ada/feature_lot_size.py"."""
    return name.partition("/")[0].removeprefix("user_")


def get_default_title(name: str) -> str:
    """Derive a title from the contribution `name`: "Lot size" for "user_ada/feature_lot_size.py"."""
    contribution = Contribution.parse(name)
    return contribution.slug.replace("_", " ").strip().capitalize() if contribution else name


def format_gain(gain: Gain | None) -> str:
    """Format the fraction of the held-out loss that `gain` removes; "0%" within one standard error of zero."""
    if gain is None:
        return ""
    if _is_negligible(gain):
        return "0%"
    return f"{gain.share:.0%}" if 0.1 <= gain.share < 0.99 else f"{gain.share:.1%}"


def _add_importance(snapshot: ProjectSnapshot, listing: FeatureListing) -> FeatureListing:
    importance = snapshot.selector.compute_importance(listing.name)
    measurements = {
        "width": len(snapshot.extraction[listing.name].report.columns),
        "alone": importance.alone,
        "given_rest": importance.given_rest,
    }
    return listing.model_copy(update=measurements)


def _rank_unused_columns(dictionary: list[ColumnProfile]) -> list[UnusedColumn]:
    """Return the columns that no feature reads by descending gain, with identifiers and possible leaks last."""
    columns = [UnusedColumn(**dict(profile)) for profile in dictionary if profile.gain]
    return sorted(
        columns,
        key=lambda column: (
            column.is_identifier or column.may_leak,
            _get_sort_key(column.gain),
            _get_sort_key(column.alone),
        ),
    )


def _is_negligible(gain: Gain) -> bool:
    return gain.nats <= gain.error or gain.share < _MIN_DISPLAYED_FRACTION


def _get_sort_key(gain: Gain | None) -> tuple[bool, float]:
    """Sort by descending `gain`, with every gain that is displayed as 0% after the others."""
    return (True, 0.0) if gain is None else (_is_negligible(gain), -gain.nats)
