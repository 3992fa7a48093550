"""The base class of every section of ballet.yml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from ballet.errors import suggest_closest_match


class Section(BaseModel):
    """An immutable model that rejects unknown keys and suggests the closest valid one."""

    # `coerce_numbers_to_str`: YAML parses a column name such as 2019 as a number.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in valid_keys:
                hint = (
                    suggest_closest_match(key, valid_keys) or f" The keys here are: {', '.join(valid_keys)}."
                )
                raise ValueError(f"unknown key {key!r}.{hint}")
        return values
