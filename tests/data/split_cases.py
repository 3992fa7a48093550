"""Leaks through the split and through side tables, and their leak-free counterparts.

The tests and `benchmarks.leaks` share them. A case is a function of a `DataGenerator`. It runs the real API
checks and the acceptance test in this process, and returns the verdict.
"""

from functools import partial

import numpy as np
import pandas as pd

from ballet.ci.acceptance import Acceptance
from ballet.ci.submission import Submission
from ballet.config import Config
from ballet.data.arrays import FeatureMatrix
from ballet.data.context import get_fit_context
from ballet.data.dataset import build_dataset, separate_target
from ballet.eng import Aggregate, BaseTransformer, Lookup, NullFiller
from ballet.eng.external import OneHotEncoder, SimpleImputer, StandardScaler, TargetEncoder
from ballet.feature import Feature, FeatureError
from ballet.verdict import Check
from ballet.workers.checks import CheckInputs, CheckRunner
from ballet.workers.result import ExtractionResult, Report

CANDIDATE, BASELINE = "user_a/feature_candidate.py", "user_a/feature_baseline.py"
EMPTY = frozendict()
TIME_SPLIT = {"by": "time", "column": "t"}


def propose_feature(table, feature, side_tables=EMPTY, *, split=EMPTY, exclude=(), sources=EMPTY):
    """Return the verdict on `feature`, in a project whose only feature is the column `a`."""
    problem = "regression" if table["y"].dtype.kind == "f" else "classification"
    declarations = {name: {"path": "side.csv", **sources.get(name, {})} for name in side_tables}
    data = {"path": "table.csv", "tables": declarations}
    config = Config(
        version=1, package="p", target="y", problem=problem, split=dict(split), exclude=exclude, data=data
    )
    table = table.reset_index(drop=True)
    parts = [table[:-400], table[-400:]] if config.split.by == "holdout" else [table]
    dataset = build_dataset([separate_target(part, "y") for part in parts], config, dict(side_tables))
    inputs = CheckInputs(dataset.table, dataset.target, dataset.task.folds, dataset.context, dataset.timeline)
    runner = CheckRunner(inputs, Report())
    try:
        runner.run_checks(feature, run_all_checks=True)
    except FeatureError as error:
        runner.report.checks.append(
            Check(group="api", name=runner.current_check, passed=False, cause=str(error))
        )
    values = FeatureMatrix(CANDIDATE, runner.values, runner.report.out_of_fold)
    baseline = ExtractionResult(Report(inputs=["a"]), FeatureMatrix(BASELINE, table[["a"]].to_numpy()))
    return Acceptance(config, dataset).create_verdict(
        Submission(CANDIDATE, "", {}),
        {BASELINE: baseline},
        {CANDIDATE: ExtractionResult(runner.report, values)},
    )


def create_table(generator, signal, **columns):
    """Return `columns`, a column `a`, and a target `y` that increases with `a` and `signal`."""
    a = generator.draw_normal().ravel()
    return pd.DataFrame({**columns, "a": a, "y": generator.create_task(a + np.asarray(signal)).target})


def encode_target(column):
    return Feature([column], TargetEncoder())


def propose_on_duplicates(generator, feature, difference=None, effect_scale=0):
    """`street` has many values and an effect of `effect_scale`; `noise` has none; `b` has a real one."""
    rng, b = generator.rng, generator.draw_normal().ravel()
    codes = generator.draw_categories(100 if effect_scale else generator.row_count)
    signal = b + effect_scale * rng.standard_normal(generator.row_count)[codes]
    table = create_table(
        generator, signal, b=b, street=[f"s{code}" for code in codes], noise=rng.random(len(b))
    )
    table = table.iloc[
        rng.permutation(np.repeat(np.arange(len(table)), rng.choice([1, 1, 2, 4], len(table))))
    ]
    if difference == "identifier":
        table = table.assign(ticket=[f"T{number}" for number in rng.permutation(len(table))])
    elif difference == "excluded":
        table = table.assign(batch=rng.integers(20, size=len(table)))
    return propose_feature(table, feature, exclude=["batch"] * (difference == "excluded"))


def create_panel(generator, name="patient", is_balanced=True, rows_per_entity=10):
    """The target clusters by the column `name`. `noise` and `group_code` are constant within it."""
    rng, count = generator.rng, generator.row_count // rows_per_entity
    codes = np.arange(generator.row_count) % count if is_balanced else generator.draw_categories(count)
    dose = generator.draw_normal().ravel()
    codes = rng.permutation(codes)
    return create_table(
        generator,
        1.5 * rng.standard_normal(count)[codes] + dose,
        **{name: [f"E{code}" for code in codes]},
        dose=dose,
        noise=rng.standard_normal(count)[codes],
        drifting=rng.standard_normal(count)[codes] + 0.1 * rng.standard_normal(len(codes)),
    )


def propose_on_panel(generator, feature, split=EMPTY, exclude=(), **options):
    return propose_feature(create_panel(generator, **options), feature, split=split, exclude=exclude)


def propose_neighborhood(generator):
    codes = generator.draw_categories(60)
    effects = generator.rng.standard_normal(60)[codes]
    table = create_table(generator, effects, neighborhood=[f"N{code}" for code in codes])
    return propose_feature(table, encode_target("neighborhood"))


def create_history(generator, key_count=150):
    """Return hourly rows whose target depends on their key `k`, and the side tables `history` and `towns`."""
    keys, effects = generator.draw_categories(key_count), generator.rng.standard_normal(key_count)
    times = pd.date_range("2024", periods=generator.row_count, freq="h")
    offer = generator.draw_normal().ravel()
    table = create_table(generator, effects[keys] + 0.7 * offer, t=times, k=keys)
    side_tables = {
        "history": pd.DataFrame({"at": times, "k": keys, "outcome": table["y"]}).sample(
            frac=1, random_state=0
        ),
        "offers": pd.DataFrame({"at": times, "k": keys, "offer": offer}),
        "towns": pd.DataFrame({"k": range(key_count), "wealth": effects}),
    }
    return table, side_tables


class HistoryMean(BaseTransformer):
    """A contributed step: the mean outcome of each key, before the row's time if `is_timed`."""

    def __init__(self, is_timed):
        self.is_timed = is_timed

    def fit(self, X, y=None):
        self.history_ = get_fit_context().tables["history"].sort_values("at")
        return self

    def transform(self, X):
        history = self.history_
        if not self.is_timed:
            return X["k"].map(history.groupby("k")["outcome"].mean())
        groups = history.groupby("k")["outcome"]
        means = history.assign(mean=groups.cumsum() / (groups.cumcount() + 1))
        rows = X.assign(position=range(len(X))).sort_values("t")
        joined = pd.merge_asof(rows, means, left_on="t", right_on="at", by="k", allow_exact_matches=False)
        return joined.sort_values("position")["mean"].to_numpy()


def shift_time(rows, hours):
    return rows.assign(t=rows["t"] + pd.Timedelta(hours=hours))


def aggregate_history(statistic="mean", hours=0, **options):
    step = Aggregate("history", "outcome", statistic, time="at", **options)
    shift = [partial(shift_time, hours=hours)] if hours else []
    return Feature(["k", "t"], [*shift, step, SimpleImputer(), StandardScaler()])


def propose_on_history(generator, feature, split=TIME_SPLIT, is_declared=True):
    table, side_tables = create_history(generator)
    sources = {
        "history": {"time": "at"},
        "offers": {"time": "at", "inclusive": True},
        "towns": {"time": False},
    }
    return propose_feature(table, feature, side_tables, split=split, sources=sources if is_declared else {})


def create_cases(function, **variants):
    """Map each variant's name to `function` with the variant's feature, or with its (feature, options) pair."""
    pairs = {name: value if isinstance(value, tuple) else (value, {}) for name, value in variants.items()}
    return {
        name.replace("_", " "): partial(function, feature=feature, **options)
        for name, (feature, options) in pairs.items()
    }


TIMELESS_MEAN = Feature("k", [Aggregate("history", "outcome"), NullFiller()])
TOWN_LOOKUP = Feature("k", [Lookup("towns", "wealth"), NullFiller()])
UNDECLARED, RANDOM, HOLDOUT = {"is_declared": False}, {"split": {}}, {"split": {"by": "holdout"}}

# By kind of leak, and then by variant.
LEAKS = {
    "duplicate rows": create_cases(
        propose_on_duplicates,
        encoded_noise=encode_target("street"),
        encoded_noise_with_new_identifiers=(encode_target("street"), {"difference": "identifier"}),
        encoded_noise_with_an_excluded_column=(encode_target("street"), {"difference": "excluded"}),
        numeric_noise=Feature("noise", None),
    ),
    "repeated entities": create_cases(
        propose_on_panel,
        target_encoding=encode_target("patient"),
        target_encoding_of_two_rows_each=(encode_target("patient"), {"rows_per_entity": 2}),
        one_hot_encoding=Feature(["patient"], OneHotEncoder()),
        constant_noise=(Feature("noise", None), {"is_balanced": False}),
        nearly_constant_noise=Feature("drifting", None),
        encoded_attribute_of_an_excluded_entity=(encode_target("noise"), {"exclude": ["patient"]}),
        column_without_a_descriptive_name=(encode_target("q"), {"name": "q"}),
        noise_under_the_inferred_split=(
            Feature("noise", None),
            {"split": {"by": "group", "column": "patient"}},
        ),
    ),
    "side tables": create_cases(
        propose_on_history,
        no_time=TIMELESS_MEAN,
        no_time_and_undeclared=(TIMELESS_MEAN, UNDECLARED),
        no_time_in_a_random_split=(TIMELESS_MEAN, RANDOM | UNDECLARED),
        no_time_in_a_holdout_split=(TIMELESS_MEAN, HOLDOUT),
        no_time_in_a_contributed_class=Feature(["k", "t"], [HistoryMean(is_timed=False), SimpleImputer()]),
        own_label_in_a_mean=aggregate_history(inclusive=True),
        own_label_in_a_maximum=aggregate_history("max", inclusive=True),
        own_label_in_a_median=aggregate_history("median", inclusive=True),
        own_label_in_a_windowed_sum=(aggregate_history("sum", inclusive=True, window="7D"), UNDECLARED),
        time_shifted_by_an_hour=aggregate_history(hours=1),
        time_shifted_by_a_week=(aggregate_history(hours=168), RANDOM),
    ),
}
LEAK_FREE_FEATURES = {
    "duplicate rows": create_cases(
        propose_on_duplicates,
        real_column=(Feature("b", None), {"difference": "identifier"}),
        encoded_real_category=(encode_target("street"), {"effect_scale": 1}),
    ),
    "repeated entities": {
        **create_cases(
            propose_on_panel,
            column_that_varies_within_entities=Feature("dose", None),
            encoding_in_a_confirmed_random_split=(encode_target("patient"), {"split": {"confirmed": True}}),
        ),
        "encoded neighborhood": propose_neighborhood,
    },
    "side tables": create_cases(
        propose_on_history,
        earlier_rows=aggregate_history(),
        earlier_rows_and_undeclared=(aggregate_history(window="30D"), UNDECLARED),
        earlier_rows_in_a_random_split=(aggregate_history(), RANDOM),
        time_shifted_back=aggregate_history(hours=-24, inclusive=True),
        contributed_class=Feature(["k", "t"], [HistoryMean(is_timed=True), SimpleImputer()]),
        static_lookup=TOWN_LOOKUP,
        static_lookup_and_undeclared=(TOWN_LOOKUP, UNDECLARED),
        inclusive_table=Feature(
            ["k", "t"], [Lookup("offers", "offer", time="at", inclusive=True), NullFiller()]
        ),
    ),
}
