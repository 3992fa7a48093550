"""Runs peer libraries as black boxes, each in its own virtual environment under .tools/peers/."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PEERS_DIRECTORY = Path(__file__).resolve().parent.parent / ".tools" / "peers"
ORIGINAL_PINS = Path(__file__).parent / "selection_peers" / "original.txt"


def find_python(version: str) -> Path:
    """Return an interpreter of the minor `version`, from pyenv or the PATH."""
    if shutil.which("pyenv"):
        prefix = subprocess.run(["pyenv", "prefix", version], capture_output=True, text=True)
        if prefix.returncode == 0:
            return Path(prefix.stdout.strip()) / "bin" / "python"
    if executable := shutil.which(f"python{version}"):
        return Path(executable)
    raise SystemExit(f"This peer needs Python {version}: install it with pyenv, or put it on the PATH.")


def get_peer_python(name: str, requirements: Sequence[str], python: str = "3.11") -> Path:
    """Return the interpreter of the environment `name`, built on first use and when `requirements`
    change.
    """
    environment_directory = PEERS_DIRECTORY / name
    interpreter = environment_directory / "bin" / "python"
    requirements_file = environment_directory / "requirements.txt"
    expected_requirements = "\n".join([f"# Python {python}", *requirements, ""])
    if not requirements_file.exists() or requirements_file.read_text() != expected_requirements:
        subprocess.run([find_python(python), "-m", "venv", "--clear", environment_directory], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *requirements], check=True)
        requirements_file.write_text(expected_requirements)
    return interpreter


def get_original_ballet_python() -> Path:
    """Return the interpreter of the original Ballet's environment, which requires Python 3.8."""
    # pip's resolver does not terminate on its dependencies, even when they are pinned.
    return get_peer_python("ballet-original", ["--no-deps", *ORIGINAL_PINS.read_text().split()], python="3.8")


def run_script(interpreter: Path, script: Path, *arguments: object) -> Any:
    """Run `script` in isolated mode, so it cannot import this checkout, and parse its last line as
    JSON.
    """
    command = [str(part) for part in (interpreter, "-I", "-W", "ignore", script, *arguments)]
    stdout = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(stdout.splitlines()[-1])
