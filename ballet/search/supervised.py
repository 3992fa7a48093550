"""Candidates that are fitted to the target: model scores, neighbors' means, target encodings and text scores."""

from collections.abc import Iterator
from itertools import combinations

from ballet.autoeda.policy import Policy
from ballet.eng.means import NeighborMeans, TargetMeans
from ballet.eng.models.encoding import MAX_INDICATOR_COUNT
from ballet.search.codegen import format_literal, join_names
from ballet.search.columns import ColumnProfile
from ballet.search.screening import screen_step, select_significant
from ballet.search.source import Candidate, SearchContext
from ballet.search.views import list_view_columns
from ballet.tables.identifiers import split_words

# Set by judgment, and checked on the tuning tables of benchmarks/search.
ADDITIVE_INPUT_COUNT = 80
KERNEL_INPUT_COUNT = 25
KEY_COUNT = 6
ENCODING_COUNT = 3
NEIGHBOR_INPUT_COUNT = 4
SCREENED_NEIGHBOR_COUNT = 10
GROUP_KEY_COUNT = 2
GROUP_AXIS_COUNT = 6
TEXT_COUNT = 4
MAX_SMALL_GROUP_SIZE = 40
MIN_WORD_COUNT = 2.5
"""Texts with fewer words on average, such as names or a script without spaces, are scored by characters."""

# Naming conventions.
_COORDINATE_WORDS = (
    {"lat", "latitude", "northing", "y"},
    {"lon", "long", "lng", "longitude", "easting", "x"},
)


def generate_scores(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the predictions of two smooth models, whose errors differ from those of trees."""
    keys = profile.list_keys()
    names = [
        name for name in profile.names if profile.types[name] not in ("category", "text") or name in keys
    ]
    if not names:
        return
    has_groups = any(
        profile.value_counts[name] * MAX_SMALL_GROUP_SIZE > len(context.residuals) for name in keys
    )
    has_interactions = len(names) > 1 and bool(profile.list_measurements())
    if has_interactions:
        inputs = names[:KERNEL_INPUT_COUNT]
        description = (
            f"Predictions from smooth effects of {join_names(inputs)}, with and without interactions."
        )
        steps = ["KernelScore(include_additive=True)"]
        yield Candidate("Smooth scores", description, inputs, steps, encodes_groups=has_groups)
    if not has_interactions or len(names) > KERNEL_INPUT_COUNT:
        inputs = names[:ADDITIVE_INPUT_COUNT]
        description = f"An additive model's prediction from smooth effects of {join_names(inputs)}."
        yield Candidate("Additive score", description, inputs, ["AdditiveScore()"], encodes_groups=has_groups)


def generate_text_scores(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield a linear model's prediction from each of the longest texts."""
    lengths = {
        name: profile.columns[name].astype("str").str.len().mean() for name in profile.list_names("text")
    }
    for name in sorted(lengths, key=lengths.__getitem__, reverse=True)[:TEXT_COUNT]:
        has_words = profile.columns[name].astype("str").str.count(r"\S+").mean() >= MIN_WORD_COUNT
        yield Candidate(
            f"{name} score",
            f"A linear model's prediction from the {'words' if has_words else 'letter sequences'} of {name}.",
            name,
            ["TextScore()" if has_words else 'TextScore(unit="characters")'],
            encodes_groups=name in profile.list_keys(),
        )


def generate_neighbor_means(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the mean target of the nearest rows, in coordinates or in the best set of important columns."""
    measurements = profile.list_measurements()
    latitudes, longitudes = (
        [name for name in measurements if words.intersection(split_words(str(name)))]
        for words in _COORDINATE_WORDS
    )
    important = measurements[:NEIGHBOR_INPUT_COUNT]
    spaces: list[tuple[str, ...]] = list(zip(sorted(latitudes), sorted(longitudes), strict=False))
    spaces += [
        *combinations(important, 2),
        *(tuple(important[:count]) for count in range(3, len(important) + 1)),
    ]
    spaces = [space for space in spaces if len(set(space)) > 1]
    step = NeighborMeans(SCREENED_NEIGHBOR_COUNT)
    z_scores = [max(screen_step(context, step, list(space)), default=0) for space in spaces]
    for index in select_significant(z_scores, 1):
        names = list(spaces[index])
        description = f"The mean target of the training rows that are nearest in {join_names(names)}."
        yield Candidate(
            f"Neighbors by {join_names(names)}", description, names, ["NeighborMeans()"], encodes_groups=True
        )


def generate_group_neighbor_means(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the mean target of a group's rows that are nearest in one column, such as a city's adjacent months."""
    keys = [name for name in profile.list_keys() if profile.value_counts[name] > MAX_INDICATOR_COUNT]
    keys = [name for name in keys if profile.types[name] in ("category", "text")] or keys
    dates = [name for name in profile.list_names("date") if profile.columns[name].dtype.kind == "M"]
    axes = [*dates, *profile.list_measurements()][:GROUP_AXIS_COUNT]
    pairs = [[key, axis] for key in keys[:GROUP_KEY_COUNT] for axis in axes if key != axis]
    z_scores = [max(screen_step(context, NeighborMeans(3, by=pair[0]), pair), default=0) for pair in pairs]
    for index in select_significant(z_scores, 1):
        key, axis = pairs[index]
        yield Candidate(
            f"Neighbors by {axis} within {key}",
            f"The mean target of the training rows with the same {key} that are nearest in {axis}.",
            [key, axis],
            [f"NeighborMeans((2, 6), by={format_literal(key)})"],
            encodes_groups=True,
        )


def generate_target_means(
    context: SearchContext, profile: ColumnProfile, policy: Policy
) -> Iterator[Candidate]:
    """Yield the best target encodings of keys, of pairs of keys, and of the columns of AutoEDA's views."""
    names = profile.list_keys()[:KEY_COUNT]
    keys = [*combinations(names, 1), *combinations(names, 2), *list_view_columns(context, profile, policy)]
    if not (keys := list({frozenset(key): key for key in keys}.values())):
        return
    z_scores = screen_step(context, TargetMeans(keys), _list_inputs(keys))
    if keys := [keys[index] for index in select_significant(z_scores, ENCODING_COUNT)]:
        labels = [" × ".join(map(str, key)) for key in keys]
        yield Candidate(
            "Target means",
            f"The mean target of the training rows with the same {join_names(labels)}.",
            _list_inputs(keys),
            [f"TargetMeans({format_literal([key if len(key) > 1 else key[0] for key in keys])})"],
            encodes_groups=True,
        )


def _list_inputs(keys: list[tuple[str, ...]]) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in key))
