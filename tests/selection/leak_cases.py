"""Target leaks and their leak-free counterparts, shared by the tests and `benchmarks.leaks`.

A case is a function of a `DataGenerator`. It runs the real validators in this process, and returns the verdict.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from ballet.ci.acceptance import Acceptance
from ballet.ci.submission import Submission
from ballet.config import Config
from ballet.data.arrays import FeatureMatrix
from ballet.data.dataset import build_dataset
from ballet.feature import Feature, FeatureError
from ballet.verdict import Check
from ballet.workers.checks import CheckInputs, CheckRunner
from ballet.workers.result import ExtractionResult, Report

CANDIDATE, BASELINE, DEPENDENT = (
    f"user_a/feature_{slug}.py" for slug in ("candidate", "baseline", "dependent")
)


def create_table(generator, signal=0.0, **columns):
    """Return `columns`, a column `a`, and a target `y` that increases with `a` and `signal`."""
    a = generator.draw_normal().ravel()
    return pd.DataFrame({**columns, "a": a, "y": generator.create_task(a + signal).target})


def create_acceptance(table):
    problem = "regression" if table["y"].dtype.kind == "f" else "classification"
    config = Config(version=1, package="homes", target="y", problem=problem, data={"path": "table.csv"})
    table = table.reset_index(drop=True)
    return Acceptance(config, build_dataset([(table.drop(columns="y"), table[["y"]])], config, {}))


def create_result(name, values, inputs):
    matrix = np.asarray(values, dtype=float).reshape(len(values), -1)
    return ExtractionResult(Report(inputs=list(inputs)), FeatureMatrix(name, matrix))


def create_verdict(table, result):
    """Return the verdict on a new feature's `result`, in a project whose only feature is the column `a`."""
    before = {BASELINE: create_result(BASELINE, table["a"], ["a"])}
    return create_acceptance(table).create_verdict(Submission(CANDIDATE, "", {}), before, {CANDIDATE: result})


def propose_values(table, values, *inputs):
    return create_verdict(table, create_result(CANDIDATE, values, inputs))


def draw_grouped_table(generator, rows_per_group, effect_scale):
    """Return a table with a column `key` of unequal groups, and each row's true group effect."""
    rng, group_count = generator.rng, round(generator.row_count / rows_per_group)
    codes = rng.choice(group_count, generator.row_count, p=rng.dirichlet(np.full(group_count, 3)))
    effects = effect_scale * rng.standard_normal(group_count)[codes]
    return create_table(generator, effects, key=[f"k{code}" for code in codes]), effects


def compute_smoothed_means(groups):
    return ((groups.sum() + 10 * groups.obj.mean()) / (groups.size() + 10)).round(3)


GROUP_STATISTICS = {
    "rounded means": lambda groups: groups.mean().round(2),
    "smoothed means": compute_smoothed_means,
    "logged means": lambda groups: np.log1p(groups.mean()).round(3),
    "logged smoothed means": lambda groups: np.log(compute_smoothed_means(groups)),
    "ranks of means": lambda groups: groups.mean().rank(),
    "three tiers of means": lambda groups: np.ceil(3 * groups.mean().rank(pct=True)),
    "means of the frequent groups": lambda groups: groups.mean()[groups.size() >= groups.size().median()],
}


def hard_code_group_statistic(generator, statistic, rows_per_group, effect_scale):
    table, _ = draw_grouped_table(generator, rows_per_group, effect_scale)
    lookup = GROUP_STATISTICS[statistic](table.groupby("key")["y"])
    return propose_values(table, table["key"].map(lookup).fillna(-1), "key")


def hard_code_means_of_subset(generator):
    table, _ = draw_grouped_table(generator, 15, 0.3)
    means = table.sample(frac=0.8, random_state=0).groupby("key")["y"].mean()
    return propose_values(table, table["key"].map(means).fillna(table["y"].mean()), "key")


def hard_code_means_of_pairs(generator):
    table = create_table(generator, left=generator.draw_categories(12), right=generator.draw_categories(10))
    return propose_values(
        table, table.groupby(["left", "right"])["y"].transform("mean").round(2), "left", "right"
    )


def hard_code_means_of_bins(generator):
    x = generator.draw_normal().ravel()
    table = create_table(generator, 0.5 * np.sin(2 * x), x=x)
    return propose_values(table, table.groupby(pd.qcut(x, 20))["y"].transform("mean").round(2), "x")


def hard_code_means_with_offset(generator):
    table, _ = draw_grouped_table(generator, 5, 0)
    table["x"] = generator.draw_normal().ravel()
    means = table.groupby("key")["y"].transform("mean")
    return propose_values(table, means + 0.3 * means.std() * table["x"], "key", "x")


def hard_code_means_times_column(generator):
    table, _ = draw_grouped_table(generator, 50, 0.5)
    table["area"] = generator.rng.uniform(50, 100, generator.row_count)
    rates = (table["y"] / table["area"]).groupby(table["key"]).transform("mean").round(5)
    return propose_values(table, rates * table["area"], "key", "area")


def look_up_external_data(generator, rows_per_group, transform=np.asarray):
    """The table holds each group's true effect, which is the closest that external data can be to the means."""
    table, effects = draw_grouped_table(generator, rows_per_group, 1)
    return propose_values(table, transform(effects), "key")


def map_ordinal_scale(generator):
    grades = generator.draw_categories(8)
    table = create_table(generator, 0.2 * grades, grade=[f"g{grade}" for grade in grades])
    return propose_values(table, grades, "grade")


def look_up_external_data_in_panel(generator):
    """Every store has a row in every month, so the stores' large effects cancel in each month's mean."""
    stores, months = np.divmod(np.arange(generator.row_count), 30)
    price_index = generator.rng.standard_normal(30)[months]
    signal = price_index + 4 * generator.rng.standard_normal(stores.max() + 1)[stores]
    return propose_values(create_table(generator, signal, store=stores, month=months), price_index, "month")


def draw_linear_table(generator, input_count):
    """Return a table with `input_count` further columns, their names, and their true linear predictor."""
    names = [f"x{index}" for index in range(input_count)]
    inputs = generator.draw_normal(input_count)
    signal = inputs @ generator.rng.standard_normal(input_count) / np.sqrt(input_count)
    return create_table(generator, signal, **dict(zip(names, inputs.T, strict=True))), names, signal


def hard_code_coefficients(generator, input_count, is_penalized=False):
    table, names, _ = draw_linear_table(generator, input_count)
    if table["y"].dtype.kind == "f":
        model = Ridge(alpha=100) if is_penalized else LinearRegression()
    else:
        model = LogisticRegression(alpha=20 if is_penalized else 1e-6)
    coefficients = model.fit(table[names], table["y"]).coef_.T
    return propose_values(table, table[names] @ coefficients.round(3), *names)


def apply_published_formula(generator, input_count):
    table, names, signal = draw_linear_table(generator, input_count)
    return propose_values(table, signal, *names)


def sort_by_target(generator, group_count, is_ascending=True):
    """Return a table sorted by `region` and the target, with a column `id` that was assigned afterward."""
    x = generator.draw_normal().ravel()
    table = create_table(generator, 2 * x, x=x, region=generator.draw_categories(group_count))
    table = table.sort_values(["region", "y"], ascending=[True, is_ascending], ignore_index=True)
    return table.assign(id=table.index + 1000)


def propose_id(generator, group_count, is_ascending=True, is_shuffled=False):
    table = sort_by_target(generator, group_count, is_ascending)
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    return propose_values(table, table["id"], "id")


def propose_ticket_number(generator):
    table = sort_by_target(generator, 3)
    table["ticket"] = 3 * table["id"] + generator.rng.integers(100, size=len(table))
    return propose_values(table, np.log(table["ticket"]), "ticket")


def propose_position_in_group(generator):
    table = sort_by_target(generator, 10)
    table["number"] = table.groupby("region").cumcount()
    return propose_values(table, table["number"], "number")


def propose_id_bins(generator):
    table = sort_by_target(generator, 2)
    return propose_values(table, pd.get_dummies(pd.qcut(table["id"], 12)), "id")


def propose_id_with_appended_rows(generator):
    table = sort_by_target(generator, 1)
    appended_rows = table.sample(frac=0.2, random_state=0)
    table = pd.concat([table.drop(appended_rows.index), appended_rows]).assign(id=np.arange(len(table)))
    return propose_values(table, table["id"], "id")


def propose_leak_free_column(generator, sort_keys, inputs=("x",)):
    table = sort_by_target(generator, 4).sort_values(sort_keys).assign(id=np.arange(generator.row_count))
    return propose_values(table, table["x"], *inputs)


def propose_time_trend(generator, series_count):
    days = np.arange(generator.row_count) % (generator.row_count // series_count)
    return propose_values(create_table(generator, 3 * days / days.std(), day=days), days, "day")


def edit_imported_feature(generator, edit):
    """Replace the feature `area` by `edit(table)`, in a project where another feature compares it with 1100."""
    area, k = np.exp(7 + 0.5 * generator.draw_normal().ravel()), generator.draw_normal().ravel()
    measured_area = area * np.exp(0.1 * generator.draw_normal().ravel())
    table = create_table(
        generator, np.log(area) + 2 * (area > 1100) * k, area=area, measured=measured_area, k=k
    )
    before, after = (
        {
            BASELINE: create_result(BASELINE, table["a"], ["a"]),
            CANDIDATE: create_result(CANDIDATE, values, ["area", "measured"]),
            DEPENDENT: create_result(DEPENDENT, (values > 1100) * table["k"], ["area", "measured", "k"]),
        }
        for values in (table["measured"], edit(table))
    )
    return create_acceptance(table).create_verdict(
        Submission(CANDIDATE, "new", {CANDIDATE: "old"}), before, after
    )


def compute_cost_by_batch(trips):
    return trips["minutes"] * (10 if (trips["mode"] == 3).all() else trips["mode"])


def compute_cost_by_row(trips):
    return trips["minutes"] * trips["mode"].where(trips["mode"] != 3, 10)


def propose_function(generator, function):
    """Run the API checks on a feature that applies `function`, and then the acceptance test."""
    mode, minutes = generator.draw_categories(12) + 1, generator.rng.uniform(5, 90, generator.row_count)
    table = create_table(generator, mode * minutes / 200, mode=mode, minutes=minutes)
    dataset, report = create_acceptance(table).dataset, Report()
    runner = CheckRunner(
        CheckInputs(dataset.table, dataset.target, dataset.task.folds, dataset.context), report
    )
    try:
        runner.run_checks(Feature(["mode", "minutes"], function), run_all_checks=True)
    except FeatureError as error:
        report.checks.append(Check(group="api", name=runner.current_check, passed=False, cause=str(error)))
    return create_verdict(table, ExtractionResult(report, FeatureMatrix(CANDIDATE, runner.values)))


# By kind of leak, and then by variant.
LEAKS = {
    "hard-coded statistics": {
        **{
            f"{statistic}, {description}": partial(
                hard_code_group_statistic, statistic=statistic, rows_per_group=size, effect_scale=scale
            )
            for description, size, scale in [("small noise groups", 3, 0), ("large real groups", 50, 0.5)]
            for statistic in GROUP_STATISTICS
        },
        "means of five groups": partial(
            hard_code_group_statistic, statistic="rounded means", rows_per_group=300, effect_scale=1
        ),
        "means per area, times the area": hard_code_means_times_column,
        "means of 80% of the rows": hard_code_means_of_subset,
        "means of pairs of columns": hard_code_means_of_pairs,
        "means of bins": hard_code_means_of_bins,
        "means plus another column": hard_code_means_with_offset,
    },
    "hard-coded coefficients": {
        "6 inputs": partial(hard_code_coefficients, input_count=6),
        "60 inputs": partial(hard_code_coefficients, input_count=60),
        "30 inputs, penalized": partial(hard_code_coefficients, input_count=30, is_penalized=True),
    },
    "row order": {
        "ID, sorted": partial(propose_id, group_count=1),
        "ID, sorted within groups": partial(propose_id, group_count=4),
        "ID, descending within groups": partial(propose_id, group_count=6, is_ascending=False),
        "ID, shuffled afterward": partial(propose_id, group_count=4, is_shuffled=True),
        "ID, unsorted rows appended": propose_id_with_appended_rows,
        "one-hot bins of the ID": propose_id_bins,
        "ticket number with jitter": propose_ticket_number,
        "position within the group": propose_position_in_group,
    },
    "edit": {
        "logarithm": partial(edit_imported_feature, edit=lambda table: np.log(table["measured"])),
        "other unit": partial(edit_imported_feature, edit=lambda table: 2 * table["measured"]),
    },
    "batch": {"branch on .all()": partial(propose_function, function=compute_cost_by_batch)},
}
LEAK_FREE_FEATURES = {
    "hard-coded statistics": {
        "external data, small groups": partial(look_up_external_data, rows_per_group=3),
        "external data, large groups": partial(look_up_external_data, rows_per_group=50),
        "ranks of external data": partial(
            look_up_external_data,
            rows_per_group=100,
            transform=lambda external_values: pd.Series(external_values).rank(method="dense"),
        ),
        "tiers of external data": partial(look_up_external_data, rows_per_group=50, transform=np.round),
        "external data in a balanced panel": look_up_external_data_in_panel,
        "ordinal scale": map_ordinal_scale,
    },
    "hard-coded coefficients": {
        "true formula, 6 inputs": partial(apply_published_formula, input_count=6),
        "true formula, 60 inputs": partial(apply_published_formula, input_count=60),
    },
    "row order": {
        "table sorted by the feature": partial(propose_leak_free_column, sort_keys=["x"]),
        "table sorted by the target": partial(propose_leak_free_column, sort_keys=["region", "y"]),
        "sorted by target, then feature": partial(propose_leak_free_column, sort_keys=["y", "x"]),
        "lookup by the ID": partial(propose_leak_free_column, sort_keys=["region", "y"], inputs=["id"]),
        "trend in time": partial(propose_time_trend, series_count=1),
        "trend in a panel": partial(propose_time_trend, series_count=20),
    },
    "edit": {
        "more accurate values": partial(edit_imported_feature, edit=lambda table: table["area"]),
        "rounded values": partial(edit_imported_feature, edit=lambda table: table["measured"].round()),
    },
    "batch": {"the same condition by row": partial(propose_function, function=compute_cost_by_row)},
}
