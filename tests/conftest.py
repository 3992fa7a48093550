"""Shared fixtures: projects in real git repositories, driven through the command line."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from ballet.cli import main

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory, pytestconfig):
    """Isolate the git configuration and Ballet's cache, and pass the warning filters to subprocesses."""
    settings_directory = tmp_path_factory.mktemp("settings")
    (settings_directory / "gitconfig").write_text(
        "[user]\nname = maintainer\nemail = maintainer@example.org\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(settings_directory / "gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("BALLET_CACHE_DIR", str(settings_directory / "cache"))
        patch.setenv("PYTHONWARNINGS", ",".join(pytestconfig.getini("filterwarnings")))
        yield


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        """Standard output and standard error, with whitespace normalized."""
        return " ".join((self.stdout + " " + self.stderr).split())


def run_ballet(*arguments, cwd=None, env=None, process=False):
    """Run a command in this process, which avoids importing pandas again, or in a subprocess if
    `process`.
    """
    command_arguments = [str(argument) for argument in arguments]
    if process:
        completed = subprocess.run(
            [sys.executable, "-m", "ballet", *command_arguments],
            cwd=cwd,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        return Result(completed.returncode, completed.stdout, completed.stderr)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cwd or Path.cwd())
        completed = CliRunner().invoke(main, command_arguments, env=env, catch_exceptions=False)
    return Result(completed.exit_code, completed.stdout, completed.stderr)


@pytest.fixture(scope="session")
def ballet():
    return run_ballet


def create_houses(row_count=400, seed=0):
    """`price` depends on `size`, `age` and `town`; `noise` and `id` are uninformative;
    `size_with_missing` is a noisy copy of `size` with NaNs.
    """
    rng = np.random.default_rng(seed)
    size, age = rng.uniform(50, 250, row_count).round(1), rng.integers(0, 90, row_count)
    town = rng.choice(["north", "south", "east", "west"], row_count)
    premium = pd.Series(town).map({"north": 60, "south": 0, "east": 25, "west": -30}).to_numpy()
    price = (200 + size - age + premium + rng.normal(0, 25, row_count)) * 1000
    return pd.DataFrame(
        {
            "id": rng.permutation(row_count),
            "size": size,
            "age": age,
            "town": town,
            "noise": rng.normal(size=row_count).round(4),
            "size_with_missing": np.where(
                rng.random(row_count) < 0.1, np.nan, size + rng.normal(0, 5, row_count)
            ).round(1),
            "price": price.round().astype(int),
        }
    )


def create_feature_source(arguments, preamble=""):
    """Return the source of a file that runs `preamble` and defines `Feature(arguments)`."""
    imports = (
        "import numpy as np\nimport pandas as pd\nfrom ballet import Feature\n"
        "from ballet.eng import BaseTransformer, NullFiller\n"
        "from ballet.eng.external import OneHotEncoder, SimpleImputer\n"
    )
    return f"{imports}{textwrap.dedent(preamble)}\nfeature = Feature({arguments})\n"


@dataclass
class Checkout:
    """A project's working tree. `name` parameters are contribution names, such as
    user_a/feature_size.py.
    """

    root: Path

    @property
    def contrib(self):
        return next(self.root.glob("src/*/features/contrib"))

    def git(self, *arguments):
        completed = subprocess.run(
            ["git", *arguments], cwd=self.root, capture_output=True, text=True, check=True
        )
        return completed.stdout.strip()

    def ballet(self, *arguments, **options):
        return run_ballet(*arguments, cwd=self.root, **options)

    def write(self, name, source):
        file = self.contrib / name
        file.parent.mkdir(exist_ok=True)
        (file.parent / "__init__.py").touch()
        file.write_text(source, encoding="utf-8")
        return file

    def commit(self, message="Change", author=None):
        self.git("add", "--all")
        self.git("commit", "-qm", message, *([f"--author={author} <{author}@example.org>"] if author else []))

    def accept(self, sources, author=None):
        """Commit `sources` to the current branch without validation."""
        for name, source in sources.items():
            self.write(name, source)
        self.commit("Accept", author)

    def propose(self, branch, sources, author=None):
        """Commit `sources` on the new branch `branch`, then switch back."""
        self.git("switch", "-qc", branch)
        self.accept(sources, author)
        self.git("switch", "-q", "-")

    def configure(self, **settings):
        """Set top-level keys of ballet.yml, and commit."""
        file = self.root / "ballet.yml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings, sort_keys=False))
        self.commit("Configure")

    def get_state(self):
        """Return the refs, status and files, which a failing command must not change."""
        files = {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
        working_tree_files = {
            path: data for path, data in files.items() if not {".git", "__pycache__"} & set(path.parts)
        }
        return self.git("for-each-ref"), self.git("status", "--porcelain", "--branch"), working_tree_files


def create_project(directory, table, target, *flags):
    """Create a project with the package `homes` in `directory`/project."""
    directory.mkdir(parents=True, exist_ok=True)
    table.to_csv(directory / "table.csv", index=False)
    arguments = ["--data", directory / "table.csv", "--target", target, "--package", "homes", *flags]
    result = run_ballet("quickstart", directory / "project", *arguments)
    assert result.status == 0, result.text
    return Checkout(directory / "project")


@pytest.fixture(scope="session")
def pristine(tmp_path_factory, isolated_environment):
    """A project on `create_houses()` with no features. It is shared between tests, so do not modify it."""
    return create_project(tmp_path_factory.mktemp("pristine"), create_houses(), "price")


@pytest.fixture
def checkout(pristine, tmp_path):
    """A writable copy of the `pristine` project, on the branch main."""
    return Checkout(shutil.copytree(pristine.root, tmp_path / "project"))
