"""Tests of generating a module from an in-memory object. The cells run in an IPython shell."""

import sys
import textwrap

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from ballet.client.capture import CaptureError, capture_module
from ballet.client.formatting import format_source
from tests.conftest import create_houses

PRELUDE = """
import numpy as np
import pandas as pd
import scipy.stats
from ballet import Feature, Stage
from ballet.eng import BaseTransformer, NullFiller
from sklearn.preprocessing import OneHotEncoder, StandardScaler
"""


@pytest.fixture
def run_cells(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.user_ns["X"] = create_houses()

    def run_cells(*cells):
        for cell in (PRELUDE, *cells):
            shell.run_cell(textwrap.dedent(cell), store_history=True).raise_error()
        return shell.user_ns["feature"]

    yield run_cells
    shell.cleanup()


CASES = {
    "two lambdas on one line": ['feature = Feature("size", [lambda s: s + 1, lambda s: s * s])'],
    "nested lambdas": ['feature = Feature("size", (lambda k: lambda s: s.map(lambda v: v * k))(3))'],
    "lambda after non-ASCII characters": [
        'feature = Feature("town", name="été", transformer=lambda s: s == "é")'
    ],
    "function redefined after use": [
        "def step(s): return s + 1",
        'feature = Feature("size", step)',
        "def step(s): return s - 1000",
    ],
    "two definitions of one name": [
        "def step(s): return s + 1\nfirst = step",
        'def step(s): return s * 2\nfeature = Feature("size", [first, step])',
    ],
    "closures with different values": [
        """
        def create_power_function(p):
            def raise_to_power(s):
                return s ** p
            return raise_to_power
        """,
        'feature = Feature("size", [create_power_function(2), create_power_function(0.25)])',
    ],
    "defaults bound in a loop": [
        'feature = Feature("size", [lambda s, k=k: s + k for k in (1, 20)])\nk = 1000',
    ],
    "dict mutated after creation": [
        'RANK = {"north": 1}',
        'RANK["south"] = np.float64(2)\nRANK["east"] = float("nan")',
        'feature = Feature("town", [lambda s: s.map(RANK), NullFiller(-1)])',
    ],
    "recursion and an alias": [
        "def halve(v): return v if v < 10 else halve(v / 2)\nhalve_alias = halve",
        'feature = Feature("size", lambda s: s.map(halve_alias))',
    ],
    "subclass that stores an argument under another name": [
        """
        class Scaled(BaseTransformer):
            def __init__(self, factor):
                self._factor = factor
        """,
        """
        OFFSET = 3
        class Centered(Scaled):
            def fit(self, X, y=None):
                self.mean_ = X.mean()
                return super().fit(X, y)
            def transform(self, X):
                return (X - self.mean_) * self._factor + OFFSET
        """,
        'feature = Feature("size", Centered(2.5))',
    ],
    "class without methods": [
        "class Limits:\n    maximum = 100",
        'feature = Feature("size", lambda s: s.clip(upper=Limits.maximum))',
    ],
    "decorators": [
        """
        import functools
        def double_result(f):
            @functools.wraps(f)
            def wrapper(s):
                return 2 * f(s)
            return wrapper
        @functools.cache
        def get_length(word): return len(word)
        @np.vectorize
        def is_odd(n): return n % 2
        @double_result
        def step(s): return s.map(get_length) + is_odd(s.map(get_length))
        """,
        'feature = Feature("town", step)',
    ],
    "library functions": [
        "from functools import partial\nfrom operator import methodcaller\nfrom scipy.special import expit",
        'feature = Feature("noise", [pd.Series.abs, np.log1p, expit, partial(np.round, decimals=2), '
        'methodcaller("add", 1), lambda s: scipy.stats.norm.cdf(s), NullFiller(isnull=np.isinf)])',
    ],
    "nested estimators": [
        "from sklearn.pipeline import make_pipeline\nfrom sklearn.compose import make_column_transformer",
        'columns = make_column_transformer((OneHotEncoder(dtype=np.float32), ["town"]), (StandardScaler(), ["age"]))',
        'feature = Feature(["town", "age"], make_pipeline(columns).set_output(transform="default"))',
    ],
    "constants of several types": [
        """
        import re, datetime
        from collections import defaultdict
        EDGES, PATTERN = np.array([0, 100, np.inf]), re.compile("^N", re.I)
        MEAN_AGE = X.groupby("town")["age"].mean()
        COUNTS, START = defaultdict(lambda: 0, west=2), datetime.date(2020, 1, 31)
        TIMESTAMP, TAGS = pd.Timestamp("2021-03-04"), {"east", "west"}
        def step(t):
            town_score = t.town.map(lambda v: bool(PATTERN.match(v)) + COUNTS[v] + (v in TAGS))
            return np.digitize(t["size"], EDGES) + t.town.map(MEAN_AGE) + town_score + START.day + TIMESTAMP.month
        """,
        'feature = Feature(["size", "town"], step)',
    ],
    "fitted feature as a step": [
        'inner = Feature("size", StandardScaler().fit(X[["age"]]))',
        'feature = Feature(["size", "age"], [inner, np.square]).fit(X)',
    ],
    "callable input": ['feature = Feature(lambda t: [c for c in t if c.startswith("si")], None)'],
    "closure variable named feature": [
        "feature = 2\nadd = (lambda feature: lambda s: s + feature)(5)",
        'feature = Feature("size", add)',
    ],
}


@pytest.mark.parametrize("cells", CASES.values(), ids=CASES)
def test_generated_module_returns_the_same_values_as_the_object(run_cells, cells):
    original = run_cells(*cells)
    namespace = {"__name__": "generated"}
    exec(format_source(capture_module(original).source), namespace)
    (generated,) = [value for value in namespace.values() if isinstance(value, type(original))]
    np.testing.assert_array_equal(
        generated.fit_transform(create_houses()), original.fit_transform(create_houses())
    )


def test_generated_module_is_formatted_and_has_only_required_definitions(run_cells):
    original = run_cells(
        "import os\nUNUSED = 1\nMIN_AGE = 10\ndef unrelated(): pass",
        "%colors nocolor\ndef per_year( t ):\n    # New houses count as ten years old.\n"
        "    return np.log(t['size'])/t['age'].clip(lower=MIN_AGE)",
        "feature = Feature(input=['size','age'], transformer=[per_year, StandardScaler(with_std=False)], name='Rate')",
    )
    assert format_source(capture_module(original).source) == textwrap.dedent("""\
        import numpy as np
        from sklearn.preprocessing import StandardScaler

        from ballet import Feature

        MIN_AGE = 10


        def per_year(t):
            # New houses count as ten years old.
            return np.log(t["size"]) / t["age"].clip(lower=MIN_AGE)


        feature = Feature(["size", "age"], [per_year, StandardScaler(with_std=False)], name="Rate")
        """)


def test_code_from_a_local_helper_module_is_copied(run_cells, tmp_path, monkeypatch):
    (tmp_path / "my_helpers.py").write_text("K = 7\ndef scale(s):\n    return s * K\n")
    monkeypatch.syspath_prepend(tmp_path)
    source = capture_module(
        run_cells("from my_helpers import scale\nK = 1", 'feature = Feature("size", scale)')
    ).source
    assert "my_helpers" not in source and "K = 7" in source


@pytest.mark.parametrize(
    ("cell", "expected_pattern"),
    [
        (
            'scaler = StandardScaler().fit(X[["size"]])\nstep = lambda t: scaler.transform(t)',
            "`scaler`.*fitted StandardScaler",
        ),
        (
            'scaler = StandardScaler().fit(X[["size"]])\nstep = scaler.transform',
            "`scaler`.*fitted StandardScaler",
        ),
        ('def step(t): return t - X["size"].mean()', "`X`, which `step` uses.*DataFrame of 400 by 7"),
        ("rng = np.random.default_rng(0)\nstep = lambda t: t + rng.normal()", "`rng`.*Generator"),
        ('step = eval("lambda t: t")', "`step`.*source cannot be found"),
    ],
)
def test_capture_error_names_the_unsupported_object(run_cells, cell, expected_pattern):
    with pytest.raises(CaptureError, match=expected_pattern):
        capture_module(run_cells(cell, 'feature = Feature(["size"], step)'))


def test_precomputed_series_produces_a_target_leakage_warning(run_cells):
    original = run_cells(
        'means = X.groupby("town")["price"].mean()', 'feature = Feature("town", lambda s: s.map(means))'
    )
    assert "`means`" in capture_module(original).notes[0] and "target" in capture_module(original).notes[0]
