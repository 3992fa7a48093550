"""Names that contributors choose are never parsed as git options, and a missing git is a clear error."""

import subprocess
import sys

import pytest

from ballet.git.repository import GitError, Identity, Repository

OPTION_NAMES = ["--output=written", "--index-output=written", "--all", "--help", "-p"]


@pytest.fixture
def repository(tmp_path):
    (root := tmp_path / "repository").mkdir()
    (root / "first.txt").write_text("first")
    new_repository = Repository.create(root)
    new_repository.commit_all("Add the first file")
    return new_repository


def test_missing_git_executable_raises_git_error(tmp_path):
    script = "from ballet.git.repository import Repository; Repository('.').run('status')"
    completed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env={"PATH": ""}, capture_output=True, text=True
    )
    assert "GitError: Ballet needs git" in completed.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", OPTION_NAMES)
def test_revision_named_like_an_option_is_rejected(repository, tmp_path, name):
    head = repository.get_tip()
    calls = [
        lambda: repository.resolve_commit(name),
        lambda: repository.get_tree(name),
        lambda: repository.get_merge_base(name, head),
        lambda: repository.list_entries(name),
        lambda: repository.read_file(name, "first.txt"),
        lambda: repository.list_modified_files(name),
        lambda: repository.list_authors(name),
        lambda: repository.find_deletions(name, "."),
        lambda: repository.write_tree(name, {}),
        lambda: repository.commit_tree(name, [head], "Message"),
        lambda: repository.export_commit(name, tmp_path / "export"),
        lambda: repository.fast_forward("main", head, name),
        lambda: repository.fast_forward("other", head, name),
    ]
    for call in calls:
        with pytest.raises(GitError) as exception_info:
            call()
        assert "usage:" not in str(exception_info.value)
    assert repository.merge_trees(head, name) is None
    assert not list(tmp_path.rglob("written*"))


@pytest.mark.parametrize("name", OPTION_NAMES)
def test_branch_file_author_and_message_named_like_an_option_are_data(repository, tmp_path, name):
    author, first_commit = Identity(name, "author@example.org"), repository.get_tip()
    addition_commit = repository.commit_files(first_commit, {name: b"content"}, name, author)
    repository.fast_forward(name, first_commit, addition_commit)
    assert repository.resolve_commit(name) == addition_commit
    assert list(repository.list_entries(addition_commit, name)) == [name]
    assert repository.read_file(addition_commit, name) == b"content"
    assert repository.list_authors(addition_commit, name) == [author]

    repository.export_commit(addition_commit, tmp_path / "export")
    assert {path.name for path in (tmp_path / "export").iterdir()} == {"first.txt", name}

    (repository.root / name).write_bytes(b"content")
    assert repository.list_untracked_files(name) == [name]
    repository.fast_forward("main", first_commit, addition_commit)
    (repository.root / name).unlink()
    assert repository.list_modified_files(addition_commit) == [name]
    deletion_commit = repository.commit_all(name, author)
    assert repository.run("log", "-1", "--format=%s", deletion_commit) == name
    assert repository.find_deletions(deletion_commit, name) == {name: f"{deletion_commit}^"}
    assert not list(tmp_path.rglob("written*"))
