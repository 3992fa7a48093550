"""The fake server's HTTP layer: the API under /api/v3 as on GitHub Enterprise, git push, and file storage."""

import base64
import gzip
import json
import secrets
import sys
import threading
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.github_app.fake_github import (  # noqa: F401 (importing them populates ROUTES)
    actions_routes,
    git_routes,
    pull_routes,
    release_routes,
    settings_routes,
)
from tests.github_app.fake_github.routing import ROUTES, RequestContext
from tests.github_app.fake_github.serializers import Serializers
from tests.github_app.fake_github.state import APP_BOT, Actor, ApiError, GitHubState


@cache
def get_app_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@dataclass
class RequestRecord:
    method: str
    template: str
    path: str
    login: str | None
    query: dict
    body: object
    status: int = 0
    response_body: object = None


class FakeGitHub(GitHubState):
    """A fake GitHub server that stores its repositories in `directory`.

    `before_hooks` and `after_hooks` are called with the `RequestRecord` before and after the route's handler,
    and may raise `ApiError`.
    """

    def __init__(self, directory):
        super().__init__(directory)
        self.max_page_size, self.max_tree_entries = 100, 100_000
        self.files_by_signature, self.manifests = {}, {}
        self.request_log, self.before_hooks, self.after_hooks = [], [], []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.serializers = Serializers(f"http://127.0.0.1:{self._server.server_port}")
        self.api_url = self.serializers.api_url

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    @property
    def app_pem(self):
        key_format = serialization.PrivateFormat.TraditionalOpenSSL
        return (
            get_app_key()
            .private_bytes(serialization.Encoding.PEM, key_format, serialization.NoEncryption())
            .decode()
        )

    def add_one_shot_hook(self, hooks, method, template_suffix, action):
        """Add a hook to `hooks` that calls `action` at the first request matching `method` and `template_suffix`."""

        def run_action_once(record):
            if record.method == method and record.template.endswith(template_suffix):
                hooks.remove(run_action_once)
                action()

        hooks.append(run_action_once)

    def list_write_requests(self):
        return [
            record
            for record in self.request_log
            if record.method != "GET" and "access_tokens" not in record.path
        ]

    def handle_api_request(self, method, path, query, authorization, body):
        for route in ROUTES:
            if route.method == method and (match := route.pattern.fullmatch(path)):
                break
        else:
            raise AssertionError(f"The fake server has no route for {method} {path}")
        actor = self._authenticate_actor(path, authorization)
        record = RequestRecord(method, route.template, path, actor and actor.login, query, body)
        self.request_log.append(record)
        request, arguments = RequestContext(self, actor, path, query, body), match.groupdict()
        if actor and actor.permissions is None:
            request.headers["X-OAuth-Scopes"] = actor.scopes
        for hook in list(self.before_hooks):
            hook(record)
        try:
            if "repo" in arguments:
                request.repo = self.repos.get(f"{arguments.pop('owner')}/{arguments.pop('repo')}".lower())
                self._authorize_request(request, route)
            record.status, record.response_body = route.handler(request, **arguments)
        except ApiError as error:
            record.status, record.response_body = error.status, {"message": error.message}
        for hook in list(self.after_hooks):
            hook(record)
        return record.status, record.response_body, request.headers

    def _authenticate_actor(self, path, authorization):
        credential = authorization.rpartition(" ")[2]
        if path.startswith("/app-manifests/"):
            return None
        if path.startswith("/app"):
            try:
                key = jwt.Key.load(get_app_key().public_key(), "RS256")
                claims = jwt.decode(credential, key, ["RS256"], issuer="7")
            except jwt.InvalidTokenError:
                raise ApiError(401, "A JSON web token could not be decoded") from None
            assert claims["exp"] - claims["iat"] <= 660
            return Actor(APP_BOT, {})
        if credential not in self.actors:
            raise ApiError(401, "Bad credentials")
        return self.actors[credential]

    def _authorize_request(self, request, route):
        actor = request.actor
        if request.repo is None or actor.installation not in (None, request.repo.installation):
            raise ApiError(404, "Not Found")
        sufficient_levels = ("read", "write") if route.method == "GET" else ("write",)
        is_restricted = actor.permissions is not None and route.permission
        if is_restricted and actor.permissions.get(route.permission) not in sufficient_levels:
            raise ApiError(403, "Resource not accessible by integration")

    def receive_pack(self, path, authorization, body):
        name, _, endpoint = path.lstrip("/").partition(".git/")
        repo = self.repos[name.lower()]
        actor = self.actors.get(base64.b64decode(authorization.rpartition(" ")[2]).decode().partition(":")[2])
        if actor is None or (actor.permissions or {"contents": "write"}).get("contents") != "write":
            raise ApiError(403, "Permission denied")
        command = ["receive-pack", "--stateless-rpc", str(repo.store.path)]
        if endpoint == "info/refs":
            references = repo.store.run_git(*command, "--advertise-refs")
            content_type = "application/x-git-receive-pack-advertisement"
            return 200, b"001f# service=git-receive-pack\n0000" + references, {"Content-Type": content_type}
        previous_tips = repo.store.list_branches()
        report = repo.store.run_git(*command, stdin=body)
        for branch, commit in repo.store.list_branches().items():
            if not previous_tips:
                repo.default_branch = branch
            if previous_tips.get(branch) != commit:
                self.update_branch(repo, branch, commit, actor.login)
        return 200, report or b"", {"Content-Type": "application/x-git-receive-pack-result"}

    def download_file(self, query, authorization):
        if authorization:
            raise ApiError(403, "The storage host accepts no Authorization header")
        for hook in list(self.before_hooks):
            hook(RequestRecord("GET", "/storage/file", "/storage/file", None, query, None))
        return 200, self.files_by_signature[query["signature"]], {}

    def download_public_asset(self, path):
        """Serve an asset's browser URL, which accepts no token and so hides a private repository's assets."""
        name, _, location = path.lstrip("/").partition("/releases/download/")
        repo = self.repos[name.lower()]
        for release in () if repo.private else repo.releases:
            for asset in release["assets"]:
                if f"{release['tag_name']}/{asset['name']}" == location and not release["draft"]:
                    return 200, asset["content"], {}
        raise ApiError(404, "Not Found")

    def register_app(self, query, body):
        code = secrets.token_hex()
        manifest = self.manifests[code] = json.loads(dict(parse_qsl(body.decode()))["manifest"])
        return 302, None, {"Location": f"{manifest['redirect_url']}?code={code}&state={query['state']}"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        github, url_parts = self.server.github, urlsplit(self.path)
        path, query = unquote(url_parts.path), dict(parse_qsl(url_parts.query))
        authorization, body = self.headers.get("Authorization", ""), self._read_body()
        try:
            with github.lock:
                if path.startswith("/api/v3/"):
                    is_upload = self.headers.get("Content-Type") == "application/octet-stream"
                    content = body if is_upload else json.loads(body or "null")
                    response = github.handle_api_request(
                        self.command, path[len("/api/v3") :], query, authorization, content
                    )
                elif path == "/storage/file":
                    response = github.download_file(query, authorization)
                elif "/releases/download/" in path:
                    response = github.download_public_asset(path)
                elif path.endswith("/settings/apps/new"):
                    response = github.register_app(query, body)
                else:
                    response = github.receive_pack(path, authorization, body)
        except ApiError as error:
            response = error.status, {"message": error.message}, error.headers
        status, content, headers = response
        if status == 0:  # Close the connection without a response.
            self.close_connection = True
            return
        if not isinstance(content, bytes):
            content = b"" if content is None else json.dumps(content).encode()
            headers = {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def _read_body(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            raise ConnectionAbortedError("The client disconnected while sending the body.")
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def log_message(self, *arguments):
        pass
