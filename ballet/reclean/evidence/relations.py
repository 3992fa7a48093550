"""Exact arithmetic relations between columns, such as total = price * quantity, and the cells that break them.

A relation is linear in the values or in their logarithms, so one search finds sums, unit conversions, products
and ratios. Its inputs are taken as exact, and its output as rounded to its column's precision.
"""

from dataclasses import dataclass, replace

import numpy as np
from rapidfuzz.distance import OSA

from ballet.reclean.arrays import MIN_RECURRING_COUNT, drop_nan, sample_indices
from ballet.reclean.columns import NumberColumn
from ballet.reclean.number_format import remove_rounding_error
from ballet.reclean.parsed_table import ParsedTable

# These bound the cost of the search.
MAX_SEARCH_ROWS = 600
MAX_SEARCHED_OUTPUTS = 40
MAX_INPUTS = 13
TRIMMING_ITERATIONS = 5
MAX_COEFFICIENT_DIGITS = 7
# The precision of a value that was written with six significant digits.
RELATIVE_TOLERANCE = 5e-6

# Chosen on the selection tables (docs/figures.md).
MIN_ROWS = 30
MIN_ROWS_PER_INPUT = 8
MIN_SCREENING_R_SQUARED = 0.6
MIN_SCREENING_WEIGHT = 0.02
TRIMMED_QUANTILE = 0.75
MIN_HOLDING_FRACTION = 0.88
# A relation can hold by chance unless its output's interquartile range is this many units of its precision.
MIN_OUTPUT_SPREAD = 8
MIN_OUTPUT_LEVELS = 10
MAX_WEIGHT_DIGITS = 2
# A relation lacks a term, such as a rare discount, if another column's unusual rows are this similar to its
# broken rows (Jaccard).
MAX_VIOLATION_SIMILARITY = 0.5
# A relation is broken by more than this many units of precision, since its inputs may have been rounded too.
BROKEN_TOLERANCE = 3
NEIGHBOR_COUNT = 5
# The probability of one particular keystroke error or decimal shift, given that a cell is erroneous.
KEYSTROKE_PROBABILITY = 0.01
DECIMAL_SHIFTS = (-3, -2, -1, 1, 2, 3)

# Conventions. A value is distant from another if they differ by this fraction of the larger one, and by this
# fraction of the column's interquartile range.
MIN_DISTANT_FRACTION = 0.1
MIN_DISTANT_SPREAD = 0.5
# Values that differ by fewer units of precision than this are often one keystroke apart by chance.
MIN_KEYSTROKE_DIFFERENCE = 9
# A relation is approximate if this fraction of its broken rows miss narrowly, and not by a keystroke.
MIN_NEAR_MISS_FRACTION = 0.5


@dataclass(frozen=True)
class Relation:
    """`weights @ x + intercept = 0` for the values, or logarithms, `x` of `column_indices`. The first is the output."""

    column_indices: list[int]
    weights: np.ndarray
    intercept: float
    is_logarithmic: bool
    resolutions: np.ndarray
    """The unit of each column's precision, such as 0.01."""
    is_approximate: bool = False
    """Whether valid rows miss it narrowly, as a rate does whose denominator is from another source."""

    def solve_for(self, values: np.ndarray, term_index: int) -> np.ndarray:
        """Return the value of one term that satisfies the relation in each row, or NaN if there is none."""
        terms = np.delete(_transform(values[:, self.column_indices], self.is_logarithmic), term_index, axis=1)
        # A matrix product would round differently for different batch sizes.
        sums = (terms * np.delete(self.weights, term_index)).sum(axis=1) + self.intercept
        solution = -sums / self.weights[term_index]
        return np.exp(solution.clip(max=700)) if self.is_logarithmic else solution

    def measure_deviations(self, values: np.ndarray) -> np.ndarray:
        """Return the output's distance from its solution in units of its precision, or NaN if a term is missing."""
        output = values[:, self.column_indices[0]]
        tolerance = np.maximum(self.resolutions[0], RELATIVE_TOLERANCE * np.abs(output))
        return np.abs(output - self.solve_for(values, 0)) / tolerance

    def find_holding_rows(self, values: np.ndarray) -> np.ndarray:
        return self.measure_deviations(values) < 0.75

    def derive_term(self, values: np.ndarray, term_index: int) -> np.ndarray:
        """Return `solve_for` at the column's precision, or NaN if the rounded value breaks the relation."""
        resolution, derived = self.resolutions[term_index], values.copy()
        solution = self.solve_for(values, term_index).round(round(-np.log10(resolution))) + 0.0
        derived[:, self.column_indices[term_index]] = solution
        return np.where(self.find_holding_rows(derived), solution, np.nan)

    def find_broken_rows(self, values: np.ndarray) -> np.ndarray:
        return self.measure_deviations(values) > _get_broken_tolerance(self, values)

    def derive_terms(self, values: np.ndarray) -> np.ndarray:
        """Return `derive_term` for every term, with shape (rows, terms)."""
        return np.column_stack([self.derive_term(values, k) for k in range(len(self.column_indices))])

    def find_mistyped_terms(self, values: np.ndarray) -> np.ndarray:
        """Return a mask, with shape (rows, terms), of the terms that one improbable keystroke would correct."""
        observed, derived = values[:, self.column_indices], self.derive_terms(values)
        is_mistyped = np.abs(observed - derived) >= np.minimum(
            MIN_KEYSTROKE_DIFFERENCE * self.resolutions, np.maximum(np.abs(observed), np.abs(derived)) / 2
        )
        pairs = zip(observed[is_mistyped], derived[is_mistyped], strict=True)
        is_mistyped[is_mistyped] = [_differ_by_one_keystroke(*pair) for pair in pairs]
        return is_mistyped


@dataclass(frozen=True)
class RelationCheck:
    is_cleared: np.ndarray
    """The cells that satisfy a relation, or would satisfy it once another cell is repaired."""
    probabilities: np.ndarray
    """For the most probable cause of each broken relation, its probability; 0 for the other cells."""
    is_corrupted: np.ndarray
    """The causes that look corrupted, are alone in their row, and explain all their broken relations."""


@dataclass(frozen=True)
class RelationModel:
    relations: list[Relation]
    samples: dict[int, np.ndarray]
    """By column index, a sorted sample of the values of each column that is in a relation."""

    @classmethod
    def fit(cls, table: ParsedTable, rng: np.random.Generator) -> RelationModel:
        values = table.values[sample_indices(len(table), MAX_SEARCH_ROWS, rng)]
        resolutions = {
            j: 10.0**-column.number_format.decimals
            for j, column in enumerate(table.columns)
            if isinstance(column, NumberColumn) and len(drop_nan(values[:, j])) >= MIN_ROWS
        }
        relations: dict[frozenset[int], Relation] = {}
        for is_logarithmic in (False, True):
            for candidate_indices in _screen_columns(values, list(resolutions), is_logarithmic):
                relation = _fit_relation(values, candidate_indices, is_logarithmic, resolutions)
                if relation and _is_exact(relation, table.values):
                    relation = replace(relation, is_approximate=_has_near_misses(relation, table.values))
                    relations.setdefault(frozenset(relation.column_indices), relation)
        samples = {j: np.sort(drop_nan(values[:, j])) for indices in relations for j in indices}
        return cls(list(relations.values()), samples)

    def check_rows(self, table: ParsedTable) -> RelationCheck:
        values = table.values
        is_cleared, probabilities = np.zeros(values.shape, bool), np.zeros(values.shape)
        for relation in self.relations:
            is_cleared[np.ix_(relation.find_holding_rows(values), relation.column_indices)] = True
        broken_counts, broken_rows = np.zeros(values.shape, np.int8), []
        for relation in self.relations:
            is_broken = relation.find_broken_rows(values)
            broken_rows.append(np.flatnonzero(is_broken))
            broken_counts[np.ix_(is_broken, relation.column_indices)] += 1
        # The cause is not in a relation that holds, and is in as many broken ones as any other term.
        broken_counts[is_cleared] = 0
        is_corrupted, corrected = np.zeros(values.shape, bool), values.copy()
        for relation, rows in zip(self.relations, broken_rows, strict=True):
            if not len(rows):
                continue
            likelihoods = self._compute_likelihoods(relation, table.take_rows(rows))
            counts = broken_counts[np.ix_(rows, relation.column_indices)]
            likelihoods[counts < counts.max(axis=1, keepdims=True).clip(1)] = 0
            is_explained = likelihoods.any(axis=1)
            rows, likelihoods = rows[is_explained], likelihoods[is_explained]
            term_indices = likelihoods.argmax(axis=1)
            causes = np.array(relation.column_indices)[term_indices]
            derived = relation.derive_terms(values[rows])[np.arange(len(rows)), term_indices]
            is_corrupted[rows, causes] |= self._find_corrupted_terms(relation, values[rows])[
                np.arange(len(rows)), term_indices
            ]
            # Two relations that imply the same value corroborate each other.
            is_corrupted[rows, causes] |= (corrected[rows, causes] == derived) & (not relation.is_approximate)
            corrected[rows, causes] = derived
            np.maximum.at(probabilities, (rows, causes), likelihoods.max(axis=1) / likelihoods.sum(axis=1))
            is_cleared[np.ix_(rows, relation.column_indices)] = True
        is_corrupted &= (probabilities > 0).sum(axis=1, keepdims=True) == 1
        for relation, rows in zip(self.relations, broken_rows, strict=True):
            is_corrupted[
                np.ix_(rows[relation.find_broken_rows(corrected[rows])], relation.column_indices)
            ] = False
        return RelationCheck(is_cleared & (probabilities == 0), probabilities, is_corrupted)

    def derive_values(self, trusted_values: np.ndarray) -> np.ndarray:
        """Return `trusted_values` with each NaN replaced that a relation determines from the rest of its row."""
        derived = trusted_values.copy()
        for relation in self.relations:
            for term_index, j in enumerate(relation.column_indices):
                if len(rows := np.flatnonzero(np.isnan(derived[:, j]))):
                    derived[rows, j] = relation.derive_term(trusted_values[rows], term_index)
        return derived

    def _find_corrupted_terms(self, relation: Relation, values: np.ndarray) -> np.ndarray:
        """Return a mask of the terms that are mistyped, or are distant from their solution while none is mistyped."""
        observed, derived = values[:, relation.column_indices], relation.derive_terms(values)
        spreads = np.array(
            [np.ptp(np.quantile(self.samples[j], [0.25, 0.75])) for j in relation.column_indices]
        )
        is_distant = ~_are_near(observed, derived) & (
            np.abs(observed - derived) >= MIN_DISTANT_SPREAD * spreads
        )
        is_mistyped = relation.find_mistyped_terms(values)
        if relation.is_approximate:
            is_mistyped &= ~_are_near(observed, derived)
        return is_mistyped | (is_distant & ~is_mistyped.any(axis=1, keepdims=True))

    def _compute_likelihoods(self, relation: Relation, table: ParsedTable) -> np.ndarray:
        """Return, for each term, the probability of the row if that term alone is erroneous.

        It is the probability of the corrected inputs, times that of an error giving the term's observed value.
        """
        likelihoods = np.zeros((len(table), len(relation.column_indices)))
        terms = list(zip(relation.column_indices, relation.resolutions, strict=True))
        masses = np.array([_estimate_masses(self.samples[j], table.values[:, j], unit) for j, unit in terms])
        for term_index, (j, resolution) in enumerate(terms):
            observed, derived = table.values[:, j], relation.derive_term(table.values, term_index)
            corrected_masses = masses.copy()
            corrected_masses[term_index] = _estimate_masses(self.samples[j], derived, resolution)
            # The other terms determine the one with the most possible values, so it has no probability.
            row_probabilities = np.delete(corrected_masses, self._find_finest_term(relation), axis=0).prod(
                axis=0
            )
            is_keystroke = [_differ_by_one_keystroke(*pair) for pair in zip(observed, derived, strict=True)]
            span = np.ptp(self.samples[j]) + np.abs(observed - derived)
            error_probabilities = (
                KEYSTROKE_PROBABILITY * np.array(is_keystroke) + masses[term_index] + resolution / span
            )
            likelihoods[:, term_index] = np.nan_to_num(row_probabilities * error_probabilities)
        return likelihoods

    def _find_finest_term(self, relation: Relation) -> int:
        level_counts = [len(np.unique(self.samples[j])) for j in relation.column_indices]
        spreads = [np.std(self.samples[j]) for j in relation.column_indices] / relation.resolutions
        return int(np.argmax(spreads * level_counts))


def _transform(values: np.ndarray, is_logarithmic: bool) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan)) if is_logarithmic else values


def _mask_extremes(values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN far outside each column's central range, where one error would dominate a fit."""
    low, high = np.nanquantile(values, [0.05, 0.95], axis=0)
    margin = np.where(high > low, high - low, np.inf)
    return np.where((values < low - margin) | (values > high + margin), np.nan, values)


def _screen_columns(values: np.ndarray, column_indices: list[int], is_logarithmic: bool) -> list[list[int]]:
    """Return each column that the others predict well, followed by its strongest predictors."""
    terms = _transform(values[:, column_indices], is_logarithmic)
    is_usable = (~np.isnan(terms)).sum(axis=0) >= np.maximum(
        MIN_ROWS, MIN_HOLDING_FRACTION * (~np.isnan(values[:, column_indices])).sum(axis=0)
    )
    if is_usable.sum() < 2:
        return []
    indices, terms = np.array(column_indices)[is_usable], _mask_extremes(terms[:, is_usable])
    terms = np.nan_to_num(terms - np.nanmean(terms, axis=0))
    terms /= np.linalg.norm(terms, axis=0).clip(1e-300)
    precision = np.linalg.inv(terms.T @ terms + 1e-4 * np.eye(len(indices)))
    r_squared, candidates = 1 - 1 / np.diag(precision), []
    for k in np.argsort(-r_squared, kind="stable")[:MAX_SEARCHED_OUTPUTS]:
        if r_squared[k] >= MIN_SCREENING_R_SQUARED:
            weights = np.abs(precision[k] / precision[k, k]) * (np.arange(len(indices)) != k)
            order = np.argsort(-weights, kind="stable")[: min(MAX_INPUTS, len(values) // MIN_ROWS_PER_INPUT)]
            candidates.append(
                [int(indices[k]), *indices[order[weights[order] > MIN_SCREENING_WEIGHT]].tolist()]
            )
    return [candidate for candidate in candidates if len(candidate) > 1]


def _fit_relation(
    values: np.ndarray, column_indices: list[int], is_logarithmic: bool, resolutions: dict[int, float]
) -> Relation | None:
    """Return the exact relation of the first of `column_indices` with the fewest of the others, if there is one."""
    output_index = column_indices[0]
    lower_quartile, upper_quartile = np.nanquantile(values[:, output_index], [0.25, 0.75])
    if upper_quartile - lower_quartile < MIN_OUTPUT_SPREAD * resolutions[output_index]:
        return None

    def fit_least_squares(indices: list[int], rows: np.ndarray) -> Relation:
        terms = _transform(rows[:, indices], is_logarithmic)
        means, scales = terms.mean(axis=0), terms.std(axis=0).clip(1e-300)
        z_scores = (terms - means) / scales
        coefficients = np.linalg.lstsq(z_scores[:, 1:], z_scores[:, 0])[0] * scales[0] / scales[1:]
        weights, units = np.append(-1.0, coefficients), np.array([resolutions[j] for j in indices])
        return Relation(indices, weights, float(-weights @ means), is_logarithmic, units)

    terms = _transform(values[:, column_indices], is_logarithmic)
    complete_rows = rows = values[~np.isnan(_mask_extremes(terms)).any(axis=1)]
    if len(rows) < max(MIN_ROWS, MIN_ROWS_PER_INPUT * (len(column_indices) - 1)):
        return None
    for _ in range(TRIMMING_ITERATIONS):
        relation = fit_least_squares(column_indices, rows)
        deviations = relation.measure_deviations(complete_rows)
        rows = complete_rows[deviations <= max(np.quantile(deviations, TRIMMED_QUANTILE), 0.5)]
    if _compute_holding_fraction(relation, rows) < MIN_HOLDING_FRACTION:
        return None
    for j in reversed(column_indices[1:]):
        if len(indices := [k for k in relation.column_indices if k != j]) > 1:
            smaller = fit_least_squares(indices, rows)
            relation = smaller if _compute_holding_fraction(smaller, rows) > 0.99 else relation
    return _round_coefficients(relation, values)


def _round_coefficients(relation: Relation, values: np.ndarray) -> Relation:
    """Return `relation` with the roundest coefficients that hold in as many rows, so that it extrapolates."""
    min_fraction = _compute_holding_fraction(relation, values)
    terms = _transform(values[:, relation.column_indices], relation.is_logarithmic)
    for digit_count in range(1, MAX_COEFFICIENT_DIGITS + 1):
        weights = np.array([float(f"{weight:.{digit_count}g}") for weight in relation.weights])
        intercept = -np.nanmedian(terms @ weights)
        if relation.is_logarithmic:
            rounded_intercept = np.log(max(float(f"{np.exp(min(intercept, 700)):.{digit_count}g}"), 1e-300))
        else:
            rounded_intercept = float(f"{intercept:.{digit_count}g}")
        for candidate_intercept in (0.0, rounded_intercept, intercept):
            candidate = replace(relation, weights=weights, intercept=float(candidate_intercept))
            if weights.all() and _compute_holding_fraction(candidate, values) >= min_fraction:
                return candidate
    return relation


def _is_exact(relation: Relation, values: np.ndarray) -> bool:
    """Return whether `relation` holds for many distinct outputs, and its violations are not systematic."""
    outputs = values[relation.find_holding_rows(values), relation.column_indices[0]]
    if (
        _compute_holding_fraction(relation, values) < MIN_HOLDING_FRACTION
        or len(np.unique(outputs)) < MIN_OUTPUT_LEVELS
    ):
        return False
    # Several inputs with arbitrary weights are a regression that fits well, not a definition.
    if len(relation.weights) > 2 and any(
        float(f"{weight:.{MAX_WEIGHT_DIGITS}g}") != weight for weight in relation.weights
    ):
        return False
    is_broken = relation.measure_deviations(values) > BROKEN_TOLERANCE
    if is_broken.sum() < MIN_RECURRING_COUNT:
        return True
    for term in values[:, relation.column_indices].T:
        # A term that is clipped, such as an income that is never below 0, is at its limit in the broken rows.
        limit_count = max((term[is_broken] == limit).sum() for limit in (np.nanmin(term), np.nanmax(term)))
        if limit_count >= max(MIN_RECURRING_COUNT, MAX_VIOLATION_SIMILARITY * is_broken.sum()):
            return False
    others = np.nan_to_num(np.delete(values, relation.column_indices, axis=1), nan=-np.inf)
    # In a column that rarely varies, the median is the usual value.
    is_unusual = others != np.sort(others, axis=0)[len(others) // 2]
    shared_counts, union_counts = (
        is_unusual[is_broken].sum(axis=0),
        (is_unusual | is_broken[:, None]).sum(axis=0),
    )
    return bool((shared_counts <= MAX_VIOLATION_SIMILARITY * union_counts).all())


def _has_near_misses(relation: Relation, values: np.ndarray) -> bool:
    """Return whether the rows that break `relation` mostly miss it narrowly, and not by a keystroke."""
    broken = values[relation.find_broken_rows(values)][:MAX_SEARCH_ROWS]
    is_near = _are_near(broken[:, relation.column_indices[0]], relation.solve_for(broken, 0))
    near_count = (is_near & ~relation.find_mistyped_terms(broken).any(axis=1)).sum()
    return bool(near_count >= max(MIN_RECURRING_COUNT, MIN_NEAR_MISS_FRACTION * len(broken)))


def _are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) < MIN_DISTANT_FRACTION * np.maximum(np.abs(first), np.abs(second))


def _compute_holding_fraction(relation: Relation, values: np.ndarray) -> float:
    complete_count = (~np.isnan(relation.measure_deviations(values))).sum()
    return float(relation.find_holding_rows(values).sum() / max(complete_count, 1)) * relation.weights.all()


def _get_broken_tolerance(relation: Relation, values: np.ndarray) -> np.ndarray:
    """Return `BROKEN_TOLERANCE`, plus the effect on the output of rounding the inputs that are not integers."""
    terms = np.abs(values[:, relation.column_indices]).clip(1e-300)
    errors = np.abs(relation.weights) * np.where(relation.resolutions < 1, relation.resolutions / 2, 0)
    effects = errors * terms[:, :1] / terms if relation.is_logarithmic else errors[None, :]
    return BROKEN_TOLERANCE + effects[:, 1:].sum(axis=1) / relation.resolutions[0]


def _estimate_masses(sample: np.ndarray, values: np.ndarray, resolution: float) -> np.ndarray:
    """Return the probability of each of `values` in the column of the sorted `sample`, by its nearest neighbors."""
    offsets = np.arange(-NEIGHBOR_COUNT, NEIGHBOR_COUNT)
    starts = np.searchsorted(sample, values).clip(NEIGHBOR_COUNT, len(sample) - NEIGHBOR_COUNT)
    distances = np.sort(np.abs(sample[starts[:, None] + offsets] - values[:, None]), axis=1)
    radii = distances[:, NEIGHBOR_COUNT - 1] + resolution / 2
    counts = np.searchsorted(sample, values + radii, "right") - np.searchsorted(sample, values - radii)
    # True values become improbable beyond the sample faster than erroneous ones do.
    low, high = np.quantile(sample, [0.05, 0.95])
    decay = (1 + radii / max(high - low, resolution)) ** -4
    return counts / len(sample) * resolution / (2 * radii) * decay


def _differ_by_one_keystroke(observed: float, derived: float) -> bool:
    """Return whether one edit of the text, or a shift of the decimal mark, turns `derived` into `observed`."""
    is_shifted = any(remove_rounding_error(derived * 10.0**power) == observed for power in DECIMAL_SHIFTS)
    return is_shifted or OSA.distance(f"{observed:.12g}", f"{derived:.12g}") <= 1
