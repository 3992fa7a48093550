"""Generators of synthetic tasks and features, shared by the selection tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ballet.data.arrays import FeatureMatrix, Folds, Task
from ballet.selection import FeatureSelector

TARGET_TYPES = ("regression", "two classes", "five classes")
CLASS_BOUNDARY_QUANTILES = {"two classes": [0.6], "five classes": [0.1, 0.35, 0.55, 0.85]}
SMOOTHING_ROW_COUNT = 5


@dataclass
class DataGenerator:
    """Draws columns and targets of `row_count` rows from `rng`. `target_type` is one of `TARGET_TYPES`."""

    target_type: str
    row_count: int
    rng: np.random.Generator

    def draw_normal(self, column_count=1):
        return self.rng.standard_normal((self.row_count, column_count))

    def draw_categories(self, level_count):
        return self.rng.integers(level_count, size=self.row_count)

    def create_task(self, signal, noise_scale=1):
        """Return a task whose target is a monotone function of `signal` plus Gaussian noise."""
        latent = signal.ravel() + noise_scale * self.rng.standard_normal(self.row_count)
        if self.target_type == "regression":
            return create_random_task(np.exp(latent / latent.std()), "regression")
        boundaries = np.quantile(latent, CLASS_BOUNDARY_QUANTILES[self.target_type])
        return create_random_task(np.searchsorted(boundaries, latent), "classification")

    def create_selector(self, feature_count):
        """Return a selector with `feature_count` accepted features, whose sum is the target's signal."""
        columns = self.draw_normal(max(feature_count, 1))
        accepted = [FeatureMatrix(f"x{index}", columns[:, [index]]) for index in range(feature_count)]
        return FeatureSelector(self.create_task(columns.sum(axis=1)), accepted)


def create_generator(target_type="regression", row_count=1_000, seed=0):
    return DataGenerator(target_type, row_count, np.random.default_rng(seed))


def create_random_task(target, problem):
    """Return the task of predicting `target`, with five seeded random folds."""
    return Task(target, problem, Folds("random", np.random.default_rng(0).permutation(len(target)) % 5))


def create_exact_effects(z_scores, row_count):
    """Return uncorrelated columns, and a target on which their linear effects have exactly `z_scores`."""
    draws = np.random.default_rng(0).standard_normal((row_count, len(z_scores) + 1))
    orthonormal = np.linalg.qr(draws - draws.mean(axis=0))[0]
    coefficients = [*z_scores, np.sqrt(row_count - len(z_scores) - 1)]
    return orthonormal[:, :-1], orthonormal @ coefficients


def split_columns(matrix, prefix="x"):
    return [FeatureMatrix(f"{prefix}{index}", matrix[:, [index]]) for index in range(matrix.shape[1])]


def create_features(**matrices):
    return [FeatureMatrix(name, matrix) for name, matrix in matrices.items()]


def encode_one_hot(codes):
    return csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def create_target_encoding(codes, task):
    """Return the out-of-fold smoothed means of the target of `task`, or of its class indicators, by `codes`."""
    target = task.target[:, None]
    if task.problem == "classification":
        target = (target == np.unique(target)[1:]).astype(float)
    indicators, encoding = encode_one_hot(codes), np.empty(target.shape)
    for train_indices, test_indices in task.folds.get_splits():
        sums = indicators[train_indices].T @ target[train_indices]
        counts = indicators[train_indices].sum(axis=0)[:, None]
        prior = SMOOTHING_ROW_COUNT * target[train_indices].mean(axis=0)
        encoding[test_indices] = ((sums + prior) / (counts + SMOOTHING_ROW_COUNT))[codes[test_indices]]
    return FeatureMatrix("encoded", encoding, out_of_fold=True)
