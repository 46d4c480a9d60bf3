"""PPO for canfield-env, our network for other trainers, and the `canfield` command."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from canfield_agents.players.networks.compiled import MovesNetwork
    from canfield_agents.players.networks.moves_policy import MovesPolicy
    from canfield_agents.players.sb3 import from_sb3
    from canfield_train.runs.plots import plot_curves
    from canfield_train.runs.run import resume, train, train_planner
    from canfield_train.saving import load_network, save_policy
    from canfield_train.settings import Settings
    from canfield_train.sweeps.sweep import sweep
    from canfield_train.vec_env import make_sb3_env

__all__ = [
    "MovesNetwork",
    "MovesPolicy",
    "Settings",
    "from_sb3",
    "load_network",
    "make_sb3_env",
    "plot_curves",
    "resume",
    "save_policy",
    "sweep",
    "train",
    "train_planner",
]

# Imported on first use, so that the command starts at once and works without torch.
_HOMES = {
    "MovesNetwork": "canfield_agents.players.networks.compiled",
    "MovesPolicy": "canfield_agents.players.networks.moves_policy",
    "Settings": "canfield_train.settings",
    "from_sb3": "canfield_agents.players.sb3",
    "load_network": "canfield_train.saving",
    "make_sb3_env": "canfield_train.vec_env",
    "plot_curves": "canfield_train.runs.plots",
    "resume": "canfield_train.runs.run",
    "save_policy": "canfield_train.saving",
    "sweep": "canfield_train.sweeps.sweep",
    "train": "canfield_train.runs.run",
    "train_planner": "canfield_train.runs.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("MovesNetwork", "MovesPolicy", "load_network", "make_sb3_env", "save_policy"):
        _import_module("canfield_env.support.checks").require_extra("train", name)
    return getattr(_import_module(_HOMES[name]), name)
