"""All git calls. Commits are created without the working tree, which only `fast_forward` modifies.

Reads use one git command each instead of GitPython's objects. Those need git 2.42, whereas Ballet supports
2.38, and they are slower. CPU milliseconds for 500 commits and 500 files (git 2.56, GitPython 3.3):

    ls-tree            6    Tree.traverse                   272
    cat-file --batch  17    odb.stream                       47
    log (authors)      9    iter_commits                   1814
    log --raw         30    iter_commits and Commit.diff   4302
"""

import signal
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import current_thread, main_thread

lazy from git import Git, UnsafeOptionError

from ballet.errors import BalletError, suggest_closest_match
from ballet.git.diff import REGULAR_FILE_MODE, FileChange, TreeEntry, diff_trees
from ballet.git.locking import HELD_LOCK_VARIABLE, hold_lock
from ballet.runtime.temporary import create_temporary_directory

# Stored in the branch's config section, which git preserves when the branch is renamed.
_DEFAULT_BRANCH_KEY = "balletdefault"
_LOCK_FILE = "ballet.lock"
# These may prompt for a signing key's passphrase, which needs the terminal. Interrupting them moves no ref.
_SIGNING_COMMANDS = ("commit", "commit-tree")
_FALLBACK_IDENTITY = ("Ballet", "ballet@localhost")
# Precedes every revision, as "--" precedes every path: contributors choose names, which may start with "-".
END_OF_OPTIONS = "--end-of-options"


class GitError(BalletError):
    pass


@dataclass(frozen=True)
class Identity:
    name: str
    email: str

    @classmethod
    def parse(cls, text: str) -> Identity:
        """Parse `text` in git's format, `NAME <EMAIL> TIME`."""
        name, _, remainder = text.partition(" <")
        return cls(name, remainder.partition(">")[0])


class Repository:
    """The git repository at `root`. It keeps no git process running between calls."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def create(cls, root: Path) -> Repository:
        """Initialize a repository in `root`, and record its initial branch as the default."""
        repository = cls(root)
        branch = repository.try_run("config", "init.defaultBranch") or "main"
        repository.run("init", "--quiet", f"--initial-branch={branch}")
        repository.run("config", f"branch.{branch}.{_DEFAULT_BRANCH_KEY}", "true")
        return repository

    def run_bytes(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run git with `arguments` and return its standard output; raise `GitError` if it fails."""
        try:
            git = Git(self.root)  # Importing GitPython raises ImportError if git is not installed.
        except ImportError as error:
            raise GitError("Ballet needs git, which is not on the PATH. Install it and try again.") from error

        with tempfile.TemporaryFile() as stream:
            stream.write(stdin)
            stream.seek(0)
            try:
                status, stdout, stderr = git.execute(
                    ["git", "--literal-pathspecs", *arguments],
                    istream=stream,
                    env={"GIT_OPTIONAL_LOCKS": "0", **(env or {})},
                    with_extended_output=True,
                    with_exceptions=False,
                    stdout_as_string=False,
                    strip_newline_in_stdout=False,
                    # Ctrl-C must not interrupt a git write.
                    start_new_session=arguments[0] not in _SIGNING_COMMANDS,
                )
            except UnsafeOptionError as error:
                raise GitError(
                    f"git {arguments[0]} was not run: {arguments[1:]} contains an unsafe option."
                ) from error
        if status:
            raise GitError(f"git {arguments[0]} failed: {stderr.strip()}")
        return stdout

    def run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return self.run_bytes(*arguments, stdin=stdin, env=env).decode(errors="replace").rstrip("\n")

    def try_run(self, *arguments: str) -> str | None:
        """Run git with `arguments`, and return None if its exit status is nonzero."""
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def _read_records(self, *arguments: str) -> list[str]:
        return [record for record in self.run(*arguments).split("\0") if record]

    @cached_property
    def common_directory(self) -> Path:
        """The .git directory that all linked worktrees have in common."""
        return (self.root / self.run("rev-parse", "--git-common-dir")).resolve()

    def hold_lock(self, on_wait: Callable[[], None] | None = None) -> AbstractContextManager[None]:
        """Exclude other Ballet processes from moving refs and checkouts. `on_wait` is called if it must wait."""
        return hold_lock(self.common_directory / _LOCK_FILE, on_wait)

    def run_locked(self, *arguments: str) -> str:
        """Run git with `arguments` under the lock, which its hooks inherit."""
        with self.hold_lock():
            return self.run(*arguments, env={HELD_LOCK_VARIABLE: str(self.common_directory / _LOCK_FILE)})

    def find_commit(self, ref: str) -> str | None:
        return self.try_run("rev-parse", "--verify", "--quiet", END_OF_OPTIONS, f"{ref}^{{commit}}")

    def resolve_commit(self, ref: str) -> str:
        if commit := self.find_commit(ref):
            return commit
        suggestion = (
            suggest_closest_match(ref, self.list_branches()) or " `git branch --all` lists the branches."
        )
        raise GitError(f"There is no branch or commit named {ref!r}.{suggestion}")

    def get_tree(self, commit: str) -> str:
        return self.run("rev-parse", "--verify", END_OF_OPTIONS, f"{commit}^{{tree}}")

    def list_branches(self) -> list[str]:
        return self.run("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines()

    def get_current_branch(self) -> str | None:
        return self.run("branch", "--show-current") or None

    @cached_property
    def default_branch(self) -> str:
        """The branch recorded in git config, else a remote's HEAD, else the only plausible local
        branch.
        """
        branches = self.list_branches()
        config_keys = (
            self.try_run("config", "--name-only", "--get-regexp", rf"^branch\..*\.{_DEFAULT_BRANCH_KEY}$")
            or ""
        )
        for config_key in config_keys.splitlines():
            if (
                branch := config_key.removeprefix("branch.").removesuffix(f".{_DEFAULT_BRANCH_KEY}")
            ) in branches:
                return branch
        for remote in ("upstream", "origin"):
            if target := self.try_run("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD"):
                return target.removeprefix(f"refs/remotes/{remote}/")
        conventional_names: list[str] = [name for name in ("main", "master", "trunk") if name in branches]
        # Ballet names contributors' branches <user>/<feature>.
        candidates = conventional_names[:1] or [branch for branch in branches if "/" not in branch]
        if len(candidates) == 1:
            return candidates[0]
        raise GitError(
            "Cannot determine the project's default branch. "
            f"Set it with: git config branch.NAME.{_DEFAULT_BRANCH_KEY} true"
        )

    def get_tip(self) -> str:
        """Return the default branch's commit, from a remote if there is no local branch of that
        name.
        """
        for namespace in ("heads", "remotes/upstream", "remotes/origin"):
            if commit := self.find_commit(f"refs/{namespace}/{self.default_branch}"):
                return commit
        raise GitError(f"The default branch, {self.default_branch}, has no commit yet.")

    def get_merge_base(self, first: str, second: str) -> str:
        if base := self.try_run("merge-base", END_OF_OPTIONS, first, second):
            return base
        raise GitError(
            f"{first[:12]} and {second[:12]} have no merge base. In a shallow clone, fetch more history."
        )

    def list_entries(self, commit: str, *paths: str) -> dict[str, TreeEntry]:
        """Return the files under `paths` (default: all) in `commit`, keyed by path."""
        entries = {}
        for record in self._read_records("ls-tree", "-r", "-l", "-z", "--", commit, *paths):
            metadata, _, path = record.partition("\t")
            mode, _, blob, size = metadata.split()
            entries[path] = TreeEntry(mode, blob, 0 if size == "-" else int(size))
        return entries

    def read_blobs(self, blob_ids: Sequence[str]) -> list[bytes]:
        """Return the content of each blob in `blob_ids`."""
        stream = self.run_bytes(
            "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blob_ids).encode()
        )
        contents, offset = [], 0
        for _ in blob_ids:
            start = stream.index(b"\n", offset) + 1
            size = int(stream[offset:start].split()[2])
            contents.append(stream[start : start + size])
            offset = start + size + 1
        return contents

    def read_file(self, commit: str, path: str) -> bytes:
        return self.run_bytes("cat-file", END_OF_OPTIONS, "blob", f"{commit}:{path}")

    def diff_commits(self, old: str, new: str) -> list[FileChange]:
        return diff_trees(self.list_entries(old), self.list_entries(new))

    def list_modified_files(self, commit: str) -> list[str]:
        """Return the tracked files whose working tree copy differs from `commit`."""
        return self._read_records("diff", "--name-only", "--no-renames", "-z", END_OF_OPTIONS, commit, "--")

    def list_untracked_files(self, directory: str) -> list[str]:
        return self._read_records("ls-files", "--others", "--exclude-standard", "-z", "--", directory)

    def list_authors(self, revisions: str, *paths: str) -> list[Identity]:
        """Return the authors of the commits in `revisions` that modify `paths`, oldest first."""
        lines = self._read_records(
            "log",
            "--reverse",
            "--no-merges",
            "-z",
            "--format=%aN%n%aE",
            END_OF_OPTIONS,
            revisions,
            "--",
            *paths,
        )
        return [Identity(*line.split("\n", 1)) for line in lines]

    def get_identity(self) -> Identity:
        return Identity.parse(self.run("var", "GIT_AUTHOR_IDENT", env=self._identity_environment))

    def is_signing_enabled(self) -> bool:
        return self.run("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"

    def find_deletions(self, tip: str, directory: str) -> dict[str, str]:
        """Map each file deleted from `directory` in the history of `tip` to the last commit that
        contains it.
        """
        log_output = self.run(
            "log",
            "--first-parent",
            "--diff-filter=D",
            "--no-renames",
            "--name-only",
            "--format=%x00%H",
            END_OF_OPTIONS,
            tip,
            "--",
            directory,
        )
        last_commits: dict[str, str] = {}
        for record in log_output.split("\0")[1:]:
            commit, *paths = filter(None, record.splitlines())
            for path in paths:
                last_commits.setdefault(path, f"{commit}^")
        return last_commits

    @cached_property
    def _identity_environment(self) -> dict[str, str]:
        """Environment variables that supply a fallback author and committer if git has none
        configured.
        """
        return {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            if self.try_run("var", f"GIT_{role}_IDENT") is None
            for part, value in zip(("NAME", "EMAIL"), _FALLBACK_IDENTITY, strict=True)
        }

    def commit_all(self, message: str, author: Identity | None = None) -> str:
        self.run("add", "--all", "--force")
        author_arguments = [f"--author={author.name} <{author.email}>"] if author else []
        self.run(
            "commit",
            "--quiet",
            "--no-verify",
            *author_arguments,
            f"--message={message}",
            env=self._identity_environment,
        )
        return self.resolve_commit("HEAD")

    def commit_tree(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        author: Identity | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Create a commit of `tree` without updating any ref, signed if `commit.gpgsign` is true."""
        author_variables = (
            {"GIT_AUTHOR_NAME": author.name, "GIT_AUTHOR_EMAIL": author.email} if author else {}
        )
        is_signed = self.is_signing_enabled()  # Unlike git commit, git commit-tree ignores the setting.
        parent_arguments = [argument for parent in parents for argument in ("-p", parent)]
        try:
            return self.run(
                "commit-tree",
                *["--gpg-sign"] * is_signed,
                *parent_arguments,
                END_OF_OPTIONS,
                tree,
                stdin=message.encode(),
                env={**self._identity_environment, **author_variables, **(env or {})},
            )
        except GitError as error:
            if not is_signed:
                raise
            raise GitError(
                f"Nothing was committed: commit.gpgsign is true, and the commit could not be signed. {error}"
            ) from error

    def write_tree(self, commit: str | None, files: Mapping[str, bytes | None]) -> str:
        """Return the tree of `commit` with `files` written, or deleted where the content is None."""
        index_info = "".join(
            f"0 {'0' * len(commit or '')}\t{path}\0"
            if content is None
            else f"{REGULAR_FILE_MODE} {self.run('hash-object', '-w', '--stdin', stdin=content)}\t{path}\0"
            for path, content in files.items()
        )
        with create_temporary_directory() as temporary_path:
            env = {"GIT_INDEX_FILE": str(Path(temporary_path, "index"))}
            self.run("read-tree", *((END_OF_OPTIONS, commit) if commit else ("--empty",)), env=env)
            self.run("update-index", "-z", "--index-info", stdin=index_info.encode(), env=env)
            return self.run("write-tree", env=env)

    def commit_files(
        self, parent: str, files: Mapping[str, bytes | None], message: str, author: Identity | None = None
    ) -> str:
        """Create a child commit of `parent` with `files`, without updating any ref."""
        return self.commit_tree(self.write_tree(parent, files), [parent], message, author)

    def merge_trees(self, ours: str, theirs: str) -> str | None:
        """Return the tree of the three-way merge of commits `ours` and `theirs`, or None on a
        conflict.
        """
        return self.try_run("merge-tree", "--write-tree", END_OF_OPTIONS, ours, theirs)

    def export_commit(self, commit: str, directory: Path) -> None:
        """Write the files of `commit` to `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory() as temporary_path:
            env = {
                "GIT_INDEX_FILE": str(Path(temporary_path, "index")),
                "GIT_WORK_TREE": str(directory.resolve()),
            }
            self.run("read-tree", END_OF_OPTIONS, commit, env=env)
            self.run("checkout-index", "--all", env=env)

    def fast_forward(self, branch: str | None, old: str, new: str) -> None:
        """Atomically move `branch` (None: HEAD) from `old` to `new`, and update its working tree,
        if any.
        """
        ref = f"refs/heads/{branch}" if branch else "HEAD"
        branch = branch or self.get_current_branch() or ref
        with self.hold_lock(), _ignore_interrupts():
            current = self.find_commit(ref)
            if current not in (old, None):
                raise GitError(f"{branch} was updated concurrently, so nothing was changed. Try again.")
            worktree = (
                self.root if ref == "HEAD" else self.run("for-each-ref", "--format=%(worktreepath)", ref)
            )
            if not worktree:
                self.run_locked("update-ref", "-m", "ballet", END_OF_OPTIONS, ref, new, current or "")
                return
            Repository(Path(worktree))._fast_forward_worktree(branch, new)

    def _fast_forward_worktree(self, branch: str, new: str) -> None:
        # git does not overwrite an untracked file even with identical content, such as an empty __init__.py.
        new_entries = self.list_entries(new)
        identical_paths = [
            path
            for path in self.list_untracked_files(".")
            if path in new_entries and self.try_run("hash-object", "--", path) == new_entries[path].blob
        ]
        if identical_paths:
            self.run("update-index", "--add", "--", *identical_paths)
        try:
            self.run_locked(
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                END_OF_OPTIONS,
                new,
            )
        except GitError as error:
            if identical_paths:
                self.run("update-index", "--force-remove", "--", *identical_paths)
            # git prints each conflicting path on a tab-indented line.
            if conflicting_paths := [
                line.strip() for line in str(error).splitlines() if line.startswith("\t")
            ]:
                raise GitError(
                    f"Nothing was changed: moving {branch} would overwrite uncommitted changes in "
                    f"{', '.join(conflicting_paths)}. Commit or move them, and try again."
                ) from error
            raise


@contextmanager
def _ignore_interrupts() -> Iterator[None]:
    """Ignore SIGINT during a command's final write, so that its output matches the repository's state."""
    if current_thread() is not main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
