"""The paths that a sandboxed worker may access. Imports only the standard library."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, Self

type Mechanism = Literal["landlock", "sandbox-exec"]

FRAMEWORK_DIRECTORY = Path(__file__).resolve().parents[2]
# Programs, shared libraries and their data. Most of /etc is omitted, because it can contain credentials.
_SYSTEM_PATHS = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store",
    "/etc/ld.so.cache", "/etc/localtime", "/etc/timezone", "/etc/locale.alias", "/etc/os-release",
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/mime.types", "/etc/fonts",
    "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/crypto-policies",
    "/dev/zero", "/dev/random", "/dev/urandom",
)  # fmt: skip
_PLATFORM_PATHS = {
    # joblib's workers read /proc. Landlock denies other processes' environment, memory and open files in it.
    "linux": ("/proc", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm"),
    "darwin": (
        "/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/private/var/db/timezone",
        "/private/var/db/dyld", "/opt/homebrew/Cellar", "/opt/homebrew/lib", "/opt/local/lib", "/dev/fd",
    ),
}  # fmt: skip
_PREFIX_ENTRIES = ("bin", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo")


@dataclass(frozen=True)
class SandboxPolicy:
    """Real paths, each of which includes its descendants. Everything else is denied.

    Where an allowed path and one of `denied_paths` both contain a file, the longer one applies; if they are
    equal, access is denied.
    """

    mechanism: Mechanism
    readable_paths: tuple[str, ...] = ()
    writable_paths: tuple[str, ...] = ()
    """These are also readable."""
    listable_paths: tuple[str, ...] = ()
    """Directories whose entry names are readable, as importing requires. `denied_paths` does not apply."""
    denied_paths: tuple[str, ...] = ()

    def allow_paths(
        self, readable_paths: Iterable[str | Path] = (), writable_paths: Iterable[str | Path] = ()
    ) -> Self:
        """Return a copy that also allows `readable_paths` and `writable_paths`."""
        return replace(
            self,
            readable_paths=self.readable_paths + resolve_paths(readable_paths),
            writable_paths=self.writable_paths + resolve_paths(writable_paths),
        )

    def allow_environment(self) -> Self:
        """Return a copy that also allows this process's Python environment and the system's libraries."""
        installation_paths, import_paths, private_paths = list_environment_paths()
        # A project is often on the import path, which must not expose its untracked files.
        import_paths = tuple(path for path in import_paths if not is_within(path, self.denied_paths))
        return replace(
            self,
            readable_paths=self.readable_paths + installation_paths + import_paths,
            writable_paths=(*self.writable_paths, os.devnull),
            denied_paths=self.denied_paths + private_paths,
        )


@cache
def list_environment_paths() -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Return the paths of the installed software, the import paths, and the paths in either that are denied."""
    system_paths = [*_SYSTEM_PATHS, *_PLATFORM_PATHS.get(sys.platform, ())]
    import_paths = _list_import_paths()
    # The demo's table contains its target, and an editable library's directory may be a repository.
    private_paths = [FRAMEWORK_DIRECTORY / "demo/ames.csv", *(Path(path, ".git") for path in import_paths)]
    return (
        resolve_paths(filter(os.path.exists, [*system_paths, *_list_prefix_paths(), FRAMEWORK_DIRECTORY])),
        resolve_paths(filter(os.path.exists, import_paths)),
        resolve_paths(filter(os.path.exists, private_paths)),
    )


def resolve_paths(paths: Iterable[str | Path]) -> tuple[str, ...]:
    """Return the distinct real paths of `paths`."""
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def is_within(path: str, directories: Iterable[str]) -> bool:
    """Whether the normalized `path` is one of `directories` or a descendant of one."""
    return f"{path}{os.sep}".startswith(tuple(directory.rstrip(os.sep) + os.sep for directory in directories))


def _list_prefix_paths() -> list[Path]:
    """Return the interpreter's directories. A prefix that also contains the user's data is only partly included."""
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (Path.home raises for an unknown user.)
    paths = []
    for prefix in map(
        Path, resolve_paths([sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix])
    ):
        # These are listed in any case, because they remain readable if the prefix is the project's root.
        paths += [prefix / name for name in _PREFIX_ENTRIES]
        if not (home / ".local").is_relative_to(prefix):
            paths.append(prefix)
    return paths


def _list_import_paths() -> list[str]:
    """Return the directories from which this process loads modules and shared libraries."""
    paths = [*sys.path, *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    for name in [name for name in sys.modules if name.startswith("__editable__")]:
        for location in getattr(sys.modules[name], "MAPPING", {}).values():  # setuptools' editable installs.
            paths += [location, f"{location}.py"]
    return [path for path in paths if path]
