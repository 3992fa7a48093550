"""The fake server's response bodies. They hold a subset of GitHub's fields, so Ballet can rely on no others."""


class Serializers:
    def __init__(self, url):
        self.web_url, self.api_url = url, f"{url}/api/v3"

    def get_repo_url(self, repo):
        return f"{self.api_url}/repos/{repo.full_name}"

    def serialize_user(self, login):
        return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def serialize_minimal_repo(self, repo):
        return {
            "id": repo.id,
            "name": repo.name,
            "full_name": repo.full_name,
            "owner": self.serialize_user(repo.owner),
            "private": repo.private,
            "fork": repo.parent is not None,
            "archived": False,
            "default_branch": repo.default_branch,
            "url": self.get_repo_url(repo),
            "html_url": f"{self.web_url}/{repo.full_name}",
            "clone_url": f"{self.web_url}/{repo.full_name}.git",
        }

    def serialize_repo(self, repo, can_push):
        permissions = {"admin": can_push, "push": can_push, "pull": True}
        parent = {"parent": self.serialize_minimal_repo(repo.parent)} if repo.parent else {}
        settings = {
            "allow_squash_merge": repo.settings.get("allow_squash_merge", True),
            "allow_forking": repo.settings.get("allow_forking", True),
        }
        return self.serialize_minimal_repo(repo) | {"permissions": permissions} | parent | settings

    def serialize_pull(self, pull):
        url = self.get_repo_url(pull.repo)
        return {
            "number": pull.number,
            "url": f"{url}/pulls/{pull.number}",
            "issue_url": f"{url}/issues/{pull.number}",
            "html_url": f"{self.web_url}/{pull.repo.full_name}/pull/{pull.number}",
            "state": pull.state,
            "draft": pull.draft,
            "title": pull.title,
            "body": pull.body or None,
            "user": self.serialize_user(pull.author),
            "created_at": pull.created_at,
            "merged_at": pull.merged_at,
            "head": {"ref": pull.branch, "sha": pull.head, "repo": self.serialize_minimal_repo(pull.source)},
            "base": {"ref": pull.base, "repo": self.serialize_minimal_repo(pull.repo)},
        }

    def serialize_comment(self, repo, comment):
        return {
            "id": comment["id"],
            "url": f"{self.get_repo_url(repo)}/issues/comments/{comment['id']}",
            "issue_url": f"{self.get_repo_url(repo)}/issues/{comment['pull']}",
            "user": self.serialize_user(comment["author"]),
            "body": comment["body"],
        }

    def serialize_issue(self, repo, issue):
        fields = {key: issue[key] for key in ("number", "title", "body", "state")}
        return fields | {"url": f"{self.get_repo_url(repo)}/issues/{issue['number']}"}

    def serialize_release(self, repo, release):
        url = f"{self.get_repo_url(repo)}/releases"
        return {key: release[key] for key in ("id", "tag_name", "draft", "prerelease")} | {
            "url": f"{url}/{release['id']}",
            "upload_url": f"{url}/{release['id']}/assets{{?name,label}}",
            "assets": [self.serialize_asset(repo, asset) for asset in release["assets"]],
        }

    def serialize_asset(self, repo, asset):
        url = f"{self.get_repo_url(repo)}/releases/assets/{asset['id']}"
        return {"id": asset["id"], "name": asset["name"], "url": url}

    def serialize_run(self, run):
        url = f"{self.get_repo_url(run.repo)}/actions/runs/{run.id}"
        return {
            "id": run.id,
            "url": url,
            "jobs_url": f"{url}/jobs",
            "html_url": f"{self.web_url}/{run.repo.full_name}/actions/runs/{run.id}",
            "path": f".github/workflows/{run.workflow}",
            "display_title": run.title,
            "event": run.event,
            "status": run.status,
            "conclusion": run.conclusion,
            "run_attempt": run.attempt,
            "head_branch": run.branch,
            "head_sha": run.sha,
            "head_repository": self.serialize_minimal_repo(run.source),
            "created_at": run.created_at,
            "pull_requests": [],  # GitHub returns an empty list for every run from a fork.
        }

    def serialize_job(self, repo, job):
        return {
            "id": job.id,
            "url": f"{self.get_repo_url(repo)}/actions/jobs/{job.id}",
            "name": job.name,
            "run_attempt": job.attempt,
            "status": "completed",
            "conclusion": job.conclusion,
            "completed_at": job.completed_at,
        }

    def serialize_commit(self, repo, sha):
        commit = repo.store.read_commit(sha)
        return {
            "sha": sha,
            "message": commit["message"],
            "tree": {"sha": commit["tree"]},
            "parents": [{"sha": parent} for parent in commit["parents"]],
        }

    def serialize_ref(self, repo, branch):
        return {
            "ref": f"refs/heads/{branch}",
            "object": {"type": "commit", "sha": repo.store.get_branch_tip(branch)},
        }
