"""A mixed additive model. Each term's penalty maximizes the marginal likelihood, so nothing is tuned."""

import numpy as np

from ballet.eng.models.encoding import ModelInputs, compute_log_offset

# Set by judgment, and checked on the tuning tables of benchmarks/search.
KNOT_COUNT = 8
KNOT_SMOOTHNESS = 0.2
"""The width of a hinge's rounded corner, in standard deviations."""
PENALTY_UPDATE_COUNT = 4
SWEEP_COUNT = 8
PENALTY_LIMITS = (1e-3, 1e5)
PRIOR_WEIGHTS = np.geomspace(0.03, 3000, 16)
"""The candidates for the number of rows with an effect of 0 that are added to each group."""
LINK_WEIGHT_EXPONENT = 1.0
"""Of 0, 1 and 2, it gained on most tuning tables and lost little on any."""
LINK_WEIGHT_QUANTILES = (0.1, 0.99)
MAX_DESIGN_SIZE = 4_000_000
"""Rows times columns of a design matrix in `predict`, to bound its memory."""

TINY = 1e-100


def fit_group_effects(
    codes: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each code's mean of `residuals`, shrunk toward 0, and the degrees of freedom.

    The effects have one row per code up to the largest. Use `look_up_effects` to read them.
    """
    totals = np.bincount(codes, weights)
    sums = np.column_stack([np.bincount(codes, weights * column) for column in residuals.T])
    denominators = totals + PRIOR_WEIGHTS[:, None]
    errors = weights @ (residuals**2).sum(axis=1) - ((sums**2).sum(axis=1) / denominators).sum(axis=1)
    complexities = np.log(denominators / PRIOR_WEIGHTS[:, None]).sum(axis=1)
    best = denominators[np.argmin(len(codes) * np.log(np.maximum(errors, TINY)) + complexities)]
    return sums / best[:, None], float((totals / best).sum())


def look_up_effects(effects: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the rows of `effects` at `codes`, and 0 for a code that was not fitted."""
    is_known = (codes >= 0) & (codes < len(effects))
    return effects[np.where(is_known, codes, 0)] * is_known[:, None]


def compute_link_weights(
    predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, log_offset: float
) -> np.ndarray:
    """Return the weights for a fit to logarithms, in which an error counts more where the prediction is larger."""
    levels = np.clip(predictions[:, 0], *np.quantile(targets, LINK_WEIGHT_QUANTILES)) + log_offset
    link_weights = weights * levels**LINK_WEIGHT_EXPONENT
    return link_weights / link_weights.mean()


class AdditiveModel:
    """Least squares on one spline per number and one effect per category.

    If `allows_log_link`, it models the logarithm of a non-negative target where that fits the target better.
    `weights` must have a mean of 1.
    """

    def __init__(
        self, inputs: ModelInputs, targets: np.ndarray, weights: np.ndarray, allows_log_link: bool
    ) -> None:
        quantiles = np.arange(1, KNOT_COUNT + 1) / (KNOT_COUNT + 1)
        self.knots = [
            np.unique(knots) if ((column > column.min()) & (column < column.max())).any() else np.empty(0)
            for column, knots in zip(
                inputs.numbers.T, np.quantile(inputs.numbers, quantiles, 0).T, strict=True
            )
        ]
        terms = self._create_terms(inputs, slice(None))
        term_ids = np.repeat(np.arange(len(terms)), [len(term) for term in terms])
        design = np.vstack(terms)
        self.log_offset, self.scale = None, 1.0
        solution, residuals = _Backfitter(design, term_ids, inputs.group_codes, weights).fit_targets(targets)
        if allows_log_link and (log_offset := compute_log_offset(targets)) is not None:
            logarithms = np.log(targets + log_offset)
            log_weights = compute_link_weights(targets - residuals, targets, weights, log_offset)
            fitter = _Backfitter(design, term_ids, inputs.group_codes, log_weights)
            log_solution, log_residuals = fitter.fit_targets(logarithms)
            # The exponential of a mean logarithm underestimates the mean, by a factor that this corrects.
            medians = np.exp(logarithms - log_residuals)
            scale = (weights @ (targets + log_offset) / (weights @ medians)).item()
            if weights @ (targets + log_offset - scale * medians) ** 2 < weights @ residuals**2:
                self.log_offset, self.scale, solution = log_offset, scale, log_solution
        self.intercept, self.coefficients, self.group_effects = solution
        self.limits = self.apply_link(targets).min(axis=0), self.apply_link(targets).max(axis=0)

    def predict(self, inputs: ModelInputs) -> np.ndarray:
        margins = self.sum_group_effects(inputs) + self.intercept
        step = max(1, MAX_DESIGN_SIZE // len(self.coefficients))
        for start in range(0, len(margins), step):
            rows = slice(start, start + step)
            margins[rows] += np.vstack(self._create_terms(inputs, rows)).T @ self.coefficients
        return self.invert_link(margins)

    def sum_group_effects(self, inputs: ModelInputs) -> np.ndarray:
        zeros = np.zeros((len(inputs.numbers), len(self.intercept)))
        return sum(map(look_up_effects, self.group_effects, inputs.group_codes, strict=True), zeros)

    def apply_link(self, targets: np.ndarray) -> np.ndarray:
        return targets if self.log_offset is None else np.log(targets + self.log_offset)

    def invert_link(self, margins: np.ndarray) -> np.ndarray:
        if self.log_offset is None:
            return margins
        # The limit prevents an exponential extrapolation from rare combinations of values.
        return self.scale * np.exp(np.minimum(margins, self.limits[1] + 1)) - self.log_offset

    def _create_terms(self, inputs: ModelInputs, rows: slice) -> list[np.ndarray]:
        """Return the blocks of the transposed design matrix. The columns of a block share a penalty."""
        numbers = np.ascontiguousarray(inputs.numbers[rows].T)
        terms = [np.zeros((1, numbers.shape[1]))]  # The inputs may all be group keys.
        for column, knots in zip(numbers, self.knots, strict=True):
            offsets = column - knots[:, None]
            terms += [column[None], (offsets + np.sqrt(offsets * offsets + KNOT_SMOOTHNESS**2)) / 2]
        return [term for term in terms if len(term)] + [matrix[rows].T for matrix in inputs.indicators]


class _Backfitter:
    """Alternates a ridge regression on the transposed `design` with each key's group effects."""

    def __init__(
        self, design: np.ndarray, term_ids: np.ndarray, group_codes: list[np.ndarray], weights: np.ndarray
    ) -> None:
        self.term_ids, self.group_codes, self.weights = term_ids, group_codes, weights
        self.means = design @ weights / len(weights)
        self.design = design - self.means[:, None]
        scaled_design = self.design * np.sqrt(weights)
        self.gram = scaled_design @ scaled_design.T

    def fit_targets(
        self, targets: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray, list[np.ndarray]], np.ndarray]:
        """Return the intercept, the coefficients and the group effects, and then the residuals."""
        weights, term_ids = self.weights, self.term_ids
        intercept = weights @ targets / len(weights)
        penalties = np.ones(len(term_ids))
        effects = [np.zeros((codes.max() + 1, targets.shape[1])) for codes in self.group_codes]
        linear_part, residuals = np.zeros_like(targets), targets - intercept
        for sweep in range(SWEEP_COUNT if self.group_codes else PENALTY_UPDATE_COUNT + 1):
            if sweep <= PENALTY_UPDATE_COUNT:
                inverse = np.linalg.inv(self.gram + np.diag(penalties))
            residuals += linear_part
            coefficients = inverse @ (self.design @ (weights[:, None] * residuals))
            linear_part = self.design.T @ coefficients
            residuals -= linear_part
            term_freedoms = np.maximum(np.bincount(term_ids, 1 - penalties * np.diag(inverse)), 1e-9)
            residual_freedom = len(weights) - term_freedoms.sum()
            for index, codes in enumerate(self.group_codes):
                residuals += effects[index][codes]
                effects[index], freedom = fit_group_effects(codes, residuals, weights)
                residuals -= effects[index][codes]
                residual_freedom -= freedom
            if sweep < PENALTY_UPDATE_COUNT:
                # MacKay's fixed point: a penalty is the noise variance over the term's coefficient variance.
                noise_variance = (
                    weights @ (residuals**2).sum(axis=1) / max(residual_freedom, len(weights) / 10)
                )
                squared_norms = np.bincount(term_ids, (coefficients**2).sum(axis=1)) + TINY
                penalties = np.clip(noise_variance * term_freedoms / squared_norms, *PENALTY_LIMITS)[term_ids]
        return (intercept - self.means @ coefficients, coefficients, effects), residuals
