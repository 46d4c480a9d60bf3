"""The tracks, and the task that a learner is given on one. A released track never changes."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import Player
from canfield_agents.errors import unwrapped
from canfield_agents.evaluation.blocks import Evaluation
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import AgentLike, load_player
from canfield_agents.players.baselines import RandomAgent
from canfield_agents.provenance import Provenance
from canfield_agents.tracks.budget import Budget, TaskEnv, TaskVectorEnv, refuse_deals
from canfield_env import VALIDATION_DEALS, CanfieldEnv, CanfieldVectorEnv, Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.rules import as_rules, is_same_game
from canfield_env.support import checks
from canfield_env.support.archive import read_archive

SHIPPED = Path(__file__).with_name("shipped")  # a folder for each track, with one for each baseline
RESULTS_FILE = "results.npz"
# Each proof in this file took under 10**8 positions, but that of deal 2133, which took 1.6 * 10**8
# with `_MOST_ENTRIES = 2**28` in canfield_env/solver.py.
VERDICTS_FILE, VERDICTS_KIND, VERDICTS_VERSION = "verdicts.npz", "verdicts", 1
MAX_STEPS = 10**13
CURVE_DEALS = 1000
_OPEN = Rules(visibility="all")
_INTERFACE = ("observation", "actions", "memory", "auto_draw")


@dataclass(frozen=True)
class Track:
    """One question on which to compare learning methods.

    Attributes:
        name: its key in `TRACKS`.
        keywords: for `gymnasium.make("canfield_env:Canfield-v0", **keywords)`. Those that are left
            out have the env's defaults.
        steps: the budget of one seed.
        deals: the test deals.
    """

    name: str
    keywords: Mapping[str, Any]
    steps: int
    deals: range = range(10_000)

    def __post_init__(self) -> None:
        object.__setattr__(self, "keywords", MappingProxyType(dict(self.keywords)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Track, (self.name, dict(self.keywords), self.steps, self.deals)

    def __hash__(self) -> int:
        return hash(self.name)

    def task(self, seed: int = 0, steps: int | None = None, privileged: bool = False) -> "Task":
        """A task for trying or tuning a method: `task.validate(learn(task))`.

        It plays no test deal, and makes no entry.

        Args:
            seed: the task's seed.
            steps: any budget. If None, the track's own.
            privileged: let its envs give out the hidden cards, as for a critic.
        """
        return Task(self, seed, privileged, steps)

    @property
    def rules(self) -> Rules:
        """The rules that it plays."""
        return as_rules(self.keywords.get("rules", "classic"))

    @property
    def baselines(self) -> dict[str, Results]:
        """Results on the test deals, by name: of `random`, `greedy` and the shipped entries."""
        files = sorted(self.shipped.glob(f"*/{RESULTS_FILE}"))
        shipped = {file.parent.name: Results.load(file) for file in files}
        return untrained_results(self, self.deals) | shipped

    @property
    def winnable(self) -> NDArray[np.bool_] | None:
        """Which test deals the solver proved to be winnable. None but for the open game's."""
        if self.rules != _OPEN:
            return None
        file = SHIPPED / "open" / VERDICTS_FILE
        winnable = read_archive(file, VERDICTS_KIND, VERDICTS_VERSION)[1]["winnable"]
        return winnable[self.deals] if max(self.deals) < len(winnable) else None

    @property
    def shipped(self) -> Path:
        return SHIPPED / self.name

    @property
    def interface(self) -> dict[str, Any]:
        """What an agent is shown and may answer, whatever it asks for."""
        given = {key: self.keywords[key] for key in _INTERFACE if key in self.keywords}
        keywords = CanfieldEnv(**given).keywords | given
        return {key: keywords[key] for key in _INTERFACE}


def _keywords(observation: str, **changes: Any) -> dict[str, Any]:
    usual = {"rules": "classic", "observation": observation, "memory": True, "auto_draw": True}
    return usual | changes


TRACKS = {
    track.name: track
    for track in (
        Track("features", _keywords("features"), 5_000_000),
        Track("cards", _keywords("cards"), 2_000_000),
        Track("moves", _keywords("cards", actions="cards"), 2_000_000),
        # `auto_draw` would bury cards that no observation showed. A game takes 2.5 times the steps.
        Track("memory", _keywords("piles", memory=False, auto_draw=False), 10_000_000),
        Track("open", _keywords("cards", rules=_OPEN), 2_000_000),
        Track("open-moves", _keywords("cards", rules=_OPEN, actions="cards"), 2_000_000),
    )
}


def as_track(track: Track | str) -> Track:
    name = track.name if isinstance(track, Track) else track
    known = TRACKS[checks.choice("track", name, TRACKS)]
    if isinstance(track, Track) and track != known:
        raise ValueError(f"this is not the track {name}: a track cannot be changed")
    return known


class Task:
    """One seed of one track. All of its envs draw on one budget, and a step past it raises.

    `benchmark` gives one to your function, and `Track.task` makes one for trying it out.

    Attributes:
        track: the `Track`.
        seed: for the learner's own randomness. The envs are seeded from it unless you seed them.
        privileged: whether its envs may give out the hidden cards.
        steps: the whole budget, which in a trial is not the track's.
        curve: the `steps`, `win_rate` and `mean_cards` of each call of `validate`.
    """

    def __init__(
        self, track: Track, seed: int, privileged: bool = False, steps: int | None = None
    ) -> None:
        self.track = track
        self.seed = checks.integer("seed", seed, 0, 2**63 - 1)
        self.privileged = checks.flag("privileged", privileged)
        self.steps = track.steps if steps is None else checks.integer("steps", steps, 1, MAX_STEPS)
        self.curve: list[dict[str, float]] = []
        self._budget, self._envs_made = Budget(self.steps), itertools.count()

    @property
    def steps_left(self) -> int:
        """What remains of the budget."""
        return self.steps - self._budget.used

    def make_env(self, **keywords: Any) -> CanfieldEnv:
        """The track's env. `layout`, `infos`, `reward` and the like pass through."""
        return TaskEnv(self._budget, self._next_seed(), **self._keywords(keywords))

    def make_vec(self, num_envs: int, **keywords: Any) -> CanfieldVectorEnv:
        """The track's vector env. `autoreset_mode`, `threads` and `copy` pass through too."""
        return TaskVectorEnv(self._budget, self._next_seed(), num_envs, **self._keywords(keywords))

    def validate(self, agent: AgentLike, deals: int = CURVE_DEALS) -> Results:
        """Play so many validation deals, at no cost in steps, and add a point to the curve."""
        chosen = DealList.of(VALIDATION_DEALS[: checks.integer("deals", deals, 1, 10**6)])
        with unwrapped():
            player = on_track(load_player(agent, self.track.rules), self.track, self.privileged)
            results = Evaluation(self.track.rules, chosen).results(player)
        summary = results.summary
        scores = {key: summary[key] for key in ("win_rate", "mean_cards")}
        self.curve.append({"steps": self._budget.used} | scores)
        return results

    def _next_seed(self) -> int:
        return int(np.random.SeedSequence([self.seed, next(self._envs_made)]).generate_state(1)[0])

    def _keywords(self, changes: dict[str, Any]) -> dict[str, Any]:
        given = {**self.track.keywords, **changes}
        if given.get("deals") is not None:
            refuse_deals()
        if given.get("privileged") and not self.privileged:
            raise ValueError(
                "an entry that reads the hidden cards must say so: pass --privileged, or "
                "privileged=True, to benchmark or Track.task"
            )
        fixed = {"rules": self.track.rules, **self.track.interface}
        asked = fixed | given
        asked["rules"] = as_rules(asked["rules"])
        for key, value in fixed.items():
            if asked[key] != value:
                raise ValueError(f"the track {self.track.name} has {key}={value}, not {asked[key]}")
        return asked


def on_track(player: Player, track: Track, privileged: bool) -> Player:
    """The agent as the track plays it. One that is known to be outside the track is refused."""
    provenance = Provenance.of(player.training)
    outside = {
        "sees the hidden cards": not player.fair,
        "plays in words": player.replies,
        "searches": player.searches,
        "was taught": provenance.teacher,
        "was trained on a deal file or other chosen deals": provenance.curriculum,
    }
    for fault, holds in outside.items():
        if holds:
            raise ValueError(f"{player.name} {fault}, which is outside the tracks")
    if provenance.privileged and not privileged:
        raise ValueError(f"{player.name} had a privileged critic: say so with --privileged")
    if isinstance(player.agent, RandomAgent):  # which chooses among the track's own actions
        agent = RandomAgent(track.rules, track.interface["actions"])
        return replace(player, agent=agent, reset=agent.reset, actions=agent.actions)
    if player.is_instant:  # greedy, which plays the piles on any track
        return player

    trained = player.trained_rules
    if trained is not None and not is_same_game(trained, track.rules):
        raise ValueError(f"{player.name} was trained under {trained}, and not {track.rules}")
    trained_with = _trained_with(player)
    for key, ours in track.interface.items():
        if (its := trained_with.get(key, ours)) != ours:
            raise ValueError(
                f"{player.name} was trained with {key}={its!r}, but the track has {ours!r}"
            )
    return replace(player, **track.interface)


def _trained_with(player: Player) -> dict[str, Any]:
    """The keywords of the env that it was trained on, as far as they are known."""
    keywords = {}
    if player.trained_rules is not None and "steps" in player.training:  # a run's, or a model's
        keywords = {key: getattr(player, key) for key in _INTERFACE}
    keywords |= player.training.get("settings", {})
    if keywords.get("actions") == "cards":
        keywords.pop("auto_draw", None)  # which makes no difference to these actions
    return keywords


def untrained_results(track: Track, deals: range) -> dict[str, Results]:
    """Those of `random` and `greedy`."""
    evaluation = Evaluation(track.rules, DealList.of(deals))
    return {
        name: evaluation.results(on_track(load_player(name, track.rules), track, privileged=False))
        for name in ("random", "greedy")
    }
