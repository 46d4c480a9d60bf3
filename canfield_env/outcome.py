"""How a game ends."""

import enum

from canfield_env.constants import PLAYING, STALLED, STUCK, WON


class Outcome(enum.IntEnum):
    """How a game ended, if it has."""

    PLAYING = PLAYING
    WON = WON
    STUCK = STUCK
    STALLED = STALLED
    FORFEIT = STALLED + 1  # only in the text env, by replies that name no legal move
