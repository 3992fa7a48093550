"""Reads the contributions that pull requests propose, for `ballet reconsider`."""

from collections.abc import Collection, Iterator

from ballet.github_app.address import get_project_address
from ballet.github_app.client import translate_errors
from ballet.github_app.inspection import inspect_pull_request
from ballet.github_app.remote import Remote
from ballet.project import Project
from ballet.verdict import Verdict


def read_pull_requests(
    project: Project, numbers: Collection[int], *, include_open: bool
) -> Iterator[tuple[int, Verdict, bytes | None]]:
    """Read the pull requests `numbers` and, if `include_open`, each open one that proposes a contribution.

    Yield each one's number, the result of its structure check, and its file's content if that check passed.
    """
    address, is_inferred = get_project_address(project)
    with translate_errors(f"read the pull requests of {address}"), address.host.create_client() as client:
        repository = client.get_repo(str(address)).complete()
        if is_inferred and repository.fork:
            repository = client.get_repo(repository.parent.full_name)
        remote = Remote(repository)
        tip = remote.get_tip()
        pulls = (
            {pull.number: pull for pull in repository.get_pulls() if not pull.draft} if include_open else {}
        )
        pulls |= {number: repository.get_pull(number) for number in numbers}
        for number, pull in sorted(pulls.items()):
            plan = inspect_pull_request(remote, project.config, pull, tip, pull.head.sha)
            if plan.kind == "contribution" or number in numbers:
                yield number, plan.verdict, remote.read_file(plan.blob) if plan.blob else None
