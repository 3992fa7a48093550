from tests.analysis.conftest import populated_checkout, populated_project  # noqa: F401
