"""Commands that commit or move the checkout run one at a time."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from ballet.git.repository import Repository
from tests.conftest import create_feature_source

SIZE, SIZE_DUPLICATE = "user_a/feature_size.py", "user_b/feature_size.py"
HOLDER_SCRIPT = """
import sys
from pathlib import Path
from ballet.git.repository import Repository

with Repository(Path.cwd()).hold_lock():
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_python(directory, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *arguments], cwd=directory, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_concurrent_merges_in_linked_worktrees_are_validated_in_sequence(checkout, tmp_path):
    checkout.propose("a/size", {SIZE: create_feature_source('"size", None')})
    checkout.propose("b/size", {SIZE_DUPLICATE: create_feature_source('"size", lambda size: size * 2')})
    checkout.git("worktree", "add", "--detach", linked_worktree := tmp_path / "linked")
    with start_python(checkout.root, "-c", HOLDER_SCRIPT) as holder:
        holder.stdout.readline()
        with (
            start_python(checkout.root, "-m", "ballet", "merge", "a/size") as first,
            start_python(linked_worktree, "-m", "ballet", "merge", "b/size") as second,
        ):
            assert all(process.stderr.readline().startswith("Waiting") for process in (first, second))
            holder.kill()
            outputs = [process.communicate(timeout=300)[0] for process in (first, second)]
    assert sorted([first.returncode, second.returncode]) == [0, 1], outputs
    assert len(list(checkout.contrib.glob("*/feature_size.py"))) == 1
    assert checkout.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "command",
    [
        "pin NAME",
        "restore NAME",
        "prune --apply",
        "simulate . --apply",
        "update-project-template",
        "start-new-feature --user a --name b",
    ],
)
def test_command_waits_for_the_lock(pristine, command):
    with (
        Repository(pristine.root).hold_lock(),
        start_python(pristine.root, "-m", "ballet", *command.split()) as process,
    ):
        assert process.stderr.readline().startswith("Waiting")


def test_hook_that_takes_the_lock_does_not_deadlock(checkout):
    checkout.accept({SIZE: create_feature_source('"size", None')})
    hook_path = checkout.root / ".git/hooks/post-merge"
    hook_path.parent.mkdir(exist_ok=True)
    hook_path.write_text(f"#!{sys.executable}\n{HOLDER_SCRIPT}    Path('hook_finished').touch()\n")
    hook_path.chmod(0o755)
    with start_python(checkout.root, "-m", "ballet", "pin", SIZE) as process:
        assert process.wait(timeout=120) == 0
    assert (checkout.root / "hook_finished").exists()
