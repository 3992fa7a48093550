"""Candidates from dates, frequencies and group statistics. None uses the target in its fit."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ballet.data.times import parse_dates
from ballet.eng.dates import DateParts
from ballet.eng.statistics import Frequency, GroupDeviation
from ballet.search.codegen import IMPUTER, format_literal, join_names
from ballet.search.columns import ColumnProfile
from ballet.search.screening import compute_z_score, select_significant
from ballet.search.source import Candidate, SearchContext

# Set by judgment, and checked on the tuning tables of benchmarks/search.
DATE_COUNT = 4
DATE_PART_COUNT = 4
DATE_DIFFERENCE_COUNT = 2
KEY_COUNT = 5
MEASUREMENT_COUNT = 6
DEVIATION_COUNT = 4
MIN_ROWS_PER_GROUP = 10
MIN_FREQUENCY_VALUE_COUNT = 30
"""With fewer values, trees separate them as easily as their frequencies."""

_DATE_PARTS = ("month", "day", "day_of_year", "weekday", "hour", "minute")


def generate_date_features(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield each date's best calendar fields, and the best differences of two dates."""
    names = profile.list_names("date")[:DATE_COUNT]
    for name in names:
        fields = DateParts(_DATE_PARTS).transform(profile.columns[name]).to_numpy()
        if parts := [
            _DATE_PARTS[index] for index in profile.rank_new_columns(list(fields.T), DATE_PART_COUNT)
        ]:
            yield Candidate(
                f"{name} calendar",
                f"The target varies with the {join_names(parts).replace('_', ' ')} of {name}.",
                name,
                [f"DateParts({format_literal(parts)})", IMPUTER],
            )
    days, is_naive = (
        profile.encoded_columns,
        {name: parse_dates(profile.columns[name]).dt.tz is None for name in names},
    )
    pairs = [
        sorted(pair, key=lambda name: np.nanmedian(days[name]))
        for pair in combinations(names, 2)
        if is_naive[pair[0]] == is_naive[pair[1]]
    ]
    for index in profile.rank_new_columns(
        [days[end] - days[start] for start, end in pairs], DATE_DIFFERENCE_COUNT
    ):
        start, end = pairs[index]
        description = f"The target varies with the time from {start} to {end}."
        yield Candidate(f"Days from {start} to {end}", description, [start, end], ["DaysBetween()", IMPUTER])


def generate_frequencies(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the frequencies of the columns whose values' frequencies are correlated with the residuals."""
    names = [name for name in profile.list_keys() if profile.value_counts[name] >= MIN_FREQUENCY_VALUE_COUNT]
    if not names:
        return
    frequencies = Frequency().fit_transform(context.dataset.table[names]).rank()
    z_scores = [abs(compute_z_score(context, frequencies[[name]].to_numpy())) for name in names]
    if names := [names[index] for index in select_significant(z_scores, KEY_COUNT)]:
        description = f"The target varies with how common the row's {join_names(names)} is."
        yield Candidate("Frequencies", description, names, ["Frequency()"])


def generate_deviations(context: SearchContext, profile: ColumnProfile) -> Iterator[Candidate]:
    """Yield the deviations of important columns from their means within the best key's groups."""
    table, measurements = context.dataset.table, profile.list_measurements()[:MEASUREMENT_COUNT]
    labels, columns = [], []
    for key in profile.list_keys(MIN_ROWS_PER_GROUP)[:KEY_COUNT]:
        if names := [name for name in measurements if name != key]:
            labels += [(key, name) for name in names]
            columns += list(GroupDeviation(key).fit_transform(table[[key, *names]]).to_numpy().T)
    if best_labels := [labels[index] for index in profile.rank_new_columns(columns, 2 * DEVIATION_COUNT)]:
        key = best_labels[0][0]
        names = [name for group_key, name in best_labels if group_key == key][:DEVIATION_COUNT]
        yield Candidate(
            f"Deviations within {key}",
            f"The target varies with how the row's {join_names(names)} compares with the mean for its {key}.",
            [key, *names],
            [f"GroupDeviation(by={format_literal(key)})", IMPUTER],
        )
