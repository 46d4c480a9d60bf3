"""The three observations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.actions import action_count
from canfield_env.engine.observe import lookahead
from canfield_env.engine.observe.features import FEATURES, write_features
from canfield_env.engine.observe.piles import PILES, write_piles
from canfield_env.engine.rules.state import GAME, Array
from canfield_env.piles import rebuild_games
from canfield_env.rules import Rules, as_rules
from canfield_env.support import checks

OBSERVATIONS = ("piles", "features", "lookahead")


def _write_lookahead(games: Array, out: Array) -> None:
    copies, lists = np.empty(lookahead.COPIES, GAME), np.empty(lookahead.LISTS, np.int64)
    lookahead.write_lookahead(games, out, copies, lists)


class Encoder:
    """Turns game records into one kind of observation."""

    def __init__(self, observation: str, rules: Rules) -> None:
        self.name = checks.choice("observation", observation, OBSERVATIONS)
        kinds: dict[str, tuple[int, Callable[[Array, Array], None]]] = {
            "piles": (PILES, write_piles),
            "features": (FEATURES, write_features),
            "lookahead": (FEATURES + lookahead.PER_ACTION * action_count(rules), _write_lookahead),
        }
        self.size, self._write = kinds[self.name]
        self.dtype = np.dtype(np.uint8 if self.name == "piles" else np.float32)
        self._rules = rules

    def __call__(self, games: Array) -> NDArray[Any]:
        out = np.empty((len(games), self.size), self.dtype)
        self._write(games, out)
        return out

    def __reduce__(self) -> tuple[Any, ...]:  # a pickled kernel would be compiled anew
        return Encoder, (self.name, self._rules)


def encode(piles: ArrayLike, rules: Rules | str, observation: str = "features") -> NDArray[Any]:
    """The observation of that name for one `piles` observation, or for a batch of them.

    Raises:
        ValueError: if `piles` is no possible game under these rules.
    """
    rules = as_rules(rules)
    encoder = Encoder(observation, rules)
    return encoder(rebuild_games(piles, rules)).reshape(*np.shape(piles)[:-1], encoder.size)
