"""End-to-end tests: act runs the workflows of rendered projects, and the bot reads their logs."""

from ballet.analysis.history import METRICS_BRANCH
from ballet.lifecycle.joblog import read_result
from tests.conftest import create_feature_source, create_houses, create_project
from tests.github_app.act_project import ActProject
from tests.github_app.conftest import REQUIRED_CHECK_RULE
from tests.github_app.fake_github.app_process import AppProcess
from tests.github_app.fake_github.fake_runner import complete_queued_runs, read_features
from tests.github_app.fake_github.state import APP_BOT

BINARIZED_SIZE_SOURCE = create_feature_source('"size", lambda size: size > 150')
SIZE_SOURCE = create_feature_source('"size", None')
AUTO_SETTINGS = {"auto_merge": True, "auto_close": True}


def assert_replacement_is_merged(project, pull):
    assert pull.source.parent is project.repo
    assert pull.outcome == "merged" and "### Accepted" in pull.comment
    assert [run.conclusion for run in project.repo.runs if run.pull is pull] == ["success"]
    assert read_result(project.get_last_run("prune.yml").get_job("judge").log).pruning.tip == project.repo.tip


def assert_removal_passes_and_prunes(project, removal_pull):
    [run] = [run for run in project.repo.runs if run.pull is removal_pull]
    assert (run.conclusion, run.get_job("candidate").conclusion) == ("success", "skipped")
    assert removal_pull.title == "Prune user_old/feature_binarized.py"
    project.github.merge_pull(removal_pull, "maintainer")
    assert list(read_features(project.repo)) == ["user_ada_l/feature_exact.py"]


def test_lifecycle_with_the_settle_workflow_in_a_new_organization_after_60_idle_days(
    github, checkout, tmp_path
):
    checkout.accept({"user_old/feature_binarized.py": BINARIZED_SIZE_SOURCE})
    checkout.configure(github=AUTO_SETTINGS)
    github.organizations["lab"] = ["maintainer"]
    github.restricted_organizations.add("lab")
    project = ActProject(github, checkout, tmp_path, name="lab/homes")
    assert "first in the organization's settings" in project.connect_output
    github.disable_idle_workflows(project.repo)
    assert project.repo.workflow_states == {"timer.yml": "disabled_inactivity"}

    pull = project.submit_file("Ada-L", "feature_exact.py", SIZE_SOURCE)
    project.run_workflows("validate.yml", "prune.yml", "settle.yml")
    assert_replacement_is_merged(project, pull)
    assert project.repo.is_workflow_active("timer.yml")
    # The workflows dispatched these runs themselves.
    assert project.get_last_run("prune.yml").event == "workflow_dispatch"
    settle_run = project.get_last_run("settle.yml")
    assert (settle_run.event, settle_run.conclusion) == ("workflow_dispatch", "success")

    # The workflow may not open the removal's pull request, so the maintainer follows its link.
    [issue] = project.repo.issues
    assert (
        "/lab/homes/compare/main...ballet/prune" in issue["body"]
        and "organization's settings" in issue["body"]
    )
    removal_pull = github.open_pull(project.repo, "maintainer", project.repo, "ballet/prune")
    project.run_workflows("validate.yml", "settle.yml")
    assert issue["state"] == "closed"
    assert_removal_passes_and_prunes(project, removal_pull)

    *outdated_runs, _ = (run for run in github.list_queued_runs() if run.workflow == "site.yml")
    for run in outdated_runs:
        github.complete_run(run, [], "cancelled")
    project.run_workflows("site.yml")
    assert "feature_exact" in (project.act.site_directory / "index.html").read_text()
    assert list(project.repo.store.list_files(project.repo.store.get_branch_tip(METRICS_BRANCH))) == [
        f"records/{project.repo.tip}.json"
    ]


def test_lifecycle_with_the_app_and_private_data(github, tmp_path, monkeypatch):
    checkout = create_project(tmp_path / "maintainer", create_houses(), "price", "--private-data")
    checkout.accept({"user_old/feature_binarized.py": BINARIZED_SIZE_SOURCE})
    checkout.configure(github=AUTO_SETTINGS | {"bot": "app"})
    github.organizations["lab"] = ["maintainer"]
    with monkeypatch.context() as patch:
        patch.setenv("HOMES_DATA", str(tmp_path / "maintainer/table.csv"))
        project = ActProject(github, checkout, tmp_path, "--private", "--upload-data", name="lab/homes")
    project.repo.installation = 1
    with AppProcess(github) as project.app:
        pull = project.submit_file("Ada-L", "feature_exact.py", SIZE_SOURCE)
        run = project.repo.runs[-1]
        assert (run.pull, run.conclusion) == (pull, "action_required")
        github.approve_run(run)
        project.run_workflows("validate.yml", "prune.yml")
    assert_replacement_is_merged(project, pull)
    assert "withheld" in pull.comment and project.repo.pulls[-1].author == APP_BOT
    assert_removal_passes_and_prunes(project, project.repo.pulls[-1])
    assert github.trigger_schedules(project.repo) == []


def test_required_check_follows_a_revalidation_and_waiting_pull_requests_cost_nothing(
    github, checkout, tmp_path
):
    checkout.configure(github=AUTO_SETTINGS | {"pruning": "none"})
    project = ActProject(github, checkout, tmp_path)
    repo = project.repo
    repo.rules.append(REQUIRED_CHECK_RULE)
    # The fake runner rejects this file, and accepts the others because of their keyword.
    pull = project.open_pull("ada", "feature_size.py", SIZE_SOURCE)
    waiting_pulls = [project.open_pull(f"user{index}", "feature_a.py", "# signals a") for index in range(10)]
    complete_queued_runs(github)
    project.skip_queued_runs()
    initial_run = next(run for run in repo.runs if run.pull is pull)
    github.rerun_failed_jobs(initial_run, lists_successful_jobs=True)
    github.push_commit(repo, {"README.md": "The base has changed."})

    def execute_next_run(workflow):
        run = next(run for run in github.list_queued_runs() if run.workflow == workflow)
        project.act.execute_run(run)
        return run

    execute_next_run("settle.yml")
    assert all("waiting for earlier pull requests" in waiting_pull.comment for waiting_pull in waiting_pulls)
    revalidation = execute_next_run("validate.yml")
    assert revalidation.get_job("verdict").conclusion == "skipped" and not repo.is_check_passing(pull.head)
    execute_next_run("settle.yml")
    assert execute_next_run("validate.yml") is initial_run and repo.is_check_passing(pull.head)
    github.request_log.clear()
    execute_next_run("settle.yml")
    assert pull.outcome == "merged" and len(github.request_log) <= 20


def test_merge_group_accepts_a_stage_in_a_new_project(github, tmp_path):
    table = create_houses().assign(size=lambda rows: rows["size"].where(rows.index % 5 == 0))
    checkout = create_project(tmp_path / "maintainer", table, "price")
    checkout.accept({"user_old/feature_size.py": create_feature_source('"size", SimpleImputer()')})
    project = ActProject(github, checkout, tmp_path)
    stage = "from ballet import Stage\nstage = Stage(lambda rows: rows.fillna({'size': rows['size_with_missing']}))\n"
    pull = project.open_pull("ada", "stage_size.py", stage)
    project.skip_queued_runs()
    base = github.push_commit(project.repo, {"README.md": "An earlier entry of the queue."}, "queued")
    commit = github.enqueue_merge_group(pull, base)
    project.run_workflows("validate.yml")
    run = project.get_last_run("validate.yml")
    verdict = read_result(run.get_job("judge").log).verdict
    assert (verdict.accepted, verdict.head, verdict.base) == (True, commit, base)
    assert run.get_job("verdict").conclusion == "success"


def test_ordinary_pull_request_passes_and_a_mixed_one_fails_before_any_code_runs(github, checkout, tmp_path):
    project = ActProject(github, checkout, tmp_path)
    github.push_commit(project.repo, {"README.md": "Better"}, "docs")
    github.open_pull(project.repo, "maintainer", project.repo, "docs")
    project.run_workflows("validate.yml")
    assert project.get_last_run("validate.yml").conclusion == "success"

    pull = project.open_pull("ada", "feature_size.py", SIZE_SOURCE)
    project.skip_queued_runs()
    github.push_commit(pull.source, {"ballet.yml": "target: size"}, pull.branch)
    project.run_workflows("validate.yml")
    run = project.get_last_run("validate.yml")
    assert {job.name for job in run.jobs if job.conclusion == "failure"} == {"structure", "verdict"}
    assert run.get_job("candidate").conclusion == "skipped"
