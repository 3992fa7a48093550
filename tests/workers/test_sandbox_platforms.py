"""The sandbox on macOS, as far as it can be tested elsewhere, and on systems that have no mechanism."""

import os
import subprocess
import sys

import pytest

from ballet.errors import BalletError
from ballet.project import Project
from ballet.workers.extractor import Extractor
from ballet.workers.manager import WorkerManager
from ballet.workers.sandbox import consent
from ballet.workers.sandbox.macos import create_profile
from ballet.workers.sandbox.mechanism import SandboxUnavailableError
from ballet.workers.sandbox.policy import FRAMEWORK_DIRECTORY, SandboxPolicy
from tests.conftest import create_feature_source

SOURCE = create_feature_source('"size", None')


def test_macos_profile_denies_by_default_and_orders_paths_by_specificity():
    policy = SandboxPolicy(
        "sandbox-exec",
        readable_paths=('/env/project/a "b"\\.txt', "/env/project", "/env"),
        writable_paths=("/tmp/job",),
        denied_paths=("/env/project",),
    )
    rules = create_profile(policy).splitlines()
    assert rules[:2] == ["(version 1)", "(deny default)"]
    assert not [rule for rule in rules if "network" in rule or "socket" in rule]
    path_rules = [
        (rule.split()[0], "file-write*" in rule, rule.partition("(subpath ")[2])
        for rule in rules
        if "subpath" in rule
    ]
    assert path_rules == [
        ("(allow", False, '"/env"))'),
        ("(allow", True, '"/tmp/job"))'),
        ("(allow", False, '"/env/project"))'),
        ("(deny", True, '"/env/project"))'),
        ("(allow", False, r'"/env/project/a \"b\"\\.txt"))'),
    ]


def test_worker_restarts_under_sandbox_exec_with_its_profile(pristine, tmp_path, monkeypatch):
    (fake_path := tmp_path / "sandbox-exec").write_text(
        f'#!/bin/sh\ncp "$2" {tmp_path}/profile\nshift 2\nexec "$@"\n'
    )
    fake_path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(consent, "find_mechanism", lambda: "sandbox-exec")
    with (
        WorkerManager("forkserver") as worker_manager,
        Extractor(Project(pristine.root), cache=False, worker_manager=worker_manager) as extractor,
    ):
        result = extractor.extract({"user_a/feature_x.py": SOURCE})["user_a/feature_x.py"]
    assert result.values.matrix.shape == (400, 1)
    rules = (tmp_path / "profile").read_text().splitlines()
    for name, expected_action in (("data/table.csv", "(deny"), (".git", "(deny"), ("ballet.yml", "(allow")):
        assert [rule.split()[0] for rule in rules if f'"{pristine.root / name}"' in rule] == [expected_action]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses libseccomp")
def test_missing_libseccomp_is_reported_as_the_reason():
    code = (
        "import ctypes.util; ctypes.util.find_library = lambda name: None\n"
        "from ballet.workers.sandbox.mechanism import find_mechanism; find_mechanism()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "SandboxUnavailableError: the system library libseccomp" in result.stderr


@pytest.fixture
def no_mechanism(monkeypatch):
    def raise_unavailable():
        raise SandboxUnavailableError("this system has none")

    monkeypatch.setattr(consent, "find_mechanism", raise_unavailable)


def requires_flag(checkout, name, source=SOURCE):
    project = Project(checkout.root)
    try:
        return consent.choose_mechanism(project, project.repository.get_tip(), {name: source}) is not None
    except BalletError as error:
        assert name in str(error) and "this system has none" in str(error) and "--no-sandbox" in str(error)
        return True


def test_own_accepted_and_bundled_contributions_need_no_flag(checkout, no_mechanism):
    checkout.accept({"user_a/feature_accepted.py": SOURCE, "user_a/feature_pruned.py": SOURCE}, author="a")
    (checkout.contrib / "user_a/feature_pruned.py").unlink()
    checkout.commit()
    checkout.propose("own", {"user_login/feature_committed.py": SOURCE})
    checkout.write("user_login/feature_draft.py", SOURCE)
    for name in (
        "user_a/feature_accepted.py",
        "user_a/feature_pruned.py",
        "user_login/feature_committed.py",
        "user_login/feature_draft.py",
        "user_you/feature_draft.py",
        "user_maintainer/feature_elsewhere.py",
    ):
        assert not requires_flag(checkout, name)
    sources = {"user_login/feature_elsewhere.py": SOURCE}
    assert requires_flag(checkout, *sources)
    assert consent.choose_mechanism(Project(checkout.root), None, sources, is_own_draft=True) is None
    demo_path = next((FRAMEWORK_DIRECTORY / "demo/proposals").glob("*/feature_*.py"))
    assert not requires_flag(checkout, f"{demo_path.parent.name}/{demo_path.name}", demo_path.read_text())


def test_contributions_of_others_need_the_flag_whatever_author_they_claim(
    checkout, no_mechanism, tmp_path, monkeypatch
):
    checkout.accept({"user_a/feature_edited.py": f"{SOURCE}# The accepted version.\n"}, author="a")
    checkout.propose("other", {"user_a/feature_other.py": SOURCE}, author="a")
    checkout.git("clone", "-q", ".", str(tmp_path / "fork"))
    fork = type(checkout)(tmp_path / "fork")
    fork.propose("forged", {"user_maintainer/feature_forged.py": SOURCE.replace("\n", "\r\n")})
    checkout.git("fetch", "-q", str(fork.root), "forged:forged")
    checkout.git("switch", "-q", "forged")
    names = ["user_a/feature_edited.py", "user_a/feature_other.py", "user_maintainer/feature_forged.py"]
    assert all(requires_flag(checkout, name) for name in names)
    monkeypatch.setenv("BALLET_NO_SANDBOX", "1")
    assert not any(requires_flag(checkout, name) for name in names)


def test_merge_without_a_mechanism_exits_with_status_2_unless_the_flag_is_given(checkout, no_mechanism):
    checkout.propose("other", {"user_a/feature_size.py": SOURCE}, author="a")
    assert checkout.ballet("merge", "--no-sandbox").status == 2  # A usage error must not leave the flag set.
    initial_state = checkout.get_state()
    result = checkout.ballet("merge", "other")
    assert result.status == 2 and "--no-sandbox" in result.text
    assert checkout.get_state() == initial_state
    assert checkout.ballet("merge", "other", "--no-sandbox").status == 0
