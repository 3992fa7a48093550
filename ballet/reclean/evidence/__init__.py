"""Decide which findings of the detectors have positive evidence of an error, and which are only suspects."""

from ballet.reclean.evidence.model import EvidenceModel, Findings, summarize_evidence

__all__ = ["EvidenceModel", "Findings", "summarize_evidence"]
