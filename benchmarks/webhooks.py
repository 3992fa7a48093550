"""`ballet app serve` under failure injection, compared with a baseline run on the same projects.

The injection duplicates and reorders deliveries, fails 20% of API requests (half of the failed writes after
they were applied), imposes rate limits, and kills the server midway, dropping the deliveries sent meanwhile.
It uses the fake GitHub server and the fake workflow runner of the tests.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import requests

from tests.github_app.fake_github import fake_runner
from tests.github_app.fake_github.app_process import AppProcess, compute_signature
from tests.github_app.fake_github.server import FakeGitHub
from tests.github_app.fake_github.state import ApiError

DELIVERIES_PER_REPOSITORY = 20
SENDER_THREAD_COUNT = 4
DELIVERY_BATCH_SIZE = 50
THIRD_PROPOSALS = ("broken", "signals", "leaky, signals z", "signals z")


def create_repositories(github, repository_count):
    """Create `repository_count` projects with three pull requests each.

    The first makes an accepted feature redundant, the second duplicates the first, and the third is one of
    `THIRD_PROPOSALS`.
    """
    for index in range(repository_count):
        repo = github.create_repo(f"lab{index % 10}", f"project{index}")
        pruning = "commit" if index % 3 == 0 else "pull_request"
        files = fake_runner.create_project_files(bot="app", auto_merge=True, auto_close=True, pruning=pruning)
        github.push_commit(repo, files | {f"{fake_runner.CONTRIB_PATH}/user_old/feature_a.py": "signals a"})
        repo.installation = index % 10 + 1
        for login, text in (
            ("ada", "signals a b"),
            ("bob", "signals a b"),
            ("cy", THIRD_PROPOSALS[index % 4]),
        ):
            fork = github.create_fork(repo, login)
            github.push_commit(
                fork, {f"{fake_runner.CONTRIB_PATH}/user_{login}/feature_b.py": text}, "feature"
            )
            github.open_pull(repo, login, fork, "feature")
    fake_runner.complete_queued_runs(github)


def get_final_state(github):
    """Return the user-visible state of each repository in `github`, without commit and run ids."""
    state = {}
    for repo in (repo for repo in github.repos.values() if repo.parent is None):
        pulls = [
            (
                pull.title,
                pull.outcome,
                pull.events,
                [_strip_ids(comment["body"]) for comment in pull.comments],
            )
            for pull in repo.pulls
        ]
        subjects = repo.store.run_text("log", "--format=%s", repo.tip).splitlines()
        state[repo.full_name] = repo.store.read_commit(repo.tip)["tree"], subjects, pulls
    return state


def _strip_ids(comment):
    return re.sub(r"<!--.*-->|<sub>.*</sub>", "", comment)


def count_duplicates(state):
    duplicate_counts = Counter(comments=0, merges=0, pulls=0)
    for _, subjects, pulls in state.values():
        duplicate_counts["comments"] += sum(max(len(comments) - 1, 0) for *_, comments in pulls)
        duplicate_counts["merges"] += len(subjects) - len(set(subjects))
        duplicate_counts["pulls"] += max(sum(title.startswith("Prune") for title, *_ in pulls) - 1, 0)
    return dict(duplicate_counts)


class FailureInjector:
    def __init__(self, github, seed):
        self.random, self.counts, self.rate_limit_reset_time = random.Random(seed), Counter(), 0
        self._drop_response = False
        github.before_hooks.append(self.before_request)
        github.after_hooks.append(self.after_request)

    def before_request(self, record):
        self.counts["requests"] += 1
        if self.counts["requests"] % 2500 == 0:
            self.rate_limit_reset_time = int(time.time()) + 2
        random_value = self.random.random()
        if record.login and (time.time() < self.rate_limit_reset_time or random_value > 0.995):
            self.counts["rate limited"] += 1
            if time.time() < self.rate_limit_reset_time:
                headers = {"x_ratelimit_remaining": 0, "x_ratelimit_reset": self.rate_limit_reset_time}
                raise ApiError(403, "API rate limit exceeded for installation.", **headers)
            raise ApiError(403, "You have exceeded a secondary rate limit.", retry_after=1)
        self._drop_response = random_value < 0.1 and record.method != "GET"
        if random_value < 0.2:
            self.counts["failed"] += 1
            if not self._drop_response:
                raise ApiError(self.random.choice([0, 500, 502, 503]), "Server Error")

    def after_request(self, record):
        if self._drop_response:
            self.counts["failed after taking effect"] += 1
            raise ApiError(self.random.choice([0, 502]), "Bad Gateway")


def send_deliveries(url, deliveries):
    """Post each of `deliveries` to `url` on a new connection, and return the latencies in seconds.

    It runs in a separate process.
    """

    def send_delivery(delivery):
        event, body = delivery[0], json.dumps(delivery[1]).encode()
        headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": compute_signature(body)}
        start = time.perf_counter()
        requests.post(f"{url}/webhook", body, headers=headers, timeout=30).raise_for_status()
        return time.perf_counter() - start

    with ThreadPoolExecutor(SENDER_THREAD_COUNT) as pool:
        return list(pool.map(send_delivery, deliveries))


def collect_deliveries(github):
    """Complete the queued runs and return the pending events, padded to the size of a real workflow_run event."""
    with github.lock:
        fake_runner.complete_queued_runs(github)
        pending_deliveries, github.deliveries = github.deliveries, []
    return [
        (event, body | {"padding": "x" * 20_000})
        for event, body in pending_deliveries
        if body.get("action") != "requested"
    ]


def run_scenario(repository_count, inject_failures, seed=0):
    """Run `repository_count` projects until idle. Return the final state, the latencies and the failure counts."""
    min_delivery_count, rng = repository_count * DELIVERIES_PER_REPOSITORY, random.Random(seed)
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeGitHub(Path(directory)) as github,
        ProcessPoolExecutor(1, get_context("spawn")) as sender,
    ):
        app = AppProcess(github)
        try:
            app.wait_until_idle()
            create_repositories(github, repository_count)
            counts = FailureInjector(github, seed).counts if inject_failures else Counter()
            latencies, sent_deliveries, pending_deliveries = [], [], []
            while True:
                is_idle = app.get_backlog_size() == 0
                pending_deliveries += (new_deliveries := collect_deliveries(github))
                if inject_failures:
                    pending_deliveries += [delivery for delivery in new_deliveries if rng.random() < 0.15]
                    if is_idle and not pending_deliveries:
                        pending_deliveries = rng.choices(
                            sent_deliveries, k=max(min_delivery_count - len(latencies), 0)
                        )
                    rng.shuffle(pending_deliveries)
                if is_idle and not pending_deliveries:
                    return get_final_state(github), latencies, counts
                batch = pending_deliveries[:DELIVERY_BATCH_SIZE]
                pending_deliveries = pending_deliveries[DELIVERY_BATCH_SIZE:]
                if (
                    inject_failures
                    and len(latencies) >= min_delivery_count / 2
                    and "backlog when killed" not in counts
                ):
                    counts["backlog when killed"] = app.get_backlog_size()
                    counts["deliveries lost"] = len(batch)
                    app.kill()
                    app = AppProcess(github)
                    continue
                latencies += sender.submit(send_deliveries, app.url, batch).result()
                sent_deliveries += batch
                time.sleep(0.1)
        finally:
            app.kill()


def measure_idle_latencies():
    """Return this machine's minimum latencies, measured with ping deliveries to an idle server."""
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeGitHub(Path(directory)) as github,
        AppProcess(github) as app,
    ):
        return send_deliveries(app.url, [("ping", {"padding": "x" * 20_000})] * 500)


def format_percentiles(latencies):
    quantiles = statistics.quantiles(latencies, n=100)
    return f"median {quantiles[49] * 1000:.1f} ms, 99th percentile {quantiles[98] * 1000:.1f} ms"


def measure_rejection_latencies():
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeGitHub(Path(directory)) as github,
        AppProcess(github) as app,
    ):
        for name, body in (("oversized (30 MB)", b"x" * 30_000_000), ("malformed", b'{"installation": [')):
            response = app.post_delivery(body)
            yield name, response.status_code, response.elapsed.total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repositories", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shared", help="Unused: this benchmark needs no data.")
    options = parser.parse_args()

    baseline_state, _, _ = run_scenario(options.repositories, inject_failures=False)
    final_state, latencies, counts = run_scenario(
        options.repositories, inject_failures=True, seed=options.seed
    )
    outcome_counts = Counter(outcome for *_, pulls in baseline_state.values() for _, outcome, *_ in pulls)
    differing_names = [name for name in baseline_state if baseline_state[name] != final_state[name]]
    print(
        f"{len(latencies):,} deliveries over {options.repositories} repositories; pull requests: {dict(outcome_counts)}"
    )
    print(f"Injected failures: {dict(counts)}")
    print(f"Repositories whose final state differs from the baseline: {len(differing_names)} (target 0)")
    print(f"Duplicates: {count_duplicates(final_state)} (target 0)")
    print(f"Response latency: {format_percentiles(latencies)} (target under 100)")
    print(f"  of an idle server: {format_percentiles(measure_idle_latencies())}")
    for name, status, elapsed in measure_rejection_latencies():
        print(f"Body {name}: {status} in {elapsed * 1000:.0f} ms (target a quick 4xx)")
    for name in differing_names[:3]:
        print(f"{name}\n  baseline: {baseline_state[name]}\n  with failures: {final_state[name]}")
    raise SystemExit(bool(differing_names))


if __name__ == "__main__":
    main()
