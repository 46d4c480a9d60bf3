"""The cost that `canfield review` finds for each agent, and its time on one core.

Usage: python benchmarks/review.py [AGENT ...] [--deals N] [--first N] [--html FILE]

The time is the processor's, for the review alone: without starting, and without playing the games.
"""

import argparse
from pathlib import Path
from time import process_time

from canfield_agents import play_games, review_games
from canfield_agents.evaluation.tables import Report
from canfield_agents.review.summaries import agent_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "agents", nargs="*", default=["random", "greedy", "ppo", "planner", "search"]
    )
    parser.add_argument("--deals", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--html", type=Path, help="also write each one's page, and give its size")
    given = parser.parse_args()
    for name in given.agents:
        records = list(play_games(name, deals=range(given.first, given.first + given.deals)))
        review_games(records[:1], max_nodes=1000)  # load every kernel
        started = process_time()
        review = review_games(records)
        seconds = f"{process_time() - started:.0f}"
        headings, (row,) = agent_table(review.summary["agents"])
        print(Report(([*headings, "seconds"], [[*row, seconds]])))
        if given.html:
            path = given.html.with_stem(f"{given.html.stem}-{name}")
            kept = review.write_html(path)
            print(f"{path}: {path.stat().st_size:,} bytes, {kept} of {len(records)} games")


if __name__ == "__main__":
    main()
