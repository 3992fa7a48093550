"""Transformers for features and stages. The documented submodules are loaded by `import ballet.eng`."""

from ballet.eng import base, dates, external, misc, missing, sidetables, text, ts
from ballet.eng.base import (
    BaseTransformer,
    ConditionalTransformer,
    GroupedFunctionTransformer,
    GroupwiseTransformer,
    NoFitMixin,
    SimpleFunctionTransformer,
    SubsetTransformer,
)
from ballet.eng.dates import Cyclical, DateParts, DaysBetween, DaysSince
from ballet.eng.means import NeighborMeans, TargetMeans
from ballet.eng.misc import (
    BoxCoxTransformer,
    ColumnSelector,
    ComputedValueTransformer,
    IdentityTransformer,
    NamedFramer,
    ValueReplacer,
)
from ballet.eng.missing import ExtremeImputer, LagImputer, NullFiller, NullIndicator
from ballet.eng.outcomes import PastOutcomes
from ballet.eng.scores import AdditiveScore, KernelScore, OutOfFoldScore
from ballet.eng.sidetables import Aggregate, Lookup
from ballet.eng.statistics import EncodeColumns, Frequency, GroupDeviation, Rotations
from ballet.eng.text import Contains, TextScore, TextStats, TextVectors
from ballet.eng.ts import Lag, Rolling, SingleLagger, TimeSincePrevious, make_multi_lagger

__all__ = [
    "AdditiveScore",
    "Aggregate",
    "BaseTransformer",
    "BoxCoxTransformer",
    "ColumnSelector",
    "ComputedValueTransformer",
    "ConditionalTransformer",
    "Contains",
    "Cyclical",
    "DateParts",
    "DaysBetween",
    "DaysSince",
    "EncodeColumns",
    "ExtremeImputer",
    "Frequency",
    "GroupDeviation",
    "GroupedFunctionTransformer",
    "GroupwiseTransformer",
    "IdentityTransformer",
    "KernelScore",
    "Lag",
    "LagImputer",
    "Lookup",
    "NamedFramer",
    "NeighborMeans",
    "NoFitMixin",
    "NullFiller",
    "NullIndicator",
    "OutOfFoldScore",
    "PastOutcomes",
    "Rolling",
    "Rotations",
    "SimpleFunctionTransformer",
    "SingleLagger",
    "SubsetTransformer",
    "TargetMeans",
    "TextScore",
    "TextStats",
    "TextVectors",
    "TimeSincePrevious",
    "ValueReplacer",
    "base",
    "dates",
    "external",
    "make_multi_lagger",
    "misc",
    "missing",
    "sidetables",
    "text",
    "ts",
]
