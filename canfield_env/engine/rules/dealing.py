"""Deal numbers, and the shuffle that turns one into 52 cards."""

from canfield_env.constants import DECK, FIRST_TRAINING_DEAL, LAST_DEAL
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.random_numbers import next_below, next_random, scramble
from canfield_env.engine.rules.state import Array


@inline
def next_deal_number(state: int) -> tuple[int, int]:
    """The next state, and a deal number that is neither for testing nor for validation."""
    number = 0
    while number < FIRST_TRAINING_DEAL:
        state, word = next_random(state)
        number = word & LAST_DEAL
    return state, number


@inline
def shuffle(cards: Array, size: int, state: int) -> int:
    """Shuffle the first cards in place (Fisher-Yates, from the back), and give the next state."""
    for last in range(size - 1, 0, -1):
        state, other = next_below(state, last + 1)
        cards[last], cards[other] = cards[other], cards[last]
    return state


@compiled
def fill_deck(deck: Array, code: int, written: Array) -> None:
    """The cards of deal number `code`, or if that is negative, of row `~code` of `written`."""
    for place in range(DECK):
        deck[place] = place if code >= 0 else written[~code, place]
    if code >= 0:
        shuffle(deck, DECK, code)


@kernel
def fill_decks(decks: Array, codes: Array, written: Array) -> None:
    for row in range(len(codes)):
        fill_deck(decks[row], codes[row], written)


@kernel
def hash_decks(decks: Array, key: int, seeds: Array) -> None:
    for row in range(len(decks)):
        state = key
        for card in decks[row]:
            state = scramble(state + card + 1)
        seeds[row] = state & 0xFFFFFFFF  # the range that every seeding function takes
