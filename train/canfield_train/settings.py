"""Everything that decides a run of PPO."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from canfield_agents.players.planner.tree import MAX_NODES
from canfield_agents.players.weights import MLP, MOVES, WEIGHTS_FILE, Weights
from canfield_env import Rules
from canfield_env.actions import ACTION_KINDS
from canfield_env.batch import MAX_ENVS, REWARDS
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.support import checks
from canfield_train.base_settings import (
    BaseSettings,
    check_key,
    checked,
    on_top,
    parse_rules,
    setting,
)

DEFAULT_MINUTES = 3.0
MAX_ROLLOUT_BYTES = 2**32
MAX_WIDTH = 4096
DEVICES = ("cpu", "cuda", "mps", "auto")
# The fields' own defaults are tuned for the network `moves`. These take their place.
FOR_PILE_ACTIONS = {
    "actions": "piles",
    "observation": "lookahead",
    "policy": MLP,
    "num_envs": 1024,
    "n_steps": 16,
    "batch_size": 1024,
    "learning_rate": 2e-3,
    "gamma": 0.999,
    "gae_lambda": 0.85,
    "ent_coef": 0.02,
    "vf_coef": 0.5,
}
FOR_OWN_NETWORK = {"learning_rate": 1e-3, "ent_coef": 0.02, "vf_coef": 0.5}  # with card actions
# Without `actions`, any of these means pile actions, unless the policy is `moves`.
_OF_PILE_ACTIONS = {"observation", "policy", "auto_draw", "memory", "bfloat16"}
_OF_PILE_ACTIONS |= {"policy_layers", "value_layers"}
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

    The defaults train our network on card actions, and are tuned for three minutes. An impossible
    value raises ValueError, and so does one that the chosen network would ignore.

    Settings mean pile actions if they say so, or if without `actions` they name an `observation`,
    another `policy` than `moves`, `auto_draw`, `memory`, `bfloat16` or an MLP's layers. `init_from`
    brings its own actions. Pile actions and your own network have other defaults, which
    `canfield train --help` lists.
    """

    rules: Rules | str = setting("classic", "The rules to train on.", check=parse_rules)
    observation: str = setting("cards", "What the policy sees.", *OBSERVATIONS)
    reward: str = setting("cards", "What is rewarded.", *REWARDS)
    auto_draw: bool = setting(True, "Skip draws that are forced.")
    deal_file: str | None = setting(None, "Train on this file's deals only: a curriculum.")
    steps: int | None = setting(
        None, "Train for this many steps of all workers, rounded up to whole rollouts.", 1, 10**13
    )
    minutes: float | None = setting(
        None, "Or train for this many minutes; 3 if neither is given.", 1e-3, 1e6
    )
    seed: int = setting(0, "Seeds the deals and the network.", 0, 2**32 - 1)
    num_envs: int = setting(256, "Games that each worker plays at once.", 1, MAX_ENVS)
    n_steps: int = setting(8, "Steps of each game in a rollout.", 1, 2**16)
    batch_size: int = setting(
        512, "Each worker's samples in a gradient step. It must divide a rollout.", 2, 2**24
    )
    n_epochs: int = setting(1, "Passes over each rollout.", 1, 100)
    learning_rate: float = setting(
        1e-2, "Adam's starting rate, which falls linearly to 0.", 1e-9, 1.0
    )
    gamma: float = setting(1.0, "The discount.", 0.0, 1.0)
    gae_lambda: float = setting(0.8, "GAE's lambda.", 0.0, 1.0)
    clip_range: float = setting(0.2, "PPO's clipping.", 1e-6, 10.0)
    ent_coef: float = setting(0.04, "The entropy bonus.", 0.0, 10.0)
    # In `moves`, the cards' rows learn much more from the value than from the policy.
    vf_coef: float = setting(6.0, "The value loss's weight.", 0.0, 100.0)
    max_grad_norm: float = setting(0.5, "Gradient clipping.", 1e-6, 1e6)
    reward_scale: float = setting(0.05, "Rewards are multiplied by this.", 1e-9, 1e3)
    policy_layers: tuple[int, ...] = setting(
        (128, 64), "Widths of the policy's ReLU layers.", 1, MAX_WIDTH
    )
    value_layers: tuple[int, ...] = setting(
        (128, 64), "Widths of the critic's ReLU layers.", 1, MAX_WIDTH
    )
    bfloat16: bool = setting(True, "Hidden layers in bfloat16, if the processor has it.")
    workers: int = setting(1, "Processes that play and learn together: one for each core.", 1, 4096)
    threads: int = setting(1, "Threads of each worker.", 1, 256)
    validation_deals: int = setting(1000, "Deals played for each point of the curves.", 1, 10**6)
    validation_steps: int = setting(1_000_000, "Steps between those points.", 1, 10**13)
    checkpoint_seconds: float = setting(10.0, "Time between checkpoints.", 0.0, 15.0)

    policy: str = setting(
        MOVES,
        "The network: moves, mlp, cards, lstm, or module:Class.",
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
        "cards",
        "What an action names. An observation, another policy or an MLP's keys imply piles.",
        *ACTION_KINDS,
    )
    muon_rate: float = setting(
        0.007,
        "Muon's starting rate for the hidden matrices of moves; 0 leaves them to Adam.",
        0,
        1.0,
    )
    muon_scaled: bool = setting(True, "Muon takes longer steps in tall matrices, as published.")

    def __init__(self, **keys: Any) -> None:
        for key in keys:
            check_key(key, self.__dataclass_fields__)
        vars(self).update(defaults_for(keys) | keys)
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
        for key, why in ignored_keys(vars(self)).items():
            if getattr(self, key) != _DEFAULTS[key]:
                raise ValueError(f"{key} would be ignored: {why}")

    @classmethod
    def from_format_1(cls, keys: Mapping[str, Any]) -> dict[str, Any]:
        actions = "cards" if keys.get("policy") == MOVES else "piles"
        keys = {"actions": actions, "muon_scaled": False, **keys}
        rates = {key: _DEFAULTS[key] for key in FOR_OWN_NETWORK if keys["actions"] == "cards"}
        return _less_ignored(rates | keys)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these keys changed, and without those that its network would ignore."""
        return self.from_keys(_less_ignored(on_top(vars(self), changes)))

    def smallest(self) -> Self:
        """These settings for one worker, with the least games and samples."""
        return self.changed({"workers": 1, "num_envs": 2, "n_steps": 1, "batch_size": 2})

    @property
    def encoder(self) -> Encoder:
        """What the policy is shown, and how many actions it has."""
        return Encoder(self.observation, self.game, self.memory, actions=self.actions)

    @property
    def rollout(self) -> int:
        """Each worker's steps between two updates."""
        return self.num_envs * self.n_steps


KEYS = tuple(Settings.__dataclass_fields__)
_DEFAULTS: dict[str, Any] = {each.name: each.default for each in fields(Settings)}
_DEFAULTS["policy_kwargs"] = {}


def defaults_for(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each key that is not among these."""
    brought = {} if "actions" in keys else _brought_by(keys)
    if actions := keys.get("actions", brought.get("actions")):
        by_pile = actions == "piles"
    else:
        by_pile = keys.get("policy") != MOVES and bool(keys.keys() & _OF_PILE_ACTIONS)
    if by_pile:
        return _DEFAULTS | FOR_PILE_ACTIONS | brought
    return _DEFAULTS | (FOR_OWN_NETWORK if ":" in str(keys.get("policy")) else {}) | brought


def _brought_by(keys: Mapping[str, Any]) -> dict[str, Any]:
    """What the weights of `init_from` say of themselves. Training reports any that are bad."""
    try:
        path = Path(keys["init_from"])
        weights = Weights.load(path / WEIGHTS_FILE if path.is_dir() else path)
    except (KeyError, TypeError, OSError, ValueError):
        return {}
    brought: dict[str, Any] = {"actions": weights.actions, "observation": weights.observation}
    # A user's network is never named by a file, since naming it imports it.
    if keys.get("policy", weights.policy.partition(":")[0]) == weights.policy:
        brought |= {"policy": weights.policy, "policy_kwargs": weights.policy_kwargs}
    return brought


def ignored_keys(keys: Mapping[str, Any]) -> dict[str, str]:
    """The keys that make no difference beside these, and why."""
    chosen = defaults_for(keys) | dict(keys)
    policy, ignored = chosen["policy"], {}
    if policy != MLP:
        sizes = f"the policy {policy} takes its sizes from policy_kwargs"
        ignored["policy_layers"] = sizes
        if not chosen["privileged"]:
            ignored["value_layers"] = sizes
    if policy != MOVES:
        ignored |= dict.fromkeys(("muon_rate", "muon_scaled"), "only the policy moves uses Muon")
    if chosen["actions"] == "cards":
        ignored["auto_draw"] = "with card actions, the env makes every draw"
    return ignored


def _less_ignored(keys: Mapping[str, Any]) -> dict[str, Any]:
    ignored = ignored_keys(keys)
    return {key: value for key, value in keys.items() if key not in ignored}


def check_value(key: str, value: Any) -> Any:
    return checked(Settings.__dataclass_fields__[key], value)
