"""Players for canfield-env, from random to an oracle, and their evaluation. Needs no torch."""

from canfield_agents.agent import Agent
from canfield_agents.evaluation.playing import evaluate
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import load

__all__ = ["Agent", "Results", "evaluate", "load"]
