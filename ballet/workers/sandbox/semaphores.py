"""Moves the semaphores of multiprocessing and joblib into the worker's temporary directory, on Linux.

sem_open(3) creates files in /dev/shm, which also contains the shared memory of the user's other programs and is
therefore denied. Without semaphores, joblib runs serially and multiprocessing fails.
"""

import _multiprocessing
import ctypes
import mmap
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

# Its sitecustomize.py calls `relocate_semaphores` in the Python processes that a worker starts.
_STARTUP_DIRECTORY = str(Path(__file__).with_name("startup"))
_NativeSemLock: Any = _multiprocessing.SemLock
_libc = ctypes.CDLL(None)


class FileSemLock(_NativeSemLock):
    """`_multiprocessing.SemLock` for a process-shared semaphore in a mapped file, whose path is `name`."""

    name: str | None = None

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        descriptor, path = tempfile.mkstemp(prefix="semaphore-")
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(bytes(mmap.PAGESIZE))
        semaphore = cls._rebuild(0, kind, maxvalue, path)
        _libc.sem_init(ctypes.c_void_p(semaphore.handle), 1, value)
        if unlink:
            Path(path).unlink()
            semaphore.name = None
        return semaphore

    @classmethod
    def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
        with Path(name).open("r+b") as stream:
            mapping = mmap.mmap(stream.fileno(), 0, trackfd=False)
        # Without a name, the native class uses the semaphore at the given address.
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        semaphore = super()._rebuild(address, kind, maxvalue, None)
        semaphore.name, semaphore.mapping = name, mapping
        return semaphore


def relocate_semaphores() -> None:
    """Use `FileSemLock` in this process and in the Python processes that it starts."""
    vars(_multiprocessing).update(SemLock=FileSemLock, sem_unlink=os.unlink)
    if synchronize := sys.modules.get("multiprocessing.synchronize"):
        vars(synchronize).update(sem_unlink=os.unlink)
    import_paths = [_STARTUP_DIRECTORY, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, import_paths)))
