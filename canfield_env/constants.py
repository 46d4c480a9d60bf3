"""The sizes of the game, and the numbers of its cards, actions and outcomes.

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
MAX_IDLE_PASSES = 2
MAX_PART_MOVES = 32
POINTS_PER_CARD = 5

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
