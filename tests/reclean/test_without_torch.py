import json
import subprocess
import sys

import pytest

from tests.reclean.tables import make_dirty_people, make_target

# Hides torch from every import finder. None in sys.modules would break SciPy, which looks torch up there.
MAIN_WITHOUT_TORCH = """
import runpy, sys

class TorchBlocker:
    def __init__(self, finder):
        self.finder = finder

    def find_spec(self, name, path=None, target=None):
        return None if name == "torch" else self.finder.find_spec(name, path, target)

    def __getattr__(self, name):
        return getattr(self.finder, name)

sys.meta_path[:] = map(TorchBlocker, sys.meta_path)
runpy.run_module("ballet", run_name="__main__")
"""
CLEAN_ARGUMENTS = ["clean", "in.csv", "--target", "outcome", "--output", "out.csv", "--json"]


@pytest.fixture
def data_directory(tmp_path):
    dirty, clean = make_dirty_people()
    dirty.assign(outcome=make_target(clean)).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path


def run_without_torch(arguments, directory):
    command = [sys.executable, "-c", MAIN_WITHOUT_TORCH, *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_default_result_is_equal_with_and_without_torch(ballet, data_directory):
    expected_report = ballet(*CLEAN_ARGUMENTS, cwd=data_directory).json
    expected_output = (data_directory / "out.csv").read_bytes()
    (data_directory / "out.csv").unlink()

    result = run_without_torch(CLEAN_ARGUMENTS, data_directory)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == expected_report
    assert (data_directory / "out.csv").read_bytes() == expected_output


@pytest.mark.parametrize("selection", ["policy", "faithful"])
def test_policy_selection_without_torch_names_the_extra(data_directory, selection):
    result = run_without_torch([*CLEAN_ARGUMENTS, "--selection", selection], data_directory)
    assert result.returncode == 2
    assert "'learn' extra" in result.stdout + result.stderr
    assert not (data_directory / "out.csv").exists()
