"""The macOS sandbox: a profile for sandbox-exec(1), in which the last matching rule applies."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ballet.workers.sandbox.policy import SandboxPolicy

_BASE_RULES = (
    "(version 1)",
    "(deny default)",
    "(allow process-fork process-exec)",
    "(allow signal process-info* (target same-sandbox))",
    "(allow sysctl-read)",
    '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))',  # Other processes' environment variables.
    "(allow ipc-posix-sem)",
    '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',  # getpwuid(3).
    "(allow file-read-metadata)",
    '(allow file-read-data (literal "/"))',  # The dynamic loader opens the root directory.
)
_READ_OPERATIONS = "file-read-data file-read-xattr file-map-executable"
_WRITE_OPERATIONS = f"{_READ_OPERATIONS} file-write* file-link"


def create_profile(policy: SandboxPolicy) -> str:
    """Return the profile for `policy`. The network is denied by default."""
    path_rules = [
        *((path, f"allow {_READ_OPERATIONS}") for path in policy.readable_paths),
        *((path, f"allow {_WRITE_OPERATIONS}") for path in policy.writable_paths),
        *((path, f"deny {_WRITE_OPERATIONS}") for path in policy.denied_paths),
    ]
    # The sort is stable, so a denial follows a permission for the same path.
    path_rules.sort(key=lambda rule: len(rule[0]))
    rules = [
        *_BASE_RULES,
        *(f"({action} (subpath {_quote_path(path)}))" for path, action in path_rules),
        *(
            f"(allow file-read-data (require-all (subpath {_quote_path(path)}) (vnode-type DIRECTORY)))"
            for path in policy.listable_paths
        ),
        # The caller reads a worker's files with its own permissions, and without a timeout.
        "(deny file-write-create (vnode-type SYMLINK) (vnode-type FIFO))",
    ]
    return "".join(f"{rule}\n" for rule in rules)


def _quote_path(path: str) -> str:
    escaped_path = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped_path}"'


def replace_process(policy: SandboxPolicy, command: Sequence[str]) -> NoReturn:
    """Execute `command` under `policy`. The profile is written to the working directory."""
    profile_path = Path("profile.sb").absolute()
    profile_path.write_bytes(os.fsencode(create_profile(policy)))
    os.execvp("sandbox-exec", ["sandbox-exec", "-f", str(profile_path), *command])
