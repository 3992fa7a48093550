"""Error detection and data repair, selected for a downstream model. Based on ReClean (Abdelaal et al., 2024)."""

from ballet.reclean.estimator import DETECTORS, ReClean
from ballet.reclean.outcome import Outcome
from ballet.reclean.tools import SLIDE_TOOLS, TOOLS

__all__ = ["DETECTORS", "SLIDE_TOOLS", "TOOLS", "Outcome", "ReClean"]
