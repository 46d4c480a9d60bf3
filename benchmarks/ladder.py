"""The built-in agents on the test deals: wins, cards, money and processor time.

Usage: python benchmarks/ladder.py [AGENT@DEALS ...] [--rules PRESET] [--visibility V] [--plot FILE]

The agents take turns on tenths of their deals, so that a drift in the machine's speed hits all
alike. It prints the rows of the tables in docs/agents.md, and draws that page's plot.
"""

import argparse
import dataclasses
import time

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from canfield_agents import Results, evaluate, load
from canfield_agents.evaluation.tables import plus_minus
from canfield_env import VALIDATION_DEALS, Rules
from canfield_env.deals.files import as_deals

LADDER = [
    "random@20000",
    "greedy@20000",
    "ppo@20000",
    "ppo-cards@20000",
    "planner@20000",
    "search:guided=true,budget=8,nodes=200@3000",
    "search@3000",
    "oracle@3000",
]
TURNS = 10


def measure(entries: list[str], rules: Rules) -> list[Results]:
    """Each entry's results, in which `seconds` is processor time."""
    sizes = {name: int(size) for name, _, size in (entry.rpartition("@") for entry in entries)}
    agents = {name: load(name, rules) for name in sizes}
    parts: dict[str, list[Results]] = {name: [] for name in sizes}
    seconds = dict.fromkeys(sizes, 0.0)
    for agent in agents.values():  # load every kernel
        evaluate(agent, rules, VALIDATION_DEALS[:3])
    for turn in range(TURNS):
        for name, size in sizes.items():
            if deals := range(size * turn // TURNS, size * (turn + 1) // TURNS):
                started = time.process_time()
                parts[name].append(evaluate(agents[name], rules, deals))
                seconds[name] += time.process_time() - started
    return [
        dataclasses.replace(
            parts[name][0],
            name=name,
            deals=as_deals(range(size)),
            foundation_cards=np.concatenate([part.foundation_cards for part in parts[name]]),
            outcome=np.concatenate([part.outcome for part in parts[name]]),
            seconds=seconds[name],
        )
        for name, size in sizes.items()
    ]


def _milliseconds(results: Results) -> float:
    return 1000 * results.seconds / len(results.deals)


def table_row(results: Results) -> str:
    summary = results.summary
    low, high = summary["win_rate_ci"]
    cards, money = (plus_minus(summary, key, ".1f") for key in ("mean_cards", "mean_money"))
    wins = f"{summary['win_rate']:.1%} ({100 * low:.1f}-{100 * high:.1f})"
    speed = f"{_milliseconds(results):.3g}"
    return f"| `{results.name}` | {len(results.deals):,} | {wins} | {cards} | {money} | {speed} |"


def plot(ladder: list[Results], path: str) -> None:
    figure = Figure(figsize=(7.5, 4.4), dpi=110, layout="constrained")
    panel = figure.subplots()
    for results in ladder:
        rate, (low, high) = results.summary["win_rate"], results.summary["win_rate_ci"]
        point, colour = (_milliseconds(results), rate), "C0" if results.fair else "grey"
        panel.errorbar(*point, yerr=[[rate - low], [high - rate]], fmt="o", color=colour)
        label = results.name.replace(":", ":\n").replace(",", ",\n")
        label += "" if results.fair else " (sees all cards)"
        if point[0] < 0.1:
            panel.annotate(label, point, (8, 0), textcoords="offset points", va="center")
        else:
            panel.annotate(label, (point[0], high), (0, 6), textcoords="offset points", ha="center")
    panel.set(xscale="log", xlabel="milliseconds a game", ylabel="test deals won")
    panel.set_title(f"Wins against time under {ladder[0].rules}, with 95% intervals")
    panel.margins(0.1)
    panel.set_ylim(bottom=-0.02)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panel.yaxis.set_major_formatter(PercentFormatter(1, 0))
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=LADDER, metavar="AGENT@DEALS")
    parser.add_argument("--rules", default="classic")
    parser.add_argument("--visibility", default="top")
    parser.add_argument("--plot", metavar="FILE")
    given = parser.parse_args()
    ladder = measure(given.entries, Rules.preset(given.rules, visibility=given.visibility))
    print("\n".join(map(table_row, ladder)))
    if given.plot:
        plot(ladder, given.plot)


if __name__ == "__main__":
    main()
