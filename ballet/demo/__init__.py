"""The bundled Ames demo: its table, its proposals, and the creation of a branch for each proposal."""

from collections.abc import Iterator
from pathlib import Path

from ballet.git.repository import Identity
from ballet.project import Project

DEMO_DIRECTORY = Path(__file__).parent
AMES_PATH = DEMO_DIRECTORY / "ames.csv"
TARGET = "price"


def read_proposal_names() -> list[str]:
    return (DEMO_DIRECTORY / "order.txt").read_text(encoding="utf-8").split()


def create_proposal_branches(project: Project) -> Iterator[tuple[str, str]]:
    """Commit each proposal on a new branch from the current tip, and yield its name and branch."""
    repository = project.repository
    for name in read_proposal_names():
        user_directory, file_name = name.split("/")
        user = user_directory.removeprefix("user_")
        files = {
            f"{project.contrib_path}/{user_directory}/__init__.py": b"",
            f"{project.contrib_path}/{name}": (DEMO_DIRECTORY / "proposals" / name).read_bytes(),
        }
        commit = repository.commit_files(
            repository.get_tip(), files, f"Propose {name}\n", Identity(user, f"{user}@example.org")
        )
        # `Contribution.branch` cannot be used, because one file name is intentionally invalid.
        branch = f"{user}/{file_name.removesuffix('.py').replace('_', '-', 1)}"
        repository.run("branch", branch, commit)
        yield name, branch
