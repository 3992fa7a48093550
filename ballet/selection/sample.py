"""The rows on which features are evaluated, and the target's decomposition into regression subproblems."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ballet.data.arrays import FeatureMatrix, Folds, Task
from ballet.data.targets import MAX_CLASS_COUNT, validate_target
from ballet.errors import BalletError

MIN_CLASS_ROW_COUNT = 3
"""Classes with fewer sampled rows are pooled into one class."""
MAX_SEQUENTIAL_CLASS_COUNT = 8
"""Up to this many classes are separated one at a time; more are bisected, which limits time and memory."""
MIN_SAMPLED_CLASS_ROW_COUNT = 2_000
"""The expected rows that sampling retains of each class, if the class has as many and `max_rows` allows."""
TIME_CLUSTER_COUNT = 25
"""Consecutive time intervals of equal row count, treated as clusters in cluster-robust standard errors."""
INNER_FOLD_COUNT = 10
MIN_TREND_VARIANCE_FRACTION = 0.1
"""A column has a trend if more than this fraction of its variance is between the time folds."""

type RowIndexer = slice | np.ndarray


@dataclass(frozen=True)
class Subproblem:
    """The regression on a numeric target, or one binary split of the classes, on the sample's `rows`."""

    rows: RowIndexer
    response: np.ndarray
    is_binary: bool
    splits: list[tuple[np.ndarray, np.ndarray]] | None
    """Pairs of training and test indices; None for leave-one-out."""
    cluster_ids: np.ndarray | None
    inner_fold_ids: np.ndarray
    """The folds for out-of-fold predictions of wide features. Rows of fold -1 are never used for training."""


class Sample:
    """The rows of `task`, or a seeded sample of about `max_rows` of them, with their folds and subproblems.

    It has one row of each set of duplicates, because leave-one-out and the tests assume independent rows.
    """

    def __init__(self, task: Task, max_rows: int) -> None:
        validate_target(task.target, task.problem)
        self.total_row_count = len(task.target)
        self.is_classification = task.problem == "classification"
        self.rows = _sample_distinct_rows(task, max_rows)
        self.target = np.asarray(task.target[self.rows])
        self.row_count = len(self.target)
        unit_ids = None if task.folds.unit_ids is None else task.folds.unit_ids[self.rows]
        split_by, fold_ids = task.folds.by, task.folds.fold_ids[self.rows]
        self.folds = Folds(split_by, fold_ids, unit_ids)
        self.has_structured_split = split_by != "random"
        if self.has_structured_split and len(np.unique(fold_ids)) < 2:
            raise BalletError(f"Splitting by {split_by} gives 1 fold; expected at least 2. Check `split`.")
        is_forward_split = split_by in ("time", "holdout")
        self.test_rows: RowIndexer = fold_ids > fold_ids.min() if is_forward_split else slice(None)
        if len(self.target[self.test_rows]) < 2:
            raise BalletError(f"Splitting by {split_by} holds out 1 row; expected at least 2. Check `split`.")
        self.cluster_ids = _assign_clusters(self.folds)
        self.inner_fold_ids = _assign_inner_folds(self.folds)
        if self.is_classification:
            self.subproblems = self._build_class_subproblems()
            class_fractions = np.unique(self.target, return_counts=True)[1] / self.row_count
            self.entropy = float(-class_fractions @ np.log(class_fractions))
        else:
            _, level_ids, counts = np.unique(self.target, return_inverse=True, return_counts=True)
            if len(counts) < 2:
                raise BalletError(
                    f"The target is constant in the {self.row_count:,} sampled rows. "
                    "Increase `selection.max_rows`."
                )
            normal_scores = ndtri(compute_midrank_quantiles(counts))[level_ids]
            response = (normal_scores - normal_scores.mean()) / normal_scores.std()
            self.subproblems = [self._build_subproblem(slice(None), response)]
            self.entropy = float(np.log(2 * np.pi * np.e) / 2)

    def select_rows(self, feature: FeatureMatrix) -> np.ndarray:
        """Return the sampled rows of `feature.matrix`. A sparse matrix stays sparse."""
        if feature.matrix.shape[0] != self.total_row_count:
            raise BalletError(
                f"{feature.name} has {feature.matrix.shape[0]} rows; expected {self.total_row_count}, "
                "the row count of the target."
            )
        return feature.matrix if isinstance(self.rows, slice) else feature.matrix[self.rows]

    def compute_standard_errors(self, row_values: np.ndarray) -> list[tuple[float, int]]:
        """Return (standard error, degrees of freedom) pairs for the mean of `row_values`, one value per test row.

        The first pair assumes independent rows. If the test rows have more than two clusters (groups or time
        intervals), a second pair is cluster-robust.
        """
        centered = row_values - row_values.mean()
        observation_sets = [centered]
        if self.cluster_ids is not None:
            cluster_ids = self.cluster_ids[self.test_rows]
            cluster_sums = np.bincount(cluster_ids, centered)[np.bincount(cluster_ids) > 0]
            if len(cluster_sums) > 2:
                observation_sets.append(cluster_sums)
        return [
            (float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) / len(row_values), len(sums) - 1)
            for sums in observation_sets
        ]

    def compute_time_indices(self, columns: np.ndarray) -> np.ndarray:
        """Return each row's rank in time. Equal timestamps tie only if `columns` is constant per timestamp."""
        _, first_rows, time_ids = np.unique(
            _get_time_ranks(self.folds), return_index=True, return_inverse=True
        )
        if (columns[:, first_rows[time_ids]] == columns).all():
            return time_ids
        return np.argsort(np.argsort(time_ids, kind="stable"))

    def find_trend_column(self, columns: np.ndarray) -> np.ndarray | None:
        """Return the one of the centered `columns` with the strongest trend across time folds, if any has one."""
        if self.folds.by != "time" or not len(columns):
            return None
        fold_sizes = np.bincount(self.inner_fold_ids)
        between_squares = [
            np.bincount(self.inner_fold_ids, column) ** 2 @ (1 / fold_sizes) for column in columns
        ]
        fractions = np.array(between_squares) / (columns**2).sum(axis=1)
        return columns[fractions.argmax()] if fractions.max() > MIN_TREND_VARIANCE_FRACTION else None

    def _build_subproblem(self, rows: RowIndexer, response: np.ndarray) -> Subproblem:
        splits = None
        if self.has_structured_split:
            splits = Folds(self.folds.by, self.folds.fold_ids[rows]).get_splits()
        cluster_ids = None if self.cluster_ids is None else self.cluster_ids[rows]
        return Subproblem(
            rows,
            response.astype(float),
            self.is_classification,
            splits,
            cluster_ids,
            self.inner_fold_ids[rows],
        )

    def _build_class_subproblems(self) -> list[Subproblem]:
        """Return nested dichotomies of the classes, whose log-losses sum to the multiclass log-loss."""
        _, first_rows, class_ids, counts = np.unique(
            self.target, return_index=True, return_inverse=True, return_counts=True
        )
        # Ties are broken by first occurrence, so that the result does not depend on the class labels.
        ascending_ids = np.lexsort((first_rows, counts))
        unpooled_ids = [
            class_id
            for class_id in ascending_ids[-MAX_CLASS_COUNT:]
            if counts[class_id] >= MIN_CLASS_ROW_COUNT
        ]
        pooled_row_count = self.row_count - counts[unpooled_ids].sum()
        if len(unpooled_ids) + int(pooled_row_count >= MIN_CLASS_ROW_COUNT) < 2:
            raise BalletError(
                f"Of the target's {len(counts)} classes, fewer than two have {MIN_CLASS_ROW_COUNT} rows or more. "
                "Add rows, merge classes, or set `problem: regression`."
            )
        # The pooled class, if there is one, has rank 0.
        class_ranks = np.zeros(len(counts), dtype=int)
        class_ranks[unpooled_ids] = np.arange(len(unpooled_ids)) + (len(unpooled_ids) < len(counts))
        row_ranks = class_ranks[class_ids]
        subproblems = []
        pending_ranges = [(0, int(row_ranks.max()) + 1)]
        while pending_ranges:
            start, stop = pending_ranges.pop()
            if stop - start > 1:
                pivot = start + 1 if stop - start <= MAX_SEQUENTIAL_CLASS_COUNT else (start + stop) // 2
                row_indices = np.flatnonzero((row_ranks >= start) & (row_ranks < stop))
                rows: RowIndexer = slice(None) if len(row_indices) == self.row_count else row_indices
                subproblems.append(self._build_subproblem(rows, row_ranks[rows] < pivot))
                pending_ranges += [(start, pivot), (pivot, stop)]
        return subproblems


def compute_midrank_quantiles(counts: np.ndarray) -> np.ndarray:
    """Return the midrank quantile of each sorted level, given the levels' row `counts`."""
    cumulative_counts = np.cumsum(counts)
    return (cumulative_counts - counts / 2) / cumulative_counts[-1]


def _sample_distinct_rows(task: Task, max_rows: int) -> RowIndexer:
    if (rows := task.folds.find_distinct_rows()) is None:
        return _sample_rows(task, max_rows)
    folds = Folds(task.folds.by, task.folds.fold_ids[rows])
    return rows[_sample_rows(Task(task.target[rows], task.problem, folds), max_rows)]


def _sample_rows(task: Task, max_rows: int) -> RowIndexer:
    """Return a seeded Poisson sample of about `max_rows` rows that oversamples rare classes and a small holdout."""
    total_row_count = len(task.target)
    if total_row_count <= max_rows:
        return slice(None)
    probabilities = np.full(total_row_count, max_rows / total_row_count)
    if task.problem == "classification":
        class_ids = task.target.astype(np.intp)
        counts = np.bincount(class_ids)
        min_class_row_count = min(MIN_SAMPLED_CLASS_ROW_COUNT, max_rows / np.count_nonzero(counts))
        probabilities = np.maximum(probabilities, min_class_row_count / counts[class_ids])
    if task.folds.by == "holdout":
        # The training rows and the holdout each retain at least a third of `max_rows`.
        fold_sizes = np.bincount(task.folds.fold_ids)[task.folds.fold_ids]
        probabilities = np.maximum(probabilities, max_rows / 3 / fold_sizes)
    return np.flatnonzero(np.random.default_rng(0).random(total_row_count) < probabilities)


def _get_time_ranks(folds: Folds) -> np.ndarray:
    return np.arange(len(folds.fold_ids)) if folds.unit_ids is None else folds.unit_ids


def _assign_clusters(folds: Folds) -> np.ndarray | None:
    """Return each row's group or time interval; None if `folds` treats rows as independent."""
    if folds.by == "group":
        return folds.fold_ids if folds.unit_ids is None else folds.unit_ids
    if folds.by == "time":
        _, time_ids, counts = np.unique(_get_time_ranks(folds), return_inverse=True, return_counts=True)
        return (compute_midrank_quantiles(counts) * TIME_CLUSTER_COUNT).astype(int)[time_ids]
    return None


def _assign_inner_folds(folds: Folds) -> np.ndarray:
    """Return `Subproblem.inner_fold_ids`: the group or time `folds`, or else seeded random folds."""
    if folds.by in ("group", "time"):
        return np.unique(folds.fold_ids, return_inverse=True)[1]
    random_ids = np.random.default_rng(0).permutation(len(folds.fold_ids)) % INNER_FOLD_COUNT
    if folds.by == "holdout":
        return np.where(folds.fold_ids > folds.fold_ids.min(), -1, random_ids)
    return random_ids
