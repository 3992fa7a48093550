"""The `Forge` implementation for a local git repository."""

from collections.abc import Mapping
from io import StringIO

lazy from ruamel.yaml import YAML, CommentedSeq

from ballet.column_names import add_reserved_names, get_reserved_names_path
from ballet.config import CONFIG_FILE
from ballet.errors import BalletError
from ballet.lifecycle.messages import format_merge_message, format_removal_message
from ballet.lifecycle.policy import Decision, Proposal
from ballet.lifecycle.privacy import redact_pruning, redact_verdict
from ballet.project import Project
from ballet.verdict import Pruning, Verdict


class LocalForge:
    """Creates commits without updating any ref or the working tree until `publish_commits` is called."""

    def __init__(self, project: Project, branch: str | None = None) -> None:
        """Commit to the default branch, named by `branch`, or to HEAD if `branch` is None."""
        self.project = project
        self.repository = project.repository
        self.branch = branch
        self._published_tip = self._tip = (
            self.repository.get_tip() if branch else self.repository.resolve_commit("HEAD")
        )

    def get_tip(self) -> str:
        return self._tip

    def apply_decision(self, decision: Decision, proposal: Proposal) -> None:
        if decision.action == "merge" and proposal.verdict:
            self._merge_commit(proposal.head, proposal.verdict)

    def _merge_commit(self, head: str, verdict: Verdict) -> None:
        if verdict.contribution is None:
            tree = self.repository.merge_trees(self._tip, head)
            message = (
                f"Merge {head[:12]}\n\nMerged by the maintainer, although it failed the structure check.\n"
            )
        else:
            # Commit exactly the validated content, not a three-way merge with a later version.
            content = self.repository.read_file(head, self._get_path(verdict.contribution))
            tree = self.repository.write_tree(
                self._tip, self._create_file_contents(verdict.contribution, content)
            )
            message = self.format_message(verdict)
        if tree is None:
            raise BalletError(
                "The branch conflicts with the default branch. Merge it with git, then run `ballet check`."
            )
        self._tip = self.repository.commit_tree(tree, [self._tip, head], message)

    def format_message(self, verdict: Verdict) -> str:
        """Return the commit message for `verdict`, redacted like a pull request comment because it
        is pushed.
        """
        return format_merge_message(redact_verdict(verdict, self.project.config, []))

    def add_contribution(self, name: str, content: bytes, message: str) -> None:
        self._commit_files(self._create_file_contents(name, content), message)

    def remove_contributions(self, pruning: Pruning) -> None:
        """Commit the deletion of the contributions in `pruning`, and the reservation of their column names."""
        if not pruning.removals:
            return
        files: dict[str, bytes | None] = dict.fromkeys(map(self._get_path, pruning.pruned))
        path = get_reserved_names_path(self.project.config.package)
        has_file = bool(self.repository.list_entries(self._tip, path))
        content = self.repository.read_file(self._tip, path) if has_file else None
        if text := add_reserved_names(content, pruning.removals):
            files[path] = text.encode()
        message = format_removal_message(redact_pruning(pruning, self.project.config).removals)
        self._commit_files(files, message)

    def set_pinned(self, name: str, pinned: bool) -> None:
        """Commit the addition of `name` to `pinned` in ballet.yml, or its removal."""
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, 10_000
        settings = yaml.load(self.repository.read_file(self._tip, CONFIG_FILE))
        names = list(settings.get("pinned") or [])
        if (name in names) == pinned:
            return
        # Mutate the existing list, or create a flow-style one, to preserve the adjacent comments.
        pinned_names = settings["pinned"] = settings["pinned"] if names else CommentedSeq()
        if not names:
            pinned_names.fa.set_flow_style()
        if pinned:
            pinned_names.append(name)
        else:
            pinned_names.remove(name)
        stream = StringIO()
        yaml.dump(settings, stream)
        self._commit_files(
            {CONFIG_FILE: stream.getvalue().encode()}, f"{'Pin' if pinned else 'Unpin'} {name}\n"
        )

    def publish_commits(self) -> None:
        """Fast-forward the branch to the commits created so far."""
        if self._tip != self._published_tip:
            self.repository.fast_forward(self.branch, self._published_tip, self._tip)
            self._published_tip = self._tip

    def _get_path(self, name: str) -> str:
        return f"{self.project.contrib_path}/{name}"

    def _create_file_contents(self, name: str, content: bytes) -> dict[str, bytes]:
        return {self._get_path(f"{name.partition('/')[0]}/__init__.py"): b"", self._get_path(name): content}

    def _commit_files(self, files: Mapping[str, bytes | None], message: str) -> None:
        tree = self.repository.write_tree(self._tip, files)
        if tree != self.repository.get_tree(self._tip):
            self._tip = self.repository.commit_tree(tree, [self._tip], message)
