"""The plug-in, Kozachenko-Leonenko and Kraskov estimators, for discrete, continuous and mixed columns."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import minimum_filter1d
from scipy.special import digamma, ndtri

from ballet.information.neighbors import compute_kth_distances, count_within_radius
from ballet.information.variables import DiscreteFlags, Variable, find_unduplicated_rows

# With more than MAX_EXHAUSTIVE_DIMENSION continuous columns, the neighbor search is slow and the estimate's
# bias exceeds its variance. The mean is then taken over BASE_QUERY_COUNT rows plus a tenth of all rows,
# whose neighbors are still searched among all rows.
MAX_EXHAUSTIVE_DIMENSION = 3
BASE_QUERY_COUNT = 5_000
RESOLUTION_WINDOW_SIZE = 31
"""Consecutive distinct values whose minimum spacing estimates the local rounding resolution."""


def entropy(x: ArrayLike, *, discrete: DiscreteFlags = None, k: int = 3) -> float:
    """Estimate the joint entropy of the columns of `x`.

    Parameters
    ----------
    x : array-like of shape (n_rows,) or (n_rows, n_columns)
        An array, a sparse matrix or a data frame, without missing or infinite numbers.
    discrete : bool or iterable of bool, optional
        Whether the columns are discrete: one flag for all, or one per column. By default, a column is
        discrete if it is not numeric, or has at most 20 distinct values that are integers or repeated.
    k : int, default=3
        The number of nearest neighbors for continuous columns.

    Returns
    -------
    float
        The Shannon entropy of the discrete columns, plus the differential entropy of the continuous columns
        given them, in nats. It is `-inf` if a continuous column is constant.

    Raises
    ------
    ValueError
        If `x` is empty or not finite, `k` is below 1, or `x` has continuous columns and each row has a
        unique combination of discrete values.

    Examples
    --------
    >>> round(entropy([0, 10, 0, 10]), 3)
    0.693

    The differential entropy of the standard normal distribution is 1.42 nats.

    >>> import numpy as np
    >>> round(entropy(np.random.default_rng(0).standard_normal(5000)), 1)
    1.4
    """
    _validate_neighbor_count(k)
    (variable,) = _drop_duplicate_rows([Variable.from_array(x, discrete, "x")])
    group_sizes = variable.group_sizes
    discrete_entropy = float(np.log(len(group_sizes) / group_sizes).mean())
    if not variable.continuous.shape[1]:
        return discrete_entropy
    if not np.ptp(variable.continuous, axis=0).all():
        return -np.inf
    if group_sizes.max() < 2:
        raise ValueError(
            "Each row of x has a unique combination of discrete values, so the entropy of its continuous "
            "columns cannot be estimated. Check `discrete`."
        )
    scales = variable.continuous.std(axis=0)
    rng = np.random.default_rng(0)
    points = np.column_stack([_dequantize_column(column, rng) for column in variable.continuous.T])
    variable = Variable(variable.labels, (points - points.mean(axis=0)) / scales)[group_sizes > 1]
    neighbor_counts = np.minimum(k, variable.group_sizes - 1)
    diameters = 2 * np.maximum(compute_kth_distances(variable, neighbor_counts), np.finfo(float).eps)
    row_entropies = digamma(variable.group_sizes) - digamma(neighbor_counts) + len(scales) * np.log(diameters)
    return discrete_entropy + float(row_entropies.mean() + np.log(scales).sum())


def mutual_information(
    x: ArrayLike,
    y: ArrayLike,
    *,
    discrete_x: DiscreteFlags = None,
    discrete_y: DiscreteFlags = None,
    k: int = 3,
) -> float:
    """Estimate the mutual information I(x; y).

    Parameters
    ----------
    x, y : array-like of shape (n_rows,) or (n_rows, n_columns)
        Arrays, sparse matrices or data frames, without missing or infinite numbers.
    discrete_x, discrete_y : bool or iterable of bool, optional
        Whether the columns of `x` and `y` are discrete, like `discrete` in `entropy`.
    k : int, default=3
        The number of nearest neighbors for continuous columns.

    Returns
    -------
    float
        The estimate in nats. A negative estimate is clipped to 0.

    Raises
    ------
    ValueError
        If an input is empty or not finite, the row counts differ, or `k` is below 1.

    Examples
    --------
    >>> round(mutual_information(["a", "b", "a", "b"], [0, 1, 0, 1]), 3)
    0.693
    >>> mutual_information(["a", "b", "a", "b"], [0, 0, 1, 1])
    0.0
    """
    _validate_neighbor_count(k)
    x_variable, y_variable = _drop_duplicate_rows(
        [Variable.from_array(x, discrete_x, "x"), Variable.from_array(y, discrete_y, "y")]
    )
    empty_condition = Variable.create_empty(len(x_variable.labels))
    return max(float(compute_pointwise_information(x_variable, y_variable, empty_condition, k).mean()), 0.0)


def conditional_mutual_information(
    x: ArrayLike,
    y: ArrayLike,
    z: ArrayLike,
    *,
    discrete_x: DiscreteFlags = None,
    discrete_y: DiscreteFlags = None,
    discrete_z: DiscreteFlags = None,
    k: int = 3,
) -> float:
    """Estimate the conditional mutual information I(x; y | z).

    Parameters
    ----------
    x, y, z : array-like of shape (n_rows,) or (n_rows, n_columns)
        Arrays, sparse matrices or data frames, without missing or infinite numbers. `z` is the condition.
    discrete_x, discrete_y, discrete_z : bool or iterable of bool, optional
        Whether the columns of `x`, `y` and `z` are discrete, like `discrete` in `entropy`.
    k : int, default=3
        The number of nearest neighbors for continuous columns.

    Returns
    -------
    float
        The estimate in nats. A negative estimate is clipped to 0.

    Raises
    ------
    ValueError
        If an input is empty or not finite, the row counts differ, or `k` is below 1.

    Examples
    --------
    The exclusive or of `x` and `z` is independent of `x`, but determined by it given `z`.

    >>> x, y, z = [0, 0, 1, 1], [0, 1, 1, 0], [0, 1, 0, 1]
    >>> mutual_information(x, y)
    0.0
    >>> round(conditional_mutual_information(x, y, z), 3)
    0.693
    """
    _validate_neighbor_count(k)
    inputs = [(x, discrete_x, "x"), (y, discrete_y, "y"), (z, discrete_z, "z")]
    x_variable, y_variable, z_variable = _drop_duplicate_rows(
        [Variable.from_array(*arguments) for arguments in inputs]
    )
    return max(float(compute_pointwise_information(x_variable, y_variable, z_variable, k).mean()), 0.0)


def compute_pointwise_information(x: Variable, y: Variable, z: Variable, k: int = 3) -> np.ndarray:
    """Return one value per row, whose mean is the estimate of I(`x`; `y` | `z`) with `k` neighbors."""
    if any(not variable.continuous.shape[1] and not variable.labels.any() for variable in (x, y)):
        return np.zeros(len(x.labels))
    rng = np.random.default_rng(0)
    x, y, z = (_convert_to_normal_scores(variable, rng) for variable in (x, y, z))
    joint = x + y + z
    row_count, dimension = joint.continuous.shape
    if not dimension:
        return np.log(joint.group_sizes / (x + z).group_sizes * z.group_sizes / (y + z).group_sizes)
    query_count = row_count
    if dimension > MAX_EXHAUSTIVE_DIMENSION:
        query_count = min(row_count, BASE_QUERY_COUNT + row_count // 10)
    neighbor_counts = np.minimum(k, joint.group_sizes - 1) * (rng.permutation(row_count) < query_count)
    radii = compute_kth_distances(joint, neighbor_counts)
    xz_term, yz_term, z_term = (
        digamma(count_within_radius(marginal, radii)) for marginal in (x + z, y + z, z)
    )
    pointwise = digamma(np.maximum(neighbor_counts, 1)) + z_term - xz_term - yz_term
    return np.where(neighbor_counts > 0, pointwise * row_count / query_count, 0)


def _validate_neighbor_count(k: int) -> None:
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")


def _drop_duplicate_rows(variables: list[Variable]) -> list[Variable]:
    """Return `variables` without the rows that are duplicates in all of them jointly."""
    row_counts = [len(variable.labels) for variable in variables]
    if len(set(row_counts)) > 1:
        raise ValueError(f"The arrays must have the same number of rows, not {row_counts}.")
    row_indices = find_unduplicated_rows(sum(variables[1:], variables[0]))
    return variables if row_indices is None else [variable[row_indices] for variable in variables]


def _convert_to_normal_scores(variable: Variable, rng: np.random.Generator) -> Variable:
    """Replace the continuous columns of `variable` by normal scores of their ranks, breaking ties with `rng`.

    Mutual information is invariant to monotone transformations, and random tie-breaking adds none.
    """
    row_count, column_count = variable.continuous.shape
    if not column_count:
        return variable
    scores = np.empty((row_count, column_count))
    # Jitter prevents exact ties between distances in different columns.
    quantiles = ndtri((np.arange(row_count) + rng.uniform(0.25, 0.75, row_count)) / row_count)
    for index, column in enumerate(variable.continuous.T):
        permutation = rng.permutation(row_count)
        scores[permutation[np.argsort(column[permutation])], index] = quantiles
    return Variable(variable.labels, scores)


def _dequantize_column(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Treat the tied values of `column` as rounded, and add uniform noise within their rounding interval."""
    levels, level_ids, counts = np.unique(column, return_inverse=True, return_counts=True)
    spacings = np.diff(levels)
    lower_spacings = np.append(spacings[0], spacings)[level_ids]
    upper_spacings = np.append(spacings, spacings[-1])[level_ids]
    # Two tied values span one unit of resolution; many tied values span the interval to the adjacent levels.
    resolutions = minimum_filter1d(np.append(spacings, spacings[-1]), RESOLUTION_WINDOW_SIZE)
    widths = (resolutions * (counts - 1) ** 2)[level_ids]
    return column + rng.uniform(
        -np.minimum(lower_spacings, widths) / 2, np.minimum(upper_spacings, widths) / 2
    )
