"""What version 1 stored opens with equal values. `fixtures/version_1/README.md` describes the files."""

import csv
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from ballet import Project
from ballet.autoeda import Policy
from ballet.autoeda.logs import read_log
from ballet.lifecycle.joblog import read_result
from ballet.verdict import Pruning, Verdict

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/version_1"
CONTRIB_PATH = "src/homes/features/contrib"
PRUNED_FEATURE = "user_a/feature_large.py"
AREA_FEATURE = "user_b/feature_area.py"


def read_fixture(relative_path):
    return (FIXTURE_DIRECTORY / relative_path).read_bytes()


def load_json(relative_path):
    return json.loads(read_fixture(relative_path))


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def select_keys(actual, expected):
    """Drop from `actual`, at any depth, the keys that `expected` lacks: later releases may add keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_keys(actual[key], value) for key, value in expected.items() if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [select_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def assert_contains(actual, expected):
    assert select_keys(actual, expected) == expected


def dump_model(model):
    return json.loads(model.model_dump_json(by_alias=True))


def list_typed_paths(document, path=""):
    """Return the path and JSON type of every non-null value, without list indices."""
    if isinstance(document, dict):
        return {item for key, value in document.items() for item in list_typed_paths(value, f"{path}.{key}")}
    if isinstance(document, list):
        return {(path, list)}.union(*(list_typed_paths(value, f"{path}[]") for value in document))
    return set() if document is None else {(path, float if type(document) is int else type(document))}


def assert_same_schema(actual, expected):
    assert list_typed_paths(expected) - list_typed_paths(actual) == set()


def run_git(directory, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=directory, text=True).strip()


@pytest.fixture
def project_directory(tmp_path):
    run_git(tmp_path, "clone", "--quiet", FIXTURE_DIRECTORY / "project.bundle", "homes")
    return tmp_path / "homes"


def open_config(name, directory):
    shutil.copy(FIXTURE_DIRECTORY / f"config/{name}.yml", directory / "ballet.yml")
    return dump_model(Project.find(directory).config)


@pytest.mark.parametrize("name", ["every_section", "nested_rules"])
def test_config_keeps_every_value(name, tmp_path):
    assert_contains(open_config(name, tmp_path), yaml.safe_load(read_fixture(f"config/{name}.yml")))


def test_config_keeps_bare_paths_and_documented_defaults(tmp_path):
    expected = {
        "split": {"by": "holdout", "folds": 5},
        "data": {
            "env": "HOMES_TRAIN",
            "holdout": {"path": "data/holdout.csv"},
            "tables": {"visits": {"path": "data/visits.csv"}},
            "publish": False,
        },
        "selection": {"rule": "gfssf", "prune": True},
        "github": {"bot": "workflow", "auto_merge": False, "auto_close": False, "pruning": "pull_request"},
    }
    assert_contains(open_config("bare_paths", tmp_path), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("accepted", ("accepted", None, False, False)),
        ("edit", ("accepted", None, False, True)),
        ("needs_review", ("accepted", None, True, False)),
        ("rejected_structure", ("rejected", "structure", False, False)),
        ("rejected_api", ("rejected", "api", False, False)),
        ("rejected_acceptance", ("rejected", "acceptance", False, False)),
    ],
)
def test_verdict_opens_with_every_value(name, expected):
    stored = read_fixture(f"records/verdict_{name}.json")
    verdict = Verdict.model_validate_json(stored)
    assert (verdict.verdict, verdict.failed_check, verdict.needs_review, verdict.edit) == expected
    assert_contains(dump_model(verdict), json.loads(stored))


def load_pruning_record():
    """Return the output of `ballet prune --json` without `applied`, which only the command reports."""
    return {key: value for key, value in load_json("records/pruning.json").items() if key != "applied"}


def test_pruning_opens_with_every_value():
    pruning = Pruning.model_validate_json(read_fixture("records/pruning.json"))
    assert [(removal.name, removal.redundant_with) for removal in pruning.removals] == [
        (PRUNED_FEATURE, [AREA_FEATURE])
    ]
    assert_contains(dump_model(pruning), load_pruning_record())


def test_job_log_gives_its_verdict():
    verdict = load_json("records/verdict_accepted.json")
    assert verdict["printed"] == "##[group] é\n"
    expected = {"run": 4021, "attempt": 2, "pull": 7, "verdict": verdict, "pruning": None}
    assert_contains(dump_model(read_result(read_fixture("records/job_verdict.log"))), expected)


def test_job_log_gives_its_pruning():
    expected = {"run": 4021, "attempt": 2, "pull": None, "verdict": None, "pruning": load_pruning_record()}
    assert_contains(dump_model(read_result(read_fixture("records/job_pruning.log"))), expected)


def test_metrics_history_opens_with_every_value(ballet, project_directory):
    history = ballet("metrics", "--history", "--json", cwd=project_directory).json["history"]
    assert [(record["commit"][:7], record["information"]) for record in history] == [
        ("8b33ccc", 0.27449374925413456),
        ("a48c79a", 0.37261704293511266),
    ]
    assert_contains(history, load_json("records/metrics_second.json")["history"])


def test_new_metrics_record_has_the_version_1_keys(ballet, project_directory):
    expected = load_json("records/metrics_second.json")
    actual = ballet("metrics", "--json", cwd=project_directory).json
    assert_same_schema(actual, expected)
    assert_contains(actual, {key: expected[key] for key in ("scorer", "split", "folds", "rows", "recorded")})
    assert_contains(actual["compactness"], {"features": 2, "width": 4, "inputs": 2, "columns": 5})
    assert actual["scores"][0]["features"]["mean"] == pytest.approx(0.54, abs=0.05)
    assert_contains(actual["history"][0], expected["history"][0])


def test_site_reads_the_pruning_trailer(ballet, project_directory):
    trailer = f"Ballet-Pruned: v1 {PRUNED_FEATURE} {AREA_FEATURE}"
    assert run_git(project_directory, "log", "-1", "--format=%(trailers)") == trailer
    result = ballet("site", cwd=project_directory)
    assert result.status == 0, result.text
    page = (project_directory / "site/index.html").read_text()
    section = re.search(r'<section id="pruned">.*?<li>(.*?)</li>', page, re.DOTALL)[1]
    cause, reason = html.unescape(re.sub(r"<[^>]+>", "", section)).lower().split("what it says is now")
    assert re.search(r"large.*area", cause, re.DOTALL)
    assert "by 0.03% (give or take 0.009%), and a cut of 0.30% was needed" in reason


def test_template_update_reads_the_template_trailer(ballet, project_directory):
    # A rendering that lacks README.md always has an update, which the answers in the trailer must fill.
    first_commit = load_json("records/commits.json")[0].split()[0]
    run_git(project_directory, "reset", "--hard", first_commit)
    run_git(project_directory, "rm", "README.md")
    run_git(project_directory, "commit", "--amend", "--no-edit")
    result = ballet("update-project-template", "--json", cwd=project_directory)
    assert result.status == 0, result.text
    trailer = run_git(project_directory, "log", "-1", "--format=%(trailers:valueonly)", "HEAD^2")
    expected = {"name": "homes", "package": "homes", "target": "price", "branch": "main", "repository": ""}
    assert_contains(json.loads(trailer.partition(" ")[2]), expected)
    assert "price" in (project_directory / "README.md").read_text()


def test_new_verdict_has_the_version_1_keys(ballet, project_directory):
    run_git(project_directory, "switch", "--create", "rooms")
    user_directory = project_directory / CONTRIB_PATH / "user_c"
    user_directory.mkdir()
    (user_directory / "__init__.py").touch()
    source = 'from ballet import Feature\n\nfeature = Feature("rooms", None)\n'
    (user_directory / "feature_rooms.py").write_text(source)
    run_git(project_directory, "add", "--all")
    run_git(project_directory, "commit", "--message", "Propose rooms")
    expected = load_json("records/verdict_accepted.json")
    actual = ballet("validate", "--json", cwd=project_directory).json
    assert_same_schema(actual, expected)
    keys = ("contribution", "base", "edit", "verdict", "failed_check", "needs_review")
    assert_contains(actual, {key: expected[key] for key in keys})
    assert actual["assessment"]["gain"]["share"] == pytest.approx(0.34, abs=0.1)


def clean_parcels(ballet, directory, report_name):
    options = ["--output=repaired.csv", "--target=price", f"--report={report_name}"]
    result = ballet("clean", FIXTURE_DIRECTORY / "reclean/parcels.csv", *options, cwd=directory)
    assert result.status == 0, result.text
    return directory / report_name


def assert_changes_describe_output(changes, directory):
    """`row` counts from 1 below the header; `before` and `after` are the cell in the input and the output."""
    input_rows = read_csv_rows(FIXTURE_DIRECTORY / "reclean/parcels.csv")
    output_rows = read_csv_rows(directory / "repaired.csv")
    for change in changes:
        index, column = int(change["row"]) - 1, change["column"]
        assert input_rows[index].pop(column) == change["before"]
        # The report writes 141 where a float column of the output has 141.0.
        assert output_rows[index].pop(column).removesuffix(".0") == change["after"].removesuffix(".0")
    assert input_rows == output_rows


def test_json_repair_report_has_the_version_1_keys(ballet, tmp_path):
    expected = load_json("reclean/report.json")
    actual = json.loads(clean_parcels(ballet, tmp_path, "report.json").read_text())
    assert actual.keys() >= expected.keys()
    # The contents of these keys depend on which tools and detectors are selected.
    variable_keys = {"restoration_errors", "validation_scores", "reasons", "notes"}
    assert_same_schema(actual, {key: expected[key] for key in expected.keys() - variable_keys})
    assert_contains(
        actual,
        {"version": 1, "rows": 200, "columns": 9, "damaged_targets": [200], "meaningful_blanks": ["premium"]},
    )
    changes = actual["changes"]
    assert_contains(
        changes[0],
        {
            "row": 1,
            "column": "weight",
            "before": "89.1 kg",
            "after": "89.1",
            "reason": "unit",
            "tool": "unit",
        },
    )
    assert actual["flagged"] == len(changes) == sum(actual["reasons"].values())
    assert actual["changed"] == sum(change["before"] != change["after"] for change in changes)
    assert actual["restoration_errors"]["weight"]["mean"] > 0
    assert actual["validation_scores"]["best"] > 0
    assert actual["held_out"]["metric"] == "RMSE"
    assert actual["held_out"]["after"] < actual["held_out"]["before"]
    assert_changes_describe_output(changes, tmp_path)


def test_csv_repair_report_has_the_version_1_columns(ballet, tmp_path):
    expected = read_csv_rows(FIXTURE_DIRECTORY / "reclean/report.csv")[0]
    changes = read_csv_rows(clean_parcels(ballet, tmp_path, "report.csv"))
    assert list(changes[0])[: len(expected)] == list(expected)
    assert list(changes[0].values())[:7] == ["1", "weight", "89.1 kg", "89.1", "unit", "unit", "RMSE"]
    assert float(changes[0]["held_out_after"]) < float(changes[0]["held_out_before"])
    assert_changes_describe_output(changes, tmp_path)


def test_exploration_log_opens_with_every_action():
    explorations = read_log(FIXTURE_DIRECTORY / "autoeda/log.jsonl")
    assert [len(exploration.actions) for exploration in explorations] == [8, 8, 9, 9, 9]
    expected = [json.loads(line) for line in read_fixture("autoeda/log.jsonl").splitlines()]
    del expected[0]["comment"]
    assert_contains([dump_model(exploration) for exploration in explorations], expected)


@pytest.mark.parametrize("name", ["default", "trained"])
def test_policy_opens_with_every_value(name, tmp_path):
    Policy.load(FIXTURE_DIRECTORY / f"autoeda/{name}_policy.json").save(tmp_path / "policy.json")
    expected = load_json(f"autoeda/{name}_policy.json")
    del expected["version"]
    assert_contains(json.loads((tmp_path / "policy.json").read_text()), expected)


@pytest.mark.parametrize(
    ("name", "suffix", "options"),
    [
        ("default", "", []),
        ("default", "_target", ["--target=price"]),
        # The decoder ignores `outlines`, so the expected output is version 1's with that key emptied.
        ("trained", "_without_outlines", []),
        ("trained", "_target", ["--target=price"]),
    ],
)
def test_policy_gives_the_same_exploration(ballet, name, suffix, options):
    expected = load_json(f"autoeda/{name}_exploration{suffix}.json")
    arguments = [f"--policy={name}_policy.json", "--steps=7", "--seed=0", "--json", *options]
    actual = ballet("eda", "run", "homes.csv", *arguments, cwd=FIXTURE_DIRECTORY / "autoeda").json
    assert_contains(actual, {key: expected[key] for key in ("table", "target", "actions")})
    assert_same_schema(actual, expected)
