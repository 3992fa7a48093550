"""Signs a commit that a server creates from objects that the local repository does not have."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from ballet.git.repository import Identity, Repository
from ballet.runtime.temporary import create_temporary_directory


@dataclass(frozen=True)
class CommitSignature:
    """An ASCII-armored signature, and the commit fields that the server must reproduce for it to be valid."""

    signature: str
    author: Identity
    committer: Identity
    time: datetime


def sign_commit(
    repository: Repository, tree: str, parents: Sequence[str], message: str
) -> CommitSignature | None:
    """Sign the commit of `tree` with the settings of `repository`; return None unless `commit.gpgsign` is true."""
    if not repository.is_signing_enabled():
        return None
    timestamp = int(time.time())
    with create_temporary_directory() as directory:
        # Only git knows how to call each signing program, and it signs no arbitrary text. commit-tree checks
        # just the types of its inputs, so empty placeholders in a temporary object directory suffice.
        for object_id, object_type in {tree: "tree", **dict.fromkeys(parents, "commit")}.items():
            (directory / object_id[:2]).mkdir(exist_ok=True)
            (directory / object_id[:2] / object_id[2:]).write_bytes(
                zlib.compress(f"{object_type} 0\0".encode())
            )
        env = {"GIT_OBJECT_DIRECTORY": str(directory)}
        env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{timestamp} +0000")
        commit = repository.commit_tree(tree, parents, message, env=env)
        header_text = repository.run("cat-file", "commit", commit, env=env).partition("\n\n")[0]
    # A line that starts with a space continues the previous header.
    lines = header_text.replace("\n ", "\0").split("\n")
    headers = dict(line.replace("\0", "\n").split(" ", 1) for line in lines)
    return CommitSignature(
        f"{headers['gpgsig']}\n",
        Identity.parse(headers["author"]),
        Identity.parse(headers["committer"]),
        datetime.fromtimestamp(timestamp, UTC),
    )
