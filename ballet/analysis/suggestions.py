"""Runs the feature search on a project, and validates its candidates as `ballet simulate` would."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ballet.autoeda.policy import Policy
from ballet.ci.acceptance import require_working
from ballet.ci.simulation import get_kept_features, simulate_proposals
from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.contribution import Contribution
from ballet.runtime.threads import limit_to_one_thread
from ballet.search.codegen import create_unique_slug, generate_source
from ballet.search.engine import FeatureSearch
from ballet.search.evaluation import LossDecrease
from ballet.search.source import Candidate
from ballet.selection.objective import Objective
from ballet.workers.result import get_feature_matrices


@dataclass(frozen=True)
class FeatureFile:
    name: str
    """The contribution name, such as "user_ada/feature_arithmetic.py"."""
    source: str
    description: str


@dataclass(frozen=True)
class Suggestions:
    files: dict[str, FeatureFile]
    candidate_count: int
    gain: LossDecrease | None
    """On the `test_row_count` rows that the search reserved. None if there is no file or no such row."""
    test_row_count: int
    loss_title: str
    possible_leaks: list[str]
    """The omitted columns and candidates."""
    has_timed_out: bool


class CandidateValidator:
    """Gives candidates file names for `user`, and validates them against the project's contributions."""

    def __init__(self, validator: Validator, user: str) -> None:
        self._validator, self._user = validator, user
        self.accepted_sources = validator.project.read_sources()
        self.files: dict[Candidate, FeatureFile] = {}
        self.possible_leaks: list[str] = []

    def validate_candidates(self, candidates: list[Candidate]) -> list[Candidate]:
        """Return those of `candidates` that are merged and not pruned. All but the last were so before."""
        file = self._create_file(candidates[-1])
        verdict = self._validator.validate(Submission(file.name, file.source, self.accepted_sources))
        if verdict.accepted and verdict.needs_review:
            self.possible_leaks.append(candidates[-1].name)
        if not verdict.accepted or verdict.needs_review:
            return candidates[:-1]
        while len(candidates) > 1:
            # `ballet simulate` proposes the files in name order.
            proposals = dict(sorted((self.files[item].name, self.files[item].source) for item in candidates))
            kept_names = get_kept_features(
                list(simulate_proposals(self._validator, self.accepted_sources, proposals))
            )
            if len(kept_names) == len(candidates):
                break
            candidates = [item for item in candidates if self.files[item].name in kept_names]
        return candidates

    def _create_file(self, candidate: Candidate) -> FeatureFile:
        names = [*self.accepted_sources, *(file.name for file in self.files.values())]
        slug = create_unique_slug(
            candidate.name, {Path(name).stem.removeprefix("feature_") for name in names}
        )
        name = Contribution(self._user, "feature", slug).name
        self.files[candidate] = FeatureFile(name, generate_source(candidate), candidate.description)
        return self.files[candidate]


@limit_to_one_thread
def find_suggestions(
    validator: Validator,
    user: str,
    policy: Policy,
    seed: int,
    max_count: int,
    timeout: float,
    on_progress: Callable[[int, int], None],
) -> Suggestions:
    """Return up to `max_count` feature files for `user`. No file is written."""
    config, candidate_validator = validator.project.config, CandidateValidator(validator, user)
    extraction = validator.extractor.extract(candidate_validator.accepted_sources)
    require_working(extraction)
    matrices = [feature.matrix for feature in get_feature_matrices(extraction)]
    search = FeatureSearch(validator.dataset, config, matrices, policy, seed)
    candidates = search.find_features(
        candidate_validator.validate_candidates, max_count, timeout, on_progress
    )
    files = [candidate_validator.files[candidate] for candidate in candidates]
    return Suggestions(
        files={file.name: file for file in files},
        candidate_count=search.candidate_count,
        gain=search.measure_gain(),
        test_row_count=search.test_row_count,
        loss_title=Objective.from_config(config.model, config.problem).title,
        possible_leaks=[*map(str, search.leaking_columns), *candidate_validator.possible_leaks],
        has_timed_out=search.has_timed_out,
    )
