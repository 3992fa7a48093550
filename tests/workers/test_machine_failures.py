"""A failure of the machine is never a verdict, and the cache never returns stale or incomplete values."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psutil
import pytest

from ballet.errors import BalletError
from ballet.project import Project
from ballet.workers.extractor import Extractor
from ballet.workers.manager import WorkerManager
from ballet.workers.sandbox.consent import disable_sandbox
from tests.conftest import create_feature_source
from tests.workers.processes import wait_until

FEATURE_NAME = "user_a/feature_x.py"
PREAMBLE = (
    "import errno, os, resource, signal, subprocess, time, psutil\nfrom pathlib import Path\n"
    "ROOT = Path(__file__).parents[5]\n"
)
LIMIT_MEMORY = "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8,) * 2)"


@pytest.fixture(scope="module")
def worker_manager():
    with WorkerManager() as worker_manager:
        yield worker_manager


@pytest.fixture
def extract(checkout, worker_manager, tmp_path, monkeypatch):
    """Run a feature as a new command would, with a disk cache, and return its result."""
    monkeypatch.setenv("BALLET_CACHE_DIR", str(tmp_path / "cache"))

    def extract_feature(arguments, code="", stages={}):  # noqa: B006
        sources = stages | {FEATURE_NAME: create_feature_source(arguments, PREAMBLE + code)}
        with Extractor(Project(checkout.root), worker_manager=worker_manager) as extractor:
            return extractor.extract(sources)[FEATURE_NAME]

    return extract_feature


def test_failed_write_of_the_values_exits_with_status_2(pristine, tmp_path):
    (path := tmp_path / "powers.py").write_text(
        create_feature_source('"size", lambda x: np.vander(x / 250, 30)')
    )
    result = subprocess.run(
        [sys.executable, "-m", "ballet", "validate", path],
        cwd=pristine.root,
        capture_output=True,
        text=True,
        # The dataset fits in this limit, and the 96,000 bytes of values do not.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
    )
    assert result.returncode == 2
    assert "not a verdict" in result.stderr and "Rejected" not in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(
    "code",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))\n"
        "try: Path('file').write_bytes(bytes(10**6))\nexcept OSError: raise ValueError('no file') from None",
        f"{LIMIT_MEMORY}\nnp.ones(5 * 10**7)",
        f"{LIMIT_MEMORY}\nbytearray(4 * 10**8)",
        # An allocation fails in a check, and not in a step.
        "import ballet.workers.checks, functools\n"
        "ballet.workers.checks.CheckRunner._require_valid_output = staticmethod(functools.partial(np.full, 10**14))",
    ],
)
def test_full_disk_or_failed_allocation_within_the_limit_is_an_error(extract, code):
    with pytest.raises(BalletError, match="not a verdict"):
        extract('"size", None', code)


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        ("np.ones(10**14)", "memory"),
        ("bytearray(10**14)", "memory"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),
        ("open('missing.csv')", "FileNotFoundError"),
    ],
)
def test_failure_that_the_contribution_causes_is_a_failed_check(extract, code, expected_text):
    assert expected_text in extract('"size", None', code).report.failure.cause


def test_worker_that_the_system_kills_is_an_error(extract, worker_manager):
    def kill_worker():
        pid_path = wait_until(lambda: next(worker_manager.temporary_path.glob("*/work/pid-*"), None))
        worker = psutil.Process(int(pid_path.name.removeprefix("pid-")))
        assert os.getpid() in [parent.pid for parent in worker.parents()]
        worker.send_signal(signal.SIGKILL)

    with ThreadPoolExecutor(1) as executor, pytest.raises(BalletError, match="system ended its worker"):
        executor.submit(kill_worker)
        extract('"size", None', "Path(f'pid-{os.getpid()}').touch(); time.sleep(600)")


def test_cache_entry_with_any_missing_or_corrupt_file_is_recomputed(extract, tmp_path):
    stages = {"user_a/stage_x.py": "from ballet import Stage\nstage = Stage(lambda table: table.copy())"}
    expected = extract('"size", None', stages=stages).values.matrix.tolist()
    paths = [path for path in (tmp_path / "cache/values").glob("*/*") if path.stat().st_size]
    assert {"values.npy", "table.pickle", "report.json"} <= {path.name for path in paths}
    for path in paths:
        content = path.read_bytes()
        path.unlink()
        assert extract('"size", None', stages=stages).values.matrix.tolist() == expected
        path.write_bytes(content[:-8] + bytes(8))
        assert extract('"size", None', stages=stages).values.matrix.tolist() == expected
        assert path.read_bytes() == content or path.suffix == ".pickle"


@pytest.mark.parametrize(
    ("relative_path", "reader", "is_sandboxed"),
    [
        ("data/scale.txt", "PATH.read_text()", True),
        ("data/scale.txt", "subprocess.check_output(['cat', PATH])", True),
        ("docs/scale.md", "PATH.read_text()", True),
        (
            "src/homes/features/contrib/user_a/scale.txt",
            "__import__('pyarrow').OSFile(str(PATH)).read()",
            True,
        ),
        ("../allowed/scale.txt", "subprocess.check_output(['cat', PATH])", True),
        ("../outside/scale.txt", "PATH.read_text()", False),
    ],
)
def test_changing_a_file_that_was_read_invalidates_the_values(
    checkout, extract, relative_path, reader, is_sandboxed
):
    (path := checkout.root / relative_path).parent.mkdir(exist_ok=True)
    path.write_text("1")
    checkout.configure(sandbox={"read": ["../allowed"]})
    code = f"PATH = ROOT / {relative_path!r}\nSCALE = float({reader})\nprint('ran')"
    with nullcontext() if is_sandboxed else disable_sandbox():
        first, cached = (extract('"size", lambda x: x * SCALE', code) for _ in range(2))
        assert (first.report.printed, cached.report.printed) == ("ran\n", "")
        (replacement := path.with_name("replacement")).write_text("3")
        shutil.copystat(path, replacement)  # The same size and modification time.
        replacement.replace(path)
        assert (extract('"size", lambda x: x * SCALE', code).values.matrix == 3 * first.values.matrix).all()


def test_file_that_a_stage_read_invalidates_the_features_in_an_open_session(checkout, worker_manager):
    (path := checkout.root / "scale.md").write_text("1")
    checkout.commit()
    sources = {
        "user_a/stage_x.py": f"from ballet import Stage\nSCALE = float(open({str(path)!r}).read())\n"
        "stage = Stage(lambda table: table.assign(size=table['size'] * SCALE))",
        FEATURE_NAME: create_feature_source('"size", None'),
    }
    with Extractor(Project(checkout.root), worker_manager=worker_manager) as extractor:
        first_matrix = extractor.extract(sources)[FEATURE_NAME].values.matrix
        path.write_text("2.0")
        assert (extractor.extract(sources)[FEATURE_NAME].values.matrix == 2 * first_matrix).all()


def test_merging_a_contribution_or_editing_a_document_keeps_the_cache(checkout, extract):
    assert extract('"size", None', "print('ran')").report.printed == "ran\n"
    (checkout.root / "README.md").write_text("Edited")
    checkout.accept({"user_b/feature_age.py": create_feature_source('"age", None')})
    assert extract('"size", None', "print('ran')").report.printed == ""


@pytest.mark.skipif(sys.platform != "linux", reason="the status of a native exit is replaced only on Linux")
@pytest.mark.parametrize(
    ("statement", "expected_status"),
    [("bytearray(10**15)", 2), ("ctypes.CDLL(None).exit(1)", 2), ("sys.exit(1)", 1), ("sys.exit()", 0)],
)
def test_failed_allocation_in_the_command_exits_with_status_2(statement, expected_status):
    code = (
        "import ctypes, sys, ballet.__main__, ballet.cli.check\n"
        f"ballet.cli.check.check.callback = lambda **options: {statement}\nballet.__main__.run()"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, "check"], capture_output=True).returncode
        == expected_status
    )
