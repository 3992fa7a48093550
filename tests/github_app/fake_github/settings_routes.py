"""Routes for a repository's settings and branch rules."""

from tests.github_app.fake_github.routing import REPO, register_route
from tests.github_app.fake_github.state import ApiError

PERMISSIONS = f"{REPO}/actions/permissions"
# GitHub's defaults for a new repository, by the endpoint's path after `PERMISSIONS`.
DEFAULT_PERMISSIONS = {
    "": {"enabled": True, "allowed_actions": "all"},
    "/workflow": {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": False},
    "/fork-pr-contributor-approval": {"approval_policy": "first_time_contributors"},
    "/fork-pr-workflows-private-repos": {
        "run_workflows_from_fork_pull_requests": False,
        "send_write_tokens_to_workflows": False,
        "send_secrets_and_variables": False,
        "require_approval_for_fork_pr_workflows": False,
    },
}


@register_route("PATCH", REPO, "administration")
def edit_repository(request):
    request.require_push_access()
    if request.body.get("allow_forking") and request.repo.owner in request.github.restricted_organizations:
        raise ApiError(422, "This organization does not allow private repository forking")
    request.repo.settings |= request.body
    request.repo.default_branch = request.body.get("default_branch", request.repo.default_branch)
    return 200, request.serializers.serialize_repo(request.repo, True)


def get_actions_permissions(request):
    if not request.can_push:
        raise ApiError(403, "Must have admin rights to Repository.")
    defaults = DEFAULT_PERMISSIONS[request.path.partition("/actions/permissions")[2]]
    return 200, {key: request.repo.settings.get(key, default) for key, default in defaults.items()}


def set_actions_permissions(request):
    request.require_push_access()
    is_restricted = request.repo.owner in request.github.restricted_organizations
    if is_restricted and request.body.get("can_approve_pull_request_reviews"):
        raise ApiError(
            409, "The organization does not allow GitHub Actions to create or approve pull requests"
        )
    request.repo.settings |= request.body
    return 204, None


for suffix in DEFAULT_PERMISSIONS:
    register_route("GET", PERMISSIONS + suffix, "administration")(get_actions_permissions)
    register_route("PUT", PERMISSIONS + suffix, "administration")(set_actions_permissions)


@register_route("GET", f"{REPO}/pages", "pages")
def get_pages(request):
    if "pages" not in request.repo.settings:
        raise ApiError(404, "Not Found")
    return 200, {"build_type": request.repo.settings["pages"]}


@register_route("POST", f"{REPO}/pages", "administration")
def create_pages(request):
    if "pages" in request.repo.settings:
        raise ApiError(409, "GitHub Pages is already enabled.")
    request.repo.settings["pages"] = request.body["build_type"]
    return 201, request.body


@register_route("GET", f"{REPO}/rules/branches/{{branch}}")
def list_branch_rules(request, branch):
    return 200, request.get_page(request.repo.rules)


@register_route("GET", f"{REPO}/branches/{{branch}}/protection", "administration")
def get_branch_protection(request, branch):
    if "protection" not in request.repo.settings or not request.can_push:
        raise ApiError(404, "Branch not protected")
    return 200, request.repo.settings["protection"]
