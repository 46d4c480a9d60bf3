"""The `piles` observation in Python: its parts by name, and games rebuilt from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.constants import COLUMNS, RANKS, UNSEEN
from canfield_env.engine.observe import piles as layout
from canfield_env.engine.observe.rebuild import FAULTS, read_piles
from canfield_env.engine.rules.state import GAME, UNLIMITED, Array
from canfield_env.rules import COLUMN_MOVES, VISIBILITIES, Rules

HIGH = np.array(layout.HIGH, np.uint8)


class Piles(NamedTuple):
    """The parts of a `piles` observation. Each keeps any leading batch axes.

    A card is `4 * rank + suit`, with ranks counted from the base and suits in the order clubs,
    spades, diamonds, hearts. 52 is an empty slot and 53 an unseen card.
    """

    reserve: NDArray[np.uint8]
    """(13,), from the bottom."""
    columns: NDArray[np.uint8]
    """(4, 13), each from the bottom."""
    talon: NDArray[np.uint8]
    """(34,): the waste from its bottom, then the stock in the order in which it is turned."""
    foundations: NDArray[np.uint8]
    """(4,): the number of cards on each suit's foundation."""
    base: NDArray[np.uint8]
    """The base rank: 0 is the Ace, 12 the King."""
    waste_size: NDArray[np.uint8]
    """How many cards of the talon are the waste."""
    passes: NDArray[np.uint8]
    """Finished passes: how often the waste has been turned over."""
    turnovers: NDArray[np.uint8]
    """Turn-overs since the last progress."""
    part_moves: NDArray[np.uint8]
    """Moves of part of a column since the last progress."""
    outcome: NDArray[np.uint8]
    """An `Outcome`."""


def split_piles(piles: ArrayLike) -> Piles:
    """The parts of one `piles` observation, or of a batch, by name."""
    array = check_piles(piles)
    columns = array[..., layout.AT_COLUMNS : layout.AT_TALON]
    return Piles(
        array[..., layout.AT_RESERVE : layout.AT_COLUMNS],
        columns.reshape(*array.shape[:-1], COLUMNS, RANKS),
        array[..., layout.AT_TALON : layout.AT_FOUNDATIONS],
        array[..., layout.AT_FOUNDATIONS : layout.AT_BASE],
        *np.moveaxis(array[..., layout.AT_BASE :], -1, 0),
    )


def count_unseen(piles: ArrayLike) -> NDArray[np.int64]:
    """How many cards the player has not seen, in one observation or in each of a batch."""
    count: NDArray[np.int64] = (np.asarray(piles)[..., : layout.AT_FOUNDATIONS] == UNSEEN).sum(-1)
    return count


def check_piles(piles: Any) -> NDArray[np.uint8]:
    """A uint8 copy of the array, if it has the shape and the ranges of the observation."""
    array = np.asarray(piles)
    if array.shape[-1:] != (layout.PILES,):
        raise ValueError(
            f"piles must have shape ({layout.PILES},) or (n, {layout.PILES}), not {array.shape}"
        )
    if array.dtype.kind not in "iu":
        raise ValueError(f"piles must hold integers, not {array.dtype}")
    wrong = (array < 0) | (array > HIGH)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        where = f"entry {at[-1]} of {f'row {at[-2]} of ' if len(at) > 1 else ''}piles"
        raise ValueError(f"{where} must be 0 to {HIGH[at[-1]]}, not {array[at]}")
    return np.array(array, np.uint8, order="C")


def blank_games(rules: Rules, count: int) -> Array:
    """Game records that hold the rules and no cards yet."""
    games = np.zeros(count, GAME)
    games["column_moves"] = COLUMN_MOVES.index(rules.column_moves)
    games["visibility"] = VISIBILITIES.index(rules.visibility)
    games["force_base"], games["draw"] = rules.force_base, rules.draw
    games["max_passes"] = min(rules.passes or UNLIMITED, UNLIMITED)
    return games


def rebuild_games(piles: ArrayLike, rules: Rules) -> Array:
    """The game record of each observation, with face-down blanks for the unseen cards."""
    rows = check_piles(piles).reshape(-1, layout.PILES)
    games = blank_games(rules, len(rows))
    row, fault = read_piles(rows, games)
    if fault:
        which = f"row {row} of piles" if len(rows) > 1 else "piles"
        raise ValueError(f"{which} is not a possible game of {rules}: {FAULTS[fault]}")
    return games
