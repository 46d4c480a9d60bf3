"""The record that holds one game, with its rules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from canfield_env.constants import COLUMNS

# Both piles end in EMPTY slots: loops over them get a fixed length that vectorises, and the top of
# an empty pile, at index -1, reads as EMPTY.
RESERVE_SLOTS = 16
TALON_SLOTS = 40

NONE, WHOLE, RUNS = range(3)  # column_moves
TOP, FAN, ALL = range(3)  # visibility
UNLIMITED = 255  # max_passes; the stall rule ends every game within 200 passes

GAME = np.dtype(
    [
        ("columns", np.int64, (COLUMNS,)),  # sets of cards
        ("foundations", np.int64),  # one set for all four
        # The waste from its bottom, then the stock in the order it is turned. Drawing and turning
        # over keep this order, and only move the border, `waste_size`.
        ("talon", np.uint8, (TALON_SLOTS,)),
        ("reserve", np.uint8, (RESERVE_SLOTS,)),  # from its bottom
        ("talon_size", np.uint8),
        ("waste_size", np.uint8),
        ("reserve_size", np.uint8),
        ("base", np.uint8),  # 0 is the Ace
        ("passes", np.uint8),  # turn-overs in the whole game
        ("idle_passes", np.uint8),  # turn-overs since the last progress
        ("part_moves", np.uint8),  # since the last progress
        ("outcome", np.uint8),
        ("column_moves", np.uint8),
        ("force_base", np.uint8),
        ("draw", np.uint8),
        ("max_passes", np.uint8),
        ("visibility", np.uint8),
        ("padding", np.uint8, (3,)),  # named, so that copies and keys hold no stray bytes
    ]
)

Record: TypeAlias = Any  # one element of a record array, which numba passes by reference
Array: TypeAlias = NDArray[Any]
