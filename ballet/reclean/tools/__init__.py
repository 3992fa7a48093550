"""Repair tools. Each is fitted once on the unflagged cells, and proposes values for the flagged cells."""

from ballet.reclean.tools.repairer import BEST, SLIDE_TOOLS, TOOLS, Repairer, Repairs

__all__ = ["BEST", "SLIDE_TOOLS", "TOOLS", "Repairer", "Repairs"]
