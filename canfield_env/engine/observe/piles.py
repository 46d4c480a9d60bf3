"""The `piles` observation: its layout, and how a game is written in it."""

from canfield_env.constants import (
    COLUMNS,
    EMPTY,
    MAX_IDLE_PASSES,
    MAX_PART_MOVES,
    RANKS,
    RESERVE,
    STALLED,
    SUITS,
    TALON,
    UNSEEN,
)
from canfield_env.engine.core.bits import highest
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.core.lanes import write_capped, write_run
from canfield_env.engine.rules.cards import foundation_size, rank_of
from canfield_env.engine.rules.state import RESERVE_SLOTS, Array

AT_RESERVE = 0
AT_COLUMNS = AT_RESERVE + RESERVE
AT_TALON = AT_COLUMNS + COLUMNS * RANKS
AT_FOUNDATIONS = AT_TALON + TALON
AT_BASE = AT_FOUNDATIONS + SUITS
AT_WASTE_SIZE, AT_PASSES, AT_IDLE_PASSES, AT_PART_MOVES, AT_OUTCOME, PILES = range(
    AT_BASE + 1, AT_BASE + 7
)

# A whole vector is stored more quickly than 13 bytes. The next pile overwrites the three too many.
_WRITTEN = RESERVE_SLOTS

# The greatest value of each entry.
HIGH = (
    (UNSEEN,) * AT_FOUNDATIONS
    + (RANKS,) * SUITS
    + (RANKS - 1, TALON, 255, MAX_IDLE_PASSES, MAX_PART_MOVES, STALLED)
)


@kernel
def write_piles(games: Array, out: Array) -> None:
    """Fill `out`, uint8 (n, PILES), with what the player of each game knows."""
    for row in range(len(games)):
        game, piles = games[row], out[row]
        write_capped(piles, AT_RESERVE, _WRITTEN, game.reserve, UNSEEN)
        for index in range(COLUMNS):
            column = game.columns[index]
            bottom_rank = rank_of(highest(column | 1))
            write_run(piles, AT_COLUMNS + RANKS * index, _WRITTEN, column, bottom_rank, EMPTY)
        write_capped(piles, AT_TALON, TALON, game.talon, UNSEEN)
        for suit in range(SUITS):
            piles[AT_FOUNDATIONS + suit] = foundation_size(game.foundations, suit)
        piles[AT_BASE], piles[AT_WASTE_SIZE] = game.base, game.waste_size
        piles[AT_PASSES], piles[AT_IDLE_PASSES] = game.passes, game.idle_passes
        piles[AT_PART_MOVES], piles[AT_OUTCOME] = game.part_moves, game.outcome
