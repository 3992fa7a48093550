"""Runs `ballet app serve` in a subprocess, and sends it webhook deliveries as GitHub does."""

import hashlib
import hmac
import json
import os
import re
import subprocess
import sys
import time
import uuid

import requests

WEBHOOK_SECRET = "a webhook secret"


def compute_signature(body, secret=WEBHOOK_SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout_seconds} s."
        time.sleep(0.02)
    return result


class AppProcess:
    def __init__(self, github, *flags, python_flags=()):
        self.github, self.session = github, requests.Session()
        self.log_file = github.directory / f"app-{next(github.ids)}.log"
        environment = os.environ | {
            "BALLET_APP_ID": "7",
            "BALLET_APP_PRIVATE_KEY": github.app_pem,
            "BALLET_WEBHOOK_SECRET": WEBHOOK_SECRET,
            "GITHUB_API_URL": github.api_url,
        }
        command = [sys.executable, *python_flags, "-m", "ballet", "app", "serve", "--port", "0", *flags]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.url = wait_until(self._parse_url)
        self.wait_until_idle(max_backlog_size=sys.maxsize)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    @property
    def log(self):
        return self.log_file.read_text()

    def _parse_url(self):
        assert self.process.poll() is None, self.log
        result = re.search(r"Listening on (\S+)/webhook", self.log)
        return result and result[1]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.session.close()

    def post_delivery(self, body, event="workflow_run", session=None, **headers):
        default_headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": str(uuid.uuid4())}
        headers = default_headers | (headers or {"X-Hub-Signature-256": compute_signature(body)})
        return (session or self.session).post(f"{self.url}/webhook", data=body, headers=headers, timeout=30)

    def send_deliveries(self):
        """Send the pending webhook events, and return their count."""
        with self.github.lock:
            deliveries, self.github.deliveries = self.github.deliveries, []
        for event, payload in deliveries:
            assert self.post_delivery(json.dumps(payload).encode(), event).ok
        return len(deliveries)

    def get_backlog_size(self):
        return self.session.get(f"{self.url}/health", timeout=30).json()["backlog"]

    def wait_until_idle(self, max_backlog_size=0):
        wait_until(lambda: self.get_backlog_size() <= max_backlog_size)
