"""A small model of the target from one feature's events, whose held-out gain can be measured again on new rows."""

from typing import TypedDict

import numpy as np
import pandas as pd

from ballet.pipeline.profile import MIN_CELL_COUNT, hash_categories

# These were chosen by judgment. A mean of fewer rows is too far from normal for the test of a loss.
MIN_GAIN_ROWS = 50
MAX_MODEL_EVENTS = 48
MAX_TARGET_CLASSES = 10
RIDGE_PENALTY = 10.0
TARGET_LEVELS = np.linspace(0.05, 0.95, 10)


class TargetProfile(TypedDict):
    """Either the `quantiles` that map a target to ranks, or the digests of its `classes`."""

    quantiles: list[float]
    classes: list[int]
    type: str | None
    """The column type in which a file's target is read."""


class GainModel(TypedDict):
    """A ridge regression on the `events` at these indices, and the moments of its gain on held-out rows."""

    events: list[int]
    event_means: list[float]
    target_means: list[float]
    coefficients: list[list[float]]
    target_variance: float
    moments: list[float]
    """The count, the sum and the sum of squares of the rows' gains."""


def profile_target(target: pd.Series, is_regression: bool) -> TargetProfile:
    if is_regression:
        numbers = pd.to_numeric(target, errors="coerce").to_numpy(float, na_value=np.nan)
        return TargetProfile(
            quantiles=np.quantile(np.nan_to_num(numbers), TARGET_LEVELS).tolist(), classes=[], type="number"
        )
    classes = pd.Series(hash_categories(target)).value_counts().index[:MAX_TARGET_CLASSES]
    column_type = {"b": "boolean", "O": "text"}.get(target.infer_objects().dtype.kind)
    return TargetProfile(quantiles=[], classes=classes.tolist(), type=column_type)


def encode_target(profile: TargetProfile, target: pd.Series) -> np.ndarray:
    """Return `target` as columns between 0 and 1, so that an outlier cannot dominate the gain."""
    if not profile["quantiles"]:
        return (hash_categories(target)[:, None] == np.array(profile["classes"], np.uint64)).astype(float)
    numbers = pd.to_numeric(target, errors="coerce").to_numpy(float, na_value=np.nan)
    return (numbers[:, None] > np.array(profile["quantiles"])).mean(axis=1, keepdims=True)


def fit_gain_model(events: np.ndarray, targets: np.ndarray) -> GainModel | None:
    """Fit on the first half of the rows, which are in random order, and evaluate on the second half."""
    half = len(targets) // 2
    if half < MIN_GAIN_ROWS or not (target_variance := targets[:half].var(axis=0).sum()):
        return None
    counts, target_means = events[:half].sum(axis=0), targets[:half].mean(axis=0)
    indices = np.flatnonzero(np.minimum(counts, half - counts) >= MIN_CELL_COUNT)
    event_means = counts[indices] / half
    design = events[:half, indices] - event_means
    products = design.T @ (targets[:half] - target_means)
    strengths = (products**2).sum(axis=1) / (event_means * (1 - event_means))
    selected = np.argsort(-strengths, kind="stable")[:MAX_MODEL_EVENTS]
    if not len(selected):
        return None
    gram = design[:, selected].T @ design[:, selected] + RIDGE_PENALTY * np.eye(len(selected))
    model = GainModel(
        events=indices[selected].tolist(),
        event_means=event_means[selected].tolist(),
        target_means=target_means.tolist(),
        coefficients=np.linalg.solve(gram, products[selected]).tolist(),
        target_variance=float(target_variance),
        moments=[],
    )
    model["moments"] = compute_gain_moments(model, events[half:], targets[half:]).tolist()
    return model


def compute_gain_moments(model: GainModel, events: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A row's gain is the squared error that `model` saves, as a fraction of the training target's variance."""
    residuals = targets - model["target_means"]
    predictions = (events[:, model["events"]] - np.array(model["event_means"])) @ np.array(
        model["coefficients"]
    )
    gains = (residuals**2 - (residuals - predictions) ** 2).sum(axis=1) / model["target_variance"]
    return np.array([len(gains), gains.sum(), gains @ gains])
