"""Request routing. Each route uses its path template from GitHub's OpenAPI description."""

import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlencode

from tests.github_app.fake_github.state import Actor, ApiError, Repo

REPO = "/repos/{owner}/{repo}"
ROUTES = []


@dataclass
class Route:
    method: str
    template: str
    permission: str | None
    handler: object
    pattern: re.Pattern


def register_route(method, template, permission=None):
    """Register a handler for `method` and `template`.

    A bot's token needs `permission` with read access for GET, and with write access for other methods.
    """
    pattern = re.sub(
        r"{(\w+)}", lambda match: f"(?P<{match[1]}>{'.+' if match[1] == 'ref' else '[^/]+'})", template
    )

    def register_handler(handler):
        ROUTES.append(Route(method, template, permission, handler, re.compile(pattern)))
        return handler

    return register_handler


@dataclass
class RequestContext:
    github: object
    actor: Actor | None
    path: str
    query: dict
    body: dict | None
    repo: Repo | None = None
    headers: dict = field(default_factory=dict)

    @property
    def serializers(self):
        return self.github.serializers

    @property
    def can_push(self):
        owners = self.github.organizations.get(self.repo.owner, [self.repo.owner])
        return self.actor.permissions is not None or self.actor.login in owners

    def require_push_access(self):
        if not self.can_push:
            raise ApiError(404, "Not Found")

    def get_pull(self, number):
        if not 0 < int(number) <= len(self.repo.pulls):
            raise ApiError(404, "Not Found")
        return self.repo.pulls[int(number) - 1]

    def redirect_to_storage(self, content):
        signature = secrets.token_hex()
        self.github.files_by_signature[signature] = content
        self.headers["Location"] = f"{self.serializers.web_url}/storage/file?signature={signature}"
        return 302, None

    def get_page(self, items):
        page_size = min(int(self.query.get("per_page", 30)), self.github.max_page_size)
        page_number = int(self.query.get("page", 1))
        if len(items) > page_number * page_size:
            next_query = urlencode(self.query | {"page": page_number + 1})
            self.headers["Link"] = f'<{self.serializers.api_url}{self.path}?{next_query}>; rel="next"'
        return items[(page_number - 1) * page_size : page_number * page_size]
