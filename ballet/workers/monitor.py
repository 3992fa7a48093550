"""Observes a worker: the files that it reads, the accesses that are denied, and failures of the machine.

It sees every exception when it is raised, so also those that a contribution, a library or a check catches. The
kernel enforces the sandbox; this module only explains denials.
"""

import errno
import faulthandler
import os
import signal
import site
import socket
import sys
import sysconfig
import traceback
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import source_from_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ballet.contribution import get_contrib_path
from ballet.feature import FeatureError
from ballet.workers.job import ExtractionJob
from ballet.workers.leak_guard import TargetAccessError
from ballet.workers.machine_failures import is_machine_failure
from ballet.workers.sandbox.policy import FRAMEWORK_DIRECTORY, is_within
from ballet.workers.signatures import get_file_signature
from ballet.workers.task import STACK_FILE

# sys.monitoring reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimizers.
_TOOL_ID = 4
_OBSERVED_ERRORS = (OSError, MemoryError, ImportError, RuntimeError, TargetAccessError)
_READ_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_METADATA_EVENTS = frozenset({"os.chmod", "os.chown", "os.utime", "os.setxattr", "os.removexattr"})
_OBSERVED_EVENTS = _READ_EVENTS | _METADATA_EVENTS | {"os.kill"}
_VIRTUAL_DIRECTORIES = ("/proc", "/sys", "/dev")
# The cache key covers the code in these by its version.
_LIBRARY_DIRECTORIES = (*site.getsitepackages(), sysconfig.get_path("stdlib"), str(FRAMEWORK_DIRECTORY))
# Every step of a contribution, including a library's, is called from this directory.
_STEPS_DIRECTORY = str(FRAMEWORK_DIRECTORY / "steps")


@dataclass(frozen=True)
class Denial:
    error: FeatureError
    line_numbers: dict[str, int]
    """The innermost line that was running in each file."""


class AccessMonitor:
    """Observes this process, which runs `job` or other jobs of its project, from `install_hooks` until it exits."""

    def __init__(self, job: ExtractionJob) -> None:
        self.denial: Denial | None = None
        self.machine_failure: BaseException | None = None
        self.read_files: dict[str, str] = {}
        """The signature that each file had when it was first opened. A missing file has one too."""
        self._job = job
        self._project_prefixes = (get_contrib_path(job.package), job.package_dir)
        self._task_directory = Path.cwd().parent
        self._ignored_directories = (str(self._task_directory.parent), *_VIRTUAL_DIRECTORIES)

    def install_hooks(self) -> None:
        sys.addaudithook(self._observe_event)
        sys.monitoring.use_tool_id(_TOOL_ID, "ballet")
        sys.monitoring.register_callback(_TOOL_ID, sys.monitoring.events.RAISE, self._observe_exception)
        sys.monitoring.set_events(_TOOL_ID, sys.monitoring.events.RAISE)

    def _observe_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _OBSERVED_EVENTS:
            return
        if event == "os.kill":
            # A process that ends by a signal with no stack dump was killed by the system.
            if arguments[0] in (0, os.getpid()) and arguments[1] in signal.valid_signals():
                with (self._task_directory / STACK_FILE).open("a") as stream:
                    faulthandler.dump_traceback(stream, all_threads=False)
        elif isinstance(arguments[0], str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            if event in _METADATA_EVENTS:
                self._reject_metadata_change(path)
            elif event != "open" or not arguments[2] & os.O_WRONLY:
                self._record_read(path)

    def _reject_metadata_change(self, path: str) -> None:
        """Report a change outside the writable paths, which the Linux sandbox would ignore without an error."""
        if (policy := self._job.sandbox) and not is_within(
            os.path.realpath(path), (str(self._task_directory), *policy.writable_paths)
        ):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def _record_read(self, path: str) -> None:
        is_library_code = path.endswith((".py", ".pyc")) and path.startswith(_LIBRARY_DIRECTORIES)
        if is_library_code or is_within(path, self._ignored_directories):
            return
        if ".pyc" in path:
            with suppress(ValueError):
                path = source_from_cache(path)
        # The import system lists directories that change whenever Python writes bytecode.
        if path not in self.read_files and not (Path(path).is_dir() and _is_import_system(sys._getframe(2))):
            self.read_files[path] = get_file_signature(path)

    def _observe_exception(self, code: CodeType, offset: int, error: BaseException) -> None:
        """Called once in each frame that `error` passes through."""
        if not isinstance(error, _OBSERVED_ERRORS):
            return
        frame = sys._getframe(1)
        if is_machine_failure(error):
            is_in_contribution = any(
                caller.f_code.co_filename.startswith((*self._project_prefixes, _STEPS_DIRECTORY))
                for caller, _ in traceback.walk_stack(frame)
            )
            # Only the first frame's stack shows whose code raised the error.
            if not hasattr(error, "is_attributed"):
                vars(error)["is_attributed"] = True
                if not is_in_contribution or is_machine_failure(error, self._job.limits.memory_bytes):
                    self.machine_failure = self.machine_failure or error
        elif (
            self.denial is None
            and (description := self._describe_denial(error))
            and not self._is_probe(frame)
        ):
            stack = reversed(list(traceback.walk_stack(frame)))
            self.denial = Denial(description, {caller.f_code.co_filename: line for caller, line in stack})

    def _is_probe(self, frame: FrameType) -> bool:
        """Whether `frame` belongs to the import of a library, many of which test for optional resources."""
        for caller, _ in traceback.walk_stack(frame):
            if caller.f_code.co_filename.startswith(self._project_prefixes):
                return False
            if _is_import_system(caller):
                return True
        return False

    def _describe_denial(self, error: BaseException) -> FeatureError | None:
        """Return the cause and the advice if `error` is a denied access."""
        if isinstance(error, TargetAccessError):
            return error
        if not (self._job.sandbox and isinstance(error, OSError)):
            return None
        if error.errno == errno.ENETUNREACH or isinstance(error, socket.gaierror | socket.herror):
            return FeatureError(
                "It tried to use the network, which the sandbox denies.",
                "Ask the maintainer to add the data to the project, as a side table or a tracked file.",
            )
        if error.errno not in (errno.EACCES, errno.EPERM):
            return None
        if not isinstance(error.filename, str | bytes | os.PathLike):
            return FeatureError(
                f"The sandbox denied one of its operations: {error}",
                "A contribution cannot use the network, other processes, or files that the project does not track.",
            )
        paths = [os.path.abspath(os.fsdecode(name)) for name in (error.filename, error.filename2) if name]  # noqa: PTH100
        if paths and is_within(os.path.realpath(paths[0]), self._job.data_paths):
            return TargetAccessError(paths[0])
        return FeatureError(
            f"The sandbox denied it access to {' or '.join(paths)}.",
            "A contribution may read the Python environment and the files that git tracks, and write only to its "
            "temporary directory. The maintainer can allow other paths under `sandbox` in ballet.yml.",
        )


def _is_import_system(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")
