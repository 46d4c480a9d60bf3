"""An evaluation, drawn with Matplotlib."""

from collections.abc import Sequence
from itertools import pairwise
from typing import IO, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.results import Results
from canfield_agents.evaluation.solving import Solutions

_CARD_BINS = (1, 5, 9, 13, 17, 21, 26, 52, 53)


def two_panels(title: str, height: float = 4.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11, height), dpi=120, layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, 2)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
    return figure, panels


def plot_evaluation(
    all_results: Sequence[Results], ceiling: Solutions | None, file: IO[bytes], file_format: str
) -> None:
    """Win rates with their intervals, beside how many cards reached the foundations."""
    first, count = all_results[0], len(all_results)
    title = f"{first.rules}: {len(first.deals):,} deals"
    figure, (wins, cards) = two_panels(title, max(4.0, 1.5 + 0.4 * count))
    for row, results in enumerate(all_results):
        summary = results.summary
        rate, (low, high) = summary["win_rate"], summary["win_rate_ci"]
        hatch = {} if results.fair else {"hatch": "//", "edgecolor": "white"}
        style: dict[str, Any] = {"color": f"C{row % 10}", **hatch}
        wins.barh(row, rate, 0.6, xerr=[[rate - low], [high - rate]], capsize=3, **style)
        wins.annotate(f"{rate:.1%}", (high, row), (5, 0), textcoords="offset points", va="center")
        shares = np.histogram(results.foundation_cards, _CARD_BINS)[0] / results.outcome.size
        offset = 0.8 * ((row + 0.5) / count - 0.5)
        cards.bar(np.arange(len(shares)) + offset, shares, 0.8 / count, **style)
    if ceiling is not None:
        wins.axvspan(
            *ceiling.summary["winnable_ci"], color="0.85", zorder=0, label="winnable deals"
        )
        wins.legend(loc="upper right", frameon=True)
    labels = (label(each.name, each.fair, each.mixed) for each in all_results)
    names = [name if len(name) <= 40 else f"...{name[-37:]}" for name in labels]
    wins.set_yticks(range(count), names, parse_math=False)
    wins.set(title="Games won, with 95% intervals", ylim=(count - 0.5, -0.7))
    wins.margins(x=0.15)
    wins.xaxis.set_major_formatter(PercentFormatter(1))
    edges = pairwise(_CARD_BINS)
    ticks = [f"{low}-{high - 1}" if high - low > 1 else str(low) for low, high in edges]
    cards.set_xticks(range(len(ticks)), ticks, fontsize=9)
    cards.set(title="Foundation cards at the end", ylabel="share of games")
    cards.yaxis.set_major_formatter(PercentFormatter(1))
    cards.grid(axis="y", alpha=0.3)
    figure.savefig(file, format=file_format)
