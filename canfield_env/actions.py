"""The actions, for people."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_env.cards import RANK_LETTERS, SUIT_LETTERS, card_name, typed
from canfield_env.constants import (
    ALL_ACTIONS,
    CARD_ACTIONS,
    COLUMN_PAIRS,
    COLUMNS,
    INTO_SPACE,
    LONGEST_SPLIT,
    LOOK,
    ON_LOWER,
    PARENTS,
    RANKS,
    SPLIT,
    SUITS,
    TARGETS,
    UP,
)
from canfield_env.rules import Rules
from canfield_env.support import checks

ACTION_KINDS = ("piles", "cards")


class Move(NamedTuple):
    """What an action moves where. A place is a pile's name, or a column's index."""

    source: str | int
    target: str | int
    cards: int | None = None  # only for part of a column into a space

    @property
    def kind(self) -> str:
        """Its name without numbers, such as `"waste to column"`."""
        if self.source == "stock":
            return "draw"
        source, target = ("column" if isinstance(place, int) else place for place in self[:2])
        return f"{source} to {target}"

    def __str__(self) -> str:
        if self.source == "stock":
            return "draw"
        source, target = (f"column {p}" if isinstance(p, int) else p for p in self[:2])
        if self.cards is not None:
            return f"top {self.cards} of {source} to a space"
        return f"{source} to {target}"


MOVES = (
    Move("stock", "waste"),
    *(Move(source, "foundation") for source in ("waste", "reserve", *range(COLUMNS))),
    *(Move(source, column) for source in ("waste", "reserve") for column in range(COLUMNS)),
    *(Move(source, target) for source, target in COLUMN_PAIRS),
    *(Move(i, "space", k) for i in range(COLUMNS) for k in range(1, LONGEST_SPLIT + 1)),
)


def action_count(rules: Rules, actions: str = "piles") -> int:
    if checks.choice("actions", actions, ACTION_KINDS) == "cards":
        return CARD_ACTIONS
    return ALL_ACTIONS if rules.column_moves == "runs" else SPLIT


def action_name(action: int, actions: str = "piles", base: int | str | None = None) -> str:
    """An action's name: `"reserve to column 2"`, or with `actions="cards"`, `"7h on 8s"`.

    Args:
        actions: the kind that the id is of, as in the env.
        base: for card actions, whose ranks count from it: that of the `piles` observation, or the
            letter that is `Game.base`. Without it a card is named so: `"(base+6)h"`.
    """
    if checks.choice("actions", actions, ACTION_KINDS) == "piles":
        if base is not None:
            raise ValueError('base goes only with actions="cards"')
        return str(MOVES[checks.integer("a pile action", action, 0, ALL_ACTIONS - 1)])
    if isinstance(base, str):
        base = RANK_LETTERS.index(checks.choice("base", base, tuple(RANK_LETTERS)))
    elif base is not None:
        base = checks.integer("base", base, 0, RANKS - 1)
    return _card_action_name(checks.integer("a card action", action, 0, CARD_ACTIONS - 1), base)


def _card_action_name(action: int, base: int | None) -> str:
    def named(card: int) -> str:
        if base is None:
            return f"(base+{card // SUITS}){SUIT_LETTERS[card % SUITS].lower()}"
        return typed(card_name(card, base))

    if action == LOOK:
        return "look"
    card, target = divmod(action - 1, TARGETS)
    name = named(card)
    if target == UP:
        return f"{name} up"
    if target == INTO_SPACE:
        return f"{name} to a space"
    if not PARENTS[card]:  # as at the highest rank
        return f"{name} on no card"
    return f"{name} on {named(PARENTS[card][target - ON_LOWER])}"


def illegal_message(action: int, legal: list[int], name: Callable[[int], str] = action_name) -> str:
    options = ", ".join(f"{each} ({name(each)})" for each in legal)
    return f"action {action} ({name(action)}) is illegal; the legal ones are {options}"


def checked_actions(actions: Any, rows: int) -> NDArray[np.int64]:
    """One integer for each row, as the kernels take them. Their range is for those to check."""
    given = np.asarray(actions)
    if given.shape != (rows,):
        raise ValueError(f"actions must have shape ({rows},), not {given.shape}")
    if given.dtype.kind not in "iu" and rows:
        raise ValueError(f"actions must be integers, not {given.dtype}")
    return given.astype(np.int64)
