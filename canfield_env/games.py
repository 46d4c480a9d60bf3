"""Many games at once, for tree search and model-based methods."""

from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.actions import action_count, checked_actions, illegal_message
from canfield_env.constants import PLAYING
from canfield_env.deals.files import Deals, as_deals
from canfield_env.engine import games as engine
from canfield_env.engine.rules.state import GAME
from canfield_env.game import Game, game_from_records, random_state, records_of
from canfield_env.observations import Encoder
from canfield_env.piles import blank_games, rebuild_games
from canfield_env.rules import Rules, RulesLike, as_rules
from canfield_env.support import Array, checks

_OPAQUE = np.dtype((np.void, GAME.itemsize))  # NumPy copies these whole, and records field by field


class Games:
    """`Game` for a whole batch under one set of rules. No call loops in Python.

    Indexing as in NumPy gives a copy: a `Game` for an integer, and otherwise a `Games`. Assigning
    to an index replaces those games. Like a `Game`, it knows the hidden cards.
    """

    __slots__ = ("_records", "_rules")

    def __init__(self, deals: Deals, rules: RulesLike = "classic") -> None:
        """Lay out deals, given as numbers, texts or `Deal`s, or as a deal file's path."""
        decks, self._rules = as_deals(deals).decks(), as_rules(rules)
        self._records = blank_games(self._rules, len(decks))
        engine.deal(self._records, decks)

    @staticmethod
    def from_piles(
        piles: ArrayLike, rules: RulesLike = "classic", rng: np.random.Generator | int | None = None
    ) -> "Games":
        """Games that look like these `piles` observations, (n, 109), with unseen cards shuffled."""
        rules = as_rules(rules)
        if np.ndim(piles) != 2:
            raise ValueError(f"piles must have a row for each game, not shape {np.shape(piles)}")
        games = games_of(rebuild_games(piles, rules), rules)
        games.reshuffle(rng)
        return games

    def play(self, actions: ArrayLike) -> NDArray[np.int64]:
        """Make one move in each game, and give the cards that went up, (n,). Finished games rest.

        An action that is not legal raises ValueError, which names its row. No game then changes.
        """
        limit, gains = action_count(self._rules), np.empty(len(self), np.int64)
        row = engine.play_each(self._records, checked_actions(actions, len(self)), limit, gains)
        if row >= 0:
            given = int(np.asarray(actions)[row])
            action = checks.integer(f"the action in row {row}", given, 0, limit - 1)
            raise ValueError(f"row {row}: {illegal_message(action, self[row].legal_moves())}")
        return gains

    def masks(self) -> NDArray[np.bool_]:
        """Which actions are legal: (n, actions). As in the env, a finished game has action 0."""
        masks = np.empty((len(self), action_count(self._rules)), np.int8)
        engine.write_legal(self._records, masks)
        return masks.view(np.bool_)

    def observe(self, observation: str = "piles", memory: bool = True) -> NDArray[Any]:
        """What each game's player knows, as the env's observation of that name: (n, ...)."""
        return Encoder(observation, self._rules, memory)(self._records)

    def reshuffle(self, rng: np.random.Generator | int | None = None) -> None:
        """Deal each game's unseen cards anew. What its player knows stays as it is."""
        engine.shuffle_unseen(self._records, random_state(rng))

    def copy(self) -> "Games":
        return self[:]

    __copy__ = copy

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def outcome(self) -> NDArray[np.int8]:
        """Each game's `Outcome`, as a number."""
        return self._records["outcome"].astype(np.int8)

    @property
    def is_over(self) -> NDArray[np.bool_]:
        over: NDArray[np.bool_] = self._records["outcome"] != PLAYING
        return over

    @property
    def foundation_cards(self) -> NDArray[np.int64]:
        cards = np.empty(len(self), np.int64)
        engine.count_up(self._records, cards)
        return cards

    def __len__(self) -> int:
        return len(self._records)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Game: ...
    @overload
    def __getitem__(self, index: slice | ArrayLike) -> "Games": ...
    def __getitem__(self, index: Any) -> "Game | Games":
        chosen = self._records.view(_OPAQUE)[index]
        if chosen.ndim > 1:
            raise IndexError(f"an index must choose a list of games, not shape {chosen.shape}")
        records = np.array(chosen, ndmin=1).view(GAME)
        return (games_of if chosen.ndim else game_from_records)(records, self._rules)

    def __setitem__(self, index: SupportsIndex | slice | ArrayLike, games: "Game | Games") -> None:
        slots: Any = self._records.view(_OPAQUE)
        given = records_under(self._rules, games).view(_OPAQUE)
        wanted = np.size(slots[index])
        if isinstance(games, Games) and len(given) not in (1, wanted):
            raise ValueError(f"the index chooses {wanted:,} games, but {len(given):,} are given")
        slots[index] = given[0] if len(given) == 1 else given

    def __repr__(self) -> str:
        return f"<{len(self):,} games of {self._rules}>"


def games_of(records: Array, rules: Rules) -> Games:
    games = Games.__new__(Games)
    games._records, games._rules = records, rules
    return games


def records_under(rules: Rules, games: object) -> Array:
    """The records of a `Game` or a `Games`, which must be played under these rules."""
    if not isinstance(games, Game | Games):
        raise ValueError(f"a Game or a Games is needed, not {checks.brief(games)}")
    if games.rules != rules:
        raise ValueError(f"the game given is played under {games.rules}, not {rules}")
    return records_of(games) if isinstance(games, Game) else games._records
