"""Where a project is hosted, and the commands that take a contributor from a clone to a submission."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from ballet.contribution import Contribution
from ballet.errors import BalletError
from ballet.github_app.address import get_project_address
from ballet.project import Project
from ballet.tables.sources import RELEASE_ASSET_PATTERN

_EXAMPLE = Contribution("your_login", "feature", "my_idea")


@dataclass(frozen=True)
class SetupStep:
    text: str
    commands: list[str]


@dataclass(frozen=True)
class Hosting:
    """The web address of the repository of `project`, if it has one."""

    project: Project
    url: str | None

    @classmethod
    def from_project(cls, project: Project) -> Self:
        with suppress(BalletError):
            address, _ = get_project_address(project)
            return cls(project, f"{address.host.web_url}/{address}")
        return cls(project, None)

    def get_file_url(self, name: str, revision: str = "HEAD") -> str | None:
        """Return the URL of the contribution `name` at `revision`, by default on the default branch."""
        return self.url and f"{self.url}/blob/{revision}/{quote(f'{self.project.contrib_path}/{name}')}"

    def get_pull_request_url(self, number: int | None) -> str | None:
        return f"{self.url}/pull/{number}" if self.url and number else None

    def list_setup_steps(self) -> list[SetupStep]:
        """Return the steps that lead to a verdict on a new feature."""
        directory = shlex.quote(self.project.config.package)
        location = shlex.quote(f"{self.url}.git") if self.url else "LOCATION"
        installation = SetupStep(
            "Install the project. It needs git and Python 3.15."
            + ("" if self.url else " Ask the maintainer for its LOCATION, a path or a URL."),
            [
                f"git clone {location} {directory} && cd {directory}",
                "python3 -m venv .venv && . .venv/bin/activate",
                "pip install -r requirements.txt -c constraints.txt",
            ],
        )
        editing = SetupStep(
            "Create a feature file, and edit it. Each save gets a verdict.",
            [
                f"ballet start-new-feature --user {_EXAMPLE.user} --name {_EXAMPLE.slug}",
                f"ballet validate {self._example_path} --watch",
            ],
        )
        return [installation, *self._list_data_steps(), editing]

    def list_submission_steps(self) -> list[SetupStep]:
        """Return the alternative ways to submit the feature."""
        bundle, branch = f"{_EXAMPLE.slug}.bundle", _EXAMPLE.branch
        pull_request = SetupStep(
            "With a GitHub account, log in (`gh auth login`, or set GITHUB_TOKEN) and open a pull request.",
            [f"ballet submit {self._example_path}"],
        )
        return [
            *([pull_request] if self.url else []),
            SetupStep(
                "Without GitHub, commit it and send the bundle to the maintainer.",
                [
                    'git add src && git commit -m "Add my idea"',
                    f"git bundle create {bundle} origin/HEAD..{branch}",
                ],
            ),
            SetupStep(
                "The maintainer then validates and merges the bundle.",
                [f"git fetch {bundle} {branch}:{branch}", f"ballet merge {branch}"],
            ),
        ]

    @property
    def _example_path(self) -> str:
        return f"{self.project.contrib_path}/{_EXAMPLE.name}"

    def _list_data_steps(self) -> list[SetupStep]:
        """Return the steps that get the tables that a clone lacks."""
        sources, steps = self.project.config.data.sources, []
        if any(RELEASE_ASSET_PATTERN.fullmatch(source.url or "") for source in sources):
            text = "Download the data. In a private repository, this needs your GitHub login."
            steps.append(SetupStep(text, ["ballet download-data"]))
        if variables := [source.env for source in sources if not (source.path or source.url)]:
            text = (
                "The data is not in the repository. Ask the maintainer for a copy, and say where you put it."
            )
            steps.append(SetupStep(text, [f"export {variable}=/path/to/the/file" for variable in variables]))
        return steps
