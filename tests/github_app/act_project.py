"""A rendered project on the fake server, whose workflows act runs."""

from tests.conftest import Checkout
from tests.github_app.conftest import find_executable
from tests.github_app.fake_github.act import ActRunner
from tests.github_app.fake_github.state import Job


class ActProject:
    """A project pushed to the fake server, with act as its workflow runner."""

    def __init__(self, github, checkout, directory, *flags, name="maintainer/homes"):
        self.github, self.directory, self.app = github, directory, None
        self.act = ActRunner(github, find_executable("act"), directory / "act")
        environment = {"GITHUB_TOKEN": github.create_token("maintainer")}
        result = checkout.ballet("connect", name, *(flags or ["--public"]), env=environment)
        assert result.status == 0, result.text
        self.repo, self.connect_output = github.repos[name], result.text
        self.skip_queued_runs()

    def skip_queued_runs(self):
        for run in self.github.list_queued_runs():
            self.github.complete_run(run, [Job("skipped", "skipped")])

    def submit_file(self, login, file_name, source, *flags):
        clone = Checkout(self.directory / login)
        Checkout(self.directory).git("clone", "-q", str(self.repo.store.path), login)
        clone.git(
            "remote",
            "set-url",
            "origin",
            self.github.serializers.serialize_minimal_repo(self.repo)["clone_url"],
        )
        (clone.root / file_name).write_text(source)
        environment = {"GITHUB_TOKEN": self.github.create_token(login)}
        for command in (["download-data"], ["submit", file_name, *flags]):
            result = clone.ballet(*command, env=environment)
            assert result.status == 0, result.text
        return self.repo.pulls[-1]

    def open_pull(self, login, file_name, source):
        """Open a pull request for `source` as `login`, without local validation."""
        fork = self.github.create_fork(self.repo, login)
        self.github.push_commit(
            fork, {f"src/homes/features/contrib/user_{login}/{file_name}": source}, "feature"
        )
        return self.github.open_pull(self.repo, login, fork, "feature")

    def run_workflows(self, *workflows):
        """Execute the queued runs of `workflows` and deliver events to the app, until neither remains."""
        while True:
            if self.app:
                self.app.send_deliveries()
                self.app.wait_until_idle()
            queued_runs = [run for run in self.github.list_queued_runs() if run.workflow in workflows]
            if not queued_runs and not (self.app and self.github.deliveries):
                return
            for run in queued_runs[:1]:
                self.act.execute_run(run)

    def get_last_run(self, workflow):
        return [
            run
            for run in self.repo.runs
            if run.workflow == workflow and run.conclusion in ("success", "failure")
        ][-1]
