"""From the `cards` observation back to `piles`."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.constants import (
    COLUMNS,
    DECK,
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
from canfield_env.engine.observe import card_rows
from canfield_env.engine.observe import piles as layout
from canfield_env.support import Array

# What each counter of a row has been divided by.
_WHOLES = np.array(
    [RESERVE, TALON, TALON, RANKS - 1, 255, MAX_IDLE_PASSES, MAX_PART_MOVES, STALLED]
)
# For each pile that a row may name from IN_RESERVE on: its first slot in `piles`, and its slots.
_STARTS = np.array(
    [layout.AT_RESERVE, layout.AT_TALON, layout.AT_TALON]
    + [layout.AT_COLUMNS + RANKS * column for column in range(COLUMNS)]
)
_SLOTS = np.array([RESERVE, TALON, TALON] + [RANKS] * COLUMNS)


def decode(cards: ArrayLike) -> NDArray[np.uint8]:
    """The `piles` observation for one `cards` observation, or for a batch: `encode` undone.

    The rows may be those of either kind of action. `split_piles`, `Game.from_piles` and the
    planner take the result.

    Raises:
        ValueError: if the rows do not give each card a place of its own.
    """
    rows = _checked(cards)
    games = rows.reshape(-1, *rows.shape[-2:])
    counters = games[:, 0, card_rows.COUNTERS : card_rows.WIDTH] * _WHOLES
    reserve_size, talon_size, waste_size, base, *others = np.rint(counters).astype(np.uint8).T
    where = games[..., : card_rows.IS_TOP].argmax(axis=-1)

    piles = np.full((len(games), layout.PILES), EMPTY, np.uint8)
    reserve = piles[:, layout.AT_RESERVE : layout.AT_COLUMNS]
    talon = piles[:, layout.AT_TALON : layout.AT_FOUNDATIONS]
    reserve[np.arange(RESERVE) < reserve_size[:, None]] = UNSEEN
    talon[np.arange(TALON) < talon_size[:, None]] = UNSEEN
    game, card = np.nonzero(where >= card_rows.IN_RESERVE)
    pile = where[game, card] - card_rows.IN_RESERVE
    place = np.rint(games[game, card, card_rows.PLACE] * (_SLOTS[pile] - 1)).astype(np.int64)
    piles[game, _STARTS[pile] + place] = card
    is_up = (where == card_rows.IN_FOUNDATION).reshape(-1, RANKS, SUITS)
    piles[:, layout.AT_FOUNDATIONS : layout.AT_BASE] = is_up.sum(axis=1)
    piles[:, layout.AT_BASE :] = np.column_stack([base, waste_size, *others])

    slots = piles[:, : layout.AT_FOUNDATIONS]
    is_sound = (slots < EMPTY).sum(axis=1) == (where >= card_rows.IN_RESERVE).sum(axis=1)
    is_sound &= (slots == UNSEEN).sum(axis=1) == (where == card_rows.IS_UNSEEN).sum(axis=1)
    is_sound &= (games[..., : card_rows.IS_TOP].sum(axis=-1) == 1).all(axis=1)
    if not is_sound.all():
        which = f"observation {is_sound.argmin()} of cards" if rows.ndim > 2 else "cards"
        raise ValueError(f"{which} does not give each of the {DECK} cards a place of its own")
    return piles.reshape(*rows.shape[:-2], layout.PILES)


def _checked(cards: ArrayLike) -> Array:
    rows, widths = np.asarray(cards), (card_rows.WIDTH, card_rows.WIDTH_WITH_MOVES)
    if rows.shape[-2:] not in [(DECK, width) for width in widths]:
        raise ValueError(
            f"cards must have shape ({DECK}, {widths[1]}) or ({DECK}, {widths[0]}), or be a batch "
            f"of those; not {rows.shape}"
        )
    if rows.dtype.kind != "f" or not ((rows >= 0) & (rows <= 1)).all():
        raise ValueError("cards must hold floats from 0 to 1, as the env gives them")
    return rows
