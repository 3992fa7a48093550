"""Imputation by chained equations, which regresses each column on the others: Bayesian ridge and MissForest.

scikit-learn's IterativeImputer initializes with the column means and refits every model in ten rounds. With
the EM estimate as the initial value, one fit is as accurate, so only the predictions are iterated.
"""

from collections.abc import Collection

import numpy as np
lazy from sklearn.linear_model import BayesianRidge
lazy from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from ballet.reclean.arrays import sample_indices
from ballet.reclean.tools.base import RepairRequest, TrainingData

TREE_COUNTS = (15, 30, 60)
PREDICTION_ROUNDS = 2
# These bound the time to fit the forests.
MAX_FORESTS = 24
MAX_PREDICTORS = 12
MAX_SPLIT_FEATURES = 8
MAX_CLASSES = 30
MAX_ROWS_PER_TREE = 2500
# The limit on the rows per tree times the number of forests.
MAX_TOTAL_ROWS_PER_TREE = 25_000
# Trees take float32 input, which overflows at 3e38.
MAX_Z_SCORE = 1e30

type Tree = ExtraTreeRegressor | ExtraTreeClassifier


class RidgeImputer:
    def __init__(self, training_data: TrainingData) -> None:
        self.numeric_indices, self.gaussian = training_data.numeric_indices, training_data.gaussian
        values = training_data.values[:, self.numeric_indices]
        z_scores = self.gaussian.impute_standardized(values)
        # The weights and intercept of each regression, by index among the numeric columns.
        self.coefficients = {}
        for k, j in enumerate(self.numeric_indices):
            rows = ~np.isnan(values[:, k])
            if j in training_data.flagged_indices and rows.sum() > 1 and len(self.numeric_indices) > 1:
                model = BayesianRidge().fit(np.delete(z_scores[rows], k, axis=1), z_scores[rows, k])
                self.coefficients[k] = np.insert(model.coef_, k, 0.0), model.intercept_

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        values = request.trusted_values[:, self.numeric_indices]
        z_scores = self.gaussian.impute_standardized(values)
        for _ in range(PREDICTION_ROUNDS):
            for k, (weights, intercept) in self.coefficients.items():
                is_missing = np.isnan(values[:, k])
                z_scores[is_missing, k] = z_scores[is_missing] @ weights + intercept
        proposal = request.create_empty_proposal()
        for k in self.coefficients:
            proposal[:, self.numeric_indices[k]] = (
                z_scores[:, k] * self.gaussian.scale[k] + self.gaussian.mean[k]
            )
        return [proposal]


class ForestImputer:
    """Extremely randomized trees. Each smaller forest of `TREE_COUNTS` is a prefix of the largest."""

    def __init__(self, training_data: TrainingData) -> None:
        self.numeric_indices, self.gaussian = training_data.numeric_indices, training_data.gaussian
        # The predictor indices and the trees, by the index of the predicted column.
        self.forests: dict[int, tuple[list[int], list[Tree]]] = {}
        rng = np.random.default_rng(training_data.seed)
        features = self._build_features(training_data.values)
        column_indices = training_data.flagged_indices[:MAX_FORESTS]
        rows_per_tree = min(MAX_TOTAL_ROWS_PER_TREE // max(len(column_indices), 1), MAX_ROWS_PER_TREE)
        for j in column_indices:
            is_numeric = j in self.numeric_indices
            predictor_indices = training_data.rank_predictors(j)[:MAX_PREDICTORS]
            rows = np.flatnonzero(~np.isnan(training_data.values[:, j]))
            has_too_many_classes = not is_numeric and len(training_data.bin_edges[j]) > MAX_CLASSES
            if not predictor_indices or len(rows) < 2 or has_too_many_classes:
                continue
            inputs, response = features[rows][:, predictor_indices], training_data.values[rows, j]
            if is_numeric:
                mean, scale = self._get_mean_and_scale(j)
                response = (response - mean) / scale
            tree_class = ExtraTreeRegressor if is_numeric else ExtraTreeClassifier
            max_features, trees = min(len(predictor_indices), MAX_SPLIT_FEATURES), []
            for seed in rng.integers(2**31, size=max(TREE_COUNTS)):
                tree = tree_class(max_features=max_features, min_samples_split=3, random_state=seed)
                sample = sample_indices(len(rows), rows_per_tree, rng)
                trees.append(tree.fit(np.asfortranarray(inputs[sample]), response[sample], check_input=False))
            self.forests[j] = predictor_indices, trees

    def retain_columns(self, column_indices: Collection[int]) -> None:
        self.forests = {j: forest for j, forest in self.forests.items() if j in column_indices}

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        features = self._build_features(request.trusted_values)
        # First refine the EM estimates of the missing predictors of the requested cells.
        is_missing = np.isnan(request.trusted_values)
        is_required = np.zeros(is_missing.shape, bool)
        for j, (predictor_indices, _) in self.forests.items():
            is_required[:, predictor_indices] |= request.mask[:, [j]] & is_missing[:, predictor_indices]
        for j in [j for j in self.forests if j in self.numeric_indices] * PREDICTION_ROUNDS:
            if len(rows := np.flatnonzero(is_required[:, j])):
                features[rows, j] = _average_trees(
                    self._predict_per_tree(j, features[rows], min(TREE_COUNTS))
                )

        proposals = [request.create_empty_proposal() for _ in TREE_COUNTS]
        for j in self.forests:
            if len(rows := np.flatnonzero(request.mask[:, j])):
                predictions = self._predict_per_tree(j, features[rows], max(TREE_COUNTS))
                for proposal, tree_count in zip(proposals, TREE_COUNTS, strict=True):
                    proposal[rows, j] = self._aggregate_predictions(j, predictions[:tree_count])
        return proposals

    def _build_features(self, values: np.ndarray) -> np.ndarray:
        """Return EM-imputed z-scores for the numeric columns, and level indices (-1 if missing) for the others."""
        features = np.nan_to_num(values, nan=-1)
        z_scores = self.gaussian.impute_standardized(values[:, self.numeric_indices])
        features[:, self.numeric_indices] = z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return features.astype(np.float32)

    def _get_mean_and_scale(self, column_index: int) -> tuple[float, float]:
        k = self.numeric_indices.index(column_index)
        return self.gaussian.mean[k], self.gaussian.scale[k]

    def _predict_per_tree(self, column_index: int, features: np.ndarray, tree_count: int) -> np.ndarray:
        predictor_indices, trees = self.forests[column_index]
        inputs = np.ascontiguousarray(features[:, predictor_indices])
        return np.array([tree.predict(inputs, check_input=False) for tree in trees[:tree_count]])

    def _aggregate_predictions(self, column_index: int, predictions: np.ndarray) -> np.ndarray:
        """Return the mean over trees for a numeric column, and the majority vote for a categorical one."""
        if column_index in self.numeric_indices:
            mean, scale = self._get_mean_and_scale(column_index)
            return _average_trees(predictions) * scale + mean
        levels = np.unique(predictions)
        return levels[np.argmax([(predictions == level).sum(axis=0) for level in levels], axis=0)]


def _average_trees(predictions: np.ndarray) -> np.ndarray:
    # `np.mean` changes its summation order for a single row, which would make the result batch-dependent.
    return np.add.accumulate(predictions)[-1] / len(predictions)
