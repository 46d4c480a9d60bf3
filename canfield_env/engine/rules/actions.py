"""The ids of the moves."""

from canfield_env.engine.core.jit import inline

COLUMNS = 4
LONGEST_SPLIT = 12

DRAW = 0
WASTE_UP = 1
RESERVE_UP = 2
COLUMN_UP = 3  # + column
WASTE_TO = 7  # + column
RESERVE_TO = 11  # + column
COLUMN_TO = 15  # + its index in COLUMN_PAIRS
SPLIT = 27  # + 12 * column + (cards - 1): part of a column into a space
SPLITS = COLUMNS * LONGEST_SPLIT
ALL_ACTIONS = SPLIT + SPLITS

WASTE_MOVES = 1 << WASTE_UP | 0b1111 << WASTE_TO

# (source, target) of each move of a column onto another, in the order of their ids.
COLUMN_PAIRS = tuple((i, j) for i in range(COLUMNS) for j in range(COLUMNS) if i != j)


@inline
def column_actions(pairs: int) -> int:
    """The set of ids for a set of `4 * source + target`. The ids skip each column's own pair."""
    return ((pairs >> 1) & 0xF | (pairs >> 2) & 0xF0 | (pairs >> 3) & 0xF00) << COLUMN_TO


@inline
def column_pair(action: int) -> tuple[int, int]:
    """The source and target columns of a move onto another column."""
    source, other = divmod(action - COLUMN_TO, 3)
    return source, other + (other >= source)


@inline
def split_action(source: int, cards: int) -> int:
    return SPLIT + LONGEST_SPLIT * source + cards - 1


@inline
def split_parts(action: int) -> tuple[int, int]:
    """The source column and number of cards of a `split_action`."""
    source, more = divmod(action - SPLIT, LONGEST_SPLIT)
    return source, more + 1
