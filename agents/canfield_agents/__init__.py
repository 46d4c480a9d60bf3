"""Players for canfield-env, from random to an oracle, and their evaluation. Needs no torch."""

from canfield_agents.agent import Agent
from canfield_agents.evaluation import evaluate
from canfield_agents.loading import load
from canfield_agents.results import Results

__all__ = ["Agent", "Results", "evaluate", "load"]
