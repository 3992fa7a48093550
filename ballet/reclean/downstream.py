"""The downstream model for which repairs are selected: its target, its features and its per-row loss."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import LogisticRegression, Ridge

from ballet.reclean.arrays import MIN_RECURRING_COUNT, compute_mean_and_scale, drop_nan, find_indices
from ballet.reclean.column_inference import infer_column
from ballet.reclean.columns import NumberColumn
from ballet.reclean.detection import ErrorDetector, ErrorType, needs_imputation
from ballet.reclean.evidence import EvidenceModel
from ballet.reclean.evidence.numbers import EXTREME_TYPES
from ballet.reclean.parsed_table import ParsedTable
lazy from ballet.information import infer_problem

# These bound the time to fit the predictor.
MAX_ONE_HOT_COLUMNS = 100
MAX_CLASSES = 50
# Conventions. Rare target values are ignored when inferring the problem type if they are within this fraction.
MAX_RARE_LABEL_FRACTION = 0.02
# Extreme targets are valid if this fraction of them have an extreme feature.
MIN_EXPLAINED_FRACTION = 0.8
# Clipping keeps the features and the log loss finite.
MAX_Z_SCORE = 1e9
MIN_PROBABILITY = 1e-4


class TargetEncoder:
    """Encodes targets as numbers or class indices, with NaN for missing or flagged ones. It never repairs them."""

    def __init__(self, y: pd.Series, predictor: Any, rng: np.random.Generator) -> None:
        self.column = infer_column(y.rename("target"))
        table = ParsedTable.from_frame(y.to_frame(), [self.column])
        self.detector = ErrorDetector(table, None, "fill", rng)
        self.evidence_model = EvidenceModel(
            table, self.detector.detect_errors(table), self.detector, rng, missing_strategy="fill"
        )
        self.classes: np.ndarray | None = None
        values = self.transform(y, np.zeros((len(y), 1)), masks_suspects=True)
        levels, counts = np.unique(drop_nan(values), return_counts=True)
        is_recurring = counts >= MIN_RECURRING_COUNT
        is_numeric = isinstance(self.column, NumberColumn)
        if predictor is not None and is_regressor(predictor):
            if not is_numeric:
                raise ValueError("predictor is a regressor, but y is not numeric.")
            return
        if is_numeric and (predictor is None or not is_classifier(predictor)):
            if counts[~is_recurring].sum() <= MAX_RARE_LABEL_FRACTION * counts.sum():
                values = values[np.isin(values, levels[is_recurring])]
            if infer_problem(drop_nan(values)) != "classification":
                return
        class_count = min(is_recurring.sum(), MAX_CLASSES)
        self.classes = np.sort(levels[np.argsort(-counts, kind="stable")][:class_count])

    def transform(
        self, y: pd.Series, feature_error_types: np.ndarray | None = None, *, masks_suspects: bool = False
    ) -> np.ndarray:
        """Encode `y`. `masks_suspects` is for a table with wrong numbers, and needs its `feature_error_types`."""
        table = ParsedTable.from_frame(y.to_frame(), [self.column])
        findings = self.evidence_model.review_findings(table, self.detector.detect_errors(table))
        error_types = findings.error_types
        if feature_error_types is not None and not masks_suspects:
            # Extreme targets that mostly share their rows with extreme features are consequences, not errors.
            is_extreme = np.isin(error_types, EXTREME_TYPES)
            is_explained = is_extreme & np.isin(feature_error_types, EXTREME_TYPES).any(axis=1, keepdims=True)
            if is_explained.sum() >= max(MIN_RECURRING_COUNT, MIN_EXPLAINED_FRACTION * is_extreme.sum()):
                error_types = error_types * ~is_explained
        elif feature_error_types is not None:
            # An outlier of a feature can explain an outlier of the target.
            has_feature_outlier = (feature_error_types == ErrorType.OUTLIER).any(axis=1, keepdims=True)
            is_explained = (findings.suspect_types == ErrorType.OUTLIER) & has_feature_outlier
            error_types = error_types + findings.suspect_types * ~is_explained
        values = table.mask_values(needs_imputation(error_types))[:, 0]
        if self.classes is None:
            return values
        class_indices = find_indices(self.classes, values)
        return np.where(class_indices < 0, np.nan, class_indices)


class FeatureEncoder:
    """Encodes rows as z-scores (0 if missing), missing-value indicators and one-hot columns of frequent levels."""

    def __init__(self, table: ParsedTable, values: np.ndarray) -> None:
        self.numeric_indices = table.numeric_indices
        self.mean, self.scale = compute_mean_and_scale(values[:, self.numeric_indices])
        self.incomplete_indices = [j for j in self.numeric_indices if np.isnan(values[:, j]).any()]
        candidates = [
            (min(count, len(values) - count), j, level)
            for j in table.categorical_indices
            for level, count in zip(*np.unique(drop_nan(values[:, j]), return_counts=True), strict=True)
            if count >= MIN_RECURRING_COUNT
        ]
        # The most balanced indicators are kept.
        candidates = sorted(candidates, reverse=True)[:MAX_ONE_HOT_COLUMNS]
        self.one_hot_indices = [j for _, j, _ in candidates]
        self.one_hot_levels = [level for _, _, level in candidates]

    def transform(self, values: np.ndarray) -> np.ndarray:
        z_scores = np.nan_to_num((values[:, self.numeric_indices] - self.mean) / self.scale)
        is_missing = np.isnan(values[:, self.incomplete_indices])
        one_hot = values[:, self.one_hot_indices] == self.one_hot_levels
        return np.hstack([z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE), is_missing, one_hot])


@dataclass(frozen=True)
class Samples:
    features: np.ndarray
    target: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Samples:
        return Samples(self.features[rows], self.target[rows])

    def __len__(self) -> int:
        return len(self.target)


class DownstreamModel:
    """Fits clones of `predictor` and computes their losses. `class_count` is None for regression."""

    def __init__(self, predictor: Any, class_count: int | None, seed: int) -> None:
        if predictor is None:
            predictor = Ridge() if class_count is None else LogisticRegression(max_iter=200)
        self.predictor, self.class_count = clone(predictor), class_count
        # The variance of an unseeded predictor would be confounded with the effect of a repair.
        for name, value in self.predictor.get_params().items():
            if name.endswith("random_state") and value is None:
                self.predictor.set_params(**{name: seed})

    @property
    def metric_name(self) -> str:
        if self.class_count is None:
            return "RMSE"
        return "log loss" if hasattr(self.predictor, "predict_proba") else "error rate"

    def aggregate_losses(self, losses: np.ndarray) -> float:
        """Return the value of the metric for the per-row `losses`."""
        return float(np.sqrt(losses.mean()) if self.class_count is None else losses.mean())

    def compute_losses(self, train: Samples, test: Samples) -> np.ndarray:
        """Fit the predictor on `train`, and return its loss on each row of `test`."""
        if self.class_count is not None and not np.ptp(train.target):
            return (test.target != train.target[0]).astype(float)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", RuntimeWarning)
            fitted = clone(self.predictor).fit(train.features, train.target)
        if self.metric_name == "RMSE":
            return (np.ravel(fitted.predict(test.features)) - test.target) ** 2
        if self.metric_name == "error rate":
            return (fitted.predict(test.features) != test.target).astype(float)
        is_true_class = fitted.classes_ == test.target[:, None]
        probabilities = (fitted.predict_proba(test.features) * is_true_class).sum(axis=1)
        return -np.log(probabilities.clip(MIN_PROBABILITY))

    def compute_out_of_fold_losses(self, samples: Samples, folds: np.ndarray) -> np.ndarray:
        losses = np.empty(len(samples))
        for fold in np.unique(folds):
            losses[folds == fold] = self.compute_losses(samples[folds != fold], samples[folds == fold])
        return losses
