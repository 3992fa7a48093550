"""`fit` and `engineer-features` run contributions under the worker host."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.conftest import create_feature_source
from tests.workers.processes import has_exited, wait_until

LOADER = """
import os, pathlib
from ballet import Project

def load_data():
    print("loader saw", os.environ["HOMES_PASSWORD"], pathlib.Path.cwd().name, input())
    return Project.of_package(__file__).read_data()
"""


@pytest.fixture
def input_path(tmp_path):
    """A table in which only the last row is outside the training range, next to an existing output file."""
    (directory := tmp_path / "files").mkdir()
    (directory / "out.csv").write_text("old")
    (directory / "in.csv").write_text("size\n1\n2\n1000\n")
    return directory / "in.csv"


def accept_feature_with_last_row_action(checkout, expression):
    step = f'"size", lambda size: {expression} if (size > 999).any() else size'
    source = create_feature_source(step, "import os, signal, subprocess, sys, time")
    checkout.accept({"user_a/feature_failing.py": source})


def get_arguments(input_path):
    return ["engineer-features", str(input_path), str(input_path.with_name("out.csv")), "--batch-rows", "1"]


def assert_output_is_unchanged(input_path):
    assert sorted(path.name for path in input_path.parent.iterdir()) == ["in.csv", "out.csv"]
    assert input_path.with_name("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("expression", "expected_text"),
    [
        ("1 / 0", "feature_failing"),
        ("sys.exit(0)", "feature_failing.py called sys.exit(0)"),
        ("signal.raise_signal(signal.SIGSEGV)", "feature_failing.py crashed"),
        ("os._exit(0)", "exited with status 0 and no result"),
    ],
)
def test_failure_during_transform_is_reported_and_output_is_unchanged(
    checkout, input_path, expression, expected_text
):
    accept_feature_with_last_row_action(checkout, expression)
    result = checkout.ballet(*get_arguments(input_path))
    assert result.status == 2 and expected_text in result.text
    assert_output_is_unchanged(input_path)


def test_fit_times_out_when_numpy_is_already_imported(checkout, tmp_path):
    source = create_feature_source('"size", lambda x: time.sleep(600)', "import time")
    checkout.accept({"user_a/feature_slow.py": source})
    checkout.configure(limits={"seconds": 2})
    assert "numpy" in sys.modules
    result = checkout.ballet("fit", tmp_path / "saved.ballet")
    assert result.status == 2 and "feature_slow" in result.text and "limits.seconds" in result.text


@pytest.mark.parametrize(
    ("recipient", "signal_number", "expected_status"),
    [
        ("command", signal.SIGINT, 130),
        ("command", signal.SIGTERM, 130),
        ("command", signal.SIGKILL, -signal.SIGKILL),
        ("host", signal.SIGKILL, 2),
    ],
)
def test_signal_leaves_no_process_and_no_partial_output(
    checkout, tmp_path, input_path, recipient, signal_number, expected_status
):
    marker_path = tmp_path / "started"
    accept_feature_with_last_row_action(
        checkout, f"(subprocess.Popen(['sleep', '600']), open({str(marker_path)!r}, 'w'), time.sleep(600))"
    )
    command = subprocess.Popen(
        [sys.executable, "-m", "ballet", *get_arguments(input_path)], cwd=checkout.root
    )
    wait_until(lambda: marker_path.exists() or command.poll() is not None)
    assert list(input_path.parent.glob(".ballet-partial-*"))
    (host,) = psutil.Process(command.pid).children()
    pids = [host.pid, *(process.pid for process in host.children(recursive=True))]
    (command if recipient == "command" else host).send_signal(signal_number)
    assert command.wait() == expected_status
    if signal_number == signal.SIGKILL:  # The remaining processes are stopped asynchronously.
        wait_until(lambda: all(map(has_exited, pids)))
    assert all(map(has_exited, pids))
    assert_output_is_unchanged(input_path)


def test_worker_has_the_users_environment_and_terminal_and_does_not_corrupt_the_json(checkout, input_path):
    (checkout.root / "src/homes/load_data.py").write_text(LOADER)
    step = '"size", lambda size: (print("from print"), os.write(1, b"from write"), size)[-1]'
    checkout.accept(
        {"user_a/feature_verbose.py": create_feature_source(step, "import os\nprint('from import')")}
    )
    controller, terminal = pty.openpty()
    command = subprocess.Popen(
        [sys.executable, "-m", "ballet", *get_arguments(input_path), "--json"],
        cwd=checkout.root / "data",
        env=os.environ | {"HOMES_PASSWORD": "dummy", "TERM": "xterm"},
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=terminal,
    )
    os.close(terminal)
    os.write(controller, b"typed\n")
    terminal_output = b""
    with (
        os.fdopen(controller, "rb", buffering=0) as stream,
        suppress(OSError),
    ):  # Linux signals the end with EIO.
        while chunk := stream.read(4096):
            terminal_output += chunk
    assert json.loads(command.communicate()[0])["rows"] == 3
    for text in (
        "loader saw dummy data typed",
        "from import",
        "from print",
        "from write",
        "Engineering features",
    ):
        assert text.encode() in terminal_output
