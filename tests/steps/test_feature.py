import copy
import pickle
import traceback

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    LabelBinarizer,
    LabelEncoder,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

from ballet import Feature
from ballet.data.context import FitContext
from ballet.eng import BaseTransformer, GroupwiseTransformer, NullFiller, SubsetTransformer
from ballet.feature import FeatureError


def record_fit_arguments(input, table, y=None):
    calls = []

    class Recorder:
        def fit(self, X, y=None):
            calls.append((X, y))

        def transform(self, X):
            return np.zeros(len(X))

    Feature(input, Recorder()).fit(table, y)
    return calls[0]


def test_name_selects_a_series_and_list_selects_a_frame_in_order(houses):
    pd.testing.assert_series_equal(record_fit_arguments("town", houses)[0], houses["town"])
    pd.testing.assert_frame_equal(record_fit_arguments(["town"], houses)[0], houses[["town"]])
    pd.testing.assert_frame_equal(record_fit_arguments(["town", "area"], houses)[0], houses[["town", "area"]])


def test_callable_input_is_resolved_once_in_fit(houses):
    feature = Feature(lambda table: [name for name in table if name.startswith("r")], None).fit(houses)
    assert feature.input_columns(houses) == ["rooms"]
    assert feature.transform(houses.assign(rent=1)).shape == (len(houses), 1)


@pytest.mark.parametrize(
    "convert_target", [lambda y: y, lambda y: y["price"], lambda y: y.reset_index(drop=True)]
)
def test_contributed_class_receives_target_as_frame_with_the_input_index(houses, price, convert_target):
    pd.testing.assert_frame_equal(record_fit_arguments("area", houses, convert_target(price))[1], price)


@pytest.mark.parametrize(
    ("input", "transformer", "message"),
    [
        (None, None, "names no column"),
        ([], None, "names no column"),
        ({"area"}, None, "The input is"),
        ("Areas", None, "no column 'Areas'. Did you mean 'area'"),
        ("town", None, "not numbers, such as '"),
        ("rooms", lambda rooms: rooms.astype(str), "not numbers"),
        ("year", lambda year: pd.to_datetime(year.astype(str)), "DateParts"),
        ("frontage", lambda frontage: frontage.dropna(), "turned 240 rows into"),
        ("area", lambda area: area.mean(), "into one float64"),
        ("area", lambda area: None, "returned nothing"),
        ("town", OneHotEncoder, r"Write OneHotEncoder\(\)"),
        ("town", "onehot", "cannot be a step"),
        ("area", "rooms", r"Feature\(\[..., 'rooms'\], step\)"),
        (["area"], lambda table: table[[]], "no columns"),
    ],
)
def test_invalid_feature_raises_feature_error_with_advice(houses, input, transformer, message):
    with pytest.raises(FeatureError, match=message) as error_info:
        Feature(input, transformer).fit(houses)
    assert pickle.loads(pickle.dumps(error_info.value)).advice


def test_batch_dependent_columns_raise(houses):
    for steps in (pd.get_dummies, [lambda town: pd.get_dummies(town, dtype=float), StandardScaler()]):
        with pytest.raises(FeatureError, match="get_dummies"):
            Feature("town", steps).fit(houses).transform(houses.head(1))


def test_step_exception_propagates_without_retry(houses):
    calls = []

    def raise_error(area):
        calls.append(area)
        raise ValueError("contributed error")

    with pytest.raises(ValueError, match="^contributed error$") as error_info:
        Feature("area", [np.log, raise_error]).fit(houses)
    assert traceback.extract_tb(error_info.tb)[-1].name == "raise_error"
    assert len(calls) == 1


def test_library_exception_names_the_step_and_feature_records_its_line(houses):
    feature, line = Feature("town", [NullFiller(), StandardScaler()]), traceback.extract_stack()[-1].lineno
    with pytest.raises(ValueError, match="could not convert string") as error_info:
        feature.fit(houses)
    assert error_info.value.__notes__ == ["Raised by StandardScaler, step 2 of 2."]
    assert clone(feature).defined_at == (__file__, line)


@pytest.mark.parametrize(
    "result",
    [
        lambda rooms: rooms > 4,
        lambda rooms: (rooms > 4).to_frame(),
        lambda rooms: (rooms > 4).to_numpy(),
        lambda rooms: (rooms > 4).tolist(),
        lambda rooms: (rooms > 4).astype("Int64"),
        lambda rooms: (rooms > 4).astype(object),
        lambda rooms: pd.cut(rooms, [0, 4, 99], labels=[0, 1]),
        lambda rooms: sparse.csr_matrix((rooms > 4).to_frame()),
    ],
)
def test_every_kind_of_result_becomes_a_dense_float_matrix(houses, result):
    values = Feature("rooms", result).fit(houses).transform(houses)
    assert (type(values), values.dtype, values.flags.writeable) == (np.ndarray, np.float64, True)
    np.testing.assert_array_equal(values, houses[["rooms"]] > 4)


def test_missing_values_pass_through_and_compact_output_stays_sparse(houses):
    np.testing.assert_array_equal(Feature("frontage", None).fit_transform(houses), houses[["frontage"]])
    assert isinstance(
        Feature("town", OneHotEncoder()).fit(houses).transform_compact(houses), sparse.csr_array
    )


@pytest.mark.parametrize(
    ("columns", "step"),
    [
        (["area"], MinMaxScaler()),
        (["area", "frontage"], SimpleImputer(strategy="median")),
        (["alley"], SimpleImputer(strategy="most_frequent")),
        (["area", "rooms"], PolynomialFeatures()),
        (["area", "rooms", "year"], PCA(2)),
        (["alley"], OneHotEncoder()),
        (["frontage"], OneHotEncoder()),
        (["town", "rooms", "alley"], OneHotEncoder(drop="first")),
        (["street"], OneHotEncoder(min_frequency=3)),
        (["quality"], OrdinalEncoder(categories=[["TA", "Gd", "Ex"]])),
        (["alley", "rooms"], OrdinalEncoder()),
        (["town", "rooms"], TargetEncoder(target_type="continuous")),
        (["area", "rooms", "year"], SelectKBest(f_regression, k=2)),
    ],
)
def test_library_step_matches_a_plain_scikit_learn_pipeline(houses, price, columns, step):
    steps = [step, OrdinalEncoder()] if "most_frequent" in repr(step) else [step]
    reference = make_pipeline(*map(clone, steps)).fit(houses[columns], price["price"])
    feature = Feature(columns[0] if len(columns) == 1 else columns, steps).fit(houses, price)
    for batch in (houses, houses.head(1)):
        expected = reference.transform(batch[columns])
        expected = expected.toarray() if sparse.issparse(expected) else expected
        np.testing.assert_array_equal(feature.transform(batch), expected)


def test_none_and_nan_stay_distinct_categories_in_a_large_batch():
    kinds = pd.DataFrame({"kind": pd.Series(["a", None, np.nan] * 100, dtype=object)})
    feature = Feature("row", [lambda rows: kinds.iloc[rows], OneHotEncoder()])
    values = feature.fit_transform(pd.DataFrame({"row": range(300)}))
    np.testing.assert_array_equal(values, OneHotEncoder().fit_transform(kinds).toarray())


def test_encoder_fitted_on_numbers_accepts_a_text_fill_value(houses):
    feature = Feature("rooms", [NullFiller("None"), OneHotEncoder()]).fit(houses)
    assert feature.transform(pd.DataFrame({"rooms": [None, 2]})).tolist() == [[0] * 7, [1] + [0] * 6]


@pytest.mark.parametrize("input", ["town", ["town"]])
def test_text_vectorizer_receives_documents(houses, input):
    assert Feature(input, CountVectorizer()).fit_transform(houses).shape == (len(houses), 4)


def test_a_function_inside_a_pipeline_still_gets_a_series(houses):
    steps = make_pipeline(FunctionTransformer(lambda town: town.str.len()), StandardScaler())
    assert Feature("town", steps).fit_transform(houses).std() == pytest.approx(1)


class EncodesInFit(BaseTransformer):
    def fit(self, X, y=None):
        self.encoder = OneHotEncoder().fit(X)
        return self

    def transform(self, X):
        return self.encoder.transform(X)


@pytest.mark.parametrize(
    ("step", "unseen"),
    [
        (OneHotEncoder(), [0, 0, 0, 0]),
        (OrdinalEncoder(), [-1]),
        (LabelEncoder(), [-1]),
        (LabelBinarizer(), [0, 0, 0, 0]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), [0, 0, 0, 0]),
        (make_union(OrdinalEncoder(), OneHotEncoder()), [-1, 0, 0, 0, 0]),
        (ColumnTransformer([("town", OneHotEncoder(), ["town"])]), [0, 0, 0, 0]),
        (SubsetTransformer("town", [NullFiller("?"), OneHotEncoder()]), [0, 0, 0, 0]),
        (GroupwiseTransformer(OrdinalEncoder), [-1]),
        (GroupwiseTransformer(OneHotEncoder()), [0, 0, 0, 0]),
        (Feature("town", OneHotEncoder()), [0, 0, 0, 0]),
        (EncodesInFit(), [0, 0, 0, 0]),
    ],
)
def test_nested_encoders_accept_unseen_categories_and_add_a_note(houses, step, unseen):
    before = pickle.dumps(step)
    feature = Feature(["town"], step).fit(houses)
    assert feature.transform(pd.DataFrame({"town": ["Unseen"]})).tolist() == [unseen]
    assert "tolerate unseen" in feature.notes_[0]
    assert pickle.dumps(step) == before


def test_encoder_with_explicit_handle_unknown_adds_no_note(houses):
    assert Feature("town", OneHotEncoder(handle_unknown="ignore")).fit(houses).notes_ == []


def test_label_binarizer_keeps_one_column_for_two_classes_whatever_the_batch():
    table = pd.DataFrame({"air": ["Y", "N", "Y"]})
    feature = Feature("air", LabelBinarizer()).fit(table)
    np.testing.assert_array_equal(feature.transform(table), LabelBinarizer().fit_transform(table["air"]))
    assert feature.transform(pd.DataFrame({"air": ["Y", "N", "?", None]})).tolist() == [[1], [0], [0], [0]]


def test_target_encoder_treats_integers_as_continuous_unless_classification(houses, price):
    assert Feature("town", TargetEncoder()).fit(houses, price).width_ == 1
    nested = ColumnTransformer([("town", TargetEncoder(), ["town"])])
    assert Feature(["town"], nested).fit(houses, price).width_ == 1
    for problem, width in (("regression", 1), ("classification", 7)):
        feature = Feature("town", TargetEncoder()).fit(houses, houses["rooms"], context=FitContext(problem))
        assert feature.width_ == width


ORDERINGS = {
    "sorts": lambda table: table.sort_values("area")["area"],
    "sorts by label": lambda table: table.sort_index()["area"],
    "sorts, then loses the labels": [lambda table: table.sort_values("rooms")[["area"]], SimpleImputer()],
    "sorts, then renumbers": [lambda t: t.sort_values("rooms"), lambda t: t["area"].reset_index(drop=True)],
    "renumbers, then sorts": lambda table: table.reset_index(drop=True).sort_values("rooms")["area"],
    "renumbers a level": [
        lambda t: t.set_index("town", append=True),
        lambda t: t["area"].reset_index(drop=True),
    ],
    "renumbers": lambda table: table["area"].reset_index(drop=True),
    "merges": lambda table: table.merge(pd.DataFrame({"rooms": range(9)}), how="left")["area"],
    "groups": lambda table: table.groupby("town")["area"].apply(lambda area: area),
    "applies a rolling window": lambda table: table.groupby("town")["area"].rolling(1).sum(),
    "adds a level": [lambda t: t.set_index("town", append=True), lambda t: t.sort_index(level=1)["area"]],
    "explodes and aggregates": [
        lambda table: table["area"].repeat(2),
        lambda area: area.groupby(level=0).mean(),
    ],
}


@pytest.mark.parametrize("steps", ORDERINGS.values(), ids=ORDERINGS)
@pytest.mark.parametrize("labels", ["shuffled", "plain", "repeated", "text"])
def test_row_order_is_restored(houses, steps, labels):
    choices = {"plain": range(240), "repeated": [0] * 240, "text": houses.index.astype(str)}
    table = houses.set_axis(choices.get(labels, houses.index))
    values = Feature(["area", "rooms", "town"], steps).fit(table).transform(table)
    np.testing.assert_array_equal(values, table[["area"]])


def test_sort_with_duplicate_index_labels_raises(houses):
    with pytest.raises(FeatureError, match="another order"):
        Feature(["area", "town"], lambda table: table.set_index("town").sort_index()).fit(houses)


def test_target_stays_aligned_after_a_sort(houses, price):
    sort = lambda table: table.sort_values("area")[["town"]]  # noqa: E731
    plain = Feature(["town"], TargetEncoder()).fit_transform(houses, price)
    np.testing.assert_allclose(
        Feature(["town", "area"], [sort, TargetEncoder()]).fit_transform(houses, price), plain
    )


def test_a_step_cannot_change_the_callers_table_or_target(houses, price):
    class InputMutator(BaseTransformer):
        def fit(self, X, y=None):
            X["frontage"] = X["frontage"] * 2
            y.iloc[:, 0] = 0

        def transform(self, X):
            X.loc[X["frontage"].isna(), "frontage"] = 0
            return X

    table, target = houses.copy(), price.copy()
    values = Feature(["frontage"], InputMutator()).fit_transform(table, target)
    Feature(["frontage"], StandardScaler(copy=False)).fit(table).transform(table)
    np.testing.assert_array_equal(values, houses[["frontage"]].fillna(0))
    assert table.equals(houses) and target.equals(price)


class Renames(BaseTransformer):
    def __init__(self, factor, *unused):
        self._double = factor * 2

    def transform(self, X):
        return X * self._double


class RenamesInSklearn(TransformerMixin, BaseEstimator):
    def __init__(self, factor):
        self._double = factor * 2

    def fit(self, X):
        return self

    def transform(self, X):
        return X * self._double


@pytest.mark.parametrize("step", [Renames(2), RenamesInSklearn(2), make_union(Renames(2))])
def test_classes_that_break_the_clone_conventions_work(houses, step):
    feature = Feature(["rooms"], step)
    assert feature.get_params()["input"] == ["rooms"] and "Renames" in repr(feature)
    np.testing.assert_array_equal(clone(feature).fit_transform(houses), houses[["rooms"]] * 4)


def test_a_fitted_feature_copies_and_pickles_and_its_clone_is_unfitted(houses):
    feature = Feature("area", [lambda area: area**2, StandardScaler()], source="p.user_ada.feature_a").fit(
        houses
    )
    for duplicate in (copy.deepcopy(feature), pickle.loads(pickle.dumps(feature))):
        np.testing.assert_array_equal(duplicate.transform(houses), feature.transform(houses))
    assert clone(feature).author == "ada"
    with pytest.raises(NotFittedError):
        clone(feature).transform(houses)


def test_tuples_transform_some_columns_and_a_trailing_comma_is_harmless(houses):
    steps = [
        ("frontage", SimpleImputer(strategy="constant")),
        lambda table: table["frontage"] + table["area"],
    ]
    expected = (houses["frontage"].fillna(0) + houses["area"]).to_frame()
    np.testing.assert_array_equal(Feature(["area", "frontage"], (steps,)).fit_transform(houses), expected)


@pytest.mark.parametrize(
    ("feature", "names"),
    [
        (Feature(["area", "rooms"], None, output=["a", "b"]), ["a", "b"]),
        (Feature(["area", "rooms"], None, output="size"), ["size_0", "size_1"]),
        (
            Feature(["area", "rooms"], None, "Living space (raw)"),
            ["living_space_raw_0", "living_space_raw_1"],
        ),
        (Feature(["area", "rooms"], StandardScaler()), ["area_rooms_0", "area_rooms_1"]),
        (Feature("area", np.log, "LogArea"), ["log_area"]),
        (Feature("alley", [NullFiller("No"), OneHotEncoder()]), ["alley_Grvl", "alley_No", "alley_Pave"]),
        (
            Feature("rooms", [lambda rooms: np.minimum(rooms.to_numpy(), 3), OneHotEncoder()]),
            ["rooms_2", "rooms_3"],
        ),
        (Feature(["quality"], OneHotEncoder(), "Q"), ["q_Ex", "q_Gd", "q_TA"]),
    ],
)
def test_columns_are_named(houses, feature, names):
    assert feature.fit(houses).get_feature_names_out().tolist() == names


def test_steps_are_listed_with_those_nested_in_them():
    feature = Feature("a", [np.log1p, lambda a: a, None, GroupwiseTransformer(SimpleImputer())])
    assert feature.step_names == ["log1p", "lambda", "GroupwiseTransformer", "SimpleImputer"]


def test_global_transform_output_setting_does_not_affect_steps(houses):
    with config_context(transform_output="pandas"):
        assert Feature("town", OneHotEncoder()).fit(houses).transform(houses).shape == (240, 4)


@pytest.mark.parametrize(
    "dtype",
    ["bool", "Int64", "float32", "category", "object", "string", "datetime64[s]", "datetime64[s, UTC]"],
)
def test_input_dtypes_are_preserved(houses, dtype):
    table = houses.astype({"rooms": dtype})[["rooms", "town", "area"]]
    pd.testing.assert_frame_equal(record_fit_arguments(list(table), table)[0], table)
