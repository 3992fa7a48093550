"""Resolution of a repository name, URL or git remote to a GitHub repository."""

import re
from dataclasses import dataclass

from ballet.errors import BalletError
from ballet.github_app.client import Host
from ballet.project import Project

_REPOSITORY_PATTERN = r"(?P<owner>[\w-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?"
_ADDRESS_PATTERNS = (
    _REPOSITORY_PATTERN,
    rf"https?://(?:[^@/]+@)?(?P<host>[^/]+)/{_REPOSITORY_PATTERN}",
    rf"ssh://(?:[^@/]+@)?(?P<host>[^/:]+)(?::\d+)?/{_REPOSITORY_PATTERN}",
    rf"(?:[^@/]+@)?(?P<host>[^/:]+):{_REPOSITORY_PATTERN}",
)

# An empty host, or an alias from ~/.ssh/config such as `work` or `github.com-work`, means the default host.
_HOST_ALIAS_PATTERN = re.compile(r"[^.]*|github\.com[-_][^.]*|(ssh|www)\.github\.com")


@dataclass(frozen=True)
class Address:
    host: Host
    owner: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Address | None:
        """Parse `text` as OWNER/REPO or as a git URL. Return None if it is neither."""
        for pattern in _ADDRESS_PATTERNS:
            if match := re.fullmatch(pattern, text, re.ASCII):
                host = match.groupdict().get("host") or ""
                return cls(
                    Host.from_environment(None if _HOST_ALIAS_PATTERN.fullmatch(host) else host),
                    match["owner"],
                    match["name"],
                )
        return None

    @classmethod
    def parse_or_raise(cls, text: str) -> Address:
        if address := cls.parse(text):
            return address
        raise BalletError("Name the repository as OWNER/REPO, or by its URL.")

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"


def get_remote_address(project: Project, remote: str) -> Address | None:
    """Return the address of the git remote named `remote`, or None if it has none."""
    url = project.repository.try_run("config", f"remote.{remote}.url") if project.has_git else None
    return Address.parse(url) if url else None


def get_project_address(project: Project) -> tuple[Address, bool]:
    """Return the address of `project`, and whether it was inferred from `origin`, which may be a fork."""
    upstream, origin = get_remote_address(project, "upstream"), get_remote_address(project, "origin")
    if configured_name := project.config.github.repository:
        address = Address.parse_or_raise(configured_name)
        clone_address = upstream or origin
        # OWNER/REPO has no host, so the remote's host is used. It may be a GitHub Enterprise server.
        if clone_address and ":" not in configured_name:
            address = Address(clone_address.host, address.owner, address.name)
        return address, False
    if remote_address := upstream or origin:
        return remote_address, upstream is None
    raise BalletError(
        "This project is not on GitHub. Its maintainer connects it with `ballet connect OWNER/REPO`; "
        "until then, `ballet merge` runs the lifecycle locally."
    )
