"""Names a submitted contribution, and proposes it as a pull request or a local branch."""

import re
import unicodedata
from collections.abc import Collection

from ballet.contribution import Contribution, Kind, normalize_login
from ballet.errors import BalletError
from ballet.feature import Feature
from ballet.github_app.address import get_project_address
from ballet.github_app.client import translate_errors
from ballet.github_app.submission import submit_contribution
from ballet.project import Project
from ballet.reporting.notebook import SubmissionResult, VerdictResult
from ballet.stage import Stage

_MAX_SLUG_LENGTH = 60  # Characters. A slug derived from many input names must still make a usable file name.


def resolve_contribution(
    project: Project,
    feature: Feature | Stage,
    accepted_names: Collection[str],
    name: str | None,
    user: str | None,
) -> Contribution:
    """Return the contribution under which `user` submits `feature`.

    One of `accepted_names` is edited only if `name` is passed explicitly. A derived name that collides is an error.
    """
    kind: Kind = "stage" if isinstance(feature, Stage) else "feature"
    inputs = [feature.input] if isinstance(feature.input, str) else feature.input
    title = name or feature.name or ("_".join(map(str, inputs)) if isinstance(inputs, list | tuple) else "")
    slug = _create_slug(str(title).removesuffix(".py")).removeprefix(f"{kind}_")[:_MAX_SLUG_LENGTH]
    if not slug:
        raise BalletError('`name` must contain ASCII letters or digits: b.submit(feature, name="lot_ratio").')
    contribution = Contribution(_resolve_user(project, user), kind, slug)
    existing_name = next(
        (accepted for accepted in accepted_names if accepted.lower() == contribution.name), ""
    )
    if existing_name and name is None:
        raise BalletError(
            f"The project already has {existing_name}. Pass name={slug!r} to edit it, "
            "or a different `name` to add a new file."
        )
    return Contribution.parse(existing_name) or contribution


def create_proposal(project: Project, contribution: Contribution, result: VerdictResult) -> SubmissionResult:
    """Propose `result.source` as `contribution`: in a pull request on GitHub, or else on a local branch."""
    if _has_github_remote(project):
        return SubmissionResult(
            result, url=submit_contribution(project, contribution.name, result.source, result)
        )
    with project.repository.hold_lock():
        _commit_proposal(project, contribution, result)
    return SubmissionResult(result, branch=contribution.branch)


def _commit_proposal(project: Project, contribution: Contribution, result: VerdictResult) -> None:
    repository, branch = project.repository, contribution.branch
    default_tip, branch_tip = repository.get_tip(), repository.find_commit(f"refs/heads/{branch}")
    parent = (
        branch_tip
        if branch_tip and repository.get_merge_base(default_tip, branch_tip) != branch_tip
        else default_tip
    )
    files = {
        f"{project.contrib_path}/user_{contribution.user}/__init__.py": b"",
        f"{project.contrib_path}/{contribution.name}": result.source.encode(),
    }
    tree = repository.write_tree(parent, files)
    if tree != repository.get_tree(parent):
        message = f"{'Edit' if result.edit else 'Propose'} {contribution.name}\n"
        repository.fast_forward(branch, branch_tip or "", repository.commit_tree(tree, [parent], message))
    elif parent == default_tip:
        raise BalletError(f"The project already has {contribution.name}, with identical source.")


def _has_github_remote(project: Project) -> bool:
    try:
        get_project_address(project)
    except BalletError:
        return False
    return True


def _create_slug(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[a-z0-9]+", ascii_text.lower()))


def _resolve_user(project: Project, requested_user: str | None) -> str:
    """Return the GitHub login if `project` has a GitHub remote, else `requested_user` or git's `user.name`."""
    if _has_github_remote(project):
        address, _ = get_project_address(project)
        with translate_errors("find your login"), address.host.create_client() as client:
            user = normalize_login(client.get_user().login)
        if requested_user and normalize_login(requested_user) != user:
            raise BalletError(
                f"`user` is {requested_user!r}, but on GitHub a contribution goes in the directory of your login, "
                f"{user}. Omit `user`."
            )
        return user
    if user := _create_slug(requested_user or project.repository.try_run("config", "user.name") or ""):
        return user
    raise BalletError('`user` must contain ASCII letters or digits: b.submit(feature, user="ada").')
