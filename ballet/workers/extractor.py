"""Computes the values of contributions from their source: stages sequentially, then features in parallel."""

import ast
import hashlib
import json
import pickle
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

lazy import numpy as np

from ballet.contribution import RAW_COLUMNS, Sources, select_features, select_stages
from ballet.project import Project
from ballet.verdict import Check
from ballet.workers.cache import (
    ResultCache,
    compute_digest,
    compute_environment_digest,
    load_read_files,
)
from ballet.workers.job import STAGED_TABLE_FILE, ExtractionJob
from ballet.workers.manager import Progress, WorkerManager
from ballet.workers.sandbox.consent import choose_mechanism
from ballet.workers.sandbox.policy import SandboxPolicy
from ballet.workers.sandbox.project_policy import ProjectAccess
from ballet.workers.signatures import get_file_signature
from ballet.workers.task import TaskLimits
lazy from ballet.data.arrays import Matrix
lazy from ballet.data.dataset import Dataset
lazy from ballet.pipeline.comparison import are_values_equal
lazy from ballet.workers.fold_values import FoldJob, load_fold_matrices, run_fold_job
lazy from ballet.workers.result import Extraction, ExtractionResult, load_result

# Copies of the dataset that a worker may hold in addition to `limits.memory_mb`. Chosen by judgment.
_ALLOWED_DATASET_COPIES = 6
# What a contribution may print. Chosen by judgment, far above debugging output.
_MAX_OUTPUT_BYTES = 5_000_000
_DATASET_FILE = "dataset.pickle"


@dataclass(frozen=True)
class _StagedTable:
    """The table after zero or more stages. `path` is None if no stage has run."""

    cache_key: str
    path: Path | None = None


@dataclass(frozen=True)
class _StoredResult:
    cache_key: str
    directory: Path
    result: ExtractionResult
    read_files: dict[str, str]
    """The signature of each file that the contribution read, by path."""

    @property
    def is_current(self) -> bool:
        return all(get_file_signature(path) == signature for path, signature in self.read_files.items())


class Extractor:
    """A context manager that runs the contributions of `project` on `dataset` (by default, the project's data).

    It starts a worker host on entry, unless `worker_manager` is one that is already running. With `cache`,
    successful results are stored on disk. `progress` receives the completed and total job counts.
    """

    runs_own_drafts = False
    """Whether the user is the author of every uncommitted source, which may then run where no sandbox exists."""

    def __init__(
        self,
        project: Project,
        dataset: Dataset | None = None,
        *,
        cache: bool = True,
        progress: Progress | None = None,
        worker_manager: WorkerManager | None = None,
    ) -> None:
        self.project = project
        self.progress = progress
        self._dataset_override = dataset
        self._disk_cache = ResultCache() if cache else None
        self._external_worker_manager = worker_manager
        self._memory_cache: dict[str, _StoredResult] = {}
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self.worker_manager = self._external_worker_manager or self._resources.enter_context(WorkerManager())
        self._dataset_path = self.worker_manager.temporary_path / _DATASET_FILE
        self._access = ProjectAccess(self.project, self.worker_manager.temporary_path)
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()
        if self._disk_cache:
            self._disk_cache.evict_expired_entries()

    @cached_property
    def dataset(self) -> Dataset:
        return self._dataset_override or self.project.load_dataset()

    def extract(
        self, sources: Sources, names: Iterable[str] | None = None, fully_checked: Collection[str] = ()
    ) -> Extraction:
        """Run every stage in `sources`, then the features in `names` (by default, all, with the baseline).

        Contributions in `fully_checked` get every API check; the others only have their values computed. If a
        stage fails, it is the last entry of the result.
        """
        extraction: Extraction = {}
        sandbox = self._create_sandbox(sources)
        mechanism = sandbox and sandbox.mechanism
        table = _StagedTable(
            compute_digest(self._base_cache_key, str(mechanism), *self._access.list_input_signatures())
        )
        for stage in select_stages(sources):
            stored = self._run_contributions(sources, [stage], fully_checked, table, sandbox)[stage]
            extraction[stage] = stored.result
            if stored.result.report.failure:
                return extraction
            table_key = compute_digest(stored.cache_key, json.dumps(stored.read_files, sort_keys=True))
            table = _StagedTable(table_key, stored.directory / STAGED_TABLE_FILE)
        feature_names = self.project.list_features(sources) if names is None else select_features(names)
        stored_features = self._run_contributions(sources, feature_names, fully_checked, table, sandbox)
        return extraction | {name: stored.result for name, stored in stored_features.items()}

    def transform_folds(
        self, sources: Sources, sample_mask: np.ndarray, width: int
    ) -> Iterator[tuple[list[Matrix], list[Matrix]]]:
        """Fit the pipeline of `sources` on each fold; yield its training and test matrices of the sampled rows.

        Each fold has the contributions' timeouts together, and memory for a matrix of `width` columns.
        """
        project, dataset = self.project, self.dataset
        config, names = project.config, [*select_stages(sources), *project.list_features(sources)]
        fit_columns = dataset.full_table[
            [name for name in config.exclude if name in (config.split.column, config.weight)]
        ]
        jobs = [
            FoldJob(
                config,
                project.package_dir,
                dict(sources),
                names,
                fit_columns,
                train,
                np.flatnonzero(sample_mask[train]),
                test[sample_mask[test]],
            )
            for train, test in dataset.task.folds.get_splits()
        ]
        limits, row_count = self.compute_limits(RAW_COLUMNS), len(dataset.table)
        limits = replace(
            limits,
            timeout_seconds=sum(config.limits.get_timeout(name, row_count) for name in names) or None,
            memory_bytes=(limits.memory_bytes or 0) + _ALLOWED_DATASET_COPIES * row_count * width * 8,
        )
        task_exits = self.worker_manager.run_sandboxed(
            run_fold_job, str(self._dataset_path), jobs, limits, self._create_sandbox(sources)
        )
        return map(load_fold_matrices, task_exits, jobs, strict=True)

    def compute_limits(self, name: str) -> TaskLimits:
        """Return the limits of a worker that runs the contribution `name` on `dataset`."""
        limits = self.project.config.limits
        _, dataset_bytes = self._dataset_signature
        return TaskLimits(
            timeout_seconds=limits.get_timeout(name, len(self.dataset.table)),
            memory_bytes=limits.memory_mb * 2**20 + _ALLOWED_DATASET_COPIES * dataset_bytes,
            output_bytes=_MAX_OUTPUT_BYTES,
        )

    def _create_sandbox(self, sources: Sources) -> SandboxPolicy | None:
        mechanism = choose_mechanism(self.project, self._access.default_tip, sources, self.runs_own_drafts)
        return self._access.create_policy(mechanism) if mechanism else None

    @cached_property
    def _dataset_signature(self) -> tuple[str, int]:
        """The SHA-256 digest and the size in bytes of the dataset's pickle, which is written on first use."""
        dataset = self.dataset
        with self._dataset_path.open("w+b") as stream:
            pickle.dump(
                (
                    dataset.table,
                    dataset.target,
                    dataset.task.folds,
                    dataset.context,
                    dataset.timeline,
                    dataset.task.weights,
                ),
                stream,
                protocol=5,
            )
            byte_count = stream.tell()
            stream.seek(0)
            return hashlib.file_digest(stream, "sha256").hexdigest(), byte_count

    @cached_property
    def _base_cache_key(self) -> str:
        config, (dataset_digest, _) = self.project.config, self._dataset_signature
        environment_digest = compute_environment_digest(self.project.package_dir)
        return compute_digest(
            dataset_digest, environment_digest, config.package, config.limits.model_dump_json()
        )

    def _run_contributions(
        self,
        sources: Sources,
        names: list[str],
        fully_checked: Collection[str],
        table: _StagedTable,
        sandbox: SandboxPolicy | None,
    ) -> dict[str, _StoredResult]:
        """Return the result of each of `names` on `table`, from a cache where possible."""
        keys = {
            name: compute_digest(table.cache_key, *_collect_reachable_sources(name, sources))
            for name in names
        }
        stored_results = {
            name: stored
            for name in names
            if (stored := self._find_result(name, keys[name], name in fully_checked))
        }
        if uncached_names := [name for name in names if name not in stored_results]:
            sources_path = self.worker_manager.create_directory() / "sources.json"
            sources_path.write_text(json.dumps(dict(sources)), encoding="utf-8")
            jobs = [
                self._create_job(name, sources_path, table, name in fully_checked, sandbox)
                for name in uncached_names
            ]
            results = self.worker_manager.run_jobs(jobs, len(self.dataset.table), self.progress)
            self._check_hash_seed_independence([job for job in jobs if job.run_all_checks], sources, results)
            for job in jobs:
                stored_results[job.name] = _StoredResult(
                    keys[job.name],
                    Path(job.directory),
                    results[job.name],
                    load_read_files(Path(job.directory)),
                )
                self._store_result(stored_results[job.name], job.run_all_checks)
        return {name: stored_results[name] for name in names}

    def _find_result(self, name: str, key: str, run_all_checks: bool) -> _StoredResult | None:
        """Look up `key`. A fully checked result that passed also answers a request without `run_all_checks`."""
        for entry_key in [f"{key}-checked"] if run_all_checks else [f"{key}-checked", key]:
            if (
                entry_key not in self._memory_cache
                and self._disk_cache
                and (directory := self._disk_cache.find_entry(entry_key))
            ):
                with suppress(OSError, ValueError):
                    result = load_result(directory, name, len(self.dataset.table))
                    self._memory_cache[entry_key] = _StoredResult(
                        key, directory, result, load_read_files(directory)
                    )
            # A contribution that the maintainer merged despite a failed check must still return its values.
            if (
                (stored := self._memory_cache.get(entry_key))
                and stored.is_current
                and (run_all_checks or entry_key == key or not stored.result.report.failure)
            ):
                return stored
        return None

    def _store_result(self, stored: _StoredResult, run_all_checks: bool) -> None:
        entry_key = f"{stored.cache_key}-checked" if run_all_checks else stored.cache_key
        self._memory_cache[entry_key] = stored
        if self._disk_cache and not stored.result.report.failure:
            self._disk_cache.store_entry(entry_key, stored.directory)

    def _create_job(
        self,
        name: str,
        sources_path: Path,
        table: _StagedTable,
        run_all_checks: bool,
        sandbox: SandboxPolicy | None,
    ) -> ExtractionJob:
        config = self.project.config
        return ExtractionJob(
            name=name,
            directory=str(self.worker_manager.create_directory()),
            sources_path=str(sources_path),
            package=config.package,
            package_dir=str(self.project.package_dir),
            dataset_path=str(self._dataset_path),
            table_path=str(table.path) if table.path else None,
            run_all_checks=run_all_checks,
            hidden_columns=dict.fromkeys(config.exclude, "excluded in ballet.yml")
            | {config.target: "the target"},
            data_paths=list(self._access.target_paths),
            limits=self.compute_limits(name),
            max_width=config.limits.width,
            sandbox=sandbox,
            side_table_names=self._access.side_table_names,
        )

    def _check_hash_seed_independence(
        self, jobs: list[ExtractionJob], sources: Sources, results: Extraction
    ) -> None:
        """Rerun the `jobs` that may depend on string hashes under a second PYTHONHASHSEED, and update `results`.

        Forked workers inherit the host's seed, so repeating a fit in one worker cannot detect this dependence.
        """
        rerun_jobs = [
            replace(job, directory=str(self.worker_manager.create_directory()), run_all_checks=False)
            for job in jobs
            if results[job.name].values
            and not results[job.name].report.failure
            and _uses_hashing(sources[job.name])
        ]
        if not rerun_jobs:
            return
        rerun_results = self.worker_manager.run_jobs(rerun_jobs, len(self.dataset.table), None, hash_seed=1)
        for name, rerun in rerun_results.items():
            expected = results[name].values
            if expected and not (rerun.values and are_values_equal(expected.matrix, rerun.values.matrix)):
                results[name].report.checks.append(
                    Check(
                        group="api",
                        name="deterministic across runs",
                        passed=False,
                        cause="Its values differ between Python processes.",
                        place=f"{self.project.contrib_path}/{name}",
                        advice="hash() of a string and the iteration order of a set change with every process. "
                        "Use zlib.crc32(text.encode()), or sorted(...).",
                    )
                )


def _collect_reachable_sources(name: str, sources: Sources) -> list[str]:
    """Return the name and source of `name` and, transitively, of each contribution whose module it mentions."""
    reachable_sources = {name: sources.get(name, "")}
    pending_names = [name]
    while pending_names:
        source = reachable_sources[pending_names.pop()]
        if "feature_" in source or "stage_" in source:
            for candidate in sorted(sources.keys() - reachable_sources.keys()):
                if candidate.rpartition("/")[2].removesuffix(".py") in source:
                    reachable_sources[candidate] = sources[candidate]
                    pending_names.append(candidate)
    return [text for pair in reachable_sources.items() for text in pair]


def _uses_hashing(source: str) -> bool:
    return any(
        isinstance(node, ast.Set | ast.SetComp) or getattr(node, "id", None) in ("hash", "set", "frozenset")
        for node in ast.walk(ast.parse(source))
    )
