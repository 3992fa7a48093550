"""Applies a fitted scaler or imputer to numbers, without scikit-learn's input validation.

On one row, that validation takes fifty times as long as the arithmetic. The results are bitwise equal.
"""

from typing import Any

import numpy as np


def transform_numbers(estimator: Any, array: Any) -> np.ndarray | None:
    """Return `estimator.transform(array)`, or None unless this module covers both the class and the input."""
    class_name = type(estimator).__name__
    is_covered = (
        class_name in ("StandardScaler", "RobustScaler", "MinMaxScaler", "SimpleImputer")
        and type(array) is np.ndarray
        and array.dtype in (np.float64, np.int64)
        and array.shape[1:] == (estimator.n_features_in_,)
        and not np.isinf(array).any()
    )
    if not is_covered:
        return None
    if class_name == "StandardScaler":
        centered = array - estimator.mean_ if estimator.with_mean else array.astype(float)
        return centered / estimator.scale_ if estimator.with_std else centered
    if class_name == "RobustScaler":
        centered = array - estimator.center_ if estimator.with_centering else array.astype(float)
        return centered / estimator.scale_ if estimator.with_scaling else centered
    if class_name == "MinMaxScaler":
        return None if estimator.clip else array * estimator.scale_ + estimator.min_
    fills_only_nan = (
        estimator.strategy in ("mean", "median")
        and not estimator.add_indicator
        and isinstance(estimator.missing_values, float)
        and np.isnan(estimator.missing_values)
        and estimator.statistics_.dtype == np.float64
        and np.isfinite(estimator.statistics_).all()
    )
    return np.where(np.isnan(array), estimator.statistics_, array) if fills_only_nan else None
