"""How a game ends."""

import enum

from canfield_env.constants import FORFEIT, PLAYING, STALLED, STUCK, WON


class Outcome(enum.IntEnum):
    """How a game ended, if it has."""

    PLAYING = PLAYING
    WON = WON
    STUCK = STUCK
    STALLED = STALLED
    FORFEIT = FORFEIT  # by a masked action that names a card, or by replies that name no legal move
