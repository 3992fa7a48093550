"""Encodes every column of a table as finite numbers, without the target.

The encoding was chosen with `python -m benchmarks.objective.baseline --choose`. Out-of-fold target encodings
were no better there than these columns, which are equal in training and in serving.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from scipy import sparse

from ballet.data.arrays import Matrix

MIN_INDICATOR_ROW_COUNT = 10
MAX_INDICATOR_COUNT = 250
"""Per column. It bounds the width."""
MIN_CODED_CATEGORY_COUNT = 9
"""A column with fewer categories has only indicators."""
MIN_REPEATED_FRACTION = 0.1
"""Text is an identifier or free text, and gets no codes, if fewer rows than this repeat a value."""
MAX_PROFILE_WIDTH = 4
"""The principal components of a category's mean ranks in the table's numeric columns."""
PROFILE_PRIOR_ROW_COUNT = 3
"""Shrinks a rare category's profile toward that of an unknown category, which is 0."""
MAX_DENSE_CELL_COUNT = 20_000_000
"""160 MB. A larger output is sparse."""
_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"


class RawColumnEncoder:
    """Encodes numbers, dates, durations and categories, for any model.

    A number stays as it is, and a date or duration becomes days. A missing one becomes the median, and gets an
    indicator. Text gets an indicator per frequent category and, with many categories, codes on which a tree can split
    many categories at once: its row count, its rank in sort order, and its profile in the numeric columns.

    Examples
    --------
    >>> table = pd.DataFrame({"area": [50, None, 70] * 10, "heating": ["gas", "gas", "oil"] * 10})
    >>> encoder = RawColumnEncoder().fit(table)
    >>> encoder.get_feature_names_out()
    ['area', 'area_is_missing', 'heating=gas']
    >>> encoder.transform(table.head(3)).tolist()
    [[50.0, 0.0, 1.0], [60.0, 1.0, 1.0], [70.0, 0.0, 0.0]]
    """

    may_use_target = False

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        columns = [column for _, column in pd.DataFrame(X).items()]
        self.encodings_ = [ColumnEncoding.from_column(column) for column in columns]
        pairs = list(zip(self.encodings_, columns, strict=True))
        coded_pairs = [(encoding, column) for encoding, column in pairs if encoding.code_count]
        numbers = [
            _parse_numbers(column, encoding.is_date_text)
            for encoding, column in (pairs if coded_pairs else ())
            if encoding.median is not None
        ]
        if numbers:
            ranks = pd.DataFrame(np.column_stack(numbers)).rank(pct=True)
            centered_ranks = (ranks - ranks.mean()).fillna(0)
            for encoding, column in coded_pairs:
                encoding.add_profiles(column, centered_ranks)
        return self

    def transform(self, X: pd.DataFrame) -> Matrix:
        columns = [column for _, column in pd.DataFrame(X).items()]
        is_sparse = len(X) * len(self.get_feature_names_out()) > MAX_DENSE_CELL_COUNT
        blocks = [
            encoding.encode_column(column, is_sparse)
            for encoding, column in zip(self.encodings_, columns, strict=True)
            if encoding.names
        ] or [np.zeros((len(X), 1))]
        return (
            sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
            if is_sparse
            else np.hstack(blocks)
        )

    def split_output(self, matrix: Matrix) -> list[Matrix]:
        """Split a result of `transform` into blocks: each column's indicators of categories, and its other values."""
        widths = [
            width
            for encoding in self.encodings_
            for width in (encoding.code_count, len(encoding.names) - encoding.code_count)
            if width
        ]
        return [matrix[:, start:stop] for start, stop in pairwise(np.cumsum([0, *widths]))]

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        return [name for encoding in self.encodings_ for name in encoding.names] or ["constant"]


@dataclass
class ColumnEncoding:
    """The fitted encoding of one column. It has no `names` if the column is constant or an identifier."""

    names: list[str] = field(default_factory=list)
    median: float | None = None
    """None for categories."""
    is_date_text: bool = False
    categories: Any = None
    """The index of the known categories, in sort order. A missing value is the empty string."""
    codes: Any = None
    """If the output has codes: a row per category, and one for an unknown category. Column 0 is the rank."""
    indicator_ids: Any = None
    """Each category's position among the indicators, or -1. The last entry is that of an unknown category."""

    @property
    def code_count(self) -> int:
        """The number of output columns that precede the indicators of categories."""
        return 0 if self.codes is None else int(self.codes.shape[1])

    @classmethod
    def from_column(cls, column: pd.Series) -> ColumnEncoding:
        name = str(column.name)
        is_date_text = False
        if column.dtype.kind not in "biufmM":
            text = _convert_to_text(column)
            is_date_text = 2 * text.str.match(_ISO_DATE_PATTERN).sum() > column.notna().sum()
            # A code such as 00501 is a category. Numbers with a few invalid cells are not.
            is_code = text.dtype == column.dtype and text.str.fullmatch(r"\d*").all()
            if is_code or 2 * np.isfinite(_parse_numbers(column, is_date_text)).sum() <= column.notna().sum():
                return cls._from_categories(name, text)
        numbers = _parse_numbers(column, is_date_text)
        is_finite = np.isfinite(numbers)
        if not is_finite.any():
            return cls()
        names = [name] if is_finite.all() else [name, f"{name}_is_missing"]
        return cls(names, float(np.median(numbers[is_finite])), bool(is_date_text))

    @classmethod
    def _from_categories(cls, name: str, text: pd.Series) -> ColumnEncoding:
        counts = text.value_counts().sort_index()
        # Of two categories, one indicator implies the other.
        max_count = len(counts) - 1 if len(counts) <= 2 else MAX_INDICATOR_COUNT
        frequent = counts[counts >= MIN_INDICATOR_ROW_COUNT].nlargest(max_count).sort_index().index
        names = [f"{name}={category}" if category else f"{name}_is_missing" for category in frequent]
        present_counts = counts.drop("", errors="ignore")
        has_codes = (len(counts) >= MIN_CODED_CATEGORY_COUNT or len(frequent) < len(counts) - 1) and (
            present_counts - 1
        ).sum() >= MIN_REPEATED_FRACTION * present_counts.sum()
        # A value that occurs once is encoded like an unknown one, in training as in serving.
        known = counts[counts > 1] if has_codes else counts[frequent]
        return cls(
            names=[f"{name}_rank", f"{name}_count", *names] if has_codes else names,
            categories=known.index,
            codes=np.column_stack([np.arange(len(known) + 1.0), [*known, 1]]) if has_codes else None,
            indicator_ids=np.append(frequent.get_indexer(known.index), -1),
        )

    def add_profiles(self, column: pd.Series, centered_ranks: pd.DataFrame) -> None:
        """Append to `codes` the principal components of each category's mean `centered_ranks`."""
        category_ids = self.categories.get_indexer(_convert_to_text(column))
        sums = centered_ranks.groupby(category_ids).sum().reindex(range(len(self.categories))).to_numpy()
        counts = self.codes[:-1, 1:2]
        means = sums / (counts + PROFILE_PRIOR_ROW_COUNT)
        components = np.linalg.svd(means * np.sqrt(counts), full_matrices=False)[2][:MAX_PROFILE_WIDTH]
        # The sign of a component is arbitrary, so its largest loading is made positive.
        components *= np.sign(components[np.arange(len(components)), np.abs(components).argmax(axis=1)])[
            :, None
        ]
        profiles = np.vstack([means @ components.T, np.zeros(len(components))]).round(12)
        self.names[2:2] = [f"{column.name}_profile_{index + 1}" for index in range(len(components))]
        self.codes = np.hstack([self.codes, profiles])

    def encode_column(self, column: pd.Series, is_sparse: bool) -> Matrix:
        """Return one column per entry of `names`. With `is_sparse`, indicators are not stored densely."""
        if self.median is not None:
            numbers = _parse_numbers(column, self.is_date_text)
            is_missing = ~np.isfinite(numbers)
            return np.column_stack(
                [np.where(is_missing, self.median, numbers), is_missing][: len(self.names)]
            )
        text = _convert_to_text(column)
        category_ids = self.categories.get_indexer(text)
        codes = np.zeros((len(text), 0))
        if self.codes is not None:
            codes = self.codes[category_ids]
            if (is_unknown := category_ids < 0).any():
                unknown_text = text[is_unknown].to_numpy(object)
                codes[is_unknown, 0] = np.searchsorted(self.categories.to_numpy(object), unknown_text) - 0.5
        indicator_ids = self.indicator_ids[category_ids]
        shape = (len(text), len(self.names) - codes.shape[1])
        rows = np.flatnonzero(indicator_ids >= 0)
        if is_sparse:
            indicators = sparse.csr_array((np.ones(len(rows)), (rows, indicator_ids[rows])), shape=shape)
            return sparse.hstack([sparse.csr_array(codes), indicators], format="csr")
        return np.hstack([codes, indicator_ids[:, None] == np.arange(shape[1])])


def _convert_to_text(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("")


def _parse_numbers(column: pd.Series, is_date_text: bool) -> np.ndarray:
    """Return `column` as numbers, with NaN for invalid values. Dates are days since 1970."""
    if isinstance(
        column.dtype, pd.StringDtype
    ):  # Parsing text is slow, so each distinct value is parsed once.
        codes, values = pd.factorize(column)
        return np.append(_parse_numbers(pd.Series(values, dtype=object), is_date_text), np.nan)[codes]
    if is_date_text or column.dtype.kind == "M":
        times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        column = times.dt.as_unit("us") - pd.Timestamp(0, tz="UTC", unit="s")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / pd.Timedelta(days=1).total_seconds()
    elif column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)
