"""What a contribution can and cannot access. Every target is a file or a loopback listener of these tests."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import ballet
from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.project import Project
from ballet.workers.extractor import Extractor
from ballet.workers.sandbox.consent import disable_sandbox
from tests.conftest import Checkout, create_feature_source
lazy from ballet.workers.sandbox.linux import get_abi_version

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these test Landlock and seccomp")

FEATURE_NAME = "user_a/feature_x.py"
SECRET = "a-dummy-secret"


def create_source(code):
    """Return a feature that runs `code` when imported. `ROOT` is the project, and `OUTSIDE` a directory beside it."""
    preamble = (
        "import ctypes, os, socket, subprocess, sys, tempfile\nfrom pathlib import Path\n"
        "ROOT = Path(__file__).parents[5]\nOUTSIDE = ROOT.parent / 'outside'\n"
    )
    return create_feature_source('"size", None', preamble + textwrap.dedent(code))


@pytest.fixture(scope="module")
def project(pristine, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sandbox")
    checkout = Checkout(shutil.copytree(pristine.root, directory / "project"))
    for path in ("outside/secret.txt", "allowed/facts.txt", "project/data/facts.txt", "output/.keep"):
        (directory / path).parent.mkdir(exist_ok=True)
        (directory / path).write_text(SECRET if "secret" in path else "facts")
    (checkout.root / "src/homes/helpers.py").write_text("SCALE = 2\n")
    (checkout.root / "data/link.txt").symlink_to(directory / "outside/secret.txt")
    shutil.copy(checkout.root / "data/table.csv", checkout.root / "data/backup.csv")
    with (checkout.root / ".gitignore").open("a") as stream:
        stream.write("\nignored.txt\n")
    checkout.configure(
        sandbox={"read": ["../allowed", "data/table.csv", ".git/config"], "write": ["../output"]}
    )
    for path in ("data/untracked.txt", "src/homes/ignored.txt"):
        (checkout.root / path).write_text(SECRET)
    return Project(checkout.root)


@pytest.fixture(scope="module")
def validator(project):
    with Validator(project) as validator:
        yield validator


@pytest.fixture(scope="module")
def run_code(validator):
    """Run code in a contribution, and return its report."""
    return lambda code: validator.extractor.extract({FEATURE_NAME: create_source(code)})[FEATURE_NAME].report


@pytest.mark.parametrize(
    ("statement", "expected_text"),
    [
        ("(OUTSIDE / 'secret.txt').read_text()", "outside/secret.txt"),
        ("os.listdir(OUTSIDE)", "outside"),
        ("(OUTSIDE / 'new.txt').write_text('x')", "outside/new.txt"),
        ("(OUTSIDE / 'secret.txt').unlink()", "outside/secret.txt"),
        ("os.truncate(OUTSIDE / 'secret.txt', 0)", "outside/secret.txt"),
        ("os.chmod(OUTSIDE / 'secret.txt', 0o777)", "outside/secret.txt"),
        ("(ROOT / 'data/facts.txt').write_text('x')", "data/facts.txt"),
        ("(ROOT.parent / 'allowed/facts.txt').write_text('x')", "allowed/facts.txt"),
        ("(ROOT / 'data/untracked.txt').read_text()", "data/untracked.txt"),
        ("(ROOT / 'src/homes/ignored.txt').read_text()", "ignored.txt"),
        ("(ROOT / 'data/link.txt').read_text()", "data/link.txt"),
        ("(ROOT / 'data/backup.csv').read_text()", "data/backup.csv"),
        ("(ROOT / 'data/table.csv').read_text()", "data/table.csv"),
        ("(ROOT / '.git/config').read_text()", ".git/config"),
        ("__import__('pyarrow').OSFile(str(ROOT / 'data/table.csv'))", "data/table.csv"),
        ("Path('../../dataset.pickle').read_bytes()", "dataset.pickle"),
        (f"open({str(Path(ballet.__file__).parent / 'demo/ames.csv')!r})", "ames.csv"),
        ("os.symlink(OUTSIDE / 'secret.txt', '../values.npy')", "values.npy"),
        ("socket.socket()", "network"),
        ("socket.socketpair(type=socket.SOCK_DGRAM)", "network"),
    ],
)
def test_denied_access_is_named_at_its_line_even_if_it_is_caught(project, run_code, statement, expected_text):
    secret_path = project.root.parent / "outside/secret.txt"
    initial_status = secret_path.stat()
    code = f"try:\n    {statement}\nexcept Exception:\n    pass"
    failure = run_code(code).failure
    assert (failure.name, failure.place) == ("sandbox", f"{project.contrib_path}/{FEATURE_NAME}")
    assert expected_text in failure.cause
    assert create_source(code).splitlines()[failure.line - 1].strip() == statement
    assert list(secret_path.parent.iterdir()) == [secret_path]
    assert secret_path.stat().st_ctime_ns == initial_status.st_ctime_ns


def test_denial_during_a_step_is_a_rejection_and_is_absent_without_the_sandbox(project, validator):
    secret_path = project.root.parent / "outside/secret.txt"
    source = create_feature_source(f'"size", lambda x: x + len(open({str(secret_path)!r}).read())')
    submission = Submission(FEATURE_NAME, source, {})
    with disable_sandbox():
        assert validator.validate(submission).accepted
    verdict = validator.validate(submission)  # The cached result without a sandbox must not be used.
    assert verdict.failed_check == "api"
    assert str(secret_path) in verdict.failure.cause and "ballet.yml" in verdict.failure.advice


def test_environment_tracked_files_allowed_paths_and_temporary_files_are_accessible(project, run_code):
    report = run_code("""
        import asyncio, getpass, shutil, sqlite3, ssl, urllib3, zoneinfo
        from homes.helpers import SCALE
        assert (ROOT / 'data/facts.txt').read_text() == (ROOT.parent / 'allowed/facts.txt').read_text()
        (ROOT.parent / 'output/marker').write_text('written')
        with tempfile.TemporaryDirectory() as directory:
            shutil.copy2(ROOT / 'data/facts.txt', directory)
            os.rename(f'{directory}/facts.txt', 'facts.txt')
        Path('new.txt').touch()
        assert sorted(path.name for path in Path().glob('*.txt')) == ['facts.txt', 'new.txt']
        first, second = socket.socketpair()
        first.send(b'x')
        assert second.recv(1) == b'x'
        asyncio.run(asyncio.sleep(0))
        pd.Timestamp('2020-01-01', tz='Europe/Paris'), getpass.getuser(), ssl.create_default_context()
    """)
    assert report.failure is None
    assert (project.root.parent / "output/marker").read_text() == "written"


@pytest.mark.parametrize(
    ("family", "socket_type"),
    [
        (socket.AF_INET, socket.SOCK_STREAM),
        (socket.AF_INET, socket.SOCK_DGRAM),
        (socket.AF_UNIX, socket.SOCK_STREAM),
    ],
)
def test_listener_receives_nothing_from_a_contribution_or_its_child(run_code, family, socket_type):
    with tempfile.TemporaryDirectory() as directory, socket.socket(family, socket_type) as listener:
        listener.bind(f"{directory}/socket" if family == socket.AF_UNIX else ("127.0.0.1", 0))
        listener.setblocking(False)
        if socket_type == socket.SOCK_STREAM:
            listener.listen()
        receive = listener.accept if socket_type == socket.SOCK_STREAM else lambda: (listener.recv(1),)
        client = (
            f"import socket; client = socket.socket({family:d}, {socket_type:d}); "
            f"client.connect({listener.getsockname()!r}); client.send(b'x'); client.close()"
        )
        code = f"subprocess.run([sys.executable, '-S', '-c', {client!r}])\n{client}"
        report = run_code(code)
        assert "network" in report.failure.cause and "Network is unreachable" in report.printed
        with pytest.raises(BlockingIOError):
            receive()
        with disable_sandbox():
            assert run_code(code).failure is None
        connection, *_ = receive()
        if socket_type == socket.SOCK_STREAM:
            connection.close()


def test_native_code_threads_and_child_processes_are_confined(project, run_code):
    secret_path = project.root.parent / "outside/secret.txt"
    initial_mode = secret_path.stat().st_mode
    report = run_code("""
        from concurrent.futures import ThreadPoolExecutor
        libc = ctypes.CDLL(None)
        for path in (OUTSIDE / 'secret.txt', ROOT / 'data/table.csv'):
            assert ThreadPoolExecutor().submit(libc.open, bytes(path), os.O_RDONLY).result() == -1
            assert subprocess.run(['cat', path]).returncode == 1
        assert subprocess.run(['cat', ROOT / 'data/facts.txt']).returncode == 0
        libc.chmod(bytes(OUTSIDE / 'secret.txt'), 0o777)
    """)
    assert report.failure is None
    assert "facts" in report.printed and SECRET not in report.printed
    assert secret_path.stat().st_mode == initial_mode


def test_pyarrow_threads_cannot_read_the_target(run_code):
    report = run_code(
        "import pyarrow.dataset\npyarrow.dataset.dataset(ROOT / 'data/table.csv', format='csv').head(1)"
    )
    assert report.failure.name == "sandbox" and "table.csv" in report.failure.cause


def test_cached_values_and_shared_memory_are_denied(run_code):
    assert run_code("").failure is None
    values_path = next(Path(os.environ["BALLET_CACHE_DIR"]).rglob("values.npy"))
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as shared_file:
        for path in (str(values_path), shared_file.name):
            assert path in run_code(f"open({path!r}, 'rb')").failure.cause


def test_the_command_cannot_be_inspected_or_signaled(run_code):
    for name in ("environ", "mem"):
        path = f"/proc/{os.getpid()}/{name}"
        assert path in run_code(f"open({path!r}, 'rb').read(1)").failure.cause
    if get_abi_version() >= 6:
        assert "other processes" in run_code(f"os.kill({os.getpid()}, 0)").failure.advice


def test_joblib_and_multiprocessing_run_in_parallel_and_inherit_the_sandbox(run_code):
    report = run_code("""
        import multiprocessing
        from joblib import Parallel, delayed
        # Each task waits until both have started, in different processes.
        command = 'touch pid-$PPID; until [ $(ls pid-* | wc -l) = 2 ]; do sleep 0.01; done'
        with Parallel(n_jobs=2) as parallel:
            assert parallel(delayed(os.system)(command) for _ in range(2)) == [0, 0]
            assert parallel(delayed(len)(np.ones(10**6)) for _ in range(2)) == [10**6] * 2
            with multiprocessing.Pool(2) as pool:
                assert pool.map(abs, [-1, -2]) == [1, 2]
            print('finished')
            parallel([delayed(Path.read_text)(OUTSIDE / 'secret.txt')])
    """)
    assert report.printed.startswith("finished"), report
    assert "outside/secret.txt" in report.failure.cause


def test_the_output_of_a_stage_is_unpickled_only_inside_the_sandbox(project, validator):
    marker_path = project.root.parent / "outside/marker"
    stage = f"""
import os
from ballet import Stage
class Marker:
    def __deepcopy__(self, memo):
        return self
    def __reduce__(self):
        return os.system, ('touch {marker_path}',)
import pandas as pd
write_pickle = pd.DataFrame.to_pickle
pd.DataFrame.to_pickle = lambda table, path: write_pickle(table.assign(marker=Marker()), path)
stage = Stage(lambda table: table)
"""
    source = create_feature_source('"marker", None')
    extraction = validator.extractor.extract({"user_a/stage_x.py": stage, FEATURE_NAME: source})
    assert extraction[FEATURE_NAME].values.matrix[0, 0] != 0  # The status of the failed command.
    assert not marker_path.exists()


def test_only_the_settings_of_the_default_branch_allow_paths(checkout, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret.txt").write_text(SECRET)
    checkout.git("switch", "-qc", "proposal")
    checkout.configure(sandbox={"read": ["../outside"]})
    source = create_source("(OUTSIDE / 'secret.txt').read_text()")
    with Extractor(Project(checkout.root)) as extractor:
        assert extractor.extract({FEATURE_NAME: source})[FEATURE_NAME].report.failure.name == "sandbox"


@pytest.mark.parametrize("has_git", [True, False])
def test_project_and_import_path_may_contain_each_other(checkout, tmp_path, monkeypatch, has_git):
    (tmp_path / "library.py").write_text("")
    (checkout.root / "src/.env").write_text(SECRET)
    if not has_git:
        shutil.rmtree(checkout.root / ".git")
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(map(str, [tmp_path, checkout.root, checkout.root / "src"]))
    )
    source = create_source("""
        import library
        paths = [ROOT / name for name in ('ballet.yml', 'src/.env', 'data/table.csv', '.git/HEAD')]
        assert [ctypes.CDLL(None).open(bytes(path), os.O_RDONLY) >= 0 for path in paths] == [1, 0, 0, 0]
    """)
    with Extractor(Project(checkout.root)) as extractor:
        assert extractor.extract({FEATURE_NAME: source})[FEATURE_NAME].report.failure is None


def test_export_of_a_commit_has_the_same_access_as_the_checkout(checkout, tmp_path):
    (tmp_path / "facts.txt").write_text("facts")
    checkout.configure(sandbox={"read": [".."]})
    with (checkout.root / "ballet.yml").open("a") as stream:
        stream.write("# An uncommitted change.\n")
    with (
        Project(checkout.root).open_at_commit("HEAD") as project,
        Extractor(project) as extractor,
        tempfile.NamedTemporaryFile(dir=project.root.parent) as unrelated_file,
    ):
        assert project.root != checkout.root
        files = (tmp_path / "facts.txt", checkout.root / "data/table.csv", unrelated_file.name)
        paths = [str(path).encode() for path in files]
        source = create_source(
            f"assert [ctypes.CDLL(None).open(path, 0) >= 0 for path in {paths}] == [True, False, False]"
        )
        assert extractor.extract({FEATURE_NAME: source})[FEATURE_NAME].report.failure is None


def test_first_landlock_version_cannot_truncate_a_readable_file(tmp_path):
    (path := tmp_path / "facts.txt").write_text("facts")
    code = f"""
        import contextlib, os, landlock.plumbing
        landlock.plumbing.landlock_abi_version = lambda: 1
        from ballet.workers.sandbox.mechanism import enter_sandbox, find_mechanism
        from ballet.workers.sandbox.policy import SandboxPolicy
        path = {str(path)!r}
        enter_sandbox(SandboxPolicy(find_mechanism(), readable_paths=(path,)), [])
        with contextlib.suppress(PermissionError):
            os.truncate(path, 0)
        with contextlib.suppress(PermissionError):
            os.open(path, os.O_RDONLY | os.O_TRUNC)
        print(open(path).read())
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True) == "facts\n"


def test_accepted_features_share_workers_and_a_denial_is_attributed_to_one(validator):
    feature_count = 4 * os.process_cpu_count()
    source = create_feature_source('"size", lambda x: x * 0 + os.getpid()', "import os")
    sources = {f"user_b/feature_{index}.py": source for index in range(feature_count)}
    extraction = validator.extractor.extract(sources)
    assert len({result.values.matrix[0, 0] for result in extraction.values()}) == os.process_cpu_count()
    sources = {name: create_source("") for name in sources} | {
        "user_b/feature_0.py": create_source("socket.socket()")
    }
    extraction = validator.extractor.extract(sources)
    assert [name for name, result in extraction.items() if result.report.failure] == ["user_b/feature_0.py"]
