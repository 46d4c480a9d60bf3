"""Where each input of the network `moves` stands, for its plain form and for its kernels."""

import numpy as np

from canfield_env.engine.observe import card_rows as entry

# Entries of a card's row in the observation: its mask, by the target of the move, and the counters.
UP, ONTO_LOWER, ONTO_HIGHER, INTO_SPACE = range(entry.MASK, entry.IN_REACH)
RESERVE_SIZE, TALON_SIZE, WASTE_SIZE, _BASE, PASSES, IDLE_PASSES, PART_MOVES, _OUTCOME = range(
    entry.COUNTERS, entry.WIDTH
)
MOST_PASSES = 255  # which the entry PASSES gives as 1
PASSES_TOLD_APART = 4

# A card's inputs. Its row comes first, with one entry for all the columns, and without counters.
AFTER_COLUMNS = entry.IN_COLUMN + 1
_OWN = AFTER_COLUMNS + entry.COUNTERS - entry.IS_TOP
MAY_GO_UP, MAY_GO_ONTO, MAY_FILL_SPACE, IS_IN_REACH = range(_OWN, _OWN + 4)
FITS_UP, FITS_ONTO, TAKES, IS_AWAITED = range(_OWN + 4, _OWN + 8)
CARD_INPUTS = IS_AWAITED + 1

# A card of the talon hears from these: three cards, and the sum of all that lie before it.
BENEATH, ITSELF, ABOVE, EARLIER = range(4)
TALON_SOURCES, EARLIER_SCALE = 4, 1 / 8

# The table is read as sums over sets of cards, each with its scale, and then as facts. A name that
# ends in THIRDS is the first of three, for the places or sizes that are alike modulo 3.
RESERVE_TOP, COLUMN_TOPS, COLUMN_BOTTOMS, TALON_THIRDS, REACHABLE, UNSEEN = 0, 1, 2, 3, 6, 7
TABLE_SCALES = np.array([[1, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 8]], np.float32)
COUNTERS_AS_GIVEN = RESERVE_SIZE, TALON_SIZE, WASTE_SIZE, IDLE_PASSES, PART_MOVES
PASSES_MADE, CARDS_UP, UNSEEN_THIRDS, TALON_SIZE_THIRDS, WASTE_SIZE_THIRDS = 5, 6, 7, 10, 13
TABLE_FACTS = 16

# Likewise each move.
MOVER, PARENT, UNCOVERED, LATER_THIRDS, EARLIER_IN_REACH = 0, 1, 2, 3, 6
MOVE_SCALES = np.array([[1, 1, 1, 1 / 2, 1 / 2, 1 / 2, 1 / 2]], np.float32)
IS_LOOK, IS_UP, IS_ONTO, IS_INTO_SPACE, UNSEEN_LATER_THIRDS = range(5)
UNSEEN_EARLIER, UNCOVERS_UNSEEN, TAKES_A_PASS = 7, 8, 9
MOVE_FACTS = 10
UNSEEN_SCALE = 1 / 4  # of the facts that count unseen cards
