"""The GitHub API client: host and token resolution, and error classification."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from urllib3 import Retry

from ballet.errors import BalletError

PUBLIC_HOST = "github.com"
# GitHub's documented minimum delay after a secondary rate limit that has no Retry-After header.
SECONDARY_RATE_LIMIT_SECONDS = 60.0
API_ERRORS = (GithubException, requests.RequestException)

# A failed write may still have been applied, so only GET requests are retried automatically.
READ_RETRY = Retry(
    total=4,
    allowed_methods={"GET"},
    status_forcelist={500, 502, 503, 504},
    backoff_factor=0.1,
    raise_on_status=False,
    respect_retry_after_header=False,
)


@dataclass(frozen=True)
class Host:
    """A GitHub server, identified by the base URL of its REST API."""

    api_url: str

    @classmethod
    def from_environment(cls, name: str | None = None) -> Host:
        """Resolve the host from GITHUB_API_URL, the host `name`, GH_HOST or github.com, in that order."""
        if api_url := os.environ.get("GITHUB_API_URL"):
            return cls(api_url.rstrip("/"))
        name = name or os.environ.get("GH_HOST") or PUBLIC_HOST
        if name == PUBLIC_HOST or name.endswith(".ghe.com"):
            return cls(f"https://api.{name}")
        return cls(f"https://{name}/api/v3")

    @property
    def web_url(self) -> str:
        parts = urlsplit(self.api_url)
        return f"{parts.scheme}://{parts.netloc if parts.path else parts.netloc.removeprefix('api.')}"

    @property
    def name(self) -> str:
        return urlsplit(self.web_url).netloc

    def get_token(self) -> str:
        """Return the user's token for this host, from the environment or from `gh`.

        Environment tokens are used only for github.com or a host that the environment names, so they are
        never sent to a host that only a git remote names.
        """
        trusted_names = (PUBLIC_HOST, os.environ.get("GH_HOST"))
        is_trusted_host = "GITHUB_API_URL" in os.environ or self.name in trusted_names
        variables = ["GH_TOKEN", "GITHUB_TOKEN"] if is_trusted_host else []
        if is_trusted_host and self.name != PUBLIC_HOST:
            variables.insert(0, "GH_ENTERPRISE_TOKEN")
        token = next((os.environ[name] for name in variables if os.environ.get(name)), "")
        if not token and shutil.which("gh"):
            command = ["gh", "auth", "token", "--hostname", self.name]
            token = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        token = token.strip()
        if not token:
            required_variables = (
                "GITHUB_TOKEN" if is_trusted_host else f"GH_HOST={self.name} and GH_ENTERPRISE_TOKEN"
            )
            raise BalletError(
                f"There is no token for {self.name}. Run `gh auth login --hostname {self.name}`, "
                f"or set {required_variables} to a token with the scopes `repo` and `workflow`."
            )
        if not (token.isascii() and token.isprintable()):
            # The HTTP library's error message would include the token.
            raise BalletError(
                f"The token for {self.name} contains a line break or another invalid character."
            )
        return token

    def get_client_options(self) -> dict[str, Any]:
        """Return PyGithub's options. Throttling is off, because callers honor GitHub's rate limit headers."""
        return {
            "base_url": self.api_url,
            "user_agent": "ballet",
            "per_page": 100,
            "retry": READ_RETRY,
            "seconds_between_requests": 0,
            "seconds_between_writes": 0,
            "lazy": True,
        }

    def create_client(self, token: str | None = None) -> Github:
        return Github(auth=Auth.Token(token or self.get_token()), **self.get_client_options())


def get_rate_limit_delay(error: Exception) -> float | None:
    """Return the required delay in seconds if `error` is a rate limit, and otherwise None."""
    if not isinstance(error, GithubException):
        return None
    headers = error.headers or {}
    if error.status in (403, 429) and headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if not (isinstance(error, RateLimitExceededException) or error.status == 429):
        return None
    if headers.get("x-ratelimit-remaining") == "0":
        return max(float(headers.get("x-ratelimit-reset", 0)) - time.time(), 0) + 1
    return SECONDARY_RATE_LIMIT_SECONDS


def is_transient(error: Exception) -> bool:
    """Return whether the request that raised `error` may succeed when retried."""
    if isinstance(error, GithubException):
        return error.status >= 500 or get_rate_limit_delay(error) is not None
    return isinstance(error, requests.RequestException)


def is_permanent_error(error: GithubException, *statuses: int) -> bool:
    """Return whether `error` has one of the HTTP `statuses` and is not transient."""
    return error.status in statuses and not is_transient(error)


def format_api_error(error: Exception) -> str:
    """Format `error` as a message that contains no URL or credential."""
    if not isinstance(error, GithubException):
        # The exception's message could include the signed URL of a job log.
        return f"GitHub could not be reached ({type(error).__name__})"
    data = error.data if isinstance(error.data, dict) else {}
    details = [item.get("message") if isinstance(item, dict) else item for item in data.get("errors") or ()]
    message = "; ".join(str(part)[:300].rstrip(".") for part in (data.get("message"), *details) if part)
    return f"GitHub returned status {error.status}" + (f": {message}" if message else "")


@contextmanager
def translate_errors(operation: str) -> Iterator[None]:
    """Convert API errors to a `BalletError` that names `operation`, the cause and a remedy."""
    try:
        yield
    except API_ERRORS as error:
        advice = "Retry later; completed steps are not repeated."
        if not is_transient(error):
            advice = (
                "Check the repository's name, and that the token is valid and has the required permissions."
            )
        raise BalletError(f"Could not {operation}. {format_api_error(error)}. {advice}") from None
