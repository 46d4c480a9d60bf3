"""The registry of observations. Nothing else knows an observation's shape, type or bounds."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.actions import action_count
from canfield_env.constants import DECK
from canfield_env.engine.games import copy_forgetting, copy_revealing
from canfield_env.engine.observe import card_rows, features, lookahead
from canfield_env.engine.observe import piles as piles_layout
from canfield_env.engine.observe.playout_graph import make_graph
from canfield_env.engine.rules.state import GAME
from canfield_env.piles import rebuild_games
from canfield_env.rules import Rules, RulesLike, as_rules
from canfield_env.support import Array, checks
from canfield_env.support.threads import share_rows

_own = threading.local()


@dataclass(frozen=True)
class Observation:
    """One kind of observation.

    Attributes:
        shape: one game's shape, given the number of actions.
        write: `write(games, out)` fills one row of `out` for each game record.
        dtype: the type of its entries.
        high: the greatest value of every entry, or of each. The least is 0.
    """

    shape: Callable[[int], tuple[int, ...]]
    write: Callable[[Array, Array], None]
    dtype: type[np.generic] = np.float32
    high: float | tuple[int, ...] = 1.0


def _write_lookahead(games: Array, out: Array) -> None:
    if not hasattr(_own, "scratch"):
        copies, lists = np.empty(lookahead.COPIES, GAME), np.empty(lookahead.LISTS, np.int64)
        _own.scratch = copies, lists, tuple(make_graph())
    lookahead.write_lookahead(games, out, *_own.scratch)


OBSERVATIONS = {
    "piles": Observation(
        lambda _: (piles_layout.PILES,), piles_layout.write_piles, np.uint8, piles_layout.HIGH
    ),
    "features": Observation(lambda _: (features.FEATURES,), features.write_features),
    "lookahead": Observation(
        lambda actions: (features.FEATURES + lookahead.PER_ACTION * actions,), _write_lookahead
    ),
    "cards": Observation(lambda _: (DECK, card_rows.WIDTH), card_rows.write_card_rows),
}
OBSERVATIONS_WITH_CARD_ACTIONS = {
    "piles": OBSERVATIONS["piles"],
    "cards": Observation(
        lambda _: (DECK, card_rows.WIDTH_WITH_MOVES), card_rows.write_card_rows_with_moves
    ),
}
MAX_THREADS = 256


def observation_name(observation: str | None, actions: str) -> str:
    """The observation that is named, or else the one that goes with this kind of action."""
    if observation is None:
        return "cards" if actions == "cards" else "features"
    return checks.choice("observation", observation, OBSERVATIONS)


class Encoder:
    """Turns game records into one kind of observation, for one set of rules and kind of action."""

    def __init__(
        self,
        observation: str | None,
        rules: Rules,
        memory: bool = True,
        threads: int = 1,
        actions: str = "piles",
    ) -> None:
        self.name = observation_name(observation, actions)
        self.memory = checks.flag("memory", memory)
        self.threads = checks.integer("threads", threads, 1, MAX_THREADS)
        self.actions, self.action_count = actions, action_count(rules, actions)
        kind = OBSERVATIONS[self.name]
        if actions == "cards":
            kind = _with_card_actions(self.name, self.memory)
        self.shape, self.dtype = kind.shape(self.action_count), np.dtype(kind.dtype)
        self.size, self._shape_of_one = math.prod(self.shape), (1, *self.shape)
        self._rules = rules
        self.write = kind.write if memory else _without_memory(kind.write)

    @property
    def high(self) -> Array:
        return np.full(self.shape, OBSERVATIONS[self.name].high, self.dtype)

    def __call__(self, games: Array, out: Array | None = None) -> Array:
        """The observations, (n, *shape), in `out` if that is given."""
        seen = np.empty((len(games), *self.shape), self.dtype) if out is None else out
        if self.threads == 1:
            self.write(games, seen)
        else:
            share_rows(lambda rows: self.write(games[rows], seen[rows]), len(games), self.threads)
        return seen

    def first(self, games: Array) -> Array:
        """The observation of a batch of one game, by the shortest way."""
        seen = np.empty(self._shape_of_one, self.dtype)
        self.write(games, seen)
        return seen[0]  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:  # a pickled kernel would be compiled anew
        return Encoder, (self.name, self._rules, self.memory, self.threads, self.actions)


def _with_card_actions(observation: str, memory: bool) -> Observation:
    if observation not in OBSERVATIONS_WITH_CARD_ACTIONS:
        raise ValueError(
            f'actions="cards" needs observation="cards" or "piles", not "{observation}", which '
            'describes the moves of actions="piles" and does not say which card is which'
        )
    if not memory:
        raise ValueError(
            'actions="cards" needs memory=True: these actions name buried cards, so the mask '
            "would show what a player without memory has forgotten"
        )
    return OBSERVATIONS_WITH_CARD_ACTIONS[observation]


def _without_memory(write: Callable[[Array, Array], None]) -> Callable[[Array, Array], None]:
    def write_forgetting(games: Array, out: Array) -> None:
        copies = np.empty_like(games)
        copy_forgetting(games, copies)
        write(copies, out)

    return write_forgetting


def revealed(games: Array) -> Array:
    """Copies of the games with every card face up."""
    copies = np.empty_like(games)
    copy_revealing(games, copies)
    return copies


def encode(
    piles: ArrayLike,
    rules: RulesLike,
    observation: str | None = None,
    memory: bool = True,
    actions: str = "piles",
) -> NDArray[Any]:
    """The observation of that name for one `piles` observation, or for a batch of them.

    The keywords are the env's. With `actions="cards"` alone, the observation is `cards`.

    Raises:
        ValueError: if `piles` is not a possible game under these rules.
    """
    rules = as_rules(rules)
    encoder = Encoder(observation, rules, memory, actions=actions)
    return encoder(rebuild_games(piles, rules)).reshape(*np.shape(piles)[:-1], *encoder.shape)
