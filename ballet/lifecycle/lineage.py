"""Reads from git history when each contribution was added, edited or pruned. Imports no numpy."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ballet.contribution import Contribution
from ballet.lifecycle.messages import parse_removals
from ballet.project import Project, decode_source_file

# The subjects that GitHub gives a merge commit and a squashed commit.
_PULL_REQUEST_PATTERN = re.compile(r"^Merge pull request #(\d+)|\(#(\d+)\)$")


@dataclass(frozen=True)
class Pruned:
    """The contribution `name`, pruned because the contributions in `by` made it redundant."""

    name: str
    by: list[str]
    reason: str
    source: str
    time: datetime
    commit: str
    pull_request: int | None


@dataclass
class Change:
    """A commit in HEAD's first-parent history that changed contributions."""

    commit: str
    time: datetime
    pull_request: int | None = None
    """The number of the pull request that GitHub merged as this commit."""
    is_shallow: bool = False
    """Whether a shallow clone lacks its parent, so that every contribution appears in `added`."""
    added: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    pruned: list[Pruned] = field(default_factory=list)
    """The subset of `removed` that was pruned as redundant."""
    names: frozenset[str] = frozenset()
    """All contributions in the project after this commit."""


def is_shallow_clone(project: Project) -> bool:
    return project.has_git and project.repository.run("rev-parse", "--is-shallow-repository") == "true"


def read_changes(project: Project) -> list[Change]:
    """Return the commits of `project` that changed contributions, oldest first."""
    if not project.has_git or not project.repository.find_commit("HEAD"):
        return []
    # One `git log` replaces a `Commit.diff` process per commit; see `ballet.git.repository` for timings.
    options = "--first-parent --diff-merges=first-parent --reverse --root --raw --no-abbrev --no-renames"
    log_output = project.repository.run(
        "log",
        *options.split(),
        "--no-show-signature",
        "--format=%x00%H %ct %P;%s",
        "HEAD",
        "--",
        project.contrib_path,
    )
    changes: list[Change] = []
    names: frozenset[str] = frozenset()
    for entry in log_output.split("\0")[1:]:
        header, *file_lines = filter(None, entry.split("\n"))
        fields, _, subject = header.partition(";")
        commit, timestamp, *parents = fields.split()
        change, previous_blobs = Change(commit, datetime.fromtimestamp(int(timestamp), UTC)), {}
        change.is_shallow = not parents and is_shallow_clone(project)
        if match := _PULL_REQUEST_PATTERN.search(subject):
            change.pull_request = int(match[1] or match[2])
        for line in file_lines:
            metadata, _, path = line.partition("\t")
            *_, old_blob, _, status = metadata.split()
            if Contribution.parse(name := path.removeprefix(f"{project.contrib_path}/")):
                {"A": change.added, "D": change.removed}.get(status, change.edited).append(name)
                previous_blobs[name] = old_blob
        if previous_blobs:
            change.names = names = names.union(change.added).difference(change.removed)
            change.pruned = _read_prunings(project, change, previous_blobs) if change.removed else []
            changes.append(change)
    return changes


def _read_prunings(project: Project, change: Change, previous_blobs: dict[str, str]) -> list[Pruned]:
    """Read the prunings in `change` from commit trailers, and their sources from `previous_blobs`."""
    # The merge commit of a removal pull request has no trailers, so read the merged commits too.
    message = project.repository.run("log", "--format=%B", f"{change.commit}^..{change.commit}")
    redundant_with = {
        name: replacements for name, replacements in parse_removals(message).items() if name in change.removed
    }
    reasons = dict(paragraph.strip().partition(": ")[::2] for paragraph in message.split("\n\n"))
    contents = project.repository.read_blobs([previous_blobs[name] for name in redundant_with])
    return [
        Pruned(
            name,
            list(filter(Contribution.parse, replacements)),
            reasons.get(name, ""),
            decode_source_file(content, name),
            change.time,
            change.commit,
            change.pull_request,
        )
        for (name, replacements), content in zip(redundant_with.items(), contents, strict=True)
    ]
