"""Known values that freshly compiled code must give, since LLVM can be wrong without a word.

Any fresh kernel has the rules checked, once a process. An observation, the solver and the actions
that name a card are checked as well when they are compiled. Code from the cache has passed, so a
warm start checks nothing.
"""

import functools
import platform
import zlib
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from canfield_env.constants import ALL_ACTIONS, CARD_ACTIONS, DECK
from canfield_env.deals.deal import NO_DECKS
from canfield_env.engine.card_episodes import play_to_choices, write_card_masks
from canfield_env.engine.observe.card_rows import write_card_rows, write_card_rows_with_moves
from canfield_env.engine.observe.features import write_features
from canfield_env.engine.observe.lookahead import write_lookahead
from canfield_env.engine.observe.piles import write_piles
from canfield_env.engine.probe import play_at_random
from canfield_env.engine.rules.state import Array
from canfield_env.engine.solve.search import search
from canfield_env.observations import Encoder
from canfield_env.piles import blank_games
from canfield_env.rules import PRESETS
from canfield_env.solver import solve

_GAMES = 96
_RULES = PRESETS["relaxed"]  # it has every kind of move
_VERDICTS = {10: "unwinnable", 15: "winnable", 26: "winnable", 29: "winnable"}


def _checksum(*arrays: Array) -> int:
    """Of the values to three decimals, since processors may round a last bit differently."""
    values = np.concatenate([each.ravel().astype(float) for each in arrays])
    return zlib.crc32(np.floor(values * 1000 + 0.3).astype("<i8").tobytes())


@functools.cache
def _positions() -> tuple[Array, Array]:
    games, masks = blank_games(_RULES, _GAMES), np.empty((_GAMES, ALL_ACTIONS), np.int8)
    play_at_random(games, np.empty(DECK, np.uint8), NO_DECKS, masks)
    return games, masks


def _checksum_of(games: Array, masks: Array) -> int:
    sets = (games[name] % 1_000_003 for name in ("columns", "foundations"))
    return _checksum(*sets, games["talon"], games["reserve"], games["outcome"], masks)


def _rules() -> int:
    return _checksum_of(*_positions())


def _card_actions() -> int:
    """Of the positions after the env's own moves. Every other one is played under `force_base`."""
    games, masks = _positions()[0].copy(), np.empty((_GAMES, CARD_ACTIONS), np.int8)
    games["force_base"][::2] = True
    play_to_choices(games, np.arange(_GAMES))
    write_card_masks(games, masks)
    return _checksum_of(games, masks)


def _observed(name: str, actions: str = "piles") -> Callable[[], int]:
    return lambda: _checksum(Encoder(name, _RULES, actions=actions)(_positions()[0]))


def _verdicts() -> dict[int, str]:
    return {deal: solve(deal, max_nodes=100_000).verdict for deal in _VERDICTS}


# For a kernel: what it is part of, how to get a value from it, and the right value.
_KNOWN: dict[Any, tuple[str, Callable[[], object], object]] = {
    play_at_random: ("the rules", _rules, 299396177),
    write_piles: ("the piles observation", _observed("piles"), 1354283743),
    write_features: ("the features observation", _observed("features"), 1036598512),
    write_lookahead: ("the lookahead observation", _observed("lookahead"), 1281876946),
    write_card_rows: ("the cards observation", _observed("cards"), 865027329),
    write_card_rows_with_moves: ("the cards observation", _observed("cards", "cards"), 877416031),
    play_to_choices: ("the actions that name a card", _card_actions, 90007165),
    write_card_masks: ("the actions that name a card", _card_actions, 90007165),
    search: ("the solver", _verdicts, _VERDICTS),
}


def verify(kernel: Any) -> None:
    """Raise RuntimeError unless the rules, and this freshly compiled kernel, give known values."""
    if kernel is not play_at_random:
        _positions()  # which compiles and so verifies the rules, unless they are cached
    if kernel not in _KNOWN:
        return
    part, compute, expected = _KNOWN[kernel]
    if compute() != expected:
        _positions.cache_clear()
        processor = vars(numba.config)["CPU_NAME"] or llvmlite.binding.get_host_cpu_name()
        llvm = ".".join(map(str, llvmlite.binding.llvm_version_info))
        raise RuntimeError(
            f"the self-check failed: numba {numba.__version__} (LLVM {llvm}) compiled {part} "
            f"wrongly for the processor {processor} ({platform.machine()}), so no result can be "
            "trusted. Try another numba, or set NUMBA_CPU_NAME=generic, and please report this."
        )
