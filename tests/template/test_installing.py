"""A rendered project installs from its own files. .ci/packaging does the same with all dependencies."""

import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ballet.runtime import distribution
from tests.conftest import create_feature_source

ROOT = Path(__file__).parents[2]
CONSUMER_SCRIPT = """
import pickle, ballet, homes
from homes.load_data import load_data
X, y = load_data()
fitted = pickle.loads(pickle.dumps(homes.pipeline().fit(X, y)))
print(ballet.__file__, homes.__file__, fitted.transform(X.head(1).assign(town="new")).shape)
"""


def test_a_consumer_needs_neither_the_checkout_nor_git(checkout, tmp_path):
    checkout.accept(
        {
            "user_a/feature_size.py": create_feature_source('"size", lambda size: size**2'),
            "user_a/feature_town.py": create_feature_source('"town", OneHotEncoder()'),
        }
    )
    (framework,) = (checkout.root / "vendor").iterdir()
    site_packages = tmp_path / "site-packages"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--no-compile", "--target", site_packages, checkout.root, framework], check=True)
    assert framework.name.replace("+", "%2B") in next(
        site_packages.glob("homes-*/METADATA")
    ).read_text().replace("+", "%2B")
    assert "Requires-Dist: pandas" in next(site_packages.glob("ballet_features-*/METADATA")).read_text()
    checkout.root.rename(tmp_path / "moved")
    environment = os.environ | {"PYTHONPATH": str(site_packages), "PATH": ""}
    completed = subprocess.run(
        [sys.executable, "-c", CONSUMER_SCRIPT], cwd="/", env=environment, capture_output=True, text=True
    )
    assert completed.stdout.count(str(site_packages)) == 2 and "(1, 5)" in completed.stdout, completed.stderr
    assert list(site_packages.glob("ballet/template/project/*/.github/workflows/*.yml"))


def test_dependencies_include_what_the_model_and_the_data_need(checkout):
    def list_requirements():
        metadata = {"dynamic": []}
        hook = runpy.run_path(checkout.root / "hatch_build.py")["Dependencies"]
        hook(str(checkout.root), {}).update(metadata)
        return [Requirement(line) for line in metadata["dependencies"]]

    assert [(entry.name, entry.extras) for entry in list_requirements()] == [("ballet-features", set())]
    checkout.configure(model={"estimator": "xgboost"}, data={"url": "s3://bucket/t.csv", "sha256": "a" * 64})
    framework, *libraries = list_requirements()
    assert framework.extras == {"s3"}
    assert sum(entry.name.startswith("xgboost") and entry.marker.evaluate() for entry in libraries) == 1


def test_a_framework_installed_from_a_git_url_is_vendored(tmp_path, monkeypatch):
    dist_info = tmp_path / "ballet_features-0.2.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: ballet-features\nVersion: 0.2.0\n")
    (dist_info / "direct_url.json").write_text(
        '{"url": "https://example.org/ballet.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}'
    )
    monkeypatch.syspath_prepend(tmp_path)
    requirement, files = distribution.create_requirement()
    assert requirement.endswith(".whl") and list(files) == [requirement.removeprefix("./")]


def test_install_command_for_an_extra_does_not_download_ballet():
    command = distribution.get_install_command("learn")
    assert "torch" in command and "ballet" not in command


def test_pins_follow_newer_installed_versions_but_not_older_ones(tmp_path, monkeypatch):
    for name, version in [("newer", "2.10+cpu"), ("older", "1.0")]:
        (dist_info := tmp_path / f"{name}-{version}.dist-info").mkdir()
        (dist_info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    pins = distribution.get_installed_pins("# A comment\nnewer==2.9\nolder==2.9\nabsent==2.9\n")
    assert pins == ["newer==2.10", "older==2.9", "absent==2.9"]


def test_every_dependency_is_pinned_and_its_lower_bound_is_the_tested_version():
    lines = (ROOT / "template/constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert not [name for name in pins if name.startswith(("nvidia-", "cuda-", "triton"))]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            tested_version = Version(pins[canonicalize_name(requirement.name)])
            bounds = {Version(bound.version) for bound in requirement.specifier if bound.operator == ">="}
            assert bounds <= {tested_version} and tested_version in requirement.specifier, requirement
