"""The parameters of an exploration policy, and their JSON file format."""

from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from ballet.autoeda.actions import Filter, Group
from ballet.autoeda.environment import FEATURES
from ballet.errors import BalletError
from ballet.runtime.filesystem import write_atomically

DEFAULT_POLICY_PATH = Path(__file__).with_name("default_policy.json")
STORED_DECIMALS = 4
_WEIGHT_FIELDS = ("hidden_weights", "hidden_bias", "output_weights")

type Outline = tuple[tuple[Literal["filter", "group", "back"], str], ...]


class PolicyFile(BaseModel):
    """The schema of a policy file. Fields are named as in `Policy`, and the aliases are the JSON keys."""

    format: Literal["ballet-eda-policy"]
    version: Literal[1]
    hidden_weights: dict[str, list[FiniteFloat]] = Field(alias="hidden")
    hidden_bias: list[FiniteFloat] = Field(alias="bias")
    output_weights: list[FiniteFloat] = Field(alias="output")
    term_coverage: float = Field(gt=0, le=1)
    prefers_diversity: bool = Field(False, alias="variety")
    nesting_weight: float = Field(1.0, gt=0, allow_inf_nan=False, alias="drilling")
    similarity_weight: float = Field(0.0, ge=0, allow_inf_nan=False, alias="likeness")
    outlines: tuple[Outline, ...] = ()
    columns: tuple[str, ...] = ()
    logged_actions: tuple[Annotated[Filter | Group, Field(discriminator="op")], ...] = Field(
        (), alias="remembered"
    )
    prior: dict[str, dict[str, FiniteFloat]] = {}


@dataclass(frozen=True)
class Policy:
    """A network that scores any table's candidate actions, with a prior over the training tables' columns.

    Create one with `ballet eda train` and read it with `Policy.load`.

    Parameters
    ----------
    hidden_weights : ndarray of shape (n_features, n_hidden)
        The weights of the hidden layer.
    hidden_bias : ndarray of shape (n_hidden,)
        The bias of the hidden layer.
    output_weights : ndarray of shape (n_hidden,)
        The weights of the output layer.
    term_coverage : float, default=1.0
        The fraction of the logged filters that were candidates. It scales the votes for filters.
    prefers_diversity : bool, default=False
        Whether the decoder prefers unused columns and view types.
    nesting_weight : float, default=1.0
        The multiplier of the votes for nested views, on tables that match `columns`.
    similarity_weight : float, default=0.0
        The value of the file's `likeness` key. It is preserved, and does not affect explorations.
    outlines : tuple, default=()
        The value of the file's `outlines` key. It is preserved, and does not affect explorations.
    columns : tuple of str, default=()
        The column names in the training logs. `nesting_weight`, `logged_actions` and `prior` apply to
        tables that have more than half of them.
    logged_actions : tuple of Filter or Group, default=()
        Actions that recur in the training logs. They are added to the action space.
    prior : dict, default={}
        Logit offsets, indexed by context key and then by action key.

    Examples
    --------
    >>> import pandas as pd
    >>> from ballet.autoeda import Policy, explore
    >>> frame = pd.DataFrame({"town": ["north", "south"] * 20})
    >>> len(explore(frame, policy=Policy.load_default(), steps=1).actions)
    1
    """

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    term_coverage: float = 1.0
    prefers_diversity: bool = False
    nesting_weight: float = 1.0
    similarity_weight: float = 0.0
    outlines: tuple[Outline, ...] = ()
    columns: tuple[str, ...] = ()
    logged_actions: tuple[Filter | Group, ...] = ()
    prior: dict[str, dict[str, float]] = field(default_factory=dict)

    @staticmethod
    @cache
    def load_default() -> Policy:
        """Return the bundled policy, which is trained on synthetic tables only.

        Examples
        --------
        >>> Policy.load_default().columns
        ()
        """
        return Policy.load(DEFAULT_POLICY_PATH)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a policy file.

        Parameters
        ----------
        path : Path or str
            A JSON file written by `ballet eda train` or `Policy.save`.

        Raises
        ------
        BalletError
            If the file is not a policy, is corrupt, or has a newer format version.

        Examples
        --------
        >>> Policy.load(DEFAULT_POLICY_PATH).prefers_diversity
        True
        """
        try:
            stored = PolicyFile.model_validate_json(Path(path).read_bytes())
        except ValidationError as error:
            if any(
                detail["loc"] == ("version",) and detail["type"] != "missing" for detail in error.errors()
            ):
                raise BalletError(f"{path} was saved by a newer Ballet. Upgrade Ballet to load it.") from None
            raise BalletError(f"{path} is not a policy written by `ballet eda train`.") from None
        hidden_size = len(stored.hidden_bias)
        weight_sizes = {len(stored.output_weights), *map(len, stored.hidden_weights.values())}
        if weight_sizes != {hidden_size} or not stored.hidden_weights.keys() <= set(FEATURES):
            raise BalletError(
                f"{path} is corrupt: `hidden` must map known feature names to vectors of the same length as "
                f"`bias` ({hidden_size}) and `output` ({len(stored.output_weights)}). Train the policy again."
            )
        values = {policy_field.name: getattr(stored, policy_field.name) for policy_field in fields(cls)}
        values["hidden_weights"] = [stored.hidden_weights.get(name, [0.0] * hidden_size) for name in FEATURES]
        for name in _WEIGHT_FIELDS:
            values[name] = np.array(values[name], dtype=np.float32)
        return cls(**values)

    def save(self, path: Path | str) -> None:
        """Write the policy as JSON, atomically, with its weights rounded to four decimals.

        Parameters
        ----------
        path : Path or str
            The output file. An existing file is replaced.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     Policy.load_default().save(f"{directory}/policy.json")
        ...     Policy.load(f"{directory}/policy.json").hidden_bias.shape
        (24,)
        """
        values: dict[str, Any] = {**vars(self), "format": "ballet-eda-policy", "version": 1}
        for name in (*_WEIGHT_FIELDS, "term_coverage"):
            values[name] = np.asarray(values[name], dtype=float).round(STORED_DECIMALS).tolist()
        values["hidden_weights"] = dict(zip(FEATURES, values["hidden_weights"], strict=True))
        stored = PolicyFile.model_validate(values, by_name=True)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(
                stored.model_dump_json(by_alias=True, exclude_none=True) + "\n", "utf-8"
            )
