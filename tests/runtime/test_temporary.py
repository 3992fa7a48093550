import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ballet.runtime.filesystem import get_cache_staging_directory, write_atomically
from ballet.runtime.temporary import create_temporary_directory

OWNER_SCRIPT = """
import sys
from pathlib import Path
from ballet.runtime.filesystem import write_atomically
from ballet.runtime.temporary import create_temporary_directory

with create_temporary_directory() as directory, write_atomically(Path(sys.argv[1])) as path:
    (directory / "read_only").mkdir()
    (directory / "read_only/file").touch()
    (directory / "read_only").chmod(0o500)
    path.write_text("partial")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def system_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "system").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


def write_output(path):
    with create_temporary_directory(), write_atomically(path) as temporary_path:
        temporary_path.write_text("complete")


def test_directories_are_removed_by_a_later_run_only_after_their_owner_is_killed(tmp_path, system_directory):
    output_directory = tmp_path / "output"
    command = [sys.executable, "-c", OWNER_SCRIPT, output_directory / "first.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        write_output(output_directory / "second.csv")
        assert [path.read_text() for path in output_directory.glob("*/first.csv")] == ["partial"]
        assert len(list(system_directory.glob("*/read_only/file"))) == 1
        owner.kill()
    write_output(output_directory / "second.csv")
    assert [path.name for path in output_directory.iterdir()] == ["second.csv"]
    assert not list(system_directory.iterdir())


def test_directory_without_a_lock_file_and_the_target_of_a_link_are_preserved(tmp_path):
    unlocked_directory, link_target = tmp_path / ".ballet-partial-1-a", tmp_path / "target"
    for directory in (unlocked_directory, link_target):
        directory.mkdir()
        (directory / "file").touch()
    (link_target / ".ballet-owner").touch()
    (tmp_path / ".ballet-partial-2-b").symlink_to(link_target)
    with create_temporary_directory(tmp_path) as directory:
        (directory / "link").symlink_to(link_target)
    assert not directory.exists()
    assert (unlocked_directory / "file").exists() and (link_target / "file").exists()


def test_concurrent_writers_do_not_remove_each_others_directories(tmp_path, system_directory):
    paths = [tmp_path / "output" / str(index) for index in range(200)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(write_output, paths))
    assert set(Path(tmp_path, "output").iterdir()) == set(paths)


def test_command_removes_the_cache_entry_that_a_killed_process_was_writing(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("BALLET_CACHE_DIR", str(tmp_path / "cache"))
    staging_directory = get_cache_staging_directory()
    command = [sys.executable, "-c", OWNER_SCRIPT, staging_directory / "entry"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        owner.kill()
    assert list(staging_directory.iterdir())
    assert checkout.ballet("check").status == 0
    assert not list(staging_directory.iterdir())
