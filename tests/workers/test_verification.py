"""The notebook client verifies a generated file in a worker, under the project's limits."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from ballet import Feature, Project
from ballet.client.capture import CaptureError
from ballet.client.session import Session
from ballet.client.verification import verify_source
from tests.conftest import create_feature_source


def test_timeout_crash_and_exit_are_reported(checkout):
    checkout.configure(limits={"seconds": 2})
    expected_messages = {
        "time.sleep(600)": "time limit of 2 seconds",
        "ctypes.string_at(0)": "SIGSEGV",
        "sys.exit(0)": "SystemExit",
        "1 / 0": "ZeroDivisionError",
    }
    with closing(Session(Project(checkout.root))) as session:
        for expression, expected_message in expected_messages.items():
            source = create_feature_source(f'"size", lambda size: {expression}', "import ctypes, sys, time")
            with pytest.raises(CaptureError, match=f"fails in a fresh process.*{expected_message}"):
                verify_source(
                    session,
                    "user_a/feature_x.py",
                    Feature("size", None),
                    SimpleNamespace(source=source, notes=[]),
                )
