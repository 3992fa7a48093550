"""A job queue that runs jobs concurrently, but never two with the same key."""

import logging
import threading
import time
from collections.abc import Callable, Hashable

logger = logging.getLogger(__name__)

# A design choice: during an outage, each repository is retried once a minute.
MAX_BACKOFF_SECONDS = 60.0


def compute_backoff(retry_count: int) -> float:
    """Return the exponential backoff in seconds after `retry_count` retries."""
    return min(0.25 * 1.5 ** min(retry_count, 20), MAX_BACKOFF_SECONDS)


class Scheduler[Key: Hashable]:
    """A thread pool that coalesces jobs by key, so the queue holds at most one job per key.

    `run_job(key, retry_count)` returns the retry delay in seconds, or None when the job is complete.
    """

    def __init__(self, run_job: Callable[[Key, int], float | None], thread_count: int) -> None:
        self._run_job = run_job
        self._condition = threading.Condition()
        self._due_times: dict[Key, float] = {}
        self._retry_counts: dict[Key, int] = {}
        self._running_keys: set[Key] = set()
        self._stopping = False
        self._threads = [threading.Thread(target=self._run_worker, daemon=True) for _ in range(thread_count)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Stop dequeuing jobs. Running jobs end with the process, and the next start repeats them."""
        with self._condition:
            self._stopping = True
            self._condition.notify_all()

    def enqueue_job(self, key: Key) -> None:
        """Schedule the job `key` to run now, canceling any retry delay."""
        with self._condition:
            now = time.monotonic()
            self._due_times[key] = min(self._due_times.get(key, now), now)
            self._retry_counts.pop(key, None)
            self._condition.notify()

    def get_backlog_size(self) -> int:
        """Return the number of keys that are queued or running."""
        with self._condition:
            return len(self._due_times.keys() | self._running_keys)

    def _run_worker(self) -> None:
        while (key := self._dequeue_job()) is not None:
            retry_count = self._retry_counts.pop(key, 0)
            try:
                retry_delay = self._run_job(key, retry_count)
            except Exception:
                logger.exception("%s: unexpected failure", key)
                retry_delay = None
            with self._condition:
                self._running_keys.remove(key)
                if retry_delay is not None and key not in self._due_times:
                    self._due_times[key] = time.monotonic() + retry_delay
                    self._retry_counts[key] = retry_count + 1
                self._condition.notify_all()

    def _dequeue_job(self) -> Key | None:
        """Block until a job is due and return its key. Return None once the scheduler is stopped."""
        with self._condition:
            while not self._stopping:
                pending_keys = [key for key in self._due_times if key not in self._running_keys]
                if not pending_keys:
                    self._condition.wait()
                    continue
                key = min(pending_keys, key=self._due_times.__getitem__)
                if (delay := self._due_times[key] - time.monotonic()) > 0:
                    self._condition.wait(delay)
                    continue
                del self._due_times[key]
                self._running_keys.add(key)
                return key
        return None
