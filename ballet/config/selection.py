"""The `selection` and `model` sections: how features are evaluated."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ballet.config.section import Section
from ballet.errors import suggest_closest_match

Loss = Literal["squared_error", "poisson", "gamma", "tweedie", "quantile"]

MODEL_ALIASES = {"lightgbm": "lightgbm.LGBM", "xgboost": "xgboost.XGB"}
"""Short values of `model.estimator`, with the path of their classes up to "Regressor" or "Classifier"."""
_HISTOGRAM_BOOSTING = "sklearn.ensemble.HistGradientBoosting"
_LOSS_PARAMETERS: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    # By the prefix of an estimator's path: the parameter that selects the loss, its value for each loss, and
    # the parameters that correspond to the keys `quantile` and `power`.
    "lightgbm.": (
        "objective",
        {"poisson": "poisson", "gamma": "gamma", "tweedie": "tweedie", "quantile": "quantile"},
        {"quantile": "alpha", "power": "tweedie_variance_power"},
    ),
    "xgboost.": (
        "objective",
        {
            "poisson": "count:poisson",
            "gamma": "reg:gamma",
            "tweedie": "reg:tweedie",
            "quantile": "reg:quantileerror",
        },
        {"quantile": "quantile_alpha", "power": "tweedie_variance_power"},
    ),
    _HISTOGRAM_BOOSTING: (
        "loss",
        {"poisson": "poisson", "gamma": "gamma", "quantile": "quantile"},
        {"quantile": "quantile"},
    ),
}
_LOSS_KEYS = {"quantile": "quantile", "tweedie": "power"}

RULE_KEYS = {
    "gfssf": {"estimator", "c", "luck", "benefit_of_doubt"},
    "model": {"threshold"},
    "mutual_information": {"threshold"},
    "variance": {"threshold"},
    "all": {"rules"},
    "any": {"rules"},
}


class RuleConfig(Section):
    """One selection rule. `RULE_KEYS` lists the keys that apply to each built-in rule."""

    rule: str = "gfssf"
    """One of RULE_KEYS, or the dotted path of a custom rule class."""
    estimator: Literal["heldout", "knn", "model"] | None = None
    c: float | None = Field(default=None, gt=0)
    """GFSSF's constant. A larger value lowers the required information gain. The default is per estimator."""
    luck: float = Field(default=0.005, gt=0, le=0.5)
    """The significance level (alpha): the maximum probability of accepting a feature that is pure noise."""
    benefit_of_doubt: bool = True
    """Accept a significant, mostly non-redundant feature when there are too few rows to measure its gain."""
    threshold: float | None = None
    rules: list[RuleConfig] = []
    params: dict[str, Any] = {}

    @model_validator(mode="after")
    def _validate_rule_keys(self) -> Self:
        if self.rule not in RULE_KEYS and "." not in self.rule:
            hint = suggest_closest_match(self.rule, RULE_KEYS) or f" The rules are: {', '.join(RULE_KEYS)}."
            raise ValueError(f"unknown rule {self.rule!r}.{hint} Specify a custom class by its dotted path.")
        applicable_keys = RULE_KEYS.get(self.rule, {"params"}) | {"rule"}
        for key, field in RuleConfig.model_fields.items():
            if key not in applicable_keys and getattr(self, key) not in (field.default, "heldout"):
                raise ValueError(f"`{key}` has no effect with `rule: {self.rule}`.")
        if "rules" in applicable_keys and not self.rules:
            raise ValueError(f"`rule: {self.rule}` needs `rules`, a list such as `- rule: gfssf`.")
        return self

    def choose_estimator(self, *, has_baseline: bool, has_weights: bool, model: ModelConfig) -> str:
        """Return `estimator`, or its default: the probe knows neither weights, losses nor what helps trees."""
        needs_model = has_baseline or has_weights or model.loss is not None
        return self.estimator or ("model" if needs_model else "heldout")


class SelectionConfig(RuleConfig):
    prune: bool = True
    max_rows: int = Field(default=30_000, ge=100)
    """A larger table is evaluated on a sample of about this many rows."""


class ModelConfig(Section):
    """The project's model and objective. `estimator` is the dotted path of a scikit-learn estimator."""

    estimator: str | None = None
    params: dict[str, Any] = {}
    scorer: str | None = None
    """The name of a scikit-learn scorer, or the dotted path of a scorer or of a metric function."""
    loss: Loss | None = None
    """The loss of a regression. Classification always uses the log-loss."""
    quantile: float = Field(default=0.5, gt=0, lt=1)
    power: float = Field(default=1.5, gt=1, lt=2)
    """The variance power of the Tweedie loss."""

    @model_validator(mode="after")
    def _validate_loss_parameters(self) -> Self:
        for loss, key in _LOSS_KEYS.items():
            if self.loss != loss and getattr(self, key) != ModelConfig.model_fields[key].default:
                raise ValueError(f"`{key}` requires `loss: {loss}`.")
        return self

    @property
    def is_configured(self) -> bool:
        return bool(self.estimator or self.params or self.scorer or self.loss)

    def get_objective_section(self) -> ModelConfig:
        """Return a section with this loss, for the default model."""
        return ModelConfig(loss=self.loss, quantile=self.quantile, power=self.power)

    def get_estimator_path(self, problem: str) -> str:
        """Return the dotted path of the estimator. By default, it is a boosted model that supports `loss`."""
        suffix = "Regressor" if problem == "regression" else "Classifier"
        name = self.estimator or ("lightgbm" if self.loss == "tweedie" else None)
        if name is None:
            return _HISTOGRAM_BOOSTING + suffix
        return MODEL_ALIASES[name] + suffix if name in MODEL_ALIASES else name

    def get_loss_parameters(self) -> dict[str, Any]:
        """Return the parameters with which a boosting library's regressor minimizes `loss`."""
        selector, values, parameter_names = self._find_loss_parameters()
        if self.loss is None or self.loss not in values:
            return {}
        key = _LOSS_KEYS.get(self.loss)
        return {selector: values[self.loss]} | ({parameter_names[key]: getattr(self, key)} if key else {})

    def infer_loss(self) -> ModelConfig:
        """Return this section with the `loss` that `params` gives a boosting library, if `loss` is unset."""
        selector, values, parameter_names = self._find_loss_parameters()
        loss = next((loss for loss, value in values.items() if value == self.params.get(selector)), None)
        if self.loss or loss is None:
            return self
        settings: dict[str, Any] = {"loss": loss}
        if key := _LOSS_KEYS.get(loss):
            # LightGBM's default quantile is 0.9. The other libraries have none.
            settings[key] = self.params.get(parameter_names[key], 0.9 if key == "quantile" else self.power)
        return ModelConfig.model_validate(self.model_dump() | settings)

    def _find_loss_parameters(self) -> tuple[str, dict[str, str], dict[str, str]]:
        path = self.get_estimator_path("regression")
        return next(
            (entry for prefix, entry in _LOSS_PARAMETERS.items() if path.startswith(prefix)), ("", {}, {})
        )
