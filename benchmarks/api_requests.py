"""Counts the API requests with which the Settle workflow empties a queue of accepted pull requests.

It uses the fake GitHub server and the fake workflow runner of the tests. The requests of each revalidation's
jobs are made too, because a repository's workflow tokens share one limit.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from ballet.github_app.inspection import inspect_pull_request
from ballet.github_app.remote import Remote
from tests.github_app.conftest import ProjectFixture
from tests.github_app.fake_github import fake_runner
from tests.github_app.fake_github.server import FakeGitHub

HOURLY_REQUEST_LIMIT = 1000
MAX_REQUESTS_PER_PULL = 30
# Every fifth pull request duplicates the one before it, so its revalidation rejects it.
DUPLICATE_INTERVAL = 5


def send_job_requests(project, run):
    """Send the requests of the `structure`, `candidate` and `hand-over` jobs of the dispatched `run`."""
    with project.create_client() as client:
        if run.workflow == "validate.yml":
            # The `structure` job reads these two from its checkout.
            request_count = len(project.github.request_log)
            local_remote = Remote(client.get_repo(project.repo.full_name))
            config, files = local_remote.read_config(run.sha), local_remote.list_files(run.sha)
            del project.github.request_log[request_count:]
            pull = client.get_repo(project.repo.full_name).get_pull(int(run.inputs["pull"])).complete()
            remote = Remote(pull.base.repo, {run.sha: files})
            remote.read_file(inspect_pull_request(remote, config, pull, run.sha, run.inputs["head"]).blob)
        if run.workflow in ("validate.yml", "prune.yml"):
            client.get_repo(project.repo.full_name).get_workflow("settle.yml").create_dispatch(
                "main", throw=True
            )


def measure_queue(github, pull_count):
    """Return the pull requests, the request count of each reconciliation, and the total request count."""
    repo = github.create_repo("maintainer", "homes")
    files = fake_runner.create_project_files(auto_merge=True, auto_close=True)
    github.push_commit(repo, files | {f".github/workflows/{name}.yml": name for name in ("settle", "timer")})
    project = ProjectFixture(github, repo)
    pulls = [
        project.propose_feature(
            f"user{index}", "a", f"signals s{index - (index % DUPLICATE_INTERVAL == DUPLICATE_INTERVAL - 1)}"
        )
        for index in range(pull_count)
    ]
    request_counts = []
    while queued_runs := [run for run in github.list_queued_runs() if run.workflow != "settle.yml"]:
        for run in queued_runs:
            if run.event == "workflow_dispatch":
                send_job_requests(project, run)
        project.complete_runs()
        previous_count = len(github.request_log)
        project.reconcile_once()
        request_counts.append(len(github.request_log) - previous_count)
    return pulls, request_counts, len(github.request_log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pulls", type=int, default=30)
    parser.add_argument("--shared", help="Unused: this benchmark needs no data.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, FakeGitHub(Path(directory)) as github:
        pulls, request_counts, total_count = measure_queue(github, options.pulls)
    outcome_counts = Counter(pull.outcome for pull in pulls)
    print(f"Pull requests: {dict(outcome_counts)} (target: none open)")
    print(f"Requests of the first reconciliation, which comments on each: {request_counts[0]}")
    print(f"Requests of a later one: at most {max(request_counts[1:])}")
    print(
        f"Requests in all: {total_count}, {sum(request_counts)} by the bot (limit {HOURLY_REQUEST_LIMIT} an hour)"
    )
    print(
        f"Requests per pull request: {total_count / len(pulls):.1f} (target at most {MAX_REQUESTS_PER_PULL})"
    )
    raise SystemExit("open" in outcome_counts or total_count > MAX_REQUESTS_PER_PULL * len(pulls))


if __name__ == "__main__":
    main()
