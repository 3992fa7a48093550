import shutil

import pytest

from ballet.evidence import Removal
from ballet.lifecycle.messages import format_removal_message
from tests.conftest import Checkout, create_feature_source

MARKUP = '</script><img src=x onerror="window.injected=1"> $x$ {{ 7 * 7 }}'
SIZE, LOG_SIZE = "user_ada/feature_size.py", "user_bob/feature_size_again.py"
AGE, TOWN, OLD = "user_cy/feature_age.py", "user_cy/feature_town.py", "user_bob/feature_old.py"


@pytest.fixture(scope="session")
def populated_project(pristine, tmp_path_factory):
    """A shared, read-only project with four features, of which two are redundant, and one pruned feature."""
    project = Checkout(shutil.copytree(pristine.root, tmp_path_factory.mktemp("populated") / "project"))
    project.accept({SIZE: create_feature_source('"size", None, name="Size", description="Floor space."')})
    project.accept({OLD: create_feature_source('"age", lambda age: age > 45, name="Old"')})
    project.accept({LOG_SIZE: create_feature_source('"size", np.log')})
    project.accept({AGE: create_feature_source(f'"age", None, name={MARKUP!r}, description={MARKUP!r}')})
    project.git("switch", "-qc", "removal")
    (project.contrib / OLD).unlink()
    project.commit(
        format_removal_message([Removal(name=OLD, redundant_with=[AGE], summary="It adds 0.0123%.")])
    )
    project.git("switch", "-q", "-")
    project.git("merge", "--no-ff", "-qm", "Merge pull request", "removal")
    project.accept({TOWN: create_feature_source('["town"], OneHotEncoder(), name="Town"')})
    return project


@pytest.fixture
def populated_checkout(populated_project, tmp_path):
    """A writable copy of `populated_project`."""
    return Checkout(shutil.copytree(populated_project.root, tmp_path / "populated"))
