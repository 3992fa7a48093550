"""The `github` section: the automatic actions on pull requests."""

from typing import Literal

from ballet.config.section import Section

Bot = Literal["workflow", "app"]


class GitHubConfig(Section):
    repository: str | None = None
    """The OWNER/REPO or URL where `ballet submit` opens pull requests. By default, inferred from the remotes."""
    bot: Bot = "workflow"
    """The component that acts on verdicts. Only one does, to prevent a race between merges."""
    auto_merge: bool = False
    auto_merge_authors: list[str] | None = None
    """The logins whose accepted contributions are merged without review. By default, all logins."""
    auto_close: bool = False
    pruning: Literal["pull_request", "commit", "none"] = "pull_request"

    def allows_auto_merge(self, login: str) -> bool:
        authors = self.auto_merge_authors
        return self.auto_merge and (authors is None or login.lower() in {name.lower() for name in authors})
