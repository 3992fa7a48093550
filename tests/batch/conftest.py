import shutil
from contextlib import nullcontext

import pytest

from ballet.cli import engineer
from tests.conftest import Checkout, create_feature_source

FEATURES = {
    "user_a/feature_size.py": create_feature_source('"size", lambda size: np.log(size), name="log size"'),
    "user_a/feature_town.py": create_feature_source('"town", OneHotEncoder()'),
    "user_b/feature_age.py": create_feature_source(
        '"age", Centered()',
        """
        class Centered(BaseTransformer):
            def fit(self, X, y=None):
                self.mean_ = X.mean()
                return self

            def transform(self, X):
                return X - self.mean_
        """,
    ),
}


@pytest.fixture(scope="session")
def project_with_features(pristine, tmp_path_factory):
    """A project with three features, one of them a contributed class. It is shared between tests: do not modify it."""
    project = Checkout(
        shutil.copytree(pristine.root, tmp_path_factory.mktemp("project_with_features") / "project")
    )
    project.accept(FEATURES)
    return project


@pytest.fixture
def run_commands_in_process(monkeypatch):
    """Run a command's body without a worker, which avoids importing scikit-learn and lets patches apply."""
    monkeypatch.setattr(engineer, "run_command", lambda function, output_path: function(nullcontext))
