"""A fake workflow runner that completes runs instantly, for tests of the bot. `act.py` runs the real ones.

A feature file contains keywords: `signals a b` has the signals a and b, `broken` fails the API check, and
`leaky` needs review. A feature is accepted if it adds a signal, and pruned if another feature has all of its
signals. Its column names are its signals.
"""

import json
from datetime import UTC, datetime

from ballet.column_names import compute_name_digests
from ballet.evidence import Assessment, Removal
from ballet.lifecycle.joblog import Result, format_result_line
from ballet.verdict import Check, Pruning, Verdict
from tests.github_app.fake_github.state import Job

CONTRIB_PATH = "src/homes/features/contrib"


def format_runner_log(*lines):
    """Format `lines` as GitHub stores a log: timestamps, ANSI colors, the echoed script, and a BOM per block."""
    timestamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z"
    header_lines = ["##[group]Run ballet actions", "\x1b[36;1mballet actions\x1b[0m", "##[endgroup]"]
    blocks = (
        "".join(f"{timestamp} {line}\r\n" for line in block_lines)
        for block_lines in (header_lines, lines, ["Cleaning up"])
    )
    return "".join(f"\ufeff{block}" for block in blocks).encode()


def create_project_files(**github_settings):
    settings = {"version": 1, "package": "homes", "target": "price", "problem": "regression"}
    settings |= {"data": {"path": "data/train.csv"}, "github": github_settings}
    workflows = {f".github/workflows/{name}.yml": name for name in ("validate", "prune", "site")}
    return {"ballet.yml": json.dumps(settings), f"{CONTRIB_PATH}/__init__.py": "", **workflows}


def read_features(repo, commit=None):
    """Return the source of each feature in `repo` at `commit`, by contribution name."""
    commit = commit or repo.tip
    paths = [
        path
        for path in repo.store.list_files(commit)
        if path.startswith(f"{CONTRIB_PATH}/") and "/feature_" in path
    ]
    return {path.removeprefix(f"{CONTRIB_PATH}/"): repo.store.read_file(commit, path) for path in paths}


def parse_signals(text):
    return set(text.partition("signals")[2].split())


def compute_verdict(repo, pull, base, head):
    accepted_features = read_features(repo, base)
    merge_base_features = read_features(repo, repo.store.get_merge_base(base, head))
    changed_features = {
        name: text
        for name, text in read_features(repo, head).items()
        if merge_base_features.get(name) != text
    }
    if not changed_features:
        return None
    name, text = min(changed_features.items())
    verdict = Verdict(contribution=name, edit=name in accepted_features, base=base, head=head, checks=[])
    verdict.checks.append(Check(group="api", name="fits", passed="broken" not in text, cause=text))
    if verdict.failure is None:
        known_signals = {
            signal
            for other_name, source in accepted_features.items()
            if other_name != name
            for signal in parse_signals(source)
        }
        new_signals = parse_signals(text) - known_signals
        verdict.assessment = Assessment(
            accepted=bool(new_signals), summary=f"It adds {len(new_signals)} new signals."
        )
        verdict.checks.append(Check(group="acceptance", name="adds information", passed=bool(new_signals)))
        verdict.review_reasons = ["It looks like a leak."] * ("leaky" in text)
    return verdict


def compute_pruning(repo, tip):
    remaining_signals = {name: parse_signals(text) for name, text in read_features(repo, tip).items()}
    removals = []
    for name in sorted(remaining_signals):
        if superset_names := [
            other_name
            for other_name in remaining_signals
            if other_name != name and remaining_signals[name] <= remaining_signals[other_name]
        ]:
            removals.append(
                Removal(
                    name=name,
                    redundant_with=superset_names,
                    summary="Another has the same signals.",
                    name_digests=compute_name_digests(remaining_signals[name]),
                )
            )
            del remaining_signals[name]
    return Pruning(tip=tip, removals=removals)


def compute_result(run):
    """Return the result that the `judge` job of `run` logs, or None if that job is skipped."""
    repo, run_fields = run.repo, {"run": run.id, "attempt": run.attempt}
    if run.workflow == "prune.yml":
        return (
            Result(**run_fields, pruning=compute_pruning(repo, run.sha))
            if run.branch == repo.default_branch
            else None
        )
    if run.workflow != "validate.yml":
        return None
    pull = run.pull or repo.pulls[int(run.inputs["pull"]) - 1]
    base, head = (repo.tip, run.sha) if run.pull else (run.sha, run.inputs["head"])
    verdict = compute_verdict(repo, pull, base, head)
    return verdict and Result(**run_fields, pull=pull.number, verdict=verdict)


def complete_queued_runs(github, repo=None):
    """Complete the queued runs of `repo`, or of all repositories, and return their count."""
    with github.lock:
        runs = github.list_queued_runs(repo)
        for run in runs:
            result = compute_result(run)
            judge_job = (
                Job("judge", "success", format_runner_log(format_result_line(result)))
                if result
                else Job("judge", "skipped")
            )
            jobs = [Job("structure", "success"), judge_job]
            if result and run.pull:
                jobs.append(Job("verdict", "success" if result.verdict.accepted else "failure"))
            github.complete_run(run, jobs)
    return len(runs)
