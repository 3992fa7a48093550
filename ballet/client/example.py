"""A small temporary project for the docstring examples of this package."""

import atexit
from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd

from ballet.client.client import Client
from ballet.runtime.temporary import create_temporary_directory
from ballet.tables import import_tables
from ballet.template.creation import ProjectOptions, create_project

_PACKAGE = "example_houses"
_ROW_COUNT = 200
_FEATURE_SOURCE = 'from ballet import Feature\n\nfeature = Feature("area", None, name="Area")\n'


@cache
def get_example_client() -> Client:
    """Return a client for the example project, which is created on the first call and deleted at exit.

    The target `price` depends on the columns `area` and `age`, and is independent of the column `noise`.
    The project has one accepted feature, "Area".
    """
    exit_stack = ExitStack()
    atexit.register(exit_stack.close)
    temporary_directory = exit_stack.enter_context(create_temporary_directory())
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 100, (_ROW_COUNT, 3)), columns=["area", "age", "noise"])
    table["price"] = 200 + 2 * table["area"] - table["age"] + rng.normal(0, 20, _ROW_COUNT).round(1)
    table_path = temporary_directory / "houses.csv"
    table.to_csv(table_path, index=False)
    tables = import_tables(str(table_path), package=_PACKAGE)
    project, _ = create_project(temporary_directory / "houses", tables, ProjectOptions("price", _PACKAGE))
    user_directory = project.root / project.contrib_path / "user_ada"
    user_directory.mkdir()
    (user_directory / "__init__.py").touch()
    (user_directory / "feature_area.py").write_text(_FEATURE_SOURCE, encoding="utf-8")
    project.repository.commit_all("Add the feature area\n")
    return Client(project.root)
