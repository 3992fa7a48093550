"""Target leaks need review and their leak-free counterparts do not, in process and through the commands."""

import numpy as np
import pandas as pd
import pytest

from ballet.ci.actions.validation import evaluate_artifacts, write_accepted_artifact, write_candidate_artifact
from ballet.data.arrays import FeatureMatrix
from ballet.lifecycle.plan import Plan
from ballet.project import Project
from ballet.selection import FeatureSelector
from ballet.selection.leaks.inputs import FeatureInputs
from ballet.verdict import Verdict
from tests.conftest import create_feature_source, create_project
from tests.selection import leak_cases
from tests.selection.synthetic import create_generator, create_random_task, create_target_encoding

EXPECTED_ADVICE = {
    "hard-coded statistics": "TargetEncoder()",
    "hard-coded coefficients": "`y` argument",
    "row order": "`exclude`",
    "edit": f"makes {leak_cases.DEPENDENT} worse",
}


@pytest.mark.parametrize("target_type", ["regression", "two classes"])
class TestCases:
    @pytest.mark.parametrize(
        ("kind", "variant"),
        [(kind, variant) for kind in EXPECTED_ADVICE for variant in leak_cases.LEAKS[kind]],
    )
    def test_leak_needs_review_with_advice(self, kind, variant, target_type):
        verdict = leak_cases.LEAKS[kind][variant](create_generator(target_type, 1_500))
        assert verdict.needs_review
        assert EXPECTED_ADVICE[kind] in verdict.review_reasons[0]

    @pytest.mark.parametrize(
        ("kind", "variant"),
        [(kind, variant) for kind, variants in leak_cases.LEAK_FREE_FEATURES.items() for variant in variants],
    )
    def test_leak_free_feature_is_accepted_without_review(self, kind, variant, target_type):
        verdict = leak_cases.LEAK_FREE_FEATURES[kind][variant](create_generator(target_type, 1_500))
        assert verdict.accepted
        assert verdict.review_reasons == []


def test_multinomial_coefficients_need_review():
    assert leak_cases.hard_code_coefficients(create_generator("five classes", 1_500), 6).needs_review


def test_ranks_of_hard_coded_medians_need_review():
    table, _ = leak_cases.draw_grouped_table(create_generator(row_count=3_000), 50, 0.5)
    ranks = table.groupby("key")["y"].median().rank()
    assert leak_cases.propose_values(table, table["key"].map(ranks), "key").needs_review


def test_integer_feature_equal_to_the_medians_of_a_discrete_target_needs_no_review():
    generator = create_generator(row_count=3_000)
    grades = generator.draw_categories(8)
    target = grades + generator.rng.poisson(3, len(grades)) - 3.0
    selector = FeatureSelector(create_random_task(target, "regression"))
    assert selector.detect_leakage(FeatureMatrix("grades", grades[:, None] * 1.0)) == []


@pytest.mark.parametrize("width", [1, 10])
def test_extreme_values_do_not_overflow(width):
    generator = create_generator()
    matrix = generator.draw_normal(width)
    selector = FeatureSelector(generator.create_task(matrix[:, 0]))
    matrix[:5] = np.finfo(float).max
    inputs = FeatureInputs(pd.DataFrame({"a": matrix[:, 0], "b": matrix[::-1, 0]}), ["a", "b"])
    with np.errstate(over="raise", invalid="raise"):
        assert (
            selector.detect_leakage(FeatureMatrix("extreme", np.sign(matrix) * np.abs(matrix) ** 0.9), inputs)
            == []
        )


def test_means_are_detected_in_a_table_larger_than_the_sample():
    table, _ = leak_cases.draw_grouped_table(create_generator(row_count=100_000), 500, 0.3)
    means = FeatureMatrix("means", table.groupby("key")[["y"]].transform("mean").to_numpy())
    selector = FeatureSelector(create_random_task(table["y"].to_numpy(), "regression"))
    assert "TargetEncoder()" in selector.detect_leakage(means)[0]


def test_out_of_fold_target_encoding_needs_no_review():
    generator = create_generator()
    codes = generator.draw_categories(40)
    task = generator.create_task(generator.rng.standard_normal(40)[codes])
    assessment = FeatureSelector(task).assess(create_target_encoding(codes, task))
    assert (assessment.accepted, assessment.review_reasons) == (True, [])


def test_target_standardized_within_groups_needs_no_review():
    table, _ = leak_cases.draw_grouped_table(create_generator(), 10, 0)
    table["y"] -= table.groupby("key")["y"].transform("mean")
    offsets = pd.factorize(table["key"])[0] % 7
    feature = FeatureMatrix("offsets", offsets[:, None].astype(float))
    selector = FeatureSelector(create_random_task(table["y"].to_numpy(), "regression"))
    assert selector.detect_leakage(feature, FeatureInputs(table, ["key"])) == []


def test_mostly_increasing_series_are_not_treated_as_sorted():
    steps = np.random.default_rng(0).normal(1.7, 1, (30, 50))
    table = pd.DataFrame({"year": np.tile(np.arange(1970, 2020), 30), "y": steps.cumsum(axis=1).ravel()})
    selector = FeatureSelector(create_random_task(table["y"].to_numpy(), "regression"))
    assert not selector.is_row_number_column(table["year"])


def create_randomly_split_project(directory, table):
    checkout = create_project(directory, table, "y")
    checkout.configure(split={"by": "random"})
    return checkout


class TestCommands:
    AREA, NESTED = "user_a/feature_area.py", "user_b/feature_nested.py"

    def assert_merge_is_flagged(self, checkout, name, source, expected_text):
        checkout.propose("proposal", {name: source})
        tip = checkout.git("rev-parse", "main")
        assert expected_text in checkout.ballet("merge", "proposal").text
        assert checkout.git("rev-parse", "main") == tip

    def test_means_in_a_project_module_are_flagged_and_external_data_merge(self, tmp_path):
        table, effects = leak_cases.draw_grouped_table(create_generator(row_count=600), 10, 1)
        checkout = create_randomly_split_project(tmp_path, table)
        means = table.groupby("key")["y"].mean().round(2).to_dict()
        external_values = dict(zip(table["key"], effects.tolist(), strict=True))
        (checkout.root / "src/homes/lookups.py").write_text(
            f"MEANS = {means}\nEXTERNAL_VALUES = {external_values}\n"
        )
        checkout.commit()
        hard_coded_source, leak_free_source = (
            create_feature_source(
                f'"key", lambda keys: keys.map({name}).fillna(0)', f"from homes.lookups import {name}"
            )
            for name in ("MEANS", "EXTERNAL_VALUES")
        )
        self.assert_merge_is_flagged(
            checkout, "user_a/feature_means.py", hard_coded_source, "TargetEncoder()"
        )
        checkout.propose("external_values", {"user_a/feature_external_values.py": leak_free_source})
        assert checkout.ballet("merge", "external_values").status == 0
        assert (checkout.contrib / "user_a/feature_external_values.py").exists()

    def test_id_of_a_sorted_table_is_flagged_marked_and_not_suggested(self, tmp_path):
        table = leak_cases.sort_by_target(create_generator(row_count=400), 3)
        checkout = create_randomly_split_project(tmp_path, table)
        self.assert_merge_is_flagged(
            checkout, "user_a/feature_id.py", create_feature_source('"id", None'), "row order"
        )
        columns = checkout.ballet("features", "--json").json["unused_columns"]
        assert [column["name"] for column in columns if column["may_leak"]] == ["id"]
        checkout.ballet("suggest", "--user", "a", "--output", tmp_path / "suggestions")
        sources = [path.read_text() for path in (tmp_path / "suggestions").rglob("feature_*.py")]
        assert sources
        assert not any('"id"' in source for source in sources)

    def test_stage_that_hard_codes_means_is_flagged(self, tmp_path):
        table, _ = leak_cases.draw_grouped_table(create_generator(row_count=600), 5, 0)
        checkout = create_randomly_split_project(tmp_path, table.assign(b=np.arange(600.0) % 7))
        checkout.accept({"user_a/feature_b.py": create_feature_source('"b", None')})
        source = (
            f"from ballet import Stage\nMEANS = {table.groupby('key')['y'].mean().round(2).to_dict()}\n"
            "stage = Stage(lambda table: table.assign(b=table['key'].map(MEANS).fillna(0)))\n"
        )
        self.assert_merge_is_flagged(checkout, "user_a/stage_means.py", source, "TargetEncoder()")

    def test_edit_that_degrades_an_importer_is_flagged_locally_and_in_the_workflow_jobs(self, tmp_path):
        generator = create_generator(row_count=500)
        area, k = np.exp(7 + generator.draw_normal().ravel()), generator.draw_normal().ravel()
        table = leak_cases.create_table(generator, np.log(area) + 3 * (area > 1100) * k, area=area, k=k)
        checkout = create_randomly_split_project(tmp_path, table)
        nested_source = create_feature_source(
            '["area", "k"], [("area", area), lambda table: (table["area"] > 1100) * table["k"]]',
            "from homes.features.contrib.user_a.feature_area import feature as area",
        )
        checkout.accept({self.AREA: create_feature_source('"area", None'), self.NESTED: nested_source})
        edited_source, expected_text = create_feature_source('"area", np.log'), f"makes {self.NESTED} worse"
        self.assert_merge_is_flagged(checkout, self.AREA, edited_source, expected_text)

        project = Project(checkout.root)
        verdict = Verdict(checks=[], contribution=self.AREA, base=checkout.git("rev-parse", "main"))
        plan = Plan(kind="contribution", pull=1, verdict=verdict, blob="0")
        accepted_digest = write_accepted_artifact(project, plan, tmp_path)
        checkout.write(self.AREA, edited_source)
        candidate_digest = write_candidate_artifact(project, plan, tmp_path)
        verdict = evaluate_artifacts(project, plan, tmp_path, accepted_digest, candidate_digest)
        assert verdict.needs_review
        assert expected_text in verdict.review_reasons[0]
