"""Tracks and entries as tables of text."""

from collections.abc import Iterable

from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.results import Results
from canfield_agents.evaluation.tables import Table, plus_minus, share
from canfield_agents.tracks.entry import Entry, figures_of
from canfield_agents.tracks.track import Track


def score_table(track: Track, methods: Iterable[Results]) -> Table:
    is_open, rows = track.winnable is not None, []
    for results in methods:
        figures = figures_of(track, results)
        keys = ("win_rate", *["share_of_best"] * is_open)
        seeds = ", ".join(f"{100 * each['win_rate']:.1f}" for each in figures["seeds"])
        shares = (share(figures[key], figures[f"{key}_ci"]) for key in keys)
        name = label(results.name, mixed=results.mixed)
        rows.append((name, *shares, seeds or "-", f"{figures['mean_cards']:.1f}"))
    return ("method", "wins", *["share of the best"] * is_open, "seeds", "cards"), [*rows]


def difference_table(entry: Entry) -> Table:
    return (f"{label(entry.results.name)} less", "wins", "cards"), [
        (name, plus_minus(each, "win_rate", "+.2%"), plus_minus(each, "mean_cards", "+.2f"))
        for name, each in entry.summary["differences"].items()
    ]
