"""Runs a subprocess with an empty cache, and measures its time and memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

BALLET = Path(sys.executable).with_name("ballet")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gigabytes: float
    """The largest peak RSS among the process and the children that it waited for."""
    output: str


def measure_process(
    *command: object,
    cwd: Path,
    statuses: tuple[int, ...] = (0,),
    stdin: str = "",
    env: Mapping[str, str] = {},
) -> Cost:
    """Run `command` in `cwd` and return its cost. Exit if its status is not in `statuses`."""
    arguments = [str(argument) for argument in command]
    with tempfile.TemporaryDirectory() as temporary_path:
        Path(temporary_path, "in").write_text(stdin)
        environment = {
            **os.environ,
            "BALLET_CACHE_DIR": temporary_path,
            "PYTHONPATH": str(cwd / "src"),
            **env,
        }
        with (
            Path(temporary_path, "in").open() as input_stream,
            Path(temporary_path, "out").open("w") as output_stream,
        ):
            start = time.perf_counter()
            process = subprocess.Popen(
                arguments,
                cwd=cwd,
                env=environment,
                stdin=input_stream,
                stdout=output_stream,
                stderr=output_stream,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        output = Path(temporary_path, "out").read_text()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise SystemExit(f"{' '.join(arguments)[:200]} failed:\n{output[-3000:]}")
    bytes_per_rss_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_rss_unit / 1e9, output)


def write_files(directory: Path, sources: Mapping[str, str]) -> list[Path]:
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
        (directory / name).with_name("__init__.py").touch()
    return [directory / name for name in sources]


def commit_contributions(root: Path, sources: Mapping[str, str], branch: str | None = None) -> list[Path]:
    """Commit `sources` to the project at `root` without validation, on the new `branch` if given."""
    if branch:
        measure_process("git", "switch", "-c", branch, cwd=root)
    files = write_files(next(root.glob("src/*/features/contrib")), sources)
    measure_process("git", "add", "--all", cwd=root)
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")
    measure_process("git", *identity, "commit", "-m", "Add features", cwd=root)
    return files
