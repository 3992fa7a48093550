"""Which code and data of a project an archive contains, and that it runs without the project."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ballet import Feature, Project
from ballet.eng import Lookup, NullFiller
from ballet.pipeline import FeaturePipeline
from tests.conftest import create_feature_source, create_houses
from tests.serialization.test_saved_projects import read_archive

SECRET = "confidential"
FILES = {
    "src/homes/constants.py": "VALUE = 8",
    "src/homes/plugins/__init__.py": "__all__ = ['first']",
    "src/homes/plugins/first.py": "VALUE = 1",
    "src/homes/tables/offset.txt": "4",
    "src/homes/service.py": """
import os
API_KEY = os.environ.get("API_KEY")
def download(): return API_KEY, open("credentials.json")
def increment(values): return values + 1
""",
    "src/homes/features/contrib/user_a/lookup/a.txt": "2",
    "lookup/a.txt": "3",
    "data/rates.csv": "rate\n5\n",
    **dict.fromkeys(
        ("credentials.json", "age", "private/rates.csv", "src/homes/features/notes.txt"),
        SECRET,
    ),
}
STEPS = {
    "cached": """
        import functools
        @functools.cache
        def increment(value): return value + 1
        step = functools.partial(pd.Series.map, func=increment)""",
    "alias": """
        import functools, typing
        Age = typing.NewType("Age", int)
        type Years = int
        step = functools.partial(lambda types, age: age, (Age, Years))""",
    "lock": """
        import threading
        LOCKS = [threading.Lock()]
        def step(age):
            with LOCKS[0]: return age""",
    "import_state": """
        import os, types
        class Settings:
            def __init__(self): self.offset = os.getpid()
        def create_adder(amount): return lambda age: age + amount
        SETTINGS, OPTIONS, add = Settings(), types.SimpleNamespace(offset=os.getpid()), create_adder(os.getpid())
        def step(age, first=os.getpid(), *, second=os.getpid()):
            return add(age) + first + second + SETTINGS.offset + OPTIONS.offset""",
    "imports": """
        import importlib, importlib.resources
        from homes.plugins import *
        def step(age):
            offset = int(importlib.resources.read_text("homes.tables", "offset.txt"))
            return age + offset + first.VALUE + importlib.import_module(".constants", "homes").VALUE""",
    "relative_paths": """
        from pathlib import Path
        RATES = pd.read_csv(Path("data") / "rates.csv")
        FACTOR = int((Path(__file__).parent / "lookup/a.txt").read_text())
        step = lambda age: age * FACTOR + RATES["rate"][0] + pd.read_csv("data/rates.csv")["rate"][0]""",
    "helper": """
        from homes.service import increment as step
        KIND = "features"
        SOURCE = "https://example.org/credentials.json"
        """,
}
POSTPONED_ANNOTATIONS = """
def create_step():
    def step(age):
        def increment(values: Undefined): return values + 1
        return increment(age)
    return step
"""


def test_archive_runs_without_its_project_and_has_nothing_unused(checkout, tmp_path, monkeypatch):
    for path, text in FILES.items():
        (checkout.root / path).parent.mkdir(parents=True, exist_ok=True)
        (checkout.root / path).write_text(text)
    for name, preamble in STEPS.items():
        checkout.write(f"user_a/feature_{name}.py", create_feature_source('"age", step', preamble))
    source = create_feature_source('"age", create_step()', POSTPONED_ANNOTATIONS)
    checkout.write("user_a/feature_future.py", f"from __future__ import annotations\n{source}")
    monkeypatch.chdir(checkout.root)
    monkeypatch.setenv("API_KEY", SECRET)
    fitted = Project(checkout.root).pipeline().fit(table := create_houses(40))
    fitted.save(tmp_path / "saved")
    table.to_csv(tmp_path / "input.csv")
    np.save(tmp_path / "expected.npy", fitted.transform(table))
    checkout.root.rename(tmp_path / "moved")
    script = """
import numpy as np, pandas as pd
from ballet.pipeline import FeaturePipeline
values = FeaturePipeline.load("saved").transform(pd.read_csv("input.csv"))
np.testing.assert_array_equal(values, np.load("expected.npy"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    files = read_archive(tmp_path / "saved")
    assert [name for name, content in files.items() if SECRET.encode() in content] == []
    assert b"load_bytecode" not in files["state.pickle"]


@pytest.mark.parametrize("is_installed", [False, True])
def test_training_table_and_unused_tables_are_not_stored(checkout, tmp_path, monkeypatch, is_installed):
    checkout.write(
        "user_a/feature_age.py",
        create_feature_source('"age", None, name="data", description="data/private.csv"'),
    )
    checkout.configure(data={"env": "HOMES_TABLE"})
    create_houses(40).to_csv(checkout.root / "data/private.csv", index=False)
    (checkout.root / "data/unused.csv").write_text(SECRET)
    root = checkout.root
    if is_installed:
        root = shutil.copytree(checkout.root / "src/homes", tmp_path / "site-packages/homes")
        for name in ("data", "ballet.yml"):
            shutil.move(checkout.root / name, root)
    monkeypatch.setenv("HOMES_TABLE", str(root / "data/private.csv"))
    project = Project.of_package(root / "__init__.py") if is_installed else Project(root)
    project.pipeline().fit(*project.load_data()).save(tmp_path / "saved")
    assert [name for name in read_archive(tmp_path / "saved") if name.endswith(".csv")] == []


def test_rows_of_an_unused_side_table_are_not_stored(tmp_path):
    tables = {
        "towns": pd.DataFrame({"town": ["north"], "tax": [1.5]}),
        "owners": pd.DataFrame({"name": [SECRET], "income": [1]}),
    }
    feature = Feature(["town"], Feature("town", [Lookup("towns", "tax"), NullFiller()]))
    fitted = FeaturePipeline([feature], tables=tables).fit(table := create_houses(40))
    fitted.save(tmp_path / "saved")
    loaded = FeaturePipeline.load(tmp_path / "saved")
    assert SECRET.encode() not in b"".join(read_archive(tmp_path / "saved").values())
    assert [len(pipeline.tables["owners"]) for pipeline in (fitted, loaded)] == [1, 0]
    assert len(loaded.tables["towns"]) == 1
    np.testing.assert_array_equal(loaded.with_tables(tables).transform(table), fitted.transform(table))
