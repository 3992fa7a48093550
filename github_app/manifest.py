"""App registration: a loopback page posts the manifest to GitHub, which redirects back with a code."""

import html
import json
import os
import secrets
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from github import Github

from ballet.errors import BalletError
from ballet.github_app.client import Host, translate_errors

# GitHub requires the manifest flow to complete within one hour.
REGISTRATION_TIMEOUT_SECONDS = 3600
ENV_FILE, KEY_FILE = "app.env", "private-key.pem"
# The `workflows` permission is omitted, so the app cannot merge a change to a workflow file.
PERMISSIONS = {"actions": "write", "contents": "write", "metadata": "read", "pull_requests": "write"}


def build_manifest(name: str, url: str, redirect_url: str) -> dict[str, Any]:
    """Return the manifest of the app `name`, whose server is at `url`."""
    url = url.rstrip("/").removesuffix("/webhook")
    return {
        "name": name,
        "url": url,
        "hook_attributes": {"url": f"{url}/webhook"},
        "redirect_url": redirect_url,
        "public": False,
        "default_permissions": PERMISSIONS,
        "default_events": ["pull_request", "push", "workflow_run"],
    }


def register_app(
    host: Host,
    name: str,
    url: str,
    organization: str | None,
    output_directory: Path,
    open_page: Callable[[str], None],
) -> str:
    """Register the app `name`, save its credentials in `output_directory`, and return its installation URL.

    `open_page` is called with the URL that the user must open in a browser.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise BalletError(
            f"{output_directory} is not empty. Specify a new directory for the app's credentials."
        )
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    owner_path = f"/organizations/{quote(organization)}" if organization else ""
    code = _receive_registration_code(f"{host.web_url}{owner_path}/settings/apps/new", name, url, open_page)
    with translate_errors("finish the registration"), Github(**host.get_client_options()) as client:
        # PyGithub has no method for this endpoint.
        _, app = client.requester.requestJsonAndCheck("POST", f"/app-manifests/{quote(code)}/conversions")
    settings = {
        "BALLET_APP_ID": app["id"],
        "BALLET_WEBHOOK_SECRET": app["webhook_secret"],
        "GITHUB_API_URL": host.api_url,
    }
    files = {
        ".gitignore": "*\n",
        ENV_FILE: "".join(f"{key}={value}\n" for key, value in settings.items()),
        KEY_FILE: app["pem"],
    }
    for file_name, text in files.items():
        with open(
            output_directory / file_name, "x", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(text)
    return f"{app['html_url']}/installations/new"


def _receive_registration_code(form_url: str, name: str, url: str, open_page: Callable[[str], None]) -> str:
    """Serve a form that posts the manifest to `form_url`, and return the code from GitHub's redirect."""
    state = secrets.token_urlsafe()
    codes: SimpleQueue[str] = SimpleQueue()

    class RegistrationHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = parse_qs(urlsplit(self.path).query)
            if query.get("state") != [state]:
                self.send_error(403, "Open the address that the terminal shows")
                return
            content = "The app is registered. Go back to the terminal."
            if "code" not in query:
                document = html.escape(json.dumps(build_manifest(name, url, redirect_url)))
                content = (
                    f'<form method="post" action="{html.escape(form_url)}?state={state}">'
                    f'<input type="hidden" name="manifest" value="{document}">'
                    "<button>Register the app on GitHub</button></form>"
                )
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"<!doctype html><title>Ballet</title>{content}".encode())
            if "code" in query:
                codes.put(query["code"][0])

        def log_message(self, format: str, *args: Any) -> None:
            """Disable request logging: the URL contains the code, which can be exchanged for the private key."""

    with ThreadingHTTPServer(("127.0.0.1", 0), RegistrationHandler) as server:
        redirect_url = f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            open_page(f"{redirect_url}?state={state}")
            return codes.get(timeout=REGISTRATION_TIMEOUT_SECONDS)
        except Empty:
            raise BalletError("The registration timed out after one hour. Start it again.") from None
        finally:
            server.shutdown()
