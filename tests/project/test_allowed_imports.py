"""The import allowlist of contributions, and the dependencies that are installed for them."""

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement

from ballet.config import parse_config
from ballet.errors import BalletError
from ballet.project import Project
from ballet.project.imports import check_imports

RECLEAN_IMPORT = "from ballet.reclean import ReClean\n"
CONFIG = parse_config(
    "version: 1\npackage: homes\ntarget: price\nproblem: regression\n"
    "data: {path: data/train.csv}\nallowed_imports: [xgboost]\n"
)


@pytest.mark.parametrize(
    "source",
    [
        "from __future__ import annotations\nimport re, numpy as np, sklearn.impute",
        "\ufeffimport torch\r\nimport xgboost.sklearn",
        "from ..user_ada.feature_a import feature\nfrom homes.features.contrib.user_ada import feature_a",
        "text = 'import requests'  # import requests",
    ],
)
def test_allowed_import_passes(source):
    assert check_imports(source, CONFIG).passed


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\nimport os, requests", "imports requests"),
        ("\nfrom numpyro.infer import x", "imports numpyro"),
        ("def load_module():\n    import lightgbm", "imports lightgbm"),
        ("try:\n    import polars\nexcept ImportError:\n    pass", "imports polars"),
        ("import importlib\nimportlib.import_module('requests')", "imports requests"),
        ("\n__import__('req' + 'uests')", "name is computed"),
        ("\nfeature = (", "not valid Python"),
    ],
)
def test_disallowed_import_fails_with_its_line_and_advice(source, cause):
    check = check_imports(source, CONFIG)
    assert (check.passed, check.line) == (False, 2) and cause in check.cause and check.advice


def test_pipeline_rejects_a_disallowed_import(checkout):
    checkout.write("user_ada/feature_a.py", "import requests")
    with pytest.raises(BalletError, match="user_ada/feature_a.py: It imports requests"):
        Project(checkout.root).pipeline()


def read_dependencies(checkout):
    return [
        Requirement(text) for text in ProjectMetadata(str(checkout.root), PluginManager()).core.dependencies
    ]


@pytest.mark.parametrize(
    ("source", "extras"),
    [
        ("import sklearn  # not torch\nraise SystemExit('a build must not run this')", set()),
        ("this is not Python", set()),
        ("def load_module():\n    from torch import nn", {"learn"}),
        ("from ballet.autoeda import AutoEDA", {"eda"}),
        (RECLEAN_IMPORT + "ReClean()", set()),
        (RECLEAN_IMPORT + "ReClean(numeric=['policy'])", set()),
        (RECLEAN_IMPORT + "ReClean(selection='restoration', numeric=['policy'])", set()),
        (RECLEAN_IMPORT + "ReClean(selection='policy')", {"learn"}),
        (RECLEAN_IMPORT + "mode = 'faithful'\nReClean(selection=mode)", {"learn"}),
        (RECLEAN_IMPORT + "ReClean(**{'selection': 'policy'})", {"learn"}),
        ("import ballet\nballet.reclean.ReClean(selection='faithful')", {"learn"}),
        ("choose(selection='policy')", set()),
    ],
)
def test_torch_is_installed_only_when_a_contribution_needs_it(checkout, source, extras):
    checkout.write("user_ada/stage_a.py", source)
    [framework] = read_dependencies(checkout)
    [wheel] = (checkout.root / "vendor").iterdir()
    assert (framework.name, framework.url, framework.extras) == ("ballet-features", wheel.as_uri(), extras)


def test_dependencies_include_the_git_framework_and_project_requirements(checkout):
    url = "git+https://example.org/ballet.git@0123abc"
    (checkout.root / "requirements.txt").write_text(f"# The framework\nballet-features @ {url}\n")
    pyproject = checkout.root / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace("dependencies = []", 'dependencies = ["xgboost>=3"]'))
    assert list(map(str, read_dependencies(checkout))) == [f"ballet-features @ {url}", "xgboost>=3"]
