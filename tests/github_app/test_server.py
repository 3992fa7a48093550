"""`ballet app`, tested over HTTP."""

import html
import json
import re
import socket
import threading
import time

import pytest
import requests

from ballet.github_app.scheduler import Scheduler
from tests.github_app.fake_github.app_process import WEBHOOK_SECRET, AppProcess, compute_signature, wait_until
from tests.github_app.fake_github.state import APP_BOT, ApiError


@pytest.fixture
def project(project_factory):
    project = project_factory(bot="app", auto_merge=True)
    project.repo.installation = 1
    project.complete_runs()
    return project


def test_server_accepts_signed_deliveries_and_rejects_invalid_ones_immediately(project):
    with AppProcess(project.github, python_flags=["-X", "importtime"]) as app:
        app.wait_until_idle()
        pull = project.propose_feature("ada", "a", "signals a")
        project.complete_runs()
        body = json.dumps(project.github.deliveries[-1][1]).encode()
        project.github.request_log.clear()

        for invalid_signature in (
            compute_signature(body, "another secret"),
            compute_signature(body + b" "),
            "sha256=\xe9",
            "",
        ):
            assert app.post_delivery(body, **{"X-Hub-Signature-256": invalid_signature}).status_code == 401
        for malformed_body in (
            b"{",
            b"[]",
            b"\xff",
            b"[" * 100_000,
            b'{"repository": {"id": 1, "full_name": "../x?"}}',
        ):
            assert app.post_delivery(malformed_body).status_code == 400
        assert app.post_delivery(b'{"zen": "Hello"}', "ping").status_code == 200
        assert app.session.get(f"{app.url}/webhook").status_code == 405
        assert send_partial_request(app, "Content-Length: 30000000\r\n\r\n") == 413
        chunk = "100000\r\n" + "x" * 2**20 + "\r\n"
        assert send_partial_request(app, "Transfer-Encoding: chunked\r\n\r\n" + chunk * 6) == 413
        assert app.get_backlog_size() == 0 and not project.github.request_log

        assert app.post_delivery(body).status_code == 202
        app.wait_until_idle()
        assert pull.outcome == "merged" and pull.comments[0]["author"] == APP_BOT

        assert "maintainer/homes#1: merged as" in app.log
        assert not any(
            secret in app.log for secret in (WEBHOOK_SECRET, "PRIVATE KEY", *project.github.actors)
        )
        imported_modules = set(re.findall(r"^import time:.*\| +(\w+)", app.log, re.MULTILINE))
        assert "github" in imported_modules and not imported_modules & {"numpy", "pandas", "sklearn", "homes"}


def send_partial_request(app, request_suffix):
    """Send `app` an incomplete request that ends with `request_suffix`, and return the response status."""
    host, port = app.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        request_prefix = (
            f"POST /webhook HTTP/1.1\r\nHost: {host}\r\nX-Hub-Signature-256: {compute_signature(b'')}\r\n"
        )
        connection.sendall((request_prefix + request_suffix).encode())
        return int(connection.recv(100).split()[1])


def test_lost_events_revoked_tokens_and_rate_limits_only_delay_the_merge(project):
    github, request_times = project.github, []

    def raise_rate_limit():
        request_times.append(time.monotonic())
        github.add_one_shot_hook(
            github.before_hooks, "GET", "/{repo}", lambda: request_times.append(time.monotonic())
        )
        raise ApiError(403, "You have exceeded a secondary rate limit.", retry_after=1)

    existing_pull = project.propose_feature("ada", "a", "signals a")
    project.complete_runs()
    github.add_one_shot_hook(github.before_hooks, "PUT", "/merge", raise_rate_limit)
    with AppProcess(github, "--sweep", "0.3"):
        wait_until(lambda: existing_pull.outcome == "merged")
        assert request_times[1] - request_times[0] >= 1
        with github.lock:
            github.actors.clear()
            undelivered_pull = project.propose_feature("ada", "b", "signals b")
            project.complete_runs()
        wait_until(lambda: undelivered_pull.outcome == "merged")


def test_jobs_with_the_same_key_are_coalesced_and_never_concurrent():
    started_event, release_event, job_keys = threading.Event(), threading.Event(), []

    def run_job(key, retry_count):
        job_keys.append(key)
        started_event.set()
        if key == "busy":
            release_event.wait(30)

    scheduler = Scheduler(run_job, thread_count=3)
    scheduler.start()
    scheduler.enqueue_job("busy")
    started_event.wait(30)
    for key in ["busy"] * 50 + ["other"]:
        scheduler.enqueue_job(key)
    wait_until(lambda: "other" in job_keys)
    assert job_keys == ["busy", "other"]
    release_event.set()
    wait_until(lambda: scheduler.get_backlog_size() == 0)
    scheduler.stop()
    assert job_keys == ["busy", "other", "busy"]


def test_new_job_cancels_the_retry_delay():
    retry_counts = []
    scheduler = Scheduler(lambda key, retry_count: retry_counts.append(retry_count) or 3600, thread_count=1)
    scheduler.start()
    for job_count in (1, 2):
        scheduler.enqueue_job("repository")
        wait_until(lambda job_count=job_count: len(retry_counts) == job_count)
    scheduler.stop()
    assert retry_counts == [0, 0]


@pytest.mark.parametrize(
    ("key", "message"), [("", "Set BALLET_APP_PRIVATE_KEY"), ("key.pem", "the text of the app's .pem file")]
)
def test_missing_or_invalid_credentials_are_named_in_the_error(github, ballet, key, message):
    env = {"BALLET_APP_ID": "7", "BALLET_APP_PRIVATE_KEY": key, "BALLET_WEBHOOK_SECRET": "s"}
    result = ballet("app", "serve", env=env)
    assert result.status == 2 and message in result.text


def test_app_is_registered_from_its_manifest(github, ballet, tmp_path, monkeypatch):
    manifests = []

    def simulate_browser(page_url):
        assert requests.get(page_url.partition("?")[0] + "?code=unused&state=invalid").status_code == 403
        action, value = re.search(r'action="(.*?)".*value="(.*?)"', requests.get(page_url).text).groups()
        manifests.append(json.loads(html.unescape(value)))
        assert action.startswith(f"{github.serializers.web_url}/organizations/lab/settings/apps/new?state=")
        assert "registered" in requests.post(action, {"manifest": html.unescape(value)}).text

    monkeypatch.setattr("click.launch", simulate_browser)
    result = ballet("app", "register", "--url", "https://bot.example.org/", "--org", "lab", cwd=tmp_path)
    directory = tmp_path / "ballet-app"
    assert result.status == 0 and "from-manifest" not in result.text
    assert manifests[0]["hook_attributes"] == {"url": "https://bot.example.org/webhook"}
    assert "workflows" not in manifests[0]["default_permissions"]
    assert "BALLET_WEBHOOK_SECRET=from-manifest\n" in (directory / "app.env").read_text()
    assert (directory / "private-key.pem").read_text() == github.app_pem
    assert {file.stat().st_mode & 0o077 for file in directory.iterdir()} == {0}
    assert "is not empty" in ballet("app", "register", "--url", "https://bot.example.org", cwd=tmp_path).text
