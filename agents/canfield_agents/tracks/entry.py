"""An entry: its folder, its figures, and the check that they follow from its games."""

import json
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import share_entries
from canfield_agents.evaluation.records import read_games
from canfield_agents.evaluation.results import Results, together
from canfield_agents.tracks.track import RESULTS_FILE, Track, as_track
from canfield_env import Outcome
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks, progress
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_lines

FORMAT_VERSION = 1
ENTRY_FILE = "entry.json"
ENOUGH_SEEDS = 3
About = dict[str, Any]

_FIGURES = ("win_rate", "win_rate_ci", "mean_cards", "mean_cards_ci")
_KEYS = {"track": str, "name": str, "counted": bool, "privileged": bool, "mixed": bool}
_KEYS |= {"seeds": list}
_SEED_KEYS = {"seed": int, "steps": int, "curve": list}


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """One method's result on a track.

    Attributes:
        results: with a row for each seed.
        about: what `entry.json` holds.
    """

    track: Track
    results: Results
    about: About

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Entry":
        """Replay an entry's games, and compute its figures afresh.

        Raises:
            ValueError: for a missing or foreign deal, a game that fails, or a figure that differs.
        """
        about = read_about(folder := Path(folder))
        if not about["seeds"]:
            raise ValueError(f"{folder} has no finished seed")
        if (seeds := [each["seed"] for each in about["seeds"]]) != list(range(len(seeds))):
            raise ValueError(f"{folder} has the seeds {seeds}, but none may be left out from 0 on")
        entry = entry_of(about, [replayed(folder, about, each) for each in about["seeds"]])
        for difference in _differences("figures", about.get("figures"), entry.about["figures"]):
            raise ValueError(f"{folder / ENTRY_FILE}: {difference}")
        kept, ours = Results.load(folder / RESULTS_FILE), entry.results
        same = (
            np.array_equal(vars(kept)[k], vars(ours)[k]) for k in ("foundation_cards", "outcome")
        )
        if not all(same) or (kept.rules, kept.deals) != (ours.rules, ours.deals):
            raise ValueError(f"{folder / RESULTS_FILE} does not hold the results of these games")
        return with_enough_seeds(entry)

    @property
    def summary(self) -> About:
        """`about`, and under `differences` the paired difference from each baseline."""
        baselines = self.track.baselines.items()
        return self.about | {"differences": {k: self.results.difference(b) for k, b in baselines}}

    def __repr__(self) -> str:
        figures = self.about["figures"]
        won = tables.share(figures["win_rate"], figures["win_rate_ci"])
        return f"<Entry {self.results.name!r} on the track {self.track.name}: {won} won>"


def with_enough_seeds(entry: Entry) -> Entry:
    if len(entry.results.seeds) < ENOUGH_SEEDS:
        warnings.warn(f"an entry needs at least {ENOUGH_SEEDS} seeds to be cited", stacklevel=3)
    return entry


def figures_of(track: Track, results: Results) -> About:
    """The scores. Where the best play is known, `share_of_best` is of the deals that it wins."""
    summary, winnable = results.summary, track.winnable
    figures = {key: summary[key] for key in _FIGURES}
    if winnable is not None:
        figures |= share_entries("share_of_best", results.won[..., winnable])
    seeds = [{key: each[key] for key in _FIGURES[::2]} for each in summary.get("seeds", ())]
    return figures | {"seeds": seeds}


def entry_of(about: About, seeds: list[Results]) -> Entry:
    track = as_track(about["track"])
    marks = ", steps declared" * (not about["counted"]) + ", privileged" * about["privileged"]
    results = replace(together(about["name"] + marks, seeds), mixed=about["mixed"])
    return Entry(track, results, about | {"figures": figures_of(track, results)})


def games_file(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}.jsonl"


def write_about(folder: Path, about: About) -> None:
    with atomic(folder / ENTRY_FILE, "w") as file:
        file.write(json.dumps(about, indent=1) + "\n")


def read_about(folder: Path) -> About:
    path = folder / ENTRY_FILE
    if not path.is_file():
        raise ValueError(f"{folder} is not an entry's folder: {ENTRY_FILE} is missing")
    text = "".join(read_lines(path))
    with checks.located(path):
        about: About = json.loads(text)
        _require(about, {"format_version": int})
        checks.format_version(about["format_version"], FORMAT_VERSION)
        _require(about, _KEYS)
        budget = as_track(about["track"]).steps
        for seed in about["seeds"]:
            _require(seed, _SEED_KEYS)
            checks.integer(f"the steps of seed {seed['seed']}", seed["steps"], 0, budget)
    return about


def _require(fields: Any, kinds: dict[str, Any]) -> None:
    for key, kind in kinds.items():
        if not isinstance(fields, dict) or not isinstance(fields.get(key), kind):
            raise ValueError(f"{key} is missing, or is not a {kind.__name__}")


def replayed(folder: Path, about: About, seed: About) -> Results:
    """One seed's results, from its games alone."""
    track, path = as_track(about["track"]), games_file(folder, seed["seed"])
    deals, rules = DealList.of(track.deals), track.rules
    cards, outcome = np.zeros(len(deals), np.int16), np.zeros(len(deals), np.int8)
    with progress.bar(f"Replaying {path.name}", len(deals)) as show:
        for at, record in enumerate(read_games(path)):
            faults = {
                "is one too many": at >= len(deals),
                f"is not test deal {at}": at < len(deals) and record.deal.cards != deals[at].cards,
                "has other rules than the track": record.rules != rules,
                "was not played to its end": record.outcome in (Outcome.PLAYING, Outcome.FORFEIT),
                "was played with all cards known": not record.fair,
            }
            for fault in filter(faults.get, faults):
                raise ValueError(f"{path}: game {at + 1:,} {fault}")
            cards[at], outcome[at] = record.foundation_cards, record.outcome
            show(at + 1)
    if not outcome.all():
        raise ValueError(f"{path}: the test deals from {np.count_nonzero(outcome)} on are missing")
    name = f"{about['name']}, seed {seed['seed']}"
    return Results(name, True, rules, deals, cards, outcome, seed.get("test_seconds", 0.0))


def _differences(where: str, said: Any, found: Any) -> Iterator[str]:
    if isinstance(found, dict) and isinstance(said, dict) and said.keys() == found.keys():
        for key in found:
            yield from _differences(f"{where}.{key}", said[key], found[key])
    elif isinstance(found, list) and isinstance(said, list) and len(said) == len(found):
        for index, pair in enumerate(zip(said, found, strict=True)):
            yield from _differences(f"{where}[{index}]", *pair)
    elif not (
        isinstance(found, float)
        and isinstance(said, int | float)
        and math.isclose(said, found, abs_tol=1e-9)
    ):
        yield f"{where} is {checks.brief(said)}, but the games give {checks.brief(found)}"
