"""Helpers for tests that observe other processes."""

import time

import psutil


def wait_until(predicate, timeout_seconds=120):
    """Poll `predicate`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
