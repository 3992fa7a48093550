"""The probe's model terms, and fast score tests that screen nonlinear terms against the residuals.

Each screening function omits the terms whose keys are in `existing_keys`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ballet.selection.probe.basis import (
    COSINE_COUNT,
    MAX_BIN_COUNT,
    MIN_NONLINEAR_BIN_COUNT,
    SMOOTH_BASIS_SIZE,
    Basis,
    OrdinalColumn,
    compute_smooth_basis,
)
from ballet.selection.probe.regression import PenalizedFit
from ballet.selection.probe.wide import predict_out_of_fold
from ballet.selection.sample import Subproblem

type TermKind = Literal["linear", "smooth", "step", "tensor", "interaction"]
type TermKey = tuple[object, ...]

SMOOTH_SCREENING_ALPHA = 0.03
STEP_SCREENING_ALPHA = 0.003
TENSOR_SCREENING_ALPHA = 0.003
INTERACTION_SCREENING_MARGIN = 5
"""Chi-squared units above 2 log(n), which approximates the maximum of n statistics under the null hypothesis."""
MAX_TENSOR_COLUMNS = 4
"""A feature with more ordinal columns gets no tensor product terms."""
MAX_INTERACTION_TERMS = 12
"""Per screening. Past this limit, an interaction is added only for a feature that has none yet."""


@dataclass(eq=False)
class Term:
    """Design columns that share one penalty, and are dropped when any of `feature_names` is dropped."""

    kind: TermKind
    feature_names: tuple[str, ...]
    columns: np.ndarray
    key: TermKey = ()
    comparison_count: int = 1
    """The number of terms of this kind that were screened, for the Bonferroni correction."""
    signs: np.ndarray | None = None
    """The required sign of each column's coefficient; None if they are unconstrained."""


@dataclass(frozen=True)
class InteractionFactors:
    """The concatenated `Basis.factors` of several features."""

    columns: np.ndarray
    feature_names: np.ndarray
    source_indices: np.ndarray

    @classmethod
    def from_bases(cls, bases: Sequence[Basis], subproblem: Subproblem) -> InteractionFactors:
        no_columns = np.zeros((0, len(subproblem.response)), dtype=np.float32)
        return cls(
            np.concatenate([no_columns, *(basis.factors[0][:, subproblem.rows] for basis in bases)]),
            np.array([basis.name for basis in bases for _ in basis.factors[1]], dtype=object),
            np.concatenate([np.zeros(0, dtype=int), *(basis.factors[1] for basis in bases)]),
        )

    @cached_property
    def squares(self) -> np.ndarray:
        return self.columns**2

    def __getitem__(self, mask: np.ndarray) -> InteractionFactors:
        return InteractionFactors(self.columns[mask], self.feature_names[mask], self.source_indices[mask])


def build_linear_term(
    basis: Basis, subproblem: Subproblem, column_mask: np.ndarray | slice = slice(None)
) -> Term:
    """Return the term of the linear columns of `basis` that `column_mask` selects.

    An out-of-fold column's coefficient must have the sign of its correlation with the response. The opposite
    sign would recover the targets that were excluded from each fold's fit, a leak that new rows do not have.
    """
    columns = basis.linear_columns[column_mask][:, subproblem.rows]
    response = subproblem.response
    signs = np.sign(columns @ (response - response.mean())) if basis.out_of_fold else None
    return Term("linear", (basis.name,), columns, signs=signs)


def build_wide_term(basis: Basis, fit: PenalizedFit) -> Term:
    """Return the one-column term that predicts the residuals of `fit` from `basis.wide_matrix`."""
    rows = fit.subproblem.rows
    matrix = basis.wide_matrix if isinstance(rows, slice) else basis.wide_matrix[rows]
    predictions = predict_out_of_fold(matrix, fit.residuals, fit.weights, fit.subproblem.inner_fold_ids)
    return Term("linear", (basis.name,), predictions[None], signs=np.ones(1))


def screen_univariate_terms(
    named_columns: Sequence[tuple[str, OrdinalColumn]],
    fit: PenalizedFit,
    existing_keys: Collection[TermKey],
    alpha_factor: float = 1,
) -> list[Term]:
    """Return the significant smooth and step functions of `named_columns`, tested on binned residuals.

    `alpha_factor` multiplies the screening levels.
    """
    if not named_columns:
        return []
    rows = fit.subproblem.rows
    bin_sums, bin_weights = np.empty((2, len(named_columns), MAX_BIN_COUNT))
    for index, (_, column) in enumerate(named_columns):
        bin_ids = column.bin_ids[rows].astype(np.intp)
        bin_sums[index] = np.bincount(bin_ids, fit.residuals, MAX_BIN_COUNT) / np.sqrt(fit.dispersion)
        bin_weights[index] = np.bincount(bin_ids, fit.weights, MAX_BIN_COUNT)
    designs = np.array([column.binned_basis for _, column in named_columns])
    penalty = fit.mean_weight * np.eye(SMOOTH_BASIS_SIZE)
    gram = (designs * bin_weights[:, None]) @ designs.transpose(0, 2, 1) + penalty
    explained_squares = np.linalg.solve(np.linalg.cholesky(gram), designs @ bin_sums[..., None])[..., 0] ** 2
    smooth_statistics = explained_squares[:, 2:].sum(axis=1)
    total_squares = (bin_sums**2 / (bin_weights + fit.mean_weight)).sum(axis=1)
    step_statistics = total_squares - explained_squares.sum(axis=1)
    terms = []
    for index, (name, column) in enumerate(named_columns):
        # With few bins, the step function replaces the smooth term and takes its significance level.
        has_few_bins = column.bin_count <= SMOOTH_BASIS_SIZE
        key: TermKey = ("smooth", name, column.index)
        statistic, alpha = smooth_statistics[index], SMOOTH_SCREENING_ALPHA * alpha_factor
        if not has_few_bins and key not in existing_keys and chdtrc(COSINE_COUNT, statistic) < alpha:
            smooth_columns = compute_smooth_basis(column.normal_scores[rows])
            term = Term("smooth", (name,), smooth_columns, key, len(named_columns))
            if _passes_cluster_robust_test(term, fit, statistic, COSINE_COUNT, alpha):
                terms.append(term)
        key = ("step", name, column.index)
        statistic = step_statistics[index]
        alpha = (SMOOTH_SCREENING_ALPHA if has_few_bins else STEP_SCREENING_ALPHA) * alpha_factor
        degrees_of_freedom = column.bin_count - (2 if has_few_bins else SMOOTH_BASIS_SIZE)
        if key not in existing_keys and chdtrc(degrees_of_freedom, max(statistic, 0)) < alpha:
            indicators = column.bin_ids[rows] == np.arange(column.bin_count)[:, None]
            term = Term("smooth" if has_few_bins else "step", (name,), indicators, key, len(named_columns))
            if _passes_cluster_robust_test(term, fit, statistic, degrees_of_freedom, alpha):
                terms.append(term)
    return terms


def screen_wide_univariate_terms(
    basis: Basis, fit: PenalizedFit, existing_keys: Collection[TermKey]
) -> list[Term]:
    """Return the significant curves of the wide `basis`, at levels divided by its count of ordinal columns."""
    named_columns = [(basis.name, column) for column in basis.ordinal_columns]
    return screen_univariate_terms(named_columns, fit, existing_keys, 1 / max(len(named_columns), 1))


def screen_tensor_terms(basis: Basis, fit: PenalizedFit, existing_keys: Collection[TermKey]) -> list[Term]:
    """Return the significant tensor product smooths of two columns of `basis`, such as latitude and longitude."""
    if not 2 <= len(basis.ordinal_columns) <= MAX_TENSOR_COLUMNS:
        return []
    eligible_columns = [
        column for column in basis.ordinal_columns if column.bin_count >= MIN_NONLINEAR_BIN_COUNT
    ]
    pairs = list(combinations(eligible_columns, 2))
    rows, degrees_of_freedom = fit.subproblem.rows, COSINE_COUNT**2
    terms = []
    for left_column, right_column in pairs:
        key = ("tensor", basis.name, left_column.index, right_column.index)
        if key in existing_keys:
            continue
        left, right = left_column.cosine_basis[:, rows], right_column.cosine_basis[:, rows]
        variances = (left**2 * fit.weights) @ (right**2).T + fit.mean_weight
        statistic = (((left * fit.residuals) @ right.T) ** 2 / variances).sum() / fit.dispersion
        if chdtrc(degrees_of_freedom, statistic) < TENSOR_SCREENING_ALPHA:
            columns = (left[:, None] * right).reshape(degrees_of_freedom, -1)
            term = Term("tensor", (basis.name,), columns, key, len(pairs))
            if _passes_cluster_robust_test(term, fit, statistic, degrees_of_freedom, TENSOR_SCREENING_ALPHA):
                terms.append(term)
    return terms


def screen_interaction_terms(
    left: InteractionFactors, right: InteractionFactors, fit: PenalizedFit, existing_keys: Collection[TermKey]
) -> list[Term]:
    """Return the products of a `left` and a `right` factor that are significant among all such products."""
    if not len(left.feature_names) or not len(right.feature_names):
        return []
    pair_mask = np.ones((len(left.feature_names), len(right.feature_names)), dtype=bool)
    if left is right:
        feature_ids = np.cumsum(np.append(0, left.feature_names[1:] != left.feature_names[:-1]))
        source_indices = left.source_indices
        pair_mask = np.triu(
            (feature_ids[:, None] != feature_ids) | (source_indices[:, None] != source_indices)
        )
    pair_count = np.count_nonzero(pair_mask)
    if not pair_count:
        return []
    residuals, residual_variances = fit.screening_moments
    variances = (left.squares * residual_variances) @ right.squares.T + 1e-6
    statistics = pair_mask * ((left.columns * residuals) @ right.columns.T) ** 2 / variances
    threshold = 2 * np.log(pair_count) + INTERACTION_SCREENING_MARGIN
    if statistics.max() <= threshold:
        return []
    significant_pairs = np.argwhere(statistics > threshold)
    descending_order = np.argsort(-statistics[tuple(significant_pairs.T)], kind="stable")
    terms: list[Term] = []
    covered_names: set[str] = set()
    for left_index, right_index in significant_pairs[descending_order]:
        names = (left.feature_names[left_index], right.feature_names[right_index])
        key = ("interaction", left_index, right_index)
        if key in existing_keys or (len(terms) >= MAX_INTERACTION_TERMS and covered_names.issuperset(names)):
            continue
        product = left.columns[left_index] * right.columns[right_index]
        term = Term("interaction", names, product[None], key, int(pair_count))
        if _passes_cluster_robust_test(
            term, fit, statistics[left_index, right_index], 1, chdtrc(1, threshold)
        ):
            terms.append(term)
        covered_names.update(names)
    return terms


def _passes_cluster_robust_test(
    term: Term, fit: PenalizedFit, statistic: float, degrees_of_freedom: int, alpha: float
) -> bool:
    """Return whether `statistic` is significant at `alpha` after division by the clusters' design effect."""
    cluster_ids = fit.subproblem.cluster_ids
    if cluster_ids is None:
        return True
    scores = (term.columns - term.columns.mean(axis=1, keepdims=True)) * fit.residuals
    scores -= scores.mean(axis=1, keepdims=True)
    clustered_variance = sum((np.bincount(cluster_ids, column) ** 2).sum() for column in scores)
    design_effect = clustered_variance / max((scores**2).sum(), 1e-300)
    return bool(chdtrc(degrees_of_freedom, statistic / max(design_effect, 1)) <= alpha)
