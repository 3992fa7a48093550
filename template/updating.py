"""Merges a newer template into a project.

Unmodified renderings form a chain of commits that starts at the project's root commit. Each update appends
one and merges it, so git's three-way merge separates the maintainer's edits from the template's.
"""

from dataclasses import dataclass

from ballet.config import CONFIG_FILE
from ballet.errors import BalletError
from ballet.project import Project
from ballet.template.project_files import TRAILER_PREFIX, TemplateVariables, render_project_files

CONFLICT_BRANCH = "ballet/template-update"


@dataclass(frozen=True)
class Update:
    changed: list[str]
    conflicted: bool = False


def update_template(project: Project) -> Update:
    """Render the current template for `project` and merge it into HEAD, or report a conflict."""
    repository = project.repository
    head = repository.resolve_commit("HEAD")
    previous_rendering = repository.run("rev-list", "-1", "--topo-order", f"--grep=^{TRAILER_PREFIX}", head)
    if not previous_rendering:
        raise BalletError(
            "The commit that rendered the project is missing, so your edits cannot be separated from "
            "the template's. In a shallow clone, run `git fetch --unshallow` first."
        )
    variables = TemplateVariables.from_message(
        repository.run("show", "--no-patch", "--format=%B", previous_rendering)
    )
    files: dict[str, bytes | None] = dict.fromkeys(
        repository.list_entries(previous_rendering)
    ) | render_project_files(variables)
    template_files = {
        path: content
        for path, content in files.items()
        if path != CONFIG_FILE and not path.startswith("data/")
    }
    rendered_tree = repository.write_tree(previous_rendering, template_files)
    changed = [change.path for change in repository.diff_commits(previous_rendering, rendered_tree)]
    if not changed:
        return Update([])
    rendering = repository.commit_tree(
        rendered_tree, [previous_rendering], f"Render the newer template\n\n{variables.format_trailer()}\n"
    )
    if (tree := repository.merge_trees(head, rendering)) is None:
        _create_conflict_branch(project, rendering)
        return Update(changed, conflicted=True)
    merge_commit = repository.commit_tree(
        tree, [head, rendering], "Update the project's template and framework\n"
    )
    repository.fast_forward(None, head, merge_commit)
    return Update(changed)


def _create_conflict_branch(project: Project, rendering: str) -> None:
    repository = project.repository
    existing = repository.find_commit(f"refs/heads/{CONFLICT_BRANCH}")
    if existing and TRAILER_PREFIX not in repository.run("show", "--no-patch", "--format=%B", existing):
        raise BalletError(
            f"The branch {CONFLICT_BRANCH} contains your own commits. Merge or rename it first."
        )
    repository.run("branch", "--force", CONFLICT_BRANCH, rendering)
