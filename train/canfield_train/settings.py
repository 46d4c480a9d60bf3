"""Everything that decides a run of PPO."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from canfield_agents.players.planner.tree import MAX_NODES
from canfield_env import Rules
from canfield_env.actions import ACTION_KINDS
from canfield_env.batch import MAX_ENVS, REWARDS
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.support import checks
from canfield_train.base_settings import BaseSettings, check_key, checked, parse_rules, setting

DEFAULT_MINUTES = 3.0
MAX_ROLLOUT_BYTES = 2**32
MAX_WIDTH = 4096
DEVICES = ("cpu", "cuda", "mps", "auto")
FOR_CARD_ACTIONS = {
    "observation": "cards",
    "policy": "moves",
    "num_envs": 256,
    "n_steps": 8,
    "batch_size": 512,
    "learning_rate": 1e-2,
    "gamma": 1.0,
    "gae_lambda": 0.8,
    "ent_coef": 0.04,
    "vf_coef": 6.0,  # the cards' rows learn much more from the value than from the policy
}
_POLICY = re.compile(r"mlp|cards|moves|lstm|[^\W\d][\w.]*:[^\W\d]\w*")


def _policy(value: Any) -> str:
    if not isinstance(value, str) or not _POLICY.fullmatch(value):
        raise ValueError(
            f"policy must be mlp, cards, moves, lstm or module:Class, not {checks.brief(value)}"
        )
    return value


def _keywords(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise ValueError(f"policy_kwargs must be a table, not {checks.brief(value)}")
    return _storable(value)


def _storable(value: Any) -> Any:
    """A copy in the types that TOML and JSON both hold, so that it reads back as it is."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _storable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(each) for each in value]
    if type(value) not in (bool, int, float, str):
        raise ValueError(
            f"policy_kwargs are stored as text, so they hold only numbers, strings, true or false, "
            f"lists and tables; not {checks.brief(value)}"
        )
    return value


@dataclass(frozen=True, kw_only=True, init=False)
class Settings(BaseSettings):
    """The settings of a training run. Each field is also a TOML key and a flag of `canfield train`.

    The defaults are tuned for three minutes on one core. An impossible value raises ValueError.
    With `actions="cards"`, the keys that you do not give take other defaults: the observation
    `cards`, the network `moves`, and the settings that suit them.
    """

    rules: Rules | str = setting("classic", "The rules to train on.", check=parse_rules)
    observation: str = setting("lookahead", "What the policy sees.", *OBSERVATIONS)
    reward: str = setting("cards", "What is rewarded.", *REWARDS)
    auto_draw: bool = setting(True, "Skip draws that are forced.")
    deal_file: str | None = setting(None, "Train on this file's deals only: a curriculum.")
    steps: int | None = setting(
        None, "Train for this many steps, rounded up to whole rollouts.", 1, 10**13
    )
    minutes: float | None = setting(
        None, "Or train for this many minutes; 3 if neither is given.", 1e-3, 1e6
    )
    seed: int = setting(0, "Seeds the deals and the network.", 0, 2**32 - 1)
    num_envs: int = setting(1024, "Games played at once.", 1, MAX_ENVS)
    n_steps: int = setting(16, "Steps of each game in a rollout.", 1, 2**16)
    batch_size: int = setting(
        1024, "Samples in a gradient step. It must divide a rollout.", 2, 2**24
    )
    n_epochs: int = setting(1, "Passes over each rollout.", 1, 100)
    learning_rate: float = setting(
        2e-3, "Adam's starting rate, which falls linearly to 0.", 1e-9, 1.0
    )
    gamma: float = setting(0.999, "The discount.", 0.0, 1.0)
    gae_lambda: float = setting(0.85, "GAE's lambda.", 0.0, 1.0)
    clip_range: float = setting(0.2, "PPO's clipping.", 1e-6, 10.0)
    ent_coef: float = setting(0.02, "The entropy bonus.", 0.0, 10.0)
    vf_coef: float = setting(0.5, "The value loss's weight.", 0.0, 100.0)
    max_grad_norm: float = setting(0.5, "Gradient clipping.", 1e-6, 1e6)
    reward_scale: float = setting(0.05, "Rewards are multiplied by this.", 1e-9, 1e3)
    policy_layers: tuple[int, ...] = setting(
        (128, 64), "Widths of the policy's ReLU layers.", 1, MAX_WIDTH
    )
    value_layers: tuple[int, ...] = setting(
        (128, 64), "Widths of the critic's ReLU layers.", 1, MAX_WIDTH
    )
    bfloat16: bool = setting(True, "Hidden layers in bfloat16, if the processor has it.")
    threads: int = setting(1, "Cores to use.", 1, 256)
    validation_deals: int = setting(1000, "Deals played for each point of the curves.", 1, 10**6)
    validation_steps: int = setting(1_000_000, "Steps between those points.", 1, 10**13)
    checkpoint_seconds: float = setting(10.0, "Time between checkpoints.", 0.0, 15.0)

    policy: str = setting(
        "mlp",
        "The network: mlp, cards, moves, lstm, or module:Class.",
        check=_policy,
    )
    policy_kwargs: dict[str, Any] = setting(
        {}, "Its keywords: JSON, or name=value,...", check=_keywords
    )
    memory: bool = setting(True, "The env remembers buried cards.")
    privileged: bool = setting(False, "The critic sees all cards.")
    device: str = setting("cpu", "Where torch trains.", *DEVICES)
    init_from: str | None = setting(None, "Start from these weights, or from this run's.")
    teacher: str | None = setting(
        None, "Also draw the policy toward this expert's moves.", "planner"
    )
    teacher_nodes: int = setting(
        1, "Positions that the teacher values for each move.", 1, MAX_NODES
    )
    teacher_temperature: float = setting(
        0.7, "A move this many cards worse is e times rarer.", 1e-3, 52.0
    )
    teacher_weight: float = setting(
        10.0, "The teacher's loss beside PPO's, at the start.", 0.0, 1e3
    )
    teacher_share: float = setting(
        1.0, "That weight falls to 0 over this share of the run.", 1e-3, 1e3
    )

    actions: str = setting(
        "piles",
        "What an action names. With cards, keys that you do not give take the values that suit.",
        *ACTION_KINDS,
    )
    muon_rate: float = setting(
        0.007,
        "Muon's starting rate for the hidden matrices of moves; 0 leaves them to Adam.",
        0,
        1.0,
    )

    def __init__(self, **keys: Any) -> None:
        for key in keys:
            check_key(key, self.__dataclass_fields__)
        vars(self).update({each.name: each.default for each in fields(self)}, policy_kwargs={})
        if keys.get("actions") == "cards":
            vars(self).update(FOR_CARD_ACTIONS)
        vars(self).update(keys)
        self.__post_init__()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is not None and self.minutes is not None:
            raise ValueError("give steps or minutes, not both")
        if self.rollout % self.batch_size:
            raise ValueError(
                f"batch_size ({self.batch_size:,}) must divide a rollout, which is "
                f"num_envs * n_steps = {self.rollout:,} steps"
            )
        if 4 * self.rollout * self.encoder.size > MAX_ROLLOUT_BYTES:
            raise ValueError(
                f"a rollout of num_envs * n_steps = {self.rollout:,} steps would take more than "
                f"the limit of {MAX_ROLLOUT_BYTES // 2**30} GiB"
            )
        if self.policy in ("cards", "moves") and self.observation != "cards":
            raise ValueError(
                f'the policy {self.policy} needs observation = "cards" (--observation cards)'
            )
        if (self.policy, self.actions) in (("cards", "cards"), ("moves", "piles")):
            raise ValueError(
                f"the policy {self.policy} does not fit actions = {self.actions!r}: moves is the "
                "network for --actions cards, and cards that for --actions piles"
            )
        if self.policy == "mlp" and self.policy_kwargs:
            raise ValueError("the policy mlp takes no policy_kwargs: set policy_layers instead")
        if self.policy == "lstm" and self.batch_size % self.n_steps:
            raise ValueError(
                "the policy lstm learns from whole rows, so n_steps must divide batch_size"
            )

    @property
    def encoder(self) -> Encoder:
        """What the policy is shown, and how many actions it has."""
        return Encoder(self.observation, self.game, self.memory, actions=self.actions)

    @property
    def rollout(self) -> int:
        """The steps between two updates."""
        return self.num_envs * self.n_steps


KEYS = tuple(Settings.__dataclass_fields__)


def check_value(key: str, value: Any) -> Any:
    return checked(Settings.__dataclass_fields__[key], value)
