"""Finds columns that rank the rows like the columns of other features, which may be of any width."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ballet.data.arrays import FeatureMatrix
from ballet.selection.models import convert_to_dense
from ballet.selection.sample import Sample

SCREENING_ROW_COUNT = 200
"""Columns are compared on this many rows first. It affects only the speed."""


def find_duplicated_names(
    sample: Sample, candidate: FeatureMatrix, features: Sequence[FeatureMatrix]
) -> list[str] | None:
    """Return the `features` of whose columns those of `candidate` are strictly monotone transformations.

    The result is empty if `candidate` is constant, and None if it has a column that is neither.
    """
    names: set[str] = set()
    candidate_matrix = _select_columnwise(sample, candidate)
    matrices = {feature.name: _select_columnwise(sample, feature) for feature in features}
    for index in range(candidate.width):
        column = convert_to_dense(candidate_matrix[:, [index]])[:, 0]
        if not np.ptp(column):
            continue
        name = next((name for name, matrix in matrices.items() if _has_equal_ranking(column, matrix)), None)
        if name is None:
            return None
        names.add(name)
    return sorted(names)


def _has_equal_ranking(column: np.ndarray, matrix: Any) -> bool:
    """Return whether a column of `matrix` orders the rows as `column` does, or in reverse."""
    order = np.argsort(column, kind="stable")
    for rows in (order[np.linspace(0, len(order) - 1, SCREENING_ROW_COUNT).astype(int)], order):
        signs = np.sign(np.diff(convert_to_dense(matrix[rows]), axis=0))
        expected_signs = np.sign(np.diff(column[rows]))[:, None]
        is_match = (signs == expected_signs).all(axis=0) | (signs == -expected_signs).all(axis=0)
        if not is_match.any():
            return False
        matrix = matrix[:, np.flatnonzero(is_match)]
    return True


def _select_columnwise(sample: Sample, feature: FeatureMatrix) -> Any:
    matrix = sample.select_rows(feature)
    return sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix
