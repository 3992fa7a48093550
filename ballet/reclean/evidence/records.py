"""Conflicting records: several rows describe one entity, such as a flight, and disagree about its attributes.

Each entity's true value is inferred by a vote in which a source's weight is its estimated accuracy. Sources that
repeat each other's errors share one weight (after Dong, Berti-Equille and Srivastava, VLDB 2009).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan
from ballet.reclean.columns import NumberColumn, TextColumn
from ballet.reclean.parsed_table import ParsedTable
from ballet.tables.identifiers import is_row_identifier, split_words

# A naming convention.
SOURCE_WORDS = frozenset({"source", "src", "feed", "website"})
# These bound the cost of the search and of the vote.
MAX_ENTITY_CANDIDATES = 12
MAX_SOURCES = 500
MAX_COMPARED_ROWS = 20_000
VOTE_ITERATIONS = 12

# Chosen on the selection tables and on simulated sources (docs/figures.md).
MIN_ENTITIES = 10
MIN_FRACTION_IN_GROUPS = 0.6
# An attribute's rows agree within an entity by this much more than by chance (Cohen's kappa).
MIN_ATTRIBUTE_KAPPA = 0.15
# Unless the source is named, this many attributes have conflicts, and agree by chance at most this often.
MIN_CONFLICTING_ATTRIBUTES = 2
MAX_CHANCE_AGREEMENT = 0.1
# Without a source column, rows that agree less than this are related items, such as the works of one artist.
MIN_UNSOURCED_KAPPA = 0.5
MAX_REPEATED_SOURCE_FRACTION = 0.05
# The pseudo-counts that shrink a source's accuracy in one column, and the dependence of two sources.
ACCURACY_PRIOR_COUNT = 30
DEPENDENCE_PRIOR_COUNT = 3
INITIAL_ACCURACY = 0.7
# Initially, the dependence of two sources is their rate of agreement to this power.
INITIAL_DEPENDENCE_EXPONENT = 4
# Later, it is their rate of shared errors to this power, which suppresses coincidences.
DEPENDENCE_EXPONENT = 2


class Claims(NamedTuple):
    """The observed cells of one attribute. A candidate is a distinct pair of an entity and a value."""

    sources: np.ndarray
    candidates: np.ndarray
    candidate_entities: np.ndarray
    candidate_values: np.ndarray
    candidate_frequencies: np.ndarray
    """The fraction of all candidates that have the candidate's value."""


@dataclass(frozen=True)
class RecordModel:
    entity_indices: list[int]
    source_index: int | None
    entities: pd.MultiIndex
    values: np.ndarray
    """Shape (entities + 1, columns): the most probable value of each attribute, or NaN. The last row is NaN."""
    probabilities: np.ndarray
    """The probability of each of `values`."""
    source_accuracies: dict[str, float]

    @classmethod
    def fit(
        cls,
        table: ParsedTable,
        trusted_values: np.ndarray,
        entity_indices: Sequence[int] = (),
        source_index: int | None = None,
    ) -> RecordModel | None:
        """Return the model, or None if `entity_indices` is empty and the table has no conflicting records."""
        layout = _find_layout(table, trusted_values, list(entity_indices), source_index)
        if layout is None:
            return None
        entity_indices, source_index, attribute_indices = layout
        entity_codes = _encode_rows(table.values, entity_indices)
        rows = np.flatnonzero(entity_codes >= 0)
        source_values = np.zeros(len(table)) if source_index is None else table.values[:, source_index]
        source_codes, source_levels = pd.factorize(source_values[rows], sort=True, use_na_sentinel=False)
        claims = [
            _collect_claims(entity_codes[rows], source_codes, trusted_values[rows, j])
            for j in attribute_indices
        ]
        posteriors, accuracies = _run_vote(claims, len(source_levels))

        shape = (entity_codes.max() + 2, len(table.columns))
        values, probabilities = np.full(shape, np.nan), np.zeros(shape)
        for j, column_claims, posterior in zip(attribute_indices, claims, posteriors, strict=True):
            order = np.lexsort((-posterior, column_claims.candidate_entities))
            entities, starts = np.unique(column_claims.candidate_entities[order], return_index=True)
            values[entities, j] = column_claims.candidate_values[order[starts]]
            probabilities[entities, j] = posterior[order[starts]]
        first_rows = rows[np.unique(entity_codes[rows], return_index=True)[1]]
        keys = pd.MultiIndex.from_arrays(table.values[np.ix_(first_rows, entity_indices)].T)
        names = [] if source_index is None else map(table.columns[source_index].format_value, source_levels)
        source_accuracies = dict(zip(names, accuracies.round(3).tolist(), strict=False))
        return cls(list(entity_indices), source_index, keys, values, probabilities, source_accuracies)

    def look_up_rows(self, table: ParsedTable) -> tuple[np.ndarray, np.ndarray]:
        """Return `values` and `probabilities` for each row's entity. An unseen entity has NaN and 0."""
        indices = self.entities.get_indexer(pd.MultiIndex.from_arrays(table.values[:, self.entity_indices].T))
        return self.values[indices], self.probabilities[indices]


def _encode_rows(values: np.ndarray, column_indices: Sequence[int]) -> np.ndarray:
    """Return a consecutive code for each distinct combination of `column_indices`, or -1 if one is missing."""
    keys = pd.DataFrame(values[:, column_indices])
    return keys.groupby(list(keys)).ngroup().fillna(-1).to_numpy(int)


class _Agreement(NamedTuple):
    """For each column, the probability that two rows have an equal value."""

    within_entities: np.ndarray
    by_chance: np.ndarray

    @property
    def kappas(self) -> np.ndarray:
        return (self.within_entities - self.by_chance) / (1 - self.by_chance).clip(1e-9)


def _measure_agreement(values: np.ndarray, entity_codes: np.ndarray) -> _Agreement:
    """Compare random pairs of rows, since adjacent rows of a sorted table agree more often."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(np.flatnonzero(entity_codes >= 0))
    order = shuffled[np.argsort(entity_codes[shuffled], kind="stable")][:MAX_COMPARED_ROWS]

    def compare_rows(rows: np.ndarray, is_pair: np.ndarray) -> np.ndarray:
        left, right = values[rows[:-1][is_pair]], values[rows[1:][is_pair]]
        pair_counts = (~np.isnan(left + right)).sum(axis=0)
        return np.where(pair_counts > 0, (left == right).sum(axis=0) / pair_counts.clip(1), 1)

    shuffled = shuffled[:MAX_COMPARED_ROWS]
    return _Agreement(
        compare_rows(order, np.diff(entity_codes[order]) == 0),
        compare_rows(shuffled, np.diff(entity_codes[shuffled]) != 0),
    )


def _forms_groups(entity_codes: np.ndarray) -> bool:
    sizes = np.bincount(entity_codes[entity_codes >= 0])
    return bool(
        (sizes >= MIN_RECURRING_COUNT).sum() >= MIN_ENTITIES
        and sizes[sizes > 1].sum() >= MIN_FRACTION_IN_GROUPS * len(entity_codes)
    )


def _has_one_row_per_source(values: np.ndarray, entity_indices: list[int], source_index: int) -> bool:
    codes = _encode_rows(values, [*entity_indices, source_index])
    return bool(codes.max() + 1 >= (1 - MAX_REPEATED_SOURCE_FRACTION) * len(codes))


def _find_layout(
    table: ParsedTable, values: np.ndarray, entity_indices: list[int], source_index: int | None
) -> tuple[list[int], int | None, list[int]] | None:
    """Return the indices of the entity's key columns, of the source column and of the attribute columns."""
    level_counts = [len(pd.unique(drop_nan(column))) for column in table.values.T]
    label_indices = [
        j
        for j, column in enumerate(table.columns)
        if _holds_labels(column) and 1 < level_counts[j] <= MAX_SOURCES
    ]
    if source_index is None:
        named_indices = (j for j in label_indices if SOURCE_WORDS & set(split_words(table.columns[j].name)))
        source_index = next((j for j in named_indices if j not in entity_indices), None)
    if entity_indices:
        keys = [entity_indices]
    else:
        key_indices = [
            j
            for j, column in enumerate(table.columns)
            if j != source_index
            and MIN_ENTITIES <= level_counts[j] <= len(table) * 0.6
            and (isinstance(column, TextColumn) or not column.number_format.decimals)
        ]
        keys = [[j] for j in key_indices[:MAX_ENTITY_CANDIDATES]]
        if source_index is not None and not any(
            _has_one_row_per_source(table.values, key, source_index) for key in keys
        ):
            # An entity may be a flight on one date.
            other_indices = [j for j in range(len(level_counts)) if j != source_index][:MAX_ENTITY_CANDIDATES]
            keys = [
                [j, k]
                for (j,) in keys
                for k in other_indices
                if 1 < level_counts[k] <= level_counts[j] and k != j
            ]
    best_score, best_layout = 0.0, None
    for key in keys:
        entity_codes = _encode_rows(table.values, key)
        if not (_forms_groups(entity_codes) or (entity_indices and entity_codes.max() >= 0)):
            continue
        agreement = _measure_agreement(values, entity_codes)
        other_indices = [j for j in range(len(level_counts)) if j not in (*key, source_index)]
        attribute_indices = [j for j in other_indices if agreement.kappas[j] >= MIN_ATTRIBUTE_KAPPA]
        if entity_indices:
            return key, source_index, attribute_indices
        layout_source_index = source_index
        if source_index is None:
            # Repeated measurements of one subject vary legitimately. They have a time or a measurement column.
            free_indices = [
                j
                for j in other_indices
                if j not in attribute_indices and level_counts[j] > 1 and not _labels_rows(table, j)
            ]
            if len(free_indices) > 1 or not set(free_indices) <= set(label_indices):
                continue
            layout_source_index = next(iter(free_indices), None)
            if (
                layout_source_index is None
                and (agreement.kappas[attribute_indices] < MIN_UNSOURCED_KAPPA).any()
            ):
                continue
        if layout_source_index is not None and not _has_one_row_per_source(
            table.values, key, layout_source_index
        ):
            continue
        is_conflicting = (agreement.within_entities < 1) & (agreement.by_chance <= MAX_CHANCE_AGREEMENT)
        conflicting_count = is_conflicting[attribute_indices].sum()
        has_conflicts = conflicting_count >= (MIN_CONFLICTING_ATTRIBUTES if source_index is None else 1)
        # An attribute also groups the rows, but its errors split the entities, which leaves fewer agreeing pairs.
        # The exponent breaks ties in favor of the key that merges no entities.
        sizes = np.bincount(entity_codes[entity_codes >= 0])
        score = (sizes * (sizes - 1)).sum() * (agreement.kappas[attribute_indices] ** 1.1).sum()
        if has_conflicts and score > best_score:
            best_score, best_layout = score, (key, layout_source_index, attribute_indices)
    return best_layout


def _holds_labels(column: NumberColumn | TextColumn) -> bool:
    """Return whether `column` has names, as opposed to numbers, dates or periods."""
    return isinstance(column, TextColumn) and not column.levels[:MAX_SOURCES].str.match(r"\W*\d").any()


def _labels_rows(table: ParsedTable, column_index: int) -> bool:
    column, values = table.columns[column_index], pd.Series(table.values[:, column_index])
    return values.is_unique if isinstance(column, TextColumn) else is_row_identifier(column.name, values)


def _collect_claims(entity_codes: np.ndarray, source_codes: np.ndarray, values: np.ndarray) -> Claims:
    is_observed = ~np.isnan(values)
    # Encoding each pair as a complex number avoids the much slower `np.unique(axis=0)`.
    pairs, candidates = np.unique(entity_codes[is_observed] + 1j * values[is_observed], return_inverse=True)
    _, value_codes, value_counts = np.unique(pairs.imag, return_inverse=True, return_counts=True)
    frequencies = (value_counts[value_codes] + 1) / (len(pairs) + len(value_counts))
    return Claims(source_codes[is_observed], candidates, pairs.real.astype(int), pairs.imag, frequencies)


def _run_vote(claims: list[Claims], source_count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each attribute's candidate probabilities, and each source's accuracy, by alternating estimation."""
    accuracies = np.full((len(claims), source_count), INITIAL_ACCURACY)
    dependence, overall_accuracies = np.zeros((source_count, source_count)), accuracies.mean(axis=0)
    if 1 < source_count <= MAX_SOURCES:
        # Without this start, a majority of copies would win every vote, and so never show a shared error.
        pairs = [(column_claims, np.zeros(len(column_claims.candidate_values))) for column_claims in claims]
        dependence = _estimate_dependence(pairs, source_count) ** INITIAL_DEPENDENCE_EXPONENT
    posteriors: list[np.ndarray] = []
    for _ in range(VOTE_ITERATIONS if claims else 0):
        posteriors = [_compute_posteriors(*pair, dependence) for pair in zip(claims, accuracies, strict=True)]
        pairs = list(zip(claims, posteriors, strict=True))
        correct_counts = np.array([np.bincount(c.sources, p[c.candidates], source_count) for c, p in pairs])
        claim_counts = np.array([np.bincount(c.sources, minlength=source_count) for c in claims])
        overall_accuracies = (correct_counts.sum(axis=0) + 1) / (claim_counts.sum(axis=0) + 2)
        accuracies = (correct_counts + ACCURACY_PRIOR_COUNT * overall_accuracies) / (
            claim_counts + ACCURACY_PRIOR_COUNT
        )
        if 1 < source_count <= MAX_SOURCES:
            dependence = _estimate_dependence(pairs, source_count) ** DEPENDENCE_EXPONENT
    return posteriors, overall_accuracies


def _build_incidence(rows: np.ndarray, claims: Claims, source_count: int) -> sparse.csr_array:
    """Return the matrix with a 1 for each claim, in its entry of `rows` and the column of its source."""
    shape = (rows.max(initial=-1) + 1, source_count)
    return sparse.csr_array((np.ones(len(rows)), (rows, claims.sources)), shape=shape)


def _estimate_dependence(pairs: list[tuple[Claims, np.ndarray]], source_count: int) -> np.ndarray:
    """Return the probability that one source repeats an error of another, for each pair of sources."""
    shared_counts, error_counts = np.zeros((2, source_count, source_count))
    for claims, posterior in pairs:
        supporters = _build_incidence(claims.candidates, claims, source_count)
        reporters = _build_incidence(claims.candidate_entities[claims.candidates], claims, source_count)
        errors = supporters.multiply((1 - posterior)[:, None]).T
        shared_counts += (errors @ supporters).toarray()
        error_counts += (errors @ reporters[claims.candidate_entities]).toarray()
    dependence = 2 * shared_counts / (error_counts + error_counts.T + 2 * DEPENDENCE_PRIOR_COUNT)
    np.fill_diagonal(dependence, 0)
    return dependence


def _compute_posteriors(claims: Claims, accuracies: np.ndarray, dependence: np.ndarray) -> np.ndarray:
    """Return each candidate's probability. An erroneous claim is a draw from the column's distribution."""
    frequencies, entities = claims.candidate_frequencies, claims.candidate_entities
    odds = (accuracies / (1 - accuracies))[claims.sources]
    weights = np.log1p(odds / frequencies[claims.candidates])
    if dependence.any():
        copy_counts = _build_incidence(claims.candidates, claims, len(accuracies)) @ sparse.csr_array(
            dependence
        )
        weights /= 1 + copy_counts[claims.candidates, claims.sources]
    scores = np.bincount(claims.candidates, weights, len(entities)) + np.log(frequencies)
    max_scores = np.full(entities.max(initial=0) + 1, -np.inf)
    np.maximum.at(max_scores, entities, scores)
    likelihoods = np.exp(scores - max_scores[entities])
    return likelihoods / np.bincount(entities, likelihoods)[entities]
