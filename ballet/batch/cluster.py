"""Runs a job's tasks on a Dask cluster. The job's state is sent once, so workers need no checkout."""

import pickle
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from operator import getitem
from typing import Any

from distributed import Client, Future, KilledWorker

from ballet.errors import BalletError
from ballet.runtime.version import __version__

# These timeouts were chosen by judgment. The second allows for an autoscaling cluster to start a worker.
_CONNECT_TIMEOUT_SECONDS = 10
_NO_WORKER_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 2
# One task that is running and one that is queued, so that a worker does not wait for a transfer.
TASKS_PER_WORKER = 2

# State on a Dask worker. Steps need not be thread-safe, so it runs one task at a time.
_task_lock = threading.Lock()
_state_by_job_id: dict[str, Any] = {}
"""Only the most recent job's state."""


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Yield a client of the Dask scheduler at `address`."""
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BalletError(f"Cannot connect to a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield client


class Cluster:
    """Calls functions on the workers of `client`, with `state` as their first argument.

    The scheduler keeps each task's arguments, so it can rerun the tasks of a lost worker.
    """

    def __init__(self, client: Client, state: object) -> None:
        self._client, self._job_id, self._task_indices = client, uuid.uuid4().hex, count()
        self._state = client.submit(bytes, pickle.dumps(state), key=f"ballet-state-{self._job_id}")

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Schedule a call of `function`. A future among `arguments` is replaced by its result."""
        call = (__version__, self._job_id, self._state, function, *arguments)
        return self._submit_task(function.__name__, _call_on_worker, *call, **options)

    def select_items(self, future: Future, item_count: int) -> list[Future]:
        """Return a future for each item of the list that `future` computes, so that each is sent separately."""
        return [self._submit_task("item", getitem, future, index) for index in range(item_count)]

    def call_on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return the result of `function` on each worker, after waiting for the first worker to start."""
        self.wait_for_result(self._submit_task("start", len, self._state))
        futures = [
            self.submit(function, *arguments, workers=[address], allow_other_workers=True)
            for address in self._list_workers()
        ]
        return list(map(self.wait_for_result, futures))

    def iterate_results(self, futures: Iterable[Future]) -> Iterator[Any]:
        """Yield the results of `futures` in order, taking only as many ahead as keep the workers busy."""
        pending: deque[Future] = deque()
        for future in futures:
            pending.append(future)
            while pending and len(pending) > TASKS_PER_WORKER * self.count_workers():
                yield self.wait_for_result(pending.popleft())
        while pending:
            yield self.wait_for_result(pending.popleft())

    def count_workers(self) -> int:
        return len(self._list_workers())

    def wait_for_result(self, future: Future) -> Any:
        """Return the result of `future`; raise `BalletError` if it fails or the cluster stays without workers."""
        last_worker_time = time.monotonic()
        while True:
            try:
                return future.result(timeout=_POLL_INTERVAL_SECONDS)
            except TimeoutError:
                if self.count_workers():
                    last_worker_time = time.monotonic()
                elif time.monotonic() - last_worker_time > _NO_WORKER_TIMEOUT_SECONDS:
                    raise BalletError(
                        f"The cluster has had no workers for {_NO_WORKER_TIMEOUT_SECONDS} seconds."
                    ) from None
            except BalletError:
                raise
            except KilledWorker as error:
                raise BalletError(
                    "One batch crashed every worker that ran it. Give the workers more memory, or run `ballet check`."
                ) from error
            except Exception as error:
                raise BalletError(
                    f"The cluster failed with {type(error).__name__}: {error}\nIts scheduler and workers "
                    "need the same versions of Python, Ballet and the project's dependencies as this machine."
                ) from error

    def _submit_task(
        self, name: str, function: Callable[..., Any], *arguments: Any, **options: Any
    ) -> Future:
        index = next(self._task_indices)
        key = f"ballet_{name}-{self._job_id}-{index}"
        return self._client.submit(function, *arguments, key=key, priority=-index, **options)

    def _list_workers(self) -> list[str]:
        try:
            return list(self._client.nthreads())
        except (OSError, RuntimeError) as error:
            raise BalletError(f"The Dask scheduler stopped responding: {error}") from error


def _call_on_worker(
    version: str, job_id: str, pickled_state: bytes, function: Callable[..., Any], *arguments: Any
) -> Any:
    if version != __version__:
        raise BalletError(
            f"A worker has Ballet {__version__}, and this command has {version}. Install the same version on both."
        )
    with _task_lock:
        try:
            if job_id not in _state_by_job_id:
                _state_by_job_id.clear()
                _state_by_job_id[job_id] = pickle.loads(pickled_state)
            return function(_state_by_job_id[job_id], *arguments)
        except (BalletError, OSError) as error:
            message = str(error)
    raise BalletError(message)  # Without its cause, which may be of a contributed class.
