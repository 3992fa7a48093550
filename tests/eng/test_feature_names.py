"""`set_output` and `get_feature_names_out` in plain scikit-learn estimators and in a Feature."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ballet import Feature, eng
from tests.eng.examples import TABLE, create_examples, create_score_examples, get_step_name

parametrize_examples = pytest.mark.parametrize("example", create_examples(), ids=get_step_name)


def test_every_public_step_has_an_example():
    classes = {name for name in eng.__all__ if isinstance(getattr(eng, name), type)}
    classes.remove("PastOutcomes")  # It needs a target and ordered times, as in test_history.py.
    assert classes - set(map(get_step_name, create_examples() + create_score_examples())) == {
        "BaseTransformer",
        "NoFitMixin",
    }


@parametrize_examples
def test_pipeline_names_the_default_output(example):
    step, input_names, expected_names = example
    with pytest.raises(NotFittedError):
        clone(step).get_feature_names_out()
    pipeline = make_pipeline(eng.IdentityTransformer(), clone(step)).fit(TABLE[input_names])
    assert pipeline.get_feature_names_out().tolist() == expected_names
    assert pd.DataFrame(pipeline.transform(TABLE[input_names])).shape[1] == len(expected_names)


@parametrize_examples
def test_column_transformer_returns_a_labeled_frame(example):
    step, input_names, expected_names = example
    transformer = ColumnTransformer([("step", make_pipeline(step), input_names)]).set_output(
        transform="pandas"
    )
    expected = pd.DataFrame(clone(step).fit_transform(TABLE[input_names]))
    expected = expected.set_axis([f"step__{name}" for name in expected_names], axis=1).set_axis(TABLE.index)
    pd.testing.assert_frame_equal(transformer.fit_transform(TABLE), expected)
    pd.testing.assert_frame_equal(transformer.transform(TABLE), expected)
    assert transformer.get_feature_names_out().tolist() == expected.columns.tolist()


def test_names_pass_through_steps_that_exchange_arrays():
    steps = [eng.SimpleFunctionTransformer(np.sqrt), eng.SubsetTransformer([1], np.abs), eng.Cyclical(12)]
    pipeline = make_pipeline(SimpleImputer(), *steps).fit(TABLE[["sold", "is_open"]])
    assert pipeline.get_feature_names_out().tolist() == ["is_open_sin", "sold_sin", "is_open_cos", "sold_cos"]


def test_pandas_output_rejects_reordered_columns():
    step = eng.NullFiller().set_output(transform="pandas").fit(TABLE[["sold", "price"]])
    with pytest.raises(ValueError, match="same order"):
        step.transform(TABLE[["price", "sold"]])


def test_function_is_called_once_by_fit_transform():
    calls = []
    eng.SimpleFunctionTransformer(lambda X: calls.append(1) or X).fit_transform(TABLE)
    assert calls == [1]


@pytest.mark.parametrize(
    ("input", "steps", "expected"),
    [
        ("note", [eng.TextVectors(2), StandardScaler()], ["note_x0", "note_x1"]),
        (
            ["sold", "is_open"],
            [SimpleImputer(), eng.BoxCoxTransformer(0)],
            ["sold_is_open_0", "sold_is_open_1"],
        ),
        (["sold"], ColumnTransformer([("cycle", eng.Cyclical(7), ["sold"])]), ["sold_0", "sold_1"]),
    ],
)
def test_feature_names_do_not_use_the_names_of_steps(input, steps, expected):
    assert Feature(input, steps).fit(TABLE).get_feature_names_out().tolist() == expected


class CenterWithoutConventions(eng.BaseTransformer):
    def __init__(self, factor=1):
        self.scale = factor

    def fit(self, X, y=None):
        super().fit(X, y)
        self.means = X.mean()
        return self

    def transform(self, X):
        return np.hstack([self.scale * (X - self.means)] * 2)


@dataclasses.dataclass(frozen=True)
class FrozenDoubler(eng.BaseTransformer):
    def transform(self, X):
        return 2 * X


def test_frozen_subclass_is_fitted_and_named():
    step = FrozenDoubler()
    assert step.fit_transform(TABLE["sold"]).iloc[0] == 8
    assert step.get_feature_names_out().tolist() == ["sold"]


class FillAndCount(eng.NullFiller):
    def transform(self, X):
        return super().transform(X).assign(missing_count=X.isna().sum(axis=1))


class NamedByMixin(eng.BaseTransformer, OneToOneFeatureMixin):
    def fit(self, X, y=None):
        self.n_features_in_, self.feature_names_in_ = 1, np.array(["custom"], dtype=object)
        return self

    def transform(self, X):
        return X.to_numpy()


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (CenterWithoutConventions(2), ["centerwithoutconventions0", "centerwithoutconventions1"]),
        (FillAndCount(), ["sold", "missing_count"]),
        (NamedByMixin(), ["custom"]),
    ],
)
def test_contributed_subclass_is_named_by_its_output(step, expected):
    step, table = clone(step), TABLE[["sold"]]
    expected_values = step.fit(table).transform(table)
    np.testing.assert_array_equal(step.fit_transform(table), expected_values)
    assert step.get_feature_names_out().tolist() == expected
    step.set_output(transform="pandas")
    for output in (step.fit_transform(table), step.transform(table)):
        assert output.columns.tolist() == expected
        np.testing.assert_array_equal(output, expected_values)
