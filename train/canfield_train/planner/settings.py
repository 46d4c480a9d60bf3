"""Everything that decides a training run of the planner, and its TOML file."""

import dataclasses
import numbers
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canfield_agents.players.planner.weights import WIDTH_STEP
from canfield_env import Rules
from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_text
from canfield_train.runs.config import MAX_BYTES
from canfield_train.settings import check_key, parse_rules, whole

FORMAT_VERSION = 1


def _number(default: float, low: float, high: float, about: str) -> Any:
    return field(default=default, metadata={"help": about, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class PlannerSettings:
    """Each field is also a TOML key and a flag. An impossible value raises ValueError."""

    rules: Rules = field(default_factory=Rules)
    init_from: str | None = None
    games: int = _number(50_000, 1, 2**32, "The games to train on.")
    seed: int = _number(0, 0, 2**24, "Seeds the deals and the network.")
    width: int = _number(64, WIDTH_STEP, 1024, f"Of the first layer; a multiple of {WIDTH_STEP}.")
    units: int = _number(32, 1, 256, "Of the second layer.")
    nodes: int = _number(128, 1, 2000, "Positions that a search values while training.")
    spread: float = _number(3.0, 0, 52, "How far from the best line siblings stray, in cards.")
    solver_nodes: int = _number(200, 1, 10_000, "The solver's positions for each sibling.")
    solver_share: float = _number(0.15, 0, 1, "The solver's share of the siblings' differences.")
    trace_decay: float = _number(0.3, 0, 1, "The lambda of TD(lambda).")
    level_weight: float = _number(0.05, 0, 100, "The loss on the level, beside the differences.")
    round_games: int = _number(250, 1, 10_000, "Games played between two fits.")
    epochs: int = _number(1, 1, 100, "Passes over each round's examples.")
    batch_size: int = _number(128, 1, 2**16, "Sets of siblings in a gradient step.")
    learning_rate: float = _number(1e-3, 1e-9, 1, "Adam's first rate, which falls linearly to 0.")
    first_layer_rate: float = _number(0.35, 0, 1, "The first layer's share of that rate.")
    sum_penalty: float = _number(0.002, 0, 100, "The loss on the squares of that layer's sums.")
    weight_decay: float = _number(0.15, 0, 1, "AdamW's weight decay.")
    average_updates: int = _number(200, 1, 10**6, "Steps over which the weights are averaged.")
    validation_deals: int = _number(1000, 1, 10**6, "Deals played for each point of the curve.")
    validation_games: int = _number(10_000, 1, 2**32, "Training games between those points.")
    checkpoint_seconds: float = _number(10.0, 0, 3600, "Time between checkpoints.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", parse_rules(self.rules))
        for each in NUMBERS:
            object.__setattr__(self, each.name, _in_range(each, getattr(self, each.name)))
        if self.width % WIDTH_STEP:
            raise ValueError(f"width must be a multiple of {WIDTH_STEP}, not {self.width}")
        if self.init_from is not None and not (isinstance(self.init_from, str) and self.init_from):
            raise ValueError(
                f"init_from must be a preset or a path, not {checks.brief(self.init_from)}"
            )

    def changed(self, changes: Mapping[str, Any]) -> "PlannerSettings":
        for key in changes:
            check_key(key, vars(self))
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """What `changed` takes, as TOML and JSON can hold it."""
        plain: dict[str, Any] = dataclasses.asdict(
            self, dict_factory=lambda pairs: {key: each for key, each in pairs if each is not None}
        )
        return plain


NUMBERS = tuple(each for each in dataclasses.fields(PlannerSettings) if each.metadata)


def _in_range(setting: dataclasses.Field[Any], value: Any) -> float:
    low, high = setting.metadata["range"]
    if setting.type is int:
        return checks.integer(setting.name, whole(value), low, high)
    if not isinstance(value, bool) and isinstance(value, numbers.Real) and low <= value <= high:
        return float(value)
    raise ValueError(
        f"{setting.name} must be a number from {low:g} to {high:g}, not {checks.brief(value)}"
    )


def read_planner_config(path: str | os.PathLike[str]) -> PlannerSettings:
    text = read_text(path, MAX_BYTES)
    try:
        table = tomllib.loads(text)
        version = checks.integer("format_version", table.pop("format_version", 1), 1, 10**6)
        if version > FORMAT_VERSION:
            raise ValueError(f"format version {version} needs a newer canfield-env")
        return PlannerSettings().changed(table)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def write_planner_config(path: Path, settings: PlannerSettings) -> None:
    import tomli_w

    with atomic(path) as file:
        tomli_w.dump({"format_version": FORMAT_VERSION, **settings.to_dict()}, file)
