"""Everything that decides a training run."""

import dataclasses
import difflib
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from canfield_env import Payout, Rules
from canfield_env.batch import MAX_ENVS, REWARDS
from canfield_env.deals.deal import FIRST_VALIDATION_DEAL
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.rules import as_rules
from canfield_env.support import checks

DEFAULT_MINUTES = 3.0
MAX_ROLLOUT_BYTES = 2**32
MAX_LAYERS, MAX_WIDTH = 8, 4096
DEVICES = ("cpu", "cuda", "mps", "auto")
PATHS = ("deal_file", "init_from")  # the settings that name a file
_POLICY = re.compile(r"mlp|cards|lstm|[^\W\d][\w.]*:[^\W\d]\w*")


def _about(text: str, *allowed: Any) -> dict[str, Any]:
    """A field's help, and its least and greatest value or its choices."""
    return {"help": text, "allowed": allowed}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a training run. Each field is also a TOML key and a flag of `canfield train`.

    The defaults are tuned for three minutes on one core. An impossible value raises ValueError.
    """

    rules: Rules | str = field(default="classic", metadata=_about("The rules to train on."))
    observation: str = field(
        default="lookahead", metadata=_about("What the policy sees.", *OBSERVATIONS)
    )
    reward: str = field(default="cards", metadata=_about("What is rewarded.", *REWARDS))
    auto_draw: bool = field(default=True, metadata=_about("Skip draws that are forced."))
    deal_file: str | None = field(
        default=None, metadata=_about("Train on this file's deals only: a curriculum.")
    )
    steps: int | None = field(
        default=None,
        metadata=_about("Train for this many steps, rounded up to whole rollouts.", 1, 10**13),
    )
    minutes: float | None = field(
        default=None,
        metadata=_about("Or train for this many minutes; 3 if neither is given.", 1e-3, 1e6),
    )
    seed: int = field(default=0, metadata=_about("Seeds the deals and the network.", 0, 2**32 - 1))
    num_envs: int = field(default=1024, metadata=_about("Games played at once.", 1, MAX_ENVS))
    n_steps: int = field(default=16, metadata=_about("Steps of each game in a rollout.", 1, 2**16))
    batch_size: int = field(
        default=1024,
        metadata=_about("Samples in a gradient step. It must divide a rollout.", 2, 2**24),
    )
    n_epochs: int = field(default=1, metadata=_about("Passes over each rollout.", 1, 100))
    learning_rate: float = field(
        default=2e-3, metadata=_about("Adam's starting rate, which falls linearly to 0.", 1e-9, 1.0)
    )
    gamma: float = field(default=0.999, metadata=_about("The discount.", 0.0, 1.0))
    gae_lambda: float = field(default=0.85, metadata=_about("GAE's lambda.", 0.0, 1.0))
    clip_range: float = field(default=0.2, metadata=_about("PPO's clipping.", 1e-6, 10.0))
    ent_coef: float = field(default=0.02, metadata=_about("The entropy bonus.", 0.0, 10.0))
    vf_coef: float = field(default=0.5, metadata=_about("The value loss's weight.", 0.0, 100.0))
    max_grad_norm: float = field(default=0.5, metadata=_about("Gradient clipping.", 1e-6, 1e6))
    reward_scale: float = field(
        default=0.05, metadata=_about("Rewards are multiplied by this.", 1e-9, 1e3)
    )
    policy_layers: tuple[int, ...] = field(
        default=(128, 64), metadata=_about("Widths of the policy's ReLU layers.", 1, MAX_WIDTH)
    )
    value_layers: tuple[int, ...] = field(
        default=(128, 64), metadata=_about("Widths of the critic's ReLU layers.", 1, MAX_WIDTH)
    )
    bfloat16: bool = field(
        default=True, metadata=_about("Hidden layers in bfloat16, if the processor has it.")
    )
    threads: int = field(default=1, metadata=_about("Threads for torch.", 1, 256))
    validation_deals: int = field(
        default=1000, metadata=_about("Deals played for each point of the curves.", 1, 10**6)
    )
    validation_steps: int = field(
        default=1_000_000, metadata=_about("Steps between those points.", 1, 10**13)
    )
    checkpoint_seconds: float = field(
        default=10.0, metadata=_about("Time between checkpoints.", 0.0, 15.0)
    )

    policy: str = field(
        default="mlp",
        metadata=_about(
            "The network: mlp, cards, lstm, or module:Class. Playing the weights of your own class "
            "imports its module."
        ),
    )
    policy_kwargs: dict[str, Any] = field(
        default_factory=dict, hash=False, metadata=_about("Its keywords: JSON, or name=value,...")
    )
    memory: bool = field(default=True, metadata=_about("The env remembers buried cards."))
    privileged: bool = field(default=False, metadata=_about("The critic sees all cards."))
    device: str = field(default="cpu", metadata=_about("Where torch trains.", *DEVICES))
    init_from: str | None = field(
        default=None, metadata=_about("Start from these weights, or from this run's.")
    )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"policy_kwargs": {}, **state})  # which the pickles of release 1.0 lack

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if value is not None or each.default is not None:
                object.__setattr__(self, each.name, _checked(each, value))
        if self.steps is not None and self.minutes is not None:
            raise ValueError("give steps or minutes, not both")
        if self.rollout % self.batch_size:
            raise ValueError(
                f"batch_size ({self.batch_size:,}) must divide a rollout, which is "
                f"num_envs * n_steps = {self.rollout:,} steps"
            )
        if 4 * self.rollout * Encoder(self.observation, self.game).size > MAX_ROLLOUT_BYTES:
            raise ValueError(
                f"a rollout of num_envs * n_steps = {self.rollout:,} steps would take more than "
                f"the limit of {MAX_ROLLOUT_BYTES // 2**30} GiB"
            )
        if self.policy == "cards" and self.observation != "cards":
            raise ValueError('the policy cards needs observation = "cards" (--observation cards)')
        if self.policy == "mlp" and self.policy_kwargs:
            raise ValueError("the policy mlp takes no policy_kwargs: set policy_layers instead")
        if self.policy == "lstm" and self.batch_size % self.n_steps:
            raise ValueError(
                "the policy lstm learns from whole rows, so n_steps must divide batch_size"
            )

    @property
    def game(self) -> Rules:
        """`rules`, as a `Rules`."""
        return as_rules(self.rules)

    @property
    def rollout(self) -> int:
        """The steps between two updates."""
        return self.num_envs * self.n_steps

    @property
    def validation(self) -> range:
        """The deals on which the curves are measured."""
        return range(FIRST_VALIDATION_DEAL, FIRST_VALIDATION_DEAL + self.validation_deals)

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with these keys changed. A new `steps` or `minutes` replaces the old length."""
        for key in changes:
            check_key(key, KEYS)
        length = {"steps": None, "minutes": None} if changes.keys() & {"steps", "minutes"} else {}
        merged: dict[str, Any] = {**length, **changes}
        return dataclasses.replace(self, **merged)

    def to_dict(self) -> dict[str, Any]:
        """What `changed` takes, as TOML and JSON can hold it."""
        plain: dict[str, Any] = _without_none(dataclasses.asdict(self))
        return plain


KEYS = tuple(each.name for each in dataclasses.fields(Settings))
RULE_KEYS = tuple(each.name for each in dataclasses.fields(Rules))


def check_value(key: str, value: Any) -> Any:
    """One setting's value in its own type, if it is possible whatever the others are."""
    return _checked(Settings.__dataclass_fields__[key], value)


def check_key(key: str, known: Iterable[str]) -> None:
    if key not in (options := list(known)):
        nearest = difflib.get_close_matches(str(key).lower(), options, 1, 0)[0]
        raise ValueError(f"unknown key {checks.brief(key)}; the nearest is {nearest!r}")


def parse_rules(given: Any) -> Rules:
    """Rules from a preset's name, or from a table of fields with an optional `preset`."""
    if not isinstance(given, Mapping):
        return as_rules(given)
    for key in given:
        check_key(key, ("preset", *RULE_KEYS))
    fields = {key: whole(value) for key, value in given.items()}
    preset = fields.pop("preset", "classic")
    if isinstance(fields.get("payout"), Mapping):
        for key in fields["payout"]:
            check_key(key, vars(Payout()))
        fields["payout"] = dataclasses.replace(Rules.preset(preset).payout, **fields["payout"])
    if fields.get("passes") in ("none", "unlimited"):
        fields["passes"] = None
    return Rules.preset(preset, **fields)


def _checked(about: dataclasses.Field[Any], value: Any) -> Any:
    name, allowed = about.name, about.metadata["allowed"]
    if name == "rules":
        return parse_rules(value)
    if name == "policy":
        if not isinstance(value, str) or not _POLICY.fullmatch(value):
            raise ValueError(
                f"policy must be mlp, cards, lstm or module:Class, not {checks.brief(value)}"
            )
        return value
    if name == "policy_kwargs":
        if not isinstance(value, Mapping):
            raise ValueError(f"policy_kwargs must be a table, not {checks.brief(value)}")
        return _storable(value)
    if about.type is bool:
        return checks.flag(name, value)
    if about.type is str:
        return checks.choice(name, value, allowed)
    if about.type in (int, int | None):
        return checks.integer(name, whole(value), *allowed)
    if about.type == tuple[int, ...]:
        if not isinstance(value, list | tuple) or not 1 <= len(value) <= MAX_LAYERS:
            raise ValueError(
                f"{name} must list 1 to {MAX_LAYERS} widths, not {checks.brief(value)}"
            )
        return tuple(checks.integer(f"a width in {name}", whole(v), *allowed) for v in value)
    if about.type in (float, float | None):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not is_number or not allowed[0] <= value <= allowed[1]:
            raise ValueError(
                f"{name} must be a number from {allowed[0]:g} to {allowed[1]:g}, "
                f"not {checks.brief(value)}"
            )
        return float(value)
    if not value or not (isinstance(value, str) or hasattr(value, "__fspath__")):
        raise ValueError(f"{name} must be a path, not {checks.brief(value)}")
    return str(value)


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


def whole(value: Any) -> Any:
    """1e6 is a float in TOML and in Python, but people mean an integer by it."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(value) if isinstance(value, tuple) else value
