import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, TargetEncoder

from ballet import Feature, Stage
from ballet.config import SplitConfig
from ballet.eng import BaseTransformer, Lag, Lookup, NullFiller
from ballet.errors import BalletError
from ballet.pipeline import ContributionError, FeaturePipeline, FilledValuesWarning, PipelineError
from ballet.project.loading import load_contributions

SOURCES = {
    "user_ada/feature_size.py": """
import numpy as np
from ballet import Feature
from ballet.eng import BaseTransformer

OFFSET = 1

def compute_log(values):
    return np.log(values + OFFSET)

class Center(BaseTransformer):
    def fit(self, X, y=None):
        self.mean = X.mean()
        return self

    def transform(self, X):
        return X - self.mean

feature = Feature("area", [compute_log, Center(), lambda area: area * 2])
""",
    "user_bo/feature_rooms.py": """
from ballet import Feature
from ..user_ada import feature_size

feature = Feature("rooms", lambda rooms: feature_size.compute_log(rooms))
""",
    "user_bo/feature_town.py": """
import ballet.eng
from ballet import Feature

feature = Feature(["town"], [lambda town: ballet.eng.missing.NullFiller("?").transform(town),
                             ballet.eng.external.OneHotEncoder()])
""",
}


@pytest.fixture
def contributed_pipeline():
    return FeaturePipeline(load_contributions("homes", SOURCES), target="price")


def test_pickled_or_saved_pipeline_runs_without_its_project(contributed_pipeline, houses, price, tmp_path):
    expected = contributed_pipeline.fit(houses, price).transform(houses)
    (tmp_path / "all.pickle").write_bytes(
        pickle.dumps((contributed_pipeline, clone(contributed_pipeline), houses, expected))
    )
    contributed_pipeline.save(tmp_path / "saved")
    script = (
        "import pickle\n"
        "from ballet.pipeline import FeaturePipeline\n"
        "fitted, unfitted, table, expected = pickle.load(open('all.pickle', 'rb'))\n"
        "for pipeline in fitted, unfitted.fit(table), FeaturePipeline.load('saved'):\n"
        "    assert (pickle.loads(pickle.dumps(pipeline)).transform(table) == expected).all()\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_grid_search_runs_in_other_processes(contributed_pipeline, houses, price):
    search = GridSearchCV(
        make_pipeline(contributed_pipeline, Ridge()), {"ridge__alpha": [1, 1e6]}, cv=2, n_jobs=2
    )
    assert search.set_params(error_score="raise").fit(houses, price["price"]).best_score_ > 0.7


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: b"a,b\n1,2\n", "not a saved Ballet pipeline"),
        (lambda content: content[:-200], "corrupt or truncated"),
        (lambda content: content.replace(b'"version": 2', b'"version": 3'), "format version 3"),
    ],
)
def test_invalid_file_raises_with_the_cause(houses, tmp_path, corrupt, message):
    path = tmp_path / "saved"
    FeaturePipeline([Feature("area", lambda area: area)]).fit(houses).save(path)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(BalletError, match=message):
        FeaturePipeline.load(path)


def test_output_can_be_a_frame_with_unique_names(houses):
    features = [Feature("area", None), Feature("area", np.log), Feature("rooms", None, output="area_2")]
    pipeline = clone(FeaturePipeline(features).set_output(transform="pandas"))
    for frame in (pipeline.fit_transform(houses), pipeline.transform(houses)):
        assert frame.columns.is_unique and frame.columns[-1] == "area_2" and frame.index.equals(houses.index)
    for unfitted in (features[0], clone(pipeline)):
        with pytest.raises(NotFittedError):
            unfitted.transform(houses)


def test_no_features_and_no_rows_give_empty_matrices(contributed_pipeline, houses):
    assert FeaturePipeline([]).fit_transform(houses).shape == (240, 0)
    assert FeaturePipeline([]).set_output(transform="pandas").fit(houses).transform(houses).shape == (240, 0)
    assert contributed_pipeline.fit(houses).transform(houses.head(0)).shape == (0, 6)


@pytest.mark.parametrize(
    "convert_target",
    [lambda y: y, lambda y: y["price"].rename("other"), lambda y: y["price"].to_numpy(), lambda y: None],
)
def test_contributions_receive_labeled_rows_without_target_or_excluded_columns(houses, price, convert_target):
    calls = []

    class Recorder(BaseTransformer):
        def fit(self, X, y=None):
            calls.append((X, y))

        def transform(self, X):
            return X[["area"]]

    target = price.where(houses["rooms"] > 2)
    pipeline = FeaturePipeline([Feature(list, Recorder())], target="price", exclude=["street"])
    values = pipeline.fit_transform(houses.join(target), convert_target(target))
    pd.testing.assert_frame_equal(calls[0][0], houses[houses["rooms"] > 2].drop(columns="street"))
    pd.testing.assert_frame_equal(calls[0][1], target.dropna())
    np.testing.assert_array_equal(values, houses[["area"]])


def test_target_cannot_be_an_input(houses, price):
    with pytest.raises(ContributionError, match="leak: The table has no column 'price'"):
        FeaturePipeline({"leak": Feature("price", None)}, target="price").fit(houses.join(price))


@pytest.mark.parametrize("as_stage", [False, True])
def test_fit_transform_is_out_of_fold_for_supervised_steps(houses, price, as_stage):
    contributions = ([Feature("street", None)], [Stage(TargetEncoder(), "street")])
    pipeline = (
        FeaturePipeline(*contributions) if as_stage else FeaturePipeline([Feature("street", TargetEncoder())])
    )
    out_of_fold, in_sample = pipeline.fit_transform(houses, price), pipeline.transform(houses)
    assert (
        np.corrcoef(out_of_fold[:, 0], price["price"])[0, 1]
        < 0.3
        < np.corrcoef(in_sample[:, 0], price["price"])[0, 1]
    )


def test_errors_name_an_excluded_input_and_a_missing_target(houses, price):
    with pytest.raises(ContributionError, match="'area' .* it is excluded in ballet.yml"):
        FeaturePipeline([Feature("area", None)], exclude=["area"]).fit(houses, price)
    with pytest.raises(ContributionError, match="needs the target, but y is None. Pass y"):
        FeaturePipeline([Feature("town", TargetEncoder())]).fit(houses)


def test_folds_can_use_an_excluded_column(houses, price):
    split = SplitConfig(by="group", column="group")
    pipeline = FeaturePipeline([Feature("town", TargetEncoder())], exclude=["group"], split=split)
    values = pipeline.fit_transform(houses.assign(group=houses["town"]), price)
    ames = houses["town"] == "Ames"
    np.testing.assert_allclose(values[ames], price["price"][~ames].mean())


def test_lag_reads_unlabeled_rows():
    table = pd.DataFrame({"sold": [1, 2, 3, 4]})
    pipeline = FeaturePipeline({"lag": Feature("sold", [Lag(), NullFiller()])})
    assert pipeline.fit_transform(table, [1, np.nan, 1, 0]).ravel().tolist() == [0, 1, 2, 3]
    assert pipeline.needs_neighbours == ["lag"]


def test_missing_columns_are_named_and_others_are_not_needed(contributed_pipeline, houses):
    contributed_pipeline.fit(houses)
    np.testing.assert_array_equal(
        contributed_pipeline.transform(houses[["town", "rooms", "area"]]),
        contributed_pipeline.transform(houses),
    )
    message = (
        "no column 'area', which user_ada/feature_size.py reads. Did you mean 'areas'. It also lacks 'town'"
    )
    with pytest.raises(PipelineError, match=message):
        contributed_pipeline.transform(houses.rename(columns={"area": "areas"}).drop(columns="town"))
    with pytest.raises(PipelineError, match="must be a pandas DataFrame"):
        contributed_pipeline.transform(houses.to_numpy())


def test_an_error_names_its_contribution_and_keeps_its_cause(houses):
    with pytest.raises(ContributionError, match="user_ada/feature_a.py: KeyError: 'absent'") as error_info:
        FeaturePipeline({"user_ada/feature_a.py": Feature(["area"], lambda table: table["absent"])}).fit(
            houses
        )
    assert isinstance(error_info.value.__cause__, KeyError)
    assert pickle.loads(pickle.dumps(error_info.value)).contribution == "user_ada/feature_a.py"


def test_non_finite_training_values_raise(houses):
    with pytest.raises(
        ContributionError, match=r"raw: The result is NaN or infinite in \d+ of 240 training rows"
    ):
        FeaturePipeline({"raw": Feature("frontage", None)}).fit(houses)


GRADES = {"Ex": 5, "Gd": 4, "TA": 3}


@pytest.mark.parametrize(
    ("feature", "cell"),
    [
        (Feature("quality", lambda quality: quality.map(GRADES)), "Po"),
        (Feature("quality", lambda quality: quality.replace(GRADES)), "Po"),
        (Feature("rooms", lambda rooms: 1 / rooms), 0),
        (Feature("rooms", lambda rooms: rooms.astype(int)), np.nan),
        (Feature("rooms", Binarizer(threshold=2)), np.nan),
    ],
)
def test_a_new_row_without_a_finite_value_gets_the_training_median(houses, feature, cell):
    pipeline = FeaturePipeline({"example": feature})
    training = pipeline.fit_transform(houses)
    rows = pd.DataFrame({feature.input: [cell, houses[feature.input].iloc[0]]})
    with pytest.warns(FilledValuesWarning, match="example has no finite value for 1 of 2 rows"):
        assert pipeline.transform(rows).tolist() == [[np.median(training)], [training[0, 0]]]


def test_missing_value_in_one_row_does_not_change_other_rows(houses):
    pipeline = FeaturePipeline([Feature("rooms", [lambda rooms: rooms.astype(str), OneHotEncoder()])]).fit(
        houses
    )
    values = pipeline.transform(pd.DataFrame({"rooms": [np.nan, 2]}))
    assert values.tolist() == [[0] * 7, [1] + [0] * 6]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize(
    "row", [pd.read_csv(io.StringIO("alley,frontage\n,\n")), {"alley": [None], "frontage": [None]}]
)
def test_all_missing_row_gets_the_training_dtypes(houses, dtype, row):
    table = houses.astype({"alley": dtype})
    features = [
        Feature("alley", [lambda alley: alley.str.lower(), NullFiller("none"), OneHotEncoder()]),
        Feature("alley", OneHotEncoder()),
        Feature(["frontage"], [np.log, SimpleImputer()]),
    ]
    pipeline = FeaturePipeline(features).fit(table)
    missing_rows = table[table["alley"].isna() & table["frontage"].isna()].head(1)
    np.testing.assert_array_equal(pipeline.transform(pd.DataFrame(row)), pipeline.transform(missing_rows))


def test_text_in_a_column_of_numbers_is_an_error_that_names_it(contributed_pipeline, houses):
    with pytest.raises(
        ContributionError, match="feature_rooms.py: Column 'rooms' has 'many' in the row with index"
    ):
        contributed_pipeline.fit(houses).transform(houses.head(2).assign(rooms=["many", None]))


def test_holdout_split_uses_random_folds_in_the_pipeline(houses, price):
    features = [Feature("street", TargetEncoder())]
    values = FeaturePipeline(features, split=SplitConfig(by="holdout")).fit_transform(houses, price)
    np.testing.assert_array_equal(values, FeaturePipeline(features).fit_transform(houses, price))


def test_text_classes_are_cross_fitted_even_with_a_class_of_one_row(houses):
    classes = houses["quality"].mask(np.arange(240) == 0, "Po")
    pipeline = FeaturePipeline([Feature("town", TargetEncoder())]).set_output(transform="pandas")
    values = pipeline.fit_transform(houses, classes)
    assert values.columns.tolist() == ["town_Ex", "town_Gd", "town_Po", "town_TA"]
    assert values["town_Po"].iloc[0] == 0 < values["town_Po"].max()


def test_new_rows_and_newer_side_tables_are_converted_by_the_schema(tmp_path):
    training = pd.DataFrame(
        {"zip": ["01234", "94110"], "smoker": ["true", "unknown"], "band": ["low ", "high"]}
    )
    features = [
        *(Feature(name, OneHotEncoder()) for name in training),
        Feature("zip", Lookup("taxes", "tax")),
    ]
    tables = {"taxes": training[["zip"]].assign(tax=[1.0, 2.0])}
    FeaturePipeline(features, tables=tables).fit(training).save(tmp_path / "saved")
    newer_taxes = pd.read_csv(io.StringIO("zip,tax\n01234,7\n"))
    pipeline = FeaturePipeline.load(tmp_path / "saved").with_tables({"taxes": newer_taxes})
    row = pd.read_csv(io.StringIO("zip,smoker,band\n01234,true, low\n"))
    assert pipeline.transform(row).tolist() == [[1, 0, 1, 0, 0, 1, 7]]
