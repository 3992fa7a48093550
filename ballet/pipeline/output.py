"""Joins the features' matrices into a pipeline's result."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from ballet.data.arrays import Matrix
from ballet.pipeline.serving import PipelineError
from ballet.steps.values import join_matrices


def parse_output_dtype(dtype: Any) -> np.dtype:
    """Return `dtype` as float32 or float64, or raise `PipelineError`."""
    if np.dtype(np.float64) != dtype and np.dtype(np.float32) != dtype:
        raise PipelineError(f"dtype is {dtype!r}; expected 'float64' or 'float32'.")
    return np.dtype(dtype)


def join_output(matrices: Collection[Matrix], row_count: int, dtype: Any, is_sparse: bool) -> Matrix:
    """Join the float64 `matrices` into one of `dtype`, in which a value that would overflow is clipped."""
    dtype = parse_output_dtype(dtype)
    if dtype != np.float64:
        matrices = [_cast_matrix(matrix, dtype) for matrix in matrices]
    if not is_sparse:
        return join_matrices(matrices, row_count, dtype)
    blocks = [sparse.csr_array(matrix) for matrix in matrices] or [sparse.csr_array((row_count, 0))]
    joined = sparse.hstack(blocks, format="csr", dtype=dtype)
    if joined.nnz <= np.iinfo(np.int32).max:  # scikit-learn's trees reject 64-bit indices.
        joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined, np.int32)
    return joined


def _cast_matrix(matrix: Matrix, dtype: np.dtype) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return np.clip(matrix, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    return sparse.csr_array((_cast_matrix(matrix.data, dtype), matrix.indices, matrix.indptr), matrix.shape)
