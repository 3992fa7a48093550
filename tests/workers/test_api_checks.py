"""The API checks, through real workers."""

import pytest

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.project import Project
from tests.conftest import create_feature_source

FEATURE_NAME = "user_a/feature_x.py"


@pytest.fixture(scope="module")
def validate(pristine):
    with Validator(Project(pristine.root), cache=False) as validator:
        yield lambda source, accepted=None, name=FEATURE_NAME: validator.validate(
            Submission(name, source, accepted or {})
        )


STATEFUL_STEP = """
class Step(BaseTransformer):
    def fit(self, X, y=None):
        {fit}
        return self
    def transform(self, X):
        return {transform}
"""

INVALID_FEATURES = {
    "syntax": ("feature = (", "allowed imports", "not valid Python"),
    "no feature": ("x = 1", "imports", "no Feature"),
    "two features": (
        create_feature_source('"size", None', 'other = Feature("age", None)'),
        "imports",
        "other",
    ),
    "forbidden import": (
        create_feature_source('"size", None', "import requests"),
        "allowed imports",
        "requests",
    ),
    "imports the loader": (
        create_feature_source('"size", None', "from homes.load_data import load_data"),
        "imports",
        "target",
    ),
    "scalar function": (
        create_feature_source('"age", lambda age: 1 if age > 35 else 0'),
        "fits",
        "entire column",
    ),
    "string input": (create_feature_source('"age", lambda table: table["age"]'), "fits", "['age']"),
    "no input": (create_feature_source("None, None"), "inputs exist", "input"),
    "mistyped input": (create_feature_source('"Sizee", None'), "inputs exist", "Did you mean 'size'"),
    "target as input": (create_feature_source('["size", "price"], None'), "inputs exist", "the target"),
    "text": (create_feature_source('"town", None'), "fits", "num"),
    "missing values": (create_feature_source('"size_with_missing", None'), "numeric and finite", "NaN in"),
    "infinity": (
        create_feature_source('"age", lambda age: 1 / (age - age)'),
        "numeric and finite",
        "infinity",
    ),
    "unseeded": (
        create_feature_source('"size", lambda x: x + np.random.rand(len(x))'),
        "deterministic",
        "random_state",
    ),
    "hash of text": (
        create_feature_source('"town", lambda town: town.map(lambda name: hash(name) % 997)'),
        "deterministic across runs",
        "crc32",
    ),
    "batch mean": (
        create_feature_source('"size", lambda x: x - x.mean()'),
        "independent of the batch",
        "other rows",
    ),
    "batch fill": (
        create_feature_source('"size_with_missing", lambda x: x.fillna(x.median())'),
        "independent of the batch",
        "fit",
    ),
    "get_dummies": (create_feature_source('"town", pd.get_dummies'), "single row", "columns"),
    "sorted": (
        create_feature_source('"size", lambda x: np.sort(x.to_numpy())'),
        "independent of the batch",
        "order",
    ),
    "undeclared lag": (
        create_feature_source('"size", lambda x: x.shift(1).fillna(0)'),
        "independent of the batch",
        "uses_neighbours",
    ),
    "index label": (
        create_feature_source('"size", lambda x: x + x.index.to_numpy()'),
        "independent of the index",
        "label",
    ),
    "fixed categories": (
        create_feature_source('"town", lambda town: town.map(lambda name: "nsew".index(name[0]))'),
        "new category",
        "ValueError",
    ),
    "memorized rows": (
        create_feature_source(
            '"id", Step()',
            STATEFUL_STEP.format(
                fit="self.codes_ = dict(zip(X, range(len(X))))", transform="X.map(self.codes_)"
            ),
        ),
        "unseen rows",
        "not fitted on",
    ),
    "unpicklable": (
        create_feature_source(
            '"size", Step()', STATEFUL_STEP.format(fit="self.rows_ = (row for row in X)", transform="X")
        ),
        "pickles",
        "generator",
    ),
    "missing import": (
        "from ballet import Feature\nf = Feature('size', np.log)",
        "imports",
        "import numpy as np",
    ),
}


@pytest.mark.parametrize(
    ("source", "check_name", "expected_text"), INVALID_FEATURES.values(), ids=INVALID_FEATURES
)
def test_invalid_feature_is_rejected_with_cause_location_and_advice(
    validate, source, check_name, expected_text
):
    verdict = validate(source)
    assert (verdict.verdict, verdict.failed_check, verdict.failure.name) == ("rejected", "api", check_name)
    assert expected_text in f"{verdict.failure.cause} {verdict.failure.advice}"
    assert verdict.failure.place.endswith(FEATURE_NAME)
    assert verdict.failure.advice


def test_an_error_in_a_step_is_reported_with_its_type_and_line(validate):
    source = create_feature_source('"size", divide', "def divide(x):\n    return 1 // 0\n")
    failure = validate(source).failure
    assert "ZeroDivisionError" in failure.cause
    assert source.splitlines()[failure.line - 1].strip() == "return 1 // 0"


def test_an_error_in_a_library_step_is_reported_at_the_feature_definition(validate):
    source = create_feature_source('["town"], SimpleImputer(strategy="mean")')
    failure = validate(source).failure
    assert "SimpleImputer" in failure.cause
    assert source.splitlines()[failure.line - 1].startswith("feature = ")


def test_a_default_one_hot_encoder_is_accepted_with_a_note_on_unknown_categories(validate):
    verdict = validate(create_feature_source('["town"], OneHotEncoder()'))
    assert verdict.accepted
    assert any("OneHotEncoder" in note for note in verdict.notes)


def test_a_declared_lag_passes_and_the_verdict_shows_the_declaration(validate):
    verdict = validate(
        create_feature_source('"size", lambda x: x + x.shift(1).fillna(0) / 100, uses_neighbours=True')
    )
    assert verdict.accepted
    assert any("neighbours" in note for note in verdict.notes)


def test_in_sample_target_encoding_of_an_identifier_is_rejected(validate):
    step = STATEFUL_STEP.format(
        fit="self.means_ = dict(zip(X, y['price']))", transform="X.map(self.means_).fillna(0)"
    )
    verdict = validate(create_feature_source('"id", Step()', step))
    assert verdict.failed_check == "acceptance"
    assert any("uses the target" in note for note in verdict.notes)


def test_a_feature_cannot_read_the_target_even_if_it_selects_every_column(validate):
    verdict = validate(
        create_feature_source('lambda table: list(table.columns), lambda table: table["price"]')
    )
    assert verdict.failed_check == "api"
    assert "the target" in verdict.failure.advice


def test_a_feature_can_import_only_accepted_features(validate):
    accepted = {"user_b/feature_size.py": create_feature_source('"size", None')}
    preamble = "from homes.features.contrib.user_b.feature_size import feature as size"
    source = create_feature_source('["size", "age"], lambda t: t["age"]', preamble)
    assert validate(source, accepted).accepted
    assert "accepted" in validate(source).failure.advice


def test_noise_and_a_monotone_copy_fail_acceptance(validate):
    accepted = {"user_b/feature_size.py": create_feature_source('"size", None')}
    assert validate(create_feature_source('"noise", None'), accepted).failed_check == "acceptance"
    verdict = validate(create_feature_source('"size", np.log'), accepted)
    assert verdict.failed_check == "acceptance"
    assert "user_b/feature_size.py" in verdict.model_dump_json(include={"assessment"})


def test_a_feature_that_reads_the_data_file_is_rejected(validate, pristine):
    source = create_feature_source(
        '"size", None', f"table = pd.read_csv({str(pristine.root / 'data/table.csv')!r})"
    )
    failure = validate(source).failure
    assert "loads the project's data" in failure.cause
    assert "read_csv" in source.splitlines()[failure.line - 1]


def test_a_feature_that_reads_the_file_in_data_env_is_rejected(checkout, tmp_path, monkeypatch):
    (checkout.root / "data/table.csv").rename(tmp_path / "x.csv")
    checkout.configure(data={"env": "HOMES_DATA"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HOMES_DATA", "~/x.csv")
    source = create_feature_source('"size", None', "table = pd.read_csv('~/x.csv')")
    with Validator(Project(checkout.root), cache=False) as validator:
        failure = validator.validate(Submission(FEATURE_NAME, source, {})).failure
    assert "loads the project's data" in failure.cause
    assert "read_csv" in source.splitlines()[failure.line - 1]
