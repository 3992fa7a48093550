"""The single comment that the bot maintains on each pull request."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from github.IssueComment import IssueComment
from github.PullRequest import PullRequest

from ballet.github_app.remote import Remote

# Below GitHub's limit of 65,536 characters per comment.
MAX_COMMENT_CHARACTERS = 60_000
# The values of `CommentMarker.state`. They, and the marker's keys, are stored in existing comments.
STATE_PENDING, STATE_IDLE, STATE_QUEUED, STATE_MERGE_REJECTED = "moving", "resting", "queued", "refused"
_MARKER_PATTERN = re.compile(r"<!-- ballet-verdict/1 head=(\w+) seen=(\w+) state=(\w+)(?: base=(\w+))? -->\n")


@dataclass(frozen=True)
class CommentMarker:
    """The inputs of a comment. It serves as a cache key, and never authorizes a merge or a close."""

    head: str
    input_digest: str
    """A digest of the workflow runs and the policy rules that the comment is based on."""
    state: str
    """What the pull request waits for, besides a change of `input_digest`.

    `STATE_IDLE`: nothing, or a tip other than `base` if that is set. `STATE_QUEUED`: the earlier pull requests,
    with a verdict against `base`. `STATE_MERGE_REJECTED`: a branch rule. `STATE_PENDING`: the next reconciliation.
    """
    base: str | None = None

    def format_line(self) -> str:
        base_field = f" base={self.base}" if self.base else ""
        return f"<!-- ballet-verdict/1 head={self.head} seen={self.input_digest} state={self.state}{base_field} -->\n"


class Comments:
    """The verdict comments of `bot_login` that were updated at or after `since`."""

    def __init__(self, remote: Remote, bot_login: str, since: datetime) -> None:
        self._comments_by_pull: dict[int, list[IssueComment]] = defaultdict(list)
        # One listing covers all pull requests, because GITHUB_TOKEN is limited to 1,000 requests per hour.
        for comment in remote.repository.get_issues_comments(since=since):
            if (
                comment.user is not None
                and comment.user.login == bot_login
                and _MARKER_PATTERN.match(comment.body)
            ):
                self._comments_by_pull[int(comment.issue_url.rpartition("/")[2])].append(comment)

    def get_marker(self, pull: PullRequest) -> CommentMarker | None:
        comments = self._comments_by_pull[pull.number]
        match = _MARKER_PATTERN.match(comments[0].body) if comments else None
        return CommentMarker(*match.groups()) if match else None

    def write_comment(self, pull: PullRequest, marker: CommentMarker, text: str) -> None:
        """Create or update the comment on `pull` with `marker` and `text`, and delete duplicates."""
        body = (marker.format_line() + text)[:MAX_COMMENT_CHARACTERS]
        comments = self._comments_by_pull[pull.number]
        if not comments:
            comments.append(pull.create_issue_comment(body))
        elif comments[0].body != body:
            comments[0].edit(body)
        # The listing is eventually consistent, so an earlier reconciliation may have posted a duplicate.
        while len(comments) > 1:
            comments.pop().delete()
