"""The tracks, and what is shipped for each. A released track never changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation.results import Results
from canfield_env import Rules
from canfield_env.rules import as_rules
from canfield_env.support import checks
from canfield_env.support.archive import read_archive

SHIPPED = Path(__file__).with_name("shipped")  # a folder for each track, with one for each baseline
RESULTS_FILE = "results.npz"
VERDICTS_FILE, VERDICTS_KIND, VERDICTS_VERSION = "verdicts.npz", "verdicts", 1


@dataclass(frozen=True)
class Track:
    """One question on which to compare learning methods.

    Attributes:
        keywords: for `gymnasium.make("canfield_env:Canfield-v0", **keywords)`.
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

    @property
    def rules(self) -> Rules:
        return as_rules(self.keywords["rules"])

    @property
    def shipped(self) -> Path:
        return SHIPPED / self.name

    @property
    def baselines(self) -> dict[str, Results]:
        """The shipped results by name, with a row for each seed."""
        files = sorted(self.shipped.glob(f"*/{RESULTS_FILE}"))
        return {file.parent.name: Results.load(file) for file in files}

    @property
    def winnable(self) -> NDArray[np.bool_] | None:
        """Which test deals the solver proved to be winnable. None if the track hides cards."""
        if self.rules.visibility != "all":
            return None
        file = self.shipped / VERDICTS_FILE
        return read_archive(file, VERDICTS_KIND, VERDICTS_VERSION)[1]["winnable"][self.deals]


def _keywords(observation: str, **changes: Any) -> dict[str, Any]:
    usual = {"rules": "classic", "observation": observation, "memory": True, "auto_draw": True}
    return usual | changes


TRACKS = {
    track.name: track
    for track in (
        Track("features", _keywords("features"), 5_000_000),
        Track("cards", _keywords("cards"), 2_000_000),
        # `auto_draw` would bury cards that no observation showed. A game takes 2.5 times the steps.
        Track("memory", _keywords("piles", memory=False, auto_draw=False), 10_000_000),
        Track("open", _keywords("cards", rules=Rules(visibility="all")), 2_000_000),
    )
}


def as_track(track: Track | str) -> Track:
    name = track.name if isinstance(track, Track) else track
    known = TRACKS[checks.choice("track", name, TRACKS)]
    if isinstance(track, Track) and track != known:
        raise ValueError(f"this is not the track {name}: a track cannot be changed")
    return known
