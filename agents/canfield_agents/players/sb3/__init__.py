"""Stable-Baselines3 models as agents. Only using one imports torch."""

from canfield_agents.players.sb3.models import (
    NOTED_KEYWORDS,
    from_sb3,
    is_sb3_model,
    load_sb3_zip,
)

__all__ = ["NOTED_KEYWORDS", "from_sb3", "is_sb3_model", "load_sb3_zip"]
