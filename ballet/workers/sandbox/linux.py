"""The Linux sandbox: Landlock restricts paths, signals and tracing, and seccomp restricts what Landlock cannot."""

import ctypes
import errno
import os
import socket
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from landlock import FSAccess, plumbing
lazy import pyseccomp

from ballet.errors import BalletError
from ballet.workers.sandbox.policy import SandboxPolicy
from ballet.workers.sandbox.semaphores import relocate_semaphores

# From <linux/landlock.h>, with the ABI version that introduced each restriction.
_RULE_PATH_BENEATH = 1
_TRUNCATE_ABI_VERSION = 3
_SCOPE_ABI_VERSION = 6
_SCOPE_ABSTRACT_UNIX_SOCKET, _SCOPE_SIGNAL = 1, 2
# From <linux/capability.h>.
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1
# From <linux/net.h>: the bits of a socket type that are not flags.
_SOCKET_TYPE_MASK = 0xF

_READ_ACCESS = FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.EXECUTE
# No symbolic links or FIFOs: the caller reads a worker's files with its own permissions, and without a timeout.
_WRITE_ACCESS = (
    _READ_ACCESS
    | FSAccess.WRITE_FILE | FSAccess.TRUNCATE | FSAccess.REFER
    | FSAccess.MAKE_REG | FSAccess.MAKE_DIR | FSAccess.REMOVE_FILE | FSAccess.REMOVE_DIR
)  # fmt: skip

# `socketpair` remains allowed. io_uring can create sockets without these system calls.
_NETWORK_SYSCALLS = ("socket", "connect", "bind", "io_uring_setup")
# These reach the user's other processes and secrets without a path.
_DENIED_SYSCALLS = (
    "add_key", "keyctl", "request_key", "mq_open", "mq_unlink", "msgctl", "msgget", "msgrcv", "msgsnd",
    "semctl", "semget", "semop", "semtimedop", "shmat", "shmctl", "shmget", "bpf", "perf_event_open",
)  # fmt: skip
# Landlock does not restrict changes to a file's metadata, and seccomp cannot distinguish paths. These succeed
# without effect, because shutil and joblib call them on temporary files.
_IGNORED_SYSCALLS = (
    "chmod", "fchmod", "fchmodat", "chown", "fchown", "fchownat", "lchown", "utime", "utimes",
    "futimesat", "setxattr", "fsetxattr", "lsetxattr", "removexattr", "fremovexattr", "lremovexattr",
)  # fmt: skip
# fchmodat2, setxattrat, removexattrat and file_setattr, which older libseccomp releases cannot resolve by name.
# Their numbers are the same on every architecture that Python's wheels support.
_IGNORED_SYSCALL_NUMBERS = (452, 463, 466, 469)


class _RulesetAttributes(plumbing.RulesetAttr):
    """struct landlock_ruleset_attr. The library declares only its first field."""

    _fields_ = [("handled_access_net", ctypes.c_uint64), ("scoped", ctypes.c_uint64)]


def get_abi_version() -> int:
    ctypes.set_errno(0)  # The library treats any nonzero errno as a failure, even one from an earlier call.
    return plumbing.landlock_abi_version()


@cache
def find_missing_requirement() -> str | None:
    """Return why the sandbox cannot work on this system, or None if it can."""
    try:
        get_abi_version()
    except OSError, ValueError:  # The library's error handler cannot parse some kernel version strings.
        return "the kernel has no Landlock, which requires Linux 5.13 with `landlock` in its `lsm=` list"
    try:
        pyseccomp.system_arch()
    except RuntimeError, OSError, AttributeError:
        return (
            "the system library libseccomp is not installed (on Debian and Ubuntu, the package libseccomp2)"
        )
    return None


def restrict_process(policy: SandboxPolicy) -> None:
    """Apply `policy` to this process, which must have one thread, as it does after a fork."""
    if (thread_count := len(list(Path("/proc/self/task").iterdir()))) > 1:
        raise BalletError(f"The sandbox applies to one thread, but the worker has {thread_count}.")
    abi_version = get_abi_version()
    _drop_capabilities()
    _apply_landlock_rules(policy, abi_version)
    create_seccomp_filter(abi_version).load()
    relocate_semaphores()


def _drop_capabilities() -> None:
    """Drop the privileges of root, as in a container, except access to allowed files that another user owns."""
    libc = ctypes.CDLL(None, use_errno=True)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    # The effective, permitted and inheritable sets: low words, then high words.
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    retained_capabilities = sets[0] & 1 << _CAP_DAC_OVERRIDE
    sets[:] = [retained_capabilities, retained_capabilities, 0, 0, 0, 0]
    if libc.capset(header, sets):
        raise OSError(ctypes.get_errno(), "capset failed")


def _apply_landlock_rules(policy: SandboxPolicy, abi_version: int) -> None:
    attributes = _RulesetAttributes(FSAccess.all())
    if abi_version >= _SCOPE_ABI_VERSION:
        attributes.scoped = _SCOPE_ABSTRACT_UNIX_SOCKET | _SCOPE_SIGNAL
    ruleset = plumbing.get_create_ruleset()(ctypes.byref(attributes), ctypes.sizeof(attributes), 0)
    directory_mask, file_mask = int(FSAccess.all()), int(FSAccess.all_file())
    denied_paths = set(policy.denied_paths)
    denied_ancestors = {str(parent) for path in denied_paths for parent in Path(path).parents}

    def add_rule(path: str, access: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except FileNotFoundError, NotADirectoryError, PermissionError:
            return
        try:
            mode = os.fstat(descriptor).st_mode
            access &= directory_mask if stat.S_ISDIR(mode) else file_mask
            if access and not stat.S_ISLNK(mode):
                rule = plumbing.PathBeneathAttr(access, descriptor)
                plumbing.get_add_rule()(ruleset, _RULE_PATH_BENEATH, ctypes.byref(rule), 0)
        finally:
            os.close(descriptor)

    def allow_tree(path: str, access: int) -> None:
        """Landlock has no deny rules, so a directory that contains a denied path is allowed entry by entry."""
        if path in denied_ancestors and path not in denied_paths:
            add_rule(path, FSAccess.READ_DIR)
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                for entry in list(os.scandir(path)):
                    allow_tree(entry.path, access)
        elif path not in denied_paths:
            add_rule(path, access)

    for path in policy.listable_paths:
        add_rule(path, FSAccess.READ_DIR)
    for path in policy.readable_paths:
        allow_tree(path, int(_READ_ACCESS))
    for path in policy.writable_paths:
        allow_tree(path, int(_WRITE_ACCESS))
    plumbing.get_prctl()(plumbing.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    plumbing.get_restrict_self()(ruleset, 0)
    os.close(ruleset)


@cache
def create_seccomp_filter(abi_version: int) -> pyseccomp.SyscallFilter:
    """Return the filter that complements Landlock's `abi_version`."""
    syscall_filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    # A system call of another architecture, such as 32-bit x86, would bypass the rules.
    syscall_filter.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
    # `AccessMonitor` recognizes a network denial by this errno, which also survives pickling by a child process.
    deny_network, deny = pyseccomp.ERRNO(errno.ENETUNREACH), pyseccomp.ERRNO(errno.EPERM)
    for name in _NETWORK_SYSCALLS:
        syscall_filter.add_rule(deny_network, name)
    for socket_type in (
        socket.SOCK_DGRAM,
        socket.SOCK_RAW,
    ):  # Such a pair can send to any Unix socket's path.
        is_datagram = pyseccomp.Arg(1, pyseccomp.MASKED_EQ, _SOCKET_TYPE_MASK, socket_type)
        syscall_filter.add_rule(deny_network, "socketpair", is_datagram)
    for name in _DENIED_SYSCALLS:
        syscall_filter.add_rule(deny, name)
    syscall_filter.add_rule(deny, "prlimit64", pyseccomp.Arg(0, pyseccomp.NE, 0))  # Another process's limits.
    for syscall in (*_IGNORED_SYSCALLS, *_IGNORED_SYSCALL_NUMBERS):
        syscall_filter.add_rule(pyseccomp.ERRNO(0), syscall)
    # Path.touch creates a file only if setting its times to the present (a null argument) fails.
    syscall_filter.add_rule(pyseccomp.ERRNO(0), "utimensat", pyseccomp.Arg(2, pyseccomp.NE, 0))
    if abi_version < _TRUNCATE_ABI_VERSION:
        syscall_filter.add_rule(deny, "truncate")
        syscall_filter.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "openat2")  # Its flags are in a struct.
        for name, flags_index in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):  # The modes that do not require write access.
                truncates = pyseccomp.Arg(
                    flags_index, pyseccomp.MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, mode | os.O_TRUNC
                )
                syscall_filter.add_rule(deny, name, truncates)
    return syscall_filter
