"""The bot as a GitHub App: its credentials, and the jobs that reconcile its installed repositories."""

import logging
import os
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth, GithubException, GithubIntegration
from github.InstallationAuthorization import InstallationAuthorization
from github.PaginatedList import PaginatedList
from github.Repository import Repository

from ballet.errors import BalletError
from ballet.github_app.client import API_ERRORS, Host, format_api_error, get_rate_limit_delay, is_transient
from ballet.github_app.reconcile import reconcile_repository
from ballet.github_app.scheduler import Scheduler, compute_backoff

logger = logging.getLogger(__name__)

# Repositories reconciled concurrently. A design choice: the threads mostly wait for the network.
WORKER_THREAD_COUNT = 4
# An installation token is valid for one hour. It is renewed early so that it outlasts a job.
MIN_TOKEN_LIFETIME = timedelta(minutes=15)
CREDENTIAL_VARIABLES = ("BALLET_APP_ID", "BALLET_APP_PRIVATE_KEY", "BALLET_WEBHOOK_SECRET")


@dataclass(frozen=True)
class Credentials:
    app_id: str
    private_key: RSAPrivateKey = field(repr=False)
    webhook_secret: bytes = field(repr=False)

    @classmethod
    def from_environment(cls) -> Credentials:
        """Read the credentials from `CREDENTIAL_VARIABLES`; raise `BalletError` if one is missing or invalid."""
        if missing_variables := [name for name in CREDENTIAL_VARIABLES if not os.environ.get(name)]:
            raise BalletError(
                f"Set {', '.join(missing_variables)}. `ballet app register` creates an app and saves their values."
            )
        app_id, pem, secret = (os.environ[name] for name in CREDENTIAL_VARIABLES)
        try:
            # Many hosting services store a variable on one line, with escaped newlines.
            key = load_pem_private_key(pem.replace("\\n", "\n").encode(), password=None)
        except ValueError, TypeError:
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise BalletError("BALLET_APP_PRIVATE_KEY must contain the text of the app's .pem file.")
        return cls(app_id.strip(), key, secret.encode())

    def sign_claims(self, claims: dict[str, Any]) -> str:
        return jwt.encode(claims, jwt.Key.load(self.private_key, "RS256"), algorithm="RS256")


@dataclass(frozen=True)
class ReconcileJob:
    """The scope of a job: one repository, one installation, or all installations if both ids are None."""

    installation_id: int | None = None
    repository_id: int | None = None
    name: str = field(default="installations", compare=False)

    def __str__(self) -> str:
        return self.name


class App:
    """Runs reconciliation jobs against `host`, authenticated with `credentials`."""

    def __init__(self, host: Host, credentials: Credentials) -> None:
        self.host, self.credentials = host, credentials
        self.scheduler: Scheduler[ReconcileJob] = Scheduler(self._run_job, WORKER_THREAD_COUNT)
        self._tokens: dict[int, InstallationAuthorization] = {}
        self._rate_limit_deadlines: dict[int | None, float] = {}

    @cached_property
    def login(self) -> str:
        with self._create_integration() as integration:
            return f"{integration.get_app().slug}[bot]"

    def _run_job(self, job: ReconcileJob, retry_count: int) -> float | None:
        """Run `job` and handle its errors. Return the retry delay in seconds, or None for no retry."""
        # A rate limit applies to the installation, so it delays all of that installation's repositories.
        if (delay := self._rate_limit_deadlines.get(job.installation_id, 0) - time.monotonic()) > 0:
            return delay
        try:
            return compute_backoff(retry_count) if self._execute_job(job) else None
        except BalletError as error:
            logger.warning("%s: %s", job, error)
            return None
        except API_ERRORS as error:
            is_unauthorized = isinstance(error, GithubException) and error.status == 401
            revoked_token = self._tokens.pop(job.installation_id or 0, None) if is_unauthorized else None
            if is_transient(error) or revoked_token is not None:
                if rate_limit_delay := get_rate_limit_delay(error):
                    self._rate_limit_deadlines[job.installation_id] = time.monotonic() + rate_limit_delay
                delay = rate_limit_delay or compute_backoff(retry_count)
                logger.warning("%s: %s; retrying in %.1f s", job, format_api_error(error), delay)
                return delay
            logger.error("%s: %s", job, format_api_error(error))
            return None

    def _execute_job(self, job: ReconcileJob) -> bool:
        """Reconcile the repository of `job`, or enqueue its child jobs. Return whether to retry soon."""
        if job.installation_id is None:
            with self._create_integration() as integration:
                for installation in integration.get_installations():
                    self.scheduler.enqueue_job(
                        ReconcileJob(installation.id, name=f"installation {installation.id}")
                    )
            return False
        # A PyGithub client is not thread-safe, so each job creates one.
        with self.host.create_client(self._get_token(job.installation_id)) as client:
            if job.repository_id is not None:
                return reconcile_repository(client.get_repo(job.name), "app", self.login).needs_retry
            repositories = PaginatedList(
                Repository, client.requester, "/installation/repositories", None, list_item="repositories"
            )
            for repository in repositories:
                if not repository.archived:
                    self.scheduler.enqueue_job(
                        ReconcileJob(job.installation_id, repository.id, repository.full_name)
                    )
        return False

    def _get_token(self, installation_id: int) -> str:
        """Return a cached access token for `installation_id`, renewed if it expires soon."""
        authorization = self._tokens.get(installation_id)
        if authorization is None or authorization.expires_at - datetime.now(UTC) < MIN_TOKEN_LIFETIME:
            with self._create_integration() as integration:
                authorization = self._tokens[installation_id] = integration.get_access_token(installation_id)
        return authorization.token

    def _create_integration(self) -> GithubIntegration:
        auth = Auth.AppAuth(self.credentials.app_id, sign_func=self.credentials.sign_claims)
        return GithubIntegration(auth=auth, **self.host.get_client_options())
