"""A committed format 2 file keeps loading. If a rename fails these tests, migrate the old name at load."""

import copy
import io
import pickletools
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

from ballet.pipeline import FeaturePipeline
from ballet.serialization.archive import dump_bytes
from ballet.serialization.registry import IMPORT_PATHS
from tests.serialization.test_saved_projects import read_archive

DIRECTORY = Path(__file__).parents[1] / "fixtures/version_2"
pytestmark = pytest.mark.filterwarnings("ignore::ballet.pipeline.FilledValuesWarning")


@pytest.fixture(scope="module")
def refitted():
    return clone(FeaturePipeline.load(DIRECTORY / "homes.pipeline")).fit(
        pd.read_parquet(DIRECTORY / "training.parquet")
    )


def collect_attribute_names(pipeline):
    """Return the class name and the name of each attribute of Ballet's objects in `pipeline`."""
    copy.deepcopy(pipeline, copies := {})
    instances = [value for value in copies.values() if type(value).__module__.startswith("ballet.")]
    return {(type(value).__name__, name) for value in instances for name in getattr(value, "__dict__", ())}


def collect_pickled_strings(archive):
    state, strings = io.BytesIO(content := read_archive(archive)["state.pickle"]), set()
    while state.tell() < len(content):
        strings |= {argument for _, argument, _ in pickletools.genops(state) if isinstance(argument, str)}
    return strings


def test_fixture_loads_with_equal_values():
    pipeline = FeaturePipeline.load(DIRECTORY / "homes.pipeline")
    values = pipeline.transform(pd.read_csv(DIRECTORY / "input.csv"))
    pd.testing.assert_frame_equal(
        pd.DataFrame(values, columns=list(pipeline.get_feature_names_out())),
        pd.read_csv(DIRECTORY / "expected.csv"),
        rtol=1e-9,
    )


def test_every_stored_attribute_is_still_in_use(refitted):
    """A class default or a branch that the input does not take would hide a rename from the values."""
    stored = collect_attribute_names(FeaturePipeline.load(DIRECTORY / "homes.pipeline"))
    set_by_command = {name for name in stored if name[0] == "TrainingValues" or name[1] == "categories_"}
    refitted.transform(pd.read_csv(DIRECTORY / "input.csv"))
    assert len(stored) > 200
    assert stored - set_by_command - collect_attribute_names(refitted) == set()


def test_classes_have_registered_names_and_functions_have_source_code(refitted):
    for archive in (DIRECTORY / "homes.pipeline", io.BytesIO(dump_bytes(refitted))):
        strings = collect_pickled_strings(archive)
        assert {"reclean.ReClean", "autoeda.AutoEDA", "serialization.compile_in_module"} <= strings & set(
            IMPORT_PATHS
        )
        assert [text for text in strings if re.match(r"ballet\.|cloudpickle|.*load_bytecode", text)] == []


def test_fixture_has_no_absolute_path():
    strings = collect_pickled_strings(DIRECTORY / "homes.pipeline")
    assert [text for text in strings if re.match(r"/\w+/", text)] == []
    assert not re.search(rb'"/\w+/', read_archive(DIRECTORY / "homes.pipeline")["manifest.json"])
