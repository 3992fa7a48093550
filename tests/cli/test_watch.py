"""`ballet validate --watch`, as a process that a contributor leaves running."""

import json
import subprocess
import sys

import psutil

from tests.conftest import create_feature_source
from tests.workers.processes import wait_until


def test_each_save_gives_the_verdict_for_the_current_project(checkout, tmp_path):
    (file := tmp_path / "idea.py").write_text(create_feature_source('"noise", None'))
    command = [sys.executable, "-m", "ballet", "validate", file, "--watch", "--json"]
    with subprocess.Popen(command, cwd=checkout.root, stdout=subprocess.PIPE, text=True) as process:

        def save(source):
            """Replace the file as an editor does, and return the next result."""
            (tmp_path / "idea.tmp").write_text(source)
            (tmp_path / "idea.tmp").replace(file)
            return json.loads(process.stdout.readline())

        try:
            assert json.loads(process.stdout.readline())["verdict"] == "rejected"
            (host,) = psutil.Process(process.pid).children()
            assert save(size_source := create_feature_source('"size", None'))["verdict"] == "accepted"
            assert "not valid Python" in str(save("feature = (")["checks"])
            checkout.accept({"user_a/feature_size.py": size_source})
            assert save(size_source)["verdict"] == "rejected"
            assert psutil.Process(process.pid).children() == [host]
            checkout.configure(problem="unknown")
            assert "ballet.yml" in save(size_source)["error"]
        finally:
            process.terminate()
    assert process.returncode == 130
    wait_until(lambda: not host.is_running())


def test_watch_needs_a_file(pristine):
    assert "--watch needs FILE" in pristine.ballet("validate", "--watch").text
