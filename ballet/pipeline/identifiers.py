"""Names a pipeline's contributions and output columns, including features that have no file."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from types import CodeType
from typing import Any

from ballet.column_names import create_column_names, number_duplicates
from ballet.contribution import Contribution
from ballet.feature import Feature
from ballet.stage import Stage
from ballet.steps.introspection import is_estimator


def key_by_name[Part: (Feature, Stage)](
    contributions: Mapping[str, Part] | Sequence[Part],
) -> dict[str, Part]:
    """Return `contributions` by the names that messages use."""
    if isinstance(contributions, Mapping):
        return dict(contributions)
    names = [contribution.source or contribution.name or repr(contribution) for contribution in contributions]
    return dict(zip(number_duplicates(names), contributions, strict=True))


def name_output_columns(
    features: Mapping[str, Feature] | Sequence[Feature],
    fitted: Mapping[str, Feature],
    reserved: Collection[str],
) -> list[str]:
    """Return the unique column names of `fitted`, the fitted `features`, avoiding the names in `reserved`."""
    if not isinstance(features, Mapping):
        identifiers = number_duplicates([create_identifier(feature) for feature in features])
        fitted = dict(zip(identifiers, fitted.values(), strict=True))
    names = create_column_names(
        {key: feature.get_feature_names_out() for key, feature in fitted.items()}, reserved
    )
    return [name for feature_names in names.values() for name in feature_names]


def create_identifier(feature: Feature) -> str:
    """Identify a feature that was passed in a list: by its file, or else by a digest of its definition."""
    file = "/".join((feature.source or "").split(".")[-2:]) + ".py"
    if Contribution.parse(file):
        return file
    definition = describe_definition([feature.input, feature.name, feature.transformer])
    return hashlib.sha256(definition.encode()).hexdigest()[:6]


def describe_definition(value: Any) -> str:
    """Return text that is equal for equal steps, without memory addresses."""
    if isinstance(value, list | tuple):
        return repr([describe_definition(element) for element in value])
    if isinstance(value, CodeType):
        return describe_definition([value.co_code, value.co_names, value.co_consts])
    if code := getattr(value, "__code__", None):
        variables = [cell.cell_contents for cell in value.__closure__ or ()]
        constants = [variable for variable in variables if not callable(variable)]
        return describe_definition([code, value.__defaults__, constants])
    if is_estimator(value):
        return describe_definition([type(value).__name__, sorted(getattr(value, "__dict__", {}).items())])
    return re.sub(r" at 0x\w+", "", repr(value))
