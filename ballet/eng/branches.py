"""The two branches of `ConditionalTransformer`, each of which transforms some of the columns."""

from typing import Any

import numpy as np
import pandas as pd

from ballet.eng.cells import to_cells
from ballet.steps.chain import Chain
from ballet.steps.errors import FeatureError
from ballet.steps.values import PANDAS_TYPES, as_frame

type Branch = tuple[np.ndarray | None, Chain]
"""The positions of a branch's columns, or None for the entire input, and its fitted steps."""


def fit_branches(X: Any, y: Any, condition_result: Any, true_steps: Any, false_steps: Any) -> list[Branch]:
    """Fit `true_steps` to the columns of `X` that `condition_result` flags, and `false_steps` to the others."""
    mask, branches = _create_column_mask(X, condition_result), []
    for branch_mask, steps in ((mask, true_steps), (~mask, false_steps)):
        if branch_mask.any():
            positions = None if branch_mask.all() else np.flatnonzero(branch_mask)
            branches.append((positions, Chain(steps).fit(_take_columns(X, positions), y)))
    return branches


def transform_branches(X: Any, branches: list[Branch]) -> Any:
    """Transform the columns of `X` by their `branches`, keeping the column order."""
    if len(branches) == 1:
        return branches[0][1].transform(X)
    result = as_frame(X).copy()
    for positions, chain in branches:
        branch_result = as_frame(chain.transform(_take_columns(X, positions)))
        if positions is None or branch_result.shape[1] != len(positions):
            raise FeatureError(
                f"A branch of ConditionalTransformer turned {np.size(positions)} columns into "
                f"{branch_result.shape[1]}.",
                "Return one column for each input column.",
            )
        for position, (_, column) in zip(positions, branch_result.items(), strict=True):
            result.isetitem(position, column.array)
    return result if isinstance(X, PANDAS_TYPES) else result.to_numpy()


def _create_column_mask(X: Any, condition_result: Any) -> np.ndarray:
    """Return `condition_result` as one boolean, or as one for each column of `X`."""
    if isinstance(X, pd.DataFrame) and isinstance(condition_result, pd.Series):
        if set(condition_result.index) <= set(X.columns):
            condition_result = condition_result.reindex(X.columns, fill_value=False)
        condition_result = condition_result.to_numpy(dtype=bool, na_value=False)
    # A reduction over a nullable column gives NA where a NumPy column gives False.
    mask = np.ravel(np.asarray(condition_result is not pd.NA and condition_result, dtype=bool))
    width = np.shape(X)[1] if np.ndim(X) == 2 else 1
    if len(mask) not in (1, width):
        raise FeatureError(
            f"The condition of ConditionalTransformer returned {len(mask)} booleans for {width} columns.",
            "Return one boolean, or one for each column. To choose by row, use np.where in a function.",
        )
    return mask


def _take_columns(X: Any, positions: np.ndarray | None) -> Any:
    if positions is None:
        return X
    return X.iloc[:, positions] if isinstance(X, pd.DataFrame) else to_cells(X)[:, positions]
