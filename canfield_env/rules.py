"""The variants of the game."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from canfield_env.support import checks

ColumnMoves = Literal["none", "whole", "runs"]
Visibility = Literal["top", "fan", "all"]
COLUMN_MOVES: tuple[str, ...] = get_args(ColumnMoves)
VISIBILITIES: tuple[str, ...] = get_args(Visibility)

MAX_AMOUNT = 10**12
MAX_PASSES = 10**9


@dataclass(frozen=True)
class Payout:
    """Dollars: the price of a deck, the pay for each card up, and for a win in its place."""

    stake: float = 52
    per_card: float = 1
    jackpot: float | None = None

    def __post_init__(self) -> None:
        for name in ("stake", "per_card", "jackpot"):
            amount = getattr(self, name)
            if name == "jackpot" and amount is None:
                continue
            is_number = isinstance(amount, numbers.Real) and not isinstance(amount, bool)
            if not is_number or not 0 <= amount <= MAX_AMOUNT:
                raise ValueError(
                    f"{name} must be a number from 0 to {MAX_AMOUNT:,}, not {checks.brief(amount)}"
                )
            plain = int(amount) if amount == math.floor(amount) else float(amount)
            object.__setattr__(self, name, plain)

    def money(self, foundation_cards: int) -> float:
        """The net result of a game that ends with so many cards on the foundations."""
        if foundation_cards == 52 and self.jackpot is not None:
            return float(self.jackpot - self.stake)
        return float(self.per_card * foundation_cards - self.stake)


@dataclass(frozen=True)
class Rules:
    """One variant of Canfield. The defaults are `classic`.

    Attributes:
        column_moves: `"none"`; `"whole"`, a whole column onto another; or `"runs"`, any top part
            of one, also into a space.
        force_base: while any top card is of the base rank, only moving one up is legal.
        draw: how many cards a draw turns: 1, 2 or 3.
        passes: passes through the stock; 1 means no turn-over, and None no limit.
        visibility: `"top"`, only the waste's top shows; `"fan"`, every turned card; or `"all"`.
        payout: what a game costs and pays.
    """

    column_moves: ColumnMoves = "whole"
    force_base: bool = False
    draw: int = 3
    passes: int | None = None
    visibility: Visibility = "top"
    payout: Payout = Payout()

    def __post_init__(self) -> None:
        checks.choice("column_moves", self.column_moves, COLUMN_MOVES)
        checks.choice("visibility", self.visibility, VISIBILITIES)
        object.__setattr__(self, "force_base", checks.flag("force_base", self.force_base))
        object.__setattr__(self, "draw", checks.integer("draw", self.draw, 1, 3))
        if self.passes is not None:
            object.__setattr__(self, "passes", checks.integer("passes", self.passes, 1, MAX_PASSES))
        if not isinstance(self.payout, Payout):
            raise ValueError(f"payout must be a Payout, not {checks.brief(self.payout)}")

    @staticmethod
    def preset(name: str, **changes: Any) -> "Rules":
        """`classic`, `casino` or `relaxed`, with any fields changed."""
        for field in changes:
            checks.choice("a rule", field, [each.name for each in dataclasses.fields(Rules)])
        return dataclasses.replace(PRESETS[checks.choice("rules", name, PRESETS)], **changes)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as JSON can hold them."""
        return dataclasses.asdict(self)

    @staticmethod
    def from_dict(fields: Mapping[str, Any]) -> "Rules":
        """The inverse of `to_dict`."""
        payout, amounts = fields.get("payout", {}), vars(Payout())
        if isinstance(payout, Mapping):
            payout = Payout(**{checks.choice("a payout", k, amounts): payout[k] for k in payout})
        for field in fields:
            checks.choice("a rule", field, vars(Rules()))
        return Rules(**{**fields, "payout": payout})

    def __str__(self) -> str:
        """The nearest preset, and how these rules differ from it."""
        differences = {name: differing(self, preset) for name, preset in PRESETS.items()}
        name = min(differences, key=lambda name: len(differences[name]))
        changes = ", ".join(f"{field}={getattr(self, field)}" for field in differences[name])
        return f"{name} ({changes})" if changes else name


def differing(rules: Rules, other: Rules) -> list[str]:
    """The names of the fields in which two rule sets differ."""
    return [name for name, value in vars(rules).items() if value != getattr(other, name)]


def is_same_game(rules: Rules, other: Rules) -> bool:
    """Whether they differ in nothing but the payout, which changes no move."""
    return set(differing(rules, other)) <= {"payout"}


PRESETS = {
    "classic": Rules(),
    "casino": Rules(column_moves="none", force_base=True, payout=Payout(50, 5, 2500)),
    "relaxed": Rules(column_moves="runs", payout=Payout(50, 5)),
}

ENV_VERSION = 0
# The keywords that each id stands for.
ENV_IDS: dict[str, dict[str, Any]] = {
    f"Canfield-v{ENV_VERSION}": {"rules": "classic"},
    f"CanfieldCasino-v{ENV_VERSION}": {"rules": "casino"},
    f"CanfieldRelaxed-v{ENV_VERSION}": {"rules": "relaxed"},
    f"CanfieldMoves-v{ENV_VERSION}": {
        "rules": "classic",
        "observation": "cards",
        "actions": "cards",
    },
}


RulesLike: TypeAlias = Rules | str | Mapping[str, Any]


def as_rules(rules: RulesLike) -> Rules:
    """Rules from themselves, a preset's name, or the dict of `Rules.to_dict`."""
    if isinstance(rules, Mapping):
        return Rules.from_dict(rules)
    return rules if isinstance(rules, Rules) else Rules.preset(rules)
