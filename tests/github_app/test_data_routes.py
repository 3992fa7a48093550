"""Tables outside git: their upload by `connect`, and their download by workflows and contributors."""

import fsspec
import pytest

from ballet.github_app import uploads
from ballet.project import Project
from ballet.tables import importing
from tests.conftest import create_houses, create_project
from tests.github_app.fake_github.state import ApiError


@pytest.fixture
def private_checkout(github, checkout, monkeypatch, tmp_path):
    """A project whose table is private, with the maintainer's token and variable set."""
    (checkout.root / "data/table.csv").rename(tmp_path / "my table.csv")
    checkout.configure(data={"env": "HOMES_DATA"})
    checkout.git("checkout", "-q", "--orphan", "clean")
    checkout.commit()
    checkout.git("branch", "--move", "--force", "main")
    monkeypatch.setenv("HOMES_DATA", str(tmp_path / "my table.csv"))
    monkeypatch.setenv("GITHUB_TOKEN", github.create_token("maintainer"))
    monkeypatch.setenv("BALLET_CACHE_DIR", str(tmp_path / "cache"))
    return checkout


def test_large_table_is_uploaded_by_default_and_needs_no_token(github, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "MAX_COMMITTED_BYTES", 100)
    monkeypatch.setenv("GITHUB_TOKEN", github.create_token("maintainer"))
    monkeypatch.setenv("HOMES_DATA", "")
    checkout = create_project(tmp_path, create_houses(), "price", "--github", "maintainer/homes", "--public")
    monkeypatch.delenv("HOMES_DATA")
    monkeypatch.delenv("GITHUB_TOKEN")
    project, repo = Project(checkout.root), github.repos["maintainer/homes"]
    assert len(project.read_data()[0]) == 400 and project.config.data.publishable
    assert {run.sha for run in repo.runs} == {repo.tip} == {checkout.git("rev-parse", "HEAD")}
    assert "# Or: commit, none." in (checkout.root / "ballet.yml").read_text()


def test_connect_stops_before_any_write_without_a_route(github, private_checkout, monkeypatch):
    def get_error(*flags):
        result = private_checkout.ballet("connect", "maintainer/homes", *flags)
        assert result.status == 2 and "HOMES_DATA" in result.text and not github.list_write_requests()
        return result.text

    assert "--private --upload-data" in get_error("--private")
    assert "never uploaded to a public repository" in get_error("--public", "--upload-data")
    monkeypatch.setattr(uploads, "MAX_ASSET_BYTES", 100)
    assert "per release asset" in get_error("--private", "--upload-data")
    monkeypatch.delenv("HOMES_DATA")
    assert "Set the environment variable" in get_error("--private", "--upload-data")

    workflow = private_checkout.root / ".github/workflows/validate.yml"
    workflow.write_text(workflow.read_text().replace("ubuntu-latest # Reads", "lab-runner # Reads"))
    assert private_checkout.ballet("connect", "maintainer/homes", "--private").status == 0
    assert not github.repos["maintainer/homes"].releases


def test_private_table_is_uploaded_once_per_version(github, private_checkout, monkeypatch, tmp_path):
    def run_connect(*flags):
        return private_checkout.ballet("connect", "maintainer/homes", "--private", *flags).status

    def fail_request():
        raise ApiError(502, "Bad Gateway")

    github.add_one_shot_hook(github.before_hooks, "POST", "/assets", fail_request)
    assert [run_connect("--upload-data"), run_connect("--upload-data"), run_connect()] == [2, 0, 0]
    repo = github.repos["maintainer/homes"]
    assert len(repo.releases) == 1
    create_houses(50).to_csv(tmp_path / "my table.csv", index=False)
    assert [run_connect(), run_connect("--upload-data"), len(repo.releases)] == [2, 0, 2]

    monkeypatch.delenv("HOMES_DATA")
    assert "ballet download-data" in private_checkout.ballet("features").text
    assert private_checkout.ballet("download-data").status == 0
    project = Project(private_checkout.root)
    assert len(project.read_data()[0]) == 50 and project.config.data.private


@pytest.mark.parametrize(("name", "is_remote"), [("parts", False), ("parts", True), ("my table.csv", True)])
def test_directory_or_remote_table_is_uploaded(
    github, private_checkout, monkeypatch, tmp_path, name, is_remote
):
    create_houses().to_parquet(tmp_path / "parts", partition_cols=["town"])
    location = str(tmp_path / name)
    if is_remote:
        location = f"memory://{tmp_path.name}/{name}"
        fsspec.filesystem("memory").put(str(tmp_path / name), location, recursive=True)
    monkeypatch.setenv("HOMES_DATA", location)
    for _ in range(2):
        assert (
            private_checkout.ballet("connect", "maintainer/homes", "--private", "--upload-data").status == 0
        )
    expected_table = Project(private_checkout.root).read_data()[0]
    monkeypatch.delenv("HOMES_DATA")
    assert private_checkout.ballet("download-data").status == 0
    assert Project(private_checkout.root).read_data()[0].equals(expected_table)
    assert len(github.repos["maintainer/homes"].releases) == 1


@pytest.mark.parametrize("name", ["HOMES_DATA", "WAREHOUSE_URL"])
def test_missing_variable_is_named_although_errors_are_redacted(
    private_checkout, monkeypatch, tmp_path, name
):
    monkeypatch.delenv(name, raising=False)
    if name == "WAREHOUSE_URL":
        (private_checkout.root / "src/homes/load_data.py").write_text(f"import os\nos.environ[{name!r}]")
    environment = {"RUNNER_TEMP": str(tmp_path), "SURVEY_DIGEST": "0"}
    result = private_checkout.ballet("actions", "prune", env=environment)
    assert result.status == 2 and "withheld" in result.text and f"on this runner: {name}." in result.text


def test_second_directory_is_uploaded_when_the_first_is_unchanged(
    github, private_checkout, monkeypatch, tmp_path
):
    private_checkout.configure(data={"env": "HOMES_DATA", "tables": {"towns": {"env": "HOMES_TOWNS"}}})
    for variable in ("HOMES_DATA", "HOMES_TOWNS"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    create_houses().to_parquet(tmp_path / "HOMES_DATA", partition_cols=["town"])
    for row_count in (40, 50):
        create_houses(row_count).to_parquet(tmp_path / "HOMES_TOWNS", partition_cols=["town"])
        result = private_checkout.ballet("connect", "maintainer/homes", "--private", "--upload-data")
        assert result.status == 0, result.text
    assert len(github.repos["maintainer/homes"].releases) == 3
