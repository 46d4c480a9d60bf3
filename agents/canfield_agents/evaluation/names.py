"""These have moved to `tables`."""

from canfield_agents.evaluation.tables import MIXED, UNFAIR, label, printable

__all__ = ["MIXED", "UNFAIR", "label", "printable"]
