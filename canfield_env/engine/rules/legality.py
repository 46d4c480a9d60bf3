"""The rules, first half: which moves are legal, and when none is left.

Most of this avoids branches, which random games would mispredict at every step. Above each rule
stand its reasons for refusing a move, of which `refusals` picks the one that applies.
"""

from canfield_env.constants import (
    COLUMNS,
    DRAW,
    MAX_PART_MOVES,
    PLAYING,
    SPLIT,
    STALLED,
    STUCK,
    UNSEEN,
    WASTE_TO,
    WASTE_UP,
)
from canfield_env.engine.core.bits import below, count, has, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import cards_in_slots, overlapping, slots_holding
from canfield_env.engine.rules.actions import column_actions, split_action
from canfield_env.engine.rules.cards import (
    ALL_CARDS,
    BASE_RANK,
    bottom_of,
    children,
    next_up,
    parents,
    top_of,
)
from canfield_env.engine.rules.state import NONE, RUNS, TALON_SLOTS, UNLIMITED, Record

ONLY_DRAW = 1 << DRAW
# EVERY[n]: the places 0, n, 2n, ... of the talon.
EVERY = tuple(sum(1 << place for place in range(0, TALON_SLOTS, n or 1)) for n in range(4))

REASONS: list[str] = []


def _reason(text: str) -> int:
    """A number for compiled code to name a reason by. `other` is the card that is in the way."""
    REASONS.append(text)
    return len(REASONS) - 1


IS_BURIED = _reason("{card} is not in a column, nor on top of the waste or the reserve.")
IS_UP = _reason("{card} is on its foundation, and cards never come back.")


@inline
def waste_top(game: Record) -> int:
    card: int = game.talon[game.waste_size - 1]
    return card


@inline
def reserve_top(game: Record) -> int:
    card: int = game.reserve[game.reserve_size - 1]
    return card


@inline
def four_columns(game: Record) -> tuple[int, int, int, int]:
    return game.columns[0], game.columns[1], game.columns[2], game.columns[3]


ON_BASE = _reason("{other} is of the base rank, the lowest, so nothing goes on it.")
WRONG_RANK = _reason("Columns build down by one rank, so {card} cannot go on {other}.")
WRONG_COLOUR = _reason("Columns alternate in colour, so {card} cannot go on {other}.")
FITS_NOWHERE = _reason("It fits on no column.")


@inline
def builds_on(column: int) -> int:
    return children(top_of(column))


@inline
def column_takes(column: int) -> int:
    """The cards that may go on a column. It is only ever empty once the reserve is gone."""
    return builds_on(column) | (ALL_CARDS if column == 0 else 0)


@inline
def playable_cards(game: Record) -> int:
    """The cards that would have a move from the top of the waste."""
    cards = next_up(game.foundations)
    for column in range(COLUMNS):
        cards |= column_takes(game.columns[column])
    return cards


NO_PASS_LEFT = _reason("These rules allow no more than {passes} pass(es) through the stock.")
NOTHING_TO_DRAW = _reason("The stock and the waste are empty, so there is nothing to draw.")


@inline
def may_turn_over(game: Record) -> bool:
    allowed: bool = (game.max_passes == UNLIMITED) | (game.passes + 1 < game.max_passes)
    return allowed


@inline
def may_draw(game: Record) -> bool:
    has_stock: bool = game.waste_size < game.talon_size
    has_waste: bool = game.waste_size > 0
    return has_stock | (has_waste & may_turn_over(game))


ONLY_WHOLE = _reason("Under these rules, only a whole column can move onto another.")
TOO_MANY_PARTS = _reason(
    f"After {MAX_PART_MOVES} moves of parts of columns, some progress must come first."
)


@inline
def may_move_parts(game: Record) -> bool:
    allowed: bool = (game.column_moves == RUNS) & (game.part_moves < MAX_PART_MOVES)
    return allowed


NOT_ON_TOP = _reason("Only a column's top card can go to a foundation.")
NOT_NEXT = _reason("Foundations build up in suit from the base: {other} is next.")


@inline
def moves_up(game: Record, cards: int) -> int:
    """The moves that send one of these cards from the top of a pile to its foundation."""
    a, b, c, d = four_columns(game)
    waste, reserve = only(waste_top(game)), only(reserve_top(game))
    tops = waste, reserve, top_of(a), top_of(b), top_of(c), top_of(d)
    return overlapping(tops, (cards,)) << WASTE_UP


BASE_FIRST = _reason("A card of the base rank must go up first: {other}.")


@inline
def forced_moves(game: Record) -> int:
    """Under `force_base`, the moves that send a base card up."""
    return moves_up(game, BASE_RANK) if game.force_base else 0


@inline
def moves_to_columns(game: Record) -> int:
    a, b, c, d = four_columns(game)
    takes = column_takes(a), column_takes(b), column_takes(c), column_takes(d)
    return overlapping((only(waste_top(game)), only(reserve_top(game))), takes) << WASTE_TO


COLUMNS_STAY = _reason("Under these rules, cards do not move between columns.")
SAME_COLUMN = _reason("{card} is in that column already.")


@inline
def moves_between_columns(game: Record) -> int:
    if game.column_moves == NONE:
        return 0
    movable = a, b, c, d = four_columns(game)
    if not may_move_parts(game):
        movable = bottom_of(a), bottom_of(b), bottom_of(c), bottom_of(d)
    takes = builds_on(a), builds_on(b), builds_on(c), builds_on(d)
    return column_actions(overlapping(movable, takes))


NO_SPACE = _reason("There is no empty column.")
WHOLE_INTO_SPACE = _reason("A whole column does not move into a space.")


@inline
def first_space(game: Record) -> int:
    """The leftmost empty column, or -1."""
    for column in range(COLUMNS):
        if game.columns[column] == 0:
            return column
    return -1


@inline
def moves_into_space(game: Record) -> int:
    """The legal splits, counted from SPLIT."""
    splits = 0
    if may_move_parts(game) and first_space(game) >= 0:
        for source in range(COLUMNS):
            longest = max(count(game.columns[source]) - 1, 0)
            splits |= below(longest) << (split_action(source, 1) - SPLIT)
    return splits


@inline
def legal_actions(game: Record) -> tuple[int, int]:
    """The legal ids as two sets, as 75 do not fit in one: those below SPLIT, and the splits.

    A finished game gives the draw alone, so that a mask is never empty.
    """
    if game.outcome != PLAYING:
        return ONLY_DRAW, 0
    forced = forced_moves(game)
    if forced:
        return forced, 0
    moves = int(may_draw(game)) << DRAW | moves_up(game, next_up(game.foundations))
    return moves | moves_to_columns(game) | moves_between_columns(game), moves_into_space(game)


@inline
def waste_moves(game: Record) -> int:
    """The moves of the card that a draw has just turned, when no move is forced."""
    card = only(waste_top(game))
    takers, moves = parents(card), int(card & next_up(game.foundations) != 0) << WASTE_UP
    for index in range(COLUMNS):
        column = game.columns[index]
        moves |= int((top_of(column) & takers != 0) | (column == 0)) << (WASTE_TO + index)
    return moves


@inline
def is_legal(moves: int, splits: int, action: int) -> int:
    return has(moves, action) if action < SPLIT else has(splits, action - SPLIT)


@inline
def has_choice(moves: int, splits: int) -> bool:
    return count(moves) + count(splits) > 1


@inline
def first_legal(moves: int, splits: int) -> int:
    return lowest(moves) if moves else SPLIT + lowest(splits)


@inline
def tops_from(game: Record, waste_size: int) -> int:
    """The talon's places that are the waste's top from this point to the end of a pass."""
    places = below(game.talon_size)
    last = places ^ (places >> 1)
    every: int = EVERY[game.draw]
    return ((every << waste_size) >> 1) & places | last


@inline
def tops_this_pass(game: Record) -> int:
    return tops_from(game, game.waste_size)


@inline
def tops_next_pass(game: Record) -> int:
    return tops_from(game, 0) if may_turn_over(game) else 0


@inline
def places_of(game: Record, cards: int) -> int:
    """The talon's places that show one of these cards. UNSEEN may be among them."""
    return slots_holding(game.talon, UNSEEN, cards)


@inline
def cards_at(game: Record, places: int) -> int:
    """The seen cards at these places of the talon."""
    return cards_in_slots(game.talon, UNSEEN, places) & ALL_CARDS


@compiled
def dead_end(game: Record) -> int:
    """The outcome when no move is legal and drawing cannot help.

    That is STUCK, unless it is only the limit on part moves that forbids one.
    """
    if game.column_moves == RUNS:
        a, b, c, d = four_columns(game)
        parts = (a ^ bottom_of(a)) | (b ^ bottom_of(b)) | (c ^ bottom_of(c)) | (d ^ bottom_of(d))
        if parts & (column_takes(a) | column_takes(b) | column_takes(c) | column_takes(d)):
            return STALLED
    return STUCK


@inline
def drawing_may_help(game: Record) -> bool:
    """Whether drawing can still reach a card that is unseen or fits somewhere."""
    hopeful = places_of(game, playable_cards(game) | only(UNSEEN))
    return (hopeful & (tops_this_pass(game) | tops_next_pass(game))) != 0
