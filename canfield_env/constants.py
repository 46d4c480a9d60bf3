"""The sizes of the game, the numbers of its cards, actions and outcomes, and its colours.

Compiled code and plain Python both take them from here, so this module imports nothing.
"""

DECK = 52
RANKS = 13
SUITS = 4
COLUMNS = 4
RESERVE = 13
TALON = 34  # the waste and the stock together

EMPTY = 52  # a slot without a card
UNSEEN = 53  # what a face-down card looks like; as a card of its own, it fits nowhere

PLAYING, WON, STUCK, STALLED = range(4)
FORFEIT = STALLED + 1  # of an episode, whose game is left as it stands
MAX_IDLE_PASSES = 2
MAX_PART_MOVES = 32
POINTS_PER_CARD = 5

FIRST_VALIDATION_DEAL = 2**31
FIRST_TRAINING_DEAL = 2**32
LAST_DEAL = 2**63 - 1

DRAW = 0
WASTE_UP = 1
RESERVE_UP = 2
COLUMN_UP = 3  # + column
WASTE_TO = 7  # + column
RESERVE_TO = 11  # + column
COLUMN_TO = 15  # + its index in COLUMN_PAIRS
SPLIT = 27  # + 12 * column + (cards - 1): part of a column into a space
LONGEST_SPLIT = 12
SPLITS = COLUMNS * LONGEST_SPLIT
ALL_ACTIONS = SPLIT + SPLITS

# (source, target) of each move of a column onto another, in the order of their ids.
COLUMN_PAIRS = tuple((i, j) for i in range(COLUMNS) for j in range(COLUMNS) if i != j)

# The actions that name a card: LOOK, or 1 + TARGETS * card + target.
LOOK = 0
TARGETS = 4
UP, ON_LOWER, ON_HIGHER, INTO_SPACE = range(TARGETS)  # on its parent of the lower or higher suit
CARD_ACTIONS = 1 + TARGETS * DECK

# A card is `4 * rank + suit`, and a set of cards is the bits of an int.
RED_SUITS = (2, 3)
FIRST_SUIT = sum(1 << card for card in range(0, DECK, SUITS))


def other_colour(cards: int) -> int:
    """Both cards of the same rank and the other colour, for each card of a set.

    This is the one place that says that colours alternate. The engine compiles it, and the tables
    below come from it.
    """
    either_suit = cards | cards >> 1
    black, red = either_suit & FIRST_SUIT, (either_suit >> 2) & FIRST_SUIT
    return (black << 2 | red) * 0b11


def _cards_in(cards: int) -> tuple[int, ...]:
    return tuple(card for card in range(DECK) if cards >> card & 1)


# For each card, the two that it builds on, or none. The lower suit comes first.
PARENTS = tuple(_cards_in(other_colour(1 << card) << SUITS) for card in range(DECK))
