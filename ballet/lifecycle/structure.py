"""The structure check, applied to a list of changed files from git or GitHub. Imports no numpy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ballet.column_names import get_reserved_names_path
from ballet.contribution import Contribution, get_contrib_path, normalize_login
from ballet.git.diff import REGULAR_FILE_MODE, SYMLINK_MODE, FileChange
from ballet.verdict import Check

# A chosen limit: a larger source file is embedded data rather than code.
MAX_SOURCE_BYTES = 1_000_000
_MODE_DESCRIPTIONS = {
    "100755": "an executable file",
    SYMLINK_MODE: "a symbolic link",
    "160000": "a submodule",
}


@dataclass(frozen=True)
class Structure:
    """The result of the structure check. `contribution` is None if it failed."""

    check: Check
    contribution: str | None = None
    edit: bool = False
    review_reasons: tuple[str, ...] = ()


def is_contribution_change(changes: Sequence[FileChange], package: str) -> bool:
    """Whether `changes` modify the contrib directory, or only add feature files outside it."""
    if any(change.path.startswith(f"{get_contrib_path(package)}/") for change in changes):
        return True
    files = [change for change in changes if not change.path.endswith("/__init__.py")]
    return bool(files) and all(
        change.status == "added" and Contribution.parse(f"user_any/{change.path.rpartition('/')[2]}")
        for change in files
    )


def get_removed_contributions(changes: Sequence[FileChange], package: str) -> set[str]:
    """Return the contributions that `changes` delete.

    The set is empty if there is any other change, except to the reserved names.
    """
    changes = [change for change in changes if change.path != get_reserved_names_path(package)]
    names = {change.path.removeprefix(f"{get_contrib_path(package)}/") for change in changes}
    is_in_contrib_directory = all(f"{get_contrib_path(package)}/" in change.path for change in changes)
    only_deletes = all(change.status == "deleted" for change in changes)
    return (
        names if is_in_contrib_directory and only_deletes and all(map(Contribution.parse, names)) else set()
    )


def check_structure(
    changes: Sequence[FileChange],
    package: str,
    author_logins: Collection[str],
    existing: Collection[str] = (),
) -> Structure:
    """Check that `changes` add or edit exactly one contribution of `package`.

    `author_logins` are the author's logins, and `existing` are the names of the accepted contributions.
    """
    prefix = f"{get_contrib_path(package)}/"
    pattern = f"{prefix}user_<name>/feature_<name>.py"
    contribution_changes: list[tuple[Contribution, FileChange]] = []
    init_changes: list[FileChange] = []
    for change in changes:
        name = change.path.removeprefix(prefix)
        if name == change.path:
            return create_structure_failure(
                f"The change modifies {change.path}, which is outside {prefix}.",
                change.path,
                "Include only one feature file, and propose other changes separately.",
            )
        if change.status == "deleted":
            return create_structure_failure(
                f"The change deletes or renames {name}.",
                change.path,
                "Restore the file. Redundant contributions are pruned automatically.",
            )
        if change.mode != REGULAR_FILE_MODE:
            return create_structure_failure(
                f"{name} is {_MODE_DESCRIPTIONS.get(change.mode, 'a special file')}.",
                change.path,
                "Commit it as a regular file that is not executable.",
            )
        if name.endswith("/__init__.py"):
            init_changes.append(change)
        elif contribution := Contribution.parse(name):
            contribution_changes.append((contribution, change))
        else:
            return create_structure_failure(
                f"{name} is not a contribution's name.",
                change.path,
                f"Name it {pattern} (or stage_<name>.py), with letters, digits and underscores only.",
            )
    if not contribution_changes:
        return create_structure_failure(
            "The change adds or edits no feature file.", "", f"Add one file, {pattern}."
        )
    if len(contribution_changes) > 1:
        names = ", ".join(contribution.name for contribution, _ in contribution_changes[:5])
        return create_structure_failure(
            f"The change contains {len(contribution_changes)} contributions: {names}.",
            contribution_changes[1][1].path,
            "Propose each on a separate branch, so that each gets its own verdict.",
        )
    contribution, change = contribution_changes[0]
    for init_change in init_changes:
        if init_change.size or init_change.path != f"{prefix}user_{contribution.user}/__init__.py":
            return create_structure_failure(
                f"{init_change.path.removeprefix(prefix)} is not an empty __init__.py in the same directory.",
                init_change.path,
                "Only the __init__.py of your own directory may be added, and it must be empty.",
            )
    if size_failure := check_source_size(contribution.name, change.path, change.size):
        return Structure(size_failure)
    if conflicting_name := _find_case_conflict(contribution.name, existing):
        return create_structure_failure(
            f"{contribution.name} differs from the existing {conflicting_name} only in case.",
            change.path,
            "Match the existing name's case: paths are case-insensitive on macOS and Windows.",
        )
    edit = change.status == "modified"
    reasons: tuple[str, ...] = ()
    if contribution.user.lower() not in {normalize_login(login) for login in author_logins}:
        verb = "edits" if edit else "adds"
        reasons = (f"It {verb} a file in user_{contribution.user}, which is not its author's directory.",)
    return Structure(
        Check(group="structure", name="one contribution", passed=True), contribution.name, edit, reasons
    )


def check_source_size(name: str, path: str, byte_count: int) -> Check | None:
    """Return a failed check if `byte_count`, the size of the contribution `name` at `path`, exceeds the limit."""
    if byte_count <= MAX_SOURCE_BYTES:
        return None
    return create_structure_failure(
        f"{name} has {byte_count:,} bytes; the limit is {MAX_SOURCE_BYTES:,}.",
        path,
        "Compute values from the table instead of pasting data into the file.",
    ).check


def _find_case_conflict(name: str, existing: Collection[str]) -> str | None:
    """Return a file or directory in `existing` that differs from `name` or its directory only in case."""
    existing_paths = {*existing, *(existing_name.partition("/")[0] for existing_name in existing)}
    for candidate in (name.partition("/")[0], name):
        matches = sorted(
            existing_name for existing_name in existing_paths if existing_name.lower() == candidate.lower()
        )
        if matches and candidate not in matches:
            return matches[0]
    return None


def create_structure_failure(cause: str, path: str, advice: str) -> Structure:
    """Create a failed structure check for the file at `path`."""
    return Structure(
        Check(
            group="structure", name="one contribution", passed=False, cause=cause, place=path, advice=advice
        )
    )
