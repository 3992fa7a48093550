"""A workflow runner that executes a project's workflows with act, and stores their logs in the fake server.

Each third-party action is replaced by a local script, and `uv` only prints its arguments, so there is no
network access. `ballet` is the version under test.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import yaml

from tests.github_app.fake_github.fake_runner import format_runner_log
from tests.github_app.fake_github.state import WORKFLOW_BOT, Job

# Each action's inputs, and the script that replaces it.
ACTIONS = {
    "actions/checkout": (
        ("ref", "fetch-depth", "persist-credentials", "sparse-checkout"),
        'git init -q && git fetch -q "$FAKE_GITHUB_GIT" "+refs/heads/*:refs/remotes/origin/*"\n'
        'git checkout -q --detach "$(git rev-parse -q --verify "origin/$REF" || echo "${REF:-$FAKE_GITHUB_SHA}")"',
    ),
    "astral-sh/setup-uv": (("activate-environment", "enable-cache"), "true"),
    "actions/upload-artifact": (
        ("name", "path", "retention-days", "overwrite"),
        'mkdir -p "$FAKE_GITHUB_RUN/artifacts/$NAME" && cp "$FILES" "$FAKE_GITHUB_RUN/artifacts/$NAME"',
    ),
    "actions/download-artifact": (
        ("name", "path"),
        'mkdir -p "$FILES" && cp "$FAKE_GITHUB_RUN/artifacts/$NAME"/* "$FILES"',
    ),
    "actions/upload-pages-artifact": (("path",), 'cp -r "$FILES" "$FAKE_GITHUB_RUN/pages"'),
    "actions/deploy-pages": (
        (),
        'rm -rf "$FAKE_GITHUB_SITE" && cp -r "$FAKE_GITHUB_RUN/pages" "$FAKE_GITHUB_SITE"',
    ),
}


class ActRunner:
    def __init__(self, github, executable, directory):
        self.github, self.executable, self.directory = github, executable, directory
        self.site_directory = directory / "site"
        for name, (inputs, script) in ACTIONS.items():
            variables = {"ref": "REF", "name": "NAME", "path": "FILES"}
            env = {variables[key]: f"${{{{ inputs.{key} }}}}" for key in inputs if key in variables}
            step = {"run": script, "shell": "bash", "env": env}
            action = {"name": name, "inputs": {key: {} for key in inputs}}
            self._write_file(
                f"{name}/action.yml", json.dumps(action | {"runs": {"using": "composite", "steps": [step]}})
            )
        self._write_file("bin/uv", '#!/bin/sh\necho "uv $*"\n').chmod(0o755)
        self._write_file("bin/ballet", f'#!/bin/sh\nexec "{sys.executable}" -P -m ballet "$@"\n').chmod(0o755)

    def _write_file(self, name, text):
        file = self.directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def get_run_directory(self, run):
        return self.directory / f"run-{run.id}-{run.attempt}"

    def execute_run(self, run):
        repo = run.repo
        # For a pull request, GitHub reads the workflow from the test merge commit.
        commit = repo.store.merge_trees(repo.tip, run.sha) if run.pull else run.sha
        text = repo.store.read_file(commit, f".github/workflows/{run.workflow}")
        workflow, run_directory = yaml.safe_load(text), self.get_run_directory(run)
        self._write_file(f"{run_directory.name}/empty/.keep", "")
        replacement_flags = [
            f"--local-repository={action}@{pin}={self.directory / action}"
            for action, pin in set(re.findall(r"uses: (\S+)@(\S+)", text))
        ]
        assert set(re.findall(r"uses: ([^@\s]+)", text)) <= ACTIONS.keys()
        variables = {
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_SERVER_URL": self.github.serializers.web_url,
            "GITHUB_REPOSITORY": repo.full_name,
            "GITHUB_REF": f"refs/pull/{run.pull.number}/merge" if run.pull else f"refs/heads/{run.branch}",
            "SHA_REF": run.sha,
            "GITHUB_RUN_ID": run.id,
            "GITHUB_RUN_ATTEMPT": run.attempt,
            "FAKE_GITHUB_GIT": repo.store.path,
            "FAKE_GITHUB_SHA": run.sha,
            "FAKE_GITHUB_RUN": run_directory,
            "FAKE_GITHUB_SITE": self.site_directory,
        }
        command = [
            *(self.executable, run.event, "--json", "--actor", run.actor),
            *("--workflows", self._write_file(f"{run_directory.name}/{run.workflow}", text)),
            *(
                "--eventpath",
                self._write_file(f"{run_directory.name}/event.json", json.dumps(self._create_event(run))),
            ),
            *("--platform", "ubuntu-latest=-self-hosted", "--action-cache-path", run_directory / "jobs"),
            *("--github-instance", self.github.serializers.web_url.removeprefix("http://")),
            *("--no-skip-checkout", "--action-offline-mode", "--no-cache-server"),
            *("--artifact-server-addr", "127.0.0.1", "--container-daemon-socket", "-"),
            *("--secret", f"GITHUB_TOKEN={self._create_token(run, workflow)}"),
            *replacement_flags,
            *(f"--env={name}={value}" for name, value in variables.items()),
        ]
        overrides = {
            "HOME": str(run_directory),
            "BALLET_CACHE_DIR": str(run_directory / "cache"),
            "PATH": f"{self.directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }
        inherited_environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "RUNNER_"))
        }
        process = subprocess.run(
            command,
            cwd=run_directory / "empty",
            env=inherited_environment | overrides | {"ACT_DISABLE_VERSION_CHECK": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        Path(run_directory, "act.log").write_text(process.stdout)
        jobs = _parse_jobs(workflow, process.stdout)
        assert process.returncode == any(job.conclusion == "failure" for job in jobs), process.stdout
        with self.github.lock:
            self.github.complete_run(run, jobs)

    def _create_token(self, run, workflow):
        """Create the token of `run` with the union of the permissions in `workflow`, as act has one token per run.

        A run from a fork gets read access only.
        """
        permissions = {}
        for job in workflow["jobs"].values():
            for scope, level in job.get("permissions", {}).items():
                is_writable = "write" in (level, permissions.get(scope)) and run.source is run.repo
                permissions[scope] = "write" if is_writable else "read"
        return self.github.create_token(WORKFLOW_BOT, permissions=permissions)

    def _create_event(self, run):
        event = {"repository": self.github.serializers.serialize_minimal_repo(run.repo), "inputs": run.inputs}
        if run.pull:
            event |= {
                "number": run.pull.number,
                "pull_request": self.github.serializers.serialize_pull(run.pull),
            }
        if run.merge_group:
            event["merge_group"] = run.merge_group
        if run.event == "workflow_run":
            event["workflow_run"] = {"conclusion": "success"}
        return event


def _parse_jobs(workflow, output):
    lines, conclusions = defaultdict(list), {}
    for record in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        if "jobResult" in record:
            conclusions[record["jobID"]] = record["jobResult"]
        elif "jobID" in record:
            lines[record["jobID"]] += record["msg"].splitlines()
    return [
        Job(name, conclusions.get(name, "skipped"), format_runner_log(*lines[name]))
        for name in workflow["jobs"]
    ]
