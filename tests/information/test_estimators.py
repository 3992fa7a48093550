import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from ballet.information import conditional_mutual_information, entropy, infer_problem, mutual_information
from ballet.information.neighbors import count_within_radius
from ballet.information.variables import Variable

ROW_COUNT = 20_000
STANDARD_NORMAL_ENTROPY = np.log(2 * np.pi * np.e) / 2
a, b, c, d = np.random.default_rng(0).standard_normal((4, ROW_COUNT))
bernoulli = np.random.default_rng(1).integers(2, size=ROW_COUNT)


def approximate_nats(nats):
    return pytest.approx(nats, abs=0.03)


def test_entropy_matches_closed_forms():
    assert (
        entropy(bernoulli)
        == entropy(10 * bernoulli)
        == entropy(np.where(bernoulli, "yes", "no"))
        == approximate_nats(np.log(2))
    )
    assert entropy(3 * a) == approximate_nats(STANDARD_NORMAL_ENTROPY + np.log(3))
    assert entropy(np.column_stack([a, 1000 * (a + b)])) == approximate_nats(
        2 * STANDARD_NORMAL_ENTROPY + np.log(1000)
    )
    mixed_table = pd.DataFrame({"category": np.where(bernoulli, "yes", "no"), "size": a * (1 + bernoulli)})
    assert entropy(mixed_table) == approximate_nats(np.log(2) + STANDARD_NORMAL_ENTROPY + np.log(2) / 2)


def test_integer_prices_are_continuous_unless_declared_discrete():
    prices = (200_000 + 50_000 * a).round().astype(int)
    assert entropy(prices) == approximate_nats(STANDARD_NORMAL_ENTROPY + np.log(50_000))
    assert entropy(prices, discrete=True) == pytest.approx(np.log(ROW_COUNT), abs=0.2)
    assert entropy(np.column_stack([prices, bernoulli]), discrete=[False, True]) == approximate_nats(
        entropy(prices) + np.log(2)
    )


@pytest.mark.parametrize("correlation", [0, 0.45, 0.9])
def test_information_between_gaussians_matches_the_closed_form(correlation):
    y, expected = correlation * a + np.sqrt(1 - correlation**2) * b, -np.log(1 - correlation**2) / 2
    assert mutual_information(a, y) == approximate_nats(expected)
    assert mutual_information(np.exp(3 * a), y) == approximate_nats(expected)
    assert mutual_information(np.column_stack([a, c]), y) == approximate_nats(expected)
    assert conditional_mutual_information(a + c, y + c, c) == approximate_nats(expected)
    assert conditional_mutual_information(a + c, y + d, np.column_stack([c, d])) == approximate_nats(expected)
    assert conditional_mutual_information(
        a + 2 * bernoulli, y + 2 * bernoulli, bernoulli
    ) == approximate_nats(expected)


def test_information_between_discrete_and_continuous_columns_matches_quadrature():
    def compute_mixture_density(x):
        return (norm.pdf(x) + norm.pdf(x - 2)) / 2

    expected = (
        quad(lambda x: -compute_mixture_density(x) * np.log(compute_mixture_density(x)), -8, 10)[0]
        - STANDARD_NORMAL_ENTROPY
    )
    assert mutual_information(bernoulli, a + 2 * bernoulli) == approximate_nats(expected)
    assert conditional_mutual_information(a + 2 * bernoulli + b, bernoulli, b) == approximate_nats(expected)


def test_exclusive_or_is_informative_only_given_the_other_operand():
    mask = (a > 0).astype(int)
    assert mutual_information(bernoulli, bernoulli ^ mask) == approximate_nats(0)
    assert conditional_mutual_information(bernoulli, bernoulli ^ mask, mask) == approximate_nats(np.log(2))


def test_ties_and_duplicate_rows_add_no_information():
    y, expected = 0.6 * a + 0.8 * b, -np.log(0.8)
    assert mutual_information(a.round(1), y.round(1)) == approximate_nats(expected)
    assert mutual_information(np.maximum(a, 0), np.maximum(b, 0)) == approximate_nats(0)
    assert entropy(a.round(1)) == approximate_nats(STANDARD_NORMAL_ENTROPY)
    resampled_rows = np.random.default_rng(2).integers(ROW_COUNT // 2, size=2 * ROW_COUNT)
    assert mutual_information(a[resampled_rows], y[resampled_rows]) == approximate_nats(expected)
    assert mutual_information(a[resampled_rows], bernoulli[resampled_rows]) == approximate_nats(0)
    assert entropy(a[resampled_rows]) == approximate_nats(STANDARD_NORMAL_ENTROPY)
    assert mutual_information(a * bernoulli, b * bernoulli) == approximate_nats(np.log(2))


def test_row_index_and_constant_have_no_information():
    assert mutual_information(np.arange(ROW_COUNT), a) == approximate_nats(0)
    assert mutual_information(np.ones(ROW_COUNT), a) == 0
    assert conditional_mutual_information(a, a + b, np.ones(ROW_COUNT)) == mutual_information(a, a + b)


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_neighbor_counts_match_brute_force(column_count):
    rng = np.random.default_rng(0)
    points, labels, radii = (
        rng.random((256, column_count)),
        rng.integers(2, size=256),
        rng.random(256),
    )
    is_neighbor = (np.abs(points[:, None] - points).max(axis=2) < radii[:, None]) & (
        labels[:, None] == labels
    )
    assert (count_within_radius(Variable(labels, points), radii) == is_neighbor.sum(axis=1)).all()


@pytest.mark.parametrize(
    ("x", "message"),
    [(a[:5], "same number of rows"), (np.full(ROW_COUNT, np.nan), "missing"), ([], "no rows")],
)
def test_invalid_input_raises_an_error_that_names_the_cause(x, message):
    with pytest.raises(ValueError, match=message):
        mutual_information(x, a)


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        (pd.Series(["a", "b", None, "c"]), "classification"),
        (pd.Series([True, False] * 5), "classification"),
        (pd.Series([0.0, 10.0, np.nan]), "classification"),
        (np.arange(300) % 5, "classification"),
        (np.arange(100_000, 400_000, 1_000), "regression"),
        (np.arange(300) % 5 / 2, "regression"),
    ],
)
def test_problem_is_inferred(target, problem):
    assert infer_problem(target) == problem
