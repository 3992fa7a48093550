"""Functions from outside a project, side tables, the self-check and the registry."""

import functools
import io
import json
import pickle
import xml.dom.minidom
import zipfile

import numpy as np
import pandas as pd
import pytest

import ballet.eng
from ballet import Feature, Stage
from ballet.eng import BaseTransformer, Lookup, NullFiller
from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline
from ballet.serialization import functions
from ballet.serialization.registry import IMPORT_PATHS, get_registered_name, import_registered
from tests.conftest import create_houses

OFFSET = 3


def create_local_steps():
    def compute_factorial(number):
        return 1 if number < 2 else number * compute_factorial(number - 1)

    def double_result(function):
        @functools.wraps(function)
        def call(*arguments):
            return 2 * function(*arguments)

        return call

    @double_result
    def add_constants(values: pd.Series, *, amount: int = 4) -> pd.Series:
        return values + amount + OFFSET + compute_factorial(3) + xml.dom.minidom.Node.ELEMENT_NODE

    class Center(BaseTransformer):
        def fit(self, X, y=None):
            self.__mean = X.mean()
            return super().fit(X, y)

        def transform(self, X):
            return X - self.__mean

    return [add_constants, Center(), lambda values: values + 1, lambda values: np.abs(values)]


def test_functions_from_a_script_load_on_another_python_version(monkeypatch):
    feature = Feature("age", create_local_steps()).fit(create_houses())
    content = pickle.dumps(pickle.loads(pickle.dumps(feature)))
    monkeypatch.setattr(functions, "PYTHON_VERSION", "3.99")
    np.testing.assert_array_equal(
        pickle.loads(content).transform(create_houses()), feature.transform(create_houses())
    )


def test_function_without_source_loads_only_on_the_same_python_version(monkeypatch):
    content = pickle.dumps(Feature("age", eval("lambda age: age + 1")).fit(create_houses()))
    assert pickle.loads(content).transform(create_houses())[0, 0] == create_houses()["age"][0] + 1
    monkeypatch.setattr(functions, "PYTHON_VERSION", "3.99")
    with pytest.raises(BalletError, match="<lambda> had no source code"):
        pickle.loads(content)


@pytest.mark.parametrize(
    ("column", "is_arrow"),
    [
        (pd.Series([True, np.nan], dtype=object), True),
        (pd.Series(["a", np.nan], dtype=object), True),
        (pd.Series(["b", "a"], dtype="category"), True),
        (pd.Series([2**60 + 1, None], dtype="Int64"), True),
        (pd.Series(pd.to_datetime(["2024-01-01", None], utc=True)), True),
        (pd.Series([1, "a"], dtype=object), False),
    ],
)
def test_side_table_is_stored_as_data_and_loads_unchanged(tmp_path, column, is_arrow):
    towns = pd.DataFrame({"town": ["north", "south"], "tax": [1.5, 2.5], "other": column})
    feature = Feature("town", [Lookup("towns", "tax"), NullFiller()])
    FeaturePipeline([feature], tables={"towns": towns}).fit(create_houses()).save(tmp_path / "saved")
    pd.testing.assert_frame_equal(FeaturePipeline.load(tmp_path / "saved").tables["towns"], towns)
    with zipfile.ZipFile(tmp_path / "saved") as archive:
        assert ("data/tables/towns.arrow" in archive.namelist()) == is_arrow


def test_self_check_discloses_no_training_row_and_skips_rows_that_a_feature_rejects(tmp_path):
    def subtract_ordered(rows):
        if (rows["end"] < rows["start"]).any():
            raise ValueError("end precedes start")
        return rows["end"] - rows["start"]

    table = pd.DataFrame({"start": np.arange(5000), "end": np.arange(5000) + 0.5})
    stage = Stage(lambda rows: rows.abs())
    pipeline = FeaturePipeline({"duration": Feature(["start", "end"], subtract_ordered)}, {"abs": stage})
    pipeline.fit(table).save(tmp_path / "saved")
    assert pipeline.sample_rows_.merge(table).empty
    with zipfile.ZipFile(io.BytesIO((tmp_path / "saved").read_bytes())) as archive:
        indices = json.loads(archive.read("manifest.json"))["self_check"]
    assert 0 < len(indices["duration"]) < len(indices["abs"]) == 32


def test_data_digest_follows_the_values_and_not_their_memory_layout():
    def compute_digest(table):
        return FeaturePipeline([Feature("age", None)], target="price").fit(table).data_digest_

    table = create_houses()
    assert compute_digest(table[1:]) == compute_digest(pd.concat([table[1:50].copy(), table[50:]]))
    changes = [{}, {"town": table["town"].shift()}, {"price": table["price"] + 1}, {"noise": 0.0}]
    assert len({compute_digest(table.assign(**change)) for change in changes}) == len(changes)


def test_registered_names_resolve_and_cover_every_step():
    assert [get_registered_name(import_registered(name)) for name in IMPORT_PATHS] == list(IMPORT_PATHS)
    steps = [value for name in ballet.eng.__all__ if isinstance(value := getattr(ballet.eng, name), type)]
    assert steps and all(map(get_registered_name, steps))
