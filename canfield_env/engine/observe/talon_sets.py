"""The talon's seen cards as sets, by when drawing shows them."""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.core.bits import below, only
from canfield_env.engine.core.jit import inline
from canfield_env.engine.rules.cards import ALL_CARDS, shown
from canfield_env.engine.rules.legality import EVERY, cards_at, may_turn_over, waste_top
from canfield_env.engine.rules.state import Record

_ONE_OF_THREE = -np.eye(3, dtype=np.int64)  # masks; comparisons would become mispredicted jumps


class TalonSets(NamedTuple):
    """Every group of the talon is a quick intersection of these."""

    seen: int
    buried: int  # in the waste, under its top
    stock: int
    last: int
    # Entry k has the cards that lie k places beyond a whole number of draws: from the waste's top,
    # and from its bottom. Entries from the size of a draw on mean nothing.
    from_top: tuple[int, int, int]
    from_bottom: tuple[int, int, int]
    next_pass: int  # all that it would show


@inline
def _pick(sets: tuple[int, int, int], index: int) -> int:
    is_chosen = _ONE_OF_THREE[np.uint64(index)]
    cards: int = sets[0] & is_chosen[0] | sets[1] & is_chosen[1] | sets[2] & is_chosen[2]
    return cards


@inline
def talon_sets(game: Record) -> TalonSets:
    seen, stock = cards_at(game, -1), cards_at(game, ~below(game.waste_size))
    if game.draw == 3:
        b, c = cards_at(game, EVERY[3]), cards_at(game, EVERY[3] << 1)
        a, turn = seen & ~b & ~c, game.waste_size % 3
    else:
        b = cards_at(game, EVERY[2]) if game.draw == 2 else 0
        a, c, turn = seen & ~b, seen & ~b, game.waste_size & (game.draw - 1)
    from_top = _pick((a, b, c), turn), _pick((b, c, a), turn), _pick((c, a, b), turn)
    buried = seen & ~stock & ~only(waste_top(game))
    last = only(shown(game.talon[game.talon_size - 1])) & ALL_CARDS
    next_pass = a | last if may_turn_over(game) else 0
    return TalonSets(seen, buried, stock, last, from_top, (a, b, c), next_pass)
