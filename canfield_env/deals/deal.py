"""One deal: 52 cards in dealing order."""

import collections
from dataclasses import dataclass, field
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from canfield_env.cards import NAMES, find_card, words
from canfield_env.constants import DECK, FIRST_TRAINING_DEAL, FIRST_VALIDATION_DEAL, LAST_DEAL
from canfield_env.engine.rules import dealing
from canfield_env.support import checks

TEST_DEALS = range(FIRST_VALIDATION_DEAL)
"""The numbers of the deals for a final score. `TEST_DEALS[:1000]` is the first thousand."""
VALIDATION_DEALS = range(FIRST_VALIDATION_DEAL, FIRST_TRAINING_DEAL)
"""The numbers of the deals for tuning, and for choosing among checkpoints."""
TRAINING_DEALS = range(FIRST_TRAINING_DEAL, LAST_DEAL + 1)
"""The numbers of the deals to learn from. An env draws from these unless it is given others."""

NO_DECKS = np.zeros((0, DECK), np.uint8)


@dataclass(frozen=True, repr=False)
class Deal:
    """52 cards in dealing order: the reserve, the first foundation card, the columns, the stock.

    `str(deal)` is its text. Two deals with the same cards are equal.

    Attributes:
        cards: the names of the cards, such as `"9C"` and `"TH"`.
        number: the deal's number, if `from_number` made it.
    """

    cards: tuple[str, ...]
    number: int | None = field(default=None, compare=False, init=False)

    def __post_init__(self) -> None:
        given = words(self.cards) if isinstance(self.cards, str) else self.cards
        object.__setattr__(self, "cards", _check_cards([str(card) for card in given]))

    @staticmethod
    def from_number(number: SupportsIndex) -> "Deal":
        """The deal with this number, 0 to 2**63 - 1. It is the same on every platform."""
        code = check_number(number)
        decks = np.empty((1, DECK), np.uint8)
        dealing.fill_decks(decks, np.array([code], np.int64), NO_DECKS)
        deal = Deal(tuple(NAMES[card] for card in decks[0].tolist()))
        object.__setattr__(deal, "number", code)
        return deal

    @staticmethod
    def from_text(text: str) -> "Deal":
        """The deal that a text like `"9C JH 10c A♠ ..."` lists."""
        if not isinstance(text, str):
            raise ValueError(f"a deal's text must be a string, not {checks.brief(text)}")
        return Deal(tuple(words(text)))

    def __str__(self) -> str:
        return " ".join(self.cards)

    def __repr__(self) -> str:
        if self.number is not None:
            return f"Deal.from_number({self.number})"
        return f"Deal.from_text({str(self)!r})"


DealLike: TypeAlias = Deal | str | SupportsIndex


def check_number(number: object) -> int:
    return checks.integer("a deal number", number, 0, LAST_DEAL)


def parse_number(word: str) -> int | None:
    """The deal number that a word spells, or None if it is not an integer."""
    digits = word.removeprefix("+").removeprefix("-")
    if not (digits.isascii() and digits.isdigit()):
        return None
    return check_number(int(word) if len(word) < 40 else word)


def as_deal(deal: DealLike) -> Deal:
    """A deal from a number, a text (of cards or of a number) or a Deal."""
    if isinstance(deal, Deal):
        return deal
    if not isinstance(deal, str):
        return Deal.from_number(deal)
    number = parse_number(deal.strip())
    return Deal.from_text(deal) if number is None else Deal.from_number(number)


def deal_of_entry(entry: dict[str, Any]) -> Deal:
    """The deal of one of our own JSON objects, which has `deal` and perhaps `deal_number`."""
    deal, number = as_deal(entry["deal"]), entry.get("deal_number", -1)
    if number == -1:
        return deal
    if (numbered := Deal.from_number(number)) != deal:
        raise ValueError(f"its cards are not those of deal number {number}")
    return numbered


def _check_cards(given: list[str]) -> tuple[str, ...]:
    names = []
    for place, word in enumerate(given, start=1):
        card = find_card(word)
        if card is None:
            raise ValueError(
                f"card {place}, {checks.brief(word)}, is unreadable (write cards like 9C or 10H)"
            )
        names.append(NAMES[card])
    if len(names) == len(set(names)) == DECK:
        return tuple(names)
    counts = collections.Counter(names)
    faults = [] if len(names) == DECK else [f"a deal has 52 cards, not {len(names)}"]
    for label, cards in (
        ("doubled", [name for name in counts if counts[name] > 1]),
        ("missing", [name for name in NAMES if name not in counts]),
    ):
        if cards:
            faults.append(f"{label}: {' '.join(cards[:6])}{' ...' if len(cards) > 6 else ''}")
    raise ValueError("; ".join(faults))
