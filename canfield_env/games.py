"""Many games at once, for tree search and model-based methods."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.actions import (
    ACTION_KINDS,
    action_count,
    action_name,
    checked_actions,
    illegal_message,
)
from canfield_env.constants import PLAYING
from canfield_env.deals.files import Deals, as_deals
from canfield_env.engine import card_episodes
from canfield_env.engine import games as engine
from canfield_env.engine.rules.state import GAME, Record
from canfield_env.game import Game, game_from_records, random_state, records_of
from canfield_env.observations import Encoder
from canfield_env.piles import blank_games, count_unseen, rebuild_games
from canfield_env.rules import Rules, RulesLike, as_rules
from canfield_env.support import Array, checks

_OPAQUE = np.dtype((np.void, GAME.itemsize))  # NumPy copies these whole, and records field by field


class Games:
    """`Game` for a whole batch under one set of rules. No call loops in Python.

    Indexing as in NumPy gives a copy: a `Game` for an integer, and otherwise a `Games`. Assigning
    to an index replaces those games. Like a `Game`, it knows the hidden cards.

    Args:
        deals: numbers, texts or `Deal`s, or a deal file's path.
        rules: a `Rules`, its `to_dict()`, or a preset's name.
        actions: `"piles"` or `"cards"`, as in the env. With `"cards"` the env's own moves are
            made at once, so that each game is at a choice or over.
    """

    _actions = "piles"

    def __init__(self, deals: Deals, rules: RulesLike = "classic", actions: str = "piles") -> None:
        decks, self._rules = as_deals(deals).decks(), as_rules(rules)
        self._actions = checks.choice("actions", actions, ACTION_KINDS)
        self._records = blank_games(self._rules, len(decks))
        engine.deal(self._records, decks)
        self._make_own_moves()

    @staticmethod
    def from_piles(
        piles: ArrayLike,
        rules: RulesLike = "classic",
        rng: np.random.Generator | int | None = None,
        actions: str = "piles",
    ) -> "Games":
        """Games that look like these `piles` observations, (n, 109), with unseen cards shuffled."""
        rules = as_rules(rules)
        if np.ndim(piles) != 2:
            raise ValueError(f"piles must have a row for each game, not shape {np.shape(piles)}")
        games = games_of(rebuild_games(piles, rules), rules, actions)
        games.reshuffle(rng)
        games._make_own_moves()
        return games

    @staticmethod
    def from_games(
        games: "Game | Games | Sequence[Game | Games]", actions: str = "piles"
    ) -> "Games":
        """A copy of one game or of many, to be played with these actions. A list is joined."""
        parts: Any = games if isinstance(games, list | tuple) else [games]
        if not parts:
            raise ValueError("a list of games to join must hold at least one")
        _records_in(parts[0])
        rules = parts[0].rules
        joined = np.concatenate([records_under(rules, part).view(_OPAQUE) for part in parts])
        copy = games_of(joined.view(GAME), rules, actions)
        copy._make_own_moves()
        return copy

    def _make_own_moves(self) -> None:
        if self._actions == "cards":
            card_episodes.play_to_choices(self._records, np.arange(len(self)))

    def play(self, actions: ArrayLike) -> NDArray[np.int64]:
        """Make one move in each game, and give the cards that went up, (n,). Finished games rest.

        An action that is not legal raises ValueError, which names its row. No game then changes.
        """
        checked, gains = checked_actions(actions, len(self)), np.empty(len(self), np.int64)
        if self._actions == "cards":
            row = card_episodes.find_masked(self._records, checked, self.is_over)
            if row < 0:
                card_episodes.play_card_actions(self._records, checked, gains)
        else:
            row = engine.play_each(self._records, checked, action_count(self._rules), gains)
        if row >= 0:
            mask, given = self.masks()[row], int(np.asarray(actions)[row])
            action = checks.integer(f"the action in row {row}", given, 0, len(mask) - 1)
            reason = why_illegal(action, mask, self._records[row], self._actions)
            raise ValueError(f"row {row}: {reason}")
        return gains

    def masks(self) -> NDArray[np.bool_]:
        """Which actions are legal: (n, actions). As in the env, a finished game has action 0."""
        masks = np.empty((len(self), action_count(self._rules, self._actions)), np.int8)
        if self._actions == "cards":
            card_episodes.write_card_masks(self._records, masks)
        else:
            engine.write_legal(self._records, masks)
        return masks.view(np.bool_)

    def observe(self, observation: str = "piles", memory: bool = True) -> NDArray[Any]:
        """What each game's player knows, as the env's observation of that name: (n, ...)."""
        return Encoder(observation, self._rules, memory, actions=self._actions)(self._records)

    def keys(self) -> NDArray[np.bytes_]:
        """A key for each game, (n,). Two are equal just if their players cannot tell them apart.

        They suit a dict and `np.unique`. Unlike `Game.key`, they say nothing of a hidden card.
        """
        piles = self.observe()
        return piles.view(f"S{piles.shape[1]}")[:, 0]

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
    def actions(self) -> str:
        """`"piles"` or `"cards"`."""
        return self._actions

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

    @property
    def unseen(self) -> NDArray[np.int64]:
        """How many cards each game's player has not seen."""
        return count_unseen(self.observe())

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
        if chosen.ndim == 0:
            return game_from_records(records, self._rules)
        return games_of(records, self._rules, self._actions)

    def __setitem__(self, index: SupportsIndex | slice | ArrayLike, games: "Game | Games") -> None:
        slots: Any = self._records.view(_OPAQUE)
        records = records_under(self._rules, games)
        if self._actions == "cards":
            records = Games.from_games(games, "cards")._records
        given = records.view(_OPAQUE)
        wanted = np.size(slots[index])
        if isinstance(games, Games) and len(given) not in (1, wanted):
            raise ValueError(f"the index chooses {wanted:,} games, but {len(given):,} are given")
        slots[index] = given[0] if len(given) == 1 else given

    def __repr__(self) -> str:
        return f"<{len(self):,} games of {self._rules}>"


def games_of(records: Array, rules: Rules, actions: str = "piles") -> Games:
    """Games that hold these very records, as they stand."""
    games = Games.__new__(Games)
    games._records, games._rules = records, rules
    games._actions = checks.choice("actions", actions, ACTION_KINDS)
    return games


def _records_in(games: object) -> Array:
    if not isinstance(games, Game | Games):
        raise ValueError(f"a Game or a Games is needed, not {checks.brief(games)}")
    return records_of(games) if isinstance(games, Game) else games._records


def records_under(rules: Rules, games: Game | Games) -> Array:
    """The records of a `Game` or a `Games`, which must be played under these rules."""
    records = _records_in(games)
    if games.rules != rules:
        raise ValueError(f"the game given is played under {games.rules}, not {rules}")
    return records


def why_illegal(action: int, mask: Array, record: Record, actions: str) -> str:
    """What to say of a masked action of either kind."""
    legal = np.flatnonzero(mask).tolist()
    if actions == "cards":
        return illegal_message(
            action, legal, lambda each: action_name(each, actions, record["base"])
        )
    return illegal_message(action, legal)


def as_pile_actions(
    start: Game | Games, chosen: ArrayLike, own_moves: bool = True
) -> list[list[int]]:
    """The moves that actions which name a card stand for, as ids of `actions="piles"`.

    Each game's list has the env's own moves from `start`, and then those of each action with the
    env's own after it. It stops at the game's end, or at an action that is not legal.

    Args:
        start: the positions, which are left as they are.
        chosen: the actions of each step, (steps, n). There may be no steps.
        own_moves: if False, the env's own moves are neither made nor listed.
    """
    records = _records_in(start)
    steps = np.empty((len(np.asarray(chosen)), len(records)), np.int64)
    for step, actions in enumerate(np.asarray(chosen)):
        steps[step] = checked_actions(actions, len(records))
    ends = np.zeros(len(records), np.int64)
    for _ in range(2):  # once to count, and once to list
        moves = np.empty(ends.max(initial=0), np.uint8)
        card_episodes.list_pile_actions(records.copy(), steps, own_moves, moves, ends)
    return [each.tolist() for each in np.split(moves, ends)[:-1]]
