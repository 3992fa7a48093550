"""The result of running a project's contributions once, with a selector over those that succeeded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ballet.config.selection import SelectionConfig
from ballet.contribution import RAW_COLUMNS, Sources, select_features, select_stages
from ballet.data.arrays import FeatureMatrix
from ballet.project.declared_inputs import find_declared_inputs
from ballet.project.imports import check_imports
from ballet.selection import FeatureSelector
from ballet.workers.extractor import Extractor
from ballet.workers.result import Extraction, ExtractionResult, Report, get_feature_matrices


@dataclass
class ProjectSnapshot:
    """A project's contributions, partitioned into those that succeeded and those that failed."""

    extractor: Extractor
    sources: dict[str, str]
    """The source of each contribution that succeeded."""
    extraction: Extraction
    failures: dict[str, str]
    """The error message of each contribution that failed."""
    failed_sources: dict[str, str]
    reports: dict[str, Report]
    """What each contribution, working or not, reported before it ended."""
    baseline: ExtractionResult | None = None
    """The raw columns, in a project with `baseline: raw`."""

    @classmethod
    def create(cls, extractor: Extractor, sources: Sources | None = None) -> ProjectSnapshot:
        """Run `sources`, by default the working tree's. A failing contribution does not affect the others."""
        project = extractor.project
        sources = all_sources = project.read_sources() if sources is None else sources
        reports = {
            name: Report(inputs=find_declared_inputs(source) or []) for name, source in sources.items()
        }
        checks = {name: check_imports(source, project.config) for name, source in sources.items()}
        failures = {name: check.cause for name, check in checks.items() if not check.passed}
        while True:
            sources = {name: source for name, source in sources.items() if name not in failures}
            extraction = extractor.extract(sources)
            new_failures = {
                name: result.report.failure.cause
                for name, result in extraction.items()
                if result.report.failure
            }
            failures |= new_failures
            reports |= {name: result.report for name, result in extraction.items() if result.report.inputs}
            # Features read the output of the stages, so they are extracted again after a stage fails.
            if not select_stages(new_failures):
                sources = {name: source for name, source in sources.items() if name not in new_failures}
                results = {name: extraction[name] for name in sources}
                failed_sources = {name: all_sources[name] for name in failures if name in all_sources}
                baseline = extraction.get(RAW_COLUMNS)
                return cls(extractor, sources, results, failures, failed_sources, reports, baseline)

    @cached_property
    def matrices(self) -> dict[str, FeatureMatrix]:
        return {feature.name: feature for feature in get_feature_matrices(self.extraction)}

    @property
    def baseline_features(self) -> list[FeatureMatrix]:
        return [self.baseline.values] if self.baseline and self.baseline.values else []

    @cached_property
    def selector(self) -> FeatureSelector:
        return self.create_selector([*self.baseline_features, *self.matrices.values()])

    def create_selector(self, features: Sequence[FeatureMatrix]) -> FeatureSelector:
        """Create a selector for measuring `features`. Of the project's selection settings, only `max_rows` applies."""
        config = self.extractor.project.config
        selection = SelectionConfig(max_rows=config.selection.max_rows)
        return FeatureSelector(self.extractor.dataset.task, features, selection, config.model)

    @cached_property
    def merged_sources(self) -> Sources:
        """The sources on the default branch. Without git, every contribution counts as merged."""
        project = self.extractor.project
        if project.has_git:
            return project.read_sources(project.repository.get_tip())
        return self.sources | self.failed_sources

    @cached_property
    def features_by_column(self) -> dict[str, list[str]]:
        """The contributed features, working or not, that read each column."""
        features: dict[str, list[str]] = {}
        for name in select_features([*self.sources, *self.failed_sources]):
            for column in dict.fromkeys(self.reports[name].inputs):
                features.setdefault(column, []).append(name)
        return features

    @property
    def input_columns(self) -> set[str]:
        """The columns that at least one feature reads."""
        return {column for name in self.matrices for column in self.extraction[name].report.inputs}
