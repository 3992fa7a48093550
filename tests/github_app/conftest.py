"""Fixtures that connect each test to a fake GitHub server. No test can reach the real GitHub."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from ballet.github_app.client import Host
from ballet.github_app.reconcile import reconcile_repository
from tests.github_app.fake_github import fake_runner
from tests.github_app.fake_github.openapi import OpenApiDescription
from tests.github_app.fake_github.server import FakeGitHub
from tests.github_app.fake_github.state import WORKFLOW_BOT, Repo

ROOT = Path(__file__).parents[2]
TEMPLATE_DIRECTORY = ROOT / "template/project/{{cookiecutter.directory}}"
OPENAPI_PATH = ROOT / ".tools/github-openapi.json"
REQUIRED_CHECK_RULE = {
    "type": "required_status_checks",
    "parameters": {
        "required_status_checks": [{"context": "verdict"}],
        "strict_required_status_checks_policy": False,
    },
}


def report_missing_tool(tool_name):
    reason = f"{tool_name} is not installed; `bash .ci/tools` installs it"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def find_executable(name):
    return (
        shutil.which(name, path=ROOT / ".tools/programs/bin")
        or shutil.which(name)
        or report_missing_tool(name)
    )


def load_workflow(name):
    return yaml.safe_load((TEMPLATE_DIRECTORY / ".github/workflows" / name).read_text())


@pytest.fixture(scope="session")
def description():
    return OpenApiDescription(OPENAPI_PATH) if OPENAPI_PATH.exists() else None


@pytest.fixture
def github(tmp_path, monkeypatch, description):
    """The fake server. Its requests and responses are validated against GitHub's OpenAPI description."""
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GH_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GH_CONFIG_DIR", str(tmp_path / "gh"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "github").mkdir()
    with FakeGitHub(tmp_path / "github") as server:
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        yield server
    # Validate one record per route, status and response size.
    distinct_records = {
        (record.template, record.method, record.status, len(repr(record.response_body))): record
        for record in server.request_log
    }
    for record in distinct_records.values():
        if description and record.status:
            description.validate_record(record)


@dataclass
class ProjectFixture:
    """A project on the fake server with the fake runner, and a bot with the permissions of settle.yml."""

    github: FakeGitHub
    repo: Repo

    def propose_feature(self, login, slug, text, directory=None, extra_files=None, **pull_attributes):
        fork = self.github.create_fork(self.repo, login)
        path = f"{fake_runner.CONTRIB_PATH}/{directory or f'user_{login}'}/feature_{slug}.py"
        self.github.push_commit(fork, {path: text} | (extra_files or {}), slug, start_commit=self.repo.tip)
        return self.github.open_pull(self.repo, login, fork, slug, **pull_attributes)

    def push_feature(self, pull, text):
        path = f"{fake_runner.CONTRIB_PATH}/user_{pull.author}/feature_{pull.branch}.py"
        self.github.push_commit(pull.source, {path: text}, pull.branch)

    def commit_features(self, **sources):
        """Push `sources`, keyed by slug, to the default branch as the maintainer."""
        contents = {
            f"{fake_runner.CONTRIB_PATH}/user_old/feature_{slug}.py": text for slug, text in sources.items()
        }
        self.github.push_commit(self.repo, contents)

    def complete_runs(self):
        return fake_runner.complete_queued_runs(self.github)

    def create_client(self):
        permissions = load_workflow("settle.yml")["jobs"]["settle"]["permissions"]
        return Host(self.github.api_url).create_client(
            self.github.create_token(WORKFLOW_BOT, permissions=permissions)
        )

    def reconcile_once(self):
        """Reconcile the repository once, as the Settle workflow."""
        with self.create_client() as client:
            return reconcile_repository(client.get_repo(self.repo.full_name), "workflow", WORKFLOW_BOT)

    def run_until_idle(self):
        """Alternate between completing runs and reconciling, until no run is queued and no retry is needed."""
        for _ in range(20):
            self.complete_runs()
            result = self.reconcile_once()
            assert not result.errors
            if not result.needs_retry and not self.github.list_queued_runs():
                return
        raise AssertionError("The project was not idle after 20 reconciliations.")

    def list_runs(self, workflow_file, event=None):
        return [run for run in self.repo.runs if run.workflow == workflow_file and event in (None, run.event)]

    @property
    def feature_slugs(self):
        return sorted(
            name.partition("/feature_")[2].removesuffix(".py")
            for name in fake_runner.read_features(self.repo)
        )

    @property
    def removal_pulls(self):
        return [pull for pull in self.repo.pulls if pull.author.endswith("[bot]")]


@pytest.fixture
def project_factory(github):
    """A function that creates a project from `github` settings. Its default branch is `trunk`, not `main`."""

    def create_project(**settings):
        repo = github.create_repo("maintainer", "homes", "trunk")
        repo.settings["can_approve_pull_request_reviews"] = True
        github.push_commit(repo, fake_runner.create_project_files(**settings))
        return ProjectFixture(github, repo)

    return create_project


@pytest.fixture
def project(project_factory):
    """A project with `auto_merge` and `auto_close` enabled."""
    return project_factory(auto_merge=True, auto_close=True)
