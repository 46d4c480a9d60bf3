"""From the `piles` observation back to a game, if it is a possible one."""

from canfield_env.constants import (
    COLUMNS,
    DECK,
    EMPTY,
    MAX_IDLE_PASSES,
    PLAYING,
    RANKS,
    RESERVE,
    STALLED,
    STUCK,
    SUITS,
    TALON,
    UNSEEN,
    WON,
)
from canfield_env.engine.core.bits import below, count, has, only
from canfield_env.engine.core.jit import compiled, kernel
from canfield_env.engine.observe.piles import (
    AT_BASE,
    AT_COLUMNS,
    AT_FOUNDATIONS,
    AT_IDLE_PASSES,
    AT_OUTCOME,
    AT_PART_MOVES,
    AT_PASSES,
    AT_RESERVE,
    AT_TALON,
    AT_WASTE_SIZE,
)
from canfield_env.engine.rules.cards import ALL_CARDS, FACE_DOWN, children, suit_cards
from canfield_env.engine.rules.legality import (
    ONLY_DRAW,
    dead_end,
    first_space,
    legal_actions,
    places_of,
    playable_cards,
    reserve_top,
    tops_next_pass,
    tops_this_pass,
    waste_top,
)
from canfield_env.engine.rules.moves import is_won
from canfield_env.engine.rules.state import ALL, FAN, RUNS, Array, Record
from canfield_env.engine.rules.unseen import seen_cards

# Why an array is not a possible game; `read_piles` gives the index.
FAULTS = (
    "",
    "a pile has a gap",
    "a column is not one face-up run, down in alternating colour",
    "a card is there twice",
    "it does not hold 52 cards",
    "the foundations are empty",
    "a column is empty although the reserve is not",
    "the waste is larger than the talon",
    "a card that these rules show is marked as unseen",
    "its counters cannot occur under these rules",
    "its outcome does not match its cards",
)
(
    _SOUND,
    _GAP,
    _NO_RUN,
    _DOUBLED,
    _MISCOUNTED,
    _NO_BASE,
    _NOT_REFILLED,
    _WASTE_SIZE,
    _HIDDEN,
    _COUNTERS,
    _OUTCOME,
) = range(len(FAULTS))


@compiled
def _read_pile(piles: Array, at: int, longest: int, pile: Array) -> int:
    """Copy a pile, with unseen cards as face-down blanks. Gives its size, or -1 if it has a gap."""
    size = 0
    for slot in range(len(pile)):
        card = piles[at + slot] if slot < longest else EMPTY
        pile[slot] = card + FACE_DOWN if card == UNSEEN else card
        if card != EMPTY:
            if size != slot:
                return -1
            size += 1
    return size


@compiled
def _read_columns(piles: Array, game: Record) -> int:
    for column in range(COLUMNS):
        cards, fits = 0, ALL_CARDS
        for slot in range(RANKS):
            card = piles[AT_COLUMNS + RANKS * column + slot]
            if card != EMPTY:
                if count(cards) != slot:
                    return _GAP
                if not has(fits, card):
                    return _NO_RUN
                cards |= only(card)
                fits = children(only(card))
        game.columns[column] = cards
    return _SOUND


@compiled
def _face_down(pile: Array, size: int) -> int:
    hidden = 0
    for slot in range(size):
        hidden += pile[slot] >= FACE_DOWN
    return hidden


@compiled
def _fault_in_cards(game: Record) -> int:
    total = count(game.foundations) + game.reserve_size + game.talon_size
    for column in range(COLUMNS):
        total += count(game.columns[column])
    unseen = _face_down(game.reserve, RESERVE) + _face_down(game.talon, TALON)
    if count(seen_cards(game)) + unseen != total:
        return _DOUBLED
    if total != DECK:
        return _MISCOUNTED
    if game.foundations == 0:
        return _NO_BASE
    if game.reserve_size > 0 and first_space(game) >= 0:
        return _NOT_REFILLED
    if game.waste_size > game.talon_size:
        return _WASTE_SIZE
    if (
        max(waste_top(game), reserve_top(game)) >= FACE_DOWN
        or (game.visibility == FAN and _face_down(game.talon, game.waste_size) > 0)
        or (game.visibility == ALL and unseen > 0)
    ):
        return _HIDDEN
    return _SOUND


@compiled
def _fault_in_counters(game: Record, outcome: int) -> int:
    if (
        game.passes >= game.max_passes
        or game.idle_passes > game.passes
        or (game.part_moves > 0 and game.column_moves != RUNS)
    ):
        return _COUNTERS
    game.outcome = PLAYING
    moves, splits = legal_actions(game)
    game.outcome = outcome
    # Unseen cards do not count against a dead end: a player without memory may have seen them.
    playable = places_of(game, playable_cards(game)) & (tops_this_pass(game) | tops_next_pass(game))
    is_dead = ((moves & ~ONLY_DRAW) | splits | playable) == 0
    if is_won(game) or outcome == WON:
        matches = is_won(game) and outcome == WON
    elif outcome == STUCK:
        matches = is_dead
    elif outcome == STALLED:
        matches = game.idle_passes == MAX_IDLE_PASSES and game.waste_size == game.talon_size
        matches |= is_dead and dead_end(game) == STALLED
    else:
        matches = (moves | splits) != 0
    return _SOUND if matches else _OUTCOME


@compiled
def _read_game(piles: Array, game: Record) -> int:
    reserve_size = _read_pile(piles, AT_RESERVE, RESERVE, game.reserve)
    talon_size = _read_pile(piles, AT_TALON, TALON, game.talon)
    if min(reserve_size, talon_size) < 0:
        return _GAP
    game.reserve_size, game.talon_size, game.foundations = reserve_size, talon_size, 0
    for suit in range(SUITS):
        game.foundations |= suit_cards(suit) & below(SUITS * piles[AT_FOUNDATIONS + suit])
    game.base, game.waste_size = piles[AT_BASE], piles[AT_WASTE_SIZE]
    game.passes, game.idle_passes = piles[AT_PASSES], piles[AT_IDLE_PASSES]
    game.part_moves = piles[AT_PART_MOVES]
    return (
        _read_columns(piles, game)
        or _fault_in_cards(game)
        or _fault_in_counters(game, piles[AT_OUTCOME])
    )


@kernel
def read_piles(piles: Array, games: Array) -> tuple[int, int]:
    """Rebuild games, which hold their rules already, from entries that are at most HIGH.

    Unseen cards become face-down blanks. Gives the first bad row and its fault, or a fault of 0.
    """
    for row in range(len(games)):
        fault = _read_game(piles[row], games[row])
        if fault:
            return row, fault
    return 0, _SOUND
