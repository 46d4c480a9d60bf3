"""What a learner is given, and how its agent is then played."""

import copy
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from canfield_agents.agent import games_at_once, is_fair, talks
from canfield_agents.evaluation.jobs import evaluate
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import AgentLike, Found, find_entrant
from canfield_agents.tracks.envs import Budget, TaskEnv, TaskVectorEnv, refuse_deals
from canfield_agents.tracks.track import Track
from canfield_env import CanfieldEnv, CanfieldVectorEnv
from canfield_env.deals.deal import FIRST_VALIDATION_DEAL
from canfield_env.rules import as_rules
from canfield_env.support import checks


class Task:
    """One seed of one track. All of its envs draw on one budget, and a step past it raises.

    Attributes:
        track: the `Track`.
        seed: for the learner's own randomness. The envs are seeded from it unless you seed them.
        curve: the `steps`, `win_rate` and `mean_cards` of each call of `validate`.
    """

    def __init__(self, track: Track, seed: int, privileged: bool = False) -> None:
        self.track, self.seed, self._privileged = track, seed, privileged
        self.curve: list[dict[str, float]] = []
        self._budget, self._made = Budget(track.steps), itertools.count()

    @property
    def steps_left(self) -> int:
        return self._budget.steps - self._budget.used

    def make_env(self, **keywords: Any) -> CanfieldEnv:
        """The track's env. `layout`, `infos`, `reward` and the like pass through."""
        return TaskEnv(self._budget, self._next_seed(), **self._keywords(keywords))

    def make_vec(self, num_envs: int, **keywords: Any) -> CanfieldVectorEnv:
        """The track's vector env. `autoreset_mode`, `threads` and `copy` pass through too."""
        return TaskVectorEnv(self._budget, self._next_seed(), num_envs, **self._keywords(keywords))

    def validate(self, agent: AgentLike, deals: int = 1000) -> Results:
        """Play so many validation deals, at no cost in steps, and add a point to the curve."""
        last = FIRST_VALIDATION_DEAL + checks.integer("deals", deals, 1, 10**6)
        played = on_track(one_agent(agent, self.track), self.track).agent
        results = evaluate(played, self.track.rules, range(FIRST_VALIDATION_DEAL, last))
        scores = {key: results.summary[key] for key in ("win_rate", "mean_cards")}
        self.curve.append({"steps": self._budget.used} | scores)
        return results

    def _next_seed(self) -> int:
        return int(np.random.SeedSequence([self.seed, next(self._made)]).generate_state(1)[0])

    def _keywords(self, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("deals") is not None:
            refuse_deals()
        if given.get("privileged") and not self._privileged:
            raise ValueError(
                "an entry that reads the hidden cards must say so: pass --privileged, or "
                "privileged=True, to benchmark"
            )
        for key, fixed in self.track.keywords.items():
            asked = given.get(key, fixed)
            if as_rules(asked) != self.track.rules if key == "rules" else asked != fixed:
                raise ValueError(f"the track {self.track.name} has {key}={fixed!r}, not {asked!r}")
        return given | dict(self.track.keywords)


def one_agent(agent: Any, track: Track) -> Found:
    entrant = find_entrant(agent, track.rules)
    if entrant.has_seeds:
        raise ValueError(f"one seed has one agent, and not {len(entrant.seeds)}")
    return entrant.seeds[0]


def on_track(found: Found, track: Track) -> Found:
    """The agent as the track plays it. One that is known to be outside the tracks is refused."""
    agent, training = found.agent, training_of(found)
    faults = {
        "sees the hidden cards": not is_fair(agent),
        "plays in words": talks(agent),
        "searches": getattr(agent, "searches", False) is True,
        "was taught": training.get("teacher"),
    }
    for fault in filter(faults.get, faults):
        raise ValueError(f"{found.name} {fault}, which is outside the tracks")
    if getattr(agent, "is_instant", False) is True:  # random and greedy read only the masks
        agent = copy.copy(agent)
        agent.observation = track.keywords["observation"]  # type: ignore[attr-defined]
    return replace(found, agent=_Shown(agent, found.name, track))


def training_of(found: Found) -> dict[str, Any]:
    """What our own weights say of their run. A torch module has a flag of that name."""
    training = getattr(found.agent, "training", None)
    return training if isinstance(training, dict) else {}


class _Shown:
    """An agent that is shown what the track says, whatever it asks for."""

    def __init__(self, agent: Any, name: str, track: Track) -> None:
        self.__wrapped__, self.name, self.games_at_once = agent, name, games_at_once(agent)
        self.act = agent.act
        if hasattr(agent, "reset"):
            self.reset = agent.reset
        vars(self).update({k: track.keywords[k] for k in ("observation", "memory", "auto_draw")})
