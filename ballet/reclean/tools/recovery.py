"""Recover a number from its corrupted text, by choosing the most probable of several candidate corrections.

A candidate's cost is a negative log-probability in nats: the cost of its edit, plus the cost of its deviation
from the value that the rest of its row predicts.
"""

import re
from collections.abc import Iterable

import numpy as np

from ballet.reclean.columns import NumberColumn, ParseStatus
from ballet.reclean.detection import ErrorDetector
from ballet.reclean.number_format import remove_rounding_error
from ballet.reclean.tools.base import RepairRequest, TrainingData

# This bounds the number of candidates per cell.
MAX_TEXT_LENGTH = 40
# The characters that a non-numeric character may have replaced.
NUMERIC_CHARACTERS = "0123456789.-"

# Chosen on the development tables, and revised on the numeric benchmarks (docs/figures.md).
# The powers of ten that reverse a misplaced decimal mark or a wrong unit prefix.
DECIMAL_SHIFTS = (-6, -3, -2, -1, 1, 2, 3)
# The first deletion is free. A word counts as one deletion, and a repeated decimal mark as several.
DELETION_COST = 1.5
DELETIONS_PER_REPEATED_MARK = 4
SUBSTITUTION_COST = 3.0
DIGIT_EDIT_COST = 4.0
MAX_COST = 6.0
# Deviations follow Student's t distribution, because real columns have heavier tails than a normal.
DEGREES_OF_FREEDOM = 8
# A candidate may exceed the observed range by this fraction of its width.
RANGE_MARGIN = 0.05

type Candidates = list[tuple[float, float]]
"""Pairs of a value and its edit cost."""


class NumberRecovery:
    """Proposes 12.5 for `12.5kg`, `1#2.5`, `1250` or `122.5`, if the column and the row make it probable."""

    def __init__(self, training_data: TrainingData, detector: ErrorDetector) -> None:
        self.numeric_indices, self.gaussian = training_data.numeric_indices, training_data.gaussian
        self.valid_ranges = detector.valid_ranges
        self.observed_ranges = {
            j: (values.min(), values.max())
            for j in self.numeric_indices
            if len(values := training_data.get_observed_values(j))
        }

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal, table = request.create_empty_proposal(), request.table
        trusted_values = request.trusted_values[:, self.numeric_indices]
        means = self.gaussian.impute_values(trusted_values)
        stds = self.gaussian.compute_conditional_stds(trusted_values)
        for k, j in enumerate(self.numeric_indices):
            if j not in self.observed_ranges or not isinstance(column := table.columns[j], NumberColumn):
                continue
            has_text = np.isin(table.statuses[:, j], [ParseStatus.VALUE, ParseStatus.UNPARSEABLE])
            is_sentinel = self.valid_ranges[j].is_sentinel(table.values[:, j])
            rows = np.flatnonzero(request.mask[:, j] & has_text & ~is_sentinel)
            for row, text in zip(rows, table.get_texts(j, rows), strict=True):
                if 0 < len(text) <= MAX_TEXT_LENGTH:
                    candidates = [
                        (value, cost)
                        for value, cost in self._list_candidates(j, column, text, table.values[row, j])
                        if self._is_plausible(j, column, value)
                    ]
                    proposal[row, j] = _select_candidate(candidates, means[row, k], stds[row, k])
        return [proposal]

    def _list_candidates(
        self, column_index: int, column: NumberColumn, text: str, value: float
    ) -> Candidates:
        """Return the corrections of `text`, whose parsed `value` is NaN if it is unparseable."""
        if np.isnan(value):
            return _correct_characters(text)
        if column.number_format.decimal_mark == ",":
            text = text.replace(".", "").replace(",", ".")
        candidates = _parse_candidates(_delete_repeated_characters(text), DIGIT_EDIT_COST)
        candidates += [
            (remove_rounding_error(value * 10.0**power), DIGIT_EDIT_COST) for power in DECIMAL_SHIFTS
        ]
        return [(candidate, cost) for candidate, cost in candidates if candidate != value]

    def _is_plausible(self, column_index: int, column: NumberColumn, value: float) -> bool:
        """Return whether `value` has the column's precision and is near its observed range."""
        minimum, maximum = self.observed_ranges[column_index]
        margin = RANGE_MARGIN * (maximum - minimum)
        lower_bound = max(minimum - margin, 0) if minimum >= 0 else minimum - margin
        return (
            lower_bound <= value <= maximum + margin and round(value, column.number_format.decimals) == value
        )


def _select_candidate(candidates: Candidates, mean: float, std: float) -> float:
    """Return the value with the lowest total cost, or NaN if that exceeds `MAX_COST`."""

    def compute_deviation_cost(value: float) -> float:
        return (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(((value - mean) / std) ** 2 / DEGREES_OF_FREEDOM)

    total_costs = ((edit_cost + compute_deviation_cost(value), value) for value, edit_cost in candidates)
    cost, value = min(total_costs, default=(np.inf, np.nan))
    return value if cost <= MAX_COST else np.nan


def _parse_candidates(texts: Iterable[str], cost: float) -> Candidates:
    return [(float(text), cost) for text in texts if re.fullmatch(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)", text)]


def _delete_repeated_characters(text: str) -> list[str]:
    """Return each variant of `text` that has one of two equal adjacent characters deleted."""
    return [text[:i] + text[i + 1 :] for i in range(1, len(text)) if text[i] == text[i - 1]]


def _compute_deletion_cost(text: str) -> float:
    """Return the cost of deleting the non-numeric characters. If there are many, the digits may be corrupted too."""
    invalid_runs = re.findall(r"[^0-9.,]+", text)
    deletion_count = sum(1 if re.fullmatch(r"[A-Za-z ]+", run) else len(run) for run in invalid_runs)
    deletion_count += DELETIONS_PER_REPEATED_MARK * len(re.findall(r"[.,]{2}", text))
    return DELETION_COST * max(0, deletion_count - 1)


def _correct_characters(text: str) -> Candidates:
    """Return the candidates from deleting the non-numeric characters of `text`, or from replacing a single one."""
    sign, text = ("-", text[1:]) if text[0] in "-−" else ("", text)
    invalid_characters = re.findall(r"[^0-9.,]", text)
    digits = re.sub(r"([.,])\1+", r"\1", re.sub(r"[^0-9.,]", "", text)).rstrip(".,")
    with_each_decimal_mark = [
        sign + digits.replace(",", ""),
        sign + digits.replace(".", "").replace(",", "."),
    ]
    candidates = _parse_candidates(with_each_decimal_mark, _compute_deletion_cost(text))
    if len(invalid_characters) == 1 and digits:
        prefix, _, suffix = text.replace(",", ".").partition(invalid_characters[0])
        substitutions = (sign + prefix + character + suffix for character in NUMERIC_CHARACTERS)
        candidates += _parse_candidates(substitutions, SUBSTITUTION_COST)
    return candidates
