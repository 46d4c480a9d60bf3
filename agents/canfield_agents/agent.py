"""What an agent is, and `Player`: the one form in which the rest of the package sees any agent."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env import Rules
from canfield_env.actions import action_count
from canfield_env.batch import MAX_ENVS
from canfield_env.observations import OBSERVATIONS, Encoder
from canfield_env.rules import RulesLike, as_rules, is_same_game
from canfield_env.support import Array, checks

BLOCK = 1024  # games played at once in an evaluation

Actions = NDArray[np.int64]


class Agent(Protocol):
    """Anything with `act`. These members are optional:

    - `observation`: the one it wants; `"piles"` if absent.
    - `actions`: `"cards"` for the actions that name a card; `"piles"` if absent.
    - `reset(seeds)`: called before each block of games, with one seed for each row. Take all
      randomness from these, so that the agent's games repeat.
    - `auto_draw`: True if it need not be asked about a draw that is the only legal action.
    - `memory`: False to be shown only what lies face up, as by the env's keyword.
    - `name`: what to call it in results.
    - `rules`: those that it plays, unless the caller gives others.
    - `games_at_once`: the size of a block, 1,024 if absent. A slow agent should set a small one.
    - `fair`: False if it knows hidden cards. Its results say so, and only then is it given
      `see(deals)` before each block.

    In place of `act` it may have `reply(text) -> text`, and then plays the text env. Such an agent
    may state as `model_options` a dict of all that decides its replies, by which a job knows it.
    """

    def act(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> ArrayLike:
        """One legal action for each row: (n, ...), (n, actions) -> (n,)."""


class BuiltIn:
    """The base of our own agents: it checks what `act` is given, and keeps the rows' seeds."""

    name: str
    observation = "piles"
    actions = "piles"
    auto_draw = True
    memory = True
    fair = True
    games_at_once = BLOCK  # fewer for slow agents, so that workers share the deals evenly
    is_instant = False  # if it is, a job need not keep its moves: playing again is as quick
    searches = False  # if it does, it plays by `rules` in its head and can play no others
    has_distribution = False  # if it has, it samples from that unless it is `deterministic`
    deterministic = True
    trained_rules: Rules | None = None  # None if it adapts to the rules, as shipped agents do
    training: Mapping[str, Any] = MappingProxyType({})
    files: tuple[Path, ...] = ()  # what it has read, besides the file that names it
    replaced_rows: list[int] | None = None  # where its last choice was illegal, if one can be

    def __init__(self, rules: RulesLike) -> None:
        self.rules = as_rules(rules)
        self._seeds = np.zeros(0, np.int64)
        self._picks = 0

    def require_rules(self, rules: Rules) -> None:
        """Raise ValueError unless it can play under these rules."""
        fits = action_count(self.rules, self.actions) == action_count(rules, self.actions)
        if not fits or (self.searches and not is_same_game(self.rules, rules)):
            raise ValueError(f"{self.name} was loaded for other rules, {self.rules}, not {rules}")

    def reset(self, seeds: ArrayLike) -> None:
        """Start each row's random numbers from its seed."""
        given = np.asarray(seeds)
        if given.ndim != 1 or given.dtype.kind not in "iu":
            raise ValueError(f"seeds must be a list of integers, not {checks.brief(seeds)}")
        self._seeds = given.astype(np.int64)
        self._picks = 0

    def act(self, observations: ArrayLike, masks: ArrayLike) -> Actions:
        """One legal action for each row: (n, ...), (n, actions) -> (n,)."""
        return self._choose(*self._checked(observations, masks))

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        raise NotImplementedError

    def _pick(self, logits: Array, masks: NDArray[np.bool_]) -> Actions:
        """Each row's likeliest legal action or, unless it is `deterministic`, a sample."""
        if not self.deterministic:
            seeds = self._row_seeds(len(masks))
            logits = logits + gumbel_noise(seeds, self._picks, masks.shape[1])
            self._picks += 1
        actions: Actions = np.where(masks, logits.clip(min=-1e30), -np.inf).argmax(axis=1)
        return actions

    def _checked(
        self, observations: ArrayLike, masks: ArrayLike
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        seen, legal = np.asarray(observations), np.array(masks, np.bool_, order="C")
        encoder = _encoder(self.observation, self.rules, self.actions)
        shape = (len(legal), *encoder.shape)
        if legal.shape[1:] != (encoder.action_count,):
            raise ValueError(
                f"masks must have shape (n, {encoder.action_count}), not {legal.shape}"
            )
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


@functools.lru_cache(maxsize=32)
def _encoder(observation: str, rules: Rules, actions: str) -> Encoder:
    """Making one takes a tenth of a quick agent's step."""
    return Encoder(observation, rules, actions=actions)


def gumbel_noise(seeds: NDArray[np.int64], step: int, width: int) -> NDArray[np.float64]:
    """(n, width). Added to logits, it makes their argmax a sample of their distribution.

    A row's noise depends on its seed and the step alone, and so not on the other rows.
    """
    counts = np.arange(step * width, (step + 1) * width, dtype=np.uint64) + np.uint64(1)
    bits = seeds.astype(np.uint64)[:, None] + counts * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2.0**52
    noise: NDArray[np.float64] = -np.log(-np.log(uniform))
    return noise


@dataclass(frozen=True)
class Player:
    """An agent, with all that it says of itself. Most fields are the members of `Agent`.

    Attributes:
        name: what to call it in results and errors.
        replies: whether it plays in words.
        reset, see: its own methods, if it has them and is to be given their arguments.
        source: the name or path that it was loaded by; None for a live object.
        files: the files and folders that it was loaded from.
        modules: those that hold its code, of which some may be the user's own.
        is_instant, searches, trained_rules, training: as in `BuiltIn`.
        is_sampling: whether it plays its distribution, and not its likeliest action.
    """

    agent: Any
    name: str
    replies: bool
    observation: str
    actions: str
    memory: bool
    auto_draw: bool
    fair: bool
    games_at_once: int
    reset: Callable[[Array], object] | None
    see: Callable[[Any], object] | None
    model_options: Mapping[str, Any] | None
    source: str | None = None
    files: tuple[Path, ...] = ()
    modules: tuple[str, ...] = ()
    is_instant: bool = False
    searches: bool = False
    is_sampling: bool = False
    trained_rules: Rules | None = None
    training: Mapping[str, Any] = field(default_factory=dict)


def as_player(agent: Any, rules: Rules, name: str | None = None) -> Player:
    """Ask an agent, once, for each member that it may have. Raises ValueError if it cannot play."""
    name = name or name_of(agent)
    acts = callable(getattr(agent, "act", None))
    if not acts and not callable(getattr(agent, "reply", None)):
        kind = type(agent).__name__
        raise ValueError(f"{name} is not an agent: a {kind} has no act method, and no reply")
    if hasattr(agent, "require_rules"):
        agent.require_rules(rules)
    observation = getattr(agent, "observation", "piles")
    size = getattr(agent, "games_at_once", BLOCK if acts else 1)
    fair = bool(getattr(agent, "fair", True))
    # Agents keep other things under these names too: a list of actions, a replay memory, and
    # torch's flag of training.
    actions, training = getattr(agent, "actions", None), getattr(agent, "training", None)
    memory = getattr(agent, "memory", True) is not False
    ours = agent if isinstance(agent, BuiltIn) else BuiltIn(rules)
    player = Player(
        agent,
        name,
        replies=not acts,
        observation=checks.choice(f"the observation of {name}", observation, OBSERVATIONS),
        actions=actions if isinstance(actions, str) else "piles",
        memory=memory,
        auto_draw=bool(getattr(agent, "auto_draw", False)),
        fair=fair,
        games_at_once=checks.integer("games_at_once", int(size), 1, MAX_ENVS),
        reset=getattr(agent, "reset", None),
        see=None if fair else getattr(agent, "see", None),
        model_options=getattr(agent, "model_options", None),
        files=ours.files,
        modules=(type(agent).__module__,),
        is_instant=ours.is_instant,
        searches=ours.searches,
        is_sampling=not ours.deterministic,
        trained_rules=ours.trained_rules,
        training=training if isinstance(training, dict) else {},
    )
    with checks.located(name):  # which refuses what does not go together
        Encoder(player.observation, rules, player.memory, actions=player.actions)
    return player


def name_of(agent: Any) -> str:
    return str(getattr(agent, "name", type(agent).__name__))
