"""An S3-compatible server on loopback, which `.ci/tools` installs."""

import json
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

import pytest
import s3fs

from tests.github_app.conftest import find_executable
from tests.workers.processes import wait_until

ACCESS_KEY, SECRET_KEY = "test-access", "test-secret"
PORT_FLAGS = [
    f"{service}.port{suffix}" for service in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")
]


@contextmanager
def serve_bucket(directory):
    """Yield the URL of an empty bucket, with the variables that locate it set in the environment."""
    with ExitStack() as stack:
        ports = {
            flag: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for flag in PORT_FLAGS
        }
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {
        **ports,
        "dir": directory,
        "ip": "127.0.0.1",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.port.iceberg": 0,
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 32,
    }
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("wb"))
        command = [find_executable("weed"), "server", *(f"-{flag}={value}" for flag, value in flags.items())]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=log)).kill)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in variables.items():
            patch.setenv(name, value)
        wait_until(lambda: _is_listening(ports["s3.port"]))
        s3fs.S3FileSystem.clear_instance_cache()
        s3fs.S3FileSystem().mkdir(bucket := uuid.uuid4().hex)
        yield f"s3://{bucket}"


def _is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
