"""Routes for releases and their assets."""

from tests.github_app.fake_github.routing import REPO, register_route
from tests.github_app.fake_github.state import ApiError

RELEASE = f"{REPO}/releases/{{release_id}}"


@register_route("GET", f"{REPO}/releases/tags/{{tag}}", "contents")
def get_release(request, tag):
    for release in request.repo.releases:
        if release["tag_name"] == tag and not release["draft"]:
            return 200, request.serializers.serialize_release(request.repo, release)
    raise ApiError(404, "Not Found")


@register_route("GET", f"{REPO}/releases/assets/{{asset_id}}", "contents")
def download_asset(request, asset_id):
    assets = [asset for release in request.repo.releases for asset in release["assets"]]
    [content] = [asset["content"] for asset in assets if asset["id"] == int(asset_id)]
    return request.redirect_to_storage(content)


@register_route("POST", f"{REPO}/releases", "contents")
def create_release(request):
    request.require_push_access()
    if request.repo.tip is None:
        raise ApiError(422, "Repository is empty.")
    request.repo.releases.append(request.body | {"id": next(request.github.ids), "assets": []})
    return 201, request.serializers.serialize_release(request.repo, request.repo.releases[-1])


@register_route("PATCH", RELEASE, "contents")
def edit_release(request, release_id):
    release = _get_release(request, release_id)
    release |= request.body
    return 200, request.serializers.serialize_release(request.repo, release)


@register_route("DELETE", RELEASE, "contents")
def delete_release(request, release_id):
    request.repo.releases.remove(_get_release(request, release_id))
    return 204, None


@register_route("POST", f"{RELEASE}/assets", "contents")
def upload_asset(request, release_id):
    release = _get_release(request, release_id)
    if not release["draft"]:  # As in a repository with immutable releases.
        raise ApiError(422, "Cannot upload assets to an immutable release.")
    release["assets"].append(
        {"id": next(request.github.ids), "name": request.query["name"], "content": request.body}
    )
    return 201, request.serializers.serialize_asset(request.repo, release["assets"][-1])


def _get_release(request, release_id):
    request.require_push_access()
    [release] = [release for release in request.repo.releases if release["id"] == int(release_id)]
    return release
