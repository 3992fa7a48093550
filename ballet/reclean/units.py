"""Units of measurement, and the conversion of quantities to the unit of their column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# Conventions. Two medians are compatible if their log ratio is within this tolerance plus two standard errors.
LOG_RATIO_TOLERANCE = np.log(1.5)
MIN_PLAIN_VALUES = 3


@dataclass(frozen=True)
class Unit:
    """An amount in this unit is `amount * factor + offset` in the base unit of `dimension`."""

    dimension: str
    factor: float = 1.0
    offset: float = 0.0

    def convert_amounts(self, amounts: np.ndarray, target_unit: Unit) -> np.ndarray:
        if self == target_unit:
            return amounts
        return (amounts * self.factor + self.offset - target_unit.offset) / target_unit.factor


FRACTION = Unit("ratio")
# Each key lists the spellings of one unit. A plural "s" and periods are removed before the lookup.
_UNITS = {
    "% percent pct": Unit("ratio", 0.01),
    "mg milligram": Unit("mass", 1e-3),
    "g gr gram": Unit("mass"),
    "kg kilo kilogram": Unit("mass", 1e3),
    "tonne": Unit("mass", 1e6),
    "oz ounce": Unit("mass", 28.349523125),
    "lb pound": Unit("mass", 453.59237),
    "mm millimetre millimeter": Unit("length", 1e-3),
    "cm centimetre centimeter": Unit("length", 1e-2),
    "m metre meter": Unit("length"),
    "km kilometre kilometer": Unit("length", 1e3),
    'in inch inche "': Unit("length", 0.0254),
    "ft foot feet": Unit("length", 0.3048),
    "yd yard": Unit("length", 0.9144),
    "mi mile": Unit("length", 1609.344),
    "m2 m² sqm": Unit("area"),
    "ft2 ft² sqft sf": Unit("area", 0.09290304),
    "acre": Unit("area", 4046.8564224),
    "ha hectare": Unit("area", 1e4),
    "ml cc millilitre milliliter": Unit("volume", 1e-3),
    "cl": Unit("volume", 1e-2),
    "l ltr litre liter": Unit("volume"),
    "ms millisecond": Unit("time", 1e-3),
    "s sec second": Unit("time"),
    "min minute": Unit("time", 60),
    "h hr hour": Unit("time", 3600),
    "day": Unit("time", 86400),
    "wk week": Unit("time", 604800),
    "mo month": Unit("time", 2629800),
    "y yr year": Unit("time", 31557600),
    "m/s": Unit("speed"),
    "km/h kmh kph": Unit("speed", 1 / 3.6),
    "mph": Unit("speed", 0.44704),
    "°c celsius degc": Unit("temperature"),
    "°f fahrenheit degf": Unit("temperature", 5 / 9, -160 / 9),
    "watt": Unit("power"),
    "kw kilowatt": Unit("power", 1e3),
    "hp bhp horsepower": Unit("power", 745.69987),
    "hz hertz": Unit("frequency"),
    "khz": Unit("frequency", 1e3),
    "mhz": Unit("frequency", 1e6),
    "ghz": Unit("frequency", 1e9),
    "mb megabyte": Unit("data"),
    "gb gigabyte": Unit("data", 1e3),
    "tb terabyte": Unit("data", 1e6),
    "$ usd dollar": Unit("dollars"),
    "€ eur euro": Unit("euros"),
    "£ gbp": Unit("sterling"),
    "¥": Unit("yen or yuan"),
    "₹": Unit("rupees"),
}
KNOWN_UNITS = {spelling: unit for spellings, unit in _UNITS.items() for spelling in spellings.split()}


def parse_unit(affix: str) -> Unit | None:
    """Return the unit that `affix` starts with, or None. `oz.`, `Ounces` and `oz can` all give the ounce."""
    words = affix.casefold().replace(".", " ").split()
    if not words or re.search(r"\d", "".join(words[1:])):
        return None
    for word in ("".join(words[:2]), words[0]):
        if unit := KNOWN_UNITS.get(word) or KNOWN_UNITS.get(word.removesuffix("s")):
            return unit
    return None


def infer_column_unit(amounts_by_unit: Mapping[Unit, Sequence[float]], plain_values: np.ndarray) -> Unit:
    """Return the most frequent unit, unless the median of `plain_values`, which have none, implies another."""
    modal_unit = max(amounts_by_unit, key=lambda unit: len(amounts_by_unit[unit]))
    modal_amounts = np.array(amounts_by_unit[modal_unit])
    plain_median = np.median(np.abs(plain_values)) if len(plain_values) >= MIN_PLAIN_VALUES else 0.0
    if not plain_median:
        return modal_unit

    def compute_log_ratio(unit: Unit) -> float:
        if unit.dimension != modal_unit.dimension:
            return np.inf
        converted_median = np.median(np.abs(modal_unit.convert_amounts(modal_amounts, unit)))
        return abs(np.log(max(converted_median, 1e-300) / plain_median))

    best_observed_unit = min(amounts_by_unit, key=compute_log_ratio)
    best_unit = min((*_UNITS.values(), FRACTION), key=compute_log_ratio)
    standard_error = np.std(np.log(np.abs(plain_values[plain_values != 0]))) / np.sqrt(len(modal_amounts))
    max_log_ratio = compute_log_ratio(best_unit) + LOG_RATIO_TOLERANCE + 2 * standard_error
    candidates = (modal_unit, best_observed_unit, best_unit)
    return next(unit for unit in candidates if compute_log_ratio(unit) <= max_log_ratio)
