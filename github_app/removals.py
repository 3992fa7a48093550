"""Removal of pruned contributions, by a commit or by at most one open pull request."""

import logging

from github import GithubException
from github.PullRequest import PullRequest

from ballet.column_names import add_reserved_names, get_reserved_names_path
from ballet.config import Config
from ballet.contribution import get_contrib_path
from ballet.github_app.client import format_api_error, is_permanent_error
from ballet.github_app.remote import Remote
from ballet.github_app.removal_notice import RemovalNotice
from ballet.lifecycle.markdown import format_pruning_markdown
from ballet.lifecycle.messages import format_removal_message
from ballet.lifecycle.structure import get_removed_contributions
from ballet.verdict import Pruning

logger = logging.getLogger(__name__)

# GitHub allows one open pull request per branch, so a fixed branch name prevents duplicates.
REMOVAL_BRANCH = "ballet/prune"
OUTDATED_PREFIX = "[Outdated, do not merge] "


class Removals:
    def __init__(self, remote: Remote, config: Config, pulls: list[PullRequest], bot_login: str) -> None:
        self.remote, self.config = remote, config
        # GitHub's restriction on opening pull requests applies only to workflows.
        self._notice = RemovalNotice(remote, bot_login) if config.github.bot == "workflow" else None
        self.open_pull = next((pull for pull in pulls if self._is_removal_pull(pull)), None)

    def apply_pruning(self, pruning: Pruning, tip: str) -> str:
        """Commit, propose or withdraw removals to match `pruning`, computed for `tip`. Return the new tip."""
        if self.open_pull is not None and self._has_other_changes(self.open_pull, tip):
            self._log_event(
                f"#{self.open_pull.number} contains changes other than removals, so it is not updated"
            )
            return tip
        if not pruning.removals or self.config.github.pruning == "none":
            self._withdraw_pull()
            return tip
        if self.open_pull is not None and self.open_pull.body == _format_body(pruning):
            self._set_title(self.open_pull, _format_title(pruning))
            return tip
        if self.open_pull is None and self._was_declined(pruning):
            return tip
        contents = create_removal_contents(self.remote, self.config.package, pruning, tip)
        commit = self.remote.create_commit(tip, contents, format_removal_message(pruning.removals))
        if self.config.github.pruning == "commit" and self._fast_forward(commit):
            self._log_event(f"pruned {', '.join(pruning.pruned)} in {commit[:7]}")
            self._withdraw_pull()
            return commit
        if (current_tip := self.remote.get_tip()) != tip:
            return current_tip
        self._propose_removal(commit, pruning)
        return tip

    def mark_outdated(self, tip: str) -> None:
        """Prefix the title of the open removal if it was not computed for `tip`.

        A removal is valid only for its own commit, because a newer feature may import the removed files.
        """
        pull = self.open_pull
        if pull is not None and tip not in (pull.body or ""):
            self._set_title(pull, OUTDATED_PREFIX + pull.title.removeprefix(OUTDATED_PREFIX))

    def _withdraw_pull(self) -> None:
        if self._notice is not None:
            self._notice.close_issue()
        if self.open_pull is not None:
            self.open_pull.edit(state="closed", body="Withdrawn: the project has changed since.")
            self._log_event(f"withdrew #{self.open_pull.number}")
            self.open_pull = None

    def _fast_forward(self, commit: str) -> bool:
        """Fast-forward the default branch to `commit`. Return False if it has diverged or is protected."""
        try:
            self.remote.update_branch(self.remote.default_branch, commit)
        except GithubException as error:
            if is_permanent_error(error, 403, 409, 422):
                self._log_event(f"could not commit the removal: {format_api_error(error)}")
                return False
            raise
        return True

    def _propose_removal(self, commit: str, pruning: Pruning) -> None:
        """Point the removal branch at `commit`, and open or update the pull request for `pruning`."""
        branch_tip = self.remote.get_branch_tip(REMOVAL_BRANCH)
        if branch_tip is None:
            self.remote.create_branch(REMOVAL_BRANCH, commit)
        elif not self.remote.is_same_change(branch_tip, commit):
            self.remote.update_branch(REMOVAL_BRANCH, commit, force=True)
        title, body = _format_title(pruning), _format_body(pruning)
        if self.open_pull is not None:
            self.open_pull.edit(title=title, body=body)
        else:
            try:
                self.open_pull = self.remote.repository.create_pull(
                    self.remote.default_branch, REMOVAL_BRANCH, title=title, body=body
                )
            except GithubException as error:
                if self._notice is None or not is_permanent_error(error, 403):
                    raise
                self._notice.post_link(REMOVAL_BRANCH, title, pruning)
                return
        if self._notice is not None:
            self._notice.close_issue()
        self._log_event(f"proposed removing {', '.join(pruning.pruned)} in #{self.open_pull.number}")

    def _was_declined(self, pruning: Pruning) -> bool:
        """Return whether the latest removal pull request matched `pruning` and was closed unmerged."""
        owner = self.remote.name.partition("/")[0]
        closed_pulls = self.remote.repository.get_pulls(state="closed", head=f"{owner}:{REMOVAL_BRANCH}")
        last_pull = next(iter(closed_pulls), None)
        return (
            last_pull is not None
            and last_pull.merged_at is None
            and (last_pull.body or "").startswith(_format_marker(pruning))
        )

    def _has_other_changes(self, pull: PullRequest, tip: str) -> bool:
        changes = self.remote.diff_commits(self.remote.get_merge_base(tip, pull.head.sha), pull.head.sha)
        return bool(changes) and not get_removed_contributions(changes, self.config.package)

    def _is_removal_pull(self, pull: PullRequest) -> bool:
        """Return whether `pull` is the removal pull request, whether a bot or a maintainer opened it."""
        return self.remote.is_head_repository(pull) and pull.head.ref == REMOVAL_BRANCH

    def _set_title(self, pull: PullRequest, title: str) -> None:
        if pull.title != title:
            pull.edit(title=title)

    def _log_event(self, event: str) -> None:
        logger.info("%s: %s", self.remote.name, event)


def create_removal_contents(
    remote: Remote, package: str, pruning: Pruning, tip: str
) -> dict[str, str | None]:
    """Return the new text of each file that `pruning` changes in the commit `tip`; None deletes the file."""
    prefix = get_contrib_path(package)
    contents: dict[str, str | None] = {f"{prefix}/{name}": None for name in pruning.pruned}
    if text := add_reserved_names(remote.read_reserved_names(tip, package), pruning.removals):
        contents[get_reserved_names_path(package)] = text
    return contents


def _format_title(pruning: Pruning) -> str:
    return format_removal_message(pruning.removals).partition("\n")[0]


def _format_marker(pruning: Pruning) -> str:
    return f"<!-- ballet-removal/1 {' '.join(sorted(pruning.pruned))} -->"


def _format_body(pruning: Pruning) -> str:
    """Format the evidence for `pruning`. The checks cannot show it: a workflow's pull request awaits approval."""
    return (
        f"{_format_marker(pruning)}\n{format_pruning_markdown(pruning)}\n\n"
        f"Computed for {pruning.tip}. Merge this to remove them, or close it to keep them for now. "
        "`ballet pin` keeps one permanently, and `ballet restore` restores a removed one."
    )
