"""Restore the cells of a text column that another program parsed as numbers or booleans: 1234 for 01234."""

from itertools import islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ballet.tables.columns import EXPONENT_CODE
from ballet.tables.conversion import Column, cast_to_text, require_exact_integers
from ballet.tables.text import TEXT, is_any_true, require_valid

# Bounds the size of a saved schema. A round figure, not tuned.
MAX_KNOWN_SPELLINGS = 10_000
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_BOOLEANS = ("true", "false")


class CodeSpellings(BaseModel):
    """How a text column spelled, in training, the values that a parser would convert to numbers or booleans."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    width: int | None = None
    """The length of every all-digit value, if they all have the same length."""
    is_zero_padded: bool = False
    """Whether an all-digit value has a leading zero."""
    known: dict[str, str | None] = {}
    """The spelling of each parsed value, keyed by its shortest text. None if it has several spellings."""
    requires_known: bool = False
    """Whether the spelling of a number that is not in `known` cannot be inferred."""

    @classmethod
    def from_values(cls, distinct_values: Column, is_code: bool) -> Self:
        """Learn the spellings of `distinct_values`. Without leading zeros, only a code has a fixed width."""
        numeric = distinct_values.filter(pc.match_substring_regex(distinct_values, _NUMBER))
        is_digits = pc.ascii_is_decimal(numeric)
        is_zero_padded = is_any_true(pc.match_substring_regex(numeric, r"^0\d+$"))
        lengths = pc.unique(pc.binary_length(numeric.filter(is_digits))).to_pylist()
        width = lengths[0] if len(lengths) == 1 and (is_zero_padded or is_code) else None
        requires_known = (is_zero_padded and not width) or is_any_true(
            pc.match_substring_regex(numeric, EXPONENT_CODE.pattern)
        )

        integer_keys = pc.utf8_lpad(pc.utf8_ltrim(numeric, "0"), 1, "0")
        keys = pc.if_else(
            is_digits, integer_keys, cast_to_text(pc.utf8_ltrim(numeric, "+").cast(pa.float64()))
        )
        if not requires_known:
            is_irregular = pc.not_equal(numeric, _pad_digits(keys, width))
            is_stored = pc.is_in(keys, pc.unique(keys.filter(is_irregular)))
            keys, numeric = keys.filter(is_stored), numeric.filter(is_stored)
        booleans = distinct_values.filter(_match_booleans(distinct_values)).to_pylist()
        known: dict[str, str | None] = {}
        for key, spelling in zip(
            [*map(str.lower, booleans), *keys.to_pylist()], booleans + numeric.to_pylist(), strict=True
        ):
            known[key] = None if key in known else spelling
        known = dict(islice(known.items(), MAX_KNOWN_SPELLINGS))
        return cls(width=width, is_zero_padded=is_zero_padded, known=known, requires_known=requires_known)

    def restore_parsed(self, column: Column) -> Column:
        """Convert the numeric or boolean `column` to text, or raise for a value whose spelling is ambiguous."""
        if pa.types.is_floating(column.type):
            require_exact_integers(column)
        keys = cast_to_text(column)
        if self.requires_known or pa.types.is_boolean(column.type):
            inferred = pa.scalar(None, TEXT)
        else:
            inferred = _pad_digits(keys, self.width)
            if not self.is_zero_padded:
                # A shorter code may be new, or may have lost leading zeros that training never showed.
                inferred = pc.if_else(pc.equal(inferred, keys), keys, None)
        indices = pc.index_in(keys, pa.array(self.known.keys(), TEXT))
        text = pc.if_else(indices.is_valid(), pa.array(self.known.values(), TEXT).take(indices), inferred)
        require_valid(keys, text.is_valid(), "was parsed from text whose spelling cannot be restored.")
        return text

    def restore_text(self, column: Column) -> Column:
        """Undo what a spreadsheet does when it saves `column`: it drops leading zeros and writes TRUE."""
        if self.is_zero_padded:
            column = _pad_digits(column, self.width)
        for key in _BOOLEANS:
            if spelling := self.known.get(key):
                column = pc.if_else(pc.equal(pc.ascii_lower(column), key), pa.scalar(spelling, TEXT), column)
        return column


def _pad_digits(column: Column, width: int | None) -> Column:
    """Pad the all-digit cells of `column` to `width` with leading zeros."""
    return (
        pc.if_else(pc.ascii_is_decimal(column), pc.utf8_lpad(column, width, "0"), column) if width else column
    )


def _match_booleans(column: Column) -> Column:
    return pc.match_substring_regex(column, "^(true|false)$", ignore_case=True)
