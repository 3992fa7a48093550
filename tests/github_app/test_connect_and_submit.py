"""Connecting a project to GitHub, and submitting a file to it."""

import base64

import pytest

from ballet.errors import BalletError
from ballet.github_app.address import Address
from ballet.github_app.client import Host
from ballet.github_app.submission import submit_contribution
from ballet.project import Project
from ballet.verdict import Verdict
from tests.conftest import create_feature_source, create_houses, create_project
from tests.github_app.fake_github.fake_runner import CONTRIB_PATH, read_features
from tests.github_app.fake_github.state import ApiError


def run_connect(github, checkout, *arguments, **token_attributes):
    return checkout.ballet(
        "connect", *arguments, env={"GITHUB_TOKEN": github.create_token("maintainer", **token_attributes)}
    )


class TestConnecting:
    def test_quickstart_creates_configures_and_pushes_without_storing_the_token(
        self, github, tmp_path, monkeypatch
    ):
        token = github.create_token("maintainer")
        monkeypatch.setenv("GITHUB_TOKEN", token)
        github.organizations["lab"] = ["maintainer"]
        checkout = create_project(
            tmp_path / "maintainer", create_houses(), "price", "--github", "lab/homes", "--public"
        )
        repo = github.repos["lab/homes"]
        assert (repo.tip, repo.private) == (checkout.git("rev-parse", "HEAD"), False)
        assert repo.settings["can_approve_pull_request_reviews"] and repo.settings["pages"] == "workflow"
        assert checkout.git("status", "--short", "--branch") == "## main...origin/main"
        file_contents = b"".join(file.read_bytes() for file in checkout.root.rglob("*") if file.is_file())
        assert (
            token.encode() not in file_contents
            and base64.b64encode(f"x-access-token:{token}".encode()) not in file_contents
        )

    def test_connect_is_idempotent_and_keeps_the_default_branch_name(self, github, checkout):
        checkout.git("branch", "--move", "trunk")
        for _ in range(2):
            result = run_connect(github, checkout, "maintainer/homes", "--public")
            assert result.status == 0 and "Could not" not in result.text
        assert github.repos["maintainer/homes"].default_branch == "trunk"

    def test_private_repository_gets_no_pages(self, github, checkout):
        assert run_connect(github, checkout, "maintainer/homes", "--private").status == 0
        assert (
            github.repos["maintainer/homes"].private
            and "pages" not in github.repos["maintainer/homes"].settings
        )

    def test_nothing_is_pushed_when_visibility_or_token_scope_is_invalid(self, github, checkout):
        repo = github.create_repo("maintainer", "homes")
        assert "--public or --private" in run_connect(github, checkout, "maintainer/homes").text
        assert "exists and is public" in run_connect(github, checkout, "maintainer/homes", "--private").text
        assert (
            "lacks the scope"
            in run_connect(github, checkout, "maintainer/homes", "--public", scopes="repo").text
        )
        checkout.configure(data={"env": "HOMES_TABLE"})
        assert (
            "marks the data as private" in run_connect(github, checkout, "maintainer/homes", "--public").text
        )
        assert repo.tip is None

    def test_private_table_in_the_history_of_a_merged_branch_is_not_published(self, github, checkout):
        checkout.configure(data={"env": "HOMES_TABLE"})
        checkout.git("switch", "-q", "--orphan", "clean")
        checkout.git("checkout", "main", "--", "ballet.yml")
        checkout.commit()
        checkout.git("branch", "--move", "--force", "main")
        assert run_connect(github, checkout, "maintainer/homes", "--public", "--no-upload-data").status == 0
        pushed_tip = github.repos["maintainer/homes"].tip

        checkout.git("switch", "-qc", "temporary-data")
        (checkout.root / "data").mkdir(exist_ok=True)
        (checkout.root / "data/table.csv").write_text("private")
        checkout.commit()
        (checkout.root / "data/table.csv").unlink()
        checkout.commit()
        checkout.git("switch", "-q", "main")
        checkout.git("merge", "--no-ff", "--no-edit", "temporary-data")
        assert (
            "marks the data as private" in run_connect(github, checkout, "maintainer/homes", "--public").text
        )
        assert github.repos["maintainer/homes"].tip == pushed_tip

    def test_sample_beside_env_is_published_but_another_committed_table_is_not(self, github, checkout):
        checkout.configure(data={"path": "data/table.csv", "env": "HOMES_TABLE"})
        assert run_connect(github, checkout, "maintainer/homes", "--public").status == 0
        (checkout.root / "data/full.csv").write_text("private")
        checkout.commit()
        assert (
            "marks the data as private" in run_connect(github, checkout, "maintainer/homes", "--public").text
        )

    def test_unrelated_history_is_not_overwritten(self, github, checkout):
        repo = github.create_repo("maintainer", "homes")
        tip = github.push_commit(repo, {"README.md": "Something else"})
        assert run_connect(github, checkout, "maintainer/homes", "--public").status == 2 and repo.tip == tip

    def test_organization_that_forbids_private_forks_is_named(self, github, checkout):
        github.organizations["lab"] = ["maintainer"]
        github.restricted_organizations.add("lab")
        assert (
            "Allow forking of private repositories"
            in run_connect(github, checkout, "lab/homes", "--private").text
        )

    def test_rejected_setting_is_a_warning(self, github, checkout):
        def reject_request():
            raise ApiError(409, "The organization does not allow this")

        github.add_one_shot_hook(github.before_hooks, "PUT", "/permissions/workflow", reject_request)
        result = run_connect(github, checkout, "maintainer/homes", "--public")
        assert result.status == 0 and "Could not let workflows open pull requests" in result.text


class TestSubmitting:
    @pytest.fixture(autouse=True)
    def connected_project(self, github, checkout, monkeypatch):
        run_connect(github, checkout, "maintainer/homes", "--public")
        self.repo, self.checkout = github.repos["maintainer/homes"], checkout
        monkeypatch.setenv("GITHUB_TOKEN", github.create_token("Ada-L", scopes="repo"))

    def submit_source(self, text, name="user_ada/feature_a.py"):
        return submit_contribution(Project(self.checkout.root), name, text, Verdict(checks=[]))

    def test_submit_forks_then_updates_the_same_pull_request_by_fast_forward(self, github):
        state = self.checkout.get_state()
        url = self.submit_source("first")
        [pull] = self.repo.pulls
        first_head = pull.head
        assert self.submit_source("first") == url and pull.head == first_head
        github.push_commit(self.repo, {"README.md": "Updated"})
        assert self.submit_source("second") == url and self.repo.pulls == [pull]
        assert self.repo.store.read_commit(pull.head)["parents"] == [first_head, self.repo.tip]
        assert read_features(self.repo, pull.head) == {"user_ada_l/feature_a.py": "second"}
        assert self.checkout.get_state() == state

    def test_renamed_and_stale_fork_works_from_a_clone_of_that_fork(self, github):
        fork = github.create_fork(self.repo, "Ada-L", "my-homes")
        self.checkout.git(
            "remote", "set-url", "origin", github.serializers.serialize_minimal_repo(fork)["clone_url"]
        )
        github.push_commit(self.repo, {".github/workflows/new.yml": "newer than the fork"})
        self.submit_source("text")
        [pull] = self.repo.pulls
        assert pull.source is fork and self.repo.store.read_commit(pull.head)["parents"] == [self.repo.tip]

    def test_manually_opened_pull_request_is_updated(self, github):
        fork = github.create_fork(self.repo, "Ada-L")
        github.push_commit(fork, {f"{CONTRIB_PATH}/user_ada_l/feature_a.py": "manual"}, "patch-1")
        pull = github.open_pull(self.repo, "Ada-L", fork, "patch-1")
        self.submit_source("better")
        assert self.repo.pulls == [pull] and list(read_features(self.repo, pull.head).values()) == ["better"]

    def test_merged_feature_is_edited_by_a_new_pull_request(self, github):
        self.submit_source("first")
        github.merge_pull(self.repo.pulls[0], "maintainer")
        with pytest.raises(BalletError, match="already has"):
            self.submit_source("first")
        self.submit_source("second")
        github.merge_pull(self.repo.pulls[1], "maintainer")
        assert self.repo.pulls[1].title.startswith("Edit") and list(read_features(self.repo).values()) == [
            "second"
        ]

    def test_maintainer_needs_no_fork(self, github, monkeypatch):
        monkeypatch.setenv("GITHUB_TOKEN", github.create_token("maintainer"))
        self.submit_source("text", "size.py")
        assert (
            self.repo.pulls[0].source is self.repo and self.repo.pulls[0].branch == "maintainer/feature-size"
        )

    def test_forbidden_fork_is_explained(self):
        self.repo.settings["allow_forking"] = False
        with pytest.raises(BalletError, match="Ask its maintainer for write access"):
            self.submit_source("text")

    def test_rejected_file_is_not_submitted(self, tmp_path):
        (tmp_path / "feature_noise.py").write_text(create_feature_source('"noise", None'))
        result = self.checkout.ballet("submit", tmp_path / "feature_noise.py", "--json")
        assert (result.status, result.json["failed_check"], result.json["url"]) == (1, "acceptance", None)
        assert not self.repo.pulls

    def test_invalid_token_is_reported_without_its_value(self, monkeypatch):
        for token, message in (("expired-token", "401: Bad credentials"), ("split\ntoken", "line break")):
            monkeypatch.setenv("GITHUB_TOKEN", token)
            with pytest.raises(BalletError, match=message) as error_info:
                self.submit_source("text")
            assert token not in str(error_info.value)


class TestHosts:
    """Host and token resolution. These tests send no request."""

    @pytest.fixture(autouse=True)
    def empty_environment(self, monkeypatch, tmp_path):
        for name in ("GITHUB_API_URL", "GH_HOST", "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PATH", str(tmp_path))

    @pytest.mark.parametrize(
        ("text", "api_url"),
        [
            ("lab/my.homes", "https://api.github.com"),
            ("git@github.com:lab/my.homes.git", "https://api.github.com"),
            ("git@github.com-work:lab/my.homes.git", "https://api.github.com"),
            ("https://git.example.org/lab/my.homes/", "https://git.example.org/api/v3"),
            ("ssh://git@git.example.org:2222/lab/my.homes.git", "https://git.example.org/api/v3"),
            ("https://ada@lab.ghe.com/lab/my.homes.git", "https://api.lab.ghe.com"),
        ],
    )
    def test_address_is_parsed_from_each_url_format(self, text, api_url):
        assert Address.parse(text) == Address(Host(api_url), "lab", "my.homes")

    def test_token_falls_back_to_gh_and_github_token_is_not_used_for_other_hosts(self, monkeypatch, tmp_path):
        monkeypatch.setenv("GITHUB_TOKEN", "for-github")
        with pytest.raises(BalletError, match="no token for git.example.org"):
            Host.from_environment("git.example.org").get_token()
        (tmp_path / "gh").write_text('#!/bin/sh\necho "from gh $*"\n')
        (tmp_path / "gh").chmod(0o755)
        assert (
            Host.from_environment("git.example.org").get_token()
            == "from gh auth token --hostname git.example.org"
        )
        assert Host.from_environment().get_token() == "for-github"
