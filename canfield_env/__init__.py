"""Canfield solitaire as a Gymnasium environment. Importing this registers the env ids."""

import gymnasium as _gymnasium

from canfield_env.actions import action_name
from canfield_env.cards import card_name
from canfield_env.deals.deal import TEST_DEALS, TRAINING_DEALS, VALIDATION_DEALS, Deal
from canfield_env.deals.files import read_deals
from canfield_env.decoding import decode
from canfield_env.engine.core.jit import CHECKS as _CHECKS
from canfield_env.envs.single import CanfieldEnv
from canfield_env.envs.vector import CanfieldVectorEnv
from canfield_env.game import Game
from canfield_env.games import Games
from canfield_env.observations import encode
from canfield_env.outcome import Outcome
from canfield_env.piles import Piles, split_piles
from canfield_env.rules import ENV_IDS as _ENV_IDS
from canfield_env.rules import Payout, Rules
from canfield_env.self_check import verify as _verify
from canfield_env.solver import Solution, solve, solve_moves

__version__ = "3.0.0"

__all__ = [
    "TEST_DEALS",
    "TRAINING_DEALS",
    "VALIDATION_DEALS",
    "CanfieldEnv",
    "CanfieldVectorEnv",
    "Deal",
    "Game",
    "Games",
    "Outcome",
    "Payout",
    "Piles",
    "Rules",
    "Solution",
    "action_name",
    "card_name",
    "decode",
    "encode",
    "read_deals",
    "solve",
    "solve_moves",
    "split_piles",
]

_CHECKS.append(_verify)

for _id, _keywords in _ENV_IDS.items():
    _gymnasium.register(
        _id,
        entry_point="canfield_env:CanfieldEnv",
        vector_entry_point="canfield_env:CanfieldVectorEnv",
        kwargs=dict(_keywords),
    )
_gymnasium.register("CanfieldText-v0", entry_point="canfield_env.envs.text:CanfieldTextEnv")
