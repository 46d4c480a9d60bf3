"""An entry: its folder, its figures, and the check that they follow from its games."""

import contextlib
import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import numpy as np

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import mean_entries, share_entries
from canfield_agents.evaluation.records import Record, read_games
from canfield_agents.evaluation.results import Results, together
from canfield_agents.evaluation.tables import Report, Summary, Table
from canfield_agents.tracks.track import RESULTS_FILE, Track, as_track
from canfield_env import Deal, Outcome
from canfield_env.constants import DECK
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks, progress
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_lines

FORMAT_VERSION = 2
ENTRY_FILE = "entry.json"
ENOUGH_SEEDS = 3

_COLUMNS = ("steps", "win_rate", "share_of_best", "seeds", "mean_cards")


class Point(TypedDict):
    steps: int
    win_rate: float
    mean_cards: float


class AboutSeed(TypedDict):
    seed: int
    steps: int | None  # None if nothing says how long the agent was trained
    counted: NotRequired[bool]  # whether the task counted those steps; since format 2
    replaced_actions: NotRequired[int]  # since format 2
    curve: list[Point]
    agent: NotRequired[str]
    seconds: NotRequired[float]
    test_seconds: float
    processor: str
    versions: dict[str, str]


class About(TypedDict):
    """What `entry.json` holds."""

    format_version: int
    track: str
    name: str
    command: str | None
    counted: bool
    privileged: bool
    mixed: bool
    failed_seeds: NotRequired[list[int]]  # since format 2
    method: NotRequired[str]  # a digest of the function that learnt, if one could be made
    seeds: list[AboutSeed]
    figures: NotRequired[dict[str, Any]]  # once a seed has finished


class _Versioned(TypedDict):
    format_version: int


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """One method's result on a track. A notebook shows it beside the track's baselines.

    Attributes:
        track: the `Track`.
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
        seeds = [each["seed"] for each in about["seeds"]]
        if not seeds:
            raise ValueError(f"{folder} has no finished seed")
        if seeds != list(range(len(seeds))):
            raise ValueError(f"{folder} has the seeds {seeds}, but none may be left out from 0 on")
        entry = entry_of(about, [replayed(folder, about, each) for each in about["seeds"]])
        with checks.located(folder / ENTRY_FILE):
            check_figures(about, entry.results)
        if not are_same_games(Results.load(folder / RESULTS_FILE), entry.results):
            raise ValueError(f"{folder / RESULTS_FILE} does not hold the results of these games")
        return with_enough_seeds(entry)

    @property
    def summary(self) -> dict[str, Any]:
        """`about`, with `replaced_actions`, `forfeits` and the `differences` from each baseline."""
        return {**self.about, **standing_of(self.results, self.track.baselines)}

    def __repr__(self) -> str:
        figures = self.about["figures"]
        won = tables.share(figures["win_rate"], figures["win_rate_ci"])
        return f"<Entry {self.results.name!r} on the track {self.track.name}: {won} won>"

    def _repr_html_(self) -> str:
        return entry_report(self).as_html()


def with_enough_seeds(entry: Entry) -> Entry:
    seeds = entry.results.seeds
    different = len({seed.foundation_cards.tobytes() for seed in seeds})
    if different < ENOUGH_SEEDS:
        alike = ", and seeds that end every deal alike count as one"
        needs = f"an entry needs at least {ENOUGH_SEEDS} seeds to be cited"
        warnings.warn(needs + alike if different < len(seeds) else needs, stacklevel=3)
    return entry


def entry_of(about: About, seeds: Sequence[Results]) -> Entry:
    track, about = as_track(about["track"]), about.copy()
    about["counted"] = all(each["counted"] for each in about["seeds"])
    name = marked(about["name"], about["seeds"], about["privileged"])
    results = replace(together(name, seeds, about["failed_seeds"]), mixed=about["mixed"])
    about["figures"] = figures_of(track, results)
    return Entry(track, results, about)


def marked(name: str, seeds: Sequence[AboutSeed], privileged: bool) -> str:
    """A method's name, with what sets it apart from a plain entry."""
    if steps_of(seeds) is None:
        name += ", steps unknown"
    elif not all(each["counted"] for each in seeds):
        name += ", steps declared"
    return f"{name}, privileged" if privileged else name


def steps_of(seeds: Sequence[AboutSeed]) -> int | None:
    """The most that any seed took; None if that is not known."""
    known = [each["steps"] for each in seeds if each["steps"] is not None]
    return max(known) if len(known) == len(seeds) else None


def figures_of(track: Track, results: Results) -> dict[str, Any]:
    """The scores. Where the best play is known, `share_of_best` is of the deals that it wins."""
    summary, winnable = results.summary, track.winnable
    keys = ("win_rate", "win_rate_ci", "mean_cards", "mean_cards_ci")
    figures = {key: summary[key] for key in keys}
    if winnable is not None and results.deals == DealList.of(track.deals):
        figures |= share_entries("share_of_best", results.won[..., winnable])
    figures["seeds"] = [
        {"win_rate": each["win_rate"], "mean_cards": each["mean_cards"]}
        for each in summary.get("seeds", ())
    ]
    return figures


def standing_of(results: Results, others: Mapping[str, Results]) -> dict[str, Any]:
    """The counts of a method's faults, and its paired difference from each of the others."""
    summary = results.summary
    return {
        "replaced_actions": summary["replaced_actions"],
        "forfeits": summary["forfeits"],
        "differences": {name: results.difference(each) for name, each in others.items()},
    }


def are_same_games(ours: Results, theirs: Results) -> bool:
    """Whether every game ended alike."""
    return (
        (ours.rules, ours.deals) == (theirs.rules, theirs.deals)
        and np.array_equal(ours.foundation_cards, theirs.foundation_cards)
        and np.array_equal(ours.outcome, theirs.outcome)
    )


def games_file(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}.jsonl"


def write_about(folder: Path, about: About) -> None:
    with atomic(folder / ENTRY_FILE, "w") as file:
        file.write(json.dumps(about, indent=1) + "\n")


def read_about(folder: Path) -> About:
    """What `entry.json` holds, with what format 1 lacks filled in."""
    path = folder / ENTRY_FILE
    if not path.is_file():
        raise ValueError(f"{folder} is not an entry's folder: {ENTRY_FILE} is missing")
    text = "".join(read_lines(path))
    with checks.located(path):
        try:
            version = msgspec.json.decode(text, type=_Versioned)["format_version"]
            checks.format_version(version, FORMAT_VERSION)
            about = msgspec.json.decode(text, type=About)
        except msgspec.MsgspecError as error:
            raise ValueError(error) from None
        budget = as_track(about["track"]).steps
        about.setdefault("failed_seeds", [])
        for seed in about["seeds"]:
            checks.integer(f"the steps of seed {seed['seed']}", seed["steps"] or 0, 0, budget)
            seed.setdefault("counted", about["counted"])
            seed.setdefault("replaced_actions", 0)
    if version == 1:  # which kept this count in the results alone
        with contextlib.suppress(OSError, ValueError):
            kept = Results.load(folder / RESULTS_FILE).seeds
            for seed, results in zip(about["seeds"], kept, strict=False):
                seed["replaced_actions"] = results.replaced_actions
    return about


def shipped_entries(track: Track) -> dict[str, About]:
    files = sorted(track.shipped.glob(f"*/{ENTRY_FILE}"))
    return {file.parent.name: read_about(file.parent) for file in files}


def replayed(folder: Path, about: About, seed: AboutSeed) -> Results:
    """One seed's results, from its games alone."""
    track, path = as_track(about["track"]), games_file(folder, seed["seed"])
    deals = DealList.of(track.deals)
    cards, outcome = np.zeros(len(deals), np.int16), np.zeros(len(deals), np.int8)
    with progress.bar(f"Replaying {path.name}", len(deals)) as show:
        for at, record in enumerate(read_games(path)):
            fault = "is one too many" if at >= len(deals) else _fault_of(record, track, deals[at])
            if fault:
                raise ValueError(f"{path}: game {at + 1:,} {fault}")
            cards[at], outcome[at] = record.foundation_cards, record.outcome
            show(at + 1)
    if not outcome.all():
        raise ValueError(f"{path}: the test deals from {np.count_nonzero(outcome)} on are missing")
    return Results(
        name=f"{about['name']}, seed {seed['seed']}",
        fair=True,
        rules=track.rules,
        deals=deals,
        foundation_cards=cards,
        outcome=outcome,
        seconds=seed["test_seconds"],
        replaced_actions=seed["replaced_actions"],
    )


def _fault_of(record: Record, track: Track, deal: Deal) -> str | None:
    if record.deal.cards != deal.cards:
        return f"is not test deal {deal.number}"
    if record.rules != track.rules:
        return "has other rules than the track"
    if not record.fair:
        return "was played with all cards known"
    if record.replies:
        return "was played in words"
    if record.outcome == Outcome.PLAYING:
        return "was not played to its end"
    return None


def check_figures(about: About, results: Results) -> None:
    """Raise ValueError unless the figures that an entry states are those of these results."""
    found, stated = figures_of(as_track(about["track"]), results), about.get("figures", {})
    is_old = about["format_version"] == 1
    if is_old:  # which has Student's plain interval
        found |= mean_entries("mean_cards", results.foundation_cards, (1, DECK))
    for key in sorted(found.keys() | stated.keys()):
        allowed = 1e-9
        if is_old and key.endswith("_ci") and key in found:
            # Its quantiles were rounded, and its bound for a few wins was higher by part of a game.
            low, high = found[key]
            allowed = 1e-3 * (high - low) + 0.5 / len(results.deals)
        _check_figure(f"figures.{key}", stated.get(key), found.get(key), allowed)


def _check_figure(where: str, stated: Any, found: Any, allowed: float) -> None:
    if isinstance(found, dict) and isinstance(stated, dict) and stated.keys() == found.keys():
        for key in found:
            _check_figure(f"{where}.{key}", stated[key], found[key], allowed)
    elif isinstance(found, list) and isinstance(stated, list) and len(stated) == len(found):
        for index, each in enumerate(found):
            _check_figure(f"{where}[{index}]", stated[index], each, allowed)
    else:
        are_numbers = isinstance(found, float) and isinstance(stated, int | float)
        if not (are_numbers and math.isclose(stated, found, abs_tol=allowed)):
            raise ValueError(
                f"{where} is {checks.brief(stated)}, but the games give {checks.brief(found)}"
            )


def row_of(track: Track, results: Results, seeds: Sequence[AboutSeed] = ()) -> Summary:
    """A method's row in a track's table. One that did not learn has no seeds, and so no steps."""
    row = results.summary | figures_of(track, results)
    if seeds:
        row["steps"] = steps_of(seeds)
    return row


def baseline_rows(track: Track) -> dict[str, Summary]:
    rows = {name: row_of(track, results) for name, results in track.baselines.items()}
    for name, about in shipped_entries(track).items():
        rows[name]["name"] = marked(name, about["seeds"], about["privileged"])
        rows[name]["steps"] = steps_of(about["seeds"])
    return rows


def standings(rows: Sequence[Summary]) -> Table:
    return tables.score_table(rows, _COLUMNS, "method")


def method_report(
    caption: str, row: Summary, others: Mapping[str, Summary], differences: Mapping[str, Summary]
) -> Report:
    """A method beside others on the same deals, with its difference from each."""
    name = tables.label_of(row)
    return Report(
        f"{caption}, with 95% intervals",
        standings([row, *others.values()]),
        tables.difference_table(differences.items(), ("win_rate", "mean_cards"), f"{name} less"),
        "\n".join(tables.verdict(name, other, gap) for other, gap in differences.items()),
    )


def entry_report(entry: Entry) -> Report:
    track = entry.track
    return method_report(
        caption=f"{track.name}, {len(track.deals):,} test deals",
        row=row_of(track, entry.results, entry.about["seeds"]),
        others=baseline_rows(track),
        differences=entry.summary["differences"],
    )
