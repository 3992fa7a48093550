"""Runs the API, acceptance and pruning validators together, for local commands and notebooks."""

from collections.abc import Collection
from functools import cached_property
from typing import Self

from ballet.ci.submission import Submission
from ballet.contribution import Sources
from ballet.project import Project
from ballet.verdict import Pruning, Verdict
from ballet.workers.extractor import Extractor
from ballet.workers.manager import Progress, WorkerManager

# These imports are lazy so that the workers start while this process imports pandas.
lazy from ballet.ci.acceptance import Acceptance
lazy from ballet.ci.api import extract_accepted, extract_candidate, extract_for_pruning
lazy from ballet.ci.pruning import find_redundant
lazy from ballet.data.dataset import Dataset


class Validator:
    """A context manager that reuses its workers, extracted values and selector between verdicts.

    The constructor's arguments configure `extractor`, the `Extractor` that runs the contributions.
    """

    def __init__(
        self,
        project: Project,
        dataset: Dataset | None = None,
        *,
        cache: bool = True,
        progress: Progress | None = None,
        worker_manager: WorkerManager | None = None,
    ) -> None:
        self.project = project
        self.extractor = Extractor(
            project, dataset, cache=cache, progress=progress, worker_manager=worker_manager
        )

    def __enter__(self) -> Self:
        self.extractor.__enter__()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.extractor.__exit__(*exc_info)

    @property
    def dataset(self) -> Dataset:
        return self.extractor.dataset

    @cached_property
    def acceptance(self) -> Acceptance:
        return Acceptance(self.project.config, self.dataset)

    def validate(self, submission: Submission) -> Verdict:
        """Run the API checks and the acceptance test on `submission`."""
        return self.acceptance.create_verdict(
            submission,
            extract_accepted(self.extractor, submission),
            extract_candidate(self.extractor, submission),
        )

    def prune(self, sources: Sources, new_names: Collection[str] = (), tip: str | None = None) -> Pruning:
        """Find the redundant contributions in `sources` at commit `tip`, except those in `new_names`."""
        return find_redundant(self.acceptance, extract_for_pruning(self.extractor, sources), new_names, tip)
