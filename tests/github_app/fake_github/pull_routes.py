"""Routes for pull requests, comments and issues."""

from tests.github_app.fake_github.routing import REPO, register_route
from tests.github_app.fake_github.state import ApiError, format_now

PULL = f"{REPO}/pulls/{{pull_number}}"


@register_route("GET", f"{REPO}/pulls", "pull-requests")
def list_pulls(request):
    query = request.query
    pulls = [
        pull
        for pull in request.repo.pulls
        if query.get("state", "open") == pull.state
        and query.get("base") in (None, pull.base)
        and query.get("head") in (None, f"{pull.source.owner}:{pull.branch}")
    ]
    return 200, list(
        map(
            request.serializers.serialize_pull,
            request.get_page(pulls if query.get("direction") == "asc" else pulls[::-1]),
        )
    )


@register_route("POST", f"{REPO}/pulls", "pull-requests")
def create_pull(request):
    owner, _, branch = request.body["head"].rpartition(":")
    source = (
        request.repo if owner in ("", request.repo.owner) else request.github.create_fork(request.repo, owner)
    )
    attributes = {key: request.body[key] for key in ("title", "body", "base")}
    return 201, request.serializers.serialize_pull(
        request.github.open_pull(request.repo, request.actor.login, source, branch, **attributes)
    )


@register_route("GET", PULL, "pull-requests")
def get_pull(request, pull_number):
    pull, store = request.get_pull(pull_number), request.repo.store
    mergeable = (
        None
        if pull.unknown_mergeable_count
        else bool(store.merge_trees(store.get_branch_tip(pull.base), pull.head))
    )
    pull.unknown_mergeable_count = max(pull.unknown_mergeable_count - 1, 0)
    state = "blocked" if _find_rule_violation(pull) else "clean"
    return 200, request.serializers.serialize_pull(pull) | {"mergeable": mergeable, "mergeable_state": state}


def _find_rule_violation(pull):
    if pull.repo.settings.get("reviews_required"):
        return "At least 1 approving review is required by reviewers with write access."
    if not pull.repo.is_check_passing(pull.head):
        return 'Required status check "verdict" is failing.'
    return "Changes must be made through the merge queue" if pull.repo.has_rule("merge_queue") else None


@register_route("PATCH", PULL, "pull-requests")
def edit_pull(request, pull_number):
    pull = request.get_pull(pull_number)
    pull.title, pull.body = request.body.get("title", pull.title), request.body.get("body", pull.body)
    request.github.set_state(pull, request.body.get("state", pull.state), request.actor.login)
    return 200, request.serializers.serialize_pull(pull)


@register_route("GET", f"{PULL}/files", "pull-requests")
def list_pull_files(request, pull_number):
    pull, store = request.get_pull(pull_number), request.repo.store
    base_files = store.list_files(store.get_merge_base(request.repo.tip, pull.head))
    head_files = store.list_files(pull.head)
    paths = sorted(
        path for path in {*base_files, *head_files} if base_files.get(path) != head_files.get(path)
    )
    return 200, request.get_page([{"filename": path} for path in paths[:3000]])


@register_route("PUT", f"{PULL}/merge", "contents")
def merge_pull(request, pull_number):
    request.require_push_access()
    pull, body = request.get_pull(pull_number), request.body
    if body.get("sha", pull.head) != pull.head:
        raise ApiError(409, "Head branch was modified. Review and try the merge again.")
    if violation := _find_rule_violation(pull):
        raise ApiError(405, violation)
    message = f"{body['commit_title']}\n\n{body['commit_message']}"
    sha = request.github.merge_pull(
        pull, request.actor.login, message, squash=body.get("merge_method") == "squash"
    )
    return 200, {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@register_route("GET", f"{REPO}/issues/comments", "pull-requests")
def list_comments(request):
    comments = [
        comment
        for comment in request.repo.comments
        if comment["updated_at"] >= request.query.get("since", "")
    ]
    return 200, [
        request.serializers.serialize_comment(request.repo, comment) for comment in request.get_page(comments)
    ]


@register_route("POST", f"{REPO}/issues/{{issue_number}}/comments", "pull-requests")
def create_comment(request, issue_number):
    comment = {"id": next(request.github.ids), "pull": int(issue_number), "author": request.actor.login}
    _set_comment_body(comment, request.body["body"])
    request.repo.comments.append(comment)
    return 201, request.serializers.serialize_comment(request.repo, comment)


@register_route("PATCH", f"{REPO}/issues/comments/{{comment_id}}", "pull-requests")
def edit_comment(request, comment_id):
    [comment] = [comment for comment in request.repo.comments if comment["id"] == int(comment_id)]
    _set_comment_body(comment, request.body["body"])
    return 200, request.serializers.serialize_comment(request.repo, comment)


@register_route("DELETE", f"{REPO}/issues/comments/{{comment_id}}", "pull-requests")
def delete_comment(request, comment_id):
    request.repo.comments[:] = [
        comment for comment in request.repo.comments if comment["id"] != int(comment_id)
    ]
    return 204, None


def _set_comment_body(comment, body):
    if len(body) > 65_536:
        raise ApiError(422, "Body is too long (maximum is 65536 characters)")
    comment.update(body=body, updated_at=format_now())


@register_route("GET", f"{REPO}/issues/{{issue_number}}/events", "pull-requests")
def list_events(request, issue_number):
    return 200, request.get_page([{"event": event} for event in request.get_pull(issue_number).events])


@register_route("GET", f"{REPO}/issues", "issues")
def list_issues(request):
    issues = [issue for issue in request.repo.issues if issue["author"] == request.query["creator"]]
    return 200, [
        request.serializers.serialize_issue(request.repo, issue) for issue in request.get_page(issues[::-1])
    ]


@register_route("POST", f"{REPO}/issues", "issues")
def create_issue(request):
    if request.repo.settings.get("has_issues") is False:
        raise ApiError(410, "Issues are disabled for this repo")
    issue = request.body | {
        "number": next(request.github.ids),
        "author": request.actor.login,
        "state": "open",
    }
    request.repo.issues.append(issue)
    return 201, request.serializers.serialize_issue(request.repo, issue)


@register_route("PATCH", f"{REPO}/issues/{{issue_number}}", "issues")
def edit_issue(request, issue_number):
    [issue] = [issue for issue in request.repo.issues if issue["number"] == int(issue_number)]
    issue |= request.body
    return 200, request.serializers.serialize_issue(request.repo, issue)
