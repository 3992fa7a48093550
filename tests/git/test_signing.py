import shutil
import subprocess

import pytest

from ballet.errors import BalletError
from ballet.github_app.submission import submit_contribution
from ballet.project import Project
from ballet.verdict import Verdict
from tests.conftest import create_feature_source
from tests.github_app.conftest import description, github  # noqa: F401

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="Signing needs ssh-keygen.")


@pytest.fixture
def key_path(checkout, tmp_path):
    """Propose the branch a/size, and then configure `checkout` to sign with the returned key."""
    checkout.propose("a/size", {"user_a/feature_size.py": create_feature_source('"size", None')})
    path = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    signers_path = tmp_path / "allowed_signers"
    signers_path.write_text(f"maintainer@example.org {path.with_suffix('.pub').read_text()}")
    checkout.git("config", "gpg.format", "ssh")
    checkout.git("config", "gpg.ssh.allowedSignersFile", signers_path)
    checkout.git("config", "user.signingkey", path)
    checkout.git("config", "commit.gpgsign", "yes")
    return path


def test_every_commit_has_a_valid_signature(checkout, key_path):
    for arguments in (["merge", "a/size"], ["pin", "user_a/feature_size.py"], ["metrics"]):
        assert checkout.ballet(*arguments).status == 0
    assert checkout.git("log", "--format=%G?", "--branches", "^a/size").split() == ["G"] * 3


def test_failed_signature_changes_nothing(checkout, key_path):
    key_path.unlink()
    state = checkout.get_state()
    result = checkout.ballet("merge", "a/size")
    assert result.status == 2 and "commit.gpgsign is true" in result.text
    assert checkout.get_state() == state


def test_submitted_commit_is_signed_although_its_parent_is_not_local(checkout, key_path, github, monkeypatch):  # noqa: F811
    monkeypatch.setenv("GITHUB_TOKEN", github.create_token("maintainer"))
    assert checkout.ballet("connect", "maintainer/homes", "--public").status == 0
    remote = github.repos["maintainer/homes"]
    github.push_commit(remote, {"README.md": "Updated"})
    submit_contribution(Project(checkout.root), "feature_a.py", "first", Verdict(checks=[]))
    (pull,) = remote.pulls
    signers_setting = f"gpg.ssh.allowedSignersFile={key_path.with_name('allowed_signers')}"
    assert remote.store.run_text("-c", signers_setting, "log", "-1", "--format=%G?", pull.head) == "G"

    signed_head = pull.head
    key_path.unlink()
    with pytest.raises(BalletError, match="could not be signed"):
        submit_contribution(Project(checkout.root), "feature_a.py", "second", Verdict(checks=[]))
    assert pull.head == signed_head
