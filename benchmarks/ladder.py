"""The built-in agents on the test deals: wins, cards, money and processor time.

Usage: python benchmarks/ladder.py [AGENT@DEALS ...] [--rules PRESET] [--visibility V]

The agents take turns on tenths of their deals, so that a drift in the machine's speed hits all
alike. It prints the rows of the tables in docs/agents.md.
"""

import argparse
import dataclasses
import time

import numpy as np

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=LADDER, metavar="AGENT@DEALS")
    parser.add_argument("--rules", default="classic")
    parser.add_argument("--visibility", default="top")
    given = parser.parse_args()
    ladder = measure(given.entries, Rules.preset(given.rules, visibility=given.visibility))
    print("\n".join(map(table_row, ladder)))


if __name__ == "__main__":
    main()
