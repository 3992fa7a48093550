"""The bare git repository behind one repository of the fake server."""

import os
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path


class GitStore:
    def __init__(self, path, branch, parent_store=None):
        self.path = path
        (path / "refs/heads").mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
        (path / "config").write_text(
            "[core]\nbare = true\n[gc]\nauto = 0\n[uploadpack]\nallowAnySHA1InWant = true\n"
        )
        # Forks share their objects, as on GitHub.
        if parent_store:
            (path / "objects").symlink_to(parent_store.path / "objects")
        else:
            (path / "objects").mkdir()
        self.output_cache = parent_store.output_cache if parent_store else {}

    def run_git(self, *arguments, stdin=b"", **env):
        command = ["git", "--git-dir", self.path, *arguments]
        process = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | env)
        return None if process.returncode else process.stdout

    def run_text(self, *arguments, **options):
        output = self.run_git(*arguments, **options)
        return None if output is None else output.decode().strip()

    def run_cached(self, *arguments):
        """Run git with `arguments` and cache the output. Use it only for queries on immutable objects."""
        if self.output_cache.get(arguments) is None:
            self.output_cache[arguments] = self.run_git(*arguments)
        return self.output_cache[arguments]

    def list_branches(self):
        heads_directory = self.path / "refs/heads"
        return {
            str(file.relative_to(heads_directory)): file.read_text().strip()
            for file in heads_directory.rglob("*")
            if file.is_file()
        }

    def get_branch_tip(self, name):
        file = self.path / "refs/heads" / name
        return file.read_text().strip() if file.is_file() else None

    def set_branch(self, name, commit):
        file = self.path / "refs/heads" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{commit}\n")

    def list_entries(self, treeish):
        """Return the mode, type, id and size of each path in `treeish`, or None if that object is missing."""
        listing = self.run_cached("ls-tree", "-r", "-t", "-l", "-z", treeish)
        if listing is None:
            return None
        records = (record.split("\t", 1) for record in listing.decode().split("\0") if record)
        return {path: attributes.split() for attributes, path in records}

    def list_files(self, treeish):
        return {path: entry for path, entry in self.list_entries(treeish).items() if entry[1] != "tree"}

    def read_file(self, commit, path):
        return self.run_cached("cat-file", "blob", f"{commit}:{path}").decode()

    def read_commit(self, commit):
        raw_commit = self.run_cached("cat-file", "commit", commit)
        if raw_commit is None:
            return None
        header, _, message = raw_commit.decode().partition("\n\n")
        fields = [line.split(" ", 1) for line in header.splitlines()]
        parents = [value for key, value in fields if key == "parent"]
        return {"tree": fields[0][1], "parents": parents, "message": message}

    def get_merge_base(self, first_commit, second_commit):
        output = self.run_cached("merge-base", first_commit, second_commit)
        return output and output.decode().strip()

    def merge_trees(self, ours, theirs):
        output = self.run_cached("merge-tree", "--write-tree", ours, theirs)
        return output and output.decode().strip()

    def write_tree(self, base, contents):
        """Write the tree of `base` updated with `contents`, and return its id.

        `contents` maps a path to text, bytes, (mode, text), or None to delete the file.
        """
        lines = []
        for path, content in contents.items():
            mode, content = content if isinstance(content, tuple) else ("100644", content)
            if content is None:
                lines.append(f"0 {'0' * 40}\t{path}\0")
            else:
                data = content if isinstance(content, bytes) else content.encode()
                lines.append(f"{mode} {self.run_text('hash-object', '-w', '--stdin', stdin=data)}\t{path}\0")
        base_lines = (
            [f"{mode} {sha}\t{path}\0" for path, (mode, _, sha, _) in self.list_files(base).items()]
            if base
            else []
        )
        with tempfile.TemporaryDirectory() as temporary_directory:
            index_environment = {"GIT_INDEX_FILE": str(Path(temporary_directory, "index"))}
            self.run_git(
                "update-index",
                "-z",
                "--index-info",
                stdin="".join(base_lines + lines).encode(),
                **index_environment,
            )
            return self.run_text("write-tree", **index_environment)

    def create_commit(self, tree, parents, message, author):
        parent_arguments = [argument for parent in parents for argument in ("-p", parent)]
        identity = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in (("NAME", author), ("EMAIL", f"{author}@example.org"))
        }
        return self.run_text("commit-tree", tree, *parent_arguments, stdin=message.encode(), **identity)

    def create_signed_commit(self, tree, parents, message, author, committer, signature):
        headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        for role, identity in (("author", author), ("committer", committer)):
            time = datetime.fromisoformat(identity["date"])
            headers.append(
                f"{role} {identity['name']} <{identity['email']}> {time.timestamp():.0f} {time:%z}"
            )
        headers.append("gpgsig " + "\n ".join(signature.splitlines()))
        content = "\n".join([*headers, "", message]).encode()
        return self.run_text("hash-object", "-t", "commit", "-w", "--stdin", stdin=content)
