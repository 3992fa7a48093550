"""The parsing, detection and recovery rules of ReClean version 1 that the current classes do not have.

A version 1 pipeline loads as these subclasses, so that it gives the values that it gave when it was saved.
All constants are those of version 1.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ballet.reclean.columns import NumberColumn
from ballet.reclean.detection.outliers import OutlierDetector
from ballet.reclean.detection.typos import DiscreteDomain, FormatProfile
from ballet.reclean.number_format import MAX_MAGNITUDE, NumberFormat, remove_rounding_error
from ballet.reclean.tools.recovery import Candidates, NumberRecovery

_PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_GROUPED_NUMBER = r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"
_QUANTITY = r"^([$€£]|[A-Z]{3} )?\s*([+-]?[0-9][0-9.,]*[0-9]|[+-]?\.?[0-9]+)\s*([^0-9\s.,+-].*)?$"


class Version1NumberFormat(NumberFormat):
    """Parses with a grammar that has no parentheses, space separators or yen sign."""

    def parse_numbers(self, text: pd.Series) -> np.ndarray:
        text = self.normalize_marks(text)
        pattern = f"{_PLAIN_NUMBER}|{_GROUPED_NUMBER}" if self.thousands_separator else _PLAIN_NUMBER
        is_number = text.str.fullmatch(pattern).to_numpy(bool)
        digits = text[is_number].str.replace(",", "", regex=False).str.removeprefix("+")
        values = np.full(len(text), np.nan)
        values[is_number] = digits.astype("float64[pyarrow]").to_numpy(float)
        return np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)

    def parse_quantities(self, text: pd.Series) -> tuple[np.ndarray, pd.Series]:
        parts = text.str.extract(_QUANTITY).fillna("")
        affixes = (parts[0] + " " + parts[2]).str.strip()
        amounts = replace(self, thousands_separator=",").parse_numbers(parts[1])
        return np.where(affixes != "", amounts, np.nan), affixes


@dataclass(frozen=True)
class Version1FormatProfile(FormatProfile):
    """Also flags numbers with more decimals or significant digits than the column's limits."""

    max_decimals: float
    max_digits: float

    def detect_typos(self, text: pd.Series) -> np.ndarray:
        digit_counts = text.str.replace(r"^[^1-9]+|[.,]0*$|[.,]", "", regex=True).str.len().to_numpy()
        mark_indices = text.str.find(self.number_format.decimal_mark).to_numpy()
        decimal_counts = np.where(mark_indices < 0, 0, text.str.len().to_numpy() - mark_indices - 1)
        is_checked = (digit_counts < 13) & ~text.str.contains("[eE]").to_numpy(bool)
        is_too_long = (decimal_counts > self.max_decimals) | (digit_counts > self.max_digits)
        return super().detect_typos(text) | (is_checked & is_too_long)


@dataclass(frozen=True)
class Version1OutlierDetector(OutlierDetector):
    """Divides each column's residuals by a scale before comparing them with the thresholds."""

    residual_scales: np.ndarray

    def _apply_thresholds(self, residuals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return super()._apply_thresholds(residuals / self.residual_scales, scores)


class Version1NumberRecovery(NumberRecovery):
    """Also tries reversed and negated numbers, restricts discrete columns, and has a cost for precision."""

    discrete_domains: dict[int, DiscreteDomain]
    precision_costs: dict[int, np.ndarray]
    """By column index, the cost of a candidate with each number of decimals."""

    def _list_candidates(
        self, column_index: int, column: NumberColumn, text: str, value: float
    ) -> Candidates:
        if np.isnan(value):
            return self._correct_characters(column_index, text)
        if column.number_format.decimal_mark == ",":
            text = text.replace(".", "").replace(",", ".")
        edited_texts = [text[:i] + text[i + 1 :] for i in range(1, len(text)) if text[i] == text[i - 1]]
        shifted_values = [remove_rounding_error(value * 10.0**power) for power in (-6, -3, -2, -1, 1, 2, 3)]
        candidates = self._parse_candidates(column_index, [*edited_texts, text[::-1]], 4.0)
        candidates += [(candidate, 4.0) for candidate in (*shifted_values, -value)]
        return [(candidate, cost) for candidate, cost in candidates if candidate != value]

    def _is_plausible(self, column_index: int, column: NumberColumn, value: float) -> bool:
        if column_index in self.discrete_domains:
            return value in self.discrete_domains[column_index].values
        return super()._is_plausible(column_index, column, value)

    def _correct_characters(self, column_index: int, text: str) -> Candidates:
        sign, text = ("-", text[1:]) if text[0] in "-−" else ("", text)
        invalid_runs = re.findall(r"[^0-9.,]+", text)
        digits = re.sub(r"([.,])\1+", r"\1", re.sub(r"[^0-9.,]", "", text)).rstrip(".,")
        edit_count = sum(1 if re.fullmatch(r"[A-Za-z ]+", run) else len(run) for run in invalid_runs)
        edit_count += 4 * len(re.findall(r"[.,]{2}", text))
        texts = [sign + digits.replace(",", ""), sign + digits.replace(".", "").replace(",", ".")]
        candidates = self._parse_candidates(column_index, texts, 1.5 * max(0, edit_count - 1))
        if len("".join(invalid_runs)) == 1 and digits:
            texts = [sign + text.replace(",", ".").replace(invalid_runs[0], new) for new in "0123456789.-"]
            candidates += self._parse_candidates(column_index, texts, 3.0)
        return candidates

    def _parse_candidates(self, column_index: int, texts: list[str], cost: float) -> Candidates:
        precision_costs = self.precision_costs[column_index]
        return [
            (float(text), cost + precision_costs[min(len(text.partition(".")[2]), len(precision_costs) - 1)])
            for text in texts
            if re.fullmatch(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)", text)
        ]
