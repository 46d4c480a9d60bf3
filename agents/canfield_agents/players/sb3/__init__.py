"""Stable-Baselines3 models as agents. Only using one imports torch.

`models` is the way in, and `assembly` joins a `trained` policy to its env and its `statistics`.
`playing` plays it on the bare env. Behind wrappers, `wrapped` plays `groups` of games through an
`env_copy`, whose innermost envs are those of `recording`.
"""

from canfield_agents.players.sb3.models import from_sb3, is_sb3_model, load_sb3_zip

__all__ = ["from_sb3", "is_sb3_model", "load_sb3_zip"]
