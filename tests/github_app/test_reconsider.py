"""`ballet reconsider` on pull requests."""

from tests.conftest import create_feature_source
from tests.github_app.conftest import ProjectFixture


def test_open_pull_requests_are_evaluated_and_committed_with_a_closing_keyword(github, checkout):
    environment = {"GITHUB_TOKEN": github.create_token("maintainer")}
    assert checkout.ballet("connect", "maintainer/homes", "--public", env=environment).status == 0
    project = ProjectFixture(github, github.repos["maintainer/homes"])
    useful = project.propose_feature("ada", "size", create_feature_source("'size', None"))
    noise = project.propose_feature("bob", "noise", create_feature_source("'noise', None"))
    foreign = project.propose_feature(
        "eve", "age", create_feature_source("'age', None"), directory="user_ada"
    )

    result = checkout.ballet("reconsider", "--pull-requests", "--apply", "--json", env=environment).json
    assert {entry["origin"]: entry["selected"] for entry in result["candidates"]} == {
        f"#{useful.number}": True,
        f"#{noise.number}": False,
        f"#{foreign.number}": False,
    }
    assert result["accepted"] == ["user_ada/feature_size.py"]
    assert (checkout.contrib / "user_ada/feature_size.py").read_text() == create_feature_source(
        "'size', None"
    )
    assert checkout.git("log", "-1", "--format=%B").endswith(f"Closes #{useful.number}")
    missing = checkout.ballet("reconsider", "--pull-request", 99, env=environment)
    assert missing.status == 2 and "404" in missing.text
