"""Adds a candidate feature to a fitted model by a block update of its inverse Hessian."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ballet.selection.probe.basis import Basis
from ballet.selection.probe.model import SubproblemModel, concatenate_signs, get_penalty_range
from ballet.selection.probe.regression import EXCLUSION_PENALTY, PRIOR_ROW_COUNT, PenalizedFit
from ballet.selection.probe.significance import ALPHA_FRACTIONS, ScoreTest, compute_robust_correction
from ballet.selection.probe.terms import (
    InteractionFactors,
    Term,
    build_linear_term,
    build_wide_term,
    screen_interaction_terms,
    screen_tensor_terms,
    screen_univariate_terms,
    screen_wide_univariate_terms,
)

PENALTY_GRID = np.logspace(-2, 4, 13)
"""The penalties, in equivalent rows, over which the marginal likelihood of a new term is maximized."""
MIN_FACTOR_UNIQUE_VARIANCE = 0.15
"""The fraction of a column's variance that the model must leave unexplained for it to be an interaction
factor. Otherwise a near-duplicate would be accepted for interactions that the original column also has."""


@dataclass(frozen=True)
class CandidateFit:
    """The result of adding a candidate to the model of one subproblem."""

    held_out_predictions: np.ndarray
    predictor_delta: np.ndarray
    """The change in the in-sample linear predictor."""
    score_tests: list[ScoreTest]
    """One test per term. The linear term's is first."""
    interacting_names: list[str]
    """The accepted features with which the candidate has a strong interaction."""
    unique_variance: float
    """The fraction of the candidate's predictive variance that the accepted features do not explain."""
    excludes_accepted_column: bool = False
    """The refit fixed an accepted out-of-fold column at zero, so the score tests overstate significance."""
    contribution: np.ndarray | None = None
    """The part of the out-of-fold predictions that comes from the candidate's terms, under a structured split."""


class _BlockUpdate:
    """New design `columns`, residualized on the design of `fit`."""

    def __init__(self, fit: PenalizedFit, columns: np.ndarray) -> None:
        self.fit = fit
        self.columns = self.residualized = fit.design[:0]
        self.add_columns(columns)

    def add_columns(self, columns: np.ndarray) -> None:
        """Append `columns`, and recompute the Schur complement and the gradient."""
        fit, previous_count = self.fit, len(self.columns)
        self.columns = np.concatenate([self.columns, columns])
        weighted = self.columns * fit.weights if fit.subproblem.is_binary else self.columns
        projection = (weighted[previous_count:] @ fit.design.T @ fit.inverse_hessian) @ fit.design
        residualized = np.subtract(columns, projection, out=projection)
        self.residualized = (
            np.concatenate([self.residualized, residualized]) if previous_count else residualized
        )
        self.schur_complement = weighted @ self.residualized.T
        self.gradient = self.columns @ fit.residuals
        self.squared_norms = np.einsum("ij,ij->i", weighted, self.columns)

    def compute_unique_variance(self) -> float:
        """Return the fraction of the variance of the columns' own prediction that the design does not explain."""
        fit, response = self.fit, self.fit.subproblem.response
        covariances = self.columns @ (response - response.mean())
        coefficients = covariances / (self.squared_norms + PRIOR_ROW_COUNT * fit.mean_weight)
        predictions = coefficients @ self.columns
        predictions -= fit.weights @ predictions / fit.weights.sum()
        # The Schur complement is not used here, because it includes the variance lost to shrinkage.
        unique_squares = fit.weights @ (coefficients @ self.residualized) ** 2
        return float(unique_squares / (fit.weights @ predictions**2 + 1e-12))


def fit_candidate(model: SubproblemModel, candidate: Basis, distinct_mask: np.ndarray) -> CandidateFit:
    """Add `candidate` to `model`. `distinct_mask` selects its columns that duplicate no accepted column."""
    fit = model.fit
    if candidate.wide_matrix is None:
        terms = [build_linear_term(candidate, model.subproblem, distinct_mask)]
    else:
        terms = [build_wide_term(candidate, fit)]
    update = _BlockUpdate(fit, terms[0].columns)
    unique_variance = update.compute_unique_variance()
    if candidate.wide_matrix is None:
        factor_mask = distinct_mask.copy()
        factor_mask[distinct_mask] = (
            update.schur_complement.diagonal() > MIN_FACTOR_UNIQUE_VARIANCE * update.squared_norms
        )
        terms += _screen_nonlinear_terms(model, candidate, distinct_mask, factor_mask)
    else:
        terms += screen_wide_univariate_terms(candidate, fit, ()) + screen_tensor_terms(candidate, fit, ())
    if len(terms) > 1:
        update.add_columns(np.concatenate([term.columns for term in terms[1:]]))
    offsets = accumulate((len(term.columns) for term in terms), initial=0)
    term_indices = [np.arange(start, stop) for start, stop in pairwise(offsets)]
    score_tests, term_penalties = [], []
    for term, indices in zip(terms, term_indices, strict=True):
        includes_linear = term.kind == "smooth" and candidate.wide_matrix is None
        tested_indices = np.append(term_indices[0], indices) if includes_linear else indices
        score_test, penalty = _run_score_test(fit, update, term, tested_indices)
        score_tests.append(score_test)
        term_penalties.append(np.full(len(indices), penalty))
    interacting_names = [
        term.feature_names[1]
        for term, score_test in zip(terms, score_tests, strict=True)
        if len(set(term.feature_names)) > 1 and score_test.statistic > score_tests[0].statistic / 2
    ]
    penalties, signs = np.concatenate(term_penalties), concatenate_signs(terms)
    if fit.subproblem.splits is None and not signs.any() and not fit.signs.any():
        inverse = np.linalg.inv(update.schur_complement + np.diag(penalties))
        delta = (inverse @ update.gradient) @ update.residualized
        if fit.is_one_step_accurate(delta):
            leverage = fit.leverage + np.einsum(
                "ij,ij->j", inverse @ update.residualized, update.residualized
            )
            predictions = fit.predict_leave_one_out(delta, leverage)
            return CandidateFit(predictions, delta, score_tests, interacting_names, unique_variance)
    refit = PenalizedFit(
        fit.subproblem,
        np.concatenate([fit.design, update.columns]),
        np.append(fit.penalties, penalties),
        np.append(fit.signs, signs),
        fit.coefficients,
        fit.gram,
    )
    is_excluded = refit.penalties[: len(fit.design)] >= EXCLUSION_PENALTY
    return CandidateFit(
        refit.held_out_predictions,
        refit.linear_predictor - fit.linear_predictor,
        score_tests,
        interacting_names,
        unique_variance,
        excludes_accepted_column=bool((is_excluded & (fit.penalties < EXCLUSION_PENALTY)).any()),
        contribution=refit.predict_contribution_by_fold(len(fit.design)),
    )


def _screen_nonlinear_terms(
    model: SubproblemModel, candidate: Basis, distinct_mask: np.ndarray, factor_mask: np.ndarray
) -> list[Term]:
    """Return the nonlinear terms of `candidate` that pass screening. Interactions use `factor_mask` columns."""
    fit = model.fit
    named_columns = [
        (candidate.name, column) for column in candidate.ordinal_columns if distinct_mask[column.index]
    ]
    factors = InteractionFactors.from_bases([candidate], model.subproblem)
    factors = factors[factor_mask[factors.source_indices]]
    interactions = screen_interaction_terms(factors, model.factors, fit, ())
    if len(candidate.linear_columns) > 1:
        interactions += screen_interaction_terms(factors, factors, fit, ())
        # The two screenings divide the interactions' fraction of alpha equally.
        for term in interactions:
            term.comparison_count *= 2
    univariate_terms = screen_univariate_terms(named_columns, fit, ())
    return univariate_terms + screen_tensor_terms(candidate, fit, ()) + interactions


def _run_score_test(
    fit: PenalizedFit, update: _BlockUpdate, term: Term, indices: np.ndarray
) -> tuple[ScoreTest, float]:
    """Return the score test of the columns of `update` at `indices`, and their empirical Bayes penalty."""
    if term.signs is not None:
        indices = indices[update.gradient[indices] * term.signs >= 0]
    eigenvalues, eigenvectors = np.linalg.eigh(update.schur_complement[indices][:, indices])
    eigenvalues = np.maximum(eigenvalues, 0)
    scores = update.gradient[indices] @ eigenvectors
    squared_scores = scores**2 / fit.dispersion
    precisions = eigenvalues + PRIOR_ROW_COUNT * fit.mean_weight
    weights, statistic = eigenvalues / precisions, (squared_scores / precisions).sum()
    if statistic > weights.sum():
        direction = (eigenvectors @ (scores / precisions)) @ update.residualized[indices]
        statistic *= compute_robust_correction(fit, direction)
    if term.signs is not None:
        # Out-of-fold values count each pair of rows twice, since each row is in the other's training set.
        statistic /= 2
    penalties = PENALTY_GRID[get_penalty_range(term)[1] >= PENALTY_GRID, None] * fit.mean_weight
    log_evidence = (squared_scores / (eigenvalues + penalties) - np.log1p(eigenvalues / penalties)).sum(
        axis=1
    )
    score_test = ScoreTest(statistic, weights, ALPHA_FRACTIONS[term.kind] / term.comparison_count)
    return score_test, float(penalties[np.argmax(log_evidence), 0])
