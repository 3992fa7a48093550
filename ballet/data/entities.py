"""Finds a column that identifies repeated entities, such as patients, by which the target clusters.

New rows come from new entities, but from the same categories, such as neighborhoods. The table cannot prove
which a column holds, so an entity needs evidence in the column's name or in the layout of its rows.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.special import fdtrc

from ballet.data.arrays import Matrix, Task
from ballet.data.codes import encode_values, find_first_rows
from ballet.tables.identifiers import AMBIGUOUS_CODE_WORDS, IDENTIFIER_WORDS, TIME_WORDS, split_words

# The word lists are naming conventions.
ENTITY_WORDS = frozenset(
    {
        *("account", "animal", "applicant", "athlete", "borrower", "bird", "child", "client", "company"),
        *("cow", "customer", "device", "dog", "donor", "driver", "employee", "engine", "family", "farm"),
        *("firm", "household", "individual", "infant", "litter", "machine", "member", "mother", "mouse"),
        *("panelist", "participant", "patient", "person", "pig", "plant", "player", "pupil", "rat"),
        *("respondent", "sensor", "session", "specimen", "student", "subj", "subject", "turbine", "unit"),
        *("user", "vehicle", "visitor", "volunteer", "worker"),
    }
)
CATEGORY_WORDS = frozenset(
    {
        *("area", "borough", "brand", "category", "city", "class", "color", "colour", "country", "county"),
        *("department", "district", "genre", "group", "industry", "kind", "language", "level", "location"),
        *("make", "model", "nation", "nbhd", "neighborhood", "neighbourhood", "occupation", "postal"),
        *("postcode", "province", "region", "sector", "segment", "species", "state", "status", "street"),
        *("suburb", "town", "tract", "type", "village", "ward", "zip", "zipcode", "zone", "hour", "month"),
        *("period", "quarter", "wave", "week"),
    }
)
LABEL_WORDS = IDENTIFIER_WORDS | AMBIGUOUS_CODE_WORDS | {"code", "name", "nr", "ref"}

# The constants were chosen by judgment, and checked on other tables than those of benchmarks/entities.py.
MIN_NAMED_ENTITY_COUNT = 10
"""Repeated values in a column that is named as an entity: two for each default fold."""
MIN_UNNAMED_ENTITY_COUNT = 30
MIN_REPEATED_FRACTION = 0.1
"""The fraction of the rows whose entity has another row."""
MIN_UNNAMED_REPEATED_FRACTION = 0.5
MAX_ENTITY_FRACTION = 0.3
"""The fraction of the rows that the largest entity may have, so that the folds are of comparable sizes."""
MAX_SIZE_DISPERSION = 0.3
"""Row counts are fixed by design if their variance is at most this fraction of a Poisson variable's."""
MIN_ADJACENT_FRACTION = 0.9
"""Rows are stored by entity if this fraction of each entity's further rows directly follow one of its rows."""
MAX_TREND_Z_SCORE = 3.5
"""Numbers are a quantity if the target means of consecutive values correlate by more standard errors."""
MIN_TARGET_CORRELATION = 0.01
"""The intraclass correlation of the target from which it clusters, if it is significant at `ALPHA`."""
ALPHA = 0.001
# These bound the cost.
_PAIR_COUNT = 50
_LABEL_COUNT = 1000
MAX_TESTED_CLASS_COUNT = 10
MAX_REGRESSOR_COUNT = 30


@dataclass(frozen=True)
class Entities:
    """The entities that the column `column` identifies.

    `rows` are the positions of the distinct rows whose entity has several, and `codes` their entities.
    """

    column: Hashable
    rows: np.ndarray
    codes: np.ndarray

    def compute_correlations(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return the intraclass correlation and its p-value for each column of `matrix` that is not constant.

        `matrix` has one row per row of the table. The estimates are those of one-way analysis of variance.
        """
        values = matrix[self.rows]
        if isinstance(values, np.ndarray):
            values = values - values[0]  # Avoids cancellation, and makes a constant column exactly 0.
        sizes, row_count = np.bincount(self.codes), len(self.codes)
        sums = sparse.csr_array((np.ones(row_count), (self.codes, np.arange(row_count)))) @ values
        offsets = sums.sum(axis=0) ** 2 / row_count
        total_squares = (values * values).sum(axis=0) - offsets
        between_squares = (1 / sizes) @ (sums * sums) - offsets
        is_varying = total_squares > 1e-12 * offsets
        between_degrees, within_degrees = len(sizes) - 1, row_count - len(sizes)
        between_fractions = between_squares[is_varying] / total_squares[is_varying]
        ratios = (
            between_fractions / np.maximum(1 - between_fractions, 1e-12) * within_degrees / between_degrees
        )
        effective_size = (row_count - sizes @ sizes / row_count) / between_degrees
        return (ratios - 1) / (ratios - 1 + effective_size), fdtrc(between_degrees, within_degrees, ratios)

    def is_constant_within(self, column: pd.Series) -> bool:
        """Return whether `column` has one value per entity, and differs between entities."""
        values = encode_values(column.iloc[self.rows])
        return bool(values.any()) and np.array_equal(values, values[find_first_rows(self.codes)][self.codes])


def find_entities(table: pd.DataFrame, task: Task) -> Entities | None:
    """Return the repeated entities in `table` by which the target of `task` clusters, if there are any.

    Among several columns, one that is named as an entity is preferred, and then the strongest clustering.
    """
    distinct_rows = task.folds.find_distinct_rows()
    candidates, targets = [], None
    for name, column in table.items():
        is_named = _has_entity_name(name)
        if not (is_named or _may_hold_labels(name, column)):
            continue
        entities = _find_repeated_values(column, distinct_rows, is_named)
        if entities is None or not (is_named or _has_entity_layout(entities, table)):
            continue
        targets = _encode_targets(task) if targets is None else targets
        correlation = _estimate_clustering(entities, targets) or _estimate_clustering(
            entities, _compute_residuals(entities, table, targets)
        )
        if correlation and (is_named or not _is_quantity(entities, column, targets)):
            candidates.append(((is_named, correlation), entities))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _estimate_clustering(entities: Entities, targets: np.ndarray) -> float:
    """Return the largest significant intraclass correlation of a column of `targets`, or 0."""
    correlations, p_values = entities.compute_correlations(targets)
    is_clustered = (p_values * len(p_values) < ALPHA) & (correlations >= MIN_TARGET_CORRELATION)
    return float(correlations[is_clustered].max(initial=0))


def _compute_residuals(entities: Entities, table: pd.DataFrame, targets: np.ndarray) -> np.ndarray:
    """Return `targets` minus a linear fit on the numeric columns of `table`, whose effects can hide clustering."""
    numbers = table.drop(columns=entities.column).select_dtypes(["integer", "floating", "bool"], "timedelta")
    inputs = numbers.iloc[:, : min(MAX_REGRESSOR_COUNT, len(entities.codes) // 10)].astype(float)
    inputs = inputs.where(np.isfinite(inputs))
    design = ((inputs - inputs.mean()) / inputs.std()).fillna(0).to_numpy()
    return targets - design @ np.linalg.lstsq(design.T @ design, design.T @ targets)[0]


def _is_category_name(words: list[str]) -> bool:
    subject_words = [word for word in words if word not in LABEL_WORDS]
    return bool(subject_words) and subject_words[-1] in CATEGORY_WORDS | TIME_WORDS


def _has_entity_name(name: Hashable) -> bool:
    """Return whether `name` is like `patient`, `MachineNo`, `userid` or `store_id`, but not `town_id`."""
    words = split_words(name)
    if words and words[-1].removesuffix("id") in ENTITY_WORDS | CATEGORY_WORDS and words[-1].endswith("id"):
        words[-1:] = [words[-1].removesuffix("id"), "id"]
    if not words or _is_category_name(words):
        return False
    subject_words = [word for word in words if word not in LABEL_WORDS]
    is_identifier = words[-1] in IDENTIFIER_WORDS - {"key"} or words[0] == "id"
    return is_identifier or (len(subject_words) == 1 and subject_words[0] in ENTITY_WORDS)


def _may_hold_labels(name: Hashable, column: pd.Series) -> bool:
    return column.dtype.kind in "iuOU" and not _is_category_name(split_words(name))


def _find_repeated_values(
    column: pd.Series, distinct_rows: np.ndarray | None, is_named: bool
) -> Entities | None:
    """Return the repeated values of `column` among `distinct_rows`, if there are enough to be entities."""
    min_count = MIN_NAMED_ENTITY_COUNT if is_named else MIN_UNNAMED_ENTITY_COUNT
    codes = encode_values(column)
    if codes.max() + 1 < min_count:
        return None
    codes = codes if distinct_rows is None else codes[distinct_rows]
    sizes = np.bincount(codes)
    if sizes.max() > MAX_ENTITY_FRACTION * len(codes) or np.count_nonzero(sizes > 1) < min_count:
        return None
    rows = np.arange(len(column)) if distinct_rows is None else distinct_rows
    is_repeated = (sizes > 1)[codes] & column.notna().to_numpy()[rows]
    if is_repeated.mean() < (MIN_REPEATED_FRACTION if is_named else MIN_UNNAMED_REPEATED_FRACTION):
        return None
    if distinct_rows is not None or not is_repeated.all():
        rows, codes = rows[is_repeated], encode_values(codes[is_repeated])
    return Entities(column.name, rows, codes)


def _has_entity_layout(entities: Entities, table: pd.DataFrame) -> bool:
    """Return whether the rows look like repeated measurements.

    They do if the entities have nearly equal row counts. If the labels are serial numbers, they also do if
    each entity's rows are adjacent, or if there are many entities with an attribute: another column that is
    constant within them.
    """
    sizes = np.bincount(entities.codes)
    # Each entity has at least two rows. The count of its other rows is what chance would make Poisson.
    if sizes.var() <= MAX_SIZE_DISPERSION * (sizes.mean() - 2):
        return True
    is_adjacent = np.count_nonzero(np.diff(entities.codes) == 0) >= MIN_ADJACENT_FRACTION * (sizes - 1).sum()
    if not is_adjacent and len(sizes) <= sizes.mean():
        return False
    first_rows = entities.rows[find_first_rows(entities.codes)]
    if not _are_serial_numbers(table[entities.column].iloc[first_rows]):
        return False
    if is_adjacent:
        return True
    # One pair of rows from each of a few entities rules out most columns at little cost.
    last_rows = np.zeros(len(sizes), dtype=np.int64)
    last_rows[entities.codes] = entities.rows
    pairs = np.stack([first_rows, last_rows])[:, :: 1 + len(sizes) // _PAIR_COUNT]
    cells = np.vectorize(repr, otypes=[object])(table.iloc[pairs.ravel()].to_numpy(object))
    first_cells, last_cells = np.split(cells, 2)
    names = table.columns[(first_cells == last_cells).all(axis=0) & (cells != cells[0]).any(axis=0)]
    return any(name != entities.column and entities.is_constant_within(table[name]) for name in names)


def _are_serial_numbers(labels: pd.Series) -> bool:
    """Return whether the distinct `labels` are increasing or dense integers, or text with digits in one format."""
    if labels.dtype.kind in "iu":
        return bool(labels.is_monotonic_increasing or int(labels.max()) - int(labels.min()) < 2 * len(labels))
    text = labels.head(_LABEL_COUNT).astype(str)
    formats = text.str.replace(r"\d+", "0", regex=True)
    return bool(text.str.contains(r"\d").mean() > 0.5 and 1 in (formats.nunique(), text.str.len().nunique()))


def _is_quantity(entities: Entities, column: pd.Series, targets: np.ndarray) -> bool:
    """Return whether `column` holds numbers whose consecutive values have similar `targets`."""
    if column.dtype.kind not in "iu":
        return False
    means = pd.DataFrame(targets[entities.rows]).groupby(column.iloc[entities.rows].to_numpy()).mean()
    centered = (means - means.mean()).to_numpy()
    autocorrelation = (centered[1:] * centered[:-1]).sum() / (centered**2).sum()
    return bool(autocorrelation * np.sqrt(len(centered)) > MAX_TREND_Z_SCORE)


def _encode_targets(task: Task) -> np.ndarray:
    """Return the target's ranks as one column, or the indicators of its most frequent classes."""
    if task.problem == "regression":
        return pd.Series(task.target).rank().to_numpy()[:, None]
    counts = np.bincount(task.target)
    classes = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else MAX_TESTED_CLASS_COUNT]
    return (task.target[:, None] == classes).astype(float)
