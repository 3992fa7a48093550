"""The issue that links to a removal's branch, where GitHub Actions may not open pull requests."""

import logging
from functools import cached_property
from urllib.parse import quote

from github import GithubException
from github.Issue import Issue

from ballet.github_app.client import is_permanent_error
from ballet.github_app.remote import Remote
from ballet.lifecycle.markdown import format_pruning_markdown
from ballet.verdict import Pruning

logger = logging.getLogger(__name__)

_MARKER_PREFIX = "<!-- ballet-removal-link/1 "
PULL_REQUEST_SETTING_ADVICE = (
    'Enable "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General: '
    "first in the organization's settings, if the repository belongs to one, and then in the repository's."
)


class RemovalNotice:
    """The single issue in `remote` in which `bot_login` asks a maintainer to open a removal's pull request."""

    def __init__(self, remote: Remote, bot_login: str) -> None:
        self.remote, self.bot_login = remote, bot_login

    def post_link(self, branch: str, title: str, pruning: Pruning) -> None:
        """Open or update the issue with the compare link of `branch`, unless it was closed for the same removals."""
        url = f"{self.remote.repository.html_url}/compare/{quote(self.remote.default_branch)}...{branch}?expand=1"
        logger.warning(
            "%s: GitHub Actions may not open the pull request for %s. Open it at %s . %s",
            self.remote.name,
            branch,
            url,
            PULL_REQUEST_SETTING_ADVICE,
        )
        marker = f"{_MARKER_PREFIX}{' '.join(sorted(pruning.pruned))} -->"
        body = (
            f"{marker}\nGitHub Actions may not open pull requests here, so this removal is on the branch "
            f"`{branch}`. **[Open its pull request]({url})**, or close this issue to keep the contributions.\n\n"
            f"{format_pruning_markdown(pruning)}\n\nComputed for {pruning.tip}.\n\n"
            f"The bot can open later removals itself. {PULL_REQUEST_SETTING_ADVICE} "
            "Or set `github.pruning: commit` in ballet.yml."
        )
        issue = self._latest_issue
        if issue is not None and issue.state == "open":
            if issue.body != body:
                issue.edit(title=title, body=body)
        elif issue is None or not issue.body.startswith(marker):
            try:
                self.remote.repository.create_issue(title, body)
            except GithubException as error:
                if not is_permanent_error(error, 410):  # Issues are disabled, so only the log has the link.
                    raise

    def close_issue(self) -> None:
        issue = self._latest_issue
        if issue is not None and issue.state == "open":
            body = f"{_MARKER_PREFIX}-->\nThis removal has a pull request now, or no longer applies."
            issue.edit(state="closed", body=body)

    @cached_property
    def _latest_issue(self) -> Issue | None:
        issues = self.remote.repository.get_issues(state="all", creator=self.bot_login).get_page(0)
        return next((issue for issue in issues if (issue.body or "").startswith(_MARKER_PREFIX)), None)
