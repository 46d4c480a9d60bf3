"""The names of cards: how they are written, and how people may type them."""

import re
import unicodedata

from canfield_env.constants import DECK, EMPTY, RANKS, RED_SUITS, SUITS, UNSEEN
from canfield_env.support import checks

RANK_LETTERS = "A23456789TJQK"
SUIT_LETTERS = "CSDH"
SUIT_SIGNS = "♣♠♦♥"
NAMES = tuple(rank + suit for rank in RANK_LETTERS for suit in SUIT_LETTERS)
UNSEEN_NAME = "??"

_INVISIBLE = "\ufe0e\ufe0f\ufeff\u00ad\u200b\u200c\u200d\u200e\u200f\u2060"  # with emoji selectors
PLAIN = str.maketrans(SUIT_SIGNS + "♧♤♢♡❤", SUIT_LETTERS * 2 + "H", _INVISIBLE)
_SEPARATORS = re.compile(r"""[\s,;|"'“”„‘’\[\]]+""")
_CARDS = {name: card for card, name in enumerate(NAMES)} | {
    f"10{suit}": NAMES.index(f"T{suit}") for suit in SUIT_LETTERS
}


def words(text: str) -> list[str]:
    """The words of a line, with suit signs as letters, and without quotes and separators."""
    plain = unicodedata.normalize("NFKC", text).translate(PLAIN)
    return [word for word in _SEPARATORS.split(plain) if word]


def find_card(word: str) -> int | None:
    """The card, with its rank counted from the Ace, that one of `words` names."""
    return _CARDS.get(word.upper())


def card_name(card: int, base: int) -> str:
    """The name of a card of the `piles` observation, such as `"9C"`.

    `base` is that observation's base. An unseen card gives `"??"`, and an empty slot `""`.
    """
    card, base = checks.integer("card", card, 0, UNSEEN), checks.integer("base", base, 0, RANKS - 1)
    if card >= EMPTY:
        return UNSEEN_NAME if card == UNSEEN else ""
    return NAMES[(card + SUITS * base) % DECK]


def with_sign(name: str) -> str:
    """A card's name as it is shown to people: `"TH"` gives `"10♥"`."""
    return rank_label(name) + SUIT_SIGNS[SUIT_LETTERS.index(name[1])]


def typed(name: str) -> str:
    """A card's name as it is typed: `"TH"` gives `"10h"`."""
    return (rank_label(name) + name[1]).lower()


def rank_label(name: str) -> str:
    return name[0].replace("T", "10")


def is_red(name: str) -> bool:
    return SUIT_LETTERS.find(name[1]) in RED_SUITS
