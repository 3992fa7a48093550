"""The webhook server: verifies a delivery's signature, enqueues a job for its repository, and responds."""

import asyncio
import hashlib
import hmac
import logging
import re
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ballet.github_app.app import App, ReconcileJob
from ballet.runtime.version import __version__

logger = logging.getLogger(__name__)

# GitHub sends up to 25 MB, but only for a very large push, whose workflow runs send small events too.
MAX_BODY_BYTES = 5 * 2**20
# GitHub itself times a delivery out after 10 seconds.
BODY_TIMEOUT_SECONDS = 10
HANDLED_EVENTS = ("workflow_run", "pull_request", "push", "installation", "installation_repositories")


class _Installation(BaseModel):
    id: int


class _Repository(BaseModel):
    id: int
    full_name: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")


class Delivery(BaseModel):
    """The only payload fields that are read: those that determine which job to enqueue."""

    action: str = ""
    installation: _Installation | None = None
    repository: _Repository | None = None

    def create_job(self) -> ReconcileJob | None:
        """Return the job for this delivery, or None if its action needs no reconciliation."""
        if self.installation is None or self.action in ("requested", "in_progress", "deleted", "suspend"):
            return None
        if self.repository is None:
            return ReconcileJob(self.installation.id, name=f"installation {self.installation.id}")
        return ReconcileJob(self.installation.id, self.repository.id, self.repository.full_name)


def create_web_application(app: App, poll_interval_seconds: float) -> Starlette:
    """Create the ASGI application for `app`, which also polls every `poll_interval_seconds`."""

    async def handle_webhook(request: Request) -> Response:
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _reject_request(413, "The body is too large.")
        signature = request.headers.get("x-hub-signature-256", "")
        if not re.fullmatch("sha256=[0-9a-f]{64}", signature):
            return _reject_request(401, "The signature is missing or malformed.")
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        return _reject_request(413, "The body is too large.")
        except TimeoutError, ClientDisconnect:
            return _reject_request(408, "Reading the body timed out.")
        expected_digest = hmac.new(app.credentials.webhook_secret, body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(signature, f"sha256={expected_digest}"):
            return _reject_request(401, "The signature is invalid.")
        try:
            job = Delivery.model_validate_json(body).create_job()
        except ValidationError:
            return _reject_request(400, "The body is not a webhook's JSON payload.")
        event = request.headers.get("x-github-event")
        if event not in HANDLED_EVENTS or job is None:
            return PlainTextResponse("Ignored.")
        app.scheduler.enqueue_job(job)
        logger.info("%s: %s, delivery %r", job, event, request.headers.get("x-github-delivery", "")[:40])
        return PlainTextResponse("Enqueued.", 202)

    async def handle_health_check(request: Request) -> Response:
        return JSONResponse(
            {"status": "ok", "version": __version__, "backlog": app.scheduler.get_backlog_size()}
        )

    async def poll_installations() -> None:
        while True:
            await asyncio.sleep(poll_interval_seconds)
            app.scheduler.enqueue_job(ReconcileJob())

    @asynccontextmanager
    async def manage_lifespan(_: Starlette) -> AsyncIterator[None]:
        # GitHub does not redeliver automatically, so missed events are recovered by polling.
        app.scheduler.enqueue_job(ReconcileJob())
        app.scheduler.start()
        poll_task = asyncio.create_task(poll_installations())
        yield
        poll_task.cancel()
        app.scheduler.stop()

    routes = [Route("/webhook", handle_webhook, methods=["POST"]), Route("/health", handle_health_check)]
    return Starlette(routes=routes, lifespan=manage_lifespan)


def serve_webhooks(app: App, host: str, port: int, poll_interval_seconds: float) -> None:
    """Serve `app` on `host` and `port` until the process is interrupted."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logger.info("Listening on http://%s:%d/webhook", host, listener.getsockname()[1])
    # A short GIL switch interval keeps the worker threads from delaying a response.
    sys.setswitchinterval(0.001)
    config = uvicorn.Config(
        create_web_application(app, poll_interval_seconds), log_level="warning", server_header=False
    )
    uvicorn.Server(config).run([listener])


def _reject_request(status: int, reason: str) -> Response:
    logger.warning("Rejected a delivery: %s", reason)
    return PlainTextResponse(reason, status)
