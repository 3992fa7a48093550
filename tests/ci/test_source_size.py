"""The source size limit applies to every interface that takes a contribution."""

import os

from ballet import Feature
from ballet.ci.structure import read_source_file
from ballet.client import Client
from ballet.lifecycle.structure import MAX_SOURCE_BYTES
from tests.conftest import create_feature_source
from tests.github_app.conftest import description, github  # noqa: F401

NAME = "user_a/feature_size.py"


def test_file_at_the_limit_is_read_and_one_more_byte_is_rejected(tmp_path):
    path = tmp_path / "feature_size.py"
    path.write_text("#" * MAX_SOURCE_BYTES)
    assert read_source_file(path, NAME, NAME) == "#" * MAX_SOURCE_BYTES
    path.write_text("#" * (MAX_SOURCE_BYTES + 1))
    assert read_source_file(path, NAME, NAME).failed_check == "structure"


def test_commands_reject_a_file_larger_than_memory_without_reading_it(checkout, tmp_path, github):  # noqa: F811
    path = tmp_path / "proposals" / NAME
    path.parent.mkdir(parents=True)
    path.write_text(create_feature_source('"size", None'))
    os.truncate(path, 10**12)  # A sparse file occupies no disk space.
    environment = {"GITHUB_TOKEN": github.create_token("maintainer")}
    assert checkout.ballet("connect", "maintainer/homes", "--public", env=environment).status == 0
    for arguments in (["validate", path], ["submit", path, "--anyway"]):
        result = checkout.ballet(*arguments, "--json", env=environment)
        assert (result.status, result.json["failed_check"]) == (1, "structure")
        assert "has 1,000,000,000,000 bytes; the limit is 1,000,000" in result.text
    assert checkout.ballet("simulate", path.parents[1], "--json").json["rejected"] == {NAME: "structure"}


def test_notebook_neither_accepts_nor_submits_an_oversized_feature(checkout):
    client, padding = Client(checkout.root), "x" * MAX_SOURCE_BYTES
    try:
        feature = Feature("size", None, description=padding)
        assert client.validate(feature).failed_check == "structure"
        submission = client.submit(feature, name="size", anyway=True)
    finally:
        client.close()
    assert not submission and "the limit is 1,000,000" in repr(submission)
    assert checkout.git("branch", "--format=%(refname:short)") == "main"
