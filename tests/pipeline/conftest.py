from tests.steps.conftest import houses, price  # noqa: F401
