"""A contribution that crashes or exceeds a limit is rejected by name, and no process outlives it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.errors import BalletError
from ballet.project import Project
from ballet.workers.extractor import Extractor
from ballet.workers.manager import WorkerManager
from tests.conftest import create_feature_source
from tests.workers.processes import has_exited, wait_until

FEATURE_NAME = "user_a/feature_x.py"


def open_project_with_limits(checkout, **limits):
    project = Project(checkout.root)
    project.config = project.config.model_copy(update={"limits": type(project.config.limits)(**limits)})
    return project


@pytest.fixture
def marker_directory(checkout, tmp_path):
    """A directory to which the contributions of `checkout` may write."""
    (directory := tmp_path / "markers").mkdir()
    checkout.configure(sandbox={"write": [str(directory)]})
    return directory


@pytest.fixture(scope="module")
def validate(pristine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITHUB_TOKEN", "a-dummy-value")
        patch.setenv("UNRELATED_VARIABLE", "a-dummy-value")
        with Validator(open_project_with_limits(pristine, memory_mb=300), cache=False) as validator:
            yield lambda source: validator.validate(Submission(FEATURE_NAME, source, {}))


def create_source_with_body(body):
    return create_feature_source(
        '"size", step', f"import ctypes, os, subprocess, sys\ndef step(x):\n    {body}\n    return x\n"
    )


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ("arrays = [np.ones(10**6) for _ in range(500)]; __import__('time').sleep(5)", "memory"),
        ("np.ones(10**14)", "memory"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("sys.exit(0)", "sys.exit(0)"),
        ("os._exit(0)", "exit (status 0)"),
        ("while True: print('x' * 1000)", "printed too much"),
    ],
)
def test_crash_or_exceeded_limit_is_rejected_with_its_cause(validate, body, expected_text):
    verdict = validate(create_source_with_body(body))
    assert verdict.failed_check == "api"
    assert expected_text in verdict.failure.cause
    assert len(verdict.model_dump_json()) < 10_000


def test_an_infinite_loop_is_stopped_and_its_line_is_reported(pristine):
    source = create_source_with_body("while True: pass")
    with Validator(open_project_with_limits(pristine, seconds=2), cache=False) as validator:
        failure = validator.validate(Submission(FEATURE_NAME, source, {})).failure
    assert "time limit" in failure.cause
    assert "while True" in source.splitlines()[failure.line - 1]


def test_workers_inherit_no_secret(validate):
    verdict = validate(create_source_with_body("raise ValueError(sorted(os.environ))"))
    assert "PATH" in verdict.failure.cause
    assert "GITHUB_TOKEN" not in verdict.failure.cause and "UNRELATED_VARIABLE" not in verdict.failure.cause


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets the host adopt a detached process")
def test_a_detached_child_does_not_outlive_the_verdict(checkout, marker_directory):
    start_expression = "subprocess.Popen(['sleep', '600'], start_new_session=True).pid"
    pid_path = marker_directory / "pids"
    source = create_source_with_body(
        f"print({start_expression}, file=open({str(pid_path)!r}, 'a'), flush=True)"
    )
    with Validator(Project(checkout.root), cache=False) as validator:
        assert validator.validate(Submission(FEATURE_NAME, source, {})).accepted
        assert wait_until(lambda: all(has_exited(int(pid)) for pid in pid_path.read_text().split()))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_merge_leaves_no_process_and_no_change(checkout, marker_directory, signal_number):
    pid_path = marker_directory / "pid"
    source = create_source_with_body(
        f"print(os.getpid(), file=open({str(pid_path)!r}, 'w'), flush=True); __import__('time').sleep(600)"
    )
    checkout.propose("slow", {FEATURE_NAME: source})
    initial_state = checkout.get_state()
    command = subprocess.Popen([sys.executable, "-m", "ballet", "merge", "slow"], cwd=checkout.root)
    wait_until(lambda: command.poll() is not None or (pid_path.exists() and pid_path.read_text()))
    assert command.poll() is None
    descendant_pids = [process.pid for process in psutil.Process(command.pid).children(recursive=True)]
    command.send_signal(signal_number)
    assert command.wait() != 0
    assert int(pid_path.read_text()) in descendant_pids
    assert wait_until(lambda: all(map(has_exited, descendant_pids)))
    assert checkout.get_state() == initial_state


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_workers_support_the_start_methods_of_windows_and_macos(pristine, start_method):
    with (
        WorkerManager(start_method) as worker_manager,
        Extractor(Project(pristine.root), cache=False, worker_manager=worker_manager) as extractor,
    ):
        extraction = extractor.extract(
            {FEATURE_NAME: create_feature_source('["town"], OneHotEncoder()')}, fully_checked=[FEATURE_NAME]
        )
    assert extraction[FEATURE_NAME].values.matrix.shape == (400, 4)


def test_values_are_cached_until_the_source_or_an_import_or_the_data_changes(checkout, marker_directory):
    import_log = marker_directory / "import.log"
    sources = {
        "user_a/feature_base.py": create_feature_source('"age", None', "SCALE = 1"),
        FEATURE_NAME: create_feature_source(
            '"size", lambda x: x * SCALE',
            f"from .feature_base import SCALE\nopen({str(import_log)!r}, 'a').write('.')",
        ),
    }

    def extract_first_value():
        with Extractor(Project(checkout.root)) as extractor:
            return extractor.extract(sources, [FEATURE_NAME])[FEATURE_NAME].values.matrix[0, 0]

    value = extract_first_value()
    assert (extract_first_value(), import_log.read_text()) == (value, ".")
    sources["user_a/feature_base.py"] = create_feature_source('"age", None', "SCALE = 2")
    assert extract_first_value() == 2 * value
    table_path = checkout.root / "data/table.csv"
    header, first_row, *other_rows = table_path.read_text().splitlines()
    table_path.write_text("\n".join([header, *other_rows, first_row]))
    assert extract_first_value() != 2 * value


def test_a_crash_among_many_accepted_features_is_attributed_to_the_one_that_crashed(pristine):
    sources = {
        f"user_a/feature_{index:03}.py": create_feature_source(f'"size", lambda x: x + {index}')
        for index in range(1, 40)
    }
    sources["user_a/feature_004.py"] = create_source_with_body("ctypes.string_at(0)")
    sources["user_a/feature_005.py"] = "from .feature_001 import feature as first\n" + create_feature_source(
        '"age", None'
    )
    with Extractor(Project(pristine.root), cache=False) as extractor:
        extraction = extractor.extract(sources)
    assert [name for name, result in extraction.items() if result.report.failure] == ["user_a/feature_004.py"]
    assert [name for name, result in extraction.items() if result.report.imports] == ["user_a/feature_005.py"]
    first_matrix, last_matrix = (
        extraction[f"user_a/feature_{index}.py"].values.matrix for index in ("001", "039")
    )
    assert (last_matrix - first_matrix).round(6).tolist() == [[38]] * 400


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_infinite_loop_and_its_subprocess_end_when_the_host_crashes(checkout, marker_directory, start_method):
    pid_path = marker_directory / "pids"
    pids = "os.getpid(), subprocess.Popen(['sleep', '600']).pid"
    source = create_source_with_body(
        f"print({pids}, file=open({str(pid_path)!r}, 'w'), flush=True)\n    while True: pass"
    )

    def kill_host():
        worker_pid = wait_until(lambda: pid_path.exists() and pid_path.read_text().split())[0]
        ancestors = psutil.Process(int(worker_pid)).parents()
        next(process for process in ancestors if process.ppid() == os.getpid()).kill()

    with (
        ThreadPoolExecutor(1) as executor,
        WorkerManager(start_method) as worker_manager,
        Extractor(Project(checkout.root), cache=False, worker_manager=worker_manager) as extractor,
    ):
        executor.submit(kill_host)
        with pytest.raises(BalletError, match="host exited with status -9"):
            extractor.extract({FEATURE_NAME: source})
        assert wait_until(lambda: all(has_exited(int(pid)) for pid in pid_path.read_text().split()))
        extraction = extractor.extract({FEATURE_NAME: create_feature_source('"size", None')})
    assert extraction[FEATURE_NAME].values.matrix.shape == (400, 1)
