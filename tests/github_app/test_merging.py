"""The bot's merges, closes and comments."""

import pytest

from ballet.errors import BalletError
from ballet.github_app.serverless import reconcile_until_idle
from tests.github_app.fake_github.fake_runner import CONTRIB_PATH, create_project_files
from tests.github_app.fake_github.state import WORKFLOW_BOT, ApiError, Job


def test_by_default_verdicts_are_posted_and_nothing_is_merged_or_closed(project_factory):
    project = project_factory()
    pulls = [
        project.propose_feature("ada", slug, text)
        for slug, text in (("a", "signals a"), ("b", "signals"), ("c", "broken"))
    ]
    project.run_until_idle()
    assert [pull.outcome for pull in pulls] == ["open"] * 3
    assert "### Accepted: user\\_ada/feature\\_a.py" in pulls[0].comment
    assert "A maintainer can merge it" in pulls[0].comment
    assert "### Not accepted" in pulls[1].comment
    assert "failed an API check" in pulls[2].comment


def test_accepted_feature_is_squash_merged_with_generated_message(project):
    pull = project.propose_feature("ada", "a", "broken")
    project.push_feature(pull, "signals a")
    tip = project.repo.tip
    project.run_until_idle()
    commit = project.repo.store.read_commit(project.repo.tip)
    assert (pull.outcome, commit["parents"]) == ("merged", [tip])
    assert commit["message"] == "Add user_ada/feature_a.py (#1)\n\nIt adds 1 new signals.\n"


def test_only_a_failed_acceptance_is_closed(project):
    uninformative_pull = project.propose_feature("ada", "a", "signals")
    broken_pull = project.propose_feature("ada", "b", "broken")
    misnamed_pull = project.propose_feature("ada", "c-d", "signals c")
    project.run_until_idle()
    assert [pull.outcome for pull in (uninformative_pull, broken_pull, misnamed_pull)] == [
        "closed",
        "open",
        "open",
    ]
    assert "closes contributions that are not accepted" in uninformative_pull.comment
    assert "is not a contribution's name" in misnamed_pull.comment


def test_reopened_pull_request_is_not_closed_again(project):
    pull = project.propose_feature("ada", "a", "signals")
    project.run_until_idle()
    project.github.set_state(pull, "open", "maintainer")
    project.run_until_idle()
    assert pull.outcome == "open" and "reopened" in pull.comment


def test_bot_updates_its_comment_and_ignores_a_copy_by_another_user(project_factory):
    project = project_factory()
    pull = project.propose_feature("ada", "a", "broken")
    project.run_until_idle()
    copied_comment = pull.comments[0] | {"id": 1, "author": "mallory"}
    project.repo.comments.insert(0, dict(copied_comment))
    project.push_feature(pull, "signals a")
    project.reconcile_once()
    assert "### Checking" in pull.comments[1]["body"]
    project.run_until_idle()
    assert (
        len(pull.comments) == 2
        and pull.comments[0] == copied_comment
        and "### Accepted" in pull.comments[1]["body"]
    )


def test_maintainers_ordinary_pull_request_is_ignored(project):
    github, repo = project.github, project.repo
    github.push_commit(repo, {"README.md": "Hello", **create_project_files(auto_merge=False)}, "docs")
    pull = github.open_pull(repo, "maintainer", repo, "docs")
    project.run_until_idle()
    assert (pull.outcome, pull.comments) == ("open", [])


def test_feature_outside_contrib_directory_gets_the_expected_path(project):
    github, fork = project.github, project.github.create_fork(project.repo, "ada")
    github.push_commit(fork, {"feature_a.py": "signals a"}, "a")
    pull = github.open_pull(project.repo, "ada", fork, "a")
    project.run_until_idle()
    assert f"outside {CONTRIB_PATH}/" in pull.comment


@pytest.mark.parametrize(
    ("login", "directory", "outcome"),
    [("Ada-L", "user_ada_l", "merged"), ("ada-l", "user_Ada_L", "merged"), ("ada", "user_ada_l", "open")],
)
def test_directory_must_match_the_login(project, login, directory, outcome):
    pull = project.propose_feature(login, "a", "signals a", directory)
    project.run_until_idle()
    assert pull.outcome == outcome
    assert ("not its author's directory" in pull.comment) == (outcome == "open")


def test_directory_that_differs_only_in_case_is_rejected(project):
    project.commit_features(a="signals a")
    pull = project.propose_feature("Old", "b", "signals b", "user_Old")
    project.run_until_idle()
    assert pull.outcome == "open" and "only in case" in pull.comment


def test_verdict_that_needs_review_is_never_merged(project):
    pull = project.propose_feature("ada", "a", "leaky, signals a")
    project.run_until_idle()
    assert pull.outcome == "open" and "needs a maintainer's review" in pull.comment


def test_only_listed_authors_are_merged_automatically(project_factory):
    project = project_factory(auto_merge=True, auto_merge_authors=["ADA"])
    listed_pull = project.propose_feature("ada", "a", "signals a")
    unlisted_pull = project.propose_feature("bob", "b", "signals b")
    project.run_until_idle()
    assert (listed_pull.outcome, unlisted_pull.outcome) == ("merged", "open")


def test_draft_waits_until_it_is_ready(project):
    pull = project.propose_feature("ada", "a", "signals a", draft=True)
    project.run_until_idle()
    assert pull.outcome == "open"
    pull.draft = False
    project.run_until_idle()
    assert pull.outcome == "merged"


def test_enabling_auto_merge_applies_to_idle_pull_requests(project_factory):
    project = project_factory()
    pull = project.propose_feature("ada", "a", "signals a")
    project.run_until_idle()
    project.github.push_commit(project.repo, create_project_files(auto_merge=True))
    project.run_until_idle()
    assert pull.outcome == "merged"


def test_rejected_merge_is_reported_once_and_does_not_block_the_queue(project):
    project.repo.settings["reviews_required"] = True
    pulls = [project.propose_feature("ada", slug, f"signals {slug}") for slug in "ab"]
    project.run_until_idle()
    assert all("approving review is required" in pull.comment for pull in pulls)
    project.github.request_log.clear()
    project.reconcile_once()
    assert not project.github.list_write_requests()
    del project.repo.settings["reviews_required"]
    project.run_until_idle()
    assert [pull.outcome for pull in pulls] == ["merged"] * 2


def test_merge_waits_while_github_computes_mergeability(project):
    pull = project.propose_feature("ada", "a", "signals a")
    pull.unknown_mergeable_count = 1
    project.complete_runs()
    assert project.reconcile_once().needs_retry and pull.outcome == "open"
    project.reconcile_once()
    assert pull.outcome == "merged"


def test_delayed_log_is_retried_and_missing_log_is_not_a_rejection(project):
    delayed_pull = project.propose_feature("ada", "a", "signals a")
    expired_pull = project.propose_feature("ada", "b", "signals")
    project.complete_runs()
    delayed_job, expired_job = (run.get_job("judge") for run in project.list_runs("validate.yml"))
    delayed_job.missing_log_count = 1
    expired_job.missing_log_count = 99
    expired_job.completed_at = "2020-01-01T00:00:00Z"
    assert project.reconcile_once().needs_retry and delayed_pull.comments == []
    project.run_until_idle()
    assert (delayed_pull.outcome, expired_pull.outcome) == (
        "merged",
        "open",
    ) and "This is not a rejection" in expired_pull.comment


def test_comment_is_kept_after_github_deletes_the_run(project_factory):
    project = project_factory()
    pull = project.propose_feature("ada", "a", "signals a")
    project.run_until_idle()
    comment = pull.comment
    project.repo.runs.clear()
    project.run_until_idle()
    assert pull.comment == comment


def test_idle_pull_requests_need_no_additional_requests(project_factory):
    project, request_counts = project_factory(), []
    for slugs in ("a", "bcdefg"):
        for slug in slugs:
            project.propose_feature("ada", slug, f"signals {slug}")
        project.run_until_idle()
        project.github.request_log.clear()
        project.reconcile_once()
        request_counts.append(len(project.github.request_log))
    assert request_counts[0] == request_counts[1] and not project.github.list_write_requests()


def test_every_page_of_every_list_is_read(project):
    project.github.max_page_size = 1
    pulls = [project.propose_feature("ada", slug, f"signals {slug}") for slug in "abc"]
    project.run_until_idle()
    assert [(pull.outcome, len(pull.comments)) for pull in pulls] == [("merged", 1)] * 3


@pytest.mark.parametrize(
    ("method", "template_suffix"), [("POST", "/comments"), ("PUT", "/merge"), ("POST", "/pulls")]
)
@pytest.mark.parametrize("status", [502, 0], ids=["bad gateway", "dropped"])
def test_write_is_not_duplicated_when_its_response_is_lost(project, method, template_suffix, status):
    def drop_response():
        raise ApiError(status, "Server Error")

    project.commit_features(a="signals a")
    pull = project.propose_feature("ada", "b", "signals a b")
    project.github.add_one_shot_hook(project.github.after_hooks, method, template_suffix, drop_response)
    while project.complete_runs():
        reconcile_until_idle(project.create_client(), project.repo.full_name)
    assert not project.github.after_hooks
    assert (pull.outcome, len(pull.comments), len(project.removal_pulls)) == ("merged", 1, 1)


def test_rate_limit_beyond_the_timeout_fails_with_its_cause(project):
    def raise_rate_limit(record):
        raise ApiError(403, "API rate limit exceeded", x_ratelimit_remaining=0, x_ratelimit_reset=2**32)

    project.github.before_hooks.append(raise_rate_limit)
    with pytest.raises(BalletError, match="rate limit exceeded. The next run"):
        reconcile_until_idle(project.create_client(), project.repo.full_name)
    assert len(project.github.request_log) == 1


def test_workflow_writes_nothing_when_the_bot_is_the_app(project_factory):
    project = project_factory(auto_merge=True, bot="app")
    project.propose_feature("ada", "a", "signals a")
    project.run_until_idle()
    assert not project.github.list_write_requests()


def test_workflow_disables_the_timer_when_the_bot_is_the_app(project_factory):
    project = project_factory(bot="app")
    project.github.push_commit(project.repo, {".github/workflows/timer.yml": "timer"})
    for _ in range(2):
        project.reconcile_once()
    assert not project.repo.is_workflow_active("timer.yml")


def test_duplicate_comment_is_deleted(project_factory):
    project = project_factory()
    pull = project.propose_feature("ada", "a", "broken")
    project.run_until_idle()
    project.repo.comments.append(pull.comments[0] | {"id": 1, "author": WORKFLOW_BOT})
    project.push_feature(pull, "signals a")
    project.run_until_idle()
    assert "### Accepted" in pull.comment


def test_failed_run_has_no_verdict_until_it_is_rerun(project):
    pull = project.propose_feature("ada", "a", "signals a")
    [run] = project.list_runs("validate.yml")
    project.github.complete_run(run, [Job("candidate", "failure"), Job("judge", "skipped")])
    project.run_until_idle()
    assert pull.outcome == "open" and "### No verdict" in pull.comment
    run.attempt, run.status, run.conclusion = 2, "queued", None
    project.run_until_idle()
    assert pull.outcome == "merged"
