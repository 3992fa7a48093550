"""The test loss of LightGBM on a matrix, by which every method is compared."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

MODEL_COUNT = 3
STOPPING_FOLD_COUNT = 6
STOPPING_ROUNDS = 50
MAX_TREE_COUNT = 2000
PARAMETERS = {"learning_rate": 0.05, "feature_fraction": 0.7, "num_threads": 1, "verbose": -1}


def encode_raw_columns(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with text as categories, and dates as days."""
    frame = pd.concat([train, test], ignore_index=True)
    for name, column in frame.items():
        if column.dtype.kind == "M":
            frame[name] = (column - column.min()) / pd.Timedelta(days=1)
        elif column.dtype.kind not in "iuf":
            frame[name] = column.astype("str").astype("category")
    frame.columns = [f"raw_{index}" for index in range(frame.shape[1])]
    return frame[: len(train)], frame[len(train) :].reset_index(drop=True)


def encode_targets(train: pd.Series, test: pd.Series, problem: str) -> tuple[np.ndarray, np.ndarray]:
    target = pd.concat([train, test])
    values = target.to_numpy(float) if problem == "regression" else pd.factorize(target, sort=True)[0]
    return values[: len(train)], values[len(train) :]


def compute_test_loss(train, test, train_target: np.ndarray, test_target: np.ndarray, problem: str) -> float:
    """Return the squared error or log-loss of the mean of three models, each stopped on other rows."""
    class_count = 0 if problem == "regression" else max(train_target.max(), test_target.max()) + 1
    objective = {0: {"objective": "l2"}, 2: {"objective": "binary"}}.get(
        class_count, {"objective": "multiclass", "num_class": class_count}
    )
    dataset = lightgbm.Dataset(train, train_target, params={"verbose": -1, "num_threads": 1})
    fold_ids = np.arange(len(train_target)) % STOPPING_FOLD_COUNT
    predictions = [
        lightgbm.train(
            PARAMETERS | objective | {"seed": fold_id},
            dataset.subset(np.flatnonzero(fold_ids != fold_id).tolist()),
            MAX_TREE_COUNT,
            valid_sets=[dataset.subset(np.flatnonzero(fold_ids == fold_id).tolist())],
            callbacks=[lightgbm.early_stopping(STOPPING_ROUNDS, verbose=False)],
        ).predict(test, num_threads=1)
        for fold_id in range(MODEL_COUNT)
    ]
    prediction = np.mean(predictions, axis=0)
    if problem == "regression":
        return float(np.mean((prediction - test_target) ** 2))
    return float(log_loss(test_target, prediction, labels=range(class_count)))
