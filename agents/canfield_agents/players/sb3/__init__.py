"""Stable-Baselines3 models as agents. Only using one imports torch."""

from canfield_agents.players.sb3.agent import SB3Agent
from canfield_agents.players.sb3.models import NOTED_KEYWORDS, from_sb3, is_sb3_zip, load_sb3_zip

__all__ = ["NOTED_KEYWORDS", "SB3Agent", "from_sb3", "is_sb3_zip", "load_sb3_zip"]
