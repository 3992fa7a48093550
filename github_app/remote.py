"""A repository's git objects and references, read and written through the GitHub API."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from github import GithubException, InputGitTreeElement
from github.GitRef import GitRef
from github.PullRequest import PullRequest
from github.Repository import Repository

from ballet.column_names import get_reserved_names_path
from ballet.config import CONFIG_FILE, Config, parse_config
from ballet.contribution import Contribution, get_contrib_path
from ballet.errors import BalletError
from ballet.git.diff import REGULAR_FILE_MODE, FileChange, TreeEntry, diff_trees
from ballet.github_app.client import is_permanent_error
lazy from ballet.git.repository import Repository as Checkout
lazy from ballet.git.signing import sign_commit


class TruncatedTreeError(BalletError):
    """GitHub truncated a tree listing, so a diff computed from it would be incomplete."""


class Remote:
    """The git data of one GitHub repository.

    Only `get_tip` and `get_branch_tip` read a branch. The other reads take an object id, so a concurrent push
    cannot change their results.
    """

    def __init__(
        self, repository: Repository, files_by_commit: Mapping[str, dict[str, TreeEntry]] | None = None
    ) -> None:
        """`files_by_commit` holds the listings that the caller already has, which then need no request."""
        self.repository = repository
        self._files_by_commit = dict(files_by_commit or {})

    @property
    def name(self) -> str:
        return self.repository.full_name

    @property
    def default_branch(self) -> str:
        return self.repository.default_branch

    def is_head_repository(self, pull: PullRequest) -> bool:
        """Return whether the head branch of `pull` is in this repository."""
        return pull.head.repo is not None and pull.head.repo.id == self.repository.id

    def get_branch_tip(self, branch: str) -> str | None:
        """Return the commit id of `branch`, or None if the branch does not exist."""
        try:
            return self.repository.get_git_ref(f"heads/{branch}").object.sha
        except GithubException as error:
            # Status 409 means an empty repository, or a fork that GitHub is still creating.
            if is_permanent_error(error, 404, 409):
                return None
            raise

    def get_tip(self) -> str:
        """Return the commit id of the default branch; raise `BalletError` if it has no commits."""
        tip = self.get_branch_tip(self.default_branch)
        if tip is None:
            raise BalletError(f"{self.name} has no commits on {self.default_branch}.")
        return tip

    def list_files(self, commit: str) -> dict[str, TreeEntry]:
        """Return the files of `commit` by path; raise `TruncatedTreeError` if the listing is incomplete."""
        if commit not in self._files_by_commit:
            tree = self.repository.get_git_tree(commit, recursive=True)
            if tree.truncated:
                raise TruncatedTreeError(f"Commit {commit[:7]} has more files than GitHub lists.")
            self._files_by_commit[commit] = {
                element.path: TreeEntry(element.mode, element.sha, element.size or 0)
                for element in tree.tree
                if element.type != "tree"
            }
        return self._files_by_commit[commit]

    def read_file(self, blob: str) -> bytes:
        """Return the content of the blob whose id is `blob`."""
        return base64.b64decode(self.repository.get_git_blob(blob).content)

    def read_reserved_names(self, commit: str, package: str) -> bytes | None:
        """Return the content of the reserved names file of `package` at `commit`, if it has one."""
        entry = self.list_files(commit).get(get_reserved_names_path(package))
        return self.read_file(entry.blob) if entry else None

    def read_config(self, commit: str) -> Config:
        """Parse ballet.yml at `commit`."""
        entry = self.list_files(commit).get(CONFIG_FILE)
        if entry is None:
            raise BalletError(f"{self.name} is not a Ballet project: it has no {CONFIG_FILE}.")
        return parse_config(self.read_file(entry.blob))

    def list_contributions(self, commit: str, package: str) -> set[str]:
        """Return the names of the contributions to `package` at `commit`."""
        prefix = f"{get_contrib_path(package)}/"
        names = (path.removeprefix(prefix) for path in self.list_files(commit) if path.startswith(prefix))
        return {name for name in names if Contribution.parse(name)}

    def get_merge_base(self, base: str, head: str) -> str:
        """Return the best common ancestor of the commits `base` and `head`."""
        return self.repository.compare(base, head, comparison_commits_per_page=1).merge_base_commit.sha

    def diff_commits(self, old_commit: str, new_commit: str) -> list[FileChange]:
        """Diff the trees of `old_commit` and `new_commit`. GitHub's own diffs are truncated and omit modes."""
        return diff_trees(self.list_files(old_commit), self.list_files(new_commit))

    def is_same_change(self, first_commit: str, second_commit: str) -> bool:
        """Return whether `first_commit` and `second_commit` have the same tree and parents."""
        first, second = (
            (commit.tree.sha, [parent.sha for parent in commit.parents])
            for commit in map(self.repository.get_git_commit, (first_commit, second_commit))
        )
        return first == second

    def create_commit(
        self,
        base: str,
        contents: Mapping[str, str | None],
        message: str,
        parents: Sequence[str] = (),
        signer: Checkout | None = None,
    ) -> str:
        """Commit the tree of `base` updated with `contents`, and return the commit id. No branch is updated.

        `contents` maps a path to its text, or to None to delete the file. `parents` defaults to `base`.
        The commit is signed if the git settings of `signer` enable signing.
        """
        elements = [
            InputGitTreeElement(path, REGULAR_FILE_MODE, "blob", sha=None)
            if text is None
            else InputGitTreeElement(path, REGULAR_FILE_MODE, "blob", content=text)
            for path, text in contents.items()
        ]
        tree = self.repository.create_git_tree(elements, self.repository.get_git_commit(base).tree)
        parents = list(parents or [base])
        body: dict[str, Any] = {"message": message, "tree": tree.sha, "parents": parents}
        if signer and (signature := sign_commit(signer, tree.sha, parents, message)):
            date = f"{signature.time:%Y-%m-%dT%H:%M:%SZ}"
            body |= {
                "signature": signature.signature,
                "author": asdict(signature.author) | {"date": date},
                "committer": asdict(signature.committer) | {"date": date},
            }
        # PyGithub's `create_git_commit` has no parameter for the signature.
        url = f"{self.repository.url}/git/commits"
        return self.repository.requester.requestJsonAndCheck("POST", url, input=body)[1]["sha"]

    def create_branch(self, branch: str, commit: str) -> None:
        self.repository.create_git_ref(f"refs/heads/{branch}", commit)

    def update_branch(self, branch: str, commit: str, *, force: bool = False) -> None:
        """Point `branch` at `commit`.

        Without `force` this is a compare-and-swap: it fails unless `commit` descends from the branch's tip.
        """
        # `get_git_ref` uses the read-only `git/ref/` URL, and needs a request to obtain the writable one.
        url = f"{self.repository.url}/git/refs/heads/{quote(branch)}"
        GitRef(self.repository.requester, url=url, completed=False).edit(commit, force)
