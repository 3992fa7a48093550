"""Static checks of the rendered workflows' permissions, pins and triggers, which act does not enforce."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ballet.github_app.runs import (
    JUDGE_JOB,
    PRUNE_WORKFLOW,
    VALIDATE_WORKFLOW,
    WORKFLOWS,
    format_revalidation_title,
)
from tests.github_app.conftest import OPENAPI_PATH, ROOT, find_executable, load_workflow, report_missing_tool
from tests.github_app.fake_github.routing import ROUTES
from tests.github_app.fake_github.server import RequestRecord

JOBS = {f"{file} {name}": job for file in WORKFLOWS for name, job in load_workflow(file)["jobs"].items()}
CONTRIBUTION_COMMAND_PATTERN = re.compile(r"ballet actions (extract|site)")


def join_scripts(job):
    return "\n".join(step.get("run", "") for step in job["steps"])


@pytest.fixture
def workflow_paths(pristine):
    rendered_paths = sorted((pristine.root / ".github/workflows").iterdir())
    assert [file.name for file in rendered_paths] == sorted(WORKFLOWS)
    return [*rendered_paths, *(ROOT / ".github/workflows").iterdir()]


def test_actionlint_reports_no_errors(workflow_paths):
    process = subprocess.run([find_executable("actionlint"), *workflow_paths], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_zizmor_reports_no_findings(workflow_paths, pristine):
    command = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection"]
    process = subprocess.run(
        [*command, *workflow_paths, pristine.root / ".github/dependabot.yml"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("name", JOBS)
def test_job_either_runs_contributed_code_or_can_write_but_never_both(name):
    job = JOBS[name]
    if CONTRIBUTION_COMMAND_PATTERN.search(join_scripts(job)):
        assert job["permissions"] == {"contents": "read"}
        [step] = [step for step in job["steps"] if CONTRIBUTION_COMMAND_PATTERN.search(step.get("run", ""))]
        assert "token" not in str(step).lower()
        # No step with a token follows contributed code.
        assert "token" not in str(job["steps"][job["steps"].index(step) :]).lower() and "env" not in job
    if "write" in job.get("permissions", {}).values():
        assert "--editable" not in join_scripts(job)
    for step in job["steps"]:
        assert "${{" not in step.get("run", "")
        action, _, pin = step.get("uses", f"@{'0' * 40}").partition("@")
        assert re.fullmatch("[0-9a-f]{40}", pin) and action != "actions/cache"
        if action == "actions/checkout":
            assert step["with"]["persist-credentials"] is False and "head" not in step["with"].get("ref", "")
        if action == "astral-sh/setup-uv":
            assert step["with"]["enable-cache"] is False


@pytest.mark.parametrize("file", WORKFLOWS)
def test_workflow_starts_with_no_permission_and_no_secret(file):
    content = load_workflow(file)
    assert content["permissions"] == {}
    assert "secrets" not in str(content) and "pull_request_target" not in str(content)


def test_only_the_candidate_job_fetches_the_proposed_file():
    assert [name for name, job in JOBS.items() if "actions fetch" in join_scripts(job)] == [
        f"{VALIDATE_WORKFLOW} candidate"
    ]


def test_workflows_are_named_as_the_bot_expects():
    assert (
        f"'{format_revalidation_title('{0}', '{1}')}', inputs.pull, inputs.head"
        in load_workflow(VALIDATE_WORKFLOW)["run-name"]
    )
    for file in (VALIDATE_WORKFLOW, PRUNE_WORKFLOW):
        judge_job = load_workflow(file)["jobs"][JUDGE_JOB]
        assert "name" not in judge_job and not CONTRIBUTION_COMMAND_PATTERN.search(join_scripts(judge_job))
    triggers = load_workflow("settle.yml")[True]  # YAML parses the key `on` as true.
    assert triggers["workflow_run"]["workflows"] == [
        load_workflow(VALIDATE_WORKFLOW)["name"],
        load_workflow(PRUNE_WORKFLOW)["name"],
    ]
    assert "workflow_dispatch" in triggers
    assert isinstance(JOBS["settle.yml settle"]["concurrency"], str)


def test_timer_is_one_daily_job_that_equals_the_settle_job():
    settle_job = {key: value for key, value in JOBS["settle.yml settle"].items() if key != "if"}
    timer = load_workflow("timer.yml")
    assert timer["jobs"] == {"settle": settle_job}
    [schedule] = timer[True]["schedule"]
    assert re.fullmatch(r"\d+ \d+ \* \* \*", schedule["cron"])


def test_fake_server_is_validated_against_the_openapi_description(description):
    if not OPENAPI_PATH.exists():
        report_missing_tool("GitHub's OpenAPI description")
    for route in ROUTES:
        description.get_operation(route.method, route.template)
    for response_body in ({"login": 7}, {"logon": "ada"}):
        with pytest.raises(Exception, match="log[io]n"):
            description.validate_record(
                RequestRecord("GET", "/user", "/user", "ada", {}, None, 200, response_body)
            )


def test_dockerfile_copies_existing_paths_and_runs_a_valid_command(ballet):
    lines = (ROOT / "github_app/Dockerfile").read_text().splitlines()
    copied_paths = [name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]]
    assert copied_paths and all((ROOT / name).exists() for name in copied_paths)
    [command] = [json.loads(line.removeprefix("CMD ")) for line in lines if line.startswith("CMD")]
    assert ballet(*command[1:], "--help").status == 0
