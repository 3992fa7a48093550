import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.preprocessing import FunctionTransformer

from ballet.reclean import ReClean
from ballet.reclean.gaussian import Gaussian
from tests.reclean.tables import FAST_TOOLS, make_people, overwrite_cells


def make_nonlinear_table(row_count=400):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, row_count)
    table = pd.DataFrame({"x": x, "linear": x, "square": x**2, "sine": np.sin(2 * x)}) + rng.normal(
        0, 0.1, (row_count, 4)
    )
    return (table - table.mean()) / table.std(), rng.random(table.shape) < 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "counterpart"),
    [
        ("mean", SimpleImputer()),
        ("median", SimpleImputer(strategy="median")),
        ("knn-3", KNNImputer(n_neighbors=3)),
        ("knn-10", KNNImputer(n_neighbors=10)),
        ("em-50", IterativeImputer()),
        ("bayesian-ridge", IterativeImputer()),
        ("forest-15", IterativeImputer(RandomForestRegressor(15, random_state=0), max_iter=3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tool_is_as_accurate_as_its_scikit_learn_counterpart(name, counterpart):
    table, mask = make_nonlinear_table()
    result = ReClean(tools=[name]).fit_transform(table.mask(mask), mask=mask)
    reference = counterpart.fit_transform(table.mask(mask))
    assert np.linalg.norm(result - table) <= 1.1 * np.linalg.norm(reference - table)


def test_em_recovers_a_covariance_from_incomplete_rows():
    rng = np.random.default_rng(0)
    covariance = np.array([[4, 3, 1], [3, 4, 0], [1, 0, 2]])
    values = rng.multivariate_normal([1, 2, 3], covariance, 5000)
    model = Gaussian.fit(np.where(rng.random(values.shape) < 0.3, np.nan, values), 50)
    np.testing.assert_allclose(
        np.linalg.inv(model.precision) * np.outer(model.scale, model.scale), covariance, atol=0.2
    )


def test_without_a_target_each_column_uses_its_most_accurate_imputer():
    table, mask = make_nonlinear_table()
    cleaner = ReClean(tools=["mean", "em-50", "knn-5"], blanks="fill").fit(table.mask(mask))
    changes = cleaner.repair(table.mask(mask)).changes
    assert changes.loc[changes["column"] == "square", "tool"].mode().tolist() == ["knn-5"]
    errors = cleaner.summary_["restoration_errors"]["square"]
    assert errors["knn-5"] < errors["mean"] / 2


def test_group_mean_uses_the_most_predictive_column():
    table = pd.DataFrame({"other": list("xyz") * 40, "kind": list("ab") * 60, "size": [1.0, 9.0] * 60})
    table.loc[[0, 1], "size"] = np.nan
    assert ReClean(tools=["group-mean"], blanks="fill").fit_transform(table)["size"].head(2).tolist() == [
        1,
        9,
    ]


@pytest.mark.parametrize("template", ["{}#", "~{}", "{} approx", "{}e2"])
def test_number_is_recovered_from_corrupted_text(template):
    expected = make_people().at[4, "weight"]
    table = overwrite_cells(make_people(), "weight", {4: template.format(expected)})
    assert ReClean(tools=FAST_TOOLS, suspects="repair").fit_transform(table).at[4, "weight"] == expected


def test_digits_in_heavily_corrupted_text_are_not_recovered():
    table = overwrite_cells(make_people(), "age", {4: "¤§*45%&¶"})
    assert ReClean(tools=FAST_TOOLS).fit(table).repair(table).changes["tool"].item() != "number"


def test_extra_tool_is_used_where_it_is_most_accurate():
    table, mask = make_nonlinear_table()
    cleaner = ReClean(tools=["mean"], extra_tools={"custom": KNNImputer()}, blanks="fill").fit(
        table.mask(mask)
    )
    assert set(cleaner.repair(table.mask(mask)).changes["tool"]) == {"custom"}


def test_extra_tool_with_wrong_output_shape_is_named():
    table, mask = make_nonlinear_table()
    with pytest.raises(ValueError, match="extra_tools\\['custom'\\].transform returned shape"):
        ReClean(
            tools=[], extra_tools={"custom": FunctionTransformer(lambda X: X.iloc[:, :1])}, blanks="fill"
        ).fit(table.mask(mask))
