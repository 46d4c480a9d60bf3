"""Results, drawn with Matplotlib. Import this only once a plot is wanted."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from canfield_agents.evaluation.outputs import plot_format
from canfield_agents.evaluation.results import Results
from canfield_agents.evaluation.tables import label_of, printable
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array
from canfield_env.support.files import atomic

Curve = Sequence[Mapping[str, Any]]  # points with `steps`, `win_rate` and `mean_cards`

_CARD_BINS = (1, 5, 9, 13, 17, 21, 26, 52, 53)
_LONGEST_NAME = 40


class Plot(Figure):
    """A figure that a notebook shows, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()

    def as_html(self) -> str:
        encoded = base64.b64encode(self._repr_png_()).decode()
        return f'<img alt="A plot of the results" src="data:image/png;base64,{encoded}">'


def save_plot(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write it whole or not at all, in the format that the path's suffix names."""
    file_format = plot_format(path)
    with atomic(path) as file:
        figure.savefig(file, format=file_format)


def two_panels(title: str, height: float = 4.0) -> tuple[Plot, Any]:
    figure = Plot(figsize=(11, height), dpi=120, layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, 2)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
    return figure, panels


def plot_results(all_results: Sequence[Results], winnable: Sequence[float] | None = None) -> Plot:
    """Win rates with their intervals, beside how many cards reached the foundations.

    `winnable` is the interval of the share of deals that can be won, if they were solved.
    """
    summaries = [results.summary for results in all_results]
    title = f"{all_results[0].rules}: {summaries[0]['deals']:,} deals"
    figure, (wins, cards) = two_panels(title, height=max(4.0, 1.5 + 0.4 * len(summaries)))
    _draw_wins(wins, summaries)
    if winnable is not None:
        wins.axvspan(*winnable, color="0.85", zorder=0, label="winnable deals")
        wins.legend(loc="upper right", frameon=True)
    _draw_cards(cards, all_results)
    return figure


def plot_learning(
    title: str,
    curves: Mapping[str, Sequence[Curve]],
    levels: Mapping[str, Mapping[str, Any]],
    by_time: bool = False,
) -> Plot:
    """Wins and cards by training steps, or by the points' `seconds`.

    Args:
        curves: for each method, the curve of each of its seeds.
        levels: the summaries of agents that do not learn, which are drawn as dashed lines.
    """
    figure, (wins, cards) = two_panels(title)
    handles = draw_curves(wins, "win_rate", curves, levels, by_time)
    draw_curves(cards, "mean_cards", curves, levels, by_time)
    wins.set_title("Games won")
    cards.set_title("Foundation cards per game")
    names = [_shortened(printable(name)) for name in (*curves, *levels)]
    legend = figure.legend(handles, names, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def draw_curves(
    panel: Any,
    key: str,
    curves: Mapping[str, Sequence[Curve]],
    levels: Mapping[str, Mapping[str, Any]],
    by_time: bool = False,
) -> list[Any]:
    """Each method's mean and the range of its seeds, and then the levels. Gives their lines."""
    lines = []
    for index, seeds in enumerate(curves.values()):
        places, scores = _on_one_axis([curve for curve in seeds if curve], key, by_time)
        colour = f"C{index % 10}"
        lines += panel.plot(places, np.nanmean(scores, axis=0), marker=".", color=colour)
        low, high = np.nanmin(scores, axis=0), np.nanmax(scores, axis=0)
        panel.fill_between(places, low, high, color=colour, alpha=0.2, linewidth=0)
    for summary, dashes in zip(levels.values(), cycle((":", "--", "-."))):
        lines.append(panel.axhline(summary[key], color="0.35", linestyle=dashes, linewidth=1.2))
    label = "minutes of training" if by_time else "training steps"
    panel.set(xlabel=label, xlim=(0, None), ylim=(0, None))
    if not by_time:
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    if key == "win_rate":
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="y", alpha=0.3)
    return lines


def _on_one_axis(seeds: Sequence[Curve], key: str, by_time: bool) -> tuple[list[float], Array]:
    """The scores as (seeds, places). Before its first point and after its last, a seed has NaN."""
    own = [[p["seconds"] / 60 if by_time else p["steps"] for p in curve] for curve in seeds]
    places = sorted({place for each in own for place in each})
    scores = np.zeros((max(len(seeds), 1), len(places)))
    for row, curve in enumerate(seeds):
        own_scores = [point[key] for point in curve]
        scores[row] = np.interp(places, own[row], own_scores, left=np.nan, right=np.nan)
    return places, scores


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _style(row: int, fair: bool) -> dict[str, Any]:
    style = {"color": f"C{row % 10}"}
    if not fair:
        style |= {"hatch": "//", "edgecolor": "white"}
    return style


def _draw_wins(panel: Any, summaries: Sequence[dict[str, Any]]) -> None:
    names = []
    for row, summary in enumerate(summaries):
        rate, (low, high) = summary["win_rate"], summary["win_rate_ci"]
        errors = [[rate - low], [high - rate]]
        panel.barh(row, rate, 0.6, xerr=errors, capsize=3, **_style(row, summary["fair"]))
        panel.annotate(f"{rate:.1%}", (high, row), (5, 0), textcoords="offset points", va="center")
        names.append(_shortened(label_of(summary)))
    panel.set_yticks(range(len(names)), names, parse_math=False)
    panel.set(title="Games won, with 95% intervals", ylim=(len(names) - 0.5, -0.7))
    panel.margins(x=0.15)
    panel.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_cards(panel: Any, all_results: Sequence[Results]) -> None:
    count = len(all_results)
    for row, results in enumerate(all_results):
        cards = results.foundation_cards[..., DealList.of(results.deals).first_of_each()]
        shares = np.histogram(cards, _CARD_BINS)[0] / cards.size
        offset = 0.8 * ((row + 0.5) / count - 0.5)
        panel.bar(np.arange(len(shares)) + offset, shares, 0.8 / count, **_style(row, results.fair))
    edges = pairwise(_CARD_BINS)
    ticks = [f"{low}-{high - 1}" if high - low > 1 else str(low) for low, high in edges]
    panel.set_xticks(range(len(ticks)), ticks, fontsize=9)
    panel.set(title="Foundation cards at the end", ylabel="share of games")
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="y", alpha=0.3)
