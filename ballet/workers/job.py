"""The arguments of an extraction task. Imports only the standard library."""

from dataclasses import dataclass, field

from ballet.workers.sandbox.policy import SandboxPolicy
from ballet.workers.task import TaskLimits

STAGED_TABLE_FILE = "table.pickle"
"""A stage's output, in its job's directory."""

READ_FILES_FILE = "read_files.json"
"""The signature of each file that a job's worker opened, by path."""


@dataclass(frozen=True)
class ExtractionJob:
    """A request to check the contribution `name` and to write its result to `directory`."""

    name: str
    directory: str
    sources_path: str
    package: str
    package_dir: str
    dataset_path: str
    table_path: str | None
    """The previous stage's output. It is a pickle written by a worker, so only workers read it."""
    run_all_checks: bool
    hidden_columns: dict[str, str]
    """The columns that contributions cannot read, each with the reason."""
    data_paths: list[str]
    """The files that contain the target."""
    limits: TaskLimits
    max_width: int
    sandbox: SandboxPolicy | None
    """The project's policy, without the files of this job."""
    side_table_names: dict[str, str] = field(default_factory=dict)
    """The name of each side table, by the real path of its file."""
