from tests.steps.conftest import houses  # noqa: F401
