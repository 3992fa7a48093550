"""The cost of a queue of pull requests, and the required check after re-runs and revalidations."""

import pytest

from ballet.github_app import runs
from tests.github_app.conftest import REQUIRED_CHECK_RULE


def test_merge_costs_the_same_requests_however_many_pull_requests_wait(project):
    pulls = [project.propose_feature("ada", slug, "signals " + slug * (slug != "d")) for slug in "abcdef"]
    request_counts = []
    for _ in "abc":
        project.complete_runs()
        project.github.request_log.clear()
        project.reconcile_once()
        request_counts.append(len(project.github.request_log))
    assert request_counts[1] == request_counts[2] <= 18
    project.run_until_idle()
    assert [pull.outcome for pull in pulls] == ["merged"] * 3 + ["closed"] + ["merged"] * 2
    assert len(project.list_runs("validate.yml", "workflow_dispatch")) == 5
    assert len(project.list_runs("prune.yml", "workflow_dispatch")) == 1


def test_run_that_is_listed_late_is_dispatched_once(project, monkeypatch):
    monkeypatch.setattr(runs, "LISTING_DELAYS", (0, 0, 0))
    project.github.unlisted_count = 2
    for slug in "ab":
        project.propose_feature("ada", slug, f"signals {slug}")
    for workflow in ("validate.yml", "prune.yml"):
        project.complete_runs()
        project.reconcile_once()
        project.reconcile_once()
        assert len(project.list_runs(workflow, "workflow_dispatch")) == 1


@pytest.mark.parametrize("lists_successful_jobs", [True, False])
def test_rerun_of_failed_jobs_keeps_the_verdict(project_factory, lists_successful_jobs):
    project = project_factory()
    pull = project.propose_feature("ada", "a", "signals")
    project.run_until_idle()
    project.github.rerun_failed_jobs(project.list_runs("validate.yml")[0], lists_successful_jobs)
    project.run_until_idle()
    assert "### Not accepted" in pull.comment


def test_check_that_cannot_be_rerun_is_explained(project):
    project.commit_features(a="signals a")
    pull = project.propose_feature("ada", "b", "signals a")
    project.complete_runs()
    project.commit_features(a="signals c")
    project.repo.rules.append(REQUIRED_CHECK_RULE)
    project.repo.settings["reruns_expired"] = True
    project.run_until_idle()
    assert pull.outcome == "open" and "close and reopen" in pull.comment


def test_check_fails_after_a_revalidation_rejects(project_factory):
    project = project_factory(auto_merge=True)
    project.repo.rules.append(REQUIRED_CHECK_RULE)
    _, duplicate_pull = (project.propose_feature(login, "a", "signals a") for login in ("ada", "bob"))
    project.run_until_idle()
    assert duplicate_pull.outcome == "open" and not project.repo.is_check_passing(duplicate_pull.head)
