"""The state of the fake server, and the events that each change triggers.

Tests call these methods to simulate what users do with git or a browser.
"""

import secrets
import threading
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count

import yaml

from tests.github_app.fake_github.git_store import GitStore

WORKFLOW_BOT, APP_BOT = "github-actions[bot]", "ballet-test[bot]"


def format_now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class ApiError(Exception):
    """An HTTP error response. A `status` of 0 closes the connection without a response."""

    def __init__(self, status, message, **headers):
        self.status, self.message, self.headers = status, message, headers


@dataclass
class Actor:
    login: str
    permissions: dict | None = None
    """The permissions of a bot's token. A user's permissions follow from repository ownership."""
    scopes: str = "repo, workflow"
    installation: int | None = None


@dataclass(eq=False)
class Repo:
    id: int
    owner: str
    name: str
    store: GitStore
    default_branch: str
    private: bool = False
    parent: Repo | None = None
    installation: int | None = None
    protected: bool = False
    not_ready_count: int = 0
    settings: dict = field(default_factory=dict)
    pulls: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    issues: list = field(default_factory=list)
    releases: list = field(default_factory=list)
    rules: list = field(default_factory=list)
    """The active rules of the default branch, as the API returns them."""
    workflow_states: dict = field(default_factory=dict)
    """The state of each workflow file that is not active."""

    @property
    def full_name(self):
        return f"{self.owner}/{self.name}"

    @property
    def tip(self):
        return self.store.get_branch_tip(self.default_branch)

    def has_workflow(self, workflow):
        return bool(self.tip) and f".github/workflows/{workflow}" in self.store.list_entries(self.tip)

    def is_workflow_active(self, workflow):
        return self.has_workflow(workflow) and self.workflow_states.get(workflow, "active") == "active"

    def list_triggered_workflows(self, event):
        """Return the active workflow files of the default branch that have the trigger `event`."""
        paths = [path for path in self.store.list_files(self.tip) if path.startswith(".github/workflows/")]
        return [
            name
            for path in paths
            if self.is_workflow_active(name := path.rpartition("/")[2])
            and event
            in yaml.safe_load(self.store.read_file(self.tip, path))[True]  # YAML parses `on` as true.
        ]

    def is_check_passing(self, commit):
        """Return whether the newest `verdict` check of `commit` succeeded, or no rule requires it."""
        runs = [run for run in self.runs if (run.workflow, run.sha) == ("validate.yml", commit)]
        conclusions = [job.conclusion for run in runs[-1:] for job in run.jobs if job.name == "verdict"]
        return conclusions == ["success"] or not self.has_rule("required_status_checks")

    def has_rule(self, rule_type):
        return any(rule["type"] == rule_type for rule in self.rules)


@dataclass(eq=False)
class Pull:
    repo: Repo
    number: int
    author: str
    source: Repo
    branch: str
    base: str
    head: str
    title: str
    body: str
    draft: bool = False
    state: str = "open"
    merged_at: str | None = None
    unknown_mergeable_count: int = 0
    """The number of further responses in which `mergeable` is null."""
    events: list = field(default_factory=list)
    created_at: str = field(default_factory=format_now)

    @property
    def comments(self):
        return [comment for comment in self.repo.comments if comment["pull"] == self.number]

    @property
    def comment(self):
        [only_comment] = self.comments
        return only_comment["body"]

    @property
    def outcome(self):
        return "merged" if self.merged_at else self.state


@dataclass(eq=False)
class Run:
    id: int
    repo: Repo
    workflow: str
    event: str
    actor: str
    source: Repo
    branch: str
    sha: str
    pull: Pull | None = None
    inputs: dict = field(default_factory=dict)
    title: str = "A run"
    attempt: int = 1
    status: str = "queued"
    conclusion: str | None = None
    jobs: list = field(default_factory=list)
    earlier_jobs: list = field(default_factory=list)
    """The jobs of earlier attempts."""
    unlisted_count: int = 0
    """The number of further listings of its workflow's runs that omit it."""
    merge_group: dict | None = None
    created_at: str = field(default_factory=format_now)

    def get_job(self, name):
        return next(job for job in self.jobs if job.name == name)


@dataclass
class Job:
    name: str
    conclusion: str
    log: bytes = b""
    id: int = 0
    attempt: int = 0
    missing_log_count: int = 0
    """The number of further requests for the log that return status 404."""
    completed_at: str = field(default_factory=format_now)


class GitHubState:
    def __init__(self, directory):
        self.directory = directory
        self.lock = threading.RLock()
        self.ids = count(1000)
        self.repos, self.actors, self.jobs = {}, {}, {}
        self.organizations = {}
        self.restricted_organizations = set()
        """Organizations with GitHub's defaults: no pull requests from Actions, and no private forks."""
        self.unlisted_count = 0
        """The number of listings that omit each newly dispatched run."""
        self.deliveries = []
        """Undelivered webhook events as (name, payload). The test decides when to deliver them."""

    def create_token(self, login, **attributes):
        # Matches the length of GitHub's current tokens, which also contain dots.
        token = f"ghs_{secrets.token_hex(128)}.{secrets.token_hex(128)}"
        self.actors[token] = Actor(login, **attributes)
        return token

    def create_repo(self, owner, name, branch="main", parent=None, **attributes):
        repo_id = next(self.ids)
        store = GitStore(self.directory / f"{repo_id}.git", branch, parent.store if parent else None)
        repo = self.repos[f"{owner}/{name}".lower()] = Repo(
            repo_id, owner, name, store, branch, parent=parent, **attributes
        )
        return repo

    def create_fork(self, repo, login, name=None):
        for candidate_repo in self.repos.values():
            if candidate_repo.parent is repo and candidate_repo.owner == login:
                return candidate_repo
        fork = self.create_repo(login, name or repo.name, repo.default_branch, repo, private=repo.private)
        fork.store.set_branch(repo.default_branch, repo.tip)
        return fork

    def push_commit(self, repo, contents, branch=None, author=None, message="Change", start_commit=None):
        """Push one commit with `contents`. A new `branch` starts at `start_commit`, or at the default branch."""
        branch, author = branch or repo.default_branch, author or repo.owner
        parent = repo.store.get_branch_tip(branch) or start_commit or repo.tip
        commit = repo.store.create_commit(
            repo.store.write_tree(parent, contents), [parent] * bool(parent), message, author
        )
        self.update_branch(repo, branch, commit, author)
        return commit

    def update_branch(self, repo, branch, commit, login):
        """Point `branch` at `commit` as `login`, and trigger the resulting events and runs."""
        repo.store.set_branch(branch, commit)
        self.enqueue_delivery("push", repo)
        is_skipped = "[skip ci]" in repo.store.read_commit(commit)["message"]
        if login != WORKFLOW_BOT and repo.parent is None and not is_skipped:
            for workflow in ("prune.yml", "site.yml"):
                if f".github/workflows/{workflow}" in repo.store.list_entries(commit):
                    self.enqueue_run(repo, workflow, "push", login, repo, branch, commit)
        for pull in (repo.parent or repo).pulls:
            if pull.state == "open" and (pull.source, pull.branch) == (repo, branch):
                pull.head = commit
                self.trigger_validation(pull, login, "synchronize")

    def open_pull(self, repo, login, source, branch, title="A change", body="", base=None, draft=False):
        base, head = base or repo.default_branch, source.store.get_branch_tip(branch)
        if head is None:
            raise ApiError(422, "Validation Failed")
        if any(
            (pull.state, pull.source, pull.branch, pull.base) == ("open", source, branch, base)
            for pull in repo.pulls
        ):
            raise ApiError(422, "A pull request already exists")
        if login == WORKFLOW_BOT and not repo.settings.get("can_approve_pull_request_reviews"):
            raise ApiError(403, "GitHub Actions is not permitted to create or approve pull requests.")
        pull = Pull(repo, len(repo.pulls) + 1, login, source, branch, base, head, title, body, draft)
        repo.pulls.append(pull)
        self.trigger_validation(pull, login, "opened")
        return pull

    def trigger_validation(self, pull, login, action):
        repo = pull.repo
        self.enqueue_delivery("pull_request", repo, action)
        is_private_fork = repo.private and pull.source is not repo
        if is_private_fork and not repo.settings.get("run_workflows_from_fork_pull_requests"):
            return
        needs_approval = is_private_fork and repo.settings.get("require_approval_for_fork_pr_workflows")
        # A pull request with merge conflicts triggers no run.
        if repo.has_workflow("validate.yml") and repo.store.merge_trees(
            repo.store.get_branch_tip(pull.base), pull.head
        ):
            run = self.enqueue_run(
                repo, "validate.yml", "pull_request", login, pull.source, pull.branch, pull.head
            )
            run.pull = pull
            if (
                needs_approval
                or login == WORKFLOW_BOT
                or login in repo.settings.get("unapproved_authors", ())
            ):
                run.status, run.conclusion = "completed", "action_required"

    def set_state(self, pull, state, login):
        if pull.state != state:
            pull.state = state
            pull.events.append("closed" if state == "closed" else "reopened")
            if state == "open":
                self.trigger_validation(pull, login, "reopened")
            else:
                self.enqueue_delivery("pull_request", pull.repo, "closed")

    def merge_pull(self, pull, login, message=None, squash=True):
        store = pull.repo.store
        base = store.get_branch_tip(pull.base)
        tree = store.merge_trees(base, pull.head)
        if pull.state != "open" or pull.draft or tree is None:
            raise ApiError(405, "Pull Request is not mergeable")
        message = message or store.read_commit(pull.head)["message"]
        commit = store.create_commit(tree, [base] if squash else [base, pull.head], message, pull.author)
        pull.merged_at = format_now()
        self.set_state(pull, "closed", login)
        self.update_branch(pull.repo, pull.base, commit, login)
        return commit

    def dispatch_workflow(self, repo, workflow, login, inputs=None):
        run = self.enqueue_run(
            repo, workflow, "workflow_dispatch", login, repo, repo.default_branch, repo.tip
        )
        run.inputs, run.unlisted_count = inputs or {}, self.unlisted_count
        if run.inputs:
            run.title = f"Revalidate {run.inputs['pull']} at {run.inputs['head']}"
        return run

    def approve_run(self, run):
        run.status, run.conclusion = "queued", None

    def rerun_all_jobs(self, run):
        run.earlier_jobs, run.jobs = run.earlier_jobs + run.jobs, []
        run.attempt, run.status, run.conclusion = run.attempt + 1, "queued", None

    def rerun_failed_jobs(self, run, lists_successful_jobs):
        """Complete another attempt in which the failed jobs fail again.

        GitHub has both listed the successful jobs again under the new attempt, with their old logs, and omitted them.
        """
        jobs = [
            replace(job, attempt=0)
            for job in run.jobs
            if lists_successful_jobs or job.conclusion == "failure"
        ]
        self.rerun_all_jobs(run)
        self.complete_run(run, jobs)

    def enqueue_merge_group(self, pull, base):
        """Add `pull` to the merge queue after the commit `base`. Return the commit of its merge group."""
        repo = pull.repo
        tree = repo.store.merge_trees(base, pull.head)
        commit = repo.store.create_commit(tree, [base], pull.title, pull.author)
        branch = f"gh-readonly-queue/{pull.base}/pr-{pull.number}-{base}"
        repo.store.set_branch(branch, commit)
        for workflow in repo.list_triggered_workflows("merge_group"):
            run = self.enqueue_run(repo, workflow, "merge_group", repo.owner, repo, branch, commit)
            run.merge_group = {"base_sha": base, "head_sha": commit, "head_ref": f"refs/heads/{branch}"}
        return commit

    def trigger_schedules(self, repo):
        """Enqueue a run of each active scheduled workflow, and return the runs."""
        return [
            self.enqueue_run(repo, workflow, "schedule", repo.owner, repo, repo.default_branch, repo.tip)
            for workflow in repo.list_triggered_workflows("schedule")
        ]

    def disable_idle_workflows(self, repo):
        """Disable each scheduled workflow with all its triggers, as GitHub does after 60 idle days."""
        repo.workflow_states |= dict.fromkeys(
            repo.list_triggered_workflows("schedule"), "disabled_inactivity"
        )

    def enqueue_run(self, repo, *attributes):
        repo.runs.append(Run(next(self.ids), repo, *attributes))
        self.enqueue_delivery("workflow_run", repo, "requested")
        return repo.runs[-1]

    def complete_run(self, run, jobs, conclusion=None):
        """Complete `run` with `jobs`, and trigger the Settle workflow where GitHub would."""
        for job in jobs:
            job.id, job.attempt = next(self.ids), run.attempt
            self.jobs[job.id] = job
        job_conclusions = {job.conclusion for job in jobs}
        default_conclusion = next(
            (name for name in ("failure", "success") if name in job_conclusions), "skipped"
        )
        run.jobs, run.status, run.conclusion = jobs, "completed", conclusion or default_conclusion
        repo = run.repo
        self.enqueue_delivery("workflow_run", repo, "completed")
        is_event_suppressed = run.event == "workflow_dispatch" and run.actor == WORKFLOW_BOT
        triggers_settle = run.workflow in ("validate.yml", "prune.yml") and run.conclusion != "skipped"
        if triggers_settle and not is_event_suppressed and repo.is_workflow_active("settle.yml"):
            self.enqueue_run(
                repo, "settle.yml", "workflow_run", run.actor, repo, repo.default_branch, repo.tip
            )

    def enqueue_delivery(self, event, repo, action=None):
        if repo.installation:
            payload = {
                "installation": {"id": repo.installation},
                "repository": {"id": repo.id, "full_name": repo.full_name},
            }
            self.deliveries.append((event, payload | ({"action": action} if action else {})))

    def list_queued_runs(self, repo=None):
        repos = [repo] if repo else list(self.repos.values())
        return [run for repository in repos for run in repository.runs if run.status == "queued"]
