"""scikit-learn's estimator checks, on every public step."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from sklearn.utils import estimator_checks

from ballet import eng
from tests.eng.examples import create_score_examples, get_step_name

# The intended failures, by check name, with their reasons.
ONE_DIMENSIONAL = dict.fromkeys(["check_fit1d", "check_fit2d_predict1d"], "A 1-D input is one column.")
EMPTY = {
    "check_estimators_empty_data_messages": "An empty batch is valid, and a Feature rejects an empty fit."
}
UNVALIDATED = ONE_DIMENSIONAL | EMPTY | {"check_complex_data": "Every dtype is passed on to pandas."}
MULTICOLUMN = {name: reason for name, reason in UNVALIDATED.items() if name != "check_fit1d"}
BATCH_DEPENDENT = UNVALIDATED | {
    "check_methods_subset_invariance": "The step reads earlier rows of its batch."
}
ORDER_DEPENDENT = BATCH_DEPENDENT | {
    "check_methods_sample_order_invariance": "Without `time`, row order matters."
}
LIST_OUTPUT = {"check_transformer_data_not_an_array": "A list is returned unchanged, and has no `shape`."}

STEPS = [
    (eng.NullFiller(), UNVALIDATED),
    (eng.ExtremeImputer(), UNVALIDATED),
    (eng.NullIndicator(), UNVALIDATED),
    (eng.ValueReplacer(1, 2), UNVALIDATED),
    (eng.IdentityTransformer(), UNVALIDATED | LIST_OUTPUT),
    (eng.ColumnSelector([0]), UNVALIDATED),
    (eng.BoxCoxTransformer(0.5), UNVALIDATED),
    (eng.ComputedValueTransformer(np.ndim), UNVALIDATED),
    (eng.SimpleFunctionTransformer(np.copy), UNVALIDATED),
    (eng.GroupedFunctionTransformer(np.copy), UNVALIDATED),
    (eng.ConditionalTransformer(np.ndim, MaxAbsScaler()), ONE_DIMENSIONAL),
    (eng.SubsetTransformer(0, MaxAbsScaler()), ONE_DIMENSIONAL | EMPTY),
    (eng.GroupwiseTransformer(MaxAbsScaler()), ONE_DIMENSIONAL),
    (eng.Cyclical(12), UNVALIDATED),
    (eng.TextStats(), UNVALIDATED),
    (eng.EncodeColumns(), UNVALIDATED),
    (eng.Frequency(), UNVALIDATED),
    (eng.GroupDeviation(0), MULTICOLUMN),
    (eng.Rotations(), MULTICOLUMN),
    (eng.LagImputer(), UNVALIDATED),
    (eng.SingleLagger(1), ORDER_DEPENDENT),
    (eng.make_multi_lagger([1, 2]), ORDER_DEPENDENT),
    (eng.Lag(), ORDER_DEPENDENT),
    (eng.Rolling(2), ORDER_DEPENDENT),
    (eng.TimeSincePrevious(0), BATCH_DEPENDENT),
]


def convert_to_years(X, width):
    """Return `width` columns of years, which are valid as dates, as text and as keys."""
    return 2000 + np.nan_to_num(np.asarray(X, dtype=float)[:, :width] * 3).astype(int) % 10


# These steps reject the checks' matrices of random floats, for their width or because they are not dates.
SIDE_TABLE = pd.DataFrame({0: range(2000, 2010), "value": range(10)})
STEPS_AND_WIDTHS = [
    (eng.NamedFramer("value"), 1),
    (eng.DateParts(), 2),
    (eng.DaysSince(), 2),
    (eng.DaysBetween(), 2),
    (eng.Contains("1"), 1),
    (eng.TextVectors(2), 1),
    (eng.Lookup(SIDE_TABLE, ["value"]), 1),
    (eng.Aggregate(SIDE_TABLE, "value"), 1),
]
INPUT_ERROR = re.compile("takes (one|two) column|is not a date|side table 'table' has no column")
CHECKS_WITH_VALID_INPUT = [
    estimator_checks.check_estimators_pickle,
    estimator_checks.check_fit_idempotent,
    estimator_checks.check_fit_score_takes_y,
    estimator_checks.check_methods_sample_order_invariance,
    estimator_checks.check_methods_subset_invariance,
    estimator_checks.check_estimators_dtypes,
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def find_failures(step):
    """Return the original exception of each check that `step` fails, by check name."""
    results = estimator_checks.check_estimator(step, on_fail=None, on_skip=None)
    errors = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    return {name: error.__cause__ or error for name, error in errors.items()}


def get_parameter_id(value):
    return type(value).__name__ if isinstance(value, eng.BaseTransformer) else ""


def test_every_public_step_is_checked():
    classes = {name for name in eng.__all__ if isinstance(getattr(eng, name), type)}
    checked_classes = {type(step).__name__ for step, _ in STEPS + STEPS_AND_WIDTHS}
    checked_classes |= set(map(get_step_name, create_score_examples()))
    classes.remove("PastOutcomes")  # It needs a target and ordered times, as in test_history.py.
    assert classes - checked_classes == {"BaseTransformer", "NoFitMixin"}


@pytest.mark.parametrize(("step", "expected_failures"), STEPS, ids=get_parameter_id)
def test_exactly_the_declared_checks_fail(step, expected_failures):
    assert set(find_failures(step)) == set(expected_failures)


@pytest.mark.parametrize(("step", "width"), STEPS_AND_WIDTHS, ids=get_parameter_id)
def test_step_with_restricted_input_fails_checks_only_by_rejecting_it(step, width):
    other_failures = {
        name for name, error in find_failures(step).items() if not INPUT_ERROR.search(str(error))
    }
    assert other_failures <= set(UNVALIDATED)
    pipeline = make_pipeline(FunctionTransformer(partial(convert_to_years, width=width)), step)
    for check in CHECKS_WITH_VALID_INPUT:
        check(type(step).__name__, pipeline)


@pytest.mark.parametrize("example", create_score_examples(), ids=get_step_name)
def test_score_passes_the_checks_of_fit_and_transform(example):
    """The other checks expect `fit_transform` to equal `transform`, which out-of-fold values do not."""
    step = clone(example[0]).set_params(**({"keys": None} if hasattr(example[0], "keys") else {}))
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_transformers_unfitted,
    ):
        check(type(step).__name__, step)
    pipeline = make_pipeline(FunctionTransformer(partial(convert_to_years, width=1)), step)
    for check in CHECKS_WITH_VALID_INPUT[1:5]:
        check(type(step).__name__, pipeline)
