import pytest
import yaml

from ballet.client.session import Session
from ballet.project import Project
from tests.conftest import create_houses


@pytest.mark.parametrize("configured_path", ["~/houses.csv", "houses.csv"])
def test_session_is_invalidated_when_the_file_in_data_env_changes(
    checkout, tmp_path, monkeypatch, configured_path
):
    """A relative path is resolved against the working directory, which is not the project's root here."""
    data_config = yaml.safe_load((checkout.root / "ballet.yml").read_text())["data"]
    checkout.configure(data=data_config | {"env": "HOMES_DATA"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HOMES_DATA", configured_path)
    monkeypatch.chdir(tmp_path)
    create_houses().to_csv("houses.csv", index=False)
    session = Session(Project(checkout.root))
    try:
        assert session.is_valid_for(Project(checkout.root))
        create_houses(300).to_csv("houses.csv", index=False)
        assert not session.is_valid_for(Project(checkout.root))
    finally:
        session.close()
