"""Removal of pruned contributions on GitHub."""

import json

import pytest

from ballet.column_names import compute_name_digests, get_reserved_names_path, parse_reserved_names
from ballet.evidence import Removal
from ballet.github_app.inspection import inspect_pull_request
from ballet.github_app.remote import Remote
from ballet.lifecycle.joblog import format_result_line
from ballet.lifecycle.messages import parse_removals
from tests.github_app.fake_github.fake_runner import (
    CONTRIB_PATH,
    compute_result,
    create_project_files,
    format_runner_log,
)
from tests.github_app.fake_github.state import WORKFLOW_BOT, Job

RESERVED_NAMES_PATH = get_reserved_names_path("homes")


def read_reserved_names(project):
    return parse_reserved_names(
        project.repo.store.read_file(project.repo.tip, RESERVED_NAMES_PATH).encode(), ()
    )


def add_redundant_feature(project):
    """Commit three features to `project`, of which `a` is redundant with `b`."""
    project.commit_features(a="signals a", b="signals a b", c="signals c")
    return project


def get_pull_kind(project, pull):
    remote = Remote(project.create_client().get_repo(project.repo.full_name))
    tip = remote.get_tip()
    return inspect_pull_request(
        remote, remote.read_config(tip), remote.repository.get_pull(pull.number), tip, pull.head
    ).kind


def test_removal_is_proposed_with_evidence_and_not_merged_automatically(project):
    add_redundant_feature(project).run_until_idle()
    [pull] = project.removal_pulls
    assert (pull.outcome, pull.title, pull.comments) == ("open", "Prune user_old/feature_a.py", [])
    assert "Another has the same signals" in pull.body
    project.github.merge_pull(pull, "maintainer")
    project.run_until_idle()
    message = project.repo.store.read_commit(project.repo.tip)["message"]
    assert project.feature_slugs == ["b", "c"] and len(project.removal_pulls) == 1
    assert parse_removals(message) == {"user_old/feature_a.py": ["user_old/feature_b.py"]}
    assert read_reserved_names(project) == compute_name_digests(["a"])


def test_removal_by_commit_deletes_nothing_else(project_factory):
    project = add_redundant_feature(project_factory(pruning="commit"))
    expected_files = project.repo.store.list_files(project.repo.tip)
    project.run_until_idle()
    del expected_files[f"{CONTRIB_PATH}/user_old/feature_a.py"]
    files = project.repo.store.list_files(project.repo.tip)
    del files[RESERVED_NAMES_PATH]
    assert files == expected_files and not project.removal_pulls


def test_removal_by_commit_adds_to_the_reserved_names(project_factory):
    project = add_redundant_feature(project_factory(pruning="commit"))
    project.run_until_idle()
    project.commit_features(d="signals c d")
    project.run_until_idle()
    assert project.feature_slugs == ["b", "d"]
    assert read_reserved_names(project) == compute_name_digests(["a", "c"])


@pytest.mark.parametrize(
    "text", [None, "", '{"version": 1, "pruned": {}}', '{"pruned": {"user_old/feature_a.py": "0123456789"}}']
)
def test_removal_that_reserves_other_names_than_the_pruning_is_rejected(project, text):
    add_redundant_feature(project).run_until_idle()
    [pull] = project.removal_pulls
    assert get_pull_kind(project, pull) == "removal"
    project.github.push_commit(project.repo, {RESERVED_NAMES_PATH: text}, pull.branch)
    assert get_pull_kind(project, pull) == "contribution"


def test_pruning_without_name_digests_only_deletes(project):
    add_redundant_feature(project)
    for run in project.list_runs("prune.yml"):
        result = compute_result(run)
        line = format_result_line(result).replace("name_digests", "unknown_key")
        project.github.complete_run(run, [Job("judge", "success", format_runner_log(line))])
    project.run_until_idle()
    [pull] = project.removal_pulls
    assert get_pull_kind(project, pull) == "removal"
    assert RESERVED_NAMES_PATH not in project.repo.store.list_files(pull.head)


def test_removal_by_commit_does_not_invalidate_a_pending_revalidation(project_factory):
    project = project_factory(auto_merge=True, pruning="commit")
    project.propose_feature("ada", "d", "signals d")
    project.complete_runs()
    add_redundant_feature(project).run_until_idle()
    assert (
        project.feature_slugs == list("bcd")
        and len(project.list_runs("validate.yml", "workflow_dispatch")) == 1
    )


def test_protected_branch_gets_a_pull_request_instead(project_factory):
    project = add_redundant_feature(project_factory(pruning="commit"))
    project.repo.protected = True
    project.run_until_idle()
    assert len(project.removal_pulls) == 1 and "a" in project.feature_slugs


def test_pruning_can_be_disabled(project_factory):
    project = add_redundant_feature(project_factory(pruning="none"))
    project.run_until_idle()
    assert not project.github.list_write_requests()


def test_only_a_bot_deletion_of_the_pruned_files_is_classified_as_a_removal(project):
    add_redundant_feature(project).run_until_idle()
    github, repo = project.github, project.repo
    [removal_pull] = project.removal_pulls

    def open_deletion_pull(login, source, branch, slug):
        github.push_commit(
            source, {f"{CONTRIB_PATH}/user_old/feature_{slug}.py": None}, branch, start_commit=repo.tip
        )
        return github.open_pull(repo, login, source, branch, removal_pull.title, removal_pull.body)

    other_pulls = [
        open_deletion_pull("mallory", github.create_fork(repo, "mallory"), removal_pull.branch, "a"),
        open_deletion_pull(WORKFLOW_BOT, repo, "another-file", "c"),
    ]
    assert get_pull_kind(project, removal_pull) == "removal"
    assert [get_pull_kind(project, pull) for pull in other_pulls] == ["contribution"] * 2
    assert get_pull_kind(project, open_deletion_pull("maintainer", repo, "manual", "a")) == "ordinary"
    project.run_until_idle()
    assert project.feature_slugs == list("abc") and all(
        "deletes or renames" in pull.comment for pull in other_pulls
    )


def test_single_removal_pull_request_is_updated_when_the_tip_changes(project):
    add_redundant_feature(project).run_until_idle()
    project.commit_features(d="signals c d")
    project.reconcile_once()
    [pull] = project.removal_pulls
    assert pull.title.startswith("[Outdated, do not merge]")
    project.run_until_idle()
    assert project.removal_pulls == [pull] and pull.title == "Prune 2 redundant contributions"
    assert project.repo.store.read_commit(pull.head)["parents"] == [project.repo.tip]


def test_removal_is_withdrawn_and_proposed_again_as_redundancy_changes(project):
    add_redundant_feature(project).run_until_idle()
    project.commit_features(b="signals b")
    project.run_until_idle()
    assert [pull.outcome for pull in project.removal_pulls] == ["closed"]
    project.commit_features(b="signals a b")
    project.run_until_idle()
    assert [pull.outcome for pull in project.removal_pulls] == ["closed", "open"]


def test_declined_removal_is_not_proposed_again(project):
    add_redundant_feature(project).run_until_idle()
    project.github.set_state(project.removal_pulls[0], "closed", "maintainer")
    project.commit_features(d="signals d")
    project.run_until_idle()
    assert len(project.removal_pulls) == 1


def test_maintainers_commit_on_the_removal_branch_is_not_overwritten(project):
    add_redundant_feature(project).run_until_idle()
    [pull] = project.removal_pulls
    commit = project.github.push_commit(project.repo, {"NOTES.md": "Reason for the removal"}, pull.branch)
    project.commit_features(d="signals c d")
    project.run_until_idle()
    assert pull.head == commit


def test_removal_is_applied_only_to_the_tip_it_was_computed_for(project_factory):
    project = add_redundant_feature(project_factory(pruning="commit"))
    project.github.add_one_shot_hook(
        project.github.before_hooks,
        "PATCH",
        "/git/refs/{ref}",
        lambda: project.commit_features(b="signals b"),
    )
    project.run_until_idle()
    assert (
        not project.github.before_hooks and project.feature_slugs == list("abc") and not project.removal_pulls
    )


def test_result_with_a_pinned_or_non_contribution_file_removes_nothing(project_factory):
    project = project_factory(pruning="commit")
    settings = json.loads(create_project_files(pruning="commit")["ballet.yml"]) | {
        "pinned": ["user_old/feature_a.py"]
    }
    project.github.push_commit(project.repo, {"ballet.yml": json.dumps(settings)})
    add_redundant_feature(project).run_until_idle()
    run = project.list_runs("prune.yml")[-1]
    result = compute_result(run)
    result.pruning.removals = [Removal(name="../../../../ballet.yml", summary="")]
    project.github.complete_run(run, [Job("judge", "success", format_runner_log(format_result_line(result)))])
    project.run_until_idle()
    assert not project.github.list_write_requests()


def test_merge_with_the_workflow_token_dispatches_pruning_and_site(project):
    project.propose_feature("ada", "a", "signals a")
    project.run_until_idle()
    triggered_runs = [(run.workflow, run.event) for run in project.repo.runs if run.sha == project.repo.tip]
    assert triggered_runs == [("prune.yml", "workflow_dispatch"), ("site.yml", "workflow_dispatch")]


def test_canceled_pruning_run_is_dispatched_again(project):
    add_redundant_feature(project)
    for run in project.github.list_queued_runs():
        project.github.complete_run(run, [], "cancelled")
    project.run_until_idle()
    assert len(project.removal_pulls) == 1


class TestForbiddenPullRequests:
    @pytest.fixture(autouse=True)
    def forbid_pull_requests(self, project):
        del project.repo.settings["can_approve_pull_request_reviews"]
        add_redundant_feature(project)

    def test_link_is_posted_once_and_withdrawn_with_the_removal(self, project):
        project.run_until_idle()
        [issue], branch_tip = project.repo.issues, project.repo.store.get_branch_tip("ballet/prune")
        project.reconcile_once()
        assert project.repo.store.get_branch_tip("ballet/prune") == branch_tip
        project.commit_features(b="signals b")
        project.run_until_idle()
        assert project.repo.issues == [issue] and issue["state"] == "closed"

    def test_closed_issue_declines_only_the_same_removal(self, project):
        project.run_until_idle()
        project.repo.issues[0]["state"] = "closed"
        project.run_until_idle()
        assert len(project.repo.issues) == 1
        project.commit_features(d="signals c d")
        project.run_until_idle()
        assert project.repo.issues[1]["title"] == "Prune 2 redundant contributions"

    def test_link_is_logged_if_issues_are_disabled(self, project, caplog):
        project.repo.settings["has_issues"] = False
        project.run_until_idle()
        assert "/compare/trunk...ballet/prune" in caplog.text
