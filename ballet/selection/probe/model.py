"""The probe's model of one subproblem: linear terms, plus the nonlinear terms that pass screening."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ballet.selection.probe.basis import Basis
from ballet.selection.probe.regression import EXCLUSION_PENALTY, PRIOR_ROW_COUNT, PenalizedFit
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
from ballet.selection.sample import Subproblem

# Penalties are in equivalent rows, like PRIOR_ROW_COUNT.
LINEAR_PENALTY_RANGE = (0.01, 100.0)
NONLINEAR_PENALTY_RANGE = (0.01, 10_000.0)
INTERCEPT_PENALTY = 0.01
INITIAL_PENALTY = PRIOR_ROW_COUNT / 4
SCREENING_ROUND_COUNT = 2


def get_penalty_range(term: Term) -> tuple[float, float]:
    return LINEAR_PENALTY_RANGE if term.kind == "linear" else NONLINEAR_PENALTY_RANGE


def concatenate_signs(terms: Sequence[Term]) -> np.ndarray:
    """Return the sign constraint of each column of `terms`, with 0 for an unconstrained column."""
    signs = [np.zeros(len(term.columns)) if term.signs is None else term.signs for term in terms]
    return np.concatenate([np.zeros(0), *signs])


class SubproblemModel:
    """The fit of `subproblem` on `bases`. It does not depend on the order in which features were accepted."""

    def __init__(self, subproblem: Subproblem, bases: Sequence[Basis]) -> None:
        self.subproblem = subproblem
        self.factors = InteractionFactors.from_bases(bases, subproblem)
        self.terms = [build_linear_term(basis, subproblem) for basis in bases if len(basis.linear_columns)]
        self.fit = self._fit_linear_terms()
        wide_bases = [basis for basis in bases if basis.wide_matrix is not None]
        ordinal_columns = [
            (basis.name, column)
            for basis in bases
            if basis.wide_matrix is None
            for column in basis.ordinal_columns
        ]
        for round_index in range(SCREENING_ROUND_COUNT if bases else 0):
            fit, existing_keys = self.fit, {term.key for term in self.terms}
            new_terms = screen_univariate_terms(ordinal_columns, fit, existing_keys)
            for basis in wide_bases:
                new_terms += screen_wide_univariate_terms(basis, fit, existing_keys)
            new_terms += [term for basis in bases for term in screen_tensor_terms(basis, fit, existing_keys)]
            new_terms += screen_interaction_terms(self.factors, self.factors, fit, existing_keys)
            if round_index == 0:
                new_terms += [build_wide_term(basis, fit) for basis in wide_bases]
            if new_terms or round_index == 0:
                self.fit = self._refit_with_terms(new_terms)
            if not new_terms:
                break

    @cached_property
    def column_indices(self) -> dict[str, np.ndarray]:
        """The indices of the design columns that depend on each feature, by feature name."""
        indices_by_name: dict[str, list[int]] = {}
        start = 1
        for term in self.terms:
            for name in set(term.feature_names):
                indices_by_name.setdefault(name, []).extend(range(start, start + len(term.columns)))
            start += len(term.columns)
        return {name: np.array(indices) for name, indices in indices_by_name.items()}

    def _fit_linear_terms(self) -> PenalizedFit:
        response = self.subproblem.response
        design = np.concatenate([np.ones((1, len(response))), *(term.columns for term in self.terms)])
        mean = response.mean()
        is_binary = self.subproblem.is_binary
        weight, intercept = (mean * (1 - mean), np.log(mean / (1 - mean))) if is_binary else (1, mean)
        penalties = np.full(len(design), INITIAL_PENALTY * weight)
        penalties[0] = INTERCEPT_PENALTY * weight
        signs = np.append(0, concatenate_signs(self.terms))
        return PenalizedFit(self.subproblem, design, penalties, signs, np.array([intercept]))

    def _refit_with_terms(self, new_terms: list[Term]) -> PenalizedFit:
        """Append `new_terms` to the model, and refit with updated penalties on the existing terms."""
        fit = self.fit
        new_columns = [term.columns for term in new_terms]
        design = np.concatenate([fit.design, *new_columns]) if new_terms else fit.design
        new_penalties = np.full(len(design) - len(fit.design), PRIOR_ROW_COUNT * fit.mean_weight)
        penalties = np.concatenate([self._estimate_penalties(), new_penalties])
        self.terms += new_terms
        signs = np.append(0, concatenate_signs(self.terms))
        return PenalizedFit(self.subproblem, design, penalties, signs, fit.coefficients, fit.gram)

    def _estimate_penalties(self) -> np.ndarray:
        """Return each column's penalty after one step of MacKay's evidence maximization per term."""
        fit = self.fit
        if not self.terms:
            return fit.penalties
        widths = [len(term.columns) for term in self.terms]
        starts = np.cumsum([1, *widths[:-1]])
        degrees_of_freedom = np.add.reduceat(fit.degrees_of_freedom, starts)
        squared_norms = np.add.reduceat(fit.coefficients**2, starts)
        lower, upper = np.array([get_penalty_range(term) for term in self.terms]).T * fit.mean_weight
        term_penalties = np.clip(fit.dispersion * degrees_of_freedom / (squared_norms + 1e-12), lower, upper)
        penalties = np.append(fit.penalties[0], np.repeat(term_penalties, widths))
        return np.where(fit.penalties >= EXCLUSION_PENALTY, EXCLUSION_PENALTY, penalties)
