"""Offline datasets in Minari's format. Writing one needs the extra `minari`."""

from canfield_agents.datasets.writing import write_dataset

__all__ = ["write_dataset"]
