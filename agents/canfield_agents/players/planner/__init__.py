"""The planner: a learned value, and best-first search over the cards already seen."""

from canfield_agents.players.planner.agent import (
    DEFAULT_NODES,
    PlannerAgent,
    move_values,
    shipped_planner,
)
from canfield_agents.players.planner.weights import PLANNER_FILE, is_planner_file

__all__ = [
    "DEFAULT_NODES",
    "PLANNER_FILE",
    "PlannerAgent",
    "is_planner_file",
    "move_values",
    "shipped_planner",
]
