"""The default model: LightGBM, fitted on all folds in step so that they share one early stopping round."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import repeat
from typing import Any

import numpy as np
lazy import lightgbm

from ballet.data.arrays import Matrix
from ballet.errors import BalletError
from ballet.selection.objective import Objective

type Split = tuple[np.ndarray, np.ndarray]
"""The training rows and the test rows."""

# A compromise for the time of a verdict. On the tuning tables of `benchmarks.objective`, neither a lower learning
# rate nor column sampling brought the estimated gains closer to those on test rows.
PARAMETERS = {
    "learning_rate": 0.2,
    "num_leaves": 16,
    "lambda_l2": 5.0,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
}
MAX_ROUND_COUNT = 140
MAX_TREE_COUNT = 300
"""Per fold. With more than two classes, a round fits one tree per class."""
MIN_ROUND_COUNT = 10
ROWS_PER_BIN = 40
MIN_BIN_COUNT, MAX_BIN_COUNT = 63, 255
EVALUATION_ROUNDS = (0, 2, 5, 10, 15, 20, *range(30, MAX_ROUND_COUNT + 1, 10))
"""A weak signal is overfitted after a few rounds, so the early evaluations are frequent."""
EARLY_STOPPING_EVALUATIONS = 2


def require_lightgbm() -> None:
    """Raise `BalletError` if LightGBM cannot be loaded. Its wheels do not include the OpenMP runtime."""
    try:
        import_module("lightgbm")
    except OSError as error:
        raise BalletError(
            "LightGBM cannot be loaded. Install the OpenMP runtime: `brew install libomp` on macOS, or "
            f"`apt install libgomp1` on Debian and Ubuntu. The cause is: {error}"
        ) from error


def predict_folds(
    matrix: Matrix,
    target: np.ndarray,
    weights: np.ndarray,
    splits: Sequence[Split],
    objective: Objective,
    initial_margins: Sequence[np.ndarray],
    row_offsets: np.ndarray | None = None,
) -> np.ndarray:
    """Return the margins of the test rows of `splits`, concatenated, boosted from each split's `initial_margins`.

    The round count minimizes the loss on all test rows. It is one parameter, so the optimism is negligible.
    `row_offsets` has a row of margins for each row of `matrix`, which is added to the initial ones.
    """
    require_lightgbm()
    column_count = len(initial_margins[0])
    offsets = np.zeros((len(target), column_count)) if row_offsets is None else row_offsets
    tree_count = column_count if column_count > 2 else 1
    parameters: dict[str, Any] = PARAMETERS | {"min_data_in_leaf": int(np.clip(len(target) // 50, 5, 20))}
    parameters["max_bin"] = int(np.clip(len(target) // ROWS_PER_BIN, MIN_BIN_COUNT, MAX_BIN_COUNT))
    # LightGBM's penalties and single precision depend on the target's units, so it gets a standardized target.
    labels, scale, offset = target.astype(float), 1.0, 0.0
    if objective.loss == "log_loss":
        parameters |= {"objective": "multiclass" if tree_count > 1 else "binary", "num_class": tree_count}
    else:
        parameters |= objective.get_lightgbm_parameters()
        if objective.variance_power:
            labels, offset = target / target.mean(), np.log(target.mean())
        else:
            scale, offset = target.std(), target.mean()
            labels = (target - offset) / scale
    dataset = lightgbm.Dataset(matrix, labels, weight=weights, params=parameters).construct()

    def create_booster(split: Split, initial: np.ndarray) -> lightgbm.Booster:
        margins = initial + offsets[split[0]]
        scores = np.diff(margins) if column_count == 2 else (margins - offset) / scale
        subset = dataset.subset(split[0]).construct()
        subset.set_init_score(scores.T.ravel())
        return lightgbm.Booster(parameters, subset)

    def boost_fold(booster: lightgbm.Booster, test_matrix: Matrix, round_count: int) -> np.ndarray:
        start = booster.current_iteration()
        for _ in range(round_count):
            booster.update()
        increments = np.zeros((test_matrix.shape[0], column_count))
        if booster.current_iteration() > start:
            scores = booster.predict(test_matrix, start, -1, raw_score=True, num_threads=1)
            increments[:, -tree_count:] = scale * np.reshape(scores, (-1, tree_count))
        return increments

    boosters = list(map(create_booster, splits, initial_margins, strict=True))
    test_matrices = [matrix[test] for _, test in splits]
    test_rows = np.concatenate([test for _, test in splits])
    constants = np.repeat(initial_margins, [len(test) for _, test in splits], axis=0)
    margins = best_margins = constants + offsets[test_rows]
    losses = [weights[test_rows] @ objective.compute_losses(target[test_rows], margins)]
    max_round_count = max(MAX_TREE_COUNT // tree_count, MIN_ROUND_COUNT)
    round_counts = np.diff([count for count in EVALUATION_ROUNDS if count <= max_round_count])
    # Each booster has one thread, so the result does not depend on the core count.
    with ThreadPoolExecutor(os.process_cpu_count(), initializer=_silence_thread) as executor:
        for round_count in round_counts:
            increments = executor.map(boost_fold, boosters, test_matrices, repeat(round_count))
            margins = margins + np.concatenate(list(increments))
            losses.append(weights[test_rows] @ objective.compute_losses(target[test_rows], margins))
            evaluations_since_best = len(losses) - 1 - np.argmin(losses)
            if not evaluations_since_best:
                best_margins = margins
            elif evaluations_since_best >= EARLY_STOPPING_EVALUATIONS:
                break
    return best_margins


def _silence_thread() -> None:
    """LightGBM's log level is thread-local, and is set by any call that parses parameters."""
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1}).construct()
