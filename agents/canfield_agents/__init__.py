"""Players for canfield-env, from random to an oracle, and their evaluation. Needs no torch."""

from canfield_agents.agent import Agent
from canfield_agents.evaluation.playing import evaluate
from canfield_agents.evaluation.records import Record, read_games
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import load
from canfield_env.support.old_names import keep_old_names as _keep_old_names

__all__ = ["Agent", "Record", "Results", "evaluate", "load", "read_games"]

_keep_old_names(
    __name__,
    dict.fromkeys(("baselines", "oracle", "policy", "sb3", "search"), "players")
    | {"results": "evaluation"},
)
