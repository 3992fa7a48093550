"""Selects the operating system's sandbox mechanism, and applies it."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress

from ballet.errors import BalletError
from ballet.workers.sandbox.policy import Mechanism, SandboxPolicy, list_environment_paths
lazy from ballet.workers.sandbox import linux, macos


class SandboxUnavailableError(BalletError):
    """This system has no sandbox mechanism. The message is the reason."""


def find_mechanism() -> Mechanism:
    """Return this system's mechanism; raise `SandboxUnavailableError` if it has none."""
    if sys.platform == "linux":
        try:
            reason = linux.find_missing_requirement()
        except ModuleNotFoundError as error:  # An editable install that predates the dependency.
            reason = f"the package {error.name} is missing; run `pip install landlock pyseccomp`"
        if reason:
            raise SandboxUnavailableError(reason)
        return "landlock"
    if sys.platform == "darwin" and shutil.which("sandbox-exec"):
        return "sandbox-exec"
    raise SandboxUnavailableError("a sandbox requires Linux, or macOS with sandbox-exec")


def prepare_sandbox() -> None:
    """Do the work that is the same for every worker once, in the host that forks them."""
    with suppress(SandboxUnavailableError):
        if find_mechanism() == "landlock":
            list_environment_paths()
            linux.create_seccomp_filter(linux.get_abi_version())


def enter_sandbox(policy: SandboxPolicy, restart_command: Sequence[str]) -> None:
    """Irreversibly confine this process and its future descendants to `policy` and the Python environment.

    sandbox-exec can confine only a new program, so with it `restart_command` replaces this process.
    """
    if policy.mechanism == "landlock":
        linux.restrict_process(policy.allow_environment())
    else:
        macos.replace_process(policy.allow_environment(), restart_command)
