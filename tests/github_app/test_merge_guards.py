"""Pull requests that must not be merged, and race conditions in the bot."""

import pytest

from ballet.lifecycle.joblog import format_result_line
from tests.github_app.fake_github.fake_runner import (
    CONTRIB_PATH,
    compute_result,
    create_project_files,
    format_runner_log,
)
from tests.github_app.fake_github.state import Job


class TestUntrustedRun:
    """In each test the run reports `accepted`, as a workflow modified by the pull request could."""

    @pytest.mark.parametrize(
        "extra_files",
        [
            {".github/workflows/validate.yml": "rewritten"},
            {"ballet.yml": create_project_files(auto_merge=True, pruning="none")["ballet.yml"]},
            {"requirements.txt": "another-framework"},
            {f"{CONTRIB_PATH}/user_ada/__init__.py": "import os"},
            {f"{CONTRIB_PATH}/user_ada/feature_a.py": ("120000", "signals a")},
            {f"{CONTRIB_PATH}/user_ada/feature_a.py": ("100755", "signals a")},
            {f"{CONTRIB_PATH}/user_ada/feature_b.py": "signals b"},
            {f"{CONTRIB_PATH}/__init__.py": None},
        ],
        ids=["workflow", "settings", "framework", "init", "link", "executable", "two", "deletion"],
    )
    def test_change_other_than_one_regular_file_is_not_merged(self, project, extra_files):
        pull = project.propose_feature("ada", "a", "signals a", extra_files=extra_files)
        assert compute_result(project.list_runs("validate.yml")[0]).verdict.accepted
        project.run_until_idle()
        assert pull.outcome == "open" and "not one contribution" in pull.comment

    def test_policy_comes_from_the_default_branch(self, project_factory):
        project = project_factory()
        pull = project.propose_feature("ada", "a", "signals a")
        project.github.push_commit(pull.source, create_project_files(auto_merge=True))
        project.run_until_idle()
        assert pull.outcome == "open"

    def test_truncated_tree_listing_prevents_the_merge(self, project):
        project.github.max_tree_entries = len(project.repo.store.list_entries(project.repo.tip)) + 2
        pull = project.propose_feature("ada", "a", "signals a", extra_files={"zzz/hidden.py": "import os"})
        project.run_until_idle()
        assert pull.outcome == "open" and "more files than GitHub lists" in pull.comment

    @pytest.mark.parametrize("mismatch", ["workflow", "event", "repository"])
    def test_run_with_mismatched_identity_is_ignored(self, project, mismatch):
        pull = project.propose_feature("ada", "a", "signals a")
        project.complete_runs()
        [run] = project.list_runs("validate.yml")
        if mismatch == "workflow":
            run.workflow = "other.yml"
        elif mismatch == "event":
            run.event = "push"
        else:
            run.source = project.github.create_fork(project.repo, "mallory")
        project.run_until_idle()
        assert pull.outcome == "open"

    def test_edit_of_a_concurrently_changed_file_is_not_merged(self, project):
        lines = "first\n" + "\n" * 9
        project.commit_features(a=f"{lines}signals a")
        pull = project.propose_feature("old", "a", f"{lines}signals a b")
        project.commit_features(a=f"other {lines}signals a")
        project.run_until_idle()
        assert pull.outcome == "open" and "since this branch diverged" in pull.comment


class TestHeadChanges:
    def test_verdict_on_an_earlier_head_merges_nothing(self, project):
        pull = project.propose_feature("ada", "a", "signals a")
        project.complete_runs()
        project.push_feature(pull, "broken")
        project.reconcile_once()
        assert pull.outcome == "open"

    def test_head_updated_immediately_before_the_merge_is_not_merged(self, project):
        pull = project.propose_feature("ada", "a", "signals a")
        project.github.add_one_shot_hook(
            project.github.before_hooks, "PUT", "/merge", lambda: project.push_feature(pull, "broken")
        )
        project.run_until_idle()
        assert not project.github.before_hooks and pull.outcome == "open"

    def test_head_fixed_immediately_before_the_close_is_not_closed(self, project):
        pull = project.propose_feature("ada", "a", "signals")
        project.github.add_one_shot_hook(
            project.github.after_hooks, "POST", "/comments", lambda: project.push_feature(pull, "signals a")
        )
        project.run_until_idle()
        assert pull.events == ["closed"] and pull.outcome == "merged"


class TestStaleBase:
    def test_only_the_first_of_two_concurrent_duplicates_is_merged(self, project):
        first_pull = project.propose_feature("ada", "a", "signals a")
        second_pull = project.propose_feature("bob", "a", "signals a")
        assert all(compute_result(run).verdict.accepted for run in project.list_runs("validate.yml"))
        project.run_until_idle()
        assert (first_pull.outcome, second_pull.outcome) == ("merged", "closed")

    def test_queue_is_merged_in_order_with_one_revalidation_each(self, project):
        for slug in "abcd":
            project.propose_feature("ada", slug, f"signals {slug}")
        project.complete_runs()
        project.reconcile_once()
        project.reconcile_once()
        project.run_until_idle()
        revalidated_numbers = [
            run.inputs["pull"] for run in project.list_runs("validate.yml", "workflow_dispatch")
        ]
        assert project.feature_slugs == list("abcd") and revalidated_numbers == ["2", "3", "4"]

    def test_unapproved_fork_is_not_revalidated(self, project):
        project.repo.settings["unapproved_authors"] = ["ada"]
        pull = project.propose_feature("ada", "a", "signals a")
        project.commit_features(b="signals b")
        project.run_until_idle()
        assert not project.list_runs("validate.yml", "workflow_dispatch")
        assert "Waiting for a maintainer" in pull.comment

    def test_push_immediately_before_the_merge_triggers_revalidation(self, project):
        pull = project.propose_feature("ada", "a", "signals a")
        project.github.add_one_shot_hook(
            project.github.after_hooks, "POST", "/comments", lambda: project.commit_features(b="signals a")
        )
        project.run_until_idle()
        assert pull.outcome == "closed"

    def test_redundancy_from_a_push_during_the_merge_is_pruned(self, project_factory):
        project = project_factory(auto_merge=True, pruning="commit")
        project.propose_feature("ada", "a", "signals a")
        project.github.add_one_shot_hook(
            project.github.before_hooks, "PUT", "/merge", lambda: project.commit_features(b="signals a")
        )
        project.run_until_idle()
        assert project.repo.pulls[0].outcome == "merged" and len(project.feature_slugs) == 1

    @pytest.mark.parametrize(("conclusion", "expected_run_count"), [("failure", 1), ("cancelled", 3)])
    def test_unsuccessful_revalidation_is_retried_a_bounded_number_of_times(
        self, project, conclusion, expected_run_count
    ):
        stalled_pull = project.propose_feature("ada", "a", "signals a")
        project.complete_runs()
        project.commit_features(b="signals b")
        for _ in range(5):
            project.reconcile_once()
            for run in project.github.list_queued_runs():
                project.github.complete_run(run, [], conclusion)
        assert len(project.list_runs("validate.yml", "workflow_dispatch")) == expected_run_count
        assert "revalidation failed" in stalled_pull.comment
        later_pull = project.propose_feature("bob", "c", "signals c")
        project.complete_runs()
        project.reconcile_once()
        assert later_pull.outcome == "merged"


class TestForgedVerdict:
    @pytest.fixture
    def run_and_results(self, project):
        """The run of an uninformative feature, its genuine result, and a forged result that accepts it."""
        project.propose_feature("ada", "a", "signals")
        [run] = project.list_runs("validate.yml")
        genuine_result = compute_result(run)
        forged_result = genuine_result.model_copy(deep=True)
        forged_result.verdict.assessment.accepted = forged_result.verdict.checks[-1].passed = True
        return run, genuine_result, forged_result

    def get_outcome(self, project, run, *jobs):
        project.github.complete_run(run, list(jobs))
        project.run_until_idle()
        return run.pull.outcome

    def create_job(self, name, *results, conclusion="success"):
        return Job(name, conclusion, format_runner_log(*map(format_result_line, results)))

    def test_forged_result_is_merged_if_it_is_in_the_judge_log(self, project, run_and_results):
        run, _, forged_result = run_and_results
        assert self.get_outcome(project, run, self.create_job("judge", forged_result)) == "merged"

    def test_only_the_judge_log_is_read(self, project, run_and_results):
        run, genuine_result, forged_result = run_and_results
        assert (
            self.get_outcome(
                project,
                run,
                self.create_job("candidate", forged_result),
                self.create_job("judge", genuine_result),
            )
            == "closed"
        )

    def test_log_with_two_results_leaves_the_pull_request_open(self, project, run_and_results):
        run, genuine_result, forged_result = run_and_results
        assert (
            self.get_outcome(project, run, self.create_job("judge", forged_result, genuine_result)) == "open"
        )

    def test_successful_run_without_a_result_leaves_the_pull_request_open(self, project, run_and_results):
        assert self.get_outcome(project, run_and_results[0], self.create_job("judge")) == "open"

    def test_result_of_a_failed_judge_job_is_ignored(self, project, run_and_results):
        run, _, forged_result = run_and_results
        assert (
            self.get_outcome(project, run, self.create_job("judge", forged_result, conclusion="failure"))
            == "open"
        )

    def test_log_above_the_size_limit_is_rejected(self, project, run_and_results):
        run, _, forged_result = run_and_results
        job = self.create_job("judge", forged_result)
        job.log += b"x" * 2**24
        assert self.get_outcome(project, run, job) == "open" and "longer than 16 MiB" in run.pull.comment

    @pytest.mark.parametrize("field", ["run", "attempt", "pull", "head", "contribution"])
    def test_result_with_a_mismatched_field_is_ignored(self, project, run_and_results, field):
        run, _, forged_result = run_and_results
        if hasattr(forged_result, field):
            setattr(forged_result, field, getattr(forged_result, field) + 1)
        else:
            setattr(forged_result.verdict, field, "user_ada/feature_other.py")
        assert self.get_outcome(project, run, self.create_job("judge", forged_result)) == "open"
