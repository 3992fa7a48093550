"""Routes for accounts, repositories and git data."""

import base64
from datetime import UTC, datetime, timedelta

from ballet.github_app.manifest import PERMISSIONS
from tests.github_app.fake_github.routing import REPO, register_route
from tests.github_app.fake_github.state import APP_BOT, ApiError


@register_route("GET", "/user")
def get_user(request):
    return 200, request.serializers.serialize_user(request.actor.login)


@register_route("GET", "/app")
def get_app(request):
    return 200, {"slug": APP_BOT.removesuffix("[bot]")}


@register_route("GET", "/app/installations")
def list_installations(request):
    installation_ids = sorted(
        {repo.installation for repo in request.github.repos.values() if repo.installation}
    )
    return 200, request.get_page([{"id": installation_id} for installation_id in installation_ids])


@register_route("POST", "/app/installations/{installation_id}/access_tokens")
def create_installation_token(request, installation_id):
    permissions = {name.replace("_", "-"): level for name, level in PERMISSIONS.items()}
    token = request.github.create_token(APP_BOT, permissions=permissions, installation=int(installation_id))
    return 201, {"token": token, "expires_at": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"}


@register_route("GET", "/installation/repositories")
def list_installed_repositories(request):
    repos = [
        repo for repo in request.github.repos.values() if repo.installation == request.actor.installation
    ]
    return 200, {
        "total_count": len(repos),
        "repositories": list(map(request.serializers.serialize_minimal_repo, request.get_page(repos))),
    }


@register_route("POST", "/app-manifests/{code}/conversions")
def convert_manifest(request, code):
    if request.github.manifests.pop(code, None) is None:
        raise ApiError(404, "Not Found")
    app_url = f"{request.serializers.web_url}/apps/ballet-test"
    return 201, {
        "id": 7,
        "html_url": app_url,
        "pem": request.github.app_pem,
        "webhook_secret": "from-manifest",
    }


@register_route("POST", "/user/repos")
@register_route("POST", "/orgs/{org}/repos")
def create_repository(request, org=None):
    if org and request.actor.login not in request.github.organizations.get(org, ()):
        raise ApiError(403, "You need admin access to the organization before adding a repository to it.")
    repo = request.github.create_repo(
        org or request.actor.login, request.body["name"], private=request.body["private"]
    )
    repo.settings["allow_forking"] = not (repo.private and org)
    return 201, request.serializers.serialize_repo(repo, True)


@register_route("GET", REPO)
def get_repository(request):
    return 200, request.serializers.serialize_repo(request.repo, request.can_push)


@register_route("POST", f"{REPO}/forks")
def create_fork(request):
    if request.repo.settings.get("allow_forking") is False:
        raise ApiError(403, "The repository exists, but forking is disabled.")
    repo_count = len(request.github.repos)
    fork = request.github.create_fork(request.repo, request.actor.login)
    fork.not_ready_count = len(request.github.repos) - repo_count
    return 202, request.serializers.serialize_repo(fork, True)


@register_route("POST", f"{REPO}/merge-upstream", "contents")
def sync_fork(request):
    request.require_push_access()
    request.repo.store.set_branch(request.body["branch"], request.repo.parent.tip)
    return 200, {"merge_type": "fast-forward"}


@register_route("GET", f"{REPO}/git/ref/{{ref}}", "contents")
def get_ref(request, ref):
    branch = ref.removeprefix("heads/")
    if request.repo.not_ready_count or not request.repo.store.list_branches():
        request.repo.not_ready_count = max(request.repo.not_ready_count - 1, 0)
        raise ApiError(409, "Git Repository is empty.")
    if request.repo.store.get_branch_tip(branch) is None:
        raise ApiError(404, "Not Found")
    return 200, request.serializers.serialize_ref(request.repo, branch)


@register_route("POST", f"{REPO}/git/refs", "contents")
def create_ref(request):
    branch = request.body["ref"].removeprefix("refs/heads/")
    if request.repo.store.get_branch_tip(branch):
        raise ApiError(422, "Reference already exists")
    _update_branch(request, branch)
    return 201, request.serializers.serialize_ref(request.repo, branch)


@register_route("PATCH", f"{REPO}/git/refs/{{ref}}", "contents")
def update_ref(request, ref):
    branch, store = ref.removeprefix("heads/"), request.repo.store
    old_tip = store.get_branch_tip(branch)
    if request.repo.protected and branch == request.repo.default_branch:
        raise ApiError(422, "Changes must be made through a pull request.")
    if not request.body.get("force") and store.get_merge_base(old_tip, request.body["sha"]) != old_tip:
        raise ApiError(422, "Update is not a fast forward")
    _update_branch(request, branch)
    return 200, request.serializers.serialize_ref(request.repo, branch)


def _update_branch(request, branch):
    request.require_push_access()
    repo, commit = request.repo, request.body["sha"]
    workflows = [repo.store.list_entries(sha).get(".github/workflows") for sha in (repo.tip, commit)]
    if workflows[0] != workflows[1] and (request.actor.permissions or "workflow" not in request.actor.scopes):
        raise ApiError(422, "Refusing to create or update a workflow without the `workflow` scope")
    request.github.update_branch(repo, branch, commit, request.actor.login)


@register_route("GET", f"{REPO}/git/trees/{{tree_sha}}", "contents")
def get_tree(request, tree_sha):
    entries = request.repo.store.list_entries(tree_sha)
    if entries is None:
        raise ApiError(404, "Not Found")
    elements = [
        {"path": path, "mode": mode, "type": object_type, "sha": sha}
        | ({} if size == "-" else {"size": int(size)})
        for path, (mode, object_type, sha, size) in entries.items()
        if "recursive" in request.query or "/" not in path
    ]
    max_entries = request.github.max_tree_entries
    return 200, {"sha": tree_sha, "tree": elements[:max_entries], "truncated": len(elements) > max_entries}


@register_route("POST", f"{REPO}/git/trees", "contents")
def create_tree(request):
    request.require_push_access()
    base, store = request.body.get("base_tree"), request.repo.store
    contents = {entry["path"]: entry.get("content") for entry in request.body["tree"]}
    if any(text is None and path not in store.list_entries(base) for path, text in contents.items()):
        raise ApiError(422, "GitRPC::BadObjectState")
    return 201, {"sha": store.write_tree(base, contents)}


@register_route("GET", f"{REPO}/git/blobs/{{file_sha}}", "contents")
def get_blob(request, file_sha):
    content = base64.encodebytes(request.repo.store.run_cached("cat-file", "blob", file_sha)).decode()
    return 200, {"sha": file_sha, "encoding": "base64", "content": content}


@register_route("GET", f"{REPO}/git/commits/{{commit_sha}}", "contents")
def get_commit(request, commit_sha):
    return 200, request.serializers.serialize_commit(request.repo, commit_sha)


@register_route("POST", f"{REPO}/git/commits", "contents")
def create_commit(request):
    request.require_push_access()
    if "signature" in request.body:
        sha = request.repo.store.create_signed_commit(**request.body)
        return 201, request.serializers.serialize_commit(request.repo, sha)
    sha = request.repo.store.create_commit(
        request.body["tree"], request.body["parents"], request.body["message"], request.actor.login
    )
    return 201, request.serializers.serialize_commit(request.repo, sha)


@register_route("GET", f"{REPO}/compare/{{basehead}}", "contents")
def compare_commits(request, basehead):
    merge_base = request.repo.store.get_merge_base(*basehead.split("..."))
    if merge_base is None:
        raise ApiError(404, "No common ancestor")
    return 200, {"merge_base_commit": {"sha": merge_base}}
