"""The structure validator: reads a branch's changes from git, and runs no contributed code."""

import os
from pathlib import Path

from ballet.ci.submission import Submission
from ballet.contribution import Contribution, normalize_login
from ballet.errors import BalletError
from ballet.git.diff import REGULAR_FILE_MODE, SYMLINK_MODE, FileChange
from ballet.git.repository import Identity
from ballet.lifecycle.structure import MAX_SOURCE_BYTES, Structure, check_source_size, check_structure
from ballet.project import Project, decode_source_file
from ballet.verdict import Check, Verdict


def read_commit(project: Project, base: str, head: str, logins: set[str]) -> Submission | Verdict:
    """Read the change from `base` to `head`, authored by `logins`. Reject it unless it is one
    contribution.
    """
    repository = project.repository
    changes = repository.diff_commits(repository.get_merge_base(base, head), head)
    structure = check_structure(changes, project.config.package, logins, project.read_sources(base))
    if structure.contribution is None:
        return Verdict(checks=[structure.check], base=base, head=head)
    content = repository.read_file(head, f"{project.contrib_path}/{structure.contribution}")
    return _create_submission(project, structure, content, base, head)


def read_branch(project: Project, base: str, head: str, branch: str | None) -> Submission | Verdict:
    """Call `read_commit` with logins inferred from the git authors and the name `branch`."""
    repository = project.repository
    changes = repository.diff_commits(repository.get_merge_base(base, head), head)
    authors = repository.list_authors(f"{base}..{head}")
    return read_commit(project, base, head, _infer_logins(project, base, changes, authors, branch))


def read_checkout(project: Project, base: str) -> Submission | Verdict:
    """Read the current branch's change from `base`, using the working tree's copy of the contribution."""
    repository = project.repository
    head = repository.resolve_commit("HEAD")
    merge_base = repository.get_merge_base(base, head)
    committed_changes = repository.diff_commits(merge_base, head)
    uncommitted_paths = repository.list_modified_files(head) + repository.list_untracked_files(
        project.contrib_path
    )
    uncommitted_paths = [path for path in uncommitted_paths if path.startswith(f"{project.contrib_path}/")]
    changes = {change.path: change for change in committed_changes}
    # Uncommitted files persist across branch switches, so prefer the one that matches the branch name.
    branch_paths = [
        path
        for path in uncommitted_paths
        if _get_branch_name(project, path) == repository.get_current_branch()
    ]
    included_paths = (
        [path for path in uncommitted_paths if path in changes]
        if committed_changes
        else branch_paths or uncommitted_paths
    )
    base_entries = repository.list_entries(merge_base, project.contrib_path)
    for path in included_paths:
        if os.path.lexists(project.root / path):
            changes[path] = _read_working_tree_change(project.root, path, path in base_entries)
        elif path in base_entries:
            changes[path] = FileChange(path, "deleted")
        else:
            changes.pop(path, None)
    authors = repository.list_authors(f"{base}..{head}") or [repository.get_identity()]
    logins = _infer_logins(project, base, list(changes.values()), authors, repository.get_current_branch())
    structure = check_structure(
        list(changes.values()), project.config.package, logins, project.read_sources(base)
    )
    if structure.contribution is None:
        usage_notes = [] if changes else ["To validate a file at any path, run `ballet validate FILE`."]
        return Verdict(checks=[structure.check], base=base, head=head, notes=usage_notes)
    content = (project.contrib_dir / structure.contribution).read_bytes()
    notes = ["The uncommitted file was validated; commit it before you propose it."] if included_paths else []
    excluded_paths = [
        path for path in uncommitted_paths if path not in included_paths and not path.endswith("/__init__.py")
    ]
    notes += [f"{path} is not committed, and was excluded." for path in excluded_paths]
    return _create_submission(
        project, structure, content, base, None if included_paths else head, tuple(notes)
    )


def read_file(project: Project, file: Path, base: str | None) -> Submission | Verdict:
    """Read `file` from any path. If its name is not a contribution name, it is evaluated as a new one."""
    file = file.absolute().parent.resolve() / file.name
    name = f"{file.parent.name}/{file.name}"
    is_in_contrib_directory = file.parent.parent == project.contrib_dir
    if not Contribution.parse(name):
        kind = "stage" if file.name.startswith("stage_") else "feature"
        name = f"user_you/{kind}_draft.py"
    path = None if is_in_contrib_directory and name.endswith(file.name) else os.path.relpath(file)
    source = read_source_file(file, name, path or f"{project.contrib_path}/{name}", base)
    if isinstance(source, Verdict):
        return source
    accepted = project.read_sources(base)
    review_reasons: tuple[str, ...] = ()
    if base and accepted.get(name, source) != source:
        repository = project.repository
        changes = [FileChange(f"{project.contrib_path}/{name}", "modified")]
        logins = _infer_logins(
            project, base, changes, [repository.get_identity()], repository.get_current_branch()
        )
        review_reasons = check_structure(changes, project.config.package, logins).review_reasons
    return Submission(name, source, accepted, base, review_reasons=review_reasons, path=path)


def read_source_file(file: Path, name: str, displayed_path: str, base: str | None = None) -> str | Verdict:
    """Return the text of `file`, or reject the contribution `name` if it is too large or cannot be decoded."""
    with file.open("rb") as stream:
        content = stream.read(MAX_SOURCE_BYTES + 1)
    byte_count = max(len(content), file.stat().st_size)  # A pipe has no size.
    if size_failure := check_source_size(file.name, displayed_path, byte_count):
        return Verdict(contribution=name, checks=[size_failure], base=base)
    try:
        return decode_source_file(content, file.name)
    except BalletError as error:
        return _create_encoding_verdict(name, displayed_path, error, base, None)


def find_misnamed_files(project: Project) -> dict[str, Check]:
    """Return a failed check for each Python file in the contrib directory that has an invalid name."""
    failed_checks = {}
    for file in sorted(project.contrib_dir.rglob("*.py")):
        name = file.relative_to(project.contrib_dir).as_posix()
        if file.name != "__init__.py" and "/." not in f"/{name}" and not Contribution.parse(name):
            failed_checks[name] = check_contribution_name(project, name)
    return failed_checks


def check_contribution_name(project: Project, name: str) -> Check:
    """Return the structure check's result for adding a file called `name`."""
    change = FileChange(f"{project.contrib_path}/{name}", "added")
    return check_structure([change], project.config.package, ()).check


def _create_submission(
    project: Project,
    structure: Structure,
    content: bytes,
    base: str,
    head: str | None,
    notes: tuple[str, ...] = (),
) -> Submission | Verdict:
    name = structure.contribution or ""
    try:
        source = decode_source_file(content, name)
    except BalletError as error:
        return _create_encoding_verdict(name, f"{project.contrib_path}/{name}", error, base, head)
    accepted = project.read_sources(base)
    review_reasons = structure.review_reasons
    if not structure.edit and accepted.get(name, source) != source:
        review_reasons += (
            f"{name} was added to the project after this branch was created, and would be overwritten.",
        )
    elif structure.edit and head and name in accepted and _has_changed_on_base(project, name, base, head):
        review_reasons += (
            f"{name} was edited after this branch was created; that edit would be overwritten.",
        )
    return Submission(name, source, accepted, base, head, (structure.check,), review_reasons, notes)


def _has_changed_on_base(project: Project, name: str, base: str, head: str) -> bool:
    """Whether the contribution `name` changed on `base` since `head` diverged from it."""
    repository, path = project.repository, f"{project.contrib_path}/{name}"
    return repository.list_entries(base, path) != repository.list_entries(
        repository.get_merge_base(base, head), path
    )


def _create_encoding_verdict(
    name: str, path: str, error: BalletError, base: str | None, head: str | None
) -> Verdict:
    """Reject the contribution `name`, whose file at `path` could not be decoded."""
    check = Check(
        group="api",
        name="text encoding",
        passed=False,
        cause=str(error),
        place=path,
        advice="Save the file as UTF-8.",
    )
    return Verdict(contribution=name, checks=[check], base=base, head=head)


def _get_branch_name(project: Project, path: str) -> str:
    contribution = Contribution.parse(path.removeprefix(f"{project.contrib_path}/"))
    return contribution.branch if contribution else ""


def _read_working_tree_change(root: Path, path: str, is_tracked: bool) -> FileChange:
    mode = SYMLINK_MODE if (root / path).is_symlink() else REGULAR_FILE_MODE
    return FileChange(path, "modified" if is_tracked else "added", mode, (root / path).lstat().st_size)


def _infer_logins(
    project: Project, base: str, changes: list[FileChange], authors: list[Identity], branch: str | None
) -> set[str]:
    """Return the logins of the user directories in `changes` that `authors` are considered to own.

    Git has no logins, so any author may add a file to any directory. A modification counts as the
    owner's if `branch` is not named after another user, and every author either made the directory's
    first commit or has a name that matches the directory.
    """
    logins = set()
    for change in changes:
        contribution = Contribution.parse(change.path.removeprefix(f"{project.contrib_path}/"))
        if contribution is None:
            continue
        user = contribution.user.lower()
        if change.status == "modified":
            first_authors = project.repository.list_authors(
                base, f"{project.contrib_path}/user_{contribution.user}"
            )[:1]
            branch_login = normalize_login((branch or "").partition("/feature-")[0].partition("/stage-")[0])
            if branch_login not in (user, normalize_login(branch or "")):
                continue
            if not all(
                author in first_authors or user in _get_login_candidates(author) for author in authors
            ):
                continue
        logins.add(user)
    return logins


def _get_login_candidates(identity: Identity) -> set[str]:
    email_user = identity.email.partition("@")[0].rpartition("+")[2]
    return {normalize_login(identity.name.replace(" ", "_")), normalize_login(email_user)}
