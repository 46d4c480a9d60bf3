"""From whatever a user gives (a name, a path, a model or an object) to players and their rules.

`reading` reads each thing once. `methods` then settles the rules, and makes the players for them.
"""

from canfield_agents.loading.methods import Method, load, load_method, load_methods, load_player
from canfield_agents.loading.reading import BUILT_IN, AgentLike, is_records

__all__ = [
    "BUILT_IN",
    "AgentLike",
    "Method",
    "is_records",
    "load",
    "load_method",
    "load_methods",
    "load_player",
]
