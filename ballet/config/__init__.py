"""The schema and parser of ballet.yml. The webhook server uses this package, so it must not import numpy."""

from typing import Literal, Self

import yaml
from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from ballet.config.data import DataConfig
from ballet.config.github import GitHubConfig
from ballet.config.sandbox import SandboxConfig
from ballet.config.section import Section
from ballet.config.selection import ModelConfig, SelectionConfig
from ballet.contribution import is_stage
from ballet.errors import BalletError

CONFIG_FILE = "ballet.yml"
VERSION = 1
# Documented in docs/configuration.md.
ROWS_PER_TIMEOUT_UNIT = 100_000
STAGE_TIMEOUT_FACTOR = 5

Problem = Literal["regression", "classification"]


class SplitConfig(Section):
    """The `split` section: which rows are held out together.

    Parameters
    ----------
    by : {"random", "group", "time", "holdout"}, default "random"
        The splitting strategy. `holdout` uses the file named by `data.holdout`.
    column : str, optional
        The group or time column. Required by `group` and `time`, and invalid otherwise.
    folds : int, default 5
        The number of cross-validation folds, from 2 to 50.
    confirmed : bool, default False
        With `by: random`: the maintainer's statement that new rows come from the entities in the table, so
        that no feature needs review because entities repeat.

    Examples
    --------
    >>> SplitConfig(by="group", column="customer").folds
    5
    """

    by: Literal["random", "group", "time", "holdout"] = "random"
    column: str | None = None
    folds: int = Field(default=5, ge=2, le=50)
    confirmed: bool = False

    @model_validator(mode="after")
    def _validate_column(self) -> Self:
        if (self.by in ("group", "time")) != (self.column is not None):
            raise ValueError("`column` is required with `by: group` or `by: time`, and invalid otherwise.")
        return self


class Limits(Section):
    """The `limits` section: the resources that one contribution may use during validation."""

    seconds: float = Field(default=60, gt=0)
    """The timeout per `ROWS_PER_TIMEOUT_UNIT` rows, and the minimum timeout."""
    memory_mb: int = Field(default=2048, gt=0)
    """The memory in addition to the table and a few copies of it."""
    width: int = Field(default=20_000, gt=0)
    """The maximum number of output columns of a feature."""

    def get_timeout(self, name: str, row_count: int) -> float:
        """Return the timeout in seconds of the contribution `name` on a table of `row_count` rows."""
        unit_count = max(1, round(row_count / ROWS_PER_TIMEOUT_UNIT))
        return self.seconds * unit_count * (STAGE_TIMEOUT_FACTOR if is_stage(name) else 1)


class Config(Section):
    """The content of ballet.yml. docs/configuration.md describes each key."""

    version: Literal[1]
    package: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    target: str
    problem: Problem
    description: str = ""
    columns: dict[str, str] = {}
    """The description of each column, by name."""
    baseline: Literal["none", "raw"] = "none"
    weight: str | None = None
    """The column with each row's sample weight."""
    exposure: bool = False
    """Whether the target is a total over `weight`, such as claims over years. The model then predicts the rate."""
    exclude: list[str] = Field(default=[], validate_default=True)
    """The columns that contributions cannot read. `weight` is appended, because new rows need not have it."""
    pinned: list[str] = []
    allowed_imports: list[str] = []
    """Top-level modules that contributions may import, besides the standard library and the framework's."""
    data: DataConfig
    split: SplitConfig = Field(default_factory=SplitConfig)
    selection: SelectionConfig = Field(default_factory=SelectionConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    limits: Limits = Field(default_factory=Limits)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    github: GitHubConfig = Field(default_factory=GitHubConfig)

    @field_validator("exclude")
    @classmethod
    def _exclude_weight(cls, exclude: list[str], info: ValidationInfo) -> list[str]:
        weight = info.data.get("weight")
        return exclude if weight is None or weight in exclude else [*exclude, weight]

    @field_validator("model")
    @classmethod
    def _infer_loss(cls, model: ModelConfig, info: ValidationInfo) -> ModelConfig:
        """A loss that is only in `params` defines the objective unless the file selects another estimator."""
        selection = info.data.get("selection")
        return model if selection and selection.estimator in ("heldout", "knn") else model.infer_loss()

    @model_validator(mode="after")
    def _validate_objective(self) -> Self:
        if self.weight == self.target:
            raise ValueError(f"`weight` names the target {self.target!r}; expected another column.")
        if self.exposure and not (self.weight and self.problem == "regression"):
            raise ValueError("`exposure: true` requires `weight` and `problem: regression`.")
        if self.model.loss and self.problem != "regression":
            raise ValueError(f"`model.loss: {self.model.loss}` requires `problem: regression`.")
        if self.selection.estimator in ("heldout", "knn") and (self.weight or self.model.loss):
            raise ValueError(
                f"`selection.estimator: {self.selection.estimator}` supports neither `weight` nor `model.loss`. "
                "Remove that key."
            )
        return self


def parse_config(content: str | bytes) -> Config:
    """Parse the `content` of a ballet.yml, or raise a `BalletError` that names the first invalid key."""
    try:
        settings = yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise BalletError(f"{CONFIG_FILE} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise BalletError(f"{CONFIG_FILE} must hold keys and values, such as `target: price`.")
    version = settings.get("version")
    if isinstance(version, int) and version > VERSION:
        raise BalletError(
            f"{CONFIG_FILE} has version {version}, and this Ballet reads up to {VERSION}. "
            "Install the project's own framework with `pip install -e .` in the project."
        )
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(str(part) for part in detail["loc"])
        cause = "this key is required." if detail["type"] == "missing" else detail["msg"]
        location = f"{CONFIG_FILE}, at `{key}`" if key else CONFIG_FILE
        raise BalletError(f"{location}: {cause.removeprefix('Value error, ')}") from error
