"""One game, in plain Python."""

import io
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.actions import action_count, illegal_message
from canfield_env.cards import RANK_LETTERS, SUIT_LETTERS, card_name
from canfield_env.constants import POINTS_PER_CARD, SPLIT
from canfield_env.deals.deal import DealLike
from canfield_env.deals.deal_list import DealList
from canfield_env.engine import games as engine
from canfield_env.engine.rules.cards import FACE_DOWN
from canfield_env.observations import Encoder
from canfield_env.outcome import Outcome
from canfield_env.piles import blank_games, rebuild_games
from canfield_env.render.scene import Scene
from canfield_env.rules import Rules, RulesLike, as_rules
from canfield_env.support import Array, checks
from canfield_env.text import reading, saying


class Game:
    """One game of Canfield, for planners and for people.

    Its piles are tuples of card names, from the bottom to the top, and they name the hidden cards
    too. `observe` gives only what the player knows.
    """

    __slots__ = ("_records", "_rules")

    def __init__(self, deal: DealLike, rules: RulesLike = "classic") -> None:
        """Lay out a deal, given as its number, its text or a `Deal`."""
        self._rules = as_rules(rules)
        self._records = blank_games(self._rules, 1)
        engine.deal(self._records, DealList.of([deal]).decks())

    @staticmethod
    def from_piles(
        piles: ArrayLike,
        rules: RulesLike = "classic",
        rng: np.random.Generator | int | None = None,
    ) -> "Game":
        """A game that looks like this `piles` observation, with the unseen cards shuffled."""
        rules = as_rules(rules)
        records = rebuild_games(piles, rules)
        if np.ndim(piles) != 1:
            raise ValueError(f"from_piles takes one observation, not shape {np.shape(piles)}")
        engine.shuffle_unseen(records, random_state(rng))
        return game_from_records(records, rules)

    def legal_moves(self) -> list[int]:
        """The legal action ids, in order; none once the game is over."""
        if self.is_over:
            return []
        plain, splits = engine.legal_in_one(self._records)
        return _members(plain | splits << SPLIT)

    def play(self, action: int) -> None:
        """Make a legal move. Any other raises ValueError and changes nothing."""
        engine.play_one(self._records, self._legal(action))

    def describe(self, memory: bool = True) -> str:
        """What the player knows, in plain words. Without `memory`, only what lies face up."""
        return saying.describe(self.observe("piles", memory), self._rules)

    def move_name(self, action: int) -> str:
        """A legal move with its cards, such as `"7h on 8s"`. `parse_move` reads it back."""
        return saying.say_move(self, self._legal(action)).typed

    def parse_move(self, text: str) -> int:
        """The legal action that a text means, as in `canfield play`: `"7h"`, `"7h up"`, `"draw"`.

        Raises:
            ValueError: with the rule that forbids the move, or what is unclear about the text.
        """
        if not isinstance(text, str):
            raise ValueError(f"a move's text must be a string, not {checks.brief(text)}")
        if self.is_over:
            raise ValueError("the game is over")
        return reading.parse_move(self, text)

    def _legal(self, action: int) -> int:
        action = checks.integer("action", action, 0, action_count(self._rules) - 1)
        legal = self.legal_moves()
        if action not in legal:
            raise ValueError(illegal_message(action, legal) if legal else "the game is over")
        return action

    def copy(self) -> "Game":
        """An independent copy, hidden cards included."""
        return game_from_records(self._records, self._rules)

    __copy__ = copy

    def key(self) -> Hashable:
        """A value that is equal for games with the same cards, knowledge and future."""
        records = self._records.copy()
        if self._rules.passes is None:
            records["passes"] = 0
        return records.tobytes()

    def observe(self, observation: str = "piles", memory: bool = True) -> NDArray[Any]:
        """What the player knows, as the env's observation of that name."""
        row: NDArray[Any] = Encoder(observation, self._rules, memory)(self._records)[0]
        return row

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def outcome(self) -> Outcome:
        return Outcome(self._field("outcome"))

    @property
    def is_over(self) -> bool:
        return self.outcome != Outcome.PLAYING

    @property
    def base(self) -> str:
        """The base rank, such as `"A"`, `"7"` or `"T"`."""
        return RANK_LETTERS[int(self._field("base"))]

    @property
    def reserve(self) -> tuple[str, ...]:
        return self._names(self._field("reserve")[: self._field("reserve_size")])

    @property
    def columns(self) -> tuple[tuple[str, ...], ...]:
        return tuple(self._names(_members(column)[::-1]) for column in self._field("columns"))

    @property
    def waste(self) -> tuple[str, ...]:
        return self._names(self._field("talon")[: self._field("waste_size")])

    @property
    def stock(self) -> tuple[str, ...]:
        """Like every pile, from the bottom: the last card is turned first."""
        talon = self._field("talon")[self._field("waste_size") : self._field("talon_size")]
        return self._names(talon[::-1])

    @property
    def foundations(self) -> dict[str, tuple[str, ...]]:
        """Each foundation, by its suit's letter."""
        cards = self._names(_members(self._field("foundations")))
        return {suit: tuple(card for card in cards if card[1] == suit) for suit in SUIT_LETTERS}

    @property
    def foundation_cards(self) -> int:
        return int(self._field("foundations")).bit_count()

    @property
    def points(self) -> int:
        return POINTS_PER_CARD * self.foundation_cards

    @property
    def money(self) -> float:
        """The net result if the game ended now."""
        return self._rules.payout.money(self.foundation_cards)

    def _field(self, name: str) -> Any:
        return self._records[name][0].tolist()

    def _names(self, cards: list[int]) -> tuple[str, ...]:
        base = self._field("base")
        return tuple(card_name(card % FACE_DOWN, base) for card in cards)

    def __repr__(self) -> str:
        return f"<Game of {self._rules}, {self.foundation_cards} up, {self.outcome.name.lower()}>"

    def _repr_png_(self) -> bytes:
        """A notebook shows the table, as the player sees it."""
        from canfield_env.render.picture import as_image

        file = io.BytesIO()
        as_image(Scene.of(self.observe(), self._rules)).save(file, "png")
        return file.getvalue()


def random_state(rng: np.random.Generator | int | None) -> int:
    """A state for the engine's random numbers, from a generator, a seed, or the system."""
    if rng is not None and not isinstance(rng, np.random.Generator):
        rng = checks.integer("rng, unless it is a Generator,", rng, 0, 2**64 - 1)
    return int(np.random.default_rng(rng).integers(2**63))


def game_from_records(records: Array, rules: Rules) -> Game:
    """A game that starts as a copy of this array of one record."""
    game = Game.__new__(Game)
    game._records, game._rules = records.copy(), rules
    return game


def records_of(game: Game) -> Array:
    return game._records.copy()


def _members(bits: int) -> list[int]:
    return [member for member in range(bits.bit_length()) if bits >> member & 1]
