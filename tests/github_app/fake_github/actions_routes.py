"""Routes for workflows, runs and jobs."""

from tests.github_app.fake_github.routing import REPO, register_route
from tests.github_app.fake_github.state import ApiError

WORKFLOW = f"{REPO}/actions/workflows/{{workflow_id}}"
RUN = f"{REPO}/actions/runs/{{run_id}}"


@register_route("GET", WORKFLOW, "actions")
def get_workflow(request, workflow_id):
    if not request.repo.has_workflow(workflow_id):
        raise ApiError(404, "Not Found")
    url = f"{request.serializers.get_repo_url(request.repo)}/actions/workflows/{workflow_id}"
    return 200, {"url": url, "state": request.repo.workflow_states.get(workflow_id, "active")}


@register_route("PUT", f"{WORKFLOW}/enable", "actions")
def enable_workflow(request, workflow_id):
    request.repo.workflow_states.pop(workflow_id, None)
    return 204, None


@register_route("PUT", f"{WORKFLOW}/disable", "actions")
def disable_workflow(request, workflow_id):
    if not request.repo.is_workflow_active(workflow_id):
        raise ApiError(403, "Unable to disable a workflow that is not active.")
    request.repo.workflow_states[workflow_id] = "disabled_manually"
    return 204, None


@register_route("GET", f"{WORKFLOW}/runs", "actions")
def list_runs(request, workflow_id):
    if not request.repo.has_workflow(workflow_id):
        raise ApiError(404, "Not Found")
    runs = []
    for run in reversed(request.repo.runs):
        if run.workflow == workflow_id and request.query.get("head_sha") in (None, run.sha):
            runs += [run] * (run.status == "completed" or not run.unlisted_count)
            run.unlisted_count = max(run.unlisted_count - 1, 0)
    return 200, {
        "total_count": len(runs),
        "workflow_runs": list(map(request.serializers.serialize_run, request.get_page(runs))),
    }


@register_route("POST", f"{WORKFLOW}/dispatches", "actions")
def dispatch_workflow(request, workflow_id):
    if not request.repo.is_workflow_active(workflow_id) or request.body["ref"] != request.repo.default_branch:
        raise ApiError(404, "Not Found")
    request.github.dispatch_workflow(
        request.repo, workflow_id, request.actor.login, request.body.get("inputs")
    )
    return 204, None


@register_route("POST", f"{RUN}/rerun", "actions")
def rerun_workflow(request, run_id):
    run = _get_run(request, run_id)
    if run.status != "completed" or request.repo.settings.get("reruns_expired"):
        raise ApiError(403, "Unable to retry this workflow run because it was created over a month ago")
    request.github.rerun_all_jobs(run)
    return 201, {}


@register_route("GET", f"{RUN}/jobs", "actions")
def list_jobs(request, run_id):
    run = _get_run(request, run_id)
    jobs = run.earlier_jobs * (request.query.get("filter") == "all") + run.jobs
    page = [request.serializers.serialize_job(request.repo, job) for job in request.get_page(jobs)]
    return 200, {"total_count": len(jobs), "jobs": page}


@register_route("GET", f"{REPO}/actions/jobs/{{job_id}}/logs", "actions")
def get_job_log(request, job_id):
    job = request.github.jobs[int(job_id)]
    if job.missing_log_count:
        job.missing_log_count -= 1
        raise ApiError(404, "Not Found")
    return request.redirect_to_storage(job.log)


def _get_run(request, run_id):
    [run] = [run for run in request.repo.runs if run.id == int(run_id)]
    return run
