"""Read-only checks of a project and of this machine, for `ballet doctor`. They run no project code."""

import os
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec

from packaging.version import Version

from ballet.errors import BalletError
from ballet.lifecycle.findings import Finding
from ballet.project import Project
from ballet.runtime.distribution import create_requirement, parse_pins
from ballet.selection.boosting import require_lightgbm
from ballet.tables.sources import resolve_data_path
from ballet.workers.sandbox.consent import NO_SANDBOX_VARIABLE
from ballet.workers.sandbox.mechanism import SandboxUnavailableError, find_mechanism

_INSTALL_FIX = "Run `pip install -r requirements.txt -c constraints.txt`"
_UPDATE_FIX = "as the maintainer, pin what is installed with `ballet update-project-template`"
# A design choice that keeps the message to a few lines.
MAX_LISTED_PINS = 8


def diagnose_project(project: Project) -> Iterator[Finding]:
    """Yield the findings on whether this machine reaches the same verdicts as the workflows of `project`."""
    yield _check_python(project)
    yield _check_framework(project)
    yield _check_pins(project)
    yield _check_model(project)
    yield from _check_tables(project)
    yield _check_sandbox()


def _read_text(project: Project, name: str) -> str:
    path = project.root / name
    return path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.is_file() else ""


def _check_python(project: Project) -> Finding:
    version, pinned_version = "{}.{}".format(*sys.version_info), _read_text(project, ".python-version")
    if f"{pinned_version}.".startswith(f"{version}."):
        return Finding("python", "ok", f"Python {version}, as in .python-version.")
    message = f"This is Python {version}, but .python-version has {pinned_version or 'none'}."
    return Finding("python", "warning", message, f"Use the project's version; or, {_UPDATE_FIX}.")


def _check_framework(project: Project) -> Finding:
    lines = [line.strip() for line in _read_text(project, "requirements.txt").splitlines()]
    requirement = next((line for line in lines if line and not line.startswith("#")), "")
    if not requirement or (requirement.startswith("./") and not (project.root / requirement).is_file()):
        message = "requirements.txt names no Ballet that the workflows can install."
        return Finding("framework", "error", message, "Restore it and vendor/ from git's history.")
    if "git+" in requirement:
        message = (
            "Ballet is installed from a git URL, which contributors and the workflows may be unable to read."
        )
        return Finding("framework", "warning", message, "Vendor it with `ballet update-project-template`.")
    if requirement != create_requirement()[0]:
        message = f"The installed Ballet is not the project's ({requirement}), so verdicts may differ."
        return Finding("framework", "warning", message, f"{_INSTALL_FIX}; or, {_UPDATE_FIX}.")
    return Finding("framework", "ok", "The installed Ballet is the project's.")


def _check_pins(project: Project) -> Finding:
    pins = parse_pins(_read_text(project, "constraints.txt"))
    if not pins:
        return Finding("pins", "error", "constraints.txt pins no library.", "Restore it from git's history.")
    differences = [
        f"{name} {installed.version} (pinned {version})"
        for name, version in pins.items()
        if (installed := next(iter(metadata.distributions(name=name)), None))
        and Version(Version(installed.version).public) != Version(version)
    ]
    if not differences:
        return Finding("pins", "ok", "The installed libraries match constraints.txt.")
    names = ", ".join(differences[:MAX_LISTED_PINS]) + ", ..." * (len(differences) > MAX_LISTED_PINS)
    message = f"Libraries differ from constraints.txt, so verdicts may differ: {names}."
    return Finding("pins", "warning", message, f"{_INSTALL_FIX}; or, {_UPDATE_FIX}.")


def _check_model(project: Project) -> Finding:
    config = project.config
    library = config.model.get_estimator_path(config.problem).partition(".")[0]
    if library != config.package and not find_spec(library):
        fix = "Install it, and list its package under `dependencies` in pyproject.toml."
        return Finding("model", "error", f"`model.estimator` needs {library}, which is not installed.", fix)
    try:
        require_lightgbm()
    except BalletError as error:
        return Finding("model", "error", "Pruning and the model estimator need LightGBM.", str(error))
    return Finding("model", "ok", "The libraries of the models are installed.")


def _check_tables(project: Project) -> Iterator[Finding]:
    """Yield a finding for each table on whether this machine has it. Nothing is downloaded."""
    for keys, source in project.config.data.sources_by_keys.items():
        table, value = f"`{'.'.join(keys)}`", os.environ.get(source.env or "", "")
        if "://" in value or (source.url and not value):
            yield Finding("data", "ok", f"{table} is downloaded when it is first read.")
            continue
        try:
            yield Finding("data", "ok", f"{table} is {resolve_data_path(project.root, source)}.")
        except BalletError as error:
            yield Finding("data", "error", f"{table} cannot be read on this machine.", str(error))


def _check_sandbox() -> Finding:
    if os.environ.get(NO_SANDBOX_VARIABLE) == "1":
        return Finding("sandbox", "warning", "Contributions run unconfined.", f"Unset {NO_SANDBOX_VARIABLE}.")
    try:
        return Finding("sandbox", "ok", f"Contributions are confined with {find_mechanism()}.")
    except SandboxUnavailableError as error:
        fix = "Use Linux 5.13 or later with libseccomp, or read each file and pass --no-sandbox."
        return Finding("sandbox", "warning", f"Other users' contributions cannot be confined: {error}.", fix)
