"""Code that only pandas 2 accepted is rejected at its line, with a fix that works."""

import re

import numpy as np
import pytest

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.project import Project
from ballet.workers.extractor import Extractor
from tests.conftest import create_feature_source, create_houses

FEATURE_NAME = "user_a/feature_x.py"
AGE = create_houses()["age"].to_numpy()
CLIPPED_AGE = np.minimum(AGE, 50)


@pytest.fixture(scope="module")
def extract(pristine):
    with Extractor(Project(pristine.root), cache=False) as extractor:
        yield lambda source: extractor.extract({FEATURE_NAME: source})[FEATURE_NAME]


def create_source(statement):
    body = f"name, is_old = 'age', t['age'] > 50\n    {statement}\n    return t['age']"
    return create_feature_source('["age", "town"], step', f"def step(t):\n    {body}\n")


def get_advice(extract, statement):
    source = create_source(statement)
    failure = extract(source).report.failure
    assert source.splitlines()[failure.line - 1].strip() == statement
    return failure.advice


@pytest.mark.parametrize(
    ("statement", "expected_values"),
    [
        ("t['age'][t['age'] > 50] = 50", CLIPPED_AGE),
        ("t[name][is_old] = 50", CLIPPED_AGE),
        ("t[is_old][name] = 50", CLIPPED_AGE),
        ("t.loc[is_old]['age'] = 50", CLIPPED_AGE),
        ("t.age.loc[is_old] = 50", CLIPPED_AGE),
        ("t['age'][is_old] += 1", AGE + (AGE > 50)),
        ("t['age'].iloc[-1] = 99", [*AGE[:-1], 99]),
        ("t['age'][:2] = 99", [99, 99, *AGE[2:]]),
        ("t['age'].clip(upper=50, inplace=True)", CLIPPED_AGE),
        ("t.age.mask(is_old, 50, inplace=True)", CLIPPED_AGE),
    ],
)
def test_chained_assignment_is_rewritten(extract, statement, expected_values):
    (replacement,) = re.findall("Replace the statement with `(.*)`", get_advice(extract, statement))
    np.testing.assert_array_equal(extract(create_source(replacement)).values.matrix[:, 0], expected_values)


@pytest.mark.parametrize(
    ("statement", "expected_conversion"),
    [
        ("t.loc[is_old, 'age'] = 0.5", "t['age'] = t['age'].astype('float64')"),
        ("t.loc[:, name] = t['age'] / 7", "t[name] = t[name].astype('float64')"),
        ("t.loc[is_old, 'town'] = 0", "t['town'] = t['town'].astype('object')"),
        ("is_old[is_old] = 'yes'", "is_old = is_old.astype('object')"),
    ],
)
def test_incompatible_value_gets_a_dtype_conversion(extract, statement, expected_conversion):
    assert f"add `{expected_conversion}`" in get_advice(extract, statement)
    assert not extract(create_source(f"{expected_conversion}; {statement}")).report.failure


@pytest.mark.parametrize(
    ("statement", "expected_text", "fixed_statement"),
    [
        ("t['age'].values[0] = 1", ".to_numpy(copy=True)", "t['age'].to_numpy(copy=True)[0] = 1"),
        ("t['age'].values.sort()", ".to_numpy(copy=True)", "t['age'].to_numpy(copy=True).sort()"),
        ("t['town'].values.reshape(-1, 1)", "`.to_numpy()`", "t['town'].to_numpy().reshape(-1, 1)"),
        ("t['town'].unique().flatten()", ".unique().to_numpy()", "t['town'].unique().to_numpy().flatten()"),
        ("t['age'].update(t['age'] + 1)", "Assign in one step", "t['age'] = t['age'] + 1"),
    ],
)
def test_other_errors_get_the_replacement_call(extract, statement, expected_text, fixed_statement):
    assert expected_text in get_advice(extract, statement)
    assert not extract(create_source(fixed_statement)).report.failure


AFFECTED_STATEMENTS = {
    "user_a/feature_arrow.py": ("t['town'].values.reshape(-1, 1)", "`.to_numpy()`"),
    "user_a/feature_chained.py": ("t['age'][is_old] = 50", "t.loc[is_old, 'age'] = 50"),
    "user_a/feature_dtype.py": ("t.loc[is_old, 'age'] = 0.5", "astype('float64')"),
    "user_a/feature_view.py": ("t['age'].values[0] = 1", "copy=True"),
}


def assert_failure_has_line_and_fix(failure, name):
    statement, expected_text = AFFECTED_STATEMENTS[name]
    assert create_source(statement).splitlines()[failure["line"] - 1].strip() == statement
    assert failure["place"].endswith(name) and expected_text in failure["advice"]


def test_validation_rejects_each_at_its_line(pristine):
    with Validator(Project(pristine.root), cache=False) as validator:
        for name, (statement, _) in AFFECTED_STATEMENTS.items():
            verdict = validator.validate(Submission(name, create_source(statement), {}))
            assert (verdict.verdict, verdict.failed_check) == ("rejected", "api")
            assert_failure_has_line_and_fix(verdict.failure.model_dump(), name)


def test_check_reports_the_affected_accepted_features(checkout):
    sources = {name: create_source(statement) for name, (statement, _) in AFFECTED_STATEMENTS.items()}
    checkout.accept(sources | {"user_a/feature_valid.py": create_source("t.loc[is_old, 'age'] = 50")})
    result = checkout.ballet("check", "--json")
    assert (result.status, result.json["broken"]) == (2, list(AFFECTED_STATEMENTS))
    for name, failure in result.json["faults"].items():
        assert_failure_has_line_and_fix(failure, name)
