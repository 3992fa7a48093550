"""The metrics history: one JSON record for each commit, stored on a dedicated branch. Does not import NumPy.

Committing a record to the default branch would move its tip, and so invalidate every open verdict.
A record of private data is a file in the .git directory instead, which no push or clone transfers.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ballet.analysis.record import Metrics, Record
from ballet.config import CONFIG_FILE
from ballet.git.repository import Repository
from ballet.project import Project
from ballet.runtime.filesystem import write_atomically

__all__ = [
    "METRICS_BRANCH",
    "Record",
    "append_record",
    "create_record",
    "get_clean_commit",
    "list_first_parent_commits",
    "read_records",
]

METRICS_BRANCH = "ballet/metrics"
_RECORDS_DIRECTORY = "records"


def create_record(project: Project, metrics: Metrics) -> Record | None:
    """Return `metrics` as the record of HEAD, or None if `project` has uncommitted changes that affect them."""
    commit = get_clean_commit(project)
    return Record(**metrics.model_dump(exclude={"commit"}), commit=commit) if commit else None


def get_clean_commit(project: Project) -> str | None:
    """Return the hash of HEAD, or None if the configuration, data or code of `project` has uncommitted changes."""
    if not project.has_git or not (head := project.repository.find_commit("HEAD")):
        return None
    data_paths = [source.path for source in project.config.data.sources if source.path]
    input_prefixes = (CONFIG_FILE, "src/", "data/", *data_paths)
    is_modified = any(
        path.startswith(input_prefixes) for path in project.repository.list_modified_files(head)
    )
    return None if is_modified or project.read_sources() != project.read_sources(head) else head


def append_record(project: Project, record: Record) -> None:
    """Store `record` on the local metrics branch of `project`, or outside git's history if the data is private."""
    repository = project.repository
    if project.config.data.publishable:
        with repository.hold_lock():
            _commit_record(repository, record)
            # A private record of the same commit is older, and would take precedence.
            (_get_private_directory(repository) / f"{record.commit}.json").unlink(missing_ok=True)
    else:
        with write_atomically(_get_private_directory(repository) / f"{record.commit}.json") as temporary_path:
            temporary_path.write_bytes(_serialize_record(record))


def _commit_record(repository: Repository, record: Record) -> None:
    """Commit `record` to the local metrics branch of `repository`, merging in the branch of origin."""
    local_tip = repository.find_commit(f"refs/heads/{METRICS_BRANCH}")
    remote_tip = repository.find_commit(f"refs/remotes/origin/{METRICS_BRANCH}")
    tips = [tip for tip in (local_tip, remote_tip) if tip]
    parents = repository.run("merge-base", "--independent", *tips).split() if tips else []
    first_parent = parents[0] if parents else None
    files: dict[str, bytes] = {}
    if len(parents) > 1:
        existing_entries = repository.list_entries(parents[0])
        second_parent_files = _read_record_files(repository, parents[1])
        files = {
            path: content for path, content in second_parent_files.items() if path not in existing_entries
        }
    files[f"{_RECORDS_DIRECTORY}/{record.commit}.json"] = _serialize_record(record)
    tree = repository.write_tree(first_parent, files)
    if first_parent and len(parents) == 1 and tree == repository.get_tree(first_parent):
        new_tip = first_parent
    else:
        new_tip = repository.commit_tree(tree, parents, f"Record the metrics of {record.commit[:12]}\n")
    if new_tip != local_tip:
        repository.fast_forward(METRICS_BRANCH, local_tip or "", new_tip)


def read_records(project: Project) -> list[Record]:
    """Return the records of HEAD's first-parent commits, oldest first, skipping later format versions."""
    if not project.has_git:
        return []
    repository = project.repository
    contents: list[bytes] = []
    for namespace in ("remotes/origin", "remotes/upstream", "heads"):
        if tip := repository.find_commit(f"refs/{namespace}/{METRICS_BRANCH}"):
            contents += _read_record_files(repository, tip).values()
    contents += [path.read_bytes() for path in _get_private_directory(repository).glob("*.json")]
    records = {}
    for content in contents:
        with suppress(ValidationError):
            record = Record.model_validate_json(content)
            records[record.commit] = record
    commits = list_first_parent_commits(project, "HEAD") if records else []
    return [records[commit] for commit in commits if commit in records]


def list_first_parent_commits(project: Project, tip: str) -> list[str]:
    """Return the hashes of `tip` and its first-parent ancestors, oldest first."""
    return project.repository.run("rev-list", "--first-parent", "--reverse", tip).split()


def _get_private_directory(repository: Repository) -> Path:
    return repository.common_directory / "ballet" / "private-metrics"


def _serialize_record(record: Record) -> bytes:
    return f"{record.model_dump_json(indent=2)}\n".encode()


def _read_record_files(repository: Repository, tip: str) -> dict[str, bytes]:
    entries = repository.list_entries(tip, _RECORDS_DIRECTORY)
    return dict(zip(entries, repository.read_blobs([entry.blob for entry in entries.values()]), strict=True))
