"""Presents held-out predictions to a scikit-learn scorer as a fitted estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


class FixedPredictor(BaseEstimator):
    """Returns `predictions` for any input: one column of values, or one column per class."""

    def __init__(self, predictions: np.ndarray) -> None:
        self.predictions = predictions
        self.classes_ = np.arange(predictions.shape[1])

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions.argmax(axis=1) if len(self.classes_) > 1 else self.predictions[:, 0]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predictions if len(self.classes_) > 1 else self.predictions[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) > 1 else "regressor"
        return tags
