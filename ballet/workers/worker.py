"""The extraction task: imports a contribution, checks it, and writes its report and values."""

import json
import os
import pickle
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ballet.config import SplitConfig, parse_config
from ballet.contribution import get_contrib_path
from ballet.data.context import FitContext
from ballet.data.splitting import create_folds
from ballet.eng import NullFiller
from ballet.eng.external import OneHotEncoder, SimpleImputer
from ballet.feature import Feature
from ballet.project.loading import install_importer, load_contributions
from ballet.runtime.filesystem import get_cache_directory
from ballet.runtime.warning_filters import ignore_warnings
from ballet.workers.checks import CheckInputs, CheckRunner
from ballet.workers.diagnostics import create_denial_check, create_failed_check
from ballet.workers.job import READ_FILES_FILE, STAGED_TABLE_FILE, ExtractionJob
from ballet.workers.leak_guard import TargetAccessError, install_leak_guard
from ballet.workers.monitor import AccessMonitor
from ballet.workers.result import Report, save_result
from ballet.workers.task import STARTED_FILE

_MINIMAL_CONFIG = "{version: 1, package: a, target: b, problem: regression, data: {path: c}}"


@lru_cache(maxsize=1)
def load_dataset(dataset_path: str) -> CheckInputs:
    with Path(dataset_path).open("rb") as stream:
        return CheckInputs(*pickle.load(stream))


def load_inputs(dataset_path: str, table_path: str | None) -> CheckInputs:
    """Read the pickled dataset at `dataset_path`; a stage's output at `table_path` replaces its table."""
    inputs = load_dataset(dataset_path)
    return replace(inputs, table=pd.read_pickle(table_path), is_staged=True) if table_path else inputs


def warm_up() -> None:
    """Run common steps once in the host, so that forked workers inherit their lazily imported modules."""
    ignore_warnings()
    table = pd.DataFrame({"text": ["a", "b", None, "a"] * 5, "number": np.arange(20.0)})
    folds = create_folds(table, np.arange(20.0), "regression", SplitConfig())
    inputs = CheckInputs(table, table[["number"]], folds, FitContext(problem="regression"))
    for feature in (
        Feature(["text"], [NullFiller("c"), OneHotEncoder()]),
        Feature("number", SimpleImputer()),
    ):
        CheckRunner(inputs, Report()).run_checks(feature, run_all_checks=True)
    Report().model_dump_json()
    # Pickling a contribution's functions parses ballet.yml, and unpickling them locates the cache.
    parse_config(_MINIMAL_CONFIG)
    get_cache_directory("pipelines")


def run_jobs(jobs: list[ExtractionJob]) -> None:
    """Run `jobs`, which have the same project and table, in order.

    With several jobs, failures are not saved: the caller reruns each such job in a worker of its own.
    """
    inputs = load_inputs(jobs[0].dataset_path, jobs[0].table_path)
    install_leak_guard(jobs[0].package, jobs[0].data_paths)
    monitor = AccessMonitor(jobs[0])
    monitor.install_hooks()
    for job in jobs:
        _extract_contribution(job, inputs, monitor, save_failure=len(jobs) == 1)


def _extract_contribution(
    job: ExtractionJob, inputs: CheckInputs, monitor: AccessMonitor, save_failure: bool
) -> None:
    report, directory, package_dir = Report(), Path(job.directory), Path(job.package_dir)
    earlier_paths = set(monitor.read_files)

    def list_opened_tables() -> list[str]:
        paths = {os.path.realpath(path) for path in monitor.read_files.keys() - earlier_paths}
        return [name for path, name in job.side_table_names.items() if path in paths]

    runner = CheckRunner(inputs, report, job.hidden_columns, job.max_width, list_opened_tables)
    sources = json.loads(Path(job.sources_path).read_bytes())
    worker_pid = os.getpid()
    importer = install_importer(job.package, package_dir)
    importer.set_sources({})  # Unload the previous job's modules, so that `report.imports` excludes them.
    source_path, denial_is_reported = f"{get_contrib_path(job.package)}/{job.name}", False
    (directory / STARTED_FILE).write_bytes(b"")
    try:
        with runner.record_check("imports"):
            contribution = load_contributions(job.package, sources, [job.name], package_dir)[job.name]
        runner.run_checks(contribution, job.run_all_checks)
    except BaseException as error:
        report.checks.append(create_failed_check(error, runner, source_path))
        denial_is_reported = isinstance(error, TargetAccessError)
    if os.getpid() != worker_pid:  # The contribution forked. Only the original process writes the result.
        os._exit(0)
    if monitor.machine_failure:
        raise OSError(f"{type(monitor.machine_failure).__name__}: {monitor.machine_failure}")
    if (
        monitor.denial and not denial_is_reported
    ):  # Any other failure is probably a consequence of the denial.
        passed_checks = [check for check in report.checks if check.passed]
        report.checks = [*passed_checks, create_denial_check(monitor.denial, runner, source_path)]
    report.imports = [name for name in importer.list_imported_contributions() if name != job.name]
    is_stage_output = isinstance(runner.values, pd.DataFrame)
    if is_stage_output:
        runner.values.to_pickle(directory / STAGED_TABLE_FILE)
    (directory / READ_FILES_FILE).write_text(json.dumps(monitor.read_files), encoding="utf-8")
    if save_failure or not report.failure:
        save_result(directory, report, None if is_stage_output else runner.values)
