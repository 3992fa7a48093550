"""Detects constants that were computed from the target: tables of group statistics, and fitted coefficients.

The tests use only the feature's values and its raw inputs, so the constants may be stored anywhere. They use all
rows of the task, because a sample's statistics differ from those that were hard-coded.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri, softmax

from ballet.data.arrays import Task
from ballet.selection.leaks.design_search import MAX_KEY_COUNT, iterate_group_designs, iterate_linear_designs
from ballet.selection.leaks.designs import Design, GroupDesign, orthonormalize_columns
from ballet.selection.leaks.inputs import (
    MAX_MAGNITUDE,
    FeatureInputs,
    compute_ranks,
    convert_to_numbers,
    encode_levels,
)

ALPHA = 0.002
"""The significance level of each test, divided among a feature's columns and the target's encodings."""
TIER_ALPHA = 0.02
"""The significance level for tiers of groups. It is higher, because a few thresholds give little evidence."""
MIN_DESIGN_RANK = 2
"""One constant only rescales a column, which has no effect on its gain."""
MAX_ROWS_PER_CONSTANT = 10_000
"""A smaller design is not tested: its constants can remove at most 0.01% of the squared error by overfitting."""
MAX_BALANCED_VARIANCE_RATIO = 0.1
"""A column is balanced if its effect varies between groups by at most this fraction of what chance would give."""
MIN_COPY_CORRELATION = 1 - 1e-9
"""Above this correlation with an input, a column is a rescaled copy of it, which has no fitted constants."""
MAX_FACTOR_LEVEL_FRACTION = 0.9
"""A quotient with at most this fraction of distinct values, in the first rows, may be a looked-up factor."""

# These limits bound the run time.
MAX_CLASS_COUNT = 8
FACTOR_SCREENING_ROW_COUNT = 5_000
INTERCEPT_ITERATION_COUNT = 20

GROUP_STATISTICS_REASON = (
    "Its values match the target's statistics by group more closely than sampling noise allows, so they appear to "
    "be constants computed from the target of these rows. That overstates its gain, and can make predictions "
    "for new rows worse. Learn them in `fit` instead, with TargetEncoder(), which is evaluated out of fold."
)
COEFFICIENTS_REASON = (
    "It matches a regression of the target on its inputs more closely than sampling noise allows, so its "
    "coefficients appear to have been fitted to the target of these rows. That overstates its gain. Learn them "
    "from the `y` argument of a step's `fit` instead, which is evaluated out of fold."
)


class FittedConstantDetector:
    """Tests columns for constants that were fitted to the target of `task`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._is_classification = task.problem == "classification"
        self._min_rank = max(MIN_DESIGN_RANK, len(task.target) / MAX_ROWS_PER_CONSTANT)

    def detect_leakage(self, columns: list[np.ndarray], inputs: FeatureInputs) -> list[str]:
        """Return a review reason if one of a feature's `columns` contains fitted constants."""
        columns = [column for column in columns if not _is_copy_of_input(column, inputs)]
        if not columns:
            return []
        alpha = ALPHA / (len(columns) * len(self._responses))
        for column in columns:
            for lookup, responses in self._iterate_lookups(column, inputs):
                for design in iterate_group_designs(lookup, inputs, self._min_rank):
                    if self._is_fitted(lookup, responses, design, inputs, alpha):
                        return [GROUP_STATISTICS_REASON]
        # An indicator is not a linear predictor.
        if columns := [
            column for column in columns if ((column > column.min()) & (column < column.max())).any()
        ]:
            columns += self._compute_class_probabilities(columns)
            for linear_design in iterate_linear_designs(inputs, self._min_rank):
                if any(
                    self._is_fitted(column, self._responses, linear_design, inputs, alpha)
                    for column in columns
                ):
                    return [COEFFICIENTS_REASON]
        return []

    @cached_property
    def _responses(self) -> list[np.ndarray]:
        """The usual encodings of the target: its values and their logarithms, or its class indicators."""
        target = self.task.target.astype(float)
        if self._is_classification:
            classes, counts = np.unique(target, return_counts=True)
            frequent_classes = classes[np.argsort(-counts, kind="stable")[:MAX_CLASS_COUNT]]
            return [
                target,
                *((target == label).astype(float) for label in frequent_classes if len(classes) > 2),
            ]
        if target.min() < 0:
            return [target]
        return [target, np.log(target) if target.min() > 0 else np.log1p(target)]

    def _compute_class_probabilities(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """If `columns` has one score per class, return their softmax, with intercepts fitted to the target."""
        if not self._is_classification or len(columns) != len(
            counts := np.bincount(self.task.target.astype(int))
        ):
            return []
        probabilities = softmax(columns, axis=0) + np.finfo(float).eps
        for _ in range(INTERCEPT_ITERATION_COUNT):
            probabilities *= (counts / probabilities.sum(axis=1))[:, None]
            probabilities /= probabilities.sum(axis=0)
        return list(probabilities)

    def _iterate_lookups(
        self, column: np.ndarray, inputs: FeatureInputs
    ) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield the values that `column` may have looked up, each with the responses that they may summarize.

        Besides `column` itself, that is its quotient by an input, as in a mean price per area times the area.
        """
        yield column, self._responses
        if not 1 < len(inputs.columns) <= MAX_KEY_COUNT:
            return
        numeric_inputs = [values for values in map(convert_to_numbers, inputs.columns) if values is not None]
        first_rows = slice(FACTOR_SCREENING_ROW_COUNT)
        for divisor in (values for values in numeric_inputs if (np.abs(values) > 1 / MAX_MAGNITUDE).all()):
            first_values = _divide_rounded(column[first_rows], divisor[first_rows])
            is_discrete = len(np.unique(first_values)) <= MAX_FACTOR_LEVEL_FRACTION * len(first_values)
            # The quotient of a plain product or ratio is monotone in the other input.
            if is_discrete and not any(
                _is_monotone(first_values, values[first_rows]) for values in numeric_inputs
            ):
                yield _divide_rounded(column, divisor), [*self._responses, self._responses[0] / divisor]

    def _is_fitted(
        self,
        column: np.ndarray,
        responses: list[np.ndarray],
        design: Design,
        inputs: FeatureInputs,
        alpha: float,
    ) -> bool:
        """Return whether `column` fits one of `responses` on `design` too closely, at level `alpha`."""
        column = column[design.rows]
        if not np.ptp(column):
            return False
        bases = [orthonormalize_columns(basis) for basis in self._iterate_bases(column, design)]

        def is_significant(response: np.ndarray) -> bool:
            centered = response - response.mean()
            p_values = [design.compute_p_value(centered, basis) for basis in bases]
            has_fitted_tiers = False
            if isinstance(design, GroupDesign):
                has_fitted_tiers = design.compute_tier_p_value(response, column) < TIER_ALPHA
                p_values.append(design.compute_lookup_p_value(response, column, uses_medians=False))
            # A target that was normalized within the groups has small residuals with any feature.
            is_too_close = has_fitted_tiers or min(p_values) < alpha
            return is_too_close and alpha <= design.compute_p_value(centered, bases[0][:, :0])

        for response in (response[design.rows] for response in responses):
            if is_significant(response) and is_significant(
                _remove_balanced_effects(response, design, inputs)
            ):
                return True
            if (
                isinstance(design, GroupDesign)
                and not self._is_classification
                and design.compute_lookup_p_value(response, column, uses_medians=True) < alpha
            ):
                return True
        return False

    def _iterate_bases(self, column: np.ndarray, design: Design) -> Iterator[np.ndarray]:
        """Yield sets of functions of `column` that undo the usual transformations of a fitted value."""
        yield column[:, None]
        scores = ndtri(compute_ranks(column))
        yield np.column_stack([column, scores, scores**2, scores * scores**2])
        if isinstance(design, GroupDesign):
            # A mean that was smoothed toward a prior, or a sum, is a linear function of these columns. So is
            # its logarithm or its log-odds, after the inverse function.
            inverse_counts = np.repeat(1 / design.counts, design.counts)
            for values in (column, expit(column) if self._is_classification else softmax(column)):
                yield np.column_stack([values, values * inverse_counts, inverse_counts])
        elif self._is_classification:
            yield expit(column)[:, None]
        elif column.min() > 0:
            yield np.log(column)[:, None]


def _divide_rounded(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Return the quotient with a single-precision mantissa, which discards the division's rounding error."""
    mantissas, exponents = np.frexp(dividend / divisor)
    return np.ldexp(mantissas.astype(np.float32).astype(float), exponents)


def _is_monotone(values: np.ndarray, arguments: np.ndarray) -> bool:
    steps = np.diff(values[np.argsort(arguments)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_copy_of_input(column: np.ndarray, inputs: FeatureInputs) -> bool:
    for values in map(convert_to_numbers, inputs.columns):
        if values is not None and (is_present := ~np.isnan(values)).sum() > MIN_DESIGN_RANK:
            first, second = (array[is_present] - array[is_present].mean() for array in (column, values))
            if abs(first @ second) > MIN_COPY_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
                return True
    return False


def _remove_balanced_effects(response: np.ndarray, design: Design, inputs: FeatureInputs) -> np.ndarray:
    """Subtract from `response` the effects of the columns of `inputs.table` that are orthogonal to `design`.

    In a panel or a factorial experiment, such effects cancel in every group, so they are not sampling noise.
    """
    for column in inputs.iterate_table_columns():
        level_ids = encode_levels(column.iloc[design.rows])
        counts = np.bincount(level_ids)
        if 1 < len(counts) <= len(response) / 2:
            effects = (np.bincount(level_ids, response) / counts)[level_ids] - response.mean()
            projection = design.project_values(effects)
            expected_squares = effects @ effects * design.rank / len(response)
            if projection @ projection < MAX_BALANCED_VARIANCE_RATIO * expected_squares:
                response = response - effects + projection
    return response
