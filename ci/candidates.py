"""Reads the candidates of `ballet reconsider` from files, branches, git history and pull requests."""

from collections.abc import Collection, Iterator
from pathlib import Path

from ballet.ci.reconsideration import Candidate
from ballet.ci.structure import check_contribution_name, read_branch, read_source_file
from ballet.ci.submission import Submission
from ballet.contribution import Contribution
from ballet.errors import BalletError
from ballet.lifecycle.lineage import read_changes
from ballet.project import Project, decode_source_file
from ballet.verdict import Check, Verdict


def read_named_candidates(project: Project, tip: str, source: str) -> list[Candidate]:
    """Read `source`: a feature file, a directory of them, or a branch that is compared with the commit `tip`."""
    path = Path(source)
    if path.is_file():
        return [_read_file(project, path)]
    files = sorted({*path.glob("user_*/feature_*.py"), *path.glob("feature_*.py")})
    if files:
        return [_read_file(project, file) for file in files]
    if head := project.repository.find_commit(source):
        return [Candidate(source, read_branch(project, tip, head, source))]
    raise BalletError(f"{source} is not a file, a branch, or a directory that contains user_*/feature_*.py.")


def _read_file(project: Project, file: Path) -> Candidate:
    origin, name = file.as_posix(), f"{file.absolute().parent.resolve().name}/{file.name}"
    if Contribution.parse(name) is None:
        return Candidate(origin, Verdict(checks=[check_contribution_name(project, name)]))
    source = read_source_file(file, name, origin)
    if isinstance(source, Verdict):
        return Candidate(origin, source)
    return Candidate(origin, Submission(name, source, {}), file.read_bytes())


def read_unmerged_branches(project: Project, tip: str) -> Iterator[Candidate]:
    """Yield each local branch that is not merged into the commit `tip`, and changes one contribution."""
    options = ("--format=%(refname:lstrip=2) %(objectname)", f"--contains={_find_root_commit(project, tip)}")
    for line in project.repository.run(
        "for-each-ref", *options, f"--no-merged={tip}", "refs/heads"
    ).splitlines():
        branch, head = line.split()
        if (candidate := Candidate(branch, read_branch(project, tip, head, branch))).name:
            yield candidate


def _find_root_commit(project: Project, tip: str) -> str:
    """Return the first commit of `tip`. A branch without it, such as that of the site, has no merge base."""
    return project.repository.run("rev-list", "--first-parent", "--max-parents=0", tip)


def read_pruned_features(project: Project, accepted_names: Collection[str]) -> list[Candidate]:
    """Return the last version of each contribution that was pruned, and is not in `accepted_names`."""
    sources = {pruned.name: pruned.source for change in read_changes(project) for pruned in change.pruned}
    return [
        Candidate(name, Submission(name, source, {}), source.encode())
        for name, source in sources.items()
        if name not in accepted_names
    ]


def create_pull_candidate(number: int, structure: Verdict, content: bytes | None) -> Candidate:
    """Return the candidate of pull request `number`, given its `structure` check and its file's `content`."""
    name, origin = structure.contribution, f"#{number}"
    if name is None or content is None:
        return Candidate(origin, structure)
    try:
        source = decode_source_file(content, name)
    except BalletError as error:
        check = Check(group="api", name="text encoding", passed=False, cause=str(error))
        return Candidate(origin, Verdict(contribution=name, checks=[check]))
    submission = Submission(name, source, {}, review_reasons=tuple(structure.review_reasons))
    return Candidate(origin, submission, content, f"Closes {origin}")
