"""The rules, second half: the deal, what each move does, and the end."""

from canfield_env.constants import (
    COLUMN_TO,
    COLUMN_UP,
    COLUMNS,
    DECK,
    DRAW,
    EMPTY,
    MAX_IDLE_PASSES,
    PLAYING,
    RESERVE,
    RESERVE_TO,
    RESERVE_UP,
    SPLIT,
    STALLED,
    SUITS,
    TALON,
    WASTE_TO,
    WASTE_UP,
    WON,
)
from canfield_env.engine.core.bits import below, lowest, only
from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.core.lanes import close_gap
from canfield_env.engine.rules.actions import WASTE_MOVES, column_pair, split_parts
from canfield_env.engine.rules.cards import ALL_CARDS, FACE_DOWN, face_up, rank_of, top_of
from canfield_env.engine.rules.legality import (
    ONLY_DRAW,
    dead_end,
    drawing_may_help,
    first_space,
    legal_actions,
    reserve_top,
    waste_moves,
    waste_top,
)
from canfield_env.engine.rules.state import (
    ALL,
    FAN,
    RESERVE_SLOTS,
    TALON_SLOTS,
    TOP,
    UNLIMITED,
    Array,
    Record,
)

FIRST_COLUMN = RESERVE + 1  # places in a deal
FIRST_STOCK = FIRST_COLUMN + COLUMNS


@inline
def from_base(card: int, base: int) -> int:
    """A card whose rank counts from the Ace, with its rank counted from the base."""
    shifted = card - SUITS * base
    return shifted + DECK if shifted < 0 else shifted


@compiled
def lay_out(game: Record, deck: Array) -> None:
    """Start a game from 52 cards in dealing order, whose ranks count from the Ace."""
    base = rank_of(deck[RESERVE])
    hidden = 0 if game.visibility == ALL else FACE_DOWN
    for place in range(RESERVE_SLOTS):
        game.reserve[place] = from_base(deck[place], base) + hidden if place < RESERVE else EMPTY
    game.foundations = only(from_base(deck[RESERVE], base))
    for column in range(COLUMNS):
        game.columns[column] = only(from_base(deck[FIRST_COLUMN + column], base))
    for place in range(TALON):
        game.talon[place] = from_base(deck[FIRST_STOCK + place], base) + hidden
    for place in range(TALON, TALON_SLOTS):
        game.talon[place] = EMPTY
    game.base, game.reserve_size, game.talon_size, game.waste_size = base, RESERVE, TALON, 0
    game.passes, game.idle_passes, game.part_moves, game.outcome = 0, 0, 0, PLAYING
    show_reserve_top(game)


@inline
def show_reserve_top(game: Record) -> None:
    game.reserve[game.reserve_size - 1] = face_up(reserve_top(game))


@inline
def show_waste_top(game: Record) -> None:
    game.talon[game.waste_size - 1] = face_up(waste_top(game))


@inline
def note_progress(game: Record) -> None:
    game.idle_passes, game.part_moves = 0, 0


@inline
def turn_over(game: Record) -> None:
    game.waste_size = 0
    game.idle_passes += 1
    game.passes += 1


@inline
def draw(game: Record) -> None:
    if game.waste_size == game.talon_size:
        if game.idle_passes == MAX_IDLE_PASSES:
            game.outcome = STALLED
            return
        turn_over(game)
    first = game.waste_size
    game.waste_size = min(first + game.draw, game.talon_size)
    if game.visibility == FAN:
        for place in range(first, game.waste_size):
            game.talon[place] = face_up(game.talon[place])
    show_waste_top(game)


@inline
def take_from_waste(game: Record) -> int:
    card = only(waste_top(game))
    game.waste_size -= 1
    game.talon_size -= 1
    close_gap(game.talon, game.waste_size)
    show_waste_top(game)
    note_progress(game)
    return card


@inline
def take_from_reserve(game: Record) -> int:
    card = only(reserve_top(game))
    game.reserve_size -= 1
    game.reserve[game.reserve_size] = EMPTY
    show_reserve_top(game)
    note_progress(game)
    return card


@inline
def take_from_column(game: Record, column: int, cards: int) -> int:
    """Lift these cards off a column. If that empties it, the reserve refills it."""
    game.columns[column] ^= cards
    if game.columns[column] == 0 and game.reserve_size > 0:
        game.columns[column] = take_from_reserve(game)
    return cards


@compiled
def run_of(game: Record, action: int) -> tuple[int, int, int]:
    """The source, the target and the cards of a move from one column to another."""
    if action < SPLIT:
        source, target = column_pair(action)
        under_rank = rank_of(lowest(game.columns[target]))
    else:
        source, size = split_parts(action)
        target, under_rank = first_space(game), rank_of(lowest(game.columns[source])) + size
    return source, target, game.columns[source] & below(SUITS * under_rank)


@compiled
def move_cards(game: Record, action: int) -> None:
    """Make a legal move other than the draw."""
    if action == WASTE_UP:
        game.foundations |= take_from_waste(game)
    elif action == RESERVE_UP:
        game.foundations |= take_from_reserve(game)
    elif action < WASTE_TO:
        column = action - COLUMN_UP
        game.foundations |= take_from_column(game, column, top_of(game.columns[column]))
        note_progress(game)
    elif action < RESERVE_TO:
        game.columns[action - WASTE_TO] |= take_from_waste(game)
    elif action < COLUMN_TO:
        game.columns[action - RESERVE_TO] |= take_from_reserve(game)
    else:
        source, target, cards = run_of(game, action)
        game.part_moves += cards != game.columns[source]
        game.columns[target] |= take_from_column(game, source, cards)


@inline
def is_won(game: Record) -> bool:
    won: bool = game.foundations == ALL_CARDS
    return won


@compiled
def play(game: Record, action: int) -> tuple[int, int]:
    """Make a legal move in a running game, end the game if it is over, and give `legal_actions`."""
    if action == DRAW:
        draw(game)
    else:
        move_cards(game, action)
        if is_won(game):
            game.outcome = WON
    moves, splits = legal_actions(game)
    return end_if_dead(game, moves, splits)


@inline
def end_if_dead(game: Record, moves: int, splits: int) -> tuple[int, int]:
    can_move = ((moves & ~ONLY_DRAW) | splits) != 0
    if not (can_move | drawing_may_help(game)) and game.outcome == PLAYING:
        game.outcome = dead_end(game)
        return ONLY_DRAW, 0
    return moves, splits


@inline
def draws_quickly(game: Record) -> bool:
    """Whether `play_draw` holds: a draw shows one card, may be repeated, and forces nothing."""
    is_plain: bool = (
        (game.visibility == TOP) & (game.max_passes == UNLIMITED) & (game.force_base == 0)
    )
    return is_plain


@inline
def play_draw(game: Record, moves: int, splits: int) -> tuple[int, int]:
    """`play` for a draw in a dealt game whose legal actions are known. Most steps are draws.

    Only the waste's moves change. And a game that was alive can die only if the draw shows a new
    card, or buries one that had a move.
    """
    first = game.waste_size if game.waste_size < game.talon_size else 0
    is_news = game.talon[min(first + game.draw, game.talon_size) - 1] >= FACE_DOWN
    draw(game)
    if game.outcome != PLAYING:
        return ONLY_DRAW, 0
    may_die = is_news | (moves & WASTE_MOVES != 0)
    moves = moves & ~WASTE_MOVES | waste_moves(game)
    if may_die & (moves == ONLY_DRAW):
        return end_if_dead(game, moves, splits)
    return moves, splits
