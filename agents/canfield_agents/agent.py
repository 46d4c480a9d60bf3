"""What an agent is."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.batch import MAX_ENVS
from canfield_env.observations import Encoder
from canfield_env.rules import RulesLike, as_rules, differing
from canfield_env.support import checks

BLOCK = 1024  # games played at once in an evaluation

Actions = NDArray[np.int64]


class Agent(Protocol):
    """Anything with `act`. These members are optional:

    - `observation`: the one it wants; `"piles"` if absent.
    - `reset(seeds)`: called before each block of games, with one seed for each row.
    - `auto_draw`: True if it need not be asked about a draw that is the only legal action.
    - `memory`: False to be shown only what lies face up, as by the env's keyword.
    - `name`: what to call it in results.
    - `games_at_once`: the size of a block, 1,024 if absent. A slow agent should set a small one.
    - `fair`: False if it knows hidden cards. Its results say so, and only then is it given
      `see(deals)` before each block.

    In place of `act` it may have `reply(text) -> text`, and then plays the text env.
    """

    def act(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> ArrayLike:
        """One legal action for each row: (n, ...), (n, actions) -> (n,)."""


def is_fair(agent: Agent) -> bool:
    return bool(getattr(agent, "fair", True))


def talks(agent: object) -> bool:
    """Whether it has `reply(text) -> text` in place of `act`."""
    return callable(getattr(agent, "reply", None)) and not callable(getattr(agent, "act", None))


def games_at_once(agent: Agent) -> int:
    size = getattr(agent, "games_at_once", 1 if talks(agent) else BLOCK)
    return checks.integer("games_at_once", int(size), 1, MAX_ENVS)


class BuiltIn:
    """The base of our own agents: it checks what `act` is given, and keeps the rows' seeds."""

    name: str
    observation = "piles"
    auto_draw = True
    memory = True
    fair = True
    games_at_once = BLOCK  # fewer for slow agents, so that workers share the deals evenly
    is_instant = False  # if it is, a job need not keep its moves: playing again is as quick
    searches = False  # if it does, it plays by `rules` in its head and can play no others

    def __init__(self, rules: RulesLike) -> None:
        self.rules = as_rules(rules)
        self._seeds = np.zeros(0, np.int64)

    def require_rules(self, rules: Rules) -> None:
        """Raise ValueError unless it can play under these rules."""
        if action_count(self.rules) != action_count(rules) or (
            self.searches and set(differing(self.rules, rules)) - {"payout"}
        ):
            raise ValueError(f"{self.name} was loaded for other rules, {self.rules}, not {rules}")

    def reset(self, seeds: ArrayLike) -> None:
        """Start each row's random numbers from its seed."""
        given = np.asarray(seeds)
        if given.ndim != 1 or given.dtype.kind not in "iu":
            raise ValueError(f"seeds must be a list of integers, not {checks.brief(seeds)}")
        self._seeds = given.astype(np.int64)

    def act(self, observations: ArrayLike, masks: ArrayLike) -> Actions:
        """One legal action for each row: (n, ...), (n, actions) -> (n,)."""
        return self._choose(*self._checked(observations, masks))

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        raise NotImplementedError

    def _checked(
        self, observations: ArrayLike, masks: ArrayLike
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        seen, legal = np.asarray(observations), np.array(masks, np.bool_, order="C")
        actions = action_count(self.rules)
        shape = (len(legal), *Encoder(self.observation, self.rules).shape)
        if legal.shape[1:] != (actions,):
            raise ValueError(f"masks must have shape (n, {actions}), not {legal.shape}")
        if seen.shape != shape or seen.dtype.kind not in "iuf":
            raise ValueError(
                f"{self.name} reads the {self.observation!r} observation, numbers of shape "
                f"{shape}; not {seen.dtype} of shape {seen.shape}"
            )
        return seen, legal

    def _row_seeds(self, rows: int) -> NDArray[np.int64]:
        """The seeds of the last `reset` if they fit the batch, else 0, 1, 2, ..."""
        if len(self._seeds) != rows:
            self._seeds = np.arange(rows, dtype=np.int64)
        return self._seeds
