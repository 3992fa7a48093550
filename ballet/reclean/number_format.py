"""The number format of one column, used to parse its cells and to format its repaired values."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ballet.tables.numbers import get_thousands_separators, parse_or_null, parse_with_affix
lazy from ballet.config.data import DecimalMark

# Larger magnitudes are unparseable, so that sums of squares cannot overflow.
MAX_MAGNITUDE = 1e100
# The number of decimal digits that a float64 represents exactly.
MAX_DECIMALS = 15
# Conventions. The precision describes this fraction of the cells, so that typos do not change it.
PRECISION_COVERAGE = 0.95
DEFAULT_DECIMALS = 6
MIN_GROUPED_CELLS = 3


@dataclass(frozen=True)
class NumberFormat:
    decimal_mark: DecimalMark = "."
    thousands_separator: str = ""
    """Empty if the column does not group digits. `1,250` is then unparseable, as it may be a typo of 1.250."""
    decimals: int = 0
    """The precision to which estimates are rounded."""
    min_decimals: int = 0
    """The number of decimals to which formatted values are zero-padded."""

    @classmethod
    def infer_separators(cls, text: pd.Series) -> NumberFormat:
        """Return the format with the decimal mark and thousands separator that parse most of `text`."""
        candidates = (cls(".", ","), cls(",", "."))
        parsed_masks = [~np.isnan(candidate.parse_numbers(text)) for candidate in candidates]
        best_index = np.argmax([mask.sum() for mask in parsed_masks])
        mark, number_text = candidates[best_index].decimal_mark, text[parsed_masks[best_index]]
        counts = {
            separator: number_text.str.contains(separator, regex=False).sum()
            for separator in get_thousands_separators(mark)
        }
        separator = max(counts, key=counts.__getitem__)
        ungrouped_count = text.str.match(r"[+-]?[0-9]{4}").sum()
        is_grouped = counts[separator] >= max(ungrouped_count + 1, MIN_GROUPED_CELLS)
        return cls(mark, separator if is_grouped else "")

    def infer_precision(self, values: np.ndarray, text: pd.Series | None) -> NumberFormat:
        """Return a copy with the `decimals` of `values` and the `min_decimals` of their source `text`."""
        if not len(values):
            return replace(self, decimals=DEFAULT_DECIMALS)

        def covers_values(decimals: int) -> bool:
            return np.isclose(values.round(decimals), values, rtol=1e-7, atol=0).mean() >= PRECISION_COVERAGE

        decimals = next(filter(covers_values, range(MAX_DECIMALS)), MAX_DECIMALS)
        if text is None:
            return replace(self, decimals=decimals, min_decimals=0)
        fraction_digits = self.normalize_marks(text).str.replace(r"^[^.]*\.?([0-9]*).*$", r"\1", regex=True)
        min_decimals = int(np.quantile(fraction_digits.str.len(), 1 - PRECISION_COVERAGE))
        return replace(self, decimals=decimals, min_decimals=min_decimals)

    def normalize_marks(self, text: pd.Series) -> pd.Series:
        """Return `text` with points and commas exchanged if the decimal mark is a comma."""
        return text.str.translate(str.maketrans(",.", ".,")) if self.decimal_mark == "," else text

    def parse_numbers(self, text: pd.Series) -> np.ndarray:
        """Return the number in each cell of `text`, or NaN if the cell is not a number without an affix."""
        allow_grouping = bool(self.thousands_separator)
        return _to_finite_array(
            parse_or_null(
                _to_arrow(text), self.decimal_mark, allow_grouping=allow_grouping, allow_currency=False
            )
        )

    def parse_quantities(self, text: pd.Series) -> tuple[np.ndarray, pd.Series]:
        """Return the numbers and affixes of cells such as `$1,200` and `12 kg`; other cells' numbers are NaN."""
        amounts, affix_column = parse_with_affix(_to_arrow(text), self.decimal_mark)
        affixes = affix_column.fill_null("").to_pandas().astype("str")
        return np.where(affixes != "", _to_finite_array(amounts), np.nan), affixes

    def format_value(self, value: float) -> str:
        # Adding 0.0 converts -0.0 to 0.0.
        integer_part, _, fraction = np.format_float_positional(value + 0.0, trim="-").partition(".")
        if self.thousands_separator and abs(value) >= 1000:
            integer_part = f"{int(integer_part):,}".replace(",", self.thousands_separator)
        fraction = fraction.ljust(self.min_decimals, "0")
        return integer_part + self.decimal_mark + fraction if fraction else integer_part


def remove_rounding_error(value: float) -> float:
    """Round `value` to 12 significant digits, so that 0.1 * 3 gives 0.3."""
    return float(f"{value:.12g}")


def _to_arrow(text: pd.Series) -> pa.ChunkedArray:
    return pa.table({"text": pa.array(text, pa.large_string())})["text"]


def _to_finite_array(column: pa.ChunkedArray) -> np.ndarray:
    values = column.to_numpy()
    return np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
