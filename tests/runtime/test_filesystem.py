import sys
from pathlib import Path

import pytest

from ballet.runtime import filesystem
from ballet.runtime.filesystem import write_atomically


def write_directory(path, content):
    with write_atomically(path) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "part").write_text(content)


@pytest.mark.skipif(sys.platform != "linux", reason="It needs renameat2.")
def test_replaced_directory_is_never_absent(tmp_path, monkeypatch):
    write_directory(path := tmp_path / "output", "old")
    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, lambda *_: pytest.fail("A rename leaves the path absent."))
    write_directory(path, "new")
    assert (path / "part").read_text() == "new" and list(tmp_path.iterdir()) == [path]


def test_interrupt_between_two_renames_restores_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(filesystem, "_exchange_paths", lambda *_: False)
    write_directory(path := tmp_path / "output", "first")
    write_directory(path, "second")
    rename = Path.rename

    def interrupt_publication(source, destination):
        if source.parent != tmp_path:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", interrupt_publication)
    with pytest.raises(KeyboardInterrupt):
        write_directory(path, "third")
    assert (path / "part").read_text() == "second" and list(tmp_path.iterdir()) == [path]
