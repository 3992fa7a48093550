"""The bot without a server: reconciliation in a workflow job, authenticated with its GITHUB_TOKEN."""

import logging
import time

from github import Github

from ballet.errors import BalletError
from ballet.github_app.client import API_ERRORS, format_api_error, get_rate_limit_delay, is_transient
from ballet.github_app.reconcile import WORKFLOW_LOGIN, reconcile_repository
from ballet.github_app.scheduler import compute_backoff

logger = logging.getLogger(__name__)

# A design choice that bounds the runner time spent on retries. The next scheduled run resumes the work.
TIMEOUT_SECONDS = 300


def reconcile_until_idle(client: Github, name: str) -> None:
    """Reconcile repository `name` until no retry is needed; raise `BalletError` after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    retry_count = 0
    while True:
        delay = compute_backoff(retry_count)
        try:
            result = reconcile_repository(client.get_repo(name), "workflow", WORKFLOW_LOGIN)
        except API_ERRORS as error:
            if not is_transient(error):
                raise
            cause, delay = format_api_error(error), get_rate_limit_delay(error) or delay
        else:
            if result.errors and not result.needs_retry:
                raise BalletError("\n".join(result.errors))
            if not result.needs_retry:
                return
            cause = "GitHub is not ready"
        if time.monotonic() + delay > deadline:
            raise BalletError(f"{cause}. The next run of this workflow resumes the work.")
        logger.info("%s: %s; retrying in %.1f s", name, cause, delay)
        time.sleep(delay)
        retry_count += 1
