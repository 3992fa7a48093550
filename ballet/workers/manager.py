"""Owns the isolated worker pools and their temporary directory. It has few imports, so that it starts first."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, Self

from ballet.runtime.temporary import create_temporary_directory
from ballet.workers.job import ExtractionJob
from ballet.workers.pool import WorkerPool
from ballet.workers.sandbox.policy import SandboxPolicy
from ballet.workers.task import Task, TaskExit, TaskLimits
lazy from ballet.workers.collection import collect_result, load_successful_result
lazy from ballet.workers.result import Extraction

type Progress = Callable[[int, int], None]
"""A callback that receives the completed count and the total count."""

# Bounds the work that is repeated when a shared worker crashes. Chosen by judgment.
_MAX_JOBS_PER_SHARED_WORKER = 16
# Above this row count, worker start-up is negligible and a shared worker could time out. Chosen by judgment.
_MAX_ROWS_FOR_SHARED_WORKER = 50_000


class WorkerManager:
    """A context manager: the host starts on entry, and no process outlives the exit."""

    def __init__(self, start_method: str | None = None) -> None:
        self._start_method = start_method
        self._pools: dict[int, WorkerPool] = {}
        self._directory_ids = count()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self.temporary_path = self._resources.enter_context(create_temporary_directory())
        self._resources.callback(self._close_pools)
        self._get_pool(0)  # The host imports its libraries while this process reads the data.
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def create_directory(self) -> Path:
        """Create an empty directory that is deleted when the manager exits."""
        directory = self.temporary_path / f"job-{next(self._directory_ids)}"
        directory.mkdir()
        return directory

    def call_function(self, function: Callable[..., Any], *arguments: Any, limits: TaskLimits) -> TaskExit:
        """Call the module-level `function` with `arguments` in an isolated worker, under `limits`.

        The worker has no sandbox, because the caller unpickles its return value. Use this only for code that the
        caller would run itself.
        """
        task = Task(str(self.create_directory()), limits)
        task.write_call(f"{function.__module__}:{function.__qualname__}", *arguments)
        (task_exit,) = self._run_tasks([task], hash_seed=0)
        return task_exit

    def run_sandboxed(
        self,
        function: Callable[[Path, str, Any], None],
        dataset_path: str,
        jobs: Sequence[Any],
        limits: TaskLimits,
        sandbox: SandboxPolicy | None,
    ) -> list[TaskExit]:
        """Call `function(directory, dataset_path, job)` for each of `jobs`, in workers that can write `directory`."""
        tasks = []
        for job in jobs:
            directory = self.create_directory()
            policy = sandbox and sandbox.allow_paths(writable_paths=[directory])
            tasks.append(task := Task(str(directory), limits, (dataset_path, None), sandbox=policy))
            task.write_call(f"{function.__module__}:{function.__qualname__}", directory, dataset_path, job)
        exits = {task_exit.task: task_exit for task_exit in self._run_tasks(tasks, hash_seed=0)}
        return [exits[task] for task in tasks]

    def run_jobs(
        self, jobs: list[ExtractionJob], row_count: int, progress: Progress | None, hash_seed: int = 0
    ) -> Extraction:
        """Run `jobs` on a table of `row_count` rows, in workers whose PYTHONHASHSEED is `hash_seed`.

        A job with `run_all_checks` gets its own worker. Accepted features share workers, as they share a process
        in the pipeline; a job that does not succeed there is rerun in its own worker, to attribute the failure.
        """
        results: Extraction = {}
        shareable_jobs = [job for job in jobs if not job.run_all_checks]
        min_worker_count = math.ceil(len(shareable_jobs) / _MAX_JOBS_PER_SHARED_WORKER)
        worker_count = max(os.process_cpu_count() or 1, min_worker_count)
        if len(shareable_jobs) > worker_count and row_count <= _MAX_ROWS_FOR_SHARED_WORKER:
            shared_tasks = [
                _create_task(shareable_jobs[start::worker_count], str(self.create_directory()))
                for start in range(worker_count)
            ]
            list(self._run_tasks(shared_tasks, hash_seed))
            results = {
                job.name: result
                for job in shareable_jobs
                if (result := load_successful_result(job, row_count))
            }
        jobs_by_task = {_create_task([job], job.directory): job for job in jobs if job.name not in results}
        for task_exit in self._run_tasks(list(jobs_by_task), hash_seed):
            job = jobs_by_task[task_exit.task]
            results[job.name] = collect_result(job, task_exit, row_count)
            if progress:
                progress(len(results), len(jobs))
        return results

    def _run_tasks(self, tasks: list[Task], hash_seed: int) -> Iterator[TaskExit]:
        try:
            if tasks:
                yield from self._get_pool(hash_seed).run_tasks(tasks)
        except BaseException:
            self._close_pools()  # After an interrupt in a notebook, the next call starts a new host.
            raise

    def _get_pool(self, hash_seed: int) -> WorkerPool:
        if hash_seed not in self._pools:
            self._pools[hash_seed] = WorkerPool.start_isolated(
                self.temporary_path, self._start_method, hash_seed
            )
        return self._pools[hash_seed]

    def _close_pools(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()


def _create_task(jobs: list[ExtractionJob], directory: str) -> Task:
    """Create the task, in `directory`, that runs `jobs` in one worker under the limits of one job."""
    first_job = jobs[0]
    sandbox = first_job.sandbox and first_job.sandbox.allow_paths(
        readable_paths=filter(None, [first_job.sources_path, first_job.table_path]),
        writable_paths=[directory, *(job.directory for job in jobs)],
    )
    task = Task(
        directory,
        first_job.limits,
        input_paths=(first_job.dataset_path, first_job.table_path),
        sandbox=sandbox,
    )
    task.write_call("ballet.workers.worker:run_jobs", jobs)
    return task
