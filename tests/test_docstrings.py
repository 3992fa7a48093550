"""Every docstring example runs, and every public class and function has one."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import ballet
from ballet.autoeda.metrics import Scorer
from ballet.evidence import Assessment, Removal
from ballet.feature import FeatureError
from ballet.selection import Rule
from ballet.tables import ReadOptions, read_table

ROOT = Path(__file__).parents[1]
PUBLIC_PACKAGES = ("autoeda", "eng", "information", "pipeline", "reclean")


def list_modules_with_examples():
    for directory in ("ballet", "ci", "github_app", "template"):
        for file in sorted((ROOT / directory).rglob("*.py")):
            if ">>> " in file.read_text(encoding="utf-8"):
                parts = file.relative_to(ROOT).with_suffix("").parts
                yield ".".join(["ballet", *parts[directory == "ballet" :]]).removesuffix(".__init__")


def list_public_definitions():
    packages = [import_module(f"ballet.{name}") for name in PUBLIC_PACKAGES]
    exported = [getattr(package, name) for package in packages for name in package.__all__]
    definitions = [ballet.Feature, ballet.Project, ballet.Stage, type(ballet.b), *exported]
    definitions += [Assessment, FeatureError, ReadOptions, Removal, Rule, Scorer, read_table]
    return [value for value in definitions if inspect.isclass(value) or inspect.isfunction(value)]


@pytest.mark.parametrize("module_name", list(list_modules_with_examples()))
def test_examples_print_what_they_show(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(module_name), optionflags=doctest.ELLIPSIS)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("definition", list_public_definitions(), ids=lambda definition: definition.__name__)
def test_public_definition_documents_its_parameters_and_has_an_example(definition):
    docstring = definition.__doc__ or ""
    assert "Examples\n" in docstring and ">>> " in docstring
    function = vars(definition).get("__init__") if inspect.isclass(definition) else definition
    parameter_names = set(inspect.signature(function).parameters) - {"self"} if function else set()
    assert {name for name in parameter_names if name not in docstring.partition("Examples\n")[0]} == set()
