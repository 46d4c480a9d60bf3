"""Taking the ids of the moves apart, and putting them together."""

from canfield_env.constants import COLUMN_TO, LONGEST_SPLIT, SPLIT, WASTE_TO, WASTE_UP
from canfield_env.engine.core.jit import inline

WASTE_MOVES = 1 << WASTE_UP | 0b1111 << WASTE_TO


@inline
def column_actions(pairs: int) -> int:
    """The set of ids for a set of `4 * source + target`. The ids skip each column's own pair."""
    return ((pairs >> 1) & 0xF | (pairs >> 2) & 0xF0 | (pairs >> 3) & 0xF00) << COLUMN_TO


@inline
def column_action(source: int, target: int) -> int:
    return COLUMN_TO + 3 * source + target - (target > source)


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
