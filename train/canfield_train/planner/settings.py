"""Everything that decides a training run of the planner."""

from dataclasses import dataclass

from canfield_agents.players.planner.weights import WIDTH_STEP
from canfield_env import Rules
from canfield_train.base_settings import BaseSettings, parse_rules, setting


@dataclass(frozen=True, kw_only=True)
class PlannerSettings(BaseSettings):
    """Each field is also a TOML key and a flag. An impossible value raises ValueError."""

    rules: Rules | str = setting("classic", "The rules to train on.", check=parse_rules)
    init_from: str | None = setting(
        None, "Start from a preset's shipped weights, a run folder or a weights file."
    )
    games: int = setting(50_000, "The games to train on.", 1, 2**32)
    seed: int = setting(0, "Seeds the deals and the network.", 0, 2**24)
    width: int = setting(64, f"Of the first layer; a multiple of {WIDTH_STEP}.", WIDTH_STEP, 1024)
    units: int = setting(32, "Of the second layer.", 1, 256)
    nodes: int = setting(128, "Positions that a search values while training.", 1, 2000)
    spread: float = setting(3.0, "How far from the best line siblings stray, in cards.", 0, 52)
    solver_nodes: int = setting(200, "The solver's positions for each sibling.", 1, 10_000)
    solver_share: float = setting(0.15, "The solver's share of the siblings' differences.", 0, 1)
    trace_decay: float = setting(0.3, "The lambda of TD(lambda).", 0, 1)
    level_weight: float = setting(0.05, "The loss on the level, beside the differences.", 0, 100)
    round_games: int = setting(250, "Games played between two fits.", 1, 10_000)
    epochs: int = setting(1, "Passes over each round's examples.", 1, 100)
    batch_size: int = setting(128, "Sets of siblings in a gradient step.", 1, 2**16)
    learning_rate: float = setting(1e-3, "Adam's first rate, which falls linearly to 0.", 1e-9, 1)
    first_layer_rate: float = setting(0.35, "The first layer's share of that rate.", 0, 1)
    sum_penalty: float = setting(0.002, "The loss on the squares of that layer's sums.", 0, 100)
    weight_decay: float = setting(0.15, "AdamW's weight decay.", 0, 1)
    average_updates: int = setting(200, "Steps over which the weights are averaged.", 1, 10**6)
    validation_deals: int = setting(1000, "Deals for a full point of the curve.", 1, 10**6)
    validation_games: int = setting(25_000, "Training games between full points.", 1, 2**32)
    checkpoint_seconds: float = setting(10.0, "Time between checkpoints.", 0, 3600)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % WIDTH_STEP:
            raise ValueError(f"width must be a multiple of {WIDTH_STEP}, not {self.width}")
