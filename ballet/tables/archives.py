"""A table that is a directory, such as a Parquet dataset, as one file that can be uploaded and checksummed."""

from pathlib import Path
lazy import tarfile

from ballet.runtime.temporary import create_temporary_directory
from ballet.tables.locations import list_files

ARCHIVE_SUFFIX = ".directory.tar"


def archive_directory(directory: Path, archive_path: Path) -> None:
    """Write the files of `directory` to `archive_path`. Equal names and contents give equal bytes."""
    with tarfile.open(archive_path, "w") as archive:
        for name in sorted(
            Path(str(file)).relative_to(directory).as_posix() for file in list_files(directory)
        ):
            entry = tarfile.TarInfo(name)
            entry.size = (directory / name).stat().st_size
            with (directory / name).open("rb") as file:
                archive.addfile(entry, file)


def extract_directory(archive_path: Path) -> Path:
    """Return the directory beside `archive_path` that holds its files, extracting them on the first call."""
    directory = archive_path.with_name(archive_path.name.removesuffix(ARCHIVE_SUFFIX))
    if not directory.exists():
        with (
            create_temporary_directory(directory.parent) as temporary_path,
            tarfile.open(archive_path) as archive,
        ):
            archive.extractall(temporary_path / "table", filter="data")
            try:
                (temporary_path / "table").rename(directory)
            except OSError:
                if not directory.exists():  # Otherwise another process has extracted it meanwhile.
                    raise
    return directory
